"""Predict four invariants of KnotInfo's knots from braid words, beside an LSTM."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

import algebra_dsl as ad
from examples.baseline_training import SEEDS, count_weights, percent_range, rates, train_seeds
from examples.knots.data import STRANDS, Knots, read_knots
from examples.sequence_baselines import WordLSTM

HERE = Path(__file__).parent
PROGRAM = ad.load(HERE / "model.alg")
COLUMNS = ("signature", "arf", "genus", "volume")
KINDS = ("traces", "lstm", "lstm-with-moves")
EPOCHS, LSTM_WIDTH, LSTM_RATES = 30, 64, (0.01, 0.03)


def train(kind: str, column: str, training: Knots, validation: Knots) -> list[nn.Module]:
    """One model for each seed. The compiled one keeps its default settings."""
    task = "regression" if column == "volume" else "classification"
    examples, held_out = (training.words, training.targets), (validation.words, validation.targets)
    if kind == "traces":
        return train_seeds(
            lambda seed: PROGRAM.compile(column.title(), seed), task, examples, held_out, [{}]
        )
    out, epochs = PROGRAM.compile(column.title()).out_size, EPOCHS
    if kind == "lstm-with-moves":  # Twice the words, and as many steps.
        examples, held_out, epochs = with_moves(training), with_moves(validation), EPOCHS // 2
    return train_seeds(
        lambda _: WordLSTM(STRANDS - 1, LSTM_WIDTH, out),
        *(task, examples, held_out, rates(*LSTM_RATES)),
        epochs=epochs,
    )


def with_moves(knots: Knots) -> tuple[Tensor, Tensor]:
    words = nn.functional.pad(knots.words, (0, knots.moved.shape[1] - knots.words.shape[1]))
    return torch.cat([words, knots.moved]), torch.cat([knots.targets, knots.targets])


def measure(model: nn.Module, words: Tensor, targets: Tensor) -> float:
    """The accuracy, or for volumes the mean relative error."""
    if not targets.is_floating_point():
        return ad.score(model, words, targets, task="classification")["accuracy"] or 0.0
    with torch.no_grad():
        return float(((model(words) - targets).abs() / targets).mean())


def points(model: Any) -> np.ndarray:
    """t = q^2, `[2, channels]`. Conjugate points give conjugate values, so all are shown above."""
    t = np.array([part.scalars["q"].detach().numpy() ** 2 for part in model.algebra.parts])
    return t.real + 1j * np.abs(t.imag)


def plot_points(models: dict[str, list[nn.Module]], path: Path) -> None:
    figure = Figure(figsize=(10, 3.3 * ((len(models) + 1) // 2)), layout="constrained")
    circle = np.exp(1j * np.linspace(0, np.pi, 200))
    for place, (column, trained) in enumerate(models.items(), 1):
        axes = figure.add_subplot((len(models) + 1) // 2, 2, place, aspect="equal", title=column)
        axes.plot(circle.real, circle.imag, color="0.8", zorder=0)
        learned = np.concatenate([points(model) for model in trained], 1)
        for name, marker, t in zip(("Jones", "Alexander"), "o^", learned, strict=True):
            axes.scatter(t.real, t.imag, marker=marker, alpha=0.7, label=name)
        axes.scatter([0], [1], marker="+", color="black", s=120, label="t = i")
        axes.set(xlabel="Re t", ylabel="|Im t|", xlim=(-2, 2), ylim=(-0.05, 2))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("knots", type=Path, help="the file knots.csv")
    parser.add_argument("--model", choices=KINDS, help="only this one")
    parser.add_argument("--target", choices=COLUMNS, help="only this one")
    parser.add_argument("--plot", type=Path, default=Path("points.png"), help="the learned points")
    arguments = parser.parse_args()
    if not arguments.knots.is_file():
        parser.error(f"{arguments.knots} is not a file")
    print("| target | model | weights | KnotInfo's words | after Markov moves | seconds |")
    print("| --- " * 6 + "|")
    for kind in [arguments.model] if arguments.model else KINDS:
        trained = {}
        for column in [arguments.target] if arguments.target else COLUMNS:
            training, validation, test = read_knots(arguments.knots, column)
            start = time.process_time()
            trained[column] = models = train(kind, column, training, validation)
            runs = len(SEEDS) + (0 if kind == "traces" else len(LSTM_RATES) - 1)
            seconds = (time.process_time() - start) / runs
            plain, moved = (
                percent_range([measure(model, words, test.targets) for model in models])
                for words in (test.words, test.moved)
            )
            weights = count_weights(models[0])
            row = f"| {column} | {kind} | {weights:,} | {plain} | {moved} | {seconds:.0f} |"
            print(row, flush=True)
        if kind == "traces":
            plot_points(trained, arguments.plot)


if __name__ == "__main__":
    main()
