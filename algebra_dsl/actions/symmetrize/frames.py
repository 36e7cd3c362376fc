"""Weighted frames: orthonormal axes that turn along with a cloud of vectors and tensors.

Axes are chosen one at a time, from what the earlier ones leave of the cloud. Where one direction
has clearly the most variance, both of its signs are taken (Puny et al., frame averaging). Where
none has, as in a square, the directions of the outermost vectors are. The weights pass smoothly
between these cases, so rounding cannot tip a choice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from algebra_dsl.actions.symmetrize.stage import require_few_copies
from algebra_dsl.actions.symmetrize.tensors import handedness
from algebra_dsl.kernels.exportable import is_exporting, places_of

_SQUARINGS = 8
_CLEAR = (0.6, 0.8)
"""Of the purity of covariance^256: the two largest variances differ by 0.4% to 0.8%."""
_NOISE = 16
_STANDS_OUT = (4, 400)


class Cloud(NamedTuple):
    """What moves in each example. Nothing in it is longer than 1."""

    vectors: Tensor
    """`[batch, count, dimension]`."""
    tensors: list[Tensor]
    """`[batch, count, dimension, ...]` each. A reflection may change their signs."""
    flat: Tensor
    """`[batch]`: what stands out from some axes by less than this gives no reliable direction."""
    unit: float
    """The relative rounding of the entries."""


class Frames(NamedTuple):
    owners: Tensor
    """`[frames]`: the example of each."""
    weights: Tensor
    """`[frames]`: those of an example add up to 1."""
    axes: Tensor
    """`[frames, axes, dimension]`."""
    reaches: Tensor
    """`[frames, axes]`: the square of how far the cloud stands out from the axes before each."""


def find_frames(cloud: Cloud, reflects: bool) -> Frames:
    """They are right-handed unless `reflects`."""
    count, _, size = cloud.vectors.shape
    owners, none = torch.arange(count, device=cloud.flat.device), cloud.vectors[:, :0]
    frames = Frames(owners, torch.ones_like(cloud.flat), none, none[..., 0])
    for _ in range(size - 1):
        frames = _extended(frames, cloud)
        require_few_frames(frames.owners)
    last = _longest_row(_complement(frames.axes))
    hands = handedness(torch.cat([frames.axes, last[:, None]], 1))
    every, signs = torch.arange(last.shape[0], device=last.device), (1, -1) if reflects else (1,)
    branches = [(every, 1 / len(signs), sign * hands[:, None] * last) for sign in signs]
    frames = _branched(frames, torch.zeros_like(frames.weights), branches)
    require_few_frames(frames.owners)
    return frames


def require_few_frames(owners: Tensor) -> None:
    if not is_exporting():
        require_few_copies(int(owners.bincount().max()), "rotations")
    elif torch.compiler.is_exporting():  # The number of frames stays open in the graph.
        torch._check(owners.shape[0] > 0)


def _extended(frames: Frames, cloud: Cloud) -> Frames:
    """With one more axis, in each of the ways to choose it."""
    complement = _complement(frames.axes)
    rest = _remainder(frames, cloud, complement)
    reach = _reach(rest)
    is_live = torch.cat([frames.reaches, reach[:, None]], 1).amin(1) > (_NOISE * cloud.unit) ** 2
    dead, live = places_of(~is_live)[0], places_of(is_live)[0]
    branches: list[_Branch] = [(dead, 1, _longest_row(complement[dead]))]
    # The direction of a tiny remainder has a huge gradient, which would only magnify rounding.
    rest = rest.where((reach > cloud.unit)[:, None, None], rest.detach())[live]
    rest = rest * _reach(rest).rsqrt()[:, None, None]

    principal, is_clear = _principal(rest.mT @ rest)
    clear, tied = places_of(is_clear > 0)[0], places_of(is_clear < 1)[0]
    branches += [(live[clear], is_clear[clear] / 2, sign * principal[clear]) for sign in (1, -1)]
    shares = _outermost(rest[tied])
    row, item = places_of(shares > 0)
    weights = (1 - is_clear)[tied[row]] * shares[row, item]
    branches.append((live[tied[row]], weights, rest[tied[row], item]))
    return _branched(frames, reach * is_live, branches)


_Branch = tuple[Tensor, Tensor | float, Tensor]
"""Which frames, their shares, and their next axes."""


def _branched(frames: Frames, reach: Tensor, branches: Sequence[_Branch]) -> Frames:
    grown = []
    for chosen, shares, directions in branches:
        owners, weights, axes, reaches = (each[chosen] for each in frames)
        axis = _unit((directions[:, None] @ _complement(axes))[:, 0])
        axes = torch.cat([axes, axis[:, None]], 1)
        grown.append((owners, weights * shares, axes, torch.cat([reaches, reach[chosen, None]], 1)))
    return Frames(*map(torch.cat, zip(*grown, strict=True)))


def _remainder(frames: Frames, cloud: Cloud, complement: Tensor) -> Tensor:
    """What the axes leave of the vectors. Where that is little, the tensors add directions."""
    rest, flat = cloud.vectors[frames.owners] @ complement, cloud.flat[frames.owners]
    need = 1 - ramp(_reach(rest) / flat**2, *_STANDS_OUT)[:, None, None]
    for tensor in cloud.tensors if is_exporting() or need.any() else ():
        added = need * _directions(tensor[frames.owners], frames.axes, complement)
        rest = torch.cat([rest, added, -added], 1)
    return rest


def _directions(tensors: Tensor, axes: Tensor, complement: Tensor) -> Tensor:
    """Vectors across the `axes` that turn along with the tensors, up to their signs."""
    indices, size = range(2, tensors.ndim), axes.shape[2]
    free = tensors
    for _ in indices:
        free = (free.flatten(1, -2) @ complement).view(free.shape).movedim(-1, 2)
    if len(indices) == 1:
        return free
    forms = [(free + free.mT) / 2] if len(indices) == 2 else []
    free = (free - free.mT) / 2 if forms else free
    for index in indices:
        rows = free.movedim(index, 2).flatten(3)
        forms.append(rows @ rows.mT / _length(rows)[..., None, None])
    form, across = torch.cat(forms, 1), complement[:, None]
    form = form - across * _trace(form) / (size - axes.shape[1])
    length, found = _length(form)[..., None, None], []
    for sign, share in ((1, 1), (-1, 1 / 2)):  # The largest eigenvalue, and the smallest.
        axis, is_clear = _principal((sign * form / length + across).flatten(0, 1))
        found.append(share * length[..., 0] * (axis * is_clear[:, None]).view(form.shape[:3]))
    for index in indices if axes.shape[1] else ():
        along = torch.einsum("fc...i,fai->fca...", tensors.movedim(index, -1), axes)
        found.append(_directions(along.flatten(1, 2), axes, complement))
    return torch.cat(found, 1)


def _principal(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The top eigenvectors, and from 0 to 1 how clearly each stands apart."""
    power = _squared(matrices)
    return _longest_row(_squared(power)), ramp(power.square().sum((1, 2)), *_CLEAR)


