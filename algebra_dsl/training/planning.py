"""What training decides by itself, where the settings and `regularize` clauses are silent."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import cycle, islice

import numpy as np
import torch

from algebra_dsl.algebras import Algebra
from algebra_dsl.algebras.words.matrices import LearnedMatrices
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.generators import pinnable_parts
from algebra_dsl.representations.starts import determinant_signs
from algebra_dsl.training.distributed import from_first_rank
from algebra_dsl.training.polish.polishing import solvable_laws
from algebra_dsl.training.polish.regression import cost_of
from algebra_dsl.training.problem import Problem
from algebra_dsl.training.readout_layers import linear_layers, rescale, units_of
from algebra_dsl.training.search import Round, rounds_for
from algebra_dsl.training.skill import MOST_EXAMPLES, Yardstick
from algebra_dsl.training.supervised import Supervised

_OF_THE_OPTIMIZER = {
    "epochs", "steps", "batch", "rate", "weight_decay", "clip", "patience", "separation",
    "optimizer",
}  # fmt: skip
_FEWEST_STEPS, _FEWEST_STEPS_BEFORE_POLISH = 1_000, 400
_FEWEST_JUDGED_STEPS = 50
"""A shorter run is not expected to learn."""
_RATE_OF_SMALL_MODELS, _SMALL = 0.03, 100
_RESTARTS, _RESTARTS_IF_CHEAP = 2, 4
_CHEAP = 2e9
"""The multiplications for the features of one attempt."""
_MOST_FREE_CONSTANTS = 1_000
_WARM = 0.5
"""Weights whose error is below this share of a constant's were trained before."""


@dataclass(frozen=True)
class TrainingPlan:
    settings: TrainSettings
    rounds: list[Round] = field(default_factory=list)
    """Of the search. They come before the attempts that train the model itself."""
    yardstick: Yardstick | None = None
    judges: bool = False
    """Whether an attempt that learns nothing is a failure."""
    is_thorough: bool = False
    """Whether attempts go on until the result is known to be as good as the data allow."""
    is_fresh: bool = True
    """Whether the weights hold nothing worth keeping, so that the laws can wait."""
    unit: float | None = None
    """The deviation of a regression's targets, in which errors and the last layer are measured."""
    was_pinned: bool = False
    """Whether an earlier polish, or the user, has fixed the generators."""

    @property
    def attempts(self) -> int:
        return len(self.rounds) + self.settings.restarts + 1


def plan_training(problem: Problem, settings: TrainSettings, adds_laws: bool) -> TrainingPlan:
    """All processes come to the same plan."""
    model, written = problem.model, {*settings.written}
    if not isinstance(model, Model):
        return TrainingPlan(settings)
    regularized = [each for each in model.ledger.values() if each.status == "regularized"]
    if not isinstance(problem, Supervised) or problem.loss_function:
        restarts = _RESTARTS if regularized and "restarts" not in written else settings.restarts
        return TrainingPlan(replace(settings, restarts=restarts), is_fresh=not model.record.history)

    yardstick, has_length = Yardstick(problem), bool(written & {"epochs", "steps"})
    inputs, targets = yardstick.training
    is_balanced = bool(regularized) and all(each.is_balanced for each in regularized)
    is_fresh = from_first_rank(lambda: _is_fresh(model, yardstick))
    if settings.polish is None and regularized and not has_length:
        settings = replace(settings, polish=_polish_covers(model))
    if is_balanced and "rate" not in written and model.feature_size <= _SMALL:
        settings = replace(settings, rate=_RATE_OF_SMALL_MODELS)
    steps = settings.steps or settings.epochs * problem.training.steps
    fewest = _FEWEST_STEPS_BEFORE_POLISH if is_balanced and settings.polish else _FEWEST_STEPS
    if not has_length and steps < fewest:
        settings, steps = replace(settings, steps=fewest), fewest

    rounds: list[Round] = []
    is_small_and_free = _is_free(model) and len(inputs) < MOST_EXAMPLES
    is_open = (is_balanced or is_small_and_free) and is_fresh and not has_length
    is_tuned = bool(written & _OF_THE_OPTIMIZER) or adds_laws
    if is_open and not is_tuned and settings.polish is not False and _polish_covers(model):
        sizes = from_first_rank(lambda: rounds_for(model, inputs, problem.schema.per_position))
        rounds = [Round(*each) for each in sizes]
    is_open &= is_balanced or bool(rounds)
    cost = from_first_rank(lambda: cost_of(model, inputs[:1]) * steps * settings.batch)
    is_thorough, judges = is_open and bool(rounds or cost <= _CHEAP), steps >= _FEWEST_JUDGED_STEPS
    is_searched = any(each.dim is None for each in rounds)
    if judges and is_fresh and model.algebra.learns and not (is_searched or "restarts" in written):
        is_cheap = is_open and cost <= _CHEAP
        settings = replace(settings, restarts=_RESTARTS_IF_CHEAP if is_cheap else _RESTARTS)
    yardstick.is_thorough, unit = is_thorough, None
    if not problem.classifies and (is_balanced or not (regularized or "rate" in written)):
        unit = from_first_rank(lambda: _unit_of(model, targets))
    pinned = any(part.pinned for part in pinnable_parts(model))
    return TrainingPlan(settings, rounds, yardstick, judges, is_thorough, is_fresh, unit, pinned)


