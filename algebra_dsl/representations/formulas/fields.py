"""Linear algebra on arrays of formulas, which is exact, and the same few operations on floats."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np
import sympy
from scipy.linalg import null_space
from sympy import QQ, QQ_I, Expr
from sympy.polys.matrices import DomainMatrix

from algebra_dsl.theory.laws import EXACT_RESIDUAL

_MOST_TERM_PRODUCTS = 2_000_000
_ROUNDING = 1e-13


class TooLarge(ArithmeticError):
    """A product of formulas that would take too long to expand."""


class ComplexFloats:
    """Complex float64. Two arrays are equal within EXACT_RESIDUAL of their largest entry."""

    def array(self, values: Any) -> np.ndarray:
        return np.array(values, dtype=complex)

    def product(self, *matrices: np.ndarray) -> np.ndarray:
        return reduce(np.matmul, matrices)

    def inverse(self, matrix: np.ndarray) -> np.ndarray:
        return np.linalg.inv(matrix)

    def equal(self, left: np.ndarray, right: np.ndarray) -> bool:
        size = max(np.abs(left).max(), np.abs(right).max())
        return bool(np.abs(left - right).max() <= EXACT_RESIDUAL * size)

    def nullspace(self, matrix: np.ndarray) -> list[np.ndarray]:
        """What is mere rounding in a solution is set to zero, which keeps it sparse."""
        sizes = np.abs(matrix).max(0)
        sizes = np.where(sizes > _ROUNDING * sizes.max(), sizes, sizes.max())
        solutions = null_space(matrix / sizes, EXACT_RESIDUAL).T
        return list(np.where(np.abs(solutions) > _ROUNDING, solutions, 0) / sizes)

    def formula(self, element: Any) -> Expr:
        return sympy.Float(element.real, 17) + sympy.I * sympy.Float(element.imag, 17)

    def square_root(self, element: Any) -> Expr:
        # Rounding must not choose the side of the cut.
        on_axis = abs(element.imag) <= EXACT_RESIDUAL * abs(element)
        return self.formula(np.sqrt(complex(element.real) if on_axis else element))


class RationalFunctions:
    """The field of the rational functions of whatever in `formulas` is not arithmetic.

    `sqrt(q)` and `q` are powers of one variable, as are `cos(x)` and `exp(2*I*x)`. One square root
    of a number joins the coefficients. Anything else, such as `pi`, is a variable of its own. What
    holds for free variables holds for those.
    """

    def __init__(self, formulas: Iterable[Expr]) -> None:
        roots: dict[Expr, int] = {}

        def note(base: Expr, exponent: sympy.Rational) -> Expr:
            roots[base] = math.lcm(roots.get(base, 1), exponent.q)
            return sympy.Dummy()

        imaginary = [_in_variables(each, note).has(sympy.I) for each in dict.fromkeys(formulas)]
        numbers = QQ_I if any(imaginary) else QQ
        if radicand := next((x for x, root in roots.items() if x.is_Integer and root == 2), None):
            numbers = QQ.algebraic_field(sympy.sqrt(radicand), *[sympy.I] * any(imaginary))
            del roots[radicand]
        self._roots = {base: (sympy.Dummy(), root) for base, root in roots.items()}
        self._meanings = {name: _root(base, root) for base, (name, root) in self._roots.items()}
        names = list(self._meanings) or [sympy.Dummy()]
        self.domain = numbers.frac_field(*names)

    @property
    def variables(self) -> list[Expr]:
        return list(self._meanings.values())

    def array(self, values: Any) -> np.ndarray:
        """Formulas or whole numbers, as elements of the field."""

        def power(base: Expr, exponent: sympy.Rational) -> Expr:
            if base not in self._roots:
                return base**exponent
            name, root = self._roots[base]
            return name ** (exponent * root)

        values = np.array(values, dtype=object)
        elements = {
            value: self.domain.from_sympy(_in_variables(value, power))
            if isinstance(value, Expr)
            else self.domain(int(value))
            for value in set(values.flat)
        }
        return np.frompyfunc(elements.get, 1, 1)(values)

    def product(self, *matrices: np.ndarray) -> np.ndarray:
        return self._dense(reduce(_bounded_product, map(self._sparse, matrices)))

    def inverse(self, matrix: np.ndarray) -> np.ndarray:
        return self._dense(self._sparse(matrix).inv())

    def equal(self, left: np.ndarray, right: np.ndarray) -> bool:
        pairs = zip(left.flat, right.flat, strict=True)
        return all(one == other or self._vanishes(one - other) for one, other in pairs)

    def nullspace(self, matrix: np.ndarray) -> list[np.ndarray]:
        reduced, pivots = self._sparse(matrix).rref(method="GJ")
        return list(self._dense(reduced.nullspace_from_rref(pivots)))

    def formula(self, element: Any) -> Expr:
        return self.domain.to_sympy(element).xreplace(self._meanings)

    def square_root(self, element: Any) -> Expr:
        """Squares are taken out of the root, so it has no cut that it can do without."""
        scale, factors = (element.numer * element.denom).sqf_list()
        outside = math.prod((f ** (k // 2) for f, k in factors), start=self.domain.one)
        inside = math.prod((f for f, k in factors if k % 2), start=self.domain.one)
        constant = sympy.sqrt(self.domain.domain.to_sympy(scale))
        return constant * self.formula(outside / element.denom) * sympy.sqrt(self.formula(inside))

    def _vanishes(self, element: Any) -> bool:
        """With what the variables mean put back, such as that `sqrt(2)^2` is 2."""
        if not element or all(variable.is_Symbol for variable in self.variables):
            return not element
        total = sympy.expand(element.numer.as_expr().xreplace(self._meanings))
        by_term: dict[Expr, Expr] = {}
        for term in sympy.Add.make_args(total):
            constant, rest = term.as_independent(*total.free_symbols, as_Add=False)
            by_term[rest] = by_term.get(rest, sympy.S.Zero) + constant
        return all(map(_is_zero, by_term.values()))

    def _sparse(self, matrix: np.ndarray) -> DomainMatrix:
        entries = {(int(i), int(j)): matrix[i, j] for i, j in zip(*matrix.nonzero(), strict=True)}
        return DomainMatrix.from_dok(entries, matrix.shape, self.domain)

    def _dense(self, matrix: DomainMatrix) -> np.ndarray:
        dense = np.full(matrix.shape, self.domain.zero, dtype=object)
        for place, entry in matrix.to_dok().items():
            dense[place] = entry
        return dense


Field = ComplexFloats | RationalFunctions


def on_factors(matrix: np.ndarray, before: int, after: int) -> np.ndarray:
    """`1 (x) matrix (x) 1`, with identities of the sizes `before` and `after`."""
    size = len(matrix)
    whole = np.full((before, size, after) * 2, matrix[0, 0] * 0, dtype=matrix.dtype)
    for first, last in np.ndindex(before, after):
        whole[first, :, last, first, :, last] = matrix
    return whole.reshape(before * size * after, -1)


def _in_variables(formula: Expr, power: Callable[[Expr, sympy.Rational], Expr]) -> Expr:
    """`formula`, with `power(base, exponent)` for each part that is not arithmetic."""
    if formula.is_Rational or formula is sympy.I:
        return formula
    if formula.is_Add or formula.is_Mul:
        return formula.func(*(_in_variables(part, power) for part in formula.args))
    if formula.is_Pow and formula.exp.is_Integer:
        return _in_variables(formula.base, power) ** formula.exp
    # The root of exp(x) is exp(x/2) only up to sign, so it is a variable apart.
    if formula.is_Pow and formula.exp.is_Rational and not isinstance(formula.base, sympy.exp):
        return power(formula.base, formula.exp)
    if isinstance(formula, sympy.cos | sympy.sin | sympy.cosh | sympy.sinh):
        return _in_variables(formula.rewrite(sympy.exp), power)
    if isinstance(formula, sympy.exp):
        terms = sympy.Add.make_args(sympy.expand_mul(formula.exp))
        parts = (term.as_coeff_Mul(rational=True) for term in terms)
        return sympy.Mul(*(power(sympy.exp(rest, evaluate=False), times) for times, rest in parts))
    return power(formula, sympy.S.One)


def _root(base: Expr, root: int) -> Expr:
    if isinstance(base, sympy.exp):
        return sympy.exp(base.exp / root)
    return base ** sympy.Rational(1, root)


def _is_zero(number: Expr) -> bool:
    """An algebraic number is zero exactly if its minimal polynomial is x."""
    if number == 0 or abs(number.evalf(30)) > 1e-20:
        return bool(number == 0)
    name = sympy.Dummy()
    try:
        return bool(sympy.minimal_polynomial(number, name) == name)
    except (sympy.polys.polyerrors.BasePolynomialError, NotImplementedError):
        return False


def _bounded_product(left: DomainMatrix, right: DomainMatrix) -> DomainMatrix:
    terms = np.zeros((2, left.shape[1]))
    for side, matrix in enumerate((left, right)):
        for place, entry in matrix.to_dok().items():
            terms[side, place[1 - side]] += len(entry.numer) * len(entry.denom)
    if terms[0] @ terms[1] > _MOST_TERM_PRODUCTS:
        raise TooLarge
    return left * right
