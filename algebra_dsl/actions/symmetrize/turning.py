"""Turn vectors and tensors to their own axes."""

from __future__ import annotations

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Group
from algebra_dsl.actions.symmetrize import free_axes
from algebra_dsl.actions.symmetrize.centring import Centring
from algebra_dsl.actions.symmetrize.frames import Cloud, Frames, find_frames, ramp
from algebra_dsl.actions.symmetrize.stage import Function, Stage, copies, count_of, weighted_sums
from algebra_dsl.actions.symmetrize.tensors import (
    CartesianTensors,
    TensorType,
    turned,
    vector_matrices,
)
from algebra_dsl.kernels.dispatch import without_autocast
from algebra_dsl.kernels.exportable import is_exporting
from algebra_dsl.nn.precision import epsilon
from algebra_dsl.nn.trees import tensor_list

_ROUNDINGS = 4
_SMALLEST_PART = 0.01
"""Points this near the centre of all points are not scaled up any further."""


class Turning(Stage):
    """The weighted mean of h.f(h^-1.x) over frames h that turn along with x."""

    centring: Centring | None = None
    """It is run from here, since the centre says how much of the centred points is rounding."""

    def __init__(self, group: Group, moves: Action, follows: Action) -> None:
        super().__init__(group, moves, follows)
        vector = vector_matrices(group, moves)
        self._inputs, self._outputs = (CartesianTensors(group, a, vector) for a in (moves, follows))
        self._size = vector.shape[-1]
        self._reflects = bool((np.linalg.det(vector[group.continuous :]) < 0).any())

    def __call__(self, function: Function, data: Any) -> Any:
        if self.centring is None:
            return self._in_frames(function, 0.0, data)
        offset = self.centring.centre(data).detach().abs().amax(1)
        return self.centring(partial(self._in_frames, function, offset), data)

    exported = __call__

    def _in_frames(self, function: Function, offset: Tensor | float, data: Any) -> Any:
        with without_autocast(tensor_list(data)[0]):
            cloud = self._cloud(data, offset)
            frames = self._with_axes(cloud, find_frames(cloud, self._reflects))
            free = 1 - ramp(frames.reaches[:, :-1] / cloud.flat[frames.owners, None] ** 2, 1, 4)
            # Few vectors never leave their span, so a projection can stand for all turns around it.
            span = self._size if cloud.tensors else cloud.vectors.shape[1] - bool(self.centring)
            is_spanned = ((frames.reaches > cloud.unit).sum(1) == span) & (span < self._size - 1)
            free = torch.cat([free[:, :span], free[:, span:] * ~is_spanned[:, None]], 1)
            if is_exporting() or free.any():
                # This degree serves the gradients of the outputs too.
                degree = self._inputs.highest_rank + self._outputs.highest_rank
                turns = free_axes.further_turns(frames, free, degree, cloud.unit)
                function = partial(self._mean, function, turns)
        if span < self._size - 1:
            function = partial(self._projected, function, is_spanned, span)
        return self._mean(function, frames, data)

    def _mean(self, function: Function, frames: Frames, data: Any) -> Any:
        inputs = self._inputs.mapped(partial(turned, frames.axes), copies(data, frames.owners))
        outputs = self._outputs.mapped(partial(turned, frames.axes.mT), function(inputs))
        return weighted_sums(outputs, frames.owners, frames.weights, count_of(data))

    def _projected(self, function: Function, is_chosen: Tensor, fixed: int, data: Any) -> Any:
        def projected(values: Tensor, kind: TensorType) -> Tensor:
            mean = free_axes.mean_over_turns(values, self._size, fixed, kind.rank)
            return mean.where(is_chosen[:, None, None], values)

        return self._outputs.mapped(projected, function(data))

    def _cloud(self, data: Any, offset: Tensor | float) -> Cloud:
        """Units differ, so each part is scaled to its longest, unless that magnifies rounding."""
        points = self.centring.points(self.moves, data) if self.centring else {}
        parts = [
            (place, kind, values.where(values.isfinite().all(2, keepdim=True), 0))
            for place, kind, values in self._inputs.of(data)
            if kind.rank
        ]
        if not parts:
            raise self.refusal("an example has no points")
        given = tensor_list(data)
        coarsest = max(epsilon(torch.result_type(given[place], 1.0)) for place, *_ in parts)
        unit = min(coarsest, epsilon(torch.float32))
        extent = torch.stack([_longest(x) * (place in points) for place, _, x in parts]).amax(0)
        noise = _ROUNDINGS * unit * offset * torch.ones_like(extent)
        vectors: list[Tensor] = []
        tensors: list[Tensor] = []
        for place, kind, values in parts:
            longest, is_centred = _longest(values), place in points
            scale = longest.maximum(_SMALLEST_PART * extent * is_centred)
            scale = scale.where(longest > noise * is_centred, torch.inf)
            scaled = (values / scale[:, None, None]).unflatten(2, [self._size] * kind.rank)
            if kind.is_odd and kind.rank > 1 and self._reflects:  # Its sign is no fixed thing.
                scaled = torch.cat([scaled, -scaled], 1)
            (vectors if kind == (1, False) else tensors).append(scaled)
        vectors = vectors or [extent.new_zeros(extent.shape[0], 1, self._size)]
        flat = (noise / extent.detach()).where(extent > noise, 0)
        least = max(free_axes.FLAT, _ROUNDINGS * coarsest)
        return Cloud(torch.cat(vectors, 1), tensors, flat.clamp(min=least), unit)

    def _with_axes(self, cloud: Cloud, frames: Frames) -> Frames:
        """Where the frames find nothing that stands out, the tensors must have nothing.

        An exported graph cannot refuse, so it gives NaN.
        """
        for tensor, fixed in product(cloud.tensors, range(self._size - 1)):
            reach = frames.reaches[:, fixed].detach().sqrt()
            if is_exporting() or reach.min() < free_axes.FLAT:
                kind = TensorType(tensor.ndim - 2, False)
                values = turned(frames.axes, tensor[frames.owners].flatten(2), kind)
                rest = values - free_axes.mean_over_turns(values, self._size, fixed, kind.rank)
                is_lost = rest.abs().amax((1, 2)) * free_axes.FLAT > reach + cloud.unit
                if is_exporting():
                    frames = frames._replace(weights=frames.weights.masked_fill(is_lost, torch.nan))
                elif is_lost.any():
                    raise self.refusal(
                        f"a tensor of rank {kind.rank} is too symmetric to have principal axes",
                        "Add a vector that fixes its orientation to the inputs.",
                    )
        return frames


def _longest(rows: Tensor) -> Tensor:
    """`[batch]`, with no overflow or underflow, and with a gradient at zero too."""
    peak = rows.detach().abs().amax((1, 2))
    squares = (rows / peak.where(peak > 0, 1)[:, None, None]).square().sum(2).amax(1)
    return peak * squares.clamp(min=0.5).sqrt()
