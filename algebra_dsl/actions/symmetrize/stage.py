"""What the ways of making a function equivariant share.

Each gives the function only copies of an example that true elements of the group have moved, moves
the outputs back, and takes a weighted mean. So none can change a function that was equivariant.
"""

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
from algebra_dsl.kernels.dispatch import is_under_vmap
from algebra_dsl.kernels.exportable import is_exporting
from algebra_dsl.nn.trees import map_tensors, tensor_list, with_tensors

MOST_COPIES = 4096
"""Of one example, for the module to run on."""

ONE_GRAPH = (
    "The first axis must hold separate examples. If it holds the nodes of one graph, symmetrize "
    "`lambda x: torch.stack([net(each) for each in x])`, and pass that `points[None]`."
)

_GRIDS = 4.0 ** np.arange(1, 11)
_GRID_OFFSET = 0.381966
"""No round number lies on a line of a grid."""

Function = Callable[[Any], Any]


class Stage(ABC):
    """Makes a function of a batch commute with one factor of an action."""

    rounded = False
    """Whether another stage computes the values, so that equal ones may differ by rounding."""

    def __init__(self, group: Group, moves: Action, follows: Action) -> None:
        self.group, self.moves, self.follows = group, moves, follows

    @abstractmethod
    def __call__(self, function: Function, data: Any) -> Any:
        """Calls `function` on a batch that holds moved copies of the examples."""

    def exported(self, function: Function, data: Any) -> Any:
        """The same in fixed steps, which look neither at values nor at the size of the batch."""
        raise self.unexportable("its canonical form is found by a search")

    def unexportable(self, cause: str) -> AlgebraError:
        hint = "Averages, translations, rotations of vectors and permutations of a set export."
        return AlgebraError(f"cannot export symmetry under {self.group.name}: {cause}", hint=hint)

    def refusal(self, cause: str, hint: str | None = None) -> AlgebraError:
        return refusal(self.group.name, cause, hint)


def refusal(name: str, cause: str, hint: str | None = None) -> AlgebraError:
    hint = hint or "`ad.law_loss` trains a model towards any law, and `ad.check` tests it."
    return AlgebraError(f"cannot make the module exact under {name}: {cause}", hint=hint)


def require_few_copies(count: int, name: str) -> None:
    if count > MOST_COPIES:
        raise refusal(name, f"an example is so symmetric that it needs over {MOST_COPIES:,} copies")


def count_of(data: Any) -> int:
    return next(each.shape[0] for each in tensor_list(data) if each.ndim)


def has_values(data: Any) -> bool:
    """Whether a test can read them."""
    return not (tensor_list(data)[0].is_meta or is_under_vmap() or is_exporting())


def copies(data: Any, owners: Tensor) -> Any:
    """The batch whose example k is example `owners[k]` of `data`."""
    return map_tensors(lambda each: each[owners.to(each.device)] if each.ndim else each, data)


def weighted_sums(outputs: Any, owners: Tensor, weights: Tensor, count: int) -> Any:
    """For each of `count` examples, the sum over its `copies`."""

    def summed(values: Tensor) -> Tensor:
        places = owners.to(values.device)
        if not (values.is_floating_point() or values.is_complex()):
            return _common_values(values, places, count)
        dtype = torch.promote_types(values.dtype, torch.float32)
        shares = weights.to(dtype).to(values.device).view(-1, *[1] * (values.ndim - 1))
        total = values.new_zeros((count, *values.shape[1:]), dtype=dtype)
        if is_exporting():  # The threads of ONNX Runtime lose terms of an `index_add`.
            places = places.view(shares.shape).expand_as(values)
            return total.scatter_add(0, places, shares * values).to(values.dtype)
        return total.index_add(0, places, shares * values).to(values.dtype)

    return map_tensors(summed, outputs)


def class_means(values: Tensor, classes: np.ndarray) -> Tensor:
    """Each row of `values` replaced by the mean of the rows in its class."""
    _, labels, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    if len(sizes) == len(labels):
        return values
    owners = torch.from_numpy(labels)
    means = weighted_sums(values, owners, torch.from_numpy(1 / sizes[labels]), len(sizes))
    return copies(means, owners)


