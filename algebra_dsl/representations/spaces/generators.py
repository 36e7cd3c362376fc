"""The generators that spaces are split with: few of them, and free of the user's units.

Splitting and verifying compare errors with the size of a generator. That means something only if
no part of a generator is tiny because of the unit of time, of length or of the flow's parameter.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.evaluation import Floats, block_sum
from algebra_dsl.representations.spaces.constraint import TOLERANCE
from algebra_dsl.representations.spaces.space import Atom

_MANY_FLOWS = 10
_UNEVEN_OCTAVES = 6
_ROUNDING, _SMALLEST_MOVE = 1e-13, 1e-7


@dataclass(frozen=True)
class WorkingGenerators:
    """Generators of the same group as those of some atoms. The first `continuous` are flows."""

    matrices: dict[Atom, Floats]
    units: dict[Atom, Floats]
    """Where the matrices act on rescaled coordinates, the length of each new unit."""
    continuous: int


def working_generators(atoms: Sequence[Atom]) -> WorkingGenerators:
    """Generators that move none of the atoms are left out, and flows get a largest entry of 1."""
    if not atoms:
        return WorkingGenerators({}, {}, 0)
    moving = np.flatnonzero(np.any([atom.moved_by for atom in atoms], axis=0))
    continuous = int((moving < atoms[0].continuous).sum())
    matrices, units = {atom: atom.matrices(moving) for atom in atoms}, {}
    _normalise_flows(list(matrices.values()), continuous)
    for atom in (atom for atom in atoms if not atom.permuted):
        if (found := _natural_units(matrices[atom], continuous)) is not None:
            units[atom], matrices[atom] = found, matrices[atom] * found / found[:, None]
        _require_visible(atom.name, matrices[atom][continuous:])
    _normalise_flows(list(matrices.values()), continuous)
    if continuous > _MANY_FLOWS:
        flows = block_sum([m[:continuous] for m in matrices.values() if m[:continuous].any()])
        three = np.random.default_rng(0).normal(size=(3, continuous)) / continuous**0.5
        if np.array_equal(flows, -flows.mT) and _generate(np.tensordot(three, flows, 1), flows):
            for atom, each in matrices.items():
                few = np.tensordot(three, each[:continuous], 1)
                matrices[atom] = np.concatenate([few, each[continuous:]])
            continuous = 3
    return WorkingGenerators(matrices, units, continuous)


def _normalise_flows(matrices: list[Floats], continuous: int) -> None:
    largest = np.max([np.abs(each[:continuous]).max((1, 2)) for each in matrices], axis=0)
    for each in matrices:
        each[:continuous] /= largest[:, None, None]


def _natural_units(matrices: Floats, continuous: int) -> Floats | None:
    """Powers of two that even out the entries off the diagonal, if units made them uneven."""
    size = matrices.shape[-1]
    generator, row, column = np.nonzero(matrices * (1 - np.eye(size)))
    octaves = np.log2(np.abs(matrices[generator, row, column]))

    def unevenness(values: Floats) -> float:
        """Within one generator. A group element is compared with the identity too."""
        lists = (values[generator == at] for at in range(len(matrices)))
        whole = (np.append(found, [0.0] * (at >= continuous)) for at, found in enumerate(lists))
        return max((float(np.ptp(found)) for found in whole if found.size), default=0.0)

    if (before := unevenness(octaves)) < _UNEVEN_OCTAVES:
        return None
    links = np.bincount(row * size + column, minlength=size**2).reshape(size, size)
    laplacian = np.diag((links + links.T).sum(0)) - links - links.T
    excess = np.bincount(row, octaves, size) - np.bincount(column, octaves, size)
    exponents = np.linalg.lstsq(laplacian, excess, rcond=1e-10)[0]
    exponents = (exponents - exponents.max()).round(6).round()
    after = unevenness(octaves + exponents[column] - exponents[row])
    return 2.0**exponents if after < before / 2 else None


def _require_visible(name: str, elements: Floats) -> None:
    """Any map nearly commutes with a tiny move, though not with its powers."""
    moves = np.abs(elements - np.eye(elements.shape[-1])).max((1, 2))
    if ((moves > _ROUNDING) & (moves < _SMALLEST_MOVE)).any():
        raise AlgebraError(
            f"a generator moves `{name}` too little to be told from the identity",
            hint="State such a motion as the generator of a `lie` block.",
        )


def _generate(few: Floats, flows: Floats) -> bool:
    """Whether the brackets of `few` span all of `flows`, as is usual in a semisimple algebra."""
    span, known = few, 0
    while len(span) > known:
        known, brackets = len(span), few[:, None] @ span - span @ few[:, None]
        grown = np.concatenate([span, *brackets]).reshape(-1, flows[0].size)
        span = orth(grown.T, 1e-6).T.reshape(-1, *flows.shape[1:])
    coordinates = np.einsum("fij,sij->fs", flows, span, optimize=True)
    return np.allclose(np.tensordot(coordinates, span, 1), flows, rtol=0, atol=TOLERANCE / 100)
