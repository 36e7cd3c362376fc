"""Terms of a ring: sums and products of generators, with exact real coefficients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from algebra_dsl.syntax.expand.lie_terms import scaled_factors
from algebra_dsl.syntax.expand.term_builder import SizedTerm
from algebra_dsl.syntax.expand.terms import TermReader
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.parse.symbols import PRODUCTS
from algebra_dsl.syntax.values.evaluator import CONSTANT_NAMES, FUNCTIONS
from algebra_dsl.syntax.values.systems import TooManyDigits
from algebra_dsl.theory import Combination, Product, Term
from algebra_dsl.theory.numbers import InexactError, Irrational, conjugate, reciprocal, terms_of
from algebra_dsl.theory.terms import Coefficient, summands_of


class RingReader(TermReader):
    """A number is that multiple of 1, and products are left as they were written."""

    def read(self, node: Node) -> SizedTerm:
        self.scope.spend(4, node)
        symbols = {symbol.text for symbol in node.symbols}
        if symbols and symbols <= {"+", "-"}:
            signs = [-1 if symbol.text == "-" else 1 for symbol in node.symbols]
            signs = signs if node.kind == "prefix" else [1, *signs]
            return self._sum(list(zip(signs, map(self.read, node.parts), strict=True)), node)
        if node.kind == "juxtaposition" or (node.kind == "infix" and symbols <= PRODUCTS | {"/"}):
            factors = [self._factor(*each) for each in scaled_factors(node)]
            return self.multiply(factors, node)
        return super().read(node)

    def _factor(self, divides: bool, node: Node) -> SizedTerm:
        factor = self.read(node)
        if not divides:
            return factor
        divisor = _as_number(factor.term)
        if divisor is None:
            hint = "Add a generator for the inverse, with the relations that make it one."
            raise self.scope.error("a ring divides only by numbers", node, hint)
        if not divisor:
            raise self.scope.error("division by zero: this is not a finite number", node)
        try:
            return self._sum([(reciprocal(divisor), SizedTerm(Product()))], node)
        except InexactError as error:
            raise self.scope.error(str(error), node) from None

    def _factors(self, node: Node) -> list[SizedTerm]:
        if node.kind == "call" and node.text in self.scope.values and len(node.parts) == 1:
            name = Node("name", node.start, node.start + len(node.text), node.text)
            return [self.read(name), self.read(node.parts[0])]  # `q(a + b)`
        if node.kind != "infix" and self._is_coefficient(node):
            return [self._sum([(self._coefficient(node), SizedTerm(Product()))], node)]
        if node.kind == "power" and not self.scope.is_number(node.parts[1]):
            raise self.scope.error("an exponent in a ring is a whole number", node.parts[1])
        return super()._factors(node)

    def _is_coefficient(self, node: Node) -> bool:
        if node.kind in ("name", "subscripted"):
            is_generator = node.kind == "name" and node.text in self.vocabulary.generators
            if is_generator and node.text in self.scope.values:
                message = f"`{node.text}` is ambiguous: it names both an element and a number"
                raise self.scope.error(message, node, "Rename the parameter or the index.")
            is_constant = node.kind == "name" and node.text in CONSTANT_NAMES
            is_spelled = is_constant and self.vocabulary.spellings.split(node.text)
            is_named = node.text in self.scope.values or bool(node.symbols)
            is_number = is_named or (is_constant and not is_spelled)
            return is_number and not is_generator and node.text not in self.variables
        is_function = node.text in FUNCTIONS and node.text not in self.vocabulary.generators
        if node.kind == "call" and not is_function:
            return False
        return node.kind not in ("brackets", "tuple") and all(map(self._is_coefficient, node.parts))

    def _coefficient(self, node: Node) -> Any:
        value = self.scope.value(node)
        if not isinstance(value, int | Fraction | Irrational):
            raise self.scope.not_a("finite number", node, value)
        if isinstance(value, Irrational):
            if conjugate(value) != value:
                hint = "For complex numbers, add a generator whose square is -1, and that commutes."
                raise self.scope.error(f"{self.scope.quoted(node)} is not real", node, hint)
            if any(unit.pis for unit, _ in terms_of(value)):
                hint = "Give a fraction near it. `pi` may stand in an angle, as in `cos(pi/5)`."
                raise self.scope.error("a multiple of `pi` is no exact coefficient", node, hint)
        return value

    def multiply(self, factors: Sequence[SizedTerm], node: Node) -> SizedTerm:
        scale, rest = Fraction(1), []
        for factor in factors:
            summands = summands_of(factor.term)
            if len(summands) < 2:
                number, term = summands[0] if summands else (Fraction(0), Product())
                scale, factor = self._times(scale, number, node), factor._replace(term=term)
            rest.append(factor)
        return self._sum([(scale, super().multiply(rest, node))], node)

    def _bracket(self, parts: Sequence[Node], node: Node) -> SizedTerm:
        """`[a, b]` is `a b - b a`, and `{a, b}` is `a b + b a`."""
        in_braces = (node.origin or self.scope.source).text.startswith("{", node.start)
        if not in_braces and all(map(self.scope.is_number, parts)):
            return super()._bracket(parts, node)
        if len(parts) != 2 or not (in_braces or node.kind == "brackets"):
            hint = "`[a, b]` is `a b - b a`, and `{a, b}` is `a b + b a`."
            raise self.scope.error(f"{self.scope.quoted(node)} means nothing in a ring", node, hint)
        pair = [self.read(part) for part in parts]
        self.scope.spend(4 * sum(each.nodes for each in pair), node)  # Nested, they double.
        forward, backward = self.multiply(pair, node), self.multiply(pair[::-1], node)
        return self._sum([(1, forward), (1 if in_braces else -1, backward)], node)

    def power(self, base: SizedTerm, exponent: int, node: Node) -> SizedTerm:
        if exponent < 0:
            hint = "Add a generator for the inverse, with the relations that make it one."
            raise self.scope.error("the elements of a ring need not have inverses", node, hint)
        return super().power(base, exponent, node)

    def _sum(self, parts: Iterable[tuple[Any, SizedTerm]], node: Node) -> SizedTerm:
        parts, total = list(parts), dict[Term, Any]()
        for scale, built in parts:
            self.scope.spend(built.nodes, node)
            for factor, term in summands_of(built.term):
                total[term] = self._times(
                    1, total.get(term, 0) + self._times(scale, factor, node), node
                )
        summands = tuple((scale, term) for term, scale in total.items() if scale)
        is_lone = len(summands) == 1 and summands[0][0] == 1
        made = self.made(Combination(summands), [built for _, built in parts], node)
        return made._replace(term=summands[0][1], depth=made.depth - 1) if is_lone else made

    def _times(self, left: Any, right: Any, node: Node) -> Any:
        try:
            product = self.scope.numbers.bounded(left * right)
        except InexactError as error:
            raise self.scope.error(str(error), node) from None
        except TooManyDigits:
            raise self.scope.too_long(node) from None
        return product if isinstance(product, Irrational) else Fraction(product)


def _as_number(term: Term) -> Coefficient | None:
    match summands_of(term):
        case []:
            return Fraction(0)
        case [(number, Product(()))]:
            return number
    return None
