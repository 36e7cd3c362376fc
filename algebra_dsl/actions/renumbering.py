"""Actions on graphs: renumbering their nodes, and moving their positions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Shuffles, Step
from algebra_dsl.actions.movers import FunctionMover, Mover, PartsMover, Permutes
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.graphs import Graph
from algebra_dsl.nn.trees import children


class Renumbering(Mover):
    """Permutes the nodes within each graph. With `graph`, it moves the outputs for that graph."""

    moves_examples = True

    def __init__(self, graph: Graph | None = None) -> None:
        self.graph = graph

    def move(self, steps: Sequence[Step], data: Any) -> Any:
        graph = self.graph or Graph(data)
        order = _node_order(steps, graph.owners)
        return graph.with_nodes(order) if self.graph is None else graph.following(order, data)

    def pieces(self, data: Any) -> Iterator[tuple[Mover, Any]]:
        yield self, data


def nodes() -> Action:
    """Every renumbering of the nodes within each graph, which takes the edges along.

    A graph is torch_geometric's `Data` or `Batch`, or a dictionary with its names, such as `x`,
    `pos`, `edge_index`, `edge_attr` and `batch`. Any other action beside this one moves `pos`.
    As `outputs`, it says that there is an output for each node, or for each edge.

    >>> path = {"x": torch.randn(3, 2), "edge_index": torch.tensor([[0, 1], [1, 2]])}
    >>> def gather(x, edge_index):
    ...     return x.index_add(0, edge_index[1], x[edge_index[0]])
    >>> ad.check(gather, nodes(), inputs=path, outputs=nodes()).passed
    True
    """
    return Action({Shuffles("nodes"): Renumbering()})


def renumbers(action: Action) -> bool:
    return any(
        isinstance(each, Renumbering) for group in action.movers for each in action.leaves(group)
    )


def on_graph(action: Action, graph: Any) -> Action:
    """`action` as it is meant for a graph: it moves `pos`, unless it names other parts."""
    names, movers = list(children(graph) or ()), {}
    for group, mover in action.movers.items():
        if isinstance(mover, Permutes) and mover.moves_examples and names:
            mover = Renumbering()
        renumbering = [each for each in mover.leaves() if isinstance(each, Renumbering)]
        if renumbering or isinstance(mover, FunctionMover) or not names:
            movers[group] = renumbering[0] if renumbering else mover
            continue
        given = mover.movers if isinstance(mover, PartsMover) else {"pos": mover}
        if missing := [key for key, each in given.items() if each and key not in names]:
            raise AlgebraError(
                f"{group.name} moves `{missing[0]}`, and the graph has none",
                hint='To move other parts, name them: `{"x": action}`.',
            )
        movers[group] = PartsMover({key: given.get(key) for key in names})
    return Action(movers, action.name)


def on_outputs(action: Action, graph: Graph) -> Action:
    """`action` for the outputs of `graph`, whose nodes are renumbered as the graph's are."""

    def bound(mover: Any) -> Any:
        if isinstance(mover, PartsMover):
            return PartsMover({key: bound(each) for key, each in mover.movers.items()})
        is_of_rows = isinstance(mover, Permutes) and mover.axes == (0,)
        return Renumbering(graph) if is_of_rows or isinstance(mover, Renumbering) else mover

    return Action({group: bound(mover) for group, mover in action.movers.items()}, action.name)


def _node_order(steps: Sequence[Step], owners: Tensor) -> Tensor:
    # A check takes `numpy()` for a sign that the model computes outside torch.
    places = owners.argsort(stable=True)
    order = torch.arange(len(places), device="cpu")
    for members in places.tensor_split(owners[places].diff().nonzero().flatten() + 1):
        for step in steps:
            moved = torch.from_numpy(Shuffles.order_of(step.generator, len(members)))
            for _ in range(int(abs(step.amount))):
                order[members] = order[members[moved if step.amount > 0 else moved.argsort()]]
    return order
