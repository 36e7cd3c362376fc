"""Whether a hidden tensor moves as the inputs do, up to a mixing of its channels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations, groupby

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Motion
from algebra_dsl.actions.verification import gap
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.precision import as_rows, epsilon

Move = Callable[[Tensor], Tensor]

_PROJECTIONS = 16


def follows(action: Action, motion: Motion, before: Tensor, after: Tensor) -> bool:
    """Any orthogonal map keeps inner products, also one that puts the positions out of step.

    A shift by one pixel or a rotary encoding does that, and it shows only in the right layer that
    comes next. So `after` must be `before` moved by the action, with every position's channels
    mixed in one and the same way.
    """
    allowed = max(1e-3, 8 * epsilon(before.dtype.to_real()))
    if gap(before, after) <= allowed:
        return True
    axes, applies = range(1, before.ndim), False
    for swapped in [(0, 0), *combinations(axes, 2)]:
        first, second = before.transpose(*swapped), after.transpose(*swapped)
        for move in _moves(action, motion, first):
            applies |= swapped == (0, 0)
            expected, channels = move(first), [k for k in axes if _leaves_axis(move, first, k)]
            mixed = [(), *combinations(channels, 1), *combinations(channels, 2)]
            if any(_differ_by_mixing(expected, second, each, allowed) for each in mixed):
                return True
    return not applies and any(_differ_by_mixing(before, after, (k,), allowed) for k in axes)


def _moves(action: Action, motion: Motion, values: Tensor) -> Iterator[Move]:
    """The ways in which the action moves some part of the inputs, as far as they fit `values`."""
    groups = [group for group, _ in groupby(step.group for step in motion)]
    ways: list[Move] = [lambda each: action(motion, each)]
    if len(groups) == 1:
        ways = [lambda each, m=mover: m.move(motion, each) for mover in action.leaves(groups[0])]  # type: ignore[misc]
    for move in ways:
        try:
            is_moved = gap(move(values), values) > 0
        except AlgebraError:
            continue
        yield from [move] * is_moved


def _leaves_axis(move: Move, values: Tensor, axis: int) -> bool:
    """Whether `move` treats each slice along `axis` on its own."""
    try:
        apart = [move(each) for each in values.tensor_split([1], axis) if each.numel()]
        return (
            gap(apart, [each for each in move(values).tensor_split([1], axis) if each.numel()])
            < 1e-3
        )
    except AlgebraError:
        return False


def _differ_by_mixing(first: Tensor, second: Tensor, axes: tuple[int, ...], allowed: float) -> bool:
    """Whether one orthogonal map of `axes` takes `first` to `second`."""
    if first.shape != second.shape or not axes:
        return gap(first, second) <= allowed
    last = tuple(range(-len(axes), 0))
    rows = [
        as_rows(x.movedim(axes, last).flatten(0, -len(axes) - 1)).double() for x in (first, second)
    ]
    rng = torch.Generator().manual_seed(0)
    weights = torch.randn(
        _PROJECTIONS, len(rows[0]), generator=rng, dtype=torch.float64, device="cpu"
    )
    one, other = (weights @ each.nan_to_num(0, 0, 0) for each in rows)
    return gap(one @ one.T, other @ other.T) <= allowed
