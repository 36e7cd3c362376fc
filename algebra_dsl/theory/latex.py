"""Theories as LaTeX mathematics, for Jupyter. Names are escaped, so they stay text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import islice

from algebra_dsl.theory.laws import AnyLaw, Equation
from algebra_dsl.theory.names import GREEK
from algebra_dsl.theory.printing import TermPrinter, stated_laws
from algebra_dsl.theory.terms import measure
from algebra_dsl.theory.theory import Theory

_MOST_ITEMS = 24
_MOST_NODES = 200
_COMMANDS = {letter: rf"{{\{name}}}" for name, letter in GREEK.items() if name != "omicron"}
_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {"\\": r"\backslash ", "^": r"\hat{}", "~": r"\sim ", "<": r"\lt ", ">": r"\gt ", " ": r"\ "}
)
NUMBERED_NAME = re.compile(r"(.+?)_?([0-9]+(?:_[0-9]+)*)")


class LatexPrinter(TermPrinter):
    def name(self, name: str) -> str:
        numbered = NUMBERED_NAME.fullmatch(name)
        stem = numbered[1] if numbered else name
        shown = _COMMANDS.get(stem) or stem.translate(_ESCAPES)
        if len(stem) > 1:
            shown = rf"\mathit{{{shown}}}"
        return f"{shown}_{{{numbered[2].replace('_', ',')}}}" if numbered else shown

    def quoted(self, name: str) -> str:
        return rf"\mathtt{{{name.translate(_ESCAPES)}}}" if name else r"\varepsilon"

    def symbol(self, symbol: str) -> str:
        return rf"\mathbin{{{symbol.translate(_ESCAPES)}}}"

    def prefix(self, symbol: str, operand: str) -> str:
        return f"{{{symbol.translate(_ESCAPES)}}}{operand}"

    def power(self, base: str, exponent: int) -> str:
        return f"{{{base}}}^{{{exponent}}}"

    def sign(self, sign: str) -> str:
        return {"<=": r"\le", "<": r"\lt", "!=": r"\ne"}.get(sign, sign)

    def keyword(self, word: str) -> str:
        return rf"\operatorname{{{word}}}"

    def coefficient(self, size: Fraction) -> str:
        return (
            str(size)
            if size.denominator == 1
            else rf"\tfrac{{{size.numerator}}}{{{size.denominator}}}"
        )

    def equation(self, equation: Equation) -> str:
        if measure(equation.lhs, equation.rhs)[1] > _MOST_NODES:
            return r"\ldots"
        return super().equation(equation)


def format_latex(theory: Theory) -> str:
    """A presentation where there is one, or else a table of laws. Long lists are cut short."""
    printer = LatexPrinter(theory)
    title = _upright(theory.name)
    laws = stated_laws(theory)
    generators = _listed([printer.generator(name) for name in theory.generators[: _MOST_ITEMS + 1]])
    is_whole = theory.presented and not theory.discrete_count
    if is_whole and laws is not None and not any(law.variables for law in laws):
        kind = "" if theory.kind == "group" else f"_{{{_upright(theory.kind)}}}"
        relations = _equations(laws, printer)
        return rf"{title} = \left\langle {generators} \;\middle|\; {relations} \right\rangle{kind}"
    rows = [f"{title} & {generators}"]
    for law in theory.laws[:_MOST_ITEMS]:
        rows.append(f"{_upright(law.name)} & {_equations([law], printer)}")
    if len(theory.laws) > _MOST_ITEMS:
        rows.append(r"\vdots &")
    return r"\begin{array}{ll} " + r" \\ ".join(rows) + r" \end{array}"


def _upright(text: str) -> str:
    return rf"\mathrm{{{text.translate(_ESCAPES)}}}"


def _equations(laws: Sequence[AnyLaw], printer: LatexPrinter) -> str:
    statements = (statement for law in laws for statement in printer.statements(law))
    return _listed(list(islice(statements, _MOST_ITEMS + 1)))


def _listed(items: list[str]) -> str:
    return r",\; ".join(items if len(items) <= _MOST_ITEMS else [*items[:_MOST_ITEMS], r"\ldots"])
