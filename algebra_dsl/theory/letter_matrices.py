"""The matrix of each letter, from those of the generators, as an array or as a tensor."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)


def letter_matrices(
    generators: Array, invertible: bool, library: Any = np, inverse: Any = np.linalg.inv
) -> Array:
    """Indexed by Tietze letter: row 0 is the identity and, if `invertible`, row -k inverts row k.

    `generators` is `[count, ..., dim, dim]`. For tensors, pass torch as `library` and its inverse.
    """
    identity = library.eye(generators.shape[-1], dtype=generators.dtype, device=generators.device)
    rows = [library.broadcast_to(identity, (1, *generators.shape[1:])), generators]
    if invertible:
        rows.append(library.flip(inverse(generators), (0,)))
    return library.concatenate(rows)
