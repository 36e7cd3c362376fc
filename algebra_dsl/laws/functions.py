"""An interpretation made of the user's own functions, modules and constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.laws.interpretation import Interpretation, Latents
from algebra_dsl.nn.trees import CallError
from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory import REAL, Law, Term, Theory
from algebra_dsl.theory.terms import Coefficient


class GivenOperations(Interpretation[Tensor]):
    """Each operation is a function of batches. A constant or a generator is one element."""

    can_sample = False

    def __init__(self, theory: Theory, meanings: Mapping[str, Any]) -> None:
        super().__init__(theory)
        self.meanings = read_operations(meanings, theory)
        given = self.meanings.values()
        self.networks = nn.ModuleList(each for each in given if isinstance(each, nn.Module))
        self.constants = nn.ParameterList(each for each in given if isinstance(each, nn.Parameter))

    def operate(self, operation: str, *arguments: Tensor) -> Tensor:
        if not arguments:
            return self._constant(operation)
        sorts = [each.sort for each in self.theory.operation(operation).parameters]
        count, given = max(map(len, arguments)), list(zip(arguments, sorts, strict=True))
        whole = []
        for argument, sort in given:
            if sort == REAL:
                argument = self._like_others(self.as_column(argument), arguments)
            elif argument.shape == (1,):  # A constant that is a number stands for a whole element.
                like = max(
                    (each for each, other in given if other.name == sort.name), key=Tensor.dim
                )
                argument = argument.to(like.device, torch.result_type(argument[0], like))
                argument = argument.expand(1, *like.shape[1:])
            whole.append(argument.expand(count, *argument.shape[1:]))
        return self._call(operation, whole)

    def as_column(self, numbers: Tensor) -> Tensor:
        if numbers.ndim > 1 and numbers.numel() != len(numbers):
            raise AlgebraError(
                f"a value of sort Real has the shape {list(numbers.shape)}",
                hint="Give one number for each row, as [batch] or [batch, 1].",
            )
        return numbers.reshape(-1, 1)

    def _like_others(self, column: Tensor, others: Sequence[Tensor]) -> Tensor:
        """A constant is in float64 on the CPU until it is known what it meets."""
        floats = (each for each in (*others, *self.parameters()) if each.is_floating_point())
        like = next((each for each in floats if each.numel() > 1), None)
        return column if like is None or len(column) > 1 else column.to(like.dtype).to(like.device)

    def combine(self, summands: Sequence[tuple[Coefficient, Tensor]]) -> Tensor:
        zero = self.anchor.new_zeros(1)
        scaled = [float(scale) * element for scale, element in summands]
        return reduce(torch.add, scaled) if scaled else zero

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        assignment = {name: self.element(value) for name, value in values.items()}
        found = []
        for equation in law.equations:
            lhs, rhs = (self.evaluate(side, assignment) for side in (equation.lhs, equation.rhs))
            if self.theory.sort_of(equation.lhs, law.variables) == REAL:
                lhs, rhs = (self._like_others(self.as_column(x), (lhs, rhs)) for x in (lhs, rhs))
            if lhs.shape[1:] != rhs.shape[1:] and (1,) not in (lhs.shape, rhs.shape):
                raise AlgebraError(
                    f"the sides of `{law.name}` have the shapes {list(lhs.shape)} "
                    f"and {list(rhs.shape)}",
                    hint="An operation returns a batch of elements like those that it takes. "
                    "A constant is one element, without a batch axis.",
                )
            device = max(lhs, rhs, key=Tensor.numel).device
            found.append(torch.broadcast_tensors(lhs.to(device), rhs.to(device)))
        return found

    def generator(self, index: int) -> Tensor:
        return self._constant(self.theory.generators[index - 1])

    def element(self, value: Any) -> Tensor:
        try:
            return value if isinstance(value, Tensor) else torch.as_tensor(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise AlgebraError(f"elements are one array of numbers [batch, ...]: {error}") from None

    def read_latents(self, values: Any) -> Tensor:
        return self.element(values)

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        raise AlgebraError(
            "the values on which your functions work are not known",
            hint="Give some, one in each row, as `latents`.",
        )

    def evaluate(  # type: ignore[override]  # Positional, so that a variable may have any name.
        self, term: str | Term, assignment: Mapping[str, Tensor] | None = None, /, **values: Any
    ) -> Tensor:
        """The value of `term`, with a batch of elements for each of its variables."""
        if assignment is None or isinstance(term, str):
            return self.value_of(term, {**(assignment or {}), **values})
        return super().evaluate(term, assignment)

    def law_loss(self, latents: Latents | None = None) -> Tensor:
        """The sum of every law's mean squared error or hinge, with variables from `latents`."""
        return self.penalty({law.name: 1.0 for law in self.theory.laws}, latents)

    def _call(self, operation: str, arguments: list[Tensor]) -> Tensor:
        def shapes() -> str:
            return listing(str(list(argument.shape)) for argument in arguments)

        try:
            # An operation that works in place must spoil neither the latents nor the other side.
            result = self.meanings[operation](*(argument.clone() for argument in arguments))
        except (AlgebraError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise CallError(
                f"on arguments of shape {shapes()}, `{operation}` raised "
                f"{type(error).__name__}: {error}"
            ) from error
        try:
            if not isinstance(result, Tensor):
                result = torch.as_tensor(result, device=arguments[0].device)
            returned = f"the shape {list(result.shape)}"
        except (TypeError, ValueError, RuntimeError):
            returned = f"a {type(result).__name__}"
        if not isinstance(result, Tensor) or result.shape[:1] != arguments[0].shape[:1]:
            raise AlgebraError(
                f"on arguments of shape {shapes()}, `{operation}` returned {returned}",
                hint="Return one tensor [batch, ...], with a result for each row.",
            )
        return result.clone()  # It may be a buffer that the next call overwrites.

    def _constant(self, name: str) -> Tensor:
        meaning = self.meanings[name]
        return self.element(meaning() if callable(meaning) else meaning)[None]


def interpret(theory: Theory | str, /, **operations: Any) -> GivenOperations:
    """Give each operation of `theory` a meaning of your own, to test or to train towards its laws.

    Args:
        theory: a `Theory`, or an expression such as `"Lattice"`.
        operations: for each operation, by name, a function or module of batches `[batch, ...]`.
            A constant or a generator is one element, without a batch axis.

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
