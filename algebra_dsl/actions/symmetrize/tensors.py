"""Read an action of all rotations as Cartesian tensors, which any rotation matrix can then turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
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
from algebra_dsl.nn.modes import like
from algebra_dsl.nn.trees import tensor_list, with_tensors
from algebra_dsl.representations.natural import natural_matrices
from algebra_dsl.representations.spaces.constraint import solve_constraint
from algebra_dsl.representations.spaces.space import Atom, Space, gathered, tensor_matrices

_LARGEST_TENSOR = 1024


class TensorType(NamedTuple):
    rank: int
    is_odd: bool
    """Whether a reflection also changes its sign."""


class _Term(NamedTuple):
    kind: TensorType
    places: Tensor
    """`[copies, size]`, in a row."""
    basis: Tensor | None
    """`[size, dimension^rank]`: each coordinate as a tensor, unless it is an entry of one."""

    def tensors(self, rows: Tensor) -> Tensor:
        values = rows[..., self.places.to(rows.device)]
        return values if self.basis is None else values @ like(self.basis, rows)


class CartesianTensors:
    """The tensors that one action moves. Values are `[batch, count, dimension^rank]`."""

    def __init__(self, group: Group, action: Action, vector: np.ndarray) -> None:
        self._group, self._action, self._vector = group, action, vector
        self._terms = {mover: list(self._read(mover)) for mover in action.leaves(group)}
        ranks = (term.kind.rank for terms in self._terms.values() for term in terms)
        self.highest_rank = max(ranks, default=0)

    def of(self, data: Any) -> Iterator[tuple[int, TensorType, Tensor]]:
        """Each type in each part of `data`, after the place of that part."""
        for place, mover, rows in self._rows(data):
            for term in self._terms[mover]:
                yield place, term.kind, term.tensors(rows).flatten(1, -2)

    def mapped(self, change: Callable[[Tensor, TensorType], Tensor], data: Any) -> Any:
        parts = tensor_list(data)
        for place, mover, rows in self._rows(data):
            result = rows.clone()
            for term in self._terms[mover]:
                with without_autocast(rows):
                    values = term.tensors(rows)
                    values = change(values.flatten(1, -2), term.kind).view(values.shape)
                    values = values if term.basis is None else values @ like(term.basis, rows).mT
                result[..., term.places.to(rows.device)] = values
            result = result.movedim(-1, mover.axis).to(torch.result_type(parts[place], 1.0))
            parts[place] = result.contiguous().view(parts[place].shape)
        return with_tensors(data, parts)

    def _rows(self, data: Any) -> Iterator[tuple[int, MatrixMover, Tensor]]:
        movers = self._action.tensor_movers(self._group, data)
        for place, (mover, part) in enumerate(zip(movers, tensor_list(data), strict=True)):
            if isinstance(mover, MatrixMover) and part.numel():
                mover.require_fit(flat := mover.flattened(part))
                yield place, mover, widened(flat).movedim(mover.axis, -1)

    def _read(self, mover: Mover) -> Iterator[_Term]:
        for atoms, places in _space(self._group, mover).terms.items():
            found = [self._embedding(atom) for atom in atoms]
            rank, odd = (sum(kind[field] for kind, _ in found) for field in range(2))
            self._require_small(rank)
            basis = reduce(np.kron, [np.eye(1), *(each for _, each in found)])
            is_plain = np.array_equal(basis, np.eye(len(basis)))
            if any(kind := TensorType(rank, odd % 2 == 1)):
                yield _Term(kind, torch.tensor(places), None if is_plain else torch.tensor(basis))

    def _embedding(self, atom: Atom) -> tuple[TensorType, np.ndarray]:
        """Its coordinates as orthonormal tensors. Harmonics are the symmetric traceless ones."""
        vector, flows, matrices = self._vector, self._group.continuous, atom.matrices()
        signs = np.where(np.arange(len(vector)) < flows, 1, np.linalg.det(vector))[:, None, None]
        size, is_space = vector.shape[-1], vector.shape[-1] == 3
        rank = atom.size // 2 if is_space else int(atom.size == size)
        self._require_small(rank)
        tensors = tensor_matrices([vector] * rank, len(vector), flows)
        for is_odd in (False, True):
            wanted, kind = tensors * signs**is_odd, TensorType(rank, is_odd)
            if matrices.shape == wanted.shape and np.allclose(matrices, wanted, atol=1e-6):
                return kind, np.eye(atom.size)
            if is_space and rank:
                # The harmonics of a rank are those of its tensors that turn fastest.
                basis = np.linalg.eigh((wanted[:flows].mT @ wanted[:flows]).sum(0))[1]
                basis = basis[:, -atom.size :]
                for found in solve_constraint(matrices, basis.T @ wanted @ basis):
                    change = found * atom.size**0.5
                    if np.allclose(change.T @ change, np.eye(atom.size), atol=1e-9):
                        return kind, (basis @ change).T
        cause = f"`{atom.name}` is not `vector`, `det`, a spherical harmonic or a product of them"
        raise refusal(self._group.name, cause)

    def _require_small(self, rank: int) -> None:
        if self._vector.shape[-1] ** rank > _LARGEST_TENSOR:
            cause = f"a tensor of rank or degree {rank} has over {_LARGEST_TENSOR:,} entries"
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
    atoms = [atom for mover in action.leaves(group) for atom in _space(group, mover).atoms]
    natural = group.theory and atoms and natural_matrices(group.theory)
    for atom in [*atoms, natural] if natural else atoms:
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
