"""`check`: read what is to be tested, and choose among the searches."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.laws.rewrites import read_letters
from algebra_dsl.testing.action_laws.search import check_action
from algebra_dsl.testing.isolation import isolated
from algebra_dsl.testing.model_checks import check_model
from algebra_dsl.testing.options import read_options, word_theory
from algebra_dsl.testing.results import Report
from algebra_dsl.testing.term_laws.operations import check_operations
from algebra_dsl.testing.word_laws.function import check_words
from algebra_dsl.testing.word_laws.moves import Invariance, symmetries_of
from algebra_dsl.theory import Theory


def check(
    model: Any,
    theory: Any = None,
    *,
    inputs: Any = None,
    outputs: Any = None,
    latents: Any = None,
    per_position: bool = False,
    letters: Iterable[int | str] | None = None,
    invariances: Invariance | Iterable[Invariance] = (),
    tolerance: float | None = None,
    pairs: int | None = None,
    max_length: int | None = None,
    seed: int = 0,
) -> Report:
    """Search for cases in which a model breaks a law, and return a `Report`.

    The model runs in the mode that it is in, and is left as it was.

    Args:
        model: a function or module. Without `theory`, a compiled model or the result of
            `ad.interpret`, whose own laws are tested.
        theory: a group or monoid, such as `"Sym(5)"`, for a function that maps words
            `[batch, length]` to `[batch, ...]`; or an action, for a function of anything else.
        inputs: under an action, a batch on which to test the function.
        outputs: under an action, how the group moves the outputs. By default they stay put.
        latents: for operations, the values to draw the variables from, one in each row. With
            several sorts, a dictionary of them. A compiled model draws its own by default.
        per_position: whether the function of words returns `[batch, length, ...]`, with an
            output after every letter.
        letters: the only letters to feed a function of words. By default it gets every
            generator k, every inverse -k, and the padding 0.
        invariances: what else should leave the output for a word unchanged: `"conjugation"`,
            `"inversion"`, `"markov"`, an automorphism such as `{"a": "b", "b": "a"}`, or a list.
        tolerance: the largest relative error to allow. By default only rounding is allowed, or
            what the ledger of a compiled model states. Its exact laws ignore this argument.
        pairs: about how many cases to try. The default is 20,000 for a function of words.
        max_length: no longer word is tried. By default up to 128 letters surround a law.
        seed: the same seed gives the same report.

    >>> check(lambda words: words.sign().sum(1), "Braid(3)", pairs=500).passed
    True
    >>> check(lambda words: words.sum(1), "Braid(3)", pairs=500).counterexample
    ([1, 2, 1], [2, 1, 2])
    >>> sums = ad.interpret("Semigroup", product=lambda x, y: (x + y) % 5)
    >>> check(sums, latents=torch.arange(5))["associativity"].cases
    125
    """
    options = read_options(seed, pairs, max_length, tolerance)
    of_words = {"per_position": per_position or None, "letters": letters}
    beyond = {"invariances": invariances or None}
    is_action = not isinstance(theory, Theory | str | int | None)
    if is_action or inputs is not None or outputs is not None:
        _refuse("a function under an action", latents=latents, **of_words, **beyond)
        return check_action(model, theory, inputs=inputs, outputs=outputs, **vars(options))
    if theory is None and isinstance(model, Model):
        hint = "To check it as a function of words, pass `model.theory` as well."
        _refuse("a compiled model's own laws", hint, **of_words)
        if invariances and not model.algebra.reads_words:
            raise AlgebraError(
                f"`invariances` are for models of words, and {model.name} is not one"
            )
        if latents is not None and model.algebra.reads_words:
            raise AlgebraError(f"{model.name} is a model of words, whose laws need no `latents`")
        symmetries = symmetries_of(invariances, model.theory)
        with isolated(model, options.seed):
            return check_model(model, options, symmetries, latents)
    if isinstance(model, Interpretation):
        _refuse("operations", theory=theory, max_length=max_length, **of_words, **beyond)
        with isolated(model, options.seed):
            return check_operations(model, options, latents)
    if not callable(model) or theory is None:
        raise AlgebraError(
            f"cannot check a {type(model).__name__}" + " without a theory" * callable(model),
            hint='Pass a compiled model, or give a theory: `check(function, "Braid(3)")`.',
        )
    _refuse("a function of words", "For operations, see `ad.interpret`.", latents=latents)
    theory = word_theory(theory)
    symmetries = symmetries_of(invariances, theory)
    alphabet = None if letters is None else read_letters(letters, theory)
    with isolated(model, options.seed):
        return check_words(model, theory, options, symmetries, alphabet, bool(per_position))


def _refuse(what: str, hint: str = "Leave it out.", /, **keywords: Any) -> None:
    for name, value in keywords.items():
        if value is not None:
            raise AlgebraError(f"`{name}` does not apply to {what}", hint=hint)
