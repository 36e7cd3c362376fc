"""The proof that relations define a finite group: Cannon's colouring of its Cayley graph.

An edge closes a loop with a spanning tree. It is coloured once the relations are known to make
that loop trivial: at first the tree's edges, and then any edge that is the last uncoloured one on
a relator's path. If all are coloured, the presented group has no more elements than the graph.
"""

from __future__ import annotations

from itertools import count

import numpy as np

from algebra_dsl.concrete.orbits import Orbit
from algebra_dsl.theory import Letters


class Colouring:
    """Edge `(k - 1) * width + v` leads from member v along generator k."""

    def __init__(self, orbit: Orbit, rank: int) -> None:
        self.orbit, self.moves = orbit, orbit.moves(rank)
        self.width = self.moves.shape[1]
        self.ends = self.moves[1 : rank + 1].ravel()
        self.open = self.ends < len(orbit)
        """Which edges are known and not coloured."""
        members = np.arange(1, len(orbit))
        letters, parents = np.array(orbit.last_letters[1:], int), np.array(orbit.parents[1:], int)
        self.open[(abs(letters) - 1) * self.width + np.where(letters > 0, parents, members)] = False
        # For each path, the number of its open edges and their sum. Path 0 stands for none.
        self._counts, self._sums = np.zeros(1, dtype=np.int64), np.zeros(1, dtype=np.int64)
        self._paths = np.zeros((len(self.ends), 4), dtype=np.int32)
        self._uses = [count() for _ in range(rank)]

    def add(self, *relators: Letters) -> None:
        """The relators must have one length, and hold in the group."""
        letters = np.array(relators).T[:, :, None]
        edges = np.empty((len(letters), len(relators), self.width), dtype=np.int32)
        here = self.moves[0]
        for row, letter in zip(edges, letters, strict=True):
            there = self.moves[letter, here]
            row[:] = (abs(letter) - 1) * self.width + np.where(letter > 0, here, there)
            here = there
        useful = (here < len(self.orbit)) & self.open[edges].any(axis=0)
        edges, paths = edges[:, useful], len(self._counts) + np.arange(useful.sum())
        # One letter of one relator meets an edge at most once, so it gets a column of its own.
        columns = [next(self._uses[abs(letter) - 1]) for letter in letters.ravel().tolist()]
        while max(columns) >= self._paths.shape[1]:
            self._paths = np.hstack([self._paths, np.zeros_like(self._paths)])
        self._paths[edges, np.reshape(columns, (len(edges), -1)).repeat(useful.sum(1), 1)] = paths
        uncoloured = self.open[edges]
        self._counts = np.append(self._counts, uncoloured.sum(axis=0))
        self._sums = np.append(self._sums, (edges * uncoloured).sum(axis=0, dtype=np.int64))
        self.colour(self._sums[paths[self._counts[paths] == 1]])

    def colour(self, edges: np.ndarray) -> None:
        while (edges := np.unique(edges[self.open[edges]])).size:
            self.open[edges] = False
            through = self._paths[edges]
            rows, columns = np.nonzero(through)
            paths = through[rows, columns]
            np.subtract.at(self._counts, paths, 1)
            np.subtract.at(self._sums, paths, edges[rows])
            edges = self._sums[paths[self._counts[paths] == 1]]
