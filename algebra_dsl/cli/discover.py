"""`algebra-dsl discover`: find the symmetry of a table of numbers, and write it as a model."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from algebra_dsl.cli import common
from algebra_dsl.cli.data import add_data, reading_options
from algebra_dsl.errors import AlgebraError
from algebra_dsl.outputs import write_atomically

if TYPE_CHECKING:
    from algebra_dsl.discovery.symmetries.tables import TableSymmetry

_NOTHING_FOUND = 1
_MODEL = """
model Invariant of {name} {{
  algebra equivariant(inputs={vectors}*vector, outputs={targets}*scalar)
  task regression
}}
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data(parser, "a table of numbers")
    parser.add_argument(
        "--target",
        metavar="NAME",
        nargs="+",
        action="extend",
        required=True,
        help="the columns that the symmetry should leave unchanged",
    )
    parser.add_argument(
        "--vectors",
        type=int,
        default=1,
        metavar="N",
        help="how many vectors a row holds, one after another; they move alike (default: 1)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("discovered.alg"),
        metavar="FILE.alg",
        help="default: discovered.alg",
    )
    parser.add_argument("--force", action="store_true", help="replace --out if it exists")
    parser.add_argument(
        "--steps", type=int, default=10_000, metavar="N", help="of training (default: 10,000)"
    )
    common.add_seed(parser)
    common.add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    out, vectors = arguments.out, arguments.vectors
    if out.is_dir() or (out.is_file() and not arguments.force):
        raise AlgebraError(f"{out} exists already", hint="Name another `--out`, or add `--force`.")
    inputs, targets = _read(arguments)

    from algebra_dsl.discovery.symmetries import tables

    result = tables.discover_in_table(inputs, targets, vectors, arguments.steps, arguments.seed)
    learned = result.unexplained <= tables.LARGEST_UNEXPLAINED
    theory = result.symmetry.theory if learned else None
    text = (
        f"# A plain network was fitted first. On {result.held_out:,} held-out rows, its error is\n"
        f"# {result.unexplained:.2g} of the target's standard deviation.\n"
    )
    text += f"{result.symmetry}\n" if learned else "# That is too large to conjecture anything.\n"
    if theory is not None:
        text += _MODEL.format(name=theory.name, vectors=vectors, targets=targets.shape[1])
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, text.encode())
    if arguments.json:
        common.print_json({"out": theory and str(out), **_facts(result, learned)})
    else:
        print(text, f"wrote {out}" if theory else "nothing was written", sep="\n")
    return 0 if theory else _NOTHING_FOUND


def _read(arguments: argparse.Namespace) -> tuple[Any, Any]:
    from algebra_dsl.data import read_table
    from algebra_dsl.data.records import folded

    named = [*arguments.input, *arguments.target]
    table = read_table(arguments.data, columns=named, **reading_options(arguments))
    if table.skipped:
        print(table.skipped, file=sys.stderr)

    def names(given: list[str]) -> list[str]:
        lists = ([each] if each in table.names else each.split(",") for each in given)
        return [name for each in lists for name in each]

    targets = names(arguments.target)
    values = table.numbers(*targets)
    # `m` and `M` may both be columns, so the letter case is ignored only where nothing matches.
    loose = {folded(each) for each in targets if each not in table.names}
    rest = [each for each in table.names if each not in targets and folded(each) not in loose]
    if not (inputs := names(arguments.input) or rest):
        raise AlgebraError(f"{arguments.data} has no column besides the target")
    return table.numbers(*inputs), values


def _facts(result: TableSymmetry, learned: bool) -> dict[str, Any]:
    found = result.symmetry
    return {
        "network_error": result.unexplained,
        "matrices": found.matrices.tolist() if learned else [],
        "discrete": found.discrete.tolist() if learned else [],
        "brackets": found.brackets if learned else [],
        "spectrum": found.spectrum.tolist(),
        "gap": found.gap,
        "distance": found.distance,
        "error": found.error,
    }
