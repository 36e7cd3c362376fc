"""Train, polish and score a model; then again from fresh weights, while the result falls short."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

from torch import Tensor

from algebra_dsl.compiler import Model, build_model
from algebra_dsl.compiler.settings import Task, TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import cpu_by_default, seeded
from algebra_dsl.training import distributed
from algebra_dsl.training.checkpoint import Checkpoint
from algebra_dsl.training.collapse import collapse_of
from algebra_dsl.training.loop import Diverged, derive_seed, run_epochs
from algebra_dsl.training.objectives import (
    Examples,
    Penalty,
    Scores,
    TaskObjective,
    evaluating,
    finite_or_none,
    is_per_prefix,
    merit,
    prefixed,
    score,
)
from algebra_dsl.training.packing import copy_weights, digest
from algebra_dsl.training.ragged import even_parts

Attempt = dict[str, Any]
"""`weights`, `history`, `metrics`, the `scores` by which it is judged, and polish's `refusal`."""


@dataclass(frozen=True)
class Job:
    """All that decides the outcome of training."""

    model: Model
    task: Task
    training: Examples
    validation: Examples | None
    settings: TrainSettings
    seed: int
    penalty: Penalty | None = None
    """The loss of laws that the caller of `fit` adds to the model's own."""

    def identity(self) -> dict[str, Any]:
        """What must be the same for a run to be resumed."""
        model = self.model
        data = [each and _as_tensors(each) for each in (self.training, self.validation)]
        settings = asdict(self.settings)
        del settings["steps"]  # It has become `epochs` by now, and older checkpoints lack it.
        return {
            "model text": digest([model.name, model.spec.span.source.text, str(model.theory)]),
            "data": digest([*data, model.record.classes]),
            "seed": self.seed,
            "dtype": str(model.algebra.anchor.dtype),
            **{f"`{name}`": value for name, value in settings.items()},
        }


def _as_tensors(examples: Examples) -> list[Tensor]:
    return [tensor for _, *part in even_parts(*examples) for tensor in part]


def best_attempt(job: Job, progress: bool, checkpoint: Checkpoint | None) -> Attempt:
    """Leaves the model with the weights of the attempt that is best on the validation data."""
    state = {} if checkpoint is None else checkpoint.state
    state.setdefault("attempts", 0)
    start = copy_weights(job.model)
    while state["attempts"] <= job.settings.restarts:
        number = state["attempts"]
        if "best" in state and not _shortfall(job, state["best"]):
            break
        seed = derive_seed(job.seed, number, 0) if number else job.seed
        if number:
            _reinitialise(job.model, start, seed)
        try:
            attempt = _attempt(job, seed, progress, checkpoint)
        except Diverged as error:
            if number == job.settings.restarts and "best" not in state:
                job.model.load_state_dict(start)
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
    best = state["best"]
    job.model.load_state_dict(best["weights"])
    best["metrics"]["attempts"] = state["attempts"]
    return best


def _attempt(job: Job, seed: int, progress: bool, checkpoint: Checkpoint | None) -> Attempt:
    history = run_epochs(
        TaskObjective(job.model, job.task, job.training, job.settings.separation, job.penalty),
        len(job.training[0]),
        job.settings,
        seed=seed,
        evaluate=lambda: _law_and_validation_scores(job),
        progress=progress,
        checkpoint=checkpoint,
    )
    with seeded(seed):
        attempt = distributed.from_first_rank(lambda: _conclude(job))
    attempt["metrics"]["epochs"] = len(history)
    return attempt | {"history": history}


def _conclude(job: Job) -> Attempt:
    """Polish if that is asked for, then measure."""
    model, polished, refusal = job.model, None, None
    if job.settings.polish:
        # It brings in much of scipy, for which `predict` and most fits need not wait.
        from algebra_dsl.training.polish.projection import can_polish, polish_examples

        with cpu_by_default():
            polished = polish_examples(model, job.task, job.training, job.validation).to_json()
        refusal = polished["message"] if can_polish(model) else None
    on_training = score(model, job.task, job.training)
    scores = score(model, job.task, job.validation) if job.validation else on_training
    metrics = {
        **prefixed("train", on_training),
        **prefixed("validation", scores if job.validation else {}),
        "law_loss": _law_loss(model),
        "train_examples": len(job.training[0]),
        "validation_examples": len(job.validation[0]) if job.validation else 0,
        "per_prefix": is_per_prefix(job.training[1]),
        "polish": polished,
        "collapse": collapse_of(model),
    }
    return {
        "weights": copy_weights(model),
        "metrics": metrics,
        "scores": scores,
        "refusal": refusal,
    }


def _law_and_validation_scores(job: Job) -> Scores:
    scores = score(job.model, job.task, job.validation) if job.validation else {}
    law = {"law_loss": _law_loss(job.model)} if job.model.ledger.weights() else {}
    return law | prefixed("validation", scores)


def _law_loss(model: Model) -> float | None:
    with evaluating(model):
        return finite_or_none(float(model.law_loss()))


def _shortfall(job: Job, attempt: Attempt) -> str | None:
    """Why this attempt calls for another."""
    return (
        attempt["metrics"]["collapse"] or _missed_goal(job, attempt["scores"]) or attempt["refusal"]
    )


def _missed_goal(job: Job, scores: Scores) -> str | None:
    goal = job.settings.goal
    if goal is None:
        return None
    accuracy, negated_loss = merit(job.task, scores)
    if job.task.kind == "classification":
        return (
            f"the accuracy {accuracy:.4g} is below the goal {goal:g}" if accuracy < goal else None
        )
    loss = -negated_loss
    return f"the loss {loss:.4g} is above the goal {goal:g}" if loss > goal else None


def _standing(job: Job, attempt: Attempt) -> tuple[bool, bool, float, float]:
    collapsed = bool(attempt["metrics"]["collapse"])
    return not _shortfall(job, attempt), not collapsed, *merit(job.task, attempt["scores"])


def _reinitialise(model: Model, start: dict[str, Tensor], seed: int) -> None:
    """Back to `start`, which undoes polish, with fresh values for the weights that are learned."""
    model.load_state_dict(start)
    try:
        fresh = build_model(replace(model.origin, seed=seed)).state_dict()
    except AlgebraError:
        # The model names Python objects, which its text alone cannot make again.
        _reset_layers(model, seed)
        return
    learned = {name for name, weights in model.named_parameters() if weights.requires_grad}
    model.load_state_dict({name: fresh[name] for name in learned & fresh.keys()}, strict=False)


def _reset_layers(model: Model, seed: int) -> None:
    with seeded(seed):
        for layer in model.modules():
            reset = getattr(layer, "reset_parameters", None)
            if reset and all(weights.requires_grad for weights in layer.parameters()):
                reset()
