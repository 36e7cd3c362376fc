"""Independent real matrices of a given size that keep no subspace, where a Lie algebra has them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.linalg import null_space, orth

from algebra_dsl.budget import Meter
from algebra_dsl.representations.evaluation import (
    Floats,
    block_sum,
    nearest_orthogonal,
    realified,
    trace_form,
)
from algebra_dsl.representations.exactness import bracket_residual
from algebra_dsl.representations.lie.harmonics import harmonic_matrices, turns_space
from algebra_dsl.representations.lie.points import TOLERANCE, span_dimension
from algebra_dsl.representations.lie.weights import RootSystem
from algebra_dsl.representations.spaces.space import Atom
from algebra_dsl.representations.splitting import Part, split_orthogonally
from algebra_dsl.theory.laws import EXACT_RESIDUAL


def find_irreducible(
    constants: Floats, dim: int, natural: Atom | None, meter: Meter
) -> Atom | None:
    """With the `natural` matrices of a group, only a representation of that group counts.

    So SO(3) gets no spinors, though its brackets do.
    """
    count = len(constants)
    vector = natural or Atom("vector", constants.transpose(0, 2, 1), count)
    if count == 3 and dim % 2 and dim > 1 and turns_space(vector):
        return Atom("harmonics", harmonic_matrices(vector, dim // 2), count)
    for flows in _candidates(constants, dim, natural, meter):
        sizes = np.abs(flows).max((1, 2), keepdims=True)
        is_faithful = (
            sizes.min() > TOLERANCE * sizes.max() and span_dimension(flows / sizes) == count
        )
        if is_faithful and bracket_residual(flows, constants) <= EXACT_RESIDUAL:
            elements = _mirrors(flows, natural) if natural else flows[:0]
            if elements is not None:
                return Atom("irreducible", np.concatenate([flows, elements]), count)
    return None


def _candidates(
    constants: Floats, dim: int, natural: Atom | None, meter: Meter
) -> Iterator[Floats]:
    """Those of a semisimple algebra, beside at most one central generator, which scales."""
    if not constants.any():
        return
    count = len(constants)
    derived = orth(constants.reshape(-1, count).T, TOLERANCE).T
    centre = null_space(orth(constants.reshape(count, -1), TOLERANCE).T).T
    basis = np.vstack([derived, centre]) if len(centre) else np.eye(count)
    if len(centre) > 1 or len(derived) + len(centre) != count:
        return
    if span_dimension(basis) < count or (
        natural and _rotates(np.tensordot(centre, natural.flows, 1))
    ):
        return
    part, inverse = basis[: len(derived)], np.linalg.inv(basis)
    brackets = np.einsum("ai,bj,ijk->abk", part, part, constants, optimize=True)
    semisimple = brackets @ inverse[:, : len(derived)]
    if np.linalg.matrix_rank(trace_form(semisimple)) < len(derived):
        return
    scale = np.abs(semisimple).max()
    if (roots := RootSystem.of(semisimple / scale)) is None:
        return
    classes = natural and roots.lattice_classes(np.tensordot(part / scale, natural.flows, 1))
    # A complex representation either has a real form, or is irreducible at twice its size.
    for size in [dim] if dim % 2 else [dim, dim // 2]:
        for highest in roots.highest_weights(size, meter):
            if highest.any() and (not classes or roots.root_class(highest) in classes):
                matrices = scale * _real_piece(roots.matrices(highest))
                if matrices.shape[-1] == dim:
                    yield np.tensordot(inverse, [*matrices, *[np.eye(dim)] * len(centre)], 1)


def _rotates(flows: Floats) -> bool:
    values = np.linalg.eigvals(flows)
    return bool(np.abs(values.imag).max(initial=0) > TOLERANCE * np.abs(values).max(initial=0))


def _real_piece(matrices: np.ndarray) -> Floats:
    whole = realified(matrices)
    basis = _parts(whole)[0].basis[:, 0]
    return basis.T @ whole @ basis


def _parts(matrices: Floats) -> list[Part]:
    return split_orthogonally(matrices / np.abs(matrices).max())


def _mirrors(flows: Floats, natural: Atom) -> Floats | None:
    """The matrices of the discrete generators, if there is none or just one mirror.

    A mirror lies outside the connected group, so any matrix whose square is 1 and which conjugates
    the flows as the mirror does can stand for it.
    """
    if not len(natural.elements):
        return flows[:0]
    mirror, *others = natural.elements
    if others or np.linalg.det(mirror) > 0 or not _is_involution(mirror):
        return None
    rows = natural.flows.reshape(len(flows), -1)
    conjugated = (mirror @ natural.flows @ mirror).reshape(rows.shape) @ np.linalg.pinv(rows)
    mirrored = np.tensordot(conjugated, flows, 1)
    copies = _parts(block_sum([flows, mirrored]))[0].basis
    shares = np.random.default_rng(0).normal(size=copies.shape[1])
    before, after = np.split(np.tensordot(copies, shares, (1, 0)), 2)
    matrix = nearest_orthogonal(after @ before.T)
    error = np.abs(matrix @ flows - mirrored @ matrix).max() / np.abs(flows).max()
    if error > EXACT_RESIDUAL or not _is_involution(matrix):
        return None
    return np.copysign(1, np.trace(matrix)) * matrix[None]


def _is_involution(matrix: Floats) -> bool:
    return np.allclose(matrix @ matrix, np.eye(len(matrix)), rtol=0, atol=EXACT_RESIDUAL)
