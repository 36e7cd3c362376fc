"""The true value of a term, computed by the user's own operations on elements."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.functions import read_operations
from algebra_dsl.theory import REAL, Apply, Generator, Term, Variable
from algebra_dsl.training.operations.codec import Codec, Elements, Pool, by_sort, is_collection


def read_pools(
    codec: Codec, elements: Any, role: str, of_objects: Container[str] = ()
) -> dict[str, Pool]:
    """By sort. Those that are known to be `of_objects` are not read as numbers."""
    if elements is None:
        raise AlgebraError(f"there are no {role}", hint="Give them after the model.")
    pools = {}
    for sort, given in by_sort(elements, codec.theory, role).items():
        is_list = sort in of_objects and is_collection(given)
        rows = list(given) if is_list else codec.batch(sort, given, f"the {role}")
        if getattr(rows, "ndim", 1) == 0 or len(rows) == 0:
            raise AlgebraError(f"there are no {role} of sort {sort}")
        pools[sort] = codec.pool(sort, rows, f"the {role}")
    if REAL in codec.theory.sorts and REAL.name not in pools:
        count, rng = max(map(len, pools.values())), torch.Generator().manual_seed(0)
        numbers = codec.tensor(torch.randn(count, 1, generator=rng, device="cpu"), role)
        pools[REAL.name] = codec.pool(REAL.name, numbers, f"the {role}")
    return pools


class TrueOperations:
    """The user's operations. Where words act on latents, there is one for each generator."""

    def __init__(self, codec: Codec, operations: Mapping[str, Any] | None) -> None:
        self.codec, self.theory = codec, codec.theory
        self.operations = read_operations(operations, self.theory, codec.acts)
        self._sorts_of_objects: set[str] = set()
        self._takes_single: set[str] = set()

    def pools(self, elements: Any, role: str) -> dict[str, Pool]:
        pools = read_pools(self.codec, elements, role, self._sorts_of_objects)
        self._sorts_of_objects |= {
            sort for sort, x in pools.items() if isinstance(x.elements, list)
        }
        return pools

    @torch.no_grad()
    def value(self, term: Term, assignment: Mapping[str, Elements]) -> Elements:
        """`term` under the source's operations. A constant is one element, without a batch axis."""
        match term:
            case Variable(name):
                return assignment[name]
            case Apply(name, arguments):
                sort = self.theory.operation(name).result.name
                if arguments:
                    return self._apply(name, sort, [self.value(x, assignment) for x in arguments])
            case Generator(index):
                name, sort = self.theory.generators[index - 1], self.theory.sorts[0].name
        constant, count = self.operations[name], len(next(iter(assignment.values())))
        constant = constant() if callable(constant) else constant
        if sort in self._sorts_of_objects:
            return [constant] * count
        element = self.codec.tensor(constant, f"`{name}`")
        return element.expand(count, *element.shape)

    @torch.no_grad()
    def act(self, word: Sequence[int], elements: Elements) -> Elements:
        sort = self.theory.sorts[0].name
        for letter in reversed(word):
            elements = self._apply(self.theory.generators[letter - 1], sort, [elements])
        return elements

    def _apply(self, name: str, sort: str, arguments: Sequence[Elements]) -> Elements:
        if any(isinstance(each, list) for each in arguments):
            result = self._apply_to_lists(name, arguments)
        else:
            result = self.operations[name](*arguments)
        if sort in self._sorts_of_objects:
            return list(result)
        values = self.codec.tensor(result, f"the result of `{name}`")
        return values.reshape(-1, 1) if sort == REAL.name and REAL in self.theory.sorts else values

    def _apply_to_lists(self, name: str, arguments: Sequence[Elements]) -> Any:
        """A function that cannot take lists, such as `operator.or_`, gets single elements."""
        function = self.operations[name]
        if name not in self._takes_single:
            with suppress(TypeError, AttributeError):
                result = function(*arguments)
                is_batch = isinstance(result, list | np.ndarray | Tensor)
                # `max` returns one of the lists themselves, and `+` joins them.
                is_new = all(result is not each for each in arguments)
                if is_batch and is_new and len(result) == len(arguments[0]):
                    return result
        results = [function(*row) for row in zip(*arguments, strict=True)]
        self._takes_single.add(name)
        return results
