"""Move points so that their mean is the origin."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.movers import Translations
from algebra_dsl.actions.symmetrize.separation import trial_outputs
from algebra_dsl.actions.symmetrize.stage import Function, Stage, has_values, widened
from algebra_dsl.nn import precision
from algebra_dsl.nn.trees import tensor_list, with_tensors

_FAR = 256
"""Centring may magnify the rounding of a point, or of an output, so many times."""


class Centring(Stage):
    """Subtracts the mean of the points, and adds it to outputs that are points."""

    def __call__(self, function: Function, data: Any) -> Any:
        centre = self.centre(data)
        centred = self._shifted(self.moves, data, -centre)
        if has_values(data) and self._is_far(centre, data):
            self._require_digits(function, data, self._shifted(self.moves, centred, centre))
        return self._shifted(self.follows, function(centred), centre)

    exported = __call__

    def centre(self, data: Any) -> Tensor:
        """`[batch, dimension]`. Points that are not finite, as padding may be, do not count."""
        cloud = self._cloud(data)
        is_finite = cloud.isfinite().all(2, keepdim=True)
        return cloud.where(is_finite, 0).sum(1) / is_finite.sum(1).clamp(min=1)

    def points(self, action: Action, data: Any) -> dict[int, Tensor]:
        """The tensors that translations move, by their place in `data`."""
        found, movers = {}, action.tensor_movers(self.group, data)
        for place, (mover, tensor) in enumerate(zip(movers, tensor_list(data), strict=True)):
            if isinstance(mover, Translations):
                mover.require_fit(tensor)
                found[place] = tensor
        return found

    def _cloud(self, data: Any) -> Tensor:
        points = [each for each in self.points(self.moves, data).values() if each.numel()]
        if not points:
            raise self.refusal("an example has no points")
        return widened(torch.cat([each[:, None].flatten(1, -2) for each in points], 1))

    @torch.no_grad()
    def _is_far(self, centre: Tensor, data: Any) -> bool:
        """Whether distinct points lie so much nearer to 0 than `centre` that they lose digits."""
        cloud = self._cloud(data)
        is_near = _FAR * cloud.abs().amax(2, keepdim=True) < centre.abs().amax(1)[:, None, None]
        highest, lowest = cloud.where(is_near, -torch.inf), cloud.where(is_near, torch.inf)
        return bool((highest.amax(1) > lowest.amin(1)).any())

    def _require_digits(self, function: Function, data: Any, rounded: Any) -> None:
        """The digits that a move to the centre and back loses must not matter to the outputs."""
        unit = max(precision.epsilon(each.dtype) for each in tensor_list(rounded))
        allowed = min(_FAR * unit, precision.largest_rounding(unit))
        for exact, other in zip(
            *(trial_outputs(function, x) for x in (data, rounded)), strict=True
        ):
            if exact.shape != other.shape or not exact.numel():
                continue
            exact, other = (precision.as_rows(each).double() for each in (exact, other))
            sizes = exact.abs().maximum(exact.abs().nanmedian(1, keepdim=True).values)
            is_lost = ((exact - other).abs() > allowed * sizes) | (exact.isfinite() & other.isnan())
            if is_lost.any():
                raise self.refusal(
                    "some points lie so far from the others that centring them all rounds away "
                    "digits on which the output depends",
                    "If they are padding, put them at 0 or on a real point. Or use float64.",
                )

    def _shifted(self, action: Action, data: Any, offset: Tensor) -> Any:
        moved = tensor_list(data)
        for place, points in self.points(action, data).items():
            total = points + offset.view(offset.shape[0], *[1] * (points.ndim - 2), -1)
            moved[place] = total.to(torch.result_type(points, 1.0))
        return with_tensors(data, moved)
