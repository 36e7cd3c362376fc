"""Call a user's function of words, and read what it returns."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws.claim import CasesRefused, Sides
from algebra_dsl.laws.subject import Subject
from algebra_dsl.laws.words.adapters import Adapter
from algebra_dsl.laws.words.moves import Continued
from algebra_dsl.laws.words.rewrites import Pair
from algebra_dsl.nn.trees import CallError, parts_of
from algebra_dsl.theory import Letters, Theory

SHORT = 8
"""Up to this length, neither an overflow nor a refusal of the word is excused."""

_LETTERS_PER_CALL = 32_768
_FIRST_BATCH = 7
"""An unlikely number of parts, so that a list of this length is one entry for each word."""


class WordCalls:
    """A check feeds words unpadded, grouped by length, so that a leak of padding breaks one law.

    Args:
        letters: the only ones to feed it. Without 0 among them, it never gets the empty word.
        per_position: whether there is an output after every letter. A word's is then the last.
        device: of the words, if not the function's own.
    """

    def __init__(
        self,
        subject: Subject,
        theory: Theory,
        letters: Letters | None = None,
        max_length: int | None = None,
        per_position: bool = False,
        device: torch.device | None = None,
    ) -> None:
        self.subject, self.per_position = subject, per_position
        self.pads = letters is None or 0 in letters
        self.alphabet = tuple(k for k in theory.alphabet if letters is None or k in letters)
        self.max_length = math.inf if max_length is None else max_length
        self.refusal: str | None = None
        """Why long words were left out, if they were."""
        self.shapes: dict[str, list[int]] = {}
        """Of the parts of one word's output, by name."""
        self._device = device or subject.device
        self._width = subject.function.width if isinstance(subject.function, Adapter) else None
        self._longest_accepted, self._lists_words = 0, False
        if not subject.trains:
            result = self._call(np.full((_FIRST_BATCH, 1), self.alphabet[0]))
            self._lists_words = isinstance(result, list | tuple) and len(result) == _FIRST_BATCH
            self([self.alphabet[:1]])

    def takes(self, word: Letters) -> bool:
        return len(word) <= self.max_length and (self.pads or len(word) > 0)

    def __call__(self, words: Sequence[Letters]) -> list[Tensor]:
        """Each part `[words, ...]`. The empty word is passed as one 0."""
        if self.subject.trains and self.pads:
            return self._of_one_batch(words)
        groups: dict[int, list[int]] = defaultdict(list)
        for place, word in enumerate(words):
            groups[len(word) or 1].append(place)
        order, chunks = [], []
        for length, places in sorted(groups.items()):
            size = max(2, _LETTERS_PER_CALL // length)
            for start in range(0, len(places), size):
                chunks.append(self._of_one_batch([words[k] for k in places[start : start + size]]))
            order += places
        inverse = torch.from_numpy(np.argsort(order))
        return [torch.cat(parts)[inverse] for parts in zip(*chunks, strict=True)]

    def sides(self, pairs: Sequence[Pair]) -> Sides:
        outputs = self([pair[side] for side in (0, 1) for pair in pairs])
        return [(part[: len(pairs)], part[len(pairs) :]) for part in outputs]

    def last_positions(self, pairs: Sequence[Pair], counts: Sequence[int]) -> Sides:
        """In one call, the outputs at the last `counts` positions of the words of each pair."""
        words = [pair[side] for side in (0, 1) for pair in pairs]
        # What follows the end changes no output before it.
        batch = _filled(words, 0 if self.pads else self.alphabet[0])
        lengths = np.array([len(word) for word in words]).reshape(2, -1)
        rows, back = np.nonzero(
            np.arange(batch.shape[1]) < np.minimum(lengths.min(0), counts)[:, None]
        )
        width = self._width or batch.shape[1]
        places = np.stack([rows, rows + len(pairs)]) * width + lengths[:, rows] - 1 - back
        index = torch.from_numpy(places.ravel())
        picked = (
            part.flatten(0, 1).index_select(0, index.to(part.device))
            for part in self._parts(batch).values()
        )
        return [(part[: len(rows)], part[len(rows) :]) for part in picked]

    def _of_one_batch(self, words: Sequence[Letters]) -> list[Tensor]:
        # A lone word is doubled: `squeeze()` and batch statistics trip on a batch of one.
        count, words = len(words), [*words] * (1 + (len(words) == 1))
        batch = _filled(words, 0)
        parts = self._parts(batch)
        if self.per_position:
            ends = [w.read_at if isinstance(w, Continued) else max(len(w) - 1, 0) for w in words]
            parts = {name: part[list(range(len(words))), ends] for name, part in parts.items()}
        shapes = {name: list(part.shape[1:]) for name, part in parts.items()}
        self.shapes = self.shapes or shapes
        if shapes != self.shapes:
            raise AlgebraError(
                f"a word's output has the shape {_described(shapes)} at length {batch.shape[1]}, "
                f"and {_described(self.shapes)} at another",
                hint="Return one output for the whole word, such as the last state or a mean.\n"
                "If it gives an output after every letter, pass `per_position=True`.",
            )
        kept = (part[:count] for part in parts.values())
        return [
            part if part.is_floating_point() or part.is_complex() else part.long() for part in kept
        ]

    def _parts(self, words: np.ndarray) -> dict[str, Tensor]:
        result = self._call(words)
        if self._lists_words and isinstance(result[0], Tensor):
            result = torch.stack(list(result))
        leading = (len(words), self._width or words.shape[1])[: 1 + self.per_position]
        parts = parts_of(result)
        for name, part in parts.items():
            if part.shape[: len(leading)] != leading or part.numel() == 0:
                wanted = "[batch, length, ...]" if self.per_position else "[batch, ...]"
                raise AlgebraError(
                    f"for words of shape {list(words.shape)}, the function returned the shape "
                    f"{list(part.shape)}{name and ' at '}{name}",
                    hint=f"Return tensors or arrays {wanted}, with the batch first.",
                )
        return parts

    def _call(self, words: np.ndarray) -> Any:
        width = words.shape[1]
        try:
            result = self.subject(torch.from_numpy(words).to(self._device), "words")
        except AlgebraError as error:
            reason = error.__cause__ if isinstance(error, CallError) else error
            cause = f"{type(reason).__name__}: {getattr(reason, 'message', reason)}"
            # One of our own models may refuse a word that rounding has swallowed.
            accepted = self._longest_accepted if isinstance(error, CallError) else 0
            if width > max(SHORT, accepted) and not self.subject.trains:
                self.max_length = width - 1
                self.refusal = (
                    f"No word longer than {width - 1} letters was tested, because the function "
                    f"raised {cause}. If that is its limit, pass `max_length`."
                )
                raise CasesRefused from error
            raise CallError(
                f"on words of shape {list(words.shape)}, the function raised {cause}",
                hint="It is given an int64 tensor [batch, length] in which generator k is k, its "
                "inverse is -k and 0 pads.\nIf it takes only some of those, list them in `letters`."
                " For token ids, one-hot codes, text or a fixed width, wrap it in "
                "`algebra_dsl.testing.adapt`.",
            ) from reason
        self._longest_accepted = max(self._longest_accepted, width)
        return result


def _filled(words: Sequence[Letters], filler: int) -> np.ndarray:
    width = max(1, *map(len, words))
    return np.array([word + (filler,) * (width - len(word)) for word in words], dtype=np.int64)


def _described(shapes: dict[str, list[int]]) -> str:
    return listing(f"{shape}{name and ' at '}{name}" for name, shape in shapes.items())
