"""Relations to test, for a group whose laws are not known to define it."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from algebra_dsl.concrete.groups import ConcreteGroup, concrete_group
from algebra_dsl.concrete.relations import within
from algebra_dsl.symbolic.concrete_search import factor_parts
from algebra_dsl.symbolic.presentation import embed
from algebra_dsl.theory import Letters, Relation, Theory
from algebra_dsl.theory.realisations import Factors, Realisation
from algebra_dsl.theory.theory import ALL_RELATIONS
from algebra_dsl.theory.words import free_reduce, invert

_WORDS = 300
_LONGEST_WORD, _LONGEST_POWER = 12, 130
_WORK_FOR_A_WORD = 5_000


def other_relations(theory: Theory) -> tuple[Relation, ...]:
    """Short words, each raised to its order. They can refute a representation, not prove one."""
    halves = ((word[: len(word) // 2], word[len(word) // 2 :]) for word in _relators(theory))
    return tuple(Relation(ALL_RELATIONS, left, invert(right)) for left, right in halves)


def _relators(theory: Theory) -> list[Letters]:
    given = theory.given_by
    if theory.presented or given is None:
        return []
    if not isinstance(given, Factors):
        return list(_powers(given))
    return [
        embed(word, part)
        for part, factor in zip(factor_parts(given), given.theories, strict=True)
        for word in _relators(factor)
    ]


@lru_cache(maxsize=16)
def _powers(given: Realisation) -> tuple[Letters, ...]:
    group, rng = concrete_group(given), np.random.default_rng(0)
    letters = [sign * k for k in range(1, group.rank + 1) for sign in (1, -1)]
    drawn = (rng.choice(letters, 2 + k * (_LONGEST_WORD - 1) // _WORDS) for k in range(_WORDS))
    words = dict.fromkeys(free_reduce(tuple(word.tolist())) for word in drawn)
    return tuple(power for word in words if word and (power := _to_its_order(word, group)))


def _to_its_order(word: Letters, group: ConcreteGroup) -> Letters:
    most = _LONGEST_POWER // len(word)
    order = within(group.order(group.element(word), most), _WORK_FOR_A_WORD)
    return word * order if isinstance(order, int) and order <= most else ()
