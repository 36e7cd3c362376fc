"""The true value of a term, computed by the user's own operations on elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.functions import read_operations
from algebra_dsl.theory import Apply, Generator, Term, Variable
from algebra_dsl.training.source import Batch, Codec, Pool, by_sort, is_collection


class Operations:
    """The user's operations. Where words act on latents, there is one for each generator."""

    def __init__(self, codec: Codec, operations: Mapping[str, Any] | None) -> None:
        self.codec, self.theory = codec, codec.theory
        self.operations = read_operations(operations, self.theory, codec.algebra.acts_on_latents)
        self._sorts_of_objects: set[str] = set()
        self._takes_single: set[str] = set()

    def pools(self, elements: Any, role: str) -> dict[str, Pool]:
        pools = {}
        if elements is None:
            raise AlgebraError(f"there are no {role}", hint="Give them after the model.")
        for sort, given in by_sort(elements, self.theory, role).items():
            if sort in self._sorts_of_objects and is_collection(given):
                rows: Batch = list(given)
            else:
                rows = self.codec.batch(sort, given, f"the {role}")
            if getattr(rows, "ndim", 1) == 0 or len(rows) == 0:
                raise AlgebraError(f"there are no {role} of sort {sort}")
            if isinstance(rows, list):
                self._sorts_of_objects.add(sort)
            pools[sort] = self.codec.pool(sort, rows, f"the {role}")
        return pools

    @torch.no_grad()
    def value(self, term: Term, assignment: Mapping[str, Batch]) -> Batch:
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
    def act(self, word: Sequence[int], elements: Batch) -> Batch:
        sort = self.theory.sorts[0].name
        for letter in reversed(word):
            elements = self._apply(self.theory.generators[letter - 1], sort, [elements])
        return elements

    def _apply(self, name: str, sort: str, arguments: Sequence[Batch]) -> Batch:
        if any(isinstance(each, list) for each in arguments):
            result = self._apply_to_lists(name, arguments)
        else:
            result = self.operations[name](*arguments)
        if sort in self._sorts_of_objects:
            return list(result)
        return self.codec.tensor(result, f"the result of `{name}`")

    def _apply_to_lists(self, name: str, arguments: Sequence[Batch]) -> Any:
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
