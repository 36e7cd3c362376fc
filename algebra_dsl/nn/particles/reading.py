"""A user's sets in any form: a tensor, a tensor and its mask, a list, or a graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels.dispatch import has_values
from algebra_dsl.nn.particles.sets import ListedSets, Sets, StackedSets, picked
from algebra_dsl.nn.trees import children, is_graph_object

_FORMS = "A batch is [batch, n, row], a list of [n, row], or a graph. For one set, pass `[x]`."


@dataclass(frozen=True)
class SetReader:
    """Rows stay in float64 if they come so, since differences of positions lose digits."""

    dimension: int
    """Of the position, with which a row begins."""
    width: int
    edge_width: int
    layout: str
    like: Tensor

    def read(self, inputs: Any) -> Sets:
        if isinstance(inputs, Sets):
            return replace(inputs, rows=self._floats(inputs.rows, "inputs"))
        sets: Sets
        if has_names(inputs):
            sets = self._graph(inputs, "the graph")
        elif is_masked(inputs):
            sets = self._stacked(*inputs)
        elif _is_list(inputs):
            sets = self._list(inputs)
        else:
            sets = self._stacked(inputs, None)
        if self.edge_width and getattr(sets, "edge_values", None) is None:
            raise AlgebraError("this model has `edges`, so it takes graphs with `edge_attr`")
        if has_values(sets.rows):
            _require_sound(sets)
        return sets

    def _stacked(self, values: Any, mask: Any) -> StackedSets:
        rows = self._floats(values, "inputs")
        if rows.ndim != 3:
            raise AlgebraError(f"the inputs have the shape {list(rows.shape)}", hint=_FORMS)
        self._require_width(rows.shape[2], "inputs[0]")
        if mask is not None:
            mask = torch.as_tensor(mask).to(rows.device)
            if mask.shape != rows.shape[:2]:
                shapes = f"{list(rows.shape)}, and their mask is {list(mask.shape)}"
                raise AlgebraError(f"the sets are {shapes}", hint="A mask is [batch, n].")
            rows = torch.where(mask[..., None], rows, 0)
        return StackedSets(rows.flatten(0, 1), rows.shape[0], rows.shape[1], mask)

    def _list(self, items: Any) -> ListedSets:
        if not len(items):
            raise AlgebraError("there are no sets", hint=_FORMS)
        return ListedSets.joined([self._one(x, f"inputs[{at}]") for at, x in enumerate(items)])

    def _one(self, item: Any, name: str) -> ListedSets:
        if has_names(item) or self.edge_width:
            return self._graph(item if has_names(item) else {"x": item}, name)
        rows = self._floats(item, name)
        if rows.shape[:1] == (0,):
            raise _empty(name)
        if rows.ndim != 2:
            raise AlgebraError(f"{name} has the shape {list(rows.shape)}", hint=_FORMS)
        self._require_width(rows.shape[1], name)
        return ListedSets(rows, np.array([len(rows)]))

    def _graph(self, graph: Any, name: str) -> ListedSets:
        parts = {key: each for key, each in (children(graph) or {}).items() if each is not None}
        if torch.as_tensor(parts.get("pbc", "cell" in parts)).any():
            hint = "Periodic cells are not served. For a cluster, leave out `cell` and `pbc`."
            raise AlgebraError(f"{name} is periodic", hint=hint)
        rows = self._node_rows(parts, name)
        owners = _indices(parts.get("batch", np.zeros(len(rows), int)), f"`batch` of {name}")
        if owners.shape != (len(rows),) or (owners >= len(rows)).any():
            message = f"`batch` of {name} must give the number of the set for each of its nodes"
            raise AlgebraError(message, hint="Sets are numbered from 0, and none is empty.")
        places = owners.argsort(kind="stable")
        edges = parts.get("edge_index")
        if edges is not None:
            edges = _edges(_indices(edges, f"`edge_index` of {name}"), owners, name)
        values = self._edge_values(parts, None if edges is None else edges.shape[1], name)
        if edges is not None:
            order = owners[edges[1]].argsort(kind="stable")
            edges = places.argsort()[edges[:, order]]
            values = None if values is None else picked(values, order)
        sizes = np.bincount(owners, minlength=len(parts.get("ptr", [0, 0])) - 1)
        return ListedSets(picked(rows, places), sizes, edges, (len(rows),), places, values)

    def _edge_values(self, parts: Mapping[str, Any], count: int | None, name: str) -> Tensor | None:
        keys = [key for key in ("edge_attr", "edge_weight") if key in parts]
        columns = self._columns(parts, keys, name)
        if any(each.ndim != 2 or len(each) != count for each in columns):
            raise AlgebraError(f"`{keys[0]}` of {name} needs a row for each edge in `edge_index`")
        if (width := sum(each.shape[1] for each in columns)) != self.edge_width:
            hint = f"Write `edges={width}*scalar` in the model, or leave them out of the graph."
            raise AlgebraError(
                f"an edge of {name} has {width} numbers, and the model takes {self.edge_width}",
                hint=hint if width else "Give them as `edge_attr`.",
            )
        if not all(each.isfinite().all() for each in columns if has_values(each)):
            raise AlgebraError(f"an edge of {name} holds NaN or an infinity")
        return torch.cat(columns, 1) if width else None

    def _columns(self, parts: Mapping[str, Any], keys: list[str], name: str) -> list[Tensor]:
        columns = (self._floats(parts[key], f"`{key}` of {name}") for key in keys)
        return [each[:, None] if each.ndim == 1 else each for each in columns]

    def _node_rows(self, parts: Mapping[str, Any], name: str) -> Tensor:
        """`pos` and then `x`, or `z` in place of `x`. Without `pos`, `x` is the whole row."""
        keys = ["pos"] * bool(self.dimension and "pos" in parts)
        if self.width > self.dimension or not keys:
            keys += [key for key in ("x", "z") if key in parts][:1]
        columns = self._columns(parts, keys, name)
        if len({each.shape[:-1] for each in columns}) != 1 or columns[0].ndim != 2:
            hint = "Give `pos` and `x` as [nodes, size], and the set of each node in `batch`."
            raise AlgebraError(f"{name} has no row for each node", hint=hint)
        if not len(columns[0]):
            raise _empty(name)
        if keys[0] == "pos" and columns[0].shape[1] != self.dimension:
            message = f"`pos` of {name} has {columns[0].shape[1]} columns, not {self.dimension}"
            raise AlgebraError(message, hint=f"It expects {self.layout}.")
        rows = torch.cat(columns, 1)
        self._require_width(rows.shape[1], f"{name}, in `{'` and `'.join(keys)}`,")
        return rows

    def _floats(self, values: Any, name: str) -> Tensor:
        try:
            if not isinstance(values, Tensor):
                is_array = hasattr(values, "__array__")
                values = torch.from_numpy(np.array(values, None if is_array else float))
            if values.is_complex():
                raise TypeError("they are complex")
        except (TypeError, ValueError, RuntimeError) as error:
            message = f"{name} must be an array of real numbers: {error}"
            raise AlgebraError(message, hint=_FORMS) from None
        is_wide = values.dtype == torch.float64 and not self.like.is_mps
        return values.to(values.dtype if is_wide else self.like.dtype).to(self.like.device)

    def _require_width(self, width: int, name: str) -> None:
        if width != self.width:
            raise AlgebraError(
                f"{name} has rows of {width:,} numbers, and a particle is {self.width:,}",
                hint=f"It expects {self.layout}.",
            )


def has_names(data: Any) -> bool:
    return isinstance(data, Mapping) or is_graph_object(data)


def is_masked(data: Any) -> bool:
    """Whether it is a pair of padded sets and their mask."""
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    is_stack = is_pair and getattr(data[0], "ndim", 0) == 3
    return is_stack and str(getattr(data[1], "dtype", "")).endswith("bool")


def _is_list(data: Any) -> bool:
    """Plain lists of numbers that nest evenly are one array."""
    if not isinstance(data, list | tuple):
        return getattr(data, "dtype", None) == "O"
    if not all(isinstance(each, list | tuple) and each for each in data):
        return True
    return len({(len(x), *np.shape(row)) for x in data for row in x}) != 1


def _require_sound(sets: Sets) -> None:
    listed = sets.listed()
    if not len(listed):
        raise AlgebraError("there are no sets", hint=_FORMS)
    for at in np.flatnonzero(listed.sizes == 0)[:1]:
        raise _empty(f"inputs[{at}]")
    for row in (~listed.rows.isfinite()).any(1).nonzero()[:1, 0].tolist():
        found = "NaN" if listed.rows[row].isnan().any() else "an infinity"
        hint = "Mend or remove that example. Padded sets go in as a pair `(rows, mask)`."
        raise AlgebraError(f"inputs[{listed.owners[row]}] holds {found}", hint=hint)


def _empty(name: str) -> AlgebraError:
    return AlgebraError(f"{name} is an empty set", hint="A set has at least one particle.")


def _indices(values: Any, name: str) -> np.ndarray:
    array = values.cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
    if array.size and (array.dtype.kind not in "iu" or array.min() < 0):
        raise AlgebraError(f"{name} must hold whole numbers from 0")
    return array.astype(np.int64)


def _edges(edges: np.ndarray, owners: np.ndarray, name: str) -> np.ndarray:
    if edges.ndim != 2 or len(edges) != 2 or (edges >= len(owners)).any():
        message = f"`edge_index` of {name} must be [2, edges], with nodes below {len(owners):,}"
        raise AlgebraError(message)
    for first, second in owners[edges].T[owners[edges[0]] != owners[edges[1]]][:1]:
        raise AlgebraError(f"an edge of {name} joins its sets {first} and {second}")
    return edges
