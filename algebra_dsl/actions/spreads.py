"""Move a distribution as its samples would move: a mirror negates its mean, but not its scale."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.nn.trees import COVARIANCE, Located, children, tensor_list, with_tensors

_MOST_MIXED = 16
"""Neighbouring coordinates that a move may mix."""


def moved_with_spreads(move: Callable[[Any], Any], data: Any) -> Any:
    """`move(data)`, in which scales and covariances follow only the linear part of the move."""
    if isinstance(data, Tensor) or not (spreads := [*_spreads(data)]):
        return move(data)
    tensors = tensor_list(data)
    places = [next(k for k, x in enumerate(tensors) if x is each) for each, _ in spreads]
    for place, (_, like) in zip(places, spreads, strict=True):
        tensors[place] = torch.zeros_like(like)
    moved = tensor_list(result := move(with_tensors(data, tensors)))

    def linear(place: int, vectors: Tensor) -> Tensor:
        others = [vectors if k == place else each for k, each in enumerate(tensors)]
        return tensor_list(move(with_tensors(data, others)))[place] - moved[place]

    for place, (spread, like) in zip(places, spreads, strict=True):
        if spread.ndim > like.ndim:
            for _ in range(2):
                spread = torch.stack([linear(place, each) for each in spread.unbind(-1)], -2)
        elif like.ndim > 1:  # The variances of independent coordinates add up.
            parts = torch.arange(like.shape[-1], device=like.device) % _MOST_MIXED
            count = min(like.shape[-1], _MOST_MIXED)
            columns = [linear(place, spread * (parts == k)) for k in range(count)]
            spread = torch.stack(columns).norm(dim=0)
        else:
            spread = linear(place, spread).abs()
        moved[place] = spread
    return with_tensors(result, moved)


def _spreads(data: Any) -> Iterator[tuple[Tensor, Tensor]]:
    """Each with the mean that it belongs to."""
    for name, part in (children(data) or {}).items():
        if not isinstance(part, Tensor):
            yield from _spreads(part)
        elif (
            isinstance(data, Located)
            and name != "loc"
            and (name == COVARIANCE or part.shape == data["loc"].shape)
        ):
            yield part, data["loc"]
