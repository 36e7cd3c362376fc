"""Polish: make the laws of a trained model exact, and refit the rest around them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.algebras.shared.self_fitting import SelfFitting
from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws.generators import GeneratorMatrices, pinnable_parts
from algebra_dsl.nn.modes import cpu_by_default
from algebra_dsl.training import self_fitting
from algebra_dsl.training.collapse import collapse_of
from algebra_dsl.training.packing import copy_weights
from algebra_dsl.training.polish.long_words import lengthened
from algebra_dsl.training.polish.refit import Refit, Solution
from algebra_dsl.training.polish.unknowns import Unknowns
from algebra_dsl.training.problem import Problem
from algebra_dsl.training.readout_layers import linear_layers
from algebra_dsl.training.skill import constant_errors, errors_of
from algebra_dsl.training.supervised import Supervised, read_problem

_MOST_JUDGED = 2_000
_SLACK = 0.05
"""The share by which the validation error may always rise."""
_NEGLIGIBLE = 1e-3
"""An error that is this small beside that of a constant."""


@dataclass(frozen=True)
class PolishResult:
    applied: bool
    message: str
    residual: float | None = None
    """The largest error of any law after projection, in float64."""
    doubt: float | None = None
    """The error to expect at four times the examples' length: a relative MSE, or a share."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def polish(
    model: Model, inputs: Any = None, targets: Any = None, *, validation: Any = None
) -> PolishResult:
    """Make the laws exact, in place, unless that collapses the model or hurts validation.

    The result says whether it was `applied`, with a `message` and the `residual` of the laws.

    Args:
        model: a compiled model with learned generators or constants.
        inputs, targets: examples as for `fit`, to which the model is fitted again within the
            laws. Without them its readout is left as it is.
        validation: a pair `(inputs, targets)`. By default it is the examples themselves.

    >>> model = ad.parse("model M of FreeAbelian(2) { algebra matrices(dim=2) }").compile()
    >>> polish(model).applied, {entry.status for entry in model.ledger.values()}
    (True, {'exact'})
    """
    if not isinstance(model, Model):
        raise AlgebraError(f"`polish` takes a compiled model, not a {type(model).__name__}")
    if inputs is None:
        return polish_model(model, None)
    settings = model.settings.override(validation=0)
    return polish_model(
        model, read_problem(model, inputs, targets, validation, None, None, settings, 0)
    )


def solvable_laws(model: Model) -> list[str]:
    """The laws that are not exact, and that polish could make so."""
    parts = [part for part in pinnable_parts(model) if not part.pinned]
    # Matrices that are borrowed decide laws with variables, such as the interchange law.
    lent = any(isinstance(x, GeneratorMatrices) and x.solved_theory is not x.theory for x in parts)
    return [
        law.name
        for law in model.theory.equational_laws
        if model.ledger[law.name].status != "exact" and any(lent or x.decides(law) for x in parts)
    ]


@cpu_by_default()
def polish_model(model: Model, task: Problem | None) -> PolishResult:
    """Only labelled examples refit the model, and can refuse the result."""
    if isinstance(model.algebra, SelfFitting):
        return PolishResult(*self_fitting.polish(model, task))
    problem = task if isinstance(task, Supervised) else None
    if not solvable_laws(model):
        if any(part.pinned for part in pinnable_parts(model)):
            return PolishResult(True, "the model is polished already")
        return PolishResult(False, "no law that is not exact depends on learned constants alone")
    try:
        found = list(_solutions(model, problem))
    except AlgebraError as error:
        return _kept(error.message)
    refusal = None
    for solution, trial in exact_models(model, found):
        cause = _new_collapse(model, trial, problem) or (problem and _harm(problem, trial))
        if not cause:
            return adopt(model, solution)
        refusal = refusal or _kept(cause, solution.residual)
    return refusal or _kept("no exact solution of the laws lies near it")


def exact_models(model: Model, solutions: Iterable[Solution]) -> Iterator[tuple[Solution, Model]]:
    """The solutions that the ledger calls exact, each in a copy of `model` that is used again."""
    trial, laws = copy.deepcopy(model).eval(), solvable_laws(model)
    for solution in solutions:
        try:
            trial.load_state_dict(solution.weights)
        except torch.linalg.LinAlgError:
            continue
        if all(trial.ledger[name].status == "exact" for name in laws):
            yield solution, trial


@torch.no_grad()
def adopt(model: Model, solution: Solution) -> PolishResult:
    model.load_state_dict(solution.weights)
    residual = solution.residual
    message = f"the relations are now exact (residual {f'{residual:.0e}' if residual else 0})"
    if not model.theory.presented:
        message += f", but they are not known to define {model.theory.name}"
    if left := [law.name for law in model.theory.laws if model.ledger[law.name].status != "exact"]:
        message += f"; nothing is proved of {listing(f'`{name}`' for name in left)}"
    with cpu_by_default():
        return PolishResult(True, message, residual, solution.doubt and solution.doubt())


@torch.no_grad()
def projection(work: Model, constants: list[Tensor] | None = None) -> Solution:
    """The nearest constants that keep the laws, pinned in `work`: a copy on the CPU in float64."""
    parts = pinnable_parts(work)
    unknowns = Unknowns(parts, constants or [part.constants() for part in parts], None)
    values, residual = unknowns.project(unknowns.start)
    if not (values.isfinite().all() and residual < torch.inf):
        raise AlgebraError("its constants are singular or not finite")
    unknowns.pin(values)
    return Solution(copy_weights(work), residual)


def _solutions(model: Model, problem: Supervised | None) -> Iterator[Solution]:
    if problem is not None and linear_layers(model.readout):
        yield from Refit(problem).solutions(model.state_dict())
    yield projection(copy.deepcopy(model).cpu().double().eval())


def _new_collapse(model: Model, trial: Model, problem: Supervised | None) -> str | None:
    """Examples may well need only a quotient, such as the sum of the exponents."""
    collapse = collapse_of(trial)
    if collapse and ("trivial" in collapse or not (problem or collapse == collapse_of(model))):
        return f"it would collapse the model ({collapse})"
    return None


def _harm(problem: Supervised, trial: Model) -> str | None:
    """How `trial` is worse than the problem's own model, beyond chance and on long words too."""
    inputs, targets = problem.examples(_MOST_JUDGED, held_out=problem.validates)
    before, after = (errors_of(problem, each, inputs, targets) for each in (problem.model, trial))
    old, new = float(before.mean()), float(after.mean())
    chance = 2 * float((after - before).std(correction=0)) / len(after) ** 0.5
    if new <= old + max(_SLACK * abs(old), min(chance, old)):
        return None
    constant = float(constant_errors(problem, targets, targets).mean())
    if new <= 2 * old + _NEGLIGIBLE * constant:
        if not trial.algebra.reads_words or problem.schema.per_position:
            return None if new <= _NEGLIGIBLE * constant else _described(problem, old, new)
        longer = lengthened(inputs, trial.theory)
        if new <= float(errors_of(problem, problem.model, longer, targets).mean()):
            return None
    return _described(problem, old, new)


def _described(problem: Supervised, old: float, new: float) -> str:
    if problem.classifies:
        return f"it would hurt validation (accuracy {1 - old:.4g} -> {1 - new:.4g})"
    return f"it would hurt validation (error {old:.3g} -> {new:.3g})"


def _kept(cause: str, residual: float | None = None) -> PolishResult:
    return PolishResult(False, f"kept the model as trained: {cause}", residual)
