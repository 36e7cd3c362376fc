"""The canonical form of an example under a large finite group that rearranges its entries."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import PresentedGroup
from algebra_dsl.actions.symmetrize.stage import (
    Function,
    Stage,
    as_array,
    class_means,
    count_of,
    gathered,
    on_grid,
    ranks,
    relative,
    require_few_copies,
    shared_among_ties,
    wants_gradient,
)
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.trees import map_tensors, tensor_list, with_tensors

_MOST_ENTRIES = 100_000
_ENTRIES_AT_ONCE = 10**7
_MOST_CHAINS = 8


class _Level(NamedTuple):
    choices: np.ndarray
    """One rearrangement for each entry that can come to the first place that is still open."""
    settled: np.ndarray
    """The places whose entries no later level changes."""


class Rearranging(Stage):
    """Finds the arrangement that reads smallest, down a stabiliser chain of the group.

    The outputs are averaged over the elements that leave the example as it is.
    """

    group: PresentedGroup

    def __init__(self, group: PresentedGroup, moves: Action, follows: Action) -> None:
        super().__init__(group, moves, follows)
        self._chains: dict[Hashable, list[_Level]] = {}

    def applies_to(self, data: Any) -> bool:
        return self._sources(self.moves, data) is not None

    def __call__(self, function: Function, data: Any) -> Any:
        values = self._values(data)
        size = values.shape[1]
        first, _ = self._search(values, self._levels(data))
        outputs = function(self._gathered(self.moves, data, first))
        if self.group not in self.follows.movers:
            return outputs
        # With the outputs as further entries, all equal, the search also says how they move.
        extra = sum(each[0].numel() for _, each in self._moving(self.follows, outputs))
        padded = np.pad(values, ((0, 0), (0, extra)))
        orders, classes = self._search(padded, self._levels(data, outputs))
        back = partial(self._gathered, self.follows, orders=orders[:, size:].argsort(1))

        def arranged(batch: Any) -> Any:
            return back(function(self._gathered(self.moves, batch, orders[:, :size])))

        if len(np.unique(classes)) == classes.size:
            return back(outputs)
        # The two searches may differ by a symmetry of the example, which its gradient lacks.
        is_stale = wants_gradient(data) and (first != orders[:, :size]).any()
        return shared_among_ties(
            arranged,
            data,
            arranged(data) if is_stale else back(outputs),
            partial(self._shared, self.moves, classes=classes[:, :size]),
            partial(self._shared, self.follows, classes=classes[:, size:]),
        )

    def _moving(self, action: Action, data: Any) -> list[tuple[int, Tensor]]:
        pairs = zip(action.tensor_movers(self.group, data), tensor_list(data), strict=True)
        return [(at, each) for at, (mover, each) in enumerate(pairs) if mover and each.ndim]

    def _values(self, data: Any) -> np.ndarray:
        parts = [each.reshape(len(each), -1) for _, each in self._moving(self.moves, data)]
        if self.rounded:
            parts = [_coarse(each) if each.is_floating_point() else each.cpu() for each in parts]
        entries = _joined(parts)
        return ranks(as_array(entries).reshape(entries.numel(), -1).T).reshape(entries.shape)

    def _sources(self, action: Action, data: Any) -> np.ndarray | None:
        """`[generators, entries]`: where each entry comes from. None if they do not just move."""
        numbered = tensor_list(map_tensors(lambda each: each[:1] if each.ndim else each, data))
        moving, size = self._moving(action, data), 0
        for place, each in moving:
            dtype = (
                torch.promote_types(each.dtype, torch.float32) if _is_float(each) else torch.long
            )
            numbers = torch.arange(size, size := size + each[0].numel(), device=each.device)
            numbered[place] = (numbers + 1).view(numbered[place].shape).to(dtype)
        rows = []  # The numbers start at 1, since 0 would hide a change of sign.
        for motion in self.group.basic():
            try:
                moved = tensor_list(action(motion, with_tensors(data, numbered)))
            except AlgebraError:
                return None
            if [each.shape for each in moved] != [each.shape for each in numbered]:
                return None
            rows.append(_joined([moved[place] for place, _ in moving])[0].cpu().numpy() - 1)
        if (np.sort(rows) != np.arange(size)).any():
            return None
        return np.real(rows).astype(np.int32)

    def _levels(self, data: Any, outputs: Any = None) -> list[_Level]:
        key = tuple(tuple(each.shape[1:] for each in tensor_list(x)) for x in (data, outputs))
        if key not in self._chains:
            sources = self._required(self.moves, data, "inputs")
            if outputs is not None:
                following = self._required(self.follows, outputs, "outputs")
                sources = np.hstack([sources, following + sources.shape[1]])
            if len(self._chains) >= _MOST_CHAINS:
                self._chains.clear()
            self._chains[key] = _chain(sources, int(self.group.order))
        return self._chains[key]

    def _required(self, action: Action, data: Any, what: str) -> np.ndarray:
        action(self.group.basic()[0], data)  # Data of the wrong shape gets the action's own error.
        sources = self._sources(action, data)
        if sources is None:
            raise self.refusal(
                f"a canonical form needs a group that only rearranges the entries of the {what}",
                "For a group of up to 1,024 elements, pass `average=True`.",
            )
        if sources.shape[1] > _MOST_ENTRIES:
            raise self.refusal(
                f"an example has more than {_MOST_ENTRIES:,} entries",
                "`ad.actions.permutations` and `ad.actions.shifts` have no such limit.",
            )
        return sources

    def _search(self, values: np.ndarray, levels: list[_Level]) -> tuple[np.ndarray, np.ndarray]:
        """For each example the order of its entries, and which of them its symmetries exchange."""
        widest = max((level.choices.size for level in levels), default=1)
        step = max(1, _ENTRIES_AT_ONCE // widest)
        orders, classes = [], []
        for start in range(0, len(values), step):
            order, labels = self._search_together(values[start : start + step], levels)
            orders.append(order)
            classes.append(labels + start * values.shape[1])
        return np.concatenate(orders), np.concatenate(classes)

    def _search_together(
        self, values: np.ndarray, levels: list[_Level]
    ) -> tuple[np.ndarray, np.ndarray]:
        count, size = values.shape
        owners, orders = np.arange(count), np.tile(np.arange(size, dtype=np.int32), (count, 1))
        classes = np.arange(count * size)
        for depth, level in enumerate(levels):
            rows, choices = _smallest(values, owners, orders, level, owners)
            owners, orders = owners[rows], orders[rows[:, None], level.choices[choices]]
            if len(owners) == count:
                continue
            # Tied candidates that can be finished to one arrangement differ by a symmetry.
            finished = _finished(values, owners, orders, levels[depth + 1 :])
            kinds = ranks([owners, *values[owners[:, None], finished].T])
            kept = np.unique(kinds, return_index=True)[1]
            entries = classes[finished + size * owners[:, None]]
            links = coo_array(
                (np.ones(entries.size, bool), (entries.ravel(), entries[kept[kinds]].ravel())),
                shape=(len(classes), len(classes)),
            )
            classes = connected_components(links, directed=False)[1][classes]
            owners, orders = owners[kept], orders[kept]
            require_few_copies(np.bincount(owners).max(), self.group.name)
        return orders, classes.reshape(count, size)

    def _gathered(self, action: Action, data: Any, orders: np.ndarray) -> Any:
        return self._mapped(action, data, lambda entries: gathered(entries, 1, orders.astype(int)))

    def _shared(self, action: Action, data: Any, classes: np.ndarray) -> Any:
        return self._mapped(
            action, data, lambda entries: class_means(entries.flatten(), classes.ravel())
        )

    def _mapped(self, action: Action, data: Any, change: Function) -> Any:
        """`change` of the entries that move, which it gets as one row for each example."""
        moving, tensors = self._moving(action, data), tensor_list(data)
        entries = change(_joined([each for _, each in moving])).view(count_of(data), -1)
        pieces = entries.split([each[0].numel() for _, each in moving], 1)
        for (place, each), piece in zip(moving, pieces, strict=True):
            tensors[place] = piece.reshape(each.shape).to(each.dtype).contiguous()
        return with_tensors(data, tensors)


def _chain(sources: np.ndarray, order: int) -> list[_Level]:
    chain = StabiliserChain.ascending(sources)
    for _ in chain.reach(order):
        pass
    transversals = chain.transversals()
    levels: list[_Level] = []
    is_open = np.zeros(sources.shape[1], dtype=bool)
    for point in sorted(transversals, reverse=True):
        choices = np.argsort(list(transversals[point].values())).astype(np.int32)
        moved = (choices != np.arange(len(is_open))).any(0)
        levels.insert(0, _Level(choices, np.flatnonzero(moved & ~is_open)))
        is_open |= moved
    return levels


def _smallest(
    values: np.ndarray, owners: np.ndarray, orders: np.ndarray, level: _Level, rivals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of a candidate and a choice that read smallest among those with equal `rivals`."""
    rows, choices = np.indices((len(orders), len(level.choices))).reshape(2, -1)
    for place in level.settled:
        if len(rows) == rivals[-1] + 1:
            break
        read = values[owners[rows], orders[rows, level.choices[choices, place]]]
        starts = np.flatnonzero(np.diff(rivals[rows], prepend=-1))
        is_least = read == np.minimum.reduceat(read, starts)[rivals[rows]]
        rows, choices = rows[is_least], choices[is_least]
    return rows, choices


def _finished(
    values: np.ndarray, owners: np.ndarray, orders: np.ndarray, levels: list[_Level]
) -> np.ndarray:
    """Each candidate carried to the end, taking the first choice at every tie."""
    for level in levels:
        rows, choices = _smallest(values, owners, orders, level, np.arange(len(orders)))
        first = np.unique(rows, return_index=True)[1]
        orders = np.take_along_axis(orders, level.choices[choices[first]], 1)
    return orders


def _joined(tensors: list[Tensor]) -> Tensor:
    rows = [each.reshape(len(each), -1) for each in tensors]
    if len({each.dtype for each in rows}) > 1 and not rows[0].is_mps:
        rows = [each.to(torch.promote_types(each.dtype, torch.float64)) for each in rows]
    return torch.cat(rows, 1)


def _coarse(values: Tensor) -> Tensor:
    """Entries are compared one by one, so those that agree up to rounding must be equal."""
    return torch.from_numpy(
        on_grid(relative(as_array(values)), torch.finfo(values.dtype).eps ** -0.7)
    )


def _is_float(values: Tensor) -> bool:
    return values.is_floating_point() or values.is_complex()
