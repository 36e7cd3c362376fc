"""Move points so that their mean is the origin."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.movers import Translations
from algebra_dsl.actions.symmetrize.stage import Function, Stage, widened
from algebra_dsl.nn.trees import tensor_list, with_tensors


class Centring(Stage):
    """Subtracts the mean of the points, and adds it to outputs that are points."""

    def __call__(self, function: Function, data: Any) -> Any:
        centre = self.centre(data)
        outputs = function(self._shifted(self.moves, data, -centre))
        return self._shifted(self.follows, outputs, centre)

    def centre(self, data: Any) -> Tensor:
        """`[batch, dimension]`. Points that are not finite, as padding may be, do not count."""
        points = [each for each in self.points(self.moves, data).values() if each.numel()]
        if not points:
            raise self.refusal("an example has no points")
        cloud = widened(torch.cat([each[:, None].flatten(1, -2) for each in points], 1))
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

    def _shifted(self, action: Action, data: Any, offset: Tensor) -> Any:
        moved = tensor_list(data)
        for place, points in self.points(action, data).items():
            total = points + offset.view(len(offset), *[1] * (points.ndim - 2), -1)
            moved[place] = total.to(torch.result_type(points, 1.0))
        return with_tensors(data, moved)
