"""Row vectors that move along sequences, by the fastest path that applies.

Matrices are `[count, blocks, d, d]`, real or complex. A start is `[batch, blocks, d]`, of the same
dtype, and the states are `[batch, length, blocks, d]`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.kernels import dispatch, jit, native, portable
from algebra_dsl.kernels.exportable import is_exporting
from algebra_dsl.kernels.letters import letter_table
from algebra_dsl.kernels.products import real_form
from algebra_dsl.kernels.threads import split

MOST_TERMS, MOST_PIECES = 40, 64
"""Of a series, and of one step. A step with more pieces is exponentiated as a matrix."""
_MOVES_PER_SERIES = 30


def letter_states(table: Tensor, words: Tensor, start: Tensor) -> Tensor:
    """`start` times each prefix of `words`, whose letters index `table`, and in which 0 pads."""
    return _states(table, words, start, False)


def exponential_states(logs: Tensor, steps: Tensor, start: Tensor) -> Tensor:
    """The same for the matrices `exp(logs)`, and for rows of floats `[batch, length, count]`.

    A row stands for the exponential of that combination of `logs`. Letters need real ones.
    """
    # A whole exponential costs about as much as d series, so it pays only if letters recur.
    if steps.is_floating_point() or (
        _has_loops(logs, steps) and steps.numel() < len(logs) * logs.shape[-1]
    ):
        return _states(logs, steps, start, True)
    return letter_states(letter_table(logs), steps, start)


def _states(matrices: Tensor, steps: Tensor, start: Tensor, are_logs: bool) -> Tensor:
    if matrices.is_complex():
        pairs = torch.cat([start.real, start.imag], -1)
        states = _states(real_form(matrices.conj()), steps, pairs, are_logs)
        return torch.complex(*states.chunk(2, -1))
    if not _has_loops(matrices, steps, start):
        return portable.states(matrices, steps, start, are_logs)
    if steps.is_floating_point():
        steps = steps.to(matrices.dtype)
    run = _compiled_states if torch.compiler.is_compiling() else _States.apply
    return run(matrices, steps, start, are_logs)


def _has_loops(matrices: Tensor, *others: Tensor) -> bool:
    """`torch.compile` keeps the loops, as one operation. An exported graph must do without."""
    tensors = (matrices, *others)
    if torch.compiler.is_compiling():
        is_plain = not (is_exporting() or torch._C._are_functorch_transforms_active())
    else:
        is_plain = all(map(dispatch.is_eager, tensors))
    return (
        is_plain
        and dispatch.has_native_loops()
        and matrices.dtype in (torch.float32, torch.float64)
        and all(each.is_cpu and each.numel() > 0 for each in tensors)
    )


def _forward(matrices: Tensor, steps: Tensor, start: Tensor, are_logs: bool) -> Tensor:
    out = start.new_empty(*steps.shape[:2], *start.shape[1:])
    size, calls = matrices.shape[-1], []
    for _, call in _calls(matrices, steps, start, out, are_logs):
        calls.append((*call, start.new_empty(size + MOST_TERMS, size)) if are_logs else call)
    if native.run_loop("walk_exponentials" if are_logs else "walk_letters", calls):
        return out
    return portable.states(matrices, steps, start, are_logs).contiguous()


def _backward(
    matrices: Tensor, steps: Tensor, start: Tensor, out: Tensor, slopes: Tensor, are_logs: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the matrices, of the weights of the steps, and of the start."""
    slopes, size, shares, calls = slopes.contiguous(), matrices.shape[-1], [], []
    of_start, of_steps = start.new_zeros(start.shape), start.new_zeros(steps.shape)
    for share, call in _calls(matrices if are_logs else matrices.mT, steps, start, out, are_logs):
        shares.append(matrices.new_zeros(matrices.shape))
        own: tuple[Tensor, ...] = (start.new_empty(size),)
        if are_logs:
            scratch = start.new_empty(3 * size + (MOST_PIECES + 3) * MOST_TERMS, size)
            own = of_steps[share], start.new_empty(MOST_PIECES, dtype=torch.int64), scratch
        calls.append((*call, slopes[share], of_start[share], shares[-1], *own))
    if native.run_loop(f"walk_{'exponentials' if are_logs else 'letters'}_backward", calls):
        return reduce(torch.add, shares), of_steps, of_start
    return _torch_backward(matrices, steps, start, slopes, are_logs)


