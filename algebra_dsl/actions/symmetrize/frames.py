"""Weighted frames: orthonormal axes that turn along with a cloud of vectors.

Axes are chosen one at a time, from what the earlier ones leave of the vectors. Where one direction
has clearly the most variance, both of its signs are taken (Puny et al., frame averaging). Where
none has, as in a square, the directions of the outermost vectors are. Where nothing is left, the
other axes are free. The weights pass smoothly between these cases, so rounding cannot tip a choice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from algebra_dsl.actions.symmetrize.stage import MOST_COPIES, refusal

_FLAT = 1e-3
"""Vectors that stand out by less than this share of the longest lie in the axes found so far."""
_SQUARINGS = 8
_CLEAR = (0.6, 0.8)
"""Of the purity of covariance^256: the two largest variances differ by 0.4% to 0.8%."""


class Frames(NamedTuple):
    owners: Tensor
    """`[frames]`: the example of each."""
    weights: Tensor
    """`[frames]`: those of an example add up to 1."""
    axes: Tensor
    """`[frames, axes, dimension]`."""
    fixed: Tensor
    """`[frames]`: how many axes, counted from the first, the vectors determine."""


def find_frames(vectors: Tensor, reflects: bool) -> Frames:
    """For `[batch, count, dimension]`, the longest of length 1. Right-handed unless `reflects`."""
    count, _, size = vectors.shape
    owners = torch.arange(count, device=vectors.device)
    is_finite = vectors.isfinite().all(2).all(1)
    vectors = vectors.where(is_finite[:, None, None], 0)  # The module gets to see the NaN.
    frames = Frames(owners, vectors.new_ones(count), vectors.new_zeros(count, 0, size), owners * 0)
    for _ in range(size - 1):
        frames = _extended(frames, vectors)
        if frames.owners.bincount().max() * (1 + reflects) > MOST_COPIES:
            raise refusal("rotations", f"an example needs more than {MOST_COPIES:,} frames")
    last = _longest_row(_complement(frames.axes))
    handedness = torch.linalg.det(torch.cat([frames.axes, last[:, None]], 1).detach()).sign()
    every, signs = torch.arange(len(last), device=last.device), (1, -1) if reflects else (1,)
    branches = [(every, 1 / len(signs), sign * handedness[:, None] * last, 0) for sign in signs]
    return _branched(frames, branches)


def _extended(frames: Frames, vectors: Tensor) -> Frames:
    """With one more axis, in each of the ways to choose it."""
    complement = _complement(frames.axes)
    rest = vectors[frames.owners] @ complement
    reach = rest.square().sum(2).amax(1)
    stands_out = _ramp(reach, _FLAT**2, 4 * _FLAT**2) * (frames.fixed == frames.axes.shape[1])
    flat, live = (stands_out < 1).nonzero()[:, 0], (stands_out > 0).nonzero()[:, 0]
    branches = [(flat, 1 - stands_out[flat], _longest_row(complement[flat]), 0)]
    rest, stands_out = rest[live] * reach[live, None, None].rsqrt(), stands_out[live]

    power = _squared(rest.mT @ rest, _SQUARINGS)
    is_clear = _ramp(power.square().sum((1, 2)), *_CLEAR)
    clear, tied = (is_clear > 0).nonzero()[:, 0], (is_clear < 1).nonzero()[:, 0]
    principal = _longest_row(_squared(power[clear], _SQUARINGS))
    for sign in (1, -1):
        branches.append((live[clear], (stands_out * is_clear)[clear] / 2, sign * principal, 1))

    shares = _outermost(rest[tied])
    row, item = (shares > 0).nonzero().unbind(1)
    weights = (stands_out * (1 - is_clear))[tied[row]] * shares[row, item]
    branches.append((live[tied[row]], weights, _unit(rest[tied[row], item]), 1))
    return _branched(frames, branches)


def _branched(
    frames: Frames, branches: Sequence[tuple[Tensor, Tensor | float, Tensor, int]]
) -> Frames:
    """A branch is which frames, their shares, their next axes, and 1 if those are determined."""
    grown = [
        Frames(
            frames.owners[chosen],
            frames.weights[chosen] * shares,
            torch.cat([frames.axes[chosen], axes[:, None]], 1),
            frames.fixed[chosen] + is_fixed,
        )
        for chosen, shares, axes, is_fixed in branches
    ]
    return Frames(*map(torch.cat, zip(*grown, strict=True)))


def _outermost(vectors: Tensor) -> Tensor:
    """Shares `[clouds, count]`. The skew of a cloud tells apart points on a sphere."""
    lengths = vectors.square().sum(2, keepdim=True)
    scores = (lengths + vectors @ (lengths * vectors).mean(1, keepdim=True).mT / 2)[..., 0]
    width = min(0.2, 4 / scores.shape[1])  # A wide one is smooth, and a narrow one takes few.
    shares = _ramp(scores - scores.amax(1, keepdim=True), -width, 0)
    return shares / shares.sum(1, keepdim=True)


def _squared(matrices: Tensor, times: int) -> Tensor:
    """With trace 1. Unlike `eigh`, this has gradients where the smaller eigenvalues are equal."""
    for _ in range(times):
        matrices = matrices @ matrices
        matrices = matrices / matrices.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
    return matrices


def _complement(axes: Tensor) -> Tensor:
    return torch.eye(axes.shape[2], dtype=axes.dtype, device=axes.device) - axes.mT @ axes


def _longest_row(projections: Tensor) -> Tensor:
    """A unit vector in the range of each."""
    rows = projections.diagonal(dim1=1, dim2=2).argmax(1)
    return _unit(projections[torch.arange(len(rows), device=rows.device), rows])


def _unit(vectors: Tensor) -> Tensor:
    return vectors * vectors.square().sum(1, keepdim=True).rsqrt()


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    """0 up to `low`, 1 from `high`, and level at both ends."""
    share = ((values - low) / (high - low)).clamp(0, 1)
    return share * share * (3 - 2 * share)
