"""Terms: immutable trees over a theory's operations, generators and variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from algebra_dsl.theory.numbers import Irrational

Coefficient = Fraction | Irrational
"""A real number. Only a ring has irrational ones."""


@dataclass(frozen=True, slots=True)
class Variable:
    name: str


@dataclass(frozen=True, slots=True)
class Generator:
    """Generator number `index`, counted from 1 in order of declaration."""

    index: int


@dataclass(frozen=True, slots=True)
class Apply:
    """An operation on its arguments. A constant has none."""

    operation: str
    arguments: tuple[Term, ...] = ()


@dataclass(frozen=True, slots=True)
class Product:
    """Factors side by side, kept flat so that a long word is not a deep tree. Empty, it is 1."""

    factors: tuple[Term, ...] = ()


@dataclass(frozen=True, slots=True)
class Power:
    """A power, kept whole so that it can be evaluated by squaring. The inverse is power -1."""

    base: Term
    exponent: int


@dataclass(frozen=True, slots=True)
class Combination:
    """A linear combination in a Lie algebra or a ring. Empty, it is 0."""

    summands: tuple[tuple[Coefficient, Term], ...] = ()


@dataclass(frozen=True, slots=True)
class Numeral:
    """A number of the built-in sort Real, or a bound on every coordinate of an element."""

    value: Fraction


@dataclass(frozen=True, slots=True)
class Calculation:
    """The arithmetic of Real: `+ - * /`, `negate`, `^` by a whole Numeral, or a function."""

    function: str
    operands: tuple[Term, ...]


REAL_FUNCTIONS = {"abs": 1, "sqrt": 1, "exp": 1, "log": 1, "min": 2, "max": 2}
"""With the number of their arguments."""

Term = Variable | Generator | Apply | Product | Power | Combination | Numeral | Calculation


def children(term: Term) -> tuple[Term, ...]:
    match term:
        case Apply(_, parts) | Product(parts) | Calculation(_, parts):
            return parts
        case Power(base, _):
            return (base,)
        case Combination(summands):
            return tuple(part for _, part in summands)
    return ()


def with_children(term: Term, parts: Sequence[Term]) -> Term:
    """`term` with `parts` in place of its children."""
    match term:
        case Apply(operation, _):
            return Apply(operation, tuple(parts))
        case Calculation(function, _):
            return Calculation(function, tuple(parts))
        case Product():
            return Product(tuple(parts))
        case Power(_, exponent):
            return Power(parts[0], exponent)
        case Combination(summands):
            return Combination(tuple(zip((scale for scale, _ in summands), parts, strict=True)))
    return term


def transformed(term: Term, change: Callable[[Term], Term]) -> Term:
    """`term` with `change` made to every part, children before their parents."""
    return change(with_children(term, [transformed(part, change) for part in children(term)]))


def summands_of(term: Term) -> tuple[tuple[Any, Term], ...]:
    """The coefficients and terms of a sum. Any other term is a sum of one."""
    return term.summands if isinstance(term, Combination) else ((Fraction(1), term),)


def subterms(term: Term) -> Iterator[Term]:
    """`term` and all that it holds, parents first and from left to right."""
    pending = [term]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(reversed(children(current)))


def measure(*terms: Term) -> tuple[int, int]:
    """The number of leaves with the powers multiplied out, and the number of nodes."""
    leaves = nodes = 0
    for term in terms:
        if type(term) is Generator:
            leaves, nodes = leaves + 1, nodes + 1
            continue
        inner_leaves, inner_nodes = measure(*children(term))
        leaves += max(1, inner_leaves) * (abs(term.exponent) if isinstance(term, Power) else 1)
        nodes += 1 + inner_nodes
    return leaves, nodes


def variables_of(term: Term) -> tuple[str, ...]:
    """The names of the variables, in order of first use."""
    return tuple(dict.fromkeys(part.name for part in subterms(term) if isinstance(part, Variable)))


def substitute(term: Term, replacements: Mapping[str, Term]) -> Term:
    return transformed(
        term, lambda part: replacements.get(part.name, part) if isinstance(part, Variable) else part
    )
