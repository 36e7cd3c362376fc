"""Terms of a Lie algebra: brackets, and combinations with rational coefficients."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction

from algebra_dsl.syntax.expand.term_builder import SizedTerm
from algebra_dsl.syntax.expand.terms import TermReader
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.parse.symbols import PRODUCTS
from algebra_dsl.theory import BRACKET, Combination, Term
from algebra_dsl.theory.terms import summands_of

Summands = Sequence[tuple[Fraction, SizedTerm]]


class LieReader(TermReader):
    def read(self, node: Node) -> SizedTerm:
        self.scope.spend(2, node)
        symbols = {symbol.text for symbol in node.symbols}
        if self._is_coefficient(node):
            if self.scope.rational(node):
                hint = "Only 0 is both a number and an element. Write a multiple, as in `2 X`."
                raise self.scope.error(f"{self.scope.quoted(node)} is a number", node, hint)
            return self._combination([], node)
        if symbols and symbols <= {"+", "-"}:
            signs = [Fraction(-1 if symbol.text == "-" else 1) for symbol in node.symbols]
            signs = signs if node.kind == "prefix" else [Fraction(1), *signs]
            return self._combination(
                list(zip(signs, map(self.read, node.parts), strict=True)), node
            )
        if node.kind == "juxtaposition" or (node.kind == "infix" and symbols <= PRODUCTS | {"/"}):
            return self._multiple(node)
        if node.symbols:
            raise self._no_symbol(node.symbols[0], len(node.parts))
        return super().read(node)

    def _is_coefficient(self, node: Node) -> bool:
        is_element = node.text in self.vocabulary.generators or node.text in self.variables
        return not is_element and self.scope.is_number(node)

    def _multiple(self, node: Node) -> SizedTerm:
        scale, elements = Fraction(1), []
        for divides, factor in scaled_factors(node):
            if not divides and not self._is_coefficient(factor):
                elements.append(self.read(factor))
                continue
            number = self.scope.rational(factor)
            if divides and not number:
                raise self.scope.error("division by zero", factor)
            scale = Fraction(
                self.scope.bounded(scale / number if divides else scale * number, node)
            )
        return self._combination([(scale, self.multiply(elements, node))], node)

    def multiply(self, factors: Sequence[SizedTerm], node: Node) -> SizedTerm:
        if len(factors) != 1:
            hint = "Write a bracket as `[X, Y]`, and a multiple as `1/2 X`."
            raise self.scope.error("a Lie algebra has no product but the bracket", node, hint)
        return factors[0]

    def _bracket(self, parts: Sequence[Node], node: Node) -> SizedTerm:
        if len(parts) != 2 or node.kind != "brackets":
            raise self.scope.error("a bracket is written `[X, Y]`", node)
        return self.apply(BRACKET, [self.read(part) for part in parts], node)

    def _combination(self, summands: Summands, node: Node) -> SizedTerm:
        flat: list[tuple[Fraction, Term]] = []
        for scale, built in summands:
            inner = summands_of(built.term)
            self.scope.spend(4 * len(inner), node)
            for factor, term in inner if scale else ():
                flat.append((Fraction(self.scope.bounded(scale * factor, node)), term))
        term = flat[0][1] if len(flat) == 1 and flat[0][0] == 1 else Combination(tuple(flat))
        return self.made(term, [built for _, built in summands], node)


def scaled_factors(node: Node) -> Iterator[tuple[bool, Node]]:
    """Each factor, and whether it divides. In `1/2 X`, only the 2 does."""
    symbols = ["*", *(symbol.text for symbol in node.symbols)]
    operands = node.parts if node.kind == "infix" else (node,)
    for symbol, operand in zip(symbols, operands, strict=True):
        open_run = operand.kind == "juxtaposition" and (operand is node or not operand.enclosed)
        for place, factor in enumerate(operand.parts if open_run else (operand,)):
            yield symbol == "/" and place == 0, factor
