"""The native loops that exponentiate generators, compiled by numba.

`shape` is that of one float64 matrix, whatever the arguments' dtype, which `item_bytes` gives.
A loop takes the matrices `start` to `stop` of `generators` times `blocks`. `signs` may be 0.
"""

import math

from algebra_dsl.kernels.portable import LARGEST_LOG_ENTRY
from algebra_dsl.kernels.stacks import (
    BYTES,
    IDENTITY,
    Address,
    Integers,
    clear,
    copy,
    doubles,
    floats,
    helper,
    multiply,
    multiply_add,
)

_TAYLOR_DEGREE = 12
_TAYLOR_SQUARE_RADIUS = 1 / 16  # The remainder at a norm of 1/4 is below 3e-18.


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
    """Returns 1 if the table is not finite. `scratch` is five matrices."""
    area, finite = size * size, True
    for matrix in range(start, stop):
        if matrix < blocks:
            for entry in range(area):
                _write(table, matrix * area + entry, item_bytes, doubles(shape[IDENTITY])[entry])
        sign = _read(signs, matrix, item_bytes) if signs else 1.0
        for power in (1, -1):
            for entry in range(area):
                log = _read(logs, matrix * area + entry, item_bytes)
                doubles(scratch)[entry] = power * log if abs(log) <= LARGEST_LOG_ENTRY else math.nan
            letter = _exponentiate(shape, size, scratch, 0, scratch + shape[BYTES])
            _apply_sign(letter, size, power, sign)
            first = _place(matrix, power, generators, blocks) * area
            for entry in range(area):
                _write(table, first + entry, item_bytes, doubles(letter)[entry])
                finite &= math.isfinite(_read(table, first + entry, item_bytes))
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
    """The adjoint of exp's derivative at A is its derivative at A.T. `scratch` is 7 matrices."""
    area, step = size * size, shape[BYTES]
    transposed, direction, total = scratch, scratch + step, scratch + 2 * step
    for matrix in range(start, stop):
        clear(shape, total)
        sign = _read(signs, matrix, item_bytes) if signs else 1.0
        for power in (1, -1):
            first = _place(matrix, power, generators, blocks) * area
            for row in range(size):
                for column in range(size):
                    entry = row * size + column
                    log = _read(logs, matrix * area + entry, item_bytes)
                    doubles(transposed)[column * size + row] = power * log
                    doubles(direction)[entry] = _read(table_gradient, first + entry, item_bytes)
            _apply_sign(direction, size, power, sign)
            slope = _exponentiate(shape, size, transposed, direction, scratch + 3 * step)
            for entry in range(area):
                doubles(total)[entry] += power * doubles(slope)[entry]
        for entry in range(area):
            _write(logs_gradient, matrix * area + entry, item_bytes, doubles(total)[entry])
    return 0


@helper
def _exponentiate(
    shape: Integers, size: int, log: Address, direction: Address, scratch: Address
) -> Address:
    """exp of `log` or, given a `direction`, its derivative along that: one of `scratch`'s four.

    Scaling, a Taylor polynomial, and squaring. `log` is overwritten.
    """
    step = shape[BYTES]
    value, next_value = scratch, scratch + step
    slope, next_slope = scratch + 2 * step, scratch + 3 * step
    squarings, scale = _scale_down(log, size * size)

    # Horner's rule on degree! times the polynomial, whose coefficients are exact integers.
    copy(shape, value, shape[IDENTITY])
    clear(shape, slope)
    coefficient = 1.0
    for power in range(_TAYLOR_DEGREE, 0, -1):
        if direction:
            multiply(shape, next_slope, log, slope)
            multiply_add(shape, next_slope, direction, value)
        multiply(shape, next_value, log, value)
        value, next_value, slope, next_slope = next_value, value, next_slope, slope
        coefficient *= power
        for entry in range(size):
            doubles(value)[entry * (size + 1)] += coefficient
    for entry in range(size * size):
        doubles(value)[entry] /= coefficient
        doubles(slope)[entry] *= scale / coefficient

    for _ in range(squarings):
        if direction:
            multiply(shape, next_slope, value, slope)
            multiply_add(shape, next_slope, slope, value)
        multiply(shape, next_value, value, value)
        value, next_value, slope, next_slope = next_value, value, next_slope, slope
    return slope if direction else value


@helper
def _scale_down(log: Address, area: int) -> tuple[int, float]:
    """Halves `log` into the polynomial's radius; returns how often, and the factor."""
    square_norm = 0.0
    for entry in range(area):
        square_norm += doubles(log)[entry] * doubles(log)[entry]
    halvings, scale = 0, 1.0
    while square_norm * scale * scale > _TAYLOR_SQUARE_RADIUS and halvings < 64:
        halvings, scale = halvings + 1, scale / 2
    for entry in range(area):
        doubles(log)[entry] *= scale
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


@helper
def _read(address: Address, entry: int, item_bytes: int) -> float:
    return floats(address)[entry] if item_bytes == 4 else doubles(address)[entry]


@helper
def _write(address: Address, entry: int, item_bytes: int, value: float) -> None:
    if item_bytes == 4:
        floats(address)[entry] = value
    else:
        doubles(address)[entry] = value
