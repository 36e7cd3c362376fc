"""Track a product in A5 or S5: train on words of at most 16 letters, test on words of 10,000."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import nn

import algebra_dsl as ad
from examples.baseline_training import (
    SEEDS,
    Examples,
    count_weights,
    percent_range,
    rates,
    train_seeds,
)
from examples.sequence_baselines import WordLSTM, WordTransformer

PROGRAM = ad.load(Path(__file__).parent / "model.alg")
TASK = "classification"
TRAINED_LENGTHS = {"TrackA5": 16, "TrackS5": 12}
TESTED_LENGTHS = (12, 100, 1_000, 10_000)


def labelled(theory: ad.Theory, count: int, length: int, seed: int) -> Examples:
    words = ad.sample(theory, count, length, label="prefixes", seed=seed)
    (elements,) = words.labels.values()
    return torch.from_numpy(words.words).long(), torch.tensor(elements)


def accuracy_at_the_end(model: nn.Module, examples: Examples) -> float:
    """Over the prefixes in the last tenth of each word."""
    words, elements = examples
    tail, rows = max(1, words.shape[1] // 10), max(1, 10_000 // words.shape[1])
    prefixes = model.prefixes if isinstance(model, ad.Model) else model
    with torch.no_grad():
        guesses = [prefixes(some)[:, -tail:].argmax(-1) for some in words.split(rows)]
    return (torch.cat(guesses) == elements[:, -tail:]).double().mean().item()


def compare(name: str, with_baselines: bool) -> None:
    models = [PROGRAM.compile(name, seed) for seed in SEEDS]
    theory, classes = models[0].theory, models[0].out_size
    training = labelled(theory, 4_000, TRAINED_LENGTHS[name], seed=1)
    validation = labelled(theory, 500, TRAINED_LENGTHS[name], seed=2)
    tests = [labelled(theory, 40_000 // length, length, seed=3) for length in TESTED_LENGTHS]

    def report(label: str, trained: Sequence[nn.Module]) -> None:
        cells = [percent_range([accuracy_at_the_end(m, test) for m in trained]) for test in tests]
        print(
            f"| {theory.name} | {label} | {count_weights(trained[0]):,} |",
            " | ".join(cells),
            "|",
            flush=True,
        )

    for model in models:
        result = ad.fit(model, *training, validation=validation, progress=False)
        print(f"{name}, seed {model.origin.seed}: {result.metrics['polish']['message']}")
    report("matrices", models)
    letters = len(theory.generators)
    baselines: dict[str, Callable[[int], nn.Module]] = {
        "LSTM": lambda _: WordLSTM(letters, 96, classes, prefixes=True),
        "Transformer": lambda _: WordTransformer(letters, 32, 3, classes, prefixes=True),
    }
    for label, make in baselines.items() if with_baselines else ():
        choices = rates(0.01, 0.03)
        report(label, train_seeds(make, TASK, training, validation, choices, epochs=12, batch=64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-baselines", action="store_true")
    arguments = parser.parse_args()
    print("| group | model | weights |", " | ".join(f"{n:,}" for n in TESTED_LENGTHS), "|")
    for name in PROGRAM.model_names:
        compare(name, not arguments.no_baselines)


if __name__ == "__main__":
    main()
