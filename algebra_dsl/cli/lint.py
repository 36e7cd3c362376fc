"""`algebra-dsl lint`: every error and warning of some files, without compiling anything."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from algebra_dsl.cli import BAD_INPUT, common
from algebra_dsl.editor.lint import Finding, lint
from algebra_dsl.errors import AlgebraError, AlgebraWarning
from algebra_dsl.syntax.document import read_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="FILE", type=Path, nargs="+", help="an .alg file, or a folder of them"
    )
    common.add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = [each for path in arguments.paths for each in _files(path)]
    # Several files may use the same one.
    found = {str(finding): (finding, path) for path in paths for finding in _findings(path)}
    errors = [pair for pair in found.values() if isinstance(pair[0], AlgebraError)]
    warnings = [pair for pair in found.values() if pair not in errors]
    if arguments.json:
        lists = {"errors": errors, "warnings": warnings}
        common.print_json({key: [_as_json(*pair) for pair in x] for key, x in lists.items()})
    else:
        for finding, _ in found.values():
            text = finding.for_terminal() if isinstance(finding, AlgebraWarning) else finding
            print(text, file=sys.stderr)
        counts = {"error": len(errors), "warning": len(warnings), "file": len(paths)}
        words = [f"{count} {what}{'s' * (count != 1)}" for what, count in counts.items()]
        print("{} and {} in {}".format(*words))
    return BAD_INPUT if errors else 0


def _files(path: Path) -> list[Path]:
    return (sorted(path.rglob("*.alg")) if path.is_dir() else []) or [path]


def _findings(path: Path) -> list[Finding]:
    try:
        found = lint(read_source(path), path)
    except AlgebraError as error:
        return [error]
    return [*found.errors, *found.warnings]


def _as_json(finding: Finding, path: Path) -> dict[str, Any]:
    span = finding.span
    return {
        "file": span.source.name if span else str(path),
        "line": span.line if span else 1,
        "column": span.column if span else 1,
        "message": finding.message,
        "hint": finding.hint,
    }
