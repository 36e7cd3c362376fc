"""Check a compiled model: one result for each entry of its ledger."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random

import torch

from algebra_dsl.compiler import Model
from algebra_dsl.errors import listing
from algebra_dsl.laws.collapse import Separation, find_collapse
from algebra_dsl.laws.interpretation import Latents, Property
from algebra_dsl.laws.rewrites import rewrites_of
from algebra_dsl.laws.rounding import allowance
from algebra_dsl.testing.results import LawResult, Report, verdict_of
from algebra_dsl.testing.term_laws.search import LawSearch
from algebra_dsl.testing.word_laws.moves import Symmetry, symmetries_of
from algebra_dsl.testing.word_laws.probe import Probe
from algebra_dsl.testing.word_laws.search import WordSearch
from algebra_dsl.testing.word_laws.separation import separate_words

_PAIRS = 8000
_FEWEST_PAIRS = 32
_MULTIPLICATIONS = 10**8
"""What one letter of every pair may cost together, which slims the search for large matrices."""
_ASSIGNMENTS = 1024
_LONGEST_READ_OUT = 32
_PROPERTY_STEPS = 64

Tolerances = Mapping[str, float | None]


def check_model(
    model: Model,
    seed: int,
    pairs: int | None,
    max_length: int | None,
    tolerance: float | None,
    symmetries: Sequence[Symmetry],
    latents: Latents | None,
) -> Report:
    algebra, rng = model.algebra, torch.Generator().manual_seed(seed)
    tolerances = {
        name: entry.tolerance if tolerance is None or entry.status == "exact" else tolerance
        for name, entry in model.ledger.items()
    }
    tolerances = {symmetry.law: tolerance for symmetry in symmetries} | tolerances
    found: dict[str, LawResult] = {}
    separation: Separation | None
    notes: Sequence[str] = ()
    assignments = pairs or _ASSIGNMENTS
    if algebra.reads_words:
        cost = algebra.letter_cost
        pairs = pairs or min(_PAIRS, max(_FEWEST_PAIRS, _MULTIPLICATIONS // cost))
        assignments = pairs // 16 + 1
        found, separation, notes = _check_words(
            model, seed, pairs, max_length, tolerances, symmetries
        )
    else:
        separation = find_collapse(algebra, rng)
    if isinstance(latents, Mapping):
        latents = {sort: algebra.floats(pool) for sort, pool in latents.items()}
    elif latents is not None:
        latents = algebra.floats(latents)
    # What words do to latents is more than their matrices show.
    own_sides = algebra.acts_on_latents
    for law in model.theory.laws:
        known = found.get(law.name)
        if known is None or (own_sides and known.passed and not (law.variables or known.tolerance)):
            result = LawSearch(algebra, law, tolerances[law.name], latents).run(assignments, rng)
            found[law.name] = known if known and result.passed else result
    for added in algebra.properties():
        found[added.name] = _measure(added, tolerances[added.name], algebra.anchor.dtype, rng)
    laws = [
        replace(found.pop(name, LawResult(name, "untested", math.nan, 0)), status=entry.status)
        for name, entry in model.ledger.items()
    ]
    laws += [law for law in found.values() if law.name in tolerances or not law.passed]
    faults = _broken_weights(model)
    return Report(
        model.name, model.theory.name, seed, tuple(laws), separation, faults, tuple(notes)
    )


def _check_words(
    model: Model,
    seed: int,
    pairs: int,
    max_length: int | None,
    tolerances: Tolerances,
    symmetries: Sequence[Symmetry],
) -> tuple[dict[str, LawResult], Separation, list[str]]:
    """Every law is tested on the matrices, and the exact ones on the output as well."""
    theory, random = model.theory, Random(seed)
    rewrites = rewrites_of(theory, random, max_length)
    inexact = {name for name, tolerance in tolerances.items() if tolerance is not None}
    matrices = Probe(model.represent, theory, max_length)
    laws = WordSearch(matrices, rewrites, tolerances, bare=inexact).run(pairs, random, max_length)
    separation = separate_words(matrices, laws, pairs // 4, random, representation=True)
    found = {law.name: law for law in laws}

    declared = symmetries_of([call.name for call in model.spec.invariants], theory)
    kept = [each for each in rewrites if each.law not in inexact and found[each.law].passed]
    outputs = Probe(model, theory, max_length, gauge=matrices)
    longest = min(max_length or _LONGEST_READ_OUT, _LONGEST_READ_OUT)
    search = WordSearch(outputs, [*kept, *declared, *symmetries], tolerances)
    for law in search.run(pairs // 4 + 1, random, longest):
        if law.name not in found or not law.passed:
            found[law.name] = law
    notes = {**outputs.notes, **matrices.notes}
    return found, separation, list(notes.values())


def _measure(
    added: Property, tolerance: float | None, dtype: torch.dtype, rng: torch.Generator
) -> LawResult:
    error = added.measure(rng)
    rounding = allowance(dtype, _PROPERTY_STEPS)
    if added.verdict.holds and added.tolerance and dtype.itemsize >= 4:
        rounding = min(rounding, added.tolerance)
    failed = not error <= max(tolerance or 0.0, rounding)
    return LawResult(
        added.name, verdict_of(error, failed, tolerance), error, 1, tolerance=tolerance
    )


def _broken_weights(model: Model) -> tuple[str, ...]:
    names = [f"`{name}`" for name, each in model.named_parameters() if not each.isfinite().all()]
    return (f"there are NaN or infinite weights in {listing(names)}.",) if names else ()
