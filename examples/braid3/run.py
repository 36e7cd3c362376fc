"""Train on B3 words of up to 6 letters and test on longer ones, beside MatrixNet's table 3."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from statistics import mean

import torch
from matplotlib.figure import Figure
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
from examples.braid3.data import all_words, multiplicities, random_words
from examples.sequence_baselines import WordLSTM, WordMLP, WordTransformer

HERE = Path(__file__).parent
BRAIDS = ad.theory("Braid(3)")
TASK = "regression"
LENGTHS = (6, 8, 10, 15, 20, 30, 40)
TABLE_LENGTHS = (8, 10, 20, 40)


def labelled(words: list[list[int]]) -> Examples:
    padded = torch.from_numpy(ad.read_words(words, BRAIDS))
    return padded, torch.tensor([multiplicities(word) for word in words]).float()


def published(path: Path) -> Examples:
    table = ad.data.read_table(path)
    targets = table.numbers(*(name for name in table.names if name != "word"))
    return torch.from_numpy(table.words(BRAIDS, "word")), torch.from_numpy(targets).float()


def stages(seed: int, training: Examples, validation: Examples) -> dict[str, nn.Module]:
    """One training, with none, a part and all of polish, to show what each adds."""
    trained = ad.load(HERE / "model.alg").compile(seed=seed)
    ad.fit(trained, *training, validation=validation, progress=False)
    projected, polished = deepcopy(trained), deepcopy(trained)
    ad.polish(projected)  # Without examples, it only makes the relation exact.
    ad.fit(projected, *training, validation=validation, progress=False)
    print(f"seed {seed}: {ad.polish(polished, *training, validation=validation).message}")
    return {"ours, polished": polished, "ours, exact only": projected, "ours, no polish": trained}


def contenders() -> dict[str, Callable[[int], nn.Module]]:
    blocks = ad.load(HERE / "blocks.alg")
    return {
        **{name: partial(blocks.compile, name) for name in blocks.model_names},
        "MLP": lambda _: WordMLP(2, max(LENGTHS), [128, 128, 128], 3),
        "LSTM": lambda _: WordLSTM(2, 96, 3),
        "Transformer": lambda _: WordTransformer(2, 48, 3, 3),
    }


@torch.no_grad()
def rounded_accuracy(model: nn.Module, words: torch.Tensor, targets: torch.Tensor) -> float:
    return (model(words).round() == targets).double().mean().item()


def plot(accuracies: dict[str, dict[int, list[float]]], path: Path) -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, by_length in accuracies.items():
        axes.plot(LENGTHS, [100 * mean(by_length[n]) for n in LENGTHS], marker=".", label=name)
    axes.set(xlabel="word length (trained on 6 or less)", ylabel="rounded entries right (%)")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the published words (default: generated)")
    parser.add_argument("--plot", type=Path, default=HERE / "accuracy.png")
    parser.add_argument("--no-baselines", action="store_true", help="and no plot")
    arguments = parser.parse_args()
    words, targets = published(arguments.data) if arguments.data else labelled(all_words(6))
    training, validation = (
        (words[rows], targets[rows]) for rows in ad.split_indices(len(words), 0.1, 0)
    )
    tests = {length: labelled(random_words(2_000, length, seed=0)) for length in LENGTHS}
    accuracies = {}

    def report(name: str, models: list[nn.Module]) -> None:
        by_length = accuracies[name] = {
            length: [rounded_accuracy(model, *test) for model in models]
            for length, test in tests.items()
        }
        cells = " | ".join(percent_range(by_length[length]) for length in TABLE_LENGTHS)
        print(f"| {name} | {count_weights(models[0]):,} | {cells} |", flush=True)

    ours = [stages(seed, training, validation) for seed in SEEDS]
    print("| model | weights |", " | ".join(f"length {length}" for length in TABLE_LENGTHS), "|")
    for name in ours[0]:
        report(name, [models[name] for models in ours])
    if arguments.no_baselines:
        return
    for name, make in contenders().items():
        report(name, train_seeds(make, TASK, training, validation, rates(0.003, 0.01), epochs=40))
    plot(accuracies, arguments.plot)


if __name__ == "__main__":
    main()
