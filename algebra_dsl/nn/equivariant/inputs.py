"""The first step of the network: scale the inputs, and add the invariants of their pairs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.equivariant.extrapolation import by_example
from algebra_dsl.nn.equivariant.layout import Channels, Kind, NetworkLayout
from algebra_dsl.nn.equivariant.scaling import NOISE, Fibres, Units, spread
from algebra_dsl.representations.spaces.pieces import Catalogue, Piece

_MOST_PAIRS = 256
_SOFTEST_LENGTH = 0.01
_LARGEST_SQUARED = 6


class Gram(nn.Module):
    """The invariant forms of pairs of channels of two fields, and the lengths that they give.

    With `squared`, the forms take each vector's tensor square. That is how distances arise where
    translations leave no inner product.
    """

    def __init__(
        self, forms: np.ndarray, fields: tuple[int, int], counts: tuple[int, int], squared: bool
    ) -> None:
        super().__init__()
        self.fields, self.squared, self.sizes = fields, squared, forms.shape[1:]
        same = fields[0] == fields[1]
        reach = min(_MOST_PAIRS // max(counts), max(counts))
        first, offsets = np.indices((counts[0], 2 * reach + 1)).reshape(2, -1)
        second = first + offsets - reach
        chosen = (second >= (first + squared if same else 0)) & (second < counts[1])
        order = np.argsort((first != second)[chosen], kind="stable")
        self.first, self.second = (
            ConstantTable(channels[chosen][order], saved=False) for channels in (first, second)
        )
        self.lengths = len(order) if squared else counts[0] * same
        self.channels = len(forms) * len(order) + self.lengths
        self.forms = ConstantTable(forms.reshape(-1, forms.shape[-1]) / self.sizes[0] ** 0.5)
        self.centre = ConstantTable(np.zeros(self.channels))

    def products(self, fields: Sequence[Tensor], pooled: bool = False) -> Tensor:
        """`[sites, forms, batch, *free axes, pairs]`. If `pooled`, with the mean of the sites."""
        left = self._factor(fields[self.fields[0]], self.first, self.sizes[0])
        right = self._factor(fields[self.fields[1]], self.second, self.sizes[1])
        if pooled:
            right = right.mean((0, *range(3, right.ndim - 1)), keepdim=True).expand_as(right)
        mapped = self.forms.like(left) @ right.flatten(2)
        mapped = mapped.unflatten(1, (-1, self.sizes[0])).unflatten(-1, left.shape[2:])
        return (mapped * left[:, None]).sum(2)

    def forward(self, fields: Sequence[Tensor]) -> Tensor:
        products = self.products(fields)
        squares = products[..., : self.lengths].square().sum(1)
        lengths = (squares + _SOFTEST_LENGTH**2) ** 0.25
        invariants = torch.cat([products.movedim(1, -2).flatten(-2), lengths], -1)
        return invariants - self.centre.like(products)

    def adapt(self, fields: Sequence[Tensor]) -> None:
        if self.squared and (size := self.products(fields).square().mean().sqrt()) > NOISE**4:
            self.forms.assign(self.forms.exact() / size)
        self.centre.assign(self(fields).flatten(0, -2).mean(0) + self.centre.exact())

    def _factor(self, field: Tensor, chosen: ConstantTable, size: int) -> Tensor:
        channels = chosen.like(field)
        if not self.squared:
            return field.index_select(-1, channels).unflatten(0, (-1, size))
        vectors = field.index_select(-1, channels).unflatten(0, (-1, round(size**0.5)))
        return (vectors[:, :, None] * vectors[:, None]).flatten(1, 2)


class InputFeatures(nn.Module):
    """Takes input rows to scaled fields, and follows those by their invariants if `invariants`."""

    def __init__(self, layout: NetworkLayout, invariants: bool) -> None:
        super().__init__()
        self.fibres, self.units = Fibres(layout, layout.inputs), Units(layout.first)
        self.made, kinds = list(layout.first.items()), list(layout.first)
        grams = grams_of(layout.catalogue, layout.first) if invariants else []
        self.made += [(Kind(kinds[gram.fields[0]].sites, None), gram.channels) for gram in grams]
        self.grams: Any = nn.ModuleList(grams)
        self.boosted = [is_boosted(kind) for kind in kinds]
        self.has_sites = [bool(kind.sites) for kind in kinds]
        self._sizes = [kind.fibre.size if kind.fibre else 1 for kind in kinds]
        has_forms = any(self.boosted[gram.fields[0]] for gram in grams)
        self.has_size = all(kind.fibre.units is not None for kind in kinds if kind.fibre) and (
            has_forms or not all(self.boosted)
        )
        """Whether `squares` measures an input. Shrinking a point would change its closing 1."""

    def standard(self, rows: Tensor) -> list[Tensor]:
        return self.units.standard(self.fibres.features(rows))

    def forward(self, fields: list[Tensor]) -> list[Tensor]:
        return fields + [gram(fields) for gram in self.grams]

    def squares(self, fields: Sequence[Tensor]) -> Tensor:
        """`[batch, terms]`: each channel's mean square, or under boosts the sizes of its forms."""
        found = [
            field.square().unflatten(0, (-1, size)).mean(1)
            for field, size, boosted in zip(fields, self._sizes, self.boosted, strict=True)
            if not boosted
        ]
        for gram in self.grams:
            if self.boosted[at := gram.fields[0]]:
                for pooled in (False, True)[: 1 + self.has_sites[at]]:
                    found.append(gram.products(fields, pooled).abs().flatten(0, 1))
        return by_example(found)

    def sample(self, count: int, rng: torch.Generator, like: Tensor) -> Tensor:
        """Random rows of about the size of those that `adapt` saw."""
        noise = torch.randn(count, sum(self.fibres.columns.counts), generator=rng, device="cpu")
        return self.fibres.rows(self.units.restored(self.fibres.features(noise.to(like))))

    def adapt(self, rows: Tensor) -> None:
        raw = self.fibres.features(rows)
        self.units.adapt(raw, self.fibres.features(rows, absolute=True), inputs=True)
        for gram in self.grams:
            if gram.fields[0] == gram.fields[1] and self.boosted[gram.fields[0]]:
                self.units.resize(gram.fields[0], invariant_sizes(gram, raw))
        fields = self.units.standard(raw)
        for gram in self.grams:
            gram.adapt(fields)