def shared_among_ties(
    function: Function, data: Any, outputs: Any, on_inputs: Function, on_outputs: Function
) -> Any:
    """`outputs`, which are `function(data)`, averaged over the symmetries of each example.

    `on_inputs` and `on_outputs` take that mean P. But P f(x) would spoil the gradient of an
    equivariant f. The result is f(x) - (1 - P) f(P x), which has the same value, and is f itself
    for such an f.
    """
    shared = on_outputs(outputs)
    if not wants_gradient(data):
        return shared
    means = zip(tensor_list(data), tensor_list(on_inputs(data)), strict=True)
    tied = [x.detach() + _gradient_of(mean) if x.requires_grad else x for x, mean in means]
    pairs = zip(tensor_list(outputs), tensor_list(function(with_tensors(data, tied))), strict=True)
    changes = [given - other if given.requires_grad else given for given, other in pairs]
    parts = map(tensor_list, (shared, on_outputs(with_tensors(outputs, changes))))
    results = [
        value + _gradient_of(change - mean) if change.requires_grad else value
        for change, value, mean in zip(changes, *parts, strict=True)
    ]
    return with_tensors(outputs, results)


def wants_gradient(data: Any) -> bool:
    return torch.is_grad_enabled() and any(each.requires_grad for each in tensor_list(data))


def _gradient_of(values: Tensor) -> Tensor:
    """Zeros that have the gradient of `values`."""
    return (values - values.detach()).where(values.isfinite(), 0)


def _common_values(values: Tensor, owners: Tensor, count: int) -> Tensor:
    common = values.new_zeros((count, *values.shape[1:])).index_copy(0, owners, values)
    if not torch.equal(common[owners], values):
        raise AlgebraError(
            f"the module returns {values.dtype}, which cannot be averaged",
            hint="Symmetrize the logits or scores, and choose from them afterwards.",
        )
    return common


def gathered(values: Tensor, axis: int, orders: np.ndarray) -> Tensor:
    """Each example with the items along `axis` in its own order."""
    rows = torch.arange(len(values), device=values.device)[:, None]
    chosen = values.movedim(axis, 1)[rows, torch.from_numpy(orders).to(values.device)]
    return chosen.movedim(1, axis).contiguous()


def widened(values: Tensor) -> Tensor:
    if values.is_complex():
        raise refusal("rigid motions", "the coordinates are complex", "Pass real tensors.")
    return values.to(torch.float32 if values.is_mps else torch.float64)


def as_array(values: Tensor) -> np.ndarray:
    """Real, on the CPU, and with equal entries exactly where `values` has them."""
    values = values.detach().cpu()
    values = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    return (values.double() if values.is_floating_point() else values.long()).numpy()


def columns_of(values: np.ndarray, axes: int, rounded: bool) -> list[np.ndarray]:
    """What to order the cells of the first `axes` by. If the values are `rounded`, coarse grids
    decide first, so that coordinates that agree up to rounding do not."""
    columns = values.reshape(np.prod(values.shape[:axes]), -1).T
    if not rounded or values.dtype.kind != "f":
        return list(columns)
    scaled = relative(values).reshape(columns.T.shape).T
    return [*np.concatenate([on_grid(scaled, cells) for cells in _GRIDS]), *columns]


def sort_keys(items: Tensor, rounded: bool) -> Tensor:
    """`columns_of` in torch: from `[batch, items, ...]` to `[batch, items, keys]`."""
    columns = items.reshape(*items.shape[:2], -1).double()
    if not (rounded and items.is_floating_point()):
        return columns
    scale = columns.abs().amax((1, 2), keepdim=True)
    scaled = columns / scale.where(scale > 0, 1)
    return torch.cat([*((scaled * x + _GRID_OFFSET).floor() for x in _GRIDS.tolist()), columns], 2)


def relative(values: np.ndarray) -> np.ndarray:
    """Over the largest finite entry of each example."""
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    scale = np.abs(finite).max(tuple(range(1, values.ndim)), keepdims=True)
    return values / np.where(scale > 0, scale, 1)


def on_grid(values: np.ndarray, cells: float) -> np.ndarray:
    return np.floor(values * cells + _GRID_OFFSET)


def ranks(columns: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """For each row, its place among the distinct rows in dictionary order."""
    found = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        values, places = np.unique(column, return_inverse=True)
        distinct, found = np.unique(found * len(values) + places, return_inverse=True)
        if len(distinct) == len(found):
            break
    return found
