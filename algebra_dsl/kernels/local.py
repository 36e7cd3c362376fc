"""Words whose letter k acts on factors k and k + 1 of a tensor power, in plain torch.

A *gate* is a matrix on two neighbouring factors, `[d^2, d^2]`. It is applied to those two axes of
a vector, so the whole matrix of a letter is never formed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce

import torch
from torch import Tensor

from algebra_dsl.kernels.dispatch import without_autocast

POSITIVE, NEGATIVE, CLOSING, OPENING = range(4)
"""The gates of a trace: R, its inverse, `1 (x) mu`, and `nu (x) 1` for the first strand."""
_IDENTITY, _IDLE = 4, 5


def local_product(rows: Tensor, gates: Tensor, words: Tensor, strands: int) -> Tensor:
    """`rows @ M(word)`, as `[batch, channels, count, d^strands]`, for rows `[count, d^strands]`.

    `gates` is `[1 or 2, channels, d^2, d^2]`: R and, in a group, its inverse.
    """
    return _last(local_states(rows, gates, words, strands))


def local_states(rows: Tensor, gates: Tensor, words: Tensor, strands: int) -> Iterator[Tensor]:
    """The same for each prefix, from the empty one. Each word may have rows of its own."""
    identity = torch.eye(gates.shape[-1], dtype=gates.dtype, device=gates.device)
    table = torch.cat([gates, identity.expand(1, *gates.shape[1:])])
    chosen = torch.where(words == 0, len(gates), (words < 0).long())
    return _apply_gates(rows, table, chosen, (words.abs() - 1).clamp(min=0), strands)


def strand_counts(words: Tensor) -> Tensor:
    """`[batch]`: the highest generator of each word, plus 1."""
    return torch.nn.functional.pad(words.abs(), (0, 1)).amax(1) + 1


def weighted_traces(gates: Tensor, words: Tensor, strands: int, open_rows: int) -> Tensor:
    """`[batch, channels]`: the trace of `(nu (x) mu (x) ... (x) mu) M(word)`.

    Each word has its own number of strands, up to `strands`. `gates` is `[4, channels, d^2, d^2]`,
    and only the first `open_rows` rows of nu are not zero.
    """
    size = gates.shape[-1]
    factor = math.isqrt(size)
    identity = torch.eye(size, dtype=gates.dtype, device=gates.device)
    # A strand past the word's last one is projected on one vector, and so adds a factor of 1.
    idle = identity * (torch.arange(size, device=gates.device) % factor == 0)
    table = torch.cat([gates, torch.stack([identity, idle])[:, None].expand(2, *gates.shape[1:])])
    places = torch.arange(strands - 1, device=words.device).expand(words.shape[0], -1)
    weights = torch.where(places + 1 < strand_counts(words)[:, None], CLOSING, _IDLE)
    letters = torch.where(words == 0, _IDENTITY, (words < 0).long())
    first = torch.zeros_like(places[:, :1])
    chosen = torch.cat([first + OPENING, weights, letters], 1)
    positions = torch.cat([first, places, (words.abs() - 1).clamp(min=0)], 1)
    count, dim = open_rows * factor ** (strands - 1), factor**strands
    rows = torch.eye(count, dim, dtype=gates.dtype, device=gates.device)
    moved = _last(_apply_gates(rows, table, chosen, positions, strands))
    return moved.diagonal(dim1=-2, dim2=-1).sum(-1)


def _last(states: Iterator[Tensor]) -> Tensor:
    return reduce(lambda _, later: later, states)


def _apply_gates(
    rows: Tensor, table: Tensor, chosen: Tensor, positions: Tensor, strands: int
) -> Iterator[Tensor]:
    """Each word's gates `table[chosen]`, one after the other, at its own `positions`."""
    size, dim = table.shape[-1], rows.shape[-1]
    states = torch.arange(dim, device=rows.device)
    factor = math.isqrt(size)
    # These orders of the coordinates put the two factors at a position last.
    orders = torch.stack(
        [states.view(factor**k, size, -1).mT.flatten() for k in range(strands - 1)]
    )
    returns = orders.argsort(1)
    shape = (chosen.shape[0], table.shape[1], *rows.shape[-2:])
    moved = rows.expand(shape)
    yield moved
    for gate, position in zip(chosen.unbind(1), positions.unbind(1), strict=True):
        pairs = moved.gather(-1, orders[position][:, None, None].expand(shape))
        with without_autocast(table):
            pairs = pairs.view(*shape[:2], shape[2] * dim // size, size) @ table.index_select(
                0, gate
            )
        moved = pairs.view(shape).gather(-1, returns[position][:, None, None].expand(shape))
        yield moved
