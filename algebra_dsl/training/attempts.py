"""Train, polish and score a model; then again from fresh weights, while the result falls short."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import nn

from algebra_dsl.algebras.base import Features
from algebra_dsl.algebras.shared.self_fitting import SelfFitting
from algebra_dsl.compiler import Model, build_model
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError, AlgebraWarning
from algebra_dsl.nn.modes import seeded
from algebra_dsl.training import distributed, self_fitting
from algebra_dsl.training.angles import vary_angles
from algebra_dsl.training.checkpoint import Checkpoint
from algebra_dsl.training.collapse import collapse_of
from algebra_dsl.training.feeds import derive_seed
from algebra_dsl.training.from_laws import NoData, solve_laws
from algebra_dsl.training.judging import Attempt, is_usable, shortfall_of, standing, warning_about
from algebra_dsl.training.loop import Diverged, History, run_epochs
from algebra_dsl.training.objective import AddedLaws, Objective
from algebra_dsl.training.packing import copy_weights
from algebra_dsl.training.planning import (
    TrainingPlan,
    measure_in_units,
    plan_training,
    vary_determinants,
)
from algebra_dsl.training.polish.polishing import polish_model, solvable_laws
from algebra_dsl.training.problem import LawsAlone, Problem, Scores, finite_or_none
from algebra_dsl.training.search import Round, search
from algebra_dsl.training.skill import Yardstick
from algebra_dsl.training.supervised import Supervised


@dataclass(frozen=True)
class Job:
    """All that decides the outcome of training."""

    problem: Problem
    settings: TrainSettings
    seed: int
    added: AddedLaws = field(default_factory=AddedLaws)

    def __post_init__(self) -> None:
        model, settings = self.problem.model, self.settings
        if not any(weights.requires_grad for weights in model.parameters()):
            hint = "Add a readout, such as `readout linear(out=1)`."
            message = f"this {type(model).__name__} has no weights to learn"
            raise AlgebraError(message, hint=hint if isinstance(model, Model) else None)
        if self.problem.classifies and (settings.goal or 0) > 1:
            message = "for classification, `goal` is an accuracy from 0 to 1"
            raise AlgebraError(message, hint="Try `goal=0.99`.")
        for name in () if isinstance(model, Model) else ("separation", "polish"):
            if getattr(settings, name):
                raise AlgebraError(f"`{name}` does not apply to a plain module", hint="Remove it.")


@dataclass(frozen=True)
class FitResult:
    """What `ad.fit` returns. A compiled model keeps both parts in `model.record` too.

    >>> x = torch.randn(20, 2)
    >>> result = ad.fit(torch.nn.Linear(2, 1), x, x[:, 0], epochs=3, progress=False)
    >>> len(result.history), result.metrics["validation_examples"]
    (3, 2)
    """

    metrics: dict[str, Any]
    """Measured on the final weights."""
    history: History = field(repr=False)
    """One entry for each epoch."""


def run_job(job: Job, progress: bool = True, checkpoint: Checkpoint | None = None) -> FitResult:
    """Leaves the model in eval mode, with the weights of the best attempt."""
    model = job.problem.model
    with _restored_on_error(model):
        solved = _solve_laws(job)
        if not job.added.loss and (fitted := _fit_itself(job, progress)):
            plan, best = fitted
        elif solved is not None and isinstance(job.problem, NoData):
            plan, best = TrainingPlan(job.settings), _scored(job, None, job.seed, [], solved[0])
            best["metrics"]["attempts"] = solved[1]
        else:
            with seeded(job.seed):
                plan = plan_training(job.problem, job.settings, job.added.loss is not None)
            best = _best_attempt(job, plan, progress, checkpoint)
        best["metrics"]["warning"] = warning_about(job.problem, plan, best)
        model.load_state_dict(best["weights"])
        metrics = best["metrics"] | job.problem.conclude(best["metrics"], progress)
    if isinstance(model, Model):
        model.record.metrics, model.record.history = metrics, best["history"]
    model.eval()
    if metrics["warning"] and not distributed.rank():
        warnings.warn(AlgebraWarning(metrics["warning"]), stacklevel=3)
    return FitResult(metrics, best["history"])


def _best_attempt(
    job: Job, plan: TrainingPlan, progress: bool, checkpoint: Checkpoint | None
) -> Attempt:
    state = {} if checkpoint is None else checkpoint.state
    state.setdefault("attempts", 0)
    state.setdefault("errors", [])
    start = copy_weights(job.problem.model)

    def shortfall(attempt: Attempt) -> str | None:
        return shortfall_of(job.problem, plan, attempt, state["errors"])

    while (number := state["attempts"]) < plan.attempts:
        if "best" in state and not shortfall(state["best"]):
            break
        if "best" in state and number == len(plan.rounds) > 0 and is_usable(plan, state["best"]):
            break  # The model itself is trained only if the search has found nothing.
        seed = derive_seed(job.seed, number, 0) if number else job.seed
        if number:
            _reinitialise(job.problem.model, start, seed)
        try:
            if number < len(plan.rounds):
                attempt = _search(job, plan, plan.rounds[number], seed, progress)
            else:
                attempt = _train(job, plan, number - len(plan.rounds), seed, progress, checkpoint)
        except Diverged as error:
            if number == plan.attempts - 1 and "best" not in state:
                raise
            attempt, cause = None, error.message
        else:
            cause = "no copy came near a solution of the laws"
        if attempt is not None:
            state["errors"].append(attempt["skill"] and attempt["skill"]["pooled"])
            rivals = (state.get("best", attempt), attempt)
            state["best"] = max(rivals, key=lambda each: standing(job.problem, plan, each))
            cause = shortfall(attempt) or ""
        if cause and plan.attempts > 1 and progress:
            distributed.announce(f"attempt {number + 1}: {cause}")
        state["attempts"] += 1
        state.pop("loop", None)
    state["best"]["metrics"]["attempts"] = state["attempts"]
    return state["best"]


def _train(
    job: Job,
    plan: TrainingPlan,
    number: int,
    seed: int,
    progress: bool,
    checkpoint: Checkpoint | None,
) -> Attempt:
    problem, model = job.problem, job.problem.model
    if number and isinstance(model, Model):
        vary_determinants(model, number)
        vary_angles(model, plan.yardstick, seed)
    with seeded(seed):
        settings = problem.prepare(plan.settings)
        measure_in_units(plan)
    rises = (plan.is_fresh or number > 0) and not isinstance(problem, LawsAlone)
    objective = Objective(problem, job.added, settings.separation, rises)
    train = partial(
        run_epochs,
        objective,
        seed=seed,
        evaluate=lambda: _after_epoch(objective),
        progress=progress,
        checkpoint=checkpoint,
    )
    history, polished = train(settings), None
    if longer := problem.continued(history[-1]):
        history += [each | {"epoch": len(history) + each["epoch"]} for each in train(longer)]
    if settings.polish and isinstance(model, Model):
        with seeded(seed):
            polished = _in_first_rank(model, lambda: polish_model(model, problem).to_json())
    return _scored(job, plan.yardstick, seed, history, polished)


def _search(job: Job, plan: TrainingPlan, size: Round, seed: int, progress: bool) -> Attempt | None:
    yardstick = plan.yardstick
    assert yardstick is not None
    if progress:
        distributed.announce(f"training {size.copies} copies for {size.steps:,} steps")
    with seeded(seed):
        found = _in_first_rank(job.problem.model, lambda: search(yardstick, size))
    return found and _scored(job, yardstick, seed, found[1], found[0])


def _solve_laws(job: Job) -> tuple[dict[str, Any], int] | None:
    """Where there are no data, or no features until the laws are exact: polish, and the starts."""
    model = job.problem.model
    if not (isinstance(model, Model) and solvable_laws(model)):
        return None
    comes_first = any(isinstance(x, Features) and x.needs_exact_laws for x in model.modules())
    if not (comes_first or (isinstance(job.problem, NoData) and job.settings.polish is not False)):
        return None
    with seeded(job.seed):
        return _in_first_rank(model, lambda: solve_laws(model, job.seed))


def _fit_itself(job: Job, progress: bool) -> tuple[TrainingPlan, Attempt] | None:
    """For an algebra with a search of its own. None if it is to be trained by descent."""
    problem, model = job.problem, job.problem.model
    if not (isinstance(model, Model) and isinstance(model.algebra, SelfFitting)):
        return None
    model.algebra.release()
    model.update_ledger()
    if not self_fitting.serves(problem, job.settings):
        return None
    with seeded(job.seed):
        problem.prepare(job.settings)
        polished = _in_first_rank(model, lambda: self_fitting.fit(problem, job.settings, job.seed))
    if progress and polished and not polished["applied"]:
        distributed.announce(f"polish {polished['message']}")
    yardstick = Yardstick(problem) if isinstance(problem, Supervised) else None
    attempt = _scored(job, yardstick, job.seed, [], polished)
    attempt["metrics"]["attempts"] = 1
    return TrainingPlan(job.settings, judges=yardstick is not None), attempt


def _in_first_rank(model: nn.Module, change: Callable[[], Any]) -> Any:
    """What `change` gives. Every process gets the weights that it leaves in `model`."""
    result, weights = distributed.from_first_rank(lambda: (change(), model.state_dict()))
    if distributed.rank():
        model.load_state_dict(weights)
    return result


def _scored(
    job: Job,
    yardstick: Yardstick | None,
    seed: int,
    history: History,
    polished: dict[str, Any] | None,
) -> Attempt:
    problem, model = job.problem, job.problem.model
    with seeded(seed), torch.no_grad():
        on_training = problem.score(held_out=False)
        held_out = problem.score(held_out=True) if problem.validates else {"examples": 0}
        metrics = _prefixed("train", on_training) | _prefixed("validation", held_out)
        if isinstance(model, Model):
            metrics["law_loss"] = 0.0
        metrics |= _law_scores(Objective(problem, job.added))
    with seeded(seed):
        found = distributed.from_first_rank(lambda: isinstance(model, Model) and collapse_of(model))
        skill = yardstick and distributed.from_first_rank(lambda: asdict(yardstick.measure(model)))
    metrics |= {"polish": polished, "epochs": len(history), "collapse": found or None}
    is_refused = polished is not None and isinstance(model, Model) and solvable_laws(model)
    return {
        "weights": copy_weights(model),
        "history": history,
        "metrics": metrics | {"learned": skill and skill["learned"]},
        "scores": held_out if problem.validates else on_training,
        "skill": skill,
        "refusal": polished["message"] if polished and is_refused else None,
    }


def _after_epoch(objective: Objective) -> Scores:
    problem = objective.problem
    scores = problem.score(held_out=True, final=False) if problem.validates else {}
    scores.pop("examples", None)
    return _law_scores(objective) | _prefixed("validation", scores)


def _law_scores(objective: Objective) -> Scores:
    loss = objective.model_laws(objective.problem.latents())
    return {} if loss is None else {"law_loss": finite_or_none(float(loss))}


def _prefixed(prefix: str, scores: Scores) -> Scores:
    return {f"{prefix}_{name}": value for name, value in scores.items()}


def _reinitialise(model: nn.Module, start: dict[str, Any], seed: int) -> None:
    """Back to `start`, which undoes polish, with fresh values for the weights that are learned."""
    model.load_state_dict(start)
    if not isinstance(model, Model):
        _reset_layers(model, seed)
        return
    try:
        fresh = build_model(replace(model.origin, seed=seed)).state_dict()
    except AlgebraError:
        # The model names Python objects, which its text alone cannot make again.
        _reset_layers(model, seed)
        return
    learned = {name for name, weights in model.named_parameters() if weights.requires_grad}
    model.load_state_dict({name: fresh[name] for name in learned & fresh.keys()}, strict=False)


def _reset_layers(model: nn.Module, seed: int) -> None:
    with seeded(seed):
        for layer in model.modules():
            reset = getattr(layer, "reset_parameters", None)
            if reset and all(weights.requires_grad for weights in layer.parameters()):
                reset()


@contextmanager
def _restored_on_error(model: nn.Module) -> Iterator[None]:
    """An interruption keeps what was learned, but a fault undoes it."""
    weights, modes = copy_weights(model), {part: part.training for part in model.modules()}
    gradients = {each: each.grad for each in model.parameters()}
    try:
        yield
    except Exception:
        model.load_state_dict(weights)
        for part, training in modes.items():
            part.training = training
        for each, gradient in gradients.items():
            each.grad = gradient
        raise
