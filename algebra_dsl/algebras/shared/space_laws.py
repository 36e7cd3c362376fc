"""The laws of a group or Lie algebra, on the permutations and matrices that move some spaces."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.base import Algebra
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.all_relations import all_relations
from algebra_dsl.laws.interpretation import Property, Verdict
from algebra_dsl.representations.evaluation import Floats, Integers, block_sum
from algebra_dsl.representations.spaces.space import Atom
from algebra_dsl.syntax import read_words
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.terms import Coefficient

_WORD_LENGTH = 3


class Moves(NamedTuple):
    """A batch of elements. Permutations stay lists, which a large symmetric group needs."""

    sources: Integers
    """`[batch, points]`, in the form of `Atom.moves`."""
    matrices: Floats


class SpaceLaws(Algebra[Moves]):
    """A value is a word, or for a Lie algebra its coordinates. It acts on all of `atoms`.

    `proved` says that the atoms are known to keep every law, and not only the listed relations.
    """

    def __init__(self, theory: Theory, atoms: Sequence[Atom], proved: bool) -> None:
        super().__init__(theory)
        self._proved, count = proved, len(theory.generators)
        permuted = [atom for atom in atoms if atom.permuted and theory.kind != "lie"]
        starts = np.cumsum([1, *(atom.size for atom in permuted)])
        sources = [atom.moves + start for atom, start in zip(permuted, starts, strict=False)]
        blocks = [atom.moves[:count] for atom in atoms if not atom.permuted]
        self._generators = Moves(
            np.hstack([np.zeros((count, 1), int), *sources]),
            block_sum(blocks or [np.full((count, 1, 1), float(theory.kind != "lie"))]),
        )

    @property
    def learns(self) -> bool:
        return False

    def verdict(self, law: Law) -> Verdict:
        if not self._proved and law in self.theory.identities:
            return Verdict(None, "the given matrices keep it on the words that were tried")
        return Verdict(True, "the spaces are fixed representations of the theory")

    def properties(self) -> tuple[Property, ...]:
        if self._proved:
            return ()
        return all_relations(self.theory, self._of_words, is_known=False, learns=False)

    def _of_words(self, words: Tensor) -> Tensor:
        return self.coordinates(self.element(words))

    def generator(self, index: int) -> Moves:
        return Moves._make(part[index - 1 : index] for part in self._generators)

    def operate(self, operation: str, *arguments: Moves) -> Moves:
        if not arguments:
            sources, matrices = self._generators
            return Moves(np.arange(sources.shape[1])[None], np.eye(matrices.shape[1])[None])
        if len(arguments) == 1:
            return Moves(arguments[0].sources.argsort(1), np.linalg.inv(arguments[0].matrices))
        left, right = arguments
        product = left.matrices @ right.matrices
        if self.theory.kind == "lie":
            product = product - right.matrices @ left.matrices
        return Moves(np.take_along_axis(right.sources, left.sources, 1), product)

    def combine(self, summands: Sequence[tuple[Coefficient, Moves]]) -> Moves:
        zero = 0 * self._generators.matrices[:1]
        total = sum((float(scale) * part.matrices for scale, part in summands), zero)
        return Moves(np.zeros((len(total), 1), int), total)

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        letters = len(self.theory.generators)
        if self.theory.kind == "lie":
            return self.floats(torch.randn(count, letters, generator=rng, device="cpu"))
        shape = (count, _WORD_LENGTH)
        return torch.randint(-letters, letters + 1, shape, generator=rng, device="cpu")

    def element(self, value: Any) -> Moves:
        if isinstance(value, Tensor):
            value = value.tolist()
        if self.theory.kind != "lie":
            words = read_words([value] if isinstance(value, str) else value, self.theory)
            one, inverses = self.operate("identity"), self.operate("inverse", self._generators)
            tables = zip(one, self._generators, inverses, strict=True)
            sources, matrices = (np.concatenate([e, g, inverse[::-1]]) for e, g, inverse in tables)
            letters = (Moves._make((sources[column], matrices[column])) for column in words.T)
            return reduce(lambda left, right: self.operate("product", left, right), letters, one)
        coordinates, count = np.atleast_2d(value), len(self.theory.generators)
        if coordinates.shape[1:] != (count,) or coordinates.dtype.kind not in "if":
            raise AlgebraError(f"elements are coordinates [batch, {count}]")
        total = np.tensordot(coordinates, self._generators.matrices, 1)
        return Moves(np.zeros((len(total), 1), int), total)

    def coordinates(self, element: Moves) -> Tensor:
        return self.floats(np.hstack([part.reshape(len(part), -1) for part in element]))
