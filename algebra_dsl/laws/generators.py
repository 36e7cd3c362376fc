"""The protocol of interpretations in which each generator is a matrix: get, project and pin."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.interpretation import Interpretation


class GeneratorMatrices(Interpretation[Tensor]):
    """A matrix for each generator of a group, a monoid or a Lie algebra.

    Heat maps and `algebra-dsl represent` need only `generator_matrices`. Where the matrices
    are learned and can be pinned, training watches for their collapse and polish makes their
    laws exact. `LearnedWords` does all of that for a subclass.

    >>> import algebra_dsl as ad
    >>> model = ad.parse("model M of Braid(3) { algebra matrices(dim=4) }").compile()
    >>> isinstance(model.algebra, GeneratorMatrices), model.algebra.generator_matrices().shape
    (True, torch.Size([2, 4, 4]))
    """

    can_pin = False
    pinned = False
    orthogonal = False
    """Whether the matrices are orthogonal, and must stay so when they are projected."""

    @abstractmethod
    def generator_matrices(self) -> Tensor:
        """`[generators, dim, dim]`."""

    def generator_blocks(self) -> Tensor:
        """The equal blocks on the diagonal, `[generators, blocks, size, size]`.

        `project` and `pin` take this form.
        """
        return self.generator_matrices()[:, None]

    def project(self, generators: Tensor) -> tuple[Tensor, float]:
        """Nearby blocks that satisfy the laws as well as possible, and the error that is left."""
        # These bring in much of scipy, for which only polish should wait.
        from algebra_dsl.representations.lie.search import project_brackets
        from algebra_dsl.representations.projection import project

        starts = (each.numpy() for each in generators.detach().cpu().double().unbind(1))
        found = [
            project_brackets(self.theory, start)
            if self.theory.kind == "lie"
            else project(self.theory, start, self.orthogonal)
            for start in starts
        ]
        blocks = np.stack([block for block, _ in found], axis=1)
        return torch.from_numpy(blocks), max(residual for _, residual in found)

    def pin(self, generators: Tensor | None) -> None:
        """Fix the generators at these blocks, in float64. None returns to the learned ones."""
        raise AlgebraError("this algebra has no learned matrices to pin")


def pinnable(interpretation: Interpretation[Any]) -> GeneratorMatrices | None:
    """`interpretation`, if its generators are learned matrices that can be pinned."""
    if isinstance(interpretation, GeneratorMatrices) and interpretation.can_pin:
        return interpretation
    return None
