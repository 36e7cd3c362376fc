"""Vectors turned in the planes of their coordinates 2k and 2k + 1: the rotary encoding."""

from __future__ import annotations

import torch
from torch import Tensor

from algebra_dsl.kernels.dispatch import is_eager


def turned(vectors: Tensor, angles: Tensor) -> Tensor:
    """`vectors` is `[..., 2 * planes]` and `angles` is `[..., planes]`, of any dtype and device."""
    cos, sin = (each.to(vectors.dtype).to(vectors.device) for each in (angles.cos(), angles.sin()))
    pairs = vectors.unflatten(-1, (-1, 2))
    if is_eager(vectors) and is_eager(angles) and not vectors.is_mps:
        # One pass over the vectors. Compilers fuse the real formula instead, and ONNX has no other.
        if (
            pairs.storage_offset() % 2
            or pairs.stride(-1) != 1
            or any(step % 2 for step in pairs.stride()[:-1])
        ):
            pairs = pairs.clone(memory_format=torch.contiguous_format)
        return torch.view_as_real(torch.view_as_complex(pairs) * torch.complex(cos, sin)).flatten(
            -2
        )
    x, y = pairs.unbind(-1)
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1).flatten(-2)
