"""What the variables of a script can hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax.parse.nodes import Node, NodeKind


class Unknown(Exception):
    """The result of what we could not follow. Using it raises it, so what depends on it is too."""

    def __init__(self, cause: Callable[[], AlgebraError], call: Node | None = None) -> None:
        self.cause = cause
        self.call = call
        """The call, if it made a ring or a group such as `Sym(4)`, in which generators may lie."""


@dataclass(frozen=True)
class ScriptPresentation:
    kind: str
    generators: tuple[Node, ...]
    chains: tuple[Node, ...] | None = None
    """None for a free group or monoid itself."""


@dataclass(frozen=True)
class ConstructedGroup:
    """A product, or a group of permutations or matrices, as a call in our own language."""

    call: Node


class ScriptList(list["Value"]):
    """A list. Several names may share it, and all lose it when something may have changed it."""

    spoiled: Unknown | None = None
    is_tuple = False
    """In Sage, `(1, 3, 2)` is a cycle, and `[1, 3, 2]` a list of images."""

    def spoil(self, cause: Unknown) -> None:
        pending = [self]
        while pending:
            if (items := pending.pop()).spoiled is None:
                items.spoiled = cause
                pending += [item for item in items if isinstance(item, ScriptList)]

    def intact(self) -> ScriptList:
        if self.spoiled:
            raise self.spoiled.with_traceback(None)
        return self


Group = ScriptPresentation | ConstructedGroup
Value = Node | Group | ScriptList
"""A node is a word, a relation, a permutation, a formula for a matrix, a number or a text."""


def node_at(kind: NodeKind, at: Node, parts: Sequence[Node] = (), text: str = "") -> Node:
    return Node(kind, at.start, at.end, text, tuple(parts))


def product_at(at: Node, factors: Sequence[Node]) -> Node:
    stars = (node_at("symbol", at, text="*"),) * (len(factors) - 1)
    return Node("infix", at.start, at.end, "", tuple(factors), stars)


def generator(number: int, at: Node) -> Node:
    """As a Tietze list, so that a quotient can rename it. A negative number is an inverse."""
    letter = node_at("number", at, text=str(abs(number)))
    if number < 0:
        letter = Node("prefix", at.start, at.end, "", (letter,), (node_at("symbol", at, text="-"),))
    return node_at("brackets", at, [letter])


def theory_node(group: Group, at: Node) -> Node:
    if isinstance(group, ConstructedGroup):
        return group.call
    halves = [node_at("tuple", at, half) for half in (group.generators, group.chains or ())]
    return node_at("presentation", at, halves, group.kind)