def is_boosted(kind: Kind) -> bool:
    return bool(kind.fibre and not kind.fibre.orthogonal and kind.fibre.units is not None)


def grams_of(catalogue: Catalogue, features: Channels) -> list[Gram]:
    return [gram for gram in _grams(catalogue, features) if gram.channels]


def _grams(catalogue: Catalogue, features: Channels) -> Iterator[Gram]:
    kinds, counts = list(features), list(features.values())
    for left, right in combinations_with_replacement(range(len(kinds)), 2):
        (sites, first), (other_sites, second) = kinds[left], kinds[right]
        if first and second and sites == other_sites:
            fields, channels = (left, right), (counts[left], counts[right])
            if len(forms := catalogue.forms(first, second)):
                yield Gram(forms, fields, channels, squared=False)
            if left == right and first.units is None and first.size <= _LARGEST_SQUARED:
                yield from (
                    Gram(each, fields, channels, True) for each in _wedges(catalogue, first)
                )


def _wedges(catalogue: Catalogue, fibre: Piece) -> Iterator[np.ndarray]:
    """The forms on the smallest piece of a product of two vectors, as forms of their squares."""
    piece, maps = min(catalogue.split((fibre, fibre)).rows.items(), key=lambda p: p[0].size)
    if len(forms := catalogue.forms(piece, piece)):
        rows = maps.reshape(len(maps), piece.size, fibre.size, fibre.size)
        quartic = np.einsum("fpq,mpab,mqcd->mfacbd", forms, rows, rows)
        yield quartic.reshape(-1, fibre.size**2, fibre.size**2)


def invariant_sizes(gram: Gram, fields: Sequence[Tensor]) -> Tensor:
    """Sizes that bring each channel's forms with the others to about 1.

    A boost makes the coordinates as large as it likes, so they say nothing of the scale. Nor do
    the forms at one site: two light particles have a large product, and sites meet in their mean.
    """
    plain = spread(fields[gram.fields[0]])
    plain = torch.where(plain > 0, plain, 1.0)
    forms = spread(gram.products(fields)).maximum(spread(gram.products(fields, pooled=True)))
    first, second = gram.first.exact(), gram.second.exact()
    ends, sizes = torch.cat([first, second]), plain
    for _ in range(20):
        relative = (forms / (sizes[first] * sizes[second])).square().repeat(2)
        means = torch.zeros_like(sizes).index_add(0, ends, relative) / ends.bincount()
        sizes = (sizes * means**0.25).maximum(10 * NOISE * plain)
    return sizes
