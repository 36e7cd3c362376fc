"""What the ways of making a function equivariant share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Group
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.trees import map_tensors, tensor_list

MOST_COPIES = 4096
"""Of one example, for the module to run on."""

Function = Callable[[Any], Any]


class Stage(ABC):
    """Makes a function of a batch commute with one factor of an action."""

    def __init__(self, group: Group, moves: Action, follows: Action) -> None:
        self.group, self.moves, self.follows = group, moves, follows

    @abstractmethod
    def __call__(self, function: Function, data: Any) -> Any:
        """Calls `function` once, on a batch that holds moved copies of the examples."""

    def refusal(self, cause: str, hint: str | None = None) -> AlgebraError:
        return refusal(self.group.name, cause, hint)


def refusal(name: str, cause: str, hint: str | None = None) -> AlgebraError:
    hint = hint or "`ad.law_loss` trains a model towards any law, and `ad.check` tests it."
    return AlgebraError(f"cannot make the module exact under {name}: {cause}", hint=hint)


def count_of(data: Any) -> int:
    return next(len(each) for each in tensor_list(data) if each.ndim)


def copies(data: Any, owners: Tensor) -> Any:
    """The batch whose example k is example `owners[k]` of `data`."""
    return map_tensors(lambda each: each[owners.to(each.device)] if each.ndim else each, data)


def weighted_sums(outputs: Any, owners: Tensor, weights: Tensor, count: int) -> Any:
    """For each of `count` examples, the sum over its `copies`."""

    def summed(values: Tensor) -> Tensor:
        dtype = averaging_dtype(values)
        shares = weights.to(dtype).to(values.device).view(-1, *[1] * (values.ndim - 1))
        total = values.new_zeros((count, *values.shape[1:]), dtype=dtype)
        return total.index_add(0, owners.to(values.device), shares * values).to(values.dtype)

    return map_tensors(summed, outputs)


def class_means(values: Tensor, classes: np.ndarray) -> Tensor:
    """Each row of `values` replaced by the mean of the rows in its class."""
    _, labels, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    if len(sizes) == len(labels):
        return values
    owners = torch.from_numpy(labels)
    means = weighted_sums(values, owners, torch.from_numpy(1 / sizes[labels]), len(sizes))
    return copies(means, owners)


def averaging_dtype(values: Tensor) -> torch.dtype:
    if not (values.is_floating_point() or values.is_complex()):
        raise AlgebraError(
            f"the module returns {values.dtype}, which cannot be averaged",
            hint="Symmetrize the logits or scores, and choose from them afterwards.",
        )
    return torch.promote_types(values.dtype, torch.float32)


def as_array(values: Tensor) -> np.ndarray:
    """Real, on the CPU, and with equal entries exactly where `values` has them."""
    values = values.detach().cpu()
    values = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    return (values.double() if values.is_floating_point() else values.long()).numpy()


def ranks(columns: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """For each row, its place among the distinct rows in dictionary order."""
    found = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        values, places = np.unique(column, return_inverse=True)
        distinct, found = np.unique(found * len(values) + places, return_inverse=True)
        if len(distinct) == len(found):
            break
    return found
