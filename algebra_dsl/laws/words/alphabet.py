"""Read the theory, the letters and the words that a user gives with a function of words."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.syntax import parse_theory, read_word, read_words
from algebra_dsl.theory import Letters, Theory

WORDS_HINT = (
    "Words are an integer tensor [batch, length]: generator k is k, its inverse is -k, and 0 pads."
)


def word_theory(theory: Theory | str) -> Theory:
    """A group or monoid with generators, given as it is or as an expression."""
    if isinstance(theory, str):
        theory = parse_theory(theory)
    if not isinstance(theory, Theory):
        raise AlgebraError(
            f"expected a theory, not a {type(theory).__name__}",
            hint='Pass `"Braid(3)"`, `"<a, b | a^2, b^3>"` or `program.theory("Name")`.',
        )
    if not theory.has_words or not theory.generators:
        raise AlgebraError(
            f"{theory.name} has no words: it is not a group or monoid with generators",
            hint="For operations, pass only `ad.interpret(...)` or a compiled model. "
            "For a group that moves data, give `inputs`, or pass `ad.action(...)`.",
        )
    return theory


def read_letters(letters: Any, theory: Theory) -> Letters:
    """A user's Tietze letters or names, such as `[1, 2]` or `["a", "b^-1"]`, each once."""
    if hasattr(letters, "tolist"):
        letters = letters.tolist()
    if isinstance(letters, str) or not isinstance(letters, Iterable):
        raise AlgebraError(f"`letters` is a list such as [1, 2], not {letters!r}")
    read = []
    for entry in letters:
        word = read_word(entry, theory) if isinstance(entry, str) else (entry,)
        letter = word[0] if len(word) == 1 else None
        if not isinstance(letter, Integral) or letter not in (0, *theory.alphabet):
            raise AlgebraError(
                f"`letters` has {entry!r}, which is not a letter of {theory.name}",
                hint=f"Its letters are {listing(map(str, theory.alphabet))}, and 0 pads.",
            )
        read.append(int(letter))
    if not any(read):
        raise AlgebraError("`letters` needs at least one letter besides the padding 0")
    return tuple(dict.fromkeys(read))


def are_words(inputs: Any) -> bool:
    """Texts, or whole numbers with a row for each example."""
    if isinstance(inputs, Tensor):
        return inputs.ndim == 2 and not (inputs.is_floating_point() or inputs.is_complex())
    if isinstance(inputs, np.ndarray):
        return inputs.dtype.kind in "OU" or (inputs.ndim == 2 and inputs.dtype.kind in "iu")
    return isinstance(inputs, str) or (
        isinstance(inputs, list | tuple)
        and all(
            isinstance(word, str)
            or (isinstance(word, list | tuple) and all(isinstance(k, Integral) for k in word))
            for word in inputs
        )
    )


def as_words(words: Any, theory: Theory) -> np.ndarray:
    """`[batch, length]` of the theory's letters, with at least one word."""
    if not isinstance(words, Tensor):
        words = torch.from_numpy(read_words([words] if isinstance(words, str) else words, theory))
    if not are_words(words) or 0 in words.shape:
        found = f"{words.dtype} {list(words.shape)}"
        raise AlgebraError(f"expected a batch of words, not {found}", hint=WORDS_HINT)
    rows = words.long().cpu().numpy()
    if not {rows.min(), rows.max()} <= {0, *theory.alphabet}:
        read_words([[int(rows.min()), int(rows.max())]], theory)
    return rows
