"""Test any function of point clouds for equivariance under a Lie group."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.laws.rounding import epsilon
from algebra_dsl.nn.lie.equivariance import (
    FLOAT32_TOLERANCE,
    Action,
    Trial,
    equivariance_trials,
    random_clouds,
)
from algebra_dsl.nn.lie.groups import LieGroup, as_group
from algebra_dsl.nn.lie.lifts import FrameLift, Lift, choose_lift
from algebra_dsl.syntax import parse_theory
from algebra_dsl.testing.action_laws.equivariance import as_batch, constancy
from algebra_dsl.testing.isolation import device_of, isolated, module_of
from algebra_dsl.testing.options import name_of, require_count, require_tolerance
from algebra_dsl.testing.results import Counterexample, LawResult, Report, verdict_of
from algebra_dsl.theory import Theory

_CLOUDS = 4
_POINTS = 32
_OUTPUTS = ("scalars", "vectors", "points")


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
    """Test `function(points, *arguments)` against random motions of `points`.

    `points` is `[clouds, points, dimension]`, random if left out; `arguments`, such as features,
    do not move. The `outputs` should stay as they are, turn as vectors or move as points.
    For a random function, means of `draws` calls are compared. The default tolerance is a relative
    error of 1e-5 in float32, and as many roundings in other precisions.
    """
    seed, draws = require_count("seed", seed, least=0), require_count("draws", draws)
    require_tolerance(tolerance)
    group = parse_theory(group) if isinstance(group, str) else group
    space = choose_lift(as_group(group), lift)
    rng = torch.Generator().manual_seed(seed)
    clouds = _read_clouds(function, space, points, rng)
    if tolerance is None:
        tolerance = min(FLOAT32_TOLERANCE * epsilon(clouds.dtype) / epsilon(torch.float32), 0.1)

    def call(cloud: Tensor) -> Tensor:
        result = function(cloud, *arguments)
        if not isinstance(result, Tensor) or result.numel() == 0:
            raise AlgebraError("the function must return one tensor, and not an empty one")
        return torch.atleast_1d(result)

    with isolated(function, seed):
        trials = list(equivariance_trials(call, space, clouds, rng, _action(space, outputs), draws))
    worst = max(trials, key=lambda trial: trial.error)
    failed = worst.error > tolerance
    law = LawResult(
        "equivariance",
        verdict_of(worst.error, failed, tolerance),
        worst.error,
        len(trials) * len(clouds),
        tolerance=tolerance,
        counterexample=_counterexample(worst, clouds) if failed else None,
        in_theory=False,
    )
    name = group.name if isinstance(group, Theory) else space.description
    return Report(name_of(function), name, seed, (law,), constancy(worst.sides[1]))


def _read_clouds(function: Any, space: Lift, points: Any, rng: torch.Generator) -> Tensor:
    module = module_of(function)
    weights = None if module is None else next(module.parameters(), None)
    clouds = random_clouds(space, _CLOUDS, _POINTS, rng) if points is None else as_batch(points)
    space.require_points(clouds)
    if isinstance(points, Tensor) and points.is_floating_point():
        return clouds
    return clouds.to(device_of(function), torch.float32 if weights is None else weights.dtype)


def _action(space: Lift, outputs: str) -> Action:
    if outputs not in _OUTPUTS:
        raise AlgebraError(f"`outputs` cannot be `{outputs}`", hint=suggest(str(outputs), _OUTPUTS))
    if outputs == "vectors" and not isinstance(space, FrameLift):
        raise AlgebraError("only translations and rigid motions act on vectors")

    def act(element: Tensor, values: Tensor) -> Tensor:
        if outputs == "scalars":
            return values
        if values.shape[-1] != space.dimension:
            message = f"{outputs} have {space.dimension} coordinates, not {values.shape[-1]}"
            raise AlgebraError(message, hint='For outputs that do not move, use "scalars".')
        moved = space.move(element, values)
        return moved if outputs == "points" else moved - space.move(element, 0 * values)

    return act


def _counterexample(trial: Trial, clouds: Tensor) -> Counterexample:
    """The worst cloud alone, if the outputs have a row for each."""
    lhs, rhs = trial.sides
    if lhs.shape == rhs.shape and len(lhs) == len(clouds):
        worst = (lhs - rhs).abs().reshape(len(lhs), -1).amax(dim=1).argmax()
        clouds, lhs, rhs = clouds[worst], lhs[worst], rhs[worst]
    coordinates = ", ".join(f"{value:.3g}" for value in trial.coordinates.tolist())
    return Counterexample(
        f"the action of g = exp({coordinates})",
        ("f(g.x)", "g.f(x)"),
        (lhs, rhs),
        trial.error,
        assignment={"x": clouds.cpu()},
    )
