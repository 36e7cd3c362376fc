"""Step out of autocast or `torch.compile` for the parts that they would only harm."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


def without_autocast(tensor: Tensor) -> AbstractContextManager[object]:
    return nullcontext() if tensor.is_meta else torch.autocast(tensor.device.type, enabled=False)


def untraced(function: _Function) -> _Function:
    """For parsers, and loops that branch on values.

    Use it at the call: as a decorator, `disable` would make every user import the compiler.
    """
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function
