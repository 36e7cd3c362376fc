"""Fit a model to its examples again, among the constants that keep its laws."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.shared.pinning import Pinnable
from algebra_dsl.compiler import Model
from algebra_dsl.laws.generators import pinnable_parts
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.training.packing import copy_weights
from algebra_dsl.training.polish.long_words import share_of_new_classes
from algebra_dsl.training.polish.orders import with_finite_orders
from algebra_dsl.training.polish.readout import (
    calibration,
    linear_fit,
    noisy_label_loss,
    refit_layers,
    vector_fits,
)
from algebra_dsl.training.polish.reduction import subspaces
from algebra_dsl.training.polish.regression import (
    FITTED,
    Point,
    Regression,
    cost_of,
    decomposed,
    deviance,
)
from algebra_dsl.training.polish.triangular import triangular_near
from algebra_dsl.training.polish.unknowns import Subspace, Unknowns
from algebra_dsl.training.readout_layers import (
    holds_linear_maps,
    linear_layers,
    rescale,
    units_of,
    weights_of,
    write_readout,
)
from algebra_dsl.training.supervised import Supervised
from algebra_dsl.training.tasks import IGNORED

_MOST_EXAMPLES = 1_000_000
_MOST_ENTRIES = 2_000_000
"""Of any layer, over the examples of one full-batch step."""
_MOST_MULTIPLICATIONS = 10**9
_MOST_NUMBERS = 8_000
"""Of the targets of a regression."""
_LARGEST_REDUCED = 16
_LARGEST_SOLVED = 1_100
_STEPS, _STEPS_FOR_A_GLANCE = 60, 10
_UNITS_OF_A_WIDE_LAYER = 24
_WORTH_OF_FINITE_ORDERS = 30.0
"""In twice the log likelihood, as the criterion is."""


@dataclass(frozen=True)
class Solution:
    """Weights whose constants keep the laws."""

    weights: dict[str, Any]
    residual: float
    criterion: float = 0.0
    """Lower is better. It weighs the fit to the training examples against the model's size."""
    error: float = 0.0
    """On those examples, where about 1 is the error of a constant."""
    unknowns: int = 0
    doubt: Callable[[], float] | None = None
    """Measures `PolishResult.doubt`, which is worth its time only for the one that is kept."""


