"""From a `model` block to a Model."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from algebra_dsl.algebras import Context
from algebra_dsl.algebras.defaults import EarlierDefaults, keeping_defaults
from algebra_dsl.compiler.ledger import build_ledger
from algebra_dsl.compiler.model import Model, Origin
from algebra_dsl.errors import AlgebraError, Span, listing, suggest
from algebra_dsl.limits import counting_weights
from algebra_dsl.nn.modes import cpu_by_default, seeded
from algebra_dsl.syntax import Document
from algebra_dsl.theory.models import ModelSpec


def compile_model(
    document: Document,
    name: str | None = None,
    seed: int = 0,
    bind: Mapping[str, Any] | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> Model:
    if not 0 <= seed < 2**63:
        raise AlgebraError(f"a seed is a whole number from 0 to 2^63 - 1, not {seed}")
    if not isinstance(name, str | None):
        message = f"the name of a model is a text, not {type(name).__name__}"
        raise AlgebraError(message, hint="A seed is given as `compile(seed=1)`.")
    if not isinstance(arguments, Mapping | None):
        raise AlgebraError('`arguments` is a dictionary, such as `{"size": 16}`')
    spec = document.model(_choose(document, name).name, arguments or {})
    origin = Origin(spec.name, {**document.visible_models, spec.name: spec}, seed)
    return build_model(origin, bind)


def build_model(
    origin: Origin, bind: Mapping[str, Any] | None = None, earlier: EarlierDefaults | None = None
) -> Model:
    """Searches and defaults that `origin` holds are used again, and new ones are added to it."""
    spec, seed = origin.models[origin.name], origin.seed
    context = Context(spec.theory, seed, origin.models, bind or {}, origin.notes, (spec.name,))
    with seeded(seed), cpu_by_default() as device, keeping_defaults(origin.defaults, earlier):
        # A saved model must open, and format 1 limited only each part.
        with nullcontext() if earlier else counting_weights():
            algebra = context.algebra(spec.algebra)
        used = {name: origin.models[name] for name in (spec.name, *context.borrowed)}
        model = Model(spec, algebra, replace(origin, models=used))
        # A model that lends its algebra has demands too, and they must hold as well.
        for lender, lent in context.borrowed.items():
            build_ledger(used[lender], lent)
    return model if device.type == "cpu" else model.to(device)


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
