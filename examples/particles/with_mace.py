"""Train MACE on the molecule for a given processor time, with the same loop, split and loss."""

from __future__ import annotations

import argparse
import os
import time
from copy import deepcopy
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import algebra_dsl as ad
from examples.particles.molecule import BATCH, ELEMENTS, Frames, errors, read_frames

CUTOFF, TIMED_STEPS = 5.0, 15


class Mace(nn.Module):
    """Takes rows `[batch, atoms, 6]` to energies less their mean, and forces."""

    def __init__(self, frames: Frames, irreps: str, degree: int) -> None:
        super().__init__()
        os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # Its e3nn pickles its constants.
        from e3nn import o3
        from mace import modules

        self.mace = modules.ScaleShiftMACE(
            atomic_inter_scale=float(frames.forces.square().mean().sqrt()),
            atomic_inter_shift=0.0,
            r_max=CUTOFF,
            num_bessel=8,
            num_polynomial_cutoff=5,
            max_ell=degree,
            interaction_cls=modules.RealAgnosticResidualInteractionBlock,
            interaction_cls_first=modules.RealAgnosticInteractionBlock,
            num_interactions=2,
            num_elements=len(ELEMENTS),
            hidden_irreps=o3.Irreps(irreps),
            MLP_irreps=o3.Irreps("16x0e"),
            atomic_energies=np.zeros(len(ELEMENTS)),
            avg_num_neighbors=edges_of(frames.rows).shape[1] / frames.rows[..., 0].numel(),
            atomic_numbers=list(ELEMENTS),
            correlation=3,
            gate=functional.silu,
        )

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        (count, size, _), edges = rows.shape, edges_of(rows)
        graph = {
            "positions": rows[..., :3].flatten(0, 1).float().clone(),
            "node_attrs": rows[..., 3:].flatten(0, 1).float(),
            "edge_index": edges,
            "shifts": torch.zeros(edges.shape[1], 3),
            "unit_shifts": torch.zeros(edges.shape[1], 3),
            "cell": torch.zeros(3 * count, 3),
            "batch": torch.arange(count).repeat_interleave(size),
            "ptr": size * torch.arange(count + 1),
        }
        trains = torch.is_grad_enabled()
        with torch.enable_grad():
            found = self.mace(graph, training=trains)
        parts = found["energy"], found["forces"].view(count, size, 3)
        return parts if trains else (parts[0].detach(), parts[1].detach())


def edges_of(rows: Tensor) -> Tensor:
    distances = (rows[:, :, None, :3] - rows[:, None, :, :3]).norm(dim=-1)
    frame, *ends = ((distances < CUTOFF) & (distances > 0)).nonzero().T
    return torch.stack(ends) + frame * rows.shape[1]


def loss(outputs: Any, targets: Any) -> Tensor:
    """That of `task potential`, with the units that it takes from these data."""
    parts = zip(outputs, targets, (1.3, 0.3), strict=True)
    return torch.stack(
        [functional.smooth_l1_loss(x / unit, y / unit) for x, y, unit in parts]
    ).sum()


def run(given: argparse.Namespace, irreps: str, degree: int, rate: float, seed: int) -> str:
    frames = read_frames(given.data, "train_300K")
    torch.manual_seed(seed)
    model, mean = Mace(frames, irreps, degree), frames.energies.mean()
    kept, held_out = ad.split_indices(len(frames.rows), 0.1, seed)
    settings = {"rate": rate, "optimizer": given.optimizer, "seed": seed}

    def train(net: nn.Module, rows: Tensor, steps: int) -> float:
        start, targets = time.process_time(), (frames.energies[rows] - mean, frames.forces[rows])
        fit = partial(ad.fit, loss=loss, batch=BATCH, clip=1.0, validation=0, progress=False)
        fit(net, frames.rows[rows], targets, steps=steps, **settings)
        return time.process_time() - start

    trial = deepcopy(model)
    train(trial, kept[:BATCH], 5)  # TorchScript compiles on the first calls.
    steps = round(given.seconds * TIMED_STEPS / train(trial, kept[:BATCH], TIMED_STEPS))
    seconds = train(model, kept, steps)

    def predict(rows: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            energies, forces = map(torch.cat, zip(*map(model, rows.split(10)), strict=True))
        return energies.double() + mean, forces

    error = (predict(frames.rows[held_out])[1] - frames.forces[held_out]).square().mean().sqrt()
    tests = "" if given.no_test else errors(predict, given.data)
    return f"{1e3 * error:.1f} | {tests} | {seconds:.0f} s | {1e3 * seconds / steps:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds molecules/")
    parser.add_argument("--seconds", type=float, default=500)
    parser.add_argument("--irreps", nargs="+", default=["16x0e+16x1o"])
    parser.add_argument("--degrees", type=int, nargs="+", default=[2], help="of the harmonics")
    parser.add_argument("--rates", type=float, nargs="+", default=[0.04])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--optimizer", default="soap")
    parser.add_argument("--no-test", action="store_true", help="while choosing the settings")
    given = parser.parse_args()
    for choice in product(given.irreps, given.degrees, given.rates, given.seeds):
        print(f"| {choice} | {run(given, *choice)} |", flush=True)


if __name__ == "__main__":
    main()
