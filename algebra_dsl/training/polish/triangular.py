"""Round generators whose eigenvalues are all nearly 1 to triangular ones, where they are exactly 1.

Counts, translations and shears grow as polynomials in the length of a word. Eigenvalues that noise
has moved by a hundredth fit short words as well, and then grow or turn on long ones.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor

from algebra_dsl.laws.generators import GeneratorMatrices, nearest_solution
from algebra_dsl.training.polish.unknowns import Subspace, Unknowns, null_rows

_NEAR, _JITTER = 0.5, 0.2


class Triangular(Unknowns):
    """Only the entries `is_free`, above the diagonal in the basis of `subspace`, are unknown."""

    def __init__(
        self, part: GeneratorMatrices, constants: Tensor, subspace: Subspace, is_free: Tensor
    ) -> None:
        super().__init__([part], [constants], subspace)
        self.part, self.is_free = part, is_free.expand(self.shapes[0])
        self.idle = subspace.idle * torch.eye(len(is_free)).double().expand(self.shapes[0])
        self.start = self.start[self.is_free.flatten()]

    def project(self, values: Tensor) -> tuple[Tensor, float]:
        found = nearest_solution(self._errors, self._jacobian, values)
        return found, float(self._errors(found).abs().max().nan_to_num(torch.inf, torch.inf))

    def tangents(self, values: Tensor) -> Tensor:
        return null_rows(self._jacobian(values))

    def _errors(self, values: Tensor) -> Tensor:
        return torch.cat([values.new_zeros(1), self.part.gaps(*self._split(values)).flatten()])

    def _jacobian(self, values: Tensor) -> Tensor:
        found = self.part.law_jacobian(*self._split(values))[:, self.is_free.flatten()]
        return torch.nn.functional.pad(found, (0, 0, 1, 0))

    def _split(self, values: Tensor) -> list[Tensor]:
        return [self.idle.masked_scatter(self.is_free, values)]


def triangular_near(unknowns: Unknowns) -> Iterator[Triangular]:
    """Generators whose products grow linearly, and then those that grow as any polynomial."""
    part, shape = unknowns.parts[0], unknowns.shapes[0]
    is_single = len(unknowns.parts) == 1 and len(shape) == 4 and shape[1] == 1 < shape[2]
    if not (is_single and isinstance(part, GeneratorMatrices)) or part.orthogonal:
        return
    blocks, places = unknowns.start.view(shape), torch.arange(shape[2])
    identity, idle = torch.eye(len(places)).double(), float(part.theory.kind != "lie")
    moves = blocks[:, 0] - idle * identity
    if not (moves.isfinite().all() and torch.linalg.eigvals(moves).abs().max() < _NEAR):
        return
    basis, old = _flag(moves), unknowns.subspace or Subspace(identity, identity, idle)
    squares = (basis.T @ moves @ basis).square().sum(0)
    split = max(range(1, len(places)), key=lambda k: float(squares[:k, k:].sum()))
    subspace = Subspace(old.columns @ basis, basis.T @ old.rows, idle)
    # Generators that differ only on the diagonal must not start out equal.
    noise = torch.randn(shape, generator=torch.Generator(), dtype=blocks.dtype)
    shaken = blocks + _JITTER * moves.square().mean().sqrt() * noise
    for start, levels in ((shaken, places >= split), (blocks, places))[: len(places) - 1]:
        yield Triangular(part, old.extend(start), subspace, levels[:, None] < levels)


def _flag(moves: Tensor) -> Tensor:
    """An orthonormal basis in which `moves` are nearly zero, on and below the diagonal."""
    rest, found = torch.eye(moves.shape[-1], dtype=moves.dtype), list[Tensor]()
    while rest.shape[1]:
        axes = rest @ torch.linalg.svd((rest.T @ moves @ rest).flatten(0, 1)).Vh.T
        rest, found = axes[:, :-1], [*found, axes[:, -1]]
    return torch.stack(found, 1)
