"""Check a user's own operations against every law of their theory."""

from __future__ import annotations

from typing import Any

import torch

from algebra_dsl.laws.collapse import find_collapse
from algebra_dsl.laws.functions import Functions
from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.testing.options import Options, name_of, presentation_notes, weight_faults
from algebra_dsl.testing.results import Report
from algebra_dsl.testing.term_laws.assignments import read_pools, small_domains
from algebra_dsl.testing.term_laws.search import LawSearch


def check_operations(algebra: Interpretation[Any], options: Options, latents: Any) -> Report:
    theory, rng = algebra.theory, torch.Generator().manual_seed(options.seed)
    is_own = isinstance(algebra, Functions)
    if latents is not None:
        pools = read_pools(latents, algebra)
    else:
        pools = {} if is_own else small_domains(algebra)
    searches = [LawSearch(algebra, law, options.tolerance, pools) for law in theory.laws]
    laws = tuple(search.run(options.pairs, rng) for search in searches)
    notes, layer_note = presentation_notes(theory), None
    if any(search.judge.is_random for search in searches):
        notes.append("The same values get different results on two calls. Is dropout on?")
    if is_own and options.tolerance is None and all(law.passed for law in laws):
        notes += [note for search in searches for note in search.small_entries.notes()][:1]
    if any(law.counterexample for law in laws) and algebra.learns:
        layer_note = "operations break a law together."
    faults = () if is_own else weight_faults(algebra)
    if not laws:
        faults += (f"{theory.name} has no laws, so nothing was tested.",)
    elif pools and all(len(pool) == 1 for pool in pools.values()):
        faults += ("the latents are all one value, which is too few to test a law on.",)
    return Report(
        "the interpretation" if is_own else name_of(algebra),
        theory.name,
        options.seed,
        laws,
        find_collapse(algebra, rng, pools) if pools or theory.kind == "lie" or not is_own else None,
        faults,
        tuple(notes),
        layer_note=layer_note,
    )
