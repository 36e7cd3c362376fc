"""Crystallographers' operations, such as `-y, x-y, z+1/2`, as matrices."""

from __future__ import annotations

import re
from fractions import Fraction
from typing import TYPE_CHECKING

from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.theory.numbers import Rational, simplest
from algebra_dsl.theory.realisations import Matrix

if TYPE_CHECKING:
    from algebra_dsl.syntax.values.scope import Scope

_AXES = "xyz"
_NUMBER = r"(?:[0-9]{1,9}/[1-9][0-9]{0,8}|[0-9]{0,9}\.[0-9]{1,20}|[0-9]{1,9})"
_TERM = re.compile(rf"([-+])(?:({_NUMBER})?\*?([xyz])(\u0304?)|({_NUMBER}))(?=[-+]|\Z)")
_SPELLINGS = str.maketrans(
    {"−": "-", "–": "-", "ȳ": "y\u0304", "½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4"}
    | {"⅙": "1/6", "⅚": "5/6", " ": "", "\t": ""}
)
_GRID = 24
"""Every translation in the tables of space groups is a multiple of 1/24."""


def is_operation(text: str) -> bool:
    return _terms(text) is not None


def operation_matrix(node: Node, scope: Scope) -> Matrix:
    """It acts on columns. With a constant in it, it has a further row and column for that."""
    if (coordinates := _terms(node.text)) is None:
        hint = (
            'As a matrix, a text is an operation on x, y or on x, y, z, such as "-y, x-y, z+1/2".'
        )
        raise scope.error(f"{scope.quoted(node)} is not a number or a matrix", node, hint)
    size = len(coordinates)
    rows = [[Fraction(0)] * (size + 1) for _ in coordinates]
    for row, terms in zip(rows, coordinates, strict=True):
        for sign, scale, axis, bar, constant in terms:
            value = _fraction(constant or scale or "1", node, scope)
            row[_AXES.index(axis) if axis else size] += (
                -value if (sign == "-") != bool(bar) else value
            )
    linear = tuple(tuple(map(simplest, row[:size])) for row in rows)
    if not any(constant for terms in coordinates for *_, constant in terms):
        return linear
    return affine(linear, [simplest(row[size]) for row in rows])


def affine(linear: Matrix, translation: list[Rational]) -> Matrix:
    rows = ((*row, shift) for row, shift in zip(linear, translation, strict=True))
    return (*rows, (*[0] * len(linear), 1))


def _terms(text: str) -> list[list[tuple[str, ...]]] | None:
    """For each coordinate, the parts of each of its terms; None if this is no operation."""
    parts = text.lower().translate(_SPELLINGS).split(",")
    if len(parts) not in (2, 3):
        return None
    signed = [part if part.startswith(("-", "+")) else f"+{part}" for part in parts]
    terms = list(map(_TERM.findall, signed))
    axes = {term[2] for coordinate in terms for term in coordinate} - {""}
    is_whole = not any(_TERM.sub("", part) for part in signed)
    return terms if is_whole and axes == set(_AXES[: len(parts)]) else None


def _fraction(text: str, node: Node, scope: Scope) -> Fraction:
    """A decimal such as 0.3333 is the third that it was rounded from."""
    number, places = Fraction(text), len(text.partition(".")[2])
    nearest = Fraction(round(number * _GRID), _GRID)
    if places < 2 or number.denominator <= 20:
        return number
    if abs(nearest - number) * 10**places < 1 and (places > 2 or nearest.denominator <= 6):
        return nearest
    hint = f"Write it as a fraction, such as `{number}`."
    raise scope.error(f"the entry {text} looks rounded", node, hint)
