"""Prove or refute a law where each operation is a formula over vectors.

A proof covers every vector of the real dimension, with the infinities that the operations can
make. Both sides must be defined everywhere, so a division that can meet 0 refutes a law.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from algebra_dsl.answers import Answer
from algebra_dsl.budget import Budget, OutOfBudget
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.symbolic.prover.counterexamples import Refutation, compare, search
from algebra_dsl.symbolic.prover.effort import ProofEffort
from algebra_dsl.symbolic.prover.formulas import Formula, number
from algebra_dsl.symbolic.prover.implications import (
    FormulaComparison,
    can_be_met,
    counter_query,
    may_divide_by_zero,
)
from algebra_dsl.symbolic.prover.smt import (
    MAX_DEGREE,
    UNINTERPRETED,
    Query,
    is_tractable,
    telling_coordinates,
)
from algebra_dsl.theory import (
    AnyLaw,
    Apply,
    Calculation,
    Combination,
    Generator,
    Law,
    Numeral,
    Term,
    Theory,
    Variable,
)
from algebra_dsl.theory.rewriting import unfold
from algebra_dsl.theory.terms import children

PROOF_BUDGET = Budget(seconds=5)

Infinities = frozenset[float]


@dataclass(frozen=True)
class Proof:
    """What is known of a law, and why. A `no` comes with a counterexample."""

    answer: Answer
    reason: str
    counterexample: Refutation | None = None


_CALLS_PYTHON = Proof(Answer.UNKNOWN, "it uses a Python function, of which nothing can be proved")
_TOO_HIGH = Proof(Answer.UNKNOWN, f"its degree is past {MAX_DEGREE}, too high for a proof")
_NEEDS_IDENTITIES = Proof(Answer.UNKNOWN, "a proof would need identities of exp, log or tanh")


@dataclass(frozen=True)
class _Unknown:
    """A variable of a law, or a generator, whose value is learned and so may be any vector."""

    name: str
    width: int
    infinities: Infinities


@dataclass(frozen=True)
class FormulaAlgebra:
    """A formula for each operation of `theory`, and a width for each sort."""

    theory: Theory
    widths: Mapping[str, int]
    formulas: Mapping[str, Formula]

    @cached_property
    def infinities(self) -> dict[str, Infinities]:
        """For each sort, the infinite values that terms can take, as -inf does in max-plus."""
        found: dict[str, Infinities] = dict.fromkeys(self.widths, frozenset())
        while True:
            before = dict(found)
            for operation in self.theory.operations:
                given = tuple(found[parameter.sort.name] for parameter in operation.parameters)
                found[operation.result.name] |= _reached(self.formulas[operation.name], given)
            if found == before:
                return found

    def prove(self, law: AnyLaw, budget: Budget = PROOF_BUDGET) -> Proof:
        proofs = []
        for proof in self._proofs(law, ProofEffort(budget)):
            proofs.append(proof)
            if proofs[-1].answer is Answer.NO:
                return proofs[-1]
        return next((proof for proof in proofs if not proof.answer), proofs[0])

    def _proofs(self, law: AnyLaw, effort: ProofEffort) -> Iterator[Proof]:
        by_term = self._unknowns(law)
        unknowns = list(by_term.values())
        if isinstance(law, Law):
            for equation in law.equations:
                lhs, rhs = self._formulas([equation.lhs, equation.rhs], by_term)
                yield _prove_equal(lhs, rhs, unknowns, effort)
            return
        for clause in law.clauses:
            terms = [side for each in clause.comparisons for side in (each.left, each.right)]
            sides = iter(self._formulas(terms, by_term))
            stated = [
                FormulaComparison.of(next(sides), x.sign, next(sides)) for x in clause.comparisons
            ]
            count = len(clause.conclusions)
            for conclusion in stated[:count]:
                yield _prove_implied(conclusion, stated[count:], unknowns, effort)

    def _unknowns(self, law: AnyLaw) -> dict[Term, _Unknown]:
        unknowns: dict[Term, _Unknown] = {}
        for variable in law.variables:
            sort = variable.sort.name
            unknowns[Variable(variable.name)] = _Unknown(
                variable.name, self.widths[sort], self.infinities[sort]
            )
        width = self.widths[self.theory.sorts[0].name]
        for part in law.subterms():
            if isinstance(part, Generator):
                name = self.theory.generators[part.index - 1]
                unknowns[part] = _Unknown(name, width, frozenset())
        return unknowns

    def _formulas(self, terms: Sequence[Term], unknowns: Mapping[Term, _Unknown]) -> list[Formula]:
        arguments = {
            term: Formula("argument", unknown.width, value=place)
            for place, (term, unknown) in enumerate(unknowns.items())
        }
        # By identity, because an unfolded power shares its halves, and hashing would walk both.
        built: dict[int, Formula] = {}

        def build(term: Term) -> Formula:
            if id(term) not in built:
                parts = [build(part) for part in children(term)]
                if isinstance(term, Apply):
                    built[id(term)] = self.formulas[term.operation].on(parts)
                elif isinstance(term, Combination):
                    built[id(term)] = self._combine([scale for scale, _ in term.summands], parts)
                elif isinstance(term, Numeral):
                    built[id(term)] = number(term.value)
                elif isinstance(term, Calculation) and term.function == "^":
                    built[id(term)] = Formula("^", 1, (parts[0],), int(parts[1].value))
                elif isinstance(term, Calculation):
                    built[id(term)] = Formula(term.function, 1, tuple(parts))
                else:
                    built[id(term)] = arguments[term]
            return built[id(term)]

        unfolded = [unfold(term, self.theory) for term in terms]
        return [build(side) for side in unfolded]

    def _combine(self, scales: list[Any], parts: list[Formula]) -> Formula:
        width = self.widths[self.theory.sorts[0].name]
        total = number(Fraction(0), width)
        for scale, part in zip(scales, parts, strict=True):
            if not isinstance(scale, Fraction):
                raise AlgebraError("the prover takes only fractions as coefficients")
            total = Formula("+", width, (total, Formula("*", width, (number(scale, width), part))))
        return total


def _prove_equal(
    lhs: Formula, rhs: Formula, unknowns: list[_Unknown], effort: ProofEffort
) -> Proof:
    functions = lhs.functions | rhs.functions
    if "call" in functions:
        return _CALLS_PYTHON
    try:
        found = search(lhs, rhs, {unknown.name: unknown.width for unknown in unknowns})
        if found is not None:
            return _refuted(found)
        if "@" in functions and not any(unknown.infinities for unknown in unknowns):
            from algebra_dsl.symbolic.prover.ring import equal_in_every_ring

            if equal_in_every_ring(lhs, rhs, effort):
                return Proof(Answer.YES, "both sides expand to the same matrix polynomial (sympy)")
        if not (is_tractable(lhs) and is_tractable(rhs)):
            return _TOO_HIGH
        return _ask_solver(lhs, rhs, unknowns, effort)
    except (OutOfBudget, RecursionError, OverflowError):
        return _out_of_budget(effort)


def _prove_implied(
    conclusion: FormulaComparison,
    premises: list[FormulaComparison],
    unknowns: list[_Unknown],
    effort: ProofEffort,
) -> Proof:
    formulas = [side for each in (conclusion, *premises) for side in (each.left, each.right)]
    functions = set().union(*(each.functions for each in formulas))
    if "call" in functions:
        return _CALLS_PYTHON
    if not all(map(is_tractable, formulas)):
        return _TOO_HIGH
    infinities = [unknown.infinities for unknown in unknowns]
    try:
        if not premises:  # u <= v says that max(u, v) = v.
            left, right = conclusion.left, conclusion.right
            larger = Formula("max", left.width, (left, right)) if conclusion.sign == "<=" else left
            if found := search(larger, right, {each.name: each.width for each in unknowns}):
                return _refuted(found)
        if (counter := counter_query(conclusion, premises, infinities, effort)) is None:
            if not can_be_met(premises, infinities, effort):
                return Proof(Answer.UNKNOWN, "its premise never holds, so it says nothing")
            if may_divide_by_zero(premises, infinities, effort):
                return Proof(Answer.UNKNOWN, "a division in its premise can meet 0")
            return _proved(unknowns)
        if functions & UNINTERPRETED:
            return _NEEDS_IDENTITIES
        query, place = counter
        sides = [query.found(query.at(side, place)) for side in formulas[:2]]
        values = {x: tuple(each.tolist()) for x, each in _found_vectors(query, unknowns).items()}
        return _refuted(Refutation(values, place, *sides))
    except (OutOfBudget, RecursionError, OverflowError):
        return _out_of_budget(effort)


def _out_of_budget(effort: ProofEffort) -> Proof:
    limit = f"about {effort.budget.seconds:g} s of work"
    return Proof(Answer.UNKNOWN, f"it was neither proved nor refuted in {limit}")


def _ask_solver(lhs: Formula, rhs: Formula, unknowns: list[_Unknown], effort: ProofEffort) -> Proof:
    for place in telling_coordinates(lhs, rhs):
        query = Query([unknown.infinities for unknown in unknowns], effort)
        left, right = query.at(lhs, place), query.at(rhs, place)
        if not query.can_hold(left.differs(right)):
            continue
        vectors = _found_vectors(query, unknowns)
        if not (lhs.functions | rhs.functions) & UNINTERPRETED:
            values = {name: tuple(vector.tolist()) for name, vector in vectors.items()}
            return _refuted(Refutation(values, place, query.found(left), query.found(right)))
        confirmed = compare(lhs, rhs, vectors, finite_only=False)
        if confirmed is not None and max(map(_largest_finite, vectors.values()), default=0) < 10:
            return _refuted(confirmed)
        return _NEEDS_IDENTITIES
    return _proved(unknowns)


def _proved(unknowns: list[_Unknown]) -> Proof:
    infinities = sorted(set().union(*(unknown.infinities for unknown in unknowns)))
    extra = f", and for {listing(map(str, infinities))}" if infinities else ""
    return Proof(Answer.YES, f"proved for all real vectors{extra} (z3)")


def _found_vectors(query: Query, unknowns: list[_Unknown]) -> dict[str, np.ndarray]:
    """Where a single coordinate of each matters, all are given its value: that reads better."""
    found = query.found_arguments()
    uniform = all(place == 0 for _, place in found)
    vectors = [np.zeros(unknown.width) for unknown in unknowns]
    for (argument, place), value in found.items():
        vectors[argument][slice(None) if uniform else place] = value
    return {unknown.name: vector for unknown, vector in zip(unknowns, vectors, strict=True)}


def _largest_finite(vector: np.ndarray) -> float:
    """Past about 10, exp overflows and tanh rounds to 1, so floats cannot confirm a gap."""
    return float(np.abs(vector[np.isfinite(vector)]).max(initial=0))


def _refuted(counterexample: Refutation) -> Proof:
    return Proof(Answer.NO, f"refuted: {counterexample}", counterexample)


@lru_cache(maxsize=1024)
def _reached(formula: Formula, given: tuple[Infinities, ...]) -> Infinities:
    """The infinities that `formula` can make of arguments that may hold those `given`."""
    makes_one = any(node.function == "log" or node.value == math.inf for node in formula.nodes)
    if "call" in formula.functions or not (makes_one or any(given)):
        return frozenset()
    effort, both = ProofEffort(PROOF_BUDGET), (-math.inf, math.inf)
    if not is_tractable(formula):
        return frozenset(both)
    try:
        query = Query(given, effort)
        numbers = [query.at(formula, place) for place in telling_coordinates(formula)]
        return frozenset(
            infinity
            for infinity in both
            if any(query.can_hold(x.reaches(infinity)) for x in numbers)
        )
    except (OutOfBudget, RecursionError):
        # A larger carrier can lose a proof, but never grants a false one.
        return frozenset(both)
