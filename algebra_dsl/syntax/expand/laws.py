"""Expand `law` lines into laws."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, pairwise

from algebra_dsl.limits import MAX_RELATIONS
from algebra_dsl.syntax.expand.conditions import read_clauses, sorted_alike, statements_of
from algebra_dsl.syntax.expand.lie_terms import LieReader
from algebra_dsl.syntax.expand.overloads import OverloadedReader, is_overloaded
from algebra_dsl.syntax.expand.ring_terms import RingReader
from algebra_dsl.syntax.expand.signatures import check_distinct, read_sort
from algebra_dsl.syntax.expand.sorts import SortInference, default_sort
from algebra_dsl.syntax.expand.term_builder import Vocabulary
from algebra_dsl.syntax.expand.terms import TermReader
from algebra_dsl.syntax.parse.nodes import LawLine, Node
from algebra_dsl.syntax.recovery import recoverable
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import (
    AnyLaw,
    Combination,
    Equation,
    HornLaw,
    Law,
    Parameter,
    Product,
    Sort,
    Term,
)
from algebra_dsl.theory.brackets import is_linear


def reader_for(vocabulary: Vocabulary, scope: Scope, variables: Sequence[str]) -> TermReader:
    theory = vocabulary.theory
    other = OverloadedReader if is_overloaded(theory) else TermReader
    return {"lie": LieReader, "ring": RingReader}.get(theory.kind, other)(
        vocabulary, scope, variables
    )


def only_sort(sorts: Sequence[Sort]) -> Sort | None:
    """The sort of every term, where there is nothing to infer."""
    return default_sort(sorts) if len(sorts) == 1 else None


def turns_of(lines: Sequence[LawLine], inherited: int, scope: Scope) -> list[list[Scope]]:
    """The turns of each line's loops. Counting first refuses a huge range before any work."""
    room, turns = MAX_RELATIONS - inherited, []
    for line in lines:
        per_turn = sum(max(1, len(chain.parts) - 1) for chain in line.chains)
        per_turn += sum(map(len, line.guards))
        turns.append(list(islice(scope.iterate(line.loops), max(0, room) // per_turn + 1)))
        room -= per_turn * len(turns[-1])
        if room < 0:
            message = f"there are more relations than the limit of {MAX_RELATIONS:,}"
            raise scope.error(message, line.name)
    return turns


def read_law(line: LawLine, turns: Sequence[Scope], vocabulary: Vocabulary, scope: Scope) -> AnyLaw:
    variables = _variables(line, vocabulary, scope)
    reader = reader_for(vocabulary, scope, list(variables))
    statements = statements_of(line, vocabulary, scope)
    if isinstance(reader, OverloadedReader):
        chains = [chain for each in statements for chain in (*each.conclusions, *each.premises)]
        reader.scope = turns[0] if turns else scope
        reader.settle_variables(variables, chains if turns else [])
    name, span = line.name.text, line.name.span(scope.source)

    def parameters(equations: Sequence[Equation]) -> tuple[Parameter, ...]:
        if sort := only_sort(vocabulary.theory.sorts):
            return tuple(Parameter(name, sort) for name in variables)
        return SortInference(reader, variables).infer(equations, line.name) if turns else ()

    if not all(each.is_equational for each in statements):
        clauses = read_clauses(statements, turns, reader)
        return HornLaw(name, clauses, parameters(sorted_alike(clauses, reader)), span)
    equations: list[Equation] = []
    open_chain = False
    for reader.scope in turns:
        for chain in line.chains:
            with recoverable(not scope.in_prelude):
                sides = reader.read_sides(chain)
                equations.extend(_equations(sides, chain, reader))
                open_chain |= reader.flat and len(sides) > 2 and Product() not in sides
    open_chain &= vocabulary.theory.kind != "ring"
    return Law(name, tuple(equations), parameters(equations), span, open_chain)


def _variables(line: LawLine, vocabulary: Vocabulary, scope: Scope) -> dict[str, Sort | None]:
    check_distinct((variable.name for variable in line.variables), "variable", scope)
    for name in (variable.name for variable in line.variables):
        if vocabulary.theory.kind == "lie":
            hint = "State the brackets of the generators: `law name: [X, Y] = Z`."
            raise scope.error("the laws of a Lie algebra have no variables", name, hint)
        if vocabulary.theory.kind == "ring":
            hint = "State it of the generators, with `for`. Or extend `Semiring` in a `theory`."
            raise scope.error("the relations of a ring have no variables", name, hint)
    sorts = vocabulary.theory.sorts
    return {
        variable.name.text: read_sort(variable.sort, sorts, scope) if variable.sort else None
        for variable in line.variables
    }


def _equations(sides: list[Term], chain: Node, reader: TermReader) -> list[Equation]:
    """A lone term is the identity, or 0 in sums. In `u = v = 1`, both are set against the 1."""
    is_lie = reader.theory.kind == "lie"
    if len(sides) == 1 and reader.theory.kind == "ring":
        return [Equation(sides[0], Combination())]
    if len(sides) == 1:
        if not is_lie and not (reader.roles and reader.roles.identity):
            raise reader.scope.error("a law is an equation", chain, "Add `=` and the other side.")
        return [Equation(sides[0], Combination() if is_lie else reader.identity(chain).term)]
    if len(sides) > 2:
        for place, side in enumerate(sides):
            if is_linear(side) if is_lie else side == Product():
                return [Equation(other, side) for other in sides[:place] + sides[place + 1 :]]
    return [Equation(left, right) for left, right in pairwise(sides)]
