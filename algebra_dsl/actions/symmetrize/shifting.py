"""Shift each example to the one position in which it reads largest."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.movers import Rolls, resolve_axes
from algebra_dsl.actions.symmetrize.stage import (
    Function,
    Stage,
    as_array,
    class_means,
    columns_of,
    gathered,
    ranks,
    shared_among_ties,
)
from algebra_dsl.nn.trees import tensor_list, with_tensors


class Shifting(Stage):
    """A periodic example has several such positions, and its outputs are averaged over them."""

    def __call__(self, function: Function, data: Any) -> Any:
        is_best = _best_starts(self._cells(data))
        periods = is_best.shape[1:]
        starts = np.stack(np.unravel_index(is_best.reshape(len(is_best), -1).argmax(1), periods), 1)

        def in_position(batch: Any) -> Any:
            outputs = function(self._rolled(self.moves, batch, -starts, periods))
            return self._rolled(self.follows, outputs, starts, periods)

        def shared(action: Action, batch: Any) -> Any:
            pairs = zip(tensor_list(batch), action.tensor_movers(self.group, batch), strict=True)
            means = [
                _evened(x, mover, is_best, starts) if isinstance(mover, Rolls) else x
                for x, mover in pairs
            ]
            return with_tensors(batch, means)

        if is_best.sum() == len(is_best) or self.group not in self.follows.movers:
            return in_position(data)
        sharing = (partial(shared, action) for action in (self.moves, self.follows))
        return shared_among_ties(in_position, data, in_position(data), *sharing)

    def _cells(self, data: Any) -> np.ndarray:
        """`[batch, *periods]`: the rank of all that lies at one step of the shifts."""
        columns, shapes = [], set()
        for mover, tensor in self.moves.pieces(self.group, data):
            assert isinstance(mover, Rolls)
            axes, values = resolve_axes(mover.axes, tensor), as_array(tensor)
            for axis in sorted(axes, reverse=True):
                if (size := values.shape[axis]) % mover.stride:
                    raise self.refusal(f"the stride {mover.stride} does not divide the size {size}")
                cut = (size // mover.stride, mover.stride)
                values = values.reshape(*values.shape[:axis], *cut, *values.shape[axis + 1 :])
            places = [axis + sorted(axes).index(axis) for axis in axes]
            values = np.moveaxis(values, places, range(1, len(axes) + 1))
            shapes.add(values.shape[: len(axes) + 1])
            columns += columns_of(values, len(axes) + 1, self.rounded)
        if len(shapes) > 1:
            raise self.refusal("the parts of the inputs come round after different shifts")
        return ranks(columns).reshape(shapes.pop())

    def _rolled(
        self, action: Action, data: Any, amounts: np.ndarray, periods: tuple[int, ...]
    ) -> Any:
        """Each example by its own `amounts`."""
        moved = tensor_list(data)
        for place, mover in enumerate(action.tensor_movers(self.group, data)):
            if not isinstance(mover, Rolls):
                continue
            axes = resolve_axes(mover.axes, moved[place])
            for axis, steps, period in zip(axes, amounts.T, periods, strict=True):
                if period * mover.stride % (size := moved[place].shape[axis]):
                    raise self.refusal(
                        f"the inputs come round after {list(periods)} shifts, and the outputs, "
                        f"of shape {list(moved[place].shape)}, do not",
                        "Check the axes and the `stride` of both actions.",
                    )
                sources = (np.arange(size) - mover.stride * steps[:, None]) % size
                moved[place] = gathered(moved[place], axis, sources)
        return with_tensors(data, moved)


def _evened(values: Tensor, mover: Rolls, is_best: np.ndarray, starts: np.ndarray) -> Tensor:
    """`values`, averaged over the shifts that leave each example as it is."""
    axes, periods = resolve_axes(mover.axes, values), is_best.shape[1:]
    sizes = [values.shape[axis] for axis in axes]
    cells = np.arange(len(values) * np.prod(sizes)).reshape(len(values), *sizes)
    for labels, best, start in zip(cells, is_best, starts, strict=True):
        for shift in _generators(np.argwhere(best) - start, periods) * mover.stride:
            for doubling in range(max(periods).bit_length()):
                rolled = np.roll(labels, shift << doubling, range(len(axes)))
                np.minimum(labels, rolled, out=labels)
    front = list(range(1, len(axes) + 1))
    rows = values.movedim(axes, front)
    means = class_means(rows.flatten(0, len(axes)), cells.ravel())
    return means.view_as(rows).movedim(front, axes).contiguous()


def _generators(shifts: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """Of a group of shifts: for each axis, the least that moves it and no axis before it."""
    shifts = np.unique(shifts % periods, axis=0)[1:]
    return shifts[np.unique((shifts > 0).argmax(1), return_index=True)[1]]


def _best_starts(cells: np.ndarray) -> np.ndarray:
    """Where to start reading for the largest result. Each round doubles how far is compared."""
    axes = tuple(range(1, cells.ndim))
    for axis in axes:
        for doubling in range((cells.shape[axis] - 1).bit_length()):
            if (cells == cells.max(axes, keepdims=True)).sum() > len(cells):
                ahead = np.roll(cells, -(2**doubling), axis)
                cells = ranks([cells.ravel(), ahead.ravel()]).reshape(cells.shape)
    return cells == cells.max(axes, keepdims=True)
