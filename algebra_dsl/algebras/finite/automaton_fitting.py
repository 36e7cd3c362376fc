"""How an automaton is learned and rounded."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from algebra_dsl.algebras.finite.machines import Machine, reachable
from algebra_dsl.algebras.finite.search import inference
from algebra_dsl.algebras.finite.search.models import cayley_targets
from algebra_dsl.algebras.shared.self_fitting import TrainingData
from algebra_dsl.errors import AlgebraError

if TYPE_CHECKING:
    from algebra_dsl.algebras.finite.automaton import Automaton

_MOST_POSITIONS = 400_000
_LARGEST_LISTED_ORDER = 5_000
_MOST_STATES_WITHOUT_DATA = 8
_EDITS = 60_000
_SHORT = 12
"""Among words of this mean length, state merging has seen enough prefixes to be believed."""


def learned_machine(algebra: Automaton, data: TrainingData, seed: int) -> Machine:
    if data.training is None:
        return _without_data(algebra, seed)
    theory, most, classes = algebra.theory, algebra.dim, len(data.classes)
    traces = algebra.traces(data.training, classes).first(_MOST_POSITIONS)
    validation = data.validation and algebra.traces(data.validation, classes)
    candidates = [inference.merged_machine(traces, most, seed)]
    if traces.by_state:
        machine, is_short = candidates[0][0], traces.lengths.mean() < _SHORT
        if not is_short or any(each.errors(machine) for each in (traces, validation) if each):
            edits = _EDITS // 4 if is_short else _EDITS
            candidates.append(inference.pattern_machine(traces, most, seed, edits))
    if relations := inference.relations_of(theory):
        best, cost = min(candidates, key=lambda each: each[1])
        description = cost - traces.label_cost(traces.errors(best))
        # What keeps the relations has less left to describe. Only a group's inverses need them.
        candidates *= theory.kind != "group"
        if lawful := inference.repaired(best, relations, traces, seed, most):
            cost = description / 2 + traces.label_cost(traces.errors(lawful))
            candidates.append((lawful.minimal(traces.by_state), cost))
        if (whole := cayley_targets(theory, _LARGEST_LISTED_ORDER)) is not None:
            candidates.append(inference.labelled(traces, whole))
        candidates = [each for each in candidates if len(each[0]) <= most] or [(best, cost)]
    return inference.best_of(candidates, validation)


def rounded_machine(algebra: Automaton, data: TrainingData, seed: int) -> Machine | None:
    """The likeliest machine, made to keep the relations, with as few states as it needs."""
    traces = data.training and algebra.traces(data.training, algebra.feature_size)
    by_state = traces is None or traces.by_state
    machine: Machine | None = algebra.machine().minimal(by_state)
    if machine and (relations := inference.relations_of(algebra.theory)):
        machine = inference.repaired(machine, relations, traces, seed, algebra.dim)
    return machine and machine.minimal(by_state)


def _without_data(algebra: Automaton, seed: int) -> Machine:
    """States that keep the relations, each with its number as its label."""
    theory, most = algebra.theory, min(algebra.dim, algebra.feature_size)
    targets, relations = cayley_targets(theory, most), inference.relations_of(theory)
    if targets is None or len(targets) > most:
        sizes = range(min(most, _MOST_STATES_WITHOUT_DATA), 0, -1)
        found = (
            inference.transitions_keeping(relations, (x, len(theory.alphabet)), seed) for x in sizes
        )
        parts = [reachable(each)[0] for each in found if each is not None]
        if not parts:
            raise AlgebraError(f"no machine that keeps the laws of {theory.name} was found")
        targets = max(parts, key=len)
    return Machine.of_states(targets, np.arange(len(targets)))
