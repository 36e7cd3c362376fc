"""Data with parts: a tensor, or tuples, lists and dictionaries of them to any depth."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, listing


def children(data: Any) -> dict[Any, Any] | None:
    """The parts by key or by position. None for a tensor, or a list of numbers."""
    if isinstance(data, Mapping):
        return dict(data)
    if isinstance(data, tuple | list) and _holds_arrays(data):
        return dict(enumerate(data))
    return None


def rebuilt(like: Any, values: Iterable[Any]) -> Any:
    """A container of the kind of `like` that holds `values`."""
    if isinstance(like, Mapping):
        return dict(zip(like, values, strict=True))
    return like._make(values) if hasattr(like, "_make") else type(like)(list(values))


def map_tensors(function: Callable[..., Any], data: Any, *others: Any) -> Any:
    """`function` of each tensor of `data` and its like in `others`. Anything else is kept."""
    parts = children(data)
    if parts is None:
        return function(data, *others) if isinstance(data, Tensor) else data
    mapped = (
        map_tensors(function, part, *(other[key] for other in others))
        for key, part in parts.items()
    )
    return rebuilt(data, mapped)


def tensors_of(data: Any, path: str = "") -> dict[str, Tensor]:
    """Every tensor in `data`, by a path such as `[1]['forces']`. Arrays count as tensors."""
    parts = children(data)
    if parts is not None:
        found = (tensors_of(part, f"{path}[{key!r}]") for key, part in parts.items())
        return {name: tensor for each in found for name, tensor in each.items()}
    if isinstance(data, np.ndarray | list | tuple):
        try:
            return {path: torch.from_numpy(np.array(data))}
        except (TypeError, ValueError):
            return {}
    return {path: data} if isinstance(data, Tensor) else {}


def read_batch(inputs: Any) -> Any:
    """`inputs` with tensors in place of arrays, or of one list of numbers."""

    def converted(data: Any) -> Any:
        if (parts := children(data)) is not None:
            return rebuilt(data, map(converted, parts.values()))
        return tensors_of(data).get("", data) if isinstance(data, np.ndarray) else data

    if children(inputs) is None and not isinstance(inputs, Tensor):
        try:
            inputs = torch.as_tensor(inputs)
        except (TypeError, ValueError, RuntimeError) as error:
            raise AlgebraError(f"`inputs` must be an array of numbers: {error}") from None
    inputs = converted(inputs)
    first = next(iter(tensors_of(inputs).values()), None)
    if first is None or first.ndim == 0 or first.numel() == 0:
        raise AlgebraError(f"`inputs` must be a batch [count, ...], not {shapes_of(inputs)}")
    return inputs


def paired(left: Any, right: Any) -> dict[str, tuple[Tensor, Tensor]]:
    """The tensors of f(g.x) beside those of g.f(x), which must have the same shapes."""
    first, second = tensors_of(left), tensors_of(right)
    if {path: each.shape for path, each in first.items()} != {
        path: each.shape for path, each in second.items()
    }:
        raise AlgebraError(
            f"f(g.x) has the shape {shapes_of(left)}, and g.f(x) the shape {shapes_of(right)}",
            hint="Check which axes the actions move, and whether the outputs need one.",
        )
    if not first:
        raise AlgebraError(
            f"the function returned a {type(left).__name__} that is not an array of numbers",
            hint="Return a tensor [batch, ...], or a tuple or dictionary of them.",
        )
    return {path: (first[path], second[path]) for path in first}


def shapes_of(data: Any) -> str:
    found = tensors_of(data)
    return listing(str(list(each.shape)) for each in found.values()) or type(data).__name__


def call(function: Callable[..., Any], data: Any) -> Any:
    """`function(*tuple)` or `function(**dictionary)` if it takes that, else `function(data)`."""
    if children(data) is not None:
        arguments, keywords = ((), data) if isinstance(data, Mapping) else (data, {})
        try:
            inspect.signature(getattr(function, "forward", function)).bind(*arguments, **keywords)
        except TypeError:
            return function(data)
        except ValueError:  # A built-in function has no signature.
            pass
        return function(*arguments, **keywords)
    return function(data)


def call_or_explain(function: Callable[..., Any], data: Any, what: str = "the inputs") -> Any:
    try:
        return call(function, data)
    except (AlgebraError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise AlgebraError(
            f"the function failed on {what}, of shape {shapes_of(data)}: "
            f"{type(error).__name__}: {error}"
        ) from error


def _holds_arrays(values: tuple[Any, ...] | list[Any]) -> bool:
    return any(
        isinstance(each, Tensor | np.ndarray) or children(each) is not None for each in values[:64]
    )