def _torch_backward(
    matrices: Tensor, steps: Tensor, start: Tensor, slopes: Tensor, are_logs: bool
) -> tuple[Tensor, Tensor, Tensor]:
    def states(matrices: Tensor, weights: Tensor, start: Tensor) -> Tensor:
        return portable.states(matrices, weights if is_rows else steps, start, are_logs)

    is_rows = steps.is_floating_point()
    pull: Callable[..., Any] = torch.func.vjp(states, matrices, steps.to(start.dtype), start)[1]
    of_matrices, of_steps, of_start = pull(slopes)
    return of_matrices.contiguous(), of_steps.contiguous(), of_start.contiguous()


def _calls(
    matrices: Tensor, steps: Tensor, start: Tensor, out: Tensor, are_logs: bool
) -> list[tuple[slice, tuple[Tensor | int, ...]]]:
    """For each thread, its share of the batch, and the arguments that both passes begin with."""
    (count, blocks, size, _), (batch, length) = matrices.shape, steps.shape[:2]
    inputs, moves = [steps], _MOVES_PER_SERIES if are_logs else 1
    if steps.is_floating_point():
        inputs = [steps.new_zeros(batch, length, dtype=torch.int64), steps]
    elif are_logs:
        if steps.abs().max() > count:
            raise IndexError("a word has a letter that is outside the table")
        inputs, count = [(steps.abs() - 1).clamp(min=0), steps.sign().to(start.dtype)], 1
    inputs = [each.contiguous() for each in (*inputs, start, out)]
    common = _shape(size, matrices.element_size())[0], blocks, count, matrices.contiguous()
    return [
        (share, (*common, share.stop - share.start, length, *(each[share] for each in inputs)))
        for share in split(batch, moves * out.numel() * size)
    ]


@lru_cache(maxsize=256)
def _shape(size: int, item_bytes: int) -> tuple[Tensor, np.ndarray]:
    """The first argument of the loops, and the array that it points to."""
    terms = range(MOST_TERMS)
    beta = [[1 / ((i + j + 1) * math.comb(i + j, i)) for j in terms] for i in terms]
    weights = np.array(beta, dtype=f"f{item_bytes}")
    fields = [*jit.vector_routines(size, item_bytes), size, item_bytes, weights.ctypes.data]
    return torch.tensor(fields, device="cpu"), weights


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.are_logs = inputs
    ctx.save_for_backward(*tensors, output)


def _gradients(backward: Callable[..., Any], ctx: Any, slopes: Tensor) -> tuple[Any, ...]:
    of_matrices, of_steps, of_start = backward(*ctx.saved_tensors, slopes, ctx.are_logs)
    return of_matrices, of_steps if ctx.needs_input_grad[1] else None, of_start, None


def _any_backward(
    matrices: Tensor, steps: Tensor, start: Tensor, out: Tensor, slopes: Tensor, are_logs: bool
) -> tuple[Tensor, Tensor, Tensor]:
    if dispatch.needs_torch_backward(slopes):
        return _torch_backward(matrices, steps, start, slopes, are_logs)
    return _backward(matrices, steps, start, out, slopes, are_logs)


class _States(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        out = _forward(*inputs)
        _remember(ctx, inputs, out)
        return out

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Any, ...]:
        return _gradients(_any_backward, ctx, slopes)


# Calling these would import the compiler, so they serve only once it is at work.
_compiled_states = torch.library.custom_op("algebra_dsl::states", _forward, mutates_args=())
_compiled_backward = torch.library.custom_op("algebra_dsl::states_back", _backward, mutates_args=())
_compiled_states.register_autograd(partial(_gradients, _compiled_backward), setup_context=_remember)
_compiled_states.register_fake(
    lambda matrices, steps, start, _: start.new_empty(*steps.shape[:2], *start.shape[1:])
)
_compiled_backward.register_fake(
    lambda matrices, steps, start, *_: tuple(
        start.new_empty(each.shape) for each in (matrices, steps, start)
    )
)
