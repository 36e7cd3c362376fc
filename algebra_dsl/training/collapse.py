"""Notice in training that learned generators collapse, and push back."""

from __future__ import annotations

from torch import Tensor

from algebra_dsl.compiler import Model
from algebra_dsl.laws import collapse
from algebra_dsl.laws.generators import pinnable


def separation_penalty(model: Model) -> Tensor:
    """A scalar that grows as elements known to differ get close matrices."""
    learned = pinnable(model.algebra)
    if learned is None:
        return model.algebra.anchor.new_zeros(())
    return collapse.separation_penalty(learned)


def collapse_of(model: Model) -> str | None:
    """How the learned generators have collapsed, or None if they have not."""
    learned = pinnable(model.algebra)
    found = None if learned is None else collapse.find_collapse(learned, None)
    return found.summary.removesuffix(".") if found and found.collapse else None
