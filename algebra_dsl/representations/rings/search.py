"""Solve the relations of a ring from random matrices, where its structure gives no start."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np

from algebra_dsl.representations.evaluation import Floats
from algebra_dsl.representations.projection import project
from algebra_dsl.theory import Theory
from algebra_dsl.theory.laws import EXACT_RESIDUAL

_MOST_STARTS = 200
_SCALES = (1.0, 3.0, 0.5, 8.0)


def random_starts(theory: Theory, size: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Without end. Small starts fall to scalars, so their scales vary."""
    for scale in cycle(_SCALES):
        yield scale * rng.normal(size=(len(theory.generators), size, size)) / size**0.5


def random_solutions(
    theory: Theory, size: int, rng: np.random.Generator
) -> Iterator[Floats | None]:
    """None for a start that led nowhere."""
    for start in islice(random_starts(theory, size, rng), _MOST_STARTS):
        matrices, error = project(theory, start, seconds=5)
        yield matrices if error <= EXACT_RESIDUAL else None
