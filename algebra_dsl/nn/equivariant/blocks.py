"""The nonlinear block of the network: invariants feed a perceptron, which gates the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.kernels.twice import joined
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.equivariant.layout import Channels, Kind, NetworkLayout, copies_of
from algebra_dsl.nn.equivariant.mixing import Mixer
from algebra_dsl.representations.spaces.hidden import LARGEST_PRODUCT

_FACTOR_GAIN, _UPDATE_GAIN, _PRODUCT_SIZE = 0.5, 0.3, 0.3
"""Small at the start, so that the degree of the network in its inputs grows only as needed."""
_OUTPUT_GAIN = 0.1
_FEWEST_UNITS = 8

Bilinear = dict[Kind, np.ndarray]
"""For each kind of result, the maps `[maps, size, left size, right size]` that give it."""


class BilinearProduct(nn.Module):
    """Bilinear maps of two fields, site by site and channel by channel. Each gives one field."""

    def __init__(self, maps: Sequence[np.ndarray]) -> None:
        super().__init__()
        self.sizes, self.counts = maps[0].shape[1:], [len(each) for each in maps]
        rows = np.concatenate([each * len(each) ** 0.5 / np.linalg.norm(each) for each in maps])
        # A few forms are cheaper without the outer product, which a large fibre could not afford.
        self.direct = len(rows) < self.sizes[0]
        self.rows = ConstantTable(rows.reshape(-1, self.sizes[1] if self.direct else rows[0].size))
        is_dot = len(rows) == 1 and np.array_equal(maps[0][0], np.eye(self.sizes[0]))
        self.dot = float(rows[0, 0, 0]) if is_dot else 0.0
        """The factor, if the only map is the plain inner product."""

    def forward(self, left: Tensor, right: Tensor) -> list[Tensor]:
        if left.shape[-1] > right.shape[-1]:
            left = left[..., : right.shape[-1]]
        elif left.shape[-1] < right.shape[-1]:
            right = right[..., : left.shape[-1]]
        (first, second), rest = self.sizes, left.shape[1:]
        if len(left) == first and self.dot:
            return [(left * right).sum(0, keepdim=True) * self.dot]
        if len(left) == first and not self.direct:  # One site needs fewer steps.
            values = self.rows.like(left) @ (left[:, None] * right).reshape(first * second, -1)
            return list(values.view(len(values), *rest).split(self.counts))
        sites, places = len(left) // first, prod(rest)
        rows = self.rows.like(left).expand(sites, -1, -1)
        right = right.reshape(sites, second, places)
        if self.direct:
            mapped = torch.bmm(rows, right).view(sites, sum(self.counts), first, places)
            values = (mapped * left.reshape(sites, 1, first, places)).sum(2)
        else:
            outer = left.reshape(sites, first, 1, places) * right[:, None]
            values = torch.bmm(rows, outer.reshape(sites, first * second, places))
        parts = values.split(self.counts, 1) if len(self.counts) > 1 else [values]
        return [part.reshape(sites * part.shape[1], *rest) for part in parts]


class ResidualBlock(nn.Module):
    """One step from the features `before` to the features `after`.

    Three linear images are taken of each field with a fibre. Two are multiplied, which gives
    invariants and new fields. The scalars and invariants pass through a layer of activations and
    products, and also give the gates that scale the third image. All of that is added to the input.

    Where the scalars and invariants of a site have a root mean square above `bound`, they and the
    products are scaled down to it. So a block is a polynomial near the origin, and linear far away.
    If it is `smooth`, that scaling sets in gradually, so that the derivatives are continuous too.
    """

    def __init__(
        self,
        layout: NetworkLayout,
        before: Channels,
        after: Channels,
        bound: float | None,
        last: bool,
        smooth: bool = False,
    ) -> None:
        super().__init__()
        plan, kinds = layout.plan, list(before)
        self.scalars = [at for at, kind in enumerate(kinds) if kind.fibre is None]
        moving = [kind for kind in kinds if kind.fibre]
        pairs = dict(_bilinear_maps(layout, moving, after))
        gated = [kind for kind in moving if any(plan.links(kind.atoms, k.atoms) for k in after)]
        multiplied = {kind for pair in pairs for kind in pair}
        images = {kind: 2 * (kind in multiplied) + (kind in gated) for kind in moving}
        used = [kind for kind in moving if images[kind]]
        self.images = [images[kind] for kind in used]
        factors = [(kind, images[kind] * before[kind]) for kind in used]
        self.factors = Mixer(plan, copies_of(before), copies_of(factors), gain=_FACTOR_GAIN)

        self.pairs = [(used.index(left), used.index(right)) for left, right in pairs]
        self.products = nn.ModuleList(
            BilinearProduct([each for maps in found.values() for each in maps])
            for found in pairs.values()
        )
        results = [
            (kind, min(before[left], before[right]))
            for (left, right), found in pairs.items()
            for kind, maps in found.items()
            for _ in maps
        ]
        self.invariant = [kind.fibre is None for kind, _ in results]

        self.parts: list[list[int]] = []
        """At each site, how many channels are activated, how many multiplied, and the gates."""
        self.gated: list[list[int]] = []
        self.nodes: list[int] = []
        """At each site, the number of nodes if the inputs hold a graph there, and else 0."""
        inner, made = [], []
        for scalar in dict.fromkeys(Kind(kind.sites, None) for kind in kinds):
            count = max(before.get(scalar, 0), _FEWEST_UNITS)
            at_site = [kind for kind in gated if kind.sites == scalar.sites]
            self.gated.append([used.index(kind) for kind in at_site])
            self.parts.append([count, count // 2, count // 2, *(before[kind] for kind in at_site)])
            self.nodes.append(_nodes(layout, scalar))
            inner.append((scalar, sum(self.parts[-1])))
            made += [(scalar, count), *[(scalar, count // 2)] * (2 if self.nodes[-1] else 1)]
            made += [(kind, before[kind]) for kind in at_site]
        products = [each for each in results if each[0].fibre]
        scalars = [each for each in (*before.items(), *results) if each[0].fibre is None]
        self.bound, self.smooth = bound, smooth
        self.sites = [
            (
                [at for at, (kind, _) in enumerate(scalars) if kind.sites == sites],
                [at for at, (kind, _) in enumerate(products) if kind.sites == sites],
            )
            for sites in dict.fromkeys(kind.sites for kind, _ in scalars)
        ]
        """For each kind of site, the numbers of its scalars and of its other products."""
        self.inner = Mixer(plan, copies_of(scalars), copies_of(inner))

        made += products
        gain = _OUTPUT_GAIN if last else _UPDATE_GAIN
        self.update = Mixer(plan, copies_of(made), copies_of(after), gain=gain)
        self.kept = [kinds.index(kind) if kind in before else None for kind in after]
        self.skip = None
        if last or any(after.get(kind) != channels for kind, channels in before.items()):
            self.skip = Mixer(plan, copies_of(before), copies_of(after), False, gain if last else 1)

    def forward(self, bases: Any, fields: list[Tensor]) -> list[Tensor]:
        factors = self.factors(bases, fields) if self.images else []
        images = [each.chunk(count, -1) for each, count in zip(factors, self.images, strict=True)]
        results = [
            result
            for (left, right), product in zip(self.pairs, self.products, strict=True)
            for result in product(images[left][0], images[right][1])
        ]
        scalars, made = [fields[at] for at in self.scalars], []
        products: list[Tensor] = []
        for result, invariant in zip(results, self.invariant, strict=True):
            (scalars if invariant else products).append(result)
        if self.bound is not None:
            self._limit(scalars, products, self.bound)
        inner = self.inner(bases, scalars, like=fields[0])
        for units, sizes, gated, nodes in zip(
            inner, self.parts, self.gated, self.nodes, strict=True
        ):
            activated, left, right, *gates = units.split(sizes, -1)
            made += [functional.silu(activated.contiguous()), _PRODUCT_SIZE * left * right]
            made += [_PRODUCT_SIZE * _composed(left, right, nodes)] if nodes else []
            made += [_scaled(images[at][-1], gate) for at, gate in zip(gated, gates, strict=True)]
        updates = self.update(bases, made + products)
        if self.skip is not None:
            return [old + new for old, new in zip(self.skip(bases, fields), updates, strict=True)]
        pairs = zip(self.kept, updates, strict=True)
        return [new if at is None else fields[at] + new for at, new in pairs]

    def _limit(self, scalars: list[Tensor], products: list[Tensor], bound: float) -> None:
        for of_scalars, of_products in self.sites:
            square = joined([scalars[at] for at in of_scalars], -1).square().mean(-1, keepdim=True)
            excess = square / bound**2
            factor = (1 + excess if self.smooth else excess.clamp(min=1)).rsqrt()
            for at in of_scalars:
                scalars[at] = factor * scalars[at]
            for at in of_products:
                products[at] = _scaled(products[at], factor)


def _nodes(layout: NetworkLayout, kind: Kind) -> int:
    is_square = len(kind.sites) == 2 and kind.sites[0] is kind.sites[1]
    return kind.sites[0].size if is_square and kind in layout.first else 0


def _composed(left: Tensor, right: Tensor, nodes: int) -> Tensor:
    """The matrix product of each channel, which counts paths and so triangles."""
    if len(left) == 1:  # The two axes are free.
        return torch.einsum("sbikc,sbkjc->sbijc", left, right) / nodes**0.5
    left, right = left.unflatten(0, (nodes, nodes)), right.unflatten(0, (nodes, nodes))
    return torch.einsum("ikbc,kjbc->ijbc", left, right).flatten(0, 1) / nodes**0.5


def _scaled(field: Tensor, gate: Tensor) -> Tensor:
    if len(gate) == 1:
        return gate * field
    return (gate[:, None] * field.unflatten(0, (len(gate), -1))).flatten(0, 1)


def _bilinear_maps(
    layout: NetworkLayout, moving: Sequence[Kind], after: Channels
) -> Iterator[tuple[tuple[Kind, Kind], Bilinear]]:
    """Each pair of kinds at the same sites, with its forms and its maps to the fibres `after`."""
    catalogue, minor = layout.catalogue, set(layout.minor)
    wanted = list(dict.fromkeys(kind.fibre for kind in after if kind.fibre))
    for left, right in combinations_with_replacement(moving, 2):
        (sites, first), (other_sites, second) = left, right
        if sites != other_sites or first is None or second is None:
            continue
        found = {Kind(sites, None): catalogue.forms(first, second)[:, None]}
        if first.size * second.size <= LARGEST_PRODUCT:
            for piece in wanted:
                maps = catalogue.maps_from((first, second), piece)
                if len(maps) and not (piece in minor and {first, second} & minor):
                    shape = (len(maps), piece.size, first.size, second.size)
                    found[Kind(sites, piece)] = maps.reshape(shape)
        if found := {kind: maps for kind, maps in found.items() if len(maps)}:
            yield (left, right), found
