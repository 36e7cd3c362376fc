"""Questions about a presented group or monoid, answered with a proof or not at all."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from algebra_dsl.answers import INFINITE, UNKNOWN, Answer, Order, Size
from algebra_dsl.budget import Budget, Meter, OutOfBudget, Result, charged_seconds
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.concrete.trees import SchreierTree
from algebra_dsl.errors import AlgebraError
from algebra_dsl.symbolic.concrete_search import concrete_abelian_invariants, search_for
from algebra_dsl.symbolic.cosets.covers import abelianisation
from algebra_dsl.symbolic.cosets.enumeration import enumerate_cosets
from algebra_dsl.symbolic.cosets.low_index import search_low_index
from algebra_dsl.symbolic.graphs import cayley_ball
from algebra_dsl.symbolic.powers import count_powers
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.search import ProofSearch
from algebra_dsl.symbolic.solvers.base import Solver
from algebra_dsl.symbolic.solvers.identities import (
    IdentitySearch,
    identities_of,
    with_simple_instances,
)
from algebra_dsl.symbolic.subtheories import direct_factors
from algebra_dsl.symbolic.verify.actions import check_action
from algebra_dsl.syntax import read_word
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.numbers import InexactError
from algebra_dsl.theory.words import free_reduce, padded, unpadded

if TYPE_CHECKING:
    import networkx

Word = str | Sequence[int]

_LETTERS_IN_A_CHUNK = 250_000
_GLANCE = 200_000
_SLOW_QUESTION = 5000
"""Both in microseconds."""


class Engine:
    """Answers questions about a group or monoid: its order, which words are equal, its actions.

    Of a ring it gives the `dimension`, a `basis`, and `equal` and `normal_form` for sums of words.

    `theory` comes from `ad.theory`. `budget` limits time and memory, and is `Budget()` by default.
    Whatever the budget leaves open is "unknown", or None. The search for proofs gets the budget
    once, over the engine's life, and goes only as far as a question needs. Applying what it found
    gets the budget anew for each question.

    A word is text, or a list of letters: k for the k-th generator, and -k for its inverse.
    A batch of words is an integer array [count, length], padded with 0. An action is an integer
    array [generators, points] that holds the image of each point under each generator.

    >>> engine = ad.Engine(ad.theory("<a, b | a^2, b^3, (a b)^5>"))
    >>> engine.order(), engine.element_order("a b")
    (60, 5)
    >>> print(engine.equal("b^2", [-2]), engine.equal("a b", "b a"))
    yes no
    >>> engine.faithful_action().shape
    (2, 5)
    """

    def __new__(cls, theory: Theory | None = None, budget: Budget | None = None) -> Engine:
        from algebra_dsl.symbolic.rings.engine import RingEngine  # It imports this module.

        return super().__new__(RingEngine if getattr(theory, "kind", None) == "ring" else cls)

    def __init__(self, theory: Theory, budget: Budget | None = None) -> None:
        if not theory.has_words:
            raise AlgebraError(f"{theory.name} has no words: {theory.no_words()}")
        self.theory = theory
        self.budget = budget or Budget()
        self.presentation = Presentation.of(theory)
        self._laws = identities_of(theory)
        self._meter = Meter(self.budget)
        self._seconds_searched = 0.0

    def order(self) -> Order:
        """The number of elements, "infinite" or "unknown"."""
        with self._question():
            order = self._pursue(lambda: self._search.order)
            if order is not None:
                return order if order == INFINITE else order - (self.theory.kind == "semigroup")
        return UNKNOWN

    def dimension(self) -> Order:
        """Of a ring, as a real vector space: a number, "infinite" or "unknown"."""
        raise AlgebraError(f"{self.theory.name} is not a ring", hint="Ask for its `order`.")

    def basis(self, most: int = 10_000) -> list[Letters] | None:
        """The `most` shortest words of a ring's basis. A `normal_form` is a sum of them."""
        raise AlgebraError(f"{self.theory.name} is not a ring", hint="Ask for a `ball`.")

    def order_reason(self) -> str | None:
        """How the order was proved."""
        return None if self.order() == UNKNOWN else self._search.reason

    def word_method(self) -> str | None:
        """How equality of words is decided, if a brief search finds a way that decides all."""
        with self._question():
            solver = self._pursue(lambda: self._search.solver, _GLANCE)
            return solver.method if solver else None
        return None

    def equal(self, left: Word, right: Word) -> Answer:
        """Whether two words are the same element."""
        one, other = self._letters(left), self._letters(right)

        def verdict() -> Answer | None:
            answer = self._search.compare(one, other)
            return None if answer is Answer.UNKNOWN else answer

        with self._question():
            # Without a solver, each look at long words costs as much as a good deal of searching.
            first_search = min(20 * len(one + other), 1e5 * self.budget.seconds)
            if first_search > _SLOW_QUESTION and one != other:
                self._pursue(lambda: self._search.solver, first_search)
            if (answer := self._pursue(verdict)) is not None:
                return answer
        return Answer.UNKNOWN

    def normal_form(self, word: Word) -> Letters | None:
        """An equal word that all equal words share. It is not always a shortest one."""
        letters = self._letters(word)
        return self._ask_solver(lambda solver: solver.normal_form(letters))

    def element_order(self, word: Word) -> Order:
        """How many different powers w, w^2, ... there are, which in a group is the order."""
        letters = self._letters(word)
        with self._question():
            if (order := self._pursue(lambda: self._glance_at_order(letters))) is not None:
                return order or self._count_powers(letters)
        return UNKNOWN

    def abelian_invariants(self) -> list[int] | None:
        """0 for each Z, then prime powers ascending; for a monoid, of its universal group."""
        with self._question():
            if not self.theory.presented:
                return concrete_abelian_invariants(self.theory, self._meter)
            presentation = with_simple_instances(self.presentation, self._laws)
            cover = self._meter.finish(abelianisation(presentation, self._meter))
            return cover.lattice.invariants()
        return None

    def element_keys(self, words: np.ndarray) -> list[Hashable] | None:
        """For padded words [count, length], keys that are equal exactly for equal elements."""
        chunks = self._ask_in_chunks(words, lambda solver, chunk: solver.keys(chunk))
        return None if chunks is None else [key for chunk in chunks for key in chunk]

    def element_numbers(self, words: np.ndarray, prefixes: bool = False) -> np.ndarray | None:
        """If finite, each element's number in 0..order-1, the same in every run; 1 has number 0.

        With `prefixes`, [count, length]: the number after each letter.
        """

        def numbers(solver: Solver, chunk: np.ndarray) -> np.ndarray | None:
            length = chunk.shape[1]
            return solver.numbers(chunk, range(length + 1) if prefixes else [length])

        if self.order() in (INFINITE, UNKNOWN) or not (
            found := self._ask_in_chunks(words, numbers)
        ):
            return None
        table = np.concatenate(found, axis=1) - (self.theory.kind == "semigroup")
        return table[1:].T if prefixes else table[0]

    def element_orders(self, words: np.ndarray) -> Iterator[Order]:
        """`element_order` of padded words [count, length], at the speed of a batch."""
        chunks = self._ask_in_chunks(words, lambda solver, chunk: solver.element_orders(chunk))
        orders = [None] * len(words) if chunks is None else [k for chunk in chunks for k in chunk]
        for row, order in enumerate(orders):
            yield order or self.element_order(*unpadded(np.asarray(words)[row : row + 1]))

    def coset_action(self, subgroup_words: Iterable[Word]) -> PointMaps | None:
        """The action on the right cosets of the subgroup, which is point 0."""
        words = [self._letters(word) for word in subgroup_words]
        presentation = Presentation.of_group(self.theory, "a coset action")
        with self._question():
            action = self._meter.finish(enumerate_cosets(presentation, words, self._meter.bytes))
            if action is not None:
                return SchreierTree.of(action, presentation.letters).action.astype(np.int64)
        return None

    def low_index_actions(self, max_index: int, partial: bool = False) -> list[PointMaps] | None:
        """One transitive action for each conjugacy class of subgroups, smallest degree first.

        If the budget ends the search, None; or with `partial`, those found by then.
        """
        presentation = Presentation.of_group(self.theory, "the search for subgroups")
        found: list[PointMaps] = []
        complete = max_index < 1
        with self._question():
            for _ in search_low_index(presentation, max_index, found.append):
                self._meter.check(len(found) * (200 + 12 * presentation.rank * max_index))
            complete = True
        actions = [action.astype(np.int64) for action in found if action.shape[1] <= max_index]
        return sorted(actions, key=np.size) if complete or partial else None

    def faithful_action(self) -> PointMaps | None:
        """If finite, a faithful action: of small degree for a group, else on the elements."""
        if self.order() in (INFINITE, UNKNOWN):
            return None
        with self._question():
            if (action := self._ask_solver(lambda solver: solver.faithful_action())) is not None:
                self._meter.restart()
                self._meter.finish(check_action(self.presentation, action))
                return action.astype(np.int64)
        return None

    def direct_factors(self) -> list[tuple[tuple[int, ...], Theory]]:
        """The generators (counted from 1) and theory of each factor that the relations show."""
        return direct_factors(self.theory)

    def ball(self, radius: int) -> networkx.MultiDiGraph:
        """The Cayley graph within `radius` of the identity. See `cayley_graph`."""
        return cayley_ball(self, radius)

    def cayley_graph(self) -> networkx.MultiDiGraph:
        """Nodes are shortest words; the edge from w to w g has the name of g as its key."""
        return cayley_ball(self, None)

    @cached_property
    def _search(self) -> ProofSearch:
        if self._laws and not self.theory.given_by:
            has_one = self.theory.kind != "semigroup"
            return IdentitySearch(self.presentation, self._laws, has_one, self._meter)
        return search_for(self.theory, self._meter, self._meter.bytes)

    @contextmanager
    def _question(self) -> Iterator[None]:
        """Running out of budget leaves the block. Ctrl-C drops the search that it cut short."""
        self._meter.restart()
        try:
            with suppress(OutOfBudget, InexactError):
                yield
        except BaseException:
            self.__dict__.pop("_search", None)
            self._seconds_searched = 0.0
            raise

    def _advance(self, work: float) -> bool:
        """Search for about `work`, or until there is news. False once the search is over."""
        search = self._search
        known = (search.order, search.solver)
        while work > 0 and known == (search.order, search.solver):
            if self._seconds_searched >= self.budget.seconds:
                return False
            start = charged_seconds()
            done = search.advance()
            self._seconds_searched += charged_seconds() - start
            if not done:
                return False
            work -= done
        return True

    def _pursue(self, ask: Callable[[], Result | None], most: float = np.inf) -> Result | None:
        """Search until `ask` has an answer, asking less often as the search goes on."""
        spent, start = 0.0, charged_seconds()
        while (answer := ask()) is None and spent < most:
            self._meter.check()
            # Asking about a long word is slow, and must not crowd out the search.
            asking = 1e6 * (charged_seconds() - start)
            work = 1 + spent / 4 + (4 * asking if asking > _SLOW_QUESTION else 0)
            if not self._advance(work):
                return ask()
            spent, start = spent + max(work, 1000), charged_seconds()
        return answer

    def _ask_solver(self, ask: Callable[[Solver], Result | None]) -> Result | None:
        with self._question():
            if solver := self._pursue(lambda: self._search.solver):
                self._meter.restart()
                return ask(solver)
        return None

    def _ask_in_chunks(
        self, words: np.ndarray, ask: Callable[[Solver, np.ndarray], Result | None]
    ) -> list[Result] | None:
        batch = self._batch(words)
        answers = []
        for chunk in np.array_split(
            batch, 1 + (batch.size + 16 * len(batch)) // _LETTERS_IN_A_CHUNK
        ):
            if (answer := self._ask_solver(lambda solver: ask(solver, chunk))) is None:  # noqa: B023
                return None
            answers.append(answer)
        return answers

    def _glance_at_order(self, word: Letters) -> Size | None:
        """0 when there is a solver, but it must try the powers."""
        search = self._search
        if search.solver and (order := search.solver.element_orders(padded([word]))[0]):
            return order
        if (divisor := search.order_divisor(word)) == INFINITE:
            return INFINITE
        if search.solver:
            return 0
        self._meter.check(16 * divisor * len(word))
        return divisor if search.compare(word * divisor, ()) else None

    def _count_powers(self, word: Letters) -> Size:
        """Meanwhile the search goes on, for a quotient in which the order is infinite."""
        assert self._search.solver is not None
        powers = count_powers(self._search.solver, word, self._meter)
        spent, next_look = 0, 5000
        while True:
            try:
                spent += next(powers)
            except StopIteration as end:
                return end.value
            if spent > next_look:
                next_look *= 2
                self._advance(spent)
                if self._search.order_divisor(word) == INFINITE:
                    return INFINITE

    def _letters(self, word: Word) -> Letters:
        return free_reduce(read_word(word, self.theory))

    def _batch(self, words: np.ndarray) -> np.ndarray:
        batch = np.asarray(words)
        if batch.ndim != 2 or (batch.size and batch.dtype.kind not in "iu"):
            raise AlgebraError("a batch of words must be integers of shape [count, length]")
        batch = batch.astype(np.int64, copy=False)
        for extreme in (batch.min(initial=0), batch.max(initial=0)):
            if extreme and extreme not in self.theory.alphabet:
                raise AlgebraError(f"{extreme} is not a letter of {self.theory.name}")
        return batch
