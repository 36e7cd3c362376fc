"""Step out of `torch.compile`, or of the caller's random state, mode or device, for a while."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

_Function = TypeVar("_Function", bound=Callable[..., Any])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds every global generator, and puts their states back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    kind = _accelerator_in_use()
    devices = range(torch.get_device_module(kind).device_count() if kind else 0)
    with torch.random.fork_rng(devices, device_type=kind or "cpu"):
        try:
            reseed(seed)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def reseed(seed: int) -> None:
    """Within `seeded`: Python's and NumPy's generators, and torch's on each device in use."""
    (torch.manual_seed if _accelerator_in_use() else torch.default_generator.manual_seed)(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def _accelerator_in_use() -> str | None:
    """One that has not been started holds no tensors, and asking for its state would start it."""
    device = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        return None
    started = getattr(torch.get_device_module(device), "is_initialized", lambda: True)
    return device.type if started() else None


def module_of(function: Any) -> nn.Module | None:
    """The module behind a module, one of its methods, or a `partial` of either."""
    while isinstance(function, partial):
        function = function.func
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else None


@contextmanager
def in_eval_mode(functions: Iterable[Any]) -> Iterator[None]:
    """For the modules behind them. Afterwards, every submodule is back in the mode that it had."""
    modules = [each for each in map(module_of, functions) if each is not None]
    modes = {part: part.training for module in modules for part in module.modules()}
    try:
        for part in modes:
            part.training = False
        yield
    finally:
        for part, training in modes.items():
            part.training = training


@contextmanager
def cpu_by_default() -> Iterator[torch.device]:
    """New tensors go to the CPU, whatever `torch.set_default_device` says. Gives that default.

    It is for work in float64, with NumPy or with a seeded generator, and not for users' code.
    """
    default = torch.get_default_device()
    # A device context slows every call to torch, so it is entered only where it is needed.
    with nullcontext() if default.type == "cpu" else torch.device("cpu"):
        yield default


def like(values: Tensor, other: Tensor) -> Tensor:
    """`values.to(other)`, with any cast to or from float64 made on the CPU, since MPS has none."""
    if values.is_mps:
        return values.to(other.device).to(other.dtype)
    return values.to(other.dtype).to(other.device)


def traced_as_constant(function: _Function) -> _Function:
    """`torch.compiler.assume_constant_result`, which would make every user import the compiler."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def untraced(function: _Function) -> _Function:
    """For parsers, and loops that branch on values.

    Use it at the call: as a decorator, `disable` would make every user import the compiler.
    """
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function
