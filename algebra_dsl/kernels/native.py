"""Calls the native loops: sizes their buffers, and shares a batch among threads.

Everything here takes float32 or float64 tensors on the CPU, and knows nothing of autograd.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.kernels import jit
from algebra_dsl.kernels.threads import run_all, split

_MOST_GRAMS = 8192
_MOST_GRAM_BYTES = 8 << 20
_LONGEST_GRAM = 16
_STEPS_PER_GRAM = 2
"""What a gram costs to build and to differentiate, in steps along a word."""
_STEPS_PER_EXPONENTIAL = 32
_STEP_OVERHEAD = 100
"""What a step costs besides its arithmetic, in multiply-adds."""

_Arguments = tuple[Tensor | np.ndarray | int, ...]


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


def _run(loop: str, calls: list[_Arguments]) -> None:
    """One call of `loop` for each thread. A tensor or an array is passed as its address."""
    function = jit.loop(loop)
    if any(run_all([partial(function, *map(_integer, arguments)) for arguments in calls])):
        raise IndexError("a word has a letter that is outside the table")


def _integer(argument: Tensor | np.ndarray | int) -> int:
    if isinstance(argument, int):
        return argument
    return argument.ctypes.data if isinstance(argument, np.ndarray) else argument.data_ptr()


def _stacks(like: Tensor, count: int) -> Tensor:
    return like.new_empty((count, *like.shape[1:]))


def _start(tensor: Tensor, share: slice) -> int:
    """The address of `tensor[share]`, without the cost of a view."""
    return tensor.data_ptr() + share.start * tensor.stride(0) * tensor.element_size()


@dataclass(frozen=True)
class EncodedWords:
    """One thread's share of the words as grams, kept for the backward pass."""

    share: slice
    grams: Tensor
    used: Tensor
    codes: Tensor

    def arguments(self) -> _Arguments:
        return self.grams, self.grams.shape[0], self.used, self.codes, *self.codes.shape


def word_product(table: Tensor, words: Tensor) -> tuple[Tensor, list[EncodedWords]]:
    table, words = table.contiguous(), words.contiguous()
    shape = _shape(table.shape[1:], table.element_size())
    rows, (batch, length) = table.shape[0], words.shape
    gram_length, gram_count = plan_grams(rows - 1, batch, length, shape.stack_bytes)
    width = 1 + math.ceil(length / gram_length)
    out = _stacks(table, batch)
    parts, encodings, products = [], list[_Arguments](), list[_Arguments]()
    for share in split(batch, batch * width * shape.step_work):
        count = share.stop - share.start
        used, codes = words.new_zeros(gram_count), words.new_empty((count, width))
        part = EncodedWords(share, _stacks(table, gram_count), used, codes)
        parts.append(part)
        encodings.append(
            (_start(words, share), count, length, rows, gram_length, codes, width, used)
        )
        buffers = _stacks(table, 2), _start(out, share)
        products.append((shape.address, table, rows, *part.arguments(), *buffers))
    _run("encode_words", encodings)
    _run("multiply_words", products)
    return out, parts


def word_gradient(table: Tensor, encoded: list[EncodedWords], out_gradient: Tensor) -> Tensor:
    out_gradient, rows = out_gradient.contiguous(), table.shape[0]
    shape = _shape(table.shape[1:], table.element_size())
    gradients, calls = [_stacks(table, rows) for _ in encoded], list[_Arguments]()
    for part, gradient in zip(encoded, gradients, strict=True):
        scratch = _stacks(table, part.codes.shape[1] + 2), torch.empty_like(part.grams)
        source = _start(out_gradient, part.share)
        calls.append((shape.address, rows, *part.arguments(), source, *scratch, gradient))
    _run("multiply_words_backward", calls)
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
    table, words = table.contiguous(), words.contiguous()
    shape = _shape(table.shape[1:], table.element_size())
    out = table.new_empty((*words.shape, *table.shape[1:]))
    calls: list[_Arguments] = [
        (shape.address, table, len(table), words[share], *words[share].shape, out[share])
        for share in split(len(words), words.numel() * shape.step_work)
    ]
    _run("multiply_prefixes", calls)
    return out


def prefix_gradient(table: Tensor, words: Tensor, out: Tensor, out_gradient: Tensor) -> Tensor:
    table, words, out, out_gradient = (x.contiguous() for x in (table, words, out, out_gradient))
    shape = _shape(table.shape[1:], table.element_size())
    shares = split(len(words), words.numel() * shape.step_work)
    gradients, calls = [torch.zeros_like(table) for _ in shares], list[_Arguments]()
    for share, gradient in zip(shares, gradients, strict=True):
        forward = shape.address, table, len(table), words[share], *words[share].shape, out[share]
        calls.append((*forward, out_gradient[share], _stacks(table, 2), gradient))
    _run("multiply_prefixes_backward", calls)
    return reduce(torch.add, gradients).mT


def exponentiate(logs: np.ndarray, directions: np.ndarray | None = None) -> np.ndarray:
    """exp of each matrix of `logs` in float64 or, given `directions`, its derivative along them."""
    size = logs.shape[-1]
    flat = np.ascontiguousarray(logs, np.float64).reshape(-1, size, size)
    if directions is not None:
        directions = np.ascontiguousarray(directions, np.float64).reshape(flat.shape)
    shape, out = _shape((size, size), flat.itemsize), np.empty(flat.shape)
    calls: list[_Arguments] = []
    for share in split(len(flat), len(flat) * _STEPS_PER_EXPONENTIAL * shape.step_work):
        along = 0 if directions is None else directions[share]
        count, scratch = share.stop - share.start, np.empty((5, size, size))
        calls.append((shape.address, flat[share], along, count, size, scratch, out[share]))
    _run("exponentiate", calls)
    return out.reshape(logs.shape)
