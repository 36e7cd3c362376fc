"""Laws as HTML mathematics, which needs no script or font from elsewhere."""

from __future__ import annotations

from html import escape
from itertools import islice

from markupsafe import Markup

from algebra_dsl.theory import AnyLaw, Equation, Theory
from algebra_dsl.theory.latex import NUMBERED_NAME
from algebra_dsl.theory.names import GREEK
from algebra_dsl.theory.printing import TermPrinter, stated_laws
from algebra_dsl.theory.terms import measure

_MOST_ITEMS = 12
_MOST_NODES = 200


class _HtmlPrinter(TermPrinter):
    """Every name and symbol passes through these methods, and is escaped there."""

    def name(self, name: str) -> str:
        numbered = NUMBERED_NAME.fullmatch(name)
        stem = numbered[1] if numbered else name
        index = f"<sub>{numbered[2].replace('_', ',')}</sub>" if numbered else ""
        return f"<var>{escape(GREEK.get(stem, stem))}</var>{index}"

    def quoted(self, name: str) -> str:
        return f"<code>{escape(name)}</code>" if name else "ε"

    def symbol(self, symbol: str) -> str:
        return escape(symbol)

    def sign(self, sign: str) -> str:
        return {"<=": "≤", "!=": "≠"}.get(sign) or escape(sign)

    def prefix(self, symbol: str, operand: str) -> str:
        return escape(symbol) + operand

    def power(self, base: str, exponent: int) -> str:
        return f"{base}<sup>{str(exponent).replace('-', '−')}</sup>"

    def equation(self, equation: Equation) -> str:
        if measure(equation.lhs, equation.rhs)[1] > _MOST_NODES:
            return "…"
        return f'<span class="equation">{super().equation(equation)}</span>'


def presentation(theory: Theory) -> Markup | None:
    """⟨generators | relations⟩, if the theory can be written so."""
    laws = stated_laws(theory)
    if laws is None or not theory.generators or any(law.variables for law in laws):
        return None
    printer = _HtmlPrinter(theory)
    generators = _listed([printer.generator(name) for name in theory.generators[: _MOST_ITEMS + 1]])
    relations = _listed([equations(law, theory) for law in laws[: _MOST_ITEMS + 1]])
    return Markup(f"⟨ {generators} | {relations} ⟩")


def equations(law: AnyLaw, theory: Theory) -> Markup:
    printer = _HtmlPrinter(theory)
    return Markup(_listed(list(islice(printer.statements(law), _MOST_ITEMS + 1))))


def _listed(items: list[str]) -> str:
    return ", ".join(items if len(items) <= _MOST_ITEMS else [*items[:_MOST_ITEMS], "…"])
