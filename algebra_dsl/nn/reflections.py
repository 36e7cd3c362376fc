"""Products of reflections: orthogonal at any weights, at a cost in proportion to those."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import linear

from algebra_dsl.kernels.exportable import inverse

BLOCK = 64
"""So many reflections are applied as one product of matrices."""


class Reflections:
    """Of vectors `[..., dim]`. A block is a coordinate, and normals `[count, width]` from it on."""

    def __init__(self, blocks: Iterable[tuple[int, Tensor]]) -> None:
        self._blocks = [(start, normals, _weights(normals)) for start, normals in blocks]

    def forward(self, vectors: Tensor) -> Tensor:
        for start, normals, weights in self._blocks:
            vectors = _reflect(vectors, start, normals, weights)
        return vectors

    def inverse(self, vectors: Tensor) -> Tensor:
        for start, normals, weights in self._blocks[::-1]:
            vectors = _reflect(vectors, start, normals, weights.transpose(0, 1))
        return vectors


def reflections_of_triangles(weights: Tensor) -> tuple[Reflections, Reflections]:
    """Normal k is axis k plus half of row k: of the upper triangle, and then of the lower.

    To first order, each product is then minus the Cayley transform of its triangle.
    """
    uppers, lowers = [], []
    for number, rows in enumerate(weights.split(BLOCK)):
        count, start = rows.shape[0], number * BLOCK
        before, square, after = rows.split([start, count, rows.shape[1] - start - count], 1)
        # Doubling a normal changes nothing.
        axes = 2 * torch.eye(count, dtype=rows.dtype, device=rows.device)
        uppers.append((start, torch.cat([square.triu(1) + axes, after], 1)))
        lowers.append((0, torch.cat([before, square.tril(-1) + axes], 1)))
    return Reflections(uppers), Reflections(lowers)


def _weights(normals: Tensor) -> Tensor:
    """The product of the reflections is I - N^T T^-1 N, where T + T^T = N N^T."""
    wide = normals if normals.is_mps else normals.double()
    gram = linear(wide, wide)
    return inverse((gram.triu() + gram.triu(1)) / 2, check=False).to(normals.dtype)


def _reflect(vectors: Tensor, start: int, normals: Tensor, weights: Tensor) -> Tensor:
    width = normals.shape[1]
    before, moved, after = vectors.split([start, width, vectors.shape[-1] - start - width], -1)
    return torch.cat([before, moved - linear(moved, normals) @ weights @ normals, after], -1)
