"""Exact entries for matrices: rationals, and sums of exponentials such as `cos(pi/5)`.

An irrational number is a sum of terms c exp(2 pi i t) exp(x + i y) pi^k with c, t, x and y
rational. The roots of unity are rewritten in an integral basis, and the exponentials of different
x + i y are independent over them (Lindemann-Weierstrass). So two numbers without a power of pi are
equal exactly if their terms are. Powers of pi serve only to write angles.
"""

from __future__ import annotations

import cmath
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from itertools import count
from math import gcd, isqrt, lcm, pi, prod
from typing import NamedTuple

from algebra_dsl.theory.arithmetic import collected
from algebra_dsl.theory.primes import prime_factors

Rational = int | Fraction

_MOST_TERMS = 1_000_000
_MOST_PAIRS = 70_000
_LARGEST_DENOMINATOR = 10**12
_LARGEST_RADICAND = 250
_LARGEST_DIVISOR_FIELD = 1_000


class InexactError(ArithmeticError):
    """A result that these numbers can't hold, or only at too high a cost."""


class Unit(NamedTuple):
    """exp(2 pi i turn + growth + i angle) pi^pis, with the turn in [0, 1)."""

    turn: Rational = 0
    growth: Rational = 0
    angle: Rational = 0
    pis: int = 0


Terms = tuple[tuple[Unit, Rational], ...]


class Irrational:
    """Made by the functions below and by arithmetic, which give a rational result as such."""

    __slots__ = ("_hash", "short", "terms")

    def __init__(self, terms: Terms, short: Terms) -> None:
        self.terms = terms
        """In the basis, and sorted."""
        self.short = short
        """The same sum as it arose, if that has fewer terms."""
        self._hash = hash(terms)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Irrational) and self.terms == other.terms)

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: Number) -> Number:
        return _sum(self, other) if other else self

    def __mul__(self, other: Number) -> Number:
        return _product(self, other) if other else 0

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Number:
        return self * -1

    def __sub__(self, other: Number) -> Number:
        return self + -other

    def __rsub__(self, other: Number) -> Number:
        return -self + other

    def __complex__(self) -> complex:
        return sum(
            (
                float(scale) * pi**pis * cmath.exp(complex(growth, 2 * pi * turn + angle))
                for (turn, growth, angle, pis), scale in self.short
            ),
            0j,
        )

    def __float__(self) -> float:
        """The real part."""
        return complex(self).real

    def __reduce__(self) -> tuple[type, tuple[Terms, Terms]]:
        return Irrational, (self.terms, self.short)

    def __repr__(self) -> str:
        return f"<exact {complex(self):.6g}>"


Number = Rational | Irrational


def terms_of(number: Number, short: bool = False) -> Terms:
    if isinstance(number, Irrational):
        return number.short if short else number.terms
    return ((Unit(), number),) if number else ()


def simplest(number: Rational) -> Rational:
    return number.numerator if number.denominator == 1 else number


def is_long_decimal(number: Number) -> bool:
    """Whether it has over 6 decimal places, and an end: most likely a rounded number."""
    denominator = number.denominator if isinstance(number, Fraction) else 1
    return 10**28 % denominator == 0 != 10**6 % denominator


