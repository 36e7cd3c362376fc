"""Refit a regression by Levenberg-Marquardt, with steps that keep to the laws.

Constants that are right to three digits are wrong after forty letters, and a wide readout can pass
through every training point and still bend between them. So the constants and a few hidden units
move together, and the last layer is solved anew at each point.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from algebra_dsl.compiler import Model
from algebra_dsl.laws.generators import differences
from algebra_dsl.representations.descent import levenberg_marquardt
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.training.polish.long_words import joined
from algebra_dsl.training.polish.unknowns import Unknowns
from algebra_dsl.training.readout_layers import linear_layers, write_readout

FITTED = 1e-13
"""A relative squared error that the rounding of float32 targets explains."""

_WIDTHS = (2, 4, 6, 8, 12, 16, 24)
_PRIOR = 0.1
"""The ridge on the last layer, as a multiple of each column's mean squared error."""
_MOST_STEPS = 40
_REDRAWS = 3
_MOST_REJECTIONS = 6
_MOST_UNKNOWNS = 2_000
_MOST_FLOPS = 1e11
"""Over all steps, so that a hopeless refit gives up in seconds, and alike on any machine."""
_FLOPS_OF_A_CALL = 2e6
_SLOWNESS_OF_SMALL_PRODUCTS = 8


@dataclass(frozen=True)
class Point:
    """Constants, and a readout with the bias as each layer's last column."""

    values: Tensor
    features: Tensor
    hidden: Tensor | None
    output: Tensor
    misses: Tensor
    span: Tensor
    """An orthonormal basis of what the last layer can fit."""

    @property
    def error(self) -> float:
        return float(self.misses.square().mean().nan_to_num(torch.inf, torch.inf))


