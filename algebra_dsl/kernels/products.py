"""The product along a word, and that of every prefix, by the fastest path that applies."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.kernels import dispatch, native, portable

_HALF_DTYPES = (torch.float16, torch.bfloat16)
_LONGEST_UNCUT_WORD = 4096
_SEGMENT_LENGTH = 1024


def word_product(table: Tensor, words: Tensor) -> Tensor:
    """`[batch, ..., d, d]`: the product of `table[letter]` along each row of `words`.

    `table` is `[letters, ..., d, d]`, real or complex, and `words` is `[batch, length]`. The letter
    0 pads: row 0 stands for the identity, and is neither read nor given a gradient.
    """
    return _apply(_native_word_product, portable.word_product, table, words)


def prefix_products(table: Tensor, words: Tensor) -> Tensor:
    """`[batch, length, ..., d, d]`: `word_product` of each word up to and with each letter."""
    return _apply(_PrefixProducts.apply, portable.prefix_products, table, words)


def real_form(matrices: Tensor) -> Tensor:
    """A complex A + iB as the real `[[A, -B], [B, A]]`. Real matrices stay as they are."""
    if not matrices.is_complex():
        return matrices
    real, imaginary = matrices.real, matrices.imag
    return torch.cat([torch.cat([real, -imaginary], -1), torch.cat([imaginary, real], -1)], -2)


def _apply(
    native_path: Callable[[Tensor, Tensor], Tensor],
    torch_path: Callable[[Tensor, Tensor], Tensor],
    table: Tensor,
    words: Tensor,
) -> Tensor:
    dispatch.require_square(table, "the table")
    if words.ndim != 2 or words.dtype != torch.int64:
        raise ValueError(
            f"words must be int64 [batch, length], not {words.dtype} {list(words.shape)}"
        )
    if table.is_complex():
        # The real form of a product is the product of the real forms.
        size = table.shape[-1]
        product = _apply(native_path, torch_path, real_form(table), words)
        return torch.complex(product[..., :size, :size], product[..., size:, :size])
    if table.dtype in _HALF_DTYPES:
        return _apply(native_path, torch_path, table.float(), words).to(table.dtype)
    plain_words = dispatch.is_eager(words) and words.is_cpu and words.numel() > 0
    if plain_words and dispatch.runs_natively(table):
        return native_path(table, words)
    return torch_path(table, words)


def _native_word_product(table: Tensor, words: Tensor) -> Tensor:
    """Long words are cut into segments, which bounds memory and gives every thread a share."""
    batch, length = words.shape
    if length <= _LONGEST_UNCUT_WORD:
        return _WordProduct.apply(table, words)
    padded = torch.nn.functional.pad(words, (0, -length % _SEGMENT_LENGTH))
    segments = _WordProduct.apply(table, padded.reshape(-1, _SEGMENT_LENGTH))
    in_order = torch.arange(1, len(segments) + 1, device=words.device).view(batch, -1)
    return _native_word_product(torch.cat([table[:1], segments]), in_order)


class _WordProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, words: Tensor) -> Tensor:
        out, ctx.encoded = native.word_product(table, words)
        ctx.save_for_backward(table, words)
        return out

    @staticmethod
    def backward(ctx: Any, out_gradient: Tensor) -> tuple[Tensor, None]:
        table, words = ctx.saved_tensors
        if dispatch.needs_torch_backward(out_gradient):
            product = partial(portable.word_product, words=words)
            return dispatch.torch_backward(product, table, out_gradient), None
        return native.word_gradient(table, ctx.encoded, out_gradient), None


class _PrefixProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, words: Tensor) -> Tensor:
        out = native.prefix_products(table, words)
        ctx.save_for_backward(table, words, out)
        return out

    @staticmethod
    def backward(ctx: Any, out_gradient: Tensor) -> tuple[Tensor, None]:
        table, words, out = ctx.saved_tensors
        if dispatch.needs_torch_backward(out_gradient):
            products = partial(portable.prefix_products, words=words)
            return dispatch.torch_backward(products, table, out_gradient), None
        return native.prefix_gradient(table, words, out, out_gradient), None
