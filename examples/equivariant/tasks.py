"""Inputs and targets for five tasks with a symmetry. Only NumPy is used, so peers can share them.

The first three are those of Finzi, Welling and Wilson's EMLP (2021).
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

Examples = tuple[np.ndarray, np.ndarray]

SEEDS = (0, 1, 2)
METRIC = np.diag([1.0, -1, -1, -1])


def invariant(count: int, rng: np.random.Generator) -> Examples:
    a, b = rng.normal(size=(2, count, 5))
    length_a, length_b = np.linalg.norm([a, b], axis=2)
    values = np.sin(length_a) - length_b**3 / 2 + (a * b).sum(1) / (length_a * length_b)
    return np.hstack([a, b]), values[:, None]


def inertia(count: int, rng: np.random.Generator) -> Examples:
    masses, positions = np.logaddexp(0, rng.normal(size=(count, 5))), rng.normal(size=(count, 5, 3))
    moments = np.einsum("nk,nki,nkj->nij", masses, positions, positions)
    tensors = np.einsum("nii->n", moments)[:, None, None] * np.eye(3) - moments
    return np.hstack([masses, positions.reshape(count, 15)]), tensors.reshape(count, 9)


def scattering(count: int, rng: np.random.Generator) -> Examples:
    momenta = rng.normal(size=(4, count, 4)) / 4

    def current(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        forms = (p @ METRIC * (q - p)).sum(1)
        return p[:, :, None] * q[:, None] - forms[:, None, None] * METRIC

    first, second = current(*momenta[::2]), current(*momenta[1::2])
    return np.hstack(list(momenta)), 4 * (first * (METRIC @ second @ METRIC)).sum((1, 2))[:, None]


def hands(count: int, rng: np.random.Generator) -> Examples:
    """Labels run from 0 (nothing) to 9 (a royal flush). Rank 12 is the ace, which may be low."""
    ranks, suits = np.divmod(rng.random((count, 52)).argsort(1)[:, :5], 4)
    cards = np.concatenate([np.eye(4)[suits], np.eye(13)[ranks]], axis=2)
    counts, ordered = cards[:, :, 4:].sum(1), np.sort(ranks)
    pairs = (counts * (counts - 1) // 2).sum(1).astype(int)
    flush = (suits == suits[:, :1]).all(1)
    straight = (pairs == 0) & ((np.ptp(ranks, axis=1) == 4) | (ordered == [0, 1, 2, 3, 12]).all(1))
    labels = np.select(
        [straight & flush & (ordered[:, 0] == 8), straight & flush, flush, straight],
        [9, 8, 5, 4],
        np.array([0, 1, 2, 3, 6, -1, 7])[pairs],
    )
    return cards.reshape(count, 85), labels


def dimuons(folder: Path, least: float, most: float) -> Examples:
    """The events of `tables/dimuons.csv` whose rapidity lies between the two bounds."""
    table = np.loadtxt(folder / "tables" / "dimuons.csv", delimiter=",", skiprows=1)
    total = table[:, :4] + table[:, 4:8]
    rapidity = np.abs(np.arctanh(total[:, 3] / total[:, 0]))
    chosen = table[(least <= rapidity) & (rapidity < most)]
    return chosen[:, :8], chosen[:, 8:]


def splits(name: str, folder: Path = Path()) -> list[Examples]:
    """The training, validation and test examples. Only `Dimuons` reads from `folder`."""
    rng = np.random.default_rng(0)
    if name == "Dimuons":
        inputs, masses = dimuons(folder, 0, 1)
        rows = rng.permutation(len(inputs))[:1_000]
        return [(inputs[rows], masses[rows]), dimuons(folder, 1, 1.5), dimuons(folder, 1.5, np.inf)]
    if name == "Hands":
        return [hands(count, rng) for count in (2_000, 2_000, 10_000)]
    draw = {"Invariant": invariant, "Inertia": inertia, "Scattering": scattering}[name]
    return [draw(count, rng) for count in (1_000, 1_000, 5_000)]


def relative_mse(outputs: np.ndarray, targets: np.ndarray) -> float:
    """The mean squared error over the targets' variance, which is taken column by column."""
    return float(np.square(outputs - targets).mean() / targets.var(0).mean())


def summary(scores: Sequence[float], style: str) -> str:
    """The mean over the seeds, then the lowest and the highest."""
    return f"{np.mean(scores):{style}} ({min(scores):{style}} to {max(scores):{style}})"
