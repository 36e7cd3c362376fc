"""`check_point_equivariance`: a check of a function of point clouds under a Lie group."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.actions.lifted import lift_action, rigid_size
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.nn.lie.groups import LieGroup, as_group
from algebra_dsl.nn.lie.lifts import FrameLift, Lift, choose_lift
from algebra_dsl.nn.trees import call_or_explain, read_batch
from algebra_dsl.representations.natural import natural_matrices
from algebra_dsl.syntax import parse_theory
from algebra_dsl.testing.action_laws.search import ActionSearch
from algebra_dsl.testing.isolation import device_of, isolated, module_of
from algebra_dsl.testing.options import require_count, require_tolerance
from algebra_dsl.testing.results import Report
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
    seed, draws = require_count("seed", seed, least=0), require_count("draws", draws)
    require_tolerance(tolerance)
    if outputs not in _OUTPUTS:
        raise AlgebraError(f"`outputs` cannot be `{outputs}`", hint=suggest(str(outputs), _OUTPUTS))
    group = parse_theory(group) if isinstance(group, str) else group
    theory = group if isinstance(group, Theory) else None
    own = theory and natural_matrices(theory)
    on_points = partial(_on_points, function, arguments)
    with isolated(function, seed):
        matrices = LieGroup(own.flows) if own else as_group(group)
        if theory and lift != "exp" and (size := rigid_size(theory)):
            # The matrices found by default may be larger, and then move other points.
            rigid = LieGroup.of(theory, size)
            if _suits(choose_lift(rigid), matrices.count, function, on_points, points):
                matrices = rigid
        space = choose_lift(matrices, lift)
        if outputs == "vectors" and not isinstance(space, FrameLift):
            raise AlgebraError("only translations and rigid motions act on vectors")
        discrete = list(own.elements) if own and isinstance(space, FrameLift) else []
        moves, follows = (
            lift_action(space, theory, as_vectors, discrete)
            for as_vectors in (False, outputs == "vectors")
        )
        clouds = _read_clouds(function, space, points)
        claim = Equivariance(
            on_points, moves, clouds, None if outputs == "scalars" else follows, draws
        )
        search = ActionSearch(claim, tolerance, seed)
        return search.run().report(function, theory.name if theory else space.description)


def _on_points(function: Callable[..., Any], arguments: tuple[Any, ...], clouds: Tensor) -> Tensor:
    result = function(clouds, *arguments)
    if not isinstance(result, Tensor) or result.numel() == 0:
        raise AlgebraError("the function must return one tensor, and not an empty one")
    # A result for the whole batch counts for each of its clouds.
    is_batch = result.shape[:1] == clouds.shape[:1]
    return result if is_batch else result.expand(len(clouds), *result.shape)


def _suits(rigid: Lift, count: int, function: Any, on_points: Any, points: Any) -> bool:
    if points is not None:
        return read_batch(points).shape[-1] != count
    with suppress(AlgebraError):
        call_or_explain(on_points, _read_clouds(function, rigid, None))
        return True
    return False


def _read_clouds(function: Any, space: Lift, points: Any) -> Tensor:
    module = module_of(function)
    weights = None if module is None else next(module.parameters(), None)
    clouds = space.random_clouds(_CLOUDS, _POINTS) if points is None else read_batch(points)
    space.require_points(clouds)
    if isinstance(points, Tensor) and points.is_floating_point():
        return clouds
    return clouds.to(torch.float32 if weights is None else weights.dtype).to(device_of(function))
