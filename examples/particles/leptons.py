"""The mass of four leptons as a set, tested in frames that training never saw."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import algebra_dsl as ad

PROGRAM = ad.load(Path(__file__).parent / "model.alg")


def boosted(events: Tensor, rng: torch.Generator) -> Tensor:
    """Each event in a frame of its own, with a rapidity of 2 in a random direction."""
    generators = torch.zeros(len(events), 4, 4, dtype=events.dtype)
    directions = torch.randn(len(events), 3, generator=rng, dtype=events.dtype)
    generators[:, 0, 1:] = 2 * torch.nn.functional.normalize(directions)
    return events @ torch.matrix_exp(generators + generators.mT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds tables/")
    path = parser.parse_args().data / "tables" / "four_leptons.csv"
    table = torch.tensor(np.loadtxt(path, delimiter=",", skiprows=1))
    events, masses = table[:, :16].view(-1, 4, 4), table[:, 16:]
    kept, tested = ad.split_indices(len(table), 0.25, seed=0)
    moved = boosted(events[tested], torch.Generator().manual_seed(0))
    print("| seed | median error | CPU time |")
    for seed in range(3):
        start, model = time.process_time(), PROGRAM.compile("Leptons", seed)
        ad.fit(model, events[kept], masses[kept], steps=1_800, progress=False)
        error = (ad.predict(model, moved) / masses[tested] - 1).abs().median()
        print(f"| {seed} | {error:.2%} | {time.process_time() - start:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
