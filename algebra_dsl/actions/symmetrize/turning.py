"""Turn vectors and tensors to their own axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Group
from algebra_dsl.actions.movers import Matrices, Mover
from algebra_dsl.actions.spaces import OnSpace
from algebra_dsl.actions.symmetrize.centring import Centring
from algebra_dsl.actions.symmetrize.frames import Cloud, Frames, find_frames, ramp
from algebra_dsl.actions.symmetrize.free_axes import FLAT, further_turns, mean_of_rotations
from algebra_dsl.actions.symmetrize.stage import (
    Function,
    Stage,
    copies,
    count_of,
    weighted_sums,
    widened,
)
from algebra_dsl.kernels.dispatch import without_autocast
from algebra_dsl.nn.modes import like
from algebra_dsl.nn.precision import epsilon
from algebra_dsl.nn.trees import tensor_list, with_tensors
from algebra_dsl.representations.spaces.space import Atom, Space, gathered

_LARGEST_TENSOR = 1024
_ROUNDINGS = 4
_SMALLEST_PART = 0.01
"""Points this near the centre of all points are not scaled up any further."""


class Turning(Stage):
    """The weighted mean of h.f(h^-1.x) over frames h that turn along with x."""

    centring: Centring | None = None
    """It is run from here, since the centre says how much of the centred points is rounding."""

    def __init__(self, group: Group, moves: Action, follows: Action) -> None:
        super().__init__(group, moves, follows)
        self._terms = {m: self._read_terms(m) for a in (moves, follows) for m in a.leaves(group)}
        ranks = [
            max(
                (rank for mover in action.leaves(group) for rank, *_ in self._terms[mover]),
                default=0,
            )
            for action in (moves, follows)
        ]
        self._degree = sum(ranks)
        """Of the turns of free axes: enough for the outputs and for their gradients."""

    def __call__(self, function: Function, data: Any) -> Any:
        if self.centring is None:
            return self._in_frames(function, None, data)
        offset = self.centring.centre(data).detach().abs().amax(1)
        return self.centring(partial(self._in_frames, function, offset), data)

    def _in_frames(self, function: Function, offset: Tensor | None, data: Any) -> Any:
        with without_autocast(tensor_list(data)[0]):
            cloud = self._cloud(data, offset)
            frames = find_frames(cloud, self._reflects)
            self._require_axes(cloud, frames)
            free = 1 - ramp(frames.reaches[:, :-1] / cloud.flat[frames.owners, None] ** 2, 1, 4)
            # So few vectors never leave their span. There, the mean over all turns is a projection.
            span = free.shape[1] if cloud.tensors else cloud.vectors.shape[1] - (offset is not None)
            is_spanned = (frames.reaches[:, :span] > cloud.unit).all(1) & (span < free.shape[1])
            free = torch.cat([free[:, :span], free[:, span:] * ~is_spanned[:, None]], 1)
            if free.any():
                turns = further_turns(frames, free, self._degree, cloud.unit)
                function = partial(self._mean, function, turns)
        return self._mean(function, frames, data, (is_spanned, span) if is_spanned.any() else None)

    def _mean(
        self,
        function: Function,
        frames: Frames,
        data: Any,
        spanned: tuple[Tensor, int] | None = None,
    ) -> Any:
        outputs = function(self._turned(self.moves, copies(data, frames.owners), frames.axes))
        outputs = self._turned(self.follows, outputs, frames.axes.mT, spanned)
        return weighted_sums(outputs, frames.owners, frames.weights, count_of(data))

    @cached_property
    def _vector(self) -> np.ndarray:
        """The matrices of the generators on plain vectors, which give all rotations."""
        flows = self.group.continuous
        for mover in self.moves.leaves(self.group):
            for matrices in (atom.matrices() for atom in self._space(mover).atoms):
                if _gives_all_rotations(matrices[:flows], matrices[flows:]):
                    return matrices
        raise self.refusal(
            "frames serve only the rotations, or rotations and reflections, of ordinary vectors",
            "For points, take `ad.actions.rigid_motions` or `rotations`, times `permutations` if "
            "need be. For other Lie groups, use `algebra equivariant(...)` or `ad.law_loss`.",
        )

    @cached_property
    def _reflects(self) -> bool:
        return bool((np.linalg.det(self._vector[self.group.continuous :]) < 0).any())

    def _space(self, mover: Mover) -> Space:
        if isinstance(mover, OnSpace):
            return mover.space
        if not isinstance(mover, Matrices) or mover.matrices.is_complex():
            raise self.refusal(
                "the action is not given by real matrices",
                'Use `ad.actions.rigid_motions`, or a space as in `ad.action("O(3)", "vector")`.',
            )
        atom = Atom("the given matrices", mover.matrices.numpy(), self.group.continuous)
        return gathered([((atom,), np.arange(mover.size))])

    def _read_terms(self, mover: Mover) -> list[tuple[int, bool, Tensor]]:
        """For each tensor in a row: its rank, whether a reflection negates it, and its places."""
        terms = []
        for atoms, places in self._space(mover).terms.items():
            kinds = [self._kind(atom) for atom in atoms]
            if places.shape[1] > _LARGEST_TENSOR:
                raise self.refusal(f"a tensor has more than {_LARGEST_TENSOR:,} entries")
            is_odd = kinds.count("det") % 2 == 1
            terms.append((kinds.count("vector"), is_odd, torch.from_numpy(places)))
        return terms

    def _kind(self, atom: Atom) -> str:
        is_element = np.arange(len(self._vector)) >= self.group.continuous
        kinds = {
            "vector": self._vector,
            "scalar": is_element[:, None, None] * 1.0,
            "det": (is_element * np.linalg.det(self._vector))[:, None, None],
        }
        matrices = atom.matrices()
        for kind, wanted in kinds.items():
            if matrices.shape == wanted.shape and np.allclose(matrices, wanted, atol=1e-6):
                return kind
        raise self.refusal(f"`{atom.name}` is not `vector`, `det` or a tensor product of them")

    def _cloud(self, data: Any, offset: Tensor | None) -> Cloud:
        """Units differ, so each part is scaled to its longest, unless that magnifies rounding."""
        size, parts, coarsest = self._vector.shape[-1], [], 0.0
        points = self.centring.points(self.moves, data) if self.centring else {}
        pieces = zip(self.moves.tensor_movers(self.group, data), tensor_list(data), strict=True)
        for place, (mover, tensor) in enumerate(pieces):
            for rank, is_odd, places in self._terms[mover] if mover and tensor.numel() else ():
                if rank:
                    rows = _rows(mover, tensor)[..., places.to(tensor.device)].flatten(1, -2)
                    rows = rows.where(rows.isfinite().all(2, keepdim=True), 0)
                    parts.append((place in points, rank, is_odd, rows, _longest(rows)))
                    coarsest = max(coarsest, epsilon(torch.result_type(tensor, 1.0)))
        if not parts:
            raise self.refusal("an example has no points")
        unit, zeros = min(coarsest, epsilon(torch.float32)), torch.zeros_like(parts[0][-1])
        noise = zeros if offset is None else _ROUNDINGS * unit * offset
        extent = torch.stack([zeros, *(part[-1] for part in parts if part[0])]).amax(0)
        vectors: list[Tensor] = []
        tensors: list[Tensor] = []
        for is_centred, rank, is_odd, rows, longest in parts:
            is_real = longest > noise * is_centred
            scale = longest.maximum(_SMALLEST_PART * extent * is_centred).where(is_real, 1)
            scaled = (rows / scale[:, None, None] * is_real[:, None, None]).unflatten(
                2, [size] * rank
            )
            (vectors if rank == 1 and not is_odd else tensors).append(scaled)
        flat = (noise / extent.detach()).where(extent > noise, 0)
        flat = flat.clamp(min=max(FLAT, _ROUNDINGS * coarsest))
        return Cloud(
            torch.cat(vectors or [zeros.view(-1, 1, 1).expand(-1, 1, size)], 1), tensors, flat, unit
        )

    @torch.no_grad()
    def _require_axes(self, cloud: Cloud, frames: Frames) -> None:
        """Where the frames find nothing that stands out, the tensors must have nothing."""
        size = frames.axes.shape[-1]
        for tensor, fixed in product(cloud.tensors, range(size - 1)):
            if (reach := frames.reaches[:, fixed].sqrt()).min() < FLAT:
                rank = tensor.ndim - 2
                values = _turn(tensor[frames.owners].flatten(2), frames.axes, rank)
                mean = like(torch.from_numpy(mean_of_rotations(size, fixed, rank)), values)
                if (
                    (values - values @ mean).abs().amax((1, 2)) > 1000 * (reach + cloud.unit)
                ).any():
                    raise self.refusal(
                        f"a tensor of rank {rank} is so symmetric that it has no principal axes",
                        "Add a vector that fixes its orientation to the inputs.",
                    )

    def _turned(
        self, action: Action, data: Any, matrices: Tensor, spanned: tuple[Tensor, int] | None = None
    ) -> Any:
        """Each example by its own matrix. Those that are `spanned` by some axes are first averaged
        over all turns of the others."""
        moved, size = tensor_list(data), matrices.shape[-1]
        for place, mover in enumerate(action.tensor_movers(self.group, data)):
            if not isinstance(mover, Matrices):
                continue
            rows = _rows(mover, moved[place])
            result = rows.clone()
            for rank, is_odd, places in (term for term in self._terms[mover] if any(term[:2])):
                places = places.to(rows.device)
                values = rows[..., places].flatten(1, -2)
                with without_autocast(rows):
                    if spanned and rank:
                        mean = like(
                            torch.from_numpy(mean_of_rotations(size, spanned[1], rank)), values
                        )
                        values = (values @ mean).where(spanned[0][:, None, None], values)
                    values = _turn(values, matrices, rank)
                if is_odd:
                    values = values * torch.linalg.det(matrices.detach()).sign()[:, None, None]
                result[..., places] = values.view(*rows.shape[:-1], *places.shape)
            dtype = torch.result_type(moved[place], 1.0)
            moved[place] = result.movedim(-1, mover.axis).to(dtype).contiguous()
        return with_tensors(data, moved)


def _rows(mover: Mover | None, tensor: Tensor) -> Tensor:
    assert isinstance(mover, Matrices)
    mover.require_fit(tensor)
    return widened(tensor).movedim(mover.axis, -1)


def _longest(rows: Tensor) -> Tensor:
    """`[batch]`, with no overflow or underflow, and with a gradient at zero too."""
    peak = rows.detach().abs().amax((1, 2))
    squares = (rows / peak.where(peak > 0, 1)[:, None, None]).square().sum(2).amax(1)
    return peak * squares.clamp(min=0.5).sqrt()


def _turn(values: Tensor, matrices: Tensor, rank: int) -> Tensor:
    """Tensors `[frames, count, dimension^rank]`."""
    shape, size = values.shape, matrices.shape[-1]
    for _ in range(rank):
        turned = values.reshape(len(values), -1, size) @ matrices.mT
        values = turned.view(*shape[:2], shape[2] // size, size).mT.reshape(shape)
    return values


def _gives_all_rotations(flows: np.ndarray, discrete: Sequence[np.ndarray] | np.ndarray) -> bool:
    size = flows.shape[-1]
    return (
        size > 1
        and np.allclose(flows, -flows.mT, atol=1e-6)
        and np.linalg.matrix_rank(flows.reshape(-1, size**2), 1e-4) == size * (size - 1) // 2
        and all(np.allclose(each @ each.T, np.eye(size), atol=1e-6) for each in discrete)
    )
