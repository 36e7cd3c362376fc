"""`algebra-dsl predict`: a saved model's answers for the rows of a data file."""

from __future__ import annotations

import argparse
import sys

from algebra_dsl.cli import common
from algebra_dsl.cli.data import add_data, reading_options
from algebra_dsl.errors import AlgebraError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser, "DIR")
    add_data(parser, "a table of inputs; - is standard input")


def run(arguments: argparse.Namespace) -> int:
    if arguments.path.is_file():
        raise AlgebraError(
            f"{arguments.path} is a file, and `predict` needs a trained model",
            hint="Give the folder that `train --out` wrote.",
        )
    model = common.open_model(arguments)

    from algebra_dsl.cli.files.examples import open_for
    from algebra_dsl.cli.files.predictions import predictions_as_csv

    inputs = arguments.input or model.record.inputs or []
    with open_for(model, arguments.data, inputs, [], **reading_options(arguments)) as table:
        # Columns without names are taken in their order, unless training numbered them too.
        if table.is_numbered and not all(name.isdecimal() for name in inputs):
            inputs = arguments.input
        sys.stdout.writelines(predictions_as_csv(model, table, inputs))
    if note := table.skipped():
        print(note, file=sys.stderr)
    return 0
