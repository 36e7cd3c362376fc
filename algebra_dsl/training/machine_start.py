"""Starts for learned matrices from actions on a few points, where the labels of words are classes.

A label often says where a word takes one point, or how it permutes them all. Descent seldom finds
such an action from few or noisy examples, or if short words rarely reach some of the points.
State merging does, and so does a list of a group's small actions.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.finite.machines import reachable
from algebra_dsl.algebras.words.matrices import LearnedMatrices
from algebra_dsl.compiler import Model
from algebra_dsl.concrete.points import PointMaps, follow, letter_moves
from algebra_dsl.symbolic.cosets.low_index import search_low_index
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.theory import Theory
from algebra_dsl.training.readout_layers import holds_linear_maps, linear_layers, write_readout

_LOGIT = 12.0
_MOST_STATES = 128
_MOST_WORK = 300_000
"""Of listing the actions of one degree, in about microseconds."""
_MOST_SCORED = 2e7
"""Points, over all listed actions, times the letters of the examples."""


class _Reading(NamedTuple):
    generators: np.ndarray
    """`[generators, points, points]`, of zeros and ones."""
    votes: np.ndarray
    """`[labels, points, points]`: which entries of a word's matrix speak for which label."""
    choices: int
    """How many transitions and labels the examples had to decide."""


@torch.no_grad()
def machine_starts(model: Model, words: Tensor, labels: Tensor) -> Iterator[tuple[Model, int]]:
    """Copies of `model`, which is on the CPU, each with the number of choices that it took."""
    assert isinstance(model.algebra, LearnedMatrices)
    count, blocks, size, _ = model.algebra.shape
    is_plain = blocks == 1 and model.invariant is None and holds_linear_maps(model.readout)
    if labels.is_floating_point() or labels.ndim > 1 or not is_plain:
        return
    classes = max(2, model.out_size)
    for find in (_listed, _merged):
        for reading in find(model.theory, size, words.numpy(), labels.numpy(), classes):
            points, start = reading.votes.shape[-1], copy.deepcopy(model).double()
            generators = np.tile(np.eye(size), (count, 1, 1, 1))
            generators[:, 0, :points, :points] = reading.generators
            assert isinstance(start.algebra, LearnedMatrices)
            start.algebra.pin(torch.from_numpy(generators))
            votes = np.pad(reading.votes, ((0, 0), (0, size - points), (0, size - points)))
            if model.out_size == 1:
                votes = votes[1:] - votes[:1]
            biases = int(linear_layers(model.readout)[0].bias is not None)
            weights = np.pad(_LOGIT * votes.reshape(len(votes), -1), ((0, 0), (0, biases)))
            write_readout(start.readout, torch.from_numpy(weights))
            yield start, reading.choices


def _merged(
    theory: Theory, size: int, words: np.ndarray, labels: np.ndarray, classes: int
) -> Iterator[_Reading]:
    """From automata that read the words from the left, and from the right."""
    from algebra_dsl.algebras.finite.search import inference  # It needs scipy.
    from algebra_dsl.algebras.finite.search.traces import Traces

    count = len(theory.generators)
    most = size if theory.kind == "group" else max(size, min(classes, _MOST_STATES))
    places = np.full(2 * count + 1, -1)
    places[list(theory.alphabet)] = range(len(theory.alphabet))
    for way in (1, -1):
        read, seed = words[:, ::way], int(torch.randint(2**31, ()))
        traces = Traces.of(places[read], labels, len(theory.alphabet), classes)
        relations = [(lhs[::way], rhs[::way]) for lhs, rhs in inference.relations_of(theory)]
        machine, _ = inference.merged_machine(traces, most, seed)
        if len(machine) > size:
            # The states are a monoid's elements, and a few of them may tell all of them apart.
            orbits = [reachable(machine.targets, state)[0] for state in range(len(machine))]
        else:
            lawful = inference.repaired(machine, relations, traces, seed, size)
            orbits = [] if lawful is None else [lawful.targets]
        actions = (each.T[:count] for each in orbits if 1 < len(each) <= size)
        for best in _best_reading(theory, actions, read, labels, classes):
            yield best if way > 0 else _Reading(best.generators.mT, best.votes.mT, best.choices)


def _listed(
    theory: Theory, size: int, words: np.ndarray, labels: np.ndarray, classes: int
) -> Iterator[_Reading]:
    """From a group's transitive actions."""
    if theory.kind == "group":
        yield from _best_reading(theory, _actions(theory, size), words, labels, classes)


def _best_reading(
    theory: Theory,
    actions: Iterable[PointMaps],
    words: np.ndarray,
    labels: np.ndarray,
    classes: int,
) -> list[_Reading]:
    """The one that describes the labels most briefly, if there is any action."""
    scored: list[tuple[float, _Reading]] = []
    budget, is_group = _MOST_SCORED / max(1, words.size), theory.kind == "group"
    for action in actions:
        if (budget := budget - action.shape[1]) < 0:
            break
        points = np.arange(action.shape[1])
        (images,) = follow(letter_moves(action, is_group), points, words, [words.shape[1]])
        for right, choices, votes in _votes(images.T, labels, classes, is_group):
            merit = right * math.log(classes + 1) - choices * math.log(classes)
            reading = _Reading(np.eye(len(points))[action], votes, choices + action.size)
            scored = [max([*scored, (merit, reading)], key=lambda each: each[0])]
    return [reading for _, reading in scored]


def _actions(theory: Theory, size: int) -> Iterator[PointMaps]:
    """Of ever more points, for as long as they can all be listed."""
    presentation = Presentation.of_group(theory, "the search for actions")
    for degree in range(2, size + 1):
        found: list[PointMaps] = []
        work = accumulate(search_low_index(presentation, degree, found.append))
        is_cut_short = any(spent > _MOST_WORK for spent in work)
        yield from (action.astype(np.int64) for action in found if action.shape[1] == degree)
        if is_cut_short:
            return


def _votes(
    images: np.ndarray, labels: np.ndarray, classes: int, is_group: bool
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Ways to read labels off `images`, `[words, points]`, with how many each gets right."""
    points = np.arange(images.shape[1])
    for is_column, ends in enumerate((images, images.argsort(1))[: 1 + is_group]):
        for start in points:
            counts = _tally(ends[:, start], labels, len(points), classes)
            votes = np.zeros((classes, len(points), len(points)))
            votes[counts.argmax(1), start, points] = 1
            yield counts.max(1).sum(), len(points), votes.swapaxes(1, 2) if is_column else votes
    elements, numbers = np.unique(images, axis=0, return_inverse=True)
    counts = _tally(numbers.ravel(), labels, len(elements), classes)
    votes = np.eye(len(points))[elements[counts.argmax(0)]]
    votes[counts.sum(0) == 0] = 0
    yield min(counts.max(0).sum(), counts.max(1).sum()), classes, votes


def _tally(keys: np.ndarray, labels: np.ndarray, count: int, classes: int) -> np.ndarray:
    return np.bincount(keys * classes + labels, minlength=count * classes).reshape(count, classes)
