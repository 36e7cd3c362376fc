"""Values for the variables of a law: every combination where there are few, or random ones."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.laws.interpretation import Interpretation, Latents, law_sizes
from algebra_dsl.laws.tuples import parts_in
from algebra_dsl.nn.precision import as_rows, is_exact
from algebra_dsl.theory import REAL, Law

_RANDOM = 1024
_BATCH = 128
_LARGEST_EXTENTS = (1, 2, 3, 3, 3, 4, 6, 9)
"""Of each batch in turn."""
_ENTRIES_PER_BATCH = 500_000
_DRAWS_FOR_A_DOMAIN = 4096
_LARGEST_DOMAIN = 256
_FEWEST_REALS = 32

Pools = Mapping[str, Tensor]
"""For each sort, the values that its variables range over, one in each row."""
Sizes = Mapping[str, int]
Values = Mapping[str, Tensor]


class _Limit(NamedTuple):
    assignments: int
    entries: int


_WHOLE_NUMBERS, _FRACTIONS = _Limit(2**22, 2**25), _Limit(2**15, 2**20)
"""How much of one law is enumerated. Whole numbers are worth more, as they index tables."""


def read_pools(latents: Any, algebra: Interpretation[Any]) -> Pools:
    """A user's `latents` by sort."""
    sorts = [sort.name for sort in algebra.theory.sorts]
    if not isinstance(latents, Mapping):
        latents = dict.fromkeys(_own_sorts(algebra), latents)
    pools = {}
    for sort, given in latents.items():
        if sort not in sorts:
            message = f"`latents` has `{sort}`, which is not a sort of {algebra.theory.name}"
            raise AlgebraError(message, hint=suggest(str(sort), sorts))
        is_real = sort == REAL.name and REAL in algebra.theory.sorts
        pool = algebra.read_latents(_as_column(given) if is_real else given)
        if pool.ndim == 0 or pool.numel() == 0:
            raise AlgebraError(
                f"the latents of sort {sort} have the shape {list(pool.shape)}",
                hint="Give a tensor with one in each row; for several sorts, a dictionary of them.",
            )
        pools[sort] = pool
    needed = {variable.sort.name for law in algebra.theory.laws for variable in law.variables}
    if missing := sorted(needed & {*_own_sorts(algebra)} - set(pools)):
        raise AlgebraError(f"the laws need latents of sort {listing(missing)}")
    return pools


def with_reals(latents: Latents | None, law: Law, algebra: Interpretation[Any]) -> Latents | None:
    """`latents`, with standard normal numbers for the variables of sort Real if it has none."""
    if latents is None or all(variable.sort != REAL for variable in law.variables):
        return latents
    pools = latents if isinstance(latents, Mapping) else dict.fromkeys(_own_sorts(algebra), latents)
    like = parts_in(next(iter(pools.values()), None))[0]
    if not isinstance(like, Tensor):
        return latents
    if REAL.name in pools:
        return {**pools, REAL.name: _as_column(pools[REAL.name])}
    numbers = torch.randn(max(len(like), _FEWEST_REALS), 1, device="cpu")
    dtype = like.dtype if like.is_floating_point() else numbers.dtype
    return {**pools, REAL.name: numbers.to(dtype).to(like.device)}


def _own_sorts(algebra: Interpretation[Any]) -> list[str]:
    """Those that latents without the name of a sort are meant for."""
    return [sort.name for sort in algebra.theory.sorts if sort != REAL] or [REAL.name]


def _as_column(numbers: Any) -> Any:
    return numbers[:, None] if getattr(numbers, "ndim", 0) == 1 else numbers


def small_domains(algebra: Interpretation[Any]) -> Pools:
    """All the values of the sorts whose samples keep to a few whole numbers, as a table's do."""
    pools, rng = {}, torch.Generator().manual_seed(0)
    for sort in algebra.theory.sorts:
        if not algebra.can_sample or sort.extents:
            continue
        some = algebra.sample(sort.name, (), 8, rng)
        are_words = algebra.theory.generators and some.ndim == 2 and not some.is_floating_point()
        if is_whole(some) and not are_words:
            pool = distinct_rows(algebra.sample(sort.name, (), _DRAWS_FOR_A_DOMAIN, rng))
            if len(pool) <= _LARGEST_DOMAIN:
                pools[sort.name] = pool
    return pools


