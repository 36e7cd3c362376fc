"""What `discover_symmetry` found, as an action that can be checked, and as text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.generators import from_generators
from algebra_dsl.discovery.symmetries.finite_groups import ExactMatrix
from algebra_dsl.discovery.symmetries.function import Function
from algebra_dsl.syntax.arrays import lie_group, matrix_group
from algebra_dsl.theory import Theory
from algebra_dsl.theory.printing import format_equation


@dataclass(frozen=True)
class ContinuousPart:
    basis: np.ndarray
    """`[n, d, d]`, as fractions or floats: the generators that were confirmed."""
    spectrum: np.ndarray
    suggested: int
    """How many values of the spectrum lie under a clear gap."""
    gap: float
    distance: float = 0.0
    error: float = 0.0


@dataclass
class DiscretePart:
    matrices: list[ExactMatrix] = field(default_factory=list)
    """`[d, d]` each."""
    swaps: list[np.ndarray] = field(default_factory=list)
    """Of whole rows."""
    error: float = 0.0


def action_of(lie: Sequence[Any], discrete: Sequence[Any], unit: float) -> Action:
    """The matrices get the precision of the function, since they are known no better."""
    dtype = np.float32 if unit >= np.finfo(np.float32).eps else np.float64
    lie, discrete = (
        [m if callable(m) else m.astype(dtype) for m in each] for each in (lie, discrete)
    )
    return from_generators(None, lie, discrete) if lie or discrete else Action({})


class DiscoveredSymmetry(Action):
    """What `ad.discover_symmetry` returns: an `Action` on the inputs. It prints as `.alg` text.

    Attributes:
        matrices: the generators of a Lie algebra, float64 `[n, d, d]`. Empty if none was found.
        discrete: generators of the reflections, finite rotations and swaps, as matrices of a
            whole row: `[m, columns, columns]`.
        theory: the group that moves every vector alike, or None if it is trivial. It leaves out
            swaps of vectors, which are not matrices of one vector.
        brackets: the brackets of the generators that are not zero, as text.
        spectrum: how fast each of the d * d motions changes the function, from 1 downwards.
        gap: the ratio between the last value that was rejected and the first that was kept.
        distance: the sine of the angle by which the generators were moved to be exactly closed.
        error: the largest change that a move by any generator made on held-out inputs, as a root
            mean square over the standard deviation of the output.

    >>> found = ad.discover_symmetry(lambda x: x.norm(dim=1), torch.randn(100, 2))
    >>> found.matrices.tolist(), found.gap > 1000
    ([[[0.0, -1.0], [1.0, 0.0]]], True)
    """

    def __init__(
        self,
        function: Function,
        continuous: ContinuousPart,
        discrete: DiscretePart,
        held_out: int,
        name: str,
    ) -> None:
        ratios = function.scales[:, None] / function.scales
        basis = continuous.basis * ratios.astype(continuous.basis.dtype)
        exact = [each.times(ratios) for each in discrete.matrices]
        lie, finite = list(basis.astype(float)), [each.values for each in exact]
        rows = [*map(function.on_rows, finite), *discrete.swaps]
        self.matrices = _stacked(lie, function.size)
        self.discrete = _stacked(rows, function.vectors * function.size)
        self.theory = _theory(basis, [each.formulas for each in exact], name)
        if self.theory and len(lie) and (ratios != 1).any():
            # Beside entries of very different sizes, a bracket could pass for rounding.
            self.theory = replace(self.theory, laws=lie_group(_named(continuous.basis)).laws)
        self.spectrum = torch.tensor(continuous.spectrum, device="cpu")
        self.gap, self.distance = continuous.gap, continuous.distance
        self.error = max(continuous.error, discrete.error)
        self._suggested, self._held_out = continuous.suggested, held_out
        self._swapped = [
            np.flatnonzero(each.diagonal()[:: function.size] == 0) + 1 for each in discrete.swaps
        ]
        if function.has_vector_axis:
            swaps = [partial(_move_rows, each) for each in discrete.swaps]
            movers = action_of(lie, [*finite, *swaps], function.unit).movers
        else:
            movers = action_of(list(map(function.on_rows, lie)), rows, function.unit).movers
        super().__init__(movers, "the discovered group" if movers else "no group")

    @property
    def brackets(self) -> list[str]:
        theory = self.theory
        if theory is None or theory.kind != "lie":
            return []
        laws = [law for law in theory.equational_laws if law.name == "brackets"]
        return [format_equation(each, theory) for law in laws for each in law.equations]

    def __str__(self) -> str:
        wrapped = (textwrap.wrap(sentence, 98) for sentence in self._sentences())
        comments = [f"# {line}" for lines in wrapped for line in lines]
        return "\n".join([*comments, *([str(self.theory)] if self.theory else [])])

    def __repr__(self) -> str:
        return f"<symmetry: {len(self.matrices)} continuous, {len(self.discrete)} discrete>"

    def _sentences(self) -> Iterator[str]:
        count, values = self._suggested, [f"{value:.2g}" for value in self.spectrum.tolist()]
        if self.movers:
            yield (
                f"This symmetry is a conjecture. On {self._held_out:,} held-out inputs its "
                f"relative error is {self.error:.2g}."
            )
        else:
            yield "No symmetry was found."
        if count:
            values.insert(len(values) - count, "|")
            yield f"{count} generator(s) lie under a gap of {self.gap:.3g} in the spectrum."
        else:
            yield "The spectrum has no clear gap, so no continuous symmetry was found."
        if len(self.matrices) < count:
            yield f"Moving the held-out inputs confirmed {len(self.matrices) or 'none'} of them."
        elif count:
            yield f"They were moved by {self.distance:.2g} to be exactly closed under the bracket."
        yield f"Spectrum: {' '.join(values)}"
        for first, second in self._swapped:
            yield f"Vectors {first} and {second} can be swapped, which the theory leaves out."


def _theory(basis: np.ndarray, discrete: Sequence[Any], name: str) -> Theory | None:
    """The language verifies that the matrices are closed: for fractions, in exact arithmetic."""
    if len(basis):
        return lie_group(_named(basis), discrete, name)
    return matrix_group(discrete, name=name) if discrete else None


def _named(basis: np.ndarray) -> dict[str, np.ndarray]:
    return {f"X{k}": each for k, each in enumerate(basis, 1)}


def _stacked(matrices: Sequence[np.ndarray], size: int) -> Tensor:
    return torch.tensor(np.reshape(matrices, (-1, size, size)) + 0.0, device="cpu")


def _move_rows(matrix: np.ndarray, inputs: Tensor) -> Tensor:
    return inputs.flatten(1)[:, matrix.argmax(1)].reshape(inputs.shape)
