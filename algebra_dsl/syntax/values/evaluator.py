"""The value of a syntax tree: a number, a list or a matrix, in the numbers of its scope.

Parameters, indices, the entries of a group's matrices and the arguments of a model all come here.
A list is a tuple, and a matrix is a tuple of rows.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

from algebra_dsl.errors import suggest
from algebra_dsl.limits import MAX_DIGITS
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.values.permutations import numbered, read_permutation
from algebra_dsl.syntax.values.symmetry_operations import operation_matrix
from algebra_dsl.syntax.values.systems import ELEMENTARY_FUNCTIONS, TooManyDigits, WrittenDecimal
from algebra_dsl.theory.arithmetic import power_by_squaring
from algebra_dsl.theory.numbers import InexactError, Irrational, terms_of
from algebra_dsl.theory.theory import Theory

if TYPE_CHECKING:
    from algebra_dsl.syntax.values.scope import Scope

INFINITY_NAMES = ("inf", "∞")
CONSTANT_NAMES = ("pi", "π", "I")
INDEX_FUNCTIONS = ("len", "min", "max", "abs")
"""Those that give fractions, and so may stand in an index or an exponent."""
_MATRIX_FUNCTIONS = ("eye", "unit", "diag", "transpose", "permutation")
FUNCTIONS = (*INDEX_FUNCTIONS, *ELEMENTARY_FUNCTIONS, "Sqrt", "E", *_MATRIX_FUNCTIONS)
EXACT_FORMS = "Entries are exact: `-1`, `2/3`, `sqrt(3)/2`, `cos(2*pi/5)`, `exp(2*pi*I/3)`."

_RING = {"+": operator.add, "-": operator.sub} | dict.fromkeys("*·×", operator.mul)
_WHOLE_DIVISION = {"//": operator.floordiv, "%": operator.mod}
_A_MATRIX = "A matrix is a list of rows, such as `[[0, -1], [1, 0]]` or `[[2]]`."

Rows = tuple[tuple[Any, ...], ...]


def evaluate(node: Node, scope: Scope) -> Any:
    scope.spend(1, node)
    try:
        match node.kind:
            case "name":
                return _with_decimals(_named(node, scope), scope)
            case "number":
                is_whole = node.text.isdigit() and len(node.text) <= MAX_DIGITS
                number = int(node.text) if is_whole else scope.numbers.decimal(node.text)
                return _with_decimals(number, scope)
            case "infix" | "juxtaposition":
                total = _operand(node.parts[0], scope)
                for place, part in enumerate(node.parts[1:]):
                    symbol = node.symbols[place].text if node.symbols else "*"
                    total = _combined(symbol, total, _operand(part, scope), node, scope)
                return total
            case "subscripted":
                return _with_decimals(_entry(node, scope), scope)
            case "brackets":
                return tuple(evaluate(part, scope) for part in node.parts)
            case "prefix":
                return _signed(node, scope)
            case "power":
                return _raised(node, scope)
            case "call":
                return _called(node, scope)
            case "text":
                return operation_matrix(node, scope)
    except InexactError as error:
        raise scope.error(str(error), node, EXACT_FORMS) from None
    except TooManyDigits:
        raise scope.too_long(node) from None
    except ZeroDivisionError:
        raise scope.error("division by zero: this is not a finite number", node) from None
    except OverflowError:
        raise scope.error("this is not a finite number", node) from None
    raise scope.error(f"{scope.quoted(node)} is not a number", node)


def indices_of(subscripted: Node) -> Iterable[Node]:
    """`m[i][j]` and `m[i, j]` have the same indices."""
    return (index for group in subscripted.parts for index in group.parts)


def square_matrix(value: Any, node: Node, scope: Scope) -> Rows:
    """`value`, which is that of `node`, if it is a square matrix of numbers."""
    if not isinstance(value, tuple):
        raise scope.error(f"{scope.quoted(node)} is not a matrix", node, _A_MATRIX)
    places = node.parts if node.kind == "brackets" else [node] * len(value)
    for row, place in zip(value, places, strict=True):
        if not isinstance(row, tuple):
            fault = "is not a square matrix of numbers" if place is node else "is not a row"
            raise scope.error(f"{scope.quoted(place)} {fault}", place, _A_MATRIX)
    size = _size(len(value), node, scope)
    if len(set(map(len, value))) == 1 and len(value[0]) != size:
        raise scope.error(f"this matrix is {size} x {len(value[0])}, and it must be square", node)
    for row, place in zip(value, places, strict=True):
        if len(row) != size:
            message = f"the rows differ in length: this one has {len(row)}, not {size} entries"
            raise scope.error(message, place, "A matrix is square.")
        for entry in row:
            _number(entry, place, scope)
    return value


def _named(node: Node, scope: Scope) -> Any:
    name = node.text
    if name in scope.values:
        return scope.values[name]
    if name in INFINITY_NAMES:
        return math.inf
    if name in CONSTANT_NAMES:
        return scope.numbers.imaginary if name == "I" else scope.numbers.pi
    hint = f"Write `let {name} = ...`, make it a parameter, or add `for {name} in 1..3`."
    if scope.values:
        hint = f"{suggest(name, scope.values)} Or add `for {name} in 1..3`."
    raise scope.error(f"`{name}` has no value here", node, hint)


def _with_decimals(value: Any, scope: Scope) -> Any:
    """With what the scope reads in place of each written decimal."""
    if scope.read_decimal is None:
        return value
    if isinstance(value, tuple):
        return tuple(_with_decimals(each, scope) for each in value)
    if isinstance(value, WrittenDecimal):
        return scope.read_decimal(abs(value)) * (1 if value > 0 else -1)
    return value


def _entry(node: Node, scope: Scope) -> Any:
    value = evaluate(node.symbols[0], scope) if node.symbols else _named(node, scope)
    for index in indices_of(node):
        place = scope.integer(index)
        if not isinstance(value, tuple):
            message = f"{scope.quoted(node)} needs a list, but finds {shown(value)}"
            raise scope.error(message, node, f"A list is `[1, 2]`. {_A_MATRIX}")
        if not 1 <= place <= len(value):
            raise scope.error(f"index {place} is outside 1..{len(value)}", index)
        value = value[place - 1]
    return value


def _operand(node: Node, scope: Scope) -> Any:
    """A finite number, or a square matrix."""
    value = evaluate(node, scope)
    if isinstance(value, tuple):
        return square_matrix(value, node, scope)
    return value if isinstance(value, int) else _number(value, node, scope)


def _number(value: Any, node: Node, scope: Scope) -> Any:
    if isinstance(value, tuple | Theory) or value is math.inf:
        raise scope.not_a("finite number", node, value)
    if isinstance(value, Irrational):
        scope.spend(10 * len(value.short), node)
    return value


def _signed(node: Node, scope: Scope) -> Any:
    symbol, value = node.symbols[0].text, _operand(node.parts[0], scope)
    if symbol not in ("+", "-"):
        raise scope.error(f"`{symbol}` means nothing before a number", node)
    signed = value if symbol == "+" else _combined("*", -1, value, node, scope)
    return WrittenDecimal(signed) if isinstance(value, WrittenDecimal) else signed


def _combined(symbol: str, left: Any, right: Any, node: Node, scope: Scope) -> Any:
    numbers = scope.numbers
    if isinstance(left, tuple) or isinstance(right, tuple):
        return _combined_matrices(symbol, left, right, node, scope)
    if symbol in _RING:
        return numbers.bounded(_RING[symbol](left, right))
    if symbol == "/":
        return numbers.bounded(numbers.quotient(left, right))
    if symbol in _WHOLE_DIVISION and all(isinstance(x, int | Fraction) for x in (left, right)):
        return numbers.bounded(_WHOLE_DIVISION[symbol](left, right))
    raise scope.error(f"`{symbol}` means nothing for these numbers", node, "Use + - * / // % or ^.")


def _combined_matrices(symbol: str, left: Any, right: Any, node: Node, scope: Scope) -> Rows:
    def combined(one: Any, other: Any) -> Any:
        return _combined(symbol, one, other, node, scope)

    sizes = [len(side) if isinstance(side, tuple) else 0 for side in (left, right)]
    multiplies = _RING.get(symbol) is operator.mul
    scope.spend(max(sizes) ** 2 // 8, node)
    if not sizes[1] and (multiplies or symbol == "/"):
        return tuple(tuple(combined(entry, right) for entry in row) for row in left)
    if not sizes[0] and multiplies:
        return tuple(tuple(combined(left, entry) for entry in row) for row in right)
    if symbol not in (*_RING, "@"):
        raise scope.error(f"`{symbol}` means nothing for these", node, "An inverse is `m^-1`.")
    if sizes[0] != sizes[1]:
        hint = "The identity matrix is `eye(n)`."
        raise scope.error(f"the two sides of `{symbol}` differ in size", node, hint)
    if symbol in "+-":
        return tuple(tuple(map(combined, *rows)) for rows in zip(left, right, strict=True))
    return _product(left, right, node, scope)


def _product(left: Rows, right: Rows, node: Node, scope: Scope) -> Rows:
    terms = sum(len(terms_of(entry, short=True)) for row in left for entry in row)
    scope.spend(len(left) ** 3 // 8 + len(left) * terms, node)
    columns, bounded = list(zip(*right, strict=True)), scope.numbers.bounded
    return tuple(
        tuple(bounded(sum(map(operator.mul, row, column))) for column in columns) for row in left
    )


def _raised(node: Node, scope: Scope) -> Any:
    if node.parts[0].kind == "power" and not node.parts[0].enclosed:
        raise scope.ambiguous_power(node)
    numbers, base, above = scope.numbers, _operand(node.parts[0], scope), node.parts[1]
    if not isinstance(base, tuple):
        return numbers.bounded(numbers.power(base, _number(evaluate(above, scope), above, scope)))
    if abs(exponent := scope.integer(above)) > numbers.largest_exponent:
        raise scope.error(f"this exponent is past the limit of {numbers.largest_exponent:,}", above)
    if exponent < 0:
        scope.spend(len(base) ** 4 // 100, node)
        base = tuple(tuple(map(numbers.bounded, row)) for row in numbers.inverse(base))
    times = partial(_product, node=node, scope=scope)
    return power_by_squaring(base, abs(exponent), _diagonal([1] * len(base)), times)


def _called(node: Node, scope: Scope) -> Any:
    numbers = scope.numbers
    match node.text, node.parts:
        case "min" | "max" as name, [_, *_] as parts:
            reals = [_real(part, scope) for part in parts]
            return (min if name == "min" else max)(reals, key=operator.itemgetter(1))[0]
        case "abs", [part]:
            number, size = _real(part, scope)
            return number * (-1 if size < 0 else 1)
        case "len", [part]:
            if not isinstance(value := evaluate(part, scope), tuple):
                raise scope.not_a("list such as `[1, 2]` or `[[1, 3], [3, 1]]`", part, value)
            return len(value)
        case "E", [part]:  # GAP's root of unity.
            turn = numbers.quotient(2 * numbers.pi * numbers.imaginary, scope.integer(part))
            return numbers.function("exp", turn)
        case name, [part] if name in (*ELEMENTARY_FUNCTIONS, "Sqrt"):
            return numbers.function(name.lower(), _number(evaluate(part, scope), part, scope))
        case "eye", [part]:
            return _diagonal([1] * _size(scope.integer(part), node, scope))
        case "unit", [size, row, column]:
            return _unit(_size(scope.integer(size), node, scope), row, column, scope)
        case "diag", parts:
            entries = _listed(parts, scope)
            _size(len(entries), node, scope)
            return _diagonal([_number(entry, node, scope) for entry in entries])
        case "transpose", [part]:
            return tuple(zip(*square_matrix(evaluate(part, scope), part, scope), strict=True))
        case "permutation", [_, *_]:
            [images] = numbered([(read_permutation(node, scope), node)], scope)
            identity = _diagonal([1] * _size(len(images), node, scope))
            return tuple(identity[image] for image in images)
    if node.text in FUNCTIONS:
        raise scope.error(f"`{node.text}` can't take {len(node.parts)} arguments", node)
    hint = suggest(node.text, reversed(FUNCTIONS))
    if node.text in ("Z", "One") or node.text.endswith("Mat"):
        hint = "This looks like GAP: read it with `--from gap`. Or write `matrices(mod=p, ...)`."
    raise scope.error(f"there is no function `{node.text}` for entries", node, hint)


def _real(node: Node, scope: Scope) -> tuple[Any, Any]:
    """A real number, and a fraction or a float to compare it by."""
    number = _number(evaluate(node, scope), node, scope)
    if isinstance(number, int | Fraction):
        return number, number
    if getattr(number, "free_symbols", None) or abs(complex(number).imag) > 1e-12:
        raise scope.not_a("fixed real number", node, number)
    return number, complex(number).real


def _listed(parts: Sequence[Node], scope: Scope) -> Sequence[Any]:
    """The values of `f(a, b)` or of `f([a, b])`."""
    values = [evaluate(part, scope) for part in parts]
    return values[0] if len(values) == 1 and isinstance(values[0], tuple) else values


def _size(size: int, node: Node, scope: Scope) -> int:
    if not 1 <= size <= scope.numbers.most_rows:
        raise scope.error(
            f"a matrix has from 1 to {scope.numbers.most_rows:,} rows, not {size:,}", node
        )
    scope.spend(size * size // 8, node)
    return size


def _diagonal(entries: Sequence[Any]) -> Rows:
    zeros = (0,) * len(entries)
    return tuple((*zeros[:at], entry, *zeros[at + 1 :]) for at, entry in enumerate(entries))


def _unit(size: int, row: Node, column: Node, scope: Scope) -> Rows:
    for index in (row, column):
        if not 1 <= scope.integer(index) <= size:
            raise scope.error(f"index {scope.integer(index)} is outside 1..{size}", index)
    place, indices = (scope.integer(row), scope.integer(column)), range(1, size + 1)
    return tuple(tuple(int((i, j) == place) for j in indices) for i in indices)


def shown(value: Any, room: int = 60) -> str:
    """`value` about as it could be typed, cut short if it is long."""
    if isinstance(value, Irrational):
        number = complex(value)
        return f"{number if abs(number.imag) > 1e-9 else number.real:.6g}"
    if not isinstance(value, tuple):
        return value.name[:room] if isinstance(value, Theory) else str(value)
    entries: list[str] = []
    for entry in value:
        if room <= 0:
            entries.append("...")
            break
        entries.append(shown(entry, room - 2))
        room -= len(entries[-1]) + 2
    return f"[{', '.join(entries)}]"
