"""Name the ways in which an algebra that is not of words keeps its laws by doing nothing."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from algebra_dsl.algebras.base import Algebra
from algebra_dsl.errors import listing
from algebra_dsl.testing.results import Separation
from algebra_dsl.testing.rounding import allowance, magnitude, relative_error
from algebra_dsl.theory import Apply, Equation, Law, Operation, Variable

_SAMPLES = 128
_ZERO = 1e-5
_NEGLIGIBLE = 1e-3
"""A learned quantity that is this small beside its peers has collapsed."""


def find_collapse(algebra: Algebra[Any], rng: torch.Generator) -> Separation | None:
    if algebra.theory.linear:
        return _dependence(algebra)
    return _constant_operations(algebra, rng)


def _dependence(algebra: Algebra[Any]) -> Separation | None:
    """Zero matrices keep every bracket, and dependent ones represent a quotient."""
    names = algebra.theory.generators
    elements = [algebra.generator(index + 1) for index in range(len(names))]
    rows = torch.cat([algebra.coordinates(each).flatten(1) for each in elements]).cpu().double()
    if not rows.isfinite().all():
        return None
    sizes = magnitude(rows)
    if sizes.max() <= _ZERO:
        return Separation(
            "the representation is trivial: every generator is zero.", False, "constant"
        )
    zero = [
        f"`{name}`"
        for name, size in zip(names, sizes, strict=True)
        if size < sizes.max() * _NEGLIGIBLE
    ]
    if zero:
        summary = (
            f"the representation has collapsed to a quotient: it sends {listing(zero)} to zero."
        )
        return Separation(summary, True, "quotient")
    directions = rows / rows.norm(dim=1, keepdim=True)
    squares, combinations = torch.linalg.eigh(directions @ directions.T)
    spread = squares.clamp(min=0).sqrt()
    if spread[0] > _NEGLIGIBLE:
        summary = f"the {len(names)} generators are linearly independent."
        return Separation(summary, distances=tuple(spread.tolist()), threshold=_NEGLIGIBLE)
    weights = combinations[:, 0].abs().tolist()
    involved = listing(
        f"`{name}`" for name, weight in zip(names, weights, strict=True) if weight > 0.01
    )
    summary = f"the representation has collapsed to a quotient: {involved} are linearly dependent."
    return Separation(summary, True, "quotient", None, tuple(spread.tolist()), _NEGLIGIBLE)


def _constant_operations(algebra: Algebra[Any], rng: torch.Generator) -> Separation | None:
    """Constant operations keep every law that has an operation on both sides."""
    operations = [operation for operation in algebra.theory.operations if operation.arity]
    if not operations:
        return None
    threshold = _NEGLIGIBLE if algebra.learns else allowance(algebra.anchor.dtype, 0)
    spreads = {operation.name: _spread(algebra, operation, rng) for operation in operations}
    distances = tuple(torch.cat(list(spreads.values())).nan_to_num(posinf=1.0).tolist())
    constant = [f"`{name}`" for name, spread in spreads.items() if spread.max() <= threshold]
    if not constant:
        summary = "no operation is constant: different arguments give different results."
        return Separation(summary, distances=distances, threshold=threshold)
    summary = (
        f"{listing(constant)} {'is' if len(constant) == 1 else 'are'} constant: "
        f"{_SAMPLES} random choices of arguments all give the same result."
    )
    passed = len(constant) < len(operations)
    return Separation(summary, passed, "constant", None, distances, threshold)


def _spread(algebra: Algebra[Any], operation: Operation, rng: torch.Generator) -> Tensor:
    """The relative distances between the results of `operation` on random arguments."""
    term = Apply(operation.name, tuple(Variable(each.name) for each in operation.parameters))
    law = Law(operation.name, (Equation(term, term),), operation.parameters)
    ((results, _),) = algebra.sides(law, algebra.sample_values(law, _SAMPLES, rng))
    return relative_error(results, results.roll(1, 0))
