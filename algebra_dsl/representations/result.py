"""Matrices for the generators, with what is known of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, Literal

import numpy as np

from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.evaluation import Floats, block_sum, residual
from algebra_dsl.representations.files import write_matrices
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.printing import format_word

PieceType = Literal["real", "complex", "quaternionic"]

TYPES: dict[int, PieceType] = {1: "real", 2: "complex", 4: "quaternionic"}
"""By the dimension of the matrices that commute with an irreducible piece."""


class NoRepresentation(AlgebraError):
    """The search failed. `impossible` says whether it was proved that no search can succeed.

    >>> try:
    ...     ad.find_representation(ad.theory("Sym(3)"), dim=1)
    ... except NoRepresentation as error:
    ...     error.impossible
    True
    """

    impossible = False


class ImpossibleRepresentation(NoRepresentation):
    impossible = True


@dataclass(frozen=True, order=True)
class Constituent:
    """A real irreducible representation, and how often it occurs."""

    size: int
    type: PieceType
    multiplicity: int
    trivial: bool

    def __str__(self) -> str:
        count = f"{self.multiplicity} x " if self.multiplicity > 1 else ""
        return f"{count}{self.size} ({'trivial' if self.trivial else self.type})"


@dataclass(frozen=True)
class Faithfulness:
    faithful: bool | Literal["unknown"]
    reason: str
    witness: tuple[Letters, Letters] | None = None
    radius: int | None = None
    kernel_order: int | None = None


@dataclass(frozen=True, eq=False)
class Representation:
    """Block-diagonal float64 matrices for the generators; `u v` maps to `M(u) @ M(v)`.

    Attributes:
        method: how they were found.
        minimal: whether it is proved that no smaller real representation is faithful.
        pieces: for a finite group, the irreducible pieces, largest first.

    >>> found = ad.find_representation(ad.theory("Dihedral(5)"))
    >>> found.matrices.shape, found.faithful, found.minimal
    ((2, 2, 2), True, True)
    """

    theory: Theory
    blocks: Sequence[Floats] = field(repr=False)
    """One array `[generators, size, size]` for each block on the diagonal."""
    method: str
    verdict: Faithfulness
    minimal: bool = False
    pieces: tuple[Constituent, ...] | None = None
    doubtful: bool = False
    """Whether the laws are not known to define the group, nor these matrices to represent it."""

    @cached_property
    def matrices(self) -> Floats:
        """`[generators, dim, dim]`."""
        return block_sum(self.blocks)

    @property
    def dim(self) -> int:
        return sum(block.shape[-1] for block in self.blocks)

    @cached_property
    def residual(self) -> float:
        """The largest entry of lhs - rhs over all relations, relative to the sides' entries."""
        return max(residual(self.theory, block) for block in self.blocks)

    @property
    def faithful(self) -> bool | Literal["unknown"]:
        """True and False are proved."""
        return self.verdict.faithful

    @property
    def witness(self) -> tuple[Letters, Letters] | None:
        """Two words that differ in the theory and have the same matrix."""
        return self.verdict.witness

    @property
    def radius(self) -> int | None:
        """Where faithfulness is unknown: distinct elements up to this length stay apart."""
        return self.verdict.radius

    @property
    def kernel_order(self) -> int | None:
        """For a finite group, how many elements map to the identity matrix."""
        return self.verdict.kernel_order

    def facts(self) -> dict[str, Any]:
        """All but the matrices, as JSON values."""
        return {
            "theory": self.theory.name,
            "generators": list(self.theory.generators),
            "dim": self.dim,
            "blocks": [block.shape[-1] for block in self.blocks],
            "method": self.method,
            "residual": self.residual,
            **asdict(self.verdict),
            "witness": self.witness and [list(word) for word in self.witness],
            "minimal": self.minimal,
            "doubtful": self.doubtful,
            "pieces": self.pieces and [asdict(piece) for piece in self.pieces],
        }

    def to_json(self) -> dict[str, Any]:
        return self.facts() | {"matrices": self.matrices.tolist()}

    def save(self, path: str | PathLike[str]) -> None:
        """Export to `.json` (with the facts), `.npy` (one array) or `.npz` (one per generator)."""
        write_matrices(path, self.theory.generators, self.matrices, self.facts())

    def summary(self) -> dict[str, str]:
        """The facts in words, by heading."""
        answer = {True: "yes", False: "no", "unknown": "unknown"}[self.faithful]
        lines = {
            "dimension": f"{self.dim}{', the smallest faithful one' if self.minimal else ''}",
            "method": self.method,
            "residual": f"{self.residual:.1e}",
            "faithful": f"{answer}: {self.verdict.reason}",
        }
        if self.doubtful:
            lines["doubtful"] = f"they are not known to represent {self.theory.name}"
        if self.witness:
            left, right = (format_word(word, self.theory) for word in self.witness)
            lines["witness"] = f"{left} and {right} differ, but have the same matrix"
        if self.kernel_order:
            lines["kernel"] = "trivial" if self.faithful else f"{self.kernel_order:,} elements"
        if self.pieces:
            lines["pieces"] = " + ".join(map(str, self.pieces))
        return lines

    def __str__(self) -> str:
        return "\n".join(f"{heading:<10} {text}" for heading, text in self.summary().items())


def proved_faithful(
    theory: Theory,
    blocks: Sequence[Floats],
    method: str,
    reason: str,
    dim: int | None = None,
    minimal: bool = False,
) -> Representation:
    """A faithful representation, filled up to `dim` with trivial blocks."""
    spare = (dim or 1) - sum(block.shape[-1] for block in blocks)
    filled = [*blocks, *trivial_blocks(theory, spare)]
    return Representation(theory, filled, method, Faithfulness(True, reason), minimal)


def trivial_blocks(theory: Theory, count: int) -> list[Floats]:
    return [np.ones((len(theory.generators), 1, 1))] * count


def too_small(theory: Theory, dim: int, least: int, because: str) -> ImpossibleRepresentation:
    return ImpossibleRepresentation(
        f"{theory.name} has no faithful real representation in {dim} "
        f"dimension{'s' * (dim > 1)}: {because}",
        hint=f"The smallest has {least} dimensions. Ask for that many or more, or leave it open.",
    )
