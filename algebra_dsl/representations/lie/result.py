"""Matrices for the generators of a Lie algebra, with what is known of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from algebra_dsl.representations.exactness import bracket_residual
from algebra_dsl.representations.files import write_matrices
from algebra_dsl.representations.lie.points import are_independent
from algebra_dsl.representations.lie.search import constants_of
from algebra_dsl.representations.result import Faithfulness, Representation
from algebra_dsl.theory import Theory


@dataclass(frozen=True, eq=False)
class LieRepresentation(Representation):
    """The bracket maps to the commutator. It is faithful if the matrices are independent."""

    discrete: np.ndarray = field(repr=False, kw_only=True)
    """`[m, dim, dim]`: the discrete generators of a Lie group that is given by its matrices."""

    @classmethod
    def of(
        cls,
        theory: Theory,
        matrices: np.ndarray,
        method: str,
        dim: int | None = None,
        discrete: np.ndarray | None = None,
    ) -> LieRepresentation:
        """Filled up to `dim` with coordinates that stay put."""
        size = matrices.shape[-1]
        dim = dim or size
        further = np.tile(np.eye(dim), (0 if discrete is None else len(discrete), 1, 1))
        if discrete is not None:
            further[:, :size, :size] = discrete
        independent = are_independent(matrices)
        verdict = Faithfulness(
            independent, f"the matrices are linearly {'in' * independent}dependent"
        )
        if spare := dim - size:
            method += f", beside {spare} trivial dimension{'s' * (spare > 1)}"
        padded = np.pad(matrices, ((0, 0), (0, dim - size), (0, dim - size)))
        return cls(theory, [padded + 0.0], method, verdict, discrete=further)  # No negative zeros.

    @cached_property
    def residual(self) -> float:
        """The largest error of any bracket, relative to its terms."""
        return bracket_residual(self.matrices, constants_of(self.theory))

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"discrete": self.discrete.tolist()}

    def summary(self) -> dict[str, str]:
        lines = super().summary()
        if len(self.discrete) < self.theory.discrete_count:
            lines["discrete"] = "left out: these are matrices for the Lie algebra alone"
        return lines

    def save(self, path: str | PathLike[str]) -> None:
        write_matrices(path, self.theory.generators, self.matrices, self.facts(), self.discrete)
