"""Train many copies of a small model of words at once, with free matrices for its letters.

The copies are blocks of one table, so a step of all of them costs little more than a step of one.
A generator and its inverse are separate weights that only the law loss ties together, so a
determinant can change its sign, which no exponential allows. Polish makes the best copies exact.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.algebras.words.matrices import LearnedMatrices
from algebra_dsl.compiler import Model
from algebra_dsl.kernels import FixedWords, prefix_products, word_product
from algebra_dsl.representations.starts import determinant_signs
from algebra_dsl.theory import Theory
from algebra_dsl.training.loop import History, one_cycle
from algebra_dsl.training.readout_layers import (
    holds_linear_maps,
    linear_layers,
    rescale,
    units_of,
    write_layer,
    write_readout,
)
from algebra_dsl.training.tasks import IGNORED, as_logits

BATCH = 128
_LARGEST_GRADIENT = 0.03
_SIZES_FOR_LABELS, _SIZES_FOR_NUMBERS = (1.0, 0.5, 0.66), (1.0, 1.0, 0.45)
_SHORT_SHARE = 0.15
"""Of the examples, the shortest with which a curriculum begins."""
_WEIGHT_IN_RANKING = 0.1
"""What a unit of the laws' error counts for beside the task's loss, when copies are ranked."""


@dataclass(frozen=True)
class Recipe:
    """How one copy is trained."""

    rate: float
    first_weight: float
    last_weight: float
    """The weight of the law loss rises geometrically between these."""
    curriculum: float = 0.5
    """The share of the steps after which the longest words have joined in."""
    spread: float = 0.5
    """About how far the matrices start from the identity."""
    orthogonal: bool = False
    """Whether a generator's inverse is its transpose, as suits an image that is finite."""


RECIPES = (
    Recipe(0.07, 2e-3, 10, curriculum=0),
    Recipe(0.07, 1e-4, 3, curriculum=0.25),
    Recipe(0.07, 2e-3, 10, spread=0.85, orthogonal=True),
    Recipe(0.03, 1e-2, 10),
    Recipe(0.07, 2e-3, 3, spread=1.0),
    Recipe(0.03, 1e-2, 10, spread=1.4, orthogonal=True),
)


