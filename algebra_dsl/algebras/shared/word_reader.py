"""What every algebra of words does, however it comes by the matrix of a word."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.shared.matrix_moving import MatrixAlgebra
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import real_form
from algebra_dsl.kernels.exportable import inverse
from algebra_dsl.laws.all_relations import all_relations
from algebra_dsl.laws.interpretation import Property
from algebra_dsl.nn.complex_numbers import as_pairs, complex_dtype
from algebra_dsl.nn.modes import untraced
from algebra_dsl.syntax import read_words
from algebra_dsl.theory import Term
from algebra_dsl.theory.terms import Power, Variable, subterms

_SAMPLED_WORD_LENGTH = 4


class WordReader(MatrixAlgebra):
    """Inputs are words, and elements are their matrices `[batch, dim, dim]`."""

    reads_words = True
    represents_group = False
    """Whether they are known to represent the group, even if its laws may not define it."""

    @property
    def entry_dtype(self) -> torch.dtype:
        return complex_dtype(self.anchor.dtype) if self.is_complex else self.anchor.dtype

    def narrowed(self, matrices: Tensor) -> Tensor:
        """In the model's precision and on its device."""
        return matrices.to(self.entry_dtype).to(self.anchor.device)

    def prepare(self, inputs: Any) -> Tensor:
        if isinstance(inputs, str):
            inputs = [inputs]
        if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "iuf":
            inputs = torch.tensor(inputs, device="cpu")
        if not isinstance(inputs, Tensor):
            words = untraced(read_words)(inputs, self.theory)
            return torch.from_numpy(words).to(self.anchor.device)
        if inputs.ndim != 2 or inputs.is_floating_point() or inputs.dtype == torch.bool:
            raise AlgebraError(
                "words must be an integer tensor [batch, length], "
                f"not {inputs.dtype} {list(inputs.shape)}",
                hint="Generator k is k, its inverse is -k, and 0 pads.",
            )
        return self.require_letters(inputs.to(self.anchor.device, torch.int64))

    def features(self, embedded: Iterable[Tensor]) -> Tensor:
        """The entries of every block; of a complex entry, the real and the imaginary part."""
        entries = [
            as_pairs(blocks).flatten(-4) if blocks.is_complex() else blocks.flatten(-3)
            for blocks in embedded
        ]
        features = torch.cat(entries, dim=-1)
        return features.to(self.anchor.dtype) if self.is_complex else features

    def coordinates(self, element: Tensor) -> Tensor:
        return real_form(element).to(self.anchor.dtype) if element.is_complex() else element

    def value_coordinates(self, value: Any) -> Tensor:
        if self.is_matrix(value):
            return super().value_coordinates(value)
        return self.fingerprint(self.prepare(value))

    @staticmethod
    def is_matrix(value: Any) -> bool:
        return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())

    def element(self, value: Any) -> Tensor:
        """Words, or matrices as they are."""
        if not self.is_matrix(value):
            return self.represent(self.prepare(value))
        if value.ndim not in (2, 3) or value.shape[-2:] != (self.dim, self.dim):
            raise AlgebraError(
                f"elements are words or matrices [batch, {self.dim}, {self.dim}], "
                f"not {list(value.shape)}"
            )
        if value.is_complex() and not self.is_complex:
            raise AlgebraError("this model's matrices are real, and these are complex")
        return self.narrowed(value).reshape(-1, self.dim, self.dim)

    def operate(self, operation: str, *arguments: Tensor) -> Tensor:
        # The theory has only a product, an inverse and an identity, so arity tells them apart.
        match arguments:
            case (left, right):
                return left @ right
            case (matrices,):
                return _invert(matrices)
        return torch.eye(self.dim, dtype=self.entry_dtype, device=self.anchor.device)[None]

    def generator(self, index: int) -> Tensor:
        return self.represent(torch.tensor([[index]], device=self.anchor.device))

    def evaluate(self, term: Term, assignment: Mapping[str, Tensor]) -> Tensor:
        """A word written out letter by letter takes one product, and one reading of the tables."""
        if any(
            isinstance(part, Variable) or (isinstance(part, Power) and abs(part.exponent) > 1)
            for part in subterms(term)
        ):
            return super().evaluate(term, assignment)
        letters = [self.theory.letters(term)]
        return self.represent(torch.tensor(letters, dtype=torch.int64, device=self.anchor.device))

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        letters = torch.tensor((0, *self.theory.alphabet))
        return letters[torch.randint(len(letters), (count, _SAMPLED_WORD_LENGTH), generator=rng)]

    def markov_trace(self, words: Any) -> Tensor:
        """The invariant of each word's closure, complex `[batch, channels]`, where there is one."""
        raise AlgebraError("only `local(R=...)`, and `blocks` of it, have a Markov trace")

    def properties(self) -> tuple[Property, ...]:
        def fingerprint(words: Tensor) -> Tensor:
            return self.fingerprint(self.prepare(words))

        relations = all_relations(self.theory, fingerprint, self.represents_group, self.learns)
        return (*relations, *super().properties())


def _invert(matrices: Tensor) -> Tensor:
    wide = matrices.to(torch.promote_types(matrices.dtype, torch.float32))
    try:
        return inverse(wide).to(matrices.dtype)
    except torch.linalg.LinAlgError:
        raise AlgebraError(f"a matrix is singular in {wide.dtype}, and has no inverse") from None
