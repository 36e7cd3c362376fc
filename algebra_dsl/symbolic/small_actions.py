"""Shrink the regular action of a finite group to a small faithful one."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import log

import numpy as np

from algebra_dsl.symbolic.actions import Action, SchreierTree, disjoint_union, word_map
from algebra_dsl.symbolic.budget import Meter

_MOST_TRIES = 200
_FEWEST_TRIES = 24
_ELEMENTS_VISITED = 6_000_000
"""Over all tries, which bounds the cost for large groups."""

Subset = np.ndarray
"""One boolean for each element."""


def small_faithful_action(tree: SchreierTree, moves: np.ndarray, meter: Meter) -> Action:
    """The action on the cosets of a few subgroups whose cores meet in the identity alone."""
    order = moves.shape[1]
    conjugations = _conjugations(tree, moves)
    best: dict[bytes, tuple[int, Subset, Subset]] = {}
    for subgroup in _subgroups(tree, moves, meter):
        core, index = _core(subgroup, conjugations), order // int(subgroup.sum())
        name = np.packbits(core).tobytes()
        if name not in best or index < best[name][0]:
            best[name] = (index, subgroup, core)
    choices = list(best.values())
    kernel, chosen = np.ones(order, dtype=bool), []
    while (size := int(kernel.sum())) > 1:
        gains = [log(size / (kernel & core).sum()) / index for index, _, core in choices]
        chosen.append(choices[int(np.argmax(gains))])
        kernel &= chosen[-1][2]
    single = min((choice for choice in choices if choice[2].sum() == 1), key=lambda one: one[0])
    if single[0] <= sum(index for index, _, _ in chosen):
        chosen = [single]
    return disjoint_union([_coset_action(tree.action, subgroup) for _, subgroup, _ in chosen])


def _subgroups(tree: SchreierTree, moves: np.ndarray, meter: Meter) -> Iterator[Subset]:
    """The trivial subgroup, those that leave out a generator, and seeded random ones."""
    order, rank = moves.shape[1], len(tree.action)
    yield _generated([], order)
    for left_out in range(min(rank, _FEWEST_TRIES)):
        yield _generated(list(np.delete(tree.action, left_out, axis=0)), order)
    draw = random.Random(0)
    generators: list[np.ndarray] = []
    size = 1
    for attempt in range(
        min(_MOST_TRIES, max(_FEWEST_TRIES, _ELEMENTS_VISITED // order), 4 * order)
    ):
        meter.check()
        if attempt % 8 == 0:
            generators, size = [], 1
        # Powers have small orders, and so lie in more of the proper subgroups.
        element = word_map(moves, tree.word(draw.randrange(order)))
        for _ in range(draw.randrange(3)):
            element = element[element] if draw.random() < 0.6 else element[element[element]]
        subgroup = _generated([*generators, element], order)
        if size < subgroup.sum() < order:
            generators, size = [*generators, element], int(subgroup.sum())
            yield subgroup


def _generated(generators: Sequence[np.ndarray], order: int) -> Subset:
    members = np.zeros(order, dtype=bool)
    members[0] = True
    frontier = np.zeros(1, dtype=np.int64)
    steps = list(generators)
    rounds = 0
    while frontier.size and steps:
        fresh = []
        for step in steps:
            reached = step[frontier]
            fresh.append(reached[~members[reached]])
            members[fresh[-1]] = True
        frontier = np.concatenate(fresh)
        rounds += 1
        if rounds % 32 == 0:
            # Long cycles are walked in longer strides.
            strides = steps[-len(generators) :]
            for _ in range(4):
                strides = [stride[stride] for stride in strides]
            steps, frontier = steps + strides, np.flatnonzero(members)
    return members


def _conjugations(tree: SchreierTree, moves: np.ndarray) -> np.ndarray:
    """Row g maps x to g^-1 x g."""
    left = np.empty_like(tree.action)
    left[:, 0] = moves[: -len(left) - 1 : -1, 0]
    for start, stop in pairwise(tree.layer_ends):
        left[:, start:stop] = moves[
            tree.last_letters[start:stop], left[:, tree.parents[start:stop]]
        ]
    return np.take_along_axis(tree.action, left, axis=1)


def _core(subgroup: Subset, conjugations: np.ndarray) -> Subset:
    """The largest normal subgroup inside `subgroup`: the kernel of the action on its cosets."""
    core, members = subgroup.copy(), np.flatnonzero(subgroup)
    while not (stays := core[conjugations[:, members]].all(axis=0)).all():
        core[members[~stays]] = False
        members = members[stays]
    return core


def _coset_action(regular: Action, subgroup: Subset) -> Action:
    coset_of = np.where(subgroup, 0, -1)
    cosets = [np.flatnonzero(subgroup)]
    for coset in cosets:
        for generator in regular:
            if coset_of[generator[coset[0]]] < 0:
                coset_of[generator[coset]] = len(cosets)
                cosets.append(generator[coset])
    return coset_of[regular[:, [coset[0] for coset in cosets]]]
