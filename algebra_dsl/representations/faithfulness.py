"""Decide whether matrices that satisfy the relations keep all elements apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np
from scipy.spatial import KDTree

from algebra_dsl.concrete.points import disjoint_union
from algebra_dsl.representations.ball import images
from algebra_dsl.representations.blocks import equilibrated
from algebra_dsl.representations.evaluation import Floats, word_matrix
from algebra_dsl.representations.exactness import RelationTest
from algebra_dsl.representations.facts import TheoryFacts
from algebra_dsl.representations.finite.components import components_of
from algebra_dsl.representations.finite.orbits import image_order, kernel_word, short_orbit
from algebra_dsl.representations.result import Faithfulness
from algebra_dsl.symbolic import Answer
from algebra_dsl.theory import Letters
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.letter_matrices import letter_matrices
from algebra_dsl.theory.words import Pair, free_reduce, invert

_NEARLY_SAME = 1e-8
"""Matrices within this relative distance may be equal, and are not known to differ."""
_APART = 1e-3
"""Near a multiple root, a monoid's relations hold to rounding on matrices that are nearly this
far from a solution. A smaller difference may belong to no representation."""
_NEAREST_PAIRS = 16
_MOST_ENTRIES = 30_000_000
_MOST_QUESTIONS = 2_000
_POWERED_WORDS = 40
_HIGHEST_POWER = 120
_REFUTED = "two different elements have the same matrix"


def decide_faithfulness(facts: TheoryFacts, generators: Floats) -> Faithfulness:
    generators, invertible = equilibrated(generators), facts.theory.kind == "group"
    letters = letter_matrices(generators, invertible)
    # A random vector is fixed only by the identity matrix, so it can stand for the whole space.
    probe = np.random.default_rng(0).normal(size=(1, generators.shape[-1]))
    with np.errstate(all="ignore"):
        return (
            _by_all_elements(facts, letters, probe)
            or _by_orbits(facts, generators)
            or _by_short_words(facts, letters, probe, RelationTest(generators, invertible))
        )


def _by_all_elements(facts: TheoryFacts, letters: Floats, probe: Floats) -> Faithfulness | None:
    group = facts.elements
    if group is None or group.order * probe.size > _MOST_ENTRIES:
        return None
    moved = np.abs(images(group.tree, letters, probe) - probe).max(axis=(1, 2))
    kernel = np.flatnonzero(moved < 1e-6 * np.abs(probe).max())
    if len(kernel) == 1:
        return Faithfulness(True, f"its {group.order:,} elements have different matrices")
    word = group.tree.word(kernel[1])
    if facts.theory.kind != "group":
        return None
    return Faithfulness(False, _REFUTED, (word, ()), kernel_order=len(kernel))


def _by_orbits(facts: TheoryFacts, generators: Floats) -> Faithfulness | None:
    if facts.theory.kind != "group" or facts.action is None or facts.size is None:
        return None
    components = components_of(generators) or []
    found = [short_orbit(component) for component in components]
    orbits = [orbit for orbit in found if orbit is not None]
    if not orbits:
        return None
    seen = image_order(orbits, facts.size, facts.meter)
    if seen == facts.size:
        return Faithfulness(True, f"it permutes vectors in {seen:,} different ways")
    if len(orbits) < len(found):
        return None
    word = kernel_word(facts.action, disjoint_union(orbits), facts.rng)
    if word is None:
        return None
    return Faithfulness(False, _REFUTED, (word, ()), kernel_order=facts.size // seen)


def _by_short_words(
    facts: TheoryFacts, letters: Floats, probe: Floats, test: RelationTest
) -> Faithfulness:
    ball, radius = facts.ball, facts.ball.radius
    first = int(facts.theory.kind == "semigroup")
    rows = images(ball, letters, probe)[first:, 0]
    # Logarithms compare entries of any size; the entries themselves, those that round to zero.
    logs = np.nan_to_num(np.log(np.abs(rows)), nan=0, posinf=1e4, neginf=-1e4)
    close_rows = [_collisions(rows), _collisions(np.hstack([logs, rows > 0]))]
    pairs = np.unique(np.concatenate(close_rows), axis=0) + first
    suspects = [(ball.words[later], ball.words[earlier]) for later, earlier in pairs.tolist()]
    for asked, pair in enumerate(suspects):
        if (gap := test.residual(*pair)) > _NEARLY_SAME:
            continue
        answer = Answer.UNKNOWN if asked >= _MOST_QUESTIONS else facts.equal(*pair)
        if gap <= EXACT_RESIDUAL and (ball.distinct or answer is Answer.NO):
            return Faithfulness(False, _REFUTED, pair)
        if answer is not Answer.YES:
            radius = min(radius, len(pair[0]) - 1)
    if ball.whole and ball.distinct:
        if close := _too_close(ball.words[first:], rows, letters):
            reason = f"two different elements have matrices within {_APART:g} of each other"
            radius = min(max(len(u), len(v)) for u, v in close) - 1
            return Faithfulness("unknown", reason, radius=radius)
        return Faithfulness(
            True, f"its {len(ball.words) - first:,} elements have different matrices"
        )
    for word in islice(_likely_kernel_words(facts, letters), _MOST_QUESTIONS):
        if test.residual(word, ()) <= EXACT_RESIDUAL and facts.equal(word, ()) is Answer.NO:
            return Faithfulness(False, _REFUTED, (word, ()))
    reason = f"different elements have different matrices up to length {radius}"
    return Faithfulness("unknown", reason, radius=radius)


def _collisions(rows: Floats) -> np.ndarray:
    """Pairs (later, earlier) of equal rows, in the order of the later."""
    order = np.argsort(rows @ np.random.default_rng(1).normal(size=rows.shape[1]), kind="stable")
    ranked = rows[order]
    scale = np.maximum(1, np.abs(ranked[1:]).max(axis=1))
    same = np.abs(np.diff(ranked, axis=0)).max(axis=1) <= _NEARLY_SAME * scale
    clusters = np.empty(len(rows), dtype=np.int64)
    clusters[order] = np.concatenate([[0], np.cumsum(~same)])
    earliest = np.unique(clusters, return_index=True)[1][clusters]
    later = np.flatnonzero(earliest < np.arange(len(rows)))
    return np.stack([later, earliest[later]], axis=1)


def _too_close(words: Sequence[Letters], rows: Floats, letters: Floats) -> list[Pair]:
    """Of the words whose `rows` are nearest to each other, those whose matrices barely differ."""
    if len(words) < 2:
        return []
    projections = rows @ np.random.default_rng(1).normal(size=(rows.shape[1], 6))
    distances, nearest = KDTree(projections).query(projections, k=2)
    closest = nearest[distances[:, 1].argsort()[:_NEAREST_PAIRS]].tolist()
    pairs = ((words[one], words[other]) for one, other in closest)
    return [
        (u, v)
        for u, v in pairs
        if np.abs(word_matrix(letters, u) - word_matrix(letters, v)).max() < _APART
    ]


def _likely_kernel_words(facts: TheoryFacts, letters: Floats) -> Iterator[Letters]:
    """Words beyond the ball whose matrix may be the identity: powers, and nested commutators."""
    if facts.theory.kind == "semigroup":
        return
    for word in facts.ball.words[1:_POWERED_WORDS]:
        power = matrix = word_matrix(letters, word)
        for exponent in range(2, _HIGHEST_POWER + 1):
            power = power @ matrix
            if np.abs(power - letters[0]).max() <= _NEARLY_SAME:
                yield word * exponent
                break
    if facts.theory.kind == "group":
        level: list[Letters] = [(letter,) for letter in facts.theory.alphabet if 0 < letter <= 4]
        level += [(*word, 1) for word in level[1:]]
        for _ in range(3):
            brackets = (free_reduce(invert(v + u) + u + v) for u, v in combinations(level, 2))
            level = list(dict.fromkeys(filter(None, brackets)))[:6]
            level += [free_reduce((-1, *word, 1)) for word in level[:1]]
            yield from level
