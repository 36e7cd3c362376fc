"""Split monomials into pieces, name equal pieces alike, and know the maps between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.balancing import balancing_change, is_balanced
from algebra_dsl.representations.evaluation import (
    Floats,
    block_sum,
    in_basis,
)
from algebra_dsl.representations.result import TYPES
from algebra_dsl.representations.spaces.constraint import (
    TOLERANCE,
    require_equivariant,
    solve_constraint,
)
from algebra_dsl.representations.spaces.diagrams import MOST_FREE_AXES
from algebra_dsl.representations.spaces.generators import working_generators
from algebra_dsl.representations.spaces.space import Atom, Monomial, size_of, tensor_matrices
from algebra_dsl.representations.splitting import Part, split_orthogonally

LARGEST_SPLIT = 2_048

_SAME_TRACES = 1e-6


@dataclass(frozen=True, eq=False)
class Piece(Atom):
    """A space that is split no further. Its `moves` are for its catalogue's generators."""

    units: Floats | None = field(default=None, repr=False)
    """The maps from it to itself if it is irreducible, and None if it is not."""

    @property
    def type(self) -> str:
        return "unsplit" if self.units is None else TYPES[len(self.units)]

    @cached_property
    def orthogonal(self) -> bool:
        return np.allclose(self.dual().moves, self.moves, rtol=0, atol=TOLERANCE)


@dataclass(frozen=True)
class Decomposition:
    """A monomial as a sum of pieces."""

    rows: dict[Piece, Floats]
    """`[copies, piece size, monomial size]`: takes a value to its coordinates in each copy."""
    columns: dict[Piece, Floats]
    """The same shape: takes those coordinates back."""


