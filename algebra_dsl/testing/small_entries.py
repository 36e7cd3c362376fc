"""Warn of entries of an output that break a law, but are too small beside the rest to fail it.

They cannot fail the check, because a right model has them too: where a stored matrix should have a
zero, it may have the sine of a rounded pi.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from algebra_dsl.laws.judge import Sides
from algebra_dsl.nn import precision

_DWARFED = 1e-3


class SmallEntries:
    """The largest size and the largest gap that each entry has had, over all cases."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, torch.Size], tuple[Tensor, Tensor]] = {}

    def add(self, sides: Sides) -> None:
        for place, pair in enumerate(sides):
            lhs, rhs = (side.detach().cpu() for side in pair)
            if not (lhs.is_floating_point() or lhs.is_complex()):
                continue
            size, gap = _largest(lhs).maximum(_largest(rhs)), _largest(lhs - rhs)
            old_size, old_gap = self._seen.get((place, size.shape), (size, gap))
            self._seen[place, size.shape] = size.maximum(old_size), gap.maximum(old_gap)

    def notes(self, names: Sequence[str] = ()) -> list[str]:
        """For a check that has passed. `names` are those of the output's parts."""
        for (place, _), (size, gap) in self._seen.items():
            least = precision.largest_rounding(precision.uncertainty(size.dtype))
            size, gap = size.double(), gap.double()
            hidden = (size < _DWARFED * size.max()) & (gap > least * size)
            if hidden.any():
                at = tuple(hidden.nonzero()[size[hidden].argmax()].tolist())
                part = names[place] if names else ""
                return [
                    f"entry {list(at)} of each output{part and ' at '}{part} is only "
                    f"{size[at] / size.max():.0e} of the largest, too small to be judged. On its "
                    f"own scale it is off by {gap[at] / size[at]:.0%}. Unless it is meant to be "
                    "zero, scale it up or check it on its own."
                ]
        return []


def _largest(values: Tensor) -> Tensor:
    return values.abs().nan_to_num(0, 0, 0).amax(0)
