"""The engine's search for a group that is given by what it does. Its relations play no part."""

from __future__ import annotations

from itertools import accumulate, pairwise

from algebra_dsl.answers import Answer, Size
from algebra_dsl.budget import Meter, OutOfBudget, Work
from algebra_dsl.concrete.groups import MatrixGroup, PermutationGroup, concrete_group
from algebra_dsl.concrete.orbits import as_permutations, infinite_word
from algebra_dsl.limits import MAX_ORBIT
from algebra_dsl.symbolic.cosets.covers import abelianisation
from algebra_dsl.symbolic.matrices.solver import MatrixSolver
from algebra_dsl.symbolic.permutations import structure
from algebra_dsl.symbolic.permutations.given import GivenPermutations
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.search import ProofSearch
from algebra_dsl.symbolic.strategies import ProductSearch, start_search
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.printing import format_word
from algebra_dsl.theory.realisations import Factors, Realisation

_BYTES_FOR_A_VECTOR = 400
_ORBIT_WORK = 4_000_000


def search_for(theory: Theory, meter: Meter, most_bytes: float) -> ProofSearch:
    given = theory.given_by
    if given is None:
        return start_search(Presentation.of(theory), meter, most_bytes)
    if not isinstance(given, Factors):
        return ConcreteSearch(theory, given, meter, most_bytes)
    factors = [search_for(each, meter, most_bytes / len(given.theories)) for each in given.theories]
    return ProductSearch(factor_parts(given), factors, free=not given.direct, is_group=True)


def factor_parts(given: Factors) -> list[tuple[int, ...]]:
    """The generators of each factor."""
    ends = accumulate((len(factor.generators) for factor in given.theories), initial=1)
    return [tuple(range(first, end)) for first, end in pairwise(ends)]


def concrete_abelian_invariants(theory: Theory, meter: Meter) -> list[int]:
    """Also where the relations are not known to define the group. May raise OutOfBudget."""
    if isinstance(theory.given_by, Factors):
        factors = theory.given_by.theories
        return sorted(
            each for factor in factors for each in concrete_abelian_invariants(factor, meter)
        )
    if theory.presented:
        return meter.finish(abelianisation(Presentation.of(theory), meter)).lattice.invariants()
    search = search_for(theory, meter, meter.bytes)
    while search.order is None and search.advance():
        meter.check()
    if not isinstance(search.solver, GivenPermutations) or not isinstance(search.order, int):
        raise OutOfBudget
    return meter.finish(structure.abelian_invariants(search.solver.chain.group, search.order))


class ConcreteSearch(ProofSearch):
    def __init__(self, theory: Theory, given: Realisation, meter: Meter, most_bytes: float) -> None:
        super().__init__()
        self._theory, self._meter, self._bytes = theory, meter, most_bytes
        group = concrete_group(given)
        self._words: GivenPermutations | MatrixSolver
        if isinstance(group, PermutationGroup):
            self._words = self.solver = GivenPermutations(group, meter)
            self._start(self._count(self._words), self._is_open)
        elif isinstance(group, MatrixGroup):
            self._words = MatrixSolver(group, meter)
            self._start(self._leave_the_finite(group), lambda: self._is_open() and not self._acts)
            self._start(self._act_on_vectors(group), self._is_open, share=4)

    def order_divisor(self, word: Letters) -> Size:
        return 1

    def _compare_unsolved(self, left: Letters, right: Letters) -> Answer:
        return Answer.of(self._words.equal(left, right))

    def _is_open(self) -> bool:
        return self.order is None

    @property
    def _acts(self) -> bool:
        return isinstance(self.solver, GivenPermutations)

    def _count(self, solver: GivenPermutations) -> Work[None]:
        self._meter.check(solver.chain.needed_bytes)
        solver.order, reason = yield from structure.proved_order(solver.chain)
        self._prove_order(solver.order, reason)

    def _leave_the_finite(self, group: MatrixGroup) -> Work[None]:
        most = self._bytes / (_BYTES_FOR_A_VECTOR * group.letters[0].size)
        if word := (yield from infinite_word(group, most)):
            self._solve(self._words, f"`{format_word(word, self._theory)}` has infinite order")

    def _act_on_vectors(self, group: MatrixGroup) -> Work[None]:
        """If that takes long, the matrices decide words, and only the order is still sought."""
        size = group.letters.shape[1]
        work = as_permutations(
            group, min(MAX_ORBIT, self._bytes / (_BYTES_FOR_A_VECTOR + 50 * size))
        )
        spent = 0
        while True:
            try:
                yield (step := next(work))
            except StopIteration as end:
                action = end.value
                break
            if (spent := spent + step) > _ORBIT_WORK:
                self.solver = self._words
        solver = action and GivenPermutations(action, self._meter)
        self.solver = self.solver or solver or self._words
        if solver:
            yield from self._count(solver)
