"""What `discover_symmetry` found, as an action that can be checked, and as text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.generators import from_generators
from algebra_dsl.syntax.arrays import lie_group, matrix_group
from algebra_dsl.theory import Theory
from algebra_dsl.theory.printing import format_equation


@dataclass
class Finding:
    """Filled in as the search goes on."""

    vectors: int
    size: int
    held_out: int
    matrices: np.ndarray = field(init=False)
    reflections: list[np.ndarray] = field(default_factory=list)
    """`[d, d]` each."""
    swaps: list[np.ndarray] = field(default_factory=list)
    """Of whole rows."""
    spectrum: np.ndarray = field(default_factory=lambda: np.zeros(0))
    gap: float = 1.0
    distance: float = 0.0
    error: float = 0.0
    theory: Theory | None = None
    doubts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.matrices = np.zeros((0, self.size, self.size))


def exact_theory(basis: np.ndarray, discrete: Sequence[np.ndarray], name: str) -> Theory | None:
    """The language verifies that the matrices are closed: for fractions, in exact arithmetic."""
    whole = [matrix.astype(int) for matrix in discrete]
    if len(basis):
        return lie_group({f"X{k + 1}": each for k, each in enumerate(basis)}, whole, name)
    return matrix_group(whole, name=name) if whole else None


class DiscoveredSymmetry(Action):
    """What `ad.discover_symmetry` returns: an `Action` on the inputs. It prints as `.alg` text.

    Attributes:
        matrices: the generators of a Lie algebra, float64 `[n, d, d]`. Empty if none was found.
        discrete: reflections and swaps, as matrices of a whole row: `[m, columns, columns]`.
            Those that follow from the others are left out.
        theory: the group that moves every vector alike, or None if it is trivial. It leaves out
            swaps of vectors, which are not matrices of one vector.
        brackets: the brackets of the generators that are not zero, as text.
        spectrum: how fast each of the d * d motions changes the function, from 1 downwards.
        gap: the ratio between the last value that was rejected and the first that was kept.
        distance: the sine of the angle by which the generators were moved to be exactly closed.
        error: the largest relative change that they, or `discrete`, made on held-out inputs.

    >>> found = ad.discover_symmetry(lambda x: x.norm(dim=1), torch.randn(100, 2))
    >>> found.matrices.tolist(), found.gap > 1000
    ([[[0.0, -1.0], [1.0, 0.0]]], True)
    """

    def __init__(self, finding: Finding, has_vector_axis: bool) -> None:
        alike = partial(np.kron, np.eye(finding.vectors))
        rows: list[Any] = [*map(alike, finding.reflections), *finding.swaps]
        columns = finding.vectors * finding.size
        self.matrices = torch.tensor(finding.matrices + 0.0, device="cpu")
        self.discrete = torch.tensor(np.reshape(rows, (-1, columns, columns)) + 0.0, device="cpu")
        self.theory, self.spectrum = finding.theory, torch.tensor(finding.spectrum, device="cpu")
        self.gap, self.distance, self.error = finding.gap, finding.distance, float(finding.error)
        self._finding = finding
        lie: list[Any] = list(map(alike, finding.matrices))
        if has_vector_axis:
            lie = list(finding.matrices)
            rows = [*finding.reflections, *(partial(_move_rows, each) for each in finding.swaps)]
        movers = from_generators(None, lie, rows).movers if lie or rows else {}
        super().__init__(movers, "the discovered group" if movers else "no group")

    @property
    def brackets(self) -> list[str]:
        theory = self.theory
        if theory is None or theory.kind != "lie":
            return []
        laws = [law for law in theory.laws if law.name == "brackets"]
        return [format_equation(each, theory) for law in laws for each in law.equations]

    def __str__(self) -> str:
        wrapped = (textwrap.wrap(sentence, 98) for sentence in self._sentences())
        comments = [f"# {line}" for lines in wrapped for line in lines]
        return "\n".join([*comments, *([str(self.theory)] if self.theory else [])])

    def __repr__(self) -> str:
        return f"<symmetry: {len(self.matrices)} continuous, {len(self.discrete)} discrete>"

    def _sentences(self) -> Iterator[str]:
        finding, count = self._finding, len(self.matrices)
        if self.movers:
            yield (
                f"This symmetry is a conjecture. On {finding.held_out:,} held-out inputs its "
                f"relative error is {self.error:.2g}."
            )
        else:
            yield "No symmetry was found."
        values = [f"{value:.2g}" for value in finding.spectrum]
        if count:
            yield (
                f"{count} generator(s) lie under a gap of {self.gap:.3g} in the spectrum. They "
                f"were moved by {self.distance:.2g} to be exactly closed under the bracket."
            )
            values.insert(len(values) - count, "|")
        elif values and not finding.doubts:
            yield "The spectrum has no clear gap, so no continuous symmetry was found."
        if values:
            yield f"Spectrum: {' '.join(values)}"
        for swap in finding.swaps:
            first, second = np.flatnonzero(swap.diagonal()[:: finding.size] == 0) + 1
            yield f"Vectors {first} and {second} can be swapped, which the theory leaves out."
        yield from (f"Warning: {doubt}." for doubt in finding.doubts)


def _move_rows(matrix: np.ndarray, inputs: Tensor) -> Tensor:
    return inputs.flatten(1)[:, matrix.argmax(1)].reshape(inputs.shape)
