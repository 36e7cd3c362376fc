"""Trees of tensors: a tensor, or tuples, lists, mappings and dataclasses of them.

torch's pytree walks them. This module tells it what a leaf is, and opens the containers that it
does not know.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution, MultivariateNormal
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map

from algebra_dsl.errors import AlgebraError, listing

COVARIANCE = "covariance_matrix"


class CallError(AlgebraError):
    """A user's function raised an exception, which is the cause of this one."""


class Located(dict[str, Any]):
    """The parameters of a distribution that has a mean, `loc`, and a spread around it."""


def is_graph_object(data: Any) -> bool:
    """Such as torch_geometric's `Data`. The type is asked, since that makes up attributes."""
    return hasattr(type(data), "num_nodes") and hasattr(type(data), "to_dict")


def children(data: Any) -> dict[Any, Any] | None:
    """The parts by key or by position. None for a tensor, or a list of numbers."""
    if isinstance(data, Mapping):
        return dict(data)
    if is_graph_object(data):
        if hasattr(type(data), "node_types"):
            hint = "Pass its `to_homogeneous()`, or a dictionary with an action for each part."
            raise AlgebraError("a graph with several types of nodes cannot be read", hint=hint)
        return data.to_dict()
    if is_dataclass(data) and not isinstance(data, type):
        return {field.name: getattr(data, field.name) for field in fields(data)}
    if isinstance(data, tuple | list) and any(map(_holds_arrays, data)):
        return dict(enumerate(data))
    return None


def rebuilt(like: Any, values: Iterable[Any]) -> Any:
    """A container of the type of `like` that holds `values` as its `children`."""
    if isinstance(like, tuple | list):
        return like._make(values) if hasattr(like, "_make") else type(like)(list(values))
    parts = dict(zip(children(like) or (), values, strict=True))
    if isinstance(like, Mapping) and not isinstance(like, MutableMapping):
        return parts
    twin = copy(like)
    for key, value in parts.items():
        if isinstance(twin, MutableMapping) or is_graph_object(twin):
            twin[key] = value
        if is_dataclass(twin):
            object.__setattr__(twin, key, value)  # It may be frozen.
    return twin


def map_leaves(function: Callable[[Any], Any], data: Any) -> Any:
    def mapped(leaf: Any) -> Any:
        parts = children(leaf)
        if parts is None:
            return function(leaf)
        return rebuilt(leaf, (map_leaves(function, part) for part in parts.values()))

    if isinstance(data, Tensor):
        return function(data)
    return tree_map(mapped, data, is_leaf=_stops_pytree)


def map_tensors(function: Callable[[Tensor], Any], data: Any) -> Any:
    """`function` of each tensor of `data`. Anything else is kept."""
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, data)


def tensor_list(data: Any) -> list[Tensor]:
    """The tensors that `map_tensors` visits, in its order."""
    return [leaf for _, leaf in _leaves(data, "") if isinstance(leaf, Tensor)]


def with_tensors(data: Any, tensors: Iterable[Tensor]) -> Any:
    """`data` with these in place of its tensors, in order."""
    remaining = iter(tensors)
    return map_tensors(lambda _: next(remaining), data)


def take_rows(data: Any, rows: Sequence[int]) -> Any:
    """Of each tensor that is as long as the first. A lone row is doubled, to spare `squeeze()`."""
    count, places = len(next(iter(tensors_of(data).values()))), [*rows] * (1 + (len(rows) == 1))
    return map_tensors(lambda each: each[places] if each.shape[:1] == (count,) else each, data)


def tensors_of(data: Any) -> dict[str, Tensor]:
    """The tensors and arrays in `data`, each named by the way to it, such as `[1]['forces']`.

    A lone tensor is named "". Tensors stay as they are, gradients and all, and a list of plain
    numbers is one part. Whatever is no array, such as None or a text, is left out.
    """
    return {
        path: tensor
        for path, leaf in _leaves(data, "")
        if isinstance(leaf, Tensor | np.ndarray | list | tuple)
        and (tensor := _as_tensor(leaf)) is not None
    }


def attributes_of(value: Any, depth: int = 4) -> Any:
    """The tensors in an object such as a distribution or a cache of keys, by name; or None."""
    if isinstance(value, Tensor):
        return value if value.numel() else None
    if isinstance(value, MultivariateNormal):
        return Located({"loc": value.loc, COVARIANCE: value.covariance_matrix})
    parts: dict[Any, Any] = {}
    if isinstance(value, list | tuple | dict):
        parts = dict(value if isinstance(value, dict) else enumerate(value))
    elif not isinstance(value, type | torch.nn.Module):
        parts = getattr(value, "__dict__", {})
    opened = {key: attributes_of(part, depth - 1) for key, part in parts.items() if depth}
    found = {key: part for key, part in opened.items() if part is not None}
    # Beside public ones, private ones are caches, unless a property shows them.
    names = {key: str(key)[1:] if str(key)[:1] == "_" else key for key in found}
    shown = {
        name: found[key]
        for key, name in names.items()
        if name == key or isinstance(getattr(type(value), name, None), property)
    }
    is_located = isinstance(value, Distribution) and "loc" in shown
    return Located(shown) if is_located else shown or found or None


