"""Orders and distances in groups given by permutations or matrices, beside sympy and GAP.

Each figure is the processor time of one whole command, start-up included. Sympy has no groups of
matrices, so it gets their action on vectors. Its distances are a breadth-first search over its
own permutations, which is cut off; GAP's are those of `GrowthFunctionOfGroup`.
"""

from __future__ import annotations

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import algebra_dsl as ad
from algebra_dsl.theory.realisations import Matrices, Permutations, format_cycles, format_matrix

GROUPS = Path(__file__).with_suffix(".alg")
ORDERS = {"Cube": 43_252_003_274_489_856_000, "M24": 244_823_040, "SL2_101": 1_030_200}
POCKET_ORDER = 3_674_160
SYMPY_SECONDS, GAP_SECONDS = 10, 25

SYMPY_START = "from sympy.combinatorics import Permutation, PermutationGroup\n"
SYMPY_SEARCH = """
moves = [*generators, *(~move for move in generators)]
seen = sphere = {Permutation(generators[0].size - 1)}
while sphere:
    print(len(sphere), flush=True)
    sphere = {element * move for element in sphere for move in moves} - seen
    seen = seen | sphere
"""


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    megabytes: float
    finished: bool


def run(command: list[str], script: str = "", most_seconds: int = 120) -> Run:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (most_seconds, most_seconds))

    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as printed:
        given.write(script)
        given.seek(0)
        child = subprocess.Popen(command, stdin=given, stdout=printed, preexec_fn=limit)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        printed.seek(0)
        seconds = usage.ru_utime + usage.ru_stime
        return Run(printed.read(), seconds, usage.ru_maxrss / 1000, child.returncode == 0)


def ours(command: str, name: str, *flags: str) -> Run:
    """The command gets this one definition, as the peers do."""
    definitions = GROUPS.read_text(encoding="utf-8").split("\n\n")
    text = next(each for each in definitions if f"group {name} =" in each)
    return run([sys.executable, "-m", "algebra_dsl", command, text, *flags])


def sympy(theory: ad.Theory, question: str) -> Run:
    images = np.asarray(ad.Engine(theory).faithful_action()).tolist()
    script = f"{SYMPY_START}generators = [Permutation(each) for each in {images}]\n{question}"
    return run([sys.executable, "-"], script, SYMPY_SECONDS)


def gap(theory: ad.Theory, function: str) -> Run | None:
    match theory.given_by:
        case Permutations(_, generators):
            listed = list(map(format_cycles, generators))
        case Matrices(_, generators, modulus):
            listed = [f"{format_matrix(each)} * One(GF({modulus}))" for each in generators]
    script = f"Print({function}(Group({', '.join(listed)})));; QUIT;"
    return run(["gap", "-q", "-A", "-T"], script, GAP_SECONDS) if shutil.which("gap") else None


def beside(peer: Run | None, own: Run) -> str:
    if peer is None:
        return "not installed"
    if not peer.finished:
        return f"no answer in {peer.seconds:.0f} s"
    return f"{peer.seconds:.2f} s ({peer.seconds / own.seconds:.1f}x ours)"


def compare_orders(name: str, theory: ad.Theory) -> None:
    own = ours("inspect", name, "--json")
    peers = sympy(theory, "print(PermutationGroup(generators).order())"), gap(theory, "Size")
    answers = {int(peer.output) for peer in peers if peer and peer.finished}
    if {json.loads(own.output)["order"], *answers} != {ORDERS[name]}:
        raise SystemExit(f"the orders of {name} differ")
    print(
        f"order of {name:8} ours {own.seconds:.2f} s   sympy {beside(peers[0], own)}   "
        f"GAP {beside(peers[1], own)}",
        flush=True,
    )


def compare_distances(theory: ad.Theory) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "distances.csv")
        own = ours("sample", "Pocket", "--ball", "20", "--label", "distance", "--out", str(table))
        with table.open() as lines:
            next(lines)
            counts = Counter(int(line.rpartition(",")[2]) for line in lines)
    sizes = [counts[distance] for distance in range(max(counts) + 1)]
    print(
        f"{sum(sizes):,} distances, up to {max(counts)}, written in {own.seconds:.1f} s "
        f"and {own.megabytes:.0f} MB",
        flush=True,
    )
    searched, grown = sympy(theory, SYMPY_SEARCH), gap(theory, "GrowthFunctionOfGroup")
    found = list(map(int, searched.output.split()))
    agreed = grown is None or not grown.finished or json.loads(grown.output) == sizes
    if sum(sizes) != POCKET_ORDER or found != sizes[: len(found)] or not agreed:
        raise SystemExit("the distances differ")
    print(f"  sympy {beside(searched, own)}, having reached {sum(found):,} positions")
    print(f"  GAP {beside(grown, own)}, for the counts alone")


def main() -> None:
    program = ad.load(GROUPS)
    for name in ORDERS:
        compare_orders(name, program.theory(name))
    compare_distances(program.theory("Pocket"))


if __name__ == "__main__":
    main()
