"""Read permutations, matrices and their exact entries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from math import prod

import numpy as np

from algebra_dsl.concrete.groups import inverse_matrix
from algebra_dsl.errors import suggest
from algebra_dsl.limits import MAX_DEGREE, MAX_EXACT_SIZE
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.values.scope import FUNCTIONS, Scope, Value
from algebra_dsl.theory import numbers
from algebra_dsl.theory.numbers import IMAGINARY, InexactError, Irrational, Number
from algebra_dsl.theory.realisations import Matrix

_CONSTANTS = {"pi": numbers.PI, "π": numbers.PI, "I": IMAGINARY}
_FUNCTIONS: dict[str, Callable[[Number], Number]] = {
    "sqrt": numbers.sqrt,
    "Sqrt": numbers.sqrt,
    "cos": numbers.cos,
    "sin": numbers.sin,
    "cosh": lambda x: numbers.cos(IMAGINARY * x),
    "sinh": lambda x: numbers.sin(IMAGINARY * x) * -IMAGINARY,
    "exp": numbers.exp,
    "E": lambda n: numbers.exp(2 * numbers.PI * IMAGINARY * numbers.reciprocal(n)),
}
_BUILDERS = {"eye": "eye(n)", "unit": "unit(n, i, j)", "diag": "diag(a, b, ...)"}
_LARGEST_POWER = 1_000
_EXACT_FORMS = "Entries are exact: `-1`, `2/3`, `sqrt(3)/2`, `cos(2*pi/5)`, `exp(2*pi*I/3)`."
_PERMUTATION_FORMS = "A permutation is cycles, `(1, 2, 3)(4, 5)`, or all the images, `[2, 3, 1]`."


@dataclass(frozen=True)
class Written:
    """A permutation in the user's own numbering of the points."""

    images: dict[int, int]
    listed: bool = False
    """Whether it is a list of images, whose least entry tells where the numbering starts."""


def looks_like_permutation(node: Node, scope: Scope) -> bool:
    if node.kind == "brackets":
        return not node.parts or node.parts[0].kind != "brackets"
    if node.kind in ("name", "subscripted") and node.text in scope.values:
        value = scope.value(node)
        return isinstance(value, tuple) and not any(isinstance(row, tuple) for row in value)
    if node.kind == "infix" and node.parts[0].kind in ("cycles", "tuple"):
        return True
    is_point = node.enclosed and node.kind in ("number", "range")
    return node.kind in ("cycles", "tuple") or is_point or node.text == "permutation"


def read_permutation(node: Node, scope: Scope) -> Written:
    if node.kind == "call" and node.text == "permutation" and len(node.parts) == 1:
        return read_permutation(node.parts[0], scope)
    if node.kind == "infix" and node.symbols[0].text == "*":
        first, second = (read_permutation(part, scope).images for part in node.parts)
        return Written(second | {point: second.get(to, to) for point, to in first.items()})
    if node.kind == "brackets" or (node.text in scope.values and not node.enclosed):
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
    return Written(images)


def _image_list(node: Node, scope: Scope) -> Written:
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
    return Written(dict(enumerate(values, first)), listed=True)  # type: ignore[arg-type]


def _point(value: Value, node: Node, scope: Scope) -> int:
    scope.spend(1, node)
    if not isinstance(value, int) or value < 0:
        message = f"{scope.quoted(node)} is not a point: points are whole numbers from 1, or from 0"
        raise scope.error(message, node, _PERMUTATION_FORMS)
    if value > MAX_DEGREE:
        raise scope.error(f"the point {value:,} is past the limit of {MAX_DEGREE:,} points", node)
    return value


