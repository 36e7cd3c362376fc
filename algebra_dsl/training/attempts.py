"""Train, polish and score a model; then again from fresh weights, while the result falls short."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import nn

from algebra_dsl.compiler import Model, build_model
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import cpu_by_default, seeded
from algebra_dsl.training import distributed
from algebra_dsl.training.checkpoint import Checkpoint
from algebra_dsl.training.collapse import collapse_of
from algebra_dsl.training.feeds import derive_seed
from algebra_dsl.training.loop import Diverged, History, run_epochs
from algebra_dsl.training.objective import AddedLaws, Objective
from algebra_dsl.training.packing import copy_weights
from algebra_dsl.training.problem import Problem, Scores, finite_or_none

Attempt = dict[str, Any]
"""`weights`, `history`, `metrics`, the `scores` by which it is judged, and polish's `refusal`."""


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
    """Leaves the model in eval mode, with the weights that are best on the validation data."""
    model = job.problem.model
    with _restored_on_error(model) as start:
        best = _best_attempt(job, start, progress, checkpoint)
        model.load_state_dict(best["weights"])
        metrics = best["metrics"] | job.problem.conclude(best["metrics"], progress)
    if isinstance(model, Model):
        model.record.metrics, model.record.history = metrics, best["history"]
    model.eval()
    return FitResult(metrics, best["history"])


def _best_attempt(
    job: Job, start: dict[str, Any], progress: bool, checkpoint: Checkpoint | None
) -> Attempt:
    state = {} if checkpoint is None else checkpoint.state
    state.setdefault("attempts", 0)
    while state["attempts"] <= job.settings.restarts:
        number = state["attempts"]
        if "best" in state and not _shortfall(job, state["best"]):
            break
        seed = derive_seed(job.seed, number, 0) if number else job.seed
        if number:
            _reinitialise(job.problem.model, start, seed)
        try:
            attempt = _attempt(job, seed, progress, checkpoint)
        except Diverged as error:
            if number == job.settings.restarts and "best" not in state:
                raise
            shortfall: str | None = error.message
        else:
            shortfall = _shortfall(job, attempt)
            rivals = (state.get("best", attempt), attempt)
            state["best"] = max(rivals, key=lambda each: _standing(job, each))
        if shortfall and job.settings.restarts and progress:
            distributed.announce(f"attempt {number + 1}: {shortfall}")
        state["attempts"] += 1
        state.pop("loop", None)
    state["best"]["metrics"]["attempts"] = state["attempts"]
    return state["best"]


def _attempt(job: Job, seed: int, progress: bool, checkpoint: Checkpoint | None) -> Attempt:
    problem, model = job.problem, job.problem.model
    with seeded(seed):
        settings = problem.prepare(job.settings)
    objective = Objective(problem, job.added, settings.separation)
    history = run_epochs(
        objective,
        settings,
        seed=seed,
        evaluate=lambda: _after_epoch(objective),
        progress=progress,
        checkpoint=checkpoint,
    )
    with seeded(seed):
        polished, refusal = _polish(problem) if settings.polish else (None, None)
    with seeded(seed), torch.no_grad():
        on_training = problem.score(held_out=False)
        held_out = problem.score(held_out=True) if problem.validates else {"examples": 0}
        metrics = _prefixed("train", on_training) | _prefixed("validation", held_out)
        if isinstance(model, Model):
            metrics["law_loss"] = 0.0
        metrics |= _law_scores(objective) | {"polish": polished, "epochs": len(history)}
    with seeded(seed):
        found = distributed.from_first_rank(lambda: isinstance(model, Model) and collapse_of(model))
    return {
        "weights": copy_weights(model),
        "history": history,
        "metrics": metrics | {"collapse": found or None},
        "scores": held_out if problem.validates else on_training,
        "refusal": refusal,
    }


def _polish(problem: Problem) -> tuple[dict[str, Any], str | None]:
    """What polish says, and its message if it could have been applied and was not."""
    # It brings in much of scipy, for which `predict` and most fits need not wait.
    from algebra_dsl.training.polish.projection import can_polish, polish_problem

    model: Any = problem.model

    def polished() -> tuple[dict[str, Any], dict[str, Any]]:
        with cpu_by_default():
            return polish_problem(model, problem).to_json(), model.state_dict()

    result, weights = distributed.from_first_rank(polished)
    if distributed.rank():
        model.load_state_dict(weights)
    return result, result["message"] if can_polish(model) else None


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


def _shortfall(job: Job, attempt: Attempt) -> str | None:
    """Why this attempt calls for another."""
    return (
        attempt["metrics"]["collapse"] or _missed_goal(job, attempt["scores"]) or attempt["refusal"]
    )


def _missed_goal(job: Job, scores: Scores) -> str | None:
    goal = job.settings.goal
    if goal is None:
        return None
    accuracy, negated_loss = job.problem.merit(scores)
    if job.problem.classifies:
        return (
            f"the accuracy {accuracy:.4g} is below the goal {goal:g}" if accuracy < goal else None
        )
    loss = -negated_loss
    return f"the loss {loss:.4g} is above the goal {goal:g}" if loss > goal else None


def _standing(job: Job, attempt: Attempt) -> tuple[bool, bool, float, float]:
    collapsed = bool(attempt["metrics"]["collapse"])
    return not _shortfall(job, attempt), not collapsed, *job.problem.merit(attempt["scores"])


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
def _restored_on_error(model: nn.Module) -> Iterator[dict[str, Any]]:
    """Gives the weights. An interruption keeps what was learned, but a fault undoes it."""
    weights, modes = copy_weights(model), {part: part.training for part in model.modules()}
    gradients = {each: each.grad for each in model.parameters()}
    try:
        yield weights
    except Exception:
        model.load_state_dict(weights)
        for part, training in modes.items():
            part.training = training
        for each, gradient in gradients.items():
            each.grad = gradient
        raise
