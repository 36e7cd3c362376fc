"""The learned constants of a model as one vector, which moves among the solutions of the laws."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from algebra_dsl.laws.generators import LearnedConstants

_FREE = 1e-4
"""Along a direction that changes the laws' errors this little, relatively, there are solutions."""


@dataclass(frozen=True)
class Subspace:
    """Matrices act as given on the span of `columns`, and do nothing on the kernel of `rows`."""

    columns: Tensor
    """`[dim, size]`."""
    rows: Tensor
    """`[size, dim]`, with `rows @ columns` the identity."""
    idle: float
    """The multiple of the identity that does nothing: 1, or 0 in a Lie algebra."""

    def restrict(self, matrices: Tensor) -> Tensor:
        return self.rows @ matrices @ self.columns

    def extend(self, matrices: Tensor) -> Tensor:
        rest = torch.eye(len(self.columns), dtype=matrices.dtype) - self.columns @ self.rows
        return self.columns @ matrices @ self.rows + self.idle * rest


class Unknowns:
    """The constants of `parts`, in float64 on the CPU. A lone part may have a `subspace`."""

    def __init__(
        self, parts: list[LearnedConstants], constants: list[Tensor], subspace: Subspace | None
    ) -> None:
        self.parts, self.subspace = parts, subspace
        blocks = constants if subspace is None else [subspace.restrict(*constants)]
        self.shapes = [each.shape for each in blocks]
        self.start = torch.cat([each.flatten() for each in blocks])

    def try_out(self, values: Tensor) -> None:
        for part, constants in zip(self.parts, self._extended(values), strict=True):
            part.try_out(constants)

    def pin(self, values: Tensor) -> None:
        for part, constants in zip(self.parts, self._extended(values), strict=True):
            part.pin(constants)

    def project(self, values: Tensor) -> tuple[Tensor, float]:
        """The nearest solution that is found, and the error that it leaves."""
        pairs = zip(self.parts, self._split(values), strict=True)
        found = [part.project(constants) for part, constants in pairs]
        return torch.cat([each.flatten() for each, _ in found]), max(error for _, error in found)

    def tangents(self, values: Tensor) -> Tensor:
        """Orthonormal rows: the directions in which, to first order, the laws stay true."""
        pairs = zip(self.parts, self._split(values), strict=True)
        return torch.block_diag(*(null_rows(part.law_jacobian(each)) for part, each in pairs))

    def _split(self, values: Tensor) -> list[Tensor]:
        parts = values.split([shape.numel() for shape in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def _extended(self, values: Tensor) -> list[Tensor]:
        blocks = self._split(values)
        return blocks if self.subspace is None else [self.subspace.extend(*blocks)]


def null_rows(jacobian: Tensor) -> Tensor:
    jacobian = jacobian.nan_to_num(0, 0, 0)
    squares, directions = torch.linalg.eigh(jacobian.T @ jacobian)
    return directions[:, squares <= _FREE**2 * squares[-1]].T
