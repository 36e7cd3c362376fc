"""The flags that set the symbolic engine's budget."""

from __future__ import annotations

import argparse

from algebra_dsl.symbolic import Budget


def add_budget(parser: argparse.ArgumentParser) -> None:
    for name, what in (("seconds", "processor time"), ("megabytes", "memory")):
        parser.add_argument(
            f"--{name}",
            type=float,
            default=getattr(Budget, name),
            metavar="N",
            help=f"{what} for the search for proofs (default: %(default)g)",
        )


def read_budget(arguments: argparse.Namespace) -> Budget:
    return Budget(arguments.seconds, arguments.megabytes)
