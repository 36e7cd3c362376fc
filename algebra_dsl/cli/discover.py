"""`algebra-dsl discover`: find the symmetry of numbers or the relations of words, as a model."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from algebra_dsl.cli import common
from algebra_dsl.cli.data import add_data, reading_options
from algebra_dsl.errors import AlgebraError, require_count
from algebra_dsl.outputs import write_atomically

if TYPE_CHECKING:
    from algebra_dsl.discovery.symmetries.tables import TableSymmetry
    from algebra_dsl.theory import Theory

_NOTHING_FOUND = 1
_MODEL = """
model Invariant of {name} {{
  algebra equivariant(inputs={vectors}*vector, outputs={targets}*scalar)
  task regression
}}
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data(parser, "a table of numbers, or of words and their labels")
    parser.add_argument(
        "--target",
        metavar="NAME",
        nargs="+",
        action="extend",
        required=True,
        help="the columns that the symmetry should leave unchanged, or the labels of the words",
    )
    parser.add_argument(
        "--vectors",
        type=int,
        default=1,
        metavar="N",
        help="how many vectors a row holds, one after another; they move alike (default: 1)",
    )
    parser.add_argument(
        "--size",
        type=int,
        metavar="N",
        help="for words: the most states (default: 64), or elements of a table (default: 32)",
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
    if words := _read_words(arguments):
        return _run_on_words(arguments, *words)
    if arguments.size is not None:
        raise AlgebraError("`--size` is for a table of words", hint="Leave it out.")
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
    return _finish(arguments, text, theory is not None, _facts(result, learned))


def _run_on_words(arguments: argparse.Namespace, free: Theory, words: Any, labels: Any) -> int:
    from algebra_dsl.discovery.presentations import discover_presentation

    size = None if arguments.size is None else require_count("--size", arguments.size, 1)
    found = discover_presentation(free, words, labels, size, arguments.seed)
    facts = {
        "generators": list(free.generators),
        "relations": found.equations() if found.is_learned else [],
        "algebra": found.algebra,
        "held_out": found.held_out,
        "error": found.error,
        "baseline_error": found.baseline,
    }
    return _finish(arguments, str(found), found.is_learned, facts)


def _finish(arguments: argparse.Namespace, text: str, is_found: bool, facts: dict[str, Any]) -> int:
    out = arguments.out
    if is_found:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, text.encode())
    if arguments.json:
        common.print_json({"out": str(out) if is_found else None, **facts})
    else:
        print(text, f"wrote {out}" if is_found else "nothing was written", sep="\n")
    return 0 if is_found else _NOTHING_FOUND


def _read_words(arguments: argparse.Namespace) -> tuple[Theory, Any, Any] | None:
    from algebra_dsl.cli.files.alphabets import find_words
    from algebra_dsl.data.records import Request

    named = [*arguments.input, *arguments.target]
    request = Request(**reading_options(arguments), columns=named, of_words=True)
    return find_words(arguments.data, request, arguments.input, arguments.target)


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
