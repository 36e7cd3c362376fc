"""Tables and automata beside a GRU: on kinship, network protocols and regular languages."""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import algebra_dsl as ad
from examples.finite.tasks import Examples, Task, kinship, languages, machines

TASKS = {"kinship": kinship, "machines": machines, "languages": languages}
Predictor = Callable[[list[Any]], list[Any]]


class WordGRU(nn.Module):
    def __init__(self, letters: int, classes: int, per_letter: bool, width: int = 64) -> None:
        super().__init__()
        self.embedding, self.per_letter = nn.Embedding(letters + 1, 32), per_letter
        self.gru, self.readout = nn.GRU(32, width, batch_first=True), nn.Linear(width, classes)

    def forward(self, words: Tensor) -> Tensor:
        states = self.gru(self.embedding(words))[0]
        last = (words != 0).sum(1) - 1
        return self.readout(states if self.per_letter else states[torch.arange(len(words)), last])


def fit_finite(task: Task, seed: int) -> Predictor:
    model = task.program.compile(seed=seed)
    ad.fit(model, *task.training, validation=task.validation, polish=True, progress=False)
    return partial(ad.predict, model)


def fit_gru(task: Task, seed: int) -> Predictor:
    """It keeps the epoch with the lowest validation loss."""

    def padded(words: list[Any]) -> Tensor:
        return nn.utils.rnn.pad_sequence([*map(torch.tensor, words)], batch_first=True)

    torch.manual_seed(seed)
    words, labels = padded(task.training[0]), task.training[1]
    net = WordGRU(int(words.max()), len(np.unique(labels)), isinstance(labels[0], list))
    validation = task.validation and (padded(task.validation[0]), task.validation[1])
    ad.fit(
        net, words, labels, task="classification", validation=validation, epochs=30, batch=64,
        rate=0.02, clip=1, patience=30, seed=seed, progress=False,
    )  # fmt: skip
    return lambda words: ad.predict(net, padded(words))


def accuracy(predictor: Predictor, examples: Examples) -> float:
    return 100 * float((np.array(predictor(examples[0])) == np.array(examples[1])).mean())


def main(fit: Callable[[Task, int], Predictor] = fit_finite) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with words/, machines/ and languages/")
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--gru", action="store_true", help="train the baseline instead")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments, totals = parser.parse_args(), defaultdict(list)
    for seed in arguments.seeds:
        for task in TASKS[arguments.task](arguments.data, np.random.default_rng(seed)):
            start = time.process_time()
            predictor = (fit_gru if arguments.gru else fit)(task, seed)
            line = f"{task.name}, seed {seed}, {time.process_time() - start:.0f} s"
            for test, parts in task.tests.items():
                totals[test].append(np.mean([accuracy(predictor, part) for part in parts]))
                line += f", {test} {totals[test][-1]:.3f}"
            print(line, flush=True)
    print("mean:", ", ".join(f"{test} {np.mean(each):.3f}" for test, each in totals.items()))


if __name__ == "__main__":
    main()
