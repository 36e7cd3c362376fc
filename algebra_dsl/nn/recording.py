"""Watch what goes into and comes out of each layer of a module."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, jit, nn
from torch.func import debug_unwrap

from algebra_dsl.nn.trees import tensor_list, with_tensors

Alter = Callable[[str, int, list[Tensor]], list[Tensor] | None]
"""Given a layer's name, its `turn` and some tensors: others in their place, or None."""


@dataclass(frozen=True)
class LayerCall:
    name: str
    """From `named_modules()`."""
    turn: int
    """How often the layer ran before."""
    inputs: list[Any]
    outputs: list[Any]


@contextmanager
def recorded(
    module: nn.Module,
    summary: Callable[[Tensor], Any] = Tensor.clone,
    alter_inputs: Alter | None = None,
    alter_outputs: Alter | None = None,
) -> Iterator[list[LayerCall]]:
    """The calls of `module` and its layers, in the order in which they end: the innermost first.

    `summary` says what to keep of each tensor. It is taken at once, before any change in place.
    """
    calls: list[LayerCall] = []
    turns: dict[str, int] = {}
    open_calls: list[tuple[int, list[Any]]] = []

    def summaries(data: Any) -> list[Any]:
        # What `vmap` or `grad` has wrapped cannot be read from outside them.
        return [summary(each) for each in tensor_list(data) if debug_unwrap(each) is each]

    def altered(alter: Alter | None, name: str, turn: int, data: Any) -> Any:
        others = alter and alter(name, turn, tensor_list(data))
        return with_tensors(data, others) if others else None

    def before(name: str, _layer: nn.Module, args: Any, kwargs: Any) -> Any:
        turns[name] = turn = turns.get(name, -1) + 1
        open_calls.append((turn, summaries((args, kwargs))))
        return altered(alter_inputs, name, turn, (args, kwargs))

    def after(name: str, _layer: nn.Module, _args: Any, output: Any) -> Any:
        turn, inputs = open_calls.pop()
        calls.append(LayerCall(name, turn, inputs, summaries(output)))
        return altered(alter_outputs, name, turn, output)

    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            if not isinstance(layer, jit.ScriptModule):  # These take no hooks.
                pre_hook = partial(before, name)
                hooks.enter_context(layer.register_forward_pre_hook(pre_hook, with_kwargs=True))
                hooks.enter_context(layer.register_forward_hook(partial(after, name)))
        yield calls
