"""Notice in training that a model keeps its laws by doing nothing, and push back."""

from __future__ import annotations

import torch
from torch import Tensor

from algebra_dsl.algebras.shared.pinning import Pinnable
from algebra_dsl.budget import Budget
from algebra_dsl.compiler import Model
from algebra_dsl.laws import collapse
from algebra_dsl.laws.generators import GeneratorMatrices, LearnedConstants, pinnable_parts


def separation_penalty(model: Model) -> Tensor:
    """A scalar that grows as words known to differ get close values."""
    if not model.algebra.learns:
        return model.algebra.anchor.new_zeros(())
    return collapse.separation_penalty(model.algebra)


def collapse_of(model: Model) -> str | None:
    """How what the laws have shaped has collapsed, or None if it has not."""
    if not (model.ledger.weights() or any(map(_is_shaped, pinnable_parts(model.algebra)))):
        return None
    found = collapse.find_collapse(model.algebra, torch.Generator().manual_seed(0))
    if found and found.collapse:
        return found.summary.removesuffix(".")
    algebra, theory = model.algebra, model.theory
    is_group = theory.kind == "group" and theory.generators
    if (
        is_group
        and isinstance(algebra, GeneratorMatrices)
        and collapse.all_are_the_identity(algebra)
    ):
        from algebra_dsl.symbolic import Engine  # Few models need it.

        if Engine(theory, Budget(seconds=1)).order() != 1:
            return "the representation is trivial: every generator is the identity"
    return None


def _is_shaped(part: LearnedConstants) -> bool:
    """Learned matrices always count. Other constants may keep their laws by construction."""
    return part.pinned or (isinstance(part, Pinnable) and part.solved_theory is part.theory)
