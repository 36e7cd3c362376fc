"""The loops that trace a product of gates, compiled by numba. traces.py sizes every buffer.

A *sector* is a set of basis vectors that the gates never lead out of. A *piece* is a sector and a
few of its vectors, the *columns*, which are sent through the gates together. `pieces` holds four
numbers for each: the sector's first row, its number of rows, the first column, and their number.

A *step* is one gate at one position, and -1 pads. With `dim` basis vectors, row r after step s is
a sum over the terms from `starts[s * dim + r]` up to the next start. Each term takes the row
`sources[term]` of its sector, times the entry `entries[term]` of the gates.
"""

from algebra_dsl.kernels.stacks import Address, Integers, doubles, helper

_LARGEST_COEFFICIENT = 2.0**40
"""A sum of 2^13 whole numbers up to this is exact in float64."""


def trace_polynomials(
    dim: int,
    piece_count: int,
    pieces: Integers,
    starts: Integers,
    sources: Integers,
    entries: Integers,
    batch: int,
    length: int,
    steps: Integers,
    coefficients: Address,
    powers: int,
    step_degrees: Integers,
    growth: int,
    scratch: Address,
    half: int,
    out: Address,
    out_width: int,
) -> int:
    """Adds each word's trace to `out`, where every entry is a polynomial with whole coefficients.

    An entry has `powers` coefficients, and no step multiplies the largest by more than `growth`.
    A word whose coefficients outgrow exact arithmetic gets NaN.
    """
    factors, total = doubles(coefficients), doubles(out)
    for word in range(batch):
        for piece in range(piece_count):
            first, rows = pieces[4 * piece], pieces[4 * piece + 1]
            column, columns = pieces[4 * piece + 2], pieces[4 * piece + 3]
            here, there, width, bound = scratch, scratch + 8 * half, 1, 1.0
            _clear(here, rows * columns)
            for each in range(columns):
                doubles(here)[(column + each) * columns + each] = 1.0
            for place in range(length):
                step = steps[word * length + place]
                if step < 0:
                    continue
                if bound * growth > _LARGEST_COEFFICIENT:
                    bound = _largest(here, rows * width * columns)
                    if bound * growth > _LARGEST_COEFFICIENT:
                        total[word * out_width] = float("nan")
                        break
                bound *= growth
                old, new = width * columns, (width + step_degrees[step]) * columns
                _clear(there, rows * new)
                for row in range(rows):
                    at = step * dim + first + row
                    for term in range(starts[at], starts[at + 1]):
                        for power in range(step_degrees[step] + 1):
                            factor = factors[entries[term] * powers + power]
                            if factor != 0:
                                target = there + 8 * (row * new + power * columns)
                                _add_multiple(target, here + 8 * sources[term] * old, factor, old)
                here, there, width = there, here, width + step_degrees[step]
            for each in range(columns):
                diagonal = (column + each) * width * columns + each
                for power in range(width):
                    total[word * out_width + power] += doubles(here)[diagonal + power * columns]
    return 0


def trace_values(
    dim: int,
    piece_count: int,
    pieces: Integers,
    starts: Integers,
    sources: Integers,
    entries: Integers,
    batch: int,
    length: int,
    steps: Integers,
    gates: Address,
    channels: int,
    most_lanes: int,
    scratch: Address,
    state_size: int,
    out: Address,
    gradient: Address,
) -> int:
    """Adds each word's complex trace to `out`, `[batch, channels, 2]`.

    A row is the real and then the imaginary parts of its *lanes*, one for each column and channel.
    Each entry of `gates` is laid out like a row of `most_lanes`. Given `gradient`, which is laid
    out like `gates`, `out` is read instead: the derivatives, times `out`, are added to `gradient`.
    That takes `length + 3` states of scratch, and the traces alone take two.
    """
    total, step_bytes = doubles(out), 8 * state_size
    for word in range(batch):
        for piece in range(piece_count):
            first, rows = pieces[4 * piece], pieces[4 * piece + 1]
            column, columns = pieces[4 * piece + 2], pieces[4 * piece + 3]
            lanes, here = columns * channels, scratch
            _clear(here, 2 * rows * lanes)
            for lane in range(lanes):
                doubles(here)[2 * lanes * (column + lane // channels) + lane] = 1.0
            for place in range(length):
                step = steps[word * length + place]
                if step < 0:
                    continue
                there = here + step_bytes if gradient or here == scratch else scratch
                _clear(there, 2 * rows * lanes)
                for row in range(rows):
                    at = step * dim + first + row
                    for term in range(starts[at], starts[at + 1]):
                        source = here + 16 * lanes * sources[term]
                        entry = gates + 16 * most_lanes * entries[term]
                        target = there + 16 * lanes * row
                        _add_products(target, lanes, source, entry, most_lanes, lanes)
                here = there
            later, earlier = here + step_bytes, here + 2 * step_bytes
            if gradient:
                _clear(later, 2 * rows * lanes)
            for lane in range(lanes):
                diagonal = 2 * lanes * (column + lane // channels) + lane
                for part in range(2):
                    result = 2 * (word * channels + lane % channels) + part
                    if gradient:
                        doubles(later)[diagonal + part * lanes] = total[result]
                    else:
                        total[result] += doubles(here)[diagonal + part * lanes]
            for place in range(length - 1 if gradient else -1, -1, -1):
                step = steps[word * length + place]
                if step < 0:
                    continue
                here -= step_bytes
                _clear(earlier, 2 * rows * lanes)
                for row in range(rows):
                    at, back = step * dim + first + row, later + 16 * lanes * row
                    for term in range(starts[at], starts[at + 1]):
                        source, entry = 16 * lanes * sources[term], 16 * most_lanes * entries[term]
                        _add_products(
                            earlier + source, lanes, back, gates + entry, most_lanes, lanes
                        )
                        _add_products(
                            gradient + entry, most_lanes, back, here + source, lanes, lanes
                        )
                later, earlier = earlier, later
    return 0


@helper
def _clear(address: Address, count: int) -> None:
    values = doubles(address)
    for index in range(count):
        values[index] = 0.0


@helper
def _largest(address: Address, count: int) -> float:
    values, largest = doubles(address), 0.0
    for index in range(count):
        largest = max(largest, abs(values[index]))
    return largest


@helper
def _add_multiple(target: Address, source: Address, factor: float, count: int) -> None:
    out, values = doubles(target), doubles(source)
    for index in range(count):
        out[index] += factor * values[index]


@helper
def _add_products(
    target: Address, target_gap: int, left: Address, right: Address, right_gap: int, lanes: int
) -> None:
    """`target += left * right`. A gap is the distance from a real part to its imaginary part."""
    out, a, b = doubles(target), doubles(left), doubles(right)
    for lane in range(lanes):
        x, y, u, v = a[lane], a[lanes + lane], b[lane], b[right_gap + lane]
        out[lane] += x * u - y * v
        out[target_gap + lane] += x * v + y * u
