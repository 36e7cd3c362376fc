"""The kernels in plain torch: any device, any size, any order of derivative.

Neighbours are multiplied in pairs, so a word of n letters takes about log n calls.
"""

import math
from functools import reduce
from itertools import accumulate

import torch
from torch import Tensor

from algebra_dsl.kernels.dispatch import without_autocast
from algebra_dsl.kernels.exportable import is_exporting, matrix_exp, widened
from algebra_dsl.kernels.scan import scan_parts

LARGEST_LOG_ENTRY = 1e6
"""Squaring multiplies the rounding error by the norm, so past this even a rotation is wrong."""

_CPU_GATHERED_ENTRIES = 1 << 18
_DEVICE_GATHERED_ENTRIES = 1 << 26
"""Entries that are gathered at once: few enough for a CPU's cache, many enough to fill a GPU."""
_CPU_PAIRED_SIZE, _DEVICE_PAIRED_SIZE = 16, 128
"""Up to this size, fewer calls save more than it costs to multiply matrices instead of vectors."""


def exponentials(logs: Tensor) -> Tensor:
    """Of float64 matrices. One that cannot be trusted is NaN."""
    trusted = (logs.abs() <= LARGEST_LOG_ENTRY).flatten(-2).all(-1)[..., None, None]
    return torch.where(trusted, matrix_exp(torch.where(trusted, logs, 0).contiguous()), torch.nan)


def combined_exponentials(logs: Tensor, rows: Tensor) -> Tensor:
    """For each of the `rows`, `[..., count]`, the exponential of that combination of `logs`."""
    wide = logs.to(torch.complex128) if logs.is_complex() else widened(logs)
    combinations = (widened(rows).to(wide.dtype) @ wide.flatten(1)).unflatten(-1, logs.shape[1:])
    return exponentials(combinations).to(logs.dtype).to(logs.device)


def letter_table(logs: Tensor, signs: Tensor | None) -> Tensor:
    wide = widened(logs)
    generators, inverses = exponentials(torch.stack([wide, -wide])).unbind()
    identity = torch.eye(logs.shape[-1], dtype=wide.dtype, device=wide.device)
    if signs is not None:
        flips = torch.where(identity[0] == 1, signs.detach().to(wide)[..., None], 1.0)
        generators, inverses = generators * flips[..., :, None], inverses * flips[..., None, :]
    return torch.cat([identity.expand(1, *logs.shape[1:]), generators, inverses.flip(0)]).to(logs)


def word_product(table: Tensor, words: Tensor) -> Tensor:
    if words.shape[1] == 0:
        words = words.new_zeros(words.shape[0], 1)
    table, rows = _with_identity(table), _rows(table, words)
    column_entries = max(1, words.shape[0] * math.prod(table.shape[1:]))
    in_cache = table.is_cpu and not torch.compiler.is_compiling()
    entries = _CPU_GATHERED_ENTRIES if in_cache else _DEVICE_GATHERED_ENTRIES
    # In an exported graph the size of the batch is open, so nothing may depend on it.
    pieces = [rows] if is_exporting() else rows.split(max(1, entries // column_entries))
    with without_autocast(table):
        return reduce(torch.matmul, (_multiply_all(_gather(table, piece)) for piece in pieces))


def prefix_products(table: Tensor, words: Tensor) -> Tensor:
    factors = _gather(_with_identity(table), _rows(table, words))
    with without_autocast(table):
        (products,) = scan_parts(lambda left, right: [left[0] @ right[0]], [factors], [0])
    return products.transpose(0, 1)


def _with_identity(table: Tensor) -> Tensor:
    """Padding has no gradient, as in the native loops, which skip it."""
    identity = torch.eye(table.shape[-1], dtype=table.dtype, device=table.device)
    return torch.cat([identity.expand(1, *table.shape[1:]), table[1:]])


def _rows(table: Tensor, words: Tensor) -> Tensor:
    """`[length, batch]`."""
    return torch.where(words < 0, words + table.shape[0], words).mT


def _gather(table: Tensor, rows: Tensor) -> Tensor:
    # Unlike that of `table[rows]`, this gradient is summed in a fixed order on the CPU.
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])


def _multiply_pairs(factors: Tensor) -> Tensor:
    """Factors 0 and 1, 2 and 3, and so on. Their number is even."""
    left, right = factors.unflatten(0, (factors.shape[0] // 2, 2)).unbind(1)
    return left @ right


def _multiply_all(factors: Tensor) -> Tensor:
    leftovers = []
    while (count := factors.shape[0]) > 1:
        if count % 2:
            factors, last = factors.split([count - 1, 1])
            leftovers.append(last)
        factors = _multiply_pairs(factors)
    return reduce(torch.matmul, reversed(leftovers), factors).squeeze(0)


def states(matrices: Tensor, steps: Tensor, start: Tensor, are_logs: bool) -> Tensor:
    """As in states.py. A device or a traced graph gets few large products, a CPU many small."""
    if steps.shape[1] == 0:
        return start[:, None][:, :0]
    with without_autocast(matrices):
        if steps.is_floating_point():
            factors = combined_exponentials(matrices, steps.transpose(0, 1))
        else:
            table = letter_table(matrices, None) if are_logs else _with_identity(matrices)
            factors = _gather(table, _rows(table, steps))
        is_small = matrices.shape[-1] <= (_CPU_PAIRED_SIZE if start.is_cpu else _DEVICE_PAIRED_SIZE)
        row = start[..., None, :]
        if is_small or torch.compiler.is_compiling():
            rows = _move_in_pairs(row, factors)
        else:
            rows = torch.stack([*accumulate(factors.unbind(), torch.matmul, initial=row)][1:])
    return rows.squeeze(-2).transpose(0, 1)


def _move_in_pairs(row: Tensor, factors: Tensor) -> Tensor:
    """The products of pairs give every second state, and one more factor gives those between."""
    count = factors.shape[0]
    if count == 1:
        return row @ factors
    half = count // 2
    odd = _move_in_pairs(row, _multiply_pairs(factors[: 2 * half]))
    even = torch.cat([row[None], odd[: (count - 1) // 2]]) @ factors[::2]
    return torch.cat([torch.stack([even[:half], odd], dim=1).flatten(0, 1), even[half:]])
