"""Checks under an action that is given in the call: by its generators, or as a Lie group."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from random import Random
from typing import Any, Literal

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.generators import from_generators
from algebra_dsl.actions.lifted import point_actions
from algebra_dsl.actions.reading import is_action
from algebra_dsl.errors import AlgebraError, listing, require_count
from algebra_dsl.laws.equivariance import ActionClaim
from algebra_dsl.laws.subject import Subject, name_of
from algebra_dsl.laws.words.alphabet import word_theory
from algebra_dsl.nn.lie.groups import LieGroup
from algebra_dsl.testing.checks import check, read_effort
from algebra_dsl.testing.functions import check_function
from algebra_dsl.testing.isolation import isolated
from algebra_dsl.testing.results import Report
from algebra_dsl.theory import Theory

_WORDS, _CLOUDS, _POINTS = 256, 4, 32


def check_equivariance(
    function: Callable[[Tensor], Any],
    theory: Any,
    inputs: Any = None,
    *,
    on_inputs: Any = None,
    on_outputs: Any = None,
    outputs: Any = None,
    **options: Any,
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
        options: those of `check`, such as `tolerance` and `seed`.

    >>> turn = [[[0, -1], [1, 0]]]
    >>> bool(check_equivariance(torch.tanh, "Cyclic(4)", torch.randn(8, 2), on_inputs=turn))
    False
    """
    if is_action(theory) and on_inputs is None:
        outputs = on_outputs if outputs is None else outputs
        return check(function, theory, inputs=inputs, outputs=outputs, **options)
    if outputs is not None:
        raise AlgebraError("`outputs` goes with an action", hint="With a theory, use `on_outputs`.")
    theory = word_theory(theory)
    if on_inputs is None and inputs is not None:
        raise AlgebraError("`inputs` need an action", hint="Pass `on_inputs` as well.")
    read = partial(_by_generators, theory, options.get("tolerance") or 0.0)
    moves = read("on_inputs", _prepend if on_inputs is None else on_inputs)
    if inputs is None:
        random = Random(options.get("seed", 0))
        inputs = [random.choices(theory.alphabet, k=8) for _ in range(_WORDS)]
        # A move may give another word for the same element, so equal tensors are not to be had.
        for mover in moves.movers.values():
            mover.is_verified = True
    outputs = None if on_outputs is None else read("on_outputs", on_outputs)
    return check(function, moves, inputs=inputs, outputs=outputs, **options)


def check_point_equivariance(
    function: Callable[..., Tensor],
    group: LieGroup | Theory | str,
    points: Any = None,
    *arguments: Any,
    outputs: Literal["scalars", "vectors", "points"] = "scalars",
    lift: str | None = None,
    draws: int = 1,
    tolerance: float | None = None,
    seed: int = 0,
) -> Report:
    """Test `function(points, *arguments)` against motions of `points`, as `check` would.

    Args:
        function: it returns one tensor.
        group: a `LieGroup`, or a Lie algebra such as `"SE3"`.
        points: `[clouds, points, dimension]`. By default, 4 random clouds of 32 points.
        arguments: further inputs that do not move, such as features.
        outputs: whether they stay as they are, turn as vectors or move as points.
        lift: `"exp"` makes a point the coordinates of an element of the group. That is the
            default unless the group is one of translations or rigid motions.
        draws: for a random function, how many calls to average on each side.
        tolerance: the relative error to allow. By default only rounding is allowed.
        seed: the same seed gives the same report.

    >>> bool(check_point_equivariance(lambda points: points.var(dim=1).sum(-1), "SE3"))
    True
    """

    def on_points(clouds: Tensor) -> Tensor:
        result = function(clouds, *arguments)
        if not isinstance(result, Tensor):
            raise AlgebraError("the function must return one tensor")
        return result

    def takes(dimension: int) -> bool:
        if points is not None:
            return subject.placed(points).shape[-1] == dimension
        try:
            subject(subject.placed(torch.randn(_CLOUDS, _POINTS, dimension).numpy()))
        except AlgebraError:
            return False
        return True

    on_points.__name__ = name_of(function)
    effort, subject = read_effort(seed, None, tolerance), Subject(on_points, trains=False)
    with isolated(function, seed):
        space, moves, follows = point_actions(group, outputs, lift, takes)
        random = space.random_clouds(_CLOUDS, _POINTS).float().cpu().numpy()
        clouds = subject.placed(random if points is None else points)
        space.require_points(clouds)
        claim = ActionClaim(
            subject, moves, follows, clouds, draws=require_count("draws", draws), slack=tolerance
        )
        return check_function(claim, effort)


def _by_generators(theory: Theory, tolerance: float, name: str, given: Any) -> Action:
    names = theory.generators
    if callable(given):
        given = [partial(given, number) for number in range(1, len(names) + 1)]
    elif isinstance(given, Mapping):
        given = [given[each] for each in names] if set(given) == set(names) else ()
    if len(given) != len(names):
        raise AlgebraError(f"`{name}` needs one entry for each generator: {listing(names)}")
    return from_generators(theory, list(given), tolerance=tolerance)


def _prepend(generator: int, words: Tensor) -> Tensor:
    return torch.nn.functional.pad(words, (1, 0), value=generator)
