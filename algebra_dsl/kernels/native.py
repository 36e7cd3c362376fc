"""Calls the native loops: sizes their buffers, and shares a batch among threads.

Everything here takes float32 or float64 tensors on the CPU, and knows nothing of autograd.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.kernels import jit
from algebra_dsl.kernels.threads import run_all, split

_MOST_GRAMS = 4096  # A larger table loses in cache misses what it saves in products.
_MOST_GRAM_BYTES = 8 << 20
_LONGEST_GRAM = 16
_STEPS_PER_GRAM = 2
"""What a gram costs to build and to differentiate, in steps along a word."""
_STEPS_PER_EXPONENTIAL = 40
_STEP_OVERHEAD = 100
"""What a step costs besides its arithmetic, in multiply-adds."""

_Arguments = tuple[Tensor | int, ...]


@dataclass(frozen=True)
class _Shape:
    """The first argument of the loops, as stacks.py describes it."""

    fields: np.ndarray
    identity: np.ndarray
    address: int
    stack_bytes: int
    step_work: int


@lru_cache(maxsize=256)
def _shape(stack: tuple[int, ...], item_bytes: int) -> _Shape:
    size, blocks = stack[-1], math.prod(stack[:-2])
    identity = np.tile(np.eye(size, dtype=f"f{item_bytes}"), (blocks, 1))
    fields = [*jit.routines(size, item_bytes), blocks, identity.nbytes, identity.ctypes.data]
    packed = np.array(fields, dtype=np.int64)
    work = blocks * size**3 + _STEP_OVERHEAD
    return _Shape(packed, identity, packed.ctypes.data, identity.nbytes, work)


def run_loop(loop: str, calls: Sequence[_Arguments]) -> bool:
    """Whether `loop` succeeds in all `calls`, one for each thread. A tensor is its address."""
    function = jit.loop(loop)
    addressed = [[a if isinstance(a, int) else a.data_ptr() for a in call] for call in calls]
    return not any(run_all([partial(function, *arguments) for arguments in addressed]))


def _run_on_words(loop: str, calls: list[_Arguments]) -> None:
    if not run_loop(loop, calls):
        raise IndexError("a word has a letter that is outside the table")


def _stacks(like: Tensor, count: int) -> Tensor:
    return like.new_empty((count, *like.shape[1:]))


@dataclass(frozen=True)
class Encoded:
    """One thread's share of the words as grams, kept for the backward pass."""

    first_word: int
    scratch_stacks: int
    arguments: _Arguments
    """Those that the two loops have in common, after the shape."""


def word_product(table: Tensor, words: Tensor) -> tuple[Tensor, list[Encoded]]:
    table, words = table.contiguous(), words.contiguous()
    shape = _shape(table.shape[1:], table.element_size())
    rows, (batch, length) = table.shape[0], words.shape
    gram_length, gram_count = plan_grams(rows - 1, batch, length, shape.stack_bytes)
    width = 1 + math.ceil(length / gram_length)
    out, parts, calls = _stacks(table, batch), [], list[_Arguments]()
    for share in split(batch, batch * width * shape.step_work):
        count = share.stop - share.start
        buffers = _stacks(table, gram_count + 2), words.new_empty(gram_count + count * width)
        common = rows, count, width, gram_count, *buffers
        letters = words.data_ptr() + share.start * length * words.element_size()
        target = out.data_ptr() + share.start * shape.stack_bytes
        calls.append((shape.address, *common, table, letters, length, gram_length, target))
        parts.append(Encoded(share.start, gram_count + width + 2, common))
    _run_on_words("multiply_words", calls)
    return out, parts


def word_gradient(table: Tensor, parts: list[Encoded], out_gradient: Tensor) -> Tensor:
    out_gradient = out_gradient.contiguous()
    shape = _shape(table.shape[1:], table.element_size())
    gradients, calls = [_stacks(table, table.shape[0]) for _ in parts], list[_Arguments]()
    for part, gradient in zip(parts, gradients, strict=True):
        source = out_gradient.data_ptr() + part.first_word * shape.stack_bytes
        scratch = _stacks(table, part.scratch_stacks)
        calls.append((shape.address, *part.arguments, source, scratch, gradient))
    run_loop("multiply_words_backward", calls)
    return reduce(torch.add, gradients)


@lru_cache(maxsize=1024)
def plan_grams(letters: int, batch: int, length: int, stack_bytes: int) -> tuple[int, int]:
    """The gram length that costs the fewest products, and the number of grams up to it."""
    most = min(_MOST_GRAMS, _MOST_GRAM_BYTES // stack_bytes)
    count = 1 + letters
    plans = [(batch * length + _STEPS_PER_GRAM * count, 1, count)]
    for gram_length in range(2, _LONGEST_GRAM + 1):
        count += letters**gram_length
        if count > most:
            break
        steps = batch * math.ceil(length / gram_length)
        plans.append((steps + _STEPS_PER_GRAM * count, gram_length, count))
    return min(plans)[1:]


def prefix_products(table: Tensor, words: Tensor) -> Tensor:
    out = table.new_empty((*words.shape, *table.shape[1:]))
    _run_on_words("multiply_prefixes", [call for _, call in _prefix_calls(table, words, out)])
    return out


def prefix_gradient(table: Tensor, words: Tensor, out: Tensor, out_gradient: Tensor) -> Tensor:
    out_gradient, gradients, calls = out_gradient.contiguous(), [], list[_Arguments]()
    for share, forward in _prefix_calls(table, words, out.contiguous()):
        gradients.append(table.new_zeros(table.shape))
        calls.append((*forward, out_gradient[share], _stacks(table, 2), gradients[-1]))
    _run_on_words("multiply_prefixes_backward", calls)
    return reduce(torch.add, gradients).mT


def _prefix_calls(table: Tensor, words: Tensor, out: Tensor) -> list[tuple[slice, _Arguments]]:
    table, words = table.contiguous(), words.contiguous()
    shape = _shape(table.shape[1:], table.element_size())
    return [
        (share, (shape.address, table, len(table), words[share], *words[share].shape, out[share]))
        for share in split(len(words), words.numel() * shape.step_work)
    ]


def letter_table(logs: Tensor, signs: Tensor | None) -> tuple[Tensor, bool]:
    """The table, and whether it is finite. `signs` is contiguous, and of the dtype of `logs`."""
    table = _stacks(logs, 2 * logs.shape[0] + 1)
    return table, _run_on_logs("fill_letters", logs, signs, table)


def letter_gradient(logs: Tensor, signs: Tensor | None, table_gradient: Tensor) -> Tensor:
    gradient = _stacks(logs, logs.shape[0])
    _run_on_logs("fill_letters_backward", logs, signs, table_gradient.contiguous(), gradient)
    return gradient


def _run_on_logs(loop: str, logs: Tensor, signs: Tensor | None, *buffers: Tensor) -> bool:
    generators, *block_axes, _, size = logs.shape
    shape, blocks = _shape((size, size), 8), math.prod(block_axes)
    sizes = shape.address, size, logs.element_size(), generators, blocks
    common: _Arguments = *sizes, logs.contiguous(), 0 if signs is None else signs
    work = generators * blocks * _STEPS_PER_EXPONENTIAL * shape.step_work
    calls: list[_Arguments] = []
    for share in split(generators * blocks, work):
        scratch = logs.new_empty(13 * shape.stack_bytes // logs.element_size())
        calls.append((*common, share.start, share.stop, scratch, *buffers))
    return run_loop(loop, calls)
