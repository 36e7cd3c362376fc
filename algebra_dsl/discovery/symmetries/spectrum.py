"""How fast each linear motion of the inputs changes a function.

A matrix A generates a symmetry if the gradient g at every input x has g . A x = 0. That is linear
in A, with the outer product of g and x as its coefficients, so the symmetries are a null space.
"""

from __future__ import annotations

import numpy as np

CLEAR_GAP = 4
"""The least ratio of two neighbouring singular values that counts as a gap."""


class Products:
    """The outer products of gradients and inputs, each scaled so that no example dominates.

    Args:
        inputs: `[examples, vectors, d]`.
        gradients: `[examples, outputs, vectors, d]`.
        whitening: `[d, d]`, to coordinates in which the inputs have equal spread in all directions.
            Without it, a motion along a direction of small spread would pass for a symmetry.
    """

    def __init__(self, inputs: np.ndarray, gradients: np.ndarray, whitening: np.ndarray) -> None:
        self.whitening, self._back = whitening, np.linalg.pinv(whitening)
        inputs, gradients = inputs @ self.whitening.T, gradients @ self._back
        sizes = np.linalg.norm(gradients, axis=(2, 3))
        # Where a function is flat, its gradient is noise, which must not be scaled up.
        moving = [each[each > 0] for each in sizes.T]
        sizes = np.maximum(sizes, [0.1 * np.median(each) if len(each) else 1 for each in moving])
        sizes *= np.linalg.norm(inputs, axis=(1, 2))[:, None]
        rows = np.einsum("novi,nvj->noij", gradients, inputs, optimize=True)
        rows = rows.reshape(*sizes.shape, -1)[sizes > 0] / sizes[sizes > 0][:, None]
        _, values, self._directions = np.linalg.svd(
            np.linalg.qr(np.vstack([rows, np.zeros((rows.shape[1],) * 2)]), mode="r")
        )
        self._weights = values[:, None] * self._directions
        self.spectrum = values / values[0] if values[0] else values
        """From 1 downwards, one value for each of the d * d directions in which A can lie."""

    def slowest(self, count: int) -> np.ndarray:
        """The generators `[count, d, d]` that change the function least."""
        size = len(self.whitening)
        white = self._directions[size**2 - count :].reshape(-1, size, size)
        return self._back @ white @ self.whitening

    def rate(self, generators: np.ndarray) -> float:
        """The most that a motion in their span changes the function, on the spectrum's scale."""
        basis = orthonormal(self.whitening @ generators @ self._back)
        return float(np.linalg.norm(self.spectrum[:, None] * (self._directions @ basis.T), 2))

    def contrast(self, other: Products, generators: np.ndarray) -> float:
        """The least factor by which a motion in their span changes `other`'s function faster."""
        basis = orthonormal(self.whitening @ generators @ self._back).T
        mine, theirs = (each._weights @ basis for each in (self, other))
        return float(1 / np.linalg.norm(mine @ np.linalg.pinv(theirs, 0), 2))


def count_below_gap(spectrum: np.ndarray, rounding: float, tolerance: float) -> tuple[int, float]:
    """How many values lie under the widest gap, and its ratio. The count is 0 if it is not clear.

    Values that are mere `rounding` are exact symmetries, and approximate ones don't join them.
    """
    values = np.maximum(spectrum, rounding)
    ratios = values[:-1] / values[1:]
    exact = (values[1:] == rounding) & (ratios >= CLEAR_GAP**2)
    clear = exact if exact.any() else (ratios >= CLEAR_GAP) & (values[1:] <= tolerance)
    if not clear.any():
        return 0, float(ratios.max(initial=1))
    place = int(np.argmax(ratios * clear))
    return len(ratios) - place, float(ratios[place])


def orthonormal(generators: np.ndarray) -> np.ndarray:
    """Orthonormal rows `[n, d * d]` with the same span."""
    return np.linalg.qr(generators.reshape(len(generators), -1).T)[0].T


def distance(first: np.ndarray, second: np.ndarray) -> float:
    """The sine of the largest angle between the spans of two sets of matrices."""
    one, other = orthonormal(first), orthonormal(second)
    return float(np.linalg.norm(one - one @ other.T @ other, 2))
