"""Accept a Gröbner basis of a ring: its rules follow from the relations, and it is complete.

By Bergman's diamond lemma, the words that hold no leading word are then a basis of the ring.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Any

from algebra_dsl.budget import Meter
from algebra_dsl.symbolic.verify.rejection import require

Sum = dict[str, Any]
"""The exact coefficient of each word, whose characters are the generators from 0."""
Derivation = Sequence[tuple[Any, str, int, str]]
"""A sum of terms: a number, times a word, times the fact with this number, times a word."""


def derived(derivation: Derivation, facts: Sequence[Sum]) -> Sum:
    """An element of the ideal that `facts` generate, whatever the derivation is."""
    return _sum((scale, before, facts[place], after) for scale, before, place, after in derivation)


def replay(facts: list[Sum], derivations: Iterable[Derivation], meter: Meter) -> None:
    """Add to `facts` what each derivation really gives."""
    for derivation in derivations:
        meter.check()
        facts.append(derived(derivation, facts))


class CompleteRules:
    """Raises Rejected unless `rules` reduce every relation and every overlap to zero."""

    def __init__(self, rules: Sequence[Sum], relations: Iterable[Sum], meter: Meter) -> None:
        require(all(rules), "a rule is zero")
        self.by_lead = {max(rule, key=_order): rule for rule in rules}
        self._lengths, self._meter = sorted({len(lead) for lead in self.by_lead}), meter
        starting = defaultdict(list)
        for lead, rule in self.by_lead.items():
            require(rule[lead] == 1, "a rule is not monic")
            inside = lead and (self._split(lead[1:]) or self._split(lead[:-1]))
            require(not inside, "one leading word holds another")
            for cut in range(1, len(lead)):
                starting[lead[:cut]].append(lead)
        for relation in relations:
            require(not self.normal_form(relation), "a relation does not reduce to zero")
        for lead, rule in self.by_lead.items():
            for cut in range(1, len(lead)):
                for other in starting[lead[cut:]]:
                    after = other[len(lead) - cut :]
                    overlap = _sum(
                        [(1, "", rule, after), (-1, lead[:cut], self.by_lead[other], "")]
                    )
                    require(not self.normal_form(overlap), "an overlap does not reduce to zero")

    def normal_form(self, value: Sum) -> Sum:
        while True:
            self._meter.check(300 * len(value))
            splits = ((scale, self._split(word)) for word, scale in value.items())
            steps = [(-scale, x[0], self.by_lead[x[1]], x[2]) for scale, x in splits if x]
            if not steps:
                return value
            value = _sum([(1, "", value, ""), *steps])

    def is_normal(self, word: str) -> bool:
        return self._split(word) is None

    def _split(self, word: str) -> tuple[str, str, str] | None:
        return split_at_lead(word, self.by_lead, self._lengths)


def split_at_lead(
    word: str, leads: Container[str], lengths: Iterable[int]
) -> tuple[str, str, str] | None:
    """What stands before one of the `leads`, which have these `lengths`; that lead; the rest."""
    for length in lengths:
        for at in range(len(word) - length + 1):
            if word[at : at + length] in leads:
                return word[:at], word[at : at + length], word[at + length :]
    return None


def _order(word: str) -> tuple[int, str]:
    return len(word), word


def _sum(terms: Iterable[tuple[Any, str, Sum, str]]) -> Sum:
    total: Sum = {}
    for scale, before, value, after in terms:
        for middle, coefficient in value.items():
            word = before + middle + after
            total[word] = total.get(word, 0) + scale * coefficient
    return {word: coefficient for word, coefficient in total.items() if coefficient}
