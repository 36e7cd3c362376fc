"""The trace of a product of gates in whole numbers of any length, where float64 is too short."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np
import sympy

_SPARE_BITS = 128
_STEP_BITS = 56
"""A derivative is the quotient of differences over 2 to the minus this."""
_MOST_WORK = 2_000_000
"""Products of 512 bits for one trace, which take a few seconds."""

Step = tuple[int, int]
"""The number of a gate, and the first of the two factors that it acts on."""
_Fixed = tuple[int, int]
"""The two parts of a complex number, in units of 2 to the minus `bits`."""


class TooMuchWork(Exception):
    pass


def precise_trace(
    gates: np.ndarray, scalars: Mapping[str, complex], steps: Sequence[Step], growth: float
) -> list[complex]:
    """The trace, and then its derivative by each scalar.

    `gates` holds formulas `[gates, d^2, d^2]`. No row of them sums to more than `growth`, which
    bounds the digits that can cancel.
    """
    bits = _SPARE_BITS + math.ceil(len(steps) * math.log2(max(growth, 1)))
    point = {
        sympy.Symbol(name): sympy.Rational(x.real) + sympy.I * sympy.Rational(x.imag)
        for name, x in scalars.items()
    }
    nearby = [point | {name: x + sympy.Rational(1, 1 << _STEP_BITS)} for name, x in point.items()]
    (x, y), *others = (_trace(gates, each, steps, bits) for each in (point, *nearby))
    slopes = (((u - x) << _STEP_BITS, (v - y) << _STEP_BITS) for u, v in others)
    return [complex(*(Fraction(part, 1 << bits) for part in z)) for z in ((x, y), *slopes)]


def _trace(gates: np.ndarray, point: dict, steps: Sequence[Step], bits: int) -> _Fixed:
    size, factor = gates.shape[-1], math.isqrt(gates.shape[-1])
    strands, cost = 2 + max(place for _, place in steps), len(steps) * max(1, bits / 512) ** 1.6
    if factor**strands * cost > _MOST_WORK:
        raise TooMuchWork
    values = {each: _fixed(each, point, bits) for each in set(gates.flat)}
    rows = [[[(to, *values[x]) for to, x in enumerate(row) if x != 0] for row in g] for g in gates]
    # The entries of the product so far that are not zero, by their row and column.
    state = {(at, at): [1 << bits, 0] for at in range(factor**strands)}
    for gate, place in steps:
        if len(state) * cost > _MOST_WORK:
            raise TooMuchWork
        stride = factor ** (strands - place - 2)
        sums: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0])
        for (row, column), (x, y) in state.items():
            pair = column // stride % size
            for to, u, v in rows[gate][pair]:
                total = sums[row, column + (to - pair) * stride]
                total[0] += x * u - y * v
                total[1] += x * v + y * u
        state = {key: [x >> bits, y >> bits] for key, (x, y) in sums.items()}
    diagonal = [value for (row, column), value in state.items() if row == column]
    return sum(x for x, _ in diagonal), sum(y for _, y in diagonal)


def _fixed(formula: sympy.Expr, point: dict, bits: int) -> _Fixed:
    number = (sympy.Integer(1 << bits) * formula).evalf(bits // 3 + 20, subs=point)
    real, imaginary = number.as_real_imag()
    return int(real), int(imaginary)
