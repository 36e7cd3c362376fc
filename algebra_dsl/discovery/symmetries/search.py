"""`discover_symmetry`: from a function to its group."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.concrete.lie import in_real_span
from algebra_dsl.discovery.symmetries import reflections
from algebra_dsl.discovery.symmetries.function import Function
from algebra_dsl.discovery.symmetries.result import DiscoveredSymmetry, Finding, exact_theory
from algebra_dsl.discovery.symmetries.spectrum import CLEAR_GAP, Products, count_below_gap, distance
from algebra_dsl.discovery.symmetries.tidy import tidy_basis
from algebra_dsl.errors import AlgebraError, AlgebraWarning
from algebra_dsl.nn.modes import in_eval_mode, seeded

_ROUNDINGS = 100
_TIDYING_COST = 2.5
"""A tidy algebra may change the function so many times faster than the one that fits best."""
_THIN = 1e-3
"""A direction is all but missing from the inputs if its spread is this small against the widest."""


def discover_symmetry(
    function: Callable[[Tensor], Tensor],
    inputs: Any,
    vectors: int | None = None,
    *,
    tolerance: float = 0.15,
    name: str = "Discovered",
    seed: int = 0,
) -> DiscoveredSymmetry:
    """Conjecture the linear maps of its inputs that leave a differentiable function unchanged.

    Args:
        function: a module or a torch function, from a batch of inputs to `[batch, ...]`.
        inputs: `[examples, columns]` or `[examples, vectors, d]`. Half of them suggest the
            symmetries, and the error is measured on the others.
        vectors: how many vectors a row holds, one after another. They all move by the same
            matrix. By default 1, or the middle axis of the inputs.
        tolerance: a generator may change the function this fast, where the fastest motion counts
            as 1. A reflection or swap may change it by a third as much of its standard deviation.
        name: the theory's.
        seed: fixes the split of the inputs.

    >>> def interval(x):
    ...     return x[:, 0] ** 2 - x[:, 1:].square().sum(1)
    >>> found = discover_symmetry(interval, torch.randn(500, 4))
    >>> found.matrices.shape, len(found.discrete), found.theory.kind
    (torch.Size([6, 4, 4]), 2, 'lie')
    """
    if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
        raise AlgebraError(f"`tolerance` is a relative error such as 0.05, not {tolerance!r}")
    with torch.no_grad(), seeded(seed), in_eval_mode([function]):
        wrapped = Function(function, inputs, vectors)
        finding = _find(wrapped, tolerance, name)
    for doubt in finding.doubts:
        warnings.warn(AlgebraWarning(doubt), stacklevel=2)
    return DiscoveredSymmetry(finding, wrapped.has_vector_axis)


def _find(function: Function, tolerance: float, name: str) -> Finding:
    examples, gradients = function.examples, function.gradients(function.examples)
    defined = np.isfinite(gradients).all((1, 2, 3)) & np.isfinite(function.values(examples)).all(1)
    if 2 * defined.sum() <= len(examples):
        raise AlgebraError("the function or its gradient is NaN or infinite on most of the inputs")
    examples, gradients = examples[defined], gradients[defined]
    half, (vectors, size) = len(examples) // 2, examples.shape[1:]
    rounding = _ROUNDINGS * function.unit
    whitening, thinness = _whitening(examples)
    finding = Finding(vectors, size, held_out=len(examples) - half)
    finding.doubts = _doubts(examples[:half], gradients[:half], thinness <= rounding)
    if finding.doubts:
        return finding
    if thinness < _THIN:
        finding.doubts.append(
            f"the inputs span too little to be sure: in one direction their spread is "
            f"{thinness:.1e} of the widest"
        )
    seen = Products(examples[:half], gradients[:half], whitening)
    finding.spectrum = seen.spectrum
    # Whitening magnifies what rounding did to the thinnest direction.
    count, finding.gap = count_below_gap(seen.spectrum, rounding / thinness, tolerance)
    if count == 1 and finding.gap < 2 * CLEAR_GAP:
        # One matrix is always closed under the bracket, so only its gap speaks for it.
        count = 0
    if count and finding.gap < CLEAR_GAP**2:
        # A function that is merely close to linear has a modest gap too. But it keeps that gap
        # when each gradient is paired with another input, which a true symmetry does not.
        shuffled = Products(examples[:half], np.roll(gradients[:half], 1, 0), whitening)
        count *= seen.contrast(shuffled, seen.slowest(count)) >= CLEAR_GAP
    basis = finding.matrices
    if count:
        fresh = Products(examples[half:], gradients[half:], whitening)
        basis = _confirmed_basis(finding, count, seen, fresh, rounding)
    is_exact = len(basis) and finding.error <= rounding / thinness
    _try_discrete(finding, function, examples, rounding if is_exact else tolerance / 3)
    finding.theory = exact_theory(basis, finding.reflections, name)
    return finding


def _confirmed_basis(
    finding: Finding, count: int, seen: Products, fresh: Products, rounding: float
) -> np.ndarray:
    rough = seen.slowest(count)
    allowed = min(max(_TIDYING_COST * seen.rate(rough), rounding), seen.spectrum[-count - 1] / 2)
    basis = tidy_basis(rough, seen.whitening, lambda each: seen.rate(each) <= allowed)
    if basis is None or (error := fresh.rate(basis.astype(float))) > 2 * allowed:
        finding.doubts.append(
            f"{count} motion(s) change the function little, but they are near no Lie algebra "
            "that holds on the held-out inputs. Train the network further, or give more inputs"
        )
        return finding.matrices
    finding.matrices, finding.error = basis.astype(float), error
    finding.distance = distance(rough, finding.matrices)
    return basis


def _whitening(examples: np.ndarray) -> tuple[np.ndarray, float]:
    """And the ratio of the thinnest spread to the widest, whatever the columns' units are."""
    points = examples.reshape(-1, examples.shape[2])
    units = np.sqrt(np.square(points).mean(0))
    if not units.all():
        return np.eye(len(units)), 0.0
    spreads, axes = np.linalg.svd(points / units, full_matrices=False)[1:]
    if len(spreads) < len(units) or not spreads[-1]:
        return np.eye(len(units)), 0.0
    return axes / spreads[:, None] / units, float(spreads[-1] / spreads[0])


