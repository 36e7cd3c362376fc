"""Faithful representations that can be written down: of actions, abelian and Coxeter groups."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, islice
from math import pi

import numpy as np

from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.representations.evaluation import Floats, nearest_orthogonal
from algebra_dsl.representations.result import (
    Representation,
    proved_faithful,
    too_small,
    trivial_blocks,
)
from algebra_dsl.representations.spaces.space import Atom
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.solvers.coxeter_diagrams import read_diagram
from algebra_dsl.theory import Theory
from algebra_dsl.theory.words import exponent_sums

_Coordinate = tuple[int, list[int]]
"""A cyclic factor's order (0 for Z), and each generator's exponent in it."""


def action_matrices(action: PointMaps) -> Floats:
    """Row p has its 1 in the column of the image of p, so that products run left to right."""
    return np.eye(action.shape[1])[action]


def action_blocks(action: PointMaps) -> list[Floats]:
    """`action_matrices`, with one block for each orbit."""
    return [atom.elements for atom, _ in Atom("points", action).blocks()]


def reflection_matrices(theory: Theory) -> Floats | None:
    """Tits's faithful representation, if the relations are those of a Coxeter group."""
    found = read_diagram(Presentation.of(theory))
    if found is None or found[1]:
        return None
    identity = np.eye(len(theory.generators))
    form = identity.copy()
    for node, edges in found[0].items():
        for other, order in edges.items():
            form[node - 1, other - 1] = -np.cos(pi / order) if order else -1
    if np.linalg.eigvalsh(form)[0] > 1e-12:
        roots = np.linalg.cholesky(form)
        return nearest_orthogonal(identity - 2 * roots[:, :, None] * roots[:, None, :])
    return identity - 2 * form[:, :, None] * identity[:, None, :]


def abelian_representation(
    theory: Theory, presentation: Presentation, dim: int | None
) -> Representation:
    """A sign for each invariant factor 2, and a rotation for each other one."""
    factors = _invariant_factors(presentation)
    free = [exponents for order, exponents in factors if order == 0]
    blocks = [_turns(order, exponents) for order, exponents in factors if order > 0]
    least = sum(block.shape[-1] for block in blocks)
    if dim is None:
        dim = max(1, least + 2 * len(free))
    if dim < least:
        raise too_small(theory, dim, least, "each of its invariant factors needs its own axes")
    from sympy import prime

    # Square roots of primes are independent over the rationals, of each other and of pi.
    logs = np.array(free, dtype=float).reshape(len(free), len(theory.generators))
    logs *= np.sqrt([prime(k + 1) for k in range(len(free))])[:, None]
    planes = min(len(free), (dim - least) // 2)
    angles = [logs[plane::planes].sum(axis=0) for plane in range(planes)]
    blocks += map(_rotations, angles)
    if factors:
        blocks += _harmonics(factors, angles, (dim - least) // 2 - planes)
    blocks += trivial_blocks(theory, dim - sum(block.shape[-1] for block in blocks))
    if free and not planes:
        blocks = [block * np.exp(logs.sum(axis=0) / 16)[:, None, None] for block in blocks]
    reason = "each cyclic factor acts with its full order, independently of the others"
    return proved_faithful(theory, blocks, "cyclic factors", reason, minimal=dim == max(least, 1))


def _invariant_factors(presentation: Presentation) -> list[_Coordinate]:
    rank = presentation.rank
    sums = filter(None, map(exponent_sums, presentation.relators))
    rows = [[vector.get(column, 0) for column in range(rank)] for vector in sums] or [[0] * rank]
    if rank == 1:
        factors = [(int(np.gcd.reduce(np.ravel(rows))), [1])]
    else:
        from sympy import ZZ, Matrix
        from sympy.matrices.normalforms import smith_normal_decomp

        diagonal, _, change = smith_normal_decomp(Matrix(rows), domain=ZZ)
        orders = [abs(int(diagonal[at, at])) if at < len(rows) else 0 for at in range(rank)]
        factors = [(order, list(map(int, change[:, at]))) for at, order in enumerate(orders)]
    return [factor for factor in factors if factor[0] != 1]


def _turns(order: int, exponents: Sequence[int]) -> Floats:
    if order == 2:
        return np.array([[[(-1.0) ** (exponent % 2)]] for exponent in exponents])
    return _rotations(_angles(order, exponents))


def _angles(order: int, exponents: Sequence[int]) -> Floats:
    return np.array([2 * pi * (exponent % order / order) for exponent in exponents])


def _rotations(angles: Floats) -> Floats:
    cosines, sines = np.cos(angles), np.sin(angles)
    return np.array([[cosines, -sines], [sines, cosines]]).transpose(2, 0, 1)


def _harmonics(factors: Sequence[_Coordinate], free: Sequence[Floats], planes: int) -> list[Floats]:
    """Rotations that turn twice, three times, ... as fast as the first ones."""
    angles = [_angles(*factor) for factor in factors if factor[0]] + list(free)
    faster = (multiple * each for multiple in count(2) for each in angles)
    return list(map(_rotations, islice(faster, planes)))
