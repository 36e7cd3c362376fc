"""The claim that a function commutes with a group, as data for a check."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Equivariance:
    """f(g.x) = g.f(x). The `measure` of a `Property` may return one, and `check` then tests it.

    Attributes:
        function: a function of a batch.
        action: how the group moves the inputs.
        inputs: the batch to test it on.
        outputs: how the group moves the outputs. With None they stay put.
        draws: for a random function, how many calls to average on each side.

    >>> claim = Equivariance(torch.relu, ad.actions.flips(), torch.randn(8, 5), ad.actions.flips())
    >>> claim.draws
    1
    """

    function: Callable[..., Any]
    action: Any
    inputs: Any
    outputs: Any = None
    draws: int = 1
