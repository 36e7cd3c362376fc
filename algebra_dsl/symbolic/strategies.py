"""Which strategies a presentation gets: it is split, recognised, or attacked in every way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from math import lcm, prod

import numpy as np

from algebra_dsl.answers import INFINITE, Answer, Size
from algebra_dsl.budget import Meter, OutOfBudget, Work
from algebra_dsl.concrete.orbits import regular_action
from algebra_dsl.concrete.points import PointMaps
from algebra_dsl.symbolic.cosets.covers import Cover, abelianisation
from algebra_dsl.symbolic.cosets.cyclic import (
    Found,
    enumerate_over_cycle,
    enumerate_over_other_cycles,
)
from algebra_dsl.symbolic.cosets.enumeration import enumerate_cosets
from algebra_dsl.symbolic.cosets.low_index import search_low_index
from algebra_dsl.symbolic.cosets.monoids import enumerate_monoid
from algebra_dsl.symbolic.cosets.towers import SMALLEST_TOWER, climb
from algebra_dsl.symbolic.presentation import Presentation, project, renumbering
from algebra_dsl.symbolic.rewriting.knuth_bendix import RewritingSystem, rewriting_systems
from algebra_dsl.symbolic.rewriting.normal_words import Rewriting, count_avoiding, count_untouched
from algebra_dsl.symbolic.rewriting.tietze import Elimination, Substituted, eliminate
from algebra_dsl.symbolic.search import SLICE, ProofSearch
from algebra_dsl.symbolic.solvers.abelian import Abelian, Cyclic, Free, quotient_action
from algebra_dsl.symbolic.solvers.braids import BraidSolver
from algebra_dsl.symbolic.solvers.coordinates import CosetCoordinates
from algebra_dsl.symbolic.solvers.coxeter import Coxeter, FiniteCoxeter, Triangle
from algebra_dsl.symbolic.solvers.coxeter_diagrams import Diagram, largest_parabolic, read_diagram
from algebra_dsl.symbolic.solvers.factors import Parts, direct_parts, free_parts, is_commutative
from algebra_dsl.symbolic.solvers.products import DirectProduct, FreeProduct
from algebra_dsl.symbolic.solvers.tables import TableSolver
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import invert

_LISTED_ELEMENTS = 5000
"""A rewriting system with no more normal forms is turned into a table."""
_LEAD_STEPS = 400_000
"""Coset enumeration runs alone for so many steps, which are enough for most small groups."""
_LEAD_WORK = 5000
_EARLY_SUBGROUP_WORK = 100_000
_EARLY_DISCOUNT = 6
_KEPT_COVERS = 60
_LARGEST_KERNEL_INDEX = 400


def start_search(
    presentation: Presentation, meter: Meter, most_bytes: float, lead: bool = True
) -> ProofSearch:
    """Without `lead`, coset enumeration starts level with the other strategies."""
    if not presentation.is_free:
        for free, split in ((True, free_parts), (False, direct_parts)):
            if len(parts := split(presentation)) > 1:
                room = most_bytes / len(parts)
                factors = [
                    start_search(each, meter, room, lead) for each in presentation.split(parts)
                ]
                return ProductSearch(parts, factors, free, presentation.is_group)
    return WholeSearch(presentation, meter, most_bytes, lead)


def joint_divisor(divisors: Iterator[Size]) -> Size:
    joint = 1
    for divisor in divisors:
        if divisor == INFINITE:
            return INFINITE
        joint = lcm(joint, divisor)
    return joint


def _favoured_at_first(work: Work[None]) -> Work[None]:
    done = 0
    for step in work:
        done += step
        yield step // _EARLY_DISCOUNT if done < _EARLY_SUBGROUP_WORK else step


class ProductSearch(ProofSearch):
    """A free or direct product, whose factors are searched side by side."""

    def __init__(
        self, parts: Parts, factors: Sequence[ProofSearch], free: bool, is_group: bool
    ) -> None:
        super().__init__()
        self._parts, self._free, self._is_group = parts, free, is_group
        self._names = [renumbering(part) for part in parts]
        self._factors = factors
        self._start(self._search_factors(), lambda: True)

    def order_divisor(self, word: Letters) -> Size:
        pairs = zip(self._factors, self._names, strict=True)
        return joint_divisor(factor.order_divisor(project(word, names)) for factor, names in pairs)

    def _compare_unsolved(self, left: Letters, right: Letters) -> Answer:
        answers = [
            factor.compare(project(left, names), project(right, names))
            for factor, names in zip(self._factors, self._names, strict=True)
            if not names.keys().isdisjoint(left + right)
        ]
        if Answer.NO in answers:
            return Answer.NO
        return Answer.YES if all(answers) and not (self._free and answers[1:]) else Answer.UNKNOWN

    def _search_factors(self) -> Work[None]:
        while self.solver is None:
            work = sum(
                factor.advance() for factor in self._factors if not (factor.solver and factor.order)
            )
            self._combine()
            if not work:
                return
            yield work
        while work := sum(factor.advance() for factor in self._factors):
            yield work

    def _combine(self) -> None:
        orders = [factor.order for factor in self._factors if factor.order is not None]
        finite = [order for order in orders if order != INFINITE]
        kind = "free" if self._free else "direct"
        if INFINITE in orders:
            self._prove_order(INFINITE, f"a {kind} factor is infinite")
        elif self._free and len(finite) - finite.count(1) > 1:
            self._prove_order(INFINITE, "a free product of nontrivial factors")
        elif len(finite) == len(self._factors):
            self._prove_order(prod(finite), f"a {kind} product of {len(finite)} factors")
        solvers = [factor.solver for factor in self._factors if factor.solver is not None]
        if self.order is not None and len(solvers) == len(self._factors):
            # A finite free product has one nontrivial factor, so it is direct as well.
            product = FreeProduct if self._free and self.order == INFINITE else DirectProduct
            self.solver = product(self._parts, solvers, self.order, self._is_group)


class WholeSearch(ProofSearch):
    def __init__(
        self, presentation: Presentation, meter: Meter, most_bytes: float, lead: bool
    ) -> None:
        super().__init__()
        self._lead = lead
        self._presentation, self._meter, self._bytes = presentation, meter, most_bytes
        self._covers: list[Cover] = []
        self._systems: list[RewritingSystem] = []
        self._shorter: tuple[Elimination, ProofSearch] | None = None
        self._start(self._begin())

    def order_divisor(self, word: Letters) -> Size:
        return joint_divisor(cover.order_divisor(word) for cover in self._covers)

    def _compare_unsolved(self, left: Letters, right: Letters) -> Answer:
        quotient = left + invert(right)
        if any(cover.separates(quotient) for cover in self._covers):
            return Answer.NO
        if any(system.joins(left, right) for system in self._systems):
            return Answer.YES
        if self._shorter is None:
            return Answer.UNKNOWN
        elimination, search = self._shorter
        return search.compare(elimination.apply(left), elimination.apply(right))

    def _may_be_finite(self) -> bool:
        return self.solver is None and self.order != INFINITE

    def _may_be_infinite(self) -> bool:
        return self.order in (None, INFINITE)

    def _begin(self) -> Work[None]:
        yield from self._keep((yield from abelianisation(self._presentation, self._meter)))
        yield from self._recognise()
        if self.solver is None:
            self._start_solvers()
        subgroups = self._search_subgroups()
        if self._covers[0].lattice.index != 1:
            # Such a group has subgroups of low index, which often show at once that it is infinite.
            subgroups = _favoured_at_first(subgroups)
        self._start(subgroups, self._may_be_infinite, share=2)

    def _start_solvers(self) -> None:
        presentation, finite, room = self._presentation, self._may_be_finite, self._bytes
        if presentation.is_group:
            likeliest = enumerate_over_cycle(
                presentation, self._meter, 0.4 * room, self._lead * _LEAD_STEPS
            )
            others = enumerate_over_other_cycles(presentation, self._meter, 0.2 * room)
            self._start(self._enumerate_group(likeliest), finite, 6, self._lead * _LEAD_WORK)
            self._start(self._enumerate_group(others), finite, share=2)
            self._start(self._climb(), finite)
            self._start(self._shorten())
        else:
            self._start(self._enumerate_monoid(0.7 * room), finite, share=3)
        self._systems = rewriting_systems(presentation, self._meter)
        for system in self._systems:
            self._start(self._complete(system), share=0.8 if system is self._systems[0] else 0.2)

    def _recognise(self) -> Work[None]:
        presentation, meter, lattice = self._presentation, self._meter, self._covers[0].lattice
        if not presentation.rank:
            self._solve(
                TableSolver(presentation, np.zeros((0, 1), dtype=int), meter), "no generators"
            )
        elif presentation.is_free:
            self._solve(Free(), "no relations")
        elif braids := BraidSolver.recognise(presentation, meter):
            self._solve(braids, "braids")
        elif not presentation.is_group:
            if (yield from count_untouched(presentation)) == INFINITE:
                self._prove_order(INFINITE, "no relation applies to infinitely many words")
        elif presentation.rank == 1 and lattice.index != INFINITE:
            self._solve(Cyclic(lattice.index), "a cyclic group")
        elif is_commutative(presentation):
            self._solve(Abelian(presentation, lattice, meter), "an abelian group")
        elif triangle := Triangle.recognise(presentation, meter):
            self._prove_order(triangle.order, "the classification of triangle groups")
            self.solver = triangle if triangle.order == INFINITE else None
        elif found := read_diagram(presentation):
            yield from self._recognise_coxeter(*found)

    def _recognise_coxeter(self, diagram: Diagram, others: Sequence[Letters]) -> Work[None]:
        coxeter = Coxeter(diagram, self._meter)
        if any(map(coxeter.normal_form, others)):
            return
        self._prove_order(coxeter.order, "the classification of Coxeter groups")
        if coxeter.order == INFINITE:
            self.solver = coxeter
        elif subgroup := largest_parabolic(diagram):
            yield SLICE  # Ends the slice, for a question that needs the order alone.
            words = [(node,) for node in subgroup]
            action = yield from enumerate_cosets(self._presentation, words, self._bytes / 2, 0)
            if action is not None:
                self.solver = FiniteCoxeter(coxeter, action, coxeter.order, self._meter)

    def _enumerate_group(self, enumeration: Work[Found]) -> Work[None]:
        if (found := (yield from enumeration)) is None:
            return
        if found[1].modulus == 0:
            self._prove_order(INFINITE, "a cyclic subgroup of finite index is infinite")
            return
        solver = CosetCoordinates(self._presentation, *found, self._meter)
        self._prove_order(solver.order, "coset enumeration")
        if solver.order >= SMALLEST_TOWER:
            # A tower numbers the elements in another way, so a close race must not decide.
            yield SLICE
            with suppress(OutOfBudget):
                yield from self._climb()
        self.solver = self.solver or solver

    def _enumerate_monoid(self, room: float) -> Work[None]:
        if (regular := (yield from enumerate_monoid(self._presentation, room))) is not None:
            self._solve(TableSolver(self._presentation, regular, self._meter), "coset enumeration")

    def _complete(self, system: RewritingSystem) -> Work[None]:
        if (yield from system.complete(0.3 * self._bytes / len(self._systems))):
            order = yield from count_avoiding(system.rules, len(system.letters))
            self._prove_order(order, "counting the normal forms of a complete rewriting system")
            solver = Rewriting(system, order, self._meter)
            listed = order != INFINITE and order <= _LISTED_ELEMENTS
            self.solver = (yield from solver.tabulate()) if listed else solver

    def _climb(self) -> Work[None]:
        if tower := (yield from climb(self._presentation, self._meter)):
            self._solve(tower, "a tower of subgroups, whose indices a permutation image attains")

    def _shorten(self) -> Work[None]:
        if elimination := (yield from eliminate(self._presentation)):
            search = start_search(
                elimination.presentation, self._meter, 0.1 * self._bytes, lead=False
            )
            self._shorter = elimination, search
            while search.solver is None and (work := search.advance()):
                if search.order is not None:
                    self._prove_order(search.order, search.reason)
                yield work
            if search.solver is not None:
                self._solve(Substituted(search.solver, elimination), search.reason)

    def _search_subgroups(self) -> Work[None]:
        """The commutator subgroup; then subgroups of ever larger index, and their cores."""
        lattice = self._covers[0].lattice
        if lattice.index != INFINITE and 1 < lattice.index <= _LARGEST_KERNEL_INDEX:
            yield from self._examine(quotient_action(lattice, self._meter))
        searched = 1
        for step in count(1):
            found: list[PointMaps] = []
            bound = searched + 1 + step // 3
            for work in search_low_index(self._presentation, bound, found.append):
                yield work
                while found:
                    if (action := found.pop()).shape[1] > searched:
                        yield from self._examine(action)
            searched = bound

    def _examine(self, action: PointMaps) -> Work[None]:
        kernel = regular_action(action, _LARGEST_KERNEL_INDEX)
        yield _LARGEST_KERNEL_INDEX * action.size // 8
        for points in (
            [action] if kernel is None or kernel.size == action.size else [action, kernel]
        ):
            cover = Cover(self._presentation, points, self._meter)
            yield 200 + 2 * points.size
            yield from cover.relate()
            yield from self._keep(cover)

    def _keep(self, cover: Cover) -> Work[None]:
        infinite = cover.lattice.index == INFINITE
        if infinite and self.order is None:
            yield from cover.prove_infinite()
            subgroup = f" of a subgroup of index {cover.degree}" * (cover.degree > 1)
            group = "" if self._presentation.is_group else ", in its universal group,"
            self._prove_order(INFINITE, f"the abelianisation{subgroup}{group} has a factor Z")
        if len(self._covers) < _KEPT_COVERS * (1 + infinite):
            self._covers.append(cover)
