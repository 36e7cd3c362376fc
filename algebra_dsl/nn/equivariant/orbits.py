"""A narrow layer between permuted spaces: the entries of each orbit share one weight."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.representations.evaluation import Integers
from algebra_dsl.representations.spaces.space import Space


class OrbitLayer(nn.Module):
    """Each weight multiplies the mean of the inputs that its orbit joins to an output."""

    def __init__(self, source: Space, target: Space, bias: bool) -> None:
        super().__init__()
        pairs = target * source
        generators = max((len(atom.moves) for atom in pairs.atoms), default=0)
        orbits, outputs = _orbits(pairs, generators), _orbits(target, generators)
        _, firsts, sizes = np.unique(orbits, return_index=True, return_counts=True)
        reached = outputs[firsts // source.size]
        self.orbits, self.output_orbits = ConstantTable(orbits), ConstantTable(outputs)
        self.counts = ConstantTable(sizes // np.bincount(outputs)[reached])
        self.fan_ins = ConstantTable(np.bincount(reached)[reached])
        self.shape, self.dimension = (target.size, source.size), len(sizes)
        self.weight = nn.Parameter(torch.empty(self.dimension))
        self.bias = nn.Parameter(torch.empty(int(outputs.max()) + 1)) if bias else None
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.weight.normal_().div_(self.fan_ins.like(self.weight).sqrt())
        if self.bias is not None:
            self.bias.zero_()

    def forward(self, rows: Tensor, dense: bool = False) -> Any:
        """With `dense`, the matrix and the bias, in the dtype of `rows`."""
        weight = self.weight.to(rows.dtype) / self.counts.like(rows)
        matrix = weight.index_select(0, self.orbits.like(rows)).view(self.shape)
        bias: Tensor | None = self.bias
        if bias is not None:
            bias = bias.to(rows.dtype).index_select(0, self.output_orbits.like(rows))
        return (matrix, bias) if dense else functional.linear(rows, matrix, bias)


def _orbits(space: Space, generators: int) -> Integers:
    """The number of each coordinate's orbit."""
    count, points = space.size, np.arange(space.size)
    labels = points
    for generator in range(generators):
        images = space.move(points, {atom: atom.moves[generator] for atom in space.atoms})
        moved = np.flatnonzero(labels != labels[images])
        ends = labels[moved], labels[images[moved]]
        edges = sparse.coo_array((np.ones(len(moved)), ends), (count, count))
        count, merged = connected_components(edges, directed=False)
        labels = merged[labels]
    return labels
