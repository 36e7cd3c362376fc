"""Call a function of words in batches, and judge the differences between its outputs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels.fixed_words import pad_words
from algebra_dsl.laws import rounding
from algebra_dsl.testing.isolation import device_of
from algebra_dsl.testing.word_laws.conditioning import measure_parts, rounding_bound
from algebra_dsl.testing.word_laws.moves import Pair
from algebra_dsl.theory import Letters, Theory

WordFunction = Callable[[Tensor], Any]

SHORT = 8
"""Up to this length, neither an overflow nor a refusal of the word is excused."""

_LETTERS_PER_CALL = 32_768
_ENTRIES_PER_BATCH = 2_000_000
_PAIRS_PER_BATCH = 4096
_JITTER_COPIES = 4
_SMALLEST_MASK = 1e4


class Comparison(NamedTuple):
    """For each pair. An error is infinite where an output is not finite, and NaN if untested."""

    errors: Tensor
    allowed: Tensor
    """What rounding explains if the words are well-conditioned."""
    gaps: Tensor


class _TooLongError(Exception):
    pass


class Probe:
    """Words go to the function unpadded, grouped by length, so that a leak blames one law only.

    `gauge` gives the matrices behind the function's outputs, where those are known.
    """

    def __init__(
        self,
        function: WordFunction,
        theory: Theory,
        max_length: int | None = None,
        gauge: Probe | None = None,
    ) -> None:
        self.function = function
        self.theory = theory
        self.max_length = math.inf if max_length is None else max_length
        self.notes: dict[str, str] = {}
        self._gauge = gauge
        self._device = device_of(function)
        self._longest_accepted = 0
        self._shape: torch.Size | None = None
        self._masks: Tensor | None = None
        short = self([(), *((letter,) for letter in theory.alphabet[:64])])
        self.batch = max(1, min(_PAIRS_PER_BATCH, _ENTRIES_PER_BATCH // (2 * short[0].numel())))
        seen = torch.cat([short, self._padded(self._random_words())])
        self.dtype = rounding.working_dtype(seen)
        self._masks = _find_masks(seen)
        short = self._unmasked(short)
        self.floor = float(rounding.magnitude(short).mean())
        """The size of a typical output. Errors of smaller outputs are relative to it."""
        # An identity matrix shows the scale at which outputs multiply. Otherwise, guess it.
        is_identity = set(short[0].unique().tolist()) in ({0, 1}, {1})
        self._unit = 1.0 if is_identity else self.floor

    def __call__(self, words: Sequence[Letters]) -> Tensor:
        return self._unmasked(self.outputs(words))

    def outputs(self, words: Sequence[Letters]) -> Tensor:
        """`[words, ...]`, on the CPU, masks and all. The empty word is passed as one 0."""
        groups: dict[int, list[int]] = defaultdict(list)
        for place, word in enumerate(words):
            groups[len(word) or 1].append(place)
        order, outputs = [], []
        for _, places in sorted(groups.items()):
            rows = np.array([words[place] or (0,) for place in places], dtype=np.int64)
            outputs.append(self._in_chunks(torch.from_numpy(rows)))
            order += places
        return torch.cat(outputs)[torch.tensor(order).argsort()]

    def compare(self, pairs: Sequence[Pair]) -> Comparison:
        lengths = torch.tensor([max(len(u), len(v)) for u, v in pairs], dtype=torch.float64)
        errors, gaps = torch.full((2, len(pairs)), math.nan, dtype=torch.float64)
        pending = torch.arange(len(pairs))
        while len(pending := pending[lengths[pending] <= self.max_length]):
            places = pending[: self.batch]
            try:
                left, right = self._sides([pairs[place] for place in places.tolist()])
            except _TooLongError:
                continue
            finite = _is_finite(left) & _is_finite(right)
            errors[places] = rounding.relative_error(left, right, self.floor).where(
                finite, math.inf
            )
            gaps[places] = rounding.distance(left, right)
            pending = pending[self.batch :]
        return Comparison(errors, rounding.allowance(self.dtype, lengths), gaps)

    def within_jitter(self, pairs: Sequence[Pair], gaps: Tensor) -> Tensor:
        """Which of the `gaps` between the outputs of `pairs` the function's own noise explains."""
        # Each copy is jittered differently, which catches an output that flips only now and then.
        copies = max(1, min(_JITTER_COPIES, self.batch // len(pairs)))
        words = pad_words([w or (0,) for side in zip(*pairs, strict=True) for w in side * copies])
        try:
            explained = rounding.within_jitter(
                lambda: self._padded(words.clone()).chunk(2), gaps.repeat(copies)
            )
        except AlgebraError:
            # The function has run on these words, so it is the jitter that it cannot take.
            return torch.zeros(len(pairs), dtype=torch.bool)
        return explained.view(copies, -1).any(0)

    def within_growth(self, pair: Pair, gap: float) -> bool:
        """Whether large partial products explain the `gap` between the outputs of `pair`.

        This needs no view of the function's inside, so it serves for NumPy and native code too.
        """
        gauge = self._gauge or self
        if not gauge.floor:
            return False
        bound = sum(rounding_bound(word, gauge._sizes, self.dtype) for word in pair)
        return gap <= bound * (self._unit if gauge is self else self.floor)

    def overflows(self, pair: Pair) -> bool:
        """Whether the outputs of `pair` grew out of range, rather than turned NaN of a sudden."""
        gauge = self._gauge or self
        if not gauge.floor or not self.dtype.is_floating_point:
            return False
        peak = max(float(part.max()) for word in pair for part in measure_parts(word, gauge._sizes))
        # A readout may overflow well before the matrices that it reads.
        return peak > torch.finfo(self.dtype).max ** (0.5 if gauge is self else 0.1)

    @cached_property
    def instability(self) -> str | None:
        """Why a word's output is not a function of that word alone, if it is not."""
        words = self._random_words()

        def differs(first: Tensor, second: Tensor) -> bool:
            errors = rounding.relative_error(first, second, self.floor).nan_to_num(0, 0)
            return bool(errors.max() > 100 * rounding.allowance(self.dtype, words.shape[1]))

        outputs = self._padded(words.clone())
        if differs(outputs, self._padded(words.clone())):
            return "The same words get different outputs on two calls. Is dropout on? Try eval()."
        if differs(outputs[:2], self._padded(words[:2].clone())):
            return "A word's output depends on the rest of its batch. For BatchNorm, try eval()."
        return None

    def _random_words(self) -> Tensor:
        letters = torch.tensor(self.theory.alphabet)
        shape = min(64, 2 * self.batch), int(min(4, self.max_length))
        rng = torch.Generator().manual_seed(0)
        return letters[torch.randint(len(letters), shape, generator=rng)]

    def _unmasked(self, outputs: Tensor) -> Tensor:
        if self._masks is None:
            return outputs
        gaps = (outputs / self._masks - 1).abs()
        return outputs.masked_fill(gaps <= rounding.allowance(self.dtype, SHORT), 0)

    def _sides(self, pairs: Sequence[Pair]) -> Sequence[Tensor]:
        return self([u for u, _ in pairs] + [v for _, v in pairs]).chunk(2)

    def _sizes(self, words: Sequence[Letters]) -> Tensor:
        chunks = pad_words([word or (0,) for word in words]).split(2 * self.batch)
        return torch.cat([rounding.magnitude(self._padded(part)) for part in chunks]) / self._unit

    def _padded(self, words: Tensor) -> Tensor:
        return self._unmasked(self._in_chunks(words))

    def _in_chunks(self, words: Tensor) -> Tensor:
        rows = max(2, _LETTERS_PER_CALL // words.shape[1])
        return torch.cat([self._call(chunk) for chunk in words.split(rows)])

    def _call(self, words: Tensor) -> Tensor:
        count, width = words.shape
        # A lone word is doubled: `squeeze()` and batch statistics trip on a batch of one.
        batch = words.repeat(2, 1) if count == 1 else words
        try:
            result = self.function(batch.to(self._device))
        except Exception as error:
            raise self._refusal(error, batch) from error
        self._longest_accepted = max(self._longest_accepted, width)
        outputs = as_outputs(result, len(batch))
        self._shape = outputs.shape[1:] if self._shape is None else self._shape
        if outputs.shape[1:] != self._shape:
            raise AlgebraError(
                f"a word's output has the shape {list(self._shape)} at length 1 "
                f"and {list(outputs.shape[1:])} at length {width}",
                hint="Return one output for the whole word, such as the last state or a mean.",
            )
        return outputs[:count]

    def _refusal(self, error: Exception, words: Tensor) -> Exception:
        width, cause = words.shape[1], f"{type(error).__name__}: {error}"
        if width > max(SHORT, self._longest_accepted):
            self.max_length = width - 1
            self.notes["length"] = (
                f"No word longer than {width - 1} letters was tested, because the function "
                f"raised {cause}. If that is its limit, pass `max_length`."
            )
            return _TooLongError()
        return AlgebraError(
            f"on words of shape {list(words.shape)}, the function raised {cause}",
            hint="It is given an int64 tensor [batch, length] in which generator k is k, its "
            "inverse is -k and 0 pads.\nFor token ids, one-hot codes, text or a fixed width, "
            "wrap it in `algebra_dsl.testing.adapt`.",
        )


def as_outputs(result: Any, count: int) -> Tensor:
    """What a user's function returned, as a real tensor `[count, ...]` of our own on the CPU."""
    try:
        if isinstance(result, list | tuple) and result and isinstance(result[0], Tensor):
            result = torch.stack(list(result))
        if not isinstance(result, Tensor):
            result = torch.from_numpy(np.array(result))
    except (TypeError, ValueError, RuntimeError):
        raise AlgebraError(
            f"the function returned a {type(result).__name__} that is not an array of numbers",
            hint="Return one tensor or array [batch, ...].",
        ) from None
    if result.shape[:1] != (count,) or result.numel() == 0:
        raise AlgebraError(
            f"for a batch of {count}, the function returned the shape {list(result.shape)}",
            hint="Return one tensor or array [batch, ...], with the batch first.",
        )
    outputs = result.detach().to("cpu", copy=True)
    if outputs.is_complex():
        return torch.view_as_real(outputs.resolve_conj())
    return outputs if outputs.is_floating_point() else outputs.long()


def _find_masks(outputs: Tensor) -> Tensor | None:
    """Huge constant entries, such as masked logits, which would dwarf every error; else NaN."""
    if not outputs.is_floating_point():
        return None
    constant = (outputs == outputs[0]).all(0)
    masks = constant & (outputs[0].abs() >= _SMALLEST_MASK)
    return outputs[0].where(masks, math.nan) if masks.any() and not constant.all() else None


def _is_finite(outputs: Tensor) -> Tensor:
    return outputs.isfinite().reshape(len(outputs), -1).all(1)
