"""Vectors turned in the planes of their coordinates 2k and 2k + 1: the rotary encoding."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from algebra_dsl.kernels.dispatch import is_eager


def turned(vectors: Tensor, angles: Tensor) -> Tensor:
    """`vectors` is `[..., 2 * planes]` and `angles` is `[..., planes]`, of any precision."""
    pairs, waves = vectors.unflatten(-1, (-1, 2)), (angles.cos(), angles.sin())
    if vectors.is_mps or not (is_eager(vectors) and is_eager(angles)):
        # A compiler fuses this formula, and ONNX has no complex numbers.
        cos, sin = (each.to(vectors.dtype).to(vectors.device) for each in waves)
        x, y = pairs.unbind(-1)
        return torch.stack([x * cos - y * sin, x * sin + y * cos], -1).flatten(-2)
    *steps, last = pairs.stride()
    if last != 1 or math.gcd(2, pairs.storage_offset(), *steps) != 2:
        pairs = pairs.clone(memory_format=torch.contiguous_format)
    numbers = torch.view_as_complex(pairs)
    return torch.view_as_real(numbers * torch.complex(*waves).to(numbers.dtype)).flatten(-2)
