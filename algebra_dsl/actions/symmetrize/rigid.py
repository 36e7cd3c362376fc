"""Put points in a standard position: centre them, and turn them to their own axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.movers import Matrices, Mover, Translations
from algebra_dsl.actions.spaces import OnSpace
from algebra_dsl.actions.symmetrize.frames import Frames, find_frames
from algebra_dsl.actions.symmetrize.stage import Function, Stage, copies, count_of, weighted_sums
from algebra_dsl.kernels.dispatch import without_autocast
from algebra_dsl.nn.trees import tensor_list, with_tensors
from algebra_dsl.representations.spaces.space import Atom, Space, gathered, tensor_matrices

_LARGEST_TENSOR = 1024
_CENTRING_ROUNDING = 8


class Centring(Stage):
    """Subtracts the mean of the points, and adds it to outputs that are points."""

    def __call__(self, function: Function, data: Any) -> Any:
        points = [each for _, each in self._moving(self.moves, data) if each.numel()]
        if not points:
            raise self.refusal("an example has no points")
        cloud = torch.cat([each.reshape(len(each), -1, each.shape[-1]) for each in points], 1)
        cloud = cloud.to(_widest(cloud))
        centre = cloud.mean(1)
        # What is left of points that coincide is rounding, which must not give them axes.
        unit = torch.finfo(torch.promote_types(points[0].dtype, torch.float32)).eps
        spread = (cloud - centre[:, None]).abs().amax((1, 2))
        is_spread = spread > _CENTRING_ROUNDING * unit * centre.abs().amax(1)
        centred = self._shifted(self.moves, data, -centre, is_spread)
        return self._shifted(self.follows, function(centred), centre, None)

    def _moving(self, action: Action, data: Any) -> list[tuple[Mover, Tensor]]:
        pieces = list(action.pieces(self.group, data))
        for mover, tensor in pieces:
            assert isinstance(mover, Translations)
            mover.require_fit(tensor)
        return pieces

    def _shifted(self, action: Action, data: Any, offset: Tensor, keep: Tensor | None) -> Any:
        self._moving(action, data)
        moved = tensor_list(data)
        for place, mover in enumerate(action.tensor_movers(self.group, data)):
            if mover is not None:
                shape = (len(offset), *[1] * (moved[place].ndim - 2), -1)
                total = moved[place] + offset.view(shape)
                if keep is not None:  # The value is dropped, and the gradient kept.
                    total = torch.where(keep.view(shape), total, total - total.detach())
                moved[place] = total.to(torch.result_type(moved[place], 1.0))
        return with_tensors(data, moved)


class Turning(Stage):
    """The weighted mean of h.f(h^-1.x) over frames h that turn along with x."""

    def prepare(self) -> None:
        """Refuse a group or a space that frames do not serve."""
        for action in (self.moves, self.follows):
            for mover in action.leaves(self.group):
                self._terms(mover)
        terms = (term for mover in self.moves.leaves(self.group) for term in self._terms(mover))
        if not any((rank, is_odd) == (1, False) for rank, is_odd, _ in terms):
            raise self.refusal("no part of the inputs is a plain vector, to take axes from")

    def __call__(self, function: Function, data: Any) -> Any:
        with without_autocast(tensor_list(data)[0]):
            frames = find_frames(self._vectors(data), self._reflects)
            standard = self._turned(self.moves, copies(data, frames.owners), frames, back=False)
        outputs = function(standard)
        with without_autocast(frames.axes):
            outputs = self._turned(self.follows, outputs, frames, back=True)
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

    @cached_property
    def _known_terms(self) -> dict[Mover, list[tuple[int, bool, Tensor]]]:
        return {}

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

    def _terms(self, mover: Mover) -> list[tuple[int, bool, Tensor]]:
        """For each tensor in a row: its rank, whether a reflection negates it, and its places."""
        if mover not in self._known_terms:
            terms = []
            for atoms, places in self._space(mover).terms.items():
                kinds = [self._kind(atom) for atom in atoms]
                if places.shape[1] > _LARGEST_TENSOR:
                    raise self.refusal(f"a tensor has more than {_LARGEST_TENSOR:,} entries")
                is_odd = kinds.count("det") % 2 == 1
                terms.append((kinds.count("vector"), is_odd, torch.from_numpy(places)))
            self._known_terms[mover] = terms
        return self._known_terms[mover]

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

    def _vectors(self, data: Any) -> Tensor:
        """`[batch, vectors, dimension]`. Each part is scaled to its longest, as units differ."""
        found, size = [], self._vector.shape[-1]
        for mover, tensor in self.moves.pieces(self.group, data):
            rows = _rows(mover, tensor)
            for rank, is_odd, places in self._terms(mover):
                if rank == 1 and not is_odd and rows.numel():
                    vectors = rows[..., places.to(rows.device)].reshape(len(rows), -1, size)
                    longest = vectors.square().sum(2, keepdim=True).amax(1, keepdim=True)
                    found.append(vectors * longest.where(longest > 0, 1).rsqrt())
        if not found:
            raise self.refusal("an example has no points")
        return torch.cat(found, 1)

    def _turned(self, action: Action, data: Any, frames: Frames, back: bool) -> Any:
        moved = tensor_list(data)
        for place, mover in enumerate(action.tensor_movers(self.group, data)):
            if mover is None:
                continue
            assert isinstance(mover, Matrices)
            rows = _rows(mover, moved[place])
            result = rows.clone()
            for rank, is_odd, places in self._terms(mover):
                if rank or is_odd:
                    places = places.to(rows.device)
                    values = rows[..., places]
                    flat = values.reshape(len(rows), -1, places.shape[1])
                    result[..., places] = _turn(flat, frames, rank, is_odd, back).view(values.shape)
            dtype = torch.result_type(moved[place], 1.0)
            moved[place] = result.movedim(-1, mover.axis).to(dtype).contiguous()
        return with_tensors(data, moved)


def _rows(mover: Mover, tensor: Tensor) -> Tensor:
    assert isinstance(mover, Matrices)
    mover.require_fit(tensor)
    return tensor.to(_widest(tensor)).movedim(mover.axis, -1)


def _turn(values: Tensor, frames: Frames, rank: int, is_odd: bool, back: bool) -> Tensor:
    """Tensors `[frames, count, dimension^rank]` into each frame's coordinates, or `back`."""
    matrices, size = frames.axes.mT if back else frames.axes, frames.axes.shape[-1]
    shape = values.shape
    values = _without_free_part(values, frames, rank) if back else values
    for _ in range(rank):
        turned = values.reshape(len(values), -1, size) @ matrices.mT
        values = turned.view(*shape[:2], shape[2] // size, size).mT.reshape(shape)
    if is_odd:
        values = values * torch.linalg.det(matrices.detach()).sign()[:, None, None]
    return values if back else _without_free_part(values, frames, rank)


def _without_free_part(values: Tensor, frames: Frames, rank: int) -> Tensor:
    """The mean over all rotations of the axes that the points leave free, as those on a line do."""
    size = frames.axes.shape[-1]
    for fixed in frames.fixed[frames.fixed < size - 1].unique().tolist() if rank else ():
        mean = _mean_of_rotations(size, fixed, rank).to(values.dtype).to(values.device)
        values = torch.where((frames.fixed == fixed)[:, None, None], values @ mean, values)
    return values


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _mean_of_rotations(size: int, fixed: int, rank: int) -> Tensor:
    """The projection onto the tensors that the rotations of axes `fixed` and up leave alone."""
    unit = np.eye(size)
    planes = [np.outer(unit[i], unit[j]) for i, j in combinations(range(fixed, size), 2)]
    turns = np.array([plane - plane.T for plane in planes])
    flows = tensor_matrices([turns] * rank, len(turns), len(turns))
    speeds, basis = np.linalg.eigh((flows.mT @ flows).sum(0))
    still = basis[:, speeds < 0.5]  # The squared speeds are whole numbers.
    return torch.from_numpy(still @ still.T)


def _gives_all_rotations(flows: np.ndarray, discrete: Sequence[np.ndarray] | np.ndarray) -> bool:
    size = flows.shape[-1]
    return (
        size > 1
        and np.allclose(flows, -flows.mT, atol=1e-6)
        and np.linalg.matrix_rank(flows.reshape(-1, size**2), 1e-4) == size * (size - 1) // 2
        and all(np.allclose(each @ each.T, np.eye(size), atol=1e-6) for each in discrete)
    )


def _widest(values: Tensor) -> torch.dtype:
    return torch.float32 if values.is_mps else torch.float64
