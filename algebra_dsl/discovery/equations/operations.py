"""Read functions, modules, tables and constants as the operations of a theory without laws."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.discovery.equations.familiar import usual_operation
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.functions import GivenOperations
from algebra_dsl.syntax.parse.parser import is_name
from algebra_dsl.theory import Operation, Parameter, Theory

_MOST_ARGUMENTS = 3
_TRIED_SAMPLES = 256
_ON_BATCHES: dict[Any, Any] = {min: torch.minimum, max: torch.maximum}


def read_operations(given: Any, samples: Any) -> tuple[GivenOperations, Tensor]:
    """The interpretation, and the samples as a tensor. Tables need none: all elements serve."""
    if not isinstance(given, Mapping) or not given:
        hint = 'Name each one, as in `{"plus": f, "times": g}`.'
        raise AlgebraError("the operations are given as a dictionary that is not empty", hint=hint)
    arrays = {key: _array(f"`{key}`", each) for key, each in given.items() if not callable(each)}
    pool = _elements_of(arrays) if samples is None else _array("the samples", samples)
    if pool.ndim == 0 or len(pool) < 2 or bool((pool == pool[0]).all()):
        raise AlgebraError("the samples need at least two different elements, one in each row")
    if not pool.isfinite().all():
        raise AlgebraError("the samples hold NaN or infinity")
    operations, meanings = [], {}
    for key, value in given.items():
        meaning, arity = (
            _read_array(key, arrays[key], pool)
            if key in arrays
            else _read_function(key, value, pool)
        )
        name, symbol = usual_operation(str(key), arity)
        if not is_name(name) or name in meanings:
            raise AlgebraError(f"`{key}` cannot name an operation", hint="Use a name such as `f`.")
        meanings[name] = meaning
        operations.append(Operation(name, tuple(map(Parameter, "xyz"[:arity])), symbol=symbol))
    return GivenOperations(Theory("Discovered", tuple(operations), ()), meanings), pool


def in_double_precision(given: Mapping[str, Any], pool: Tensor) -> GivenOperations | None:
    """The operations on float64 elements, if they all compute in it.

    Far from the origin, float32 rounds by too much of the samples' spread to show a law.
    """
    if not pool.is_floating_point() or pool.is_mps:
        return None
    try:
        meaning, wide = read_operations(given, pool[:_TRIED_SAMPLES].double())
    except AlgebraError:
        return None
    results = (
        meaning.operate(each.name, *[wide] * each.arity) for each in meaning.theory.operations
    )
    return meaning if all(each.dtype == wide.dtype for each in results) else None


def _array(what: str, value: Any) -> Tensor:
    try:
        return value.detach() if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
    except (TypeError, ValueError):
        raise AlgebraError(f"{what} must be a rectangular array of numbers") from None


def _elements_of(arrays: Mapping[str, Tensor]) -> Tensor:
    tables = [table for table in arrays.values() if table.ndim]
    if not tables:
        raise AlgebraError("functions need `samples`", hint="Give some elements, one in each row.")
    size = len(tables[0])
    first = int(any(table.max() == size for table in tables))  # GAP counts from 1.
    return torch.arange(first, first + size, device=tables[0].device)


def _read_array(name: str, array: Tensor, pool: Tensor) -> tuple[Any, int]:
    if array.ndim == 0 or pool.ndim > 1:
        try:
            return array.to(pool).expand(pool.shape[1:]), 0
        except RuntimeError:
            shapes = f"{list(array.shape)}, but an element has {list(pool.shape[1:])}"
            raise AlgebraError(f"the constant `{name}` has the shape {shapes}") from None
    size = len(array)
    if set(array.shape) != {size} or array.ndim > _MOST_ARGUMENTS:
        hint = f"A table has 1 to {_MOST_ARGUMENTS} axes, all of one length."
        raise AlgebraError(f"the table `{name}` has the shape {list(array.shape)}", hint=hint)
    first = int(array.max() == size or pool.max() == size)
    for what, values in ((f"the table `{name}` holds", array), ("the samples hold", pool)):
        wrong = (values != values.long()) | (values < first) | (values >= first + size)
        if wrong.any():
            hint = f"The elements of `{name}` are the whole numbers {first} to {first + size - 1}."
            place = wrong.nonzero()[0].tolist()
            raise AlgebraError(f"{what} {values[wrong][0].item()} at {place}", hint=hint)
    return partial(_look_up, array.to(pool), first), array.ndim


def _look_up(table: Tensor, first: int, *arguments: Tensor) -> Tensor:
    return table[tuple(argument.long() - first for argument in arguments)]


def _read_function(name: str, function: Any, pool: Tensor) -> tuple[Any, int]:
    if inspect.isbuiltin(function):
        function = _ON_BATCHES.get(function, function)
    batch, faults = pool[torch.arange(5) % len(pool)], []
    for arity in _likely_arities(name, function):
        try:
            result = function(*[batch.clone() for _ in range(arity)])
            if arity == 0:
                return _read_array(name, _array(f"`{name}`", result), pool)
            if (shape := torch.as_tensor(result).shape) == batch.shape:
                return _OnCopies(function), arity
            faults.append(f"returns the shape {list(shape)}")
        except Exception as error:
            faults.append(f"raises {type(error).__name__}: {error}")
    raise AlgebraError(
        f"on batches of shape {list(batch.shape)}, `{name}` {faults[0]}",
        hint="An operation takes batches of elements, and returns one of the same shape.",
    )


def _likely_arities(name: str, function: Any) -> list[int]:
    try:
        signature = inspect.signature(getattr(function, "forward", function))
    except (TypeError, ValueError):  # Torch's own functions have none.
        return [2, 1, 3]
    parameters = signature.parameters.values()
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return [2, 1, 3]
    arity = sum(each.default is each.empty and each.kind < each.KEYWORD_ONLY for each in parameters)
    if arity > _MOST_ARGUMENTS:
        raise AlgebraError(f"`{name}` takes {arity} arguments; the limit is {_MOST_ARGUMENTS}")
    return [arity]


class _OnCopies(nn.Module):
    """A function that works in place must not change the values that are kept of other terms."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *arguments: Tensor) -> Tensor:
        return torch.as_tensor(self.function(*(argument.clone() for argument in arguments)))
