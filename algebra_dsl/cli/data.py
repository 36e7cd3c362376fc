"""The arguments that name a data file."""

from __future__ import annotations

import argparse
from pathlib import Path


def add_data(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument("--data", metavar="CSV", type=Path, required=True, help=summary)
    parser.add_argument("--encoding", metavar="NAME", help="of the data (default: utf-8)")
