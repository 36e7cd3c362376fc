"""Pairs `(input, target)` in a list or from a generator, as torch's Dataset or DataLoader."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from numbers import Number
from typing import Any

from torch.utils.data import DataLoader, Subset

from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.trees import tensors_of

_MOST_KEPT_BYTES = 2**31
_BYTES_OF_A_PAIR = 1_000


def read_pairs(data: Any, most_batches: int | None) -> Any:
    """A list or a `zip` holds examples. So does a generator, unless its items could be batches."""
    items: Any = iter(data) if isinstance(data, list | Iterator) else iter(())
    if not _is_pair(first := next(items, None)):
        raise AlgebraError("`fit` needs targets", hint="Write `fit(model, inputs, targets)`.")
    items = chain([first], items)
    if isinstance(data, zip) or not _could_be_a_batch(first):
        examples: Any = data if isinstance(data, list) else _kept(items)
        return Subset(examples, range(len(examples)))
    if isinstance(data, list):
        raise AlgebraError(
            "each pair in this list could be one example, or a batch of them",
            hint="Pass `iter(pairs)` for batches, or `DataLoader(pairs, 128)` for examples.",
        )
    batches: Any = _kept(islice(items, most_batches))
    return DataLoader(batches, batch_size=None, collate_fn=tuple)


def _is_pair(item: Any) -> bool:
    """A word such as `(1, 2)` is none, and neither is a grid of numbers."""
    if isinstance(item, list):
        return len(item) > 1 and hasattr(item[0], "shape") and len(item[0].shape) > 0
    return isinstance(item, tuple) and len(item) > 1 and not isinstance(item[0], Number)


def _could_be_a_batch(pair: Any) -> bool:
    inputs, targets = (_shapes(part) for part in (pair[:-1], pair[-1]))
    counts = {shape[:1] for shape in (*inputs, *targets)}
    has_rows = len(counts) == 1 and () not in counts
    return bool(targets) and has_rows and any(len(shape) > 1 for shape in inputs)


def _shapes(data: Any) -> list[tuple[int, ...]]:
    return [tuple(part.shape) for part in tensors_of(data).values()]


def _kept(items: Iterator[Any]) -> list[Any]:
    """Training and scoring take several passes, and a generator gives one."""
    kept, size = [], 0
    for item in items:
        kept.append(item)
        size += _BYTES_OF_A_PAIR + sum(part.nbytes for part in tensors_of(item).values())
        if size > _MOST_KEPT_BYTES:
            raise AlgebraError(
                f"a generator is kept in memory, up to {_MOST_KEPT_BYTES >> 30} GB, and this one "
                "gives more",
                hint="Pass an `IterableDataset` that starts it anew for each pass.",
            )
    return kept
