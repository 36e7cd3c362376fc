"""`table(size=...)`: finitely many elements, and a learned table for each operation."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.finite.base import (
    FiniteAlgebra,
    Grid,
    as_array,
    choose,
    require_small,
)
from algebra_dsl.algebras.finite.exactness import horn_cases, table_counterexample
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.self_fitting import TrainingData
from algebra_dsl.algebras.shared.word_reader import WordReader
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.interpretation import Interpretation, Latents, Verdict
from algebra_dsl.limits import MAX_TABLE_ASSIGNMENTS, MAX_TABLE_SIZE, limit_weights
from algebra_dsl.theory import REAL, AnyLaw, HornLaw, Law, Term, Theory
from algebra_dsl.theory.models import Call

_MOST_MULTIPLICATIONS = 2**22
"""For one operation in one law's penalty. Past that, the variables take only some elements."""
_HEAD_START = 8.0
"""The score with which generator k starts as element k."""


class OperationTables(FiniteAlgebra):
    """An element is a distribution `[batch, size]`, and a user gives one by its number."""

    legend = "A column is the last argument of the operation, and a row has the others."
    takes_entries, size_argument = True, "size"
    train_defaults = {"rate": 0.1}  # noqa: RUF012

    def __init__(self, theory: Theory, size: int) -> None:
        super().__init__(theory)
        self.size = self.dim = self.feature_size = size
        self.letter_cost = size**2
        self.arities = arities_of(theory)
        self.weights = nn.ParameterList(
            torch.empty((size,) * (arity + 1)) for arity in self.arities.values()
        )
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        for weights in self.weights:
            weights.normal_(std=0.1)
        for place, name in enumerate(self.theory.generators[: self.size]):
            self.weights_of(name)[place] += _HEAD_START

    def weights_of(self, name: str) -> Tensor:
        return self.weights[list(self.arities).index(name)]

    def tables(self) -> dict[str, Tensor]:
        """For each operation and generator, the likeliest result of each choice of arguments.

        If rounding has left fewer elements than `size`, they are numbered from 0 in their order.
        """
        return {name: torch.from_numpy(table) for name, table in self._arrays().items()}

    def _arrays(self) -> dict[str, np.ndarray]:
        members = self.members(self.size)
        numbers = np.full(self.size, len(members))  # One that is not in use has no row.
        numbers[members] = np.arange(len(members))
        return {
            name: np.array(numbers[as_array(weights).argmax(-1)[np.ix_(*[members] * arity)]])
            for (name, arity), weights in zip(self.arities.items(), self.weights, strict=True)
        }

    def set_tables(self, tables: Mapping[str, np.ndarray], members: np.ndarray) -> None:
        """Element k of `tables` becomes `members[k]`. The others act as the first one does."""
        numbers = np.zeros(self.size, np.int64)
        numbers[members] = np.arange(len(members))
        for name, arity in self.arities.items():
            choose(self.weights_of(name), members[tables[name][np.ix_(*[numbers] * arity)]])

    def learn(self, data: TrainingData, seed: int) -> None:
        from algebra_dsl.algebras.finite.table_fitting import (
            learn_tables,
        )  # It imports this module.

        self.release()
        learn_tables(self, data, seed)

    def round(self, data: TrainingData, seed: int) -> bool:
        from algebra_dsl.algebras.finite.table_fitting import round_tables

        return round_tables(self, data, seed)

    def operate(self, operation: str, *arguments: Tensor) -> Tensor:
        """The batch axes of the arguments are broadcast, and the smallest goes in first."""
        table = self.distribution(self.weights_of(operation))
        order = sorted(range(len(arguments)), key=lambda place: arguments[place].numel())
        result = table.permute(*order, -1).reshape(1, -1)
        for place in order:
            rows = result.unflatten(-1, (self.size, -1))
            result = torch.einsum("...i,...ij->...j", arguments[place], rows)
        return result

    def generator(self, index: int) -> Tensor:
        return self.operate(self.theory.generators[index - 1])

    def evaluate(self, term: Term, assignment: Mapping[str, Tensor]) -> Tensor:
        return Interpretation.evaluate(self, term, assignment)

    def read_latents(self, values: Any) -> Tensor:
        count = len(self.members(self.size)) if not self.anchor.is_meta else self.size
        try:
            numbers = torch.as_tensor(values).reshape(-1)
        except (TypeError, ValueError, RuntimeError):
            raise AlgebraError("the elements of a table are whole numbers") from None
        for wrong in numbers[(numbers < 0) | (numbers >= count) | (numbers % 1 != 0)][:1].tolist():
            hint = f"Its elements are the numbers from 0 to {count - 1}."
            raise AlgebraError(f"{wrong} is not an element of this table", hint=hint)
        return numbers.to(self.anchor.device, torch.int64)

    def prepare(self, inputs: Any) -> Tensor:
        return self.read_latents(inputs)

    def element(self, value: Any) -> Tensor:
        """Numbers of elements, or distributions as they are."""
        if isinstance(value, Tensor) and value.is_floating_point() and value.ndim == 2:
            if value.shape[1] != self.size:
                message = f"a distribution is [batch, {self.size}], not {list(value.shape)}"
                raise AlgebraError(message)
            return self.floats(value)
        return self._elements()[self.read_latents(value)]

    def value_coordinates(self, value: Any) -> Tensor:
        return self.element(value)

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        return torch.randint(len(self.members(self.size)), (count,), generator=rng, device="cpu")

    def horn_verdict(self, law: HornLaw) -> Verdict:
        return self.verdict(law)

    def verdict(self, law: AnyLaw) -> Verdict:
        if not self.is_rounded or self.anchor.is_meta:
            return Verdict(None, "the tables are learned, and nothing makes them satisfy it")
        tables, count = self._arrays(), len(self.members(self.size))
        is_closed = all((table < count).all() for table in tables.values())
        if not is_closed:
            return Verdict(False, "the rounded tables break it")
        is_met, fault = (
            (True, table_counterexample(self.theory, law, tables, count))
            if isinstance(law, Law)
            else horn_cases(self.theory, law, tables, count)
        )
        if fault is not None:
            return Verdict(False, "the rounded tables break it")
        if not is_met:
            return Verdict(None, "its premise never holds, so it says nothing")
        choices = f"every choice of the {count} elements" if law.variables else "the tables"
        return Verdict(True, f"it was tried on {choices}")

    def refutation(self, law: Law) -> dict[str, Tensor]:
        found = table_counterexample(self.theory, law, self._arrays(), len(self.members(self.size)))
        return {name: torch.tensor([at], device="cpu") for name, at in (found or {}).items()}

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        """The mean squared distance between the two sides, over all choices of elements."""
        total, elements = self.anchor.new_zeros(()), self._elements()
        for name, weight in weights.items():
            law = self.theory.law(name)
            axes = len(law.variables)
            most = max(2, round((_MOST_MULTIPLICATIONS / self.size**2) ** (1 / max(axes, 1))))
            assignment = {
                variable.name: elements[torch.randperm(len(elements), device="cpu")[:most]].view(
                    -1, *[1] * place, self.size
                )
                for place, variable in enumerate(law.variables)
            }
            total = total + weight * self._error(law, assignment)
        return total

    def _error(self, law: AnyLaw, assignment: Mapping[str, Tensor]) -> Tensor:
        """Under a condition, each choice counts by the probability that it meets the premises."""
        sides = [self.evaluate(side, assignment) for side in law.terms()]
        pairs, total = zip(sides[::2], sides[1::2], strict=True), self.anchor.new_zeros(())
        if isinstance(law, Law):
            return sum(((lhs - rhs).square().sum(-1).mean() for lhs, rhs in pairs), total)
        for clause in law.clauses:
            errors: Any = sum(torch.sub(*next(pairs)).square().sum(-1) for _ in clause.conclusions)
            for premise in clause.premises:
                agreement = torch.mul(*next(pairs)).sum(-1)
                errors = errors * (agreement if premise.sign == "=" else 1 - agreement)
            total = total + errors.mean()
        return total

    def _elements(self) -> Tensor:
        identity = torch.eye(self.size, dtype=self.anchor.dtype, device=self.anchor.device)
        return identity[self.members(self.size)]

    def describe(self) -> dict[str, Any]:
        return {"elements": len(self.members(self.size)), "rounded": self.is_rounded}

    def element_names(self, classes: Sequence[Any]) -> list[str]:
        """Its label if it has one, and otherwise its number."""
        mark = "#" * bool(classes)
        return [
            str(classes[member]) if member < len(classes) else f"{mark}{at}"
            for at, member in enumerate(self.members(self.size))
        ]

    def to_json(self, classes: Sequence[Any]) -> dict[str, Any]:
        tables = {name: table.tolist() for name, table in self._arrays().items()}
        return {"elements": self.element_names(classes), "tables": tables}

    def grids(self, classes: Sequence[Any]) -> list[Grid]:
        names, tables, grids = np.array(self.element_names(classes)), self._arrays(), []
        for title, table in tables.items():
            if table.ndim:
                heads = np.ndindex(table.shape[:-1])
                rows = [" ".join(names[list(each)]) for each in heads]
                values = table.reshape(len(rows), -1)
                grids.append(Grid(title, rows, names.tolist(), names[values].tolist(), values))
        # A generator that is a label has its name already.
        constants = {x: at for x, at in tables.items() if not at.ndim and names[at] != x}
        if constants:
            values = np.array([[*constants.values()]])
            grids.append(Grid("constants", [""], [*constants], names[values].tolist(), values))
        return grids