class Population(nn.Module):
    """`size` copies of `model`, in float32 on the CPU, with outputs of unit size."""

    def __init__(self, model: Model, inputs: Tensor, targets: Tensor, size: int) -> None:
        super().__init__()
        algebra, theory, layers = model.algebra, model.theory, linear_layers(model.readout)
        assert isinstance(algebra, LearnedMatrices)
        self.models, self.inputs, self.size = (model,), inputs, size
        self.is_regression = targets.is_floating_point()
        self.origin, self.unit = torch.zeros(1), torch.ones(1)
        if self.is_regression:
            self.origin, self.unit = units_of(targets, layers[0].bias is not None)
            targets = ((targets - self.origin) / self.unit).float()
        self.targets = targets
        self.recipes = [RECIPES[place % len(RECIPES)] for place in range(size)]
        self.rates = self._each("rate").view(-1, 1, 1)
        # Where a perceptron can hold a linear map, half of the copies look for one.
        may_be_linear = holds_linear_maps(model.readout)
        places = torch.arange(size)
        self.is_linear = ((places + places // len(RECIPES)) % 2 == 1) & may_be_linear
        self.activation = [*model.readout.children(), nn.Identity()][1]

        count, blocks, rows, _ = algebra.shape
        self.identity = torch.eye(rows).expand(1, size, blocks, rows, rows)
        # A large copy has room to learn the noise by heart, so some use only a part of their size.
        shares = torch.tensor(_SIZES_FOR_NUMBERS if self.is_regression else _SIZES_FOR_LABELS)
        shares = shares[(places // len(RECIPES) + places // 2) % len(shares)]
        self.sizes = (rows * (shares if model.invariant is None else shares**0)).ceil().long()
        used = torch.arange(rows) < self.sizes[:, None]
        self.mask = (used[:, :, None] & used[:, None])[:, None].expand(-1, blocks, -1, -1)
        self.has_inverses = theory.kind == "group" or algebra.orthogonal
        self.is_orthogonal = (self._each("orthogonal") & self.has_inverses) | algebra.orthogonal
        logs = torch.randn(count, size, blocks, rows, rows) * self.mask / rows**0.5
        logs = logs * self._each("spread").view(-1, 1, 1, 1)
        letters = (logs - self.is_orthogonal.view(-1, 1, 1, 1) * logs.mT).matrix_exp()
        # Those copies are held too near the orthogonal matrices to change a determinant's sign.
        signs = _signs(theory, size).where(self.is_orthogonal, 1)
        letters[..., 0, :] *= signs[..., None, None]
        if self.has_inverses:
            letters = torch.cat([letters, letters.inverse().flip(0)])
        # One optimizer serves all rates, since each weight is stored over its rate.
        self.letters = nn.Parameter(letters / self.rates[..., None])
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for layer in layers:
            start = 2 * torch.rand(size, layer.in_features, layer.out_features) - 1
            self.weights.append(start / layer.in_features**0.5 / self.rates)
            bias = torch.zeros(size, 1, layer.out_features)
            self.biases.append(nn.Parameter(bias, requires_grad=layer.bias is not None))
        pairs = [(each.lhs, each.rhs) for each in theory.relations]
        pairs += [((k, -k), ()) for k in range(1, count + 1) if self.has_inverses]
        self.sides = FixedWords([lhs for lhs, _ in pairs] + [rhs for _, rhs in pairs])

    def train_for(self, steps: int) -> list[History]:
        """The history of each copy."""
        parameters = [each for each in self.parameters() if each.requires_grad]
        optimizer = torch.optim.Adam(parameters, fused=True)
        lengths = (self.inputs != 0).sum(1)
        ranks = torch.searchsorted(lengths.sort().values, lengths) / len(lengths)
        done = torch.arange(steps)[:, None] / steps
        reach = _SHORT_SHARE + (1 - _SHORT_SHARE) * (done + 1e-9) / self._each("curriculum")
        weights = self._each("first_weight") ** (1 - done) * self._each("last_weight") ** done
        losses = []
        for step in range(steps):
            rows, table = torch.randint(len(self.inputs), (BATCH,)), self._table()
            counted = (ranks[rows] < reach[step, :, None]).float()
            task = (self._losses(table, rows) * counted).sum(1) / counted.sum(1).clamp(min=1)
            errors = self._law_errors(table)
            loss = task + weights[step] * errors.log1p()
            optimizer.zero_grad()
            loss.sum().backward()
            for each in parameters:
                # A copy that overflows must not take the others with it.
                each.grad.nan_to_num_(0, 0, 0).clamp_(-_LARGEST_GRADIENT, _LARGEST_GRADIENT)  # type: ignore[union-attr]
            rate, momentum = one_cycle(step, steps)
            optimizer.param_groups[0].update(lr=rate, betas=(momentum, 0.99))
            optimizer.step()
            losses.append(torch.stack([loss, errors], 1).detach())
        epochs = torch.stack(losses).split(math.ceil(len(self.inputs) / BATCH))
        means = torch.stack([epoch.mean(0) for epoch in epochs], 1).tolist()
        return [[_entry(*each) for each in enumerate(member, 1)] for member in means]

    @torch.no_grad()
    def ranking(self) -> list[int]:
        """The copies, from the one that fits the examples and the laws best."""
        table = self._table()
        batches = torch.arange(len(self.inputs)).split(4 * BATCH)
        task = torch.cat([self._losses(table, rows) for rows in batches], 1).mean(1)
        costs = task + _WEIGHT_IN_RANKING * self._law_errors(table).log1p()
        # About Akaike's penalty, but lenient, since polish may yet find dimensions to spare.
        chance = self.sizes**2 / self.targets.shape[: 2 - self.is_regression].numel()
        costs += chance * (4 * task if self.is_regression else self.biases[-1].shape[-1])
        return [place for place in costs.argsort().tolist() if costs[place].isfinite()]

    @torch.no_grad()
    def write(self, place: int, model: Model) -> None:
        """Put one copy into `model`, which is on the CPU in float64. Its laws are not exact yet."""
        assert isinstance(model.algebra, LearnedMatrices)
        rate, layers = self.rates[place], linear_layers(model.readout)
        generators = self._table()[1 : model.algebra.shape[0] + 1, place]
        model.algebra.pin(generators.where(self.mask[place], self.identity[:, place]).double())
        pairs = zip(self.weights, self.biases, strict=True)
        maps = [
            (rate * torch.cat([weight[place], bias[place]]).T).double() for weight, bias in pairs
        ]
        if model.invariant is None:
            maps[0][:, :-1] *= self.mask[place].flatten()
        columns = slice(None if layers[0].bias is not None else -1)
        if self.is_linear[place]:
            whole = maps[0]
            for later in maps[1:]:
                whole = later @ torch.cat([whole, torch.eye(whole.shape[1]).to(whole)[-1:]])
            write_readout(model.readout, whole[:, columns])
        else:
            for layer, weights in zip(layers, maps, strict=True):
                write_layer(layer, weights[:, columns])
        rescale(layers[-1], self.origin, self.unit)

    def _each(self, setting: str) -> Tensor:
        return torch.tensor([getattr(recipe, setting) for recipe in self.recipes])

    def _table(self) -> Tensor:
        """`[letters, copies, blocks, size, size]`."""
        letters = self.letters * self.rates[..., None]
        if not self.has_inverses:
            return torch.cat([self.identity, letters]) * self.mask
        generators, free = letters.chunk(2)
        inverses = torch.where(self.is_orthogonal.view(-1, 1, 1, 1), generators.mT.flip(0), free)
        return torch.cat([self.identity, generators, inverses]) * self.mask

    def _law_errors(self, table: Tensor) -> Tensor:
        return torch.sub(*self.sides(table).chunk(2)).square().sum((0, 2, 3, 4))

    def _losses(self, table: Tensor, rows: Tensor) -> Tensor:
        """`[copies, rows]`."""
        words, targets = self.inputs[rows], self.targets[rows]
        per_prefix = targets.ndim == 2 and not self.is_regression
        matrices = (prefix_products if per_prefix else word_product)(table, words)
        values = self.models[0].features_of([matrices.flatten(0, -5)]).transpose(0, 1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if depth:
                values = torch.where(self.is_linear[:, None, None], values, self.activation(values))
            values = torch.baddbmm(bias * self.rates, values, weight * self.rates)
        if self.is_regression:
            wanted = targets.expand_as(values)
            return functional.smooth_l1_loss(values, wanted, reduction="none").mean(-1)
        labels, logits = targets.flatten().expand(self.size, -1), as_logits(values, -1)
        losses = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
        labelled = (targets != IGNORED).view(len(rows), -1).sum(1).clamp(min=1)
        return losses.view(self.size, len(rows), -1).sum(-1) / labelled


def _signs(theory: Theory, size: int) -> Tensor:
    """`[generators, size]`: for each copy, signs of the determinants that the relations allow."""
    patterns = torch.from_numpy(determinant_signs(theory, np.random.default_rng(0))).float()
    return patterns[torch.randint(len(patterns), (size,))].T


def _entry(epoch: int, means: list[float]) -> dict[str, Any]:
    loss, law_loss = (each if math.isfinite(each) else None for each in means)
    return {"epoch": epoch, "loss": loss, "law_loss": law_loss}