def parts_of(result: Any) -> dict[str, Tensor]:
    """`tensors_of` what a function returned, all of which must be numbers, texts or None."""
    parts = {}
    for path, leaf in _leaves(result, ""):
        if (tensor := _as_tensor(leaf)) is not None:
            parts[path] = tensor
        elif not isinstance(leaf, str | None):
            place = f" at {path}" if path else ""
            raise AlgebraError(
                f"the function returned a {type(leaf).__name__}{place} "
                "that is not an array of numbers",
                hint="Return a tensor or array [batch, ...], or a tuple or dictionary of them.",
            )
    if not parts:
        raise AlgebraError(
            f"the function returned {result!r}, which holds no numbers",
            hint="Return a tensor [batch, ...], or a tuple or dictionary of them.",
        )
    return parts


def read_batch(inputs: Any) -> Any:
    """`inputs` with tensors in place of arrays and data frames, or of one list of numbers."""

    def converted(leaf: Any) -> Any:
        values = leaf.to_numpy() if hasattr(leaf, "to_numpy") else leaf
        return tensors_of(values).get("", leaf) if isinstance(values, np.ndarray) else leaf

    inputs = map_leaves(converted, inputs)
    if children(inputs) is None and not isinstance(inputs, Tensor):
        try:
            inputs = torch.as_tensor(inputs)
        except (TypeError, ValueError, RuntimeError) as error:
            hint = "Pass one batch. That of a DataLoader is `next(iter(loader))`."
            message = f"`inputs` must be an array of numbers: {error}"
            raise AlgebraError(message, hint=hint) from None
    if isinstance(inputs, list) and any(map(is_graph_object, inputs)):
        hint = "Join them with `Batch.from_data_list`."
        raise AlgebraError("`inputs` is a list of graphs, and not one batch", hint=hint)
    first = next(iter(tensors_of(inputs).values()), None)
    if first is None or first.ndim == 0 or first.numel() == 0:
        raise AlgebraError(f"`inputs` must be a batch [count, ...], not {shapes_of(inputs)}")
    return inputs


def paired(left: Any, right: Any) -> dict[str, tuple[Tensor, Tensor]]:
    """The tensors of f(g.x) beside those of g.f(x), which must have the same shapes."""
    first, second = parts_of(left), parts_of(right)
    if {path: each.shape for path, each in first.items()} != {
        path: each.shape for path, each in second.items()
    }:
        raise AlgebraError(
            f"f(g.x) has the shape {shapes_of(left)}, and g.f(x) the shape {shapes_of(right)}",
            hint="Check which axes the actions move, and whether the outputs need one.",
        )
    return {path: (first[path], second[path]) for path in first}


def mean_square(left: Tensor, right: Tensor) -> Tensor:
    """The mean squared difference, in float32 at least."""
    if left.dtype == right.dtype and left.dtype in (torch.float32, torch.float64):
        # One fused step, unless it would wait for a device or there are infinities to mind.
        loss = torch.nn.functional.mse_loss(left, right) if left.is_cpu else None
        if loss is not None and not torch.compiler.is_compiling() and loss.isfinite():
            return loss
    dtype = torch.promote_types(left.dtype, torch.float32)
    # Masked logits are -inf on both sides, and their difference would be NaN.
    difference = torch.where(left == right, 0, left.to(dtype) - right.to(dtype))
    return (difference.abs() if dtype.is_complex else difference).square().mean()


def shapes_of(data: Any) -> str:
    found = tensors_of(data)
    return listing(str(list(each.shape)) for each in found.values()) or type(data).__name__


def call(function: Callable[..., Any], data: Any) -> Any:
    """`function(*tuple)` or `function(**dictionary)` if it takes that, else `function(data)`."""
    if isinstance(data, Mapping | tuple | list) and children(data) is not None:
        arguments, keywords = ((), data) if isinstance(data, Mapping) else (data, {})
        try:
            inspect.signature(getattr(function, "forward", function)).bind(*arguments, **keywords)
        except TypeError:
            return function(data)
        except ValueError:  # A built-in function has no signature.
            pass
        return function(*arguments, **keywords)
    return function(data)


def call_or_explain(
    function: Callable[..., Any], data: Any, what: str = "the inputs", moved_by: Any = None
) -> Any:
    with explained(data, what, moved_by):
        return call(function, data)


@contextmanager
def explained(data: Any, what: str, moved_by: Any = None) -> Iterator[None]:
    """Turns an error of the user's function into one that says what it was given."""
    try:
        yield
    except (AlgebraError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        what += "" if moved_by is None else f" moved by `{moved_by}`"
        raise CallError(
            f"the function failed on {what}, of shape {shapes_of(data)}: "
            f"{type(error).__name__}: {error}",
            hint=None if moved_by is None else "Check that the action moves the right axis.",
        ) from error


def _leaves(data: Any, path: str) -> Iterator[tuple[str, Any]]:
    found = [((), data)] if _stops_pytree(data) else tree_flatten_with_path(data, _stops_pytree)[0]
    for keys, leaf in found:
        place, parts = path + keystr(keys), children(leaf)
        if parts is None:
            yield place, leaf
        for key, part in (parts or {}).items():
            step = f"[{key!r}]" if isinstance(leaf, Mapping | tuple | list) else f".{key}"
            yield from _leaves(part, place + step)


def _stops_pytree(value: Any) -> bool:
    """A list of numbers is one array, and a library's own container may hide its keys."""
    return not (type(value) is dict or (isinstance(value, tuple | list) and children(value)))


def _as_tensor(value: Any) -> Tensor | None:
    try:
        return value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
    except (TypeError, ValueError, RuntimeError):
        return None


def _holds_arrays(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) or children(value) is not None
