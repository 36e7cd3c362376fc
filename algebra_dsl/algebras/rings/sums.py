"""What turns an algebra of words into one of a ring: sums of matrices, and laws about them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.algebras.base import Features
from algebra_dsl.algebras.shared.word_algebra import WordAlgebra
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import FixedWords
from algebra_dsl.laws.interpretation import Interpretation, Latents
from algebra_dsl.nn.complex_numbers import as_pairs
from algebra_dsl.theory import Law, Term, Theory
from algebra_dsl.theory.letter_matrices import letter_matrices
from algebra_dsl.theory.models import Call
from algebra_dsl.theory.polynomials import ring_relations
from algebra_dsl.theory.terms import Coefficient


class RingSums(WordAlgebra):
    """Inputs are words, as in a monoid. A term may be any sum of them."""

    def combine(self, summands: Sequence[tuple[Coefficient, Tensor]]) -> Tensor:
        return sum((float(scale) * each for scale, each in summands), 0 * self._product([]))

    def evaluate(self, term: Term, assignment: Mapping[str, Tensor]) -> Tensor:
        return Interpretation.evaluate(self, term, assignment)

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        return Interpretation.sides(self, law, values)

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        """A relation costs its squared Frobenius error, with its largest coefficient made 1."""
        total, laws = self.anchor.new_zeros(()), self._relations[0]
        scales = self.anchor.new_tensor([weights.get(name, 0.0) for name in laws])
        for table in self.tables() if weights and laws else ():
            total = (
                total + (as_pairs(self._errors(table)).square().flatten(1).sum(1) * scales).sum()
            )
        return total

    def keeps_lengths(self) -> bool:
        """Relative positions need inverses, which a ring does not have."""
        return False

    def invariant(self, call: Call) -> Features:
        raise AlgebraError("a model of a ring takes no `invariant`", call.span, "Leave it out.")

    def _gaps(self, blocks: Tensor) -> Tensor:
        return self._errors(letter_matrices(blocks, False, torch, torch.linalg.inv))

    def _errors(self, table: Tensor) -> Tensor:
        _, words, coefficients = self._relations
        scales = coefficients.to(table.dtype).to(table.device)
        return torch.tensordot(scales, words.to(table.device)(table), 1)

    @cached_property
    def _relations(self) -> tuple[list[str], FixedWords, Tensor]:
        """The law of each relation, all their words, and the coefficients `[relations, words]`."""
        relations = ring_relations(self.theory).items()
        sums = [(law, each.items()) for law, of_law in relations for each in of_law if each]
        words = dict.fromkeys(word for _, terms in sums for word, _ in terms)
        places = {word: place for place, word in enumerate(words)}
        with torch.inference_mode(False):
            coefficients = torch.zeros(len(sums), len(words), dtype=torch.float64, device="cpu")
            for row, (_, terms) in zip(coefficients, sums, strict=True):
                largest = max(abs(float(scale)) for _, scale in terms)
                for word, scale in terms:
                    row[places[word]] = float(scale) / largest
            return [name for name, _ in sums], FixedWords(list(words)), coefficients


def require_generators(call: Call, theory: Theory) -> None:
    if not theory.generators:
        raise AlgebraError(f"{theory.name} has no generators to give matrices to", call.span)
