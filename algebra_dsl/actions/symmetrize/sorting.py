"""Sort the items of a set, or the nodes of a graph, into an order that they determine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Group
from algebra_dsl.actions.movers import Mover, Permutes, resolve_axes
from algebra_dsl.actions.spaces import OnSpace
from algebra_dsl.actions.symmetrize.graphs import graph_orders
from algebra_dsl.actions.symmetrize.stage import (
    Function,
    Stage,
    as_array,
    class_means,
    columns_of,
    copies,
    count_of,
    gathered,
    ranks,
    shared_among_ties,
    sort_keys,
    weighted_sums,
)
from algebra_dsl.errors import listing
from algebra_dsl.nn.trees import tensor_list, with_tensors

Axes = list[tuple[int, int]]
"""The axes of a tensor that are permuted, each with the number of its group."""
Layout = list[tuple[Tensor, Axes]]


class Sorting(Stage):
    """Serves all the `permutations` of an action at once, such as those of rows and of columns.

    Items that can be swapped without changing the example are twins, and share their outputs.
    If a graph has other ties, each way to break them is tried, and the results are averaged.
    """

    def __init__(self, groups: Sequence[Group], moves: Action, follows: Action) -> None:
        super().__init__(groups[0], moves, follows)
        self.groups = groups

    def __call__(self, function: Function, data: Any) -> Any:
        layout, count = self._layout(self.moves, data), count_of(data)
        ends = np.cumsum(self._sizes(layout, {}))
        spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        colours, edges = self._graphs(layout, spans, count)
        if edges is None:
            owners, twins, orders = np.arange(count), colours, colours.argsort(1, kind="stable")
        else:
            found = [graph_orders(*graph) for graph in zip(colours, edges, strict=True)]
            owners = np.repeat(np.arange(count), [len(each) for each, _ in found])
            orders = np.concatenate([each for each, _ in found])
            twins = np.stack([each for _, each in found])
        by_group = [orders[:, span] - span.start for span in spans]
        chosen, weights = (
            torch.from_numpy(owners),
            torch.from_numpy(1 / np.bincount(owners)[owners]),
        )

        def in_order(batch: Any) -> Any:
            outputs = function(self._permuted(self.moves, copies(batch, chosen), by_group))
            self._sizes(self._layout(self.follows, outputs), dict(enumerate(np.diff([0, *ends]))))
            outputs = self._permuted(self.follows, outputs, [each.argsort(1) for each in by_group])
            return (
                weighted_sums(outputs, chosen, weights, count) if len(owners) > count else outputs
            )

        def shared(action: Action, batch: Any) -> Any:
            labels = [twins[:, span] for span in spans]
            pieces = [_shared(*piece, labels) for piece in self._layout(action, batch)]
            return self._rebuilt(action, batch, pieces)

        if np.diff(np.sort(twins)).all() or self.follows.movers.keys().isdisjoint(self.groups):
            return in_order(data)
        sharing = (partial(shared, action) for action in (self.moves, self.follows))
        return shared_among_ties(in_order, data, in_order(data), *sharing)

    def exported(self, function: Function, data: Any) -> Any:
        """Compares each two items, and sorts by a matrix."""
        layout = self._layout(self.moves, data)
        if len(self.groups) > 1 or any(len(axes) > 1 for _, axes in layout):
            raise self.unexportable("the order of several axes is found by a search")
        items = (tensor.movedim(axes[0][0], 1) for tensor, axes in layout if axes)
        keys = torch.cat([sort_keys(each, self.rounded) for each in items], 2)
        gaps = keys[:, :, None] - keys[:, None]
        firsts = gaps.gather(3, (gaps != 0).int().argmax(3, keepdim=True))[..., 0]
        numbers, twins = torch.arange(keys.shape[1], device=keys.device), firsts == 0
        places = ((firsts > 0) | (twins & (numbers[:, None] > numbers))).sum(2)
        is_at = places[:, :, None] == numbers
        shares = twins.float() @ is_at.float() / twins.sum(2, keepdim=True)

        def mapped(action: Action, batch: Any, change: Callable[[Tensor], Tensor]) -> Any:
            parts = []
            for tensor, axes in self._layout(action, batch):
                if len(axes) > 1:
                    raise self.unexportable("an output has several permuted axes")
                for axis, _ in axes:
                    rows = tensor.movedim(axis, 1)
                    changed = change(rows.reshape(*rows.shape[:2], -1))
                    tensor = changed.reshape(rows.shape).movedim(1, axis)
                parts.append(tensor)
            return self._rebuilt(action, batch, parts)

        order = is_at.int().argmax(1)[..., None]
        outputs = function(mapped(self.moves, data, lambda x: x.gather(1, order.expand_as(x))))
        return mapped(self.follows, outputs, lambda x: shares.to(x.dtype) @ x)

    def _layout(self, action: Action, data: Any) -> Layout:
        """The tensors of `data`, with a row of a space cut into its sums and products."""
        layout: Layout = []
        for tensor, movers in self._movers(action, data):
            axes = [
                (axis, number)
                for number, mover in movers
                if isinstance(mover, Permutes)
                for axis in resolve_axes(mover.axes, tensor)
            ]
            resolve_axes([axis for axis, _ in axes], tensor)
            spaces = [(number, mover) for number, mover in movers if isinstance(mover, OnSpace)]
            if not spaces:
                layout.append((tensor, axes))
                continue
            if len(movers) > 1:
                raise self.refusal("a part that is a space is permuted by another group as well")
            ((number, mover),) = spaces
            mover.require_fit(tensor := mover.flattened(tensor))
            for atoms, places in mover.space.terms.items():
                grid = torch.from_numpy(places).view(-1, *(atom.size for atom in atoms))
                piece = tensor.movedim(mover.axis, -1)[..., grid.to(tensor.device)]
                layout.append((piece, [(piece.ndim - 1 - k, number) for k in range(len(atoms))]))
        return layout

    def _rebuilt(self, action: Action, data: Any, pieces: list[Tensor]) -> Any:
        """The inverse of `_layout`."""
        tensors, rest = [], iter(pieces)
        for tensor, movers in self._movers(action, data):
            if not movers or not isinstance(mover := movers[0][1], OnSpace):
                tensors.append(next(rest))
                continue
            last = mover.flattened(tensor).ndim - 1
            places = np.concatenate([each.ravel() for each in mover.space.terms.values()])
            rows = torch.cat([next(rest).flatten(last) for _ in mover.space.terms], -1)
            order = torch.from_numpy(places.argsort()).to(rows.device)
            tensors.append(rows[..., order].movedim(-1, mover.axis).contiguous().view(tensor.shape))
        return with_tensors(data, tensors)

    def _movers(self, action: Action, data: Any) -> list[tuple[Tensor, list[tuple[int, Mover]]]]:
        by_group = [action.tensor_movers(group, data) for group in self.groups]
        return [
            (tensor, [(number, mover) for number, mover in enumerate(movers) if mover])
            for tensor, *movers in zip(tensor_list(data), *by_group, strict=True)
        ]

    def _sizes(self, layout: Layout, known: dict[int, int]) -> list[int]:
        for tensor, axes in layout:
            for axis, number in axes:
                if known.setdefault(number, tensor.shape[axis]) != tensor.shape[axis]:
                    lengths = listing(map(str, (known[number], tensor.shape[axis])))
                    raise self.refusal(
                        f"one permutation cannot move axes of lengths {lengths}",
                        "Check the axis of each part. Independent permutations need `.named(...)`.",
                    )
        return [known[number] for number in range(len(self.groups))]

    def _graphs(
        self, layout: Layout, spans: list[slice], count: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Ranks of what each item holds, `[batch, items]`, and of what each pair of items does."""
        total = spans[-1].stop
        colours = np.zeros((count, total), dtype=np.int64)
        edges = None
        for tensor, axes in layout:
            if len(axes) > 2:
                raise self.refusal("a part of the inputs has more than two permuted axes")
            if not axes or not tensor.numel():
                continue
            found = self._ranks(tensor, [axis for axis, _ in axes])
            places = (slice(None), *(spans[number] for _, number in axes))
            if len(axes) == 2 and edges is None:
                edges = np.zeros((count, total, total), dtype=np.int64)
            table: Any = colours if len(axes) == 1 else edges
            table[places] = 1 + ranks([table[places].ravel(), found.ravel()]).reshape(found.shape)
        if edges is not None:
            diagonal = np.arange(total)
            loops = edges[:, diagonal, diagonal]
            colours = ranks([colours.ravel(), loops.ravel()]).reshape(count, total)
            edges = ranks([edges.ravel(), edges.mT.ravel()]).reshape(edges.shape)
            edges[:, diagonal, diagonal] = -1
        step = colours.max(initial=0) + 1
        for number, span in enumerate(spans):
            colours[:, span] += number * step
        return colours, edges

    def _ranks(self, tensor: Tensor, axes: list[int]) -> np.ndarray:
        values = np.moveaxis(as_array(tensor), axes, range(1, len(axes) + 1))
        columns = columns_of(values, len(axes) + 1, self.rounded)
        return ranks(columns).reshape(values.shape[: len(axes) + 1])

    def _permuted(self, action: Action, data: Any, orders: list[np.ndarray]) -> Any:
        moved = []
        for tensor, axes in self._layout(action, data):
            for axis, number in axes:
                tensor = gathered(tensor, axis, orders[number])
            moved.append(tensor)
        return self._rebuilt(action, data, moved)


def _shared(values: Tensor, axes: Axes, twins: list[np.ndarray]) -> Tensor:
    """The mean of `values` over all swaps of twins."""
    if not axes:
        return values
    front = list(range(1, len(axes) + 1))
    rows = values.movedim([axis for axis, _ in axes], front)
    example, *items = np.indices(rows.shape[: len(axes) + 1]).reshape(len(axes) + 1, -1)
    columns = [twins[number][example, item] for (_, number), item in zip(axes, items, strict=True)]
    columns += [
        items[i] == items[j]
        for i, j in combinations(range(len(axes)), 2)
        if axes[i][1] == axes[j][1]
    ]
    means = class_means(rows.flatten(0, len(axes)), ranks([example, *columns]))
    return means.view(rows.shape).movedim(front, [axis for axis, _ in axes]).contiguous()