def _outermost(vectors: Tensor) -> Tensor:
    """Shares `[clouds, count]`. The skew of a cloud tells apart points on a sphere."""
    lengths = vectors.square().sum(2, keepdim=True)
    scores = (lengths + vectors @ (lengths * vectors).mean(1, keepdim=True).mT / 2)[..., 0]
    width = min(0.2, 4 / scores.shape[1])  # A wide one is smooth, and a narrow one takes few.
    shares = ramp(scores - scores.amax(1, keepdim=True), -width, 0)
    return shares / shares.sum(1, keepdim=True)


def _squared(matrices: Tensor) -> Tensor:
    """With trace 1. Unlike `eigh`, this has gradients where the smaller eigenvalues are equal."""
    for _ in range(_SQUARINGS):
        matrices = matrices @ matrices
        matrices = matrices / _trace(matrices)
    return matrices


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None]


def _length(matrices: Tensor) -> Tensor:
    """Never quite 0, so that it can be divided by. ONNX's optimizer would drop a tiny summand."""
    return matrices.square().sum((-2, -1)).clamp(min=torch.finfo(matrices.dtype).eps ** 2).sqrt()


def _reach(vectors: Tensor) -> Tensor:
    return vectors.square().sum(2).amax(1)


def _complement(axes: Tensor) -> Tensor:
    return torch.eye(axes.shape[2], dtype=axes.dtype, device=axes.device) - axes.mT @ axes


def _longest_row(projections: Tensor) -> Tensor:
    """A unit vector in the range of each."""
    rows = projections.diagonal(dim1=1, dim2=2).argmax(1)[:, None, None]
    return _unit(projections.gather(1, rows.expand(-1, 1, projections.shape[2]))[:, 0])


def _unit(vectors: Tensor) -> Tensor:
    return vectors * vectors.square().sum(1, keepdim=True).rsqrt()


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    """0 up to `low`, 1 from `high`, and level at both ends."""
    share = ((values - low) / (high - low)).clamp(0, 1)
    return share * share * (3 - 2 * share)
