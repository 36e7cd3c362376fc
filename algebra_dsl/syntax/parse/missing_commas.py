"""Refuse relations that only layout parts: multiplied, they would give another group."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from algebra_dsl.errors import AlgebraError, Source, listing
from algebra_dsl.syntax.parse.nodes import (
    BlockNode,
    Definition,
    LawLine,
    ModelBlock,
    Node,
    Statement,
)

_BREAK = re.compile(r"[\r\n\t&\u2003\u2028]|\\\\|\\q?quad|\\hspace")
_MOST_LINES_NAMED = 10


def require_commas(parsed: tuple[Statement, ...] | Node, source: Source) -> None:
    gaps = (
        (before, after)
        for chain in _chains(parsed)
        for before, after in _neighbours(chain, source)
        if _BREAK.search(source.text, before.end, after.start)
    )
    found = list(islice(gaps, _MOST_LINES_NAMED))
    if not found or source.verbatim:
        return
    first, *others = (before.span(source) for before, _ in found)
    shown = (" ".join(node.span(source).text.split())[:40] for node in found[0])
    message = "a comma is missing between `{}` and `{}`".format(*shown)
    hint = "Put a comma between two relations. If this is one product, write `*` here."
    if lines := sorted({span.line for span in others} - {first.line}):
        hint += f"\nThe same holds in line{'s' * (len(lines) > 1)} {listing(map(str, lines))}."
    raise AlgebraError(message, first, hint)


def _chains(item: object) -> Iterator[Node]:
    match item:
        case Node(kind="chain"):
            yield item
        case Node(parts=parts) | BlockNode(laws=parts) | tuple(parts):
            for part in parts:
                yield from _chains(part)
        case LawLine():
            yield from _chains((item.chains, item.guards))
        case Definition():
            yield from _chains((*item.bases, item.body))
        case ModelBlock():
            yield from _chains((item.theory, *item.parameters))


def _neighbours(node: Node, source: Source) -> Iterator[tuple[Node, Node]]:
    """Factors side by side, outside round and square brackets, within which no relation ends."""
    in_brackets = node.enclosed and source.text[node.start] != "{"
    if in_brackets or node.kind not in ("chain", "infix", "prefix", "juxtaposition"):
        return
    if node.kind == "juxtaposition":
        yield from pairwise(node.parts)
    for part in node.parts:
        yield from _neighbours(part, source)
