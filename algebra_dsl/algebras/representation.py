"""`representation(...)`: fixed matrices that satisfy the relations, found or given."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.fixed_table import FixedTable
from algebra_dsl.algebras.literals import read_array
from algebra_dsl.algebras.table import Context
from algebra_dsl.algebras.words import Blocks, WordAlgebra, require_words
from algebra_dsl.errors import AlgebraError, Span
from algebra_dsl.laws.interpretation import Verdict
from algebra_dsl.limits import MAX_MATRIX_SIZE
from algebra_dsl.representations import (
    Representation,
    describe_representation,
    find_representation,
)
from algebra_dsl.representations.given import read_generators, read_matrix, require_laws
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.models import Call

_SHOWN_FACTS = ("method", "faithful", "witness", "kernel", "pieces")


class FixedRepresentation(WordAlgebra):
    """`blocks` holds `[generators, size, size]` for each block on the diagonal."""

    solves_relations = True

    def __init__(
        self, theory: Theory, blocks: Sequence[Tensor], facts: dict[str, str], derived: bool
    ) -> None:
        """`derived` says that the blocks were built from the theory's own elements."""
        super().__init__(theory, [block.shape[-1] for block in blocks])
        self.facts = facts
        self.derived = derived
        runs = (list(run) for _, run in groupby(blocks, lambda block: block.shape[-1]))
        self._runs = [FixedTable(torch.stack(run, 1), theory.kind == "group") for run in runs]
        self.runs = nn.ModuleList(self._runs)

    def tables(self) -> Blocks:
        return [run.table for run in self._runs]

    def fixed_tables(self) -> Blocks:
        return [run.exact_table() for run in self._runs]

    def verdict(self, law: Law) -> Verdict:
        if self.derived and law in self.theory.identities:
            return Verdict(True, "the matrices represent the theory's own elements, which obey it")
        return super().verdict(law)

    def describe(self) -> dict[str, Any]:
        return super().describe() | self.facts


def build(call: Call, context: Context) -> FixedRepresentation:
    theory = context.theory
    require_words(call, theory)
    names = dict.fromkeys(("dim", *theory.generators, "generators"))
    if len(call.positional) > 1:
        hint = f"Name them, as in `representation({theory.generators[0]}=[[0, 1], [1, 0]])`."
        raise AlgebraError("only `dim` may go without its name", call.positional[1].span, hint)
    arguments = Arguments(call, *names)
    dim = arguments.integer("dim", None, most=MAX_MATRIX_SIZE)
    given = bool(arguments.given.keys() - {"dim"})

    def search() -> dict[str, Any]:
        with _pointing_at(call.span if given else arguments.span("dim")):
            found = (
                _verified(arguments, context, dim)
                if given
                else find_representation(theory, dim, context.seed)
            )
        facts = {key: text for key, text in found.summary().items() if key in _SHOWN_FACTS}
        return {"blocks": [block.tolist() for block in found.blocks], "facts": facts}

    noted = context.remember(f"representation@{call.span.start}", search)
    blocks = [torch.tensor(block, dtype=torch.float64) for block in noted["blocks"]]
    return FixedRepresentation(theory, blocks, noted["facts"], derived=not given)


def _verified(arguments: Arguments, context: Context, dim: int | None) -> Representation:
    theory = context.theory
    named = {name: value for name, value in arguments.given.items() if name != "dim"}
    if "generators" in named and "generators" not in theory.generators:
        if len(named) > 1:
            raise AlgebraError(
                "matrices are given both as `generators` and by name", hint="Keep one."
            )
        matrices = read_array(named["generators"], context.bindings)
    else:
        matrices = {}
        for name, value in named.items():
            with _pointing_at(value.span):
                matrices[name] = read_matrix(name, read_array(value, context.bindings))
    generators = read_generators(theory, matrices)
    if dim not in (None, generators.shape[-1]):
        message = f"the matrices have size {generators.shape[-1]}, not {dim}"
        raise AlgebraError(message, arguments.span("dim"), "Leave `dim` out.")
    require_laws(theory, generators)
    return describe_representation(theory, generators)


@contextmanager
def _pointing_at(span: Span) -> Iterator[None]:
    try:
        yield
    except AlgebraError as error:
        raise type(error)(error.message, error.span or span, error.hint) from None
