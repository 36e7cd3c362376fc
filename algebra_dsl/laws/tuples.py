"""Elements that are tuples of tensors, such as the pair (a, b) of a state-space operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import keystr, tree_flatten, tree_flatten_with_path, tree_unflatten

from algebra_dsl.errors import AlgebraError


@dataclass(frozen=True, eq=False)
class TupleRows:
    """A batch of tuples, as a tuple of batches. It is indexed by row, as a tensor is."""

    parts: tuple[Tensor, ...]
    structure: Any

    @staticmethod
    def of(value: Any) -> TupleRows:
        leaves, structure = tree_flatten(value)
        return TupleRows(tuple(map(torch.as_tensor, leaves)), structure)

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, rows: Any) -> TupleRows:
        return self.map(lambda part: part[rows])

    def map(self, function: Callable[[Tensor], Tensor]) -> TupleRows:
        return TupleRows(tuple(map(function, self.parts)), self.structure)

    def detach(self) -> TupleRows:
        return self.map(Tensor.detach)

    def numel(self) -> int:
        return sum(part.numel() for part in self.parts)

    @property
    def ndim(self) -> int:
        return min(part.ndim for part in self.parts)

    @property
    def shape(self) -> tuple[torch.Size, ...]:
        return tuple(part.shape for part in self.parts)


def holds_arrays(value: Any) -> bool:
    """Whether `value` is a tuple of tensors. One of plain numbers is a vector."""
    return isinstance(value, tuple) and any(
        isinstance(leaf, Tensor | np.ndarray) and leaf.ndim for leaf in tree_flatten(value)[0]
    )


def read_tuples(value: Any) -> TupleRows:
    rows = TupleRows.of(value)
    if rows.ndim == 0 or any(len(part) != len(rows) for part in rows.parts):
        raise AlgebraError(
            f"the parts of a tuple must have one batch size, and these are {shape_of(rows)}",
            hint="Give a tuple of tensors [batch, ...], whose rows together make the elements.",
        )
    return rows


def parts_in(value: Any) -> Sequence[Tensor]:
    return value.parts if isinstance(value, TupleRows) else (value,)


def with_parts(value: Any, parts: Sequence[Tensor]) -> Any:
    """`value` with other tensors."""
    return TupleRows(tuple(parts), value.structure) if isinstance(value, TupleRows) else parts[0]


def as_given(value: Any) -> Any:
    """In the form that a user's code takes."""
    return tree_unflatten(value.parts, value.structure) if isinstance(value, TupleRows) else value


def named_parts(name: str, value: Any) -> dict[str, Tensor]:
    """Such as `x[0]` and `x[1]`."""
    return {name + keystr(path): part for path, part in tree_flatten_with_path(as_given(value))[0]}


def joined_rows(batches: Sequence[Any]) -> Any:
    columns = zip(*map(parts_in, batches), strict=True)
    return with_parts(batches[0], [torch.cat(column) for column in columns])


def side_by_side(value: Any) -> Tensor:
    """Each tuple as one row of numbers, to measure it by. A tensor stays as it is."""
    if not isinstance(value, TupleRows):
        return value
    return torch.cat([part[..., None].flatten(1) for part in value.parts], 1)


def shape_of(value: Any) -> str:
    shapes = ", ".join(str(list(part.shape)) for part in parts_in(value))
    return f"({shapes})" if isinstance(value, TupleRows) else shapes
