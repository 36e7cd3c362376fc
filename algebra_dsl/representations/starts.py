"""Starting points for the numerical search."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
from scipy.linalg import expm, null_space

from algebra_dsl.representations.constructions import action_matrices
from algebra_dsl.representations.evaluation import Floats, nearest_orthogonal
from algebra_dsl.representations.projection import Directions, skew
from algebra_dsl.representations.subject import Subject
from algebra_dsl.symbolic.actions import Action
from algebra_dsl.theory import Equation, Generator, Law, Power, Product, Theory

Start = tuple[Floats, Directions | None]
"""Generators, and the directions in which the descent may move them."""

_LOW_INDEX = 7
_LARGEST_QUOTIENT_DEGREE = 24
_ACTIONS_PER_DEGREE = 4


def random_starts(theory: Theory, size: int, rng: np.random.Generator) -> Iterator[Start]:
    """Orthogonal, general, triangular and unipotent matrices, with both signs of determinant."""
    shape = (len(theory.generators), size, size)
    for attempt in count():
        noise = rng.normal(size=shape)
        turned = _with_signs(nearest_orthogonal(rng.normal(size=shape)), attempt // 8, rng)
        match attempt % 8:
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


def quotient_starts(subject: Subject) -> list[Floats]:
    """Permutation matrices of finite quotients, with and without their trivial piece."""
    starts = []
    for action in _quotient_actions(subject):
        matrices = action_matrices(action)
        basis = null_space(np.ones((1, action.shape[1])))
        starts += [matrices, basis.T @ matrices @ basis]
    return starts


def _quotient_actions(subject: Subject) -> list[Action]:
    theory = subject.theory
    if theory.kind != "group":
        return []
    generators = map(Generator, range(1, len(theory.generators) + 1))
    squares = Law("squares", tuple(Equation(Power(each, 2), Product()) for each in generators))
    # Squaring the generators takes an Artin group to its Coxeter group, whatever the rank.
    folded = subject.related(replace(theory, laws=(*theory.laws, squares)), 0.05).action
    actions = [] if folded is None else [folded]
    low = subject.related(theory, 0.05).engine.low_index_actions(_LOW_INDEX, partial=True) or []
    for degree in range(3, _LOW_INDEX + 1):
        actions += [action for action in low if action.shape[1] == degree][-_ACTIONS_PER_DEGREE:]
    return [action for action in actions if 3 <= action.shape[1] <= _LARGEST_QUOTIENT_DEGREE]


def _with_signs(matrices: Floats, pattern: int, rng: np.random.Generator) -> Floats:
    """Determinants all 1, all -1, or mixed: descent can never change them."""
    signs = (1, -1, rng.choice((1, -1), size=len(matrices)))[pattern % 3]
    matrices[:, 0] *= (signs * np.sign(np.linalg.det(matrices)))[:, None]
    return matrices


def _strictly_upper(steps: Floats) -> Floats:
    return np.triu(steps, 1)
