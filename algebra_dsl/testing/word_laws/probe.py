"""Compare the outputs of a function on pairs of words."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.laws.judge import Judge, Sides, Trial, errors_of
from algebra_dsl.laws.rewrites import Pair
from algebra_dsl.nn import precision
from algebra_dsl.testing.word_laws.calls import Caller, TooLongError, WordFunction
from algebra_dsl.testing.word_laws.conditioning import Sizes, estimate_rounding, largest_part
from algebra_dsl.theory import Letters, Theory

_ENTRIES_PER_BATCH = 2_000_000
_PAIRS_PER_BATCH = 4096
_SMALLEST_MASK = 1e4

Result = TypeVar("Result")


class Probe:
    """A function of words, with what is known of the sizes of its outputs.

    Args:
        letters: the only ones to feed it. Without 0 among them, it never gets the empty word.
        matrices: a probe of the matrices from which its outputs are read, where those are known.
    """

    def __init__(
        self,
        function: WordFunction,
        theory: Theory,
        max_length: int | None = None,
        *,
        letters: Letters | None = None,
        per_position: bool = False,
        matrices: Probe | None = None,
    ) -> None:
        self.theory = theory
        self.pads = letters is None or 0 in letters
        self.alphabet = tuple(k for k in theory.alphabet if letters is None or k in letters)
        self.call = Caller(function, self.alphabet[0], max_length, per_position)
        self.judge = Judge(function)
        self._matrices = matrices
        short = self.call([*([()] * self.pads), *((letter,) for letter in self.alphabet[:64])])
        entries = sum(part[0].numel() for part in short)
        self.batch = max(1, min(_PAIRS_PER_BATCH, _ENTRIES_PER_BATCH // (2 * entries)))
        seen = list(map(torch.cat, zip(short, self.call(self._random_words()), strict=True)))
        self.dtypes = [precision.working_dtype(precision.as_rows(part)) for part in seen]
        self._masks = list(map(_find_masks, seen))
        short = self._unmasked(short)
        self.floors = [float(precision.magnitude(part).mean()) for part in short]
        """The size of a typical output. Errors of smaller outputs are relative to it."""
        self._first = [set(precision.as_rows(part)[0].unique().tolist()) for part in short]

    @property
    def max_length(self) -> float:
        return self.call.max_length

    def __call__(self, words: Sequence[Letters]) -> list[Tensor]:
        return self._unmasked(self.call(words))

    def takes(self, word: Letters) -> bool:
        return len(word) <= self.max_length and (self.pads or len(word) > 0)

    def errors(self, pairs: Sequence[Pair]) -> Tensor:
        """The relative errors, without a judgement. NaN where the function cannot take a pair."""
        errors = torch.full((len(pairs),), math.nan, dtype=torch.float64, device="cpu")
        for places, sides in self._batches(pairs, lambda some, _: self._sides(some)):
            errors[places] = errors_of(sides, self.floors).amax(0)
        return errors

    def trials(
        self, pairs: Sequence[Pair], tolerances: Sequence[float | None]
    ) -> Iterator[tuple[list[int], Trial]]:
        """The pairs that the function takes, in batches, each with their places in `pairs`."""
        bounds = torch.from_numpy(np.array(tolerances, dtype=np.float64))
        return self._batches(pairs, lambda some, places: self._trial(some, bounds[places]))

    def overflows(self, pair: Pair, part: int) -> bool:
        """Whether the outputs of `pair` grew out of range, rather than turned NaN of a sudden."""
        sizes, dtype = self._sizes(part), self.dtypes[part]
        if sizes is None or not dtype.is_floating_point:
            return False
        # A readout may overflow well before the matrices that it reads.
        limit = torch.finfo(dtype).max ** (0.1 if self._matrices else 0.5)
        return max(largest_part(word, sizes) for word in pair) > limit

    def unsteadiness(self) -> str | None:
        """Why a word's output is not a function of that word alone, if it is not."""
        words = self._random_words()

        def differ(first: list[Tensor], second: list[Tensor]) -> bool:
            errors = errors_of(list(zip(first, second, strict=True)), self.floors)
            limits = [min(0.1, 1000 * precision.uncertainty(dtype)) for dtype in self.dtypes]
            return bool((errors.nan_to_num(0, 0).amax(1) > errors.new_tensor(limits)).any())

        outputs = self(words)
        if self.judge.is_random or differ(outputs, self(words)):
            return "The same words get different outputs on two calls. Is dropout on? Try eval()."
        if differ([part[:2] for part in outputs], self(words[:2])):
            return "A word's output depends on the rest of its batch. For BatchNorm, try eval()."
        return None

    def _batches(
        self, pairs: Sequence[Pair], work: Callable[[list[Pair], list[int]], Result]
    ) -> Iterator[tuple[list[int], Result]]:
        pending = list(range(len(pairs)))
        while pending := [at for at in pending if all(map(self.takes, pairs[at]))]:
            places = pending[: self.batch]
            try:
                result = work([pairs[at] for at in places], places)
            except TooLongError:
                continue
            pending = pending[self.batch :]
            yield places, result

    def _sides(self, pairs: Sequence[Pair]) -> Sides:
        outputs = self([pair[side] for side in (0, 1) for pair in pairs])
        return [(part[: len(pairs)], part[len(pairs) :]) for part in outputs]

    def _trial(self, pairs: Sequence[Pair], tolerances: Tensor) -> Trial:
        def compute(cases: list[int]) -> Sides:
            return self._sides([pairs[at] for at in cases])

        def estimate(part: int, case: int) -> float:
            return self._estimate(pairs[case], part)

        return Trial(
            self.judge, compute, len(pairs), self.floors, tolerances, estimate, measures_small=True
        )

    def _estimate(self, pair: Pair, part: int) -> float:
        """The rounding error of code that no rerun reaches, from the sizes of its outputs."""
        sizes, dtype = self._sizes(part), self.dtypes[part]
        if sizes is None or not dtype.is_floating_point:
            return 0.0
        whole = bool(precision.is_exact(precision.as_rows(self(pair)[part])).all())
        adds = self._matrices is None and self._first[part] == {0}
        error = sum(estimate_rounding(word, sizes, dtype, whole, adds) for word in pair)
        return error * (self.floors[part] if self._matrices else self._unit(part))

    def _sizes(self, part: int) -> Sizes | None:
        if self._matrices is not None:
            return self._matrices._sizes(0)

        def sizes(words: Sequence[Letters]) -> Tensor:
            # One call is much quicker than one for each length, and padding hardly changes sizes.
            width = max(map(len, words)) if self.pads else 0
            filled = [word + (0,) * (width - len(word)) or self.alphabet[:1] for word in words]
            starts = range(0, len(filled), 2 * self.batch)
            outputs = (self(filled[at : at + 2 * self.batch])[part] for at in starts)
            return torch.cat(list(map(precision.magnitude, outputs))) / self._unit(part)

        return sizes if self.floors[part] else None

    def _unit(self, part: int) -> float:
        """An identity matrix shows the scale at which outputs multiply. Otherwise, guess it."""
        return 1.0 if self._first[part] in ({0, 1}, {1}) else self.floors[part]

    def _random_words(self) -> list[Letters]:
        random, length = Random(0), int(min(4, self.max_length))
        count = min(64, 2 * self.batch)
        return [tuple(random.choices(self.alphabet, k=length)) for _ in range(count)]

    def _unmasked(self, outputs: list[Tensor]) -> list[Tensor]:
        def cleared(part: Tensor, masks: Tensor, dtype: torch.dtype) -> Tensor:
            near = (part / masks - 1).abs() <= min(0.05, 32 * precision.uncertainty(dtype))
            return part.masked_fill(near | (part == masks), 0)

        rows = zip(outputs, self._masks, self.dtypes, strict=True)
        return [
            part if masks is None else cleared(part, masks, dtype) for part, masks, dtype in rows
        ]


def _find_masks(outputs: Tensor) -> Tensor | None:
    """Huge constant entries, such as masked logits, which would dwarf every error; else NaN."""
    if not outputs.is_floating_point():
        return None
    constant = (outputs == outputs[0]).all(0)
    masks = constant & (outputs[0].abs() >= _SMALLEST_MASK)
    return outputs[0].where(masks, math.nan) if masks.any() and not constant.all() else None
