"""The one place that turns a function, its laws and their options into a claim."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
from torch import Tensor

from algebra_dsl.actions.reading import read_pair
from algebra_dsl.actions.renumbering import renumbers
from algebra_dsl.actions.variations import variations_in
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.laws.equivariance import ActionClaim
from algebra_dsl.laws.graphs import GraphClaim
from algebra_dsl.laws.moved import MovedClaim
from algebra_dsl.laws.subject import Subject
from algebra_dsl.laws.variations import VariationClaim
from algebra_dsl.laws.words.adapters import Adapter
from algebra_dsl.laws.words.alphabet import (
    WORDS_HINT,
    are_words,
    as_words,
    read_letters,
    word_theory,
)
from algebra_dsl.laws.words.calls import WordCalls
from algebra_dsl.laws.words.claim import WordClaim
from algebra_dsl.laws.words.moves import Move, WordCausality, symmetries_of
from algebra_dsl.laws.words.rewrites import Rewrite, rewrites_of
from algebra_dsl.nn.graphs import is_graph
from algebra_dsl.symbolic.other_relations import other_relations
from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory import Letters, Theory


@dataclass(frozen=True)
class Options:
    """The keywords of `check` and `law_loss` that say what is claimed. None leaves one out."""

    inputs: Any = None
    outputs: Any = None
    latents: Any = None
    per_position: bool | None = None
    letters: Iterable[int | str] | None = None
    invariances: Any = None
    max_length: int | None = None
    computed: Any = None

    def allow(self, subject: str, *names: str, hint: str = "Leave it out.") -> None:
        for each in fields(self):
            if each.name not in names and getattr(self, each.name) is not None:
                raise AlgebraError(f"`{each.name}` does not apply to {subject}", hint=hint)


def read_claim(
    function: Any, laws: Any, options: Options, trains: bool, slack: float | None = None
) -> WordClaim | MovedClaim:
    """A theory means its words, unless the inputs are something else. Then it acts on them.

    Args:
        trains: whether the claim is for the law loss, and not for a search.
        slack: the relative error allowed in the relations of an action.
    """
    subject = Subject(function, trains)
    if laws is None:
        raise AlgebraError(
            f"cannot check a {type(function).__name__} without a theory or an action",
            hint='Write `check(function, "Braid(3)")`, or `check(function, action, inputs=x)`.',
        )
    laws = _parsed(laws) if isinstance(laws, str) else laws
    if is_about_words(laws, options):
        return _word_claim(subject, word_theory(laws), options)
    options.allow("a function under an action", "inputs", "outputs", "max_length", "computed")
    if options.inputs is None:
        hint = "Pass a batch that the function takes, as in `inputs=images`."
        raise AlgebraError("a function under an action needs a batch of `inputs`", hint=hint)
    moves, follows = read_pair(laws, options.outputs)
    inputs = subject.placed(options.inputs)
    if variations_in(moves):
        return VariationClaim(subject, moves, inputs, options.computed)
    of_graphs = is_graph(inputs) or renumbers(moves)
    if isinstance(laws, Theory) and laws.has_words and not of_graphs:
        try:
            moves(moves.random_element(Random(0)), inputs)
        except AlgebraError as error:
            raise AlgebraError(error.message, hint=f"{error.hint}\n{WORDS_HINT}") from None
    return (GraphClaim if of_graphs else ActionClaim)(
        subject,
        moves,
        follows,
        inputs,
        computed=options.computed,
        max_length=options.max_length,
        slack=slack,
    )


def is_about_words(laws: Any, options: Options) -> bool:
    theory = _parsed(laws) if isinstance(laws, str) else laws
    if not isinstance(theory, Theory):
        return isinstance(theory, int)  # So that the message asks for a theory.
    if options.per_position or options.letters is not None or options.invariances is not None:
        return True
    if options.outputs is not None or (theory.kind == "lie" and options.inputs is not None):
        return False
    return options.inputs is None or are_words(options.inputs)


def _word_claim(subject: Subject, theory: Theory, options: Options) -> WordClaim:
    names = "inputs", "per_position", "letters", "invariances", "max_length", "computed"
    options.allow("a function of words", *names)
    function, longest = subject.function, options.max_length
    symmetries = symmetries_of(options.invariances or (), theory)
    letters = None if options.letters is None else read_letters(options.letters, theory)
    if isinstance(function, Adapter):
        longest = min(filter(None, (longest, function.width)), default=None)
        letters = letters or function.letters
    words = None if options.inputs is None else as_words(options.inputs, theory)
    if words is not None and letters is None:
        count = len(theory.generators)
        seen = np.flatnonzero(np.bincount(words.ravel() + count)) - count
        letters = tuple(sorted({*seen.tolist(), *range(1, count + 1)}))
    per_position = bool(options.per_position)
    if subject.trains and words is not None:
        moves: list[Move] = [*_short_rewrites(_Key(theory.name, theory), letters, words.shape[1])]
    else:
        moves = [*rewrites_of(theory, Random(0), longest, letters, other_relations(theory))]
    moves += [*symmetries, *[WordCausality()] * (per_position and not subject.trains)]
    if not moves:
        raise AlgebraError(
            f"no law of {theory.name} can be written in the letters {list(letters or ())}",
            hint="Name more of them in `letters`.",
        )
    device = options.inputs.device if isinstance(options.inputs, Tensor) else None
    calls = WordCalls(subject, theory, letters, longest, per_position, device)
    claim = WordClaim(calls, theory, moves, words)
    if letters is not None and not subject.trains:
        missing = list(_missing_laws(theory, set(claim.laws), letters))
        claim.unspelled = [name for name, applies in missing if applies]
        if absent := [f"`{name}`" for name, applies in missing if not applies]:
            claim.warnings.append(f"{listing(absent)} need generators that `letters` leaves out.")
    return claim


def _missing_laws(theory: Theory, tested: set[str], letters: Letters) -> Iterator[tuple[str, bool]]:
    """The laws that `letters` cannot spell, each with whether it is about their generators."""
    generators = set(map(abs, letters))
    for law in theory.equational_laws:
        if law.name not in tested and not theory.holds_freely(law):
            used = [set(map(abs, u + v)) for u, v in theory.word_pairs(law)]
            yield law.name, bool(law.variables) or any(each <= generators for each in used)


@dataclass(frozen=True)
class _Key:
    """For a theory. Hashing all of its laws at every step would cost more than the loss."""

    name: str
    theory: Theory = field(hash=False)


@lru_cache(maxsize=64)
def _short_rewrites(key: _Key, letters: Letters | None, width: int) -> list[Rewrite]:
    every = rewrites_of(key.theory, Random(0), width, letters)
    return [each for each in every if not each.pads or each.size < max(width, 2)]


_parsed = lru_cache(maxsize=16)(parse_theory)
