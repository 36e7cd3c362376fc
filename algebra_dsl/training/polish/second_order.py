"""The second-order finish: fit noiseless targets to float64 rounding with a narrow readout.

A wide readout can pass through every training point and still bend between them, and generators
that are right to four digits are wrong after forty letters. So the hidden layer is cut to the
fewest units that fit, and Levenberg-Marquardt moves those and the generators together.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import jacrev, vmap

from algebra_dsl.algebras.shared.fixed_table import table_of
from algebra_dsl.compiler import Model
from algebra_dsl.kernels import pad_words, word_product
from algebra_dsl.laws.generators import GeneratorMatrices
from algebra_dsl.representations.descent import levenberg_marquardt

_WIDTHS = (2, 4, 6, 8, 10, 12, 16, 24)
_NEARLY_FITTED = 1e-2
"""The mean squared error, relative to the targets' mean square, from which a finish is tried."""
_FITTED = 1e-13
_ROUNDING = 1e-24
_MOST_STEPS = 60
_MOST_REJECTIONS = 12
_PATIENCE = 8
"""A descent that has not halved its error in this many steps is at a local minimum."""
_MOST_EQUATIONS = 4_000
_MOST_UNKNOWNS = 2_000
_MOST_LETTERS = 64
_MOST_FLOPS = 1.5e11
"""Over all steps, so that a hopeless finish gives up in seconds, and alike on any machine."""
_RELATION_WEIGHT = 10.0


@dataclass(frozen=True)
class _Point:
    """Generators, and a readout with the bias as each layer's last column."""

    generators: Tensor
    hidden: Tensor
    """`[units, features]`; a linear readout has no rows here."""
    output: Tensor

    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.generators, self.hidden, self.output

    def moved(self, step: Tensor) -> _Point:
        parts = step.split([tensor.numel() for tensor in self.tensors()])
        return _Point(*(t + part.view_as(t) for t, part in zip(self.tensors(), parts, strict=True)))


@torch.no_grad()
def fit_exactly(model: Model, words: Tensor, targets: Tensor) -> Tensor | None:
    """If an exact fit is found, write its readout into `model` and return its generators.

    `model` is on the CPU in float64, with its generators pinned.
    """
    if not _applies(model, words):
        return None
    problem = _Problem(model, *_distinct_elements(model, words, targets))
    trained = problem.trained_point()
    trained = problem.with_units(trained, list(range(len(trained.hidden))))
    if problem.error(trained) > _NEARLY_FITTED:
        return None
    for start in problem.narrowings(trained):
        point = problem.descend(start)
        if problem.error(point) <= _FITTED:
            point = problem.without_spare_units(point)
            problem.write_readout(point)
            return point.generators
    return None


def _applies(model: Model, words: Tensor) -> bool:
    algebra = model.algebra
    if not (algebra.reads_words and isinstance(algebra, GeneratorMatrices)):
        return False
    if algebra.generator_blocks()[0].numel() != algebra.feature_size:
        return False  # The readout sees something else than the entries of those blocks.
    longest = max(max(len(r.lhs), len(r.rhs)) for r in model.theory.relations)
    return (
        model.task is not None
        and model.task.kind == "regression"
        and isinstance(model.readout, nn.Sequential)
        and len(model.readout) in (1, 3)
        and max(words.shape[1], longest) <= _MOST_LETTERS
    )


