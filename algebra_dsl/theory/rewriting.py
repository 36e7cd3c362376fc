"""Rewrite a term by a theory's laws, so that its value stays the same in every model of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from random import Random

from algebra_dsl.theory.laws import Law
from algebra_dsl.theory.random_terms import SortedTerm, constants_of, fitting_sizes, sized
from algebra_dsl.theory.signature import Sort
from algebra_dsl.theory.terms import (
    Apply,
    Calculation,
    Numeral,
    Power,
    Product,
    Term,
    Variable,
    children,
    substitute,
    subterms,
    variables_of,
    with_children,
)
from algebra_dsl.theory.theory import Theory

MAX_RULE_NODES = 200
"""Longer sides, such as x^1000, are left out: no random term matches one."""

Path = tuple[int, ...]


@dataclass(frozen=True)
class _Rule:
    law: Law
    pattern: Term
    replacement: Term


class Rewriter:
    """Applies the laws in both directions, at any subterm."""

    def __init__(self, theory: Theory) -> None:
        self.theory = theory
        # Random terms have no arithmetic, and need not meet a premise.
        plain = (law for law in theory.equational_laws if not has_arithmetic(law))
        self._rules = [rule for law in plain for rule in _rules_of(law, theory)]

    def rewrite(self, start: SortedTerm, steps: int, random: Random) -> SortedTerm:
        """`start` after `steps` random rewrites, or fewer if no law changes it any more."""
        current = replace(start, term=unfold(start.term, self.theory))
        for _ in range(steps):
            changed = next(self._rewrites(current, random), None)
            if changed is None:
                break
            current = replace(current, term=changed)
        return current

    def _rewrites(self, start: SortedTerm, random: Random) -> Iterator[Term]:
        # The rule is drawn before the place: otherwise those like a -> a & (a | b), which
        # match everywhere, would crowd out the rest.
        places = list(_places(start.term))
        for rule in random.sample(self._rules, len(self._rules)):
            for path, part in random.sample(places, len(places)):
                matched: dict[str, Term] = {}
                if not _match(rule.pattern, part, matched):
                    continue
                if not self._complete(rule, matched, start, random):
                    continue
                result = substitute(rule.replacement, matched)
                sort = sort_of(result, self.theory, start.variables)
                if result != part and sort == sort_of(part, self.theory, start.variables):
                    yield _replace_at(start.term, path, result)

    def _complete(
        self, rule: _Rule, matched: dict[str, Term], start: SortedTerm, random: Random
    ) -> bool:
        """Give leaves to the variables that only the replacement has, and check every sort."""
        declared = {variable.name: variable.sort for variable in rule.law.variables}
        for name in variables_of(rule.replacement):
            if name not in matched:
                leaves = constants_of(self.theory, declared[name]) + [
                    Variable(leaf)
                    for leaf, sort in start.variables.items()
                    if sort.name == declared[name].name
                ]
                if not leaves:
                    return False
                matched[name] = random.choice(leaves)
        sorts = [sort_of(term, self.theory, start.variables) for term in matched.values()]
        return _sizes([declared[name] for name in matched], sorts) is not None


def unfold(term: Term, theory: Theory) -> Term:
    """`term` with products and powers spelled in the theory's own operations.

    A power is spelled by squaring and shares its halves, so x^1000000 stays small in memory.
    """
    roles = theory.word_operations
    parts = [unfold(part, theory) for part in children(term)]
    if roles is None or not isinstance(term, Product | Power):
        return with_children(term, parts)

    def times(left: Term, right: Term) -> Term:
        return Apply(roles.product, (left, right))

    if isinstance(term, Power):
        square = parts[0] if term.exponent >= 0 else Apply(str(roles.inverse), (parts[0],))
        parts = []
        for bit in reversed(f"{abs(term.exponent):b}"):
            parts = [square] * int(bit) + parts
            square = times(square, square)
    # Pairs first, so that a long word makes a shallow tree.
    while len(parts) > 3:
        parts = [reduce(times, parts[place : place + 2]) for place in range(0, len(parts), 2)]
    return reduce(times, parts) if parts else Apply(str(roles.identity))


def has_arithmetic(law: Law) -> bool:
    return any(isinstance(x, Numeral | Calculation) for x in law.subterms())


def sort_of(term: Term, theory: Theory, variables: Mapping[str, Sort]) -> Sort | None:
    """The sort of `term`, or None if some operation does not fit its arguments."""
    if isinstance(term, Variable):
        return variables[term.name]
    if not isinstance(term, Apply):
        return theory.sorts[0]
    operation = theory.operation(term.operation)
    sorts = [sort_of(part, theory, variables) for part in term.arguments]
    sizes = _sizes([parameter.sort for parameter in operation.parameters], sorts)
    named = {name for extent in operation.result.extents for name, _ in extent.multiples}
    return None if sizes is None or named - sizes.keys() else sized(operation.result, sizes)


def _sizes(patterns: list[Sort], sorts: list[Sort | None]) -> dict[str, int] | None:
    known = [sort for sort in sorts if sort is not None]
    return next(fitting_sizes(patterns, known), None) if len(known) == len(sorts) else None


def _rules_of(law: Law, theory: Theory) -> Iterator[_Rule]:
    for equation in law.equations:
        lhs, rhs = unfold(equation.lhs, theory), unfold(equation.rhs, theory)
        if not any(next(islice(subterms(side), MAX_RULE_NODES, None), None) for side in (lhs, rhs)):
            yield _Rule(law, lhs, rhs)
            yield _Rule(law, rhs, lhs)


def _match(pattern: Term, term: Term, matched: dict[str, Term]) -> bool:
    if isinstance(pattern, Variable):
        return matched.setdefault(pattern.name, term) == term
    wanted, parts = children(pattern), children(term)
    return (
        len(wanted) == len(parts)
        and with_children(pattern, parts) == term
        and all(_match(*pair, matched) for pair in zip(wanted, parts, strict=True))
    )


def _places(term: Term, path: Path = ()) -> Iterator[tuple[Path, Term]]:
    yield path, term
    for place, part in enumerate(children(term)):
        yield from _places(part, (*path, place))


def _replace_at(term: Term, path: Path, replacement: Term) -> Term:
    if not path:
        return replacement
    parts = list(children(term))
    parts[path[0]] = _replace_at(parts[path[0]], path[1:], replacement)
    return with_children(term, parts)
