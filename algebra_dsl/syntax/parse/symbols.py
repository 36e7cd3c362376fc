"""Operator symbols: their spellings and their precedence."""

from __future__ import annotations

from collections.abc import Sequence

from algebra_dsl.syntax.parse.nodes import MisplacedError, Node

SPELLINGS = {
    "−": "-",
    "–": "-",
    "∗": "*",
    "⋅": "·",
    "∣": "|",
    "≠": "!=",
    "≤": "<=",
    "≥": ">=",
    r"\ne": "!=",
    r"\neq": "!=",
    r"\le": "<=",
    r"\leq": "<=",
    r"\ge": ">=",
    r"\geq": ">=",
    r"\ast": "*",
    r"\cdot": "·",
    r"\times": "×",
    r"\circ": "∘",
    r"\wedge": "∧",
    r"\land": "∧",
    r"\vee": "∨",
    r"\lor": "∨",
    r"\neg": "¬",
    r"\cap": "∩",
    r"\cup": "∪",
    r"\oplus": "⊕",
    r"\otimes": "⊗",
}

PRODUCTS = frozenset("*·×∘.•∙")
"""Each of these multiplies, unless the theory gives it another meaning."""

COMPARISONS = frozenset({"<=", ">=", "!="})
"""They bind loosest, and compare the sides of a law unless the theory declares them."""

_CONVENTIONS = (
    (frozenset({">>"}), frozenset({"⊗"})),
    (frozenset("+-⊕⊖"), PRODUCTS | {"/", "//", "%", "÷", "@", "⊗", "⊙", "\\"}),
    (frozenset({"|", "||", "∨", "∪", "⊔"}), frozenset({"&", "&&", "∧", "∩", "⊓"})),
)
"""Pairs of looser and tighter symbols whose precedence everyone agrees on."""


def by_precedence(operands: Sequence[Node], symbols: Sequence[Node]) -> Node:
    """The tree of `operands` with `symbols` between them. Equal precedence groups to the left."""
    used = {symbol.text for symbol in symbols}
    if len(used) < 2:
        return infix(operands, symbols)
    for loose, tight in ((COMPARISONS, used), *_CONVENTIONS):
        if used & loose and used <= loose | tight:
            cuts = [place for place, symbol in enumerate(symbols) if symbol.text in loose]
            firsts, lasts = [0, *(cut + 1 for cut in cuts)], [*cuts, len(symbols)]
            groups = [
                by_precedence(operands[first : last + 1], symbols[first:last])
                for first, last in zip(firsts, lasts, strict=True)
            ]
            return infix(groups, [symbols[cut] for cut in cuts])
    if any(used <= tight for _, tight in _CONVENTIONS):
        return infix(operands, symbols)
    one = symbols[0].text
    other = next(symbol for symbol in symbols if symbol.text != one)
    raise MisplacedError(
        f"`{one}` beside `{other.text}` is ambiguous",
        other,
        f"Add brackets: `(a {one} b) {other.text} c` or `a {one} (b {other.text} c)`.",
    )


def infix(operands: Sequence[Node], symbols: Sequence[Node]) -> Node:
    if not symbols:
        return operands[0]
    return Node("infix", operands[0].start, operands[-1].end, "", tuple(operands), tuple(symbols))
