"""The arguments that name a data file, and say how to read it."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any


def add_data(parser: argparse.ArgumentParser, summary: str, required: bool = True) -> None:
    parser.add_argument("--data", metavar="TABLE", type=Path, required=required, help=summary)
    parser.add_argument(
        "--input",
        metavar="NAME",
        nargs="+",
        action="extend",
        default=[],
        help="the column of words, or the columns of numbers in order (default: as in training; "
        "at first `word`, or the columns that --target leaves)",
    )
    parser.add_argument("--encoding", metavar="NAME", help="of the data (default: utf-8)")
    parser.add_argument(
        "--no-header", action="store_true", help="every row is data; the columns are 1, 2, ..."
    )
    parser.add_argument(
        "--skip", type=_lines, default=0, metavar="N", help="leave out the first N lines"
    )
    parser.add_argument("--sheet", metavar="NAME", help="of a workbook, or the file in a zip")


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `read_table`."""
    options = {name: getattr(arguments, name) for name in ("encoding", "skip", "sheet")}
    return options | {"header": not arguments.no_header}


def _lines(text: str) -> int:
    if not (text.isdecimal() and len(text) < 7):
        raise argparse.ArgumentTypeError("expected a whole number from 0, of at most 6 digits")
    return int(text)