def read_matrix(node: Node, scope: Scope) -> Matrix:
    value = _evaluated(node, scope)
    if not isinstance(value, np.ndarray):
        hint = "A matrix is a list of rows, such as `[[0, -1], [1, 0]]` or `[[2]]`."
        raise scope.error(f"{scope.quoted(node)} is not a matrix", node, hint)
    scope.spend(value.size // 2, node)
    return tuple(tuple(_checked(entry, node, scope) for entry in row) for row in value.tolist())


def _checked(entry: Number, node: Node, scope: Scope) -> Number:
    if not isinstance(entry, Irrational):
        return scope.bounded(entry, node) if entry else 0
    if any(unit.pis for unit, _ in entry.terms):
        raise scope.error("`pi` can stand only in an angle, as in `cos(pi/3)`", node, _EXACT_FORMS)
    return entry


def _evaluated(node: Node, scope: Scope) -> Number | np.ndarray:
    scope.spend(1, node)
    try:
        match node.kind:
            case "brackets":
                return _rows(node, scope)
            case "name" if node.text not in scope.values:
                if node.text not in _CONSTANTS:
                    raise scope.error(f"`{node.text}` has no value here", node, _EXACT_FORMS)
                return _CONSTANTS[node.text]
            case "name" | "subscripted" if isinstance(value := scope.value(node), tuple):
                return _parameter(value, node, scope)
            case "call" if node.text not in FUNCTIONS:
                return _called(node, scope)
            case "prefix":
                return _evaluated(node.parts[0], scope) * int(f"{node.symbols[0].text}1")
            case "infix" if node.symbols[0].text not in ("//", "%"):
                return _combined(node, scope)
            case "power" if not scope.is_number(node):
                return _raised(node, scope)
    except InexactError as error:
        raise scope.error(str(error), node, _EXACT_FORMS) from None
    except ZeroDivisionError:
        raise scope.error("division by zero", node) from None
    return scope.rational(node)


def _number(node: Node, scope: Scope) -> Number:
    value = _evaluated(node, scope)
    if isinstance(value, np.ndarray):
        raise scope.error("expected a number, not a matrix", node)
    if isinstance(value, Irrational):
        scope.spend(10 * len(value.short), node)
    return value


def _size(size: int, node: Node, scope: Scope) -> int:
    if not 1 <= size <= MAX_EXACT_SIZE:
        raise scope.error(f"a matrix has from 1 to {MAX_EXACT_SIZE} rows, not {size:,}", node)
    scope.spend(size * size // 8, node)
    return size


def _rows(node: Node, scope: Scope) -> np.ndarray:
    for row in node.parts:
        if row.kind != "brackets":
            hint = "A matrix is a list of rows, such as `[[0, -1], [1, 0]]`."
            raise scope.error(f"{scope.quoted(row)} is not a row", row, hint)
    size = _size(len(node.parts), node, scope)
    lengths = [len(row.parts) for row in node.parts]
    if len(set(lengths)) == 1 and lengths[0] != size:
        raise scope.error(f"this matrix is {size} x {lengths[0]}, and it must be square", node)
    for row, length in zip(node.parts, lengths, strict=True):
        if length != size:
            message = f"the rows differ in length: this one has {length}, not {size} entries"
            raise scope.error(message, row, "A matrix is square.")
    return np.array([[_number(each, scope) for each in row.parts] for row in node.parts], object)


def _parameter(rows: tuple[Value, ...], node: Node, scope: Scope) -> np.ndarray:
    size = _size(len(rows), node, scope)
    for row in rows:
        if (
            not isinstance(row, tuple)
            or [isinstance(x, int | Fraction) for x in row] != [True] * size
        ):
            raise scope.error(f"{scope.quoted(node)} is not a square matrix of numbers", node)
    return np.array(rows, dtype=object)


def _called(node: Node, scope: Scope) -> Number | np.ndarray:
    name, parts = node.text, node.parts
    if name not in (*_FUNCTIONS, *_BUILDERS):
        hint = suggest(name, [*_FUNCTIONS, *_BUILDERS])
        if name in ("Z", "One"):
            hint = (
                "This looks like GAP: read it with `--from gap`. Or write `matrices(mod=p, ...)`."
            )
        raise scope.error(f"there is no function `{name}` for entries", node, hint)
    if name == "diag":
        entries = parts[0].parts if len(parts) == 1 and parts[0].kind == "brackets" else parts
        _size(len(entries), node, scope)
        return np.diag(np.array([_number(entry, scope) for entry in entries], dtype=object))
    if len(parts) != (3 if name == "unit" else 1):
        hint = f"Write `{_BUILDERS.get(name, f'{name}(x)')}`."
        raise scope.error(f"`{name}` can't take {len(parts)} arguments", node, hint)
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](_number(parts[0], scope))
    size, *place = map(scope.integer, parts)
    identity = np.eye(_size(size, node, scope), dtype=int)
    for index, part in zip(place, parts[1:], strict=True):
        if not 1 <= index <= size:
            raise scope.error(f"index {index} is outside 1..{size}", part)
    return (np.outer(*identity[np.array(place) - 1]) if place else identity).astype(object)


def _combined(node: Node, scope: Scope) -> Number | np.ndarray:
    symbol = node.symbols[0].text
    left = np.asarray(_evaluated(node.parts[0], scope), dtype=object)
    if symbol == "/":
        return left * np.asarray(numbers.reciprocal(_number(node.parts[1], scope)), dtype=object)
    right = np.asarray(_evaluated(node.parts[1], scope), dtype=object)
    shapes = left.shape, right.shape
    if (symbol in "+-@" or all(shapes)) and shapes[0] != shapes[1]:
        hint = "The identity matrix is `eye(n)`."
        raise scope.error(f"the two sides of `{symbol}` differ in size", node, hint)
    scope.spend(prod(shapes[0] + shapes[1][:1]) // 8, node)
    if symbol in "+-":
        return left + right if symbol == "+" else left - right
    return left @ right if all(shapes) else left * right


def _raised(node: Node, scope: Scope) -> Number | np.ndarray:
    if node.parts[0].kind == "power" and not node.parts[0].enclosed:
        raise scope.ambiguous_power(node)
    base, exponent = _evaluated(node.parts[0], scope), scope.integer(node.parts[1])
    if abs(exponent) > _LARGEST_POWER:
        raise scope.error(f"this exponent is past the limit of {_LARGEST_POWER:,}", node.parts[1])
    matrix = base if isinstance(base, np.ndarray) else np.array([[base]], dtype=object)
    if exponent < 0:
        matrix = np.array(inverse_matrix(matrix.tolist()), dtype=object)
    power = np.eye(len(matrix), dtype=int).astype(object)
    for _ in range(abs(exponent)):
        power = power @ matrix
        terms = [term for entry in power.flat for term in numbers.terms_of(entry, short=True)]
        scope.spend(10 * len(matrix) * len(terms), node)
        for _, scale in terms:
            scope.bounded(scale, node)
    return power if isinstance(base, np.ndarray) else power[0, 0]
