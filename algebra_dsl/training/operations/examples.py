"""Learn operations from examples of them: `examples={"join": (a, b, a_or_b)}`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.theory import Apply, Generator, Term, Theory, Variable
from algebra_dsl.training.feeds import split_indices
from algebra_dsl.training.operations.codec import Codec, Elements, Pool, is_collection
from algebra_dsl.training.operations.latents import MOST_LATENTS, distinct_latents
from algebra_dsl.training.operations.problem import OperationProblem, Question

_MOST_SCORED = 1024


@dataclass(frozen=True)
class OperationExamples:
    """The examples of one operation: a column for each argument, and then one of results."""

    name: str
    sorts: Sequence[str]
    columns: Sequence[Pool]

    def __len__(self) -> int:
        return len(self.columns[0])

    def take(self, indices: Tensor) -> OperationExamples:
        return OperationExamples(
            self.name, self.sorts, [column.take(indices) for column in self.columns]
        )


class ExampleProblem(OperationProblem):
    """The operations take turns, one in each step, so each counts alike."""

    draws_freely = True

    def __init__(self, codec: Codec, examples: Any, validation: Any, **shared: Any) -> None:
        super().__init__(codec, **shared)
        self.tables = read_tables(examples, codec, "examples")
        if isinstance(validation, float):
            splits = [
                (each, split_indices(len(each), validation, self.seed)) for each in self.tables
            ]
            self.tables = [table.take(kept) for table, (kept, _) in splits]
            self.held_out = [table.take(rows) for table, (_, rows) in splits if len(rows)]
        else:
            self.held_out = read_tables(validation, codec, "validation examples")
        self.seen = distinct_latents(_columns(self.tables), MOST_LATENTS)
        self.known = distinct_latents(_columns([*self.tables, *self.held_out]), MOST_LATENTS)
        self.counts = [sum(map(len, tables)) for tables in (self.tables, self.held_out)]

    def draw(self, indices: Tensor, step: int) -> Question:
        return self._question(self.tables[step % len(self.tables)].take(indices))

    def questions(self, held_out: bool, random: Random) -> list[Question]:
        def some(table: OperationExamples) -> OperationExamples:
            rows = random.sample(range(len(table)), min(len(table), _MOST_SCORED))
            return table.take(torch.tensor(rows, device="cpu"))

        return [self._question(some(each)) for each in (self.held_out if held_out else self.tables)]

    def law_latents(self, indices: Tensor) -> dict[str, Tensor]:
        """A sort that no example mentions gets random latents."""
        algebra, found = self.codec.algebra, super().law_latents(indices)
        missing = (sort for sort in self.codec.widths if sort not in found)
        return found | {sort: algebra.sample(sort, (), len(indices), None) for sort in missing}

    def _question(self, table: OperationExamples) -> Question:
        *arguments, results = table.columns
        latents, sort = [each.latents for each in arguments], table.sorts[-1]
        alike = [each for each, its in zip(latents, table.sorts, strict=False) if its == sort]
        predict = partial(self._predict, table.name, latents, len(table))
        return Question(predict, sort, alike, results.elements, results.latents)

    def _predict(self, name: str, latents: Sequence[Tensor], count: int) -> Tensor:
        algebra, generators = self.codec.algebra, self.codec.theory.generators
        if self.codec.acts:
            return algebra.act([[generators.index(name) + 1]], *latents)
        assignment = {str(place): each for place, each in enumerate(latents)}
        term: Term = Apply(name, tuple(map(Variable, assignment)))
        if name in generators:
            term = Generator(generators.index(name) + 1)
        result = algebra.evaluate(term, assignment)
        return result.expand(count, *result.shape[1:])


def read_tables(given: Any, codec: Codec, role: str) -> list[OperationExamples]:
    signatures = signatures_of(codec.theory, codec.acts)
    return [
        _read_table(name, signatures[name], columns, codec, f"{role} of `{name}`")
        for name, columns in columns_by_name(given, codec.theory, signatures, role).items()
    ]


def columns_by_name(
    given: Any, theory: Theory, signatures: Mapping[str, Sequence[str]], role: str
) -> dict[str, Sequence[Any]]:
    """An operation may be named by its symbol, and need not have examples at all."""
    if not isinstance(given, Mapping) or not given:
        name, sorts = next(iter(signatures.items()))
        raise AlgebraError(
            f"the {role} must be a dictionary with some of the keys {listing(signatures)}",
            hint=f'Write {{"{name}": {_form(sorts)}}}, with one row for each example.',
        )
    symbols = {operation.symbol: operation.name for operation in theory.operations}
    tables: dict[str, Sequence[Any]] = {}
    for key, columns in given.items():
        name = key if key in signatures else symbols.get(key) or key
        if name not in signatures:
            message = f"the {role} have `{key}`, which is no operation of this model"
            raise AlgebraError(message, hint=suggest(str(key), signatures))
        if name in tables:
            raise AlgebraError(f"the {role} have `{name}` twice, by name and by symbol")
        _require_columns(name, signatures[name], columns, f"{role} of `{name}`")
        tables[name] = columns
    return {name: tables[name] for name in signatures if name in tables}


def signatures_of(theory: Theory, acts: bool = False) -> dict[str, list[str]]:
    """The sort of each column. A generator that acts on latents has one argument."""
    first = theory.sorts[0].name
    if acts:
        return {name: [first, first] for name in theory.generators}
    return {
        operation.name: [*(each.sort.name for each in operation.parameters), operation.result.name]
        for operation in theory.operations
    } | {name: [first] for name in theory.generators}


def _require_columns(name: str, sorts: Sequence[str], given: Any, role: str) -> None:
    if not isinstance(given, tuple | list) or len(given) != len(sorts):
        found = len(given) if isinstance(given, tuple | list) else f"a {type(given).__name__}"
        raise AlgebraError(
            f"the {role} must be a tuple of {len(sorts)}, not {found}: "
            f"`{name}` has arity {len(sorts) - 1}, and the results come last",
            hint=f"Write {_form(sorts)}, where each has one row for each example. "
            "For a list of examples, write `tuple(zip(*rows))`.",
        )


def _read_table(
    name: str, sorts: Sequence[str], given: Any, codec: Codec, role: str
) -> OperationExamples:
    parts = [*(f"argument {place}" for place in range(1, len(sorts))), "the result"]
    roles = [f"{part} in the {role}" for part in parts]
    batches = [_batch(codec, *each) for each in zip(sorts, given, roles, strict=True)]
    counts = [len(each) for each in batches]
    if min(counts) != max(counts):
        sizes = listing(f"{part} has {count}" for part, count in zip(parts, counts, strict=True))
        raise AlgebraError(f"row {min(counts)} of the {role} is incomplete: {sizes} rows")
    if sorts[-1] in codec.decoders and sorts[-1] not in codec.encoders:
        raise AlgebraError(
            f"a decoder's output is compared with elements, but the {role} are latents",
            hint="Give elements and `encoder=...`, or leave the decoder out.",
        )
    columns = [codec.pool(*each) for each in zip(sorts, batches, roles, strict=True)]
    return OperationExamples(name, sorts, columns)


def _batch(codec: Codec, sort: str, given: Any, role: str) -> Elements:
    """A list reaches the encoder as a list, unless that is a module and the list is numbers."""
    if not is_collection(given) or isinstance(given, Set):
        raise AlgebraError(f"{role} must be a list or an array, not a {type(given).__name__}")
    if not len(given):
        raise AlgebraError(f"{role} has no rows")
    encoder = codec.encoders.get(sort)
    takes_lists = encoder is not None and not isinstance(encoder, nn.Module)
    if takes_lists and isinstance(given, list | tuple):
        return list(given)
    return codec.batch(sort, given, role)


def _form(sorts: Sequence[str]) -> str:
    names = [f"x{place}" for place in range(1, len(sorts))]
    return f"({', '.join([*names, 'results'])}{'' if names else ','})"


def _columns(tables: Sequence[OperationExamples]) -> Iterator[tuple[str, Tensor]]:
    for table in tables:
        yield from zip(table.sorts, (column.latents for column in table.columns), strict=True)
