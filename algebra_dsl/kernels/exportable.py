"""Operations that ONNX or MPS lacks, in a form that runs everywhere.

ONNX has no matrix exponential or inverse, so an exported graph gets them as a fixed number of
matrix products. They depend on the weights alone, and a runtime folds them into constants.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

_outside: list[bool] = []
_SQUARINGS = 32
_TAYLOR_TERMS = 5
_NEWTON_STEPS = 60
"""Each doubles the smallest eigenvalue of X A, so these reach a condition number of about 1e7."""


def widened(values: Tensor) -> Tensor:
    """In float64. MPS has none, so from there the values move to the CPU."""
    return values.cpu().double() if values.is_mps else values.double()


def is_exporting() -> bool:
    """Whether `torch.export` or either of torch's exporters to ONNX is following the call."""
    return (torch.compiler.is_exporting() and not _outside) or (
        torch.jit.is_tracing() and torch.onnx.is_in_onnx_export()
    )


@contextmanager
def outside_export() -> Iterator[None]:
    """Within this, tensors hold real numbers, and an exported graph takes them as constants."""
    _outside.append(True)
    try:
        with _disable_current_modes():
            yield
    finally:
        _outside.pop()


def places_of(mask: Tensor) -> tuple[Tensor, ...]:
    """Where it is true, along each axis. The bound that torch infers would overflow in ONNX."""
    places = mask.nonzero()
    if torch.compiler.is_exporting():
        torch._check(places.shape[0] < 2**40)
    return places.unbind(1)


def matrix_exp(matrices: Tensor) -> Tensor:
    """The exponential of each matrix of `[..., d, d]`."""
    if not is_exporting():
        return torch.linalg.matrix_exp(matrices)
    small = matrices.double() / 2**_SQUARINGS
    identity = _identity(small)
    # exp(A) - I is carried through the squarings: beside I, its digits would be lost.
    step = small / _TAYLOR_TERMS
    for order in range(_TAYLOR_TERMS - 1, 0, -1):
        step = small @ (identity + step) / order
    two = 2 * identity
    for _ in range(_SQUARINGS):
        step = step @ (step + two)
    return (identity + step).to(matrices.dtype)


def inverse(matrices: Tensor, check: bool = True) -> Tensor:
    """The inverse of each matrix of `[..., d, d]`. To `check` for singular ones stalls a GPU."""
    if not is_exporting():
        return torch.linalg.inv_ex(matrices, check_errors=check).inverse
    wide = matrices.double()
    two = 2 * _identity(wide)
    # Newton's iteration converges from this start for every invertible matrix.
    estimate = wide.transpose(-1, -2) / (wide * wide).sum((-1, -2), keepdim=True)
    for _ in range(_NEWTON_STEPS):
        estimate = estimate @ (two - wide @ estimate)
    return estimate.to(matrices.dtype)


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)
