"""Digits as point clouds, and two ways to turn them."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

POINTS = 48
_PIXELS_PER_UNIT = 4
_LEAST_INK = 0.05


def to_clouds(images: Tensor) -> Tensor:
    """`[count, POINTS, 4]`: x, y, ink, and 1 unless the row pads.

    A point is the centre of the ink in a cell of 2 x 2 pixels. The inkiest cells are kept.
    """
    axis = (torch.arange(28) - 13.5) / _PIXELS_PER_UNIT
    moments = (images * axis, images * -axis[:, None], images)
    x, y, ink = (functional.avg_pool2d(moment, 2).flatten(1) for moment in moments)
    ink, cells = ink.topk(POINTS)
    x, y = (moment.gather(1, cells) / ink.clamp(min=_LEAST_INK) for moment in (x, y))
    return torch.stack([x, y, ink, (ink > _LEAST_INK).float()], dim=-1)


def turn_clouds(clouds: Tensor, angles: Tensor) -> Tensor:
    return torch.cat([clouds[..., :2] @ _rotations(angles).mT, clouds[..., 2:]], dim=-1)


def turn_images(images: Tensor, angles: Tensor) -> Tensor:
    """Bilinear resampling, after which a digit's cells, and so its points, are different ones."""
    motions = functional.pad(_rotations(angles), (0, 1))
    grid = functional.affine_grid(motions, [len(images), 1, 28, 28], align_corners=False)
    return functional.grid_sample(images[:, None], grid, align_corners=False)[:, 0]


def _rotations(angles: Tensor) -> Tensor:
    cosine, sine = angles.cos(), angles.sin()
    return torch.stack([cosine, -sine, sine, cosine], dim=-1).view(-1, 2, 2)
