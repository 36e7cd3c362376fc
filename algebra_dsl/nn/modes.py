"""Step out of `torch.compile`, or of the caller's random state, for a part of the work."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch's CPU generator, and puts its state back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def untraced(function: _Function) -> _Function:
    """For parsers, and loops that branch on values.

    Use it at the call: as a decorator, `disable` would make every user import the compiler.
    """
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function
