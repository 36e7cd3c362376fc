"""Numerical search: descend onto the relations from many starts, and keep what separates best."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice

import numpy as np
from scipy.linalg import expm
from scipy.spatial.distance import pdist, squareform

from algebra_dsl.representations.ball import images
from algebra_dsl.representations.evaluation import (
    Floats,
    block_sum,
    residual,
)
from algebra_dsl.representations.facts import TheoryFacts
from algebra_dsl.representations.faithfulness import decide_faithfulness
from algebra_dsl.representations.projection import Directions, descend
from algebra_dsl.representations.result import Representation, trivial_blocks
from algebra_dsl.representations.starts import Start, folded_action, quotient_starts, random_starts
from algebra_dsl.symbolic import PointMaps
from algebra_dsl.theory import Theory
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.letter_matrices import letter_matrices

_SIZES = (2, 3, 4, 5, 6, 8)
_LARGEST_DIRECT_SIZE = 8
_EFFORT = 12_000
"""Shared among the starts of one size, so that long relations and large matrices get fewer."""
_MOST_STEPS = 80
_SCORED_WORDS = 300
_APART = 0.02
"""Matrices closer than this are of no more use than equal ones."""
_LARGEST_NORM = 1e3
_FINALISTS = 5
_CONVINCING_RADIUS = 4
_MOST_DIFFERENT = 16
_WALKS = 8
_SNAPS = 3
_SMALL_EIGENVALUE = 0.2
_LARGEST_LOG_SCALE = 0.03


@dataclass(frozen=True)
class _Candidate:
    generators: Floats
    directions: Directions | None
    score: tuple[bool, float]
    """Whether it is clearly not commutative, and then how well it separates."""


def search(facts: TheoryFacts, dim: int | None) -> Representation | None:
    """The best representation found, faithful or not; None if there was only the trivial one."""
    folded = folded_action(facts)
    best, candidates = None, []
    for size in _sizes(facts, dim, folded):
        found, ranked = _best(facts, _solve(facts, size, folded))
        settled = found is not None and (_holds_up(facts, found) or facts.one_sided_inverse)
        if found is not None and (settled or best is None or _gains(ranked[0], candidates[0])):
            best, candidates = found, ranked
        if settled or not facts.seconds_left:
            break
    if best is None or dim is None or best.dim == dim:
        return best
    return _widen(facts, candidates, dim)


def _sizes(facts: TheoryFacts, dim: int | None, folded: PointMaps | None) -> list[int]:
    """The size asked for, if it is small enough to search directly; then the others, ascending."""
    direct = [dim] if dim is not None and dim <= _LARGEST_DIRECT_SIZE else []
    if direct and facts.size is not None:
        return direct
    degrees = () if folded is None else (folded.shape[1] - 1, folded.shape[1])
    others = sorted({*_SIZES, *degrees}.difference(direct))
    return direct + [size for size in others if size <= (dim or size)]


def _holds_up(facts: TheoryFacts, found: Representation) -> bool:
    """Not refuted, and not just because the engine could not tell short words apart."""
    if found.radius is None or facts.ball.whole:
        return found.faithful is True
    return found.radius >= min(facts.ball.radius, _CONVINCING_RADIUS)


def _gains(new: _Candidate, old: _Candidate) -> bool:
    return new.score > (old.score[0], old.score[1] + 0.05)


def _widen(facts: TheoryFacts, candidates: list[_Candidate], dim: int) -> Representation:
    """A block sum of different solutions, which is cheaper to find and to multiply."""
    copies, spare = divmod(dim, candidates[0].generators.shape[-1])
    good = [each for each in candidates[:_MOST_DIFFERENT] if not _gains(candidates[0], each)]
    blocks = [good[place % len(good)].generators for place in range(copies)]
    distinct = _judged(facts, blocks[: len(good)])
    return replace(distinct, blocks=blocks + trivial_blocks(facts.theory, spare))


def _judged(facts: TheoryFacts, blocks: list[Floats]) -> Representation:
    verdict = decide_faithfulness(facts, block_sum(blocks))
    return Representation(facts.theory, blocks, "numerical search", verdict)


def _best(
    facts: TheoryFacts, candidates: list[_Candidate]
) -> tuple[Representation | None, list[_Candidate]]:
    """The first finalist that holds up, or else the first; and the candidates from it on."""
    failed = []
    for place, candidate in enumerate(candidates[: _FINALISTS if facts.size is None else None]):
        found = _judged(facts, [candidate.generators])
        if _holds_up(facts, found):
            return found, candidates[place:]
        failed.append(found)
    return next(iter(failed), None), candidates


def _solve(facts: TheoryFacts, size: int, folded: PointMaps | None) -> list[_Candidate]:
    """Solutions of one size, best first."""
    theory = facts.theory
    letters = sum(len(relation.lhs) + len(relation.rhs) + 10 for relation in theory.relations)
    effort = max(letters * size, len(theory.generators) * size**3 // 2)
    count = int(np.clip(_EFFORT // effort, 8 if size > 3 else 24, 64)) * (
        size <= _LARGEST_DIRECT_SIZE
    )
    starts = quotient_starts(facts, size, folded)
    starts += islice(random_starts(theory, size, facts.is_finite_group, facts.rng), count)
    candidates = _ranked(_descend_all(facts, starts))
    # Solutions often lie on a family, whose other members keep more elements apart.
    for _ in range(_WALKS * (facts.size is None)):
        nearby = [_shaken(facts, each) for each in candidates[:2]]
        candidates = _ranked([*candidates, *_descend_all(facts, nearby)])
    return candidates


def _ranked(candidates: Iterable[_Candidate]) -> list[_Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.score, reverse=True)


def _shaken(facts: TheoryFacts, candidate: _Candidate) -> Start:
    generators, directions = candidate.generators, candidate.directions
    step = facts.rng.normal(size=generators.shape) * 0.4 / generators.shape[-1] ** 0.5
    if directions is None and facts.theory.kind != "group":
        return generators + step / 2, None
    return generators @ expm(step if directions is None else directions(step)), directions


def _descend_all(facts: TheoryFacts, starts: list[Start]) -> Iterator[_Candidate]:
    for start, directions in starts:
        if not (seconds := facts.seconds_left):
            return
        generators = descend(facts.theory, start, directions, seconds, _MOST_STEPS)
        if facts.theory.kind == "group":
            generators = _near_unit_determinant(generators)
        for _ in range(_SNAPS):
            if (singular := _snapped(facts.theory, generators)) is None:
                break
            generators = descend(facts.theory, singular, directions, seconds, _MOST_STEPS)
        # Sides that both vanish keep a relation, but they tell no elements apart.
        solved = residual(facts.theory, generators, zero_counts=False) < EXACT_RESIDUAL / 20
        if solved and (score := _score(facts, generators)):
            yield _Candidate(generators, directions, score)


def _snapped(theory: Theory, generators: Floats) -> Floats | None:
    """A monoid's unsolved generators without their small eigenvalues, if they have any.

    A high power hides such an eigenvalue, so descent alone leaves it short of zero.
    """
    if theory.kind == "group" or not np.isfinite(generators).all():
        return None
    values, vectors = np.linalg.eig(generators)
    sizes = np.abs(values)
    small = (sizes < _SMALL_EIGENVALUE) & (sizes.max(1, keepdims=True) > _SMALL_EIGENVALUE)
    if not small.any() or residual(theory, generators) < EXACT_RESIDUAL / 20:
        return None
    return ((vectors * np.where(small, 0, values)[:, None]) @ np.linalg.pinv(vectors)).real


def _near_unit_determinant(generators: Floats) -> Floats:
    """Scaling by a power of the determinant keeps every relation, and long products in range.

    A little of the scale stays, because it may be all that shows the centre of the group.
    """
    logs = np.nan_to_num(np.linalg.slogdet(generators)[1], neginf=0) / generators.shape[-1]
    kept = _LARGEST_LOG_SCALE / max(np.abs(logs).max(), _LARGEST_LOG_SCALE)
    return generators * np.exp((kept - 1) * logs)[:, None, None]


def _score(facts: TheoryFacts, generators: Floats) -> tuple[bool, float] | None:
    """None for a solution that is of no use: near the trivial one, or badly conditioned."""
    letters = letter_matrices(generators, facts.theory.kind == "group")
    growth = np.linalg.norm(letters, 2, axis=(1, 2)).max()
    if growth > _LARGEST_NORM:
        return None
    flat = images(facts.ball, letters, letters[0], _SCORED_WORDS).reshape(-1, letters[0].size)
    close = np.tril(squareform(pdist(flat, "chebyshev") < _APART), -1)
    apart = int((~close.any(axis=1)).sum())
    if apart == 1:
        return None
    # Matrices that span few directions are triangular or padded, and obey laws of their own.
    spread = np.linalg.svd(
        flat / np.maximum(1, np.abs(flat).max(axis=1))[:, None], compute_uv=False
    )
    span = (spread > 0.01 * spread[0]).sum()
    pairs = islice(combinations(generators, 2), 200)
    twist = max((np.abs(a @ b - b @ a).max() for a, b in pairs), default=0.0)
    merit = np.log(apart) + 0.1 * np.log(span) - 0.1 * np.log(growth)
    return bool(twist > 0.2), float(merit + 0.02 * np.log(np.clip(twist, 0.01, 1)))
