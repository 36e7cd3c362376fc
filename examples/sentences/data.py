"""The six classification sets and their splits."""

from __future__ import annotations

import random
from pathlib import Path

import polars

from algebra_dsl import AlgebraError

DATA_SETS = {"CR": "cr", "MPQA": "mpqa", "TREC": "trec", "SST": "sst2", "MR": "mr", "Subj": "subj"}
Rows = list[tuple[str, str]]


def read_table(path: Path, *columns: str) -> list[tuple[str, ...]]:
    """Columns of a tab-separated file in which quotes are ordinary characters."""
    try:
        table = polars.read_csv(path, separator="\t", quote_char=None, infer_schema=False)
        return table.select(columns).fill_null("").rows()
    except (OSError, polars.exceptions.PolarsError) as error:
        hint = f"It should be a tab-separated UTF-8 file with the columns {', '.join(columns)}."
        raise AlgebraError(f"cannot read {path}: {error}", hint=hint) from error


def read_splits(folder: Path, name: str) -> tuple[Rows, Rows, Rows]:
    """Training, validation and test rows (label, text): official where there are any."""
    stem = DATA_SETS[name]

    def read(part: str) -> Rows:
        rows = read_table(folder / f"{stem}{part}.tsv", "label", "text")
        return [(label, text) for label, text in rows]

    if name == "SST":
        return read(".train"), read(".dev"), read(".test")
    rows = read(".train" if name == "TREC" else "")
    random.Random(0).shuffle(rows)
    tenth = len(rows) // 10
    if name == "TREC":
        return rows[tenth:], rows[:tenth], read(".test")
    return rows[2 * tenth :], rows[:tenth], rows[tenth : 2 * tenth]
