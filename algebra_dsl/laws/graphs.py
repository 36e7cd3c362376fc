"""`GraphClaim`: f(g.x) = g.f(x) for a function of graphs, whose rows are nodes and not examples."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.renumbering import on_graph, on_outputs
from algebra_dsl.actions.verification import gap
from algebra_dsl.errors import listing
from algebra_dsl.laws.claim import Description
from algebra_dsl.laws.equivariance import ActionClaim
from algebra_dsl.laws.moved import Moved
from algebra_dsl.laws.subject import Subject
from algebra_dsl.nn.graphs import Graph
from algebra_dsl.nn.trees import children, paired

if TYPE_CHECKING:
    from algebra_dsl.laws.choices import Chooser

_MOST_SINGLE_NODES = 24


class GraphClaim(ActionClaim):
    """A batch of graphs is one case. A failure shrinks to one graph, and then to a few nodes."""

    is_whole = True

    def __init__(
        self, subject: Subject, moves: Action, follows: Action, inputs: Any, **options: Any
    ) -> None:
        Graph(inputs)  # It names what is wrong with them.
        super().__init__(subject, on_graph(moves, inputs), follows, inputs, **options)

    def follows_for(self, inputs: Any) -> Action:
        return on_outputs(self.follows, Graph(inputs))

    def compared(self, cases: Moved, moved: Any, outputs: Any) -> dict[str, tuple[Tensor, Tensor]]:
        """With as many edges as nodes, each output may be for either."""
        parts, graph = super().compared(cases, moved, outputs), Graph(cases.inputs, True)
        if graph.nodes != graph.edges.shape[1]:
            return parts
        others = paired(moved, on_outputs(self.follows, graph)(cases.motion, outputs))
        return {
            path: min(pair, others[path], key=lambda sides: gap(*sides))
            for path, pair in parts.items()
        }

    def choose(self, chooser: Chooser, given: Moved | None) -> Moved:
        if given is None:
            return super().choose(chooser, None)
        graph = Graph(given.inputs)
        nodes = torch.arange(graph.nodes, device="cpu")
        if graph.count > 1:  # The last choice keeps them all.
            choice = chooser.number(graph.count, graph.count)
            nodes = nodes if choice == graph.count else nodes[graph.owners == choice]
        elif graph.nodes > _MOST_SINGLE_NODES:
            nodes = (
                _nearest_first(graph)[: 1 + chooser.number(graph.nodes - 1, graph.nodes - 1)]
                .sort()
                .values
            )
        else:
            kept = [node for node in range(graph.nodes) if chooser.number(1, 1)]
            nodes = nodes[kept or [0]]
        return replace(given, inputs=graph.with_nodes(nodes))

    def describe(self, case: Moved, part: int) -> Description:
        """With the parts that stayed, since one that should have moved is a common cause."""
        before, after = children(case.inputs), children(self.moves(case.motion, case.inputs))
        still = [
            f"`{key}`"
            for key, each in (before or {}).items()
            if isinstance(each, Tensor) and after and each.equal(after[key])
        ]
        found = super().describe(case, part)
        left = f", which leaves {listing(still)} unchanged" * bool(still)
        return replace(found, reason=found.reason + left)

    def rank(self, case: Moved) -> Any:
        return case.motion.length, Graph(case.inputs).nodes


def _nearest_first(graph: Graph) -> Tensor:
    """By their distance from the busiest node, so that the first few still have edges."""
    distances = torch.full((graph.nodes,), graph.nodes, device="cpu")
    distances[graph.edges.flatten().bincount(minlength=1).argmax()] = 0
    both = torch.cat([graph.edges, graph.edges.flip(0)], 1)
    for _ in range(8):
        distances = distances.scatter_reduce(0, both[1], distances[both[0]] + 1, "amin")
    return distances.argsort(stable=True)
