"""Evaluate the expressions of a script that make words, lists and groups."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeGuard

from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.limits import MAX_GENERATORS
from algebra_dsl.syntax.foreign import generated, matrices
from algebra_dsl.syntax.foreign.values import (
    ConstructedGroup,
    Group,
    ScriptList,
    ScriptPresentation,
    Unknown,
    Value,
    generator,
    node_at,
    product_at,
    theory_node,
)
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.parse.parser import is_name, language_parser, run_parser
from algebra_dsl.syntax.parse.spelling import plain_name
from algebra_dsl.syntax.values.scope import Scope

WHAT_IS_READ = (
    "This reads free groups and monoids, their quotients by relations, their products, "
    "and groups of permutations or matrices."
)

_KINDS = {"Group": "group", "Monoid": "monoid", "Semigroup": "semigroup"}
_PRODUCTS = {"DirectProduct": "product", "FreeProduct": "free_product"}
_QUOTIENT = re.compile(r"FactorGroupFpGroupByRels|FactorFree\w+ByRelations|AddRelation|\.quotient")
_EXPONENT_WITHOUT_CARET = re.compile(r"(?<=[A-Za-z)\]])-?[0-9]+")
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _is_printed_by_sympy(node: Node) -> bool:
    """`(4)(1 2 3)` and `(1 2)` are not Python."""
    return node.kind == "cycles" or node.text == " "


def _is_number(value: object) -> TypeGuard[Node]:
    return isinstance(value, Node) and (value.kind == "number" or value.text == "Z")


class Evaluator:
    """Each method gives a value, or raises AlgebraError or an Unknown."""

    def __init__(self, scope: Scope, notation: str) -> None:
        self.scope, self.notation = scope, notation
        self.variables: dict[str, Value | Unknown] = {}
        self._generator_names: set[str] = set()

    def value(self, node: Node) -> Value:
        self.scope.spend(2, node)
        match node.kind:
            case "number" | "text":
                return node
            case "name":
                return self._named(node)
            case "brackets":
                return ScriptList(map(self.value, node.parts))
            case "cycles" | "tuple" if self.notation == "sage" and _is_printed_by_sympy(node):
                return generated.counted_from_zero([node], node)
            case "tuple" if self.notation == "sage":  # Elsewhere a commutator or a cycle.
                items = ScriptList(map(self.value, node.parts))
                items.is_tuple = True
                return items
            case "chain" if self.notation == "sage":
                raise self.scope.error("a chain of assignments is not understood", node)
            case "member" | "subscripted":
                return self._member(node)
            case "call":
                return self._call(node)
            case "presentation":
                return self._constructed(node)
            case "infix":
                return self._infix(node)
        return replace(node, parts=tuple(map(self._word, node.parts)))

    def with_names(self, group: Value, target: Node) -> Group:
        """For `G<a, b> := ...`, which names the generators and makes them variables."""
        names = self._names(target.parts[0].parts)
        if isinstance(group, ConstructedGroup) and (renamed := generated.renamed(group, names)):
            self.variables |= {each.parts[0].text: each.parts[1] for each in renamed.call.parts}
            return renamed
        if not isinstance(group, ScriptPresentation):
            raise self.scope.error("these names do not fit the generators", target)
        if self.notation == "sage" and group == ScriptPresentation(
            group.kind, ()
        ):  # F.<a, b> = FreeGroup()
            group = replace(group, generators=names)
        if len(names) != len(group.generators):
            message = f"{len(names)} names are given to {len(group.generators)} generators"
            raise self.scope.error(message, target)
        return self._bound(replace(group, generators=names))

    def _bound(self, group: ScriptPresentation, overwrite: bool = True) -> ScriptPresentation:
        for number, name in enumerate(group.generators, 1):
            self.scope.spend(8, name)
            self._generator_names.add(name.text)
            if overwrite or name.text not in self.variables:
                self.variables[name.text] = generator(number, name)
        return group

    def _named(self, node: Node) -> Value:
        if node.text not in self.variables:
            self.scope.spend(4 * len(self.variables), node)
            hint = suggest(node.text, self.variables) if self.variables else WHAT_IS_READ
            raise self.scope.error(f"`{node.text}` has not been defined", node, hint)
        value = self.variables[node.text]
        if isinstance(value, Unknown):
            raise value.with_traceback(None)
        return value.intact() if isinstance(value, ScriptList) else value

    def _word(self, node: Node, value: Value | None = None) -> Node:
        value = self.value(node) if value is None else value
        if self.notation == "gap" and isinstance(value, ScriptList) and matrices.is_matrix(value):
            value = matrices.literal(value, node, self.scope)
        if not isinstance(value, Node) or value.kind == "text":
            raise self._wrong(node, "a word")
        enclosed = value.enclosed or node.enclosed or node.kind in ("name", "subscripted", "call")
        return replace(value, start=node.start, end=node.end, enclosed=enclosed)

    def _presented(self, node: Node) -> ScriptPresentation:
        if isinstance(value := self.value(node), ScriptPresentation):
            return value
        raise self._wrong(node, "a free or finitely presented group")

    def _items(self, node: Node) -> ScriptList:
        if isinstance(value := self.value(node), ScriptList):
            self.scope.spend(len(value), node)
            return value
        raise self._wrong(node, "a list")

    def _member(self, node: Node) -> Value:
        """`F.1`, `F.a` or `list[1]`. Sage counts from 0."""
        owner, key = self.value(node.parts[0]), node.parts[1]
        if not isinstance(owner, ScriptList | ScriptPresentation):
            raise self._wrong(node.parts[0], "a presented group or a list")
        names = [] if isinstance(owner, ScriptList) else [name.text for name in owner.generators]
        self.scope.spend(len(names) // 16, node)
        if key.text in names:
            return generator(names.index(key.text) + 1, node)
        first = int(self.notation != "sage")
        place = self.scope.integer(self._word(key)) - first
        size = len(owner if isinstance(owner, ScriptList) else names)
        if not 0 <= place < size:
            limits = f"{first}..{size + first - 1}"
            raise self.scope.error(f"{self.scope.quoted(node)} is outside {limits}", node)
        item = owner[place] if isinstance(owner, ScriptList) else generator(place + 1, node)
        return item.intact() if isinstance(item, ScriptList) else item

    def _infix(self, node: Node) -> Value:
        first, rest = self.value(node.parts[0]), node.parts[1:]
        symbols = {symbol.text for symbol in node.symbols}
        if isinstance(first, ScriptPresentation) and symbols == {"/"}:
            return self._quotient(first, rest)
        if isinstance(first, ScriptPresentation) and symbols == {"!"}:  # Magma's F ! 1
            return self._word(rest[-1])
        if isinstance(first, ScriptList) and symbols == {"+"} and self.notation == "sage":
            return ScriptList(item for part in node.parts for item in self._items(part))
        values = [first, *map(self.value, rest)]
        lists = [at for at, value in enumerate(values) if isinstance(value, ScriptList)]

        def combined(operands: Sequence[Value]) -> Node:
            return replace(node, parts=tuple(map(self._word, node.parts, operands)))

        if self.notation == "gap" and len(lists) == 1 and symbols <= {"*", "/"}:
            [at], items = lists, values[lists[0]]  # A scalar multiplies each entry of a list.
            before, after = values[:at], values[at + 1 :]
            is_scaled = not any(matrices.holds_matrix(x, self.scope) for x in (*before, *after))
            is_divisor = at > 0 and node.symbols[at - 1].text == "/"
            if isinstance(items, ScriptList) and is_scaled and not is_divisor:
                return matrices.each_entry(
                    items, lambda entry: combined([*before, entry, *after]), node, self.scope
                )
        return combined(values)

    def _quotient(self, group: ScriptPresentation, lists: Sequence[Node]) -> ScriptPresentation:
        chains = (chain for node in lists for chain in self._chains(self.value(node), node, 0))
        return replace(group, chains=(*(group.chains or ()), *chains))

    def _chains(self, value: Value, at: Node, depth: int) -> Iterator[Node]:
        self.scope.spend(4, at)
        if isinstance(value, Node) and value.kind != "text":
            yield value if value.kind == "chain" else node_at("chain", value, [value])
        elif isinstance(value, ScriptList) and not depth:
            for item in value:
                yield from self._chains(item, at, 1)
        elif isinstance(value, ScriptList) and len(value) == 2:  # GAP's [u, v] for u = v
            yield node_at("chain", at, [self._word(at, side) for side in value.intact()])
        else:
            raise self._wrong(at, "a list of relations")

    def _constructed(self, node: Node) -> Group:
        """Magma's `Group<a, b | ...>`, `quo<F | ...>` and their kin."""
        head, relations = (half.parts for half in node.parts)
        if node.text == "quo" and len(head) == 1:
            return self._quotient(self._presented(head[0]), relations)
        if kind := _KINDS.get(node.text.removeprefix("FP")):
            return self._quotient(
                self._bound(ScriptPresentation(kind, self._names(head))), relations
            )
        if group := generated.from_constructor(
            self._with_surroundings(node), self.value, self.scope
        ):
            return group
        raise self._unknown(node)

    def _with_surroundings(self, node: Node) -> Node:
        """`sub<S | ...>` as `sub<Sym(4) | ...>`, after `S := Sym(4)`; and likewise for a ring."""
        head, entries = node.parts
        return replace(
            node, parts=(replace(head, parts=tuple(map(self._spelled, head.parts))), entries)
        )

    def _spelled(self, node: Node) -> Node:
        held = self.variables.get(node.text) if node.kind == "name" else None
        if isinstance(held, Unknown) and held.call:
            return held.call
        if node.kind == "call" and node.text in generated.SURROUNDINGS:
            return replace(node, parts=tuple(map(self._spelled, node.parts)))
        return replace(held, start=node.start, end=node.end) if _is_number(held) else node

    def _call(self, node: Node) -> Value:
        match node.text, node.parts:
            case name, _ if isinstance(self.variables.get(name), Unknown):  # The script's own.
                pass
            case name, _ if name.startswith("Free") and name[4:] in _KINDS:
                free = ScriptPresentation(
                    _KINDS[name[4:]], self._free_names(_KINDS[name[4:]], node)
                )
                return self._bound(free, overwrite=False)
            case name, [group, relations] if _QUOTIENT.fullmatch(name):
                return self._quotient(self._presented(group), [relations])
            case name, arguments if name in _PRODUCTS:
                return ConstructedGroup(
                    node_at("call", node, list(map(self._factor, arguments)), _PRODUCTS[name])
                )
            case "Group" | "GroupWithGenerators" | "PermutationGroup", [_, *_]:
                return generated.from_call(node, self.value, self.scope)
            case "Permutation" | "Permutation()", _ if self.notation == "sage":
                return generated.python_permutation(node, self.value, self.scope)
            case "Matrix", _ if self.notation == "magma":
                spelled = replace(node, parts=tuple(map(self._spelled, node.parts)))
                return matrices.magma_matrix(spelled, self.value, self.scope)
            case name, [*arguments, last] if name in matrices.GAP_BUILDERS:
                spelled = replace(node, parts=(*arguments, self._spelled(last)))
                return matrices.gap_matrix(spelled, self.value, self.scope)
            case name, _ if name in generated.SURROUNDINGS:
                raise Unknown(lambda: self._unknown(node), self._spelled(node))
            case "AssignGeneratorVariables" | ".inject_variables", [group]:
                self._bound(self._presented(group))
                return ScriptList()
            case name, [group] if name.startswith("Generators") or name in (".gens", ".generators"):
                return self._generators(self._presented(group), node)
            case "ParseRelators", [_, text] if text.kind == "text":
                return ScriptList(self._relators(text))
            case _:
                if (found := self._word_call(node) or self._list_call(node)) is not None:
                    return found
        raise self._unknown(node)

    def _word_call(self, node: Node) -> Node | None:
        match node.text, node.parts:
            case "One" | "Zero", [ring] if self._spelled(ring).text in {*matrices.RINGS, "Z"}:
                one = matrices.one_of(self._spelled(ring), self.value, self.scope)
                return product_at(
                    node, [node_at("number", node, text=str(int(node.text == "One"))), one]
                )
            case "One" | "Id" | "Identity" | ".one", [_]:
                return node_at("number", node, text="1")
            case "Comm", [_, _, *_] as arguments:
                return node_at("tuple", node, list(map(self._word, arguments)))
            case "Inverse" | ".inverse" | "~", [word]:
                parts = (replace(self._word(word), enclosed=True), generator(-1, node).parts[0])
                return Node(
                    "power", node.start, node.end, "", parts, (node_at("symbol", node, text="^"),)
                )
            case ".gen", [_, _]:
                return self._word(node, self._member(node))
            case "PermList", [images]:
                listed = matrices.literal(self.value(images), images, self.scope)
                return node_at("call", node, [listed], "permutation")
            case "E" | "Sqrt" | "Z" | "ER", [number]:
                name = "Sqrt" if node.text == "ER" else node.text
                return replace(node, text=name, parts=(self._word(number),))
            case name, [letters] if isinstance(
                self.variables.get(name), ScriptPresentation
            ):  # F([1, -2])
                return node_at(
                    "brackets", node, [self._word(letters, x) for x in self._items(letters)]
                )
        return None

    def _list_call(self, node: Node) -> ScriptList | None:
        match node.text, node.parts:
            case "Concatenation", [_, _, *_] as lists:
                return ScriptList(item for part in lists for item in self._items(part))
            case "ShallowCopy", [items]:
                return ScriptList(self._items(items))
            case "Append" | "Include", [items, more] if self.notation == "magma":
                changed = items.parts[0] if items.text == "~" else None
                longer = ScriptList([*self._items(changed or items), self.value(more)])
                if changed and changed.kind != "name":
                    return None
                if changed:
                    self.variables[changed.text] = longer  # Magma's other names keep the old list.
                return longer
            case "Add" | "Append" | ".append" | ".extend", [items, more]:
                if not isinstance(known := self.value(items), ScriptList):
                    return None
                known += (
                    self._items(more) if node.text in ("Append", ".extend") else [self.value(more)]
                )
                return ScriptList()
        return None

    def _factor(self, node: Node) -> Node:
        if isinstance(group := self.value(node), Group):
            return theory_node(group, node)
        raise self._wrong(node, "a group or monoid")

    def _generators(self, group: ScriptPresentation, call: Node) -> ScriptList:
        """As a monoid, a group needs the inverses too; as a semigroup, the identity."""
        numbers = range(1, len(group.generators) + 1)
        self.scope.spend(8 * len(numbers), call)
        wanted = _KINDS.get(call.text.removeprefix("GeneratorsOf"))
        if wanted == group.kind or call.text in ("Generators", ".gens", ".generators"):
            return ScriptList(generator(number, call) for number in numbers)
        # GAP's order is that of the free ones only, and for others depends on what it knows.
        if group.chains is not None or wanted in (None, "group") or group.kind == "semigroup":
            raise self._unknown(call)
        signs = (-1, 1) if group.kind == "group" else (1,)
        identity = [node_at("number", call, text="1")] * (wanted == "semigroup")
        return ScriptList(
            [*identity, *(generator(sign * k, call) for k in numbers for sign in signs)]
        )

    def _free_names(self, kind: str, call: Node) -> tuple[Node, ...]:
        """From `("a", "b")`, `(["a", "b"])`, `(2)` or `(2, "x")`; in Sage, also `("a, b")`."""
        parts = [part for part in call.parts if not re.fullmatch(r"Is\w+WordsFamily", part.text)]
        values = [self.value(part) for part in parts]
        values = values[0] if len(values) == 1 and isinstance(values[0], ScriptList) else values
        given = [value for value in values if isinstance(value, Node)]
        if len(given) < len(values):
            raise self._wrong(call, "given a number or names")
        in_sage = self.notation == "sage"
        if in_sage and given and given[-1].kind == "text" and "," in given[-1].text:
            given = [replace(given[-1], text=name.strip()) for name in given[-1].text.split(",")]
        if not given or given[0].kind == "text":
            return self._names(given)
        count = self.scope.integer(given[0])
        if not 0 <= count <= MAX_GENERATORS:
            raise self._wrong(given[0], f"within the limit of {MAX_GENERATORS:,} generators")
        usual = "x" if in_sage else {"group": "f", "monoid": "m", "semigroup": "s"}[kind]
        stem = self._names(given[1:2])[0].text if given[1:] else usual
        return tuple(node_at("name", call, text=f"{stem}{k + (not in_sage)}") for k in range(count))

    def _names(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        for node in nodes:
            if node.kind not in ("name", "text") or not is_name(node.text):
                raise self._wrong(node, "a name, of a letter and then letters or digits")
        return tuple(node_at("name", node, text=plain_name(node.text)) for node in nodes)

    def _relators(self, text: Node) -> tuple[Node, ...]:
        """The relations in a string, read where they stand as if they were a presentation's."""
        self.scope.spend(text.end // 16, text)
        relations = text.text
        if not any(name[-1].isdigit() for name in self._generator_names):  # GAP's `a2` is `a^2`.
            relations = _EXPONENT_WITHOUT_CARET.sub(
                lambda found: found[0].translate(_RAISED), relations
            )
        framed = "<|".rjust(text.start + 1) + relations + ">"
        presentation: Node = run_parser(language_parser(), self.scope.source, "source", framed)
        return presentation.parts[1].parts

    def _wrong(self, node: Node, wanted: str) -> AlgebraError:
        return self.scope.error(f"{self.scope.quoted(node)} must be {wanted}", node)

    def _unknown(self, node: Node) -> AlgebraError:
        hint = f"The group depends on its result: write that out.\n{WHAT_IS_READ}"
        return self.scope.error(f"this use of `{node.text}` is not understood", node, hint)
