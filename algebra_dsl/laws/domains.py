"""`Domain`: where some latents seem to lie, so that new values are tried only there.

A function may be right on its domain alone, as an angle is a metric only between unit vectors.
"""

from __future__ import annotations

import torch
from torch import Tensor

_MOST_ROWS, _MOST_ENTRIES, _MOST_TERMS = 512, 2**20, 300
_CONSTANT = 0.01
"""A sum of terms that varies by this share of what the terms do is taken for an equation."""
_NEIGHBOURS = 8


class Domain:
    """It keeps the latents' signs, gaps, range of lengths, and equations of degree two.

    Every tensor here is `[rows, entries]`, in float64 on the CPU.
    """

    def __init__(self, pool: Tensor) -> None:
        most = max(4 * _NEIGHBOURS, min(_MOST_ROWS, _MOST_ENTRIES // pool[0].numel()))
        rows = pool.detach()[:: (len(pool) - 1) // most + 1]
        self.rows = rows = rows.reshape(len(rows), -1).cpu().double()
        self._unit = torch.finfo(pool.dtype).eps
        self.noise = 0.0
        """If the latents lie on a curved surface, their relative distance from it."""
        self._surface: tuple[Tensor, Tensor] | None = None
        self.is_usable = len(rows) >= 2 * _NEIGHBOURS and bool(rows.square().sum().isfinite())
        if not self.is_usable:
            return
        self._mean, self._spread = rows.mean(0), rows.std(0).clamp(min=1e-150)
        self._sorted = rows.T.contiguous().sort().values
        self._is_gap = _gaps(self._sorted)
        self._groups = _groups(rows)
        terms = self._terms(rows)
        _, sizes, sums = torch.linalg.svd(terms / len(rows) ** 0.5, full_matrices=False)
        self._equations = sums[sizes < _CONSTANT].T
        self._allowed = 4 * self._errors(rows).norm(dim=1).max() + 100 * self._unit
        middles = rows.lerp(rows.roll(len(rows) // 3, 0), 0.5)
        self.is_usable = not _is_thin_and_bent(rows, middles)
        if (errors := self._errors(middles)).norm(dim=1).median() > self._allowed:
            self._find_surface(middles, errors)

    def placed(self, mixtures: Tensor) -> Tensor:
        """Moved along a ray from the centre to the surface, if there is one."""
        if self._surface is None:
            return mixtures
        centre, equation = self._surface
        back, middle, front = (
            self._terms(centre + way * (mixtures - centre)) @ equation for way in (-1, 0, 1)
        )
        square, slope = (front + back) / 2 - middle, (front - back) / 2
        root = (slope.square() - 4 * square * middle).sqrt()
        return centre + (mixtures - centre) * (2 * middle / (root * middle.sign() - slope))

    def holds(self, values: Tensor) -> Tensor:
        """For each row, whether it is like the latents."""
        columns = values.T.contiguous()
        above = torch.searchsorted(self._sorted, columns)
        is_new = self._sorted.gather(1, above.clamp(max=len(self.rows) - 1)) != columns
        is_out = self._is_gap.gather(1, above) & is_new
        is_out |= (columns < 0) & (self._sorted[:, :1] >= 0)
        is_out |= (columns > 0) & (self._sorted[:, -1:] <= 0)
        is_in = ~is_out.any(0) & (self._errors(values).norm(dim=1) <= self._allowed)
        # The mean may miss the centre of a hole, so the latents nearest to it set no bound.
        for centre, share in () if self._surface else ((0, 0.0), (self._mean, 0.25)):
            given, lengths = (self.rows - centre).norm(dim=1), (values - centre).norm(dim=1)
            least, most = given.quantile(share), given.max()
            is_in &= (lengths - lengths.clamp(least, most)).abs() <= 4 * self._unit * most
        return is_in

    def _terms(self, values: Tensor) -> Tensor:
        """As many as the latents can tell apart: all products, all squares, or a few sums."""
        count, size = self.rows.shape
        most, x = min(_MOST_TERMS, 0.8 * count - 8), (values - self._mean) / self._spread
        if size * (size + 3) / 2 <= most:
            one, other = torch.triu_indices(size, size, device="cpu")
            terms = torch.cat([x, x[:, one] * x[:, other]], 1)
        elif 2 * size <= most:
            terms = torch.cat([x, x.square()], 1)
        else:
            terms = values.square() @ self._groups[0] - self._groups[1]
        return torch.cat([terms, torch.ones_like(x[:, :1])], 1)

    def _errors(self, values: Tensor) -> Tensor:
        return self._terms(values) @ self._equations

    def _find_surface(self, middles: Tensor, errors: Tensor) -> None:
        """The equation that mixtures break most. Where they break others, `holds` refuses them."""
        worst = torch.linalg.svd(errors, full_matrices=False).Vh[:1].T
        equation, kept = self._equations @ worst, []
        centres = (torch.zeros_like(self._mean), self._mean)
        for centre in centres:
            self._surface = centre, equation
            kept.append(int(self.holds(self.placed(middles)).sum()))
        self._surface = centres[kept[1] > 2 * kept[0]], equation
        misses = (self._terms(self.rows) @ equation).abs().max()
        self.noise = float(misses / (errors @ worst).abs().median()) + self._unit


def _gaps(columns: Tensor) -> Tensor:
    """Before each sorted value and after the last: a step far longer than those around it."""
    places = torch.arange(columns.shape[1] - 1, device="cpu")
    reach = max(_NEIGHBOURS, len(places) // 32)
    starts = (places - reach).clamp(0, max(0, len(places) - 2 * reach - 1))
    around = columns[:, (starts + 2 * reach + 1).clamp(max=len(places))] - columns[:, starts]
    is_inner = (places >= 3) & (places < len(places) - 3)  # A tail thins out.
    return torch.nn.functional.pad((columns.diff() > 0.7 * around) & is_inner, (1, 1))


def _groups(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Weights of the squares, and their mean sums: the first, last, all, and steadiest prefix."""
    squares, places = rows.square(), torch.arange(rows.shape[1], device="cpu")
    steadiness = (squares.cumsum(1).var(0) / squares.var(0).cumsum(0)).nan_to_num(1)
    steadiness[-1] = torch.inf
    groups = [places == 0, places == places[-1], places >= 0, places <= steadiness.argmin()]
    weights = torch.stack(groups, 1).double()
    weights /= (squares.var(0) @ weights + 1e-12 * (squares.mean(0) @ weights) ** 2 + 1e-300).sqrt()
    return weights, squares.mean(0) @ weights


def _is_thin_and_bent(rows: Tensor, middles: Tensor) -> bool:
    """Like a spiral: of few dimensions near each point, and with nothing between far ones."""
    near = torch.cdist(rows, rows).topk(_NEIGHBOURS + 1, largest=False).values
    is_thin = (near[:, 1] / near[:, -1]).nanmedian() < 0.7
    between = torch.cdist(middles, rows).amin(1)
    return bool(is_thin and between.quantile(0.9) > near[:, 1].quantile(0.9))
