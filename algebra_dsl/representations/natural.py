"""The permutations or matrices that a theory is given by, or acts by, in floats."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from algebra_dsl.concrete.lie import real_matrices
from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_PARAMETERS
from algebra_dsl.representations.spaces.space import Atom
from algebra_dsl.theory import Theory
from algebra_dsl.theory.realisations import Factors, Matrices, Permutations


def natural_matrices(theory: Theory) -> Atom | None:
    """None if the theory does not act on real coordinates, as for matrices mod n.

    A direct product with a factor that is given by what it does has its factors' side by side.
    """
    match theory.given_by or theory.acts_by:
        case Permutations(degree, images):
            if max(len(images), 1) * degree**2 > MAX_PARAMETERS:
                message = f"the matrices of {theory.name} have over {MAX_PARAMETERS:,} entries"
                raise AlgebraError(message, theory.span)
            return Atom("vector", np.array(images, dtype=np.int64).reshape(-1, degree))
        case Matrices(size, generators, None, discrete):
            flows = len(generators) if theory.kind == "lie" else 0
            return Atom("vector", real_matrices([*generators, *discrete], size), flows)
        case Factors(theories, True):
            parts = [part for factor in theories if (part := natural_matrices(factor))]
            return side_by_side(parts) if len(parts) == len(theories) else None
    return None


def side_by_side(parts: Sequence[Atom]) -> Atom:
    """The direct product: the flows of all the parts, and then all their elements."""
    ends = np.cumsum([0, *(part.size for part in parts)])

    def placed(stacks: list[np.ndarray], rest: float) -> np.ndarray:
        whole = [np.tile(rest * np.eye(ends[-1]), (len(stack), 1, 1)) for stack in stacks]
        for target, stack, first, end in zip(whole, stacks, ends, ends[1:], strict=False):
            target[:, first:end, first:end] = stack
        return np.concatenate(whole)

    flows, elements = placed([x.flows for x in parts], 0), placed([x.elements for x in parts], 1)
    return Atom.of("vector", np.concatenate([flows, elements]), len(flows))
