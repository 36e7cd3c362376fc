"""Check a compiled model: one result for each entry of its ledger."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from random import Random
from typing import Any

import torch

from algebra_dsl.compiler import Model
from algebra_dsl.laws.collapse import Separation, find_collapse
from algebra_dsl.laws.rewrites import Rewrite, rewrites_of
from algebra_dsl.testing.options import Options, presentation_notes, weight_faults
from algebra_dsl.testing.properties import check_property
from algebra_dsl.testing.results import LawResult, Report
from algebra_dsl.testing.term_laws.assignments import read_pools, small_domains
from algebra_dsl.testing.term_laws.search import LawSearch
from algebra_dsl.testing.word_laws.function import matrix_probe
from algebra_dsl.testing.word_laws.moves import Symmetry, symmetries_of
from algebra_dsl.testing.word_laws.probe import Probe
from algebra_dsl.testing.word_laws.search import WordSearch
from algebra_dsl.testing.word_laws.separation import separate_words

_PAIRS = 8000
_FEWEST_PAIRS = 32
_MULTIPLICATIONS = 10**8
"""What one letter of every pair may cost together, which slims the search for large matrices."""
_LONGEST_READ_OUT = 32

Tolerances = Mapping[str, float | None]


def check_model(
    model: Model, options: Options, symmetries: Sequence[Symmetry], latents: Any
) -> Report:
    algebra, rng = model.algebra, torch.Generator().manual_seed(options.seed)
    given = options.tolerance
    tolerances = {symmetry.law: given for symmetry in symmetries} | {
        name: entry.tolerance if given is None or entry.status == "exact" else given
        for name, entry in model.ledger.items()
    }
    found: dict[str, LawResult] = {}
    separation: Separation | None
    notes, assignments = presentation_notes(model.theory), options.pairs
    pools: Mapping[str, torch.Tensor] = {}
    if algebra.reads_words:
        affordable = max(_FEWEST_PAIRS, _MULTIPLICATIONS // algebra.letter_cost)
        pairs = options.pairs or min(_PAIRS, affordable)
        assignments = pairs // 16 + 1
        found, separation = _check_words(model, pairs, options, tolerances, symmetries, notes)
    else:
        separation = find_collapse(algebra, rng)
        pools = small_domains(algebra) if latents is None else read_pools(latents, algebra)
    for law in model.theory.laws:
        known = found.get(law.name)
        # What words do to latents is more than their matrices show.
        is_relation = algebra.acts_on_latents and not law.variables
        if known is None or (is_relation and known.passed and not known.tolerance):
            result = LawSearch(algebra, law, tolerances[law.name], pools).run(assignments, rng)
            found[law.name] = known if known and result.passed else result
    for added in algebra.properties():
        found[added.name] = check_property(added, tolerances[added.name], algebra, options.seed)
    laws = [
        replace(found.pop(name, LawResult(name, "untested", math.nan, 0)), status=entry.status)
        for name, entry in model.ledger.items()
    ]
    laws += [law for law in found.values() if law.name in tolerances or not law.passed]
    return Report(
        model.name,
        model.theory.name,
        options.seed,
        tuple(laws),
        separation,
        weight_faults(model),
        tuple(notes),
    )


def _check_words(
    model: Model,
    pairs: int,
    options: Options,
    tolerances: Tolerances,
    symmetries: Sequence[Symmetry],
    notes: list[str],
) -> tuple[dict[str, LawResult], Separation]:
    """Every law is tested on the matrices, and the exact ones on the output as well."""
    theory, random, longest = model.theory, Random(options.seed), options.max_length
    rewrites = rewrites_of(theory, random, longest)
    inexact = {name for name, tolerance in tolerances.items() if tolerance is not None}
    matrices = matrix_probe(model, theory, longest)
    on_matrices = WordSearch(matrices, rewrites, tolerances, bare=inexact)
    laws = on_matrices.run(pairs, random, longest)
    if inexact and not model.algebra.learns:
        laws = _relative_to_sides(laws, matrices, rewrites, tolerances)
    separation = separate_words(matrices, laws, pairs // 4, random, "representation")
    found = {law.name: law for law in laws}

    declared = symmetries_of([call.name for call in model.spec.invariants], theory)
    kept = [each for each in rewrites if each.law not in inexact and found[each.law].passed]
    outputs = Probe(model, theory, longest, matrices=matrices)
    on_outputs = WordSearch(outputs, [*kept, *declared, *symmetries], tolerances)
    read_out = min(longest or _LONGEST_READ_OUT, _LONGEST_READ_OUT)
    for law in on_outputs.run(pairs // 4 + 1, random, read_out):
        if law.name not in found or not law.passed:
            found[law.name] = law
    if declared and not separation.collapse:
        features = Probe(model.features, theory, longest, matrices=matrices)
        laws = list(found.values())
        seen = separate_words(features, laws, pairs // 4, random, "readout's input", declared)
        separation = seen if seen.collapse or seen.distances else separation
    notes += (on_outputs.notes | on_matrices.notes).values()
    return found, separation


def _relative_to_sides(
    laws: list[LawResult], matrices: Probe, rewrites: Sequence[Rewrite], tolerances: Tolerances
) -> list[LawResult]:
    """Fixed matrices are judged as the ledger judges them: small sides get no slack."""
    strict = copy(matrices)
    strict.floors = [0.0] * len(matrices.floors)
    within = {law.name for law in laws if law.passed and law.tolerance is not None}
    moves = [each for each in rewrites if each.law in within]
    again = WordSearch(strict, moves, tolerances, bare=within).run(0, Random(0))
    broken = {law.name: law for law in again if law.counterexample}
    return [broken.get(law.name, law) for law in laws]
