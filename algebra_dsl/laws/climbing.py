"""Values that come closest to breaking an inequality, where random ones stay far from it.

In many dimensions, random points are all about equally far apart and point every way, so they
keep the triangle inequality for a squared distance, and any bound on a slope. The values here are
mixtures of given ones, which keeps them probabilities, positive or within a ball if those are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.assignments import Values
from algebra_dsl.laws.claim import Sides
from algebra_dsl.laws.domains import Domain

_ROWS, _STEPS, _MOST_ENTRIES = 64, 32, 2**20
_REACHES = 4
_PACE = 0.4
_MARGIN = 0.01
"""Of the usual gap between the sides. Less may be due to an epsilon under a root."""


class Climb:
    """Only the variables with a domain move."""

    def __init__(
        self,
        sides: Callable[[Values], Sides],
        starts: Values,
        domains: Mapping[str, Domain],
        rng: torch.Generator,
    ) -> None:
        self._sides, self._domains, self._rng = sides, domains, rng
        self._rows = torch.arange(_ROWS, device="cpu")
        self._starts = {
            name: each.detach()[self._rows % len(each)] for name, each in starts.items()
        }
        size = max(each.rows.shape[1] for each in domains.values())
        self._reach = _reaches(size)[self._rows % _REACHES, None]
        self._anchors = {each: self._some(each) for each in domains.values()}

    def batches(self) -> Iterator[tuple[Values, Tensor]]:
        """Values, and `[rows, comparisons]` the excess that does not count."""
        corners = {name: self._some(domain) for name, domain in self._domains.items()}
        if (slack := self._slack(corners)) is None:
            return
        for name, domain in self._domains.items():  # One between two others needs no gradient.
            peers = [corners[x] for x in corners if x != name and self._domains[x] is domain]
            if len(peers) > 1:
                yield self._inside({**corners, name: peers[0].lerp(peers[-1], 0.5)}, slack)
        # A mixture weighs each latent by the softmax of how far it lies along a direction.
        scores = {each: _scores(each.rows) for each in self._anchors}
        tilts = {}
        for name, domain in self._domains.items():
            shape = _ROWS, scores[domain].shape[1]
            noise = torch.randn(shape, generator=self._rng, dtype=torch.float64, device="cpu")
            tilts[name] = _PACE * noise / shape[1] ** 0.5

        def mixed(tilts: Values) -> Values:
            return {
                name: (tilts[name] @ scores[domain].T).softmax(1) @ domain.rows
                for name, domain in self._domains.items()
            }

        for step in range(_STEPS):
            if (slopes := self._slopes(mixed, tilts)) is None:
                return
            length = torch.cat(slopes, 1).norm(dim=1, keepdim=True).clamp(min=1e-300)
            for name, slope in zip(tilts, slopes, strict=True):
                tilts[name] = tilts[name] + _PACE * 0.92**step * slope / length
            if step + 1 in (_STEPS // 2, _STEPS):
                yield self._inside(mixed(tilts), slack)

    def _some(self, domain: Domain) -> Tensor:
        chosen = torch.randint(len(domain.rows), (_ROWS,), generator=self._rng, device="cpu")
        return domain.rows[chosen]

    def _values(self, mixtures: Values) -> Values:
        values = dict(self._starts)
        for name, domain in self._domains.items():
            near, like = self._anchors[domain].lerp(mixtures[name], self._reach), values[name]
            values[name] = domain.placed(near).to(like.dtype).to(like.device).view(like.shape)
        return values

    def _inside(self, mixtures: Values, slack: Tensor) -> tuple[Values, Tensor]:
        values = self._values(mixtures)
        inside = [
            domain.holds(values[name].reshape(_ROWS, -1).cpu().double())
            for name, domain in self._domains.items()
        ]
        rows = torch.stack(inside).all(0).nonzero().flatten()
        return {name: each[rows] for name, each in values.items()}, slack[rows]

    @torch.no_grad()
    def _slack(self, corners: Values) -> Tensor | None:
        """An error off a surface reaches an angle as its root."""
        noise = max(each.noise for each in self._domains.values())
        with suppress(AlgebraError):
            near = self._sides(self._values(corners))
            gaps = [_typical(u * 1.0 - v * 1.0, _REACHES) for u, v in near]
            sizes = [_typical(u.maximum(v) * 1.0, 1) for u, v in self._sides(self._starts)]
            return _MARGIN * torch.stack(gaps, 1) + 2 * noise**0.5 * torch.stack(sizes, 1)
        return None  # The functions refuse mixtures.

    def _slopes(self, mixed: Callable[[Values], Values], tilts: Values) -> list[Tensor] | None:
        """Of the excess relative to the sides, since shrinking both to a tie gets nowhere."""
        with torch.enable_grad(), suppress(AlgebraError, RuntimeError):
            free = {name: each.clone().requires_grad_() for name, each in tilts.items()}
            excesses = []
            for pair in self._sides(self._values(mixed(free))):
                u, v = (side.reshape(_ROWS, -1).cpu().double() for side in pair)
                floor = _typical(u - v, _REACHES)[:, None] / 10
                excesses.append((u - v) / (u.abs() + v.abs() + floor))
            # Each row takes its own entry, so that one which is always tight hides no others.
            entries = torch.cat(excesses, 1)
            count = entries.shape[1]
            own = (self._rows * max(1, count // _ROWS) + self._rows // max(count, 4)) % count
            total = entries[self._rows, own].sum()
            slopes = torch.autograd.grad(total, [*free.values()], materialize_grads=True)
            return [each.nan_to_num(0, 0, 0) for each in slopes]
        return None  # The functions have no gradients.


def along_axes(starts: Values, low: str, high: str, domain: Domain, rng: torch.Generator) -> Values:
    """`low <= high` with one entry apart, each in turn, so that the others hide no dip."""
    like, (count, size) = starts[low], domain.rows.shape
    wanted = _REACHES * max(size, 4 * _ROWS)
    rows = torch.arange(min(wanted, _MOST_ENTRIES // size + 1), device="cpu")
    axes = torch.randperm(size, generator=rng, device="cpu")[rows % size]
    one, other = domain.rows[torch.randint(count, (2, len(rows)), generator=rng, device="cpu")]
    reach = _reaches(1)[rows // size % _REACHES]
    moved = one.index_put((rows, axes), one[rows, axes].lerp(other[rows, axes], reach))
    kept = domain.holds(moved).nonzero().flatten()
    pair = {low: one.minimum(moved)[kept], high: one.maximum(moved)[kept]}
    return {name: each[kept % len(each)] for name, each in starts.items()} | {
        name: each.to(like.dtype).to(like.device).view(len(kept), *like.shape[1:])
        for name, each in pair.items()
    }


def _reaches(size: int) -> Tensor:
    """How far a row's values go from the latent that they start at: all the way, down to little.

    Mixing shortens, and with many entries the lengths of the latents leave little room for that.
    """
    least = min(1 / 64, 0.2 / size**0.5)
    return least ** torch.linspace(0, 1, _REACHES, dtype=torch.float64, device="cpu")


def _scores(rows: Tensor) -> Tensor:
    """Coordinates in which a mixture moves about equally fast in every direction."""
    points, spreads, _ = torch.linalg.svd(rows - rows.mean(0), full_matrices=False)
    spreads = spreads / spreads.square().mean().sqrt()
    return points * len(rows) ** 0.5 * spreads / (spreads.square() + 0.05)


def _typical(values: Tensor, kinds: int) -> Tensor:
    """For each row, the median size among every `kinds`-th."""
    sizes = values.detach().reshape(_ROWS // kinds, kinds, -1).abs().amax(2).cpu().double()
    return sizes.nanmedian(0).values.nan_to_num(0, 0).repeat(_ROWS // kinds)