def format_rational(number: Rational) -> str:
    if not is_long_decimal(number) or number.denominator < 10**4:
        return str(number)
    places = next(k for k in count() if 10**k % number.denominator == 0)
    whole, rest = divmod(abs(number.numerator) * 10**places // number.denominator, 10**places)
    return f"{'-' * (number < 0)}{whole}.{rest:0{places}}"


def summed(terms: Iterable[tuple[Unit, Rational]]) -> Number:
    # A half turn is -1, which is all that most sums need to cancel.
    short = _sorted_sum(
        (
            unit._replace(turn=simplest(unit.turn % Fraction(1, 2))),
            scale * (-1) ** (2 * unit.turn // 1 % 2),
        )
        for unit, scale in terms
    )
    whole = _sorted_sum(
        (unit._replace(turn=turn), sign * scale)
        for unit, scale in short
        for turn, sign in _in_basis(unit.turn)
    )
    if all(unit == Unit() for unit, _ in whole):
        return whole[0][1] if whole else 0
    return Irrational(whole, min(short, whole, key=len))


def _sorted_sum(terms: Iterable[tuple[Unit, Rational]]) -> Terms:
    return tuple(sorted((unit, simplest(scale)) for unit, scale in collected(terms).items()))


@lru_cache(maxsize=4096)
def _in_basis(turn: Rational) -> tuple[tuple[Rational, int], ...]:
    """The p-th roots of unity sum to 0, so for each prime p one leading digit is left out.

    Which one is arbitrary. The digit chosen is one that the powers of a rotation seldom meet.
    """
    if turn.denominator > _LARGEST_DENOMINATOR:
        raise InexactError(f"{turn.denominator:,} is too large a denominator for an angle")
    roots: list[tuple[Rational, int]] = [(turn, 1)]
    for prime, exponent in prime_factors(turn.denominator).items():
        power = prime**exponent
        share = turn.numerator * pow(turn.denominator // power, -1, power) % power
        if share * prime // power == prime * 618 // 1000:
            if len(roots) * prime > _MOST_TERMS:
                raise InexactError(f"an angle's denominator has the large prime factor {prime}")
            steps = [Fraction(step, prime) for step in range(1, prime)]
            roots = [(simplest((root + step) % 1), -sign) for root, sign in roots for step in steps]
    return tuple(roots)


# A finite group's matrices have few different entries, so most of its arithmetic is looked up.
@lru_cache(maxsize=1 << 15)
def _sum(left: Number, right: Number) -> Number:
    return summed(terms_of(left, short=True) + terms_of(right, short=True))


@lru_cache(maxsize=1 << 15)
def _product(left: Number, right: Number) -> Number:
    ones, others = terms_of(left, short=True), terms_of(right, short=True)
    if len(ones) * len(others) > _MOST_PAIRS:
        raise InexactError("the entries mix too many different roots and angles")
    return summed(
        (Unit(a.turn + b.turn, a.growth + b.growth, a.angle + b.angle, a.pis + b.pis), c * d)
        for a, c in ones
        for b, d in others
    )


def conjugate(number: Number) -> Number:
    return summed(
        (unit._replace(turn=-unit.turn, angle=-unit.angle), scale)
        for unit, scale in terms_of(number, short=True)
    )


def is_algebraic(number: Number) -> bool:
    return all(unit == Unit(unit.turn) for unit, _ in terms_of(number))


def reciprocal(number: Number) -> Number:
    """Through the product of the Galois conjugates, which is rational."""
    terms = terms_of(number, short=True)
    if not terms:
        raise ZeroDivisionError
    if len(terms) == 1:
        (turn, growth, angle, pis), scale = terms[0]
        return summed([(Unit(-turn, -growth, -angle, -pis), 1 / Fraction(scale))])
    field = lcm(*(unit.turn.denominator for unit, _ in terms))
    if not is_algebraic(number) or field > _LARGEST_DIVISOR_FIELD:
        raise InexactError("this divisor has no exact reciprocal here")
    conjugates = dict.fromkeys(
        summed((Unit(unit.turn * power), scale) for unit, scale in terms)
        for power in range(1, field)
        if gcd(power, field) == 1
    )
    if len(conjugates) > isqrt(_LARGEST_DIVISOR_FIELD):
        raise InexactError("this divisor has no exact reciprocal here")
    others = prod(each for each in conjugates if each != number)
    return others * reciprocal(others * number)


def mean_conjugate(number: Number) -> Rational:
    """The mean of the Galois conjugates of an algebraic number."""
    total: Rational = 0
    for unit, scale in terms_of(number):
        factors = prime_factors(unit.turn.denominator)
        if all(exponent == 1 for exponent in factors.values()):
            total += Fraction(scale) / prod(1 - prime for prime in factors)
    return total


def root_of_unity(turn: Rational) -> Number:
    return summed([(Unit(turn), 1)])


IMAGINARY = root_of_unity(Fraction(1, 4))
PI = summed([(Unit(pis=1), 1)])


def exp(number: Number) -> Number:
    parts = dict(terms_of(number))
    quarter = Fraction(1, 4)
    growth, angle, half_turns = (
        parts.pop(unit, 0) for unit in (Unit(), Unit(quarter), Unit(quarter, pis=1))
    )
    if parts or not -100 <= growth <= 100:
        raise InexactError("an angle is a fraction, a fraction of `pi`, or a sum of the two")
    return summed([(Unit(Fraction(half_turns, 2), growth, angle), 1)])


def cos(angle: Number) -> Number:
    return (exp(IMAGINARY * angle) + exp(-IMAGINARY * angle)) * Fraction(1, 2)


def sin(angle: Number) -> Number:
    return (exp(IMAGINARY * angle) - exp(-IMAGINARY * angle)) * IMAGINARY * Fraction(-1, 2)


def sqrt(number: Number) -> Number:
    """By Gauss sums: the sum of exp(2 pi i k^2 / 4n) over k below 4n is (2 + 2i) sqrt(n)."""
    if isinstance(number, Irrational):
        raise InexactError("only a fraction has an exact square root here")
    whole = abs(number.numerator * number.denominator)
    for radicand in range(1, _LARGEST_RADICAND + 1):
        outside = isqrt(whole // radicand)
        if outside * outside * radicand == whole:
            turns = (Fraction(k * k, 4 * radicand) for k in range(4 * radicand))
            root = summed((Unit(turn), 1) for turn in turns) * (1 - IMAGINARY)
            return (
                root * Fraction(outside, 4 * number.denominator) * (IMAGINARY if number < 0 else 1)
            )
    raise InexactError(f"under a square root, the limit is {_LARGEST_RADICAND} times a square")
