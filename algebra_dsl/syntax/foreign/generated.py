"""Groups that a script gives by permutations or matrices, in the terms of our own language."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isqrt

from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax.foreign.values import ConstructedGroup, ScriptList, Value, node_at
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.parse.parser import language_parser, run_parser
from algebra_dsl.syntax.parse.spelling import default_names
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory.primes import prime_factors

Evaluate = Callable[[Node], Value]

_SETTINGS = {"mod", "degree", "discrete"}
_EXACT_RINGS = {"Integers", "IntegerRing", "Rationals", "RationalField"}
_RESIDUE_RINGS = {"ZmodnZ", "Integers", "IntegerRing", "ResidueClassRing"}
_FIELDS = {"GF", "FiniteField", "GaloisField", "ZmodpZ", "Z"}
_SYMMETRIC = {"Sym", "SymmetricGroup", "Alt", "AlternatingGroup"}
_LINEAR = {"GL", "SL", "GeneralLinearGroup", "SpecialLinearGroup"}
SURROUNDINGS = (_EXACT_RINGS | _RESIDUE_RINGS | _FIELDS | _SYMMETRIC | _LINEAR) - {"Z"}
"""Calls whose results are not read themselves, but say where a group's generators lie."""


def from_call(call: Node, evaluate: Evaluate, scope: Scope) -> ConstructedGroup:
    """GAP's `Group(a, b)` or `Group([a, b])`, and Sage's `PermutationGroup([a, b])`."""
    nodes, values = call.parts, [evaluate(part) for part in call.parts]
    in_sage = call.text == "PermutationGroup"
    if (
        len(values) == 1
        and isinstance(values[0], ScriptList)
        and (in_sage or not _is_matrix(values[0]))
    ):
        nodes = nodes[0].parts if nodes[0].kind == "brackets" else nodes * len(values[0])
        values = [_with_modulus(value, values[0].modulus) for value in values[0]]
    if in_sage or not any(isinstance(value, ScriptList) for value in values):
        entries = [_permutation(*pair, scope) for pair in zip(values, nodes, strict=True)]
        return _built("permutations", call, nodes, entries, {})
    moduli = [value.modulus if isinstance(value, ScriptList) else None for value in values]
    entries = [literal(*pair, scope) for pair in zip(values, nodes, strict=True)]
    for at, entry in enumerate(entries):
        fields: list[Node] = []
        entries[at] = _with_primitive_roots(entry, fields, scope)
        if fields:
            _require_one_ring([*fields, moduli[at] or fields[0]], call, scope)
            moduli[at] = fields[0]
    _require_one_ring(moduli, call, scope)
    return _built("matrices", call, nodes, entries, {"mod": moduli[0]})


def _require_one_ring(moduli: Sequence[Node | None], at: Node, scope: Scope) -> None:
    if len({modulus and scope.integer(modulus) for modulus in moduli}) > 1:
        raise scope.error("these matrices are over different rings", at)


def _with_primitive_roots(node: Node, fields: list[Node], scope: Scope) -> Node:
    """GAP's `Z(p)` is the least number whose powers give all of 1 to p - 1. Each p is noted."""
    if node.kind == "power" and node.parts[0].text == "Z":
        root = scope.integer(_with_primitive_roots(node.parts[0], fields, scope))
        residue = pow(root, scope.integer(node.parts[1]), scope.integer(fields[-1]))
        return node_at("number", node, text=str(residue))
    if node.kind != "call" or node.text != "Z":
        parts = (_with_primitive_roots(part, fields, scope) for part in node.parts)
        return replace(node, parts=tuple(parts))
    fields.append(node.parts[0])
    if not _is_prime(prime := scope.integer(node.parts[0]), node, scope):
        raise _unknown_ring(node, scope)
    from sympy import primitive_root  # Only scripts with finite fields wait for it.

    return node_at("number", node, text=str(primitive_root(prime)))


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
    values, modulus = list(map(evaluate, nodes)), _modulus(ring, evaluate, scope)
    own = [value.modulus for value in values if isinstance(value, ScriptList) and value.modulus]
    _require_one_ring([modulus, *own], node, scope)
    entries = [_square(literal(*pair, scope), width) for pair in zip(values, nodes, strict=True)]
    return _built("matrices", node, nodes, entries, {"mod": modulus})


def magma_matrix(call: Node, evaluate: Evaluate, scope: Scope) -> ScriptList:
    """`Matrix(R, 2, 2, entries)`. The ring and the sizes may be left out: the group has them."""
    entries = evaluate(call.parts[-1]) if call.parts else None
    if not isinstance(entries, ScriptList):
        raise scope.error("this use of `Matrix` is not understood", call)
    matrix, ring = ScriptList(entries), call.parts[0]
    if len(call.parts) > 1 and ring.kind != "number":
        matrix.modulus = _modulus(ring, evaluate, scope)
    return matrix


