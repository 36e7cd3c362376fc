"""Groups and monoids as block-diagonal matrices: what every algebra of words shares."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.algebras.base import Features
from algebra_dsl.algebras.shared.cancellation import may_cancel, stable_products, swallowed_error
from algebra_dsl.algebras.shared.conjugation import build_invariant
from algebra_dsl.algebras.shared.matrix_moving import Blocks as Blocks
from algebra_dsl.algebras.shared.word_reader import WordReader
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import FixedWords, prefix_products, word_product
from algebra_dsl.kernels.dispatch import is_eager
from algebra_dsl.kernels.letters import used_generators
from algebra_dsl.laws.generators import GeneratorMatrices
from algebra_dsl.laws.interpretation import Latents, Verdict
from algebra_dsl.nn.complex_numbers import as_pairs
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.symbolic.presentation import cyclic_reduce
from algebra_dsl.theory import Law, Letters, Theory
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.models import Call
from algebra_dsl.theory.polynomials import law_relations
from algebra_dsl.theory.words import free_reduce

FREELY = Verdict(True, "it holds for every product of matrices")
WITH_VARIABLES = Verdict(None, "it has variables, and a residual covers only single elements")

_BOUNDED = "`orthogonal=true` keeps every product bounded."
_BLIND_TO_INVERSES = (
    "but traces of orthogonal matrices, and so of a finite group's real ones, cannot tell an "
    "element from its inverse: for that, give complex matrices or leave `invariant` out"
)


class WordAlgebra(WordReader, GeneratorMatrices):
    """Elements are matrices `[batch, dim, dim]`; a subclass gives the matrix of each letter."""

    solves_relations = False
    """Whether its matrices were found or accepted because they satisfy every relation."""

    def __init__(self, theory: Theory, blocks: Sequence[int], is_complex: bool = False) -> None:
        super().__init__(theory)
        self.is_complex = is_complex
        self._traces: Callable[[Blocks], Tensor] | None = None
        self.blocks = tuple(blocks)
        self.dim = sum(blocks)
        self.feature_size = sum(size * size for size in blocks) * (2 if is_complex else 1)
        self.letter_cost = (sum(size**3 for size in blocks) + self.dim**2) * (
            8 if is_complex else 1
        )
        relations = theory.relations
        laws = dict.fromkeys(relation.law for relation in relations)
        self._law_places = {name: place for place, name in enumerate(laws)}
        places = torch.tensor([self._law_places[r.law] for r in relations], dtype=torch.int64)
        self.relation_laws = ConstantTable(places, saved=False)
        self._relation_sides: dict[torch.device, FixedWords] = {}
        self.relation_sides(places.device)

    def relation_sides(self, device: torch.device) -> FixedWords:
        """Every left side, then every right side. It is no submodule, since casts would harm it."""
        if device not in self._relation_sides:
            with torch.inference_mode(False):
                sides = _both_sides([(each.lhs, each.rhs) for each in self.theory.relations])
                self._relation_sides[device] = sides.to(device)
        return self._relation_sides[device]

    @abstractmethod
    def tables(self) -> Blocks:
        """The letter tables, `[letters, count, size, size]`, indexed by Tietze letter."""

    def tables_of(self, chosen: Tensor | None) -> Blocks:
        return [
            chosen_letters(table, chosen, self.theory.kind == "group") for table in self.tables()
        ]

    @property
    def largest_block(self) -> int:
        return max(self.blocks)

    def keeps_lengths(self) -> bool:
        if (tables := self.fixed_tables()) is None:
            return self.orthogonal
        return all((table.mH @ table - table[0]).abs().max() <= EXACT_RESIDUAL for table in tables)

    def fixed_tables(self) -> Blocks | None:
        """The tables in float64 on the CPU, if training cannot change them."""
        return None

    def generator_matrices(self) -> Tensor:
        count = len(self.theory.generators)
        return block_diagonal([table[1 : count + 1] for table in self.tables()])

    def angles(self) -> Tensor | None:
        """`[generators, planes]`, if every generator does nothing but turn the same planes."""
        return None

    def represent(self, prepared: Tensor) -> Tensor:
        """A matrix that rounding has swallowed is NaN, like one that overflowed."""
        blocks, swallowed = self._products(prepared, None)
        if swallowed is None:
            return block_diagonal(blocks)
        return self.narrowed(block_diagonal(blocks)).masked_fill(
            swallowed[:, None, None], torch.nan
        )

    def word_blocks(self, words: Tensor) -> Blocks:
        blocks, swallowed = self._products(words, None)
        if swallowed is None:
            return blocks
        return [run.masked_fill(swallowed[:, None, None, None], torch.nan) for run in blocks]

    def may_cancel(self, words: Tensor, powers: int = 1) -> bool:
        is_open = self.theory.kind == "group" and is_eager(words) and is_eager(self.anchor)
        if not (is_open and words.numel()) or words.is_mps:
            return False
        return may_cancel(self.stretch(), words.shape[-1] * powers)

    def embed(self, prepared: Tensor) -> Blocks:
        """Where only traces are seen, a product may be replaced by a conjugate in float64."""
        blocks, swallowed = self._products(prepared, self._traces)
        if swallowed is None:
            return blocks
        if swallowed.any():
            letters = int(prepared[swallowed][0].count_nonzero())
            raise swallowed_error("traces" if self._traces else "matrix", letters)
        return blocks if self._traces else [*map(self.narrowed, blocks)]

    def stretch(self) -> float:
        """A bound on the norms of the letters, if `wide_tables` knows them to float64."""
        return 1.0

    def wide_tables(self) -> Blocks:
        return self.fixed_tables() or []

    def _products(
        self, words: Tensor, traces: Callable[[Blocks], Tensor] | None
    ) -> tuple[Blocks, Tensor | None]:
        # The trace of a square already loses twice as many digits as the matrix does.
        is_delicate = self.may_cancel(words, 2 if traces else 1)
        chosen, words = used_generators(words, len(self.theory.generators))
        tables = self.tables_of(chosen)
        if not (is_delicate and is_eager(tables[0])):
            return [word_product(table, words) for table in tables], None

        def wide_tables() -> Blocks:
            return [chosen_letters(x.to(words.device), chosen, True) for x in self.wide_tables()]

        shorten = cyclic_reduce if traces else free_reduce
        return stable_products(tables, words, wide_tables, shorten, traces or _entries)

    def embed_prefixes(self, prepared: Tensor) -> Blocks:
        tables, words = self.tables_for(prepared)
        return [prefix_products(table, words) for table in tables]

    def invariant(self, call: Call) -> Features:
        invariant = build_invariant(call, self.blocks, self.is_complex)
        self._traces = invariant.relative
        return invariant

    def invariant_reason(self, call: Call) -> str:
        reason = super().invariant_reason(call)
        if self.is_complex or not (self.theory.kind == "group" or self.orthogonal):
            return reason
        for table in self.fixed_tables() or ():
            traces = table[1:].diagonal(dim1=-2, dim2=-1).sum(-1)
            if self.theory.kind == "group" and not torch.allclose(traces, traces.flip(0)):
                return reason
        return f"{reason}; {_BLIND_TO_INVERSES}"

    def generator(self, index: int) -> Tensor:
        chosen = torch.tensor([index - 1], device=self.anchor.device)
        return block_diagonal([table[1:2] for table in self.tables_of(chosen)])

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        if law.variables:
            return super().sides(law, values)
        words = _both_sides(self.theory.word_pairs(law)).to(self.anchor.device)
        matrices = block_diagonal([words(table) for table in self.tables()])
        lhs, rhs = self.coordinates(matrices).chunk(2)
        return list(zip(lhs.split(1), rhs.split(1), strict=True))

    def verdict(self, law: Law) -> Verdict:
        if self.theory.holds_freely(law):
            return FREELY
        tables = self.fixed_tables()
        if tables is None:
            return Verdict(None, "the generators are learned, and nothing makes them satisfy it")
        if law.variables:
            return WITH_VARIABLES
        return fixed_verdict(fixed_residual(tables, self.theory, law))

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        """A relation costs its squared Frobenius error, and all are computed in one batch."""
        others = {name: weight for name, weight in weights.items() if name not in self._law_places}
        total = super().penalty(others, latents)
        if len(others) == len(weights):
            return total
        law_weights = self.anchor.new_tensor([weights.get(name, 0.0) for name in self._law_places])
        for table in self.tables():
            lhs, rhs = self.relation_sides(table.device)(table).chunk(2)
            errors = as_pairs(lhs - rhs).square().flatten(1).sum(1)
            total = total + (errors * law_weights[self.relation_laws.like(errors)]).sum()
        return total

    def describe(self) -> dict[str, Any]:
        return {"dim": self.dim, "blocks": list(self.blocks)}

    def diagnose(self, prepared: Tensor) -> tuple[str, str] | None:
        try:
            finite_letters = all(table.isfinite().all() for table in self.tables())
        except AlgebraError:
            finite_letters = False
        if not finite_letters:
            return "the matrix exponential of a generator overflowed", _BOUNDED
        if not all(blocks.isfinite().all() for blocks in self.embed(prepared)):
            longest = int((prepared != 0).sum(1).max())
            return f"the product of a word of up to {longest:,} letters overflowed", _BOUNDED
        return None


def require_words(call: Call, theory: Theory) -> None:
    """Refuse a theory that is not a group or monoid given by generators."""
    if theory.word_operations and (theory.horn_laws or theory.kind == "ring"):
        others = (
            "`matrices` or `representation`"
            if theory.kind == "ring"
            else "`table`, `vectors` or `networks`"
        )
        raise AlgebraError(
            f"`{call.name}` cannot serve {theory.name}: {theory.no_words()}",
            call.span,
            f"Use {others}.",
        )
    if not theory.has_words or not theory.generators:
        raise AlgebraError(
            f"`{call.name}` needs a group or monoid with generators, and {theory.name} is not one",
            call.span,
            "For a theory of operations and laws, use `vectors`, `transport` or `networks`.",
        )


def fixed_verdict(residual: float) -> Verdict:
    if residual == 0:
        return Verdict(True, "the fixed matrices satisfy it without any error in float64")
    if residual <= EXACT_RESIDUAL:
        return Verdict(True, f"the fixed matrices satisfy it to {residual:.0e} in float64")
    return Verdict(False, f"the fixed matrices miss it by {residual:.2g} of its size")


def fixed_residual(tables: Blocks, theory: Theory, law: Law) -> float:
    """The largest residual of `law` in any block of `tables`, which are on the CPU."""
    # This brings in much of scipy, for which a model with learned matrices should not wait.
    from algebra_dsl.representations.exactness import RelationTest

    count, invertible = len(theory.generators), theory.kind == "group"
    blocks = (each.numpy() for table in tables for each in table[1 : count + 1].unbind(1))
    distinct = {block.tobytes(): block for block in blocks}.values()
    relations = law_relations(theory, law)
    return max(RelationTest(block, invertible).worst(relations) for block in distinct)


def chosen_letters(table: Tensor, chosen: Tensor | None, invertible: bool) -> Tensor:
    """The letter table of the `chosen` generators alone."""
    if chosen is None:
        return table
    inverses = [table.shape[0] - 1 - chosen.flip(0)] if invertible else []
    return table.index_select(0, torch.cat([chosen.new_zeros(1), chosen + 1, *inverses]))


def block_diagonal(runs: Blocks) -> Tensor:
    """`[..., dim, dim]` from the blocks on its diagonal."""
    if len(runs) == 1 and runs[0].shape[-3] == 1:
        return runs[0].squeeze(-3)
    squares = [_spread(run) for run in runs]
    dim, start, bands = sum(square.shape[-1] for square in squares), 0, []
    for square in squares:
        end = start + square.shape[-1]
        bands.append(torch.nn.functional.pad(square, (start, dim - end)))
        start = end
    return torch.cat(bands, dim=-2)


def _entries(runs: Blocks) -> Tensor:
    return torch.cat([as_pairs(run).flatten(1) for run in runs], 1)


def _spread(run: Tensor) -> Tensor:
    """One matrix with the equal blocks of `run` on its diagonal."""
    return torch.diag_embed(run.movedim(-3, -1), dim1=-4, dim2=-2).flatten(-4, -3).flatten(-2)


def _both_sides(relations: Sequence[tuple[Letters, Letters]]) -> FixedWords:
    return FixedWords([lhs for lhs, _ in relations] + [rhs for _, rhs in relations])
