"""`algebra-dsl sample`: write a data set of labelled words."""

from __future__ import annotations

import argparse
import os
import re
import runpy
import sys
from pathlib import Path
from typing import Literal

from algebra_dsl.cli import common
from algebra_dsl.cli.budgets import add_budget, read_budget
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.outputs import replacing
from algebra_dsl.symbolic.sampling.labels import Label
from algebra_dsl.symbolic.sampling.samples import (
    DEFAULT_COUNT,
    DEFAULT_LENGTHS,
    SPLITS,
    Sample,
    sample,
)
from algebra_dsl.theory import Letters

_HELD_OUT = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_source(parser)
    add = parser.add_argument
    add("--count", type=_count, metavar="N", help=f"words, or `all` (default: {DEFAULT_COUNT})")
    lengths = "..".join(map(str, DEFAULT_LENGTHS))
    add("--length", type=_lengths, metavar="A..B", help=f"one or a range (default: {lengths})")
    add("--ball", type=int, metavar="RADIUS", help="instead, one shortest word for each element")
    add("--identity", action="store_true", help="draw the identity, 0, as a letter too")
    add(
        "--label",
        action="append",
        metavar="LABEL",
        help="element (the default), order, prefixes, distance or FILE.py:FUNCTION; repeatable",
    )
    add("--out", type=Path, metavar="CSV", help="the (training) words; default: standard output")
    add("--validation", type=Path, metavar="CSV", help="hold words out, and write them here")
    add("--test", type=Path, metavar="CSV", help="hold further words out, and write them here")
    add("--split", choices=SPLITS, help="what is held out (default: element)")
    add("--held-out", type=float, metavar="SHARE", help=f"of each such file (default: {_HELD_OUT})")
    add("--keep-equal", action="store_true", help="with --split length, allow equal words")
    common.add_seed(parser)
    add_budget(parser)


def run(arguments: argparse.Namespace) -> int:
    held_out = [path for path in (arguments.validation, arguments.test) if path]
    _check_outputs(arguments, held_out)
    whole = sample(
        common.open_source(arguments),
        arguments.count,
        arguments.length,
        ball=arguments.ball,
        label=[_label(name) for name in arguments.label or ["element"]],
        identity=arguments.identity,
        seed=arguments.seed,
        budget=read_budget(arguments),
    )
    parts = _split(whole, arguments, len(held_out)) if held_out else [whole]
    paths = [arguments.out, *held_out]
    # All or none: a new training file beside an old test file would leak.
    with replacing(*filter(None, paths)) as drafts:
        for part, draft in zip(parts, [None] * (not arguments.out) + drafts, strict=True):
            part.write_csv(draft or sys.stdout)
    for part, path in zip(parts, paths, strict=True):
        if path:
            print(f"wrote {len(part)} words to {path}", file=sys.stderr)
    if dropped := len(whole) - sum(map(len, parts)):
        print(f"left out {dropped} held-out words that equal shorter ones", file=sys.stderr)
    return 0


def _split(whole: Sample, arguments: argparse.Namespace, parts: int) -> list[Sample]:
    share = _HELD_OUT if arguments.held_out is None else arguments.held_out
    options = {"seed": arguments.seed, "keep_equal": arguments.keep_equal}
    return whole.split(arguments.split or "element", [share] * parts, **options)


def _check_outputs(arguments: argparse.Namespace, held_out: list[Path]) -> None:
    """Before any work, so that no file is written unless all can be."""
    if not held_out and (arguments.split or arguments.held_out is not None):
        hint = "Name it with `--validation FILE` or `--test FILE`."
        raise AlgebraError("a split needs a file for the held-out words", hint=hint)
    if arguments.keep_equal and arguments.split != "length":
        raise AlgebraError("`--keep-equal` goes with `--split length`")
    paths = [path for path in (arguments.out, *held_out) if path]
    places = [path.resolve() for path in paths]
    for path, place in zip(paths, places, strict=True):
        if place.is_dir() or not place.parent.is_dir():
            raise AlgebraError(f"cannot write {path}", hint="Name a file in a folder that exists.")
        if places.count(place) > 1 or str(place) == os.path.realpath(arguments.source):
            raise AlgebraError(f"{path} is named twice, and would be overwritten")


def _label(text: str) -> Label:
    path, _, name = text.rpartition(":")
    if not path:
        return text
    try:
        functions = {key: value for key, value in runpy.run_path(path).items() if callable(value)}
    except Exception as error:
        raise AlgebraError(f"cannot run {path}: {error}") from None
    if name not in functions:
        raise AlgebraError(f"{path} has no function `{name}`", hint=suggest(name, functions))

    def label(word: Letters) -> object:
        try:
            return functions[name](word)
        except Exception as error:
            raise AlgebraError(f"`{name}` failed on the word {list(word)}: {error!r}") from None

    return label


def _count(text: str) -> int | Literal["all"]:
    if text == "all":
        return "all"
    if not re.fullmatch(r"[0-9][0-9_,]{0,17}", text):
        raise argparse.ArgumentTypeError("give a whole number, or `all`")
    return int(re.sub("[_,]", "", text))


def _lengths(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})(?: *(?:\.\.|[-:,]) *([0-9]{1,9}))?", text.strip())
    if found is None:
        raise argparse.ArgumentTypeError("give a length, as 64, or a range, as 1..16")
    return int(found[1]), int(found[2] or found[1])
