"""An interpretation made of the user's own functions, modules and constants."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.laws.interpretation import Interpretation, Latents
from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory import Term, Theory


class Functions(Interpretation[Tensor]):
    """Each operation is a function of batches. A constant or a generator is one element."""

    def __init__(self, theory: Theory, meanings: Mapping[str, Any]) -> None:
        super().__init__(theory)
        self.meanings = read_operations(meanings, theory)
        given = self.meanings.values()
        self.networks = nn.ModuleList(each for each in given if isinstance(each, nn.Module))
        self.constants = nn.ParameterList(each for each in given if isinstance(each, nn.Parameter))

    def operate(self, operation: str, *arguments: Tensor) -> Tensor:
        if not arguments:
            return self._constant(operation)
        batch = torch.broadcast_shapes(*(argument.shape[:1] for argument in arguments))
        whole = (argument.expand(*batch, *argument.shape[1:]) for argument in arguments)
        return self.meanings[operation](*whole)

    def generator(self, index: int) -> Tensor:
        return self._constant(self.theory.generators[index - 1])

    def element(self, value: Any) -> Tensor:
        return torch.as_tensor(value)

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
        """The sum of every law's mean squared error, with variables drawn from `latents`."""
        return self.penalty({law.name: 1.0 for law in self.theory.laws}, latents)

    def _constant(self, name: str) -> Tensor:
        meaning = self.meanings[name]
        return torch.as_tensor(meaning() if callable(meaning) else meaning)[None]


def interpret(theory: Theory | str, /, **operations: Any) -> Functions:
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
    return Functions(parse_theory(theory) if isinstance(theory, str) else theory, operations)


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
