"""The report on a compiled model or on given operations: one result for each of their laws."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import torch
from torch import nn

from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.actions.reading import read_pair
from algebra_dsl.algebras.finite.base import FiniteAlgebra
from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws.assignments import Pools, distinct_rows, read_pools, small_domains
from algebra_dsl.laws.claim import Claim
from algebra_dsl.laws.collapse import Separation, find_collapse
from algebra_dsl.laws.conditions import claim_of
from algebra_dsl.laws.equivariance import ActionClaim
from algebra_dsl.laws.interpretation import Interpretation, Property
from algebra_dsl.laws.measures import MeasureClaim
from algebra_dsl.laws.reading import Options
from algebra_dsl.laws.subject import Subject, name_of
from algebra_dsl.laws.words.calls import WordCalls
from algebra_dsl.laws.words.claim import WordClaim
from algebra_dsl.laws.words.moves import Move, Symmetry, symmetries_of
from algebra_dsl.laws.words.rewrites import rewrites_of
from algebra_dsl.symbolic.knowledge import engine_for
from algebra_dsl.testing.results import LawResult, Report
from algebra_dsl.testing.search import Effort, Search
from algebra_dsl.testing.separation import separate_words
from algebra_dsl.theory import Theory

_PAIRS = 8000
_FEWEST_PAIRS = 32
_MULTIPLICATIONS = 10**8
"""What one letter of every pair may cost together, which slims the search for large matrices."""

Tolerances = Mapping[str, float | None]


def check_operations(algebra: Interpretation[Any], latents: Any, effort: Effort) -> Report:
    theory, pools = algebra.theory, _pools(algebra, latents)
    laws, notes = [], presentation_notes(theory)
    for law in theory.laws:
        search = Search(claim_of(algebra, law, pools), {law.name: effort.tolerance}, effort.seed)
        laws += search.run(effort.pairs, effort.explains, effort.counts)
        notes += search.notes
    faults = _weight_faults(algebra) if algebra.can_sample else ()
    if not laws:
        faults += (f"{theory.name} has no laws, so nothing was tested.",)
    elif pools and all(len(distinct_rows(pool.detach())) == 1 for pool in pools.values()):
        faults += ("the latents are all one value, which is too few to test a law on.",)
    has_values = pools or theory.kind == "lie" or algebra.can_sample
    is_learned_fault = algebra.learns and any(law.counterexample for law in laws)
    return Report(
        name_of(algebra) if algebra.can_sample else "the interpretation",
        theory.name,
        effort.seed,
        tuple(laws),
        find_collapse(algebra, torch.Generator().manual_seed(effort.seed), pools)
        if has_values
        else None,
        faults,
        tuple(dict.fromkeys(notes)),
        layer_note="operations break a law together." if is_learned_fault else None,
    )


def check_model(model: Model, options: Options, effort: Effort) -> Report:
    algebra, given, count = model.algebra, effort.tolerance, effort.pairs
    hint = "To check it as a function of words, pass `model.theory` as well."
    options.allow("a compiled model's own laws", "latents", "invariances", "max_length", hint=hint)
    if options.invariances and not (algebra.reads_words and model.theory.has_words):
        raise AlgebraError(f"`invariances` are for models of words, and {model.name} is not one")
    if options.latents is not None and algebra.reads_words:
        raise AlgebraError(f"{model.name} is a model of words, whose laws need no `latents`")
    symmetries = symmetries_of(options.invariances or (), model.theory)
    tolerances = {symmetry.law: given for symmetry in symmetries} | {
        name: entry.tolerance if given is None or entry.status == "exact" else given
        for name, entry in model.ledger.items()
    }
    found: dict[str, LawResult] = {}
    separation: Separation | None
    notes, pools = presentation_notes(model.theory), {}
    if algebra.reads_words and model.theory.has_words:
        pairs = count or min(_PAIRS, max(_FEWEST_PAIRS, _MULTIPLICATIONS // algebra.letter_cost))
        effort, count = effort._replace(pairs=pairs), pairs // 16 + 1
        found, separation = _check_words(
            model, effort, options.max_length, tolerances, symmetries, notes
        )
    else:
        separation = find_collapse(algebra, torch.Generator().manual_seed(effort.seed))
        if algebra.reads_words:  # A ring, whose relations are sums and no rewrites of words.
            count = count or min(_PAIRS // 16, _MULTIPLICATIONS // algebra.letter_cost + 2)
        else:
            pools = dict(_pools(algebra, options.latents))
    for law in model.theory.laws:
        known = found.get(law.name)
        # What words do to latents is more than their matrices show.
        is_relation = algebra.acts_on_latents and not law.variables
        if known is None or (is_relation and known.passed and not known.tolerance):
            search = Search(claim_of(algebra, law, pools), tolerances, effort.seed)
            (result,) = search.run(count, effort.explains)
            notes += search.claim.notes()
            found[law.name] = known if known and result.passed else result
    for added in (each for each in algebra.properties() if each.name in model.ledger):
        found[added.name] = _check_property(added, tolerances[added.name], algebra, effort)
    laws = [
        replace(found.pop(name, LawResult(name, "untested", math.nan, 0)), status=entry.status)
        for name, entry in model.ledger.items()
    ]
    laws += [law for law in found.values() if law.name in tolerances or not law.passed]
    faults = _weight_faults(model)
    return Report(
        model.name,
        model.theory.name,
        effort.seed,
        tuple(laws),
        separation,
        faults,
        tuple(dict.fromkeys(notes)),
    )


def matrix_claim(
    model: Model, moves: Sequence[Move], max_length: int | None = None, alone: Collection[str] = ()
) -> WordClaim:
    """About the elements that a compiled model reads its outputs from."""
    algebra = model.algebra
    return _claim(
        lambda words: algebra.fingerprint(algebra.prepare(words)), model, moves, max_length, alone
    )


def presentation_notes(theory: Theory) -> list[str]:
    if theory.presented:
        return []
    return [f"The laws that were tested hold in {theory.name}, but it may have others."]


def _claim(
    function: Any,
    model: Model,
    moves: Sequence[Move],
    max_length: int | None,
    alone: Collection[str] = (),
) -> WordClaim:
    device = model.algebra.anchor.device
    calls = WordCalls(Subject(function, False), model.theory, max_length=max_length, device=device)
    return WordClaim(calls, model.theory, moves, alone=alone, is_product=True)


def _check_words(
    model: Model,
    effort: Effort,
    longest: int | None,
    tolerances: Tolerances,
    symmetries: Sequence[Symmetry],
    notes: list[str],
) -> tuple[dict[str, LawResult], Separation]:
    """Every law is tested on the matrices, and the exact ones on the output as well."""
    theory, random, pairs = model.theory, Random(effort.seed), effort.pairs or _PAIRS
    rewrites = rewrites_of(theory, random, longest)
    inexact = {name for name, tolerance in tolerances.items() if tolerance is not None}
    matrices = matrix_claim(model, rewrites, longest, inexact)
    on_matrices = Search(matrices, tolerances, effort.seed)
    found = {law.name: law for law in on_matrices.run(pairs)}
    within = [each for each in rewrites if each.law in inexact and found[each.law].passed]
    if within and not model.algebra.learns:
        # Fixed matrices are judged as the ledger judges them: small sides get no slack.
        strict = matrix_claim(model, within, longest, inexact)
        strict.floors = [0.0] * len(matrices.floors)
        again = Search(strict, tolerances, effort.seed).run(0)
        found |= {law.name: law for law in again if law.counterexample}
    separation = separate_words(matrices, [*found.values()], pairs // 4, random, "representation")

    declared = symmetries_of([call.name for call in model.spec.invariants], theory)
    kept = [each for each in rewrites if each.law not in inexact and found[each.law].passed]
    moves: list[Move] = [*kept, *declared, *symmetries]
    if moves:
        outputs = _claim(model, model, moves, longest)
        outputs.matrices = matrices
        on_outputs = Search(outputs, tolerances, effort.seed + 1)
        for law in on_outputs.run(pairs // 4 + 1):
            if law.name not in found or not law.passed:
                found[law.name] = law
        notes += on_outputs.notes
    if separation.collapse and isinstance(model.algebra, FiniteAlgebra):
        separation = _of_finite(model, separation, [*found.values()], longest, random)
    elif declared and not separation.collapse:
        features, laws = _claim(model.features, model, declared, longest), [*found.values()]
        seen = separate_words(features, laws, pairs // 4, random, "readout's input", declared)
        separation = seen if seen.collapse or seen.distances else separation
    notes += on_matrices.notes
    return found, separation


def _of_finite(
    model: Model, found: Separation, laws: Sequence[LawResult], longest: int | None, random: Random
) -> Separation:
    """It must merge words of an infinite theory, and one state may still echo each letter."""
    if found.collapse == "constant":
        labels = separate_words(_claim(model.features, model, [], longest), laws, 64, random)
        if labels.collapse == "constant":
            return found
    elif isinstance(engine_for(model.theory).order(), int):
        return found
    summary = "the model is finite, so it merges words by design, but not all of them."
    return replace(found, summary=summary, passed=True, collapse=None, witness=None)


def _check_property(
    added: Property, tolerance: float | None, algebra: Interpretation[Any], effort: Effort
) -> LawResult:
    seed = effort.seed
    measured, dtype = (
        added.measure(torch.Generator().manual_seed(seed)),
        algebra.anchor.dtype.to_real(),
    )
    claim: Claim[Any]
    if isinstance(measured, Equivariance):
        subject, actions = (
            Subject(measured.function, False),
            read_pair(measured.action, measured.outputs),
        )
        claim = ActionClaim(
            subject, *actions, measured.inputs, draws=measured.draws, slack=tolerance
        )
    else:
        claim = MeasureClaim(added, dtype, seed)
        # A proved property's own tolerance caps its rounding, in the dtypes that it was chosen for.
        if added.verdict.holds and dtype.itemsize >= 4 and measured > (added.tolerance or math.inf):
            tolerance = added.tolerance
    (result,) = Search(claim, dict.fromkeys(claim.laws, tolerance), seed).run(effort.pairs)
    return replace(result, name=added.name)


def _pools(algebra: Interpretation[Any], latents: Any) -> Pools:
    return small_domains(algebra) if latents is None else read_pools(latents, algebra)


def _weight_faults(module: nn.Module) -> tuple[str, ...]:
    names = [f"`{name}`" for name, each in module.named_parameters() if not each.isfinite().all()]
    return (f"there are NaN or infinite weights in {listing(names)}.",) if names else ()
