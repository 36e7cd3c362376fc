"""Plain references for spaces: dense matrices, and the maps that a null space finds."""

import numpy as np
from scipy.linalg import expm, null_space

from algebra_dsl.representations.spaces.reading import named_spaces, read_space


def generators_of(theory, text, **given):
    """Dense matrices `[generators, size, size]`, and how many belong to a Lie algebra."""
    names = named_spaces(theory, given)
    return read_space(text, names).matrices(names.count, names.continuous), names.continuous


def elements_of(theory, text, **given):
    """A group element for each generator."""
    matrices, continuous = generators_of(theory, text, **given)
    return [expm(0.7 * each) if at < continuous else each for at, each in enumerate(matrices)]


def null_space_dimension(sources, targets):
    rows, columns = targets.shape[-1], sources.shape[-1]
    solutions = np.eye(rows * columns)
    for source, target in zip(sources, targets, strict=True):
        maps = solutions.reshape(-1, rows, columns)
        errors = (maps @ source - target @ maps).reshape(len(maps), rows * columns)
        if np.abs(errors).max(initial=0) > 1e-9:
            solutions = null_space(errors.T, 1e-9).T @ solutions
    return len(solutions)