class Refit:
    """Works on a copy of the model, on the CPU and in float64, with outputs of unit size."""

    def __init__(self, problem: Supervised) -> None:
        assert isinstance(problem.model, Model)
        self.problem, self.model = problem, copy.deepcopy(problem.model).cpu().double().eval()
        self.parts, self.layers = pinnable_parts(self.model), linear_layers(self.model.readout)
        self.inputs, targets = self._affordable(*problem.examples(_MOST_EXAMPLES))
        self.labelled = targets != IGNORED if problem.schema.per_position else None
        self.targets = targets if self.labelled is None else targets[self.labelled]
        self.is_regression = not (problem.classifies or problem.loss_function)
        self.is_classification = problem.classifies and not problem.loss_function
        self.origin, self.unit = torch.zeros(1), torch.ones(1)
        if self.is_regression:
            self.origin, self.unit = units_of(targets, self.layers[0].bias is not None)
            self.targets = (targets - self.origin) / self.unit

    @torch.no_grad()
    def solutions(self, weights: dict[str, Any]) -> list[Solution]:
        """Those near the trained `weights`, the best first."""
        found = self._smallest_first(weights, math.inf)
        if found and self.is_regression and found[0].error > 10 * FITTED:
            # Exact matrices show more clearly which of their dimensions only fit the noise.
            found += self._smallest_first(found[0].weights, found[0].unknowns)
        return sorted(found, key=_criterion)

    @torch.no_grad()
    def as_given(self, weights: dict[str, Any], choices: int) -> Solution:
        """Exact weights for class labels, which were found by making that many choices."""
        self.model.load_state_dict(weights)
        outputs = self.model.readout(features := self._features())
        criterion, error = self._criterion(features, choices), self._error(outputs)
        rescale(self.layers[-1], self.origin, calibration(outputs, self.targets))
        return self._as_it_stands(0.0, criterion, error, choices)

    def _smallest_first(self, weights: dict[str, Any], most: float) -> list[Solution]:
        """Solutions with fewer than `most` unknowns, for as long as more unknowns help."""
        self.model.load_state_dict(weights)
        rescale(self.layers[-1], -self.origin / self.unit, 1 / self.unit)
        self.regression = Regression(self.model, self.inputs, self.targets)
        self.readout = copy_weights(self.model.readout)
        constants = [part.constants().clone() for part in self.parts]
        trained, reduced = self._reductions(constants)
        found: list[Solution] = []
        for subspace in (*reversed(reduced), None):
            best = min(found, key=_criterion, default=None)
            if len((unknowns := Unknowns(self.parts, constants, subspace)).start) >= most:
                break
            new = list(self._solve(unknowns, trained))
            for triangular in triangular_near(unknowns) if self.is_regression else ():
                new += self._solve(triangular, trained)
            found += new
            is_enough = best is not None and best.error <= 1.25 * trained + 0.002
            if is_enough and min(found, key=_criterion) is best:
                break
            if any(each.error <= 10 * FITTED for each in new):
                break
        return sorted(found, key=_criterion)

    def _reductions(self, constants: list[Tensor]) -> tuple[float, list[Subspace]]:
        """The error of the trained constants, and the subspaces where they do nearly as well."""
        trained = self._glance(Unknowns(self.parts, constants, None))
        part, blocks, found = self.parts[0], constants[0], []
        is_single = len(self.parts) == 1 and isinstance(part, Pinnable) and blocks.shape[1] == 1
        # The identity, which fills up a subspace, need not keep the relations of a ring.
        if is_single and part.theory.kind != "ring" and blocks.shape[-1] <= _LARGEST_REDUCED:
            assert isinstance(part, Pinnable)
            for subspace in subspaces(part, blocks, lambda: self.model.readout(self._features())):
                if not self._glance(Unknowns(self.parts, constants, subspace)) < trained + 0.15:
                    break
                found.append(subspace)
        return trained, found

    def _glance(self, unknowns: Unknowns) -> float:
        """The error at the start of `unknowns` under a new last layer, with Akaike's penalty."""
        self.model.readout.load_state_dict(self.readout)
        try:
            unknowns.try_out(unknowns.start)
        except torch.linalg.LinAlgError:
            return math.inf
        inputs = self.model.readout[:-1](self._features())  # type: ignore[index]
        if not inputs.isfinite().all():
            return math.inf
        if not self.is_regression:
            rank = refit_layers(self.model.readout[-1:], inputs, self._loss, _STEPS_FOR_A_GLANCE)  # type: ignore[index]
            outputs = self.layers[-1](inputs)
            chance = min(rank, unknowns.shapes[0][-1] ** 2) * outputs.shape[1] / len(inputs)
            return self._error(outputs) + chance / math.log(max(2, outputs.shape[1]))
        span = decomposed(nn.functional.pad(inputs, (0, 1), value=1.0))[0]
        return self._error(span @ (span.T @ self.targets)) * (1 + 2 * span.shape[1] / len(span))

    def _solve(self, unknowns: Unknowns, trained: float) -> Iterator[Solution]:
        part = self.parts[0]
        if self.problem.classifies and len(self.parts) == 1 and isinstance(part, Pinnable):
            for rounded in with_finite_orders(part, unknowns.start.view(*unknowns.shapes)):
                found = list(self._by_descent(unknowns, rounded.flatten(), _WORTH_OF_FINITE_ORDERS))
                yield from found
                if any(each.error <= trained for each in found):
                    return
        values, residual = unknowns.project(unknowns.start)
        if not residual <= EXACT_RESIDUAL:
            return
        if self.is_regression and self.model.feature_size <= _LARGEST_SOLVED:
            self.model.readout.load_state_dict(self.readout)
            points = self._points(unknowns, values, trained)
            best = min(points, key=self.regression.criterion, default=None)
            if best is not None and math.isfinite(best.error):
                self.regression.write(best)
                solution = self._solution(unknowns, best.values, self.regression.criterion(best))
                doubt = partial(self.regression.doubt, unknowns, best, self.unit)
                yield replace(solution, doubt=doubt)
                if len(self.layers) == 1 or best.error <= 1.25 * trained + FITTED:
                    return
        yield from self._by_descent(unknowns, values)

    def _by_descent(
        self, unknowns: Unknowns, values: Tensor, bonus: float = 0
    ) -> Iterator[Solution]:
        """These constants under each kind of readout, unless their features overflow."""
        self.model.readout.load_state_dict(self.readout)
        unknowns.try_out(values)
        if not (features := self._features()).isfinite().all():
            return
        simple = list(self._linear_maps(features, unknowns)) if self.is_classification else []

        def solution(weights: int) -> Solution:
            criterion = self._criterion(features, weights) + len(values) - bonus
            return self._solution(unknowns, values, criterion)

        for linear, weights in simple:
            write_readout(self.model.readout, linear)
            yield solution(weights)
        if (has_hidden := len(self.layers) > 1) or not simple:
            self.model.readout.load_state_dict(self.readout)
            rank = refit_layers(self.model.readout, features, self._loss, _STEPS)
            yield solution(rank * (self.model.out_size + has_hidden * _UNITS_OF_A_WIDE_LAYER))

    def _linear_maps(self, features: Tensor, unknowns: Unknowns) -> Iterator[tuple[Tensor, int]]:
        """Each with the number of weights that it is free in."""
        if not holds_linear_maps(self.model.readout):
            return
        outputs, has_bias = self.model.readout(features), self.layers[0].bias is not None
        linear, rank = linear_fit(features, outputs, has_bias, self._loss, _STEPS)
        yield linear, rank * len(linear)
        if self.model.invariant is None and self.parts == [self.model.algebra]:
            dim, size = self.parts[0].constants().shape[-1], unknowns.shapes[0][-1]
            if isinstance(self.parts[0], Pinnable) and dim * dim == features.shape[1]:
                for each in vector_fits(features.view(-1, dim, dim), linear, self._loss, _STEPS):
                    yield each, min(rank, size + 2) * len(linear)

    def _points(self, unknowns: Unknowns, values: Tensor, trained: float) -> Iterator[Point]:
        """Fits by a linear map, and then by ever more hidden units for as long as those help."""
        regression, best = self.regression, None
        if holds_linear_maps(self.model.readout):
            yield (best := regression.descend(unknowns, regression.point(unknowns, values, None)))
        if len(self.layers) != 2 or (best and best.error <= 1.1 * trained + FITTED):
            return
        for point in regression.narrowings(unknowns, values, weights_of(self.layers[0])):
            if best is None or regression.criterion(point) < regression.criterion(best):
                best = point
            elif best.error <= 1.25 * trained:
                break
            if best.error <= FITTED:
                break
        if best is not None:
            yield (best := regression.without_spare_units(unknowns, best))
            if best.hidden is not None and holds_linear_maps(self.model.readout):
                yield regression.descend(unknowns, regression.point(unknowns, best.values, None))

    def _solution(self, unknowns: Unknowns, values: Tensor, criterion: float) -> Solution:
        values, residual = unknowns.project(values)
        unknowns.pin(values)
        error = self._error(outputs := self.model.readout(self._features()))
        if self.is_classification:
            rescale(self.layers[-1], self.origin, calibration(outputs, self.targets))
        rescale(self.layers[-1], self.origin, self.unit)
        return self._as_it_stands(residual, criterion, error, len(values))

    def _as_it_stands(
        self, residual: float, criterion: float, error: float, unknowns: int
    ) -> Solution:
        weights = copy_weights(self.model)

        def doubt() -> float:
            self.model.load_state_dict(weights)
            return share_of_new_classes(self.model, self.inputs)

        has_classes = self.is_classification and self.labelled is None
        return Solution(
            weights, residual, criterion, error, unknowns, doubt if has_classes else None
        )

    def _features(self) -> Tensor:
        if self.labelled is None:
            return self.model.features(self.inputs)
        return self.model.features_of(self.model.algebra.embed_prefixes(self.inputs))[self.labelled]

    def _loss(self, outputs: Tensor) -> Tensor:
        if self.is_classification:
            return noisy_label_loss(outputs, self.targets)
        return self.problem.loss_of(outputs, self.targets)

    def _error(self, outputs: Tensor) -> float:
        if self.is_regression:
            return float((outputs - self.targets).square().mean())
        return float(self._loss(outputs)) / math.log(max(2, outputs.shape[-1]))

    def _criterion(self, features: Tensor, weights: int) -> float:
        """Akaike's for labels, where Schwarz's would give up rare classes; otherwise Schwarz's."""
        outputs = self.model.readout(features)
        if not self.is_regression:
            return 2 * len(outputs) * float(self._loss(outputs)) + 2 * weights
        return deviance(outputs - self.targets) + weights * math.log(outputs.numel())

    def _affordable(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """As many examples as a full-batch step can afford, evenly spaced."""
        widest = max(self.model.feature_size, *(layer.out_features for layer in self.layers))
        positions = targets.numel() if self.problem.schema.per_position else len(targets)
        shares = (
            positions * widest / _MOST_ENTRIES,
            cost_of(self.model, inputs) / _MOST_MULTIPLICATIONS,
            targets.is_floating_point() * min(targets.numel() / _MOST_NUMBERS, len(targets) / 1000),
        )
        kept = (each[:: math.ceil(max(shares))].cpu() for each in (inputs, targets))
        inputs, targets = (each.double() if each.is_floating_point() else each for each in kept)
        return inputs, targets


def _criterion(solution: Solution) -> float:
    return solution.criterion
