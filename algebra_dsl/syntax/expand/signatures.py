"""Read the generators, sorts and operations that a block declares."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from algebra_dsl.errors import suggest
from algebra_dsl.limits import MAX_GENERATORS
from algebra_dsl.syntax.expand.extents import combined, named
from algebra_dsl.syntax.expand.sorts import default_sort
from algebra_dsl.syntax.parse.nodes import GeneratorsLine, Node, NodeKind, OperationLine, SortNode
from algebra_dsl.syntax.parse.spelling import generator_name
from algebra_dsl.syntax.recovery import recoverable
from algebra_dsl.syntax.values.evaluator import indices_of
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Extent, Operation, Parameter, Sort
from algebra_dsl.theory.names import RESERVED, member_name

SETTINGS = ("mod", "degree", "discrete")
_NUMBERED = re.compile(r"(.*[^0-9])([0-9]{1,9})")
_NULLARY = re.compile(r"[0-9.]*[0-9]|[⊤⊥∅∞]")


def check_distinct(
    names: Iterable[Node], what: str, scope: Scope, taken: Iterable[str] = ()
) -> None:
    inherited, seen = set(taken), set()
    for name in names:
        if name.text in seen or name.text in inherited:
            hint = "It is inherited already." if name.text in inherited else "Rename one of them."
            if (what, name.text) == ("setting", "dim"):
                hint = "If one is an operation, write the width first: `vectors(4, dim=...)`."
            with recoverable(not scope.in_prelude):
                raise scope.error(f"the {what} `{name.text}` is declared twice", name, hint)
        seen.add(name.text)


def read_generators(
    lines: Sequence[GeneratorsLine], inherited: Sequence[str], scope: Scope
) -> tuple[str, ...]:
    declared: list[Node] = []
    for line in lines:
        for inner in scope.iterate(line.loops):
            listed = [
                node.parts[0] if node.kind == "keyword" else node
                for node in line.generators
                if not is_setting(node)
            ]
            for place, node in enumerate(listed):
                for name in _names(listed, place, inner):
                    kind: NodeKind = "text" if node.kind == "text" else "name"
                    declared.append(Node(kind, node.start, node.end, name))
                    _check_count(len(inherited) + len(declared), node, scope)
    for node in declared:
        scope.spend(4, node)
        if node.kind == "name" and node.text in RESERVED:
            hint = "Give the generator another name, or put it in quotes."
            raise scope.error(f"`{node.text}` is a keyword", node, hint)
    check_distinct(declared, "generator", scope, inherited)
    return (*inherited, *(node.text for node in declared))


def is_setting(entry: Node) -> bool:
    """Whether it is `mod=11`, `degree=5` or `discrete=[...]`, among generators with values."""
    return (
        entry.kind == "keyword"
        and entry.parts[0].kind == "name"
        and entry.parts[0].text in SETTINGS
    )


def single_name(node: Node, scope: Scope) -> str:
    names = list(_names([node], 0, scope))
    if len(names) != 1:
        hint = "Write `s[i] = ... for i in 1..n`."
        raise scope.error("a value belongs to one generator", node, hint)
    return names[0]


def _check_count(count: int, node: Node, scope: Scope) -> None:
    if count > MAX_GENERATORS:
        raise scope.error(f"there are more generators than the limit of {MAX_GENERATORS:,}", node)


def _names(listed: Sequence[Node], place: int, scope: Scope) -> Iterator[str]:
    node = listed[place]
    if node.kind == "ellipsis":
        yield from _left_out(listed, place, scope)
    elif node.kind == "name":
        yield generator_name(node.text)
    elif node.kind == "text":
        if not node.text:
            raise scope.error('`""` is the empty word, and no generator', node)
        yield node.text
    else:
        ranges = [scope.members(index) for index in indices_of(node)]
        count = math.prod(map(len, ranges))
        _check_count(count, node, scope)
        for indices in itertools.product(*ranges) if count else ():
            whole = [index for index in indices if isinstance(index, int) and index >= 0]
            if len(whole) < len(indices):
                raise scope.error("the indices of a family are whole numbers, 0 or more", node)
            yield member_name(generator_name(node.text), whole)


def _left_out(listed: Sequence[Node], place: int, scope: Scope) -> Iterator[str]:
    """The names that `...` stands for in `s1, ..., s5`."""
    beside = listed[max(0, place - 1) : place + 2 : 2]
    if place and len(beside) == 2 and all(node.kind != "ellipsis" for node in beside):
        names = [next(_names([node], 0, scope), "") for node in beside]
        first, last = map(_NUMBERED.fullmatch, names)
        if first and last and first[1] == last[1] and int(first[2]) < int(last[2]):
            return (f"{first[1]}{index}" for index in range(int(first[2]) + 1, int(last[2])))
    raise scope.error(
        "`...` must stand between two numbered generators",
        listed[place],
        "Write `s1, ..., s5`. For any n, define `group Name(n) { generators s[1..n] }`.",
    )


def declare_sorts(nodes: Sequence[SortNode], inherited: Sequence[Sort], scope: Scope) -> list[Sort]:
    check_distinct((node.name for node in nodes), "sort", scope, (sort.name for sort in inherited))
    for node in nodes:
        for extent in node.extents:
            if extent.kind != "name":
                raise scope.error("a sort declares its extents by name, as `Tile[w, h]`", extent)
        check_distinct(node.extents, "extent", scope)
    declared = (Sort(node.name.text, tuple(named(e.text) for e in node.extents)) for node in nodes)
    return [*inherited, *declared]


def read_sort(node: SortNode, sorts: Sequence[Sort], scope: Scope) -> Sort:
    scope.spend(len(sorts) // 8, node.name)
    name = node.name.text
    declared = next((sort for sort in sorts if sort.name == name), None)
    if declared is None:
        hint = f"{suggest(name, (sort.name for sort in sorts))} Or declare it: `sort {name}`."
        raise scope.error(f"there is no sort `{name}`", node.name, hint)
    if len(node.extents) != len(declared.extents):
        message = f"`{name}` has {len(declared.extents)} extents, not {len(node.extents)}"
        raise scope.error(message, node.name, f"It is declared as `{declared}`.")
    extents = tuple(_extent(extent, scope) for extent in node.extents)
    for written, extent in zip(node.extents, extents, strict=True):
        counts = [count for _, count in extent.multiples]
        if min(counts, default=0) < 0 or (counts and sum(counts) + extent.constant < 1):
            hint = "Move what is taken away to the other side: `Tile[a+b, h]` gives `Tile[a, h]`."
            raise scope.error(f"the extent `{extent}` can be less than 1", written, hint)
        if extent.constant < 0 and not counts:
            raise scope.error(f"the extent `{extent}` is less than 0", written)
    return replace(declared, extents=extents)


def _extent(node: Node, scope: Scope) -> Extent:
    if scope.is_number(node):
        return Extent(constant=scope.integer(node))
    if node.kind == "name":
        return named(node.text)
    if node.kind == "infix":
        left, right = (_extent(part, scope) for part in node.parts)
        symbol = node.symbols[0].text
        if symbol in ("+", "-"):
            return combined([(1, left), (1 if symbol == "+" else -1, right)])
        for number, other in ((left, right), (right, left)):
            if symbol == "*" and not number.multiples:
                return combined([(number.constant, other)])
    raise scope.error("an extent is a sum of names and numbers, such as `a + 2*b + 1`", node)


def read_operations(
    lines: Sequence[OperationLine],
    inherited: Sequence[Operation],
    sorts: Sequence[Sort],
    scope: Scope,
) -> tuple[Operation, ...]:
    names = (operation.name for operation in inherited)
    check_distinct((line.name for line in lines), "operation", scope, names)
    operations = list(inherited)
    owners = {symbol_use(operation): operation.name for operation in inherited}
    for line in lines:
        operation = _operation(line, sorts, scope)
        if line.symbol:
            _check_symbol(line.symbol, operation.arity, scope)
            owner = owners.setdefault(symbol_use(operation), operation.name)
            if owner != operation.name:
                message = f"`{operation.symbol}` is the symbol of `{owner}` already"
                raise scope.error(message, line.symbol, "Choose another, or leave out `as`.")
        operations.append(operation)
    return tuple(operations)


def symbol_use(operation: Operation) -> tuple[str | None, ...]:
    """Operations may share a symbol if the sorts of their arguments, or of constants, differ."""
    sorts = [parameter.sort for parameter in operation.parameters]
    return (operation.symbol, *([sort.name for sort in sorts] or ["->", operation.result.name]))


def _operation(line: OperationLine, sorts: Sequence[Sort], scope: Scope) -> Operation:
    def sort_of(written: SortNode | None, owner: Node, mend: str) -> Sort:
        sort = read_sort(written, sorts, scope) if written else default_sort(sorts)
        if sort is None:
            raise scope.error(f"`{owner.text}` needs a sort", owner, f"Add `{mend} {sorts[0]}`.")
        return sort

    check_distinct((parameter.name for parameter in line.parameters), "argument", scope)
    parameters = tuple(
        Parameter(parameter.name.text, sort_of(parameter.sort, parameter.name, ":"))
        for parameter in line.parameters
    )
    result = sort_of(line.result, line.name, "->")
    given = {name for p in parameters for extent in p.sort.extents for name, _ in extent.multiples}
    for place, extent in enumerate(result.extents):
        for name, _ in extent.multiples:
            if name not in given and line.result:
                message = f"the extent `{name}` is not among those of the arguments"
                raise scope.error(message, line.result.extents[place], suggest(name, sorted(given)))
    symbol = line.symbol.text if line.symbol else None
    return Operation(line.name.text, parameters, result, symbol, line.name.span(scope.source))


def _check_symbol(symbol: Node, arity: int, scope: Scope) -> None:
    fitting = (
        (0,) if _NULLARY.fullmatch(symbol.text) else (2,) if symbol.text in ("^", "**") else (1, 2)
    )
    if arity not in fitting:
        raise scope.error(
            f"`{symbol.text}` can't stand for an operation of {arity} arguments",
            symbol,
            "A symbol goes between two arguments or before one. A constant takes a number, ⊤ or ⊥.",
        )
