"""`check`: read what is claimed, search for counterexamples, and report."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

from hypothesis.strategies import SearchStrategy

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError, require_count
from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.laws.reading import Options, read_claim
from algebra_dsl.laws.words.moves import Invariance
from algebra_dsl.testing.compiled import check_model, check_operations
from algebra_dsl.testing.drawn import check_drawn
from algebra_dsl.testing.functions import check_function
from algebra_dsl.testing.isolation import isolated
from algebra_dsl.testing.results import Report
from algebra_dsl.testing.search import Effort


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
            With `inputs` that are not words, a theory stands for its action.
        inputs: a batch on which to test the function. An action needs one. It may be a Hypothesis
            strategy that draws batches, and so may `latents`.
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
    effort = read_effort(seed, pairs, tolerance)
    longest = None if max_length is None else require_count("max_length", max_length)
    options = Options(
        inputs, outputs, latents, per_position or None, letters, invariances or None, longest
    )
    for name, given in (("inputs", inputs), ("latents", latents)):
        if isinstance(given, SearchStrategy):
            return check_drawn(given, partial(_check_draw, model, theory, options, name), effort)
    return _check(model, theory, options, effort)


def _check_draw(
    model: Any, theory: Any, options: Options, name: str, drawn: Any, effort: Effort
) -> Report:
    return _check(model, theory, replace(options, **{name: drawn}), effort)


def _check(model: Any, theory: Any, options: Options, effort: Effort) -> Report:
    with isolated(model, effort.seed):
        if isinstance(model, Model) and theory is None and options.inputs is None:
            return check_model(model, options, effort)
        if isinstance(model, Interpretation) and options.inputs is None:
            if theory is not None:
                raise AlgebraError("`theory` does not apply to operations", hint="Leave it out.")
            options.allow("operations", "latents")
            return check_operations(model, options.latents, effort)
        claim = read_claim(model, theory, options, trains=False, slack=effort.tolerance)
        report = check_function(claim, effort)
        return replace(report, faults=(*report.faults, *claim.faults()))


def read_effort(seed: Any, pairs: Any, tolerance: Any) -> Effort:
    if tolerance is not None and not (
        isinstance(tolerance, Real) and 0 <= float(tolerance) < math.inf
    ):
        raise AlgebraError(f"`tolerance` is a relative error such as 0.01, not {tolerance!r}")
    return Effort(
        require_count("seed", seed, least=0),
        None if pairs is None else require_count("pairs", pairs),
        None if tolerance is None else float(tolerance),
    )
