"""What a hidden tensor would be if it moved just as the inputs do, up to a mixing of channels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations, groupby

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Motion
from algebra_dsl.actions.verification import gap, scrambled
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.precision import as_rows, epsilon

Move = Callable[[Tensor], Tensor]


def expected_after(action: Action, motion: Motion, before: Tensor, after: Tensor) -> Tensor | None:
    """`before` moved by the action, in the way that comes close to `after`; None if none does.

    Any orthogonal map keeps inner products, also one that puts the positions out of step. A shift
    by one pixel or a rotary encoding does that, and it shows only in the right layer that comes
    next. So every position's channels must be mixed in one and the same way.
    """
    allowed = max(1e-3, 8 * epsilon(before.dtype.to_real()))
    return next(
        (
            each
            for each in _candidates(action, motion, before, after, allowed)
            if gap(each, after) <= allowed
        ),
        None,
    )


def _candidates(
    action: Action, motion: Motion, before: Tensor, after: Tensor, allowed: float
) -> Iterator[Tensor]:
    axes, applies = range(1, before.ndim), False
    yield before
    for swapped in [(0, 0), *combinations(axes, 2)] if axes else ():
        first, second = before.transpose(*swapped), after.transpose(*swapped)
        for move in _moves(action, motion, first):
            applies |= swapped == (0, 0)
            moved = move(first)
            yield moved.transpose(*swapped)
            # A border of zeros would look like an axis that a shift leaves alone.
            channels = [k for k in axes if _leaves_axis(move, scrambled(first), k)]
            for mixed in [*combinations(channels, 1), *combinations(channels, 2)]:
                yield _mixed_like(moved, second, mixed, allowed).transpose(*swapped)
    if not applies:
        yield from (_mixed_like(before, after, (k,), allowed) for k in axes)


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


def _mixed_like(first: Tensor, second: Tensor, axes: tuple[int, ...], allowed: float) -> Tensor:
    """`first` under the one orthogonal map of `axes` that brings it nearest to `second`."""
    if first.shape != second.shape or not first.is_floating_point():
        return first
    lengths = (torch.linalg.vector_norm(each, dim=axes) for each in (first, second))
    if not gap(*lengths) <= allowed or not (first.isfinite() & second.isfinite()).all():
        return first
    last = tuple(range(-len(axes), 0))
    shaped = first.movedim(axes, last)
    one, other = (
        as_rows(x.movedim(axes, last).flatten(0, -len(axes) - 1)).double() for x in (first, second)
    )
    # In the span of the rows, which may be far fewer than the channels.
    (_, small), (basis, target) = torch.linalg.qr(one.T), torch.linalg.qr(other.T)
    left, _, right = torch.linalg.svd(small @ target.T)
    mixed = small.T @ left @ right @ basis.T
    return mixed.to(first.dtype).to(first.device).view(shaped.shape).movedim(last, axes)
