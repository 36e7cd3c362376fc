"""Read the matrices of a group, whose decimals may be rounded.

A rotation with 0.866 in it has infinite order, and keeps no length. So a decimal is read as the
simple number that rounds to it if the digits leave no doubt, or if just one such reading gives the
matrices the finite orders that they nearly have. If they look rounded all the same, they are
refused. Any other decimal means what it says.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from itertools import count, product
from math import prod

import numpy as np

from algebra_dsl.errors import AlgebraError, Source
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.parse.parser import parse_value
from algebra_dsl.syntax.values.defects import ZERO, element_defects, flow_defects, nearly_orthogonal
from algebra_dsl.syntax.values.evaluator import EXACT_FORMS, square_matrix
from algebra_dsl.syntax.values.nearby import LARGEST_DENOMINATOR, Nearby, nearby_numbers
from algebra_dsl.syntax.values.scope import Allowance, Scope
from algebra_dsl.syntax.values.symmetry_operations import affine
from algebra_dsl.theory.numbers import Irrational, Number
from algebra_dsl.theory.realisations import Matrix

WrittenMatrix = tuple[Node, Scope]
Readings = Mapping[Fraction, Number]

_FLOAT64_NOISE, _FLOAT32_NOISE = 1e-13, 5e-7
_BEYOND_DOUBT, _SUSPICIOUS = 2e-3, 0.06
"""Bounds on the chance that a number so simple lies so near by accident."""
_MOST_READINGS = 256
_MOST_SHAKES = 12


def read_matrix(node: Node, scope: Scope) -> Matrix:
    rows = square_matrix(scope.value(node), node, scope)
    scope.spend(len(rows) ** 2 // 2, node)
    for entry in (entry for row in rows for entry in row if isinstance(entry, Irrational)):
        if any(unit.pis for unit, _ in entry.terms):
            message = "`pi` can stand only in an angle, as in `cos(pi/3)`"
            raise scope.error(message, node, EXACT_FORMS)
    return rows


def read_matrices(written: Sequence[WrittenMatrix], flows: int) -> list[Matrix]:
    """The first `flows` of them span a Lie algebra, and the others are elements of a group."""
    typed = []
    decimals: dict[Fraction, _Decimal] = {}
    for place, (node, scope) in enumerate(written):
        matrix, seen = _with_its_decimals(node, scope)
        typed.append(matrix)
        largest = float(np.abs(_floats([matrix])).max()) if seen else 0
        decimals |= {value: _Decimal(value, place, largest, place < flows) for value in seen}
    typed = _of_one_size(typed, written)
    if not decimals or len(set(map(len, typed))) > 1 or written[0][1].source.verbatim:
        return typed
    return _Rounding(written, flows, list(decimals.values())).matrices()


def _of_one_size(matrices: list[Matrix], written: Sequence[WrittenMatrix]) -> list[Matrix]:
    """Beside an affine matrix, an operation such as "-x,-y,z" gets the translation 0."""
    axes = max(map(len, matrices), default=0) - 1
    return [
        affine(matrix, [0] * axes)
        if node.kind == "text" and len(matrix) == node.text.count(",") + 1 == axes
        else matrix
        for matrix, (node, _) in zip(matrices, written, strict=True)
    ]


def _with_its_decimals(node: Node, scope: Scope) -> tuple[Matrix, dict[Fraction, Fraction]]:
    seen: dict[Fraction, Fraction] = {}
    return read_matrix(node, replace(scope, read_decimal=lambda x: seen.setdefault(x, x))), seen


class _Decimal:
    """A positive decimal, and what it may stand for."""

    def __init__(self, value: Fraction, place: int, largest_entry: float, in_flow: bool) -> None:
        self.value, self.place = value, place
        places = next(k for k in count() if 10**k % value.denominator == 0)
        self.digits = len(str(value * 10**places))
        self.is_plain = value.denominator <= 20 or 4096 % value.denominator == 0
        self.unit = Fraction(1, 10**places)
        """Its last place, or the noise of the float that it was printed from."""
        # In a flow, a short and tiny entry such as 1.11e-17 is more likely in physical units.
        if self.digits >= (5 if in_flow else 2):
            single = np.float32(float(value))
            is_single = float(value) in (float(single), float(str(single)))
            noise = _FLOAT32_NOISE if is_single else _FLOAT64_NOISE
            self.unit = max(
                self.unit, Fraction(f"{noise * max(float(value), min(largest_entry, 1)):.0e}")
            )
        self.largest_denominator = min(int(2.2 * self.unit**-0.25), LARGEST_DENOMINATOR)

    @property
    def nearby(self) -> list[Nearby]:
        radius = float(self.unit) * (0.5001 if self.digits < 7 else 1)
        return nearby_numbers(float(self.value), radius, max(self.largest_denominator, 1))

    @property
    def is_beyond_doubt(self) -> bool:
        may_be_small = self.digits < 5 and _FLOAT64_NOISE < self.value <= self.unit
        return self.chance < _BEYOND_DOUBT and not may_be_small

    @property
    def chance(self) -> float:
        """About six times its denominator squared are as simple as the first nearby number."""
        return 6 * self.nearby[0].denominator ** 2 * float(self.unit) if self.nearby else 1

    def is_suspicious(self, volume: float) -> bool:
        """Whether it is too long to be meant, or too like a very simple number, as 0.333 is."""
        if abs(volume - 1) > 0.01:  # No element of a finite or a crystallographic group.
            return self.digits >= 13
        is_simple = self.chance < _SUSPICIOUS and self.nearby[0].denominator <= 6
        return self.digits >= (3 if is_simple else 7)


class _Rounding:
    def __init__(self, written: Sequence[WrittenMatrix], flows: int, decimals: list[_Decimal]):
        self._written, self._flows, self._decimals = written, flows, decimals
        uncertain = [each for each in decimals if not each.is_plain]
        self._sure: dict[Fraction, Number] = {
            each.value: _exact(each.nearby[0].formula) for each in uncertain if each.is_beyond_doubt
        }
        self._open = [each for each in uncertain if each.value not in self._sure]
        self._orders = min((each.largest_denominator for each in self._open), default=1)

    def matrices(self) -> list[Matrix]:
        coarse = [each for each in self._open if each.unit > ZERO]
        readings = self._confirmed(coarse) if coarse else {}
        matrices = self._read(readings)
        floats, known = _floats(matrices), {*self._sure, *readings}
        askew, volumes = nearly_orthogonal(floats), np.abs(np.linalg.det(floats))
        for each in sorted(self._decimals, key=lambda each: each.is_plain):
            # A Lie group's laws need only hold to rounding, so there it may be as long as it likes.
            is_left = not self._flows and not each.is_plain and each.value not in known
            if each.place >= self._flows and (
                askew[each.place] or (is_left and each.is_suspicious(volumes[each.place]))
            ):
                raise self._refusal(each)
        return matrices

    def _confirmed(self, coarse: Sequence[_Decimal]) -> Readings:
        """The fewest changes that close every defect which is within rounding of 0."""
        defects = self._defects({})
        sensitivity = self._sensitivity(coarse, defects)
        near = (defects <= sensitivity) & (defects > np.maximum(ZERO, 1e-5 * sensitivity))
        if not near.any():
            return {}
        options = [[None, *each.nearby] for each in coarse]
        choices = product(*options) if prod(map(len, options)) <= _MOST_READINGS else ()
        found = []
        for choice in choices:
            pairs = zip(coarse, choice, strict=True)
            readings = {each.value: _exact(new.formula) for each, new in pairs if new}
            if self._closes(self._defects(readings), near):
                found.append(readings)
        found.sort(key=len)
        if not found or (found[1:] and len(found[0]) == len(found[1])):
            raise self._refusal(max(coarse, key=lambda each: each.digits))
        return found[0]

    def _sensitivity(self, coarse: Sequence[_Decimal], defects: np.ndarray) -> np.ndarray:
        """How far each defect can move if every decimal moves by nearly one in its last place."""
        total, rng = np.zeros_like(defects), np.random.default_rng(0)
        for first in range(min(len(coarse), _MOST_SHAKES)):
            together = coarse[first::_MOST_SHAKES]
            steps = {x.value: x.unit * int(rng.choice([-99, 99])) / 100 for x in together}
            moved = ({x: x + sign * step for x, step in steps.items()} for sign in (1, -1))
            total += np.nan_to_num(np.fmax(*(abs(self._defects(x) - defects) for x in moved)))
        return total

    def _closes(self, defects: np.ndarray, near: np.ndarray) -> bool:
        """A determinant of 1 is met by chance too often: a generator needs a finite order too."""
        closed, shape = defects <= 10 * ZERO, (len(self._written) - self._flows, 1 + self._orders)
        is_zero, was_near = (each[: prod(shape)].reshape(shape) for each in (closed, near))
        periodic = is_zero[:, 1:].any(axis=1) | ~was_near.any(axis=1)
        return bool(closed[near].all() and periodic.all())

    def _defects(self, readings: Readings) -> np.ndarray:
        flows, elements = np.split(_floats(self._read(readings)), [self._flows])
        return np.append(element_defects(elements, self._orders), flow_defects(flows))

    def _read(self, readings: Readings) -> list[Matrix]:
        known = {each.value: each.value for each in self._decimals} | self._sure | dict(readings)
        allowance, read = Allowance(), known.__getitem__
        matrices = [
            read_matrix(node, replace(scope, allowance=allowance, read_decimal=read))
            for node, scope in self._written
        ]
        return _of_one_size(matrices, self._written)

    def _refusal(self, decimal: _Decimal) -> AlgebraError:
        node, scope = self._written[decimal.place]
        example = decimal.nearby[0].formula if decimal.nearby else "cos(2*pi/7)"
        effect = "rounding gives another group"
        effect += ", or matrices that are not closed under the bracket" * bool(self._flows)
        return scope.error(
            f"the entry {float(decimal.value)!r} looks rounded, and {effect}",
            node,
            f"Give exact entries, such as `{example}`, or more digits.\n"
            f"If you mean this very decimal, write it as the fraction `{decimal.value}`.",
        )


@lru_cache(maxsize=1024)
def _exact(formula: str) -> Number:
    source = Source("<entry>", formula)
    return Scope(source).value(parse_value(source, "a number"))


def _floats(matrices: Sequence[Matrix]) -> np.ndarray:
    return np.array([[list(map(complex, row)) for row in matrix] for matrix in matrices])
