"""Run a user's model and leave everything as it was."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from algebra_dsl.laws.subject import modules_in
from algebra_dsl.nn.modes import seeded


@contextmanager
def isolated(function: Any, seed: int) -> Iterator[None]:
    """Without gradients, and with every global generator seeded, so that even dropout replays.

    The mode is not switched: dropout that was left on is a fault to be found. The random state,
    the attributes and the buffers, such as batch statistics, are put back afterwards.
    """
    with torch.no_grad(), seeded(seed), ExitStack() as restore:
        for part in nn.ModuleList(modules_in(function)).modules():
            restore.enter_context(_preserved(part))
        yield


@contextmanager
def _preserved(module: nn.Module) -> Iterator[None]:
    attributes = dict(vars(module))
    held = dict(module.named_buffers(recurse=False))
    buffers = {name: (each, each.clone()) for name, each in held.items() if not is_lazy(each)}
    was_lazy = any(map(is_lazy, chain(module.parameters(recurse=False), held.values())))
    try:
        yield
    finally:
        if not was_lazy:  # Its first call has given it its sizes for good.
            vars(module).clear()
            vars(module).update(attributes)
        for name, (buffer, saved) in buffers.items():
            # Writing to an unchanged buffer would spoil a graph that awaits `backward`.
            dense = buffer.layout == torch.strided
            if dense and buffer.shape == saved.shape and not torch.equal(buffer, saved):
                buffer.copy_(saved)
            module._buffers[name] = buffer
