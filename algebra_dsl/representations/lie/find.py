"""Linearly independent matrices that satisfy the brackets of a Lie algebra."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from scipy.linalg import null_space

from algebra_dsl.budget import Budget, Meter, OutOfBudget
from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.evaluation import trace_form
from algebra_dsl.representations.facts import DEFAULT_BUDGET
from algebra_dsl.representations.lie.irreducible import find_irreducible
from algebra_dsl.representations.lie.points import (
    are_independent,
    is_nilpotent,
    nilpotency,
    span_dimension,
)
from algebra_dsl.representations.lie.result import LieRepresentation
from algebra_dsl.representations.lie.search import MAX_LIE_GENERATORS, constants_of, search_brackets
from algebra_dsl.representations.natural import natural_matrices, side_by_side
from algebra_dsl.representations.result import ImpossibleRepresentation, NoRepresentation
from algebra_dsl.representations.spaces.space import Atom
from algebra_dsl.theory import Theory
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.realisations import Factors

MAX_LIE_SIZE = 128
_SIZES_TRIED = 4
_IRREDUCIBLE = "an irreducible representation"


def represent_lie(
    theory: Theory,
    dim: int | None = None,
    seed: int = 0,
    compact: bool | None = None,
    budget: Budget = DEFAULT_BUDGET,
) -> LieRepresentation:
    """Irreducible matrices of size `dim`, else the natural ones, the adjoint, or solved ones.

    Brackets cannot tell rotations that commute from translations, so `compact` chooses. By
    default a lone generator rotates and several translate.
    """
    constants = constants_of(theory)
    if dim is not None and not 1 <= dim <= MAX_LIE_SIZE:
        raise AlgebraError(f"the size of a Lie algebra's matrices is from 1 to {MAX_LIE_SIZE}")
    if compact is not None and (theory.given_by or constants.any()):
        raise AlgebraError(
            f"`compact` does not apply to {theory.name}, which is given by matrices"
            if theory.given_by
            else f"`compact` is for generators that all commute, and those of {theory.name} do not",
            hint=f"Leave it out: the {'matrices' if theory.given_by else 'brackets'} decide.",
        )
    natural, meter = _natural(theory, seed, budget), Meter(budget)
    if dim is not None and not _has_size(natural, constants, dim):
        with suppress(OutOfBudget):
            if atom := find_irreducible(constants, dim, natural, meter):
                return LieRepresentation.of(theory, atom.flows, _IRREDUCIBLE, dim, atom.elements)
    if natural:
        size = natural.size
        if dim is None or size <= dim:
            method = "the matrices that define it"
            return LieRepresentation.of(theory, natural.flows, method, dim, natural.elements)
        require_room(theory, constants, dim)
        if len(natural.elements) or len(constants) > MAX_LIE_GENERATORS:
            raise NoRepresentation(
                f"{theory.name} is given by matrices of size {size}, and no smaller are sought",
                hint=f"Use a size of at least {size}, or leave it open.",
            )
    if constants.any():
        matrices, method = _noncommuting(theory, constants, dim, seed, meter)
    else:
        matrices, method = _commuting(theory, dim, compact)
    found = LieRepresentation.of(theory, matrices, method, dim)
    if not found.residual <= EXACT_RESIDUAL:
        raise NoRepresentation(
            f"found no matrices for {theory.name}: rounding leaves a residual of "
            f"{found.residual:.0e}",
            hint="Rescale the generators, so that the coefficients are alike in size.",
        )
    return found


def _natural(theory: Theory, seed: int, budget: Budget) -> Atom | None:
    """A product acts on its factors' spaces side by side."""
    if not isinstance(theory.given_by, Factors):
        return natural_matrices(theory) if theory.given_by else None
    from algebra_dsl.representations.find import find_representation  # It imports this module.

    parts = []
    for factor in theory.given_by.theories:
        found = find_representation(factor, None, seed, budget)
        if isinstance(found, LieRepresentation):
            moves = np.concatenate([found.matrices, found.discrete])
            parts.append(Atom("vector", moves, len(found.matrices)))
        else:
            parts.append(Atom("vector", found.matrices))
    return side_by_side(parts)


def _has_size(natural: Atom | None, constants: np.ndarray, dim: int) -> bool:
    """Whether `dim` is the size of the natural matrices, or without them of a faithful adjoint."""
    return natural.size == dim if natural else len(constants) == dim == span_dimension(constants)


def require_room(theory: Theory, constants: np.ndarray, dim: int) -> None:
    """Refuse a size at which no independent matrices can exist, and say why."""
    if obstacle := _obstacle(constants, dim):
        least = _least_size(constants)
        raise ImpossibleRepresentation(
            f"{theory.name} has no independent matrices of size {dim}: {obstacle}",
            hint=f"Use a size of at least {least}.",
        )


