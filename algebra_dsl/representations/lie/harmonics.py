"""How rotations and mirrors of space move the real spherical harmonics, in e3nn's basis.

The harmonics of degree l are listed by their order, from -l to l: the sines, then the cosines. The
polar axis is y and the azimuth runs from z towards x, so those of degree 1 are (x, y, z).
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from algebra_dsl.representations.evaluation import Floats
from algebra_dsl.representations.lie.points import find_geometry
from algebra_dsl.representations.spaces.space import Atom
from algebra_dsl.theory.laws import EXACT_RESIDUAL

_ROUNDING = 1e-13


def turns_space(vector: Atom) -> bool:
    """Whether the group acts on `vector` as SO(3) or O(3) does, in any basis."""
    if vector.size != 3 or not vector.flows.any():
        return False
    geometry = find_geometry(_of_unit_size(vector.flows))
    if not geometry.rotates or geometry.dimension != 3:
        return False
    elements = _in_orthonormal_basis(vector)[vector.continuous :]
    return np.allclose(elements @ elements.mT, np.eye(3), rtol=0, atol=EXACT_RESIDUAL)


def harmonic_matrices(vector: Atom, degree: int) -> Floats:
    """The generators on the harmonic polynomials of a `vector` that `turns_space`."""
    if degree == 1:
        return vector.matrices()
    skew, elements = np.split(_in_orthonormal_basis(vector), [vector.continuous])
    about_axes = _generators(degree)
    matrices = list(np.tensordot(skew[:, [2, 0, 1], [1, 2, 0]], about_axes, 1))
    for element in elements:
        sign = np.sign(np.linalg.det(element))
        axis = Rotation.from_matrix(sign * element).as_rotvec()
        matrix = sign**degree * expm(np.tensordot(axis, about_axes, 1))
        # A mirror in a coordinate plane only changes signs, and should do so exactly.
        is_whole = np.abs(matrix - matrix.round()) < _ROUNDING
        matrices.append(np.where(is_whole, matrix.round(), matrix))
    return np.array(matrices) + 0.0


def _generators(degree: int) -> Floats:
    """The turns about x, y and z, from the ladder of the complex harmonics."""
    orders = np.arange(-degree, degree + 1)
    # Without the Condon-Shortley phase, the steps up from the orders 0 and above are negative.
    steps = np.sqrt((degree - orders[:-1]) * (degree + orders[1:]))
    raising = np.diag(np.where(orders[:-1] < 0, steps, -steps), -1)
    momenta = np.array([(raising - raising.T) / 2j, np.diag(orders), (raising + raising.T) / 2])
    # Column m holds the real harmonic of order m, as a sum of the complex ones of m and -m.
    same = np.select([orders > 0, orders < 0], [1, 1j], 0.5**0.5)
    real = (np.diag(same) + np.diag(same.conj())[::-1]) * 0.5**0.5
    generators = (-1j * real.conj().T @ momenta @ real).real
    return np.where(np.abs(generators) < _ROUNDING, 0, generators)


def _in_orthonormal_basis(vector: Atom) -> Floats:
    matrices = vector.matrices()
    if np.array_equal(vector.flows, -vector.flows.mT):
        return matrices
    basis = find_geometry(_of_unit_size(vector.flows)).basis
    return basis @ matrices @ np.linalg.inv(basis)


def _of_unit_size(flows: Floats) -> Floats:
    moving = flows[flows.any((1, 2))]
    return moving / np.abs(moving).max((1, 2), keepdims=True)