class Regression:
    """`model` is on the CPU in float64, and its outputs and `targets` are of about unit size."""

    def __init__(self, model: Model, inputs: Tensor, targets: Tensor) -> None:
        self.model, self.inputs, self.targets = model, inputs, targets
        self.layers = linear_layers(model.readout)
        self.has_bias = self.layers[0].bias is not None
        self.activation = [*model.readout.children(), nn.Identity()][1]
        self.flops = 0.0

    def point(self, unknowns: Unknowns, values: Tensor, hidden: Tensor | None) -> Point:
        features = self._features(unknowns, values)
        return self._solved(values, features, hidden)

    def write(self, point: Point) -> None:
        write_readout(self.model.readout, point.output, point.hidden)

    def criterion(self, point: Point) -> float:
        """Schwarz's: lower is better, and each weight must earn its place."""
        weights = point.span.shape[1] * point.misses.shape[1] + len(point.values) / 2
        if point.hidden is not None:
            weights += len(point.hidden) * rank_of(point.features)
        return deviance(point.misses) + weights * math.log(point.misses.numel())

    def narrowings(self, unknowns: Unknowns, values: Tensor, hidden: Tensor) -> Iterator[Point]:
        """Fits with ever more of the units `hidden`, those that explain the targets best first."""
        features = self._features(unknowns, values)
        activations = self._last_inputs(features, hidden)[:, : len(hidden)]
        ranked = _rank_columns(activations - self.has_bias * activations.mean(0), self.targets)
        for width in dict.fromkeys(min(width, len(ranked)) for width in _WIDTHS):
            if width and self.flops <= _MOST_FLOPS:
                start = self._solved(values, features, hidden[ranked[:width]])
                yield self.descend(unknowns, start)

    def without_spare_units(self, unknowns: Unknowns, point: Point) -> Point:
        """Units that cancel on the training words need not cancel on longer ones."""
        while point.hidden is not None and len(point.hidden) > 1:
            others = ~torch.eye(len(point.hidden), dtype=torch.bool)
            fewer = [self._solved(point.values, point.features, point.hidden[k]) for k in others]
            narrower = self.descend(unknowns, min(fewer, key=lambda each: each.error))
            if self.criterion(narrower) > self.criterion(point):
                break
            point = narrower
        return point

    def descend(self, unknowns: Unknowns, start: Point) -> Point:
        size = len(start.values) + (0 if start.hidden is None else start.hidden.numel())
        if size > _MOST_UNKNOWNS or not 0 < start.error < math.inf:
            return start
        history: list[float] = []
        for best in levenberg_marquardt(
            start,
            lambda point: point.error,
            lambda point: self._linearize(unknowns, point),
            1e-4,
            divisor=10,
            multiplier=10,
            least_damping=1e-12,
        ):
            if not best.rejections:
                history.append(best.cost)
            if best.rejections == _MOST_REJECTIONS or self.flops > _MOST_FLOPS:
                break
            if len(history) > _MOST_STEPS or self._has_settled(history):
                break
        return best.point

    def doubt(self, unknowns: Unknowns, point: Point, unit: Tensor) -> float:
        """The error on longer inputs that noise alone would cause, over their outputs' variance.

        The examples are fitted again with the signs of their misses drawn anew. `unit` is the
        size that each column had before it was scaled to 1.
        """
        longer, rng = Regression(self.model, joined(self.inputs), self.targets), torch.Generator()
        outputs, changes = unit * longer._outputs(unknowns, point.values, point), []
        variance = outputs.var(0).mean().maximum(unit.square().mean())
        for _ in range(_REDRAWS):
            flips = 2 * torch.randint(2, (len(self.targets), 1), generator=rng)
            rival = Regression(self.model, self.inputs, self.targets + flips * point.misses)
            moved = rival.descend(unknowns, rival.point(unknowns, point.values, point.hidden))
            changes.append(unit * longer._outputs(unknowns, moved.values, moved) - outputs)
        doubt = torch.stack(changes).square().mean() / variance
        return float(doubt.nan_to_num(1, 1).clamp(max=1))

    def _outputs(self, unknowns: Unknowns, values: Tensor, point: Point) -> Tensor:
        return self._last_inputs(self._features(unknowns, values), point.hidden) @ point.output.T

    def _has_settled(self, history: list[float]) -> bool:
        """Whether the last steps gained less than chance would give them."""
        chance = 1 / min(self.targets.numel(), 2_000)
        return history[-1] < FITTED**2 or (
            len(history) > 2 and history[-1] > (1 - 4 * chance) * history[-3]
        )

    def _linearize(self, unknowns: Unknowns, point: Point) -> Callable[[float], Point]:
        tangents = unknowns.tangents(point.values)
        outputs = partial(self._outputs, unknowns, point=point)
        parts = [differences(outputs, point.values, tangents)] if len(tangents) else []
        if point.hidden is not None:
            # Only the directions in which the features vary matter to a unit.
            inputs = self._with_ones(point.features)
            basis = decomposed(inputs)[2]
            slopes = differences(self.activation, inputs @ point.hidden.T, torch.ones(1))[..., 0]
            gains = slopes[:, None] * point.output[:, : len(point.hidden)]
            parts.append((gains[..., None] * (inputs @ basis.T)[:, None, None]).flatten(2))
        if not parts:
            return lambda _: point
        columns = torch.cat(parts, -1).nan_to_num(0, 0, 0).flatten(1)
        jacobian = (columns - point.span @ (point.span.T @ columns)).view(point.misses.numel(), -1)
        self.flops += 2.0 * jacobian.numel() * jacobian.shape[1]
        squares, axes = torch.linalg.eigh(jacobian.T @ jacobian)
        gradient = axes.T @ (jacobian.T @ point.misses.flatten())
        largest = max(float(squares[-1]), float(point.misses.square().sum()))

        def step(damping: float) -> Point:
            change = -axes @ (gradient / (squares.clamp(min=0) + damping * largest))
            values, residual = unknowns.project(point.values + change[: len(tangents)] @ tangents)
            if not residual <= EXACT_RESIDUAL:
                return point
            hidden = point.hidden
            if hidden is not None:
                hidden = hidden + change[len(tangents) :].view(len(hidden), -1) @ basis
            return self.point(unknowns, values, hidden)

        return step

    def _features(self, unknowns: Unknowns, values: Tensor) -> Tensor:
        unknowns.try_out(values)
        self.flops += _FLOPS_OF_A_CALL + _SLOWNESS_OF_SMALL_PRODUCTS * cost_of(
            self.model, self.inputs
        )
        return self.model.features(self.inputs)

    def _with_ones(self, values: Tensor) -> Tensor:
        return nn.functional.pad(values, (0, int(self.has_bias)), value=1.0)

    def _last_inputs(self, features: Tensor, hidden: Tensor | None) -> Tensor:
        inputs = self._with_ones(features)
        return inputs if hidden is None else self._with_ones(self.activation(inputs @ hidden.T))

    def _solved(self, values: Tensor, features: Tensor, hidden: Tensor | None) -> Point:
        inputs = self._last_inputs(features, hidden)
        left, sizes, right = decomposed(inputs.nan_to_num(0, 0, 0))
        parts = left.T @ self.targets
        ridges = _PRIOR * (self.targets - left @ parts).square().mean(0)
        output = (parts * sizes[:, None] / (sizes[:, None].square() + ridges)).T @ right
        span = left[:, sizes.square() > ridges.min()]
        return Point(values, features, hidden, output, inputs @ output.T - self.targets, span)


def deviance(misses: Tensor) -> float:
    """Twice the negated log likelihood, if each column has normal noise of its own size."""
    errors = misses.square().mean(0).nan_to_num(torch.inf, torch.inf)
    return len(misses) * float((errors + FITTED + 1e-3 * errors.mean()).log().sum())


def cost_of(model: Model, inputs: Tensor) -> int:
    """About how many multiplications the features of these inputs take."""
    return inputs.numel() * max(model.algebra.letter_cost, model.feature_size)


def rank_of(features: Tensor) -> int:
    return len(decomposed(features.nan_to_num(0, 0, 0))[1])


def decomposed(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The singular value decomposition, without what is only rounding."""
    left, sizes, right = torch.linalg.svd(matrix, full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    return left[:, kept], sizes[kept], right[kept]


def _rank_columns(columns: Tensor, targets: Tensor) -> list[int]:
    """Greedy forward selection: each next column explains most of what the earlier ones leave."""
    columns = nn.functional.normalize(columns, dim=0)
    chosen: list[int] = []
    while len(chosen) < _WIDTHS[-1]:
        lengths = columns.square().sum(0)
        gains = torch.where(lengths > 1e-10, (columns.T @ targets).square().sum(1) / lengths, 0)
        if not gains.max() > 0:
            break
        chosen.append(int(gains.argmax()))
        direction = nn.functional.normalize(columns[:, chosen[-1]], dim=0)
        columns = columns - torch.outer(direction, direction @ columns)
    return chosen
