"""Examples from arrays, a Dataset or a DataLoader, behind the indices that the loop deals in."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import (
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    Subset,
    default_collate,
)

from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.trees import map_tensors, read_batch, shapes_of, tensors_of
from algebra_dsl.training import distributed
from algebra_dsl.training.outcome import split_indices

Batch = tuple[Any, Any]
"""Inputs and targets, each a tensor or a tuple or dictionary of tensors."""


class Feed(ABC):
    count: int
    """The examples of one epoch, over all processes together."""

    @abstractmethod
    def take(self, indices: Tensor) -> Batch: ...

    def epoch(self, size: int) -> Iterable[Tensor]:
        return torch.randperm(self.count, device="cpu").split(size)

    def steps(self, size: int) -> int:
        return math.ceil(self.count / size)

    def in_order(self, size: int) -> Iterator[Batch]:
        return map(self.take, torch.arange(self.count, device="cpu").split(size))

    def split(self, share: float, seed: int) -> tuple[Feed, Feed | None]:
        """The examples to train on, and those that are held out if there are any."""
        kept, held_out = split_indices(self.count, share, seed)
        return (_Rows(self, kept), _Rows(self, held_out)) if len(held_out) else (self, None)


class _Rows(Feed):
    def __init__(self, whole: Feed, rows: Tensor) -> None:
        self.whole, self.rows, self.count = whole, rows, len(rows)

    def take(self, indices: Tensor) -> Batch:
        return self.whole.take(self.rows[indices])


class _Arrays(Feed):
    def __init__(self, inputs: Any, targets: Any) -> None:
        self.examples = _as_tensors(inputs, "inputs"), _as_tensors(targets, "targets")
        counts = {len(part) if part.ndim else 0 for part in tensors_of(self.examples).values()}
        if len(counts) > 1:
            inputs, targets = map(shapes_of, self.examples)
            raise AlgebraError(
                f"the inputs {inputs} and the targets {targets} differ in their first axis",
                hint="Every tensor has one example in each row.",
            )
        (self.count,) = counts
        for role, data in zip(("inputs", "targets"), self.examples, strict=True):
            for path, part in tensors_of(data).items():
                for row in (part != part).reshape(self.count, -1).any(1).nonzero()[:1]:
                    message = f"{role}{path}[{int(row)}] holds NaN"
                    raise AlgebraError(message, hint="Mend or remove that example.")

    def take(self, indices: Tensor) -> Batch:
        inputs, targets = (map_tensors(lambda x: x[indices], each) for each in self.examples)
        return inputs, targets


class _Items(Feed):
    def __init__(self, dataset: Any) -> None:
        self.dataset, self.count = dataset, len(dataset)

    def take(self, indices: Tensor) -> Batch:
        items = Subset(self.dataset, indices.tolist()).__getitems__(list(range(len(indices))))
        try:
            return _as_batch(default_collate(items))
        except (RuntimeError, TypeError) as error:
            raise AlgebraError(
                f"the items of the Dataset cannot be stacked into a batch: {error}",
                hint="Pass a DataLoader with your own `collate_fn`.",
            ) from error


class _Loader(Feed):
    """The loader's own sampler, batches and workers. Indices point into the batch in hand."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self.loader, self.epochs = loader, 0
        # A sampler that already divides the data leaves each process all of its batch.
        shares = isinstance(loader.sampler, DistributedSampler)
        self.spread = distributed.world_size() if shares else 1
        sampler = loader.sampler
        if isinstance(sampler, Sized) and loader.batch_size:
            self.batches, count = len(loader), min(len(sampler), len(loader) * loader.batch_size)
        else:
            sizes = [_size(_as_batch(batch)) for batch in loader]
            self.batches, count = len(sizes), sum(sizes)
        self.count = count * self.spread

    def epoch(self, size: int) -> Iterator[Tensor]:
        if isinstance(self.loader.sampler, DistributedSampler):
            self.loader.sampler.set_epoch(self.epochs)
        self.epochs += 1
        for batch in self.in_order(size):
            self.batch = batch
            yield torch.arange(_size(batch) * self.spread, device="cpu")

    def take(self, indices: Tensor) -> Batch:
        if self.spread > 1 or len(indices) == _size(self.batch):
            return self.batch
        inputs, targets = (map_tensors(lambda x: x[indices], each) for each in self.batch)
        return inputs, targets

    def steps(self, size: int) -> int:
        return self.batches

    def in_order(self, size: int) -> Iterator[Batch]:
        return map(_as_batch, self.loader)

    def split(self, share: float, seed: int) -> tuple[Feed, Feed | None]:
        return self, None


def holds_pairs(data: Any) -> bool:
    """Whether `data` gives the targets along with the inputs."""
    return isinstance(data, Dataset | DataLoader)


def keeps_its_batches(data: Any) -> bool:
    return isinstance(data, DataLoader | IterableDataset)


def read_feed(inputs: Any, targets: Any, size: int) -> Feed:
    if holds_pairs(inputs) and targets is not None:
        raise AlgebraError(f"a {type(inputs).__name__} brings its own targets", hint="Give none.")
    feed: Feed
    if keeps_its_batches(inputs):
        feed = _Loader(inputs if isinstance(inputs, DataLoader) else DataLoader(inputs, size))
    elif targets is not None:
        feed = _Arrays(inputs, targets)
    elif isinstance(inputs, Dataset):
        feed = _Items(inputs)
    else:
        raise AlgebraError("`fit` needs targets", hint="Write `fit(model, inputs, targets)`.")
    if not feed.count:
        raise AlgebraError("there are no examples")
    return feed


def gathered(inputs: Any, targets: Any) -> Batch:
    """All the examples at once, which is how a compiled model prepares them."""
    if not holds_pairs(inputs) and targets is not None:
        return inputs, targets
    if isinstance(inputs, Dataset) and targets is None:
        # Item by item, since words and texts of different lengths cannot be stacked.
        pairs = [_as_batch(item) for item in DataLoader(inputs, None, collate_fn=lambda item: item)]
    else:
        batches = read_feed(inputs, targets, 1).in_order(1)
        pairs = [pair for batch in batches for pair in zip(*batch, strict=True)]
    return _stacked([pair[0] for pair in pairs]), _stacked([pair[1] for pair in pairs])


def _stacked(rows: list[Any]) -> Any:
    alike = all(isinstance(row, Tensor) and row.shape == rows[0].shape for row in rows)
    return torch.stack(rows) if rows and alike else rows


def _as_tensors(data: Any, role: str) -> Any:
    try:
        is_table = hasattr(data, "__array__") and not isinstance(data, Tensor)
        return map_tensors(Tensor.detach, read_batch(np.array(data) if is_table else data))
    except AlgebraError as error:
        hint = "Classes are numbered from 0." if role == "targets" else None
        raise AlgebraError(error.message.replace("`inputs`", f"`{role}`"), hint=hint) from None


def _as_batch(batch: Any) -> Batch:
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise AlgebraError(
            f"an item of the data must be `(input, target)`, not a {type(batch).__name__}",
            hint="Several inputs may stand before the target, or be a tuple or a dictionary.",
        )
    *inputs, targets = batch
    return inputs[0] if len(inputs) == 1 else tuple(inputs), targets


def _size(batch: Batch) -> int:
    targets = tensors_of(batch[1])
    if not targets:
        raise AlgebraError("the targets must be numbers", hint="Classes are numbered from 0.")
    return len(next(iter(targets.values())))
