"""Shrink the regular action of a finite group to a small faithful one."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from itertools import islice
from math import log

import numpy as np

from algebra_dsl.budget import Meter
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.concrete.points import PointMaps, disjoint_union, random_elements
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.theory.primes import prime_powers

_MOST_TRIES = 200
_FEWEST_TRIES = 24
_TRIES_FOR_A_SUBGROUP = 8
_ELEMENTS_VISITED = 6_000_000
"""Over all tries, which bounds the cost for large groups."""

Subset = np.ndarray
"""One boolean for each element."""


def small_faithful_action(tree: SchreierTree, meter: Meter) -> PointMaps:
    """The action on the cosets of a few subgroups whose cores meet in the identity alone."""
    order, conjugations = len(tree.parents), tree.conjugations()
    best: dict[bytes, tuple[int, Subset, Subset]] = {}
    for subgroup in _subgroups(tree.action, meter):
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


def _subgroups(regular: PointMaps, meter: Meter) -> Iterator[Subset]:
    """The trivial subgroup, those that leave out a generator, and seeded random ones."""
    rank, order = regular.shape
    yield _generated([], order)
    for left_out in range(min(rank, _FEWEST_TRIES)):
        yield _generated(list(np.delete(regular, left_out, axis=0)), order)
    group, draw = PermutationGroup(regular), random.Random(0)
    tries = min(_MOST_TRIES, max(_FEWEST_TRIES, _ELEMENTS_VISITED // order), 4 * order)
    generators: list[np.ndarray] = []
    size = 1
    for attempt, element in enumerate(islice(random_elements(regular), tries)):
        meter.check()
        if attempt % _TRIES_FOR_A_SUBGROUP == 0:
            generators, size = [], 1
        # Elements of smaller order lie in more of the proper subgroups.
        powers = prime_powers(int(_generated([element], order).sum()))
        for power in draw.sample(powers, draw.randrange(max(1, len(powers)))):
            element = group.power(element, power)
        element = group.power(element, draw.choice((1, 1, 2, 3)))
        subgroup = _generated([*generators, element], order)
        if size < subgroup.sum() < order:
            generators, size = [*generators, element], int(subgroup.sum())
            yield subgroup


def _generated(generators: Sequence[np.ndarray], order: int) -> Subset:
    from scipy.sparse import csgraph, csr_array

    members = np.zeros(order, dtype=bool)
    targets = np.array(generators, dtype=np.int32).T.ravel()
    starts = np.arange(order + 1, dtype=np.int32) * len(generators)
    graph = csr_array((np.ones(targets.size), targets, starts), shape=(order, order))
    members[csgraph.breadth_first_order(graph, 0, return_predecessors=False)] = True
    return members


def _core(subgroup: Subset, conjugations: np.ndarray) -> Subset:
    """The largest normal subgroup inside `subgroup`: the kernel of the action on its cosets."""
    core, members = subgroup.copy(), np.flatnonzero(subgroup)
    while not (stays := core[conjugations[:, members]].all(axis=0)).all():
        core[members[~stays]] = False
        members = members[stays]
    return core


def _coset_action(regular: PointMaps, subgroup: Subset) -> PointMaps:
    """Coset by coset. `orbit_action` pays for each layer, and a dihedral group has thousands."""
    coset_of = np.where(subgroup, 0, -1)
    cosets = [np.flatnonzero(subgroup)]
    for coset in cosets:
        for generator in regular:
            if coset_of[generator[coset[0]]] < 0:
                coset_of[generator[coset]] = len(cosets)
                cosets.append(generator[coset])
    return coset_of[regular[:, [coset[0] for coset in cosets]]]
