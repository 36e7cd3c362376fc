"""The report on a user's function: its laws, whether it has collapsed, and the layer at fault."""

from __future__ import annotations

from random import Random
from typing import Any

from algebra_dsl.compiler import Model
from algebra_dsl.laws.collapse import Separation
from algebra_dsl.laws.equivariance import ActionClaim
from algebra_dsl.laws.moved import MovedClaim
from algebra_dsl.laws.subject import Subject, name_of
from algebra_dsl.laws.words.claim import PAIRS, WordClaim
from algebra_dsl.laws.words.moves import Symmetry, WordCausality
from algebra_dsl.nn.modes import module_of
from algebra_dsl.testing.blame import actions, words
from algebra_dsl.testing.compiled import matrix_claim, presentation_notes
from algebra_dsl.testing.results import Report
from algebra_dsl.testing.rounding.gaps import Gaps, errors_of
from algebra_dsl.testing.search import Effort, Search
from algebra_dsl.testing.separation import separate_words


def check_function(claim: WordClaim | MovedClaim, effort: Effort) -> Report:
    search = Search(claim, dict.fromkeys(claim.laws, effort.tolerance), effort.seed)
    separation: Separation | None
    if isinstance(claim, WordClaim):
        subject, theory = claim.subject.subject, claim.theory.name
        claim.matrices = _matrices_behind(claim)
        laws = search.run(effort.pairs, effort.explains, effort.counts)
        symmetries = [
            m for m in claim.moves if isinstance(m, Symmetry) and type(m) is not WordCausality
        ]
        budget, random = (effort.pairs or PAIRS) // 4, Random(effort.seed)
        separation = separate_words(claim, laws, budget, random, symmetries=symmetries)
        notes = [*presentation_notes(claim.theory), *search.notes, *_batch_notes(claim, search)]
    else:
        subject, theory = claim.subject, claim.moves.name
        laws = search.run(effort.pairs, effort.explains, effort.counts)
        separation = _constancy(claim) if isinstance(claim, ActionClaim) else None
        notes = search.notes
    layer, layer_note = (
        _blame(subject, search) if search.failures and effort.explains else (None, None)
    )
    return Report(
        name_of(subject.function),
        theory,
        effort.seed,
        tuple(laws),
        separation,
        notes=tuple(notes),
        layer=layer,
        layer_note=layer_note,
    )


def _blame(subject: Subject, search: Search) -> tuple[str | None, str]:
    if len(subject.modules) != 1:
        return None, "the function is not an `nn.Module`, and does not call just one."
    find_layer: Any = (
        words.find_layer if isinstance(search.claim, WordClaim) else actions.find_layer
    )
    return find_layer(subject.modules[0], search)


def _matrices_behind(claim: WordClaim) -> WordClaim | None:
    """Where the function is a compiled model, its matrices show what has overflowed."""
    modules = claim.subject.subject.modules
    model = module_of(modules[0]) if len(modules) == 1 else None
    if isinstance(model, Model) and model.algebra.reads_words:
        return matrix_claim(model, []) if model.theory.alphabet == claim.theory.alphabet else None
    return None


def _batch_notes(claim: WordClaim, search: Search) -> list[str]:
    if not search.failures or search.judge.is_random:
        return []
    some = claim.random_words()
    sides = [(a[:2], b) for a, b in zip(claim.subject(some), claim.subject(some[:2]), strict=True)]
    allowed = min(0.1, 1000 * max(Gaps(*pair).unit for pair in sides))
    depends = errors_of(sides, claim.floors).nan_to_num(0, 0).max() > allowed
    note = "A word's output depends on the rest of its batch. For BatchNorm, try eval()."
    return [note] if depends else []


def _constancy(claim: ActionClaim) -> Separation | None:
    parts = [Gaps(part, part.roll(1, 0)) for part in claim.sample_parts.values()]
    if claim.examples.count < 2 or any(
        (each.gaps > each.unit * each.sizes).any() for each in parts
    ):
        return None
    return Separation("the output is constant: every input gets the same one.", True, "constant")
