"""`local(R=...)`: generator k is the matrix R on factors k and k + 1 of a tensor power."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.base import Features
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.conjugation import build_invariant
from algebra_dsl.algebras.shared.entries import Entries, LearnedEntries, read_entries
from algebra_dsl.algebras.shared.literals import Literals
from algebra_dsl.algebras.shared.markov import (
    MarkovFeatures,
    MarkovTrace,
    PinnedTrace,
    generators_on,
)
from algebra_dsl.algebras.shared.pinning import PinnableWeights
from algebra_dsl.algebras.shared.scalars import MAX_CHANNELS, read_field, with_scalars
from algebra_dsl.algebras.shared.word_algebra import (
    FREELY,
    WITH_VARIABLES,
    block_diagonal,
    require_words,
)
from algebra_dsl.algebras.shared.word_reader import WordReader
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.errors import AlgebraError, pointing_at
from algebra_dsl.kernels import pad_words
from algebra_dsl.kernels.exportable import inverse
from algebra_dsl.kernels.local import local_product, local_states
from algebra_dsl.laws.generators import batched_differences
from algebra_dsl.laws.interpretation import Latents, Verdict
from algebra_dsl.nn.complex_numbers import as_pairs, complex_dtype
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.representations.formulas.relations import (
    differ_by_distant_swaps,
    on_fewest_strands,
)
from algebra_dsl.theory import Law, Letters, Theory
from algebra_dsl.theory.models import Call
from algebra_dsl.theory.words import Pair, invert, strand_count

MAX_FACTOR = 8
MAX_TENSOR_SIZE = 4_096
"""d to the power of the number of strands."""
MAX_RELATION_LETTERS = 2_000
MAX_MATRIX_ENTRIES = 1 << 27
"""Of the whole matrices of one batch."""

_LARGEST_PROOF = 512
_START_NOISE = 0.3
_COST_OF_AN_ENTRY = 16
"""Gathering a coordinate costs about as much as this many multiplications in the word product."""


class Local(PinnableWeights, WordReader):
    """A theory with n - 1 generators acts on n factors of d coordinates each."""

    def __init__(self, theory: Theory, entries: Entries) -> None:
        super().__init__(theory)
        self.entries, self.is_complex = entries, entries.is_complex
        self.factor, self.strands = math.isqrt(entries.size), len(theory.generators) + 1
        self.size = self.factor**self.strands
        self.dim = entries.channels * self.size
        self.feature_size = self.dim * self.size * (2 if self.is_complex else 1)
        self.letter_cost = _COST_OF_AN_ENTRY * self.dim * entries.size
        probe = torch.randn(1, self.size, generator=torch.Generator().manual_seed(0))
        self.probe = ConstantTable(probe, saved=False)
        self._equations = {law.name: Counter[Pair]() for law in theory.laws}
        for relation in theory.relations:
            if not differ_by_distant_swaps(relation.lhs, relation.rhs):
                self._equations[relation.law][on_fewest_strands(relation.lhs, relation.rhs)] += 1
        self.pin_through(entries.weight_pin)

    @property
    def scalars(self) -> dict[str, Tensor]:
        """The value of each scalar in every channel."""
        return self.entries.scalars()

    def markov_trace(self, words: Any) -> Tensor:
        """The invariant of each word's closure: complex, `[batch, channels]`, 1 on the unknot.

        A word has as many strands as its highest generator + 1. Raises AlgebraError, with the
        reason, if R has no such trace.
        """
        traces = self.wide_traces(self.prepare(words))
        return traces.to(complex_dtype(self.anchor.dtype)).to(self.anchor.device)

    def wide_traces(self, words: Tensor) -> Tensor:
        return self._markov(self.entries, words, self.strands)

    def matrices(self, words: Tensor) -> Tensor:
        """`[..., channels, size, size]`, for words `[..., length]`."""
        self._require_room(math.prod(words.shape[:-1]) * self.dim * self.size)
        rows = torch.eye(self.size, device=words.device)
        return self._moved(rows, words.flatten(0, -2), self.strands).unflatten(0, words.shape[:-1])

    def represent(self, prepared: Tensor) -> Tensor:
        self._require_room(len(prepared) * self.dim**2)
        return block_diagonal([self.matrices(prepared)])

    def fingerprint(self, prepared: Tensor) -> Tensor:
        """Where the word takes one fixed random vector."""
        moved = self._moved(self.probe.like(self.anchor), prepared, self.strands)
        return as_pairs(moved).flatten(1).to(self.anchor.dtype)

    def embed(self, prepared: Tensor) -> PendingProducts:
        return PendingProducts(self, prepared)

    def embed_prefixes(self, prepared: Tensor) -> PendingProducts:
        return PendingProducts(self, prepared[:, None].expand(-1, prepared.shape[1], -1).tril())

    @property
    def row_size(self) -> None:
        return None

    def move(self, elements: Tensor, vectors: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(elements.shape[:-1], vectors.shape[:-1])
        words = elements.expand(*shape, -1)[None].flatten(0, -2).flip(1)
        rows = vectors.expand(*shape, -1).reshape(-1, self.entries.channels, 1, self.size)
        moved = local_product(rows, self._gates().to(rows.dtype).mT, words, self.strands)
        return moved.reshape(*shape, self.dim)

    def follow(self, steps: Tensor, start: Tensor) -> Tensor:
        rows = start.reshape(-1, self.entries.channels, 1, self.size)
        states = local_states(rows, self._gates().to(rows.dtype), steps, self.strands)
        return torch.stack([*states], 1)[:, 1:].flatten(2)

    def invariant(self, call: Call) -> Features:
        if call.name != "markov":
            return build_invariant(call, [self.size] * self.entries.channels, self.is_complex)
        Arguments(call)
        with pointing_at(call.span):
            return MarkovFeatures(self._markov.channels, isinstance(self._markov, PinnedTrace))

    def invariant_reason(self, call: Call) -> str:
        return self._markov.reason if call.name == "markov" else super().invariant_reason(call)

    def verdict(self, law: Law) -> Verdict:
        if self.theory.holds_freely(law):
            return FREELY
        if law.variables:
            return WITH_VARIABLES
        if not (equations := tuple(self._equations[law.name])):
            return Verdict(True, "its letters act on different factors, so they commute")
        strands = max(strand_count(lhs + rhs) for lhs, rhs in equations)
        if self.factor**strands > _LARGEST_PROOF:
            return Verdict(None, f"it spans {strands} strands, which is too many for a proof")
        return self.entries.verdict(equations, partial(generators_on, strands=strands))

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        """Where the variables are given as words, the sides are compared by their fingerprints."""
        given = [values[variable.name] for variable in law.variables]
        if any(map(self.is_matrix, given)):
            return super().sides(law, values)
        words = [self.prepare(value) for value in given]
        return [
            (
                self.fingerprint(self._spelled(lhs, words)),
                self.fingerprint(self._spelled(rhs, words)),
            )
            for lhs, rhs in self.theory.word_pairs(law)
        ]

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        """A relation costs its squared Frobenius error on the strands that it touches."""
        others = {name: weights[name] for name in weights if self.theory.law(name).variables}
        total = super().penalty(others, latents)
        for name, weight in weights.items():
            for equation, count in self._equations[name].items():
                total = total + weight * count * self._gap(equation).square().sum()
        return total

    def law_errors(self, constants: Tensor) -> Tensor:
        return self._relator_errors(constants[None])[0]

    def law_jacobian(self, constants: Tensor) -> Tensor:
        return batched_differences(self._relator_errors, constants)

    def describe(self) -> dict[str, Any]:
        sizes = {"dim": self.dim, "factor": self.factor, "strands": self.strands}
        return sizes | {"channels": self.entries.channels} | self.entries.describe()

    def diagnose(self, prepared: Tensor) -> tuple[str, str] | None:
        if fault := self.entries.diagnose():
            return fault
        if self.fingerprint(prepared).isfinite().all():
            return None
        longest = int((prepared != 0).sum(1).max())
        return f"the product of a word of up to {longest:,} letters overflowed", "Use float64."

    @cached_property
    def _markov(self) -> MarkovTrace | PinnedTrace:
        learned = isinstance(self.entries, LearnedEntries)
        return (PinnedTrace if learned else MarkovTrace)(self.entries)

    def _gap(self, equation: Pair, gates: Tensor | None = None) -> Tensor:
        strands = strand_count(equation[0] + equation[1])
        words = pad_words(equation).to(self.anchor.device)
        rows = torch.eye(self.factor**strands, device=words.device)
        return as_pairs(torch.sub(*self._moved(rows, words, strands, gates)))

    def _relator_errors(self, constants: Tensor) -> Tensor:
        """For each row of `constants`, as channels of one product.

        In a group, `u v^-1 = 1` stands for `u = v`, which a shrinking or singular R would keep.
        """
        gates = []
        for each in constants:
            self.try_out(each)
            gates.append(self.entries())
        equations = dict.fromkeys(each for law in self._equations.values() for each in law)
        if self.entries.invertible:
            equations = dict.fromkeys((lhs + invert(rhs), ()) for lhs, rhs in equations)
        gaps = (self._gap(each, torch.cat(gates, 1)).reshape(len(gates), -1) for each in equations)
        return torch.cat([constants.new_zeros(len(gates), 1), *gaps], 1)

    def _moved(
        self, rows: Tensor, words: Tensor, strands: int, gates: Tensor | None = None
    ) -> Tensor:
        return local_product(self.narrowed(rows), self._gates(gates), words, strands)

    def _gates(self, gates: Tensor | None = None) -> Tensor:
        gates = self.entries() if gates is None else gates
        if self.entries.invertible:
            gates = torch.cat([gates, inverse(gates, check=False)])
        return self.narrowed(gates)

    def _spelled(self, side: Letters, values: Sequence[Tensor]) -> Tensor:
        """`side` with the words `values` in place of its variables."""
        batch = max(map(len, values), default=1)
        parts = [torch.zeros(batch, 0, dtype=torch.int64, device=self.anchor.device)]
        for letter in side:
            if abs(letter) < self.strands:
                parts.append(parts[0].new_full((batch, 1), letter))
            else:
                word = values[abs(letter) - self.strands].expand(batch, -1)
                parts.append(word if letter > 0 else -word.flip(1))
        return torch.cat(parts, 1)

    def _require_room(self, entries: int) -> None:
        if entries > MAX_MATRIX_ENTRIES:
            raise AlgebraError(
                f"the whole matrices of these words have {entries:,} entries, "
                f"and the limit is {MAX_MATRIX_ENTRIES:,}",
                hint="Take fewer words at a time, or `invariant markov`, which needs only traces.",
            )


@dataclass(frozen=True)
class PendingProducts:
    """Words that are not multiplied out yet, since a trace can do without their matrices."""

    algebra: Local
    words: Tensor

    def __iter__(self) -> Iterator[Tensor]:
        """The blocks, as any algebra of words embeds them."""
        yield self.algebra.matrices(self.words)


def build(call: Call, context: Context) -> Local:
    theory = context.theory
    require_words(call, theory)
    arguments, scalars = with_scalars(call, *parameters_of(call, theory))
    crossing, factor = arguments.expression("R"), arguments.integer("dim", None, most=MAX_FACTOR)
    if any(len(each.lhs + each.rhs) > MAX_RELATION_LETTERS for each in theory.relations):
        message = f"`local` takes relations of up to {MAX_RELATION_LETTERS:,} letters"
        raise AlgebraError(message, call.span)

    def read(reader: Literals) -> np.ndarray:
        matrix = reader.matrix("R", reader.array(crossing))
        root = math.isqrt(len(matrix))
        if root**2 != len(matrix) or factor not in (None, root):
            raise AlgebraError(
                f"`R` has {len(matrix)} rows, which is not the square of {factor or 'a number'}",
                hint="R acts on two factors of d coordinates, so it has d^2 rows: 4, 9, 16, ...",
            )
        _require_limits(root, theory)
        return matrix[None]

    with pointing_at(crossing.span):
        if isinstance(crossing, Call) and crossing.name == "learned":
            _require_limits(factor or 2, theory)
            return Local(theory, _learned_entries(crossing, factor or 2, theory))
        return Local(theory, read_entries(call, scalars, read, context))


def _learned_entries(call: Call, factor: int, theory: Theory) -> LearnedEntries:
    """It starts near the swap of the two factors, which satisfies the braid relation."""
    arguments = Arguments(call, "field", "channels")
    dtype = torch.complex64 if read_field(arguments) else torch.float32
    channels, size = arguments.integer("channels", None, most=MAX_CHANNELS) or 1, factor**2
    swap = torch.eye(size).view(factor, factor, size).transpose(0, 1).flatten(0, 1)
    noise = torch.randn(1, channels, size, size, dtype=dtype)
    return LearnedEntries(swap + _START_NOISE / factor * noise, theory.kind == "group")


def _require_limits(factor: int, theory: Theory) -> None:
    strands = len(theory.generators) + 1
    if factor > MAX_FACTOR:
        raise AlgebraError(f"a factor has {factor} coordinates, and the limit is {MAX_FACTOR}")
    if max(factor, 2) ** strands > MAX_TENSOR_SIZE:
        most = max(n for n in range(1, strands) if max(factor, 2) ** n <= MAX_TENSOR_SIZE)
        raise AlgebraError(
            f"{theory.name} has {strands:,} strands, and with d = {factor} the limit is {most}",
            hint=f"The tensor power has d^strands coordinates, and at most {MAX_TENSOR_SIZE:,}.",
        )
