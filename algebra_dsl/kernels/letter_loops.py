"""The native loops that exponentiate generators, compiled by numba.

`shape` is that of one float64 matrix, whatever the arguments' dtype, which `item_bytes` gives.
A loop takes the matrices `start` to `stop` of `generators` times `blocks`. `signs` may be 0.
`scratch` is 13 matrices. A *jet* is a matrix followed by its derivative along some direction.
"""

import math

from algebra_dsl.kernels.portable import LARGEST_LOG_ENTRY
from algebra_dsl.kernels.stacks import (
    BYTES,
    IDENTITY,
    Address,
    Integers,
    clear,
    doubles,
    helper,
    multiply_add,
    read,
    write,
)

_RADIUS = 1.1
"""Within this norm, the Taylor polynomial of degree 19 and its derivative are right to 1e-16."""
_CUBE_BOUND, _FOURTH_BOUND = _RADIUS**6, _RADIUS**8  # On the squares of the powers' norms.


def fill_letters(
    shape: Integers,
    size: int,
    item_bytes: int,
    generators: int,
    blocks: int,
    logs: Address,
    signs: Address,
    start: int,
    stop: int,
    scratch: Address,
    table: Address,
) -> int:
    """Returns 1 if the table is not finite."""
    area, finite = size * size, True
    for matrix in range(start, stop):
        if matrix < blocks:
            for entry in range(area):
                write(table, matrix * area + entry, item_bytes, doubles(shape[IDENTITY])[entry])
        sign = read(signs, matrix, item_bytes) if signs else 1.0
        for power in (1, -1):
            for entry in range(area):
                log = read(logs, matrix * area + entry, item_bytes)
                doubles(scratch)[entry] = power * log if abs(log) <= LARGEST_LOG_ENTRY else math.nan
            letter = _exponentiate(shape, size, scratch, area)
            _apply_sign(letter, size, power, sign)
            first = _place(matrix, power, generators, blocks) * area
            for entry in range(area):
                write(table, first + entry, item_bytes, doubles(letter)[entry])
                finite &= math.isfinite(read(table, first + entry, item_bytes))
    return 0 if finite else 1


def fill_letters_backward(
    shape: Integers,
    size: int,
    item_bytes: int,
    generators: int,
    blocks: int,
    logs: Address,
    signs: Address,
    start: int,
    stop: int,
    scratch: Address,
    table_gradient: Address,
    logs_gradient: Address,
) -> int:
    """The adjoint of exp's derivative at A is its derivative at A.T."""
    area, step = size * size, shape[BYTES]
    transposed, direction, total = scratch, scratch + step, scratch + 12 * step
    for matrix in range(start, stop):
        clear(shape, total)
        sign = read(signs, matrix, item_bytes) if signs else 1.0
        for power in (1, -1):
            first, is_used = _place(matrix, power, generators, blocks) * area, False
            for row in range(size):
                for column in range(size):
                    entry = row * size + column
                    log = read(logs, matrix * area + entry, item_bytes)
                    doubles(transposed)[column * size + row] = power * log
                    doubles(direction)[entry] = read(table_gradient, first + entry, item_bytes)
                    is_used |= doubles(direction)[entry] != 0
            if not is_used:
                continue
            _apply_sign(direction, size, power, sign)
            slope = _exponentiate(shape, size, scratch, 2 * area) + step
            for entry in range(area):
                doubles(total)[entry] += power * doubles(slope)[entry]
        for entry in range(area):
            write(logs_gradient, matrix * area + entry, item_bytes, doubles(total)[entry])
    return 0


@helper
def _exponentiate(shape: Integers, size: int, first: Address, entries: int) -> Address:
    """exp of the first of six jets, as another of them. `entries` is a matrix's, or a jet's.

    Scaling and squaring, with the polynomial taken as one in X^4 whose coefficients are cubics.
    """
    jet, area = 2 * shape[BYTES], size * size
    second, third, fourth = first + jet, first + 2 * jet, first + 3 * jet
    value, spare = first + 4 * jet, first + 5 * jet
    slopes = entries > area
    for power in range(1, 4):
        clear(shape, first + power * jet)
        clear(shape, first + power * jet + shape[BYTES])
        _add_product(shape, first + power * jet, first, first + (power - 1) * jet, slopes)
    halvings, scale = _halvings(third, fourth, area)

    for degree in range(16, -1, -4):
        constant = 1.0
        for factor in range(1, degree + 1):
            constant *= scale / factor
        linear = constant * scale / (degree + 1)
        square = linear * scale / (degree + 2)
        cubic = square * scale / (degree + 3)
        for entry in range(entries):
            higher = square * doubles(second)[entry] + cubic * doubles(third)[entry]
            doubles(spare)[entry] = linear * doubles(first)[entry] + higher
        for entry in range(size):
            doubles(spare)[entry * (size + 1)] += constant
        if degree < 16:
            _add_product(shape, spare, fourth, value, slopes)
        value, spare = spare, value

    for _ in range(halvings):
        clear(shape, spare)
        clear(shape, spare + shape[BYTES])
        _add_product(shape, spare, value, value, slopes)
        value, spare = spare, value
    return value


@helper
def _add_product(
    shape: Integers, out: Address, left: Address, right: Address, slopes: bool
) -> None:
    """`out += left @ right` for jets, by the product rule."""
    multiply_add(shape, out, left, right)
    if slopes:
        multiply_add(shape, out + shape[BYTES], left, right + shape[BYTES])
        multiply_add(shape, out + shape[BYTES], left + shape[BYTES], right)


@helper
def _halvings(third: Address, fourth: Address, area: int) -> tuple[int, float]:
    """How often X must be halved, and the factor.

    The norms of X^3 and X^4 bound all later powers (Al-Mohy and Higham), and more tightly than X's.
    """
    cube = quartic = 0.0
    for entry in range(area):
        cube += doubles(third)[entry] * doubles(third)[entry]
        quartic += doubles(fourth)[entry] * doubles(fourth)[entry]
    halvings, scale = 0, 1.0
    while (cube > _CUBE_BOUND or quartic > _FOURTH_BOUND) and halvings < 64:
        halvings, scale, cube, quartic = halvings + 1, scale / 2, cube / 64, quartic / 256
    return halvings, scale


@helper
def _place(matrix: int, power: int, generators: int, blocks: int) -> int:
    """Where a block of a generator, or of its inverse, lies in the table."""
    generator, block = matrix // blocks, matrix % blocks
    return (generator + 1 if power == 1 else 2 * generators - generator) * blocks + block


@helper
def _apply_sign(letter: Address, size: int, power: int, sign: float) -> None:
    """To a generator's first row, and so to its inverse's first column."""
    for entry in range(size):
        doubles(letter)[entry if power == 1 else entry * size] *= sign
