"""A pandas or polars frame as plain data, without importing either."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from algebra_dsl.errors import AlgebraError, listing

_WORD = "word"
"""As in a file, a column of this name is the whole input."""


def column_names(data: Any) -> list[str] | None:
    """The names of a frame's columns, or that of a series, if they are text."""
    if not hasattr(data, "to_numpy"):
        return None
    names: list[Any] = list(data.columns) if _is_frame(data) else [getattr(data, "name", None)]
    names = [_WORD] if _WORD in names else names
    return names if all(isinstance(name, str) and name for name in names) else None


def read_frame(data: Any, wanted: Sequence[str] | None = None) -> Any:
    """An array of numbers, or a list of the cells of one column. Other data pass unchanged.

    The `wanted` columns are found by name. A frame that has none of them is read in its order.
    """
    if not hasattr(data, "to_numpy"):
        return data
    wanted = wanted or [_WORD]
    if _is_frame(data) and set(wanted) & set(data.columns):
        if missing := [f"`{name}`" for name in wanted if name not in set(data.columns)]:
            raise AlgebraError(f"the frame lacks {listing(missing)}, which training had")
        data = data[list(wanted)]
    values = np.array(data.to_numpy())
    if values.dtype.kind in "biuf":
        return values
    if values.ndim == 1 or values.shape[1] == 1:
        return [cell.tolist() if hasattr(cell, "tolist") else cell for cell in values.reshape(-1)]
    return np.stack(list(map(_numbers, values.T, data.columns)), axis=1)


def _is_frame(data: Any) -> bool:
    return len(data.shape) == 2


def _numbers(column: np.ndarray, name: Any) -> np.ndarray:
    try:
        return column.astype(np.float64)
    except (TypeError, ValueError) as error:
        hint = "Pick the columns to use, and fill or drop the rows with missing values."
        raise AlgebraError(f"the column `{name}` is not all numbers: {error}", hint=hint) from None
