"""The translations of a group: the directions in which its action is a polynomial.

A polynomial map that commutes with a unipotent element commutes with all of its real powers. So
the lattice of a crystal gives the same directions as the Lie group of rigid motions does.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

import numpy as np
from scipy.linalg import orth

from algebra_dsl.representations.evaluation import (
    Floats,
    block_sum,
    trace_form,
)
from algebra_dsl.representations.lie.points import is_nilpotent, nonzero_powers
from algebra_dsl.representations.spaces.generators import working_generators
from algebra_dsl.representations.spaces.space import Atom, Space, tensor_matrices

_WORDS, _LONGEST_WORD = 96, 6
_CRYSTAL_EXPONENT = 12
"""This power of any motion of a crystal is a translation."""
_ROUNDING = 1e-10


def find_translations(atoms: Sequence[Atom]) -> dict[Atom, Floats]:
    """For each atom that is not permuted, `[translations, size, size]`; empty if there are none."""
    atoms = [atom for atom in atoms if not atom.permuted]
    if not atoms:
        return {}
    working = working_generators(atoms)
    whole = block_sum([working.matrices[atom] for atom in atoms])
    flows, elements = np.split(whole, [working.continuous])
    candidates = np.array([*flows, *_logarithms(elements)]).reshape(-1, whole[0].size)
    span = orth(candidates.T, _ROUNDING**0.5).T.reshape(-1, *whole.shape[1:])
    if not len(span):
        return {}
    # Turns and boosts have eigenvalues, so the trace form sees them. It is blind to translations.
    sizes, directions = np.linalg.eigh(trace_form(span))
    found = np.tensordot(directions.T[abs(sizes) < _ROUNDING], span, 1)
    mixture = np.tensordot(np.random.default_rng(0).normal(size=len(found)), found, 1)
    if not len(found) or not _is_nilpotent_but_for_rounding(mixture):
        return {}
    found[abs(found) < _ROUNDING / 1000] = 0
    blocks, start = {}, 0
    for atom in atoms:
        part, units = slice(start, start + atom.size), working.units.get(atom, np.ones(atom.size))
        blocks[atom], start = found[:, part, part] * units[:, None] / units, part.stop
    return blocks


def on_rows(space: Space, translations: Mapping[Atom, Floats]) -> tuple[np.ndarray, ...]:
    """The entries of the translations' matrices on `space`, which are too sparse to be formed.

    Gives their rows, their columns, their values `[translations, entries]`, and the degree of each
    coordinate of the space as a polynomial in the length of a translation.
    """
    count = len(next(iter(translations.values())))
    rows, columns, values = [np.empty(0, int)], [np.empty(0, int)], [np.empty((count, 0))]
    degrees, shares = np.zeros(space.size, int), np.random.default_rng(0).normal(size=count)
    for atoms, places in space.terms.items():
        factors = [translations[atom] for atom in atoms if not atom.permuted]
        matrices = tensor_matrices(factors, count, count)
        fibres, (down, across) = places.reshape(-1, len(matrices[0])), np.nonzero(matrices.any(0))
        rows.append(fibres[:, down].ravel())
        columns.append(fibres[:, across].ravel())
        values.append(np.tile(matrices[:, down, across], len(fibres)))
        degrees[fibres] = sum(
            power.any(1) for power in nonzero_powers(np.tensordot(shares, matrices, 1))
        )
    return np.concatenate(rows), np.concatenate(columns), np.hstack(values), degrees


def _logarithms(elements: Floats) -> Iterator[Floats]:
    """Those of the unipotent elements among powers of random words, each of size 1."""
    rng, size = np.random.default_rng(0), elements.shape[-1]
    for length in rng.integers(1, _LONGEST_WORD + 1, _WORDS if len(elements) else 0):
        word = reduce(np.matmul, elements[rng.integers(len(elements), size=length)])
        with np.errstate(all="ignore"):
            step = np.linalg.matrix_power(word, _CRYSTAL_EXPONENT) - np.eye(size)
        if _ROUNDING**0.5 < abs(step).max() < 1 / _ROUNDING and _is_nilpotent_but_for_rounding(
            step
        ):
            log = sum(-((-1) ** k) * power / k for k, power in enumerate(nonzero_powers(step), 1))
            yield log / np.linalg.norm(log)


def _is_nilpotent_but_for_rounding(matrix: Floats) -> bool:
    scaled = matrix / abs(matrix).max()
    return is_nilpotent(scaled * (abs(scaled) > _ROUNDING / 1000))
