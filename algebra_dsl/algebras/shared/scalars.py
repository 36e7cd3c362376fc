"""Named scalars in the entries of given matrices: fixed numbers, or `learned(...)`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.shared.literals import Literals, as_array, declares_scalar
from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax.values.arguments import name_of_learned
from algebra_dsl.theory.models import Call, Expression, Name, parts_of

MAX_CHANNELS = 256

_REAL_RANGE = 0.5, 1.5
_OFFSET_RANGE = 0.15, 0.35


@dataclass(frozen=True)
class Scalar:
    written: Expression
    start: np.ndarray
    """Its first value in each channel, real or complex as it is."""
    learned: bool


def is_learned(expression: Expression) -> bool:
    return any(declares_scalar(part) for part in parts_of(expression))


def with_scalars(call: Call, *names: str) -> tuple[Arguments, dict[str, Expression]]:
    """The arguments `names`, and apart from them the scalars that those use."""
    named = tuple(keyword for keyword in call.keywords if keyword.name in names)
    parts = list(parts_of(replace(call, keywords=named)))
    used = {part.text for part in parts if isinstance(part, Name)}
    stray = next((each for each in call.keywords if each.name not in {*names, *used}), None)
    if stray and is_learned(stray.value):
        message = f"no entry of a matrix uses the scalar `{stray.name}`"
        raise AlgebraError(message, stray.span, "Use it in an entry, or leave it out.")
    given = Arguments(call, *names, *sorted(used - {*names})).given
    scalars = {name: value for name, value in given.items() if name not in names}
    scalars |= {name_of_learned(part): part for part in parts if declares_scalar(part)}
    return Arguments(replace(call, keywords=named), *names), scalars


def read_scalars(
    written: Mapping[str, Expression], bindings: Mapping[str, Any]
) -> dict[str, Scalar]:
    """Learned scalars draw their starts from torch's generator."""
    scalars: dict[str, Scalar] = {}
    for name, value in written.items():
        if declares_scalar(value):
            scalars[name] = Scalar(value, _read_start(value, bindings), True)
        elif is_learned(value) or (
            isinstance(value, Name) and value.text == "learned" and "learned" not in bindings
        ):
            hint = f"Write `{name}=learned(real)` or `learned(complex)`. Formulas go in entries."
            raise AlgebraError(f"`{name}` must be a number or one learned scalar", value.span, hint)
        else:
            scalars[name] = Scalar(value, np.array([Literals(bindings).number(value)]), False)
        if not np.isfinite(scalars[name].start).all():
            raise AlgebraError("this is not a finite number", value.span)
        if len(counts := {len(each.start) for each in scalars.values()} - {1}) > 1:
            raise AlgebraError(
                f"one scalar has {min(counts)} channels and another has {max(counts)}",
                value.span,
                "Give them the same number. A scalar with one channel is shared by all.",
            )
    return scalars


def at_start(scalars: Mapping[str, Scalar], bindings: Mapping[str, Any]) -> Literals:
    """A reader of entries, with each scalar at its first value."""
    return Literals({**bindings, **{name: each.start[0] for name, each in scalars.items()}})


def read_field(arguments: Arguments) -> bool:
    """Whether a `learned(...)` is complex."""
    if "field" not in arguments:
        hint = "Write `learned(real)` or `learned(complex)`."
        raise AlgebraError("`learned` needs to know its numbers", arguments.call.span, hint)
    return arguments.choice("field", ("real", "complex")) == "complex"


def _read_start(call: Call, bindings: Mapping[str, Any]) -> np.ndarray:
    arguments = Arguments(call, "field", "channels", "start")
    is_complex = read_field(arguments)
    channels = arguments.integer("channels", None, most=MAX_CHANNELS)
    if "start" not in arguments:
        return _spread(channels or 1, is_complex)
    span = arguments.span("start")
    start = as_array(Literals(bindings).array(arguments.expression("start")))
    if start is None or start.ndim > 1 or not 0 < start.size <= MAX_CHANNELS:
        raise AlgebraError("`start` is a number, or a list with one for each channel", span)
    if start.size not in (1, channels or start.size):
        raise AlgebraError(f"`start` has {start.size} values for {channels} channels", span)
    if start.imag.any() and not is_complex:
        raise AlgebraError("a real scalar cannot start here", span, "Write `learned(complex)`.")
    start = start.astype(complex) if is_complex else start.real.astype(float)
    return np.broadcast_to(start, channels or start.size).copy()


def _spread(channels: int, is_complex: bool) -> np.ndarray:
    """Evenly around 1, or along the upper half of the unit circle, where powers stay moderate.

    The offset keeps the points, and their squares, from being each other's conjugates.
    """
    low, high = _OFFSET_RANGE if channels > 1 else (0.05, 0.95)
    offsets = low + (high - low) * torch.rand(channels, dtype=torch.float64, device="cpu")
    shares = ((torch.randperm(channels, device="cpu") + offsets) / channels).numpy()
    return np.exp(1j * math.pi * shares) if is_complex else np.interp(shares, (0, 1), _REAL_RANGE)
