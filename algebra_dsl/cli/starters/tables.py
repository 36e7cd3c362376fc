"""The starters' data, drawn a row at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from itertools import product
from random import Random

Row = tuple[Hashable, dict[str, object]]
"""What makes the row the same as another, and its cells."""


def table(draw: Callable[[Random, bool], Row], rows: int, is_longer: bool) -> str:
    """CSV in which no two rows are the same, so that validation tests something new."""
    rng, found = Random(is_longer), dict[Hashable, dict[str, object]]()
    while len(found) < rows:
        found.setdefault(*draw(rng, is_longer))
    lines = [next(iter(found.values())), *(cells.values() for cells in found.values())]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def shuffle(rng: Random, is_longer: bool) -> Row:
    moves = rng.choices(range(1, 7), k=60 if is_longer else rng.randint(1, 24))
    cards = list(range(1, 8))
    for move in moves:
        cards[move - 1], cards[move] = cards[move], cards[move - 1]
    return tuple(cards), {"word": " ".join(f"s{k}" for k in moves), "place": cards.index(1) + 1}


def spring(rng: Random, _is_longer: bool) -> Row:
    first, second = ([round(rng.gauss(0, 1), 4) for _ in range(3)] for _ in range(2))
    pull = 1 - 1 / math.dist(first, second)
    force = [round(pull * (there - here), 4) for here, there in zip(first, second, strict=True)]
    names = ["x1", "y1", "z1", "x2", "y2", "z2", "fx", "fy", "fz"]
    return tuple(first), dict(zip(names, [*first, *second, *force], strict=True))


def link(rng: Random, is_longer: bool) -> Row:
    word = rng.choices([1, 2, -1, -2], k=24 if is_longer else rng.randint(6, 16))
    word.insert(rng.randrange(len(word)), 2)  # So that the word is on all three strands.

    def carried(colours: tuple[int, ...], modulus: int) -> tuple[int, ...]:
        """A strand that passes under another gets twice its colour, less its own."""
        strands = list(colours)
        for letter in word:
            left, right = strands[abs(letter) - 1 : abs(letter) + 1]
            crossed = (2 * left - right, left) if letter > 0 else (right, 2 * right - left)
            strands[abs(letter) - 1 : abs(letter) + 1] = [each % modulus for each in crossed]
        return tuple(strands)

    colourings = sum(carried(each, 3) == each for each in product(range(3), repeat=3))
    cells: dict[str, object] = {
        "word": " ".join(f"s{k}" if k > 0 else f"s{-k}^-1" for k in word),
        "colourable": "yes" if colourings > 3 else "no",
    }
    return carried((0, 1, 10**6), 10**18), cells  # Equal braids carry any colours alike.
