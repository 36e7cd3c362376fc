"""The equations that an enumeration may use, numbered so that its moves can name them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import period


@dataclass(frozen=True)
class KnownEquations:
    """First each word of the subgroup, then every rotation of every relator, shortest first.

    A monoid has its relations instead. Letters are written as columns of the table.
    """

    generators: list[int]
    """The column of each generator."""
    inverse: np.ndarray
    """The column of each column's inverse, or -1 in a monoid."""
    letters: np.ndarray
    bounds: np.ndarray
    """A row (i, j, k) is the equation `letters[i:j] = letters[j:k]`."""
    firsts: list[int]
    """The first equation of each word, and at the end the number of equations."""
    subgroup_size: int

    @classmethod
    def of(cls, presentation: Presentation, subgroup: Sequence[Letters]) -> KnownEquations:
        sides: list[tuple[Letters, Letters, int]] = [(word, (), 1) for word in subgroup]
        if presentation.is_group:
            columns, inverse = presentation.columns, presentation.inverse_columns
            relators = sorted(presentation.folded_relators, key=len)
            sides += [(word, (), period(word)) for word in relators]
        else:
            columns, inverse = {k: k - 1 for k in presentation.generators}, [-1] * presentation.rank
            sides += [(lhs, rhs, 1) for lhs, rhs in presentation.relations]
        letters: list[int] = []
        bounds: list[tuple[int, int, int]] = []
        firsts = [0]
        for lhs, rhs, rotations in sides:
            starts = range(len(letters), len(letters) + rotations)
            bounds += [(i, i + len(lhs), i + len(lhs) + len(rhs)) for i in starts]
            letters += [columns[letter] for letter in lhs + rhs + lhs[: rotations - 1]]
            firsts.append(len(bounds))
        return cls(
            [columns[generator] for generator in presentation.generators],
            np.array(inverse, dtype=np.int64),
            np.array(letters, dtype=np.int64),
            np.array(bounds, dtype=np.int64).reshape(-1, 3),
            firsts,
            len(subgroup),
        )

    @property
    def width(self) -> int:
        return len(self.inverse)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """In the form that a compiled loop takes."""
        return self.inverse, self.letters, self.bounds.ravel(), np.array([self.subgroup_size])
