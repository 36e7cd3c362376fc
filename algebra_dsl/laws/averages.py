"""The sides of a law for a function that keeps it only on average, as with sampled lifts."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

Parts = dict[str, tuple[Tensor, Tensor]]

_FALSE_ALARM = 1e-7
"""The chance that sampling noise in one entry passes for an error."""


class Averages:
    def __init__(self, draws: int) -> None:
        self.draws = draws
        self.unseen = 0.0
        """The relative difference that sampling noise would have hidden in the sharpest batch."""

    def of(self, compute: Callable[[], Parts]) -> Parts:
        """The means of each side, brought together by as much as noise may have parted them."""
        if self.draws == 1:
            return compute()
        draws = [compute() for _ in range(self.draws)]
        return {path: self._means([draw[path] for draw in draws]) for path in draws[0]}

    def _means(self, draws: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        from scipy.special import stdtrit

        lhs, rhs = (torch.stack(side).cpu().double() for side in zip(*draws, strict=True))
        spread = ((lhs.var(0) + rhs.var(0)) / self.draws).sqrt()
        noise = float(stdtrit(2 * self.draws - 2, 1 - _FALSE_ALARM)) * spread
        lhs, rhs = lhs.mean(0), rhs.mean(0)
        hidden = float((noise.median() / rhs.abs().max()).nan_to_num(0))
        self.unseen = min(self.unseen or hidden, hidden)
        return lhs - (lhs - rhs).clamp(-noise, noise), rhs
