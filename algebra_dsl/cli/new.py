"""`algebra-dsl new`: a starter model, and data to try it on."""

from __future__ import annotations

import argparse
import random
import shlex
from pathlib import Path

from algebra_dsl.errors import AlgebraError
from algebra_dsl.outputs import replacing

_MODEL = """\
# The symmetries of a triangle: `r` turns it by a third, and `f` flips it.
group Triangle = <r, f | r^3, f^2, (r f)^2>

# Where does a word of moves take the corner A?
model Corner of Triangle {
  algebra representation(dim=3)  # a matrix for each move, found from the relations alone
  exact all                      # compiling fails unless every law holds exactly
  readout linear(out=3)
  task classification
  train epochs=20, batch=64, rate=0.03
}
"""
_CORNERS = "ABC"
_MOVES = {"r": "BCA", "r^-1": "CAB", "f": "ACB"}
"""Where each move takes the corners A, B and C."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, nargs="?", default=Path(), help="default: here"
    )


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.folder
    files = {
        folder / "model.alg": _MODEL,
        folder / "data.csv": _table(1_000, range(1, 9)),
        folder / "longer.csv": _table(10, range(20, 21)),
    }
    for path in files:
        if path.exists() or path.is_symlink():
            hint = "Nothing was written. Name another folder: `algebra-dsl new DIR`."
            raise AlgebraError(f"{path} exists already", hint=hint)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(*files) as drafts:
        for draft, text in zip(drafts, files.values(), strict=True):
            draft.write_text(text, encoding="utf-8")
    model, data, longer, out = (shlex.quote(str(path)) for path in (*files, folder / "run"))
    print(
        f"Wrote {model}, {data} and {longer}. Next:\n\n"
        f"  algebra-dsl train {model} --data {data} --out {out}\n"
        f"  algebra-dsl check {out}\n"
        f"  algebra-dsl predict {out} --data {longer}"
    )
    return 0


def _table(rows: int, lengths: range) -> str:
    rng, lines = random.Random(0), ["word,corner\n"]
    for _ in range(rows):
        moves, corner = rng.choices(list(_MOVES), k=rng.choice(lengths)), "A"
        for move in moves:
            corner = _MOVES[move][_CORNERS.index(corner)]
        lines.append(f"{' '.join(moves)},{corner}\n")
    return "".join(lines)
