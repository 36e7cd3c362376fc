"""Identities of the matrix product, by expanding in sympy's non-commuting symbols.

This costs the same at every dimension, where z3 would face one monomial for each path of indices.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import sympy

from algebra_dsl.symbolic.prover.effort import ProofEffort
from algebra_dsl.symbolic.prover.formulas import Formula

_MOST_MONOMIALS = 2_000
_SECONDS_FOR_A_MONOMIAL = 100e-6
_PARTIAL = frozenset({"/", "log", "sqrt"})


def equal_in_every_ring(lhs: Formula, rhs: Formula, effort: ProofEffort) -> bool:
    """True only if both expand alike, for finite arguments. False decides nothing."""
    if any(map(_may_not_be_finite, (*lhs.nodes, *rhs.nodes))):
        return False
    atoms: dict[tuple[Any, ...], sympy.Expr] = {}

    def atom(*key: Any) -> sympy.Expr:
        return atoms.setdefault(key, sympy.Symbol(f"v{len(atoms)}", commutative=False))

    def multiple_of_ones(x: sympy.Expr, width: int) -> sympy.Expr | None:
        scale, rest = x.as_coeff_Mul()
        return scale if rest == atom("ones", width) else None

    def expand(node: Formula, operands: list[sympy.Expr]) -> sympy.Expr:
        effort.spend(_SECONDS_FOR_A_MONOMIAL * sum(map(_length, operands)))
        match node.function, operands:
            case "number", _:
                return sympy.Rational(*node.value.as_integer_ratio()) * atom("ones", 1)
            case "eye", _:
                return sympy.S.One
            case "broadcast", [x] if x == 0:
                return x
            case "broadcast", [x] if (scale := multiple_of_ones(x, 1)) is not None:
                return scale * atom("ones", node.width)
            case "+", [x, y]:
                return x + y
            case "-", [x, y]:
                return x - y
            case "negate", [x]:
                return -x
            case "*", [x, y] if (scale := multiple_of_ones(x, node.width)) is not None:
                return scale * y
            case "*", [x, y] if (scale := multiple_of_ones(y, node.width)) is not None:
                return scale * x
            case "@", [x, y] if _length(x) * _length(y) <= _MOST_MONOMIALS:
                return sympy.expand(x * y)
        widths = tuple(operand.width for operand in node.operands)
        return atom(node.function, node.width, node.value, widths, *operands)

    return bool(sympy.expand(lhs.fold(expand) - rhs.fold(expand)) == 0)


def _length(x: sympy.Expr) -> int:
    return len(sympy.Add.make_args(x))


def _may_not_be_finite(node: Formula) -> bool:
    return (
        node.function in _PARTIAL
        or (node.function == "^" and node.value < 0)
        or (node.function == "number" and not isinstance(node.value, Fraction))
    )
