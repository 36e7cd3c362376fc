"""The features of each layer, which include the harmonics of a relative position."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.linalg import block_diag

from algebra_dsl.nn.equivariant.layout import Channels, Kind, NetworkLayout, fibres_of
from algebra_dsl.representations.spaces.hidden import LARGEST_PRODUCT, stepping_stones
from algebra_dsl.representations.spaces.pieces import Catalogue, Piece
from algebra_dsl.representations.spaces.space import Atom, Space, gathered

SCALAR = Kind((), None)

_MOST_HARMONICS = (16, 16, 9)
"""A degree from 2 on is added if all of them together then have at most so many coordinates."""
_SAMPLES = 256


class Harmonics:
    """Polynomials in a direction, as pieces. Under O(3) they are the spherical harmonics.

    Each degree holds the pieces of the last degree times the first that are new as functions.
    """

    def __init__(self, catalogue: Catalogue, position: Space) -> None:
        first, rows = [], [np.empty((0, position.size))]
        for atoms, places in position.terms.items():
            for copy, (piece, maps) in product(places, catalogue.split(atoms).rows.items()):
                first += [piece] * len(maps)
                rows.append(maps.reshape(-1, len(copy)) @ np.eye(position.size)[copy])
        self.analysis = np.vstack(rows)
        """From the coordinates of a position to those of the first degree."""
        self.degrees: list[list[Piece]] = [[catalogue.scalar], first]
        self.steps: list[np.ndarray] = []
        """For each later degree, `[size, size of the one before x size of the first]`."""
        self.is_definite = all(piece.orthogonal for piece in first)
        self.form = block_diag(*(_square(catalogue, piece) for piece in first or self.degrees[0]))
        """An invariant of the first degree: the squared length, where there is one."""
        if first and self.is_definite:
            self._add_degrees(catalogue)
        self.pieces = [piece for degree in self.degrees for piece in degree]

    def _add_degrees(self, catalogue: Catalogue) -> None:
        directions = np.random.default_rng(0).normal(size=(_SAMPLES, len(self.form)))
        last = directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        known = np.column_stack([np.ones(_SAMPLES), directions])
        for most in _MOST_HARMONICS:
            outer = (last[:, :, None] * directions[:, None]).reshape(_SAMPLES, -1)
            if outer.shape[1] > LARGEST_PRODUCT:
                return
            pieces, rows = [], []
            for piece, maps in _products(catalogue, self.degrees[-1], self.degrees[1]):
                grown = np.hstack([known, values := outer @ maps.T])
                if np.linalg.matrix_rank(grown, 1e-6) > np.linalg.matrix_rank(known, 1e-6):
                    known = grown
                    pieces.append(piece)
                    rows.append(maps / np.sqrt(np.square(values).sum(1).mean()))
            if not pieces or known.shape[1] > most:
                return
            self.degrees.append(pieces)
            self.steps.append(np.vstack(rows))
            last = outer @ self.steps[-1].T


class ParticleLayout(NetworkLayout):
    """Messages carry the `sent` kinds, and arrive multiplied by the harmonics."""

    minor_share = 3

    def __init__(self, position: Space, inputs: Space, outputs: Space, hidden: Sequence[int]):
        self._position = _unpermuted(position)
        super().__init__(inputs, outputs, hidden, self._position)
        given = [None, *fibres_of(self.first)]
        self.lifted: Channels = {k: n for k, n in self.hidden[0].items() if k.fibre in given}

    def sent(self, features: Channels) -> Channels:
        """The scalars come first. Minor fibres would cost more than they bring."""
        return {kind: count for kind, count in features.items() if kind.fibre not in self.minor}

    def displacement(self) -> tuple[Kind, slice] | None:
        """A kind of input that moves as a position does, such as a velocity, and where that part
        of a position lies among the harmonics."""
        first = self.harmonics.degrees[1] if self.harmonics.is_definite else []
        for at, piece in enumerate(first):
            if (kind := Kind((), piece)) in self.first:
                start = sum(each.size for each in first[:at])
                return kind, slice(start, start + piece.size)
        return None

    def _choose_fibres(self, rounds: int) -> tuple[list[Piece], list[Piece]]:
        self.harmonics = Harmonics(self.catalogue, self._position)
        if not self._position.size:
            return super()._choose_fibres(rounds)
        moving = [each for each in self.harmonics.pieces if each is not self.catalogue.scalar]
        given = [*fibres_of(self.first), *(x for x in moving if x in self.harmonics.degrees[1])]
        wanted = fibres_of(self.last)
        stones = stepping_stones(self.catalogue, [*given, *moving], wanted, rounds)
        return [*given, *stones], [*moving, *wanted]

    def _of_width(self, width: int, first: bool) -> Channels:
        return super()._of_width(width, first=False)


def _unpermuted(space: Space) -> Space:
    """A direction is one thing, even where the group permutes its coordinates."""
    plain = {x: Atom(x.name, x.matrices(), x.continuous) if x.permuted else x for x in space.atoms}
    return gathered((tuple(map(plain.__getitem__, atoms)), at) for atoms, at in space.terms.items())


def _square(catalogue: Catalogue, piece: Piece) -> np.ndarray:
    if piece.orthogonal:
        return np.eye(piece.size)
    forms = catalogue.forms(piece, piece)
    return max((forms + forms.mT) / 2, key=np.linalg.norm, default=0 * np.eye(piece.size))


def _products(
    catalogue: Catalogue, lefts: Sequence[Piece], rights: Sequence[Piece]
) -> list[tuple[Piece, np.ndarray]]:
    """Each piece of the product of two rows of pieces, and the map to it from the whole."""
    found = []
    for (left, down), (right, across) in product(selections(lefts), selections(rights)):
        for piece, copies in catalogue.split((left, right)).rows.items():
            found += [(piece, maps @ np.kron(down, across)) for maps in copies]
    return found


def selections(pieces: Sequence[Piece]) -> list[tuple[Piece, np.ndarray]]:
    """Each of these pieces, and the matrix that takes its coordinates from a row of all."""
    ends = np.cumsum([piece.size for piece in pieces])
    return list(zip(pieces, np.split(np.eye(ends[-1]), ends[:-1]), strict=True))
