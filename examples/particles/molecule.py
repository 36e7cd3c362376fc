"""Learn the forces in acetylacetone, and run molecular dynamics with them."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ase.io
import numpy as np
import torch
from ase import Atoms, units
from ase.calculators.calculator import Calculator
from ase.md.verlet import VelocityVerlet
from torch import Tensor

import algebra_dsl as ad

PROGRAM = ad.load(Path(__file__).parent / "model.alg")
ELEMENTS = (1, 6, 8)
BATCH = 5
"""The default for a potential."""
TESTS = ("test_MD_300K", "test_MD_600K")


class Frames(NamedTuple):
    """In angstroms and electronvolts, and in float64."""

    rows: Tensor
    energies: Tensor
    forces: Tensor


def read_atoms(folder: Path, split: str) -> list[Atoms]:
    return list(ase.io.iread(folder / "molecules" / f"acetylacetone_{split}.xyz.gz"))


def rows_of(atoms: Atoms) -> Tensor:
    """For each atom its position, and then its element, one-hot."""
    return torch.tensor(np.hstack([atoms.positions, atoms.numbers[:, None] == ELEMENTS]))


def read_frames(folder: Path, split: str) -> Frames:
    frames = read_atoms(folder, split)
    return Frames(
        torch.stack([rows_of(atoms) for atoms in frames]),
        torch.tensor(np.array([atoms.get_potential_energy() for atoms in frames])),
        torch.tensor(np.array([atoms.get_forces() for atoms in frames])),
    )


def errors(predict: Callable[[Tensor], Any], folder: Path) -> str:
    """The RMSE of the forces in meV per angstrom, then of the energies in meV, for each test."""
    found = []
    for rows, *truth in (read_frames(folder, split) for split in TESTS):
        pairs = zip(predict(rows), truth, strict=True)
        found.append([1e3 * (given - true).square().mean().sqrt() for given, true in pairs])
    return " | ".join(f"{each[part]:.1f}" for part in (1, 0) for each in found)


class Learned(Calculator):
    implemented_properties = ["energy", "forces"]  # noqa: RUF012

    def __init__(self, model: ad.Model) -> None:
        super().__init__()
        self.model = model

    def calculate(self, atoms: Any = None, *arguments: Any, **keywords: Any) -> None:
        super().calculate(atoms, *arguments, **keywords)
        energies, forces = ad.predict(self.model, rows_of(atoms)[None])
        self.results = {"energy": float(energies[0]), "forces": forces[0].double().numpy()}


def run_dynamics(model: ad.Model, atoms: Atoms, picoseconds: float, step: float = 0.5) -> str:
    """At constant energy from 300 K. The `step` is in femtoseconds."""
    spreads = np.sqrt(units.kB * 300 * atoms.get_masses())[:, None]
    atoms.set_momenta(spreads * np.random.default_rng(0).normal(size=(len(atoms), 3)))
    atoms.calc = Learned(model)
    steps = VelocityVerlet(atoms, step * units.fs).irun(round(1e3 * picoseconds / step))
    energies = 1e3 * np.array([atoms.get_total_energy() for _ in steps])
    slope = np.polyfit(1e-3 * step * np.arange(len(energies)), energies, 1)[0]
    return (
        f"In {picoseconds:g} ps the total energy drifts by {slope * picoseconds:.2g} meV, "
        f"and wavers by {energies.std():.2g} meV."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds molecules/")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--picoseconds", type=float, default=10, help="of dynamics; 0 for none")
    parser.add_argument("--out", type=Path, help="a folder in which to save the last model")
    arguments = parser.parse_args()
    rows, *targets = read_frames(arguments.data, "train_300K")
    print("| seed | validation | forces, 300 K | 600 K | energy, 300 K | 600 K | CPU time | step |")
    for seed in arguments.seeds:
        start, model = time.process_time(), PROGRAM.compile("Molecule", seed)
        metrics = ad.fit(model, rows, tuple(targets), progress=False).metrics
        seconds = time.process_time() - start
        steps = metrics["epochs"] * metrics["train_examples"] / BATCH
        print(
            f"| {seed} | {1e3 * metrics['validation_forces_mse'] ** 0.5:.1f} "
            f"| {errors(partial(ad.predict, model), arguments.data)} "
            f"| {seconds:.0f} s | {1e3 * seconds / steps:.0f} ms |",
            flush=True,
        )
    if arguments.out:
        model.save(arguments.out)
    if arguments.picoseconds:
        print(run_dynamics(model, read_atoms(arguments.data, TESTS[0])[0], arguments.picoseconds))


if __name__ == "__main__":
    main()