def _is_free(model: Model) -> bool:
    """Whether it learns a few matrices under no relation, whose errors long words magnify."""
    algebra, is_exact = model.algebra, all(x.status == "exact" for x in model.ledger.values())
    is_free = is_exact and isinstance(algebra, LearnedMatrices) and not algebra.pinned
    return is_free and len(model.theory.generators) * model.feature_size <= _MOST_FREE_CONSTANTS


def _polish_covers(model: Model) -> bool:
    """Whether the regularized laws are just those that polish can make exact."""
    weights = model.ledger.weights()
    return {*solvable_laws(model)} == {name for name, weight in weights.items() if weight}


def measure_in_units(plan: TrainingPlan) -> None:
    """Make an attempt go the same way whatever the origin and the unit of the targets."""
    if plan.unit is None or (yardstick := plan.yardstick) is None:
        return
    problem, model = yardstick.problem, yardstick.problem.model
    assert isinstance(model, Model)
    problem.encoding.target_scale = plan.unit
    for last in linear_layers(model.readout)[-1:]:
        problem.units = dict.fromkeys(last.parameters(), plan.unit)
        if not model.record.history and from_first_rank(lambda: _is_fresh(model, yardstick)):
            origin = from_first_rank(lambda: yardstick.training[1].cpu().double().mean(0))
            rescale(last, origin, origin.new_tensor([plan.unit]))


def vary_determinants(model: Model, number: int) -> None:
    """Signs for attempt `number`, where the user chose none. No step can change them."""
    for part in model.modules():
        if isinstance(part, LearnedMatrices) and part.may_choose_signs:
            patterns = determinant_signs(part.solved_theory, np.random.default_rng(0))
            part.choose_signs(torch.from_numpy(next(islice(cycle(patterns), number, None))))


def _is_fresh(model: Model, yardstick: Yardstick) -> bool:
    try:
        return not yardstick.measure(model).error < _WARM
    except (AlgebraError, torch.linalg.LinAlgError):
        return True  # Training meets the same fault, and names its cause.


def _unit_of(model: Model, targets: torch.Tensor) -> float | None:
    """None if the algebra scales its outputs itself."""
    if type(model.algebra).adapt is not Algebra.adapt:
        return None
    layers = linear_layers(model.readout)
    wide = targets.cpu().double()
    origin, _ = units_of(targets, bool(layers) and layers[-1].bias is not None)
    return float((wide - origin).square().mean().sqrt()) or None
