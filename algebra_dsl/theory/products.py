"""Direct and free products of presentations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from algebra_dsl.theory.laws import Equation, Law
from algebra_dsl.theory.names import member_name, unused_name
from algebra_dsl.theory.realisations import Factors
from algebra_dsl.theory.terms import Apply, Generator, Product, Term, subterms
from algebra_dsl.theory.theory import ZERO_BRACKETS, Theory
from algebra_dsl.theory.words import word_term

COMMUTE = "commute"


def count_commutations(factors: Sequence[Theory]) -> int:
    sizes = [len(factor.generators) for factor in factors]
    return (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2


def product_of(name: str, axioms: Theory, factors: Sequence[Theory], direct: bool) -> Theory:
    """The factors' generators and relations in order, and for a direct product, the law `commute`.

    A name that several factors have gets the number of its factor: the generators `a` and `s1`
    of the second become `a2` and `s1_2`, and its law `order` becomes `order_2`.

    In a Lie group, the generators of a factor that is a discrete group count as discrete ones.
    """
    whole, factors = (
        tuple(factors),
        [factor for factor in factors if (factor.kind == "lie") == (axioms.kind == "lie")],
    )
    is_given = len(factors) < len(whole) or any(factor.given_by for factor in whole)
    commuting = direct and axioms.kind != "lie" and count_commutations(factors) > 0
    generators = _kept_apart([f.generators for f in factors], (), lambda n, k: member_name(n, [k]))
    relations = [_relations(factor) for factor in factors]
    law_names = _kept_apart(
        [[law.name for law in laws] for laws in relations],
        [*(law.name for law in axioms.laws), *([COMMUTE] if commuting else [])],
        "{}_{}".format,
    )
    blocks = list(pairwise(accumulate((len(factor.generators) for factor in factors), initial=1)))
    renumbered = [
        law.renumbered(range(first, end))
        for (first, end), laws in zip(blocks, relations, strict=True)
        for law in laws
    ]
    laws = [replace(law, name=name) for law, name in zip(renumbered, law_names, strict=True)]
    if commuting:
        laws.append(Law(COMMUTE, _commutations(blocks)))
    stated = {law.name for law in laws}
    empty = {law: None for factor in factors for law in factor.empty_laws if law not in stated}
    return replace(
        axioms,
        name=name,
        generators=tuple(generators),
        laws=(*axioms.laws, *laws),
        empty_laws=tuple(empty),
        given_by=Factors(whole, direct) if is_given else None,
        presented=all(factor.presented for factor in factors),
        factors=whole if direct else (),
    )


def _relations(factor: Theory) -> list[Law]:
    """The laws without variables, in terms that don't name the factor's own operations."""

    def neutral(term: Term) -> Term:
        names_operations = any(isinstance(part, Apply) for part in subterms(term))
        return word_term(factor.letters(term)) if names_operations else term

    laws = [law for law in factor.equational_laws if not law.variables]
    if factor.kind == "lie":
        return [law for law in laws if law.name != ZERO_BRACKETS]
    return [law.with_terms(neutral) for law in laws]


def _kept_apart(
    groups: Sequence[Sequence[str]], reserved: Iterable[str], numbered: Callable[[str, int], str]
) -> list[str]:
    counts = Counter([*reserved, *(name for group in groups for name in group)])
    taken, names = set(counts), []
    for number, group in enumerate(groups, 1):
        for name in group:
            names.append(name if counts[name] == 1 else unused_name(numbered(name, number), taken))
            taken.add(names[-1])
    return names


def _commutations(blocks: Sequence[tuple[int, int]]) -> tuple[Equation, ...]:
    pairs = (
        (Generator(left), Generator(right))
        for first, end in blocks
        for left in range(first, end)
        for right in range(end, blocks[-1][1])
    )
    return tuple(Equation(Product(pair), Product(pair[::-1])) for pair in pairs)
