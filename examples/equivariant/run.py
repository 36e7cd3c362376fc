"""Train the default equivariant network and an MLP on five tasks with a symmetry."""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import algebra_dsl as ad
from examples.baseline_training import count_weights, train_seeds
from examples.equivariant.tasks import SEEDS, Examples, relative_mse, splits, summary

PROGRAM = ad.load(Path(__file__).parent / "model.alg")
MLP_CHOICES = [
    {"rate": rate, "weight_decay": decay} for rate in (0.01, 0.03) for decay in (0.05, 0.5)
]


class MLP(nn.Module):
    """Three hidden layers, with every column of the inputs and the targets standardised."""

    def __init__(self, inputs: Tensor, targets: Tensor, size: int, width: int = 128) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs.shape[1], width), nn.SiLU(),
            nn.Linear(width, width), nn.SiLU(),
            nn.Linear(width, width), nn.SiLU(),
            nn.Linear(width, size),
        )  # fmt: skip
        self.inputs = inputs.mean(0), inputs.std(0)
        self.targets = (targets.mean(0), targets.std(0)) if targets.ndim == 2 else (0, 1)

    def forward(self, rows: Tensor) -> Tensor:
        outputs = self.layers((rows - self.inputs[0]) / self.inputs[1])
        return outputs * self.targets[1] + self.targets[0]


def tensors(examples: Examples) -> tuple[Tensor, Tensor]:
    inputs, targets = map(torch.tensor, examples)
    return inputs.float(), targets.float() if targets.is_floating_point() else targets


def measure(name: str, model: nn.Module, examples: Examples) -> float:
    inputs, targets = examples
    if name == "Hands" and isinstance(model, ad.Model):
        return float(np.mean(np.array(ad.predict(model, inputs)) == targets))
    with torch.no_grad():
        outputs = model(inputs if isinstance(model, ad.Model) else tensors(examples)[0]).numpy()
    if name == "Hands":
        return float(np.mean(outputs.argmax(1) == targets))
    if name == "Dimuons":
        return float(np.median(np.abs(outputs / targets - 1)))
    return relative_mse(outputs, targets)


def train_mlps(name: str, training: Examples, validation: Examples) -> Sequence[nn.Module]:
    size = training[1].shape[1] if training[1].ndim == 2 else 10
    task = "classification" if name == "Hands" else "regression"
    examples = tensors(training), tensors(validation)
    return train_seeds(
        lambda _: MLP(*examples[0], size),
        task,
        *examples,
        MLP_CHOICES,
        steps=2_000,
        batch=64,
        clip=1.0,
    )


def compare(name: str, folder: Path, with_baselines: bool) -> None:
    training, validation, test = splits(name, folder)

    def report(label: str, models: Sequence[nn.Module], seconds: str = "") -> None:
        style = ".2%" if name in ("Hands", "Dimuons") else ".1e"
        scores = summary([measure(name, model, test) for model in models], style)
        print(
            f"| {name} | {label} | {count_weights(models[0]):,} | {scores} | {seconds} |",
            flush=True,
        )

    start = time.process_time()
    models = [PROGRAM.compile(name, seed) for seed in SEEDS]
    for model in models:
        ad.fit(model, *training, validation=0, progress=False)
    report("equivariant", models, f"{(time.process_time() - start) / len(SEEDS):.0f} s")
    if with_baselines:
        report("MLP", train_mlps(name, training, validation))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=PROGRAM.model_names)
    parser.add_argument("--data", type=Path, help="the folder that holds tables/dimuons.csv")
    parser.add_argument("--no-baselines", action="store_true")
    arguments = parser.parse_args()
    print("| task | model | weights | test score | CPU time of a run |")
    for name in arguments.tasks:
        if name == "Dimuons" and arguments.data is None:
            print("Dimuons is skipped: it needs --data.")
        else:
            compare(name, arguments.data, not arguments.no_baselines)


if __name__ == "__main__":
    main()
