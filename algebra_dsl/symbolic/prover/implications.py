"""Decide whether premises imply a conclusion, where each compares two formulas over vectors.

The plain question involves every coordinate, which is slow for long vectors. So weaker ones come
first: each assumes less, and may therefore prove the law but never refute it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, permutations, product
from typing import Any, NamedTuple

from algebra_dsl.symbolic.prover.effort import ProofEffort
from algebra_dsl.symbolic.prover.formulas import MATRIX_FUNCTIONS, Formula, widened
from algebra_dsl.symbolic.prover.smt import Query, telling_coordinates

Infinities = Sequence[Collection[float]]

_MIXING = MATRIX_FUNCTIONS | {"roll", "sum"}
_FINITE = {"argument", "number", "broadcast", "+", "-", "*", "negate", "abs", "min", "max", "^"}
_MOST_NORMS = 6


class FormulaComparison(NamedTuple):
    left: Formula
    sign: str
    right: Formula

    @classmethod
    def of(cls, left: Formula, sign: str, right: Formula) -> FormulaComparison:
        """A lone number is compared with every coordinate."""
        width = max(left.width, right.width)
        return cls(widened(left, width), sign, widened(right, width))

    def holds(self, query: Query, place: int | None = None) -> Any:
        """In one coordinate, or by default as a whole."""
        return query.holds(*self, range(self.left.width) if place is None else [place])


def counter_query(
    conclusion: FormulaComparison,
    premises: Sequence[FormulaComparison],
    infinities: Infinities,
    effort: ProofEffort,
) -> tuple[Query, int] | None:
    """A query that has found a counterexample, and the coordinate; None if the law is proved."""
    statements = (conclusion, *premises)
    for place in telling_coordinates(*_sides(statements)):
        shorter = _weaker(conclusion, premises, place, infinities, effort)
        if any(not query.can_fail(conclusion.holds(query, place)) for query in shorter):
            continue
        query = Query(infinities, effort, ordered=True)
        # Where nothing mixes coordinates, a counterexample in one can be copied to all.
        is_pointwise = not any(side.functions & _MIXING for side in _sides(statements))
        is_alone = is_pointwise and all(each.sign != "!=" for each in premises)
        for premise in premises:
            query.assume(premise.holds(query, 0 if is_alone else None))
        if query.can_fail(conclusion.holds(query, place)):
            return query, place
    return None


def can_be_met(
    premises: Sequence[FormulaComparison], infinities: Infinities, effort: ProofEffort
) -> bool:
    is_pointwise = not any(side.functions & _MIXING for side in _sides(premises))
    # Vectors with equal coordinates are tried first, where one coordinate speaks for all.
    for place in (0, None) if is_pointwise else (None,):
        query = Query(infinities, effort, ordered=True)
        for premise in premises:
            query.assume(premise.holds(query, place))
        if not premises or query.can_hold(True):
            return True
    return False


def may_divide_by_zero(
    premises: Sequence[FormulaComparison], infinities: Infinities, effort: ProofEffort
) -> bool:
    """Such a premise is false in a proof, but a model gets an infinity, and may find it true."""
    dividing = [each for each in premises if any(map(_divides, _sides([each])))]
    for side in _sides(dividing):
        for place in telling_coordinates(side, *_sides(premises)):
            query = Query(infinities, effort, ordered=True)
            for premise in (each for each in premises if each not in dividing):
                query.assume(premise.holds(query))
            if query.can_hold(query.at(side, place).undefined):
                return True
    return False


def _divides(side: Formula) -> bool:
    return any(x.function == "/" or (x.function == "^" and x.value < 0) for x in side.nodes)


def _sides(statements: Sequence[FormulaComparison]) -> list[Formula]:
    return [side for each in statements for side in (each.left, each.right)]


def _weaker(
    conclusion: FormulaComparison,
    premises: Sequence[FormulaComparison],
    place: int,
    infinities: Infinities,
    effort: ProofEffort,
) -> Iterator[Query]:
    nodes = dict.fromkeys(x for side in _sides((conclusion, *premises)) for x in side.nodes)
    if not any(infinities) and (sums := [x for x in nodes if _is_finite_sum(x)]):
        query = Query(infinities, effort, ordered=True)
        _abstract_sums(query, sums, [x for x in nodes if x.function == "sqrt"], premises, effort)
        for premise in premises:
            query.assume(premise.holds(query))
        yield query
    if any(each.left.width > 1 for each in premises):
        query = Query(infinities, effort, ordered=True)
        for premise in premises:
            if premise.sign != "!=" and place < premise.left.width:
                query.assume(premise.holds(query, place))
        yield query


def _is_finite_sum(node: Formula) -> bool:
    """Of a formula that is finite for finite arguments, and the same in every coordinate."""
    return node.function == "sum" and all(
        part.function in _FINITE
        and not isinstance(part.value, float)
        and (part.function != "^" or part.value > 0)
        for part in node.operands[0].nodes
    )


def _abstract_sums(
    query: Query,
    sums: Sequence[Formula],
    roots: Sequence[Formula],
    premises: Sequence[FormulaComparison],
    effort: ProofEffort,
) -> None:
    """Put an unknown in place of each sum, and of each Euclidean norm, with what is known of them.

    What holds between the terms of sums holds between the sums. Norms obey Minkowski's inequality.
    """
    sums, count = sums[:_MOST_NORMS], len(query.infinities)
    pointwise = [
        x
        for x in premises
        if x.sign != "!=" and not (x.left.functions | x.right.functions) & _MIXING
    ]

    def always(left: Formula, sign: str, right: Formula) -> bool:
        if left.width != right.width:
            return False
        inner = Query([()] * count, effort)
        for premise in pointwise:
            inner.assume(premise.holds(inner, 0))
        return not inner.can_fail(inner.holds(left, sign, right, [0]))

    def relate(terms: Sequence[tuple[Formula, Any]]) -> None:
        for term, total in terms:
            zero = Formula("-", term.width, (term, term))
            for small, large, fact in ((zero, term, total >= 0), (term, zero, total <= 0)):
                query.assume(fact if always(small, "<=", large) else True)
        for (x, first), (y, second) in permutations(terms, 2):
            query.assume(first <= second if always(x, "<=", y) else True)
        for (x, first), ((y, second), (z, third)) in product(terms, combinations(terms, 2)):
            if x is not y and x is not z and y.width == z.width:
                both = Formula("+", y.width, (y, z))
                query.assume(first <= second + third if always(x, "<=", both) else True)

    squared = {
        root: Formula("abs", square.width, square.operands[:1])
        for root in roots
        if root.operands[0] in sums and _is_square(square := root.operands[0].operands[0])
    }
    relate([(sizes, query.abstract(root)) for root, sizes in squared.items()])
    normed = {root.operands[0] for root in squared}
    relate([(each.operands[0], query.abstract(each)) for each in sums if each not in normed])


def _is_square(node: Formula) -> bool:
    if node.function == "*":
        return node.operands[0] is node.operands[1]
    return node.function == "^" and node.value == 2
