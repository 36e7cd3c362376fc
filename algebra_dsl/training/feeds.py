"""Where batches come from, and which part of each a process takes."""

from __future__ import annotations

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sized
from copy import copy
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, default_collate

from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import seeded
from algebra_dsl.nn.trees import is_graph_object, map_tensors, tensor_list
from algebra_dsl.training import distributed
from algebra_dsl.training.ragged import Ragged

_ROWS_COMPARED = 256
FOR_EVERY_PASS = (
    "They must be there again for every pass. A loader that can be read only once goes in as "
    "`iter(loader)`, which is kept in memory."
)


class Minibatch(NamedTuple):
    data: Any
    """This process's part. For labelled examples, it is the inputs and the targets."""
    size: int
    """The examples of all processes together."""
    weight: float = 1.0
    """With this factor on its mean loss, the average over the processes is the batch's mean."""


class Feed(ABC):
    """Examples in batches. All processes go through `epoch` or `in_order` together."""

    @property
    @abstractmethod
    def steps(self) -> int:
        """The batches of one epoch."""

    @abstractmethod
    def epoch(self, number: int) -> Iterator[Minibatch]:
        """The global generators have been seeded for it."""

    @abstractmethod
    def in_order(self, size: int) -> Iterator[Minibatch]:
        """For scoring, in batches of `size` unless they are the user's."""

    @abstractmethod
    def sample(self, most: int) -> list[Any]:
        """The data of this process's batches: all, or about `most` examples from all over them."""


