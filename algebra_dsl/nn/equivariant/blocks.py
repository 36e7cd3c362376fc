"""The nonlinear block of the network: invariants feed a perceptron, which gates the rest."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.nn.equivariant.constants import Constant
from algebra_dsl.nn.equivariant.layout import Features, Kind, Layout, copies_of
from algebra_dsl.nn.equivariant.mixing import Mixer
from algebra_dsl.representations.spaces.hidden import LARGEST_PRODUCT

_FACTOR_GAIN, _UPDATE_GAIN, _PRODUCT_SIZE = 0.5, 0.3, 0.3
"""Small at the start, so that the degree of the network in its inputs grows only as needed."""
_FEWEST_UNITS = 8


class Product(nn.Module):
    """Bilinear maps of two fields, site by site and channel by channel.

    Each tensor of `maps` is `[maps, size, left size, right size]`, and gives one field.
    """

    def __init__(self, maps: Sequence[np.ndarray]) -> None:
        super().__init__()
        self.shapes, self.sizes = [each.shape[:2] for each in maps], maps[0].shape[2:]
        rows = np.concatenate([each.reshape(-1, *self.sizes) for each in maps])
        rows = rows / np.sqrt(np.square(rows).sum((1, 2)).mean())
        # A few forms are cheaper without the outer product, which a large fibre could not afford.
        self.direct = len(rows) < self.sizes[0]
        self.rows = Constant(
            rows.reshape(len(rows) * self.sizes[0] if self.direct else len(rows), -1)
        )

    def forward(self, left: Tensor, right: Tensor) -> list[Tensor]:
        channels = min(left.shape[-1], right.shape[-1])
        left, right = (
            each if each.shape[-1] == channels else each[..., :channels] for each in (left, right)
        )
        rest, rows = left.shape[1:], self.rows.like(left)
        left = left.unflatten(0, (-1, self.sizes[0])).flatten(2)
        right = right.unflatten(0, (-1, self.sizes[1])).flatten(2)
        if self.direct:
            mapped = (rows @ right).unflatten(1, (-1, self.sizes[0]))
            values = (mapped * left[:, None]).sum(2)
        else:
            values = rows @ (left[:, :, None] * right[:, None]).flatten(1, 2)
        parts = values.split([count * size for count, size in self.shapes], 1)
        return [
            part.view(len(part), count, size, *rest).movedim(1, -2).flatten(-2).flatten(0, 1)
            for part, (count, size) in zip(parts, self.shapes, strict=True)
        ]


class Block(nn.Module):
    """One step from the features `before` to the features `after`.

    Three linear images are taken of each field with a fibre. Two are multiplied, which gives
    invariants and new fields. The scalars and invariants pass through a layer of activations and
    products, and also give the gates that scale the third image. All of that is added to the input.
    """

    def __init__(
        self, layout: Layout, before: Features, after: Features, gain: float | None = None
    ):
        super().__init__()
        plan = layout.plan
        self.scalars = [at for at, kind in enumerate(before) if kind.fibre is None]
        moving = {kind: channels for kind, channels in before.items() if kind.fibre}
        tripled = {kind: 3 * channels for kind, channels in moving.items()}
        self.factors = (
            Mixer(plan, copies_of(before), copies_of(tripled), gain=_FACTOR_GAIN)
            if moving
            else None
        )
        invariants, products = self._choose_products(layout, moving, after)
        units = {
            kind.sites: max(before.get(Kind(kind.sites, None), 0), _FEWEST_UNITS) for kind in before
        }
        self.parts = []
        """At each site, how many channels are activated, how many multiplied, and the gates."""
        self.gated = []
        for sites, count in units.items():
            own = [at for at, kind in enumerate(moving) if kind.sites == sites]
            self.gated.append(own)
            self.parts.append(
                [count, count // 2, count // 2, *(list(moving.values())[at] for at in own)]
            )
        scalars = [(kind, channels) for kind, channels in before.items() if kind.fibre is None]
        inner = [
            (Kind(sites, None), sum(parts)) for sites, parts in zip(units, self.parts, strict=True)
        ]
        self.inner = Mixer(plan, copies_of([*scalars, *invariants]), copies_of(inner))
        made = []
        for (sites, count), own in zip(units.items(), self.gated, strict=True):
            made += [
                (Kind(sites, None), count + count // 2),
                *(list(moving.items())[at] for at in own),
            ]
        self.update = Mixer(
            plan, copies_of([*made, *products]), copies_of(after), gain=gain or _UPDATE_GAIN
        )
        same = list(before.items()) == list(after.items())
        self.skip = (
            None if same else Mixer(plan, copies_of(before), copies_of(after), False, gain or 1.0)
        )

    def forward(self, bases: Any, fields: list[Tensor]) -> list[Tensor]:
        images = [each.chunk(3, -1) for each in self.factors(bases, fields)] if self.factors else []
        invariants, products = [], []
        for (left, right, invariant), product in zip(self.pairs, self.products, strict=True):
            results = product(images[left][0], images[right][1])
            (invariants if invariant else products).extend(results)
        scalars = [fields[at] for at in self.scalars] + invariants
        made = []
        inner = self.inner(bases, scalars, like=fields[0])
        for units, sizes, gated in zip(inner, self.parts, self.gated, strict=True):
            activated, left, right, *gates = units.split(sizes, -1)
            made.append(torch.cat([functional.silu(activated), _PRODUCT_SIZE * left * right], -1))
            for at, gate in zip(gated, gates, strict=True):
                image = images[at][2].unflatten(0, (len(gate), -1))
                made.append((gate[:, None] * image).flatten(0, 1))
        updates = self.update(bases, made + products)
        kept = fields if self.skip is None else self.skip(bases, fields)
        return [old + new for old, new in zip(kept, updates, strict=True)]

    def _choose_products(
        self, layout: Layout, moving: Features, after: Features
    ) -> tuple[list[tuple[Kind, int]], list[tuple[Kind, int]]]:
        """Sets `pairs` and `products`, and gives the invariants and other fields that they make."""
        catalogue, kinds = layout.catalogue, list(moving)
        wanted = list(dict.fromkeys(kind.fibre for kind in after if kind.fibre))
        self.pairs: list[tuple[int, int, bool]] = []
        self.products = nn.ModuleList()
        invariants, others = [], []
        for left, right in combinations_with_replacement(range(len(kinds)), 2):
            (sites, first), (other_sites, second) = kinds[left], kinds[right]
            if sites != other_sites or first is None or second is None:
                continue
            channels = min(moving[kinds[left]], moving[kinds[right]])
            if len(forms := catalogue.forms(first, second)):
                self.pairs.append((left, right, True))
                self.products.append(Product([forms[:, None]]))
                invariants.append((Kind(sites, None), len(forms) * channels))
            if first.size * second.size > LARGEST_PRODUCT or {first, second} <= {*layout.minor}:
                continue
            found = {piece: catalogue.maps_from((first, second), piece) for piece in wanted}
            if found := {piece: maps for piece, maps in found.items() if len(maps)}:
                shape = (first.size, second.size)
                self.pairs.append((left, right, False))
                self.products.append(
                    Product([each.reshape(*each.shape[:2], *shape) for each in found.values()])
                )
                others += [
                    (Kind(sites, piece), len(maps) * channels) for piece, maps in found.items()
                ]
        return invariants, others
