"""What a model's algebra is and, once polished, what it has learned."""

from __future__ import annotations

import copy
from typing import Any

from algebra_dsl import representations
from algebra_dsl.budget import Budget
from algebra_dsl.compiler.model import Model
from algebra_dsl.laws.generators import GeneratorMatrices

_BUDGET = Budget(seconds=8)


def describe_algebra(model: Model) -> dict[str, Any]:
    """Polished generators add whether they are faithful, their kernel and irreducible pieces."""
    algebra = model.algebra
    if not (isinstance(algebra, GeneratorMatrices) and algebra.pinned and model.theory.has_words):
        return algebra.describe()
    generators = copy.deepcopy(algebra).cpu().double().generator_matrices()
    found = representations.describe_representation(model.theory, generators, budget=_BUDGET)
    learned = found.summary()
    return algebra.describe() | {
        key: text for key, text in learned.items() if key not in ("dimension", "method")
    }