class Catalogue:
    """The pieces of the monomials in `atoms`. Each monomial is split once, when it is asked for."""

    def __init__(self, atoms: Sequence[Atom]) -> None:
        for atom in atoms:
            require_splittable((atom,))
        working = working_generators(atoms)
        self._given, self._units = working.matrices, working.units
        self._continuous = working.continuous
        self._count = len(next(iter(self._given.values()))) if atoms else 0
        self._changes = {
            atom: change
            for atom, each in self._given.items()
            if not (atom.permuted or is_balanced(each))
            and (change := balancing_change(each)) is not None
        }
        self._mixtures = np.random.default_rng(0).normal(size=(3, self._count))
        self._pieces: dict[int, tuple[list[Piece], list[Floats]]] = {}
        self._decompositions: dict[Monomial, Decomposition] = {}
        self._maps: dict[tuple[Piece, Piece], Floats] = {}
        self._duals: dict[Piece, Atom] = {}
        self.scalar = self._add(self._matrices(()), np.ones((1, 1, 1)))

    def is_piece(self, atoms: Monomial, piece: Piece) -> bool:
        """Whether the monomial's own coordinates are those of `piece`."""
        rescaled = any(atom in self._units for atom in atoms)
        return not rescaled and np.array_equal(piece.moves, self._matrices(atoms))

    def _matrices(self, atoms: Monomial) -> Floats:
        factors = [self._given.get(atom, atom.moves) for atom in atoms]
        return tensor_matrices(factors, self._count, self._continuous)

    def split(self, atoms: Monomial) -> Decomposition:
        """`atoms` are given atoms, or pieces of this catalogue."""
        if atoms not in self._decompositions:
            self._decompositions[atoms] = self._split(atoms)
        return self._decompositions[atoms]

    def maps(self, source: Piece, target: Piece) -> Floats:
        """A basis `[maps, target size, source size]` of the equivariant maps."""
        if source.units is not None and target.units is not None:  # Schur's lemma
            return source.units if source is target else np.empty((0, target.size, source.size))
        if (source, target) not in self._maps:
            found = solve_constraint(source.moves, target.moves) * target.size**0.5
            for each in found:
                require_equivariant(each, source.moves, [target.moves])
            self._maps[source, target] = found
        return self._maps[source, target]

    def maps_from(self, atoms: Monomial, target: Piece) -> Floats:
        """A basis `[maps, target size, monomial size]` of the equivariant maps."""
        found = [
            (self.maps(piece, target)[:, None] @ rows).reshape(-1, target.size, size_of(atoms))
            for piece, rows in self.split(atoms).rows.items()
        ]
        return np.concatenate(found)

    def forms(self, left: Piece, right: Piece) -> Floats:
        """A basis `[forms, left size, right size]` of the invariant bilinear forms."""
        if left.orthogonal:
            return self.maps(right, left)
        dual = self._duals.setdefault(left, left.dual())
        found = [
            (columns.mT[:, None] @ self.maps(right, piece)).reshape(-1, left.size, right.size)
            for piece, columns in self.split((dual,)).columns.items()
        ]
        return np.concatenate(found)

    def _split(self, atoms: Monomial) -> Decomposition:
        size = size_of(atoms)
        if not atoms or (len(atoms) == 1 and isinstance(atoms[0], Piece)):
            piece = atoms[0] if atoms else self.scalar
            assert isinstance(piece, Piece)
            return Decomposition({piece: np.eye(size)[None]}, {piece: np.eye(size)[None]})
        require_splittable(atoms)
        matrices = self._matrices(atoms)
        parts = sorted(_finest_parts(matrices, self._start(atoms)), key=self._rank)
        if len(parts) == 1 and parts[0][0].basis.shape[1] == 1 and is_balanced(matrices):
            # An atom that is one piece keeps its coordinates, which spares layers a product.
            basis, (one, *others) = parts[0][0].basis[:, 0], parts[0][0].units
            turned = np.array([one, *(basis @ unit @ np.linalg.inv(basis) for unit in others)])
            parts = [(Part(matrices, np.eye(size)[:, None], turned), parts[0][1])]
        copies: dict[Piece, list[Floats]] = {}
        for part, irreducible in parts:
            piece, turn = self._identify(part, irreducible)
            copies.setdefault(piece, []).append((part.basis @ turn).transpose(1, 2, 0))
        columns = {piece: np.concatenate(each) for piece, each in copies.items()}
        inverse = np.linalg.inv(np.vstack([each.reshape(-1, size) for each in columns.values()])).T
        targets = [piece.moves for piece, each in columns.items() for _ in each]
        require_equivariant(inverse, matrices, targets)
        ends = np.cumsum([each.size // size for each in columns.values()])
        units = reduce(np.kron, [self._units.get(atom, np.ones(atom.size)) for atom in atoms])
        rows = zip(columns.items(), np.split(inverse / units, ends[:-1]), strict=True)
        return Decomposition(
            {piece: block.reshape(like.shape) for (piece, like), block in rows},
            {piece: each * units for piece, each in columns.items()},
        )

    def _start(self, atoms: Monomial) -> Floats | None:
        """The basis that balances each atom, unless that is the one they are given in."""
        if not any(atom in self._changes for atom in atoms):
            return None
        return reduce(np.kron, [self._changes.get(atom, np.eye(atom.size)) for atom in atoms])

    def _rank(self, found: tuple[Part, bool]) -> tuple[float, ...]:
        """An order of the parts that no choice of basis changes, so a saved model fits it."""
        matrices = found[0].matrices
        return matrices.shape[-1], *self._traces(matrices).round(6)

    def _traces(self, matrices: Floats) -> Floats:
        """Numbers that equal pieces share, and different ones hardly ever."""
        a, b, c = np.tensordot(self._mixtures, matrices, 1) / max(self._count, 1) ** 0.5
        mixed = (a @ b + c + np.eye(len(a))) @ (b @ c.T + a + np.eye(len(a)))
        return np.arcsinh([np.trace(a), np.trace(mixed), np.vdot(mixed.T, mixed @ a + mixed)])

    def _identify(self, part: Part, irreducible: bool) -> tuple[Piece, Floats]:
        """The piece that `part` is, and the matrix from the piece's coordinates to the part's."""
        size = part.matrices.shape[-1]
        pieces, traces = self._pieces.get(size, ([], []))
        gaps = np.abs(np.reshape(traces, (-1, 3)) - self._traces(part.matrices)).max(axis=1)
        for index in np.flatnonzero(gaps < _SAME_TRACES):
            together = split_orthogonally(block_sum([part.matrices, pieces[index].moves]))
            if len(together) == 1:
                ours, theirs = map(_longest_copy, np.split(together[0].basis, 2))
                return pieces[index], ours @ theirs.T
        return self._add(part.matrices, part.units if irreducible else None), np.eye(size)

    def _add(self, matrices: Floats, units: Floats | None) -> Piece:
        size = matrices.shape[-1]
        pieces, traces = self._pieces.setdefault(size, ([], []))
        for unit in () if units is None else units[1:]:
            require_equivariant(unit, matrices, [matrices])
        pieces.append(Piece(f"piece {size}.{len(pieces)}", matrices, self._continuous, units))
        traces.append(self._traces(matrices))
        return pieces[-1]


def require_splittable(atoms: Monomial) -> None:
    if (size := size_of(atoms)) > LARGEST_SPLIT:
        raise AlgebraError(
            f"`{'*'.join(atom.name for atom in atoms)}` has {size:,} dimensions, "
            f"and the limit for splitting a space is {LARGEST_SPLIT:,}",
            hint=f"Use a smaller tensor product. Only up to {MOST_FREE_AXES} axes that a full "
            "symmetric group permutes need no splitting.",
        )


def _finest_parts(matrices: Floats, start: Floats | None) -> Iterator[tuple[Part, bool]]:
    """Each part, and whether it is irreducible. The search begins in the basis `start`."""
    if start is not None:
        matrices = in_basis(matrices, start)
    for part in split_orthogonally(matrices):
        basis = part.basis if start is None else np.tensordot(start, part.basis, 1)
        balanced = is_balanced(part.matrices)
        change = None if balanced else balancing_change(part.matrices)
        if change is None:
            yield replace(part, basis=basis), balanced
            continue
        for finer in split_orthogonally(in_basis(part.matrices, change)):
            nested = np.tensordot(basis @ change, finer.basis, 1)
            yield replace(finer, basis=nested.reshape(len(basis), -1, nested.shape[-1])), True


def _longest_copy(basis: Floats) -> Floats:
    """Of blocks `[size, copies, size]` that are multiples of orthogonal matrices, one such."""
    lengths = np.linalg.norm(basis, axis=(0, 2))
    return basis[:, lengths.argmax()] * len(basis) ** 0.5 / lengths.max()
