"""Arguments and output that several commands share."""

from __future__ import annotations

import argparse
import gc
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from algebra_dsl.errors import AlgebraError
from algebra_dsl.json_values import strict_json
from algebra_dsl.program import load
from algebra_dsl.syntax import NOTATIONS, read_theory
from algebra_dsl.theory import Theory

if TYPE_CHECKING:
    from algebra_dsl.compiler import Model


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=_seed, default=0, metavar="N", help="default: 0")


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a file, an inline presentation or a prelude expression"
    )
    parser.add_argument(
        "--from", dest="notation", choices=NOTATIONS, help="read SOURCE as GAP, Magma or Sage"
    )
    parser.add_argument("--theory", metavar="NAME", help="which theory of a file, as `Braid(4)`")


def open_source(arguments: argparse.Namespace) -> Theory:
    return read_theory(arguments.source, arguments.notation, arguments.theory)


def add_model(parser: argparse.ArgumentParser, metavar: str = "MODEL") -> None:
    parser.add_argument("path", metavar=metavar, type=Path, help="an .alg file or a saved folder")
    parser.add_argument("--model", metavar="NAME", help="which model, if the file has several")
    parser.add_argument(
        "--set",
        dest="given",
        metavar="NAME=VALUE",
        type=_argument,
        action="append",
        default=[],
        help="a value for one of the model's parameters; repeat it for others",
    )
    add_seed(parser)
    parser.add_argument("--device", default="cpu", help="a torch device (default: cpu)")
    parser.add_argument(
        "--dtype", choices=("float32", "float64"), help="default: as saved, or else float32"
    )


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The objects that torch makes on import live to the end of the process.

    Searching them for garbage, on the way in and again at the exit, is a fifth of a short command.
    """
    if "torch" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def open_model(arguments: argparse.Namespace) -> Model:
    """The model that the arguments of `add_model` name."""
    # A fault in the file is reported before the wait for torch.
    program = None if arguments.path.is_dir() else load(arguments.path)
    with _without_collecting():
        from algebra_dsl.compiler.saving import DTYPES, load_model

    placement = {"device": _usable_device(arguments.device), "dtype": DTYPES.get(arguments.dtype)}
    if program is not None:
        given: dict[str, str] = {}
        for name, value in arguments.given:
            if given.setdefault(name, value) != value:
                raise AlgebraError(f"`--set` gives `{name}` two values", hint="Keep one.")
        return program.compile(arguments.model, arguments.seed, arguments=given, **placement)
    if arguments.given:
        hint = "Give the `.alg` file, to compile a new model."
        raise AlgebraError("`--set` cannot change a saved model", hint=hint)
    model = load_model(arguments.path, **placement)
    if arguments.model not in (None, model.name):
        raise AlgebraError(f"{arguments.path} holds `{model.name}`, not `{arguments.model}`")
    return model


def print_json(value: Any) -> None:
    print(json.dumps(strict_json(value), ensure_ascii=False, allow_nan=False))


def _argument(text: str) -> tuple[str, str]:
    name, _, value = map(str.strip, text.partition("="))
    if not (name and value):
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, as in size=16, not `{text}`")
    return name, value


def _seed(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19):
        raise argparse.ArgumentTypeError("a seed is a whole number of at most 18 digits")
    return int(text)


def _usable_device(name: str) -> Any:
    import torch

    try:
        probe = torch.zeros(1, device=name)
        probe.item()  # `meta` holds no values.
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        message = f"cannot use the device `{name}`: {cause}"
        raise AlgebraError(message, hint="Try `--device cpu`.") from None
