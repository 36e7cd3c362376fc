"""The loops that move row vectors along sequences, compiled by numba. states.py sizes the buffers.

`shape` holds the addresses of the routines of matvec.py, and then the fields named below. Each
block of a block-diagonal matrix moves its own part of a vector, and so makes a *track* of its own.
A backward loop keeps the gradient of the current state in `carried`, which starts at zero and ends
as that of the start. Every loop returns 0, or 1 if it met a step that it cannot take.

An exponential is never formed. v exp(X) is the sum of the *terms* v X^k / k!, taken in as many
*pieces* exp(X / p) as keep those terms small.
"""

import math

from algebra_dsl.kernels.stacks import (
    Address,
    Integers,
    call,
    copy_bytes,
    helper,
    integers,
    measure,
    read,
    write,
    zero_bytes,
)
from algebra_dsl.kernels.states import MOST_PIECES, MOST_TERMS

_MOVE, _ADD_MIXTURES, _DOT, _TRANSPOSE, _SIZE, _ITEM, _BETA = range(7)
"""`_BETA` is the address of the matrix `[MOST_TERMS, MOST_TERMS]` of i! j! / (i + j + 1)!."""
_LARGEST_NORM = 4.0
"""Of a piece, in the Frobenius norm. No term is then more than 11 times as long as v."""


def walk_letters(
    shape: Integers,
    blocks: int,
    rows: int,
    table: Address,
    batch: int,
    length: int,
    words: Integers,
    start: Address,
    out: Address,
) -> int:
    size = shape[_SIZE]
    width = size * shape[_ITEM]
    for word in range(batch):
        state = start + word * blocks * width
        for position in range(word * length, (word + 1) * length):
            row, moved = _row(words[position], rows), out + position * blocks * width
            if row < 0:
                return 1
            if row == 0:
                copy_bytes(moved, state, blocks * width)
            for block in range(blocks if row else 0):
                matrix, part = table + (row * blocks + block) * size * width, block * width
                measure(shape[_MOVE], (moved + part, state + part, matrix, 1))
            state = moved
    return 0


def walk_letters_backward(
    shape: Integers,
    blocks: int,
    rows: int,
    transposed_table: Address,
    batch: int,
    length: int,
    words: Integers,
    start: Address,
    out: Address,
    out_gradient: Address,
    start_gradient: Address,
    table_gradient: Address,
    spare: Address,
) -> int:
    """Adds to the two gradients. `spare` is one vector."""
    size = shape[_SIZE]
    width = size * shape[_ITEM]
    for track in range(batch * blocks):
        word, block = track // blocks, track % blocks
        carried = start_gradient + track * width
        for position in range((word + 1) * length - 1, word * length - 1, -1):
            row, place = _row(words[position], rows), (position * blocks + block) * width
            if row < 0:
                return 1
            _add_rows(shape, 1, carried, shape[_BETA], out_gradient + place)
            if row:
                is_first = position == word * length
                before = start + track * width if is_first else out + place - blocks * width
                matrix = (row * blocks + block) * size * width
                _add_outer_products(shape, 1, table_gradient + matrix, before, carried)
                copy_bytes(spare, carried, width)
                measure(shape[_MOVE], (carried, spare, transposed_table + matrix, 1))
    return 0


def walk_exponentials(
    shape: Integers,
    blocks: int,
    count: int,
    logs: Address,
    batch: int,
    length: int,
    firsts: Integers,
    weights: Address,
    start: Address,
    out: Address,
    scratch: Address,
) -> int:
    """A step is the sum of `count` logarithms, from its entry of `firsts` on, times its `weights`.

    `scratch` is a matrix and `MOST_TERMS` vectors.
    """
    size, item = shape[_SIZE], shape[_ITEM]
    width = size * item
    log, terms = scratch, scratch + size * width
    for track in range(batch * blocks):
        word, block = track // blocks, track % blocks
        state = start + track * width
        for position in range(word * length, (word + 1) * length):
            first = logs + (firsts[position] * blocks + block) * size * width
            pieces = _mix(shape, log, count, weights + position * count * item, first, blocks)
            if pieces == 0:
                return 1
            moved = out + (position * blocks + block) * width
            for _ in range(pieces):
                _expand(shape, terms, state, log, pieces, moved)
                state = moved
    return 0


