"""The roots of a semisimple Lie algebra, and its complex irreducible representations.

An element of the complexified algebra is a row of coefficients of the generators. A weight is the
list of its values on the simple coroots.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from algebra_dsl.budget import Meter
from algebra_dsl.representations.balancing import balancing_change
from algebra_dsl.representations.evaluation import Floats, Integers, in_basis

_TOLERANCE = 1e-8


@dataclass(frozen=True)
class RootSystem:
    cartan: Integers
    """Row i is the i-th simple root, as a weight."""
    coroots: Integers
    """Every positive coroot, as a sum of the simple ones."""
    steps: list[tuple[int, int, float]]
    """Each further root vector is a simple one's bracket with an earlier one, times a number."""
    basis: np.ndarray
    """The simple coroots, the positive root vectors, and then the negative ones."""

    @classmethod
    def of(cls, constants: Floats) -> RootSystem | None:
        """None if the structure constants are too badly conditioned."""
        adjoint = constants.transpose(0, 2, 1)
        if (change := balancing_change(adjoint)) is None:
            return None
        # In this basis the transpose of a matrix of the algebra is another one.
        matrices = in_basis(adjoint, change)
        flat = matrices.reshape(len(matrices), -1)
        transposes = matrices.mT.reshape(flat.shape) @ np.linalg.pinv(flat)

        def bracket(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            return y @ np.tensordot(x, constants, 1)

        def coroot(x: np.ndarray) -> tuple[np.ndarray, float]:
            """That of a root vector, and the factor that makes it [x, x*]."""
            h = bracket(x, x.conj() @ transposes)
            square = 2 * np.vdot(x, x).real / np.vdot(x, bracket(h, x)).real
            return square * h, square**0.5

        # A random Hermitian element is regular, so its eigenvectors are the root vectors.
        drawn = np.random.default_rng(0).normal(size=(len(flat), 2)) @ [1, 1j]
        regular = np.tensordot(drawn / np.linalg.norm(flat, axis=1), matrices, 1)
        heights, vectors = np.linalg.eigh(regular + regular.conj().T)
        is_positive = heights > _TOLERANCE * heights[-1]
        heights, positive = heights[is_positive] / heights[-1], (change @ vectors).T[is_positive]
        simple, sums = _simple_roots(heights)
        coroots, factors = map(np.array, zip(*map(coroot, positive), strict=True))
        raising, steps = list(factors[simple, None] * positive[simple]), []
        for first, second in sums:
            vector = bracket(raising[first], raising[second])
            steps.append((first, second, factor := coroot(vector)[1]))
            raising.append(factor * vector)
        cartan = [
            [np.vdot(x, bracket(h, x)) / np.vdot(x, x) for h in coroots[simple]]
            for x in positive[simple]
        ]
        basis = np.array([*coroots[simple], *raising, *(np.conj(raising) @ transposes)])
        if len(basis) != len(constants):
            return None
        return cls(_whole(cartan), _whole(coroots @ np.linalg.pinv(coroots[simple])), steps, basis)

    def highest_weights(self, size: int, meter: Meter) -> Iterator[Integers]:
        """Those of the representations of this size, by Weyl's formula, which only grows."""
        rank = len(self.cartan)

        def from_place(weight: Integers, place: int) -> Iterator[Integers]:
            meter.check()
            found = round(np.prod(self.coroots @ (weight + 1) / self.coroots.sum(1)))
            if found == size:
                yield weight
            for later in range(place, rank) if found < size else ():
                yield from from_place(weight + (np.arange(rank) == later), later)

        return from_place(np.zeros(rank, int), 0)

    def matrices(self, highest: Integers) -> np.ndarray:
        """The generators in the complex irreducible representation of this highest weight."""
        weights, lowering = _lowering_matrices(self.cartan, highest)
        raising = list(lowering.mT)
        for first, second, factor in self.steps:
            x, y = raising[first], raising[second]
            raising.append(factor * (x @ y - y @ x))
        images = np.array([*map(np.diag, weights.T), *raising, *(x.T for x in raising)])
        return np.tensordot(np.linalg.inv(self.basis), images, 1)

    def lattice_classes(self, matrices: Floats) -> set[tuple[int, ...]]:
        """The `root_class` of every weight in a tensor power of this representation."""
        coroots = np.tensordot(self.basis[: len(self.cartan)], matrices, 1)
        mixture = np.random.default_rng(0).normal(size=len(coroots))
        vectors = np.linalg.eig(np.tensordot(mixture, coroots, 1))[1]
        weights = _whole(np.linalg.solve(vectors, coroots @ vectors).diagonal(0, 1, 2).T)
        steps = {self.root_class(weight): weight for weight in weights}.values()
        reached = [0 * weights[0]]
        classes = {self.root_class(reached[0])}
        for weight in (known + step for known in reached for step in steps):
            if (found := self.root_class(weight)) not in classes:
                classes.add(found)
                reached.append(weight)
        return classes

    def root_class(self, weight: Integers) -> tuple[int, ...]:
        """The same for two weights just if they differ by roots."""
        index = round(np.linalg.det(self.cartan))
        return tuple(_whole(index * np.linalg.solve(self.cartan.T, weight)) % index)


def _simple_roots(heights: Floats) -> tuple[list[int], list[tuple[int, int]]]:
    """The places of the simple roots among the rising `heights`, and every other root as a sum.

    A sum names a simple root and an earlier one, where the simple ones are counted first.
    """
    simple: list[int] = []
    sums: dict[int, tuple[int, int]] = {}
    for place, height in enumerate(heights):
        pairs = np.argwhere(np.abs(heights[simple, None] + heights[:place] - height) < 1e-11)
        if len(pairs):
            sums[place] = tuple(pairs[0])
        else:
            simple.append(place)
    order = [*simple, *sums]
    return simple, [(first, order.index(second)) for first, second in sums.values()]


def _lowering_matrices(cartan: Integers, highest: Integers) -> tuple[Integers, Floats]:
    """The weights of an orthonormal basis, and in it each simple lowering operator F_i.

    Each level is spanned by the F_i v of the level above. Their inner products follow from
    F_i^T F_j = F_j F_i^T + [i = j] H_i, and a square root of those gives their coordinates.
    """
    rank = len(cartan)
    levels, blocks = [highest[None]], [np.zeros((rank, 1, 0))]
    while True:
        weights = (levels[-1] - cartan[:, None]).reshape(-1, rank)
        products = np.einsum("jac,ibc->iajb", blocks[-1], blocks[-1]).reshape(len(weights), -1)
        products += np.diag(levels[-1].T.ravel())
        rows, found = [], []
        for weight in np.unique(weights, axis=0):
            among = (weights == weight).all(1)
            squares, vectors = np.linalg.eigh(products[np.ix_(among, among)])
            kept = squares > _TOLERANCE**0.5
            rows += list(np.sqrt(squares[kept, None]) * vectors.T[kept] @ np.eye(len(among))[among])
            found += [weight] * kept.sum()
        if not rows:
            break
        levels.append(np.array(found))
        blocks.append(np.reshape(rows, (len(rows), rank, -1)).swapaxes(0, 1))
    ends = np.cumsum([0, *map(len, levels)])
    lowering = np.zeros((rank, ends[-1], ends[-1]))
    for block, above, start, end in zip(blocks[1:], ends, ends[1:], ends[2:], strict=False):
        lowering[:, start:end, above:start] = block
    return np.concatenate(levels), lowering


def _whole(values: np.typing.ArrayLike) -> Integers:
    return np.rint(np.real(np.asarray(values))).astype(np.int64)
