"""The principal logarithms of generators that were not made as exponentials."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels.exportable import widened
from algebra_dsl.nn.lie.logarithm import principal_log
from algebra_dsl.nn.modes import untraced

_NEAR_THE_CUT = 1e-6
"""An eigenvalue within this angle of the negative axis, or this share of the largest, is on it."""


def logarithms_of(generators: Tensor, names: Sequence[str]) -> Tensor:
    """Of `[generators, blocks, size, size]`, in float64 and with gradients."""
    wide = generators.to(torch.complex128) if generators.is_complex() else widened(generators)
    return untraced(_learned_logarithms)(wide, names)


def fixed_logarithms(generators: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """The same in NumPy, which no tracer follows."""
    from scipy.linalg import logm

    _require_logarithms(generators, names)
    logs = np.array([[logm(block) for block in generator] for generator in generators])
    return logs.astype(complex) if np.iscomplexobj(generators) else logs.real.copy()


def _learned_logarithms(generators: Tensor, names: Sequence[str]) -> Tensor:
    _require_logarithms(generators.numpy(force=True), names)
    return principal_log(generators.flatten(0, 1)).view(generators.shape)


def _require_logarithms(generators: np.ndarray, names: Sequence[str]) -> None:
    if not np.isfinite(generators).all():
        raise AlgebraError("the matrices of the generators are not finite")
    values = np.linalg.eigvals(generators)
    vanishes = abs(values) <= _NEAR_THE_CUT**2 * abs(values).max(-1, keepdims=True)
    lacks = (vanishes | (abs(np.angle(values)) > np.pi - _NEAR_THE_CUT)).any((1, 2))
    if lacks.any():
        raise AlgebraError(
            f"floats need the logarithm of every generator, and `{names[lacks.argmax()]}` has "
            "no principal one: an eigenvalue of its matrix is negative or zero",
            hint="Give letters. Floats suit `rotations`, Lie algebras, and `matrices` of a group "
            "without reflections.",
        )