class IndexedFeed(Feed):
    """Examples that `take` fetches by their row numbers."""

    def __init__(self, take: Callable[[Tensor], Any], rows: Tensor | int, size: int) -> None:
        self.take, self.size = take, size
        self.rows = torch.arange(rows, device="cpu") if isinstance(rows, int) else rows

    def split(self, share: float, seed: int) -> tuple[IndexedFeed, IndexedFeed | None]:
        """The examples to train on, and those that are held out if there are any."""
        kept, held_out = (self.rows[part] for part in split_indices(len(self.rows), share, seed))
        if not all(distributed.from_all_ranks(len(held_out))):
            return self, None
        return IndexedFeed(self.take, kept, self.size), IndexedFeed(self.take, held_out, self.size)

    @property
    def steps(self) -> int:
        return max(distributed.from_all_ranks(len(self._cuts(self.size)) + 1))

    def epoch(self, number: int) -> Iterator[Minibatch]:
        return self._batches(self.rows[torch.randperm(len(self.rows), device="cpu")], self.size)

    def in_order(self, size: int) -> Iterator[Minibatch]:
        return self._batches(self.rows, size)

    def sample(self, most: int) -> list[Any]:
        return [self.take(self.rows[:: -(-len(self.rows) // most)])]

    def _batches(self, rows: Tensor, size: int) -> Iterator[Minibatch]:
        parts = rows.tensor_split(list(self._cuts(size)))
        if self._is_shard:
            yield from _in_step(map(self.take, parts))
            return
        for part in parts:
            share, weight = _share_of(part)
            yield Minibatch(self.take(share), len(part), weight)

    def _cuts(self, size: int) -> range:
        """A rest that would leave a process one row, as BatchNorm forbids, joins the last batch."""
        world = distributed.world_size()
        size, sharing = (math.ceil(size / world), 1) if self._is_shard else (size, world)
        return range(size, len(self.rows) - min(size, 2 * sharing) + 1, size)

    @property
    def _is_shard(self) -> bool:
        return distributed.world_size() > 1 and self._differs_between_ranks

    @cached_property
    def _differs_between_ranks(self) -> bool:
        with seeded(0):
            some = self.rows[torch.randperm(len(self.rows), device="cpu")[:_ROWS_COMPARED]]
            mark = [len(self.rows), _checksum(self.take(some))]
        return any(other != mark for other in distributed.numbers_of_all(*mark))


class RandomIndices(IndexedFeed):
    """An epoch of so many random numbers, for examples that are drawn with replacement."""

    def __init__(self, count: int, size: int) -> None:
        super().__init__(Tensor.clone, count, size)

    def epoch(self, number: int) -> Iterator[Minibatch]:
        return self._batches(torch.randint(2**62, self.rows.shape, device="cpu"), self.size)


class LoaderFeed(Feed):
    """A loader's own sampler, batches and workers.

    Args:
        encode: makes the data of a batch from what the loader gives.
        most_batches: where to stop reading a stream, which may never end.
    """

    def __init__(
        self, loader: DataLoader[Any], encode: Callable[[Any], Any], most_batches: int | None
    ) -> None:
        self.loader, self.encode = copy(loader), encode
        if loader.collate_fn is default_collate:
            self.loader.collate_fn = collate
        sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        self.is_sized = isinstance(sampler, Sized) and not isinstance(
            loader.dataset, IterableDataset
        )
        self.most_batches = None if self.is_sized else most_batches

    @property
    def steps(self) -> int:
        steps = len(self.loader) if self.is_sized else sum(1 for _ in self.loader)
        return max(distributed.from_all_ranks(steps))

    def epoch(self, number: int) -> Iterator[Minibatch]:
        batches = self.loader.batch_sampler
        samplers = (self.loader.sampler, batches, getattr(batches, "sampler", None))
        for part in (*samplers, self.loader.dataset):
            if hasattr(part, "set_epoch"):
                part.set_epoch(number)  # type: ignore[union-attr]
        return self.in_order(0)

    def in_order(self, size: int) -> Iterator[Minibatch]:
        return _in_step(self._read())

    def sample(self, most: int) -> list[Any]:
        batches = self._read()
        found = list(islice(batches, 1))
        if not found or (size := count_rows(found[0])) >= most:
            return found
        stride = -(-len(self.loader) * size // most) if self.is_sized else 1
        return found + list(islice(batches, stride - 1, stride * (most // size), stride))

    def _read(self) -> Iterator[Any]:
        return map(self.encode, islice(self.loader, self.most_batches))


def split_indices(count: int, share: float, seed: int) -> tuple[Tensor, Tensor]:
    """The examples to train on and those to hold out. The share is rounded down.

    Args:
        count: how many examples there are.
        share: the part to hold out, from 0 up to 1.
        seed: with the same seed, this is the split that `ad.fit` makes.

    >>> [len(rows) for rows in split_indices(25, 0.2, seed=0)]
    [20, 5]
    """
    order = torch.randperm(
        count, generator=torch.Generator().manual_seed(derive_seed(seed)), device="cpu"
    )
    held_out = min(int(count * share + 1e-9), count - 1)
    return order[held_out:], order[:held_out]


def derive_seed(seed: int, *purpose: int) -> int:
    """An independent 32-bit seed for each purpose."""
    return int(np.random.SeedSequence(seed, spawn_key=purpose).generate_state(1)[0])


def take_rows(data: tuple[Any, ...], rows: Tensor) -> tuple[Any, ...]:
    """These rows of the inputs and of the targets."""
    return tuple(
        part[rows] if isinstance(part, Tensor | Ragged) else map_tensors(lambda x: x[rows], part)
        for part in data
    )


def count_rows(data: tuple[Any, ...]) -> int:
    """By the targets, since the first axis of the inputs may be that of a graph's nodes."""
    last = data[-1]
    is_rows = isinstance(last, Tensor | Ragged) or not tensor_list(last)
    return len(last if is_rows else tensor_list(last)[0])


def collate(items: list[Any]) -> Any:
    """As torch stacks items; but words, and rows that differ in shape, stay lists of rows."""
    if not all(isinstance(item, tuple | list) and len(item) == len(items[0]) for item in items):
        return items[0]  # `as_pair` refuses it.
    return tuple(map(_stacked, zip(*items, strict=True)))


def as_pair(batch: Any) -> tuple[Any, Any]:
    if is_graph_object(batch) and getattr(batch, "y", None) is not None:
        mask = getattr(batch, "train_mask", None)
        if mask is not None and len(mask) == len(batch.y) and not mask.all():
            raise AlgebraError(
                "`y` holds targets that `train_mask` leaves out, and `fit` would learn from them",
                hint="Set `y` to `y[train_mask]`, and let the model return the same rows.",
            )
        return batch, batch.y
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise AlgebraError(
            f"an item of the data must be `(input, target)`, not a {type(batch).__name__}",
            hint="Several inputs may stand before the target, or be a tuple or a dictionary. "
            "A graph has its target in `y`, and comes in a DataLoader of its own library.",
        )
    *inputs, targets = batch
    return inputs[0] if len(inputs) == 1 else tuple(inputs), targets


def _stacked(rows: tuple[Any, ...]) -> Any:
    if all(map(_is_sequence, rows)) or len({getattr(row, "shape", None) for row in rows}) > 1:
        return list(rows)
    try:
        return default_collate(list(rows))
    except (RuntimeError, TypeError) as error:
        raise AlgebraError(
            f"the items of the Dataset cannot be stacked into a batch: {error}",
            hint="Pass a DataLoader with your own `collate_fn`.",
        ) from error


def _is_sequence(row: Any) -> bool:
    """Whether it is one row of letters, labels or numbers, which torch would take for parts."""
    kinds = int | str | float if isinstance(row, list) else int | str
    return isinstance(row, list | tuple) and all(isinstance(each, kinds) for each in row)


def _share_of(rows: Tensor) -> tuple[Tensor, float]:
    world = distributed.world_size()
    if world == 1:
        return rows, 1.0
    share = rows[distributed.rank() :: world]
    # Every process must take part in every step, so one without examples repeats one for nothing.
    return share if len(share) else rows[:1], len(share) * world / len(rows)


def _in_step(batches: Iterable[Any]) -> Iterator[Minibatch]:
    """Each process reads its own batches, of any size and number. Equal ones are divided.

    So nothing need be known of how a loader was sharded, or whether it was.
    """
    world, remaining, data = distributed.world_size(), iter(batches), None
    if world == 1:
        yield from (Minibatch(each, count_rows(each)) for each in remaining)
        return
    while True:
        fresh: Any = next(remaining, None)
        mark = [0, 0] if fresh is None else [count_rows(fresh), _checksum(fresh)]
        marks, data = distributed.numbers_of_all(*mark), fresh or data
        size, total = mark[0], sum(count for count, _ in marks)
        if not total:
            return
        if any(other != mark for other in marks):
            yield Minibatch(data, total, size * world / total)
        elif _has_rows_throughout(fresh, size):
            share, weight = _share_of(torch.arange(size, device="cpu"))
            yield Minibatch(take_rows(fresh, share), size, weight)
        else:
            yield Minibatch(fresh, size)


def _has_rows_throughout(data: Any, count: int) -> bool:
    """Not so for a graph, whose edges and nodes are not its examples."""
    parts = [tensor_list(part) for part in data]
    return all(part and all(each.shape[:1] == (count,) for each in part) for part in parts)


def _checksum(data: Any) -> int:
    total = 0
    for tensor in tensor_list(data):
        content = tensor.detach().cpu().to_dense().contiguous().reshape(-1).view(torch.uint8)
        total = zlib.crc32(content.numpy().data, total)
    return total
