"""The order and the abelian invariants of a group of permutations, with proof."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations, islice
from math import factorial, inf

import numpy as np

from algebra_dsl.budget import Work
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.groups import PermutationGroup
from algebra_dsl.concrete.points import PointMaps, are_odd, cycle_lengths, random_elements
from algebra_dsl.concrete.relations import within
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.theory.primes import prime_factors

_JORDAN_TRIES = 100
_LEAST_JORDAN_DEGREE = 8


def proved_order(chain: StabiliserChain) -> Work[tuple[int, str]]:
    """The order of the chain's group, and how it was proved."""
    if degree := (yield from _giant_degree(chain.group)):
        odd = bool(are_odd(chain.group.action).any())
        kind = "all permutations" if odd else "all even permutations"
        return factorial(degree) // (2 - odd), f"{kind} of {degree:,} points, by Jordan's theorem"
    yield from chain.search()
    return (yield from chain.prove()), "a stabiliser chain, verified by Schreier's lemma"


def contains_alternating(action: PointMaps) -> bool:
    """Whether the group has all even permutations of the points. True is proved."""
    group, degree = PermutationGroup(action), action.shape[1]
    if degree < _LEAST_JORDAN_DEGREE:
        return 2 * (within(StabiliserChain(group).prove(), inf) or 0) >= factorial(degree)
    return within(_giant_degree(group), inf) == degree


def _giant_degree(group: PermutationGroup) -> Work[int | None]:
    """n, if the group is shown to hold all even permutations of the n points that it moves.

    It does if it is transitive on them and has a cycle of prime length between n/2 and n - 2.
    """
    moved = np.flatnonzero((group.action != group.letters[0]).any(axis=0))
    degree = len(moved)
    if degree < _LEAST_JORDAN_DEGREE or len(group.base) < degree - 2:
        return None
    tree = SchreierTree.of(np.searchsorted(moved, group.action[:, moved]), range(1, group.rank + 1))
    if len(tree.parents) < degree:
        return None
    for element in islice(random_elements(group.action), _JORDAN_TRIES):
        yield 100 + len(element) // 4
        longest = int(cycle_lengths(element[:, None]).max())
        if degree / 2 < longest < degree - 2 and longest in prime_factors(longest):
            return degree
    return None


def abelian_invariants(group: PermutationGroup, order: int) -> Work[list[int]]:
    """The prime powers of G/G', from the indices of the subgroups that G' and powers generate."""
    if (yield from _giant_degree(group)):
        return [2] * int(are_odd(group.action).any())
    derived = yield from _derived_subgroup(group, order)
    invariants: list[int] = []
    index = order // derived.size
    for prime in prime_factors(index):
        # The index for the power p^k is the product of min(q, p^k) over the invariants q for p.
        counts, power, last = [], prime, 1
        while index // last % prime == 0:
            powers = [group.power(generator, power) for generator in group.action]
            subgroup = yield from _generated(group, [*derived.group.action, *powers], order)
            counts.append(_logarithm(order // subgroup.size // last, prime))
            power, last = power * prime, order // subgroup.size
        for exponent, (count, higher) in enumerate(zip(counts, [*counts[1:], 0], strict=True), 1):
            invariants += [prime**exponent] * (count - higher)
    return sorted(invariants)


def _logarithm(power: int, prime: int) -> int:
    return 0 if power == 1 else 1 + _logarithm(power // prime, prime)


def _derived_subgroup(group: PermutationGroup, order: int) -> Work[StabiliserChain]:
    """The normal closure of the generators' commutators."""
    letters = range(1, group.rank + 1)
    pending = [group.element((-a, -b, a, b)) for a, b in combinations(letters, 2)]
    chain = yield from _generated(group, [], order)
    while pending and chain.size < order:
        new = []
        for element in pending:
            if (yield from chain.add(element)):
                new.append(element)
        if new:
            chain = yield from _generated(group, [*chain.group.action, *new], order)
        pending = [group.letters[k][each[group.letters[-k]]] for each in new for k in letters]
    return chain


def _generated(
    group: PermutationGroup, elements: Iterable[np.ndarray], order: int
) -> Work[StabiliserChain]:
    """The whole chain of a subgroup."""
    chain = StabiliserChain(
        PermutationGroup(np.array([group.letters[0], *elements]), group.base.tolist())
    )
    yield from chain.search(order)
    if chain.size < order:
        yield from chain.prove()
    return chain
