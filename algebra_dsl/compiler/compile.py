"""From a `model` block to a Model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from algebra_dsl.algebras import Context
from algebra_dsl.compiler.ledger import build_ledger
from algebra_dsl.compiler.model import Model, Origin
from algebra_dsl.errors import AlgebraError, Span, listing, suggest
from algebra_dsl.nn.modes import cpu_by_default, seeded
from algebra_dsl.syntax import Document
from algebra_dsl.theory.models import ModelSpec


def compile_model(
    document: Document,
    name: str | None = None,
    seed: int = 0,
    bind: Mapping[str, Any] | None = None,
    notes: Mapping[str, Any] | None = None,
) -> Model:
    """`notes` are the results of an earlier compilation's searches, to be used again."""
    if not 0 <= seed < 2**63:
        raise AlgebraError(f"a seed is a whole number from 0 to 2^63 - 1, not {seed}")
    if not isinstance(name, str | None):
        message = f"the name of a model is a text, not {type(name).__name__}"
        raise AlgebraError(message, hint="A seed is given as `compile(seed=1)`.")
    spec = _choose(document, name)
    context = Context(
        spec.theory, seed, document.visible_models, bind or {}, dict(notes or {}), (spec.name,)
    )
    with seeded(seed), cpu_by_default() as default_device:
        algebra = context.algebra(spec.algebra)
        model = Model(spec, algebra, Origin(document.bundle(), seed, context.notes))
        # A model that lends its algebra has demands too, and they must hold as well.
        for lender, lent in context.borrowed.items():
            build_ledger(document.visible_models[lender], lent)
    return model if default_device.type == "cpu" else model.to(default_device)


def _choose(document: Document, name: str | None) -> ModelSpec:
    # Models of a `use`d file can be named, but do not compete to be the default.
    models = document.models if name is None and document.models else document.visible_models
    if not models:
        raise AlgebraError(
            "there is no `model` block here",
            Span(document.source, 0, 0),
            "Add one, such as `model M of Braid(3) { algebra matrices(dim=6) }`.",
        )
    if name is None and len(models) == 1:
        return next(iter(models.values()))
    if name is None:
        raise AlgebraError(
            f"{document.source.name} has several models: {listing(models)}",
            hint="Name one: `--model NAME` on the command line, or `compile(NAME)` in Python.",
        )
    if name not in models:
        message = f"{document.source.name} has no model `{name}`"
        raise AlgebraError(message, hint=suggest(name, models))
    return models[name]
