"""Lifts: from the points of a cloud to elements of a group, in a way that commutes with it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.kernels.exportable import widened
from algebra_dsl.nn.lie.groups import LieGroup
from algebra_dsl.nn.lie.inputs import require_shape, require_sizes

LIFTS = ("frames", "sampled", "exp")
_CLEAR_AXIS = 0.1
_CLEAR_SECOND_AXIS = 0.02
"""How long a frame's axes are, over the cloud's radius, before they get the full weight."""
_FAINT = 1e-9
_ROUNDING_UNITS = 4


@dataclass(frozen=True)
class LiftedPoints:
    elements: Tensor
    """`[batch, points, samples, size, size]`."""
    orbits: Tensor
    """`[batch, points, 0 or 1]`: what the group leaves unchanged of each point."""
    certainty: Tensor
    """`[batch, points]`: it falls to 0 where a point's element is not determined."""
    places: Tensor | None
    """Coordinates whose distances the group keeps, if there are any."""
    resolution: Tensor
    """`[batch, 1]`: a shorter distance may be the rounding of two points that coincide."""


class Lift(ABC):
    dimension: int
    """The number of coordinates of a point."""
    description: str
    hint: str
    orbit_size = 0
    samples = 1
    is_random = False
    spread = 1.0
    """The size of the random points and motions with which equivariance is tested."""

    def __init__(self, group: LieGroup) -> None:
        self.group = group

    @abstractmethod
    def __call__(self, points: Tensor, present: Tensor) -> LiftedPoints:
        """`points` is `[batch, points, dimension]`, and zero where `present` is False."""

    @abstractmethod
    def move(self, element: Tensor, points: Tensor) -> Tensor:
        """The action of one matrix of the group on `[..., dimension]`."""

    def random_clouds(self, count: int, size: int, rng: torch.Generator | None = None) -> Tensor:
        return self.spread * torch.randn(count, size, self.dimension, generator=rng, device="cpu")

    def require_points(self, points: Tensor) -> None:
        require_shape("points", points, "batch", "points", self.dimension, hint=self.hint)


class ExponentialLift(Lift):
    """Any group acts on itself: a point is the coordinates x of the element exp(x)."""

    description = "the group's action on itself, in the coordinates of its exponential"
    hint = (
        "This group acts on itself, so a point has one coordinate for each generator.\n"
        "Rigid motions act on ordinary points as matrices of size 3 (plane) or 4 (space)."
    )
    spread = 0.4

    def __init__(self, group: LieGroup) -> None:
        super().__init__(group)
        self.dimension = group.count

    def __call__(self, points: Tensor, present: Tensor) -> LiftedPoints:
        elements = self.group.exp(points)
        resolution = _resolution(elements.square(), points.dtype)
        return LiftedPoints(
            elements[:, :, None], points[..., :0], present.to(points), None, resolution
        )

    def move(self, element: Tensor, points: Tensor) -> Tensor:
        return self.group.log(element @ self.group.exp(points))


