"""`algebra-dsl check`: property-test every law of a model."""

from __future__ import annotations

import argparse

from algebra_dsl.cli import common

LAW_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help="the relative error allowed in laws that are not exact (default: the model's)",
    )
    parser.add_argument("--pairs", type=int, metavar="N", help="about how many cases to try")
    parser.add_argument("--max-length", type=int, metavar="N", help="the longest word to try")
    common.add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    model = common.open_model(arguments).eval()

    # Only now, so that a fault in the file is reported before the wait for torch.
    from algebra_dsl.testing import check

    report = check(
        model,
        tolerance=arguments.tolerance,
        pairs=arguments.pairs,
        max_length=arguments.max_length,
        seed=arguments.seed,
    )
    if arguments.json:
        common.print_json(report.to_json())
    else:
        print(report)
    return 0 if report.passed else LAW_FAILED
