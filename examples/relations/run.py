"""Matrices from the laws alone. Each result is measured here in NumPy, apart from the package."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations, pairwise, product
from pathlib import Path

import numpy as np

import algebra_dsl as ad
from examples.baseline_training import SEEDS

PROGRAM = ad.load(Path(__file__).with_name("model.alg"))
LOOP, ROOT = 5 / 2, 2.0  # ROOT + 1 / ROOT is LOOP.

Result = tuple[float, str]
"""The largest error in any relation, and what shows that the solution is not trivial."""


def solved(name: str, seed: int, terms: Sequence[str] = ()) -> list[np.ndarray]:
    model = PROGRAM.compile(name, seed=seed).double()
    if model.ledger.weights():
        ad.fit(model, progress=False)
    assert {entry.status for entry in model.ledger.values()} == {"exact"}
    values = (model.evaluate(term).detach().numpy() for term in terms or model.theory.generators)
    return [each.reshape(each.shape[-2:]) for each in values]


def largest(errors: Sequence[np.ndarray]) -> float:
    return max(float(np.abs(each).max()) for each in errors)


def span(generators: Sequence[np.ndarray], length: int) -> int:
    """The dimension of the sums of words. Matrices that span all others are irreducible."""
    one = np.eye(len(generators[0]))
    words = product([one, *generators], repeat=length)
    return int(np.linalg.matrix_rank([reduce(np.matmul, word).ravel() for word in words], 1e-8))


def strands(seed: int) -> Result:
    e = solved("Strands", seed)
    errors = [x @ x - LOOP * x for x in e]
    errors += [x @ y @ x - x for pair in pairwise(e) for x, y in (pair, pair[::-1])]
    errors += [e[i] @ e[j] - e[j] @ e[i] for i, j in combinations(range(4), 2) if j > i + 1]
    return largest(errors), f"the words span {span(e, 5)} of 25 dimensions"


def braids(seed: int) -> Result:
    s = [np.eye(5) - ROOT * each for each in solved("Strands", seed)]
    errors = [x @ y @ x - y @ x @ y for x, y in pairwise(s)]
    errors += [s[i] @ s[j] - s[j] @ s[i] for i, j in combinations(range(4), 2) if j > i + 1]
    return largest(errors), f"the words span {span(s, 5)} of 25 dimensions"


def gamma(name: str) -> Callable[[int], Result]:
    def measure(seed: int) -> Result:
        g, metric = solved(name, seed), np.diag([1, -1, -1, -1])
        one = np.eye(len(g[0]))
        errors = [g[i] @ g[j] + g[j] @ g[i] - 2 * metric[i, j] * one for i, j in np.ndindex(4, 4)]
        return largest(errors), f"{span(g, 4)} of the 16 products are independent"

    return measure


def frobenius(seed: int) -> Result:
    unit, merge, counit, split = solved("Pants", seed, ["unit", "merge", "counit", "split"])
    one, kron = np.eye(3), np.kron
    errors = [kron(*pair) @ merge - one for pair in ((unit, one), (one, unit))]
    errors += [split @ kron(*pair) - one for pair in ((counit, one), (one, counit))]
    errors += [(kron(merge, one) - kron(one, merge)) @ merge]
    errors += [split @ (kron(split, one) - kron(one, split))]
    errors += [kron(one, split) @ kron(merge, one) - merge @ split]
    errors += [kron(split, one) @ kron(one, merge) - merge @ split]
    form = np.linalg.cond((merge @ counit).reshape(3, 3))
    return largest(errors), f"its form has the condition number {form:.1f}"


PARTS = {
    "Temperley-Lieb": strands,
    "braids": braids,
    "gamma matrices, real": gamma("Gamma"),
    "gamma matrices, complex": gamma("Dirac"),
    "Frobenius algebra": frobenius,
}

if __name__ == "__main__":
    for part, seed in product(PARTS, SEEDS):
        start = time.process_time()
        residual, evidence = PARTS[part](seed)
        seconds = time.process_time() - start
        print(f"{part:24} seed {seed}  {seconds:4.1f} s  residual {residual:.0e}  {evidence}")
