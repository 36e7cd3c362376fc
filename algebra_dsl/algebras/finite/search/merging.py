"""State merging that tolerates wrong labels.

The words form a tree of prefixes. Its root is the first state. The child of a state that the most
words pass through is then compared with every state: it is folded into the likeliest of those that
it does not contradict, or else becomes a state itself.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from algebra_dsl.algebras.finite.search.traces import START, Traces
from algebra_dsl.symbolic.native import Loop

_MOST_TREE_ENTRIES = 30_000_000
_MOST_COMPARED = 3_000
"""Nodes of one subtree. Those nearest its root come first, and say the most."""
_FEWEST_REPEATS = 30
_RIVAL_RATE = 0.3
"""The share of labels on which a wrong state is supposed to disagree."""


class PrefixTree:
    """A node stands for the transition into it too. Once folded, it `leads` to a state."""

    def __init__(self, traces: Traces) -> None:
        traces = traces.first(_MOST_TREE_ENTRIES // (traces.letter_count + traces.label_count))
        self.traces = traces
        children = np.zeros((len(traces) + 1, traces.letter_count), np.int32)
        nodes = np.empty(len(traces), np.int64)
        count = _GROW(traces.letters, children, nodes)
        self.children, self.visits = children[:count], np.bincount(nodes, minlength=count)
        self.counts = np.zeros((count, traces.label_count), np.int32)
        np.add.at(self.counts, (nodes[traces.labelled], traces.labels[traces.labelled]), 1)

    def noise(self) -> float | None:
        """The share of wrong labels, by how often equal words disagree; None if too few repeat."""
        totals = self.counts.sum(1)
        counts, totals = self.counts[totals > 1].astype(float), totals[totals > 1]
        if (totals - 1).sum() < _FEWEST_REPEATS:
            return None
        agreement = ((counts * (counts - 1)).sum(1) / (totals - 1)).sum() / totals.sum()
        most = 1 - 1 / max(2, self.traces.label_count)
        return most * (1 - math.sqrt(max(0, 1 - (1 - agreement) / most)))

    def merged(self, most_states: int, noise: float, doubt: float) -> np.ndarray:
        """The targets of a machine. Evidence of `doubt` nats against a merge rules it out."""
        traces, leads = self.traces, np.arange(len(self.children))
        children, counts, visits = self.children.copy(), self.counts.copy(), self.visits.copy()
        tree = children, leads, counts, counts.argmax(1), visits
        weights, surprise = _weights(traces, noise, doubt), _surprise(traces)
        states, queue = np.zeros(1, np.int64), np.empty((len(children) + 1, 2), np.int64)
        is_settled = np.arange(len(children)) == 0  # Node 0 also stands for a missing child.
        while len(waiting := (nodes := children[states].ravel())[~is_settled[nodes]]):
            node, scores = int(waiting[visits[waiting].argmax()]), np.empty((len(states), 2))
            _COMPARE(tree, node, states, traces.by_state, weights, surprise, queue, scores)
            likelihood, is_ruled_out = scores.T
            is_settled[node] = True
            if is_ruled_out.all() and len(states) < most_states:
                states = np.append(states, node)
            else:
                state = int(states[np.lexsort((-likelihood, is_ruled_out))[0]])
                _FOLD(tree, node, state, traces.by_state, queue)
        numbers = np.zeros(len(children), np.int64)
        numbers[states] = np.arange(len(states))
        rows = children[states]
        return np.where(rows > 0, numbers[leads[rows]], numbers[states, None])


def _weights(traces: Traces, noise: float, doubt: float) -> tuple[float, float, float, float]:
    chance = min(max(2 * noise, 1e-9), 0.6)
    rival = chance + (1 - chance) * _RIVAL_RATE
    return traces.error_cost(noise), doubt, -math.log(1 - _RIVAL_RATE), math.log(chance / rival)


def _surprise(traces: Traces) -> np.ndarray:
    """The nats of each label."""
    counts = 1.0 + np.bincount(traces.labels[traces.labelled], minlength=traces.label_count)
    return -np.log(counts / counts.sum())


def _grow(letters: Any, children: Any, nodes: Any) -> int:
    node, count = 0, 1
    for position in range(len(letters)):
        letter = letters[position]
        if letter != START and children[node, letter] == 0:
            children[node, letter] = count
            count += 1
        node = 0 if letter == START else children[node, letter]
        nodes[position] = node
    return count


def _compare(
    tree: Any, node: int, states: Any, by_state: bool, weights: Any, surprise: Any, queue: Any,
    scores: Any,
) -> None:  # fmt: skip
    """For each state: the log odds that `node` is that state, and whether that is ruled out.

    One pair of nodes may rule it out, or too many that disagree.
    """
    children, leads, counts, modes, _ = tree
    error_cost, doubt, if_agreed, if_disagreed = weights
    for place in range(len(states)):
        queue[0, 0], queue[0, 1] = node, states[place]
        head, tail, odds, evidence, is_ruled_out = 0, 1, 0.0, 0.0, False
        while head < min(tail, _MOST_COMPARED):
            ours, theirs = queue[head, 0], queue[head, 1]
            # A transition's label was earned before the state that it leads to.
            is_compared = by_state or head > 0
            holder = leads[theirs] if by_state else theirs
            head += 1
            first, second = modes[ours], modes[holder]
            if is_compared and counts[ours, first] and counts[holder, second]:
                lead = counts[ours, first] - counts[ours, second]
                loss = error_cost * min(lead, counts[holder, second] - counts[holder, first])
                odds += surprise[first] - loss
                evidence += if_agreed if first == second else if_disagreed
                is_ruled_out = is_ruled_out or loss > doubt or evidence < -doubt
            for letter in range(children.shape[1]):
                if children[ours, letter] and children[leads[theirs], letter]:
                    queue[tail, 0] = children[ours, letter]
                    queue[tail, 1] = children[leads[theirs], letter]
                    tail += 1
        scores[place, 0], scores[place, 1] = odds, 1.0 * is_ruled_out


def _fold(tree: Any, node: int, state: int, by_state: bool, queue: Any) -> None:
    children, leads, counts, modes, visits = tree
    leads[node], queue[0, 0], queue[0, 1] = state, node, state
    head, tail = 0, 1
    while head < tail:
        ours, theirs = queue[head, 0], queue[head, 1]
        holder = leads[theirs] if by_state else theirs
        visits[theirs] += visits[ours]
        for label in range(counts.shape[1] if by_state or head > 0 else 0):
            counts[holder, label] += counts[ours, label]
            if counts[holder, label] > counts[holder, modes[holder]]:
                modes[holder] = label
        head += 1
        for letter in range(children.shape[1]):
            child, other = children[ours, letter], children[leads[theirs], letter]
            if child and other:
                queue[tail, 0], queue[tail, 1] = child, other
                tail += 1
            elif child:
                children[leads[theirs], letter] = child


_GROW, _COMPARE, _FOLD = Loop(_grow, ()), Loop(_compare, ()), Loop(_fold, ())