class FrameLift(Lift):
    """Translations and rigid motions. A point's element carries the origin to it, and is turned
    to face directions that the cloud itself supplies, or random ones if `samples` is given."""

    def __init__(self, group: LieGroup, samples: int | None) -> None:
        super().__init__(group)
        action = self._action = group.action
        self.dimension, self.orbit_size = action.dimension, int(not action.translates)
        has_choice = action.rotates and (action.translates or action.dimension == 3)
        if samples is not None and has_choice:
            self.samples, self.is_random = samples, True
        motions = "rigid motions" if action.translates else "rotations"
        self.description = f"{motions if action.rotates else 'translations'} of R^{self.dimension}"
        self.hint = f"This group is the {self.description}."
        if group.count == 1:
            self.hint += " One generator rotates by default, and translates with `compact=false`."

    def __call__(self, points: Tensor, present: Tensor) -> LiftedPoints:
        places, present = widened(points), widened(present)
        shares = (present / present.sum(1, keepdim=True).clamp(min=1))[..., None]
        resolution = _resolution(places, points.dtype)
        # Relative elements do not change, and a distant cloud loses no digits. The second round
        # takes off the rounding of the first.
        for _ in range(2 * self._action.translates):
            places = places - (shares * places).sum(1, keepdim=True)
        elements = _identity(self.group.size, places).expand(*present.shape, self.samples, -1, -1)
        certainty = present
        if self._action.rotates:
            rotations, clarity = self._rotations(places, shares)
            spare = self.group.size - self.dimension
            turn = rotations - _identity(self.dimension, places)
            elements = elements + functional.pad(turn, (0, spare, 0, spare))
            certainty = certainty * clarity.amin(dim=-1)
            if not self.is_random:
                certainty = certainty * resolved(_length(places)[..., 0], resolution)
        if self._action.translates:
            elements = elements + functional.pad(
                places[:, :, None, :, None], (self.dimension, 0, 0, 1)
            )
        orbits = _length(places)[..., : self.orbit_size]
        parts = self.group.from_standard(elements), orbits, certainty, places, resolution
        return LiftedPoints(*(part.to(points) for part in parts))

    def move(self, element: Tensor, points: Tensor) -> Tensor:
        homogeneous = functional.pad(points, (0, self.group.size - self.dimension), value=1)
        return (homogeneous @ self.group.to_standard(element).mT)[..., : self.dimension]

    def _rotations(self, places: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Frames `[batch, points, samples, d, d]`, and how well each one is determined."""
        radius = _length((shares.sqrt() * places).flatten(1))[..., None].clamp(min=1e-15)
        scaled = places / radius
        first = scaled[:, :, None].expand(-1, -1, self.samples, -1)
        if self.is_random and self._action.translates:
            first = functional.normalize(torch.randn_like(first), dim=-1)
        clarity = (_length(first) / _CLEAR_AXIS).clamp(max=1)
        first = first / _length(first)
        if self.dimension == 2:
            axes = [first, first.flip(-1) * first.new_tensor([-1, 1])]
        else:
            second = self._second_direction(first, scaled, shares)
            second = second - first * (first * second).sum(-1, keepdim=True)
            if not self.is_random:
                clarity = clarity * (_length(second) / _CLEAR_SECOND_AXIS).clamp(max=1)
            second = second / _length(second)
            axes = [first, second, torch.linalg.cross(first, second)]
        unturned = _identity(self.dimension, places)
        frames = torch.where(clarity[..., None] > _FAINT, torch.stack(axes, dim=-1), unturned)
        return frames, clarity[..., 0]

    def _second_direction(self, first: Tensor, scaled: Tensor, shares: Tensor) -> Tensor:
        """The cloud's mean plus its second moments applied to `first`: both turn with it."""
        if self.is_random:
            return torch.randn_like(first)
        weighted = shares * scaled
        return weighted.sum(1)[:, None, None] + first @ (weighted.mT @ scaled)[:, None]


def choose_lift(group: LieGroup, lift: str | None = None, samples: int = 4) -> Lift:
    """By default, frames for translations and rigid motions, and `exp` for any other group."""
    require_sizes(samples=samples)
    action = group.action
    has_frames = action.rotates or (action.translates and group.count == action.dimension)
    if lift is not None and lift not in LIFTS:
        raise AlgebraError(f"there is no lift `{lift}`", hint=suggest(str(lift), LIFTS))
    if lift == "exp" or (lift is None and not has_frames):
        return ExponentialLift(group)
    if not has_frames:
        raise AlgebraError(
            f"the lift `{lift}` needs translations or rigid motions; these matrices are neither",
            hint="Use the lift `exp`. Rigid motions are matrices of size 3 (plane) or 4 (space).",
        )
    return FrameLift(group, samples if lift == "sampled" else None)


def resolved(lengths: Tensor, resolution: Tensor) -> Tensor:
    """A weight that rises from 0 at the `resolution` to 1 at twice that."""
    return (lengths.detach() / resolution - 1).clamp(0, 1)


def _resolution(coordinates: Tensor, dtype: torch.dtype) -> Tensor:
    largest, precision = coordinates.detach().abs().flatten(1).amax(1), torch.finfo(dtype)
    return (_ROUNDING_UNITS * precision.eps * largest + precision.tiny)[:, None]


def _identity(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=like.dtype, device=like.device)


def _length(vectors: Tensor) -> Tensor:
    """The norm of the last axis, with a finite gradient and reciprocal at zero."""
    return vectors.square().sum(-1, keepdim=True).clamp(min=1e-60).sqrt()
