"""From a table of numbers alone to its symmetry, by way of a plain network."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.discovery.symmetries.function import vector_size
from algebra_dsl.discovery.symmetries.result import DiscoveredSymmetry
from algebra_dsl.discovery.symmetries.search import discover_symmetry
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import seeded
from algebra_dsl.nn.perceptrons import perceptron
from algebra_dsl.training.feeds import split_indices
from algebra_dsl.training.fitting import fit

LARGEST_UNEXPLAINED = 0.5
"""With a larger error, the network's symmetries say little about the data's."""

_HIDDEN = (96, 96, 96)
_HELD_OUT = 0.2


@dataclass(frozen=True)
class TableSymmetry:
    symmetry: DiscoveredSymmetry
    unexplained: float
    """The network's root mean square error on held-out rows, over the targets' deviation."""
    held_out: int


class _Standardized(nn.Module):
    """Takes the table's own numbers, since the symmetry is sought in those."""

    def __init__(self, inputs: Tensor, outputs: int) -> None:
        super().__init__()
        self.centre, self.scale = (nn.Buffer(each) for each in _moments(inputs))
        self.layers = perceptron([inputs.shape[1], *_HIDDEN, outputs], "silu")

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers((inputs - self.centre) / self.scale)


def discover_in_table(
    inputs: np.ndarray, targets: np.ndarray, vectors: int, steps: int, seed: int
) -> TableSymmetry:
    needed = max(50, math.ceil(4 * vector_size(inputs.shape[1], vectors) ** 2 / (1 - _HELD_OUT)))
    if len(inputs) < needed:
        raise AlgebraError(f"{len(inputs)} rows span too little to tell; {needed} are needed")
    if not np.ptp(targets, axis=0).any():
        raise AlgebraError("the target is the same in every row, so any motion would keep it")
    # One factor for all columns changes no symmetry, and keeps any units within float32.
    x, y = torch.tensor(inputs / (np.abs(inputs).max() or 1)).float(), torch.tensor(targets)
    kept, held_out = split_indices(len(x), _HELD_OUT, seed)
    centre, scale = _moments(y[kept])
    y = ((y - centre) / scale).float()
    with seeded(seed):
        network = _Standardized(x[kept], y.shape[1])
    fit(network, x[kept], y[kept], steps=steps, rate=0.01, loss="l1", validation=0, seed=seed)
    with torch.no_grad():
        unexplained = float((network(x[held_out]) - y[held_out]).square().mean().sqrt())
    found = discover_symmetry(network, x, vectors, seed=seed)
    return TableSymmetry(found, unexplained, len(held_out))


def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    deviations = rows.std(0)
    return rows.mean(0), deviations.where(deviations > 0, 1)
