"""The weighted trace of a word of local gates, by the fastest path that applies.

`local.weighted_traces` defines it. The native loops use the zeros of the gates, and give either
its value or, where the entries are polynomials in one variable, its coefficients.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.kernels import dispatch, local
from algebra_dsl.kernels.native import run_loop
from algebra_dsl.kernels.threads import split

_MOST_LANES = 128
_MOST_STATE_LANES = 1 << 13
"""Rows times lanes of one state, which then stays in the cache."""
_POLYNOMIAL_COLUMNS = 16
_MOST_POLYNOMIAL_STATE = 1 << 22


class Pattern(NamedTuple):
    """Which entries of the four gates can be other than zero."""

    factor: int
    entries: bytes
    """One boolean for each entry of `[4, d^2, d^2]`."""

    @classmethod
    def of(cls, nonzero: np.ndarray) -> Pattern:
        return cls(math.isqrt(nonzero.shape[-1]), nonzero.astype(bool).tobytes())

    @property
    def mask(self) -> np.ndarray:
        return np.frombuffer(self.entries, bool).reshape(4, self.factor**2, -1)

    @property
    def open_rows(self) -> int:
        """How many leading rows of nu hold all its entries."""
        return int(self.mask[local.OPENING].any(1).nonzero()[0].max()) // self.factor + 1


def trace_values(gates: Tensor, pattern: Pattern, words: Tensor, strands: int) -> Tensor:
    """`local.weighted_traces` for complex gates, with each word on no more strands than it has."""
    if not (dispatch.is_eager(words) and words.numel()):
        return local.weighted_traces(gates, words, strands, pattern.open_rows)
    native = words.is_cpu and dispatch.runs_natively(gates.real) and dispatch.is_eager(gates)
    counts = local.strand_counts(words).clamp(min=2)
    order = counts.argsort(stable=True)
    traces = []
    for count in counts.unique().tolist():
        alike = words[counts == count]
        plain = partial(
            local.weighted_traces, words=alike, strands=count, open_rows=pattern.open_rows
        )
        traces.append(
            _Traces.apply(gates, pattern, alike, count, plain) if native else plain(gates)
        )
    return torch.cat(traces)[order.argsort()]


def trace_polynomials(coefficients: np.ndarray, words: np.ndarray) -> Iterator[np.ndarray | None]:
    """Each word's trace as whole coefficients, from the power 0 up; None where that is too large.

    `coefficients` is `[4, d^2, d^2, powers]`, and holds whole numbers.
    """
    pattern, found = Pattern.of(np.asarray(coefficients.any(-1))), dict[int, np.ndarray]()
    degrees = np.array([gate.any((0, 1)).nonzero()[0].max() for gate in coefficients])
    growth = int(np.abs(coefficients).sum((1, 3)).max())
    table = torch.tensor(coefficients, dtype=torch.float64, device="cpu")
    counts = np.maximum(np.abs(words).max(1, initial=0) + 1, 2)
    for count in np.unique(counts).tolist():
        plan = _plan(pattern, count, _POLYNOMIAL_COLUMNS)
        chosen = np.flatnonzero(counts == count)
        steps, step_degrees = _steps(words[chosen], count), np.repeat(degrees, count - 1)
        widths = 1 + np.where(steps < 0, 0, step_degrees[steps]).sum(1)
        fits = widths * plan.state_size <= _MOST_POLYNOMIAL_STATE
        chosen, steps, width = chosen[fits], steps[fits], int(widths[fits].max(initial=1))
        out, half = table.new_zeros(len(chosen), width), width * plan.state_size
        calls = [
            (
                *plan.arguments(steps[share]),
                *(table, table.shape[-1], torch.from_numpy(step_degrees), growth),
                *(table.new_empty(2 * half), half, out[share], width),
            )
            for share in split(len(chosen), steps.size * plan.work * width)
        ]
        run_loop("trace_polynomials", calls)
        traces = out.numpy() / _copies(words[chosen], pattern)
        found.update(zip(chosen.tolist(), traces, strict=True))
    for index in range(len(words)):
        yield found[index] if index in found and not math.isnan(found[index][0]) else None


class _Traces(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        gates: Tensor,
        pattern: Pattern,
        words: Tensor,
        strands: int,
        plain: Callable[[Tensor], Tensor],
    ) -> Tensor:
        ctx.save_for_backward(gates)
        ctx.plain, ctx.task = plain, (pattern, _steps(words.numpy(), strands), strands)
        out = torch.zeros(len(words), gates.shape[1], dtype=torch.complex128, device="cpu")
        _run_values(gates, ctx.task, out=out, backward=False)
        ctx.copies = torch.from_numpy(_copies(words.numpy(), pattern))
        return (out / ctx.copies).to(gates.dtype)

    @staticmethod
    def backward(ctx: Any, out_gradient: Tensor) -> tuple[Tensor | None, ...]:
        (gates,) = ctx.saved_tensors
        if dispatch.needs_torch_backward(out_gradient):
            return dispatch.torch_backward(ctx.plain, gates, out_gradient), None, None, None, None
        # The trace is holomorphic, and torch wants the conjugate of its derivative.
        seeds = (out_gradient.to(torch.complex128).conj_physical() / ctx.copies).contiguous()
        lanes = torch.stack(_run_values(gates, ctx.task, out=seeds, backward=True)).sum((0, -2))
        gradient = torch.complex(lanes[..., 0, :], -lanes[..., 1, :]).movedim(-1, 1)
        return gradient.to(gates.dtype), None, None, None, None


def _run_values(
    gates: Tensor, task: tuple[Pattern, np.ndarray, int], out: Tensor, backward: bool
) -> list[Tensor]:
    """Each thread's gradient, `[4, d^2, d^2, 2, columns, channels]`, if that is asked for."""
    pattern, steps, strands = task
    channels, rows = gates.shape[1], _plan(pattern, strands, 1).state_size
    columns = max(1, min(min(_MOST_LANES, _MOST_STATE_LANES // rows) // channels, rows))
    plan = _plan(pattern, strands, columns)
    parts = torch.stack([gates.real, gates.imag], -1).detach().double().movedim(1, -1)
    table = parts[..., None, :].expand(*parts.shape[:-1], columns, channels).contiguous()
    state_size, states = 2 * plan.state_size * channels, steps.shape[1] + 3 if backward else 2
    shares = split(len(steps), 4 * steps.size * plan.work * channels)
    gradients = [torch.zeros_like(table) for _ in shares if backward]
    calls = [
        (
            *plan.arguments(steps[share]),
            *(table, channels, columns * channels, table.new_empty(states * state_size)),
            *(state_size, out[share], gradients[thread] if backward else 0),
        )
        for thread, share in enumerate(shares)
    ]
    run_loop("trace_values", calls)
    return gradients


def _steps(words: np.ndarray, strands: int) -> np.ndarray:
    """The weights and then the letters, each as `gate * (strands - 1) + position`; -1 pads."""
    positions = strands - 1
    weights = [local.OPENING * positions, *(local.CLOSING * positions + np.arange(positions))]
    letters = np.where(words < 0, local.NEGATIVE * positions - words, words) - 1
    steps = np.concatenate([np.tile(weights, (len(words), 1)), letters], 1, dtype=np.int64)
    steps[~words.any(1), 1] = -1
    return steps


def _copies(words: np.ndarray, pattern: Pattern) -> np.ndarray:
    """`[batch, 1]`. Gates need two strands, so the empty word's trace is counted d times."""
    return np.where(words.any(1, keepdims=True), 1, pattern.factor)


class _Plan(NamedTuple):
    """The sparse form of every step on some number of strands, as trace_loops.py describes it."""

    dim: int
    pieces: Tensor
    terms: tuple[Tensor, Tensor, Tensor]
    state_size: int
    """The most rows times columns of any piece."""
    work: int
    """Rows times columns of all pieces."""

    def arguments(self, steps: np.ndarray) -> tuple[Tensor | int, ...]:
        listed = torch.from_numpy(np.ascontiguousarray(steps))
        return self.dim, len(self.pieces), self.pieces, *self.terms, *steps.shape, listed


@lru_cache(maxsize=128)
def _plan(pattern: Pattern, strands: int, columns: int) -> _Plan:
    dim = pattern.factor**strands
    step, source, target, entry = _terms(pattern, strands)
    sector = np.arange(dim)
    while (sector[source] != sector[target]).any():
        np.minimum.at(sector, source, sector[target])
        np.minimum.at(sector, target, sector[source])
    # Sorted by sector, the vectors that nu keeps come first in each.
    order = np.argsort(sector, kind="stable")
    row, first_row = np.argsort(order), np.searchsorted(sector[order], sector)
    kept = np.bincount(first_row[: pattern.open_rows * dim // pattern.factor], minlength=dim)
    sizes = np.bincount(first_row, minlength=dim)
    pieces = np.array(
        [
            (first, sizes[first], column, min(columns, kept[first] - column))
            for first in kept.nonzero()[0]
            for column in range(0, kept[first], columns)
        ]
    )
    keys = step * dim + row[target]
    by_key = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[by_key], np.arange(4 * (strands - 1) * dim + 1))
    arrays = pieces, starts, (row - first_row)[source[by_key]], entry[by_key]
    listed, *terms = (torch.from_numpy(array.astype(np.int64)) for array in arrays)
    states = pieces[:, 1] * pieces[:, 3]
    return _Plan(dim, listed, (terms[0], terms[1], terms[2]), int(states.max()), int(states.sum()))


def _terms(pattern: Pattern, strands: int) -> np.ndarray:
    """`[4, terms]`: a step, the basis vectors that it leads from and to, and by which entry."""
    gate, row, column = (each[:, None] for each in pattern.mask.nonzero())
    size, states = pattern.factor**2, np.arange(pattern.factor**strands)
    found = []
    for position in range(strands - 1):
        pairs = states.reshape(pattern.factor**position, size, -1).swapaxes(0, 1).reshape(size, -1)
        step, entry = gate * (strands - 1) + position, (gate * size + row) * size + column
        each = np.broadcast_arrays(step, pairs[row[:, 0]], pairs[column[:, 0]], entry)
        found.append(np.reshape(each, (4, -1)))
    return np.concatenate(found, 1)
