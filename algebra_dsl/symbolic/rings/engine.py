"""What `Engine` is for a ring: its dimension, a basis, and which sums of words are equal."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NoReturn

import numpy as np

from algebra_dsl.answers import INFINITE, UNKNOWN, Answer, Order
from algebra_dsl.budget import Budget, Meter, OutOfBudget
from algebra_dsl.errors import AlgebraError, require_count
from algebra_dsl.symbolic.engine import Engine, Word
from algebra_dsl.symbolic.rings.presented import PresentedRing, as_letters, as_sum
from algebra_dsl.symbolic.rings.traces import traces_disagree
from algebra_dsl.symbolic.verify.rings import Sum, derived
from algebra_dsl.syntax import parse_term, read_word
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.numbers import InexactError
from algebra_dsl.theory.polynomials import polynomial, polynomial_term, ring_relations
from algebra_dsl.theory.printing import format_term
from algebra_dsl.theory.words import unpadded

_SHARES = (0.0, 0.01, 0.1, 0.9)
"""Of the budget, after each of which a question is asked again."""
_SHARE_OF_THE_QUOTIENT = 0.1
_MOST_COMMUTING = 100
_MOST_LISTED = 1_000_000


class RingEngine(Engine):
    """An element is text such as `"2 i j - 1"`, or the letters of a word."""

    def __init__(self, theory: Theory, budget: Budget | None = None) -> None:
        self.theory, self.budget = theory, budget or Budget()
        self._meter = Meter(self.budget)

    def dimension(self) -> Order:
        with self._question():
            for ring in self._solved():
                if ring is self._ring or ring.dimension == INFINITE:
                    return ring.dimension
        return UNKNOWN

    def order_reason(self) -> str | None:
        """How the dimension was proved."""
        with self._question():
            for ring in self._solved():
                reason = f"a verified Gröbner basis of {len(ring.rules.by_lead):,} rules"
                if ring is self._ring:
                    return reason
                if ring.dimension == INFINITE:
                    return f"so is that of its commutative quotient, by {reason}"
        return None

    def basis(self, most: int = 10_000) -> list[Letters] | None:
        require_count("most", most, most=_MOST_LISTED)
        with self._question():
            if self._is_solved():
                return list(map(as_letters, self._ring.basis(most)))
        return None

    def equal(self, left: Word, right: Word) -> Answer:
        gap = derived(
            [(1, "", 0, ""), (-1, "", 1, "")], [self._element(left), self._element(right)]
        )
        with self._question():
            for share in _SHARES:
                for ring in self._solved(share):
                    if ring.rules.normal_form(gap):
                        return Answer.NO
                if self._ring.is_proved_zero(gap):
                    return Answer.YES
        return Answer.UNKNOWN

    def normal_form(self, word: Word) -> str | None:  # type: ignore[override]
        """The element as a sum of words of the basis, in text."""
        value = self._element(word)
        with self._question():
            if self._is_solved():
                form = self._ring.rules.normal_form(value)
                term = polynomial_term({as_letters(each): x for each, x in form.items()})
                return format_term(term, self.theory)
        return None

    def element_keys(self, words: np.ndarray) -> list[Hashable] | None:
        values = [as_sum({word: 1}) for word in unpadded(self._batch(words))]
        with self._question():
            if self._is_solved():
                return [frozenset(self._ring.rules.normal_form(x).items()) for x in values]
        return None

    def multiplication(self, most: int) -> tuple[list[Letters], np.ndarray] | None:
        """A basis of at most so many words, and each generator's action on it from the left."""
        if not isinstance(dimension := self.dimension(), int) or dimension > most:
            return None
        with self._question():
            words, rank = self._ring.basis(most), self._ring.rank
            places = {word: place for place, word in enumerate(words)}
            self._meter.check(8 * rank * dimension**2)
            matrices = np.zeros((rank, dimension, dimension))
            for letter, column in np.ndindex(rank, dimension):
                product = self._ring.rules.normal_form({chr(letter) + words[column]: 1})
                for word, coefficient in product.items():
                    matrices[letter, places[word], column] = float(coefficient)
            return list(map(as_letters, words)), matrices
        return None

    def obstacle(self) -> str | None:
        """Why no matrices of any size keep the relations, if a brief search shows it."""
        with self._question():
            if (
                self._ring.search(_SHARES[1] * self.budget.seconds)
                and self._ring.dimension != INFINITE
            ):
                return None if self._ring.dimension else "its relations imply that 1 = 0"
            if traces_disagree(self._ring.rank, self._ring.known_relations(), self._meter):
                return "the traces of its relations would give the identity matrix the trace 0"
        return None

    def direct_factors(self) -> NoReturn:
        hint = "Ask for its `dimension`, `basis` or `normal_form`, or which elements are `equal`."
        raise AlgebraError(f"{self.theory.name} is a ring, not a group or monoid", hint=hint)

    # Every other question about groups starts from one of these.
    presentation = _search = _laws = property(direct_factors)

    @cached_property
    def _ring(self) -> PresentedRing:
        relations = [as_sum(x) for each in ring_relations(self.theory).values() for x in each]
        return PresentedRing(len(self.theory.generators), relations, self._meter)

    def _is_solved(self) -> bool:
        return self._ring.search(_SHARES[-1] * self.budget.seconds)

    def _solved(self, *shares: float) -> Iterator[PresentedRing]:
        """The ring itself if its search ends, and until then its commutative quotient."""
        for share in shares or _SHARES:
            if self._ring.search(share * self.budget.seconds):
                yield self._ring
                return
            if share >= _SHARE_OF_THE_QUOTIENT and self._ring.rank <= _MOST_COMMUTING:
                quotient = self._ring.commutative_quotient
                if quotient.search(_SHARE_OF_THE_QUOTIENT * self.budget.seconds / 2):
                    yield quotient

    def _element(self, value: Word) -> Sum:
        if isinstance(value, str) and value.strip():
            return as_sum(polynomial(parse_term(value, self.theory)))
        return as_sum({tuple(filter(None, read_word(value, self.theory))): 1})

    @contextmanager
    def _question(self) -> Iterator[None]:
        """Ctrl-C drops the search that it cut short."""
        self._meter.restart()
        try:
            with suppress(OutOfBudget, InexactError, OverflowError):
                yield
        except KeyboardInterrupt:
            self.__dict__.pop("_ring", None)
            raise