def python_permutation(call: Node, evaluate: Evaluate, scope: Scope) -> Node:
    """sympy's or Sage's `Permutation`: of images, of a list of cycles, or of one cycle's points."""
    values = [evaluate(part) for part in call.parts]
    if call.text == "Permutation()":  # A lone point, as in `Permutation(3)(0, 1)`, gives the size.
        pairs = zip(values, call.parts, strict=True)
        cycles = [_permutation(*pair, scope) for pair in pairs if isinstance(pair[0], ScriptList)]
        return node_at("cycles", call, cycles)
    if len(values) == 1 and (isinstance(values[0], ScriptList) or call.parts[0].kind == "text"):
        written = _permutation(values[0], call, scope)
        is_list = written.kind == "brackets"
        return node_at("call", call, [written], "permutation") if is_list else written
    points = [literal(value, call, scope) for value in values]
    return node_at("tuple", call, points if len(points) > 1 else [])


def over_ring(matrix: ScriptList, unit: Node, evaluate: Evaluate, scope: Scope) -> ScriptList:
    """GAP's `matrix * One(GF(p))` and `matrix * Z(p)^0`."""
    match unit:
        case Node(kind="call", text="One", parts=[ring]):
            pass
        case Node(kind="power", parts=[Node(text="Z") as ring, Node(kind="number", text="0")]):
            pass
        case _:
            hint = "For a matrix mod p, write its integers and multiply by `One(GF(p))`."
            raise scope.error(f"a matrix times {scope.quoted(unit)} is not understood", unit, hint)
    reduced = ScriptList(matrix)
    reduced.modulus = _modulus(ring, evaluate, scope)
    return reduced


def _modulus(ring: Node, evaluate: Evaluate, scope: Scope) -> Node | None:
    if ring.text in _EXACT_RINGS and not ring.parts:
        return None
    if ring.kind == "call" and len(ring.parts) == 1 and ring.text in _RESIDUE_RINGS | _FIELDS:
        size = literal(evaluate(ring.parts[0]), ring.parts[0], scope)
        if ring.text in _RESIDUE_RINGS or _is_prime(scope.integer(size), ring, scope):
            return size
    raise _unknown_ring(ring, scope)


def _unknown_ring(ring: Node, scope: Scope) -> AlgebraError:
    hint = (
        "Matrices are over the integers, the rationals, the integers mod n, or GF(p) for a prime."
    )
    return scope.error(f"the ring {scope.quoted(ring)} is not understood", ring, hint)


def _is_prime(number: int, at: Node, scope: Scope) -> bool:
    scope.spend(isqrt(abs(number)) // 16, at)
    return number in prime_factors(number)


def _is_matrix(items: ScriptList) -> bool:
    return bool(items) and all(
        isinstance(row, ScriptList) and not any(isinstance(entry, ScriptList) for entry in row)
        for row in items
    )


def _with_modulus(value: Value, modulus: Node | None) -> Value:
    if modulus and isinstance(value, ScriptList):
        value = ScriptList(value.intact())
        value.modulus = modulus
    return value


def literal(value: Value, at: Node, scope: Scope, depth: int = 0) -> Node:
    scope.spend(1, at)
    if isinstance(value, ScriptList) and depth < 2:
        return node_at("brackets", at, [literal(x, at, scope, depth + 1) for x in value.intact()])
    if isinstance(value, Node) and value.kind != "text":
        return _formula(value, at, scope)
    raise _not_a_value(at, scope)


def _formula(node: Node, at: Node, scope: Scope) -> Node:
    """With two operands to each `infix`, as the values of our own language have."""
    scope.spend(1, node)
    if node.kind == "brackets":  # A generator is held as `[1]`, which is no list of images.
        raise _not_a_value(at, scope)
    if node.text == "permutation":
        return node
    parts = [_formula(part, at, scope) for part in node.parts]
    if node.kind != "infix":
        return replace(node, parts=tuple(parts))
    total = parts[0]
    for symbol, part in zip(node.symbols, parts[1:], strict=True):
        total = replace(node, parts=(total, part), symbols=(symbol,))
    return total


def _not_a_value(at: Node, scope: Scope) -> AlgebraError:
    hint = "A subgroup of a presented group is not read."
    return scope.error(f"{scope.quoted(at)} must be a permutation or a matrix", at, hint)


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
    if len(names) != len(entries) or _SETTINGS.intersection(names):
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
    settings = [entry for entry in entries if entry.parts[0].text in _SETTINGS]
    if len(names) + len(settings) != len(entries):
        return None
    pairs = zip(names, entries, strict=False)
    keywords = [node_at("keyword", entry, [name, entry.parts[1]]) for name, entry in pairs]
    return ConstructedGroup(node_at("call", group.call, [*keywords, *settings], group.call.text))
