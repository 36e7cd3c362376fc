"""Local search on a machine: redirect a transition, split a state, or merge two.

A change is kept if it shortens the description of the machine and of the labels that it gets wrong.
One backward pass over the words estimates what every change would gain, so few have to be tried.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from algebra_dsl.algebras.finite.machines import Machine, reachable
from algebra_dsl.algebras.finite.search.traces import NO_LABEL, START, Traces
from algebra_dsl.symbolic.native import Loop

_ROUNDS, _TRIES_OF_A_KIND = 25, 30
_FIRST_LENGTH = 4
_PATH_LENGTHS, _MOST_PATHS, _IDLE_PATHS, _ROUNDS_OF_GRACE = (1, 2, 3, 4), 30, 8, 3
_SHAKES, _IDLE_SHAKES, _TEMPERATURES = 100, 30, (1.0, 6.0)
_WORK_OF_SHAKING = 200_000_000
"""Positions times states times shakes."""
_MOST_ESTIMATES = 12_000_000
"""Positions times states."""
_RARE = 30
"""A transition that fewer words take is also judged by what similar states do."""


class ScoredMachine:
    """Transitions, with the labels that most of the words give them."""

    def __init__(self, traces: Traces, targets: np.ndarray) -> None:
        self.traces, self.targets = traces, targets
        self.taken = traces.transitions(targets)
        self.uses = np.bincount(self.taken, minlength=targets.size + 1)[:-1].reshape(targets.shape)
        self.counts = traces.tally(targets, self.taken)
        self.machine = traces.machine(targets, self.counts.argmax(1))
        self.errors = len(traces.labelled) - int(self.counts.max(1).sum())
        self.error_cost = traces.error_cost((self.errors + 0.5) / (len(traces.labelled) + 1))
        self.cost = traces.label_cost(self.errors) + self._description()

    def _description(self) -> float:
        """In nats. A transition is cheap if its letter does the same in many states."""
        is_used, labels = self.uses > 0, self.traces.label_count
        states = max(1, int(is_used.any(1).sum()))
        cost = _column_cost(_with_loops_alike(self.targets), is_used, states)
        if self.traces.by_state:
            return cost + int(self.counts.any(1).sum()) * math.log(labels + 1)
        # Labels and targets repeat each other, so a code for both would be much shorter.
        return (cost + _column_cost(self.machine.labels, is_used, labels)) / 2


def refined(traces: Traces, targets: np.ndarray, most_states: int, grace: int = 0) -> ScoredMachine:
    """For `grace` rounds no states are merged, so that new ones can find their use."""
    best = ScoredMachine(traces, reachable(targets)[0])
    for turn in range(_ROUNDS):
        before = best
        for transitions, target, row in _changes(before, turn >= grace):
            changed = _changed(best.targets, transitions, target, row)
            if len(changed) <= most_states:
                best = min(best, ScoredMachine(traces, changed), key=lambda each: each.cost)
        if best is before and turn >= grace:
            break
        grace *= best is not before
        best = ScoredMachine(traces, reachable(best.targets)[0])
    return best


def grown(traces: Traces, most_states: int) -> np.ndarray:
    """The targets of a machine that is refined on ever longer prefixes.

    On whole words, one wrong transition spoils all that follows it, and states are then split to
    make up for that. On short prefixes it can still be told which transition is wrong.
    """
    targets, length = np.zeros((1, traces.letter_count), np.int64), _FIRST_LENGTH
    while length < traces.lengths.max():
        if len((prefixes := traces.cut(length)).labelled):
            targets = refined(prefixes, targets, most_states).targets
        length *= 2
    return targets


def deepened(best: ScoredMachine, most_states: int) -> ScoredMachine:
    """States that differ only after several letters pay only together, so a path is split off."""
    tried: set[tuple[int, ...]] = set()
    idle = 0
    while idle < _IDLE_PATHS and len(tried) < _MOST_PATHS:
        if (path := next((x for x in _suspect_paths(best) if x not in tried), None)) is None:
            break
        tried.add(path)
        targets, transition = best.targets, path[0]
        for letter in path[1:]:
            targets = _changed(targets, transition, 0, targets[targets.flat[transition]])
            transition = (len(targets) - 1) * targets.shape[1] + letter
        if best.traces.by_state:
            targets = _changed(targets, transition, 0, targets[targets.flat[transition]])
        rival = refined(best.traces, targets, most_states, _ROUNDS_OF_GRACE)
        is_better = rival.cost < best.cost - 0.1 and len(rival.targets) <= most_states
        best, idle = (rival, 0) if is_better else (best, idle + 1)
    return best


def _suspect_paths(scored: ScoredMachine) -> Iterator[tuple[int, ...]]:
    """A transition and the next few letters, after which the same wrong label keeps coming."""
    traces, machine, found = scored.traces, scored.machine, []
    given = np.append(machine.labels, machine.empty_label)[scored.taken]
    for length in _PATH_LENGTHS:
        ends = traces.labelled[traces.depths[traces.labelled] > length]
        keys = scored.taken[ends - length]
        for back in range(length):
            keys = keys * traces.letter_count + traces.letters[ends - back]
        is_wrong = given[ends] != traces.labels[ends]
        mistakes = keys[is_wrong] * traces.label_count + traces.labels[ends[is_wrong]]
        mistakes, firsts, counts = np.unique(mistakes, return_index=True, return_counts=True)
        right, contexts = np.sort(keys[~is_wrong]), mistakes // traces.label_count
        gains = counts - right.searchsorted(contexts, "right") + right.searchsorted(contexts)
        found += [(-gains[at], length, ends[is_wrong][firsts[at]]) for at in _largest(gains - 1)]
    for _, length, end in sorted(found):
        yield int(scored.taken[end - length]), *traces.letters[end - length + 1 : end + 1].tolist()


def _changed(
    targets: np.ndarray, transitions: Any, target: int, row: np.ndarray | None
) -> np.ndarray:
    changed = targets.copy()
    changed.flat[transitions] = target if row is None else len(targets)
    return changed if row is None else np.vstack([changed, np.where(row < 0, len(targets), row)])


def shaken(best: ScoredMachine, most_states: int, rng: np.random.Generator) -> ScoredMachine:
    """Some changes pay only together. So the least certain targets are drawn anew, many times."""
    current, idle = best, 0
    shakes = min(_SHAKES, _WORK_OF_SHAKING // (len(best.traces) * len(best.targets)))
    for _ in range(shakes if best.errors else 0):
        scores = _target_scores(current) / rng.uniform(*_TEMPERATURES)
        drawn = (scores + rng.gumbel(size=scores.shape)).argmax(2)
        targets = np.where(rng.random(drawn.shape) < 0.3, drawn, current.targets)
        rival = refined(best.traces, targets, most_states)
        current = rival if rival.cost < best.cost + _TEMPERATURES[1] else current
        best, idle = (rival, 0) if rival.cost < best.cost - 0.1 else (best, idle + 1)
        if idle == _IDLE_SHAKES:
            break
    return best


def smoothed(scored: ScoredMachine) -> Machine:
    """Where few words decide a transition, the states that behave alike decide with them."""
    traces, machine, is_rare = scored.traces, scored.machine, scored.uses < _RARE
    likeliest = _target_scores(scored).argmax(2)
    smooth = ScoredMachine(traces, np.where(is_rare, likeliest, machine.targets))
    if smooth.errors > scored.errors + is_rare.sum() * scored.errors / len(traces.labelled):
        smooth = scored
    if traces.by_state:
        return smooth.machine
    counts = smooth.counts[:-1].reshape(*is_rare.shape, -1)
    labels = scored.error_cost * counts + np.log(_votes(scored, machine.labels, traces.label_count))
    return Machine(smooth.targets, labels.argmax(2), machine.empty_label)


def _target_scores(scored: ScoredMachine) -> np.ndarray:
    """`[states, letters, states]`: the log of the chance of each target, up to a constant."""
    states = np.arange(len(scored.targets))
    odds = _votes(scored, _with_loops_alike(scored.targets), len(states) + 1)
    odds[states, :, states] += odds[..., -1]
    errors = _Estimates(scored).by_target.reshape(*scored.targets.shape, -1)
    return np.log(odds[..., :-1]) - scored.error_cost * errors


def _votes(scored: ScoredMachine, values: np.ndarray, count: int) -> np.ndarray:
    """For each transition, the share of each value among the other states that behave alike."""
    trust = scored.uses / (scored.uses + 3)
    agreement = np.zeros((len(values), len(values)))
    for behaviour in (_with_loops_alike(scored.targets), scored.machine.labels):
        for column, weights in zip(behaviour.T, trust.T, strict=True):
            agreement += np.outer(weights, weights) * (2 * (column[:, None] == column) - 1)
    likeness = np.exp((agreement - agreement.max(1, keepdims=True)) / 4) * (1 - np.eye(len(values)))
    votes = np.tensordot(likeness, np.eye(count)[values] * trust[..., None], 1)
    return votes / (votes.sum(2, keepdims=True) + 1e-300) + 0.05 / count


class _Estimates:
    """The errors that would follow each transition, were its target another state."""

    def __init__(self, scored: ScoredMachine) -> None:
        machine = scored.machine
        self.traces = traces = scored.traces.first(_MOST_ESTIMATES // len(machine))
        self.taken = scored.taken[: len(traces)]
        self.ahead = np.zeros((len(traces), len(machine)), np.float32)
        columns = (np.ascontiguousarray(x.T, np.int64) for x in (machine.targets, machine.labels))
        _LOOK_AHEAD(*columns, traces.letters, traces.labels, self.ahead)
        if traces.by_state:
            wrong = traces.labels[traces.labelled, None] != scored.counts.argmax(1)
            self.ahead[traces.labelled] += wrong
        self.by_target = self.summed(np.arange(len(traces)), self.taken, machine.targets.size + 1)[
            :-1
        ]

    def summed(self, positions: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        ones = np.ones(len(positions), np.float32)
        return csr_array((ones, (groups, positions)), (count, len(self.ahead))) @ self.ahead


def _changes(
    scored: ScoredMachine, may_merge: bool
) -> Iterator[tuple[Any, int, np.ndarray | None]]:
    """Transitions and their new target; or the row of a new state, in which -1 is that state."""
    estimates, flat, states = _Estimates(scored), scored.targets.ravel(), len(scored.targets)
    gains = estimates.by_target[np.arange(len(flat)), flat, None] - estimates.by_target
    for transition in _largest(gains.max(1)):
        yield transition, int(gains[transition].argmax()), None
    merges = np.zeros((states, states))
    np.add.at(merges, flat, gains)
    np.fill_diagonal(merges, -np.inf)
    saving = (scored.uses > 0).sum(1) * math.log(states + 1) / scored.error_cost
    for state in _largest(merges.max(1) + saving) if may_merge else ():
        yield np.flatnonzero(flat == state), int(merges[state].argmax()), None
    yield from _splits(scored, estimates)


def _splits(scored: ScoredMachine, estimates: _Estimates) -> Iterator[tuple[int, int, np.ndarray]]:
    """A transition gets a target of its own: a copy of the old one, changed where that pays."""
    traces, taken, flat = estimates.traces, estimates.taken, scored.targets.ravel()
    width, price = traces.letter_count, math.log(flat.size + 1) / scored.error_cost
    seconds = np.flatnonzero((traces.letters[1:] != START) & (traces.letters[:-1] != START)) + 1
    pairs, groups = np.unique(
        taken[seconds - 1] * width + traces.letters[seconds], return_inverse=True
    )
    firsts, letters = np.divmod(pairs, width)
    errors, old = (
        estimates.summed(seconds, groups, len(pairs)),
        scored.targets[flat[firsts], letters],
    )
    savings = errors[np.arange(len(pairs)), old] - errors.min(1) - price
    gains = np.bincount(firsts, savings.clip(min=0), len(flat)).astype(float)
    if traces.by_state:
        own = _counted(taken, traces.labels, len(flat) + 1, traces.label_count)[:-1]
        gains += own.max(1) - own[np.arange(len(flat)), scored.machine.labels.ravel()]
    else:
        own = _counted(groups, traces.labels[seconds], len(pairs), traces.label_count)
        kept = own[np.arange(len(pairs)), scored.machine.labels[flat[firsts], letters]]
        gains += np.bincount(firsts, (own.max(1) - kept - price).clip(min=0), len(flat))
    for transition in _largest(gains - price):
        target, changed = int(flat[transition]), (firsts == transition) & (savings > 0)
        copied = scored.targets[target]
        for row in (copied.copy(), np.where(copied == target, -1, copied)):
            row[letters[changed]] = errors[changed].argmin(1)
            yield transition, target, row


def _counted(groups: np.ndarray, labels: np.ndarray, count: int, classes: int) -> np.ndarray:
    cells = (groups * classes + labels)[labels != NO_LABEL]
    return np.bincount(cells, minlength=count * classes).reshape(count, classes)


def _largest(gains: np.ndarray) -> list[int]:
    return [int(at) for at in np.argsort(-gains, kind="stable")[:_TRIES_OF_A_KIND] if gains[at] > 0]


def _with_loops_alike(targets: np.ndarray) -> np.ndarray:
    return np.where(targets == np.arange(len(targets))[:, None], len(targets), targets)


def _column_cost(values: np.ndarray, is_used: np.ndarray, choices: int) -> float:
    """Each column's distinct values are named once, and then coded by their frequencies."""
    counts = np.bincount((values * values.shape[1] + np.arange(values.shape[1]))[is_used])
    counts, totals = counts[counts > 0], is_used.sum(0)
    entropy = xlogy(totals, totals).sum() - xlogy(counts, counts).sum()
    return float(entropy) + len(counts) * math.log(choices)


def _look_ahead(targets: Any, given: Any, letters: Any, labels: Any, ahead: Any) -> None:
    """`ahead[position, state]`: the errors in the rest of the word, if it goes on from there."""
    for position in range(len(letters) - 1, 0, -1):
        letter, label = letters[position], labels[position]
        for state in range(0 if letter == START else ahead.shape[1]):
            is_wrong = label != NO_LABEL and label != given[letter, state]
            ahead[position - 1, state] = ahead[position, targets[letter, state]] + is_wrong


_LOOK_AHEAD = Loop(_look_ahead, ())
