"""`sort Code of Monoid`: a copy of a theory of one sort, which lives on the new sort."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from algebra_dsl.syntax.parse.nodes import SortNode
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import REAL, Apply, Generator, Operation, Parameter, Sort, Term, Theory
from algebra_dsl.theory.rewriting import unfold
from algebra_dsl.theory.terms import measure, transformed


def copies_on_sorts(
    parts: Sequence[tuple[SortNode, Theory]], others: Sequence[Theory], scope: Scope
) -> list[Theory]:
    """A name that several have, or that `others` have, gets that of its sort: `product_Code`."""
    operations: Counter[str] = Counter()
    laws: Counter[str] = Counter()
    for theory in (*(theory for _, theory in parts), *others):
        operations.update([*(each.name for each in theory.operations), *theory.generators])
        laws.update(law.name for law in theory.laws)
    return [_copy(node, theory, operations, laws, scope) for node, theory in parts]


def _copy(
    node: SortNode, theory: Theory, used: Mapping[str, int], laws: Mapping[str, int], scope: Scope
) -> Theory:
    old, *others = theory.sorts
    if theory.kind in ("lie", "ring") or old.extents or others not in ([], [REAL]) or node.extents:
        hint = "Use a group, a monoid or a theory with one sort, and no extents."
        raise scope.error(f"{theory.name} cannot be put on a sort", node.theory or node.name, hint)
    if not theory.presented:
        message = f"the laws of {theory.name} are not known to define it"
        raise scope.error(message, node.theory or node.name)
    scope.spend(20 * sum(measure(*law.terms())[0] for law in theory.laws), node.name)
    new = Sort(node.name.text)

    def renamed(name: str, counts: Mapping[str, int] = used) -> str:
        return name if counts[name] == 1 else f"{name}_{new}"

    def placed(parameters: Sequence[Parameter]) -> tuple[Parameter, ...]:
        return tuple(replace(each, sort=new) if each.sort == old else each for each in parameters)

    def moved(term: Term) -> Term:
        if isinstance(term, Generator):
            return Apply(renamed(theory.generators[term.index - 1]))
        return replace(term, operation=renamed(term.operation)) if isinstance(term, Apply) else term

    operations = [
        replace(
            each,
            name=renamed(each.name),
            parameters=placed(each.parameters),
            result=new if each.result == old else each.result,
        )
        for each in theory.operations
    ]
    operations += [Operation(renamed(name), (), new) for name in theory.generators]
    copied = (
        replace(law, name=renamed(law.name, laws), variables=placed(law.variables)).with_terms(
            lambda term: transformed(unfold(term, theory), moved)
        )
        for law in theory.laws
    )
    return Theory(theory.name, tuple(operations), tuple(copied), sorts=(new, *others))
