"""A user's loss function, given its targets in the form in which it pairs them with the outputs.

Beside outputs `[n, 1]`, one function needs targets `[n, 1]`, and another squeezes the outputs and
needs `[n]`. In the other form each silently compares every output with every target.
"""

from __future__ import annotations

import warnings
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.nn.modes import seeded
from algebra_dsl.nn.trees import tensors_of, with_tensors
from algebra_dsl.training.tasks import Loss

_FAILS, _IGNORES_ORDER, _PAIRS = range(3)
_ROUNDING = 1e-5


class PairedLoss:
    """The targets stay as they were given, unless the form of the outputs serves better."""

    def __init__(self, function: Loss) -> None:
        self._function = function
        self._reshapes, self._is_settled = False, False

    def __call__(self, outputs: Any, targets: Any) -> Tensor:
        given, wanted = tensors_of(outputs), tensors_of(targets)
        shaped = {
            path: _in_form_of(given[path], part)
            for path, part in wanted.items()
            if path in given and _differs_in_form(given[path], part)
        }
        if shaped and not self._is_settled:
            grades = [self._grade(outputs, targets, each, shaped) for each in (wanted, shaped)]
            self._reshapes = grades[1] > grades[0]
            self._is_settled = max(grades) != _IGNORES_ORDER  # The targets may all be equal.
        return self._function(outputs, _replaced(targets, shaped) if self._reshapes else targets)

    def _grade(
        self, outputs: Any, targets: Any, form: dict[str, Tensor], answers: dict[str, Tensor]
    ) -> int:
        """A loss that pairs tells the right `answers` from the same ones in reverse order."""
        right = {path: part.nan_to_num() for path, part in answers.items()}
        trials = [right, *(right | {path: part.flip(0)} for path, part in right.items())]
        targets = _replaced(targets, form)
        try:
            with torch.no_grad(), seeded(0), warnings.catch_warnings(action="ignore"):
                first, *others = (
                    float(self._function(_replaced(outputs, each), targets).double().mean())
                    for each in trials
                )
        except Exception:  # If no form serves, the real call raises it.
            return _FAILS
        pairs = all(abs(other - first) > _ROUNDING * abs(first) for other in others)
        return _PAIRS if pairs else _IGNORES_ORDER


def _differs_in_form(outputs: Tensor, targets: Tensor) -> bool:
    """Whether they hold a number for each other, but in other shapes or as whole numbers."""
    is_alike = outputs.shape == targets.shape and _is_fractional(targets)
    fits = outputs.shape[:1] == targets.shape[:1] and outputs.numel() == targets.numel()
    return fits and not is_alike and _is_fractional(outputs)


def _in_form_of(outputs: Tensor, targets: Tensor) -> Tensor:
    dtype = torch.promote_types(outputs.dtype, torch.float32)
    return (targets if _is_fractional(targets) else targets.to(dtype)).reshape(outputs.shape)


def _is_fractional(values: Tensor) -> bool:
    return values.is_floating_point() or values.is_complex()


def _replaced(data: Any, parts: dict[str, Tensor]) -> Any:
    return with_tensors(data, (parts.get(path, each) for path, each in tensors_of(data).items()))
