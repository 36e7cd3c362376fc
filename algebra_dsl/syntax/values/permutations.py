"""Read permutations: cycles, their products, and lists of images."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from algebra_dsl.limits import MAX_DEGREE
from algebra_dsl.syntax.parse.nodes import Node

if TYPE_CHECKING:
    from algebra_dsl.syntax.values.scope import Scope, Value

_LONE_POINT = re.compile(r"\(\s*(\d{2,9})\s*\)")
_PERMUTATION_FORMS = (
    "A permutation is cycles, `(1, 2, 3)(4, 5)`, or all images, each once, `[2, 3, 1]`."
)


@dataclass(frozen=True)
class WrittenPermutation:
    """A permutation in the user's own numbering of the points."""

    images: dict[int, int]
    listed: bool = False
    """Whether it is a list of images, whose least entry tells where the numbering starts."""


def looks_like_permutation(node: Node, scope: Scope) -> bool:
    if node.kind == "brackets":
        return not node.parts or node.parts[0].kind != "brackets"
    if node.kind in ("name", "subscripted") and scope.is_number(node):
        value = scope.value(node)
        return isinstance(value, tuple) and not any(isinstance(row, tuple) for row in value)
    if node.kind == "infix" and node.symbols[0].text == "*":
        return not any(part.kind in ("brackets", "number") for part in node.parts) and all(
            looks_like_permutation(part, scope) for part in node.parts
        )
    is_point = node.enclosed and node.kind in ("number", "range")
    return node.kind in ("cycles", "tuple") or is_point or node.text == "permutation"


def _is_named(node: Node) -> bool:
    return node.kind in ("name", "subscripted") and not node.enclosed


def read_permutation(node: Node, scope: Scope) -> WrittenPermutation:
    if node.kind == "call" and node.text == "permutation":
        as_list = replace(node, kind="brackets", text="")
        return read_permutation(node.parts[0] if len(node.parts) == 1 else as_list, scope)
    if node.kind == "infix" and all(symbol.text == "*" for symbol in node.symbols):
        product: dict[int, int] = {}
        for then in (read_permutation(part, scope).images for part in node.parts):
            scope.spend(len(product) // 8, node)
            product = then | {point: then.get(to, to) for point, to in product.items()}
        return WrittenPermutation(product)
    if node.kind == "brackets" or (_is_named(node) and scope.is_number(node)):
        return _image_list(node, scope)
    images: dict[int, int] = {}
    for cycle in node.parts if node.kind == "cycles" else [node]:
        if cycle.kind != "tuple" and not cycle.enclosed:
            message = f"{scope.quoted(cycle)} is not a permutation"
            raise scope.error(message, cycle, _PERMUTATION_FORMS)
        points: dict[int, None] = {}
        for entry in cycle.parts if cycle.kind == "tuple" else [cycle]:
            for value in scope.members(entry):
                if (point := _point(value, entry, scope)) in points:
                    hint = "A cycle names each point once: `(1, 2, 3)` takes 3 back to 1."
                    raise scope.error(f"the cycle repeats the point {point}", entry, hint)
                if point in images:
                    hint = "Cycles side by side are disjoint. To multiply, write `(1, 2)*(2, 3)`."
                    raise scope.error(f"an earlier cycle repeats the point {point}", entry, hint)
                points[point] = None
        listed = list(points)
        images.update(zip(listed, listed[1:] + listed[:1], strict=True))
    return WrittenPermutation(images)


def _image_list(node: Node, scope: Scope) -> WrittenPermutation:
    values = scope.members(node)
    places = node.parts if node.kind == "brackets" else [node] * len(values)
    first = 0 if 0 in values else 1
    seen: set[int] = set()
    for value, place in zip(values, places, strict=True):
        if (point := _point(value, place, scope)) in seen or point >= first + len(values):
            fault = "repeats" if point in seen else f"has {len(values)} entries, so it can't hold"
            message = f"the list of images {fault} the point {point}"
            raise scope.error(message, place, _PERMUTATION_FORMS)
        seen.add(point)
    return WrittenPermutation(dict(enumerate(values, first)), listed=True)  # type: ignore[arg-type]


def _point(value: Value, node: Node, scope: Scope) -> int:
    scope.spend(1, node)
    if not isinstance(value, int) or value < 0:
        message = f"{scope.quoted(node)} is not a point: points are whole numbers from 1, or from 0"
        raise scope.error(message, node, _PERMUTATION_FORMS)
    if value > MAX_DEGREE:
        message = f"the point {value:,} is past the limit of {MAX_DEGREE:,} points"
        raise scope.error(message, node, "The points of a cycle have commas between them.")
    return value


def numbered(
    written: Sequence[tuple[WrittenPermutation, Node]], scope: Scope, most: int = MAX_DEGREE
) -> list[tuple[int, ...]]:
    """The images of the points from 0 on. All were counted from 0 if the point 0 occurs in any."""
    zero = next((node for each, node in written if 0 in each.images), None)
    first, found = int(zero is None), []
    for each, node in written:
        _require_commas(each, node, scope)
        degree = max(each.images, default=0) + 1 - first
        if zero and each.listed and each.images and 0 not in each.images:
            message = f"this counts its points from 1, but {scope.quoted(zero)} counts from 0"
            raise scope.error(message, node, "Count them the same way in both.")
        if degree > most:
            raise scope.error(f"this permutation needs {degree:,} points, not {most:,}", node)
        scope.spend(degree // 8, node)
        points = range(first, first + degree)
        found.append(tuple(each.images.get(point, point) - first for point in points))
    return found


def _require_commas(written: WrittenPermutation, node: Node, scope: Scope) -> None:
    """Textbooks write `(123)` for `(1, 2, 3)`. As the one point 123 it would move nothing."""
    if written.listed or 0 in written.images or any(x != y for x, y in written.images.items()):
        return
    for digits in _LONE_POINT.findall(node.span(scope.source).text):
        if len(set(digits)) == len(digits) and int(digits) > len(written.images):
            message = f"`({digits})` is the one point {int(digits)}, so this moves nothing"
            hint = f"Put commas between the points: `({', '.join(digits)})`. The identity is `()`."
            raise scope.error(message, node, hint)


def on_points(images: tuple[int, ...], degree: int) -> tuple[int, ...]:
    return (*images, *range(len(images), degree))