class WordTable(OperationTables, WordReader):
    """The table of a group, monoid or semigroup with generators. It multiplies from the left."""

    def prepare(self, inputs: Any) -> Tensor:
        return WordReader.prepare(self, inputs)

    def element(self, value: Any) -> Tensor:
        """Words too: strings, or rows of letters."""
        is_listed = isinstance(value, list | tuple) and any(
            isinstance(each, str | list | tuple) for each in value
        )
        is_rows = getattr(value, "ndim", 0) == 2 and not self.is_matrix(value)
        if isinstance(value, str) or is_listed or is_rows:
            return self.represent(self.prepare(value))
        return super().element(value)

    def represent(self, prepared: Tensor) -> Tensor:
        return self._as_elements(self._walk(prepared)[-1])

    def embed_prefixes(self, prepared: Tensor) -> Tensor:
        return self._as_elements(torch.stack(self._walk(prepared), 1)[:, 1:])

    def assign_outputs(self, labels: Sequence[Any], known: Sequence[Any]) -> list[Any]:
        """If labels name some of the generators, each generator is an element of that name."""
        is_named = not known and not set(labels).isdisjoint(self.theory.generators)
        return super().assign_outputs([*self.theory.generators * is_named, *labels], known)

    @property
    def row_size(self) -> None:
        return None

    def tables_of(self, chosen: Tensor | None) -> list[Tensor]:
        """A letter multiplies a distribution over the elements from the right."""
        return [self.letter_table(self._letter_matrices()[:, :-1], chosen)]

    def _letter_matrices(self) -> Tensor:
        """`[letters, size + 1, size]`: the product of each element with the letter, then itself."""
        roles = self.theory.word_operations
        assert roles is not None
        letters = torch.cat([self.operate(name) for name in self.theory.generators])
        if roles.inverse:
            letters = torch.cat([letters, self.operate(roles.inverse, letters)])
        product = self.distribution(self.weights_of(roles.product))
        return torch.cat([torch.einsum("aj,ijk->aik", letters, product), letters[:, None]], 1)

    def _walk(self, words: Tensor) -> list[Tensor]:
        """Over the elements and one more state, in which no letter has been read."""
        matrices = self._letter_matrices()
        start = nn.functional.pad(matrices.new_ones(1), (self.size, 0))
        return self.walk(start, nn.functional.pad(matrices, (0, 1)), words)

    def _as_elements(self, states: Tensor) -> Tensor:
        elements, unread = states.split([self.size, 1], -1)
        identity = self.theory.word_operations and self.theory.word_operations.identity
        return elements + unread * self.operate(identity) if identity else elements


