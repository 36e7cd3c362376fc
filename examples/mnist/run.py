"""MNIST from a directional embedding of 2, 8 or 32 numbers, beside the DFT, an MLP and a CNN."""

from __future__ import annotations

import argparse
import math
import time
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from torch import nn

import algebra_dsl as ad
from algebra_dsl import Model
from algebra_dsl.nn import perceptron
from examples.baseline_training import Examples, count_weights, rates, train_seeds
from examples.mnist_files import read_mnist

HERE = Path(__file__).parent
TASK = "classification"
SIDE = 28
ROWS = ("learned", "dft", "learned-linear", "dft-linear", "mlp", "cnn")


def digits_model(row: str, dim: int) -> Model:
    """model.alg, with the dimension, the frequencies and the readout of one row of the table."""
    fixed = f", frequencies=dft, period={SIDE}" if row.startswith("dft") else ""
    source = (HERE / "model.alg").read_text().replace("dim=32", f"dim={dim}{fixed}")
    if row.endswith("linear"):
        source = source.replace("mlp(hidden=[128], out=10)", "linear(out=10)")
    return ad.parse(source).compile("Digits")


def mlp(_seed: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), perceptron([SIDE * SIDE, 128, 10]))


def cnn(_seed: int) -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(1, (1, SIDE)),
        *(nn.Conv2d(1, 16, 5, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
        nn.Flatten(),
        perceptron([32 * 5 * 5, 128, 10]),
    )


BASELINES = {"mlp": mlp, "cnn": cnn}


def cycles_per_image(model: Model) -> list[list[float]]:
    operators: Any = model.algebra.operators
    return (-SIDE * operators.angles() / (2 * math.pi)).tolist()


def plot_frequencies(learned: dict[int, Model], path: Path) -> None:
    figure = Figure(figsize=(3 * len(learned), 3.4), layout="constrained")
    panels = figure.subplots(1, len(learned), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (dim, model) in zip(panels, learned.items(), strict=True):
        start, end = cycles_per_image(digits_model("learned", dim)), cycles_per_image(model)
        axes.plot([start[0], end[0]], [start[1], end[1]], color="lightgrey", zorder=1)
        axes.scatter(*start, s=18, facecolors="white", edgecolors="grey", label="start")
        axes.scatter(*end, s=18, label="learned")
        axes.set(title=f"dimension {dim}", xlabel="cycles across the image")
    panels[0].set(ylabel="cycles down the image")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder with MNIST's four .gz files")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--dims", nargs="+", type=int, default=(2, 8, 32))
    parser.add_argument("--plot", type=Path, default=HERE / "frequencies.png")
    arguments = parser.parse_args()
    images, labels = read_mnist(arguments.folder, "train")
    training: Examples = images[:55_000], labels[:55_000]
    validation: Examples = images[55_000:], labels[55_000:]
    test = read_mnist(arguments.folder, "test")

    def report(name: str, model: nn.Module, started: float) -> None:
        accuracy, seconds = (
            ad.score(model, *test, task=TASK)["accuracy"],
            time.perf_counter() - started,
        )
        print(
            f"{name}: {accuracy:.2%}, {count_weights(model):,} weights, {seconds:.0f} s", flush=True
        )

    learned = {}
    for row in arguments.rows:
        if row in BASELINES:
            started, choices = time.perf_counter(), rates(0.01, 0.03)
            (module,) = train_seeds(
                BASELINES[row], TASK, training, validation, choices, seeds=(0,), epochs=8, batch=256
            )
            report(row, module, started)
            continue
        for dim in arguments.dims:
            started, model = time.perf_counter(), digits_model(row, dim)
            ad.fit(model, *training, validation=validation, progress=False)
            report(f"{row}, dimension {dim}", model, started)
            if row == "learned":
                learned[dim] = model
    if learned:
        plot_frequencies(learned, arguments.plot)


if __name__ == "__main__":
    main()
