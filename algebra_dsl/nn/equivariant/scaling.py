"""Between rows in the user's units and features of size about 1, in ways that keep equivariance.

A channel is shifted only if it is a scalar, and is scaled as a whole, alike at all its sites.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.nn.equivariant.constants import Constant
from algebra_dsl.nn.equivariant.fields import Columns, joined
from algebra_dsl.nn.equivariant.layout import Features, Kind, Layout
from algebra_dsl.representations.spaces.hidden import fibre_of, sites_of
from algebra_dsl.representations.spaces.space import Space, size_of

_NOISE = 1e-5
"""A channel that is this much smaller than the numbers it came from may be their rounding."""
_MOST_PAIRED = 16
_SOFTEST_LENGTH = 0.01


class Fibres(nn.Module):
    """Takes rows of a space to one field for each kind of its features, and back."""

    def __init__(self, layout: Layout, space: Space) -> None:
        super().__init__()
        self.columns, kinds = Columns(space, layout.plan), list(layout.features_of(space))
        self.analyses, self.syntheses = nn.ModuleList(), nn.ModuleList()
        self.parts: list[list[tuple[int, int, int]]] = []
        """For each term of the space: the number of each kind in it, its copies and its size."""
        for atoms in space.terms:
            split, size = layout.catalogue.split(fibre_of(atoms)), size_of(fibre_of(atoms))
            for matrices, side in ((self.analyses, split.rows), (self.syntheses, split.columns)):
                matrices.append(
                    Constant(np.vstack([each.reshape(-1, size) for each in side.values()]))
                )
            self.parts.append(
                [
                    (kinds.index(layout.kind(sites_of(atoms), piece)), *rows.shape[:2])
                    for piece, rows in split.rows.items()
                ]
            )
        self.count = len(kinds)

    def features(self, rows: Tensor, absolute: bool = False) -> list[Tensor]:
        """With `absolute`, nothing cancels: each feature is the size of what went into it."""
        found: list[list[Tensor]] = [[] for _ in range(self.count)]
        analysis: Any
        for field, analysis, parts in zip(
            self.columns.fields(self.columns.sorted(rows)), self.analyses, self.parts, strict=True
        ):
            matrix = analysis.like(field)
            fibres = field.unflatten(0, (-1, len(matrix))).flatten(2)
            split = matrix.abs() @ fibres.abs() if absolute else matrix @ fibres
            counts = [copies * size for _, copies, size in parts]
            for (kind, copies, size), part in zip(parts, split.split(counts, 1), strict=True):
                shaped = part.view(len(part), copies, size, *field.shape[1:])
                found[kind].append(shaped.movedim(1, -2).flatten(-2).flatten(0, 1))
        return [joined(each, -1) for each in found]

    def rows(self, features: Sequence[Tensor]) -> Tensor:
        fields, used = [], [0] * self.count
        synthesis: Any
        for shape, synthesis, parts in zip(
            self.columns.shapes, self.syntheses, self.parts, strict=True
        ):
            stacks = []
            for kind, copies, size in parts:
                own = features[kind].narrow(-1, used[kind], copies * shape[0])
                used[kind] += copies * shape[0]
                own = own.unflatten(0, (-1, size)).unflatten(-1, (copies, -1))
                stacks.append(own.movedim(-2, 1).flatten(1, 2))
            stacked = joined(stacks, 1)
            values = synthesis.like(stacked).T @ stacked.flatten(2)
            fields.append(values.view(stacked.shape).flatten(0, 1))
        return self.columns.unsorted(self.columns.rows(fields))


class Units(nn.Module):
    """The centre and the size of each channel of some features."""

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.centred = [kind.fibre is None for kind in features]
        self.centres = nn.ModuleList(Constant(np.zeros(count)) for count in features.values())
        self.sizes = nn.ModuleList(Constant(np.ones(count)) for count in features.values())

    def adapt(self, fields: Sequence[Tensor], magnitudes: Sequence[Tensor], inputs: bool) -> None:
        """A channel that holds only rounding is left small among inputs, and so among outputs."""
        for at, (field, magnitude) in enumerate(zip(fields, magnitudes, strict=True)):
            centre = field.flatten(0, -2).mean(0) * self.centred[at]
            size, whole = _spread(field - centre), _spread(magnitude)
            whole = torch.where(whole > 0, whole, 1.0)
            size = torch.where(size > _NOISE * whole, size, whole * (1 if inputs else _NOISE))
            self._pair(at)[0].assign(centre)
            self.resize(at, size)

    def resize(self, at: int, size: Tensor) -> None:
        self._pair(at)[1].assign(size)

    def standard(self, fields: Sequence[Tensor]) -> list[Tensor]:
        pairs = (self._pair(at) for at in range(len(fields)))
        return [
            (x - centre.like(x)) / size.like(x)
            for x, (centre, size) in zip(fields, pairs, strict=True)
        ]

    def restored(self, fields: Sequence[Tensor]) -> list[Tensor]:
        pairs = (self._pair(at) for at in range(len(fields)))
        return [
            x * size.like(x) + centre.like(x)
            for x, (centre, size) in zip(fields, pairs, strict=True)
        ]

    def _pair(self, at: int) -> tuple[Any, Any]:
        return self.centres[at], self.sizes[at]


class Gram(nn.Module):
    """The invariant forms of pairs of channels of two fields, and the lengths of one."""

    first: Tensor
    second: Tensor

    def __init__(self, forms: np.ndarray, left: int, right: int, counts: tuple[int, int]) -> None:
        super().__init__()
        self.left, self.right, self.size = left, right, forms.shape[1]
        first, second = np.indices(counts).reshape(2, -1)
        near = np.abs(first - second) <= (_MOST_PAIRED**2 // max(counts))
        chosen = near & (first <= second) if left == right else near
        order = np.argsort((first != second)[chosen], kind="stable")
        for name, channels in (("first", first), ("second", second)):
            self.register_buffer(name, torch.tensor(channels[chosen][order]), persistent=False)
        self.lengths = counts[0] * (left == right)
        self.channels = len(forms) * len(order) + self.lengths
        self.forms = Constant(forms.reshape(-1, forms.shape[-1]) / self.size**0.5)
        self.centre = Constant(np.zeros(self.channels))

    def products(self, fields: Sequence[Tensor]) -> Tensor:
        """`[sites, forms, batch, *free axes, pairs]`."""
        left = fields[self.left].index_select(-1, self.first).unflatten(0, (-1, self.size))
        right, forms = fields[self.right].index_select(-1, self.second), self.forms.like(left)
        mapped = forms @ right.unflatten(0, (len(left), -1)).flatten(2)
        return (
            mapped.unflatten(1, (-1, self.size)).unflatten(-1, left.shape[2:]) * left[:, None]
        ).sum(2)

    def forward(self, fields: Sequence[Tensor]) -> Tensor:
        products = self.products(fields)
        squares = products[..., : self.lengths].square().sum(1)
        lengths = (squares + _SOFTEST_LENGTH**2) ** 0.25
        return torch.cat([products.movedim(1, -2).flatten(-2), lengths], -1) - self.centre.like(
            products
        )


class Intake(nn.Module):
    """Takes input rows to scaled features, followed by their invariants."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.fibres, self.units = Fibres(layout, layout.inputs), Units(layout.first)
        self.made, kinds = list(layout.first.items()), list(layout.first)
        self._grams: list[Gram] = []
        for left, right in combinations_with_replacement(range(len(kinds)), 2):
            (sites, first), (other_sites, second) = kinds[left], kinds[right]
            if (
                first
                and second
                and sites == other_sites
                and len(forms := layout.catalogue.forms(first, second))
            ):
                counts = (layout.first[kinds[left]], layout.first[kinds[right]])
                self._grams.append(Gram(forms, left, right, counts))
                self.made.append((Kind(sites, None), self._grams[-1].channels))
        self.grams = nn.ModuleList(self._grams)
        self.stretched = [
            bool(kind.fibre and not kind.fibre.orthogonal and kind.fibre.units is not None)
            for kind in kinds
        ]

    def forward(self, rows: Tensor) -> list[Tensor]:
        fields = self.units.standard(self.fibres.features(rows))
        return fields + [gram(fields) for gram in self._grams]

    def sample(self, count: int, rng: torch.Generator, like: Tensor) -> Tensor:
        """Random rows of about the size of those that `adapt` saw."""
        noise = torch.randn(count, sum(self.fibres.columns.counts), generator=rng, device="cpu")
        return self.fibres.rows(self.units.restored(self.fibres.features(noise.to(like))))

    def adapt(self, rows: Tensor) -> None:
        raw = self.fibres.features(rows)
        self.units.adapt(raw, self.fibres.features(rows, absolute=True), inputs=True)
        for gram in self._grams:
            if gram.left == gram.right and self.stretched[gram.left]:
                self.units.resize(gram.left, _invariant_sizes(gram, raw))
        fields = self.units.standard(raw)
        for gram in self._grams:
            gram.centre.assign(gram(fields).flatten(0, -2).mean(0) + gram.centre.like(rows))


def _spread(field: Tensor) -> Tensor:
    return field.flatten(0, -2).square().mean(0).sqrt()


def _invariant_sizes(gram: Gram, fields: Sequence[Tensor]) -> Tensor:
    """Sizes that bring each channel's forms with the others to about 1.

    A boost makes the coordinates as large as it likes, so they say nothing of the scale.
    """
    plain = _spread(fields[gram.left])
    plain = torch.where(plain > 0, plain, 1.0)
    forms = _spread(gram.products(fields))
    ends, sizes = torch.cat([gram.first, gram.second]), plain
    for _ in range(20):
        relative = (forms / (sizes[gram.first] * sizes[gram.second])).square().repeat(2)
        means = torch.zeros_like(sizes).index_add(0, ends, relative) / ends.bincount()
        sizes = (sizes * means**0.25).maximum(10 * _NOISE * plain)
    return sizes
