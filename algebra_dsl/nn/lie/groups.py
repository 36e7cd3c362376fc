"""A matrix Lie group, given by a basis of its Lie algebra."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import letter_table
from algebra_dsl.kernels.dispatch import runs_natively, without_autocast
from algebra_dsl.kernels.exportable import matrix_exp, widened
from algebra_dsl.nn.lie import maps
from algebra_dsl.nn.lie.logarithm import Logarithm
from algebra_dsl.nn.modes import like, untraced
from algebra_dsl.representations.lie.points import (
    PointGeometry,
    find_geometry,
    nilpotency,
    span_dimension,
)
from algebra_dsl.theory import Theory

_FADE_SLOPE = 10
"""Fades a relative element over the last 37 degrees before a half turn."""


class LieGroup:
    """The group that the exponentials of `generators` `[count, size, size]` generate.

    `exp` and `log` go between coordinates `[..., count]` and matrices `[..., size, size]`, on the
    device of their argument and in its precision, float32 at least. Nilpotent matrices and rigid
    motions are recognised in any basis and get closed forms.

    >>> turns = LieGroup([[[0, -1], [1, 0]]])
    >>> turns.log(turns.exp(torch.tensor([3.0])))
    tensor([3.])
    """

    fixed = True
    """Whether the generators are constants, known to span a Lie algebra."""

    def __init__(self, generators: Any) -> None:
        # Not a module, so that `.half()` on a layer leaves these in float64.
        self._generators = _read_generators(generators)
        self.count, self.size = self._generators.shape[:2]
        self.action = find_geometry(self._generators.numpy())
        self._nilpotency = nilpotency(self._generators.numpy())
        self._dual = torch.linalg.pinv(self._generators.flatten(1))
        self._basis = torch.from_numpy(self.action.basis)
        self._basis_inverse = torch.linalg.inv(self._basis)

    @staticmethod
    def of(theory: Theory, dim: int | None = None, *, compact: bool | None = None) -> LieGroup:
        """The group of a `lie` theory, in the matrices that `representation` finds for it."""
        from algebra_dsl.representations.lie.find import represent_lie

        return LieGroup(represent_lie(theory, dim, compact=compact).matrices)

    @property
    def generators(self) -> Tensor:
        return self._generators

    @property
    def is_additive(self) -> bool:
        """Whether log(exp(x) exp(y)) = x + y for all x and y, as with translations."""
        return self._nilpotency == 2

    def matrix(self, coordinates: Tensor) -> Tensor:
        """The element of the Lie algebra with these coordinates."""
        if coordinates.shape[-1:] != (self.count,):
            raise AlgebraError(
                f"this group has {self.count} coordinates, but the shape of the input "
                f"is {list(coordinates.shape)}"
            )
        return torch.tensordot(coordinates, like(self.generators, coordinates), 1)

    def exp(self, coordinates: Tensor) -> Tensor:
        return in_full_precision(self._exp, coordinates)

    def log(self, elements: Tensor) -> Tensor:
        """Coordinates whose exponential is the element; a half turn gets one of its two."""
        if elements.shape[-2:] != (self.size, self.size):
            raise AlgebraError(
                f"this group has {self.size} x {self.size} matrices, but the shape of the input "
                f"is {list(elements.shape)}"
            )
        return in_full_precision(self._log, elements)

    def clearance(self, elements: Tensor) -> Tensor:
        """A weight that falls continuously from 1 to 0 where `log` jumps or does not exist."""
        if self._nilpotency:
            return elements.new_ones(elements.shape[:-2])
        if self.action.rotates:
            squared_cosine = 1 + (elements.diagonal(dim1=-2, dim2=-1).sum(-1) - self.size) / 4
        else:
            squared_cosine = torch.linalg.det((maps.identity_like(elements) + elements) / 2)
        return (_FADE_SLOPE * squared_cosine).clamp(0, 1)

    def to_standard(self, matrices: Tensor) -> Tensor:
        """The matrices in the basis of `action`, where they move points in the usual way."""
        return like(self._basis, matrices) @ matrices @ like(self._basis_inverse, matrices)

    def from_standard(self, matrices: Tensor) -> Tensor:
        return like(self._basis_inverse, matrices) @ matrices @ like(self._basis, matrices)

    def _exp(self, coordinates: Tensor) -> Tensor:
        if self._nilpotency:
            return maps.nilpotent_exp(self.matrix(coordinates), self._nilpotency)
        if self.action.rotates:
            return maps.rigid_exp(self.matrix(coordinates))
        return like(matrix_exp(self.matrix(widened(coordinates))), coordinates)

    def _log(self, elements: Tensor) -> Tensor:
        if self._nilpotency:
            logs = maps.nilpotent_log(elements, self._nilpotency)
        elif self.action.rotates:
            standard = maps.rigid_log(self.to_standard(elements), self.action.dimension)
            logs = self.from_standard(standard)
        else:
            wide = widened(elements)
            logarithm = Logarithm(like(self.generators, wide))
            return like(untraced(logarithm.__call__)(wide, restart=self.fixed), elements)
        return logs.flatten(-2) @ like(self._dual, logs)

    def __repr__(self) -> str:
        return f"<LieGroup of {self.count} generators, {self.size} x {self.size}>"


class LearnedGroup(LieGroup):
    """The group of a module's `generator_matrices()`, as they stand at each call."""

    fixed = False

    def __init__(self, owner: nn.Module) -> None:
        self._owner = owner
        self.count, self.size = self.generators.shape[:2]
        self.action = PointGeometry(np.eye(self.size), self.size, rotates=False, translates=False)
        self._nilpotency = None
        self._basis = self._basis_inverse = torch.from_numpy(self.action.basis)

    @property
    def generators(self) -> Tensor:
        return self._owner.generator_matrices()  # type: ignore[operator]

    def _exp(self, coordinates: Tensor) -> Tensor:
        """The native loop takes a fraction of torch's time, most of all for the gradient."""
        logs = self.matrix(coordinates)
        if not (runs_natively(logs) and logs.numel()):
            return super()._exp(coordinates)
        return letter_table(logs.reshape(1, -1, self.size, self.size))[1].view(logs.shape)


