"""Make failing tensors simple: few entries that are not zero, and those round."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from algebra_dsl.testing.shrinking import Choices, shrink

Values = Mapping[str, Tensor]

_COARSENINGS: tuple[Callable[[Tensor], Tensor], ...] = (
    torch.zeros_like,
    torch.sign,
    torch.round,
    lambda values: values.round(decimals=1),
    lambda values: values,
)
_AS_IT_IS = len(_COARSENINGS) - 1
_MOST_SINGLE_ENTRIES = 32


def shrink_values(values: Values, fails: Callable[[Values], bool]) -> Values:
    """First whole tensors are cut down to a run of entries, and then the entries that remain."""
    values = _shrink_runs(values, fails)
    if sum(int(value.count_nonzero()) for value in values.values()) > _MOST_SINGLE_ENTRIES:
        return values
    return _shrink_entries(values, fails)


def _shrink_runs(values: Values, fails: Callable[[Values], bool]) -> Values:
    def decoded(choices: Choices) -> Values:
        triples = zip(choices[::3], choices[1::3], choices[2::3], strict=True)
        return {
            name: _keep_run(value, *triple)
            for (name, value), triple in zip(values.items(), triples, strict=True)
        }

    start = [part for value in values.values() for part in (*[value.numel()] * 2, _AS_IT_IS)]
    return decoded(shrink(start, lambda choices: fails(decoded(choices))))


def _keep_run(value: Tensor, end: int, length: int, level: int) -> Tensor:
    places = torch.arange(value.numel(), device=value.device).view(value.shape)
    return _coarsen(value, level).masked_fill((places >= end) | (places < end - length), 0)


def _shrink_entries(values: Values, fails: Callable[[Values], bool]) -> Values:
    entries = [
        (name, tuple(at)) for name, value in values.items() for at in value.nonzero().tolist()
    ]

    def decoded(levels: Choices) -> Values:
        simpler = {name: value.clone() for name, value in values.items()}
        for (name, at), level in zip(entries, levels, strict=True):
            simpler[name][at] = _coarsen(values[name][at], level)
        return simpler

    return decoded(shrink([_AS_IT_IS] * len(entries), lambda levels: fails(decoded(levels))))


def _coarsen(value: Tensor, level: int) -> Tensor:
    return _COARSENINGS[level](value) if value.is_floating_point() or level == 0 else value
