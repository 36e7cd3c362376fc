"""Words of B3 with their multiplicities.

Run, it writes all words of up to 6 letters as CSV. With `--unseen`, it writes words of 12 letters
that equal none of those.
"""

from __future__ import annotations

import csv
import sys
from collections.abc import Sequence
from itertools import product

import numpy as np

LETTERS = (1, 2, -1, -2)


def multiplicities(word: Sequence[int]) -> tuple[int, int, int]:
    """Read off the first column of the word's image in SL(2, Z), in exact integers."""
    a, c = 1, 0
    for letter in reversed(word):
        if abs(letter) == 1:
            a += letter * c
        elif letter:
            c -= letter // 2 * a
    shared = min(abs(a), abs(c)) if a * c < 0 else 0
    return abs(a) - shared, shared, abs(c) - shared


def all_words(longest: int) -> list[list[int]]:
    return [list(word) for length in range(longest + 1) for word in product(LETTERS, repeat=length)]


def random_words(count: int, length: int, seed: int) -> list[list[int]]:
    return np.random.default_rng([seed, length]).choice(LETTERS, (count, length)).tolist()


def unseen_words(count: int, length: int, longest_seen: int) -> list[list[int]]:
    """Random words that equal no shorter one: their multiplicities are not those of any."""
    seen = {multiplicities(word) for word in all_words(longest_seen)}
    words = random_words(20 * count, length, seed=0)
    return [word for word in words if multiplicities(word) not in seen][:count]


if __name__ == "__main__":
    words = unseen_words(500, 12, 6) if "--unseen" in sys.argv[1:] else all_words(6)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["word", "p1", "x", "p2"])
    writer.writerows([str(word).replace(" ", ""), *multiplicities(word)] for word in words)
