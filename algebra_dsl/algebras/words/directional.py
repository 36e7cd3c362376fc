"""`directional(...)`: tiles joined along axes (Godavarti, directional monoidal embeddings).

Joining p to q along an axis with operator R gives p + R^n q, where n is p's extent on that axis.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.base import Algebra
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.word_algebra import WordAlgebra
from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.laws.interpretation import Verdict
from algebra_dsl.limits import limit_weights
from algebra_dsl.nn.shifts import MatrixShift, PhaseShift, Shift, fourier_sum, grid_sum
from algebra_dsl.theory import Equation, Generator, Law, Product, Theory
from algebra_dsl.theory.models import Call, Expression, Name
from algebra_dsl.theory.tiling import axes_that_must_commute, joined_axis


@dataclass(frozen=True)
class Tile:
    """The embeddings `[batch, dim]` of tiles of one size. Extents are in the sort's order."""

    vector: Tensor
    extents: tuple[int, ...]


class Directional(Algebra[Tile]):
    """Cells are `[batch, ..., height, width]`: the sort's first extent is the innermost axis.

    With several channels, they come last.
    """

    lift: Tensor

    def __init__(
        self,
        theory: Theory,
        axes: Mapping[str, int],
        operators: WordAlgebra,
        generators: Sequence[int],
        channels: int,
    ) -> None:
        """`axes` gives each operation's axis, and `generators` each axis's generator, from 1."""
        super().__init__(theory)
        self.axes = dict(axes)
        self.operators = operators
        self.generators = tuple(generators)
        self.channels = channels
        self.feature_size = operators.dim
        if channels == 1:
            # The first coordinate of every plane, so that a plane holds a Fourier coefficient.
            self.register_buffer("lift", 1.0 - torch.arange(operators.dim)[None] % 2)
        else:
            self.lift = nn.Parameter(torch.randn(channels, operators.dim) * (2 * channels) ** -0.5)
        pairs = {
            pair
            for law in theory.equational_laws
            for pair in axes_that_must_commute(law, axes) or ()
        }
        axioms = filter(operators.theory.holds_freely, operators.theory.equational_laws)
        needed = (*axioms, *map(self._commutation, sorted(pairs)))
        for part in operators.modules():
            if isinstance(part, WordAlgebra):
                part.solved_theory = replace(part.theory.as_presentation(), laws=needed)

    @property
    def learns(self) -> bool:
        return self.operators.learns

    def prepare(self, inputs: Any) -> Any:
        if isinstance(inputs, Tile):
            return inputs
        cells = self.floats(inputs)
        rank = 1 + len(self.generators)
        if self.channels == 1:
            fits = cells.shape[rank:] in ((), (1,)) and cells.ndim >= rank
        else:
            fits = cells.shape[rank:] == (self.channels,)
        if not fits or 0 in cells.shape[1:]:
            names = [str(extent) for extent in reversed(self.theory.sorts[0].extents)]
            shape = ", ".join(["batch", *names] + [str(self.channels)] * (self.channels > 1))
            raise AlgebraError(
                f"this model takes cells [{shape}], not {list(cells.shape)}",
                hint="Cells of several numbers need `channels=` in `directional`, and come last.",
            )
        return cells

    def element(self, value: Any) -> Tile:
        """A tile as it is, or the embedding of a grid of cells."""
        cells = self.prepare(value)
        if isinstance(cells, Tile):
            return cells
        shape = cells.shape[: 1 + len(self.generators)]
        cells = cells.reshape(*shape, self.channels)
        if self.channels == 1 and (angles := self._angles()) is not None:
            vector = fourier_sum(cells, angles)
        else:
            vector = grid_sum(cells, self.lift, self._shifts())
        return Tile(vector, tuple(reversed(shape[1:])))

    def coordinates(self, element: Tile) -> Tensor:
        return element.vector

    def operate(self, operation: str, *arguments: Tile) -> Tile:
        left, right = arguments
        axis = self.axes[operation]
        pairs = list(enumerate(zip(left.extents, right.extents, strict=True)))
        for other, (first, second) in pairs:
            if other != axis and first != second:
                sort = self.theory.sorts[0]
                raise AlgebraError(
                    f"`{operation}` cannot join {sort.name}{list(left.extents)} and "
                    f"{sort.name}{list(right.extents)}",
                    hint=f"They must agree in `{sort.extents[other]}`: {first} is not {second}.",
                )
        vector = left.vector + self._shifts()[axis].apply(left.extents[axis], right.vector)
        return Tile(vector, tuple(a + b if other == axis else a for other, (a, b) in pairs))

    def features(self, embedded: Tile) -> Tensor:
        """The embedding, scaled by the tile's size and, for rotations, seen from its centre.

        Seen from a corner, a small change of frequency would turn the whole feature.
        """
        vector = embedded.vector * math.prod(embedded.extents) ** -0.5
        if (angles := self._angles()) is None:
            return vector
        to_centre = angles.new_tensor([(extent - 1) / 2 for extent in embedded.extents]) @ angles
        return PhaseShift(to_centre).apply(-1, vector)

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        channels = (self.channels,) if self.channels > 1 else ()
        return torch.randn(count, *reversed(extents), *channels, generator=rng, device="cpu")

    def verdict(self, law: Law) -> Verdict:
        pairs = axes_that_must_commute(law, self.axes)
        if pairs is None:
            return Verdict(None, "its two sides put the same tiles in different places")
        if not pairs:
            return Verdict(True, "both sides apply the same powers of the operators to each tile")
        needs = []
        for pair in sorted(pairs):
            verdict = self.operators.verdict(self._commutation(pair))
            names = listing(self.operators.theory.generators[self.generators[k] - 1] for k in pair)
            needs.append(f"{names} commute ({verdict.reason})")
            if not verdict.holds:
                return Verdict(None, f"it needs that {needs[-1]}")
        return Verdict(True, "; ".join(needs))

    def describe(self) -> dict[str, Any]:
        names = self.operators.theory.generators
        operators = {name: names[self.generators[axis] - 1] for name, axis in self.axes.items()}
        return self.operators.describe() | {"operators": operators, "channels": self.channels}

    def _commutation(self, axes: Iterable[int]) -> Law:
        first, second = (Generator(self.generators[axis]) for axis in axes)
        return Law("commutation", (Equation(Product((first, second)), Product((second, first))),))

    def _angles(self) -> Tensor | None:
        angles = self.operators.angles()
        return None if angles is None else angles[[number - 1 for number in self.generators]]

    def _shifts(self) -> list[Shift]:
        if (angles := self._angles()) is not None:
            return [PhaseShift(of_axis) for of_axis in angles]
        matrices = self.operators.generator_matrices()
        return [MatrixShift(matrices[generator - 1]) for generator in self.generators]


