"""A layer so narrow that it is quicker to put its one matrix together than to go block by block."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.representations.spaces.pieces import Catalogue, Piece
from algebra_dsl.representations.spaces.space import Space

WIDEST_NARROW = 192
_ROUNDING = 1e-14  # In an orthonormal basis, whose entries are at most 1.


class _SparseMatrix(nn.Module):
    """A matrix in which `weight[sources[k]] * factors[k]` is added to the entry `places[k]`."""

    def __init__(
        self, places: np.ndarray, sources: np.ndarray, factors: np.ndarray, saved: bool
    ) -> None:
        super().__init__()
        self.places, self.sources = ConstantTable(places, saved), ConstantTable(sources, saved)
        self.factors = ConstantTable(factors, saved)

    def forward(self, weight: Tensor, shape: tuple[int, int]) -> Tensor:
        terms = weight.index_select(0, self.sources.like(weight)) * self.factors.like(weight)
        places = self.places.like(weight)
        return weight.new_zeros(shape[0] * shape[1]).scatter_add(0, places, terms).view(shape)


class NarrowLayer(nn.Module):
    """The matrix is `synthesis @ blocks @ analysis`, with the weights laid out in `blocks`.

    Where that product is sparse, as for tensors of low rank, it is taken once, in `direct`.
    """

    direct: _SparseMatrix | None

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
        self.blocks = _SparseMatrix(
            np.concatenate(places), np.concatenate(sources), np.concatenate(factors), saved=True
        )
        self.analysis, self.synthesis = ConstantTable(analysis), ConstantTable(synthesis.T)
        self.shape, self.dimension = (target.size, source.size), len(self._fan_ins)
        self.weight = nn.Parameter(torch.empty(self.dimension))
        fixed = [
            each[:, 0] @ synthesis[copy]
            for piece, rows in leaving.items()
            for each, copy in product(catalogue.maps(catalogue.scalar, piece), rows)
        ]
        self.bias = nn.Parameter(torch.empty(len(fixed))) if bias and fixed else None
        self.fixed = None if self.bias is None else ConstantTable(np.array(fixed).T)
        self.reset_parameters()
        _multiply_out(self)
        self.register_load_state_dict_post_hook(_multiply_out)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.weight.normal_().div_(self.weight.new_tensor(self._fan_ins).sqrt())
        if self.bias is not None:
            self.bias.zero_()

    def forward(self, rows: Tensor, dense: bool = False) -> Any:
        """With `dense`, the matrix and the bias, in the dtype of `rows`."""
        weight = self.weight.to(rows.dtype)
        if (direct := self.direct) is not None:
            matrix = direct.forward(weight, self.shape)
        else:
            blocks = self.blocks.forward(weight, self.shape)
            matrix = self.synthesis.like(rows) @ blocks @ self.analysis.like(rows)
        bias = None
        if self.fixed is not None and self.bias is not None:
            bias = self.fixed.like(rows) @ self.bias.to(rows.dtype)
        return (matrix, bias) if dense else functional.linear(rows, matrix, bias)


def _multiply_out(layer: NarrowLayer, _keys: Any = None) -> None:
    """Sets `layer.direct`. Its zeros depend on the basis, so it is derived anew and never saved."""
    layer.direct, (height, width) = None, layer.shape
    left, right = layer.synthesis.exact().numpy(), layer.analysis.exact().numpy().T
    if not all(np.allclose(each.T @ each, np.eye(len(each))) for each in (left, right)):
        return  # In a skewed basis, a small entry need not be rounding.
    places, sources = layer.blocks.places.exact().numpy(), layer.blocks.sources.exact().numpy()
    terms = np.count_nonzero(left, 0)[places // width] @ np.count_nonzero(right, 0)[places % width]
    if terms > 16 * height * width:  # Too many to cancel, so the product is not worth taking.
        return
    factors = layer.blocks.factors.exact().numpy()
    entries = sparse.csr_array((factors, (places, sources)), (height * width, layer.dimension))
    entries = sparse.kron(sparse.eye_array(height), right, "csr") @ entries
    entries = (sparse.kron(left, sparse.eye_array(width), "csr") @ entries).tocoo()
    kept = abs(entries.data) > _ROUNDING
    if kept.sum() <= height * width:
        direct = _SparseMatrix(
            entries.row[kept], entries.col[kept], entries.data[kept], saved=False
        )
        layer.direct = direct.to(layer.weight.device, layer.weight.dtype)


def _whole_basis(
    catalogue: Catalogue, space: Space, inverse: bool
) -> tuple[np.ndarray, dict[Piece, np.ndarray]]:
    """A row for each coordinate of each piece, and those rows' numbers as `[copies, size]`."""
    basis, used = np.zeros((space.size, space.size)), 0
    numbers: dict[Piece, list[np.ndarray]] = {}
    for atoms, places in space.terms.items():
        split = catalogue.split(atoms)
        for piece, vectors in (split.columns if inverse else split.rows).items():
            taken = used + np.arange(len(places) * len(vectors) * piece.size).reshape(
                len(places), -1
            )
            basis[taken[:, :, None], places[:, None, :]] = vectors.reshape(taken.shape[1], -1)
            numbers.setdefault(piece, []).append(taken.reshape(-1, piece.size))
            used += taken.size
    return basis, {piece: np.vstack(parts) for piece, parts in numbers.items()}
