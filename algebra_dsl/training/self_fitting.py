"""Fit and polish an algebra that has a search of its own, and judge what that finds."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import torch

from algebra_dsl.algebras.shared.self_fitting import Labelled, SelfFitting, TrainingData
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import listing
from algebra_dsl.nn.modes import cpu_by_default
from algebra_dsl.training import distributed
from algebra_dsl.training.encoding import direct_classifier
from algebra_dsl.training.operations.entries import EntryProblem
from algebra_dsl.training.problem import LawsAlone, Problem
from algebra_dsl.training.supervised import Supervised

_OF_DESCENT = {"epochs", "steps"}
_MOST_EXAMPLES = 200_000
_LEAST_AGREEMENT = 0.85
"""With the given entries of a table. The others are taken to be slips."""
_SLACK = 0.002
"""The accuracy that rounding may always cost."""


def serves(problem: Problem, settings: TrainSettings) -> bool:
    """Whether the search replaces descent. To choose a length of training is to ask for descent."""
    is_descent = bool(_OF_DESCENT & {*settings.written})
    return not is_descent and (isinstance(problem, LawsAlone) or _is_searchable(problem))


@cpu_by_default()
def fit(problem: Problem, settings: TrainSettings, seed: int) -> dict[str, Any] | None:
    """Gives what polish has to say, unless that is turned off."""
    model = problem.model
    assert isinstance(model, Model)
    data = _training_data(problem)
    work, algebra = _working_copy(model)
    algebra.learn(data, seed)
    model.load_state_dict(work.state_dict())
    if settings.polish is False:
        return None
    applied, message = _adopt_best(model, problem, _rounded(model, data, seed))
    return {"applied": applied, "message": message, "residual": 0.0 if applied else None}


def polish(model: Model, problem: Problem | None) -> tuple[bool, str, float | None]:
    """Rounds the weights; and given examples, also what the search makes of those."""
    if isinstance(model.algebra, SelfFitting) and model.algebra.is_rounded:
        return True, "the model is polished already", 0.0
    data, seed = _training_data(problem), model.origin.seed
    candidates = list(_rounded(model, data, seed))
    if problem is not None and _is_searchable(problem):
        work, algebra = _working_copy(model)
        algebra.learn(data, seed)
        candidates = [*_rounded(work, data, seed), *candidates]
    applied, message = _adopt_best(model, problem, iter(candidates))
    if applied and isinstance(problem, Supervised):
        problem.encoding.remember(problem.schema)
        model.record.metrics["per_prefix"] = problem.schema.per_position
    return applied, message, 0.0 if applied else None


def _is_searchable(problem: Problem) -> bool:
    if not isinstance(problem, Supervised):
        return isinstance(problem, EntryProblem)
    algebra = direct_classifier(problem.model)
    return bool(
        algebra and algebra.reads_words and problem.classifies and not problem.loss_function
    )


def _training_data(problem: Problem | None) -> TrainingData:
    if isinstance(problem, EntryProblem):
        return TrainingData(entries={name: rows.numpy() for name, rows in problem.entries.items()})
    if not (isinstance(problem, Supervised) and _is_searchable(problem)):
        return TrainingData()

    def labelled(held_out: bool) -> Labelled:
        inputs, labels = problem.examples(_MOST_EXAMPLES, held_out)
        return inputs.cpu().numpy(), labels.cpu().numpy()

    validation = labelled(True) if problem.validates else None
    return TrainingData(labelled(False), validation, problem.schema.classes or ())


def _working_copy(model: Model) -> tuple[Model, SelfFitting]:
    work = copy.deepcopy(model).cpu().float()
    assert isinstance(work.algebra, SelfFitting)
    return work, work.algebra


def _rounded(model: Model, data: TrainingData, seed: int) -> Iterator[Model]:
    """The search has no say in what is exact: the ledger tries the laws again."""
    work, algebra = _working_copy(model)
    verdicts = (algebra.verdict_on(law).holds for law in model.theory.laws)
    if algebra.round(data, seed) and False not in verdicts:
        yield work


def _adopt_best(model: Model, problem: Problem | None, found: Iterator[Model]) -> tuple[bool, str]:
    candidates = [each.state_dict() for each in found]
    if not candidates:
        return False, "kept the model as trained: no exact solution of the laws was found near it"
    weights = copy.deepcopy(model.state_dict())
    best, remark = candidates[0], ""
    if problem is not None and problem.classifies:
        before, after = _accuracies(problem), []
        for candidate in candidates:
            model.load_state_dict(candidate)
            after.append(_accuracies(problem))
        scores = max(after, key=lambda each: [accuracy for accuracy, _ in each])
        best = candidates[after.index(scores)]
        harm = _harm(before, scores)
        share, count = scores[-1]
        remark = f"; it gets {1 - share:.1%} of the training labels wrong" * (share < 1)
        if isinstance(problem, EntryProblem):
            differences = f"differs from {round((1 - share) * count):,} of the {count:,} examples"
            remark = f"; it {differences}" * (share < 1)
            harm = f"the nearest exact solution {differences}" * (share < _LEAST_AGREEMENT)
        if harm:
            model.load_state_dict(weights)
            return False, f"kept the model as trained: {harm}"
    model.load_state_dict(best)
    facts = model.algebra.describe().items()
    sizes = listing(f"{n:,} {x if n > 1 else x[:-1]}" for x, n in facts if not isinstance(n, bool))
    left = [
        f"`{law.name}`" for law in model.theory.laws if model.ledger[law.name].status != "exact"
    ]
    laws = f"nothing is proved of {listing(left)}" if left else "every law is exact"
    if not model.theory.presented:
        laws += f", but the laws are not known to define {model.theory.name}"
    return True, f"rounded to {sizes}; {laws}{remark}"


@torch.no_grad()
def _accuracies(problem: Problem) -> list[tuple[float, int]]:
    """With the number of examples: on those that are held out, if any, and on the others."""
    with distributed.alone():
        parts = [problem.score(held_out) for held_out in [True] * problem.validates + [False]]
    return [(scores["accuracy"], scores["examples"]) for scores in parts]


def _harm(before: list[tuple[float, int]], after: list[tuple[float, int]]) -> str | None:
    """What the model had only learned by heart may be lost."""
    memorised = max(0, before[-1][0] - before[0][0])
    parts = [("validation", 0.0), ("training", memorised)][-len(before) :]
    for (part, slack), (old, count), (new, _) in zip(parts, before, after, strict=True):
        if old - new > _SLACK + slack + 2 * (max(1 - old, 0) * old / count) ** 0.5:
            return f"the nearest exact solution would hurt {part} (accuracy {old:.4g} -> {new:.4g})"
    return None
