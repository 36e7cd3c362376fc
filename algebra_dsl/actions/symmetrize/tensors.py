"""Read an action of all rotations as Cartesian tensors, which any rotation matrix can then turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Group
from algebra_dsl.actions.movers import MatrixMover, Mover
from algebra_dsl.actions.spaces import OnSpace
from algebra_dsl.actions.symmetrize.stage import refusal, widened
from algebra_dsl.kernels.dispatch import without_autocast
from algebra_dsl.nn.trees import tensor_list, with_tensors
from algebra_dsl.representations.spaces.space import Atom, Space, gathered

_LARGEST_TENSOR = 1024


class TensorType(NamedTuple):
    rank: int
    is_odd: bool
    """Whether a reflection also changes its sign."""


class CartesianTensors:
    """The tensors that one action moves. Values are `[batch, count, dimension^rank]`."""

    def __init__(self, group: Group, action: Action, vector: np.ndarray) -> None:
        self._group, self._action, self._vector = group, action, vector
        self._places = {mover: list(self._read(mover)) for mover in action.leaves(group)}
        ranks = (kind.rank for terms in self._places.values() for kind, _ in terms)
        self.highest_rank = max(ranks, default=0)

    def of(self, data: Any) -> Iterator[tuple[int, TensorType, Tensor]]:
        """Each type in each part of `data`, after the place of that part."""
        for place, mover, rows in self._rows(data):
            for kind, places in self._places[mover]:
                yield place, kind, rows[..., places.to(rows.device)].flatten(1, -2)

    def mapped(self, change: Callable[[Tensor, TensorType], Tensor], data: Any) -> Any:
        parts = tensor_list(data)
        for place, mover, rows in self._rows(data):
            result = rows.clone()
            for kind, places in self._places[mover]:
                values = rows[..., places := places.to(rows.device)]
                with without_autocast(rows):
                    result[..., places] = change(values.flatten(1, -2), kind).view(values.shape)
            dtype = torch.result_type(parts[place], 1.0)
            parts[place] = result.movedim(-1, mover.axis).to(dtype).contiguous()
        return with_tensors(data, parts)

    def _rows(self, data: Any) -> Iterator[tuple[int, MatrixMover, Tensor]]:
        movers = self._action.tensor_movers(self._group, data)
        for place, (mover, part) in enumerate(zip(movers, tensor_list(data), strict=True)):
            if isinstance(mover, MatrixMover) and part.numel():
                mover.require_fit(part)
                yield place, mover, widened(part).movedim(mover.axis, -1)

    def _read(self, mover: Mover) -> Iterator[tuple[TensorType, Tensor]]:
        for atoms, places in _space(self._group, mover).terms.items():
            kinds = [self._kind(atom) for atom in atoms]
            if places.shape[1] > _LARGEST_TENSOR:
                raise refusal(self._group.name, f"a tensor has over {_LARGEST_TENSOR:,} entries")
            if any(kind := TensorType(kinds.count("vector"), kinds.count("det") % 2 == 1)):
                yield kind, torch.from_numpy(places)

    def _kind(self, atom: Atom) -> str:
        is_element = np.arange(len(self._vector)) >= self._group.continuous
        kinds = {
            "vector": self._vector,
            "scalar": is_element[:, None, None] * 1.0,
            "det": (is_element * np.linalg.det(self._vector))[:, None, None],
        }
        matrices = atom.matrices()
        for kind, wanted in kinds.items():
            if matrices.shape == wanted.shape and np.allclose(matrices, wanted, atol=1e-6):
                return kind
        cause = f"`{atom.name}` is not `vector`, `det` or a tensor product of them"
        raise refusal(self._group.name, cause)


def turned(matrices: Tensor, values: Tensor, kind: TensorType) -> Tensor:
    """Each example by its own orthogonal matrix."""
    shape, size = values.shape, matrices.shape[-1]
    for _ in range(kind.rank):
        values = values.reshape(values.shape[0], -1, size) @ matrices.mT
        values = values.view(*shape[:2], shape[2] // size, size).mT.reshape(shape)
    if kind.is_odd:
        return values * handedness(matrices)[:, None, None]
    return values


def handedness(matrices: Tensor) -> Tensor:
    """The determinants of orthogonal matrices. ONNX Runtime has them in float32 alone."""
    return torch.linalg.det(matrices.detach().float()).sign().to(matrices.dtype)


def vector_matrices(group: Group, action: Action) -> np.ndarray:
    """The matrices of the generators on plain vectors, which must give all rotations."""
    for atom in (atom for mover in action.leaves(group) for atom in _space(group, mover).atoms):
        size, (flows, elements) = atom.size, np.split(atom.matrices(), [group.continuous])
        if (
            size > 1
            and np.allclose(flows, -flows.mT, atol=1e-6)
            and np.linalg.matrix_rank(flows.reshape(-1, size**2), 1e-4) == size * (size - 1) // 2
            and np.allclose(elements @ elements.mT, np.eye(size), atol=1e-6)
        ):
            return atom.matrices()
    raise refusal(
        group.name,
        "frames serve only the rotations, or rotations and reflections, of ordinary vectors",
        "For points, take `ad.actions.rigid_motions` or `rotations`, times `permutations` if "
        "need be. For other Lie groups, use `algebra equivariant(...)` or `ad.law_loss`.",
    )


def _space(group: Group, mover: Mover) -> Space:
    if isinstance(mover, OnSpace):
        return mover.space
    if not isinstance(mover, MatrixMover) or mover.matrices.is_complex():
        raise refusal(
            group.name,
            "the action is not given by real matrices",
            'Use `ad.actions.rigid_motions`, or a space as in `ad.action("O(3)", "vector")`.',
        )
    atom = Atom("the given matrices", mover.matrices.numpy(), group.continuous)
    return gathered([((atom,), np.arange(mover.size))])
