"""A model of learned matrices with fewer rows, and how a larger one takes over what it learned.

Users choose `dim` generously. The spare dimensions make a search slow, and learn the noise.
"""

from __future__ import annotations

import copy

import torch
from torch import nn

from algebra_dsl.algebras.words.matrices import LearnedMatrices, MatrixBlock
from algebra_dsl.compiler import Model
from algebra_dsl.nn.modes import cpu_by_default
from algebra_dsl.training.readout_layers import linear_layers


def shrunk(model: Model, dim: int) -> Model | None:
    """A copy with new weights of that size; None if `model` could not hold the result."""
    old, layers = model.algebra, linear_layers(model.readout)
    if type(old) is not LearnedMatrices or not layers or model.invariant is not None:
        return None
    count, blocks, size, _ = old.shape
    if blocks > 1 or size <= dim or old.signs is not None:
        return None
    small = copy.deepcopy(model)
    with cpu_by_default():
        block = MatrixBlock(count, dim * dim, (), "linear", 0.0)
        algebra = LearnedMatrices(old.theory, dim, 1, block, old.orthogonal, None)
        first = nn.Linear(dim * dim, layers[0].out_features, layers[0].bias is not None)
    small.algebra, small.feature_size = algebra.to(old.anchor), dim * dim
    small.readout[0] = first.to(layers[0].weight)  # type: ignore[operator]
    small.update_ledger()
    return small


@torch.no_grad()
def take_over(model: Model, small: Model) -> None:
    """`model` gets the pinned generators of `small` in its first rows, and the same outputs."""
    assert isinstance(model.algebra, LearnedMatrices)
    assert isinstance(small.algebra, LearnedMatrices)
    count, _, dim, _ = small.algebra.shape
    spare = model.algebra.dim - dim
    generators = torch.eye(dim + spare, dtype=torch.float64, device="cpu").repeat(count, 1, 1, 1)
    generators[..., :dim, :dim] = small.algebra.fixed.exact_table()[1 : count + 1]
    model.algebra.pin(generators)
    weights = small.readout.state_dict()
    entries = weights["0.weight"].view(-1, dim, dim)
    weights["0.weight"] = nn.functional.pad(entries, (0, spare, 0, spare)).flatten(1)
    model.readout.load_state_dict(weights)
    model.update_ledger()
