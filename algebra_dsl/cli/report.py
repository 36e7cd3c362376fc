"""`algebra-dsl report`: one self-contained HTML page about a model."""

from __future__ import annotations

import argparse
from pathlib import Path

from algebra_dsl.cli import common
from algebra_dsl.errors import AlgebraError
from algebra_dsl.outputs import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html", help="the page")
    common.add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    out = arguments.out
    # A page can always be made again, but whatever else has that name could not.
    if out.exists() and (out.is_dir() or out.suffix.lower() not in (".html", ".htm")):
        raise AlgebraError(f"{out} exists and is not a page", hint="Try `--out report.html`.")
    model = common.open_model(arguments).eval()

    from algebra_dsl.report import html_report
    from algebra_dsl.testing import check

    checked = check(model, seed=arguments.seed)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, html_report(model, checked).encode())
    if arguments.json:
        common.print_json({"out": str(out), "passed": checked.passed})
    else:
        print(f"wrote {out}; the check {'passed' if checked.passed else 'failed'}")
    return 0
