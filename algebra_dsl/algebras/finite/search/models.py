"""Tables that keep a theory's laws, found without examples."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count

import numpy as np

from algebra_dsl.algebras.finite.machines import shortest_words
from algebra_dsl.algebras.finite.search.completion import Completion, Tables, identities_of
from algebra_dsl.budget import Budget
from algebra_dsl.errors import AlgebraError
from algebra_dsl.symbolic import Engine
from algebra_dsl.theory import Theory

_BUDGET = Budget(seconds=3)
_WORK = 3e9


def finite_model(theory: Theory, arities: Mapping[str, int], size: int, seed: int) -> Tables | None:
    """Of `size` elements; with generators, of at most that many."""
    if not theory.generators:
        return _of_size(theory, arities, size, seed, _WORK)
    if theory.has_words and (targets := cayley_targets(theory, size + 1)) is not None:
        tables = multiplication(theory, targets)
        if len(next(each for each in tables.values() if each.ndim)) <= size:
            return tables
    sizes = range(min(size, 12), 0, -1)
    found = (_searched(theory, arities, each, seed, _WORK / len(sizes)) for each in sizes)
    return next(filter(None, found), None)


def cayley_targets(theory: Theory, most: int) -> np.ndarray | None:
    """How the letters multiply the elements, from the empty word on, if there are few enough."""
    if not (theory.relations or theory.identities or theory.given_by):
        return None
    engine = Engine(theory, _BUDGET)
    if not (isinstance(order := engine.order(), int) and order <= most):
        return None
    try:
        graph = engine.cayley_graph()
    except AlgebraError:
        return None
    numbers = {word: at for at, word in enumerate(dict.fromkeys([(), *graph]))}
    targets = np.zeros((len(numbers), len(theory.generators)), np.int64)
    for source, target, letter in graph.edges(data="letter"):
        targets[numbers[source], letter - 1] = numbers[target]
    for letter in range(targets.shape[1] if () not in graph else 0):
        targets[0, letter] = numbers[engine.normal_form((letter + 1,)) or ()]
    return np.hstack([targets, targets.argsort(0)]) if theory.kind == "group" else targets


def multiplication(theory: Theory, targets: np.ndarray) -> Tables:
    """The tables of a machine whose states are elements. A semigroup's start is none of them."""
    roles, skipped = theory.word_operations, int(theory.kind == "semigroup")
    assert roles is not None
    product = np.zeros((len(targets),) * 2, np.int64)
    for state, word in shortest_words(targets).items():
        product[:, state] = np.arange(len(targets))
        for letter in word:
            product[:, state] = targets[product[:, state], letter]
    tables = {roles.product: product[skipped:, skipped:]}
    tables |= {name: np.array(targets[0, at]) for at, name in enumerate(theory.generators)}
    if roles.identity:
        tables[roles.identity] = np.array(0)
    if roles.inverse:
        tables[roles.inverse] = product.argmin(1)
    return {name: np.asarray(each - skipped) for name, each in tables.items()}


def _of_size(
    theory: Theory, arities: Mapping[str, int], size: int, seed: int, work: float
) -> Tables | None:
    """Equations hold in a direct product if they do in its factors, and those are found sooner."""
    for first in (each for each in range(2, size) if each**2 <= size and size % each == 0):
        left = _of_size(theory, arities, first, seed, work / 8)
        if left and (right := _of_size(theory, arities, size // first, seed, work / 4)):
            high, low = np.divmod(np.arange(size), size // first)
            return {
                name: np.asarray(
                    left[name][np.ix_(*[high] * arity)] * (size // first)
                    + right[name][np.ix_(*[low] * arity)]
                )
                for name, arity in arities.items()
            }
    return _searched(theory, arities, size, seed, work)


def _searched(
    theory: Theory, arities: Mapping[str, int], size: int, seed: int, work: float
) -> Tables | None:
    """An early choice can be hopeless, so the search starts again, with more patience each time."""
    completion = Completion(arities, identities_of(theory), size, work)
    for turn in count():
        found = completion.solve({}, seed + turn, decisions=(size**2 + 20) * 1.5**turn)
        if found or completion.work <= 0 or completion.is_exhausted:
            break
    return found
