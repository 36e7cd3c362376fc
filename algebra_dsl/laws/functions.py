"""An interpretation made of the user's own functions, modules and constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.laws.tuples import (
    TupleRows,
    as_given,
    holds_arrays,
    named_parts,
    parts_in,
    read_tuples,
    shape_of,
    side_by_side,
    with_parts,
)
from algebra_dsl.nn.trees import CallError, tensor_list
from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory import REAL, Law, Term, Theory
from algebra_dsl.theory.terms import Coefficient

Value = Tensor | TupleRows


class GivenOperations(Interpretation[Any]):
    """Each operation is a function of batches. A constant or a generator is one element.

    An element is a tensor, or a tuple of them.
    """

    can_sample = False

    def __init__(self, theory: Theory, meanings: Mapping[str, Any]) -> None:
        super().__init__(theory)
        self.meanings = read_operations(meanings, theory)
        self._side_names: dict[str, list[tuple[int, str]]] = {}
        given = self.meanings.values()
        self.networks = nn.ModuleList(each for each in given if isinstance(each, nn.Module))
        self.constants = nn.ParameterList(
            x for x in tensor_list([*given]) if isinstance(x, nn.Parameter)
        )

    def operate(self, operation: str, *arguments: Value) -> Any:
        if not arguments:
            return self._constant(operation)
        sorts = [each.sort for each in self.theory.operation(operation).parameters]
        count, given = max(map(len, arguments)), list(zip(arguments, sorts, strict=True))
        whole = []
        for argument, sort in given:
            like = max((each for each, other in given if other.name == sort.name), key=_fullness)
            if sort == REAL:
                argument = self._like_others(self.as_column(side_by_side(argument)), arguments)
            parts = parts_in(argument := _filled(argument, like))
            whole.append(with_parts(argument, [x.expand(count, *x.shape[1:]) for x in parts]))
        return self._call(operation, whole)

    def as_column(self, numbers: Tensor) -> Tensor:
        if numbers.ndim > 1 and numbers.numel() != len(numbers):
            raise AlgebraError(
                f"a value of sort Real has the shape {list(numbers.shape)}",
                hint="Give one number for each row, as [batch] or [batch, 1].",
            )
        return numbers.reshape(-1, 1)

    def _like_others(self, column: Tensor, others: Sequence[Value]) -> Tensor:
        """A constant is in float64 on the CPU until it is known what it meets."""
        parts = (part for other in others for part in parts_in(other))
        floats = (each for each in (*parts, *self.parameters()) if each.is_floating_point())
        like = next((each for each in floats if each.numel() > 1), None)
        return column if like is None or len(column) > 1 else column.to(like.dtype).to(like.device)

    def combine(self, summands: Sequence[tuple[Coefficient, Value]]) -> Value:
        if not summands:
            return self.anchor.new_zeros(1)
        like = max((element for _, element in summands), key=_fullness)
        scaled = [[float(c) * part for part in parts_in(_filled(x, like))] for c, x in summands]
        return with_parts(like, [reduce(torch.add, parts) for parts in zip(*scaled, strict=True)])

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        """A pair for each equation, or where its sides are tuples, for each of their parts."""
        assignment = {name: self.element(value) for name, value in values.items()}
        found, names = [], []
        for place, equation in enumerate(law.equations):
            both = [self.evaluate(side, assignment) for side in (equation.lhs, equation.rhs)]
            if self.theory.sort_of(equation.lhs, law.variables) == REAL:
                both = [self._like_others(self.as_column(side_by_side(x)), both) for x in both]
            like = max(both, key=_fullness)
            left, right = (named_parts("", _filled(side, like, widens=False)) for side in both)
            if (
                len(left) != len(right)
                or ("" in left) != ("" in right)
                or any(
                    lhs.shape[1:] != rhs.shape[1:] and (1,) not in (lhs.shape, rhs.shape)
                    for lhs, rhs in zip(left.values(), right.values(), strict=True)
                )
            ):
                raise AlgebraError(
                    f"the sides of `{law.name}` have the shapes {shape_of(both[0])} "
                    f"and {shape_of(both[1])}",
                    hint="An operation returns a batch of elements like those that it takes. "
                    "A constant is one element, without a batch axis.",
                )
            for (path, lhs), rhs in zip(left.items(), right.values(), strict=True):
                device = max(lhs, rhs, key=Tensor.numel).device
                found.append(torch.broadcast_tensors(lhs.to(device), rhs.to(device)))
                names.append((place, path))
        self._side_names[law.name] = names
        return found

    def side_names(self, law: Law) -> list[tuple[int, str]]:
        return self._side_names[law.name]

    def coordinates(self, element: Value) -> Tensor:
        return side_by_side(element)

    def generator(self, index: int) -> Any:
        return self._constant(self.theory.generators[index - 1])

    def element(self, value: Any) -> Any:
        try:
            if holds_arrays(value):
                return read_tuples(value)
            return value if isinstance(value, Tensor | TupleRows) else torch.as_tensor(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise AlgebraError(f"elements are one array of numbers [batch, ...]: {error}") from None

    def read_latents(self, values: Any) -> Any:
        return self.element(values)

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        raise AlgebraError(
            "the values on which your functions work are not known",
            hint="Give some, one in each row, as `latents`.",
        )

    def evaluate(  # type: ignore[override]  # Positional, so that a variable may have any name.
        self, term: str | Term, assignment: Mapping[str, Any] | None = None, /, **values: Any
    ) -> Any:
        """The value of `term`, with a batch of elements for each of its variables."""
        if assignment is None or isinstance(term, str):
            return as_given(self.value_of(term, {**(assignment or {}), **values}))
        return super().evaluate(term, assignment)

    def law_loss(self, latents: Any = None) -> Tensor:
        """The sum of every law's mean squared error or hinge, with variables from `latents`."""
        if isinstance(latents, Mapping):
            latents = {sort: _as_rows(pool) for sort, pool in latents.items()}
        latents = _as_rows(latents)
        return self.penalty({law.name: 1.0 for law in self.theory.laws}, latents)

    def _call(self, operation: str, arguments: list[Value]) -> Value:
        def shapes() -> str:
            return listing(map(shape_of, arguments))

        try:
            # An operation that works in place must spoil neither the latents nor the other side.
            result = self.meanings[operation](*(as_given(_cloned(each)) for each in arguments))
        except (AlgebraError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise CallError(
                f"on arguments of shape {shapes()}, `{operation}` raised "
                f"{type(error).__name__}: {error}"
            ) from error
        declared, returned = self.theory.operation(operation), f"a {type(result).__name__}"
        pairs = zip(arguments, declared.parameters, strict=True)
        like = next((x for x, each in pairs if each.sort.name == declared.result.name), None)
        if isinstance(like, TupleRows) and isinstance(result, list):
            result = tuple(result)
        with suppress(TypeError, ValueError, RuntimeError):
            if holds_arrays(result):
                result = TupleRows.of(result)
            elif not isinstance(result, Tensor):
                result = torch.as_tensor(result, device=parts_in(arguments[0])[0].device)
            returned = f"the shape {shape_of(result)}"
        if not (
            isinstance(result, Tensor | TupleRows)
            and all(part.shape[:1] == (len(arguments[0]),) for part in parts_in(result))
            and (like is None or _fullness(like)[0] == _fullness(result)[0])
        ):
            raise AlgebraError(
                f"on arguments of shape {shapes()}, `{operation}` returned {returned}",
                hint="Return one tensor [batch, ...], with a result for each row. If the elements "
                "are tuples, give them as such, as in `latents=(a, b)`, and return such a tuple.",
            )
        return _cloned(result)  # It may be a buffer that the next call overwrites.

    def _constant(self, name: str) -> Value:
        meaning = self.meanings[name]
        value = meaning() if callable(meaning) else meaning
        return (TupleRows.of(value) if holds_arrays(value) else self.element(value))[None]


def _as_rows(latents: Any) -> Any:
    return read_tuples(latents) if holds_arrays(latents) else latents


def _cloned(value: Value) -> Value:
    return value.map(Tensor.clone) if isinstance(value, TupleRows) else value.clone()


def _fullness(value: Value) -> tuple[int, int]:
    """How many parts it has, if it is a tuple, and how many axes."""
    parts = parts_in(value)
    return len(parts) * isinstance(value, TupleRows), sum(part.ndim for part in parts)


def _filled(value: Value, like: Value, widens: bool = True) -> Value:
    """A constant that is a number, or a number for each part, stands for a whole element."""
    parts, others = parts_in(value), parts_in(like)
    if isinstance(value, Tensor) and isinstance(like, TupleRows):
        if value.shape not in ((1,), (1, len(others))):
            return value
        parts = value.reshape(1, -1).expand(1, len(others)).unbind(1)
    elif len(parts) != len(others):
        return value
    filled = [
        part.to(other.device, torch.result_type(part[0], other)).expand(1, *other.shape[1:])
        if part.shape == (1,) and widens
        else part
        for part, other in zip(parts, others, strict=True)
    ]
    return with_parts(like, filled)


def interpret(theory: Theory | str, /, **operations: Any) -> GivenOperations:
    """Give each operation of `theory` a meaning of your own, to test or to train towards its laws.

    Args:
        theory: a `Theory`, or an expression such as `"Lattice"`.
        operations: for each operation, by name, a function or module of batches `[batch, ...]`.
            A constant or a generator is one element, without a batch axis. An element may be a
            tuple of tensors; then so are the `latents` of `check`, as in `latents=(a, b)`.

    Returns:
        An `nn.Module` that holds the modules among them, with `evaluate` and `law_loss`.

    >>> sets = interpret("Lattice", meet=torch.minimum, join=torch.maximum)
    >>> sets.evaluate("a & b", a=torch.tensor([[1.0, 4.0]]), b=torch.tensor([[2.0, 3.0]]))
    tensor([[1., 3.]])
    >>> sets.law_loss(torch.randn(32, 2))
    tensor(0.)
    """
    return GivenOperations(parse_theory(theory) if isinstance(theory, str) else theory, operations)


def read_operations(
    given: Mapping[str, Any] | None, theory: Theory, acts: bool = False
) -> dict[str, Any]:
    """By name; an operation may also be given by its symbol.

    Where the theory `acts`, each generator is a function and the operations need none.
    """
    declared = () if acts else theory.operations
    names = [*(operation.name for operation in declared), *theory.generators]
    if not isinstance(given, Mapping):
        raise AlgebraError(f"`operations` must be a dictionary with the keys {listing(names)}")
    symbols = {operation.symbol: operation.name for operation in declared}
    operations = {symbols.get(key, key): value for key, value in given.items()}
    functions = names if acts else [operation.name for operation in declared if operation.arity]
    for name, value in operations.items():
        if name not in names:
            message = f"`operations` has `{name}`, which {theory.name} does not need"
            raise AlgebraError(message, hint=suggest(str(name), names))
        if name in functions and not callable(value):
            raise AlgebraError(f"`{name}` in `operations` must be a function")
    missing = [f"`{name}`" for name in names if name not in operations]
    if missing:
        raise AlgebraError(f"`operations` lacks {listing(missing)}")
    return operations