def in_full_precision(function: Callable[[Tensor], Any], tensor: Tensor) -> Any:
    """`function(tensor)` in float32 or better, whatever autocast says."""
    with without_autocast(tensor):
        return function(tensor.to(torch.promote_types(tensor.dtype, torch.float32)))


def as_group(group: LieGroup | Theory) -> LieGroup:
    if isinstance(group, Theory):
        return LieGroup.of(group)
    if not isinstance(group, LieGroup):
        raise AlgebraError(
            f"expected a LieGroup or a `lie` theory, not a {type(group).__name__}",
            hint='Write `ad.theory("SE2")`, or `LieGroup(matrices)` for your own generators.',
        )
    return group


def _read_generators(value: Any) -> Tensor:
    try:
        given = value.detach().cpu() if isinstance(value, Tensor) else np.array(value, dtype=float)
        generators = torch.as_tensor(given, device="cpu").to(torch.float64, copy=True)
    except (TypeError, ValueError) as error:
        raise AlgebraError(f"generators are real matrices of one size: {error}") from None
    shape = generators.shape
    if len(shape) != 3 or shape[1] != shape[2] or 0 in shape or not generators.isfinite().all():
        raise AlgebraError(f"generators are finite and [count, size, size], not {list(shape)}")
    if span_dimension(generators.numpy()) < len(generators):
        raise AlgebraError("the generators are not linearly independent")
    flat = generators.flatten(1)
    dual = torch.linalg.pinv(flat)
    for first, generator in enumerate(generators):
        brackets = (generator @ generators - generators @ generator).flatten(1)
        outside = (brackets - brackets @ dual @ flat).norm(dim=1) / flat.norm(dim=1)
        if outside.max() > 1e-5 * generator.norm():
            raise AlgebraError(
                f"the bracket of generators {first + 1} and {int(outside.argmax()) + 1} is not "
                "a combination of the generators",
                hint="Add it to them, so that they span a Lie algebra.",
            )
    return generators
