"""Check any function of words against a group or monoid."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from random import Random

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws.rewrites import rewrites_of
from algebra_dsl.symbolic.knowledge import element_words
from algebra_dsl.symbolic.other_relations import other_relations
from algebra_dsl.testing.isolation import module_of, modules_in
from algebra_dsl.testing.options import Options, name_of, presentation_notes
from algebra_dsl.testing.results import LawResult, Report
from algebra_dsl.testing.word_laws.adapters import Adapter
from algebra_dsl.testing.word_laws.calls import WordFunction
from algebra_dsl.testing.word_laws.layers import find_layer
from algebra_dsl.testing.word_laws.moves import Causality, Move, Symmetry
from algebra_dsl.testing.word_laws.probe import Probe
from algebra_dsl.testing.word_laws.search import LONGEST_CONTEXT, WordSearch
from algebra_dsl.testing.word_laws.separation import separate_words
from algebra_dsl.theory import Letters, Theory

_PAIRS = 20_000


def check_words(
    function: WordFunction,
    theory: Theory,
    options: Options,
    symmetries: Sequence[Symmetry],
    letters: Letters | None,
    per_position: bool,
) -> Report:
    random, pairs, longest = Random(options.seed), options.pairs or _PAIRS, options.max_length
    module = module_of(function)
    if isinstance(function, Adapter):
        module = function.module
        longest = min(filter(None, (longest, function.width)), default=None)
        letters = letters or function.letters
    matrices = None
    if (
        isinstance(module, Model)
        and module.algebra.reads_words
        and module.theory.alphabet == theory.alphabet
    ):
        matrices = matrix_probe(module, theory, longest)
    rewrites = rewrites_of(theory, random, longest, letters, other_relations(theory))
    missing = list(_missing_laws(theory, {each.law for each in rewrites}, letters))
    if not rewrites and not symmetries and not per_position:
        raise AlgebraError(
            f"no law of {theory.name} can be written in the letters {list(letters or ())}",
            hint="Name more of them in `letters`.",
        )
    probe = Probe(
        function, theory, longest, letters=letters, per_position=per_position, matrices=matrices
    )
    moves: list[Move] = [*rewrites, *symmetries, *[Causality()] * per_position]
    search = WordSearch(probe, moves, {move.law: options.tolerance for move in moves})
    # A finite table can be wrong in one entry, which only a visit to every element will find.
    elements = element_words(
        theory, probe.alphabet, pairs // len(moves), longest or LONGEST_CONTEXT
    )
    laws = search.run(pairs, random, longest, elements or ())
    separation = separate_words(probe, laws, pairs // 4, random, symmetries=symmetries)
    layer, layer_note = None, None
    if any(law.counterexample for law in laws):
        held = modules_in(function if module is None else module)
        layer_note = "the function is not an `nn.Module`, and does not call just one."
        if len(held) == 1:
            layer, layer_note = find_layer(held[0], probe, laws)
    notes = [*presentation_notes(theory), *search.notes.values()]
    if options.tolerance is None and all(law.passed for law in laws):
        notes += search.small_entries.notes(probe.call.names)
    laws += [LawResult(name, "untested", math.nan, 0) for name, applies in missing if applies]
    if absent := [f"`{name}`" for name, applies in missing if not applies]:
        notes.insert(0, f"{listing(absent)} need generators that `letters` leaves out.")
    return Report(
        name_of(function),
        theory.name,
        options.seed,
        tuple(laws),
        separation,
        notes=tuple(notes),
        layer=layer,
        layer_note=layer_note,
    )


def matrix_probe(model: Model, theory: Theory, max_length: int | None) -> Probe:
    """Of the elements that a compiled model reads its outputs from."""
    algebra = model.algebra
    return Probe(lambda words: algebra.fingerprint(algebra.prepare(words)), theory, max_length)


def _missing_laws(
    theory: Theory, tested: set[str], letters: Letters | None
) -> Iterator[tuple[str, bool]]:
    """The laws that `letters` cannot spell, each with whether it is about their generators."""
    if letters is None:
        return
    generators = set(map(abs, letters))
    for law in theory.laws:
        if law.name not in tested and not theory.holds_freely(law):
            used = [set(map(abs, u + v)) for u, v in theory.word_pairs(law)]
            yield law.name, bool(law.variables) or any(each <= generators for each in used)
