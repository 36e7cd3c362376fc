"""From a table of muon pairs to the Lorentz group, and to a model that has it built in."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from torch import Tensor, nn

import algebra_dsl as ad
from examples.baseline_training import SEEDS, rates, train_seeds

COLUMNS = ["E1", "px1", "py1", "pz1", "E2", "px2", "py2", "pz2"]
RAPIDITIES = (0, 1, 2, 3)
MINKOWSKI = np.diag([1.0, -1, -1, -1])


def discover(events: Tensor, masses: Tensor, seed: int) -> ad.Program:
    """As a user would: the command sees a file with the training rows, and nothing else."""
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "events.csv"), Path(folder, "found.alg")
        header = ",".join([*COLUMNS, "M"])
        np.savetxt(data, torch.cat([events, masses], 1), delimiter=",", header=header, comments="")
        command = f"-m algebra_dsl discover --target M --vectors 2 --seed {seed}".split()
        subprocess.run([sys.executable, *command, "--data", data, "--out", out], check=True)
        return ad.load(out)


def distance_from_lorentz(theory: ad.Theory) -> float:
    """The largest part of a generator that changes the Minkowski metric, over its size."""
    lowered = MINKOWSKI @ np.array(ad.find_representation(theory).matrices)
    outside = np.linalg.norm(lowered + lowered.mT, axis=(1, 2)) / 2
    return float((outside / np.linalg.norm(lowered, axis=(1, 2))).max())


def boosted(events: Tensor, rapidity: float) -> Tensor:
    """Each event is boosted along its own random direction. The mass stays as it was."""
    rng = torch.Generator().manual_seed(0)
    directions = nn.functional.normalize(torch.randn(len(events), 3, generator=rng).double(), dim=1)
    generators = events.new_zeros(len(events), 4, 4)
    generators[:, 0, 1:] = generators[:, 1:, 0] = rapidity * directions
    return (events.view(-1, 2, 4) @ torch.matrix_exp(generators)).flatten(1)


class Perceptron(nn.Module):
    def __init__(self, events: Tensor, masses: Tensor) -> None:
        super().__init__()
        self.centre, self.scale = (
            nn.Buffer(events.mean(0).float()),
            nn.Buffer(events.std(0).float()),
        )
        self.unit = float(masses.std())
        self.layers = ad.nn.perceptron([8, 128, 128, 128, 1], "silu")

    def forward(self, events: Tensor) -> Tensor:
        return self.unit * self.layers((events.float() - self.centre) / self.scale)


def random_function(seed: int) -> tuple[Callable[[Tensor], Tensor], Tensor, int]:
    """A perceptron with random weights, its inputs, and how many vectors a row is."""
    torch.manual_seed(seed)
    size, vectors = 2 + seed % 4, 1 + seed % 3 // 2
    activation = ("tanh", "relu", "silu", "gelu", "softsign")[seed % 5]
    network = ad.nn.perceptron([size * vectors, 64, 64, 1], activation)
    return network, torch.randn(2_000, size * vectors), vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="dimuons.csv")
    table = ad.data.read_table(parser.parse_args().data)
    events, masses = (torch.from_numpy(table.numbers(*names)) for names in (COLUMNS, ["M"]))
    known, test = ad.split_indices(len(events), 0.2, seed=0)
    parts = ad.split_indices(len(known), 0.1, seed=0)
    training, validation = ((events[known[rows]], masses[known[rows]]) for rows in parts)

    compiled = []
    for seed in SEEDS:
        model = discover(events[known], masses[known], seed).compile(seed=seed)
        count, off = len(model.theory.generators), distance_from_lorentz(model.theory)
        print(f"seed {seed}: {count} generators, {off:.1e} from the Lorentz algebra")
        ad.fit(model, *training, validation=validation, progress=False)
        compiled.append(model)
    plain = train_seeds(
        lambda _: Perceptron(*training),
        "regression",
        training,
        validation,
        rates(0.003, 0.01),
        steps=10_000,
    )

    print("| model |", " | ".join(f"rapidity {each}" for each in RAPIDITIES), "|")
    for name, models in (("equivariant, of the discovered group", compiled), ("MLP", plain)):
        cells = []
        for rapidity in RAPIDITIES:
            with torch.no_grad():
                guesses = [each(boosted(events[test], rapidity)) for each in models]
            errors = [float((each / masses[test] - 1).abs().median()) for each in guesses]
            cells.append(f"{mean(errors):.2%} ({min(errors):.2%}–{max(errors):.2%})")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)

    found = [ad.discover_symmetry(*random_function(seed)) for seed in range(3000, 3200)]
    false = [bool(len(each.matrices) or len(each.discrete)) for each in found]
    for count in (20, len(found)):
        print(f"false discoveries among {count} random functions: {sum(false[:count])}")


if __name__ == "__main__":
    main()
