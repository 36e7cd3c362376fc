"""Polish: make the relations of a trained model exact, and refit the rest around them."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.generators import GeneratorMatrices, pinnable
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.training.collapse import collapse_of
from algebra_dsl.training.polish.second_order import fit_exactly
from algebra_dsl.training.problem import Problem, Scores
from algebra_dsl.training.supervised import Supervised, read_problem
from algebra_dsl.training.tasks import IGNORED

_MOST_EXAMPLES = 1_000_000
_REFIT_STEPS = 40
_MOST_REFIT_ENTRIES = 2_000_000
_LOSS_SLACK = 1.05
_ACCURACY_SLACK = 0.002
"""What polish may cost in validation before it counts as hurting: less is chance."""


@dataclass(frozen=True)
class PolishResult:
    applied: bool
    message: str
    residual: float | None = None
    """The largest relative error of any relation after projection, in float64."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def can_polish(model: Model) -> bool:
    """Whether the model has learned generators, and relations that they could keep exactly."""
    algebra, theory = pinnable(model.algebra), model.theory
    return (
        algebra is not None
        and not algebra.pinned
        and bool(theory.relations or theory.kind == "lie")
    )


def polish(
    model: Model, inputs: Any = None, targets: Any = None, *, validation: Any = None
) -> PolishResult:
    """Make the relations exact, in place, unless that collapses the model or hurts validation.

    The result says whether it was `applied`, with a `message` and the `residual` of the relations.

    Args:
        model: a compiled model with learned generators.
        inputs, targets: examples as for `fit`, on which the readout is refitted. Without them it
            is left as it is.
        validation: a pair `(inputs, targets)`. By default it is the examples themselves.

    >>> model = ad.parse("model M of FreeAbelian(2) { algebra matrices(dim=2) }").compile()
    >>> polish(model).applied, {entry.status for entry in model.ledger.values()}
    (True, {'exact'})
    """
    if inputs is None:
        return polish_problem(model, None)
    settings = model.settings.override(validation=0)
    return polish_problem(
        model, read_problem(model, inputs, targets, validation, None, None, settings, 0)
    )


def polish_problem(model: Model, problem: Problem | None) -> PolishResult:
    """Only labelled examples refit the readout, and can refuse the result."""
    if not can_polish(model):
        return PolishResult(False, "there are no learned generators with relations to make exact")
    work = copy.deepcopy(model).cpu().double().eval()
    try:
        residual = _pin_projection(work, _matrices(work).generator_blocks())
    except AlgebraError as error:
        return _kept(error.message)
    if not residual <= EXACT_RESIDUAL:
        return _kept(f"no exact solution lies near the generators (error {residual:.1e})")
    collapse = collapse_of(work)
    if collapse and (collapse != collapse_of(model) or "trivial" in collapse):
        return _kept(f"it would collapse the model ({collapse})", residual)
    if not isinstance(problem, Supervised):
        model.load_state_dict(work.state_dict())
        return _applied(model, residual)
    work.task = None if problem.loss_function else problem.schema.task
    return _adopt_best(model, problem, _candidates(work, residual, problem))


def _adopt_best(
    model: Model, problem: Supervised, candidates: Iterator[tuple[Model, float]]
) -> PolishResult:
    """Candidates are scored in the model's own dtype, as they would be used."""
    trial = copy.deepcopy(model)
    scored = []
    for candidate, residual in candidates:
        trial.load_state_dict(candidate.state_dict())
        scored.append((problem.with_model(trial).score(problem.validates), candidate, residual))
    after, best, residual = max(scored, key=lambda entry: problem.merit(entry[0]))
    harm = _harm(problem, problem.score(problem.validates), after)
    if harm:
        return _kept(f"it would hurt validation ({harm})", residual)
    model.load_state_dict(best.state_dict())
    return _applied(model, residual)


def _candidates(
    projected: Model, residual: float, problem: Supervised
) -> Iterator[tuple[Model, float]]:
    words, targets = (tensor.cpu() for tensor in problem.examples(_MOST_EXAMPLES))
    targets = targets.double() if targets.is_floating_point() else targets
    yield projected, residual
    if not any(weights.requires_grad for weights in projected.readout.parameters()):
        return
    refitted = copy.deepcopy(projected)
    exact = fit_exactly(refitted, words, targets)
    if exact is not None:
        moved = _pin_projection(refitted, exact)
        if moved <= EXACT_RESIDUAL and not collapse_of(refitted):
            yield refitted, moved
            return
        refitted = copy.deepcopy(projected)
    _refit_readout(refitted, problem, words, targets)
    yield refitted, residual


def _matrices(model: Model) -> GeneratorMatrices:
    assert isinstance(model.algebra, GeneratorMatrices)
    return model.algebra


def _pin_projection(model: Model, generators: Tensor) -> float:
    """Project `[count, channels, size, size]` onto the laws, and pin the result if it is exact."""
    projected, residual = _matrices(model).project(generators)
    if residual <= EXACT_RESIDUAL:
        _matrices(model).pin(projected)
    return residual


@torch.enable_grad()
def _refit_readout(model: Model, problem: Supervised, words: Tensor, targets: Tensor) -> None:
    readout = model.readout
    features, targets = _refit_examples(model, words, targets, problem.schema.per_position)
    optimizer = torch.optim.LBFGS(
        readout.parameters(),
        max_iter=_REFIT_STEPS,
        tolerance_grad=0,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = problem.loss_of(readout(features), targets)
        value.backward()
        return value

    optimizer.step(loss)


@torch.no_grad()
def _refit_examples(
    model: Model, words: Tensor, targets: Tensor, per_prefix: bool
) -> tuple[Tensor, Tensor]:
    """Features and targets of as many examples as a full-batch step can afford, evenly spaced."""
    widths = [layer.out_features for layer in model.modules() if isinstance(layer, nn.Linear)]
    entries = targets[0].numel() if per_prefix else 1
    entries *= max(model.feature_size, *widths)
    stride = -(-len(words) * entries // _MOST_REFIT_ENTRIES)
    words, targets = words[::stride], targets[::stride]
    if not per_prefix:
        return model.features(words), targets
    labelled = targets != IGNORED
    return model.features_of(model.algebra.embed_prefixes(words))[labelled], targets[labelled]


def _harm(problem: Problem, before: Scores, after: Scores) -> str | None:
    (old_accuracy, old_gain), (new_accuracy, new_gain) = map(problem.merit, (before, after))
    if problem.classifies:
        hurt = new_accuracy < old_accuracy - _ACCURACY_SLACK
        return f"accuracy {old_accuracy:.4g} -> {new_accuracy:.4g}" if hurt else None
    return f"loss {-old_gain:.3g} -> {-new_gain:.3g}" if new_gain < _LOSS_SLACK * old_gain else None


def _applied(model: Model, residual: float) -> PolishResult:
    message = f"the relations are now exact (residual {f'{residual:.0e}' if residual else 0})"
    if not model.theory.presented:
        message += f", but they are not known to define {model.theory.name}"
    return PolishResult(True, message, residual)


def _kept(cause: str, residual: float | None = None) -> PolishResult:
    return PolishResult(False, f"kept the model as trained: {cause}", residual)
