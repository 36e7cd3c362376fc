"""Track a product in A5 or S5: train on words of 12 letters, test on words of 10,000."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

import algebra_dsl as ad
from examples.baseline_training import (
    Examples,
    count_weights,
    percent_range,
    train_seeds,
)
from examples.sequence_baselines import WordLSTM, WordTransformer

SOURCE = (Path(__file__).parent / "model.alg").read_text(encoding="utf-8")
TASK = "classification"
TRAINED_LENGTH = 12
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


def matrices(name: str, seed: int, dim: int, weight: float) -> ad.Model:
    text = re.sub(r"dim=\d+", f"dim={dim}", SOURCE)
    return ad.parse(re.sub(r"weight=[\d.]+", f"weight={weight}", text)).compile(name, seed)


def compare(name: str, validation_length: int, with_baselines: bool) -> None:
    """Each kind of model chooses among four settings, on the validation words."""
    plain = ad.parse(SOURCE).compile(name)
    theory, classes, letters = plain.theory, plain.out_size, len(plain.theory.generators)
    training = labelled(theory, 4_000, TRAINED_LENGTH, seed=1)
    validation = labelled(theory, 6_000 // validation_length, validation_length, seed=2)
    tests = [labelled(theory, 40_000 // length, length, seed=3) for length in TESTED_LENGTHS]

    def report(label: str, trained: Sequence[nn.Module]) -> None:
        cells = [percent_range([accuracy_at_the_end(m, test) for m in trained]) for test in tests]
        row = [theory.name, label, f"{count_weights(trained[0]):,}", *cells]
        print("|", " | ".join(row), "|", flush=True)

    def train(make: Callable[..., nn.Module], choices: list[dict[str, Any]]) -> list[Any]:
        return train_seeds(make, TASK, training, validation, choices, epochs=12, batch=64)

    shapes = [{"dim": dim, "weight": weight} for dim in (8, 16) for weight in (0.001, 0.01)]
    models = train(partial(matrices, name), [{"shape": shape} for shape in shapes])
    report("matrices, one start", models)
    again = [ad.parse(m.spec.span.source.text).compile(name, m.origin.seed) for m in models]
    for model in again:
        ad.fit(model, *training, validation=validation, restarts=3, goal=1, progress=False)
    print("starts:", [model.record.metrics["attempts"] for model in again], file=sys.stderr)
    report("matrices, up to four starts", again)
    if with_baselines:
        lstm = train(lambda _, width: WordLSTM(letters, width, classes, True), _grid(64, 128))
        report("LSTM", lstm)
        attention = train(
            lambda _, width: WordTransformer(letters, width, 3, classes, True), _grid(16, 32)
        )
        report("Transformer", attention)


def _grid(*widths: int) -> list[dict[str, Any]]:
    return [{"shape": {"width": width}, "rate": rate} for width in widths for rate in (0.01, 0.03)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-baselines", action="store_true")
    parser.add_argument("--validation-length", type=int, default=60)
    arguments = parser.parse_args()
    print("| group | model | weights |", " | ".join(f"{n:,}" for n in TESTED_LENGTHS), "|")
    for name in ad.parse(SOURCE).model_names:
        compare(name, arguments.validation_length, not arguments.no_baselines)


if __name__ == "__main__":
    main()
