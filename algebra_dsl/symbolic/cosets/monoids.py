"""Todd-Coxeter enumeration of a monoid's elements."""

from __future__ import annotations

from array import array

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.verify.replay import replay
from algebra_dsl.theory import Letters

_MOVES_IN_A_SLICE = 5000


def enumerate_monoid(presentation: Presentation, most_bytes: float) -> Work[PointMaps | None]:
    """The verified action on the elements, with the identity as point 0. None if out of memory."""
    graph = _WordGraph()
    relations = sorted(enumerate(presentation.relations), key=lambda each: sum(map(len, each[1])))
    work = 2 + sum(2 + len(lhs + rhs) for lhs, rhs in presentation.relations) // 2
    for node, _ in enumerate(graph.edges):
        if graph.living(node) != node:
            continue
        if len(graph.edges) * (320 + 56 * presentation.rank) > most_bytes:
            return None
        for number, (lhs, rhs) in relations:
            ends = graph.walk(node, lhs), graph.walk(node, rhs)
            if ends[0] != ends[1]:
                graph.moves.extend((node + 1, number))
                graph.merge(*ends)
        for generator in presentation.generators:
            graph.walk(node, (generator,))
        yield work
    moves = np.array(graph.moves, dtype=np.int32).reshape(-1, 2)
    stage = np.array_split(moves, 1 + len(moves) // _MOVES_IN_A_SLICE)
    return (yield from replay(presentation, [], [stage])).action


class _WordGraph:
    """Edges may point at merged nodes, which `living` resolves."""

    def __init__(self) -> None:
        self.edges: list[dict[int, int]] = [{}]
        self._merged = [0]
        self.moves = array("i")
        """For the replay, which counts nodes from 1 and columns from 0."""

    def living(self, node: int) -> int:
        merged = self._merged
        while merged[node] != node:
            merged[node] = merged[merged[node]]
            node = merged[node]
        return node

    def walk(self, node: int, word: Letters) -> int:
        """The end of `word` from `node`, with new nodes where edges are missing."""
        node = self.living(node)
        for letter in word:
            source, node = node, self.edges[node].setdefault(letter, len(self.edges))
            if node == len(self.edges):
                self.moves.extend((source + 1, -letter))
                self.edges.append({})
                self._merged.append(node)
            elif self._merged[node] != node:
                node = self.living(node)
        return node

    def merge(self, one: int, other: int) -> None:
        pending = [(one, other)]
        while pending:
            kept, dropped = sorted(map(self.living, pending.pop()))
            if kept != dropped:
                self._merged[dropped] = kept
                for letter, target in self.edges[dropped].items():
                    pending.append((self.edges[kept].setdefault(letter, target), target))
                self.edges[dropped].clear()
