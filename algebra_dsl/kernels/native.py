"""Calls the native loops: sizes their buffers, and shares a batch among threads.

Everything here takes float32 or float64 tensors on the CPU, and knows nothing of autograd.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.kernels import jit
from algebra_dsl.kernels.threads import map_parts, split

_MOST_GRAMS = 8192
_MOST_GRAM_BYTES = 8 << 20
_LONGEST_GRAM = 16
_STEPS_PER_GRAM = 2
"""What a gram costs to build and to differentiate, in steps along a word."""
_STEP_OVERHEAD = 100
"""What a step costs besides its arithmetic, in multiply-adds."""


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


def _run(loop: str, *arguments: Tensor | int) -> None:
    integers = [each if isinstance(each, int) else each.data_ptr() for each in arguments]
    if jit.loop(loop)(*integers):
        raise IndexError("a word has a letter that is outside the table")


def _stacks(like: Tensor, count: int) -> Tensor:
    return like.new_empty((count, *like.shape[1:]))


@dataclass(frozen=True)
class EncodedWords:
    """One thread's share of the words as grams, kept for the backward pass."""

    share: slice
    grams: Tensor
    used: Tensor
    codes: Tensor

    def arguments(self) -> tuple[Tensor | int, ...]:
        return self.grams, self.grams.shape[0], self.used, self.codes, *self.codes.shape


def word_product(table: Tensor, words: Tensor) -> tuple[Tensor, list[EncodedWords]]:
    table, words = table.contiguous(), words.contiguous()
    shape = _shape(table.shape[1:], table.element_size())
    rows, (batch, length) = table.shape[0], words.shape
    gram_length, gram_count = _plan_grams(rows - 1, batch, length, shape.stack_bytes)
    width = 1 + math.ceil(length / gram_length)
    out = _stacks(table, batch)

    def multiply(share: slice) -> EncodedWords:
        count = share.stop - share.start
        used, codes = words.new_zeros(gram_count), words.new_empty((count, width))
        letters = words.data_ptr() + share.start * length * words.element_size()
        _run("encode_words", letters, count, length, rows, gram_length, codes, width, used)
        part = EncodedWords(share, _stacks(table, gram_count), used, codes)
        buffers = _stacks(table, 2), out.data_ptr() + share.start * shape.stack_bytes
        _run("multiply_words", shape.address, table, rows, *part.arguments(), *buffers)
        return part

    return out, map_parts(multiply, split(batch, batch * width * shape.step_work))


def word_gradient(table: Tensor, encoded: list[EncodedWords], out_gradient: Tensor) -> Tensor:
    out_gradient, rows = out_gradient.contiguous(), table.shape[0]
    shape = _shape(table.shape[1:], table.element_size())

    def differentiate(part: EncodedWords) -> Tensor:
        source = out_gradient.data_ptr() + part.share.start * shape.stack_bytes
        scratch = _stacks(table, part.codes.shape[1] + 2), torch.empty_like(part.grams)
        gradient = _stacks(table, rows)
        arguments = shape.address, rows, *part.arguments(), source, *scratch, gradient
        _run("multiply_words_backward", *arguments)
        return gradient

    return reduce(torch.add, map_parts(differentiate, encoded))


@lru_cache(maxsize=1024)
def _plan_grams(letters: int, batch: int, length: int, stack_bytes: int) -> tuple[int, int]:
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
    table, words = table.contiguous(), words.contiguous()
    shape = _shape(table.shape[1:], table.element_size())
    out = table.new_empty((*words.shape, *table.shape[1:]))

    def multiply(share: slice) -> None:
        letters = words[share]
        arguments = shape.address, table, len(table), letters, *letters.shape, out[share]
        _run("multiply_prefixes", *arguments)

    map_parts(multiply, split(len(words), words.numel() * shape.step_work))
    return out


def prefix_gradient(table: Tensor, words: Tensor, out: Tensor, out_gradient: Tensor) -> Tensor:
    table, words, out, out_gradient = (x.contiguous() for x in (table, words, out, out_gradient))
    shape = _shape(table.shape[1:], table.element_size())

    def differentiate(share: slice) -> Tensor:
        letters, transposed = words[share], torch.zeros_like(table)
        arguments = shape.address, table, len(table), letters, *letters.shape, out[share]
        buffers = out_gradient[share], _stacks(table, 2), transposed
        _run("multiply_prefixes_backward", *arguments, *buffers)
        return transposed.mT

    shares = split(len(words), words.numel() * shape.step_work)
    return reduce(torch.add, map_parts(differentiate, shares))


def exponentiate(logs: np.ndarray, directions: np.ndarray | None = None) -> np.ndarray:
    """exp of each matrix of `logs` in float64 or, given `directions`, its derivative along them."""
    logs, size = np.ascontiguousarray(logs, np.float64), logs.shape[-1]
    if directions is not None:
        directions = np.ascontiguousarray(directions, np.float64)
    shape, out = _shape((size, size), logs.itemsize), np.empty(logs.shape)

    def evaluate(share: slice) -> None:
        offset, scratch = share.start * shape.stack_bytes, np.empty((5, size, size))
        along = 0 if directions is None else directions.ctypes.data + offset
        arguments = shape.address, logs.ctypes.data + offset, along, share.stop - share.start, size
        _run("exponentiate", *arguments, scratch.ctypes.data, out.ctypes.data + offset)

    count = logs.size // size**2
    map_parts(evaluate, split(count, count * 32 * shape.step_work))
    return out
