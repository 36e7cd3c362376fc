"""Groups that a script gives by permutations or matrices, in the terms of our own language."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from algebra_dsl.syntax.expand.signatures import SETTINGS
from algebra_dsl.syntax.foreign.matrices import (
    RINGS,
    Evaluate,
    holds_matrix,
    is_matrix,
    literal,
    one_of,
    over_one_ring,
)
from algebra_dsl.syntax.foreign.values import (
    ConstructedGroup,
    ScriptList,
    Value,
    node_at,
    product_at,
)
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.parse.parser import language_parser, run_parser
from algebra_dsl.syntax.parse.spelling import default_names
from algebra_dsl.syntax.values.scope import Scope

_SYMMETRIC = {"Sym", "SymmetricGroup", "Alt", "AlternatingGroup"}
_LINEAR = {"GL", "SL", "GeneralLinearGroup", "SpecialLinearGroup"}
SURROUNDINGS = RINGS | _SYMMETRIC | _LINEAR
"""Calls whose results are not read themselves, but say where a group's generators lie."""


def from_call(call: Node, evaluate: Evaluate, scope: Scope) -> ConstructedGroup:
    """GAP's `Group(a, b)` or `Group([a, b])`, and Sage's `PermutationGroup([a, b])`."""
    nodes, values = call.parts, [evaluate(part) for part in call.parts]
    in_python = call.text == "PermutationGroup"
    listed = values[0]
    if len(values) == 1 and isinstance(listed, ScriptList) and (in_python or not is_matrix(listed)):
        nodes = nodes[0].parts if nodes[0].kind == "brackets" else nodes * len(listed)
        values = list(listed)
    if in_python or not any(holds_matrix(value, scope) for value in values):
        entries = [_permutation(*pair, scope) for pair in zip(values, nodes, strict=True)]
        return _built("permutations", call, nodes, entries, {})
    entries = [literal(*pair, scope) for pair in zip(values, nodes, strict=True)]
    entries, modulus = over_one_ring(entries, call, scope)
    return _built("matrices", call, nodes, entries, {"mod": modulus})


def from_constructor(node: Node, evaluate: Evaluate, scope: Scope) -> ConstructedGroup | None:
    """Magma's `PermutationGroup<5 | ...>`, `sub<Sym(5) | ...>` and `MatrixGroup<2, R | ...>`."""
    head, nodes = (half.parts for half in node.parts)
    match node.text, head:
        case "PermutationGroup", [degree]:
            pass
        case "sub", [Node(kind="call", text=name, parts=[degree])] if name in _SYMMETRIC:
            pass
        case "sub", [Node(kind="call", text=name, parts=[size, ring])] if name in _LINEAR:
            field = node_at("call", ring, [ring], "GF") if ring.kind == "number" else ring
            return _magma_matrix_group(node, size, field, evaluate, scope)
        case "MatrixGroup", [size, ring]:
            return _magma_matrix_group(node, size, ring, evaluate, scope)
        case _:
            return None
    entries = [_permutation(evaluate(part), part, scope) for part in nodes]
    settings: dict[str, Node | None] = {"degree": literal(evaluate(degree), degree, scope)}
    return _built("permutations", node, nodes, entries, settings)


def _magma_matrix_group(
    node: Node, size: Node, ring: Node, evaluate: Evaluate, scope: Scope
) -> ConstructedGroup:
    nodes, width = node.parts[1].parts, scope.integer(literal(evaluate(size), size, scope))
    entries = [_square(literal(evaluate(part), part, scope), width) for part in nodes]
    one = one_of(ring, evaluate, scope)
    entries, modulus = over_one_ring([product_at(x, [x, one]) for x in entries], node, scope)
    if modulus and one.kind == "number":
        raise scope.error("these matrices are over different rings", node)
    return _built("matrices", node, nodes, entries, {"mod": modulus})


