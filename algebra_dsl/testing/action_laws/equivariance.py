"""`check_equivariance`: a check under an action that is given generator by generator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.actions.generators import from_generators
from algebra_dsl.actions.reading import is_action
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.testing.action_laws.search import ActionSearch, as_inputs, check_action
from algebra_dsl.testing.action_laws.sides import BATCH
from algebra_dsl.testing.isolation import isolated
from algebra_dsl.testing.options import require_count, require_tolerance, word_theory
from algebra_dsl.testing.results import Report
from algebra_dsl.theory import Theory


def check_equivariance(
    function: Callable[[Tensor], Any],
    theory: Any,
    inputs: Any = None,
    *,
    on_inputs: Any = None,
    on_outputs: Any = None,
    outputs: Any = None,
    tolerance: float | None = None,
    seed: int = 0,
) -> Report:
    """Test f(g.x) = g.f(x), as `check(function, ad.action(...), inputs=...)` does.

    Args:
        function: a function of a batch.
        theory: a group or monoid with generators, or an action.
        inputs: a batch. By default they are random words, on which the group acts from the left.
        on_inputs: a function `(generator number, batch) -> batch`. Or, for each generator by
            name or in order, a function of a batch or a matrix that multiplies the last axis.
        on_outputs: the same for the outputs. By default they stay put.
        outputs: with an action in place of the theory, the action on the outputs.
        tolerance: the relative error to allow. By default only rounding is allowed.
        seed: the same seed gives the same report.

    >>> turn = [[[0, -1], [1, 0]]]
    >>> bool(check_equivariance(torch.tanh, "Cyclic(4)", torch.randn(8, 2), on_inputs=turn))
    False
    """
    seed = require_count("seed", seed, least=0)
    require_tolerance(tolerance)
    if is_action(theory):
        if on_inputs is not None:
            raise AlgebraError(
                "an action already says how the inputs move", hint="Drop `on_inputs`."
            )
        options = {"outputs": on_outputs if outputs is None else outputs, "tolerance": tolerance}
        return check_action(function, theory, inputs=inputs, seed=seed, **options)
    if outputs is not None:
        raise AlgebraError("`outputs` goes with an action", hint="With a theory, use `on_outputs`.")
    theory = word_theory(theory)
    if on_inputs is None and inputs is not None:
        raise AlgebraError("`inputs` need an action", hint="Pass `on_inputs` as well.")
    moves = _read(_prepend if on_inputs is None else on_inputs, theory, "on_inputs", tolerance)
    follows = None if on_outputs is None else _read(on_outputs, theory, "on_outputs", tolerance)
    if inputs is None:
        random = Random(seed)
        inputs = [random.choices(theory.alphabet, k=8) for _ in range(BATCH)]
        # A move may give another word for the same element, so equal tensors are not to be had.
        for mover in moves.movers.values():
            mover.is_verified = True
    batch = as_inputs(inputs, function)
    claim = Equivariance(partial(_stacked, function), moves, batch, follows)
    with isolated(function, seed):
        return ActionSearch(claim, tolerance, seed).run().report(function)


def _read(given: Any, theory: Theory, name: str, tolerance: float | None) -> Action:
    names = theory.generators
    if callable(given):
        given = [partial(given, number) for number in range(1, len(names) + 1)]
    elif isinstance(given, Mapping):
        given = [given[each] for each in names] if set(given) == set(names) else ()
    if len(given) != len(names):
        raise AlgebraError(f"`{name}` needs one entry for each generator: {listing(names)}")
    return from_generators(theory, list(given), tolerance=tolerance or 0.0)


def _stacked(function: Callable[[Tensor], Any], batch: Tensor) -> Any:
    """A list with one tensor for each example is one batch."""
    result = function(batch)
    is_rows = isinstance(result, list | tuple) and len(result) == len(batch)
    if is_rows and all(isinstance(each, Tensor) for each in result):
        return torch.stack(list(result))
    return result


def _prepend(generator: int, words: Tensor) -> Tensor:
    return torch.nn.functional.pad(words, (1, 0), value=generator)
