"""Name the layer in which equal words first get different outputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from algebra_dsl.laws.judge import errors_of
from algebra_dsl.laws.rewrites import Pair
from algebra_dsl.testing.results import LawResult
from algebra_dsl.testing.word_laws.probe import Probe
from algebra_dsl.theory import Letters

_REPAIRED = 0.01
"""The share of an error that may be left when it counts as gone."""
_MOST_LAYERS = 200

Values = list[Any]


class _Call(NamedTuple):
    """The last call of a layer, flattened."""

    inputs: Values
    outputs: Values
    calls: int

    def side(self, index: int) -> Values:
        return self.outputs if index else self.inputs


def find_layer(
    module: nn.Module, probe: Probe, laws: Sequence[LawResult]
) -> tuple[str | None, str]:
    """A name from `named_modules()` and the evidence for it, or None and the reason.

    Hidden layers need not keep a law, so a difference there proves nothing. A layer is named
    if handing the second word what it made of the first removes the error, while handing it
    the first word's input at the same place does not.
    """
    layers = {
        name: layer
        for name, layer in module.named_modules()
        if name and not isinstance(layer, torch.jit.ScriptModule)
    }
    if not layers or len(layers) > _MOST_LAYERS:
        return None, f"the module has {len(layers)} layers to look into."
    if probe.judge.is_random:
        return _random_layer(layers, probe)
    pair = _telling_pair(probe, laws)
    if pair is None:
        return None, "no counterexample with finite outputs recurs."
    error, source = float(probe.errors([pair])), _record(layers, probe, pair[0])
    # What has the same shape at another length is about the whole word.
    longer = len(pair[1]) < probe.max_length
    other = _record(layers, probe, pair[1] + pair[1][-1:] if longer else pair[1][:-1])
    target, expected = _record(layers, probe, pair[1]), probe([pair[0]])

    def repairs(name: str, side: int) -> bool:
        shapes = [getattr(each, "shape", None) for each in other[name].side(side)]
        with _patched(layers[name], side, source[name].side(side), shapes, target[name].calls):
            outputs = probe([pair[1]])
        left = errors_of(list(zip(expected, outputs, strict=True)), probe.floors).max()
        return bool(left <= _REPAIRED * error)

    for name in (name for name in target if name in source and name in other):
        if not repairs(name, 1):
            continue
        # A cell that is called once for each letter takes in its own state.
        if target[name].calls == 1 and repairs(name, 0):
            return None, (
                f"the error is already in what `{name}` receives, so it arises in code between "
                "the layers."
            )
        return name, (
            "the error is gone when the second word is given this layer's output for the first, "
            "and no earlier layer does that."
        )
    return None, "no single layer's output for a word carries the error."


def _telling_pair(probe: Probe, laws: Sequence[LawResult]) -> Pair | None:
    """A counterexample, with letters after it if it stays one, so that the ends are alike."""
    examples = [law.counterexample for law in laws if law.in_theory and law.counterexample]
    examples.sort(key=lambda each: any(0 in word for word in each.words or ()))
    for example in examples:
        u, v = (tuple(word) for word in example.words or ((), ()))
        pairs = [(u + tail, v + tail) for k in probe.alphabet[:4] for tail in [(k, k)]] + [(u, v)]
        for pair, error in zip(pairs, probe.errors(pairs).tolist(), strict=True):
            if all(pair) and example.error / 100 < error < float("inf"):
                return pair
    return None


def _random_layer(layers: dict[str, nn.Module], probe: Probe) -> tuple[str | None, str]:
    word = probe.alphabet[:1] * int(min(4, probe.max_length))
    first, second = (_record(layers, probe, word, copies=64) for _ in range(2))
    for name in (name for name in first if name in second):
        before, after = first[name], second[name]
        if _equal(before.inputs, after.inputs) and not _equal(before.outputs, after.outputs):
            return name, "it gives different outputs for the same input."
    return None, "no layer was seen to be random."


def _equal(first: Values, second: Values) -> bool:
    pairs = zip(first, second, strict=False)
    return all(torch.equal(a, b) for a, b in pairs if isinstance(a, Tensor))


def _record(
    layers: dict[str, nn.Module], probe: Probe, word: Letters, copies: int = 1
) -> dict[str, _Call]:
    """In the order in which the layers last finish, which puts inner ones first."""
    calls: dict[str, _Call] = {}

    def copied(values: Any) -> Values:
        leaves = tree_flatten(values)[0]
        return [each.clone() if isinstance(each, Tensor) else each for each in leaves]

    with ExitStack() as hooks:
        for name, layer in layers.items():

            def note(_: nn.Module, inputs: Any, outputs: Any, name: str = name) -> None:
                count = calls.pop(name).calls if name in calls else 0
                calls[name] = _Call(copied(inputs), copied(outputs), count + 1)

            hooks.enter_context(layer.register_forward_hook(note))
        probe([word] * copies)
    return calls


@contextmanager
def _patched(
    layer: nn.Module, side: int, source: Values, other_shapes: list[Any], call: int
) -> Iterator[None]:
    """In that `call`, the layer's inputs (side 0) or outputs (1) end as those of `source` do."""
    calls = 0

    def patch(_: nn.Module, *given: Any) -> Any:
        nonlocal calls
        calls += 1
        leaves, structure = tree_flatten(given[side])
        if calls != call or not len(leaves) == len(source) == len(other_shapes):
            return None
        return tree_unflatten(map(_with_end_of, leaves, source, other_shapes), structure)

    with (layer.register_forward_hook if side else layer.register_forward_pre_hook)(patch):
        yield


def _with_end_of(value: Any, source: Any, other_shape: Any) -> Any:
    """`value` with the last position of `source`; all of it, if no axis grows with the word."""
    if not isinstance(value, Tensor) or not value.ndim == source.ndim == len(other_shape):
        return value
    sizes = zip(value.shape, other_shape, strict=True)
    end = tuple(slice(None) if size == other else slice(-1, None) for size, other in sizes)
    patched = value.clone()
    if patched[end].shape == source[end].shape:
        patched[end] = source[end]
    return patched