def _distinct_elements(model: Model, words: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """One example for each matrix, evenly spaced if there are too many."""
    stride = -(-len(words) // (10 * _MOST_EQUATIONS))
    words, targets = words[::stride], targets[::stride]
    features = model.features(words)
    fingerprints = features @ torch.arange(1.0, features.shape[1] + 1).double().sqrt()
    rows = np.sort(np.unique(fingerprints.float().numpy(), return_index=True)[1])
    rows = rows[:: -(-len(rows) * targets.shape[1] // _MOST_EQUATIONS)]
    return words[rows], targets[rows]


class _Problem:
    """The errors of the targets, the relations and orthogonality, as one least-squares problem."""

    def __init__(self, model: Model, words: Tensor, targets: Tensor) -> None:
        assert isinstance(model.algebra, GeneratorMatrices)
        assert isinstance(model.readout, nn.Sequential)
        self.model, self.algebra = model, model.algebra
        self.layers = [layer for layer in model.readout if isinstance(layer, nn.Linear)]
        self.words, self.targets = words, targets
        self.scale = float(targets.square().mean().sqrt()) or 1.0
        self.has_bias = self.layers[0].bias is not None
        self.has_hidden = len(self.layers) > 1
        self.activation = model.readout[1] if self.has_hidden else nn.Identity()
        relations = model.theory.relations
        self.relation_words = pad_words([r.lhs for r in relations] + [r.rhs for r in relations])
        self.flops = 0.0

    def trained_point(self) -> _Point:
        generators = self.algebra.generator_blocks()
        first, last = (self._weights(self.layers[place]) for place in (0, -1))
        return _Point(generators, first if self.has_hidden else first[:0], last)

    def write_readout(self, point: _Point) -> None:
        """The other hidden units keep their inputs, so that further training can use them."""
        units = len(point.hidden)
        if self.has_hidden:
            self._assign(self.layers[0], point.hidden, slice(units), slice(None))
            self.layers[-1].weight.zero_()
        self._assign(self.layers[-1], point.output, slice(None), slice(units or None))

    def narrowings(self, point: _Point) -> Iterator[_Point]:
        """Ever wider starts, of the hidden units that explain the targets best."""
        if not self.has_hidden:
            yield point
            return
        ranked = _rank_columns(self._activations(point), self.targets, _WIDTHS[-1])
        for width in dict.fromkeys(min(width, len(ranked)) for width in _WIDTHS):
            if width:
                yield self.with_units(point, ranked[:width])

    def without_spare_units(self, point: _Point) -> _Point:
        """Units that cancel on the training words need not cancel on longer ones."""
        while len(point.hidden) > 1:
            units = range(len(point.hidden))
            fewer = [self.with_units(point, [u for u in units if u != spare]) for spare in units]
            narrower = self.descend(min(fewer, key=self.error))
            if self.error(narrower) > _FITTED:
                break
            point = narrower
        return point

    def error(self, point: _Point) -> float:
        return float(self._errors(point).square().mean().nan_to_num(torch.inf))

    def descend(self, point: _Point) -> _Point:
        unknowns = sum(tensor.numel() for tensor in point.tensors())
        flops_per_step = 2.0 * len(self._errors(point)) * unknowns**2
        history: list[float] = []
        for best in levenberg_marquardt(
            point, self.error, self._linearize, self.scale**-2, divisor=10, multiplier=5
        ):
            if best.rejections == _MOST_REJECTIONS:
                break
            if best.rejections:
                continue
            history.append(best.cost)
            if len(history) > _MOST_STEPS or best.cost <= _ROUNDING:
                break
            self.flops += flops_per_step
            stalled = len(history) > _PATIENCE and best.cost > history[-_PATIENCE] / 2
            if stalled or unknowns > _MOST_UNKNOWNS or self.flops > _MOST_FLOPS:
                break
        return best.point

    def _linearize(self, point: _Point) -> Callable[[float], _Point]:
        jacobian = self._jacobian(point)
        normal, gradient = jacobian.T @ jacobian, jacobian.T @ self._errors(point)

        def step(damping: float) -> _Point:
            factor, failed = torch.linalg.cholesky_ex(normal + damping * torch.eye(len(normal)))
            if failed:
                return point
            return point.moved(-torch.cholesky_solve(gradient[:, None], factor)[:, 0])

        return step

    def _table(self, generators: Tensor) -> Tensor:
        return table_of(generators, self.model.theory.kind == "group")

    def _with_ones(self, values: Tensor) -> Tensor:
        return (
            torch.cat([values, torch.ones_like(values[..., :1])], -1) if self.has_bias else values
        )

    def _last_inputs(self, blocks: Tensor, hidden: Tensor) -> Tensor:
        features = self._with_ones(self.model.features_of([blocks]))
        if not self.has_hidden:
            return features
        return self._with_ones(self.activation(features @ hidden.T))

    def _last_inputs_at(self, point: _Point) -> Tensor:
        blocks = word_product(self._table(point.generators), self.words)
        return self._last_inputs(blocks, point.hidden)

    def _activations(self, point: _Point) -> Tensor:
        return self._last_inputs_at(point)[:, : len(point.hidden)]

    def with_units(self, point: _Point, units: list[int]) -> _Point:
        """Only these hidden units, under the last layer that suits them best."""
        narrow = _Point(point.generators, point.hidden[units], point.output)
        fitted = torch.linalg.lstsq(self._last_inputs_at(narrow), self.targets, driver="gelsd")
        return _Point(narrow.generators, narrow.hidden, fitted.solution.T.contiguous())

    def _law_errors(self, generators: Tensor) -> Tensor:
        lhs, rhs = _plain_product(self._table(generators), self.relation_words).chunk(2)
        errors = [(lhs - rhs).flatten()]
        if self.algebra.orthogonal:
            identity = torch.eye(generators.shape[-1], dtype=generators.dtype)
            errors.append((generators @ generators.mT - identity).flatten())
        return _RELATION_WEIGHT / self.scale * torch.cat(errors)

    def _errors(self, point: _Point) -> Tensor:
        misses = (self._last_inputs_at(point) @ point.output.T - self.targets) / self.scale
        return torch.cat([misses.flatten(), self._law_errors(point.generators)])

    @torch.enable_grad()
    def _jacobian(self, point: _Point) -> Tensor:
        def predict(generators: Tensor, hidden: Tensor, output: Tensor, word: Tensor) -> Tensor:
            blocks = _plain_product(self._table(generators), word[None])
            return (self._last_inputs(blocks, hidden) @ output.T)[0] / self.scale

        each_word = vmap(jacrev(predict, (0, 1, 2)), (None, None, None, 0))
        parts = each_word(*point.tensors(), self.words)
        misses = torch.cat([part.flatten(2) for part in parts], 2).flatten(0, 1)
        laws = jacrev(self._law_errors)(point.generators).flatten(1)
        return torch.cat([misses, nn.functional.pad(laws, (0, misses.shape[1] - laws.shape[1]))])

    def _weights(self, layer: nn.Linear) -> Tensor:
        columns = [layer.weight, layer.bias[:, None]] if self.has_bias else [layer.weight]
        return torch.cat(columns, 1)

    def _assign(self, layer: nn.Linear, weights: Tensor, rows: slice, columns: slice) -> None:
        if self.has_bias:
            layer.bias[rows], weights = weights[:, -1], weights[:, :-1]
        layer.weight[rows, columns] = weights


def _plain_product(table: Tensor, words: Tensor) -> Tensor:
    """The word product in a form that `vmap` can batch over the words themselves."""
    product = table[0]
    for matrices in table[words].unbind(1):
        product = product @ matrices
    return product


def _rank_columns(columns: Tensor, targets: Tensor, count: int) -> list[int]:
    """Greedy forward selection: each next column explains most of what the earlier ones leave."""
    columns = nn.functional.normalize(columns, dim=0)
    chosen: list[int] = []
    while len(chosen) < count:
        lengths = columns.square().sum(0)
        gains = torch.where(lengths > 1e-10, (columns.T @ targets).square().sum(1) / lengths, 0)
        if gains.max() == 0:
            break
        chosen.append(int(gains.argmax()))
        direction = nn.functional.normalize(columns[:, chosen[-1]], dim=0)
        columns = columns - torch.outer(direction, direction @ columns)
    return chosen
