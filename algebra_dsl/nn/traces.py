"""Traces as features for a readout: those of a matrix's powers, and complex ones of any size."""

from __future__ import annotations

import torch
from torch import Tensor

from algebra_dsl.kernels.dispatch import without_autocast

_LOGARITHMIC = 30.0
"""Beyond e to this power, asinh x is log 2x to rounding."""
_LARGEST_EXPONENT = 80.0
_SMALLEST_RADIUS = 0.001**0.5


def polar_features(values: Tensor) -> Tensor:
    """log(1 + r) and the two parts of z / r, from complex `[..., n]` to real `[..., 3 * n]`.

    r is |z|, held a little above 0 so that both are smooth where a trace vanishes.
    """
    real, imaginary = torch.view_as_real(values).unbind(-1)
    radius = torch.hypot(torch.hypot(real, real.new_tensor(_SMALLEST_RADIUS)), imaginary)
    return torch.cat([radius.log1p(), real / radius, imaginary / radius], -1)


def power_traces(matrices: Tensor, powers: int) -> Tensor:
    """asinh(tr M^k) for k = 1..powers, from `[..., size, size]` to `[..., powers]`.

    asinh keeps small traces much as they are and takes the logarithm of large ones. Each power
    is carried as a matrix of bounded entries and a log scale, so none overflows. Complex
    matrices give `[..., 2 * powers]`: that of each real part, and then of each imaginary part.
    """
    # Half precision would lose a trace within a few powers.
    exact = matrices.to(torch.promote_types(matrices.dtype, torch.float32))
    with without_autocast(matrices):
        base, base_scale = _rescaled(exact, exact.real.new_zeros(()))
        lower, lower_scale = base, base_scale
        traces, scales = [base.diagonal(dim1=-2, dim2=-1).sum(-1)], [base_scale]
        # tr(A B) needs no product, so the powers up to k give the traces up to 2k.
        while len(traces) < powers:
            upper, upper_scale = lower, lower_scale
            if len(traces) % 2 == 0:
                upper, upper_scale = _rescaled(lower @ base, lower_scale + base_scale)
            traces.append((lower * upper.mT).sum((-2, -1)))
            scales.append(lower_scale + upper_scale)
            lower, lower_scale = upper, upper_scale
        trace, scale = torch.stack(traces, -1), torch.stack(scales, -1)
        if trace.is_complex():
            trace, scale = torch.cat([trace.real, trace.imag], -1), torch.cat([scale, scale], -1)
        room = (_LOGARITHMIC - trace.detach().abs().log()).clamp(max=_LARGEST_EXPONENT)
        applied = torch.minimum(scale, room)
        squashed = torch.asinh(trace * applied.exp()) + trace.sign() * (scale - applied)
    return squashed.to(matrices.real.dtype)


def _rescaled(matrices: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """`matrices * exp(scale)` again, with the least scale from 0 that keeps entries within 1."""
    least = (-scale.clamp(max=_LARGEST_EXPONENT)).exp()
    largest = torch.maximum(matrices.detach().abs().amax((-2, -1)), least)
    return matrices / largest[..., None, None], scale + largest.log()
