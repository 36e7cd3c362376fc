"""The three kinds of data. Words are lists of letters, numbered from 1."""

from __future__ import annotations

import csv
import gzip
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import algebra_dsl as ad

Examples = tuple[list[Any], list[Any]]
KINSHIP = Path(__file__).with_name("kinship.alg")


@dataclass
class Task:
    name: str
    program: ad.Program
    training: Examples
    tests: dict[str, list[Examples]]
    """The figure of a test is the mean accuracy over its parts."""
    validation: Examples | None = None


def kinship(folder: Path, rng: np.random.Generator) -> Iterator[Task]:
    program = ad.load(KINSHIP)
    letters = {name: at for at, name in enumerate(program.theory("Kin").generators, 1)}

    def read(name: str) -> Examples:
        rows = _rows(folder / "words" / f"kinship_{name}.csv")
        words = [[letters[each] for each in row["word"].split()] for row in rows]
        return words, [row["target"] for row in rows]

    for longest, noise in ((3, 0), (4, 0), (3, 0.1)):
        (words, labels), test = read(f"2-{longest}_train"), read(f"2-{longest}_test")
        classes = sorted(set(labels))
        for row in np.flatnonzero(rng.random(len(labels)) < noise):
            labels[row] = str(rng.choice([each for each in classes if each != labels[row]]))
        parts = [_of_length(test, length) for length in range(longest + 1, 11)]
        name = f"2-{longest}" + " noisy" * bool(noise)
        yield Task(name, program, (words, labels), {"longer": parts})


def machines(folder: Path, rng: np.random.Generator) -> Iterator[Task]:
    for path in sorted((folder / "machines").glob("*.csv")):
        rows = _rows(path)
        inputs, outputs = (sorted({row[key] for row in rows}) for key in ("input", "output"))
        table = np.zeros((2, len(rows) // len(inputs), len(inputs)), int)
        for row in rows:
            entry = int(row["next"]), outputs.index(row["output"])
            table[:, int(row["state"]), inputs.index(row["input"])] = entry
        training, test = _walks(table, 3_000, 30, 0.05, rng), _walks(table, 400, 500, 0, rng)
        yield Task(path.stem, _automaton(len(inputs)), training, {"500 letters": [test]})


def languages(folder: Path, rng: np.random.Generator) -> Iterator[Task]:
    for path in sorted((folder / "languages").glob("*_Train.txt.gz")):
        name, splits = path.name.split("_")[0], {}
        letters: dict[str, int] = {}
        for split in ("Train", "Dev", "TestLR", "TestLA"):
            with gzip.open(
                path.with_name(f"{name}_{split}.txt.gz"), "rt", encoding="utf-8"
            ) as file:
                rows = [line.split() for line in file]
            words = [[letters.setdefault(x, len(letters) + 1) for x in word] for word, _ in rows]
            splits[split] = words, [label for _, label in rows]
        tests = {"long random": [splits["TestLR"]], "long near-miss": [splits["TestLA"]]}
        yield Task(name, _automaton(len(letters)), splits["Train"], tests, splits["Dev"])


def _automaton(letters: int) -> ad.Program:
    return ad.parse(f"""
        monoid Words {{ generators x[1..{letters}] }}
        model Machine of Words {{ algebra automaton(states=64) task classification }}""")


def _walks(
    table: np.ndarray, count: int, length: int, noise: float, rng: np.random.Generator
) -> Examples:
    words = rng.integers(table.shape[2], size=(count, length))
    states, labels = np.zeros(count, int), np.zeros_like(words)
    for step in range(length):
        states, labels[:, step] = table[:, states, words[:, step]]
    guesses = rng.integers(table[1].max() + 1, size=labels.shape)
    return (words + 1).tolist(), np.where(
        rng.random(labels.shape) < noise, guesses, labels
    ).tolist()


def _of_length(examples: Examples, length: int) -> Examples:
    rows = [row for row, word in enumerate(examples[0]) if len(word) == length]
    return [examples[0][row] for row in rows], [examples[1][row] for row in rows]


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
