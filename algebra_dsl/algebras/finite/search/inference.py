"""The machine that best explains labelled words, and one like it that keeps a theory's laws."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import islice, product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from algebra_dsl.algebras.finite.machines import Machine, reachable
from algebra_dsl.algebras.finite.search.annealing import PatternSearch
from algebra_dsl.algebras.finite.search.completion import Completion, FlatEquation, Step
from algebra_dsl.algebras.finite.search.merging import PrefixTree
from algebra_dsl.algebras.finite.search.refining import (
    ScoredMachine,
    deepened,
    grown,
    refined,
    shaken,
    smoothed,
)
from algebra_dsl.algebras.finite.search.traces import Traces
from algebra_dsl.theory import Theory
from algebra_dsl.theory.words import invert

Word = tuple[int, ...]
Relations = Sequence[tuple[Word, Word]]

_DOUBTS = (7.0, 12.0)
_LIKELY_NOISES = (0.0, 0.03, 0.12)
_PROMISING = 0.95
_MOST_INSTANCES = 300
_MOST_ADDED = 2
_WORK = 4e8


def merged_machine(traces: Traces, most_states: int, seed: int) -> tuple[Machine, float]:
    """With the nats that it and its errors take."""
    tree = PrefixTree(traces)
    noises = _LIKELY_NOISES if (noise := tree.noise()) is None else (noise,)
    constant = np.zeros((1, traces.letter_count), np.int64)
    starts = [constant, grown(traces, most_states)]
    starts += [tree.merged(most_states, *each) for each in product(noises, _DOUBTS)]
    distinct = {each.tobytes(): each for each in starts}.values()
    best = min((refined(traces, each, most_states) for each in distinct), key=lambda x: x.cost)
    if best.cost < _PROMISING * ScoredMachine(traces, constant).cost:
        best = shaken(deepened(best, most_states), most_states, np.random.default_rng(seed))
    return smoothed(best).minimal(traces.by_state), best.cost


def pattern_machine(
    traces: Traces, most_states: int, seed: int, edits: int
) -> tuple[Machine, float]:
    machine, cost = PatternSearch(traces, most_states).best(seed, edits)
    return machine, cost + traces.label_cost(traces.errors(machine))


def labelled(traces: Traces, targets: np.ndarray) -> tuple[Machine, float]:
    """Given transitions, which cost nothing to describe, with a label for each state."""
    counts = np.zeros((len(targets), traces.label_count))
    states = np.append(targets, 0)[traces.transitions(targets)[traces.labelled]]
    np.add.at(counts, (states, traces.labels[traces.labelled]), 1)
    labels = (counts + counts.sum(0) / (counts.sum() + 1)).argmax(1)
    machine = Machine.of_states(targets, labels).minimal(traces.by_state)
    cost = len(machine) * math.log(traces.label_count + 1)
    return machine, cost + traces.label_cost(traces.errors(machine))


def best_of(candidates: Sequence[tuple[Machine, float]], validation: Traces | None) -> Machine:
    """The shortest description of the training and the validation labels together."""

    def cost(candidate: tuple[Machine, float]) -> float:
        machine, on_training = candidate
        return on_training + (
            validation.label_cost(validation.errors(machine)) if validation else 0
        )

    return min(candidates, key=cost)[0]


def relations_of(theory: Theory) -> Relations:
    """In a machine's letters. A law with variables gives its instances at short words."""
    first, places = len(theory.generators) + 1, {x: at for at, x in enumerate(theory.alphabet)}
    pairs = [(each.lhs, each.rhs) for each in theory.relations]
    pairs += [((each, -each), ()) for each in theory.alphabet if theory.kind == "group"]
    for law in theory.identities:
        for length in (1, 2, 3):
            words = list(islice(product(theory.alphabet, repeat=length), _MOST_INSTANCES))
            for chosen in islice(
                product(words, repeat=len(law.variables)), _MOST_INSTANCES // length**2
            ):
                spelled = dict(enumerate(chosen, first))
                spelled |= {-letter: invert(word) for letter, word in spelled.items()}
                for sides in theory.word_pairs(law):
                    lhs, rhs = (sum((spelled.get(x, (x,)) for x in side), ()) for side in sides)
                    pairs.append((lhs, rhs))
    numbered = ((tuple(places[x] for x in u), tuple(places[x] for x in v)) for u, v in pairs)
    return [pair for pair in dict.fromkeys(numbered) if pair[0] != pair[1]]


