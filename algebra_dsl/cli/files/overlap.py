"""How much of the validation data the training data gives away."""

from __future__ import annotations

from torch import Tensor

from algebra_dsl.symbolic import Budget, Engine
from algebra_dsl.theory import Theory
from algebra_dsl.training.ragged import Ragged, even_parts

_BUDGET = Budget(seconds=2, megabytes=200)


def count_overlap(
    theory: Theory, training: Tensor | Ragged, validation: Tensor | Ragged
) -> int | None:
    """How many validation words equal a training word in `theory`; None if that is not decided."""
    engine, keys = Engine(theory, _BUDGET), []
    for _, words in (*even_parts(training), *even_parts(validation)):
        found = engine.element_keys(words.cpu().numpy())
        if found is None:
            return None
        keys += found
    seen = set(keys[: len(training)])
    return sum(key in seen for key in keys[len(training) :])
