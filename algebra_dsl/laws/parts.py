"""Read what a user's function returns as named tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError


def parts_of(result: Any) -> dict[str, Tensor]:
    """The tensors and arrays in nested tuples, lists, dictionaries and dataclasses.

    Each is named by the way to it, such as `[0]` or `['energy']`, and a lone tensor by "".
    Tensors stay as they are, gradients and all. A list of plain numbers is one part.
    """
    parts = dict(_walk(result, ""))
    if not parts:
        raise AlgebraError(
            f"the function returned {result!r}, which holds no numbers",
            hint="Return a tensor [batch, ...], or a tuple or dictionary of them.",
        )
    return parts


def _walk(value: Any, path: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield path, value
    elif isinstance(value, Mapping):
        for key, entry in value.items():
            yield from _walk(entry, f"{path}[{key!r}]")
    elif is_dataclass(value) and not isinstance(value, type):
        for field in fields(value):
            yield from _walk(getattr(value, field.name), f"{path}.{field.name}")
    elif isinstance(value, tuple | list) and _holds_arrays(value):
        for place, entry in enumerate(value):
            yield from _walk(entry, f"{path}[{place}]")
    elif value is not None:
        yield path, _as_tensor(value, path)


def _holds_arrays(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_holds_arrays, value))
    return isinstance(value, Tensor | np.ndarray | Mapping) or is_dataclass(value)


def _as_tensor(value: Any, path: str) -> Tensor:
    try:
        return torch.from_numpy(np.array(value))
    except (TypeError, ValueError, RuntimeError):
        place = f" at {path}" if path else ""
        raise AlgebraError(
            f"the function returned a {type(value).__name__}{place} "
            "that is not an array of numbers",
            hint="Return a tensor or array [batch, ...], or a tuple or dictionary of them.",
        ) from None
