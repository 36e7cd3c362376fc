"""`check`: property-test a compiled model, or any function of words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.interpretation import Latents
from algebra_dsl.laws.rewrites import rewrites_of
from algebra_dsl.testing.action_laws.search import check_action
from algebra_dsl.testing.isolation import isolated
from algebra_dsl.testing.model_checks import check_model
from algebra_dsl.testing.options import name_of, require_count, require_tolerance, word_theory
from algebra_dsl.testing.results import Report
from algebra_dsl.testing.word_laws.adapters import Adapter
from algebra_dsl.testing.word_laws.moves import (
    Invariance,
    Move,
    Symmetry,
    symmetries_of,
)
from algebra_dsl.testing.word_laws.probe import Probe, WordFunction
from algebra_dsl.testing.word_laws.search import WordSearch
from algebra_dsl.testing.word_laws.separation import separate_words
from algebra_dsl.theory import Theory

DEFAULT_PAIRS = 20_000


def check(
    model: Model | WordFunction,
    theory: Any = None,
    *,
    inputs: Any = None,
    outputs: Any = None,
    invariances: Invariance | Iterable[Invariance] = (),
    tolerance: float | None = None,
    pairs: int | None = None,
    max_length: int | None = None,
    latents: Latents | None = None,
    seed: int = 0,
) -> Report:
    """Test every law of a compiled model, or of `theory` on any function of words.

    With a `theory`, `model` maps a padded Tietze tensor `[batch, length]` to `[batch, ...]`.
    It runs in the mode that it is in, and is left as it was.

    Args:
        inputs, outputs: for an action, a batch of inputs and the action on the outputs.
        invariances: `"conjugation"`, `"inversion"`, or an automorphism, `{"a": "b", "b": "a"}`.
        tolerance: the relative error to allow instead of rounding, or instead of the ledger's.
            A compiled model's exact laws are always held to rounding.
        pairs: about how many pairs of words to try, or how many assignments for each law.
        max_length: no longer word is tried. By default, contexts have up to 128 letters.
        latents: values to draw a law's variables from, in place of random ones.
        seed: the same seed gives the same report.
    """
    seed = require_count("seed", seed, least=0)
    pairs = None if pairs is None else require_count("pairs", pairs)
    max_length = None if max_length is None else require_count("max_length", max_length)
    require_tolerance(tolerance)
    if (
        inputs is not None
        or outputs is not None
        or not isinstance(theory, Theory | str | int | None)
    ):
        return check_action(
            model,
            theory,
            inputs=inputs,
            outputs=outputs,
            tolerance=tolerance,
            pairs=pairs,
            max_length=max_length,
            seed=seed,
        )
    if theory is None and isinstance(model, Model):
        if invariances and not model.algebra.reads_words:
            raise AlgebraError(
                f"`invariances` are for models of words, and {model.name} is not one"
            )
        if latents is not None and model.algebra.reads_words:
            raise AlgebraError(f"{model.name} is a model of words, whose laws need no `latents`")
        symmetries = symmetries_of(invariances, model.theory)
        with isolated(model, seed):
            return check_model(model, seed, pairs, max_length, tolerance, symmetries, latents)
    if not callable(model) or theory is None:
        raise AlgebraError(
            f"cannot check a {type(model).__name__}" + " without a theory" * callable(model),
            hint='Pass a compiled model, or give a theory: `check(function, "Braid(3)")`.',
        )
    if latents is not None:
        raise AlgebraError("`latents` are for a compiled model, passed without a theory")
    theory = word_theory(theory)
    symmetries = symmetries_of(invariances, theory)
    if isinstance(model, Adapter) and model.width is not None:
        max_length = min(model.width, max_length or model.width)
    with isolated(model, seed):
        return _check_function(model, theory, seed, pairs, max_length, tolerance, symmetries)


def _check_function(
    function: WordFunction,
    theory: Theory,
    seed: int,
    pairs: int | None,
    max_length: int | None,
    tolerance: float | None,
    symmetries: Sequence[Symmetry],
) -> Report:
    random, pairs = Random(seed), pairs or DEFAULT_PAIRS
    moves: list[Move] = [*rewrites_of(theory, random, max_length), *symmetries]
    gauge = None
    if isinstance(function, Model) and function.algebra.reads_words:
        gauge = Probe(function.represent, theory, max_length)
    probe = Probe(function, theory, max_length, gauge)
    search = WordSearch(probe, moves, {move.law: tolerance for move in moves})
    laws = search.run(pairs, random, max_length)
    separation = separate_words(probe, laws, pairs // 4, random, representation=False)
    notes = tuple(probe.notes.values())
    return Report(name_of(function), theory.name, seed, tuple(laws), separation, notes=notes)
