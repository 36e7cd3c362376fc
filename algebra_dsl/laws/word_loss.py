"""The law loss of any function of words: apply a relation inside each word, and compare."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.rewrites import read_letters, rewrites_of
from algebra_dsl.nn.trees import call_or_explain, mean_square, tensors_of
from algebra_dsl.syntax import read_words
from algebra_dsl.theory import Theory
from algebra_dsl.theory.words import padded


@dataclass(frozen=True)
class _Relations:
    sides: np.ndarray
    """`[2, relations, longest]`."""
    lengths: np.ndarray
    """`[2, relations]`."""
    chances: Tensor
    """Each law is drawn equally often, however many relations it has."""


@dataclass(frozen=True)
class _Named:
    """A key for a theory. Hashing all of its laws at every step would cost more than the loss."""

    name: str
    theory: Theory = field(hash=False)


def word_loss(
    function: Callable[[Tensor], Any],
    theory: Theory,
    words: Tensor,
    per_position: bool = False,
    letters: Iterable[int] | None = None,
    rng: torch.Generator | None = None,
) -> Tensor:
    """The mean squared difference between the outputs for `u lhs v` and for `u rhs v`.

    `u v` is a word of the batch, cut short so that both fit into the batch's width.
    """
    rows = words.cpu().numpy()
    count = len(theory.generators)
    used = {
        *(np.flatnonzero(np.bincount(rows.ravel() + count)) - count).tolist(),
        *range(1, count + 1),
    }
    allowed = tuple(sorted(used if letters is None else read_letters(letters, theory)))
    relations = _relations(_Named(theory.name, theory), allowed, rows.shape[1])
    pairs, starts, ends = _rewritten(rows, relations, rng)
    if 0 not in allowed:
        # What follows the end changes no output before it, and a whole word is cut at its end.
        pairs[np.arange(pairs.shape[1]) >= ends[:, None]] = allowed[-1]
    batch = torch.from_numpy(pairs).to(words.device)
    if per_position:
        compared = _aligned_positions(_outputs(function, batch, 2), starts, ends)
    elif 0 in allowed:
        compared = [part.chunk(2) for part in _outputs(function, batch, 1)]
    else:
        compared = [part.chunk(2) for part in _outputs_by_length(function, batch, ends)]
    return torch.stack([_mean_square(*sides) for sides in compared]).sum()


def as_words(words: Any, theory: Theory) -> Tensor:
    """An int64 tensor `[batch, length]` of the theory's letters, with at least one word."""
    if not isinstance(words, Tensor):
        words = torch.from_numpy(read_words([words] if isinstance(words, str) else words, theory))
    if words.ndim != 2 or words.is_floating_point() or 0 in words.shape:
        raise AlgebraError(
            f"words are an integer tensor [batch, length], not {words.dtype} {list(words.shape)}",
            hint="Generator k is k, its inverse is -k, and 0 pads.",
        )
    extremes = [int(each) for each in torch.aminmax(words)]
    if not set(extremes) <= {0, *theory.alphabet}:
        read_words([extremes], theory)
    return words.long()


@lru_cache(maxsize=64)
def _relations(key: _Named, letters: tuple[int, ...], width: int) -> _Relations:
    theory = key.theory
    every = rewrites_of(theory, Random(0), width, letters)
    rewrites = [each for each in every if not each.pads or each.size < max(width, 2)]
    if not rewrites:
        raise AlgebraError(
            f"no law of {theory.name} can be written in the letters {list(letters)}",
            hint="Name more of them in `letters`.",
        )
    words = [*(each.lhs for each in rewrites), *(each.rhs for each in rewrites)]
    sizes = Counter(each.law for each in rewrites)
    return _Relations(
        padded(words).reshape(2, len(rewrites), -1),
        np.array([len(word) for word in words]).reshape(2, -1),
        torch.tensor([1 / sizes[each.law] for each in rewrites], device="cpu"),
    )


