"""Todd-Coxeter enumeration of a monoid's elements."""

from __future__ import annotations

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.symbolic.permutations.tables import PointMaps
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.theory import Letters


def enumerate_monoid(presentation: Presentation, most_bytes: float) -> Work[PointMaps | None]:
    """The action on the elements, with the identity as point 0. None if memory runs out."""
    graph = _WordGraph()
    relations = sorted(presentation.relations, key=lambda pair: len(pair[0] + pair[1]))
    work = 2 + sum(2 + len(lhs + rhs) for lhs, rhs in relations) // 2
    for node, _ in enumerate(graph.edges):
        if graph.living(node) != node:
            continue
        if len(graph.edges) * (300 + 40 * presentation.rank) > most_bytes:
            return None
        for lhs, rhs in relations:
            graph.merge(graph.walk(node, lhs), graph.walk(node, rhs))
        for generator in presentation.generators:
            graph.walk(node, (generator,))
        yield work
    nodes = [node for node in range(len(graph.edges)) if graph.living(node) == node]
    numbers = {node: number for number, node in enumerate(nodes)}
    rows = [[numbers[graph.walk(node, (k,))] for node in nodes] for k in presentation.generators]
    return np.array(rows, dtype=np.int32)


class _WordGraph:
    """Edges may point at merged nodes, which `living` resolves."""

    def __init__(self) -> None:
        self.edges: list[dict[int, int]] = [{}]
        self._merged = [0]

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
            node = self.edges[node].setdefault(letter, len(self.edges))
            if node == len(self.edges):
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
