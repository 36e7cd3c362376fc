"""How far to move data. A turn has its own measure, but a translation must take the data's."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Group, Lie, Motion, Step
from algebra_dsl.nn.trees import tensors_of

Generator = tuple[Group, int]


def straight_generators(action: Action, data: Any) -> list[Generator]:
    """The Lie generators that move `data` at a constant velocity, as translations and shears do."""
    found = []
    for group in action.movers:
        for place in range(0 if group.is_local else group.continuous):
            once, twice = (_shifts(action, (group, place), data, times)[1] for times in (1, 2))
            size = max(float(each.abs().max()) for each in once)
            bend = max(float((b - 2 * a).abs().max()) for a, b in zip(once, twice, strict=True))
            if bend < 0.05 * size < math.inf:
                found.append((group, place))
    return found


def stretches(action: Action, data: Any, straight: Sequence[Generator]) -> dict[Generator, float]:
    """By how much to lengthen each one's steps, for them to be as large as what they move."""
    found = {}
    for group, place in straight:
        assert isinstance(group, Lie)
        amount, shifts = _shifts(action, (group, place), data, 1)
        ratios = [
            float(values[shift != 0].norm() / shift.norm())
            for values, shift in zip(_floats(data), shifts, strict=True)
            if shift.any()
        ]
        found[group, place] = max(ratios, default=0.0) * amount / group.reaches[place]
    # Flat data have no size of their own across their plane.
    others = max((each for each in found.values() if 0 < each < math.inf), default=1.0)
    return {key: each if 0 < each < math.inf else others for key, each in found.items()}


def stretched(motion: Motion, factors: Mapping[Generator, float]) -> Motion:
    if not factors:
        return motion
    return Motion(
        step._replace(amount=step.amount * factors.get((step.group, step.generator), 1))
        for step in motion
    )


def _shifts(
    action: Action, generator: Generator, data: Any, times: int
) -> tuple[float, list[Tensor]]:
    """A step long enough not to be lost in the data's rounding, and what it adds to each tensor."""
    before = _floats(data)
    amount = times * max([1.0, *(float(each.abs().max()) for each in before)])
    after = _floats(action(Motion([Step(*generator, amount)]), data))
    return amount, [(b - a).nan_to_num(math.inf) for a, b in zip(before, after, strict=True)]


def _floats(data: Any) -> list[Tensor]:
    tensors = (each.detach().cpu() for each in tensors_of(data).values() if each.numel())
    return [
        (each.to(torch.complex128) if each.is_complex() else each.double()).nan_to_num(0, 0, 0)
        for each in tensors
    ]
