"""Presentations and plain references that the symbolic tests share."""

from contextlib import contextmanager
from itertools import combinations

import numpy as np
import pytest

from algebra_dsl.budget import Meter
from algebra_dsl.symbolic import Budget, Engine
from algebra_dsl.symbolic.verify.rejection import Rejected
from algebra_dsl.syntax import parse_theory

HIGMAN = "<a, b, c, d | a^b = a^2, b^c = b^2, c^d = c^2, d^a = d^2>"
PSL27 = "<a, b | a^2, b^3, (a b)^7, [a, b]^4>"
M11 = "<a, b | a^2, b^4, (ab)^11, (ab^2)^6, ababab^-1abab^2ab^-1abab^-1ab^-1>"
Q8 = "<i, j | i^4, i^2 = j^2, i^j = i^-1>"
HEISENBERG = "<x, y, z | [x, y] = z, [x, z], [y, z]>"
FIGURE_EIGHT = "<a, b | a^-1 b a b^-1 a b = b a^-1 b a>"
JONES = "monoid J = <a, b, c | aa = a, bb = b, cc = c, aba = a, bab = b, bcb = b, cbc = c, ac = ca>"


def engine(text, seconds=10.0, megabytes=1000.0):
    return Engine(parse_theory(text), Budget(seconds, megabytes))


def finish(work):
    return Meter(Budget()).finish(work)


@contextmanager
def rejected(fault):
    with pytest.warns(RuntimeWarning, match="report"), pytest.raises(Rejected, match=fault):
        yield


def coxeter(*path, more=()):
    """A path with these labels, and `more` edges (i, j, label) counted from 0."""
    edges = [(place, place + 1, label) for place, label in enumerate(path)] + list(more)
    matrix = 2 - np.eye(1 + max(max(edge[:2]) for edge in edges), dtype=int)
    for one, other, label in edges:
        matrix[one, other] = matrix[other, one] = label
    return f"Coxeter({matrix.tolist()})"


def fibonacci(n):
    relations = (f"x{k} x{(k + 1) % n} = x{(k + 2) % n}" for k in range(n))
    return f"<{', '.join(f'x{k}' for k in range(n))} | {', '.join(relations)}>"


def alternating(n):
    """Carmichael's presentation."""
    names = [f"x{k}" for k in range(n - 2)]
    relators = [f"{x}^3" for x in names] + [f"({x} {y})^2" for x, y in combinations(names, 2)]
    return f"<{', '.join(names)} | {', '.join(relators)}>"


def random_words(theory, count, length, seed=0):
    return np.random.default_rng(seed).choice((0, *theory.alphabet), (count, length))


def apply(action, word):
    """The map of a word, letter by letter."""
    points = list(range(action.shape[1]))
    for letter in filter(None, word):
        row = action[abs(letter) - 1].tolist()
        points = [row[point] if letter > 0 else row.index(point) for point in points]
    return tuple(points)


def satisfies(action, theory):
    return all(apply(action, each.lhs) == apply(action, each.rhs) for each in theory.relations)


def classes(keys):
    """Keys renumbered by first appearance, so that partitions can be compared."""
    numbers = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]
