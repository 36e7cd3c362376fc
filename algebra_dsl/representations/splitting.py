"""Split a space into orthogonal parts that the given matrices keep, with no list of the group.

The matrices and their transposes generate an algebra. The eigenspaces of a random symmetric
element of it never mix different parts, and other random elements show which eigenspaces belong
together and how their bases correspond.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.evaluation import Floats, nearest_orthogonal
from algebra_dsl.representations.spaces.constraint import TOLERANCE

_ATTEMPTS = 6
_SAME_EIGENVALUE = 1e-8
_NEGLIGIBLE = 1e-6
_ROUNDING = 2e-15


@dataclass(frozen=True)
class Part:
    """Equal copies of a space that has no smaller orthogonal parts."""

    matrices: Floats
    """`[generators, size, size]`."""
    basis: Floats
    """`[whole space, copies, size]`: where each copy lies."""
    units: Floats
    """`[1, 2 or 4, size, size]`: the real, complex or quaternion units that commute with it."""


def split_orthogonally(matrices: Floats) -> list[Part]:
    """The parts of `matrices` `[generators, n, n]`. Their bases together are orthogonal."""
    size = matrices.shape[-1]
    rng = np.random.default_rng(0)
    best, least = [], np.inf
    for attempt in range(_ATTEMPTS):
        parts = _attempt(matrices, 2 + attempt // 2, rng)
        if parts and (error := _error(matrices, parts)) < least:
            best, least = parts, error
        # Close eigenvalues cost digits, and a small space can afford another draw to regain them.
        if least <= _ROUNDING * size or (least <= TOLERANCE and (attempt > 2 or size > 128)):
            break
    if not least <= TOLERANCE:
        raise AlgebraError(
            f"a space of {size:,} dimensions could not be split to within rounding",
            hint="Give the matrices in float64, and in a basis in which they are well conditioned.",
        )
    return best


def _attempt(matrices: Floats, rounds: int, rng: np.random.Generator) -> list[Part] | None:
    first, *others = _random_elements(matrices, rounds, rng)
    values, vectors = np.linalg.eigh(first + first.T)
    eigenspace = np.cumsum(np.diff(values, prepend=values[0]) > _SAME_EIGENVALUE)
    links = vectors.T @ np.array(others) @ vectors
    linked = (np.abs(links).max(axis=0) > _NEGLIGIBLE) | (eigenspace[:, None] == eigenspace)
    count, kind_of = connected_components(linked, directed=False)
    bases, units = [], []
    for kind in range(count):
        columns = np.flatnonzero(kind_of == kind)
        widths = np.unique(eigenspace[columns], return_counts=True)[1]
        if widths.min() != widths.max():
            return None
        shape = (len(widths), widths[0])
        blocks = links[:, columns[:, None], columns].reshape(-1, *shape, *shape).swapaxes(2, 3)
        turns = _aligning_turns(blocks[0])
        scalars = _scalars_among(turns.mT[:, None] @ blocks @ turns)
        if widths[0] % len(scalars):
            return None
        frames = _frames(scalars)
        basis = vectors[:, columns].reshape(-1, *shape).swapaxes(0, 1) @ turns @ np.hstack(frames)
        basis = basis.reshape(len(widths), len(values), len(frames), -1).transpose(1, 2, 0, 3)
        bases.append(basis.reshape(len(values), len(frames), -1))
        # The matrices multiply by scalars from the left, so those from the right commute with them.
        from_right = (frames[0].T @ scalars @ frames[0]).round().transpose(2, 1, 0)
        units.append(np.kron(np.eye(len(widths)), from_right))
    firsts = np.hstack([basis[:, 0] for basis in bases])
    whole = firsts.T @ matrices @ firsts
    ends = np.cumsum([0, *(basis.shape[-1] for basis in bases)])
    return [
        Part(whole[:, start:end, start:end].copy(), basis, unit)
        for start, end, basis, unit in zip(ends, ends[1:], bases, units, strict=False)
    ]


def _random_elements(matrices: Floats, rounds: int, rng: np.random.Generator) -> list[Floats]:
    """Three elements of the algebra, scaled down but never up, which would magnify rounding."""

    def scaled(matrix: Floats) -> Floats:
        return matrix / max(float(np.linalg.norm(matrix)) / len(matrix) ** 0.5, 1.0)

    def mixture() -> Floats:
        plain, transposed = np.tensordot(rng.normal(size=(2, len(matrices))), matrices, 1)
        return scaled(plain + transposed.T + rng.normal() * np.eye(len(plain)))

    pool = [mixture() for _ in range(3)]
    for _ in range(rounds):
        pool = [scaled(pool[place - 1] @ pool[place - 2] + mixture()) for place in range(3)]
    return pool


def _aligning_turns(blocks: Floats) -> Floats:
    """A basis for each eigenspace, carried from the first along the strongest links (Prim's tree).

    `blocks[i, j]` is the part of an element of the algebra that maps eigenspace j to eigenspace i.
    """
    count, width = blocks.shape[1:3]
    strengths = np.linalg.norm(blocks, axis=(2, 3))
    turns = np.tile(np.eye(width), (count, 1, 1))
    waiting, parents = np.arange(count) > 0, np.zeros(count, dtype=int)
    for _ in range(count - 1):
        offers = strengths[np.arange(count), parents]
        new = int(np.where(waiting, offers, -1).argmax())
        turns[new] = nearest_orthogonal(blocks[new, parents[new]] @ turns[parents[new]])
        waiting[new] = False
        parents[strengths[:, new] > offers] = new
    return turns


def _scalars_among(blocks: Floats) -> Floats:
    """1, or 1 and i, or 1, i, j and k: the units that span the aligned blocks."""
    width = blocks.shape[-1]
    skew = (blocks - blocks.mT).reshape(-1, width, width)
    units: list[Floats] = [np.eye(width)]
    while len(units) < 3 and (sizes := np.linalg.norm(skew, axis=(1, 2))).max() > _NEGLIGIBLE:
        units.append(unit := nearest_orthogonal(skew[sizes.argmax()]))
        skew = skew - np.tensordot(skew, unit, 2)[:, None, None] * unit / width
    return np.array([*units, units[1] @ units[2]] if len(units) == 3 else units)


def _frames(scalars: Floats) -> list[Floats]:
    """An orthonormal basis of an eigenspace, as one frame v, i v, ... for each copy."""
    rest = np.eye(scalars.shape[-1])
    frames = []
    for _ in range(len(rest) // len(scalars)):
        vector = rest[rest.diagonal().argmax()]
        frames.append(frame := (scalars @ vector).T / np.linalg.norm(vector))
        rest = rest - frame @ frame.T
    return frames


def _error(matrices: Floats, parts: list[Part]) -> float:
    """How far the parts are from all that they claim, relative to the matrices."""
    basis = np.hstack([part.basis.reshape(len(part.basis), -1) for part in parts])
    probes = np.random.default_rng(0).normal(size=(len(basis), 2))
    moved = [part.basis.reshape(-1, part.basis.shape[-1]) @ part.matrices for part in parts]
    expected = np.concatenate([each.reshape(len(matrices), len(basis), -1) for each in moved], -1)
    scale = max(float(np.abs(matrices).max(initial=0)), 1.0)
    commutators = (
        part.matrices @ unit - unit @ part.matrices for part in parts for unit in part.units[1:]
    )
    errors = [
        (matrices @ (basis @ probes) - expected @ probes) / scale,
        basis.T @ (basis @ probes) - probes,
        *(each / scale for each in commutators),
    ]
    return max(float(np.abs(error).max(initial=0)) for error in errors)
