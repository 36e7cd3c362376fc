"""Read the arguments that the checks and the strategies share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from torch import nn

from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory import Theory


@dataclass(frozen=True)
class Options:
    """The arguments of `check` that every search takes."""

    seed: int
    pairs: int | None
    max_length: int | None
    tolerance: float | None


def read_options(seed: Any, pairs: Any, max_length: Any, tolerance: Any) -> Options:
    require_tolerance(tolerance)
    return Options(
        require_count("seed", seed, least=0),
        None if pairs is None else require_count("pairs", pairs),
        None if max_length is None else require_count("max_length", max_length),
        None if tolerance is None else float(tolerance),
    )


def word_theory(theory: Theory | str) -> Theory:
    """A group or monoid with generators, given as it is or as an expression."""
    if isinstance(theory, str):
        theory = parse_theory(theory)
    if not isinstance(theory, Theory):
        raise AlgebraError(
            f"expected a theory, not a {type(theory).__name__}",
            hint='Pass `"Braid(3)"`, `"<a, b | a^2, b^3>"` or `program.theory("Name")`.',
        )
    if not theory.has_words or not theory.generators:
        raise AlgebraError(
            f"{theory.name} has no words: it is not a group or monoid with generators",
            hint="To check operations, pass only `ad.interpret(...)` or a compiled model. "
            "For a group that moves data, pass `ad.action(...)`.",
        )
    return theory


def require_count(name: str, value: Any, least: int = 1) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) < 2**63
    ):
        raise AlgebraError(f"`{name}` is a whole number from {least}, not {value!r}")
    return int(value)


def require_tolerance(value: Any) -> None:
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise AlgebraError(f"`tolerance` is a relative error such as 0.01, not {value!r}")


def presentation_notes(theory: Theory) -> list[str]:
    if theory.presented:
        return []
    return [f"The laws that were tested hold in {theory.name}, but it may have others."]


def weight_faults(module: nn.Module) -> tuple[str, ...]:
    names = [f"`{name}`" for name, each in module.named_parameters() if not each.isfinite().all()]
    return (f"there are NaN or infinite weights in {listing(names)}.",) if names else ()


def name_of(function: Any) -> str:
    name = getattr(function, "name", None) or getattr(function, "__name__", None)
    if name == "<lambda>":
        return "the function"
    return name if isinstance(name, str) else type(function).__name__
