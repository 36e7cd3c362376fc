"""The irreducible representations of a ring of finite dimension, from its own multiplication.

The ring acts on itself from the left. Multiplying by an element from the right commutes with that,
so each eigenspace of a random element is a representation. Without a radical, it is irreducible.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgWarning, lu_factor, lu_solve, matrix_balance
from scipy.sparse import csr_array

from algebra_dsl.representations.evaluation import in_basis, realified
from algebra_dsl.representations.result import TYPES, PieceType
from algebra_dsl.representations.rings.spans import CLEAR, row_basis, word_values
from algebra_dsl.theory import Letters

_INVARIANT = 1e-5
_TRIES = 2
_RANKS_TRIED = 3


@dataclass(frozen=True)
class Irreducible:
    matrices: np.ndarray
    """Real, `[generators, size, size]`."""
    type: PieceType

    @property
    def size(self) -> int:
        return self.matrices.shape[-1]

    @property
    def span(self) -> int:
        """The dimension of the sums of its words."""
        return next(self.size**2 // k for k, name in TYPES.items() if name == self.type)


def irreducible_pieces(
    words: Sequence[Letters], regular: np.ndarray, rng: np.random.Generator
) -> list[Irreducible] | None:
    """One of each kind, to a few digits. None if rounding hides them.

    Their spans add up to the ring's dimension just if it is semisimple.
    """
    scales = matrix_balance(np.abs(regular).sum(0), permute=False, separate=True)[1][0]
    left = [csr_array(each * scales / scales[:, None]) for each in regular]
    sizes = np.linalg.norm(word_values(words, left, rng.normal(size=len(words))), axis=1)
    for rows in _quotients(words, left, scales):
        for _ in range(_TRIES):
            weights = rng.normal(size=len(words)) / sizes
            right = word_values(words, left, weights / scales).T * scales
            acting = left if rows is None else [rows @ (each @ rows.T) for each in left]
            right = right if rows is None else rows @ right @ rows.T
            if pieces := _split(words, acting, right, weights, rng):
                return sorted(pieces, key=lambda piece: -piece.size)
    return None


def _quotients(
    words: Sequence[Letters], left: Sequence[csr_array], scales: np.ndarray
) -> Iterator[np.ndarray | None]:
    """The ring itself; then rows whose kernel may be its radical, on which all traces vanish."""
    yield None
    traces = np.zeros(len(words))
    for place, word in enumerate(words):
        row = np.eye(1, len(words), place)[0]
        for letter in word:
            row = row @ left[letter - 1]
        traces += row * scales[place] / scales[0]
    # Row u holds the trace of multiplying by `u v` from the right, for each word v.
    form = word_values([word[::-1] for word in words], [each.T for each in left], traces)
    lengths = np.linalg.norm(form, axis=1, keepdims=True)
    bounds = word_values(
        [word[::-1] for word in words], [abs(each.T) for each in left], np.abs(traces)
    )
    is_real = lengths[:, 0] > 1e-11 * np.linalg.norm(bounds, axis=1)
    _, sizes, rows = np.linalg.svd(form[is_real] / lengths[is_real], full_matrices=False)
    sizes = np.append(sizes, 0).clip(1e-15 * sizes[0])
    for rank in np.argsort(sizes[1:] / sizes[:-1])[:_RANKS_TRIED] + 1:
        if rank < len(words) and sizes[rank] < 1e-9 * sizes[0]:
            yield rows[:rank]


def _split(
    words: Sequence[Letters],
    left: Sequence[np.ndarray],
    right: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> list[Irreducible] | None:
    """`right` multiplies by the element that has these `weights` on the words."""
    values, vectors = np.linalg.eig(right)
    near = 1e-6 * max(np.abs(values).max(), 1e-300)
    is_open, pieces = np.ones(len(values), dtype=bool), []
    while is_open.any():
        at = int(np.where(is_open, np.abs(values), -1).argmax())
        alike = np.abs(values - values[at]) <= near
        value = values[alike].mean()
        basis = (
            vectors[:, [at]]
            if alike.sum() == 1
            else _eigenspace(right, value, alike.sum(), near, rng)
        )
        images = np.array([each @ basis for each in left])
        matrices = basis.conj().T @ images
        if not np.abs(images - basis @ matrices).max() <= _INVARIANT * max(np.abs(images).max(), 1):
            return None
        products = word_values(words, matrices, np.eye(basis.shape[1], dtype=complex))
        own, directions = np.linalg.eig(np.tensordot(weights, products, 1))
        covered = np.abs(values[:, None] - np.concatenate([own, own.conj()])).min(1) <= 10 * near
        piece = _real_piece(matrices, products, own, directions, 10 * near)
        if piece is None or (covered & is_open).sum() != piece.span or not covered[at]:
            return None
        pieces.append(piece)
        is_open &= ~covered
    return pieces


def _eigenspace(
    matrix: np.ndarray, value: complex, size: int, near: float, rng: np.random.Generator
) -> np.ndarray:
    """By inverse iteration, since the eigenvectors of a repeated value may be nearly parallel."""
    with warnings.catch_warnings(action="ignore", category=LinAlgWarning):
        factors = lu_factor(matrix - (value + 1e-4 * near) * np.eye(len(matrix)))
    basis = rng.normal(size=(len(matrix), size))
    for _ in range(2):
        basis = np.linalg.qr(lu_solve(factors, basis, check_finite=False))[0]
    return basis


def _real_piece(
    matrices: np.ndarray, products: np.ndarray, values: np.ndarray, vectors: np.ndarray, near: float
) -> Irreducible | None:
    """The real form of complex `matrices`, or None if they are reducible.

    `products` are their words, of which some sum has these eigenvalues and eigenvectors.
    """
    size = len(values)
    sizes = np.linalg.norm(products, axis=(1, 2))
    kept = sizes > CLEAR
    units = products[kept] / sizes[kept, None, None]
    is_simple = np.sort(np.abs(values[:, None] - values).ravel())[size : size + 1] > near
    if not is_simple.all() or any(len(row_basis(units @ each)) < size for each in vectors.T):
        return None
    doubled = realified(matrices)
    gaps = np.abs(values - values[0].conj())
    if gaps.min() > near:
        return Irreducible(doubled, "complex")
    # The antilinear map x -> swap @ conj(x) commutes with every matrix.
    orbits = [units @ vectors[:, at] for at in (0, gaps.argmin())]
    swap = np.linalg.lstsq(orbits[0].conj(), orbits[1], rcond=None)[0].T
    square = np.trace(swap @ swap.conj()).real / size
    if square < 0:
        return Irreducible(doubled, "quaternionic")
    swap, identity = swap / square**0.5, np.eye(size)
    fixed = np.concatenate([identity + swap, 1j * (identity - swap)], axis=1)
    halves = np.linalg.svd(np.concatenate([fixed.real, fixed.imag]))[0][:, :size]
    basis = halves[:size] + 1j * halves[size:]
    return Irreducible(in_basis(matrices, basis).real, "real")
