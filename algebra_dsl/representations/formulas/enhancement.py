"""The weights that make the trace of an R-matrix's braids an invariant of their closures.

With `tr_2(R (1 (x) mu)) = a` and `tr_2(R^-1 (1 (x) mu)) = b`, a new strand multiplies a trace
weighted by mu with a or b. The first strand is weighted by nu instead, which has trace 1.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import QQ, Expr

from algebra_dsl.representations.formulas.fields import (
    Field,
    RationalFunctions,
    on_factors,
)

_LARGEST_SLIDING_FACTOR = 4
_CLEARLY_NOT_ZERO = 1e-6
_HIGHEST_DEGREE = 64
_LARGEST_COEFFICIENT = 1 << 20


class NoEnhancement(Exception):
    """Its text is the reason."""


@dataclass(frozen=True)
class IntegerGates:
    """Gate g is `scales[g]` times a matrix of polynomials in `variable`."""

    variable: Expr
    coefficients: np.ndarray
    """Whole numbers, `[4, d^2, d^2, powers]`."""
    scales: tuple[Expr, ...]


@dataclass(frozen=True)
class Enhancement:
    gates: np.ndarray
    """Formulas, `[4, d^2, d^2]`: R, R^-1, `1 (x) mu` and `nu (x) 1`, scaled so that a = b = 1."""
    integer_gates: IntegerGates | None
    """Where R and its inverse are Laurent polynomials in one variable."""


def enhance(field: Field, crossing: np.ndarray, sample: np.ndarray) -> Enhancement:
    """For an invertible `crossing` that is known to satisfy the braid relation.

    `sample` is that matrix in floats, at any values of its scalars.
    """
    crossings = crossing, field.inverse(crossing)
    reason = "no weight mu makes the partial traces of R and R^-1 multiples of the identity"
    for mu, a, b in _solutions(field, crossings):
        if fault := _fault(field, crossings, mu, a, b):
            reason = fault
        elif (nu := _first_weight(field, crossings, mu, sample)) is None:
            reason = (
                "the weight mu has trace 0, and a trace with one strand left open could not be "
                "shown to survive conjugation"
            )
        else:
            factor = len(mu)
            gates = np.stack([*crossings, on_factors(mu, factor, 1), on_factors(nu, 1, factor)])
            root = field.square_root(b / a)
            scales = [root, 1 / root, 1 / (root * field.formula(a)), sympy.S.One]
            formulas = np.frompyfunc(field.formula, 1, 1)(gates)
            scaled = formulas * np.array(scales, dtype=object)[:, None, None]
            return Enhancement(scaled, _integer_gates(field, gates, scales))
    raise NoEnhancement(reason)


def _solutions(field: Field, crossings: tuple[np.ndarray, ...]) -> Iterator[tuple[Any, Any, Any]]:
    """Candidates for mu, a and b. Entry (i, k) of tr_2 is the sum of R[i j, k l] mu[l, j]."""
    size = len(crossings[0])
    factor = math.isqrt(size)
    of_mu = [each.reshape((factor,) * 4).transpose(0, 2, 3, 1) for each in crossings]
    of_a_and_b = np.kron(np.eye(2, dtype=int), -np.eye(factor, dtype=int).reshape(-1, 1))
    basis = field.nullspace(np.hstack([np.reshape(of_mu, (-1, size)), field.array(of_a_and_b)]))
    for vector in [*basis, *([np.sum(basis, 0)] if len(basis) > 1 else [])]:
        yield vector[:size].reshape(factor, factor), vector[size], vector[size + 1]


def _fault(
    field: Field, crossings: tuple[np.ndarray, ...], mu: np.ndarray, a: Any, b: Any
) -> str | None:
    """None if mu gives both stabilisations, and conjugation away from the first strand."""
    factor = len(mu)
    identity = field.array(np.eye(factor, dtype=int))
    for crossing, multiple in zip(crossings, (a, b), strict=True):
        closed = _close_last(field, crossing, mu)
        if field.equal(closed, identity * 0) or not field.equal(closed, identity * multiple):
            return "every weight mu that was found gives a stabilised braid the trace 0"
    both = field.product(on_factors(mu, 1, factor), on_factors(mu, factor, 1))
    if not field.equal(field.product(both, crossings[0]), field.product(crossings[0], both)):
        return "no weight mu that was found for the stabilisations has mu (x) mu commute with R"
    return None


def _first_weight(
    field: Field, crossings: tuple[np.ndarray, ...], mu: np.ndarray, sample: np.ndarray
) -> np.ndarray | None:
    """A nu for which conjugation by the first generator changes nothing either.

    Closing all strands but two leaves a matrix X. If X always commutes with R, any nu will do,
    and one entry is the cheapest. Otherwise nu must be a multiple of mu.
    """
    if _is_quadratic(field, crossings) or _closures_commute(field, crossings, mu, sample):
        return field.array(np.diag([1] + [0] * (len(mu) - 1)))
    first, rest = mu.diagonal()[:1], mu.diagonal()[1:]
    return None if field.equal(-first, np.array([rest.sum()])) else mu / mu.trace()


def _is_quadratic(field: Field, crossings: tuple[np.ndarray, ...]) -> bool:
    """Then braids span a Hecke algebra, in which every X is a combination of 1 and R."""
    crossing, inverse = crossings
    identity = field.array(np.eye(len(crossing), dtype=int))
    found = field.nullspace(np.stack([crossing, identity, inverse], -1).reshape(-1, 3))
    return any(field.equal(crossing * x, -identity * y - inverse * z) for x, y, z in found)


def _closures_commute(
    field: Field, crossings: tuple[np.ndarray, ...], mu: np.ndarray, sample: np.ndarray
) -> bool:
    """Whether a strand slides over and under every X, which only polynomials in R allow."""
    factor = len(mu)
    if factor > _LARGEST_SLIDING_FACTOR:
        return False
    # A strand slides past a braid, and this identity keeps that true as each strand is closed.
    identity = field.array(np.eye(factor, dtype=int))
    units = field.array(np.eye(factor**2, dtype=int)).reshape(-1, factor, factor)
    expected = np.stack([identity * field.product(mu, unit).trace() for unit in units])
    for there, back in (crossings, crossings[::-1]):
        slid = [field.product(there, on_factors(unit, 1, factor), back) for unit in units]
        if not field.equal(np.stack([_close_last(field, each, mu) for each in slid]), expected):
            return False
    # Both ranks can only be higher at other values of the scalars.
    crossing, size = sample / np.abs(sample).max(), factor**2
    equations = []
    for each in (crossing, np.linalg.inv(crossing)):
        passing = on_factors(each, factor, 1) @ on_factors(each, 1, factor)
        gaps = [
            on_factors(unit, 1, factor) @ passing - passing @ on_factors(unit, factor, 1)
            for unit in np.eye(size**2).reshape(-1, size, size)
        ]
        equations.append(np.reshape(gaps, (size**2, -1)) / np.abs(passing).max())
    powers = np.array([np.linalg.matrix_power(crossing, k).ravel() for k in range(size)])
    powers = powers / np.abs(powers).max(1, keepdims=True)
    ranks = (np.linalg.matrix_rank(m, _CLEARLY_NOT_ZERO) for m in (np.hstack(equations), powers))
    return bool(sum(ranks) >= size**2)


def _close_last(field: Field, matrix: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """tr_2(matrix (1 (x) mu))."""
    factor = len(mu)
    weighted = field.product(matrix, on_factors(mu, factor, 1))
    return weighted.reshape((factor,) * 4).trace(axis1=1, axis2=3)


def _integer_gates(field: Field, gates: np.ndarray, scales: list[Expr]) -> IntegerGates | None:
    if not isinstance(field, RationalFunctions) or len(field.variables) != 1:
        return None
    # Clearing any other denominator would cost digits near its roots, at every letter.
    if field.domain.domain != QQ or any(len(entry.denom) > 1 for entry in gates[:2].flat):
        return None
    coefficients = np.zeros((*gates.shape, _HIGHEST_DEGREE + 1), dtype=np.int64)
    units = []
    for index, gate in enumerate(gates):
        unit, denominator = field.domain.field.ring.zero, field.domain.field.ring.one
        for entry in set(gate.flat):
            unit, denominator = unit.gcd(entry.numer), denominator.lcm(entry.denom)
        common = field.domain.one * unit / denominator
        cleared = gate / common
        terms = {
            (*place, power): value / cleared[place].denom.LC
            for place in zip(*gate.nonzero(), strict=True)
            for (power,), value in cleared[place].numer.terms()
        }
        whole = math.lcm(*(int(value.denominator) for value in terms.values()))
        for place, value in terms.items():
            if place[-1] > _HIGHEST_DEGREE or abs(value * whole) > _LARGEST_COEFFICIENT:
                return None
            coefficients[(index, *place)] = int(value * whole)
        units.append(scales[index] * field.formula(common) / whole)
    powers = np.flatnonzero(coefficients.any((0, 1, 2))).max() + 1
    return IntegerGates(field.variables[0], coefficients[..., :powers].copy(), tuple(units))
