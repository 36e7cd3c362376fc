"""The representation search on a file of presentations: dimension, residual and time.

python -m benchmarks.representations [presentations.jsonl]
"""

import argparse
import json
import os
import resource
import time
from collections.abc import Iterator
from pathlib import Path

import algebra_dsl as ad
from algebra_dsl.representations import find_representation

_PRELUDE = ("Sym(10)", "Sym(12)", "Dihedral(1000)", "Cyclic(1000)", "Braid(4)", "Free(2)")
_ALLOWED_SECONDS = 60


def main() -> None:
    folder = os.environ.get("ALGEBRA_DSL_DATA")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", type=Path, nargs="?", default=folder and Path(folder) / "presentations.jsonl"
    )
    path = parser.parse_args().file
    cases = [
        *(_from_file(path) if path else ()),
        *((n, ad.theory(n), None, None) for n in _PRELUDE),
    ]
    print(
        f"{'':24}{'dim':>4}{'least':>6}{'residual':>10}{'faithful':>10}{'seconds':>9}{'of 60':>7}"
    )
    for name, theory, dim, least in cases:
        start = time.process_time()
        found = find_representation(theory, dim)
        seconds = time.process_time() - start
        print(
            f"{name:24}{found.dim:4}{least or '':>6}{found.residual:10.0e}{found.faithful!s:>10}"
            f"{seconds:9.2f}{seconds / _ALLOWED_SECONDS:7.1%}",
            flush=True,
        )
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


def _from_file(path: Path) -> Iterator[tuple[str, ad.Theory, int | None, int | None]]:
    """Finite groups and monoids at the size that the search picks, and infinite ones at 3."""
    for line in path.read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        theory = presented(row)
        if row["order"] is None:
            yield row["name"], theory, 3, None
        else:
            yield row["name"], theory, None, row.get("min_faithful_real_dim")


def presented(row: dict) -> ad.Theory:
    """The theory of a row with `kind`, `generators`, and `relations` as Tietze pairs."""
    names = row["generators"]

    def spelled(word: list[int]) -> str:
        return " ".join(names[abs(letter) - 1] + "^-1" * (letter < 0) for letter in word) or "1"

    relations = ", ".join(f"{spelled(lhs)} = {spelled(rhs)}" for lhs, rhs in row["relations"])
    return ad.theory(f"{row['kind']} <{', '.join(names)} | {relations}>")


if __name__ == "__main__":
    main()
