"""The action of a matrix Lie group on the points that a Lie convolution lifts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Lie, Step
from algebra_dsl.actions.movers import MatrixMover, TensorMover
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.nn.lie.groups import LieGroup, as_group
from algebra_dsl.nn.lie.lifts import FrameLift, Lift, choose_lift
from algebra_dsl.representations.lie.find import represent_lie
from algebra_dsl.representations.lie.points import PointGeometry, find_geometry
from algebra_dsl.representations.natural import natural_matrices
from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory import Theory
from algebra_dsl.theory.brackets import structure_constants

_OUTPUTS = ("scalars", "vectors", "points")
_RIGID_SIZES = {3: 3, 6: 4}
"""The size of the matrices of the plane's and of space's rigid motions, by their generators."""


class LiftMover(TensorMover):
    """Moves points as `lift` does. With `as_vectors`, it moves differences of points."""

    def __init__(self, lift: Lift, matrices: Tensor, as_vectors: bool) -> None:
        self.lift, self.as_vectors, self._matrices = lift, as_vectors, MatrixMover(matrices)

    def move_tensor(self, steps: Sequence[Step], tensor: Tensor) -> Tensor:
        if tensor.shape[-1] != self.lift.dimension:
            raise AlgebraError(
                f"{'vectors' if self.as_vectors else 'points'} have {self.lift.dimension} "
                f"coordinates, not {tensor.shape[-1]}",
                hint='For outputs that do not move, use "scalars".',
            )
        element, points = self._matrices.matrix(steps), tensor.cpu().double()
        moved = self.lift.move(element, points)
        if self.as_vectors:
            moved = moved - self.lift.move(element, torch.zeros_like(points))
        return moved.to(tensor.dtype).to(tensor.device)


def lift_action(
    lift: Lift, theory: Theory | None = None, as_vectors: bool = False, discrete: Sequence = ()
) -> Action:
    """`theory` names the generators, and `discrete` are further matrices of the group."""
    flows = lift.group.generators.detach().cpu().double()
    group = Lie(theory, len(flows), len(discrete), flows.numpy())
    if lift.spread < 1:  # Further out, a product of exponentials may have no logarithm.
        group.is_local = True
        group.reaches = (lift.spread / torch.linalg.matrix_norm(flows, 2).clamp(min=1e-9)).tolist()
    matrices = torch.stack([*flows, *map(torch.from_numpy, discrete)])
    return Action({group: LiftMover(lift, matrices, as_vectors)})


def point_actions(
    group: LieGroup | Theory | str, outputs: str, lift: str | None, takes: Callable[[int], bool]
) -> tuple[Lift, Action, Action]:
    """How a Lie group moves points, and outputs that are "scalars", "vectors" or "points".

    `takes` says whether the points may have a given number of coordinates.
    """
    if outputs not in _OUTPUTS:
        raise AlgebraError(f"`outputs` cannot be `{outputs}`", hint=suggest(str(outputs), _OUTPUTS))
    group = parse_theory(group) if isinstance(group, str) else group
    theory = group if isinstance(group, Theory) else None
    natural = theory and natural_matrices(theory)
    space = choose_lift(LieGroup(natural.flows) if natural else as_group(group), lift)
    if theory and lift != "exp" and (matrices := rigid_matrices(theory)) is not None:
        # The matrices found by default may be larger, and then move other points.
        rigid = choose_lift(LieGroup(matrices.copy()), lift)
        space = rigid if takes(rigid.dimension) else space
    if outputs == "vectors" and not isinstance(space, FrameLift):
        raise AlgebraError("only translations and rigid motions act on vectors")
    discrete = list(natural.elements) if natural and isinstance(space, FrameLift) else []
    moves = lift_action(space, theory, False, discrete)
    moves.name = theory.name if theory else space.description
    follows = lift_action(space, theory, outputs == "vectors", discrete)
    return space, moves, Action({}) if outputs == "scalars" else follows


@lru_cache(16)
def rigid_matrices(theory: Theory) -> np.ndarray | None:
    """A Lie algebra's matrices as rigid motions, if it has such. The search takes a second."""
    size = _RIGID_SIZES.get(len(theory.generators))
    if size is not None and theory.kind == "lie" and natural_matrices(theory) is None:
        with suppress(AlgebraError):
            geometry = find_geometry(matrices := represent_lie(theory, size).matrices)
            return matrices if geometry.rotates and geometry.translates else None
    return None


def euclidean_geometry(theory: Theory) -> PointGeometry | None:
    """What a theory of translations or of rigid motions does to points; None for any other."""
    if theory.kind != "lie" or theory.discrete_count or natural_matrices(theory) is not None:
        return None
    rigid = rigid_matrices(theory)
    if rigid is None and structure_constants(theory).any():
        return None
    geometry = find_geometry(represent_lie(theory).matrices if rigid is None else rigid)
    return geometry if geometry.translates else None
