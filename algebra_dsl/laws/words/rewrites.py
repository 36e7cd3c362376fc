"""The laws of a group or monoid as rewrites of words, in the letters that a model takes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice, product
from random import Random

from algebra_dsl.symbolic.knowledge import engine_for
from algebra_dsl.theory import Apply, Law, Letters, Product, Relation, Theory
from algebra_dsl.theory.printing import format_word
from algebra_dsl.theory.terms import subterms
from algebra_dsl.theory.words import free_reduce, invert, substitute_words

Pair = tuple[Letters, Letters]

PADDING = "padding"
"""Stands in for the identity law in a semigroup, where 0 still pads."""

_PAD_RUNS = (1, 2, 5, 16)
_MOST_LETTER_INSTANCES = 400
_RANDOM_INSTANCES = 32
_LONGEST_INSTANCE = 6
_LONGEST_RESPELLED = 4096


@dataclass(frozen=True, slots=True)
class Rewrite:
    """`lhs` may be replaced by `rhs` anywhere in a word."""

    law: str
    lhs: Letters
    rhs: Letters

    @property
    def size(self) -> int:
        return max(len(self.lhs), len(self.rhs))

    @property
    def pads(self) -> bool:
        return 0 in self.rhs

    def pair(self, left: Letters, right: Letters) -> Pair:
        return left + self.lhs + right, left + self.rhs + right

    def describe(self, theory: Theory) -> str:
        if self.pads:
            return "padding with 0"
        return f"`{format_word(self.lhs, theory)} = {format_word(self.rhs, theory)}`"


def rewrites_of(
    theory: Theory,
    random: Random,
    max_length: int | None = None,
    letters: Collection[int] | None = None,
    others: Sequence[Relation] = (),
) -> list[Rewrite]:
    """Every law, and any `others`, as rewrites. Associativity gives none: words have no brackets.

    With `letters`, which may hold 0, they are spelled in those, and left out if they cannot be.
    """
    alphabet = tuple(each for each in theory.alphabet if letters is None or each in letters)
    instances = [
        rewrite
        for law in theory.equational_laws
        if law.variables
        for rewrite in _instances(law, theory, alphabet, random)
    ]
    if not any(rewrite.pads for rewrite in instances):
        instances += _pad_runs(PADDING)
    relations = [Rewrite(each.law, each.lhs, each.rhs) for each in (*theory.relations, *others)]
    if letters is not None:
        relations = _spelled(relations, theory, letters)
        # Without the letter a^-1, `a a^-1 = 1` would only repeat the relation `a^n = 1`.
        known = {frozenset((each.lhs, each.rhs)) for each in relations}
        spelled = dict.fromkeys(_spelled(instances, theory, letters))
        instances = [each for each in spelled if frozenset((each.lhs, each.rhs)) not in known]
    rewrites = instances + relations
    if max_length is None or theory.kind != "group":
        return rewrites
    return [_fitted(each, max_length, alphabet) for each in rewrites]


def _spelled(rewrites: list[Rewrite], theory: Theory, letters: Collection[int]) -> list[Rewrite]:
    """Letters move to the other side as their inverses, or else become powers of those."""
    given = set(letters)

    @cache
    def as_power(letter: int) -> Letters | None:
        if letter in given:
            return (letter,)
        order = engine_for(theory).element_order((letter,)) if -letter in given else None
        fits = isinstance(order, int) and order <= _LONGEST_RESPELLED
        return (-letter,) * (order - 1) if isinstance(order, int) and fits else None

    def spellings(lhs: Letters, rhs: Letters) -> Iterator[Pair]:
        yield lhs, rhs
        if theory.kind != "group" or 0 in rhs or any({k, -k}.isdisjoint(given) for k in lhs + rhs):
            return
        relator = free_reduce(lhs + invert(rhs))
        fits = [letter in given for letter in relator]
        start = next((at for at, fit in enumerate(fits) if fit and not fits[at - 1]), 0)
        relator, count = relator[start:] + relator[:start], sum(fits)
        yield relator[:count], invert(relator[count:])
        powers = [[as_power(letter) for letter in side] for side in (lhs, rhs)]
        if None not in powers[0] + powers[1]:
            left, right = (tuple(k for power in side for k in power or ()) for side in powers)
            yield left, right

    found: list[Rewrite] = []
    for each in rewrites:
        usable = (
            Rewrite(each.law, lhs, rhs)
            for lhs, rhs in spellings(each.lhs, each.rhs)
            if lhs != rhs and given.issuperset(lhs + rhs)
        )
        found += islice(usable, 1)
    return found


def _fitted(rewrite: Rewrite, max_length: int, alphabet: Letters) -> Rewrite:
    """If it is too long, the same relation of a group with half of its letters on each side."""
    if rewrite.pads or rewrite.size <= max_length:
        return rewrite
    relator = rewrite.lhs + invert(rewrite.rhs)
    half = (len(relator) + 1) // 2
    lhs, rhs = relator[:half], invert(relator[half:])
    return Rewrite(rewrite.law, lhs, rhs) if set(lhs + rhs) <= set(alphabet) else rewrite


def _instances(law: Law, theory: Theory, alphabet: Letters, random: Random) -> list[Rewrite]:
    """`law` with each choice of letters for its variables, and if need be with random words."""
    roles = theory.word_operations
    assert roles is not None
    first, count, patterns = len(theory.generators) + 1, len(law.variables), theory.word_pairs(law)
    if all(lhs == rhs for lhs, rhs in patterns):
        sides = (side for equation in law.equations for side in (equation.lhs, equation.rhs))
        identities = (Product(), Apply(str(roles.identity)))
        has_identity = any(part in identities for side in sides for part in subterms(side))
        return _pad_runs(law.name) if has_identity else []
    # What an axiom says of a word follows from what it says of letters; x^3 = 1 does not.
    samples = 0 if theory.holds_freely(law) else _RANDOM_INSTANCES * count
    rewrites = (
        Rewrite(law.name, substitute_words(lhs, images), substitute_words(rhs, images))
        for values in _values(count, samples, alphabet, random)
        for images in [dict(enumerate(values, first))]
        for lhs, rhs in patterns
    )
    return [rewrite for rewrite in dict.fromkeys(rewrites) if rewrite.lhs != rewrite.rhs]


def _values(
    count: int, samples: int, alphabet: Letters, random: Random
) -> Iterator[Sequence[Letters]]:
    singles = [(letter,) for letter in alphabet]
    yield from islice(product(singles, repeat=count), max(len(singles), _MOST_LETTER_INSTANCES))
    for _ in range(samples):
        lengths = [random.randint(1, _LONGEST_INSTANCE) for _ in range(count)]
        yield [tuple(random.choices(alphabet, k=length)) for length in lengths]


def _pad_runs(law: str) -> list[Rewrite]:
    return [Rewrite(law, (), (0,) * count) for count in _PAD_RUNS]
