"""`algebra-dsl lsp`: the language server."""

from __future__ import annotations

import argparse
import os
import sys
from importlib.util import find_spec

from algebra_dsl.errors import AlgebraError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="has no effect; some editors pass it")


def run(arguments: argparse.Namespace) -> int:
    if find_spec("pygls") is None:
        hint = "In a clone of the project, run `pip install '.[lsp]'`."
        raise AlgebraError("the language server needs pygls", hint=hint)
    from algebra_dsl.editor.server import server

    # pygls closes its output at the end, and `main` then flushes the standard one.
    server.start_io(stdout=os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    return 0
