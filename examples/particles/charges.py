"""Where will charged particles be? The task of Satorras, Hoogeboom and Welling (2021)."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import algebra_dsl as ad

PROGRAM = ad.load(Path(__file__).parent / "model.alg")
STEP, START, END, LARGEST_FORCE = 0.001, 3_100, 4_100, 100


def simulate(count: int, size: int, seed: int, start: int = START) -> tuple[Tensor, Tensor]:
    """Rows `[count, size, 7]` at the step `start`, and how far each particle moves after that."""
    rng = np.random.default_rng(seed)
    charges = rng.choice([-1.0, 1.0], (size, count))
    positions, velocities = rng.normal(size=(2, size, 3, count))
    velocities *= 0.5 / np.linalg.norm(velocities, axis=1, keepdims=True)
    first, second = np.triu_indices(size, 1)
    ends = np.eye(size)[:, first] - np.eye(size)[:, second]
    products = charges[first] * charges[second]
    for step in range(start + END - START):
        if step == start:
            rows = np.concatenate([positions, charges[:, None], velocities], 1)
        offsets = positions[first] - positions[second]
        squares = np.einsum("pkn,pkn->pn", offsets, offsets)
        offsets *= (products / (squares * np.sqrt(squares)))[:, None]
        velocities += STEP * np.tensordot(ends, offsets, 1).clip(-LARGEST_FORCE, LARGEST_FORCE)
        positions += STEP * velocities
    moves = positions - rows[:, :3]
    inputs, targets = (torch.tensor(each.transpose(2, 0, 1)).float() for each in (rows, moves))
    return inputs, targets


def straight_line(rows: Tensor) -> Tensor:
    return rows[..., 4:] * STEP * (END - START)


def main() -> None:
    training = simulate(3_000, 5, seed=0)
    tests = {size: simulate(2_000, size, seed=100 + size) for size in (5, 8)}
    print("| model | MSE on 5 charges | on 8 | CPU time |")
    errors = (f"{(straight_line(x) - y).square().mean():.4f}" for x, y in tests.values())
    print(f"| a straight line | {' | '.join(errors)} | |")
    for seed in range(3):
        start, model = time.process_time(), PROGRAM.compile("Charges", seed)
        ad.fit(model, *training, progress=False)
        seconds = time.process_time() - start
        errors = (f"{ad.score(model, *test)['mse']:.4f}" for test in tests.values())
        print(f"| seed {seed} | {' | '.join(errors)} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
