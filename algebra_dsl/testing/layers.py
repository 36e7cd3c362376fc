"""Watch what goes into and comes out of each layer of a module."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, jit, nn

from algebra_dsl.nn.trees import tensors_of


@dataclass(frozen=True)
class LayerCall:
    name: str
    """From `named_modules()`."""
    inputs: list[Any]
    outputs: list[Any]


@contextmanager
def recorded(
    module: nn.Module,
    summary: Callable[[Tensor], Any] = Tensor.clone,
    alter: Callable[[int, Any], Any] = lambda _place, _output: None,
) -> Iterator[list[LayerCall]]:
    """The calls of `module` and its layers, in the order in which they end: the innermost first.

    Args:
        summary: what to keep of each tensor. It is taken at once, before any change in place.
        alter: given a call's place in the list and its output, another output or None.
    """
    calls: list[LayerCall] = []
    open_inputs: list[list[Any]] = []

    def summaries(data: Any) -> list[Any]:
        return [summary(tensor) for tensor in tensors_of(data).values() if tensor.numel()]

    def before(_layer: nn.Module, args: Any, kwargs: Any) -> None:
        open_inputs.append(summaries({"args": dict(enumerate(args)), "kwargs": kwargs}))

    def after(name: str, _layer: nn.Module, _args: Any, output: Any) -> Any:
        calls.append(LayerCall(name, open_inputs.pop(), summaries(output)))
        return alter(len(calls) - 1, output)

    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            if not isinstance(layer, jit.ScriptModule):  # These take no hooks.
                hooks.enter_context(layer.register_forward_pre_hook(before, with_kwargs=True))
                hooks.enter_context(layer.register_forward_hook(partial(after, name)))
        yield calls
