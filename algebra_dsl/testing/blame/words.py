"""Name the layer in which equal words first get different outputs.

Hidden layers need not keep a law, so a difference there proves nothing. A layer is suspected if
handing the second word what it made of the first removes the error, while handing it the first
word's input at the same place does not. It is named if a second pair of words shows the same.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.laws.words.claim import WordClaim
from algebra_dsl.laws.words.rewrites import Pair
from algebra_dsl.nn.recording import LayerCall, recorded
from algebra_dsl.testing.rounding.gaps import errors_of
from algebra_dsl.testing.search import Search
from algebra_dsl.testing.separation import pair_errors
from algebra_dsl.theory import Letters

_REPAIRED = 0.01
"""The share of an error that may be left when it counts as gone."""
_MOST_LAYERS = 200


def find_layer(module: nn.Module, search: Search) -> tuple[str | None, str]:
    """A name from `named_modules()` and the evidence for it, or None and the reason."""
    claim, count = search.claim, len([*module.modules()]) - 1
    assert isinstance(claim, WordClaim)
    if not 0 < count <= _MOST_LAYERS:
        return None, f"the module has {count} layers to look into."
    if search.judge.is_random:
        return _random_layer(module, claim)
    pairs = _telling_pairs(claim, search)
    if len(pairs) < 2:
        return None, "no two counterexamples with finite outputs recur."
    name, note = _suspect(module, claim, pairs[0])
    if name is not None and _suspect(module, claim, pairs[1])[0] != name:
        return None, f"one pair of words points to `{name}`, but another does not."
    return name, note


def _suspect(module: nn.Module, claim: WordClaim, pair: Pair) -> tuple[str | None, str]:
    calls, (first, second) = claim.subject, pair
    error, expected = float(pair_errors(claim, [pair])), calls([first])
    # What has the same shape at another length is about the whole word.
    other_length = second + second[-1:] if len(second) < calls.max_length else second[:-1]
    source, target, other = (_last_calls(module, claim, w) for w in (first, second, other_length))

    def repairs(name: str, side: str) -> bool:
        def patch(layer: str, turn: int, tensors: list[Tensor]) -> list[Tensor] | None:
            given = getattr(source[name], side), getattr(other[name], side)
            is_there = (layer, turn) == (name, target[name].turn)
            fits = is_there and len(tensors) == len(given[0]) == len(given[1])
            return [*map(_with_end_of, tensors, *given)] if fits else None

        alter: dict[str, Any] = {f"alter_{side}": patch}
        with recorded(module, lambda _: None, **alter):
            sides = list(zip(expected, calls([second]), strict=True))
        return bool(errors_of(sides, claim.floors).max() <= _REPAIRED * error)

    for name in (name for name in target if name and name in source and name in other):
        if not repairs(name, "outputs"):
            continue
        # A cell that is called once for each letter takes in its own state.
        if target[name].turn == 0 and repairs(name, "inputs"):
            return None, (
                f"the error is already in what `{name}` receives, so it arises in code between "
                "the layers."
            )
        return name, (
            "for two pairs of words, the error is gone when the second word is given this layer's "
            "output for the first, and no earlier layer does that."
        )
    return None, "no single layer's output for a word carries the error."


def _telling_pairs(claim: WordClaim, search: Search) -> list[Pair]:
    """Counterexamples that end alike, so that no layer is blamed for the last letter alone."""
    examples = [each.example for each in search.failures.values() if each.in_theory]
    examples.sort(key=lambda each: any(0 in word for word in each.words or ()))
    found = []
    for example in examples:
        u, v = (tuple(word) for word in example.words or ((), ()))
        tails = [(k,) * count for count in (2, 3) for k in claim.subject.alphabet[:4]]
        for pair in [*((u + tail, v + tail) for tail in tails), (u, v)]:
            errors = pair_errors(claim, [pair]).tolist() if all(pair) else []
            found += [pair for error in errors if example.error / 100 < error < math.inf]
            if len(found) == 2:
                return found
    return found


def _random_layer(module: nn.Module, claim: WordClaim) -> tuple[str | None, str]:
    word = claim.subject.alphabet[:1] * int(min(4, claim.subject.max_length))
    first, second = (_last_calls(module, claim, word, copies=64) for _ in range(2))
    for name in (name for name in first if name and name in second):
        before, after = first[name], second[name]
        same_inputs = all(map(torch.equal, before.inputs, after.inputs))
        if same_inputs and not all(map(torch.equal, before.outputs, after.outputs)):
            return name, "it gives different outputs for the same input."
    return None, "no layer was seen to be random."


def _last_calls(
    module: nn.Module, claim: WordClaim, word: Letters, copies: int = 1
) -> dict[str, LayerCall]:
    """In the order in which the layers last finish, which puts inner ones first."""
    with recorded(module) as calls:
        claim.subject([word] * copies)
    last = {call.name: call for call in calls}
    return {call.name: call for call in calls if last[call.name] is call}


def _with_end_of(value: Tensor, source: Tensor, other: Tensor) -> Tensor:
    """`value` with the last position of `source`; all of it, if no axis grows with the word."""
    if not value.ndim == source.ndim == other.ndim:
        return value
    sizes = zip(value.shape, other.shape, strict=True)
    end = tuple(slice(None) if size == longer else slice(-1, None) for size, longer in sizes)
    patched = value.clone()
    if patched[end].shape == source[end].shape:
        patched[end] = source[end]
    return patched