def arities_of(theory: Theory) -> dict[str, int]:
    return {each.name: each.arity for each in theory.operations} | dict.fromkeys(
        theory.generators, 0
    )


def build(call: Call, context: Context) -> OperationTables:
    theory, arguments = context.theory, Arguments(call, *parameters_of(call, context.theory))
    size = arguments.integer("size", most=MAX_TABLE_SIZE)
    if theory.kind == "lie" or any(sort.extents for sort in theory.sorts):
        cause = "has linear combinations" if theory.kind == "lie" else "has sorts with sizes"
        raise AlgebraError(f"{theory.name} {cause}, which no finite table holds", call.span)
    if theory.kind == "ring" or REAL in theory.sorts:
        raise AlgebraError(f"{theory.name} has real numbers, which no table holds", call.span)
    for horn in theory.horn_laws:
        if any(each.is_order for each in horn.comparisons):
            message = f"`{horn.name}` has an inequality, and the elements of a table have no order"
            raise AlgebraError(message, call.span, "In a lattice, write `a & b = a` for `a <= b`.")
    if not arities_of(theory):
        raise AlgebraError(f"{theory.name} has no operation to make a table of", call.span)
    require_small(theory, call.span)
    for law in theory.laws:
        if size ** len(law.variables) > MAX_TABLE_ASSIGNMENTS:
            most = math.floor(MAX_TABLE_ASSIGNMENTS ** (1 / len(law.variables)) + 1e-9)
            raise AlgebraError(
                f"`{law.name}` would be tried on {size}^{len(law.variables)} choices of elements, "
                f"and the limit is {MAX_TABLE_ASSIGNMENTS:,}",
                arguments.span("size"),
                f"Use `size={most}` or less.",
            )
    limit_weights(sum(size ** (arity + 1) for arity in arities_of(theory).values()), call.span)
    return (WordTable if theory.has_words and theory.generators else OperationTables)(theory, size)
