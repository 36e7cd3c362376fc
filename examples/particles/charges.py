"""Where will charged particles be? The task of Satorras, Hoogeboom and Welling (2021)."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import special_ortho_group
from torch import Tensor

import algebra_dsl as ad

PROGRAM = ad.load(Path(__file__).parent / "model.alg")
STEP, START, END, LARGEST_FORCE = 0.001, 3_100, 4_100, 100
ROTATIONS = 32


def simulate(count: int, size: int, seed: int, start: int = START) -> tuple[Tensor, Tensor]:
    """Rows `[count, size, 7]` at the step `start`, and how far each particle moves after that."""
    rng = np.random.default_rng(seed)
    charges = rng.choice([-1.0, 1.0], (size, count))
    positions, velocities = rng.normal(size=(2, size, 3, count))
    velocities *= 0.5 / np.linalg.norm(velocities, axis=1, keepdims=True)
    positions, velocities = advance(charges, positions, velocities, start)
    rows = np.concatenate([positions, charges[:, None], velocities], 1)
    moves = advance(charges, positions, velocities, END - START)[0] - positions
    inputs, targets = (torch.tensor(each.transpose(2, 0, 1)).float() for each in (rows, moves))
    return inputs, targets


def advance(
    charges: np.ndarray, positions: np.ndarray, velocities: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The later positions and velocities, `[size, 3, count]`."""
    first, second = np.triu_indices(size := len(charges), 1)
    ends = np.eye(size)[:, first] - np.eye(size)[:, second]
    products = charges[first] * charges[second]
    for _ in range(steps):
        offsets = positions[first] - positions[second]
        squares = np.einsum("pkn,pkn->pn", offsets, offsets)
        offsets *= (products / (squares * np.sqrt(squares)))[:, None]
        forces = np.tensordot(ends, offsets, 1).clip(-LARGEST_FORCE, LARGEST_FORCE)
        velocities = velocities + STEP * forces
        positions = positions + STEP * velocities
    return positions, velocities


def averaged_simulation(rows: Tensor) -> Tensor:
    """About the best that an equivariant model can do, since forces are clipped along the axes."""
    positions, charges, velocities = np.split(rows.double().numpy().transpose(1, 2, 0), [3, 4], 1)
    moves = []
    for turn in special_ortho_group.rvs(3, ROTATIONS, random_state=0):
        later, _ = advance(charges[:, 0], turn @ positions, turn @ velocities, END - START)
        moves.append(turn.T @ later - positions)
    return torch.tensor(np.mean(moves, 0).transpose(2, 0, 1))


def straight_line(rows: Tensor) -> Tensor:
    return rows[..., 4:] * STEP * (END - START)


def main() -> None:
    training = simulate(3_000, 5, seed=0)
    tests = {size: simulate(2_000, size, seed=100 + size) for size in (5, 8)}
    print("| model | MSE on 5 charges | on 8 | CPU time |")
    for predict in (straight_line, averaged_simulation):
        errors = (f"{(predict(x) - y).square().mean():.4f}" for x, y in tests.values())
        print(f"| {predict.__name__.replace('_', ' ')} | {' | '.join(errors)} | |", flush=True)
    for seed in range(3):
        start, model = time.process_time(), PROGRAM.compile("Charges", seed)
        ad.fit(model, *training, progress=False)
        seconds = time.process_time() - start
        errors = (f"{ad.score(model, *test)['mse']:.4f}" for test in tests.values())
        print(f"| seed {seed} | {' | '.join(errors)} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
