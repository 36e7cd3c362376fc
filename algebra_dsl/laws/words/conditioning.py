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

from algebra_dsl.laws.words.calls import WordCalls
from algebra_dsl.laws.words.rewrites import Pair
from algebra_dsl.nn.precision import (
    as_rows,
    epsilon,
    is_exact,
    magnitude,
    uncertainty,
    working_dtype,
)
from algebra_dsl.theory import Letters

_MOST_CUTS = 257
_MOST_LETTERS = 500_000
_LONGEST_PIECE = 4
_WORDS_PER_CALL = 512

Sizes = Callable[[Sequence[Letters]], Tensor]
"""The size of each word's output, where that of the identity is 1."""


class _Cuts(NamedTuple):
    """The sizes of a word's prefixes, and of the suffixes that follow them."""

    prefixes: Tensor
    suffixes: Tensor


class Conditioning:
    """Of one part of a function's output.

    Args:
        calls: gives the products: the function itself, or the matrices that it reads.
        products, outputs: the parts of what `calls` and the function give on short words.
        counts: zeroes the entries that say nothing of a product's size, such as masks.
    """

    def __init__(
        self,
        calls: WordCalls,
        products: list[Tensor],
        outputs: list[Tensor],
        part: int,
        counts: Callable[[Tensor], Tensor],
    ) -> None:
        self._calls, self._is_read_out = calls, products is not outputs
        self._part = 0 if self._is_read_out else part
        self._counts = (lambda each: each) if self._is_read_out else counts
        self._dtype = working_dtype(as_rows(outputs[part]))
        short = self._counts(as_rows(products[self._part]))
        self._first = set(short[0].unique().tolist())
        # An identity matrix shows the scale at which outputs multiply. Otherwise, guess it.
        self._unit = 1.0 if self._first in ({0, 1}, {1}) else float(magnitude(short).mean())
        typical = float(magnitude(counts(as_rows(outputs[part]))).mean())
        self._output_unit = typical if self._is_read_out else self._unit

    def overflows(self, pair: Pair) -> bool:
        """Whether the outputs of `pair` grew out of range, rather than turned NaN of a sudden."""
        if not (self._unit and self._dtype.is_floating_point):
            return False
        # A readout may overflow well before the matrices that it reads.
        limit = torch.finfo(self._dtype).max ** (0.1 if self._is_read_out else 0.5)
        cuts = (each for word in pair for each in _measure_parts(word, self._sizes))
        return any(float(sizes.max()) > limit for sizes in cuts)

    def rounding(self, pair: Pair) -> float:
        """How far rounding may part the outputs of `pair`."""
        if not (self._unit and self._dtype.is_floating_point):
            return 0.0
        whole = bool(is_exact(self._outputs(pair)).all())
        adds = not self._is_read_out and self._first == {0}
        errors = (_word_rounding(word, self._sizes, self._dtype, whole, adds) for word in pair)
        return sum(errors) * self._output_unit

    def _outputs(self, words: Sequence[Letters]) -> Tensor:
        return self._counts(as_rows(self._calls(words)[self._part]))

    def _sizes(self, words: Sequence[Letters]) -> Tensor:
        # One call is much quicker than one for each length, and padding hardly changes sizes.
        width = max(map(len, words)) if self._calls.pads else 0
        filled = [word + (0,) * (width - len(word)) or self._calls.alphabet[:1] for word in words]
        batches = (
            filled[at : at + _WORDS_PER_CALL] for at in range(0, len(filled), _WORDS_PER_CALL)
        )
        return torch.cat([magnitude(self._outputs(each)) for each in batches]) / self._unit


def _measure_parts(word: Letters, sizes: Sizes) -> _Cuts:
    count = max(2, min(len(word) + 1, _MOST_CUTS, _MOST_LETTERS // (len(word) + 1)))
    cuts = np.linspace(0, len(word), count).round().astype(int)
    return _Cuts(*sizes([word[:cut] for cut in cuts] + [word[cut:] for cut in cuts]).chunk(2))


def _word_rounding(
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
        steps += _largest_piece(word, _Cuts(prefixes, suffixes), sizes)
    # In a product taken as a tree, two distant cancellations can compound.
    compounded = float(carried.max().square() / prefixes[-1].clamp(min=1))
    return 2 * uncertainty(dtype) * steps + 4 * epsilon(dtype) * compounded * (len(word) > 2)


def _largest_piece(word: Letters, parts: _Cuts, sizes: Sizes) -> float:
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
