"""Faithful representations of finite groups, as sums of real irreducibles."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import islice

import numpy as np

from algebra_dsl.budget import Meter
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.errors import listing
from algebra_dsl.representations.constructions import action_matrices
from algebra_dsl.representations.finite.characters import CharacterTable
from algebra_dsl.representations.finite.choice import smallest_faithful
from algebra_dsl.representations.finite.components import LARGEST_DECOMPOSED, components_of
from algebra_dsl.representations.finite.orbits import image_order, short_orbit
from algebra_dsl.representations.result import Representation, proved_faithful, too_small
from algebra_dsl.theory import Theory

_MOST_SUMS = 64
_MOST_ENTRIES = 10_000_000
"""Building a piece takes a few arrays of its size times the order of the group."""


def from_characters(
    theory: Theory,
    table: CharacterTable,
    action: PointMaps,
    dim: int | None,
    rng: np.random.Generator,
) -> Representation | None:
    """A faithful irreducible of size `dim`, or else the smallest faithful sum.

    Of equal pieces, those in the natural `action` come first.
    """
    on_generators = table.values[:, table.group.real_classes[table.group.generators]].sum(axis=1)
    ranked = np.lexsort((-on_generators.round(9), table.sizes, ~table.occurs_in(action)))
    sizes = table.sizes[ranked]
    chosen, smallest = smallest_faithful(sizes, table.kernels[ranked], table.class_sizes)
    least = int(sizes[chosen].sum())
    if dim is not None and dim < least:
        if not smallest:
            return None
        raise too_small(theory, dim, least, _why_not(table, dim))
    largest = _MOST_ENTRIES // table.group.order
    if sizes[chosen].max() > largest:
        return None
    whole = np.flatnonzero(
        (sizes == dim) & (table.kernels[ranked].sum(1) == 1) & (sizes <= largest)
    )
    chosen = whole[:1].tolist() or chosen
    chosen += _fill(sizes.tolist(), chosen, dim, largest // 10)
    blocks = [table.matrices(ranked[piece], rng) for piece in chosen]
    reason = "by their characters, the kernels of its pieces share only the identity"
    minimal = smallest and dim in (None, least)
    return proved_faithful(theory, blocks, "real irreducibles", reason, dim, minimal)


def from_action(
    theory: Theory,
    action: PointMaps,
    order: int,
    dim: int | None,
    meter: Meter,
) -> Representation | None:
    """The smallest faithful sum of pieces of `action`, for a group too large to list."""
    fits = action.shape[1] <= LARGEST_DECOMPOSED
    if not (fits and (components := components_of(action_matrices(action)))):
        return None
    sizes = [component.piece.size for component in components]
    moving = [place for place, component in enumerate(components) if not component.piece.trivial]
    orbits = {
        place: orbit for place in moving if (orbit := short_orbit(components[place])) is not None
    }
    sums = islice(_by_total(list(orbits), sizes), _MOST_SUMS)
    faithful = (s for s in sums if image_order([orbits[at] for at in s], order, meter) == order)
    chosen = next(faithful, moving)
    if dim is not None and dim < sum(sizes[place] for place in chosen):
        return None
    blocks = [
        components[place].matrices
        for place in chosen + _fill(sizes, chosen, dim, LARGEST_DECOMPOSED)
    ]
    method = f"real irreducibles of an action on {action.shape[1]} points"
    return proved_faithful(
        theory, blocks, method, f"it permutes vectors in {order:,} different ways", dim
    )


def _fill(sizes: Sequence[int], chosen: Sequence[int], dim: int | None, largest: int) -> list[int]:
    """Further pieces, each once and in the order given, as far as they fit."""
    room = (dim or 0) - sum(sizes[place] for place in chosen)
    added = []
    for place, size in enumerate(sizes):
        if size <= min(room, largest) and place not in chosen:
            added.append(place)
            room -= size
    return added


def _by_total(places: Sequence[int], sizes: Sequence[int]) -> Iterator[list[int]]:
    """The nonempty subsets of `places`, by their total size."""
    pending: list[tuple[int, list[int]]] = [(sizes[place], [place]) for place in places]
    pending.sort()
    while pending:
        total, subset = heappop(pending)
        yield subset
        for place in places:
            if place > subset[-1]:
                heappush(pending, (total + sizes[place], [*subset, place]))


def _why_not(table: CharacterTable, dim: int) -> str:
    return (
        f"its real irreducibles have the sizes {_tally(table.sizes.tolist())}, "
        f"and every sum of size {dim} has a kernel"
    )


def _tally(sizes: Iterable[int]) -> str:
    distinct, counts = np.unique(list(sizes), return_counts=True)
    pairs = zip(distinct, counts, strict=True)
    return listing(f"{size} ({count} of them)" if count > 1 else f"{size}" for size, count in pairs)
