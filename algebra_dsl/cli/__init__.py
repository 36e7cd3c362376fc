"""The command line. Each command is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from algebra_dsl import __version__
from algebra_dsl.errors import AlgebraError, AlgebraWarning

COMMANDS = {
    "new": "write a starter for a job, with data to try it on",
    "lint": "report every error and warning of .alg files",
    "inspect": "show how a theory was read, and what is known of it",
    "explain": "show a model's ledger, shapes and parameter counts",
    "train": "fit a model to a data file and save it",
    "predict": "write a saved model's predictions as CSV",
    "check": "property-test every law of a model",
    "represent": "find matrices that satisfy the laws",
    "sample": "write a labelled data set of words",
    "discover": "find the symmetry of numbers or the relations of words, as a model",
    "rank": "rank choices of operations on vectors by the laws of a theory that they keep",
    "report": "write one self-contained HTML page about a model",
    "lsp": "serve an editor over standard input and output",
}

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    sys.set_int_max_str_digits(0)  # An order may be 5000!, and the parser limits what is read.
    for stream in (sys.stdout, sys.stderr):
        # On Windows, redirected output would otherwise be in a code page without Greek letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        arguments = _build_parser(words[0] if words else None).parse_args(words)
        with warnings.catch_warnings():
            warnings.simplefilter("default", AlgebraWarning)
            warnings.showwarning = partial(_show_warning, warnings.showwarning)
            status = arguments.run(arguments)
        sys.stdout.flush()
    except AlgebraError as error:
        print(error, file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:
        # The reader (`head`, say) has left; Python would report it again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"{place}error: {error.strerror or error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    return status


def _show_warning(usual: Callable[..., None], message: Any, *details: Any, **more: Any) -> None:
    """Ours point into the user's text, so a line of our Python would only distract."""
    if isinstance(message, AlgebraWarning):
        print(message.for_terminal(), file=sys.stderr)
    else:
        usual(message, *details, **more)


def _build_parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="algebra-dsl",
        description="Compile algebraic laws into torch models, and check that they hold.",
        epilog="Exit status: 0 done; 1 a law failed or nothing was found; 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        # No abbreviated flags: a flag added later would make them ambiguous.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Importing only the chosen command keeps torch out of the symbolic ones.
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
