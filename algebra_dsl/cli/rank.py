"""`algebra-dsl rank`: which of the built-in formulas keep the most laws of a theory."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

from algebra_dsl.answers import Answer
from algebra_dsl.cli.common import add_json_flag, add_source, open_source, print_json
from algebra_dsl.symbolic.prover.ranking import Ranked, rank
from algebra_dsl.theory import Theory

_MARKS = {Answer.YES: "+", Answer.NO: ".", Answer.UNKNOWN: "?"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument(
        "--dim", type=int, default=16, metavar="D", help="a square number (default: 16)"
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    theory = open_source(arguments)
    rows = rank(theory, arguments.dim)
    if arguments.json:
        laws = [law.name for law in theory.laws]
        print_json({"theory": theory.name, "laws": laws, "algebras": list(map(_to_json, rows))})
    else:
        print(_table(theory, rows))
    return 0


def _to_json(row: Ranked) -> dict[str, Any]:
    laws = [
        {"name": name, "holds": proof.answer, "reason": proof.reason}
        for name, proof in row.proofs.items()
    ]
    return {"algebra": row.algebra, "operations": row.expressions, "kept": row.kept, "laws": laws}


def _table(theory: Theory, rows: Sequence[Ranked]) -> str:
    numbers = [str(place + 1) for place in range(len(theory.laws))]
    cells = [["kept", *rows[0].expressions, *numbers]]
    for row in rows:
        marks = (_MARKS[proof.answer] for proof in row.proofs.values())
        cells.append([str(row.kept), *row.expressions.values(), *marks])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        [
            *("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells),
            "",
            "+ proved   . refuted (--json gives the counterexample)   ? unknown",
            *(f"{number}: {law.name}" for number, law in zip(numbers, theory.laws, strict=True)),
            "",
            f"best: {rows[0].algebra}",
        ]
    )
