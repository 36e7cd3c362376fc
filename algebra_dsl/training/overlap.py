"""How much of the validation data the training data gives away."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from algebra_dsl.symbolic import Budget, Engine
from algebra_dsl.theory import Theory

_BUDGET = Budget(seconds=2, megabytes=200)


def count_overlap(theory: Theory, training: Tensor, validation: Tensor) -> int | None:
    """How many validation words equal a training word in `theory`; None if that is not decided."""
    length = max(training.shape[1], validation.shape[1])
    padded = [functional.pad(each, (0, length - each.shape[1])) for each in (training, validation)]
    keys = Engine(theory, _BUDGET).element_keys(torch.cat(padded).cpu().numpy())
    if keys is None:
        return None
    seen = set(keys[: len(training)])
    return sum(key in seen for key in keys[len(training) :])
