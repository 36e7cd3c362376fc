"""The syntax tree: what was written, before names and parameters have a meaning."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from algebra_dsl.errors import AlgebraError, Source, Span
from algebra_dsl.limits import MAX_NESTING

NodeKind = Literal[
    "name",
    "symbol",
    "number",
    "text",
    "ellipsis",
    "subscripted",  # text[...][...]: each part is a `brackets`
    "call",
    "brackets",
    "tuple",  # round brackets around no term or several; its text is a space if spaces part them
    "cycles",  # round brackets side by side, in a value
    "juxtaposition",
    "infix",  # operands of one precedence, with `symbols` between them
    "prefix",
    "power",
    "member",
    "keyword",
    "range",
    "comparison",
    "chain",  # terms with `symbols` between them
    "presentation",  # two `tuple`s: the generators and the chains
]


class MisplacedError(Exception):
    """A fault at a node, found where the source is not at hand."""

    def __init__(self, message: str, node: Node, hint: str | None = None) -> None:
        self.message, self.node, self.hint = message, node, hint

    def located(self, source: Source) -> AlgebraError:
        return AlgebraError(self.message, self.node.span(source), self.hint)


@dataclass(slots=True, eq=False)
class Node:
    """A term or a value, at the characters `start:end` of its source."""

    kind: NodeKind
    start: int
    end: int
    text: str = ""
    parts: tuple[Node, ...] = ()
    symbols: tuple[Node, ...] = ()
    enclosed: bool = False
    """Whether it stands in round brackets of its own, which make no node."""
    origin: Source | None = None
    """The source that it was written in, if a `let` brought it from there."""
    depth: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        if self.parts:
            self.depth = 1 + max(part.depth for part in self.parts)
            if self.depth > MAX_NESTING:
                raise MisplacedError(f"this is nested deeper than the limit of {MAX_NESTING}", self)

    def span(self, source: Source) -> Span:
        return Span(self.origin or source, self.start, self.end)


@dataclass(frozen=True)
class Loops:
    """`for i in 1..n, j in 1..i if ...`. Without ranges, it runs once."""

    ranges: tuple[tuple[Node, Node], ...] = ()
    conditions: tuple[Node, ...] = ()


@dataclass(frozen=True)
class SortNode:
    name: Node
    extents: tuple[Node, ...]
    theory: Node | None = None
    """In `sort Code of Monoid`, the theory whose operations and laws the sort gets."""


@dataclass(frozen=True)
class VariableNode:
    name: Node
    sort: SortNode | None


@dataclass(frozen=True)
class GeneratorsLine:
    """A `generators` or an `action` line. A generator with a value is a `keyword`."""

    generators: tuple[Node, ...]
    loops: Loops = Loops()
    form: str | None = None
    """`permutations` or `matrices`, where the text says which the values are."""


@dataclass(frozen=True)
class ActionLine:
    line: GeneratorsLine


@dataclass(frozen=True)
class OperationLine:
    name: Node
    parameters: tuple[VariableNode, ...]
    result: SortNode | None
    symbol: Node | None


@dataclass(frozen=True)
class LawLine:
    name: Node
    variables: tuple[VariableNode, ...]
    chains: tuple[Node, ...]
    loops: Loops = Loops()
    guards: tuple[tuple[Node, ...], ...] = ()
    """The chains after each `when`."""


@dataclass(frozen=True)
class Requirement:
    conditions: tuple[Node, ...]
    message: str
    loops: Loops


@dataclass(frozen=True)
class Let:
    """`let name = text`, with the text read as a value and as a term. One of them may fail."""

    name: Node
    value: Node | None
    term: Node | None


@dataclass(frozen=True)
class BlockNode:
    """The lines between braces, by kind."""

    generators: tuple[GeneratorsLine, ...] = ()
    sorts: tuple[SortNode, ...] = ()
    operations: tuple[OperationLine, ...] = ()
    laws: tuple[LawLine, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    actions: tuple[GeneratorsLine, ...] = ()
    lets: tuple[Let, ...] = ()

    @property
    def has_values(self) -> bool:
        """Whether its generators are permutations or matrices."""
        return any(
            line.form or any(node.kind == "keyword" for node in line.generators)
            for line in self.generators
        )


@dataclass(frozen=True, eq=False)
class Definition:
    """`kind name(parameters) extends bases { block }`, or `kind name(parameters) = value`."""

    kind: str
    name: Node
    parameters: tuple[Node, ...]
    bases: tuple[Node, ...]
    body: BlockNode | Node


@dataclass(frozen=True)
class ModelLine:
    """One line of a model: `verb values with settings`."""

    verb: Node
    values: tuple[Node, ...]
    settings: tuple[Node, ...]
    names_laws: bool = False


@dataclass(frozen=True)
class ModelBlock:
    """`model name(parameters) of theory extends base { clauses }`."""

    name: Node
    theory: Node | None
    clauses: tuple[ModelLine, ...]
    parameters: tuple[Node, ...] = ()
    base: Node | None = None
    lets: tuple[Let, ...] = ()


@dataclass(frozen=True)
class Use:
    path: Node


Statement = Use | Let | Definition | ModelBlock
