"""The law loss of a function under an action."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.movers import Mover
from algebra_dsl.actions.reading import read_pair
from algebra_dsl.actions.verification import (
    idle_generators,
    idle_warning,
    require_examples_apart,
    verify_pair,
)
from algebra_dsl.errors import AlgebraError, AlgebraWarning
from algebra_dsl.nn.trees import (
    call_or_explain,
    map_tensors,
    mean_square,
    paired,
    read_batch,
    tensors_of,
)

_verified: WeakKeyDictionary[Mover, set[Hashable]] = WeakKeyDictionary()


def action_loss(
    function: Callable[..., Any],
    action: Any,
    inputs: Any,
    *,
    outputs: Any = None,
    computed: Any = None,
    draws: int = 1,
    rng: torch.Generator | None = None,
) -> Tensor:
    """The mean squared difference between f(g.x) and g.f(x), for a random g.

    Args:
        function: a module or function of a batch.
        action: how the group moves `inputs`.
        inputs: a batch: a tensor, or a tuple or dictionary of them.
        outputs: how the group moves the outputs. By default they stay put.
        computed: `function(inputs)`, if it is at hand, which saves one of two forward passes.
        draws: how many elements to average over, at one forward pass each.
        rng: a CPU generator to draw them with, in place of torch's global one.

    The loss of a tuple or dictionary is the sum of its parts' losses.
    """
    if isinstance(draws, bool) or not isinstance(draws, Integral) or draws < 1:
        raise AlgebraError(f"`draws` is a whole number from 1, not {draws!r}")
    moves, follows = read_pair(action, outputs)
    inputs = read_batch(inputs)
    elements = [moves.draw(rng) for _ in range(draws)]
    moved = [moves(element, inputs) for element in elements]
    if computed is None:
        computed = call_or_explain(function, inputs)
    if is_new(moves, inputs, follows, computed):
        with torch.no_grad():
            for note in vet(moves, inputs, follows, computed):
                warnings.warn(AlgebraWarning(note), stacklevel=3)
    losses = []
    for element, batch in zip(elements, moved, strict=True):
        result = call_or_explain(function, batch, moved_by=element)
        sides = paired(result, follows(element, computed)).values()
        losses += [mean_square(*pair) for pair in sides if _is_continuous(pair[0])]
    if not losses:
        raise AlgebraError(
            "the function returns whole numbers, which have no gradient",
            hint="Return the logits or scores that they were chosen from.",
        )
    return sum(losses[1:], losses[0]) / draws


def vet(moves: Action, inputs: Any, follows: Action, outputs: Any) -> list[str]:
    """Refuse actions that are wrong for this data, remember right ones, and return warnings."""
    inputs, outputs = (map_tensors(Tensor.detach, each) for each in (inputs, outputs))
    require_examples_apart(moves, inputs, "the inputs")
    require_examples_apart(follows, outputs, "the outputs")
    notes = verify_pair(moves, inputs, follows, outputs).notes
    if idle := idle_generators(moves, inputs):
        return [*notes, idle_warning(idle)]  # Such inputs verify too little to be remembered.
    for mover, shapes in _signatures(moves, inputs, follows, outputs):
        _verified.setdefault(mover, set()).add(shapes)
    return notes


def is_new(moves: Action, inputs: Any, follows: Action, outputs: Any) -> bool:
    """Whether `vet` has yet to see these actions on data with so many axes."""
    signatures = _signatures(moves, inputs, follows, outputs)
    return any(shapes not in _verified.get(mover, ()) for mover, shapes in signatures)


def _signatures(
    moves: Action, inputs: Any, follows: Action, outputs: Any
) -> list[tuple[Mover, Hashable]]:
    pieces = [
        piece
        for action, data in ((moves, inputs), (follows, outputs))
        for group in action.movers
        for piece in action.pieces(group, data)
    ]
    shapes = tuple(
        (id(mover), *(each.ndim for each in tensors_of(data).values())) for mover, data in pieces
    )
    return [(mover, shapes) for mover, _ in pieces]


def _is_continuous(tensor: Tensor) -> bool:
    return (tensor.is_floating_point() or tensor.is_complex()) and tensor.numel() > 0
