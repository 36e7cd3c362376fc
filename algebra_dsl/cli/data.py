"""The arguments that name a data file."""

from __future__ import annotations

import argparse
from pathlib import Path


def add_data(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument("--data", metavar="TABLE", type=Path, required=True, help=summary)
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
