"""What a group does: permutations or exact matrices for its generators, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING

from algebra_dsl.theory.numbers import (
    Irrational,
    Number,
    Rational,
    Unit,
    format_rational,
    is_algebraic,
    sqrt,
)

if TYPE_CHECKING:
    from algebra_dsl.theory.theory import Theory

Matrix = tuple[tuple[Number, ...], ...]


@dataclass(frozen=True)
class Permutations:
    """Each generator's images of the points 0 to degree - 1. In `u v`, u is applied first."""

    degree: int
    generators: tuple[tuple[int, ...], ...]
    in_prelude: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Matrices:
    """`u v` is M(u) @ M(v). For a Lie group, the generators span its Lie algebra."""

    size: int
    generators: tuple[Matrix, ...]
    modulus: int | None = None
    """If given, the entries are integers from 0 to modulus - 1."""
    discrete: tuple[Matrix, ...] = ()
    """Further elements of a Lie group, such as a reflection."""
    in_prelude: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Factors:
    """A direct or free product in which some factor is given by what it does."""

    theories: tuple[Theory, ...]
    direct: bool


Realisation = Permutations | Matrices


def format_cycles(images: tuple[int, ...]) -> str:
    """`(1, 2, 3)(4, 5)`, with the points counted from 1."""
    text, seen = "", set()
    for point in range(len(images)):
        cycle = []
        while point not in seen:
            seen.add(point)
            cycle.append(str(point + 1))
            point = images[point]
        text += f"({', '.join(cycle)})" if len(cycle) > 1 else ""
    return text or "()"


def format_matrix(matrix: Matrix, decimals: bool = False) -> str:
    """Decimals may be read back as rounded numbers, so they are only for a Lie algebra."""
    rows = (f"[{', '.join(format_number(x, decimals) for x in row)}]" for row in matrix)
    return f"[{', '.join(rows)}]"


def format_number(number: Number, decimals: bool = False) -> str:
    """A formula that reads back as the same number."""
    if not isinstance(number, Irrational):
        return format_rational(number) if decimals else str(number)
    parts = _as_root(number) or {
        **_cosines(number, 0, ""),
        **_cosines(number, Fraction(1, 4), "I"),
    }
    return _signed_sum(parts)


def _as_root(number: Irrational) -> dict[str, Rational]:
    """As a + b sqrt(n) for a small n, where it is one."""
    rest = {unit: scale for unit, scale in number.terms if unit != Unit()}
    for radicand in (2, 3, 5, 6, 7) if is_algebraic(number) else ():
        root = sqrt(radicand)
        assert isinstance(root, Irrational)
        unit, scale = root.terms[-1]
        multiple = Fraction(rest.get(unit, 0)) / scale
        if not isinstance(whole := number - root * multiple, Irrational):
            return {"": whole, f"sqrt({radicand})": multiple}
    return {}


def _cosines(number: Irrational, shift: Rational, factor: str) -> dict[str, Rational]:
    """The real part of the number, once it is turned back by `shift`."""
    parts: dict[str, Rational] = {}
    for (turn, growth, angle, _), scale in number.short:
        halves = Fraction(2 * (turn - shift))
        if angle < 0:
            halves, angle = -halves, -angle
        scale, halves = scale * (-1) ** (halves // 1 % 2), halves % 1
        if not angle and halves > Fraction(1, 2):
            scale, halves = -scale, 1 - halves
        wave = f"cos({_signed_sum({'': angle, 'pi': halves})})" if angle or halves else ""
        if halves == Fraction(1, 2):
            scale, wave = -scale * bool(angle), f"sin({angle})"
        name = "*".join(filter(None, (factor, f"exp({growth})" if growth else "", wave)))
        parts[name] = parts.get(name, 0) + scale
    return parts


def _signed_sum(parts: dict[str, Rational]) -> str:
    text = ""
    for name, scale in parts.items():
        if scale:
            top = "" if name and abs(scale.numerator) == 1 else str(abs(scale.numerator))
            text += (" - " if text else "-") if scale < 0 else (" + " if text else "")
            text += "*".join(filter(None, (top, name)))
            text += f"/{scale.denominator}" * (scale.denominator > 1)
    return text