def _doubts(examples: np.ndarray, gradients: np.ndarray, is_flat: bool) -> list[str]:
    """Reasons for which any matrix, or many, would pass for a symmetry."""
    size = examples.shape[2]
    different = len(np.unique(examples, axis=0))
    if different < 2 * size**2:
        needed = f"vectors of {size} coordinates need {4 * size**2} different examples"
        return [f"the inputs span too little to tell: {needed}"]
    if is_flat:
        cause = f"the vectors lie in a subspace of their {size} dimensions"
        return [f"the inputs span too little to tell: {cause}. Leave out the redundant columns"]
    if gradients.any((1, 2, 3)).sum() < 2 * size**2:
        return ["the inputs span too little to tell: the function is constant on nearly all"]
    return []


def _try_discrete(finding: Finding, function: Function, examples: np.ndarray, most: float) -> None:
    """Each candidate is screened on the first half of the examples, and measured on the second."""
    lie, vectors, size = finding.matrices, finding.vectors, finding.size
    rows = examples.reshape(len(examples), -1)
    halves = [part[:1024] for part in np.array_split(rows, 2)]
    plain = [function.values(part) for part in halves]

    def is_symmetry(matrix: np.ndarray) -> bool:
        for part, values in zip(halves, plain, strict=True):
            gaps = np.sqrt(np.square(function.values(part @ matrix.T) - values).mean(0))
            spread = values.std(0)
            noise = _ROUNDINGS * function.unit * np.abs(values).mean(0) / 10
            if not (gaps <= most * spread + np.minimum(noise, spread / 100)).all():
                return False
        finding.error = max(finding.error, *(gaps / np.where(spread > 0, spread, 1)))
        return True

    known = reflections.Generated(lie)
    for matrix in reflections.of_coordinates(size):
        keeps_algebra = not len(lie) or in_real_span(lie, matrix @ lie @ matrix.T)
        if keeps_algebra and matrix not in known and is_symmetry(np.kron(np.eye(vectors), matrix)):
            known.add(matrix)
            finding.reflections.append(matrix)
    known = reflections.Generated(lie[:0])
    for matrix in reflections.of_vectors(vectors, size):
        if matrix not in known and is_symmetry(matrix):
            known.add(matrix)
            finding.swaps.append(matrix)
