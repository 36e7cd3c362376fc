"""Products of exact matrices that are not orthogonal, in which large entries may cancel.

The matrix of `u u^-1` is small, but its rounding is as large as that of `u` squared. So rounding is
measured, by multiplying again with the last digits of the letters changed. A word that it harms
is multiplied anew in float64, without the letters that cancel at sight.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from algebra_dsl.algebras.shared.matrix_moving import Blocks
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import pad_words, word_product
from algebra_dsl.nn.complex_numbers import as_pairs
from algebra_dsl.theory import Letters

SWALLOWED = 1e-4
"""A result with a larger relative error is refused."""
_HARMLESS_GROWTH = 1e3
_DIGITS_KEPT = 0.6
"""The share of its dtype's digits that a result keeps, or else it is computed again."""


def may_cancel(stretch: float, letters: int) -> bool:
    """Whether a product of so many factors, none with a norm above `stretch`, can lose much."""
    return 1 < stretch < math.inf and letters * math.log(stretch) > math.log(_HARMLESS_GROWTH)


def nudged(table: Tensor) -> Tensor:
    """With the last digits of each entry changed, always in the same way."""
    steps = torch.arange(table.numel(), device=table.device).view(table.shape)
    noise = (steps * steps % 1009 % 5 - 2).to(table.real.dtype)
    return table.detach() * (1 + torch.finfo(table.dtype).eps * noise)


def relative_errors(values: Tensor, again: Tensor) -> Tensor:
    """The largest in each row. Numbers below 1 count as 1, and an overflow as an infinite error."""
    values, again = (as_pairs(each.detach()).flatten(1) for each in (values, again))
    errors = (values - again).abs().amax(1) / values.abs().amax(1).clamp(min=1)
    return errors.nan_to_num(math.inf)


def stable_products(
    tables: Blocks,
    words: Tensor,
    wide_tables: Callable[[], Blocks],
    shorten: Callable[[Sequence[int]], Letters],
    seen: Callable[[Blocks], Tensor],
) -> tuple[Blocks, Tensor]:
    """The products, in float64 if any needed it, and which of them rounding swallowed even so.

    Args:
        tables, wide_tables: the letter tables, and what gives them in float64.
        words: `[batch, length]`.
        shorten: a shorter word, whose product makes no difference to `seen`.
        seen: the numbers `[batch, ...]` that matter of some products.
    """

    def multiplied(tables: Blocks, words: Tensor) -> tuple[Blocks, Tensor]:
        products = [word_product(table, words) for table in tables]
        with torch.no_grad():
            again = [word_product(nudged(table), words) for table in tables]
            return products, relative_errors(seen(products), seen(again))

    products, errors = multiplied(tables, words)
    harmed = errors > torch.finfo(tables[0].dtype).eps ** _DIGITS_KEPT
    if not harmed.any():
        return products, harmed
    shorter = pad_words([shorten([*filter(None, word)]) for word in words[harmed].tolist()])
    wide = [table.to(words.device) for table in wide_tables()]
    mended, errors = multiplied(wide, shorter.to(words.device))
    # The others are multiplied again, since an overflow among the harmed would reach the gradient.
    products = [word_product(table, words * ~harmed[:, None]) for table in tables]
    pairs = zip(products, mended, strict=True)
    swallowed = harmed.masked_scatter(harmed, (errors > SWALLOWED) & errors.isfinite())
    return [old.to(new).index_put((harmed,), new) for old, new in pairs], swallowed


def swallowed_error(result: str, letters: int, mend: str = "") -> AlgebraError:
    return AlgebraError(
        f"rounding swallows the {result} of a word of {letters:,} letters, even in float64",
        hint=f"Large entries cancel in its product. Give a shorter word for it. {mend}".strip(),
    )
