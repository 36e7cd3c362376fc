"""A program that prints a Parquet or Arrow file as CSV, a part at a time.

It has a process of its own, because polars hangs in a forked child once the parent has used it.
Its arguments are the kind of file and its path.
"""

import sys
from typing import Any

import polars as pl

_FAULT = "\ufffe"  # As in `records`, whose import would slow the start.


def main(kind: str, path: str) -> None:
    frame = (
        pl.scan_parquet(path, glob=False) if kind == "Parquet" else pl.scan_ipc(path, glob=False)
    )
    schema = frame.collect_schema()
    columns = [_as_text(name, dtype) for name, dtype in schema.items() if _is_printable(dtype)]
    frame.select(columns).sink_csv(sys.stdout.buffer, null_value=_FAULT)


def _is_printable(dtype: Any) -> bool:
    """Pictures and other bytes are not, and are never read."""
    if isinstance(dtype, pl.Struct):
        return all(_is_printable(field.dtype) for field in dtype.fields)
    return _is_printable(dtype.inner) if dtype.is_nested() else dtype not in (pl.Binary, pl.Object)


def _as_text(name: str, dtype: Any) -> pl.Expr:
    column = pl.selectors.by_name(name).as_expr()
    if dtype.is_float():  # pandas writes a missing number as NaN.
        return column.fill_nan(None)
    if not (dtype.is_nested() or dtype == pl.Duration):
        return column
    text = pl.struct(x=column).struct.json_encode().str.strip_prefix('{"x":').str.strip_suffix("}")
    return pl.when(column.is_not_null()).then(text).alias(name)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        sys.exit(str(error).partition("\n")[0])