def _obstacle(constants: np.ndarray, dim: int) -> str | None:
    count = len(constants)
    if count > dim * dim:
        return f"it has {count} generators, and such matrices span only {dim * dim} dimensions"
    if not constants.any():
        most = dim * dim // 4 + 1
        return f"at most {most} of them commute (Schur's bound)" if count > most else None
    constants = constants / np.abs(constants).max()
    if span_dimension(constants.reshape(-1, count)) >= dim * dim:
        return f"brackets have trace zero, so they span under {dim * dim} dimensions"
    steps = nilpotency(constants.transpose(0, 2, 1))
    if steps is not None and steps >= dim and _is_nilpotent_algebra(constants):
        return f"it is nilpotent, and a bracket of {steps} such matrices would then be zero"
    killing = trace_form(constants)
    if dim == 2 and (np.linalg.eigvalsh(killing) < -1e-9 * np.abs(killing).max()).sum() > 1:
        return "it has several independent rotations, and the plane has only one"
    return None


def _is_nilpotent_algebra(constants: np.ndarray) -> bool:
    """By Engel's theorem, the algebra is if the adjoint of every element is."""
    weights = np.random.default_rng(0).normal(size=len(constants))
    return is_nilpotent(np.tensordot(weights, constants, 1))


def _least_size(constants: np.ndarray) -> int:
    return next(dim for dim in range(1, MAX_LIE_SIZE) if _obstacle(constants, dim) is None)


def _commuting(theory: Theory, dim: int | None, compact: bool | None) -> tuple[np.ndarray, str]:
    count = len(theory.generators)
    needed = 2 * count if compact else count + 1
    if dim is not None and dim < needed:
        require_room(theory, np.zeros((count, count, count)), dim)
        if compact is not None:
            raise ImpossibleRepresentation(
                f"{count} independent {'rotations' if compact else 'translations'} do not fit in "
                f"matrices of size {dim}",
                hint=f"Use a size of at least {needed}.",
            )
        return _commuting_block(count, dim), "a block of commuting matrices"
    each = np.arange(count)
    matrices = np.zeros((count, needed, needed))
    if compact or (compact is None and count == 1):
        matrices[each, 2 * each + 1, 2 * each], matrices[each, 2 * each, 2 * each + 1] = 1, -1
        return matrices, "rotations, one plane for each generator"
    matrices[each, each, count] = 1
    return matrices, "translations in homogeneous coordinates"


def _commuting_block(count: int, dim: int) -> np.ndarray:
    """Matrix units of an off-diagonal block, and then the identity: the most that can commute."""
    one = np.eye(dim)
    units = [np.outer(row, column) for row in one[: dim // 2] for column in one[dim // 2 :]]
    return np.array([*units[:count], one][:count])


def _noncommuting(
    theory: Theory, constants: np.ndarray, dim: int | None, seed: int, meter: Meter
) -> tuple[np.ndarray, str]:
    known = _constructed(constants)
    if known is not None and (dim is None or known[0].shape[-1] <= dim):
        return known
    least = _least_size(constants)
    if dim is None:
        sizes = list(range(least, least + _SIZES_TRIED))
    else:
        require_room(theory, constants, dim)
        # Smaller matrices are found faster, and zeros pad them.
        sizes = sorted({*range(least, min(dim, least + _SIZES_TRIED)), dim})
    with suppress(OutOfBudget):
        for size in range((dim or 0) - 1, least - 1, -1):
            if smaller := find_irreducible(constants, size, None, meter):
                return smaller.flows, _IRREDUCIBLE
        for size in sizes:
            if (found := search_brackets(constants, size, seed, meter)) is not None:
                return found, "solved numerically from the brackets"
    if dim is None and (affine := _two_step(constants)) is not None:
        return affine, "the action of the group on its own coordinates"
    raise NoRepresentation(
        f"found no independent matrices of size up to {sizes[-1]} that satisfy the brackets of "
        f"{theory.name}; there may be none",
        hint=f"Size {known[0].shape[-1]} works." if known else "Try another size, seed or budget.",
    )


def _constructed(constants: np.ndarray) -> tuple[np.ndarray, str] | None:
    """The adjoint, beside translations that show its kernel if that holds no bracket."""
    count = len(constants)
    adjoint = constants.transpose(0, 2, 1)
    if are_independent(adjoint):
        return adjoint, "the adjoint representation"
    characters = null_space(constants.reshape(-1, count))
    size = count + characters.shape[1] + 1
    matrices = np.zeros((count, size, size))
    matrices[:, :count, :count], matrices[:, count:-1, -1] = adjoint, characters
    if not are_independent(matrices) or size > MAX_LIE_SIZE:
        return None
    return matrices, "the adjoint representation beside translations for the centre"


def _two_step(constants: np.ndarray) -> np.ndarray | None:
    """y -> x + [x, y] / 2 is a faithful affine action when every double bracket is zero."""
    adjoint = constants.transpose(0, 2, 1)
    if nilpotency(adjoint) != 2:
        return None
    count = len(constants)
    matrices = np.zeros((count, count + 1, count + 1))
    matrices[:, :count, :count], matrices[:, :count, count] = adjoint / 2, np.eye(count)
    return matrices
