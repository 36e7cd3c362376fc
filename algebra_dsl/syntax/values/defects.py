"""Quantities that are exactly 0 for the groups that people mean, and that rounding disturbs."""

from __future__ import annotations

from itertools import combinations, islice

import numpy as np

_MOST_PAIRS = 45
_RATIOS = np.array([1, 4 / 3, 3 / 2, 2, 3, 4, 5, 6])
_NEARLY_ORTHOGONAL = 0.0099
ZERO = 1e-10


def element_defects(elements: np.ndarray, orders: int) -> np.ndarray:
    """`[words, 1 + orders]`, for the elements and for their products in pairs.

    Column 0 tells how far the determinant is from modulus 1, and column k how far the
    eigenvalues are from k-th roots of unity.
    """
    products = (a @ b for a, b in islice(combinations(elements, 2), _MOST_PAIRS))
    values = np.linalg.eigvals(np.reshape([*elements, *products], (-1, *elements.shape[1:])))
    with np.errstate(all="ignore"):
        logs = np.log(values.astype(complex))[:, :, None] * np.arange(1, orders + 1)
        volume = np.abs(logs[:, :, :1].real.sum(axis=1))
        powers = np.hypot(logs.real, (logs.imag + np.pi) % (2 * np.pi) - np.pi).max(axis=1)
    # A defect of this size is never rounding, however sensitive it is.
    return np.where((defects := np.hstack([volume, powers])) < 0.5, defects, np.nan)


def flow_defects(flows: np.ndarray) -> np.ndarray:
    """How far a Lie algebra is from closed, and each flow from keeping volume and from periodic."""
    if not len(flows):
        return np.zeros(0)
    flows = flows / np.abs(flows).max(axis=(1, 2), keepdims=True).clip(1e-300)
    span = np.hstack([part.reshape(len(flows), -1) for part in (flows.real, flows.imag)])
    dual, gaps = np.linalg.pinv(span), []
    for flow in flows:
        brackets = (flow @ flows - flows @ flow).reshape(len(flows), -1)
        rows = np.hstack([brackets.real, brackets.imag])
        gaps.append(np.abs(rows - rows @ dual @ span).max(axis=1))
    values = np.linalg.eigvals(flows)
    speeds = np.sort(np.abs(values))
    ratios = speeds[:, -1:, None] - _RATIOS * speeds[:, :-1, None]
    parts = gaps, np.abs(values.sum(axis=1)), np.sort(np.abs(values.real)), np.abs(ratios)
    return np.concatenate([np.ravel(part) for part in parts])


def nearly_orthogonal(elements: np.ndarray) -> np.ndarray:
    """For each element. It finds a small turn, whose cosine was rounded to 1."""
    gaps = np.abs(elements @ elements.conj().mT - np.eye(elements.shape[-1])).max(axis=(1, 2))
    turns = np.tril(elements, -1).any(axis=(1, 2)) & np.triu(elements, 1).any(axis=(1, 2))
    return turns & (gaps > ZERO) & (gaps < _NEARLY_ORTHOGONAL)
