"""Four ways to make a CNN that has seen only upright digits recognise turned ones."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import algebra_dsl as ad
from examples.baseline_training import Examples, percent_range, rates, train_seeds
from examples.mnist_files import read_mnist

TURNS = ad.actions.turns()
RATES = rates(0.003, 0.01)


def cnn(_seed: int) -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(1, (1, 28)),
        *(nn.Conv2d(1, 16, 5, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
        nn.Flatten(),
        ad.nn.perceptron([32 * 5 * 5, 128, 10]),
    )


def turned(images: Tensor, rng: torch.Generator | None = None) -> Tensor:
    """Each image by its own random number of quarter turns."""
    quarters = torch.randint(4, (len(images),), generator=rng)
    versions = torch.stack([images.rot90(k, (-2, -1)) for k in range(4)])
    return versions[quarters, torch.arange(len(images))]


class Augmentation(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return turned(images) if self.training else images


# Every way passes the same number of images through the CNN.
WAYS: dict[str, tuple[Callable[[int], nn.Module], int, list[dict[str, Any]]]] = {
    "plain": (cnn, 32, RATES),
    "augmented": (lambda seed: nn.Sequential(Augmentation(), cnn(seed)), 32, RATES),
    "with the law loss": (
        cnn,
        16,
        [rate | {"laws": TURNS, "law_weight": weight} for rate in RATES for weight in (0.1, 1)],
    ),
    "symmetrized": (lambda seed: ad.symmetrize(cnn(seed), TURNS), 8, RATES),
}


def accuracy(net: nn.Module, examples: Examples) -> float:
    return ad.score(net, *examples)["accuracy"] or 0.0


def broken_share(net: nn.Module, images: Tensor) -> float:
    """How often a turn changes the predicted digit."""
    report = ad.check(lambda batch: net(batch).argmax(1), TURNS, inputs=images)
    return report["equivariance"].rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder with MNIST's four .gz files")
    folder, rng = parser.parse_args().folder, torch.Generator().manual_seed(0)
    images, labels = read_mnist(folder, "train")
    training = images[:2_000], labels[:2_000]
    validation = turned(images[-2_000:], rng), labels[-2_000:]
    upright = read_mnist(folder, "test")
    test = turned(upright[0], rng), upright[1]
    print("| CNN | upright | turned | answers changed by a turn |")
    for name, (make, epochs, choices) in WAYS.items():
        nets = train_seeds(
            make, "classification", training, validation, choices, epochs=epochs, batch=64
        )
        columns = (
            [accuracy(net, upright) for net in nets],
            [accuracy(net, test) for net in nets],
            [broken_share(net, upright[0][:1_000]) for net in nets],
        )
        print(f"| {name} |", " | ".join(map(percent_range, columns)), "|", flush=True)


if __name__ == "__main__":
    main()
