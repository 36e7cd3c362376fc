"""Run a user's model and leave everything as it was."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn


def module_of(function: Any) -> nn.Module | None:
    """The module behind a module, one of its methods, or a `partial` of either."""
    while isinstance(function, partial):
        function = function.func
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else None


def device_of(function: Any) -> torch.device:
    module = module_of(function)
    tensors = () if module is None else chain(module.parameters(), module.buffers())
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


@contextmanager
def isolated(function: Any, seed: int) -> Iterator[None]:
    """Without gradients, and with the global generators seeded, so that even dropout replays.

    The mode is not switched: dropout that was left on is a fault to be found. The random
    state and the buffers, such as batch statistics, are put back afterwards.
    """
    module, device = module_of(function), device_of(function)
    parts = [] if module is None else list(module.modules())
    buffers = [
        (part, name, buffer, buffer.clone())
        for part in parts
        for name, buffer in part.named_buffers(recurse=False)
    ]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    accelerators = [] if device.type == "cpu" else [device]
    with torch.no_grad(), torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            for part, name, buffer, saved in buffers:
                # Writing to an unchanged buffer would spoil a graph that awaits `backward`.
                if buffer.shape == saved.shape and not torch.equal(buffer, saved):
                    buffer.copy_(saved)
                setattr(part, name, buffer)
