"""Make the terms of a theory, within the limits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from algebra_dsl.errors import listing
from algebra_dsl.limits import MAX_EXPANDED_LETTERS, MAX_EXPONENT, MAX_NESTING
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.parse.spelling import Spellings, spellings
from algebra_dsl.syntax.parse.symbols import PRODUCTS
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Apply, Generator, Power, Product, Term, Theory
from algebra_dsl.theory.words import WordOperations


class SizedTerm(NamedTuple):
    """A term, with the sizes that the limits are about."""

    term: Term
    letters: int = 1
    nodes: int = 1
    depth: int = 0


class Vocabulary:
    """The names and symbols of a theory, ready to look up."""

    def __init__(self, theory: Theory, inherited: WordOperations | None = None) -> None:
        self.theory = theory
        self.roles = theory.word_operations or inherited
        self.generators = {
            name: SizedTerm(Generator(place)) for place, name in enumerate(theory.generators, 1)
        }
        self.operations = {operation.name: operation for operation in theory.operations}
        self.symbols = {(op.symbol, op.arity): op for op in theory.operations if op.symbol}

    @cached_property
    def product(self) -> str | None:
        """The operation that writing side by side stands for."""
        if self.roles:
            return self.roles.product
        binary = [operation for operation in self.operations.values() if operation.arity == 2]
        multiplying = [operation for operation in binary if operation.symbol in PRODUCTS]
        candidates = multiplying or [operation for operation in binary if not operation.symbol]
        only = len(candidates) == 1 and (multiplying or len(binary) == 1)
        return candidates[0].name if only else None

    @cached_property
    def spellings(self) -> Spellings:
        return spellings(self.theory.generators, bool(self.roles and self.roles.inverse))


class TermBuilder:
    """Makes terms within the limits.

    Words without variables are flat products and powers. With variables they are trees of
    operations, in which the axioms can be recognised.
    """

    def __init__(self, vocabulary: Vocabulary, scope: Scope, variables: Sequence[str] = ()) -> None:
        self.vocabulary = vocabulary
        self.theory = vocabulary.theory
        self.roles = vocabulary.roles
        self.scope = scope
        self.variables = dict.fromkeys(variables)
        self.flat = not variables and self.theory.word_operations is not None

    def apply(self, operation: str, arguments: Sequence[SizedTerm], node: Node) -> SizedTerm:
        if self.flat and self.roles:
            if operation in (self.roles.product, self.roles.identity):
                return self._flat_product(arguments, node)
            if operation == self.roles.inverse:
                return self.power(arguments[0], -1, node)
        return self.made(Apply(operation, tuple(part.term for part in arguments)), arguments, node)

    def identity(self, node: Node) -> SizedTerm:
        if not self.roles or not self.roles.identity:
            raise self.scope.error(f"{self.theory.name} has no identity", node)
        return self.apply(self.roles.identity, (), node)

    def multiply(self, factors: Sequence[SizedTerm], node: Node) -> SizedTerm:
        if len(factors) < 2:
            return factors[0] if factors else self.identity(node)
        if self.flat:
            return self._flat_product(factors, node)
        if self.vocabulary.product is None:
            raise self.scope.error(
                f"an operation is missing between the parts of {self.scope.quoted(node)}",
                node,
                self.operations_hint(),
            )
        result = factors[0]
        for factor in factors[1:]:
            result = self.apply(self.vocabulary.product, (result, factor), node)
        return result

    def power(self, base: SizedTerm, exponent: int, node: Node) -> SizedTerm:
        if abs(exponent) > MAX_EXPONENT:
            message = f"the exponent {exponent:,} is past the limit of {MAX_EXPONENT:,}"
            raise self.scope.error(message, node)
        if exponent in (0, 1):
            return base if exponent else self.identity(node)
        if exponent < 0 and not (self.roles and self.roles.inverse):
            hint = "Declare it as a `group`, or add a generator for the inverse."
            raise self.scope.error(f"{self.theory.name} has no inverses", node, hint)
        if exponent < 0 and not self.flat and self.roles and self.roles.inverse:
            return self.power(self.apply(self.roles.inverse, (base,), node), -exponent, node)
        if self.theory.word_operations is None:
            return self.multiply([base] * min(exponent, MAX_NESTING + 2), node)  # More is refused.
        if isinstance(base.term, Power) and base.term.exponent == exponent == -1:
            return base._replace(term=base.term.base)
        return self.made(Power(base.term, exponent), (base,), node, repeats=abs(exponent))

    def commutator(self, left: SizedTerm, right: SizedTerm, node: Node) -> SizedTerm:
        return self.multiply([self.power(left, -1, node), self.conjugate(left, right, node)], node)

    def conjugate(self, base: SizedTerm, by: SizedTerm, node: Node) -> SizedTerm:
        self.scope.spend(4 * (base.nodes + by.nodes), node)  # Nested, they double the term.
        return self.multiply([self.power(by, -1, node), base, by], node)

    def made(
        self, term: Term, parts: Sequence[SizedTerm], node: Node, repeats: int = 1
    ) -> SizedTerm:
        letters, nodes, depth = 0, 1, 0
        for part in parts:
            letters += part.letters
            nodes += part.nodes
            depth = max(depth, part.depth + 1)
        if depth > MAX_NESTING:
            raise self.scope.error(f"this is nested deeper than the limit of {MAX_NESTING}", node)
        if letters * repeats > MAX_EXPANDED_LETTERS:
            raise self.scope.error(
                f"multiplied out, this has {letters * repeats:,} letters; "
                f"the limit is {MAX_EXPANDED_LETTERS:,}",
                node,
            )
        return SizedTerm(term, max(1, letters * repeats), nodes, depth)

    def operations_hint(self) -> str:
        forms = [f"`{operation.symbol or operation.name}`" for operation in self.theory.operations]
        return f"{self.theory.name} has {listing(forms) or 'no operations'}."

    def _flat_product(self, factors: Sequence[SizedTerm], node: Node) -> SizedTerm:
        terms: list[Term] = []
        for factor in factors:
            if isinstance(factor.term, Product):
                terms.extend(factor.term.factors)
            else:
                terms.append(factor.term)
        return self.made(terms[0] if len(terms) == 1 else Product(tuple(terms)), factors, node)
