"""Train on upright digits, and test on digits at random angles."""

from __future__ import annotations

import argparse
import math
import time
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

import algebra_dsl as ad
from examples.mnist_files import read_mnist
from examples.rotated_digits.clouds import to_clouds, turn_clouds, turn_images

_PLOTTED_DIGITS = 500
_PLOTTED_DEGREES = range(0, 361, 30)


@torch.no_grad()
def accuracy(model: ad.Model, clouds: Tensor, labels: Tensor) -> float:
    predicted = torch.cat([model(batch).argmax(dim=1) for batch in clouds.split(64)])
    return 100 * (predicted == labels).float().mean().item()


def plot_angles(models: list[ad.Model], clouds: Tensor, labels: Tensor, path: Path) -> None:
    figure = Figure(figsize=(5.5, 3), layout="constrained")
    axes = figure.subplots()
    turned = [turn_clouds(clouds, torch.tensor([math.radians(each)])) for each in _PLOTTED_DEGREES]
    for model in models:
        scores = [accuracy(model, each, labels) for each in turned]
        axes.plot(_PLOTTED_DEGREES, scores, marker="o", label=model.theory.name)
    axes.set(xlabel="angle (degrees)", ylabel="accuracy (%)", ylim=(0, 100))
    axes.set_xticks(range(0, 361, 90))
    axes.legend()
    figure.savefig(path, dpi=100)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of MNIST's four .gz files")
    parser.add_argument("--train", type=int, default=20_000, help="how many digits to train on")
    parser.add_argument("--test", type=int, default=10_000, help="how many digits to test on")
    parser.add_argument("--plot", type=Path, help="where to draw accuracy against angle")
    arguments = parser.parse_args(words)
    images, labels = (part[: arguments.train] for part in read_mnist(arguments.folder, "train"))
    unseen, answers = (part[: arguments.test] for part in read_mnist(arguments.folder, "test"))
    angles = 2 * math.pi * torch.rand(len(unseen), generator=torch.Generator().manual_seed(0))
    upright = to_clouds(unseen)
    tests = upright, turn_clouds(upright, angles), to_clouds(turn_images(unseen, angles))

    program = ad.load(Path(__file__).with_name("model.alg"))
    models = [program.compile(name) for name in ("Motions", "Shifts")]
    print("| group | upright | cloud rotated | image rotated | equivariance error | CPU seconds |")
    print("| --- " * 6 + "|")
    for model in models:
        started = time.process_time()
        ad.fit(model, to_clouds(images), labels)
        scores = " | ".join(f"{accuracy(model, clouds, answers):.2f}" for clouds in tests)
        error = ad.check(model)["equivariance"].error
        seconds = time.process_time() - started
        print(f"| {model.theory.name} | {scores} | {error:.0e} | {seconds:.0f} |", flush=True)
    if arguments.plot:
        plot_angles(models, upright[:_PLOTTED_DIGITS], answers[:_PLOTTED_DIGITS], arguments.plot)


if __name__ == "__main__":
    main()
