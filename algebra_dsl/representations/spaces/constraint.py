"""The constraint that an equivariant map T obeys, T M = N T: solve it, and verify a solution."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh

from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.evaluation import Floats

TOLERANCE = 1e-9
"""The relative error within which a map counts as equivariant."""
MOST_UNKNOWNS = 2_500

_NEARLY_NULL = 1e-8


def solve_constraint(source: Floats, target: Floats) -> Floats:
    """An orthonormal basis `[maps, target size, source size]` of the equivariant maps."""
    rows, columns = target.shape[-1], source.shape[-1]
    if rows * columns > MOST_UNKNOWNS:
        raise AlgebraError(
            f"the maps between parts of {columns} and {rows} dimensions are past the limit",
            hint="These spaces do not split into irreducible pieces, so their maps are solved for, "
            f"and a map has at most {MOST_UNKNOWNS:,} entries. Use smaller tensor products.",
        )
    scales = np.maximum(_lengths(source) + _lengths(target), 1.0)[:, None, None]
    source, target = source / scales, target / scales
    crossed = np.einsum("gij,gkl->ikjl", target, source).reshape(rows * columns, -1)
    normal = np.kron((target.mT @ target).sum(0), np.eye(columns)) - crossed - crossed.T
    normal += np.kron(np.eye(rows), (source @ source.mT).sum(0))
    candidates = eigh(normal, subset_by_value=(-1, _NEARLY_NULL))[1].T.reshape(-1, rows, columns)
    if not len(candidates):
        return candidates
    # The normal equations square the errors, so the constraint itself has the last word.
    errors = candidates[:, None] @ source - target @ candidates[:, None]
    mixtures, sizes, _ = np.linalg.svd(errors.reshape(len(candidates), -1), full_matrices=False)
    return np.tensordot(mixtures.T[sizes < TOLERANCE / 10], candidates, 1)


def require_equivariant(maps: Floats, source: Floats, targets: Sequence[Floats]) -> None:
    """Raise unless the rows of `maps` take `source` to the block sum of `targets`.

    This is what `exact` rests on: every basis and map that a layer uses passes through here,
    however it was found. The error is relative to the sizes of the map and of each generator.
    """
    ends = np.cumsum([target.shape[-1] for target in targets])
    pairs = zip(targets, np.split(maps, ends[:-1]), strict=True)
    expected = np.concatenate([target @ rows for target, rows in pairs], axis=1)
    errors = _lengths(maps @ source - expected)
    allowed = TOLERANCE * np.linalg.norm(maps) * np.maximum(np.abs(source).max((1, 2)), 1.0)
    if not (errors <= allowed).all():
        raise AlgebraError(
            "rounding keeps the maps of these spaces from being equivariant",
            hint="Give the matrices in float64, and in a basis in which they are well conditioned.",
        )


def _lengths(matrices: Floats) -> Floats:
    return np.linalg.norm(matrices, axis=(1, 2))