def python_permutation(call: Node, evaluate: Evaluate, scope: Scope) -> Node:
    """Sage's `Permutation` counts its points from 1, and sympy's from 0."""
    parts = [part for part in call.parts if part.kind != "chain"]
    sizes = [part.parts[1] for part in call.parts if part.kind == "chain"]
    if any(part.parts[0].text != "size" for part in call.parts if part.kind == "chain"):
        raise scope.error("this use of `Permutation` is not understood", call)
    values = list(map(evaluate, parts))
    if call.text == "Permutation()":  # `Permutation(3)(0, 1)` or `Permutation([1, 0])(1, 2)`
        first = replace(parts[0], kind="call", text="Permutation")
        opening = first if parts[0].kind == "tuple" else replace(first, parts=(parts[0],))
        factors = [python_permutation(opening, evaluate, scope)]
        factors += [_cycle(value, call, scope) for value in values[1:]]
    elif len(values) != 1 or not (isinstance(values[0], ScriptList) or parts[0].kind == "text"):
        factors = [_cycle(ScriptList(values), call, scope)]
    elif not sizes and not _is_sympys(values[0], scope):
        return node_at("call", call, [_permutation(values[0], call, scope)], "permutation")
    elif isinstance(cycles := values[0], ScriptList) and is_matrix(cycles):
        factors = [_cycle(cycle, call, scope) for cycle in cycles]
    else:
        factors = [literal(values[0], call, scope)]
    for size in sizes:
        last = scope.integer(literal(evaluate(size), size, scope)) - 1
        factors.append(node_at("tuple", size, [node_at("number", size, text=str(last))]))
    return counted_from_zero(factors, call)


def _is_sympys(argument: Value, scope: Scope) -> bool:
    """Both take cycles as a list of tuples, and then only the rest of the script can tell."""
    if not isinstance(argument, ScriptList):
        return False
    has_lists = any(isinstance(item, ScriptList) and not item.is_tuple for item in argument)
    return has_lists or "sympy" in scope.source.text


def _cycle(points: Value, at: Node, scope: Scope) -> Node:
    if not isinstance(points, ScriptList):  # A call with one point gives that point's image.
        raise scope.error("this use of `Permutation` is not understood", at)
    return node_at("tuple", at, literal(points, at, scope).parts)


def counted_from_zero(factors: Sequence[Node], at: Node) -> Node:
    """Their product, which names the point 0 so that it is counted."""
    zero = node_at("tuple", at, [node_at("number", at, text="0")])
    return node_at("call", at, [product_at(at, [zero, *factors])], "permutation")


def _permutation(value: Value, at: Node, scope: Scope) -> Node:
    """Sage also has `"(1,2)(3,4)"` and `[(1, 2), (3, 4)]`."""
    if isinstance(value, Node) and value.kind == "text":
        scope.spend(value.end // 16, value)
        placed = " " * (value.start + 1) + value.text
        if isinstance(
            parsed := run_parser(language_parser(), scope.source, "source", placed), Node
        ):
            return parsed
    written = literal(value, at, scope)
    if isinstance(value, ScriptList) and value.is_tuple:
        return node_at("tuple", at, written.parts)
    if (
        isinstance(value, ScriptList)
        and value
        and all(isinstance(item, ScriptList) for item in value)
    ):
        return node_at("cycles", at, [node_at("tuple", at, each.parts) for each in written.parts])
    return written


def _square(matrix: Node, width: int) -> Node:
    """Magma's entries may stand in one flat list."""
    entries = matrix.parts
    if width < 1 or len(entries) != width**2 or any(x.kind == "brackets" for x in entries):
        return matrix
    rows = [entries[start : start + width] for start in range(0, len(entries), width)]
    return node_at("brackets", matrix, [node_at("brackets", matrix, row) for row in rows])


def _built(
    form: str,
    at: Node,
    written: Sequence[Node],
    entries: Sequence[Node],
    settings: dict[str, Node | None],
) -> ConstructedGroup:
    """The variables that hold the generators name them."""
    names = list(dict.fromkeys(node.text for node in written if node.kind == "name"))
    if len(names) != len(entries) or set(SETTINGS).intersection(names):
        names = default_names(len(entries))
    named = dict(zip(names, entries, strict=True)) | settings
    keywords = [
        node_at("keyword", value, [node_at("name", value, text=name), value])
        for name, value in named.items()
        if value is not None
    ]
    return ConstructedGroup(node_at("call", at, keywords, form))


def renamed(group: ConstructedGroup, names: Sequence[Node]) -> ConstructedGroup | None:
    """For Magma's `G<a, b> := ...`; None if the names do not fit."""
    entries = [part for part in group.call.parts if part.kind == "keyword"]
    settings = [entry for entry in entries if entry.parts[0].text in SETTINGS]
    if len(names) + len(settings) != len(entries):
        return None
    pairs = zip(names, entries, strict=False)
    keywords = [node_at("keyword", entry, [name, entry.parts[1]]) for name, entry in pairs]
    return ConstructedGroup(node_at("call", group.call, [*keywords, *settings], group.call.text))
