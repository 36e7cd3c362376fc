"""Follow the commands of GAP or Magma far enough to know the group that they define."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from algebra_dsl.errors import AlgebraError, Source, suggest
from algebra_dsl.limits import MAX_GENERATORS
from algebra_dsl.syntax.foreign.script_parser import parse_script
from algebra_dsl.syntax.namespace import Expansion
from algebra_dsl.syntax.nodes import MisplacedError, Node, NodeKind
from algebra_dsl.syntax.parser import is_name, language_parser, run_parser
from algebra_dsl.syntax.scope import Scope
from algebra_dsl.syntax.spelling import plain_name
from algebra_dsl.theory import Theory

_KINDS = {"Group": "group", "Monoid": "monoid", "Semigroup": "semigroup"}
_STEMS = {"group": "f", "monoid": "m", "semigroup": "s"}
_PRODUCTS = {"DirectProduct": "product", "FreeProduct": "free_product"}
_QUESTIONS = frozenset(
    {"Size", "Order", "AbelianInvariants", "AbelianQuotientInvariants", "StructureDescription"}
    | {"IsFinite", "IsAbelian", "IdGroup", "Index", "Print", "Display", "LoadPackage"}
)
"""Calls that define nothing, and so can be passed over."""
_BARE_EXPONENT = re.compile(r"(?<=[A-Za-z)\]])-?[0-9]+")
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_HINT = (
    "This reads free groups and monoids, their quotients by relations, and their products. "
    "Leave out the other commands."
)


@dataclass(frozen=True)
class _Presented:
    kind: str
    generators: tuple[Node, ...]
    chains: tuple[Node, ...] = ()


_Value = Node | _Presented | list["_Value"]
"""A node is a word, a relation, a number, a text or a product of groups."""


def read_script(source: Source, notation: str) -> Theory:
    session = _Session(source)
    try:
        for targets, value in parse_script(source, notation):
            session.run(targets, value)
        if session.last is None:
            raise AlgebraError(f"{source.name} defines no group or monoid", hint=_HINT)
        name, group, place = session.last
        return Expansion().expression(session.theory_node(group, place), source, {}, name)
    except MisplacedError as error:
        raise error.located(source) from None


def _node(kind: NodeKind, at: Node, parts: Sequence[Node] = (), text: str = "") -> Node:
    return Node(kind, at.start, at.end, text, tuple(parts))


def _generator(number: int, at: Node) -> Node:
    """As a Tietze list, so that a quotient can rename it."""
    return _node("brackets", at, [_node("number", at, text=str(number))])


def _is_group(value: _Value) -> bool:
    return isinstance(value, _Presented) or (isinstance(value, Node) and value.kind == "call")


class _Session:
    def __init__(self, source: Source) -> None:
        self._scope = Scope(source)
        self._values: dict[str, _Value] = {}
        self._generator_names: set[str] = set()
        self.last: tuple[str, _Value, Node] | None = None

    def run(self, targets: Sequence[Node], node: Node) -> None:
        if node.kind == "call" and (node.text in _QUESTIONS or (not targets and self._asks(node))):
            for argument in node.parts:
                if argument.kind in ("infix", "presentation"):
                    self.run((), argument)
            return
        if node.kind == "name" and not targets:
            return
        value = self._value(node)
        if targets:
            value = self._assign(targets[0], value)
        if _is_group(value):
            self.last = (targets[0].text if targets else "G", value, node)

    def theory_node(self, value: _Value, at: Node) -> Node:
        if isinstance(value, _Presented):
            halves = [_node("tuple", at, half) for half in (value.generators, value.chains)]
            return _node("presentation", at, halves, value.kind)
        if isinstance(value, Node) and _is_group(value):
            return value
        raise self._wrong(at, "a group or monoid")

    def _asks(self, call: Node) -> bool:
        """Whether `call` is only given a group, as `IsSolvable(G)` is, and so changes nothing."""
        if len(call.parts) != 1 or call.text == "AssignGeneratorVariables":
            return False
        group = call.parts[0]
        return group.kind == "name" and _is_group(self._values.get(group.text, []))

    def _assign(self, target: Node, value: _Value) -> _Value:
        if target.kind == "presentation" and isinstance(value, _Presented):  # G<a, b> := ...
            names = target.parts[0].parts
            if len(names) != len(value.generators):
                message = f"{len(names)} names are given to {len(value.generators)} generators"
                raise self._scope.error(message, target)
            value = replace(value, generators=self._names(names))
            self._bind(value)
        elif target.kind != "name":
            raise self._wrong(target, "a name")
        self._values[target.text] = value
        return value

    def _bind(self, group: _Presented, overwrite: bool = True) -> None:
        for number, name in enumerate(group.generators, 1):
            self._scope.spend(8, name)
            self._generator_names.add(name.text)
            if overwrite or name.text not in self._values:
                self._values[name.text] = _generator(number, name)

    def _value(self, node: Node) -> _Value:
        self._scope.spend(2, node)
        match node.kind:
            case "number" | "text":
                return node
            case "name":
                return self._named(node)
            case "brackets":
                return [self._value(part) for part in node.parts]
            case "member" | "subscripted":
                return self._member(node)
            case "call":
                return self._call(node)
            case "presentation":
                return self._constructed(node)
            case "infix":
                return self._infix(node)
        return replace(node, parts=tuple(map(self._word, node.parts)))

    def _named(self, node: Node) -> _Value:
        if node.text not in self._values:
            hint = suggest(node.text, self._values) if self._values else _HINT
            raise self._scope.error(f"`{node.text}` has not been defined", node, hint)
        return self._values[node.text]

    def _word(self, node: Node, value: _Value | None = None) -> Node:
        value = self._value(node) if value is None else value
        if not isinstance(value, Node) or value.kind in ("text", "call"):
            raise self._wrong(node, "a word")
        enclosed = value.enclosed or node.kind in ("name", "subscripted")
        return replace(value, start=node.start, end=node.end, enclosed=enclosed)

    def _group(self, node: Node) -> _Presented:
        value = self._value(node)
        if not isinstance(value, _Presented):
            raise self._wrong(node, "a free or finitely presented group")
        return value

    def _member(self, node: Node) -> _Value:
        """`F.1`, `F.a` or `list[1]`."""
        owner, key = self._value(node.parts[0]), node.parts[1]
        if isinstance(owner, Node):
            raise self._wrong(node.parts[0], "a group or a list")
        names = [] if isinstance(owner, list) else [name.text for name in owner.generators]
        size = len(owner) if isinstance(owner, list) else len(names)
        self._scope.spend(len(names) // 16, node)
        number = (
            names.index(key.text) + 1 if key.text in names else self._scope.integer(self._word(key))
        )
        if not 1 <= number <= size:
            raise self._scope.error(f"{self._scope.quoted(node)} is outside 1..{size}", node)
        return owner[number - 1] if isinstance(owner, list) else _generator(number, node)

    def _infix(self, node: Node) -> _Value:
        first = self._value(node.parts[0])
        symbols = {symbol.text for symbol in node.symbols}
        if isinstance(first, _Presented) and symbols == {"/"}:
            return self._quotient(first, node.parts[1:])
        if isinstance(first, _Presented) and symbols == {"!"}:  # Magma's F ! 1
            return self._word(node.parts[-1])
        return replace(
            node, parts=(self._word(node.parts[0], first), *map(self._word, node.parts[1:]))
        )

    def _quotient(self, group: _Presented, lists: Sequence[Node]) -> _Presented:
        chains = (chain for node in lists for chain in self._chains(self._value(node), node, 0))
        return replace(group, chains=(*group.chains, *chains))

    def _chains(self, value: _Value, at: Node, depth: int) -> Iterator[Node]:
        self._scope.spend(4, at)
        if isinstance(value, Node) and value.kind not in ("text", "call"):
            yield value if value.kind == "chain" else _node("chain", value, [value])
        elif isinstance(value, list) and not depth:
            for item in value:
                yield from self._chains(item, at, 1)
        elif isinstance(value, list) and len(value) == 2:  # GAP's [u, v] for u = v in a monoid
            yield _node("chain", at, [self._word(at, side) for side in value])
        else:
            raise self._wrong(at, "a list of relations")

    def _constructed(self, node: Node) -> _Presented:
        """Magma's `Group<a, b | ...>` and `quo<F | ...>`."""
        head, relations = (half.parts for half in node.parts)
        if node.text == "quo" and len(head) == 1:
            return self._quotient(self._group(head[0]), relations)
        kind = _KINDS.get(node.text.removeprefix("FP"))
        if kind is None:
            raise self._unknown(node)
        free = _Presented(kind, self._names(head))
        self._bind(free)
        return self._quotient(free, relations)

    def _call(self, node: Node) -> _Value:
        match node.text, node.parts:
            case name, arguments if name.startswith("Free") and name[4:] in _KINDS:
                free = _Presented(_KINDS[name[4:]], self._free_names(_KINDS[name[4:]], node))
                self._bind(free, overwrite=False)
                return free
            case "One" | "Id" | "Identity", [_]:
                return _node("number", node, text="1")
            case "Comm", [_, _, *_] as arguments:
                return _node("tuple", node, [self._word(argument) for argument in arguments])
            case "AssignGeneratorVariables", [group]:
                self._bind(self._group(group))
                return []
            case name, [group] if name.startswith("Generators"):
                count = len(self._group(group).generators)
                self._scope.spend(8 * count, node)
                return [_generator(number, node) for number in range(1, count + 1)]
            case "ParseRelators", [_, text] if text.kind == "text":
                return list(self._relators(text))
            case "Add" | "Append", [items, more] if isinstance(known := self._value(items), list):
                value = self._value(more)
                self._scope.spend(len(value) if isinstance(value, list) else 1, node)
                known += value if isinstance(value, list) and node.text == "Append" else [value]
                return []
            case name, arguments if name in _PRODUCTS:
                factors = [self.theory_node(self._value(part), part) for part in arguments]
                return _node("call", node, factors, _PRODUCTS[name])
        raise self._unknown(node)

    def _free_names(self, kind: str, call: Node) -> tuple[Node, ...]:
        """From `("a", "b")`, `(["a", "b"])`, `(2)` or `(2, "x")`."""
        values = [self._value(part) for part in call.parts]
        values = values[0] if len(values) == 1 and isinstance(values[0], list) else values
        given = [value for value in values if isinstance(value, Node)]
        if len(given) < len(values):
            raise self._wrong(call, "given a number or names")
        if not given or given[0].kind == "text":
            return self._names(given)
        count = self._scope.integer(given[0])
        if not 0 <= count <= MAX_GENERATORS:
            raise self._wrong(given[0], f"within the limit of {MAX_GENERATORS:,} generators")
        stem = self._names(given[1:2])[0].text if given[1:] else _STEMS[kind]
        return tuple(_node("name", call, text=f"{stem}{number + 1}") for number in range(count))

    def _names(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        for node in nodes:
            if node.kind not in ("name", "text") or not is_name(node.text):
                raise self._wrong(node, "a name, of a letter and then letters or digits")
        return tuple(_node("name", node, text=plain_name(node.text)) for node in nodes)

    def _relators(self, text: Node) -> tuple[Node, ...]:
        """The relations in a string, read where they stand as if they were a presentation's."""
        self._scope.spend(text.end // 16, text)
        relations = text.text
        if not any(
            name[-1].isdigit() for name in self._generator_names
        ):  # GAP reads `a2` as `a^2`.
            relations = _BARE_EXPONENT.sub(lambda found: found[0].translate(_RAISED), relations)
        framed = "<|".rjust(text.start + 1) + relations + ">"
        presentation: Node = run_parser(language_parser(), self._scope.source, "source", framed)
        return presentation.parts[1].parts

    def _wrong(self, node: Node, wanted: str) -> AlgebraError:
        return self._scope.error(f"{self._scope.quoted(node)} must be {wanted}", node)

    def _unknown(self, node: Node) -> AlgebraError:
        return self._scope.error(f"this use of `{node.text}` is not understood", node, _HINT)
