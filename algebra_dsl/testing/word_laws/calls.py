"""Call a user's function of words, and read what it returns."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.nn.trees import parts_of
from algebra_dsl.testing.isolation import device_of
from algebra_dsl.testing.word_laws.adapters import Adapter
from algebra_dsl.testing.word_laws.moves import Continued
from algebra_dsl.theory import Letters

WordFunction = Callable[[Tensor], Any]

SHORT = 8
"""Up to this length, neither an overflow nor a refusal of the word is excused."""

_LETTERS_PER_CALL = 32_768
_FIRST_BATCH = 7
"""An unlikely number of parts, so that a list of this length is one entry for each word."""


class TooLongError(Exception):
    """The function refused words longer than any before, and `max_length` is now lower."""


class Caller:
    """Words go to the function unpadded, grouped by length, so that a leak blames one law only.

    With `per_position`, the output of a word is the one at its last letter.
    """

    def __init__(
        self, function: WordFunction, letter: int, max_length: int | None, per_position: bool
    ) -> None:
        self.function = function
        self.per_position = per_position
        self.max_length = math.inf if max_length is None else max_length
        self.refusal: str | None = None
        """Why long words were left out, if they were."""
        self.device = device_of(function)
        self._width = function.width if isinstance(function, Adapter) else None
        self._longest_accepted = 0
        words = torch.full((_FIRST_BATCH, 1), letter, device="cpu")
        result = self._call(words)
        self._lists_words = isinstance(result, list | tuple) and len(result) == _FIRST_BATCH
        self._shapes = _shapes(self._read(result, words))
        self.names = list(self._shapes)
        """Of the parts of an output."""

    def __call__(self, words: Sequence[Letters]) -> list[Tensor]:
        """Each part `[words, ...]`, on the CPU. The empty word is passed as one 0."""
        groups: dict[int, list[int]] = defaultdict(list)
        for place, word in enumerate(words):
            groups[len(word) or 1].append(place)
        order, chunks = [], []
        for length, places in sorted(groups.items()):
            size = max(2, _LETTERS_PER_CALL // length)
            for start in range(0, len(places), size):
                chunks.append(
                    self._of_one_length([words[at] for at in places[start : start + size]])
                )
            order += places
        inverse = torch.from_numpy(np.argsort(order))
        return [torch.cat(parts)[inverse] for parts in zip(*chunks, strict=True)]

    def _of_one_length(self, words: list[Letters]) -> list[Tensor]:
        count = len(words)
        # A lone word is doubled: `squeeze()` and batch statistics trip on a batch of one.
        words = words * 2 if count == 1 else words
        batch = torch.from_numpy(np.array([word or (0,) for word in words], dtype=np.int64))
        ends, last = None, batch.shape[1] - 1
        if self.per_position:
            ends = [word.read_at if isinstance(word, Continued) else last for word in words]
        parts = self._read(self._call(batch), batch, ends)
        if _shapes(parts) != self._shapes:
            raise AlgebraError(
                f"a word's output has the shape {_describe(self._shapes)} at length 1 "
                f"and {_describe(_shapes(parts))} at length {batch.shape[1]}",
                hint="Return one output for the whole word, such as the last state or a mean.\n"
                "If it gives an output after every letter, pass `per_position=True`.",
            )
        return [part[:count] for part in parts.values()]

    def _call(self, words: Tensor) -> Any:
        try:
            result = self.function(words.to(self.device))
        except Exception as error:
            raise self._explained(error, words) from error
        self._longest_accepted = max(self._longest_accepted, words.shape[1])
        return result

    def _read(self, result: Any, words: Tensor, ends: list[int] | None = None) -> dict[str, Tensor]:
        if self._lists_words and isinstance(result[0], Tensor | np.ndarray):
            result = torch.stack([torch.as_tensor(each, device="cpu") for each in result])
        leading = (len(words), self._width or words.shape[1])[: 1 + self.per_position]
        parts = {}
        for name, part in parts_of(result).items():
            if part.shape[: len(leading)] != leading or part.numel() == 0:
                wanted = "[batch, length, ...]" if self.per_position else "[batch, ...]"
                raise AlgebraError(
                    f"for words of shape {list(words.shape)}, the function returned the shape "
                    f"{list(part.shape)}{name and ' at '}{name}",
                    hint=f"Return tensors or arrays {wanted}, with the batch first.",
                )
            part = part.detach()
            if self.per_position:
                part = part[list(range(len(words))), ends or 0]
            part = part.to("cpu", copy=True)
            parts[name] = part if part.is_floating_point() or part.is_complex() else part.long()
        return parts

    def _explained(self, error: Exception, words: Tensor) -> Exception:
        width, cause = words.shape[1], f"{type(error).__name__}: {error}"
        if width > max(SHORT, self._longest_accepted):
            self.max_length = width - 1
            self.refusal = (
                f"No word longer than {width - 1} letters was tested, because the function "
                f"raised {cause}. If that is its limit, pass `max_length`."
            )
            return TooLongError()
        return AlgebraError(
            f"on words of shape {list(words.shape)}, the function raised {cause}",
            hint="It is given an int64 tensor [batch, length] in which generator k is k, its "
            "inverse is -k and 0 pads.\nIf it takes only some of those, list them in `letters`. "
            "For token ids, one-hot codes, text or a fixed width, wrap it in "
            "`algebra_dsl.testing.adapt`.",
        )


def _shapes(parts: dict[str, Tensor]) -> dict[str, list[int]]:
    return {name: list(part.shape[1:]) for name, part in parts.items()}


def _describe(shapes: dict[str, list[int]]) -> str:
    return listing(f"{shape}{name and ' at '}{name}" for name, shape in shapes.items())
