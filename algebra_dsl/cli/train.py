"""`algebra-dsl train`: fit a model to a data file, and save it."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from algebra_dsl.cli import common
from algebra_dsl.cli.data import add_data, reading_options
from algebra_dsl.errors import AlgebraError

if TYPE_CHECKING:
    from algebra_dsl.compiler import Model
    from algebra_dsl.training.attempts import Job
    from algebra_dsl.training.feeds import Feed
    from algebra_dsl.training.reading import ExampleReader

_SETTINGS = {
    "epochs": (int, "passes over the data"),
    "steps": (int, "train for this many steps, in place of a number of epochs"),
    "batch": (int, "examples in each step, over all processes"),
    "rate": (float, "the peak learning rate"),
    "weight_decay": (float, "AdamW's weight decay"),
    "clip": (float, "the largest norm of the gradient"),
    "patience": (int, "stop after this many epochs without a lower validation loss"),
    "separation": (float, "the weight of the penalty on collapse"),
    "restarts": (int, "how often to start again after a collapse or a missed goal"),
    "goal": (float, "the validation accuracy (for regression, the loss) to reach"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser, "FILE")
    add_data(
        parser, "a table of inputs and targets (default: learn the laws alone)", required=False
    )
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="where to save")
    parser.add_argument(
        "--target",
        metavar="NAME",
        nargs="+",
        action="extend",
        default=[],
        help="the target columns (default: all but the inputs)",
    )
    parser.add_argument(
        "--one-hot",
        metavar="NAME[=CODES]",
        nargs="*",
        action="extend",
        help="input columns of codes, each of which becomes a number for each code (without "
        "names: all the inputs). CODES are `a,b,c` or `1..13`; by default, those in --data, sorted",
    )
    parser.add_argument(
        "--validation",
        metavar="TABLE|SHARE",
        type=_share_or_file,
        help="a table of validation data, or the share of --data to hold out (default: 0.1)",
    )
    parser.add_argument("--force", action="store_true", help="replace the model in --out")
    parser.add_argument("--resume", action="store_true", help="go on with an interrupted run")
    common.add_json_flag(parser)
    overrides = parser.add_argument_group("overrides of the model's `train` line")
    for name, (kind, summary) in _SETTINGS.items():
        flag, metavar = f"--{name.replace('_', '-')}", "N" if kind is int else "X"
        overrides.add_argument(flag, type=kind, metavar=metavar, help=summary)
    overrides.add_argument(
        "--polish",
        action=argparse.BooleanOptionalAction,
        help="make the relations exact after training (default: where that is possible)",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.device == "cuda" and "LOCAL_RANK" in os.environ:  # Under torchrun, a GPU each.
        arguments.device = f"cuda:{os.environ['LOCAL_RANK']}"
    model = common.open_model(arguments)

    from algebra_dsl.cli.files.examples import takes_numbers
    from algebra_dsl.cli.files.runs import claimed_folder, train_into
    from algebra_dsl.training import distributed

    unit = "rows" if takes_numbers(model) else "words"
    with (
        distributed.torchrun_group(model.algebra.anchor.device),
        claimed_folder(arguments.out, arguments.force, arguments.resume),
    ):
        job = _plan(model, arguments)
        try:
            metrics = train_into(job, arguments.out, arguments.force, arguments.resume)
        except KeyboardInterrupt:
            distributed.announce("To go on, repeat the command with `--resume`.")
            raise
        if distributed.rank() == 0:
            _report(metrics, arguments, unit)
    return 0


def _plan(model: Model, arguments: argparse.Namespace) -> Job:
    from algebra_dsl.algebras.shared.self_fitting import SelfFitting
    from algebra_dsl.training.attempts import Job
    from algebra_dsl.training.distributed import announce
    from algebra_dsl.training.from_laws import NoData
    from algebra_dsl.training.polish.polishing import solvable_laws
    from algebra_dsl.training.reading import ExampleReader
    from algebra_dsl.training.supervised import Supervised

    from_file = isinstance(arguments.validation, Path)
    chosen = {name: getattr(arguments, name) for name in (*_SETTINGS, "polish")}
    share = None if from_file else arguments.validation
    settings = model.settings.override(**chosen, validation=share)
    if settings.polish is None:
        rounds = isinstance(model.algebra, SelfFitting)
        settings = settings.override(polish=bool(solvable_laws(model)) or rounds)
    if arguments.data is None:
        if arguments.validation or arguments.target or arguments.input:
            message = "`--validation`, `--target` and `--input` need `--data`"
            raise AlgebraError(message, hint="Without data, `train` learns the laws alone.")
        return Job(NoData(model), settings, arguments.seed)
    reader = ExampleReader(model, settings)
    schema = reader.schema
    schema.inputs, schema.columns = (
        arguments.input or schema.inputs,
        arguments.target or schema.columns,
    )
    is_named = bool(schema.inputs)
    examples = _read(model, reader, arguments.data, arguments)
    if model.algebra.input_layout and not is_named:  # Nothing else would show a wrong order.
        announce(f"reading {', '.join(schema.inputs or ())} as {model.algebra.input_layout}")
    if from_file:
        problem = Supervised(
            reader, examples, _read(model, reader, arguments.validation, arguments)
        )
    else:
        problem = Supervised.holding_out(reader, examples, arguments.seed)
    return Job(problem, settings, arguments.seed)


def _read(model: Model, reader: ExampleReader, path: Path, arguments: argparse.Namespace) -> Feed:
    from algebra_dsl.cli.files.examples import open_for, read_examples
    from algebra_dsl.training.distributed import announce

    names = reader.schema.inputs or [], reader.schema.columns or []
    with open_for(model, path, *names, **reading_options(arguments)) as table:
        examples = read_examples(model, reader, table, arguments.one_hot)
    if note := table.skipped():
        announce(note)
    return examples


def _report(metrics: dict[str, Any], arguments: argparse.Namespace, unit: str) -> None:
    if arguments.json:
        common.print_json(metrics)
        return
    for part in ("train", "validation"):
        if metrics[f"{part}_examples"]:
            names = [name for name in ("loss", "mae", "accuracy") if f"{part}_{name}" in metrics]
            scores = ", ".join(f"{name} {_figure(metrics[f'{part}_{name}'])}" for name in names)
            print(f"{part:<11} {metrics[f'{part}_examples']:,} {unit}: {scores}")
    print(f"law loss    {_figure(metrics['law_loss'])}")
    if metrics["polish"]:
        print(f"polish      {metrics['polish']['message']}")
    if metrics["collapse"]:
        print(f"warning     {metrics['collapse']}")
    print(f"saved to    {arguments.out}")


def _figure(value: float | None) -> str:
    return "overflowed" if value is None else f"{value:.4g}"


def _share_or_file(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return Path(text)
