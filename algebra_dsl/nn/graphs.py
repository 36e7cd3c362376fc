"""A batch of graphs under torch_geometric's names, read without importing it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.trees import children, is_graph_object, map_tensors, rebuilt

_NODE_NAMES = ("x", "pos", "z", "batch")
_GRAPH_NAMES = ("cell", "pbc", "lattice")


def is_graph(data: Any) -> bool:
    """A `Data` or `Batch`, or a dictionary with names that only a graph has."""
    names = set(data) if isinstance(data, Mapping) else set()
    has_atoms = bool(names & {"z", "batch"}) and getattr(data.get("pos"), "ndim", 0) == 2
    return is_graph_object(data) or "edge_index" in names or has_atoms


class Graph:
    """Which tensors of `data` have a row for each node, for each edge or for each graph.

    Attributes:
        edges: `[2, edges]`, which is empty if the data has none.
        owners: the graph of each node.
        prefers_edges: what an output is taken to follow, if there are as many edges as nodes.
    """

    def __init__(self, data: Any, prefers_edges: bool = False) -> None:
        self.data, self.prefers_edges = data, prefers_edges
        parts = children(data) or {"x": data}
        tensors = {
            key: each for key, each in parts.items() if isinstance(each, Tensor) and each.ndim
        }
        if sparse := [key for key, each in tensors.items() if each.layout != torch.strided]:
            hint = "Give the edges as `edge_index`, [2, edges]."
            raise AlgebraError(f"the graph's `{sparse[0]}` is a sparse tensor", hint=hint)
        self._links = [key for key, each in tensors.items() if _holds_links(key, each)]
        rest = {key: each for key, each in tensors.items() if key not in self._links}
        named = [rest[key] for key in _NODE_NAMES if key in rest] or [
            each for key, each in rest.items() if not _is_of_edges(key) and key not in ("y", "ptr")
        ]
        self._main = "edge_index" if "edge_index" in self._links else next(iter(self._links), None)
        none = torch.zeros(2, 0, dtype=torch.int64, device="cpu")
        self.edges = none if self._main is None else tensors[self._main].cpu().long()
        reached = int(self.edges.max()) + 1 if self.edges.numel() else 0
        self.nodes = len(named[0]) if named else parts.get("num_nodes", reached)
        if not self.nodes or reached > self.nodes:
            raise AlgebraError(
                f"the graph has {self.nodes} nodes, and its edges reach {reached}",
                hint="Give `x`, `pos` or `z` a row for each node; `edge_index` is [2, edges].",
            )
        self.owners = rest["batch"].cpu() if "batch" in rest else none.new_zeros(self.nodes)
        self.count = int(self.owners.max()) + 1

    def renumbered(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """For nodes that take the places in this order: the edges' order, and the new numbers.

        Edges whose nodes are left out go too. A sorted list of edges is sorted again. Any other
        is reversed within each graph, which keeps an edge at the same distance from its opposite.
        """
        numbers = torch.full((self.nodes,), -1, device="cpu")
        numbers[nodes] = torch.arange(len(nodes), device="cpu")
        ends = numbers[self.edges]
        kept = (ends >= 0).all(0).nonzero().flatten()
        for first in (1, 0):
            if (self.edges[first].diff() >= 0).all():
                keys = ends[first, kept] * self.nodes + ends[1 - first, kept]
                return kept[keys.argsort(stable=True)], numbers
        if (nodes.diff() < 0).any():
            kept = kept.flip(0)
            kept = kept[self.owners[self.edges[0, kept]].argsort(stable=True)]
        return kept, numbers

    def with_nodes(self, nodes: Tensor) -> Any:
        """The data of these nodes, in this order. Graphs that lose all of theirs are left out."""
        if isinstance(self.data, Tensor):
            return self.data[nodes]
        edges, numbers = self.renumbered(nodes)
        graphs, owners = self.owners[nodes].unique(return_inverse=True)
        ptr = torch.nn.functional.pad(owners.bincount().cumsum(0), (1, 0))

        def part(key: Any, values: Any) -> Any:
            match self.role(key, values):
                case "links" | "indices":
                    ends = numbers[values.cpu()]
                    whole = (torch.atleast_2d(ends) >= 0).all(0)
                    return ends[..., edges if key == self._main else whole].to(values)
                case "pairs":
                    return values[nodes][:, nodes]
                case "nodes":
                    return values[nodes]
                case "edges":
                    return values[edges]
                case "graphs":
                    return _of_graphs(values, self.count, graphs)
                case "batch" | "ptr":
                    return (owners if key == "batch" else ptr).to(values)
            return len(nodes) if key == "num_nodes" else values

        parts = children(self.data) or {}
        smaller = rebuilt(self.data, [part(key, values) for key, values in parts.items()])
        if hasattr(smaller, "_num_graphs"):
            smaller._num_graphs = len(graphs)
        return smaller

    def following(self, nodes: Tensor, outputs: Any) -> Any:
        """Outputs for this graph's nodes or edges, in the order that `with_nodes` gives them."""
        edges, _ = self.renumbered(nodes)

        def follow(values: Tensor) -> Tensor:
            if not (rows := values.ndim and self._rows(len(values), self.prefers_edges)):
                raise AlgebraError(
                    f"an output of shape {list(values.shape)} has no row for each of the "
                    f"{self.nodes} nodes",
                    hint="An output for each graph stays put, so it needs no action.",
                )
            return values[edges if rows == "edges" else nodes]

        if is_graph(outputs):
            return Graph(outputs).with_nodes(nodes)
        return map_tensors(follow, outputs)

    def role(self, key: Any, values: Any) -> str:
        """What a part of the data has rows for, or holds. It is "" if nothing moves that part."""
        if not isinstance(values, Tensor) or not values.ndim:
            return ""
        if key in self._links or self._holds_nodes(key, values):
            return "links" if key == self._main else "indices"
        if "adj" in str(key) and values.shape[:2] == (self.nodes, self.nodes):
            return "pairs"
        if key in ("batch", "ptr", *_GRAPH_NAMES):
            return "graphs" if key in _GRAPH_NAMES else key
        return self._rows(len(values), _is_of_edges(key)) or "graphs" * (len(values) == self.count)

    def _rows(self, size: int, prefers_edges: bool) -> str:
        if size == self.edges.shape[1] and (prefers_edges or size != self.nodes):
            return "edges"
        return "nodes" * (size == self.nodes)

    def _holds_nodes(self, key: Any, values: Tensor) -> bool:
        """As torch_geometric has it. A label for each node is not taken for one."""
        is_named = key == "face" or ("index" in str(key) and values.shape != (self.nodes,))
        is_whole = values.dtype in (torch.int32, torch.int64) and values.ndim <= 2
        return is_named and is_whole and bool(((values >= 0) & (values < self.nodes)).all())


def _of_graphs(values: Tensor, count: int, graphs: Tensor) -> Tensor:
    """A batch may have joined each graph's few rows into one axis."""
    return values if len(values) % count else values.unflatten(0, (count, -1))[graphs].flatten(0, 1)


def _holds_links(key: Any, values: Tensor) -> bool:
    is_pairs = values.ndim == 2 and len(values) == 2 and values.dtype in (torch.int32, torch.int64)
    return is_pairs and (not isinstance(key, str) or "index" in key or key == "edges")


def _is_of_edges(key: Any) -> bool:
    return "edge" in str(key)
