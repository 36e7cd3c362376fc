"""Closed forms of exp and log, on batches of matrices [..., d, d].

Each `torch.where` here also replaces the input of the branch that it rejects, because a NaN in
the gradient of that branch would survive being multiplied by zero.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

_SERIES_BELOW = 0.1
"""Squared angles under which a ratio's series is more accurate than the ratio."""


def identity_like(matrices: Tensor) -> Tensor:
    return torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)


def nilpotent_exp(logs: Tensor, index: int) -> Tensor:
    """exp(X) where X^index = 0, so that the series ends."""
    total, term = identity_like(logs) + logs, logs
    for power in range(2, index):
        term = term @ logs / power
        total = total + term
    return total


def nilpotent_log(elements: Tensor, index: int) -> Tensor:
    """log(g) where (g - 1)^index = 0."""
    total = term = offset = elements - identity_like(elements)
    for power in range(2, index):
        term = -term @ offset
        total = total + term / power
    return total


def rigid_exp(logs: Tensor) -> Tensor:
    """Rodrigues' formula. It needs only X^4 = -angle^2 X^2, so it holds in any basis."""
    square = logs @ logs
    squared_angle = -square.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None] / 2
    second = _even_function(
        squared_angle,
        lambda angle: 2 * ((angle / 2).sin() / angle) ** 2,
        (1 / 2, -1 / 24, 1 / 720, -1 / 40320, 1 / 3628800, -1 / 479001600),
    )
    third = _even_function(
        squared_angle,
        lambda angle: (angle - angle.sin()) / angle**3,
        (1 / 6, -1 / 120, 1 / 5040, -1 / 362880, 1 / 39916800, -1 / 6227020800),
    )
    return identity_like(logs) + logs + second * square + third * (square @ logs)


def rigid_log(elements: Tensor, dimension: int) -> Tensor:
    """log of rotations of the plane or of space, with a translation in a last column if any."""
    rotation = elements[..., :dimension, :dimension]
    turn = _plane_log(rotation) if dimension == 2 else _space_log(rotation)
    if elements.shape[-1] == dimension:
        return turn
    bend = _even_function(
        turn.square().sum((-2, -1), keepdim=True) / 2,
        lambda angle: (1 - angle / 2 * (angle / 2).cos() / (angle / 2).sin()) / angle**2,
        (1 / 12, 1 / 720, 1 / 30240, 1 / 1209600, 1 / 47900160, 691 / 1307674368000),
    )
    shift = elements[..., :dimension, dimension:]
    turned = turn @ shift
    velocity = shift - turned / 2 + bend * (turn @ turned)
    return functional.pad(torch.cat([turn, velocity], dim=-1), (0, 0, 0, 1))


def _plane_log(rotation: Tensor) -> Tensor:
    angle = torch.atan2(rotation[..., 1, 0], rotation[..., 0, 0])
    return angle[..., None, None] * rotation.new_tensor([[0, -1], [1, 0]])


def _space_log(rotation: Tensor) -> Tensor:
    """Through the quaternion, which stays well conditioned at a half turn."""
    quaternion = _quaternion(rotation)
    cosine, axis = quaternion[..., :1], quaternion[..., 1:]
    squared_sine = axis.square().sum(-1, keepdim=True)
    small = squared_sine < 1e-4
    sine = torch.where(small, 1, squared_sine).sqrt()
    series = _polynomial(squared_sine, (1, 1 / 6, 3 / 40, 5 / 112))
    x, y, z = (2 * axis * torch.where(small, series, torch.atan2(sine, cosine) / sine)).unbind(-1)
    zero = torch.zeros_like(x)
    return torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=-1).unflatten(-1, (3, 3))


def _quaternion(rotation: Tensor) -> Tensor:
    """The unit quaternion q with q[0] >= 0, from the longest row of 4 q q^T."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = rotation.flatten(-2).unbind(-1)
    rows = [
        [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
        [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
        [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
        [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
    ]
    outer = torch.stack([entry for row in rows for entry in row], dim=-1).unflatten(-1, (4, 4))
    longest = outer.diagonal(dim1=-2, dim2=-1).argmax(-1)[..., None, None]
    quaternion = functional.normalize(outer.take_along_dim(longest, dim=-2).squeeze(-2), dim=-1)
    return torch.where(quaternion[..., :1] < 0, -quaternion, quaternion)


def _even_function(
    squared_angle: Tensor, ratio: Callable[[Tensor], Tensor], series: tuple[float, ...]
) -> Tensor:
    small = squared_angle < _SERIES_BELOW
    near = _polynomial(torch.where(small, squared_angle, 0), series)
    return torch.where(small, near, ratio(torch.where(small, 1, squared_angle).sqrt()))


def _polynomial(variable: Tensor, coefficients: tuple[float, ...]) -> Tensor:
    total = torch.full_like(variable, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * variable + coefficient
    return total
