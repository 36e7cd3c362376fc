"""What some matrices generate: the span of their products, and whether it fixes a subspace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from algebra_dsl.representations.evaluation import trace_form
from algebra_dsl.theory import Letters

CLEAR = 1e-7
"""A relative size from which a number is not taken for the rounding of a zero."""
MOST_SPANNED = 48
"""The size up to which the span of matrices is computed."""


def word_values(words: Sequence[Letters], generators: Any, start: np.ndarray) -> np.ndarray:
    """`M(word) @ start`, for words that each come after all of their ends."""
    values: dict[Letters, np.ndarray] = {}
    for word in words:
        values[word] = generators[word[0] - 1] @ values[word[1:]] if word else start
    return np.array(list(values.values()))


def row_basis(rows: np.ndarray, largest: float | None = None) -> np.ndarray:
    """Orthonormal rows that span these, without directions that are small beside the `largest`."""
    _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[sizes > CLEAR * (sizes.max(initial=0) if largest is None else largest)]


def generated_span(generators: np.ndarray) -> np.ndarray:
    """An orthonormal basis `[dimension, size, size]` of the sums of words."""
    size, sizes = generators.shape[-1], np.linalg.norm(generators, axis=(1, 2))
    kept = sizes > CLEAR * max(1.0, sizes.max())
    units = generators[kept] / sizes[kept, None, None]
    basis = new = np.eye(size, dtype=generators.dtype).reshape(1, -1) / size**0.5
    while len(new) and len(units) and len(basis) < size * size:
        products = (units[:, None] @ new.reshape(-1, size, size)).reshape(-1, size * size)
        for _ in range(2):
            products = products - products @ basis.conj().T @ basis
        new = row_basis(products, 10 / size)
        basis = np.concatenate([basis, new])
    return basis.reshape(-1, size, size)


def is_irreducible(span: np.ndarray) -> bool:
    """Whether real matrices with this `generated_span` keep no real subspace."""
    size = span.shape[-1]
    if len(span) == size * size:
        return True
    # Otherwise the span is all matrices over C or H, whose trace forms have no positive signature.
    form = np.linalg.eigvalsh(trace_form(span))
    if np.abs(form).min() < CLEAR or np.sign(form).sum() > 0:
        return False
    # An invariant subspace would hold an eigenvector of any element.
    vectors = np.linalg.eig(np.tensordot(np.random.default_rng(0).normal(size=len(span)), span, 1))[
        1
    ]
    orbits = (span @ vector for vector in vectors.T)
    return all(len(row_basis(np.concatenate([x.real, x.imag]))) == size for x in orbits)


def complex_half(generators: np.ndarray) -> np.ndarray:
    """An irreducible complex representation within an irreducible real one."""
    span = generated_span(generators)
    element = np.tensordot(np.random.default_rng(0).normal(size=len(span)), span, 1)
    basis = row_basis(span @ np.linalg.eig(element)[1][:, 0]).T
    return basis.conj().T @ generators @ basis
