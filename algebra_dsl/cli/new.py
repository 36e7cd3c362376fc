"""`algebra-dsl new`: a starter for each job, with data to try it on."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from algebra_dsl.cli.starters import tables
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.outputs import replacing

_JOBS = {
    "words": "learn from words in a group",
    "equivariant": "learn from a table of vectors, with the symmetry built in",
    "knots": "learn an invariant of knots and links",
    "check": "check a network of your own, and make it exact",
    "latents": "learn operations on embeddings",
    "discover": "find the laws of operations, and the symmetry of a function",
}
_MODELS = {
    "words": (tables.shuffle, "longer.csv", ""),
    "equivariant": (tables.spring, "more.csv", " --target fx fy fz"),
    "knots": (tables.link, "longer.csv", ""),
}
"""How to draw a row, the file to predict, and the flags of `train`. Other jobs are scripts."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, nargs="?", default=Path(), help="default: here"
    )
    summaries = "; ".join(f"{name}: {summary}" for name, summary in _JOBS.items())
    parser.add_argument(
        "--job", choices=_JOBS, default="words", help=f"{summaries} (default: words)"
    )


def run(arguments: argparse.Namespace) -> int:
    folder, job = arguments.folder, arguments.job
    if job in _MODELS:
        draw, unseen, flags = _MODELS[job]
        texts = {
            folder / "model.alg": _starter(f"{job}.alg"),
            folder / "data.csv": tables.table(draw, 1_000, is_longer=False),
            folder / unseen: tables.table(draw, 10, is_longer=True),
        }
        model, data, new_rows, out = _quoted([*texts, folder / "run"])
        commands = [
            f"algebra-dsl train {model} --data {data}{flags} --out {out}",
            f"algebra-dsl check {out}",
            f"algebra-dsl predict {out} --data {new_rows}",
        ]
    else:
        texts = {folder / "main.py": _starter(f"{job}.py")}
        commands = [f"python {script}" for script in _quoted(texts)]
    for path in texts:
        if path.exists() or path.is_symlink():
            hint = "Nothing was written. Name another folder: `algebra-dsl new DIR`."
            raise AlgebraError(f"{path} exists already", hint=hint)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(*texts) as drafts:
        for draft, text in zip(drafts, texts.values(), strict=True):
            draft.write_text(text, encoding="utf-8")
    print(f"Wrote {listing(_quoted(texts))}. Next:\n", *commands, sep="\n  ")
    print(f"\nFor another starter, add --job {listing((x for x in _JOBS if x != job), 'or')}.")
    return 0


def _starter(name: str) -> str:
    return (files("algebra_dsl.cli.starters") / name).read_text(encoding="utf-8")


def _quoted(paths: Iterable[Path]) -> list[str]:
    return [shlex.quote(str(path)) for path in paths]
