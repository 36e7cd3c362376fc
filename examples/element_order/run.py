"""Predict the order of a word's element in four finite groups, with three seeds each."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

import algebra_dsl as ad
from algebra_dsl import read_words
from examples.baseline_training import SEEDS, count_weights, percent_range

PROGRAM = ad.load(Path(__file__).parent / "model.alg")
PAPER = {"S10": 100, "S12": 99.2, "FiveClocks": 87.3, "FourShuffles": 98.3, "Entries": 87}
PUBLISHED_TRAINING_ROWS = 8_000
SAMPLED_WORDS, LENGTH = 50_000, 64

Words = tuple[np.ndarray, list[int]]
"""Padded Tietze words, and the order of each."""


def published(theory: ad.Theory, path: Path) -> list[Words]:
    rows = pl.read_csv(path)
    parts = rows[:PUBLISHED_TRAINING_ROWS], rows[PUBLISHED_TRAINING_ROWS:]
    return [(read_words(part["word"].to_list(), theory), part["order"].to_list()) for part in parts]


def sampled(theory: ad.Theory, seed: int) -> list[Words]:
    """A fifth of the words test, and none of them equals a training word in the group."""
    words = ad.sample(theory, SAMPLED_WORDS, LENGTH, label="order", identity=True, seed=seed)
    return [(part.words, part.labels["order"]) for part in words.split("element", 0.2, seed=seed)]


def count_seen(theory: ad.Theory, training: Words, test: Words) -> int:
    """How many test words are, as elements, among the training words."""
    engine = ad.Engine(theory)
    trained, tested = engine.element_keys(training[0]), engine.element_keys(test[0])
    assert trained is not None  # These groups are finite, so the engine decides them.
    assert tested is not None
    known = set(trained)
    return sum(key in known for key in tested)


def report(name: str, sym10: Path) -> None:
    accuracies, seconds, seen = [], [], []
    for seed in SEEDS:
        start = time.process_time()
        model = PROGRAM.compile(name, seed)
        theory = model.theory
        is_published = theory == PROGRAM.theory("Sym(10)")
        training, test = published(theory, sym10) if is_published else sampled(theory, seed)
        ad.fit(model, *training, progress=False)
        accuracies.append(float(np.mean(np.array(ad.predict(model, test[0])) == test[1])))
        seconds.append(time.process_time() - start)
        seen.append(count_seen(theory, training, test))
    print(
        f"| {name} | {count_weights(model):,} | {len(training[0]):,} | {max(seen)} of "
        f"{len(test[0]):,} | {max(seconds):.0f} | {percent_range(accuracies)} | {PAPER[name]} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sym10", type=Path, help="the file sym10.csv")
    parser.add_argument("--model", choices=PAPER, help="only this one")
    arguments = parser.parse_args()
    if not arguments.sym10.is_file():
        parser.error(f"{arguments.sym10} is not a file")
    print("| model | weights | training words | test words seen | seconds | accuracy | paper |")
    print("| --- " * 7 + "|")
    for name in [arguments.model] if arguments.model else PAPER:
        report(name, arguments.sym10)


if __name__ == "__main__":
    main()