def build(call: Call, context: Context) -> Directional:
    axes = _read_axes(call, context.theory)
    arguments = Arguments(call, *axes, "channels")
    names = {axes[operation]: _as_member(arguments.expression(operation)) for operation in axes}
    first = names[0]
    operators = context.borrow(first)
    if not isinstance(operators, WordAlgebra):
        raise AlgebraError(
            f"`{first.text}` has no matrices for its generators",
            first.span,
            "The axes' model takes `rotations`, `matrices` or `representation` over a group.",
        )
    known = operators.theory.generators
    for name in names.values():
        if name.text != first.text:
            hint = f"Take this one from `{first.text}` too."
            raise AlgebraError("the operators must come from one model", name.span, hint)
        if name.member not in known:
            message = f"`{name.member}` is not a generator of {operators.theory.name}"
            raise AlgebraError(message, name.span, suggest(str(name.member), known))
    generators = [known.index(names[axis].member) + 1 for axis in sorted(names)]
    channels = arguments.integer("channels", 1)
    limit_weights(channels * operators.dim, call.span)
    return Directional(context.theory, axes, operators, generators, channels)


def _read_axes(call: Call, theory: Theory) -> dict[str, int]:
    found = {operation.name: joined_axis(operation) for operation in theory.operations}
    axes = {name: axis for name, axis in found.items() if axis is not None}
    wanted = list(range(len(theory.sorts[0].extents)))
    if len(theory.sorts) != 1 or not wanted or axes != found or sorted(axes.values()) != wanted:
        raise AlgebraError(
            f"`directional` needs a theory of tiles, and {theory.name} is not one",
            call.span,
            "As in Grid: one sort with extents, and for each extent one operation that adds it.",
        )
    return axes


def _as_member(expression: Expression) -> Name:
    if not isinstance(expression, Name) or expression.member is None:
        raise AlgebraError(
            "expected a generator of another model", expression.span, "Write it as `Axes.x`."
        )
    return expression