def pool_rows(ranges: Values, count: int | None, rng: torch.Generator) -> Iterator[Values]:
    """Batches of rows of each variable's range: every assignment if they are few enough.

    Otherwise any two variables take every pair of values, which reaches each entry of a table.
    Where those too are many, there are about `count` random assignments.
    """
    entries = max(pool[0].numel() for pool in ranges.values())
    most = count or _most_assignments(ranges)

    def size(names: tuple[str, ...]) -> int:
        return math.prod(len(ranges[name]) for name in names)

    plans = ([tuple(ranges)], list(combinations(ranges, 2)))
    plan = next((each for each in plans if 0 < sum(map(size, each)) <= most), [()])
    step = max(1, _ENTRIES_PER_BATCH // (entries * len(ranges)))
    for listed in plan:
        total = size(listed) if listed else count or _RANDOM
        for start in range(0, total, step):
            places = np.arange(start, min(start + step, total))
            shape = [len(ranges[name]) for name in listed]
            rows = dict(zip(listed, np.unravel_index(places, shape) if listed else (), strict=True))
            yield {
                name: torch.from_numpy(np.ascontiguousarray(rows[name]))
                if name in rows
                else torch.randint(len(pool), places.shape, generator=rng, device="cpu")
                for name, pool in ranges.items()
            }


def extreme_rows(ranges: Values) -> Iterator[Values]:
    """Every choice among the values at the edges of each range, where saturation first shows."""

    def edges(pool: Tensor) -> Tensor:
        entries = torch.cat([as_rows(part).double() for part in parts_in(pool)], 1)
        entries = entries.nan_to_num(0, 0, 0)
        lengths = entries.norm(dim=1)
        keys = torch.stack([entries.amax(1), -entries.amin(1), lengths, -lengths])
        return keys.argmax(1).unique()

    choices = [edges(pool) for pool in ranges.values()]
    entries = sum(pool[0].numel() for pool in ranges.values())
    if entries * math.prod(map(len, choices)) <= _ENTRIES_PER_BATCH:
        grids = torch.meshgrid(*choices, indexing="ij")
        yield {name: grid.flatten() for name, grid in zip(ranges, grids, strict=True)}


def has_every_assignment(ranges: Values, count: int | None) -> bool:
    """Whether the ranges are of whole numbers, and `pool_rows` gives every choice among them."""
    total = math.prod(map(len, ranges.values()))
    return all(map(is_whole, ranges.values())) and total <= (count or _most_assignments(ranges))


def _most_assignments(ranges: Values) -> int:
    limit = _WHOLE_NUMBERS if all(map(is_whole, ranges.values())) else _FRACTIONS
    return min(limit.assignments, limit.entries // max(pool[0].numel() for pool in ranges.values()))


def sampled(
    algebra: Interpretation[Any], law: Law, count: int | None, rng: torch.Generator
) -> Iterator[tuple[Sizes, Values]]:
    """Batches of the algebra's own random values, with the extents that each batch has."""
    names, turn, left = law_sizes(law), 0, count or _RANDOM
    while left > 0:
        largest = _LARGEST_EXTENTS[turn % len(_LARGEST_EXTENTS)]
        drawn = torch.randint(1, largest + 1, (len(names),), generator=rng, device="cpu").tolist()
        sizes = dict(zip(names, drawn, strict=True))
        sides = algebra.sides(law, algebra.sample_values(law, 1, rng, sizes))
        room = 2 * _ENTRIES_PER_BATCH // sum(lhs.numel() for lhs, _ in sides)
        batch = max(1, min(left, _BATCH if names else _RANDOM, room))
        yield sizes, algebra.sample_values(law, batch, rng, sizes)
        left, turn = left - batch, turn + 1


def distinct_rows(pool: Tensor) -> Tensor:
    rows = torch.cat([as_rows(part).contiguous().view(torch.uint8) for part in parts_in(pool)], 1)
    _, first = np.unique(rows, axis=0, return_index=True)
    return pool[torch.from_numpy(np.sort(first))]


def is_whole(values: Tensor) -> bool:
    return all(is_exact(as_rows(part)).all() for part in parts_in(values))