def transitions_keeping(
    relations: Relations,
    shape: tuple[int, ...],
    seed: int,
    preferences: np.ndarray | None = None,
    work: float = _WORK,
) -> np.ndarray | None:
    """Targets of that shape under which the relations hold. `preferences` scores each target."""
    names, identities = [str(letter) for letter in range(shape[1])], []
    for pair in relations:
        steps: dict[Step, int] = {}
        ends = [0, 0]
        for side, word in enumerate(pair):
            for letter in word:
                ends[side] = steps.setdefault((names[letter], (ends[side],)), len(steps) + 1)
        identities.append(FlatEquation(1, list(steps), (ends[0], ends[1])))
    wishes = (
        None if preferences is None else dict(zip(names, preferences.swapaxes(0, 1), strict=True))
    )
    found = Completion(dict.fromkeys(names, 1), identities, shape[0], work).solve({}, seed, wishes)
    return None if found is None else np.column_stack(list(found.values()))


def repaired(
    machine: Machine, relations: Relations, traces: Traces | None, seed: int, most_states: int
) -> Machine | None:
    """One like it that keeps the relations, which may call for states that few words reach."""
    found: list[tuple[int, Machine]] = []
    allowed = traces.errors(machine) if traces else 0
    for size in range(len(machine), min(most_states, len(machine) + _MOST_ADDED) + 1):
        work = _WORK if size == len(machine) else _WORK / 10
        if (lawful := _mended(machine.padded(size), relations, traces, seed, work)) is not None:
            found.append((traces.errors(lawful) if traces else 0, lawful))
            if found[-1][0] <= allowed + allowed**0.5:
                break
    return min(found, key=lambda each: each[0])[1] if found else None


def _mended(
    machine: Machine, relations: Relations, traces: Traces | None, seed: int, work: float
) -> Machine | None:
    """The transitions and labels that the fewest words depend on give way to the relations."""
    uses = np.ones(machine.targets.shape)
    if traces is not None:
        uses = uses + ScoredMachine(traces, machine.targets).uses
    preferences = np.eye(len(machine))[machine.targets] * uses[..., None]
    if (found := transitions_keeping(relations, uses.shape, seed, preferences, work)) is None:
        return None
    targets, kept = reachable(found)
    by_state = machine.state_labels() if traces is None or traces.by_state else None
    labels = machine.labels[kept] if by_state is None else by_state[kept][targets]
    labels = np.append(labels, machine.empty_label)
    votes = np.eye(max(labels.max() + 1, traces.label_count if traces else 0))[labels] / len(labels)
    if traces is not None:
        taken = traces.transitions(targets)[traces.labelled]
        np.add.at(votes, (taken, traces.labels[traces.labelled]), 1)
    classes = _sharing_a_label(targets, relations, by_state is not None)
    pooled = np.zeros_like(votes)
    np.add.at(pooled, classes, votes)
    labels = pooled.argmax(1)[classes]
    return Machine(targets, labels[:-1].reshape(targets.shape), int(labels[-1]))


def _sharing_a_label(targets: np.ndarray, relations: Relations, by_state: bool) -> np.ndarray:
    """A class for each transition and for the start: equal words must end with equal labels."""
    states, entries = np.arange(len(targets)), targets.size + 1

    def last_step(word: Word) -> np.ndarray:
        """From each state. Without letters it is the state itself, numbered after the entries."""
        reached, last = states, entries + states
        for letter in word:
            last, reached = reached * targets.shape[1] + letter, targets[reached, letter]
        return last

    links = [np.stack([last_step(lhs), last_step(rhs)]) for lhs, rhs in relations]
    if by_state or not all(lhs and rhs for lhs, rhs in relations):
        links.append(np.stack([np.arange(entries), entries + np.append(targets, 0)]))
    first, second = np.hstack(links)
    graph = coo_array((np.ones(len(first)), (first, second)), (entries + len(states),) * 2)
    return connected_components(graph, directed=False)[1][:entries]
