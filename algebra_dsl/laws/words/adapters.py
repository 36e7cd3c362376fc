"""Let a model that reads words in another encoding take padded Tietze tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError, listing, require_count, suggest
from algebra_dsl.laws.subject import name_of
from algebra_dsl.laws.words.alphabet import read_letters, word_theory
from algebra_dsl.nn.modes import module_of
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.printing import format_word

Encoder = Callable[[Tensor], Any]


class Adapter(nn.Module):
    """`function(encode(words))`. It holds the function's module, so a check can look after it."""

    def __init__(
        self,
        function: Callable[..., Any],
        encode: Encoder,
        width: int | None,
        letters: Letters | None,
    ) -> None:
        super().__init__()
        self.name = name_of(function)
        self.width = width
        self.letters = letters
        self.module = module_of(function)
        self.steps = (encode, function)

    def forward(self, words: Tensor) -> Any:
        encode, function = self.steps
        if self.width is not None:
            if words.shape[1] > self.width:
                raise AlgebraError(f"{words.shape[1]} letters do not fit the width {self.width}")
            words = nn.functional.pad(words, (0, self.width - words.shape[1]))
        return function(encode(words))


def adapt(
    function: Callable[..., Any],
    theory: Theory | str,
    encoding: str | Mapping[int, int] | Encoder = "tietze",
    *,
    width: int | None = None,
    letters: Iterable[int | str] | None = None,
) -> Adapter:
    """`function`, made to take padded Tietze tensors. `theory` is its group or monoid.

    With n generators, `encoding` is:

    - `"tietze"`: the words as they are;
    - `"tokens"`: ids, with 0 for padding, k for generator k and n + k for its inverse;
    - `"one_hot"`: floats `[batch, length, letters]` in that order, all zero for padding;
    - `"lists"`: Tietze lists without padding;
    - `"text"`: strings such as `"a b^-1"`;
    - a mapping from each Tietze letter, and 0, to an id; or any function of the Tietze tensor.

    `width` pads every word to one length, for a model that takes no other. `letters` are the
    only ones that `check` will feed it, and the only ones that a mapping needs.

    >>> signs = torch.tensor([0, 1, 1, -1, -1])
    >>> crossings = adapt(lambda ids: signs[ids].sum(1), "Braid(3)", "tokens")
    >>> ad.check(crossings, "Braid(3)", pairs=200).passed
    True
    """
    theory = word_theory(theory)
    width = None if width is None else require_count("width", width)
    only = None if letters is None else read_letters(letters, theory)
    if isinstance(encoding, Mapping):
        needed = (*only, *[0] * bool(width)) if only else (0, *theory.alphabet)
        return Adapter(function, _by_table(encoding, theory, needed), width, only)
    if callable(encoding):
        return Adapter(function, encoding, width, only)
    every = (0, *theory.alphabet)
    tokens = _by_table({letter: at for at, letter in enumerate(every)}, theory, every)
    parameters = (module_of(function) or nn.Identity()).parameters()
    dtype = next((each.dtype for each in parameters if each.is_floating_point()), torch.float32)
    size = len(theory.alphabet) + 1
    encoders: dict[str, Encoder] = {
        "tietze": lambda words: words,
        "tokens": tokens,
        "one_hot": lambda words: nn.functional.one_hot(tokens(words), size)[..., 1:].to(dtype),
        "lists": lambda words: [list(filter(None, word)) for word in words.tolist()],
        "text": lambda words: [format_word(word, theory) for word in words.tolist()],
    }
    if encoding not in encoders:
        raise AlgebraError(f"there is no encoding `{encoding}`", hint=suggest(encoding, encoders))
    return Adapter(function, encoders[encoding], width, only)


def _by_table(ids: Mapping[int, int], theory: Theory, letters: Letters) -> Encoder:
    if missing := [str(letter) for letter in letters if letter not in ids]:
        raise AlgebraError(
            f"the encoding gives no id to {listing(missing)}",
            hint="Generator k is k, its inverse is -k, and 0 pads. "
            "If the model takes only some of those, list them in `letters`.",
        )
    table = torch.zeros(len(theory.alphabet) + 1, dtype=torch.int64, device="cpu")
    table[list(letters)] = torch.tensor([ids[letter] for letter in letters], device="cpu")
    return lambda words: table.to(words.device)[words]
