"""Complete tables of one operation or two from 30% of their entries, with the elements shuffled."""

from __future__ import annotations

import math
import operator
import time
from collections.abc import Callable, Sequence
from itertools import permutations, product
from typing import Any

import numpy as np

import algebra_dsl as ad

_SHARE = 0.3


def _then(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(second[each] for each in first)


def _dihedral(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    return (a[0] + a[1] * b[0]) % 16, a[1] * b[1]


TABLES: dict[str, tuple[str, Sequence[Any], dict[str, Callable[[Any, Any], Any]]]] = {
    "S4": ("Group", [*permutations(range(4))], {"product": _then}),
    "D16": ("Group", [*product(range(16), (1, -1))], {"product": _dihedral}),
    "maps of 3 points": ("Monoid", [*product(range(3), repeat=3)], {"product": _then}),
    "subsets of 5": ("Lattice", range(32), {"meet": operator.and_, "join": operator.or_}),
    "divisors of 720": (
        "DistributiveLattice",
        [each for each in range(1, 721) if 720 % each == 0],
        {"meet": math.gcd, "join": math.lcm},
    ),
    "Z/24": (
        "Semiring",
        range(24),
        {"plus": lambda a, b: (a + b) % 24, "times": lambda a, b: a * b % 24},
    ),
}


def complete(name: str, seed: int) -> tuple[int, bool]:
    """The number of wrong entries, and whether every law is exact."""
    (theory, listed, operations), rng = TABLES[name], np.random.default_rng(seed)
    elements = [listed[at] for at in rng.permutation(len(listed))]
    tables, examples = {}, {}
    for symbol, operation in operations.items():
        table = np.array([[elements.index(operation(a, b)) for b in elements] for a in elements])
        known = rng.choice(table.size, round(_SHARE * table.size), replace=False)
        tables[symbol], examples[symbol] = table, (*np.divmod(known, len(table)), table.flat[known])
    program = ad.parse(f"model M of {theory} {{ algebra table(size={len(elements)}) }}")
    model: Any = program.compile(seed=seed)
    ad.fit(model, examples=examples, progress=False)
    found = model.algebra.tables()
    errors = sum(int((np.asarray(found[symbol]) != x).sum()) for symbol, x in tables.items())
    return errors, all(entry.status == "exact" for entry in model.ledger.values())


def main() -> None:
    for name, seed in product(TABLES, range(3)):
        start = time.process_time()
        errors, is_exact = complete(name, seed)
        seconds = time.process_time() - start
        print(
            f"{name}, seed {seed}, {seconds:.0f} s, {errors} wrong, exact: {is_exact}", flush=True
        )


if __name__ == "__main__":
    main()
