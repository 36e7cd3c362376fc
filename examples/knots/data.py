"""KnotInfo's braid words, split three ways, and other words for the same knots."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from random import Random

import polars as pl
import torch
from torch import Tensor

import algebra_dsl as ad

STRANDS = 7
MOVES = 4
TEST_SHARE, VALIDATION_SHARE = 0.2, 0.08


@dataclass(frozen=True)
class Knots:
    words: Tensor
    moved: Tensor
    """The same knots, after random Markov moves."""
    targets: Tensor
    """Class indices `[n]`, or volumes `[n, 1]`."""


def after_markov_moves(word: list[int], random: Random) -> list[int]:
    """Each move is a cyclic shift, and then a conjugation by a letter or a stabilisation."""
    for _ in range(MOVES):
        cut, sign = random.randrange(len(word)), random.choice((1, -1))
        word, highest = word[cut:] + word[:cut], max(map(abs, word))
        if highest + 1 < STRANDS and random.random() < 0.5:
            word = [*word, sign * (highest + 1)]
        else:
            letter = sign * random.randint(1, highest)
            word = [-letter, *word, letter]
    return word


def read_knots(path: Path, column: str) -> list[Knots]:
    """Training, validation and test knots. The split is the same for every column and seed."""
    table, random, theory = pl.read_csv(path), Random(0), ad.theory(f"Braid({STRANDS})")
    listed = [json.loads(word) for word in table["word"]]
    moved = [after_markov_moves(word, random) for word in listed]
    both = [torch.from_numpy(ad.read_words(words, theory)) for words in (listed, moved)]
    values = torch.tensor(table[column].to_list())
    order = torch.randperm(len(values), generator=torch.Generator().manual_seed(0))
    ends = [round(len(order) * share) for share in (TEST_SHARE, TEST_SHARE + VALIDATION_SHARE)]
    parts = order.tensor_split(ends)[::-1]
    if column == "volume":  # Only a hyperbolic knot has one.
        parts, targets = tuple(part[values[part] > 0] for part in parts), values[:, None]
    else:
        targets = values.unique(return_inverse=True)[1]
    return [Knots(both[0][part], both[1][part], targets[part]) for part in parts]
