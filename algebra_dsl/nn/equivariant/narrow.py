"""A layer so narrow that it is quicker to put its one matrix together than to go block by block."""

from __future__ import annotations

from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.nn.equivariant.constants import Constant
from algebra_dsl.representations.spaces.pieces import Catalogue, Piece
from algebra_dsl.representations.spaces.space import Space

WIDEST_NARROW = 192


class NarrowLayer(nn.Module):
    """The matrix is `synthesis @ blocks @ analysis`, with the weights laid out in `blocks`."""

    places: Tensor
    sources: Tensor

    def __init__(self, source: Space, target: Space, bias: bool) -> None:
        super().__init__()
        catalogue = Catalogue(list(dict.fromkeys([*source.atoms, *target.atoms])))
        analysis, arriving = _whole_basis(catalogue, source, inverse=False)
        synthesis, leaving = _whole_basis(catalogue, target, inverse=True)
        places, sources, factors = [np.empty(0, int)], [np.empty(0, int)], [np.empty(0)]
        self._fan_ins: list[int] = []
        real = all(piece.type == "real" for piece in (*arriving, *leaving))
        for piece, rows in leaving.items():
            maps = [
                (each, columns)
                for other, columns in arriving.items()
                for each in catalogue.maps(other, piece)
            ]
            fan_in = sum(len(columns) for _, columns in maps)
            for each, columns in maps:
                # LAPACK decides the zeros of any map but the identity, and saved layers must fit.
                down, across = (each if real else np.ones_like(each)).nonzero()
                count = len(rows) * len(columns)
                entries = rows[:, None, down] * source.size + columns[None, :, across]
                places.append(entries.ravel())
                sources.append(np.repeat(np.arange(count) + len(self._fan_ins), len(down)))
                factors.append(np.tile(each[down, across], count))
                self._fan_ins += [fan_in] * count
        for name, parts in (("places", places), ("sources", sources)):
            self.register_buffer(name, torch.tensor(np.concatenate(parts)))
        self.factors = Constant(np.concatenate(factors))
        self.analysis, self.synthesis = Constant(analysis), Constant(synthesis.T)
        self.shape, self.dimension = (target.size, source.size), len(self._fan_ins)
        self.weight = nn.Parameter(torch.empty(self.dimension))
        fixed = [
            each[:, 0] @ synthesis[copy]
            for piece, rows in leaving.items()
            for each, copy in product(catalogue.maps(catalogue.scalar, piece), rows)
        ]
        self.bias = nn.Parameter(torch.empty(len(fixed))) if bias and fixed else None
        self.fixed = None if self.bias is None else Constant(np.array(fixed).T)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.weight.normal_().div_(self.weight.new_tensor(self._fan_ins).sqrt())
        if self.bias is not None:
            self.bias.zero_()

    def forward(self, rows: Tensor) -> Tensor:
        weight = self.weight.to(rows.dtype)
        entries = weight.index_select(0, self.sources) * self.factors.like(rows)
        blocks = rows.new_zeros(self.shape[0] * self.shape[1]).scatter_add(0, self.places, entries)
        matrix = self.synthesis.like(rows) @ blocks.view(self.shape) @ self.analysis.like(rows)
        if self.fixed is None or self.bias is None:
            return functional.linear(rows, matrix)
        return functional.linear(rows, matrix, self.fixed.like(rows) @ self.bias.to(rows.dtype))


def _whole_basis(
    catalogue: Catalogue, space: Space, inverse: bool
) -> tuple[np.ndarray, dict[Piece, np.ndarray]]:
    """A row for each coordinate of each piece, and those rows' numbers as `[copies, size]`."""
    basis, used = np.zeros((space.size, space.size)), 0
    numbers: dict[Piece, list[np.ndarray]] = {}
    for atoms, places in space.terms.items():
        split = catalogue.split(atoms)
        for piece, vectors in (split.columns if inverse else split.rows).items():
            own = used + np.arange(len(places) * len(vectors) * piece.size).reshape(len(places), -1)
            basis[own[:, :, None], places[:, None, :]] = vectors.reshape(own.shape[1], -1)
            numbers.setdefault(piece, []).append(own.reshape(-1, piece.size))
            used += own.size
    return basis, {piece: np.vstack(parts) for piece, parts in numbers.items()}
