"""The matrices of GAP and Magma, as formulas of our own language.

An entry over a finite ring keeps its `Z(p)` or `One(n)` until the group is made of it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isqrt

from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax.foreign.values import ScriptList, Value, node_at, product_at
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory.primes import prime_factors

Evaluate = Callable[[Node], Value]

_EXACT_RINGS = {"Integers", "IntegerRing", "Rationals", "RationalField", "Cyclotomics"}
_RESIDUE_RINGS = {"ZmodnZ", "Integers", "IntegerRing", "ResidueClassRing"}
_FIELDS = {"GF", "FiniteField", "GaloisField", "ZmodpZ"}
RINGS = _EXACT_RINGS | _RESIDUE_RINGS | _FIELDS
GAP_BUILDERS = ("DiagonalMat", "IdentityMat", "PermutationMat", "TransposedMat")
_WRITTEN_OUT = "list"
"""Marks the brackets of a list, since a generator of a presented group is held as `[1]` too."""


def literal(value: Value, at: Node, scope: Scope, depth: int = 0) -> Node:
    """A number, a permutation, a matrix or a list of numbers, as one node."""
    scope.spend(1, at)
    if isinstance(value, ScriptList) and depth < 2:
        items = [literal(item, at, scope, depth + 1) for item in value.intact()]
        return node_at("brackets", at, items, _WRITTEN_OUT)
    if isinstance(value, Node) and not _holds(value, _is_word, scope):
        return value
    hint = "A subgroup of a presented group is not read."
    raise scope.error(f"{scope.quoted(at)} must be a permutation or a matrix", at, hint)


def is_matrix(items: ScriptList) -> bool:
    return bool(items) and all(
        isinstance(row, ScriptList) and not any(isinstance(entry, ScriptList) for entry in row)
        for row in items
    )


def holds_matrix(value: Value, scope: Scope) -> bool:
    """Whether it is a list, or a formula with a matrix in it."""
    return isinstance(value, ScriptList) or (
        isinstance(value, Node) and _holds(value, _makes_matrix, scope)
    )


def gap_matrix(call: Node, evaluate: Evaluate, scope: Scope) -> Node:
    """One of GAP_BUILDERS. Some take the ring of their entries last."""

    def read(node: Node) -> Node:
        return literal(evaluate(node), node, scope)

    match call.text, call.parts:
        case "DiagonalMat", [entries]:
            return node_at("call", call, [read(entries)], "diag")
        case "TransposedMat", [matrix]:
            return node_at("call", call, [read(matrix)], "transpose")
        case "IdentityMat", [size, *rings] if len(rings) < 2:
            factors = []
        case "PermutationMat", [moves, size, *rings] if len(rings) < 2:
            padded = product_at(call, [read(moves), node_at("tuple", call, [read(size)])])
            factors = [node_at("call", call, [padded], "permutation")]
        case _:
            raise scope.error(f"this use of `{call.text}` is not understood", call)
    ones = [one_of(ring, evaluate, scope) for ring in rings]
    return product_at(call, [node_at("call", call, [read(size)], "eye"), *factors, *ones])


def magma_matrix(call: Node, evaluate: Evaluate, scope: Scope) -> ScriptList:
    """`Matrix(R, 2, 2, entries)`. The ring and the sizes may be left out: the group has them."""
    entries = evaluate(call.parts[-1]) if call.parts else None
    if not isinstance(entries, ScriptList):
        raise scope.error("this use of `Matrix` is not understood", call)
    if len(call.parts) == 1 or call.parts[0].kind == "number":
        return ScriptList(entries)
    one = one_of(call.parts[0], evaluate, scope)
    return each_entry(
        entries, lambda x: product_at(call, [literal(x, call, scope), one]), call, scope
    )


def each_entry(
    items: ScriptList, change: Callable[[Value], Value], at: Node, scope: Scope, depth: int = 0
) -> ScriptList:
    """Of a vector, a matrix or a list of matrices."""
    scope.spend(4 * len(items), at)
    return ScriptList(
        each_entry(item, change, at, scope, depth + 1)
        if isinstance(item, ScriptList) and depth < 2
        else change(item)
        for item in items.intact()
    )


def one_of(ring: Node, evaluate: Evaluate, scope: Scope) -> Node:
    """The 1 of a ring, or of the ring of an element such as `Z(5)`."""
    if ring.text in _EXACT_RINGS and not ring.parts:
        return node_at("number", ring, text="1")
    if ring.kind == "call" and len(ring.parts) == 1 and ring.text in {*RINGS, "Z"}:
        size = literal(evaluate(ring.parts[0]), ring.parts[0], scope)
        if ring.text in _RESIDUE_RINGS or _is_prime(size, scope):
            return node_at("call", ring, [size], "One")
    raise _unknown_ring(ring, scope)


def over_one_ring(
    matrices: Sequence[Node], at: Node, scope: Scope
) -> tuple[list[Node], Node | None]:
    """The matrices with integers for the elements of their ring, and its size if it is finite."""
    rings: list[list[Node]] = [[] for _ in matrices]
    plain = [_with_integers(*pair, scope) for pair in zip(matrices, rings, strict=True)]
    sizes = {size for ring in rings for size in list(map(scope.integer, ring)) or [0]}
    if len(sizes) > 1:
        raise scope.error("these matrices are over different rings", at)
    return plain, next((ring[0] for ring in rings if ring), None)


def _with_integers(node: Node, rings: list[Node], scope: Scope) -> Node:
    """GAP's `Z(p)` is the least number whose powers give all of 1 to p - 1. Each ring is noted."""
    scope.spend(1, node)
    if node.kind == "power" and node.parts[0].text == "Z":
        root = scope.integer(_with_integers(node.parts[0], rings, scope))
        residue = pow(root, scope.integer(node.parts[1]), scope.integer(rings[-1]))
    elif node.kind != "call" or node.text not in ("Z", "One"):
        return replace(node, parts=tuple(_with_integers(x, rings, scope) for x in node.parts))
    elif node.text == "One":
        rings.append(node.parts[0])
        residue = 1
    elif _is_prime(node.parts[0], scope):
        from sympy import primitive_root  # Only scripts with such entries wait for it.

        rings.append(node.parts[0])
        residue = primitive_root(scope.integer(node.parts[0]))
    else:
        raise _unknown_ring(node, scope)
    return node_at("number", node, text=str(residue))


def _holds(node: Node, test: Callable[[Node], bool], scope: Scope) -> bool:
    scope.spend(1, node)
    inner = () if node.text == "permutation" else node.parts
    return test(node) or any(_holds(part, test, scope) for part in inner)


def _is_word(node: Node) -> bool:
    return node.kind == "text" or (node.kind == "brackets" and node.text != _WRITTEN_OUT)


def _makes_matrix(node: Node) -> bool:
    return node.kind in ("brackets", "call") and node.text in (_WRITTEN_OUT, "eye", "diag")


def _is_prime(size: Node, scope: Scope) -> bool:
    scope.spend(isqrt(abs(number := scope.integer(size))) // 16, size)
    return number in prime_factors(number)


def _unknown_ring(ring: Node, scope: Scope) -> AlgebraError:
    hint = (
        "Matrices are over the integers, the rationals, the integers mod n, or GF(p) for a prime."
    )
    return scope.error(f"the ring {scope.quoted(ring)} is not understood", ring, hint)
