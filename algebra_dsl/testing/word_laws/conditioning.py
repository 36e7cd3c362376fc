"""How much a product of matrices magnifies its rounding errors, judged from its outputs alone.

This serves only where nothing can be measured, in code that no rerun can reach into.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.nn.precision import epsilon, uncertainty
from algebra_dsl.theory import Letters

_MOST_CUTS = 257
_MOST_LETTERS = 500_000
_LONGEST_PIECE = 4

Sizes = Callable[[Sequence[Letters]], Tensor]
"""The size of each word's output, where that of the identity is 1."""


class Parts(NamedTuple):
    """The sizes of a word's prefixes, and of the suffixes that follow them."""

    prefixes: Tensor
    suffixes: Tensor


def largest_part(word: Letters, sizes: Sizes) -> float:
    return max(float(part.max()) for part in _measure_parts(word, sizes))


def _measure_parts(word: Letters, sizes: Sizes) -> Parts:
    count = max(2, min(len(word) + 1, _MOST_CUTS, _MOST_LETTERS // (len(word) + 1)))
    cuts = np.linspace(0, len(word), count).round().astype(int)
    return Parts(*sizes([word[:cut] for cut in cuts] + [word[cut:] for cut in cuts]).chunk(2))


def estimate_rounding(
    word: Letters, sizes: Sizes, dtype: torch.dtype, whole: bool, adds: bool
) -> float:
    """How far rounding may move the product of `word`, or its sum if the function `adds`.

    An error made after a prefix is carried along by the suffix, so it scales with the product
    of their sizes, which exceeds the size of the whole wherever letters cancel. `whole` numbers
    are exact for as long as they are small.
    """
    prefixes, suffixes = _measure_parts(word, sizes)
    carried = prefixes.maximum(suffixes) if adds else prefixes * suffixes
    if whole and carried.max() * epsilon(dtype) < 1:
        return 0.0
    steps = float(carried.mean()) * (len(word) + 1)
    if adds:
        return uncertainty(dtype) * steps
    if len(prefixes) == len(word) + 1:
        steps += _largest_piece(word, Parts(prefixes, suffixes), sizes)
    # In a product taken as a tree, two distant cancellations can compound.
    compounded = float(carried.max().square() / prefixes[-1].clamp(min=1))
    return 2 * uncertainty(dtype) * steps + 4 * epsilon(dtype) * compounded * (len(word) > 2)


def _largest_piece(word: Letters, parts: Parts, sizes: Sizes) -> float:
    """The same for a short piece that is multiplied out on its own, as fast kernels do."""
    widths, length = range(1, _LONGEST_PIECE + 1), len(word)
    if length < 3:
        return 0.0
    pieces = sizes([word[at : at + width] for width in widths for at in range(length)])
    pieces = pieces.view(len(widths), length)
    largest = 0.0
    for first, second in product(widths, repeat=2):
        if (count := length - first - second + 1) > 0:
            inner = pieces[first - 1, :count] * pieces[second - 1, first : first + count]
            carried = parts.prefixes[:count] * inner * parts.suffixes[first + second :]
            largest = max(largest, float(carried.max()))
    return largest
