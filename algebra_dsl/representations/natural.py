"""A theory's own permutations or matrices, as float64 arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from algebra_dsl.concrete.lie import real_matrices
from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_PARAMETERS
from algebra_dsl.theory import Theory
from algebra_dsl.theory.realisations import Factors, Matrices, Permutations


@dataclass(frozen=True, eq=False)
class NaturalMatrices:
    generators: np.ndarray
    """`[generators, dim, dim]`, with `u v` as M(u) @ M(v); for a Lie group, its Lie algebra's."""
    discrete: np.ndarray
    """`[m, dim, dim]`: further elements of a Lie group, such as a reflection."""
    permutations: np.ndarray | None = None
    """int64 `[generators, dim]`: row p of matrix k has its 1 in column `permutations[k, p]`."""


def natural_matrices(theory: Theory) -> NaturalMatrices | None:
    """None if the theory has no action of its own on real coordinates, as for matrices mod n.

    A direct product with a factor that is given by what it does has its factors' side by side.
    """
    match theory.given_by or theory.acts_by:
        case Permutations(degree, images):
            if max(len(images), 1) * degree**2 > MAX_PARAMETERS:
                message = f"the matrices of {theory.name} have over {MAX_PARAMETERS:,} entries"
                raise AlgebraError(message, theory.span)
            action = np.array(images, dtype=np.int64).reshape(-1, degree)
            return NaturalMatrices(np.eye(degree)[action], np.zeros((0, degree, degree)), action)
        case Matrices(size, generators, None, discrete):
            matrices = real_matrices([*generators, *discrete], size)
            return NaturalMatrices(matrices[: len(generators)], matrices[len(generators) :])
        case Factors(theories, True):
            parts = [
                part
                if (factor.kind == "lie") == (theory.kind == "lie")
                else NaturalMatrices(part.discrete, part.generators)
                for factor in theories
                if (part := natural_matrices(factor))
            ]
            return (
                side_by_side(parts, theory.kind == "lie") if len(parts) == len(theories) else None
            )
    return None


def side_by_side(parts: list[NaturalMatrices], linear: bool) -> NaturalMatrices:
    ends = np.cumsum([0, *(part.generators.shape[-1] for part in parts)])

    def placed(stacks: list[np.ndarray], rest: float) -> np.ndarray:
        whole = [np.tile(rest * np.eye(ends[-1]), (len(stack), 1, 1)) for stack in stacks]
        for target, stack, first, end in zip(whole, stacks, ends, ends[1:], strict=False):
            target[:, first:end, first:end] = stack
        return np.concatenate(whole)

    generators = placed([part.generators for part in parts], 0 if linear else 1)
    permutes = all(part.permutations is not None for part in parts)
    discrete = placed([part.discrete for part in parts], 1)
    return NaturalMatrices(generators, discrete, generators.argmax(axis=2) if permutes else None)