def _rewritten(
    words: np.ndarray, relations: _Relations, rng: torch.Generator | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every `u lhs v`, then every `u rhs v`, with the places where `v` starts and ends."""
    count, width = words.shape
    chosen = torch.multinomial(relations.chances, count, replacement=True, generator=rng).numpy()
    sides, sizes = relations.sides[:, chosen], relations.lengths[:, chosen, None]
    width = max(width, int(sizes.max()) + 1)
    lengths = ((words != 0)[:, ::-1].cumsum(1) > 0).sum(1, keepdims=True)
    kept = np.minimum(lengths, width - sizes.max(0))
    cuts = (torch.rand(count, 1, generator=rng, device="cpu").numpy() * (kept + 1)).astype(int)
    cuts, places = np.minimum(cuts, kept), np.arange(width)
    starts, ends = cuts + sizes, kept + sizes
    before, within = places < cuts, places < starts
    pairs = np.zeros((2, count, width), dtype=words.dtype)
    pairs[:, before] = words[before[:, : words.shape[1]]]
    pairs[within & ~before] = sides[np.arange(sides.shape[2]) < sizes]
    after = words[(~before & (places < kept))[:, : words.shape[1]]]
    pairs[~within & (places < ends)] = np.tile(after, 2)
    return pairs.reshape(2 * count, width), starts.ravel(), ends.ravel()


def _mean_square(left: Tensor, right: Tensor) -> Tensor:
    """One fused step, unless masked logits or the dtype need more care."""
    if left.dtype in (torch.float32, torch.float64):
        loss = torch.nn.functional.mse_loss(left, right)
        if loss.isfinite():
            return loss
    return mean_square(left, right)


def _outputs(function: Callable[[Tensor], Any], words: Tensor, axes: int) -> list[Tensor]:
    """The parts that have gradients. Each starts with the first `axes` axes of `words`."""
    parts = tensors_of(call_or_explain(function, words, "the words")).values()
    smooth = [part for part in parts if part.is_floating_point() or part.is_complex()]
    if not smooth:
        raise AlgebraError(
            "the function returns no floats, so there is no gradient",
            hint="Return the logits or scores that its answers were chosen from.",
        )
    for part in smooth:
        if part.shape[:axes] != words.shape[:axes]:
            wanted = "[batch, length, ...]" if axes == 2 else "[batch, ...]"
            raise AlgebraError(
                f"the function must return {wanted}, and for words {list(words.shape)} "
                f"it returned {list(part.shape)}"
            )
    return smooth


def _outputs_by_length(
    function: Callable[[Tensor], Any], words: Tensor, lengths: np.ndarray
) -> list[Tensor]:
    """For a function that was never taught padding: one call for each length."""
    rows = {int(length): np.flatnonzero(lengths == length) for length in np.unique(lengths)}
    results = [_outputs(function, words[some, :length], 1) for length, some in rows.items()]
    order = np.concatenate(list(rows.values())).argsort()
    if len({tuple(part.shape[1:] for part in result) for result in results}) > 1:
        raise AlgebraError(
            "the shape of the function's output changes with the length of the word",
            hint="If it gives an output after every letter, pass `per_position=True`.",
        )
    return [torch.cat(parts)[order] for parts in zip(*results, strict=True)]


def _aligned_positions(
    outputs: list[Tensor], starts: np.ndarray, ends: np.ndarray
) -> list[tuple[Tensor, ...]]:
    """The outputs after equal prefixes: from the relation's last letter to the word's."""
    count, steps = len(starts) // 2, np.arange(outputs[0].shape[1] + 1)
    places = starts.reshape(2, count, 1) - 1 + steps
    rows, at = np.nonzero(((places >= 0) & (places < ends.reshape(2, count, 1))).all(0))
    flat = np.stack([rows, rows + count]) * outputs[0].shape[1] + places[:, rows, at]
    index = torch.from_numpy(flat.ravel())
    return [part.flatten(0, 1).index_select(0, index.to(part.device)).chunk(2) for part in outputs]
