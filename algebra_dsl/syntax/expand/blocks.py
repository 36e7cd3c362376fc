"""Build the theory that a block describes on top of the theories that it extends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from algebra_dsl.errors import pointing_at
from algebra_dsl.limits import MAX_EXPANDED_LETTERS, MAX_GENERATORS, MAX_RELATIONS
from algebra_dsl.syntax.expand.laws import read_law, turns_of
from algebra_dsl.syntax.expand.signatures import (
    check_distinct,
    declare_sorts,
    is_setting,
    read_generators,
    read_operations,
    symbol_use,
)
from algebra_dsl.syntax.expand.sorts import default_sort
from algebra_dsl.syntax.expand.term_builder import Vocabulary
from algebra_dsl.syntax.parse.nodes import BlockNode, GeneratorsLine, LawLine, Node
from algebra_dsl.syntax.parse.spelling import default_names
from algebra_dsl.syntax.recovery import recoverable
from algebra_dsl.syntax.values.scope import Allowance, Scope
from algebra_dsl.theory import ELEMENT, REAL, AnyLaw, Law, Operation, Sort, Theory
from algebra_dsl.theory.brackets import completed_lie_algebra
from algebra_dsl.theory.polynomials import difference, polynomial
from algebra_dsl.theory.rewriting import unfold
from algebra_dsl.theory.terms import measure
from algebra_dsl.theory.theory import ZERO_BRACKETS
from algebra_dsl.theory.words import WordOperations

Named = TypeVar("Named", bound=Sort | Operation | AnyLaw)

FORMS = ("permutations", "matrices")


def presentation_block(presentation: Node) -> BlockNode:
    """`<a, b | u, v>` is the block with these generators and the laws r1 and r2."""
    generators, chains = (part.parts for part in presentation.parts)
    laws = (
        LawLine(Node("name", chain.start, chain.end, f"r{place}"), (), (chain,))
        for place, chain in enumerate(chains, 1)
    )
    return BlockNode(generators=(GeneratorsLine(generators),), laws=tuple(laws))


def values_block(call: Node, scope: Scope) -> BlockNode:
    """`permutations(a=..., b=...)` is the block with the line `generators a = ..., b = ...`."""
    form = call.text if call.text in FORMS else None
    parts = [value for part in call.parts for value in _unlisted(part, form)]
    unnamed = [part for part in parts if part.kind != "keyword"]
    if unnamed and len(unnamed) + sum(map(is_setting, parts)) < len(parts):
        hint = "Name every generator, as in `a=...`, or none."
        raise scope.error("this value has no name", unnamed[0], hint)
    names = iter(default_names(len(unnamed)))

    def named(value: Node) -> Node:
        name = Node("name", value.start, value.end, next(names))
        return Node("keyword", value.start, value.end, "", (name, value))

    entries = tuple(part if part.kind == "keyword" else named(part) for part in parts)
    return BlockNode(generators=(GeneratorsLine(entries, form=form),))


def _unlisted(value: Node, form: str | None) -> Sequence[Node]:
    """The generators of `Group([a, b])`, which are nested deeper than one generator is."""
    depth, inner = 0, value
    while inner.kind == "brackets" and inner.parts:
        depth, inner = depth + 1, inner.parts[0]
    is_cycle = inner.kind in ("cycles", "tuple")
    return (
        value.parts if depth > (0 if is_cycle else 1 if form == "permutations" else 2) else [value]
    )


def build_theory(
    name: str, block: BlockNode, bases: Sequence[Theory], at: Node, scope: Scope
) -> Theory:
    theory = _with_signature(_merged(name, bases, at, scope), block, at, scope)
    inherited = next((base.word_operations for base in bases if base.word_operations), None)
    if inherited and theory.word_operations is None:
        bases = [_spelled_out(base, at, scope) for base in bases]
        theory = _with_signature(_merged(name, bases, at, scope), block, at, scope)
    theory = _with_laws(theory, block.laws, inherited, scope)
    for base in bases:
        if (base.generators, base.laws) == (theory.generators, theory.laws):
            theory = replace(theory, factors=base.factors)
    if block.has_values or block.actions or any(base.given_by or base.acts_by for base in bases):
        from algebra_dsl.syntax.expand.given_groups import with_realisation  # It waits for NumPy.

        check_size(theory, at, replace(scope, allowance=Allowance()))
        theory = with_realisation(theory, block, bases, at, scope)
    if theory.kind == "lie":
        return checked_lie_algebra(theory, at, scope)
    for law in theory.equational_laws if theory.kind == "ring" else ():
        with pointing_at(law.span or at.span(scope.source)):  # Its sums may be too long.
            for each in () if law.variables else law.equations:
                polynomial(difference(each.lhs, each.rhs), lambda steps: scope.spend(steps, at))
    return theory


def checked_lie_algebra(theory: Theory, at: Node, scope: Scope) -> Theory:
    size = len(theory.generators)
    check_relation_count(size * (size - 1) // 2, at, scope)
    return completed_lie_algebra(theory, lambda steps: scope.spend(steps, at))


def check_relation_count(count: int, at: Node, scope: Scope) -> None:
    if count > MAX_RELATIONS:
        raise scope.error(f"this has {count:,} relations; the limit is {MAX_RELATIONS:,}", at)


def check_size(theory: Theory, at: Node, scope: Scope) -> None:
    if len(theory.generators) > MAX_GENERATORS:
        raise scope.error(f"there are more generators than the limit of {MAX_GENERATORS:,}", at)
    check_relation_count(sum(law.size for law in theory.laws), at, scope)
    total = 0
    for law in theory.laws:
        letters, nodes = measure(*law.terms())
        scope.spend(nodes * 16 if law.variables else nodes // 4, at)
        total += letters
    if total > MAX_EXPANDED_LETTERS:
        raise scope.error(
            f"multiplied out, the relations have {total:,} letters; "
            f"the limit is {MAX_EXPANDED_LETTERS:,}",
            at,
        )


def _merged(name: str, bases: Sequence[Theory], at: Node, scope: Scope) -> Theory:
    """What several bases share by name is inherited once."""
    if len({base.kind == "lie" for base in bases}) > 1:
        raise scope.error("only a `lie` block can extend a Lie algebra, and nothing else", at)
    if len({base.kind == "ring" for base in bases}) > 1:
        raise scope.error("only a `ring` block can extend a ring", at)
    for base in bases:
        relations = sum(law.size for law in base.laws) if len(bases) > 1 else 0
        scope.spend(len(base.generators) + len(base.laws) + 20 * relations, at)
    generators = tuple(dict.fromkeys(name for base in bases for name in base.generators))
    places = {name: place for place, name in enumerate(generators, 1)}
    laws = [law for base in bases for law in _inherited_laws(base, places)]
    operations = _once([op for base in bases for op in base.operations], "operation", at, scope)
    symbols = [symbol_use(operation) for operation in operations if operation.symbol]
    if len(set(symbols)) < len(symbols):
        raise scope.error("the extended theories give one symbol to different operations", at)
    used = [base for base in bases if base.operations or base.laws or base.sorts != (ELEMENT,)]
    return Theory(
        name,
        operations,
        _once(laws, "law", at, scope),
        generators,
        _once([sort for base in used for sort in base.sorts], "sort", at, scope),
        kind=bases[0].kind if bases and bases[0].kind in ("lie", "ring") else "theory",
        empty_laws=tuple(dict.fromkeys(law for base in bases for law in base.empty_laws)),
        span=at.span(scope.source),
    )


def _inherited_laws(base: Theory, places: Mapping[str, int]) -> list[AnyLaw]:
    laws = [law for law in base.laws if not (base.kind == "lie" and law.name == ZERO_BRACKETS)]
    numbers = [places[name] for name in base.generators]
    if numbers == list(range(1, len(numbers) + 1)):
        return laws
    return [law.renumbered(numbers) for law in laws]


def _once(items: Sequence[Named], what: str, at: Node, scope: Scope) -> tuple[Named, ...]:
    by_name: dict[str, Named] = {}
    for item in items:
        first = by_name.setdefault(item.name, item)
        if first is not item and first != item:
            raise scope.error(
                f"the extended theories each have their own {what} `{item.name}`",
                at,
                "Rename one, or keep groups apart with `product` or `free_product`.",
            )
    return tuple(by_name.values())


def _with_signature(theory: Theory, block: BlockNode, at: Node, scope: Scope) -> Theory:
    if theory.kind == "lie" and (block.sorts or block.operations):
        first = (block.sorts or block.operations)[0].name
        raise scope.error("a Lie algebra has one sort, and the bracket as its operation", first)
    if theory.kind == "ring" and (block.sorts or block.operations):
        first = (block.sorts or block.operations)[0].name
        raise scope.error("a ring has one sort, and sums and products as its operations", first)
    declared = declare_sorts(block.sorts, theory.sorts, scope)
    sorts = tuple(sort for sort in declared if sort != REAL) or (ELEMENT,)
    if REAL in declared or (_mentions_real(block) and all(x.name != REAL.name for x in sorts)):
        sorts += (REAL,)
    operations = read_operations(block.operations, theory.operations, sorts, scope)
    generators = read_generators(block.generators, theory.generators, scope)
    used = {sort for op in operations for sort in (op.result, *(x.sort for x in op.parameters))}
    if sorts == (ELEMENT, REAL) and ELEMENT not in used and not generators:
        sorts = (REAL,)
    if generators and default_sort(sorts) is None:
        hint = "Declare constants instead: `op name() -> Sort`."
        raise scope.error("generators need a theory of one sort, without extents", at, hint)
    constants = {operation.name for operation in operations if not operation.arity}
    if shared := sorted(constants.intersection(generators)):
        raise scope.error(f"`{shared[0]}` is both a generator and a constant", at, "Rename one.")
    return replace(theory, sorts=sorts, operations=operations, generators=generators)


def _mentions_real(block: BlockNode) -> bool:
    written = [line.result for line in block.operations]
    written += [each.sort for line in block.operations for each in line.parameters]
    written += [each.sort for line in block.laws for each in line.variables]
    return any(sort and sort.name.text == REAL.name for sort in written)


def _with_laws(
    theory: Theory, lines: Sequence[LawLine], inherited: WordOperations | None, scope: Scope
) -> Theory:
    taken = [*(law.name for law in theory.laws), *theory.empty_laws]
    check_distinct((line.name for line in lines), "law", scope, taken)
    for line in lines:
        if line.name.text == "all" or (theory.kind == "lie" and line.name.text == ZERO_BRACKETS):
            raise scope.error(f"`{line.name.text}` is reserved", line.name, "Rename the law.")
    vocabulary = Vocabulary(theory, inherited)
    count = sum(law.size for law in theory.laws)
    pending = zip(lines, turns_of(lines, count, scope), strict=True)
    read: dict[str, AnyLaw] = {}
    # Laws with variables come first: they may be the axioms that give words their meaning.
    for line, turns in sorted(pending, key=lambda pair: not pair[0].variables):
        read[line.name.text] = Law(line.name.text, ())
        with recoverable(not scope.in_prelude):
            read[line.name.text] = read_law(line, turns, vocabulary, scope)
        if line.variables and _may_gain_roles(vocabulary.theory):
            so_far = (*theory.laws, *read.values())
            steps = 100 * sum(law.size for law in so_far) + len(theory.generators)
            scope.spend(steps, line.name)
            vocabulary = Vocabulary(replace(theory, laws=so_far), inherited)
    laws = [read[line.name.text] for line in lines]
    return replace(
        theory,
        laws=(*theory.laws, *(law for law in laws if law.size)),
        empty_laws=(*theory.empty_laws, *(law.name for law in laws if not law.size)),
    )


def _may_gain_roles(theory: Theory) -> bool:
    """Whether one more axiom could make it a semigroup, a monoid or a group."""
    binary = [operation for operation in theory.operations if operation.arity == 2]
    return len(binary) == 1 and len(theory.sorts) == 1 and not theory.has_words


def _spelled_out(base: Theory, at: Node, scope: Scope) -> Theory:
    """In a theory with more operations, an unmarked product or power would no longer say which."""
    if base.word_operations is None:
        return base
    scope.spend(20 * sum(measure(*law.terms())[0] for law in base.laws), at)
    return replace(
        base, laws=tuple(law.with_terms(partial(unfold, theory=base)) for law in base.laws)
    )
