"""Simple and awkward forms of a tensor, made of choices: zeros, ties and round numbers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from algebra_dsl.laws.choices import Chooser

_ZERO, _SIGN, _WHOLE, _TENTHS, _AS_IT_IS = range(5)
_MOST_SINGLE_ENTRIES = 16


def simplified(chooser: Chooser, values: Tensor) -> Tensor:
    """`values` with zeros outside a box and round entries within it. Few are rounded one by one."""
    if not values.is_floating_point() or not values.numel():
        return values * chooser.number(1, 1) if values.is_complex() else values
    unit = _unit(values)
    if chooser.shrinks and int(values.count_nonzero()) <= _MOST_SINGLE_ENTRIES:
        simple = values.clone()
        for at in map(tuple, values.nonzero().tolist()):
            simple[at] = _rounded(values[at], chooser.number(_AS_IT_IS, _AS_IT_IS), unit)
        return simple
    axis = chooser.awkward([None, *(at for at, length in enumerate(values.shape) if length > 1)])
    if axis is not None:  # Two items coincide.
        values = values.clone()
        values.select(axis, 1).copy_(values.select(axis, 0))
    if chooser.awkward([True, False, False]):
        values = _cropped(chooser, values)
    return _rounded(values, chooser.number(_AS_IT_IS, _AS_IT_IS), unit)


def _cropped(chooser: Chooser, values: Tensor) -> Tensor:
    box = []
    for places in values.nonzero().T.tolist() if values.any() else ():
        # Each side of the box moves in on its own, from where the entries now end.
        first, last = min(places), max(places)
        before, after = (chooser.number(last - first, last - first) for _ in range(2))
        box.append(slice(min(last - before, first + after), first + after + 1))
    cropped = torch.zeros_like(values)
    cropped[tuple(box)] = values[tuple(box)]
    return cropped


def _rounded(values: Tensor, level: int, unit: float) -> Tensor:
    if level in (_WHOLE, _TENTHS):
        step = unit if level == _WHOLE else unit / 10
        return (values / step).round() * step
    if level == _SIGN:
        return values.sign() * unit
    return values if level == _AS_IT_IS else torch.zeros_like(values)


def _unit(values: Tensor) -> float:
    """1, unless the data are on quite another scale."""
    largest = float(values.abs().nan_to_num(0, 0, 0).max())
    return 1.0 if not largest or 0.03 < largest < 30 else 10.0 ** math.floor(math.log10(largest))
