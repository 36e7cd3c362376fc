"""`fit` for operations on latents: from examples of them, or from random terms."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from algebra_dsl.algebras.base import Algebra
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError, AlgebraWarning
from algebra_dsl.training import distributed
from algebra_dsl.training.adaptation import adapt_flows, adapted_flows
from algebra_dsl.training.latent_objective import LatentObjective, Loss, Score
from algebra_dsl.training.loop import run_epochs
from algebra_dsl.training.operation_examples import ExampleObjective
from algebra_dsl.training.operations import Operations
from algebra_dsl.training.outcome import FitResult, read_seed, refuse_word_settings
from algebra_dsl.training.source import Codec, in_eval_mode, is_collection
from algebra_dsl.training.term_objective import TermObjective

DEFAULT_STEPS, DEFAULT_EPOCHS = 1000, 10
"""Where no length is given, for examples and for adapted flows. Neither depends on the data."""

_SLIGHT = 1e-3
"""A difference of losses below this share of the baseline's counts for nothing."""
_SLIGHT_RETRIEVAL = 0.05


def fit_terms(
    model: Model,
    elements: Any,
    *,
    examples: Mapping[str, Any] | None = None,
    operations: Mapping[str, Any] | None = None,
    encoder: Any = None,
    decoder: Any = None,
    loss: Loss | None = None,
    sizes: int | tuple[int, int] | None = None,
    adapt: bool | int | None = None,
    seed: int | None = None,
    progress: bool = True,
    **keywords: Any,
) -> FitResult:
    """Each step takes `loss(decoded, truth)` of one operation's examples or of one random term.

    The default loss is the squared error. Without a decoder, the result is compared with the
    encoded truth. `sizes` is the range of a term's number of variables or, where words act on
    latents, of their length.
    """
    codec, given = Codec(_latent_algebra(model), encoder, decoder), keywords.get("validation")
    is_data = isinstance(given, Mapping) or is_collection(given)
    held_out = keywords.pop("validation") if is_data else None
    settings, seed = model.settings.override(**keywords), read_seed(model, seed)
    refuse_word_settings(settings, "learning operations")
    if not (loss is None or callable(loss)):
        message = f"here `loss` is a function of the result and the truth, not {loss!r}"
        raise AlgebraError(message, hint="Leave it out for the squared error.")
    validation = float(settings.validation) if held_out is None else held_out
    objective: LatentObjective
    with in_eval_mode(codec.modules):
        if examples is None:
            source = Operations(codec, operations)
            objective = TermObjective(
                model, source, loss, elements, validation, sizes, settings.batch, seed
            )
        else:
            _refuse_beside_examples(elements=elements, operations=operations, sizes=sizes)
            objective = ExampleObjective(model, codec, loss, examples, validation, seed)
        has_length = _has_length(model, keywords)
        result = _train(objective, settings, has_length, adapt, progress)
    model.record.metrics, model.record.history = result.metrics, result.history
    return result


def _train(
    objective: LatentObjective,
    settings: TrainSettings,
    has_length: bool,
    adapt: Any,
    progress: bool,
) -> FitResult:
    validates = objective.validates
    with in_eval_mode([objective.model]):
        untrained = objective.score(validates)
        baseline_name, baseline = objective.baseline(validates)
        adapt_flows(objective, adapt, _SLIGHT * abs(baseline.loss))
    adapted, count = adapted_flows(objective), objective.count
    if not (objective.has_own_loss or objective.codec.decoders):
        objective.units = {sort: flow.variance for sort, flow in adapted.items()}
    if not has_length and (adapted or objective.draws_freely):
        objective.draws_freely = True
        count = DEFAULT_STEPS // DEFAULT_EPOCHS * settings.batch
        settings = replace(settings, epochs=DEFAULT_EPOCHS)

    def evaluate() -> dict[str, float]:
        return {"validation_loss": objective.loss(held_out=True)} if validates else {}

    history = run_epochs(
        objective,
        count,
        settings.for_examples(count),
        seed=objective.seed,
        evaluate=evaluate,
        progress=progress,
    )
    final = objective.score(False)
    metrics = _named("", final)
    if validates:
        final = objective.score(True)
        metrics |= _named("validation_", final)
    metrics |= _named("untrained_", untrained) | _named("baseline_", baseline)
    metrics["baseline"] = baseline_name
    rivals = {"the untrained model": untrained, baseline_name: baseline}
    if distributed.rank() == 0:
        if progress:
            _print_comparison({"the trained model": final} | rivals, validates)
        _warn_if_worse(final, rivals, _SLIGHT * abs(baseline.loss), validates)
    return FitResult(metrics, history)


def _named(prefix: str, score: Score) -> dict[str, Any]:
    return {prefix + name: value for name, value in score._asdict().items() if value is not None}


def _described(score: Score) -> str:
    retrieval = "" if score.retrieval is None else f", retrieval {score.retrieval:.1%}"
    return f"loss {score.loss:.3g}{retrieval}"


def _print_comparison(scores: Mapping[str, Score], validates: bool) -> None:
    width = max(map(len, scores))
    lines = (f"  {name:<{width}}  {_described(score)}" for name, score in scores.items())
    print(f"on the {_data(validates)}:", *lines, sep="\n", file=sys.stderr)


def _warn_if_worse(
    final: Score, rivals: Mapping[str, Score], slight: float, validates: bool
) -> None:
    def beats(rival: Score) -> bool:
        lead = (rival.retrieval or 0) - (final.retrieval or 0)
        is_lower = rival.loss + slight < final.loss or math.isnan(final.loss)
        return is_lower or lead > _SLIGHT_RETRIEVAL

    better = [f"{name} ({_described(score)})" for name, score in rivals.items() if beats(score)]
    if better:
        message = (
            f"on the {_data(validates)}, the trained model ({_described(final)}) "
            f"is worse than {' and '.join(better)}"
        )
        hint = (
            "Check that the results belong to their operations, and that the algebra suits them. "
            "Then try more data, more `steps` or a lower `rate`."
        )
        warnings.warn(AlgebraWarning(message, hint=hint), stacklevel=5)


def _data(validates: bool) -> str:
    return "validation data" if validates else "training data"


def _has_length(model: Model, keywords: Mapping[str, Any]) -> bool:
    """Whether the user said how long to train, in any place."""
    written = [keyword.name for keyword in model.spec.train.keywords] if model.spec.train else []
    is_set = (model.settings.epochs, model.settings.steps) != (TrainSettings.epochs, 0)
    return is_set or bool({"epochs", "steps"} & {*keywords, *written})


def _refuse_beside_examples(**others: Any) -> None:
    for name, value in others.items():
        if value is not None:
            message = f"`examples` hold their own results, so they take no `{name}`"
            raise AlgebraError(
                message, hint="Give either `examples`, or elements and `operations`."
            )


def _latent_algebra(model: Model) -> Algebra[Any]:
    algebra = model.algebra
    if algebra.widths is None:
        raise AlgebraError(
            f"{model.name} has no latent space in which to learn operations",
            hint="Use `transport(...)` or `networks(...)` as its algebra.",
        )
    if not any(weights.requires_grad for weights in algebra.parameters()):
        raise AlgebraError(
            f"the algebra of {model.name} has no weights to learn",
            hint="Wrap it in `transport(..., flow=coupling())`.",
        )
    if not any(operation.arity for operation in model.theory.operations):
        raise AlgebraError(f"{model.theory.name} has no operation with arguments to learn")
    return algebra
