"""Read the matrices or permutations that a user gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.limits import MAX_MATRIX_SIZE
from algebra_dsl.representations.evaluation import (
    Floats,
)
from algebra_dsl.theory import Theory


def read_generators(theory: Theory, matrices: Any) -> Floats:
    """`[generators, dim, dim]`. A list of whole numbers is a permutation, by its images."""
    names = theory.generators
    if isinstance(matrices, Mapping):
        for name in matrices:
            if name not in names and not (name == "discrete" and theory.discrete_count):
                message = f"`{name}` is not a generator of {theory.name}"
                raise AlgebraError(message, hint=suggest(str(name), names))
        if missing := [f"`{name}`" for name in names if name not in matrices]:
            raise AlgebraError(f"no matrix is given for {listing(missing)}")
        matrices = [matrices[name] for name in names]
    listed = _plain(matrices)
    if not isinstance(listed, list | tuple | np.ndarray) or len(listed) != len(names):
        raise AlgebraError(f"expected a matrix for each of {listing(f'`{n}`' for n in names)}")
    read = [
        read_matrix(name, matrix, permutations=theory.kind != "lie")
        for name, matrix in zip(names, listed, strict=True)
    ]
    for name, matrix in zip(names, read, strict=True):
        if len(matrix) != len(read[0]):
            raise AlgebraError(
                f"`{name}` has size {len(matrix)}, but `{names[0]}` has size {len(read[0])}",
                hint="All generators need the same size. A permutation lists its fixed points too.",
            )
    return np.array(read)


def read_matrix(name: str, value: Any, permutations: bool = True) -> Floats:
    try:
        array = np.asarray(_plain(value))
    except ValueError:
        raise AlgebraError(f"the rows of `{name}` differ in length") from None
    if array.dtype.kind == "c":
        hint = "Write each entry a + bi as the block [[a, -b], [b, a]]."
        raise AlgebraError(f"`{name}` has complex entries, and matrices here are real", hint=hint)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise AlgebraError(f"the entries of `{name}` must be finite numbers")
    if (
        not array.size
        or array.shape not in (array.shape[:1], array.shape[:1] * 2)
        or array.ndim < 2 - permutations
    ):
        raise AlgebraError(f"`{name}` must be a square matrix, not of shape {list(array.shape)}")
    if len(array) > MAX_MATRIX_SIZE:
        raise AlgebraError(f"`{name}` is past the limit of {MAX_MATRIX_SIZE:,} rows")
    return array.astype(np.float64) if array.ndim == 2 else _map_matrix(name, array)


def _map_matrix(name: str, images: np.ndarray) -> Floats:
    first = 0 if images.min() == 0 else 1
    if (images % 1).any() or images.min() < 0 or images.max() >= len(images) + first:
        raise AlgebraError(
            f"`{name}` is neither a matrix nor a permutation",
            hint=f"A permutation lists the images of the points 1 to {len(images)}, as [2, 3, 1].",
        )
    return np.eye(len(images))[images.astype(np.int64) - first]


def _plain(value: Any) -> Any:
    """A torch tensor as an array, without importing torch."""
    return np.array(value.tolist()) if hasattr(value, "detach") else value
