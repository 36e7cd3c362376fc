"""`representation(...)` of a ring: found or given matrices, perhaps with learned scalars."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.rings.sums import RingSums, require_generators
from algebra_dsl.algebras.shared.word_algebra import WordAlgebra
from algebra_dsl.algebras.words.representation import (
    FixedRepresentation,
    LearnedRepresentation,
    build_as,
)
from algebra_dsl.errors import pointing_at
from algebra_dsl.representations.find import DEFAULT_BUDGET
from algebra_dsl.representations.rings.find import complex_irreducible
from algebra_dsl.representations.rings.spans import MOST_SPANNED
from algebra_dsl.theory.models import Call


class FixedRing(RingSums, FixedRepresentation):
    pass


class RingWithScalars(RingSums, LearnedRepresentation):
    pass


def build(call: Call, context: Context) -> WordAlgebra:
    theory = context.theory
    require_generators(call, theory)
    if "complex" in theory.generators or all(each.name != "complex" for each in call.keywords):
        return build_as(FixedRing, RingWithScalars, call, context)
    arguments = Arguments(call, "dim", "complex")
    if not arguments.flag("complex"):
        others = tuple(each for each in call.keywords if each.name != "complex")
        return build(replace(call, keywords=others), context)
    dim = arguments.integer("dim", most=MOST_SPANNED // 2)

    def search() -> dict[str, Any]:
        with pointing_at(arguments.span("dim")):
            found = complex_irreducible(theory, dim, context.seed, DEFAULT_BUDGET)
        return {"real": found.real.tolist(), "imaginary": found.imag.tolist()}

    noted = context.remember(f"representation@{context.place(call)}", search)
    parts = (torch.tensor(noted[name], dtype=torch.float64) for name in ("real", "imaginary"))
    facts = {"method": "an irreducible complex representation of the ring"}
    return FixedRing(theory, [torch.complex(*parts)], facts, derived=True)
