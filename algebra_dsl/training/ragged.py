"""Words or sets of very different lengths, held so that memory follows their items."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.nn.trees import map_tensors

_MOST_CELLS_FOR_A_LETTER = 16
_FEW_CELLS = 2**18
_SHORT = 16
"""Words of up to this many letters are padded together."""


@dataclass(frozen=True)
class Ragged:
    """Rows that stand for the padded tensor `[rows, longest, ...]`, which is never made."""

    values: Tensor
    starts: np.ndarray
    lengths: np.ndarray
    fill: int | None = 0
    """What pads them. Sets have nothing, so only those of one size go together."""
    ndim = 2

    @classmethod
    def of(cls, values: Tensor, lengths: np.ndarray, fill: int | None = 0) -> Ragged:
        """From the values of all the rows in one line."""
        return cls(values, lengths.cumsum() - lengths, lengths, fill)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Tensor) -> Ragged:
        chosen = rows.cpu().numpy()
        return replace(self, starts=self.starts[chosen], lengths=self.lengths[chosen])

    @property
    def shape(self) -> torch.Size:
        return torch.Size((len(self), int(self.lengths.max(initial=0))))

    def is_floating_point(self) -> bool:
        return False

    def padded(self, width: int | None = None) -> Tensor:
        steps = np.arange(self.shape[1] if width is None else width)
        present = steps < self.lengths[:, None]
        rows = self.values.new_full(present.shape + self.values.shape[1:], self.fill or 0)
        rows[torch.from_numpy(present)] = self.values[
            torch.from_numpy((self.starts[:, None] + steps)[present])
        ]
        return rows


def as_sets(inputs: Any) -> Ragged | None:
    """A list of arrays `[items, ...]` that differ in their number of items, and in nothing else."""
    if not isinstance(inputs, list) or not all(
        isinstance(x, Tensor | np.ndarray) and x.ndim for x in inputs
    ):
        return None
    lengths = np.array([len(each) for each in inputs])
    if len(set(lengths)) < 2 or len({each.shape[1:] for each in inputs}) > 1:
        return None
    return Ragged.of(torch.cat([torch.as_tensor(each).detach() for each in inputs]), lengths, None)


def is_uneven(lengths: np.ndarray) -> bool:
    cells = len(lengths) * int(lengths.max(initial=0))
    return cells > max(_FEW_CELLS, _MOST_CELLS_FOR_A_LETTER * int(lengths.sum()))


def even_parts(words: Any, *others: Any) -> Iterator[tuple[Any, ...]]:
    """The row numbers, padded words and rows of `others`, for each set of words of like length.

    Anything but Ragged words is one part, whose rows are `slice(None)`.
    """
    if not isinstance(words, Ragged):
        yield slice(None), words, *others
        return
    sizes = words.lengths if words.fill is None else np.ceil(np.log2(words.lengths.clip(_SHORT)))
    # The largest sets come first, since an action is verified on those and moves no lone item.
    for size in np.unique(sizes)[:: -1 if words.fill is None else 1]:
        yield _padded_rows(sizes == size, words, *others)


def shorter_part(words: Any, targets: Any) -> tuple[Tensor, Tensor]:
    """The examples as two tensors. Of Ragged words, the longest that upset that are left out."""
    if not isinstance(words, Ragged):
        return words, targets
    longest = words.shape[1]
    while is_uneven(words.lengths[words.lengths <= longest]):
        longest //= 2
    return _padded_rows(words.lengths <= longest, words, targets)[1:]


def _rows_of(data: Any, rows: Tensor) -> Any:
    return data[rows] if isinstance(data, Ragged) else map_tensors(lambda each: each[rows], data)


def _padded_rows(chosen: np.ndarray, words: Ragged, *others: Any) -> tuple[Any, ...]:
    rows = torch.from_numpy(np.flatnonzero(chosen))
    padded, parts = words[rows].padded(), [_rows_of(other, rows) for other in others]
    width = padded.shape[1]
    return rows, padded, *(p.padded(width) if isinstance(p, Ragged) else p for p in parts)