def walk_exponentials_backward(
    shape: Integers,
    blocks: int,
    count: int,
    logs: Address,
    batch: int,
    length: int,
    firsts: Integers,
    weights: Address,
    start: Address,
    out: Address,
    out_gradient: Address,
    start_gradient: Address,
    logs_gradient: Address,
    weights_gradient: Address,
    term_counts: Address,
    scratch: Address,
) -> int:
    """Adds to the three gradients. `scratch` is 3 matrices, and `MOST_PIECES + 3` runs of terms.

    With the terms s_i of the state under X, and g_j of the gradient under its transpose, the
    gradient of X is the sum of the outer products of s_i and g_j, times i! j! / (i + j + 1)!.
    """
    size, item = shape[_SIZE], shape[_ITEM]
    width = size * item
    area, run, counts = size * width, MOST_TERMS * width, integers(term_counts)
    log, transposed, slope = scratch, scratch + area, scratch + 2 * area
    back, mixed, spare, terms = (
        slope + area,
        slope + area + run,
        slope + area + 2 * run,
        slope + area + 3 * run,
    )
    for track in range(batch * blocks):
        word, block = track // blocks, track % blocks
        carried = start_gradient + track * width
        for position in range((word + 1) * length - 1, word * length - 1, -1):
            first, offset = (firsts[position] * blocks + block) * area, position * count * item
            pieces = _mix(shape, log, count, weights + offset, logs + first, blocks)
            if pieces == 0:
                return 1
            place = (position * blocks + block) * width
            is_first = position == word * length
            state = start + track * width if is_first else out + place - blocks * width
            for piece in range(pieces):
                counts[piece] = _expand(shape, terms + piece * run, state, log, pieces, spare)
                state = spare

            _add_rows(shape, 1, carried, shape[_BETA], out_gradient + place)
            call(shape[_TRANSPOSE], (1, transposed, log))
            zero_bytes(slope, area)
            for piece in range(pieces - 1, -1, -1):
                found, lines = (
                    _expand(shape, back, carried, transposed, pieces, carried),
                    counts[piece],
                )
                zero_bytes(mixed, lines * width)
                call(
                    shape[_ADD_MIXTURES],
                    (lines, found, mixed, shape[_BETA], MOST_TERMS, 1, back, 0, size),
                )
                _add_outer_products(shape, lines, slope, terms + piece * run, mixed)

            for term in range(count):
                matrix, entry = first + term * blocks * area, position * count + term
                change = measure(shape[_DOT], (size, slope, logs + matrix)) / pieces
                write(weights_gradient, entry, item, read(weights_gradient, entry, item) + change)
                write(spare, 0, item, read(weights, entry, item) / pieces)
                _add_rows(shape, size, logs_gradient + matrix, spare, slope)
    return 0


@helper
def _row(letter: int, rows: int) -> int:
    """Of a table, or a negative number if it has none."""
    row = letter + (rows if letter < 0 else 0)
    return row if row < rows else -1


@helper
def _mix(
    shape: Integers, log: Address, count: int, weights: Address, first: Address, blocks: int
) -> int:
    """Fills `log`. Returns how many pieces it needs, or 0 if it is too large or not finite."""
    size = shape[_SIZE]
    zero_bytes(log, size * size * shape[_ITEM])
    call(shape[_ADD_MIXTURES], (size, count, log, weights, 0, 1, first, size, blocks * size * size))
    pieces = math.sqrt(measure(shape[_DOT], (size, log, log))) / _LARGEST_NORM
    return int(pieces) + 1 if pieces < MOST_PIECES else 0


@helper
def _expand(
    shape: Integers, terms: Address, state: Address, log: Address, pieces: int, out: Address
) -> int:
    """`out = state @ exp(log / pieces)`, which may be `state`. Fills `terms`, and counts them."""
    size = shape[_SIZE]
    width, negligible = size * shape[_ITEM], 2.0**-26 if shape[_ITEM] == 4 else 2.0**-55
    copy_bytes(terms, state, width)
    last, largest = 0, 0.0
    while last < MOST_TERMS - 1:
        last += 1
        term = terms + last * width
        length = measure(shape[_MOVE], (term, term - width, log, last * pieces))
        largest = max(largest, length)
        if not length > negligible * largest:
            break
    zero_bytes(out, width)  # The smallest terms are added first.
    call(
        shape[_ADD_MIXTURES], (1, last + 1, out, shape[_BETA], 0, 0, terms + last * width, 0, -size)
    )
    return last + 1


@helper
def _add_rows(shape: Integers, lines: int, out: Address, weight: Address, rows: Address) -> None:
    """`out += weight * rows`"""
    call(shape[_ADD_MIXTURES], (lines, 1, out, weight, 0, 0, rows, shape[_SIZE], 0))


@helper
def _add_outer_products(
    shape: Integers, count: int, out: Address, lefts: Address, rights: Address
) -> None:
    """`out += lefts.T @ rights`, for `count` rows of each."""
    size = shape[_SIZE]
    call(shape[_ADD_MIXTURES], (size, count, out, lefts, 1, size, rights, 0, size))
