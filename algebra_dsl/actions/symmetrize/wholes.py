"""Exactness for a function of one whole, whose rows are the nodes of a graph or the items of a set.

The whole is handed to a `Symmetrizer` as a batch of one example, with its edges as a dense array.
Each moved copy costs one call.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.movers import MatrixMover, PartsMover, Permutes, Translations
from algebra_dsl.actions.renumbering import Renumbering, on_graph, renumbers
from algebra_dsl.actions.symmetrize.apart import joined, one_by_one
from algebra_dsl.actions.symmetrize.separation import trial_outputs
from algebra_dsl.actions.symmetrize.stage import Function, as_array, count_of, ranks, refusal
from algebra_dsl.actions.symmetrize.symmetrizer import Symmetrizer
from algebra_dsl.nn.graphs import Graph, is_graph
from algebra_dsl.nn.trees import children, map_tensors, rebuilt, shapes_of

_MOST_NODES = 2048
_AXES = {"nodes": (1,), "pairs": (1, 2), "edges": (1, 2), "links": (1, 2)}


class WholeSymmetrizer:
    def __init__(self, moves: Action, follows: Action, average: bool | None) -> None:
        self._moves, self._follows, self._average = moves, follows, average
        self._made: dict[Hashable, Symmetrizer] = {}

    def __call__(self, function: Function, data: Any) -> Any:
        if is_graph(data):
            return one_by_one(partial(self._on_graph, function), data)
        if renumbers(self._moves) and not isinstance(data, Tensor):
            return self._on_graph(function, data)
        return self._exact((), lambda: _batched(self._moves), function, data)

    def _exact(self, key: Hashable, moves: Callable[[], Action], function: Any, data: Any) -> Any:
        if key not in self._made:
            self._made[key] = Symmetrizer(moves(), _batched(self._follows), self._average)

        def on_copies(batch: Any) -> Any:
            rows = range(count_of(batch))
            return joined([function(_example(batch, row)) for row in rows], torch.stack)

        return _example(self._made[key](on_copies, map_tensors(lambda x: x[None], data)), 0)

    def _on_graph(self, function: Function, data: Any) -> Any:
        graph, parts = Graph(data), children(data) or {}
        movers = on_graph(self._moves, data).movers
        shuffles = [group for group, mover in movers.items() if isinstance(mover, Renumbering)]
        roles = {key: graph.role(key, part) for key, part in parts.items()} if shuffles else {}
        roles = {key: role for key, role in roles.items() if role in (*_AXES, "indices")}
        dense = _dense(graph, parts, roles)
        for mover in (mover for group, mover in movers.items() if group not in shuffles):
            if not isinstance(mover, PartsMover):
                raise refusal(self._moves.name, "a function moves the graph", "Give matrices.")
            dense = {key: parts[key] for key, each in mover.movers.items() if each} | dense

        def moves() -> Action:
            found = {}
            for group, mover in movers.items():
                named = getattr(_batched_mover(mover), "movers", {})
                if group in shuffles:
                    named = {key: Permutes(_AXES[role]) for key, role in roles.items()}
                found[group] = PartsMover({key: named.get(key) for key in dense})
            return Action(found, self._moves.name)

        def sparse(given: dict[Any, Tensor], doubles_an_edge: bool = False) -> Any:
            return rebuilt(data, (parts | _sparse(given, roles, doubles_an_edge)).values())

        key = (*dense, *roles.items())
        may_hide = graph.nodes == graph.edges.shape[1] or key not in self._made
        if may_hide and renumbers(self._follows) and graph.edges.numel():
            # Outputs for the edges, which could be taken for the nodes', grow with one more.
            plain, more = (trial_outputs(function, sparse(dense, each)) for each in (False, True))
            if shapes_of(plain) != shapes_of(more):
                raise refusal("nodes", "it has an output for each edge")
        return self._exact(key, moves, lambda given: function(sparse(given)), dense)


def _example(batch: Any, row: int) -> Any:
    return map_tensors(lambda each: each[row], batch)


def _batched(action: Action) -> Action:
    return Action({group: _batched_mover(x) for group, x in action.movers.items()}, action.name)


def _batched_mover(mover: Any) -> Any:
    """The same for tensors that have one more axis in front."""
    if isinstance(mover, PartsMover):
        return PartsMover({key: x and _batched_mover(x) for key, x in mover.movers.items()})
    if isinstance(mover, Renumbering | Permutes):
        return Permutes([axis + (axis >= 0) for axis in getattr(mover, "axes", [0])])
    if isinstance(mover, Translations) or (isinstance(mover, MatrixMover) and mover.axis < 0):
        return mover
    hint = "It serves permutations, translations, and matrices on the last axis."
    raise refusal("this action", "the rows are not separate examples", hint)


def _dense(graph: Graph, parts: dict[Any, Any], roles: dict[Any, str]) -> dict[Any, Tensor]:
    """What belongs to the edges becomes `[targets, sources, parallel edges, ...]`."""
    if indices := [key for key, role in roles.items() if role == "indices"]:
        raise refusal("nodes", f"the graph's `{indices[0]}` holds numbers of nodes")
    dense = {key: parts[key] for key in roles}
    if "links" not in roles.values():
        return dense
    if graph.nodes > _MOST_NODES:
        raise refusal("nodes", f"a graph has over {_MOST_NODES:,} nodes")
    (sources, targets), count = graph.edges.numpy(), graph.edges.shape[1]
    pairs, slots = targets * graph.nodes + sources, np.zeros(count, np.int64)
    if len(np.unique(pairs)) < count:
        arrays = (as_array(parts[key]) for key, role in roles.items() if role == "edges")
        order = ranks([pairs, *(x for each in arrays for x in each.reshape(count, -1).T)]).argsort()
        slots[order] = np.arange(count) - np.searchsorted(pairs[order], pairs[order])
    shape = (graph.nodes, graph.nodes, int(slots.max(initial=0)) + 1)
    for key, role in roles.items():
        if role in ("edges", "links"):
            values = parts[key] if role == "edges" else parts[key].new_ones(count)
            places = tuple(torch.from_numpy(x).to(values.device) for x in (targets, sources, slots))
            dense[key] = values.new_zeros(*shape, *values.shape[1:]).index_put(places, values)
    return dense


def _sparse(dense: dict[Any, Tensor], roles: dict[Any, str], doubles: bool) -> dict[Any, Tensor]:
    """The inverse of `_dense`, with the edges sorted by their targets."""
    for name in [key for key, role in roles.items() if role == "links"]:
        places = dense[name].nonzero()
        places = torch.cat([places, places[-1:]]).T if doubles else places.T
        edges = {key: dense[key][tuple(places)] for key, role in roles.items() if role == "edges"}
        return dense | edges | {name: places[[1, 0]].to(dense[name].dtype)}
    return dense
