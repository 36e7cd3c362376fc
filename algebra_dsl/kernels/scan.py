"""All prefixes under an associative function, in about 2 log n calls of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Combine = Callable[[Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor]]
"""Of two runs of elements of one length, each given as its parts. The earlier comes first."""


def scan_parts(combine: Combine, parts: Sequence[Tensor], axes: Sequence[int]) -> Sequence[Tensor]:
    """The prefixes of the pairs are every second prefix; one more factor gives those between.

    Each part has the sequence on its own axis, which is not negative.
    """
    count = parts[0].shape[axes[0]]
    if count < 2:
        return parts

    def cut(values: Sequence[Tensor], start: int, stop: int, step: int = 1) -> list[Tensor]:
        pairs = zip(values, axes, strict=True)
        return [each[(slice(None),) * axis + (slice(start, stop, step),)] for each, axis in pairs]

    def joined(*runs: Sequence[Tensor]) -> list[Tensor]:
        return [torch.cat(pieces, axis) for axis, *pieces in zip(axes, *runs, strict=True)]

    half, between = count // 2, (count - 1) // 2
    odd = scan_parts(combine, combine(cut(parts, 0, count - 1, 2), cut(parts, 1, count, 2)), axes)
    even = cut(parts, 0, 1)
    if between:
        even = joined(even, combine(cut(odd, 0, between), cut(parts, 2, count, 2)))
    woven = [
        torch.stack([first, second], axis + 1).flatten(axis, axis + 1)
        for first, second, axis in zip(cut(even, 0, half), odd, axes, strict=True)
    ]
    return joined(woven, cut(even, half, half + 1)) if count % 2 else woven
