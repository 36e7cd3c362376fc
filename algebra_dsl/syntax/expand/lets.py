"""`let`: a name for a piece of text, which is put in brackets wherever the name stands.

So whatever can be written in a place can be named, and no reader of values or terms knows of it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from algebra_dsl.errors import Source
from algebra_dsl.limits import MAX_NESTING
from algebra_dsl.syntax.expand.signatures import check_distinct
from algebra_dsl.syntax.parse.nodes import (
    BlockNode,
    GeneratorsLine,
    LawLine,
    Let,
    Loops,
    MisplacedError,
    Node,
    OperationLine,
    Requirement,
    SortNode,
    VariableNode,
)
from algebra_dsl.syntax.values.scope import Scope

_STEPS_FOR_A_NODE = 20
_Place = Literal["value", "term", "exponent"]


@dataclass(frozen=True, eq=False)
class Named:
    """A `let`, with the names that its text sees."""

    let: Let
    source: Source
    sees: Mapping[str, Named] = field(repr=False)
    _sizes: list[int] = field(default_factory=list, repr=False)

    def size(self, depth: int = 0) -> int:
        """About how many nodes it expands to. Each level of names may double that."""
        if not self._sizes and depth < MAX_NESTING:
            self._sizes.append(1)  # For a cycle, which is refused later.
            nodes = [*filter(None, [self.let.term or self.let.value])]
            for node in nodes:
                nodes += node.parts
            inner = (self.sees.get(node.text) for node in nodes)
            self._sizes[0] = sum(each.size(depth + 1) if each else 1 for each in inner)
        return sum(self._sizes)


def with_lets(outer: Mapping[str, Named], lets: Iterable[Let], source: Source) -> dict[str, Named]:
    """They may come in any order, and win over the outer ones."""
    check_distinct((let.name for let in lets), "`let`", Scope(source))
    names = dict(outer)
    names |= {let.name.text: Named(let, source, names) for let in lets}
    return names


def without(names: Mapping[str, Named], hidden: Iterable[Node]) -> dict[str, Named]:
    texts = {node.text for node in hidden}
    return {name: named for name, named in names.items() if name not in texts}


@dataclass(frozen=True)
class Substitution:
    """Replaces the names of `lets` in syntax trees.

    In a term, a generator, an operation or a variable wins over a `let` of the same name.
    """

    lets: Mapping[str, Named]
    scope: Scope
    elements: Collection[str] = ()
    within: tuple[Named, ...] = ()
    captured: Collection[str] = ()
    """The variables of the law that have the name of a generator."""
    hidden: Collection[str] = ()
    arguments: Mapping[str, Collection[str]] = field(default_factory=dict)
    """In a model, those of each operation. They win in the formula that it is given."""

    def value(self, node: Node) -> Node:
        return self._located(node, "value")

    def requirements(self, requirements: Iterable[Requirement]) -> tuple[Requirement, ...]:
        def replaced(each: Requirement) -> Requirement:
            loops, inner = self._loops(each.loops)
            return replace(each, loops=loops, conditions=tuple(map(inner.value, each.conditions)))

        return tuple(map(replaced, requirements))

    def block(self, block: BlockNode, inherited: Iterable[str]) -> BlockNode:
        """All but its requirements, which are read before its bases are."""
        if not self.lets:
            return block
        declared = [node for line in block.generators for node in line.generators]
        operations = (line.name.text for line in block.operations)
        inner = replace(self, elements={*inherited, *operations, *map(_declared_name, declared)})
        return replace(
            block,
            generators=tuple(map(inner._generators, block.generators)),
            actions=tuple(map(inner._generators, block.actions)),
            operations=tuple(map(inner._operation, block.operations)),
            laws=tuple(map(inner._law, block.laws)),
        )

    def _generators(self, line: GeneratorsLine) -> GeneratorsLine:
        loops, inner = self._loops(line.loops)
        return replace(line, loops=loops, generators=tuple(map(inner._declared, line.generators)))

    def _law(self, line: LawLine) -> LawLine:
        loops, inner = self._loops(line.loops)
        variables = {variable.name.text for variable in line.variables}
        captured = variables.intersection(self.elements)
        inner = replace(inner, elements={*self.elements, *variables}, captured=captured)
        chains, *guards = (
            tuple(inner._located(chain, "term") for chain in each)
            for each in (line.chains, *line.guards)
        )
        sorted_ = tuple(map(inner._variable, line.variables))
        return replace(line, loops=loops, chains=chains, guards=tuple(guards), variables=sorted_)

    def _operation(self, line: OperationLine) -> OperationLine:
        parameters = tuple(map(self._variable, line.parameters))
        return replace(line, parameters=parameters, result=self._sort(line.result))

    def _variable(self, variable: VariableNode) -> VariableNode:
        return replace(variable, sort=self._sort(variable.sort))

    def _sort(self, sort: SortNode | None) -> SortNode | None:
        return sort and replace(sort, extents=tuple(map(self.value, sort.extents)))

    def _loops(self, loops: Loops) -> tuple[Loops, Substitution]:
        inner, ranges = self, []
        for name, values in loops.ranges:
            ranges.append((name, inner.value(values)))
            inner = replace(inner, lets=without(inner.lets, [name]))
        return Loops(tuple(ranges), tuple(map(inner.value, loops.conditions))), inner

    def _declared(self, node: Node) -> Node:
        """A name that is being declared or set stays, and only its indices are values."""
        if node.kind == "keyword":
            return self.value(node)
        return self._copied(node, map(self.value, node.parts))

    def _located(self, node: Node, place: _Place) -> Node:
        try:
            return self._replaced(node, place) if self.lets or self.within else node
        except MisplacedError as error:
            raise error.located(self.scope.source) from None

    def _replaced(self, node: Node, place: _Place) -> Node:
        match node.kind:
            case "name" if named := self._named(node, place):
                return named
            case "keyword":
                target, value = node.parts
                inner = self._hiding(self.arguments.get(target.text, ()))
                return self._copied(node, (self._declared(target), inner.value(value)))
            case "member":
                return self._copied(node, map(self._declared, node.parts))
            case "presentation":
                generators, chains = node.parts
                inner = replace(self, elements=set(map(_declared_name, generators.parts)))
                declared = self._copied(generators, map(self._declared, generators.parts))
                return self._copied(node, (declared, inner._replaced(chains, "term")))
            case "power" if place == "term":
                base, above = node.parts
                parts = self._replaced(base, place), self._replaced(above, "exponent")
                return self._copied(node, parts)
            case "subscripted":
                return self._subscripted(node, place)
            case "call" if place == "value" and self.arguments.get("") and node.parts[1:]:
                first, *others = node.parts  # A formula may also be given by its position.
                inner = self._hiding(self.arguments[""])
                rest = ((self if x.kind == "keyword" else inner).value(x) for x in others)
                return self._copied(node, (self.value(first), *rest))
            case "call" if place != "value" and (word := self._named(node, place)):
                inside = self._replaced(replace(node, kind="tuple", text=""), place)
                alone = replace(inside.parts[0], enclosed=True) if len(node.parts) == 1 else inside
                return self._copied(replace(node, kind="juxtaposition", text=""), (word, alone))
        return self._copied(node, (self._replaced(part, place) for part in node.parts))

    def _hiding(self, names: Collection[str]) -> Substitution:
        lets = {name: each for name, each in self.lets.items() if name not in names}
        return replace(self, lets=lets, hidden=names) if names else self

    def _subscripted(self, node: Node, place: _Place) -> Node:
        """An entry of a named list carries that list as its symbol."""
        groups = (
            self._replaced(group, place if group.parts[1:] else "value") for group in node.parts
        )
        copy = self._copied(node, groups)
        if not self._is_element(node.text, place) and (listed := self._named(node, "value")):
            copy.symbols = (listed,)
        return copy

    def _named(self, node: Node, place: _Place) -> Node | None:
        named, error = self.lets.get(node.text), self.scope.error
        shared = [name for name in self.captured if name in node.text]
        if shared and self.within and place != "value" and not named:
            message = f"`{shared[0]}` is a generator here, and a variable where this is used"
            raise error(message, self._copied(node, ()), "Rename the variable.")
        if named is None or (place == "term" and self._is_element(node.text, place)):
            return None
        node = self._copied(node, ())
        if self._is_element(node.text, place):
            message = f"`{node.text}` is ambiguous: it names both an element and a `let`"
            raise error(message, node, "Rename the `let`.")
        if named in self.within:
            cycle = [each.let.name.text for each in self.within[self.within.index(named) :]]
            message = f"`{node.text}` is defined by itself: {' -> '.join([*cycle, node.text])}"
            raise error(message, node, "Give the new value a name of its own.")
        if len(self.within) >= MAX_NESTING // 2:
            raise error(f"`let` is nested deeper than the limit of {len(self.within)}", node)
        text = named.let.value if place == "value" else named.let.term
        if text is None:
            hint = "A word can stand only in a law. Between numbers, write `*`."
            raise error(f"`{node.text}` names a word, and a value is needed here", node, hint)
        self.scope.spend(0 if self.within else _STEPS_FOR_A_NODE * named.size(), node)
        inner = replace(self, lets=named.sees, within=(*self.within, named))
        inner = inner._hiding(self.hidden)
        found = inner._replaced(text, place)
        # In a value, brackets around a number would make it a cycle.
        found.enclosed |= place != "value" or found.kind == "power"
        return found

    def _is_element(self, name: str, place: _Place) -> bool:
        return place != "value" and name in self.elements

    def _copied(self, node: Node, parts: Iterable[Node]) -> Node:
        if not self.within:
            return replace(node, parts=tuple(parts))
        origin = self.within[-1].source
        symbols = tuple(replace(each, origin=each.origin or origin) for each in node.symbols)
        return replace(node, parts=tuple(parts), symbols=symbols, origin=node.origin or origin)


def _declared_name(node: Node) -> str:
    return (node.parts[0] if node.kind == "keyword" else node).text
