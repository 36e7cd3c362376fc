"""Starting points for the numerical search."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
from scipy.linalg import expm, null_space

from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.representations.constructions import action_matrices
from algebra_dsl.representations.evaluation import Floats, nearest_orthogonal
from algebra_dsl.representations.facts import TheoryFacts
from algebra_dsl.representations.projection import Directions, skew
from algebra_dsl.theory import Equation, Generator, Law, Power, Product, Theory

Start = tuple[Floats, Directions | None]
"""Generators, and the directions in which the descent may move them."""

_LOW_INDEX = 7
_LARGEST_DEGREE = 24
_ACTIONS = 4


def random_starts(
    theory: Theory, size: int, orthogonal: bool, rng: np.random.Generator
) -> Iterator[Start]:
    """With both signs of determinant: orthogonal, or also general, triangular and unipotent."""
    shape = (len(theory.generators), size, size)
    signs = determinant_signs(theory, rng)
    for attempt in count():
        noise = rng.normal(size=shape)
        turned = nearest_orthogonal(rng.normal(size=shape))
        turned[:, 0] *= (signs[rng.integers(len(signs))] * np.sign(np.linalg.det(turned)))[:, None]
        match 0 if orthogonal else attempt % 8:
            case 0 | 1 | 2:
                yield turned, skew
            case 3 if theory.kind != "group":
                # A monoid's generators may be singular: these start as projections.
                kept = np.arange(size) < rng.integers(1, max(2, size), size=(shape[0], 1, 1))
                yield (turned * kept) @ turned.mT, None
            case 3 | 4:
                yield turned @ expm(noise * 0.5 / size**0.5), None
            case 5:
                yield expm(noise / size**0.5), None
            case 6:
                yield expm(np.triu(noise) * 0.7), np.triu
            case 7:
                yield expm(_strictly_upper(noise)), _strictly_upper


def folded_action(facts: TheoryFacts) -> PointMaps | None:
    """Of the quotient by the generators' squares, which for an Artin group is its Coxeter group."""
    theory = facts.theory
    if theory.kind != "group" or facts.size is not None:
        return None
    generators = map(Generator, range(1, len(theory.generators) + 1))
    squares = Law("squares", tuple(Equation(Power(each, 2), Product()) for each in generators))
    action = facts.about(replace(theory, laws=(*theory.laws, squares)), 0.05).action
    return action if action is not None and 3 <= action.shape[1] <= _LARGEST_DEGREE else None


def quotient_starts(facts: TheoryFacts, size: int, folded: PointMaps | None) -> list[Start]:
    """Permutation matrices of finite quotients, whole or without their trivial piece."""
    actions = [] if folded is None else [folded]
    if facts.theory.kind == "group" and facts.size is None and size < _LOW_INDEX:
        engine = facts.about(facts.theory, 0.05).engine
        actions += (engine.low_index_actions(size + 1, partial=True) or [])[::-1]
    whole = [action_matrices(action) for action in actions if action.shape[1] == size][:_ACTIONS]
    larger = [action_matrices(action) for action in actions if action.shape[1] == size + 1]
    basis = null_space(np.ones((1, size + 1)))
    return [(start, None) for start in whole + [basis.T @ m @ basis for m in larger[:_ACTIONS]]]


def determinant_signs(theory: Theory, rng: np.random.Generator) -> Floats:
    """Sign patterns that the relations allow, since descent can never change a determinant."""
    rank = len(theory.generators)
    patterns = np.vstack([np.zeros(rank), np.ones(rank), rng.integers(2, size=(256, rank))])
    for relation in theory.relations:
        uses = np.bincount(np.abs([0, *relation.lhs, *relation.rhs]), minlength=rank + 1)
        patterns = patterns[patterns @ uses[1:] % 2 == 0]
    return 1 - 2 * np.array(list(dict.fromkeys(map(tuple, patterns))))


def _strictly_upper(steps: Floats) -> Floats:
    return np.triu(steps, 1)
