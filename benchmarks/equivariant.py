"""`EquivariantLinear` beside a dense layer and its peers: forward and backward, on one thread.

A peer is timed where it is installed, or in the interpreter given for it, as in
`--escnn envs/escnn/bin/python`. Each process times its own dense layer, and reports the ratio.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch

from benchmarks.timing import best_times

BATCH = 256
PEERS = ("e3nn", "escnn", "emlp")
# The width of one copy of each space, and the copies that come nearest to 128 and to 1,000.
SPACES = {"D4 regular": 8, "A5 regular": 60, "SO(3) scalar + vector": 4, "SO(3) to rank 2": 13}
CASES = [(space, round(width / size)) for width in (128, 1000) for space, size in SPACES.items()]
_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}

Job = Callable[[], object]


def step(layer: torch.nn.Module, width: int, call: Callable[..., Any] | None = None) -> Job:
    inputs, gradient = torch.randn(BATCH, width, requires_grad=True), torch.randn(BATCH, width)
    leaves = [inputs, *layer.parameters()]
    return lambda: torch.autograd.grad((call or layer)(inputs), leaves, gradient)


def ours(space: str, n: int) -> Job | None:
    from algebra_dsl.nn import EquivariantLinear

    theory, text = {
        "D4 regular": ("Dihedral(4)", f"{n}*regular"),
        "A5 regular": ("Alt(5)", f"{n}*regular"),
        "SO(3) scalar + vector": ("SO(3)", f"{n}*scalar + {n}*vector"),
        "SO(3) to rank 2": ("SO(3)", f"{n}*scalar + {n}*vector + {n}*vector*vector"),
    }[space]
    return step(EquivariantLinear(theory, text, text), n * SPACES[space])


def e3nn(space: str, n: int) -> Job | None:
    """It is handed the rank-2 tensors already split, which ours must do for itself."""
    from e3nn import o3

    if not space.startswith("SO(3)"):
        return None
    irreps = f"{n}x0e + {n}x1e" if "vector" in space else f"{2 * n}x0e + {2 * n}x1e + {n}x2e"
    return step(o3.Linear(irreps, irreps, biases=True), n * SPACES[space])


def escnn(space: str, n: int) -> Job | None:
    from escnn import group, gspaces, nn

    if space.startswith("SO(3)"):
        symmetry = group.so3_group(2)
        degrees = (0, 1) if "vector" in space else (0, 0, 1, 1, 2)
        fields = [symmetry.irrep(degree) for degree in degrees for _ in range(n)]
    else:
        symmetry = group.dihedral_group(4) if space.startswith("D4") else group.ico_group()
        fields = [symmetry.regular_representation] * n
    kind = nn.FieldType(gspaces.no_base_space(symmetry), fields)
    layer = nn.Linear(kind, kind)
    return step(layer, kind.size, lambda inputs: layer(kind(inputs)).tensor)


def emlp(space: str, n: int) -> Job | None:
    import jax
    import numpy as np
    import objax
    from emlp import groups, nn, reps
    from sympy.combinatorics import AlternatingGroup, DihedralGroup

    if space.startswith("SO(3)"):
        ranks = (0, 1) if "vector" in space else (0, 1, 2)
        tensors: Any = sum(n * reps.T(rank) for rank in ranks)
        rep = tensors(groups.SO(3))
    else:
        finite = DihedralGroup(4) if space.startswith("D4") else AlternatingGroup(5)
        elements = list(finite.elements)
        tables = [[elements.index(x * g) for x in elements] for g in finite.generators]

        class Regular(groups.Group):
            def __init__(self) -> None:
                self.discrete_generators = np.eye(len(elements))[tables]
                super().__init__(len(elements))

        rep = (n * reps.V)(Regular())
    layer = nn.Linear(rep, rep)
    inputs, gradient = jax.numpy.array(np.random.default_rng(0).normal(size=(2, BATCH, rep.size())))
    both = objax.Grad(lambda x, g: (layer(x) * g).sum(), layer.vars(), input_argnums=(0,))
    compiled = objax.Jit(both, layer.vars())
    return lambda: jax.block_until_ready(compiled(inputs, gradient))


def measure(library: Callable[[str, int], Job | None]) -> list[tuple[float, float] | None]:
    """For each case, the time as a multiple of a dense layer's, and the seconds to build."""
    torch.set_num_threads(1)
    results: list[tuple[float, float] | None] = []
    library("SO(3) scalar + vector", 1)  # Imports are no part of building.
    for space, copies in CASES:
        width, start = copies * SPACES[space], time.perf_counter()
        job = library(space, copies)
        built = time.perf_counter() - start
        if job is None:
            results.append(None)
            continue
        times = best_times(
            {"dense": step(torch.nn.Linear(width, width), width), "own": job}, 9, 1.0
        )
        results.append((times["own"] / times["dense"], built))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in PEERS:
        installed = sys.executable if find_spec(peer) else None
        parser.add_argument(f"--{peer}", metavar="PYTHON", default=installed)
    parser.add_argument("--only", choices=PEERS, help=argparse.SUPPRESS)
    arguments = vars(parser.parse_args())
    if arguments["only"]:
        print(json.dumps(measure({"e3nn": e3nn, "escnn": escnn, "emlp": emlp}[arguments["only"]])))
        return
    columns = {"ours": measure(ours)}
    for peer in filter(arguments.get, PEERS):
        command = [arguments[peer], "-m", "benchmarks.equivariant", "--only", peer]
        printed = subprocess.check_output(command, env=os.environ | _ONE_THREAD, text=True)
        columns[peer] = json.loads(printed.splitlines()[-1])
    print("| space | width |", " | ".join(columns), "| ours, to build |")
    for (space, copies), row in zip(CASES, zip(*columns.values(), strict=True), strict=True):
        cells = [f"{each[0]:.2f}" if each else "" for each in row]
        print(
            f"| {space} | {copies * SPACES[space]:,} |", " | ".join(cells), f"| {row[0][1]:.2f} s |"
        )


if __name__ == "__main__":
    main()
