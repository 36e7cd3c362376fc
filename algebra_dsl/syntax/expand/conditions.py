"""Read the inequalities of a `law` line, and what follows its `when`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, cast

from algebra_dsl.syntax.expand.term_builder import Vocabulary
from algebra_dsl.syntax.expand.terms import TermReader
from algebra_dsl.syntax.parse.nodes import LawLine, Node
from algebra_dsl.syntax.parse.symbols import COMPARISONS
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Clause, Comparison, Equation, Numeral
from algebra_dsl.theory.laws import Sign

_REVERSED = {">=": "<=", ">": "<"}


class Implication(NamedTuple):
    """Chains, in which every comparison stands between two parts."""

    conclusions: Sequence[Node]
    premises: Sequence[Node]

    @property
    def is_equational(self) -> bool:
        signs = (sign.text for chain in self.conclusions for sign in chain.symbols)
        return not self.premises and all(sign == "=" for sign in signs)


def statements_of(line: LawLine, vocabulary: Vocabulary, scope: Scope) -> list[Implication]:
    """In `A when P, Q, B when R`, the chain before a further `when` starts a new statement."""
    conclusions, *guards = (
        [_opened(chain, vocabulary) for chain in group] for group in (line.chains, *line.guards)
    )
    statements = []
    for premises in guards[:-1]:
        if len(premises) < 2:
            hint = "Join premises with `and`."
            raise scope.error("a second `when` has no conclusion before it", premises[0], hint)
        statements.append(Implication(conclusions, premises[:-1]))
        conclusions = premises[-1:]
    statements.append(Implication(conclusions, guards[-1] if guards else ()))
    kind = vocabulary.theory.kind
    if kind in ("lie", "ring") and not statements[0].is_equational:
        what = "a ring" if kind == "ring" else "a Lie algebra"
        hint = "Conditions and inequalities belong in a `theory`."
        raise scope.error(f"the laws of {what} are plain equations", line.name, hint)
    return statements


def read_clauses(
    statements: Sequence[Implication], turns: Sequence[Scope], reader: TermReader
) -> tuple[Clause, ...]:
    """One for each different list of premises."""
    clauses: dict[tuple[Comparison, ...], list[Comparison]] = {}
    for reader.scope in turns:
        for conclusions, premises in statements:
            for sign in (sign for chain in conclusions for sign in chain.symbols):
                if sign.text in ("<", ">", "!="):
                    hint = "Rounding could not tell it from `=`. Use `<=` with a margin."
                    raise reader.scope.error(
                        f"`{sign.text}` can stand only after `when`", sign, hint
                    )
            stated = [*_comparisons(conclusions, reader)]
            clauses.setdefault(tuple(_comparisons(premises, reader)), []).extend(stated)
    return tuple(Clause(tuple(stated), premises) for premises, stated in clauses.items())


def sorted_alike(clauses: Sequence[Clause], reader: TermReader) -> list[Equation]:
    """The pairs of terms that must have one sort, for the inference of sorts alone."""
    pairs = []
    for each in (each for clause in clauses for each in clause.comparisons):
        term, bound = sorted((each.left, each.right), key=lambda side: isinstance(side, Numeral))
        if id(bound) in reader.bounds:
            pairs.append(Equation(term, term))
        else:  # As they were written, so that a message points at the second.
            sides = sorted((each.left, each.right), key=lambda side: _start(id(side), reader))
            pairs.append(Equation(*sides))
    return pairs


def _start(term: int, reader: TermReader) -> int:
    return reader.places[term].start if term in reader.places else 0


def _opened(chain: Node, vocabulary: Vocabulary) -> Node:
    parts: list[Node] = []
    signs: list[Node] = []
    for place, side in enumerate(chain.parts):
        signs += chain.symbols[place - 1 : place] if place else ()
        compares = side.kind == "infix" and not side.enclosed
        if compares and all(
            sign.text in COMPARISONS and (sign.text, 2) not in vocabulary.symbols
            for sign in side.symbols
        ):
            parts += side.parts
            signs += side.symbols
        else:
            parts.append(side)
    return replace(chain, parts=tuple(parts), symbols=tuple(signs))


def _comparisons(chains: Sequence[Node], reader: TermReader) -> Iterator[Comparison]:
    for chain in chains:
        if not chain.symbols:
            hint = "Add `=`, `<=` or `>=`, and the other side."
            raise reader.scope.error(f"{reader.scope.quoted(chain)} compares nothing", chain, hint)
        for pair, sign in zip(pairwise(chain.parts), chain.symbols, strict=True):
            left, right = reader.read_sides(replace(chain, parts=pair, symbols=(sign,)))
            if sign.text in _REVERSED:
                left, right = right, left
            yield Comparison(left, cast(Sign, _REVERSED.get(sign.text, sign.text)), right)
