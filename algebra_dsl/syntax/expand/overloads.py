"""Terms in which a symbol has several meanings, which the sorts tell apart.

In `norm(a + b) <= norm(a) + norm(b)`, one `+` is the theory's and the other is that of Real.
This only chooses. A term that no choice fits is left for `SortInference` to explain.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from algebra_dsl.limits import MAX_NESTING
from algebra_dsl.syntax.expand.term_builder import SizedTerm, Vocabulary
from algebra_dsl.syntax.expand.terms import TermReader
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.parse.symbols import PRODUCTS
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import (
    ELEMENT,
    REAL,
    Apply,
    Calculation,
    Numeral,
    Operation,
    Sort,
    Term,
    Theory,
    Variable,
)
from algebra_dsl.theory.terms import REAL_FUNCTIONS

_ARITHMETIC = {("-", 1): "negate"} | {(s, 2): s for s in "+-*/"} | {("·", 2): "*", ("×", 2): "*"}
_EXACTLY = {
    "negate": Fraction.__neg__,
    "+": Fraction.__add__,
    "-": Fraction.__sub__,
    "*": Fraction.__mul__,
    "/": Fraction.__truediv__,
}
_LARGEST_EXPONENT = 64


def is_overloaded(theory: Theory) -> bool:
    symbols = [(each.symbol, each.arity) for each in theory.operations if each.symbol]
    return REAL in theory.sorts or len(set(symbols)) < len(symbols)


class _Meaning(NamedTuple):
    parameters: tuple[str, ...]
    result: str
    make: Callable[[Sequence[SizedTerm]], SizedTerm]
    is_arithmetic: bool = False


@dataclass
class _Tree:
    node: Node
    meanings: list[_Meaning]
    """All places of one variable share this list."""
    operands: list[_Tree] = field(default_factory=list)

    @property
    def sorts(self) -> set[str]:
        return {meaning.result for meaning in self.meanings}

    def narrow(self, wanted: set[str] | None = None) -> int:
        """Drop the meanings that cannot fit, unless none does. Returns how many were dropped."""
        dropped = sum(operand.narrow() for operand in self.operands) if wanted is None else 0
        given = [operand.sorts for operand in self.operands]
        fitting = [
            meaning
            for meaning in self.meanings
            if (wanted is None or meaning.result in wanted)
            and all(map(set.__contains__, given, meaning.parameters))
        ] or self.meanings
        dropped += len(self.meanings) - len(fitting)
        self.meanings[:] = fitting
        for place, operand in enumerate(self.operands) if wanted is not None else ():
            dropped += operand.narrow({meaning.parameters[place] for meaning in fitting})
        return dropped


class OverloadedReader(TermReader):
    def __init__(self, vocabulary: Vocabulary, scope: Scope, variables: Sequence[str] = ()) -> None:
        super().__init__(vocabulary, scope, variables)
        self._has_reals = REAL in self.theory.sorts
        self._of_variable = {
            name: [_Meaning((), sort.name, partial(_variable, name)) for sort in self.theory.sorts]
            for name in variables
        }

    def settle_variables(self, stated: Mapping[str, Sort | None], chains: Sequence[Node]) -> None:
        """Learn what all chains of a law say of its variables, before any is read."""
        for name, sort in stated.items():
            meanings = self._of_variable[name]
            meanings[:] = [each for each in meanings if not sort or each.result == sort.name]
        groups = [self._sides(chain) for chain in chains]
        self._settle(groups)
        for meanings in self._of_variable.values():  # A variable is Real only if it must be.
            if len(meanings) > 1 and self._has_reals and meanings[-1].result == REAL.name:
                meanings.pop()
                self._settle(groups)

    def read(self, node: Node) -> SizedTerm:
        self._settle([[tree := self._tree(node)]])
        return self._built(tree)

    def read_sides(self, chain: Node) -> list[Term]:
        self._settle([trees := self._sides(chain)])
        terms = []
        for tree in trees:
            terms.append(self._built(tree).term)
            self._settle([trees])
            if isinstance(terms[-1], Numeral) and tree.sorts == {ELEMENT.name}:
                self.bounds.add(id(terms[-1]))
        return terms

    def _sides(self, chain: Node) -> list[_Tree]:
        trees = [self._tree(side) for side in chain.parts]
        if ELEMENT in self.theory.sorts and any(sign.text != "=" for sign in chain.symbols):
            for tree in trees:
                if self.is_plain_number(tree.node):
                    make = partial(self._numeral, tree.node)
                    sorts = [REAL.name] * self._has_reals + [ELEMENT.name]
                    tree.meanings, tree.operands = [_Meaning((), x, make) for x in sorts], []
        return trees

    def _settle(self, groups: Sequence[Sequence[_Tree]]) -> None:
        """The trees of a group have one sort."""
        dropped = 1
        while dropped:
            dropped = 0
            for trees in groups:
                dropped += sum(tree.narrow() for tree in trees)
                shared = set.intersection(*(tree.sorts for tree in trees))
                dropped += sum(tree.narrow(shared or tree.sorts) for tree in trees)

    def _built(self, tree: _Tree) -> SizedTerm:
        own = [each for each in tree.meanings if not each.is_arithmetic] or tree.meanings
        is_open = len(own) > 1 and tree.node.text not in self.variables
        if is_open and not (self.is_plain_number(tree.node) and not tree.operands):
            sorts = " or ".join(dict.fromkeys(each.result for each in own))
            hint = "State the sorts of the variables, or call the operation by its name."
            message = f"{self.scope.quoted(tree.node)} is ambiguous: it could be of sort {sorts}"
            raise self.scope.error(message, tree.node, hint)
        if tree.node.text not in self.variables:
            tree.meanings[:] = own[:1]
            tree.narrow(tree.sorts)
        built = own[0].make([self._built(operand) for operand in tree.operands])
        self.places[id(built.term)] = tree.node
        return built

    def _tree(self, node: Node) -> _Tree:
        self.scope.spend(40, node)
        if node.kind == "name" and node.text in self.variables:
            return _Tree(node, self._of_variable[node.text])
        operands, meanings = self._meanings(node)
        if meanings:
            return _Tree(node, meanings, [self._tree(operand) for operand in operands])
        built = super().read(node)  # A generator, a run of letters, or a fault.
        sort = self.theory.sorts[0]
        if isinstance(built.term, Apply):
            sort = self.vocabulary.operations[built.term.operation].result
        return _Tree(node, [_Meaning((), sort.name, lambda _: built)])

    def _meanings(self, node: Node) -> tuple[Sequence[Node], list[_Meaning]]:
        parts, named = node.parts, self.vocabulary.operations.get(node.text)
        match node.kind:
            case "call" | "name" if named:
                return parts, [self._declared(named, node)] * (named.arity == len(parts))
            case "call" if self._has_reals and node.text in REAL_FUNCTIONS:
                if len(parts) != (count := REAL_FUNCTIONS[node.text]):
                    message = f"`{node.text}` takes {count} argument{'s' * (count > 1)}"
                    raise self.scope.error(f"{message}, not {len(parts)}", node)
                return parts, [self._arithmetic(node.text, count, node)]
            case "name" if node.text in self.vocabulary.generators:
                return (), []
            case "number" | "name" | "subscripted":
                numeral = _Meaning((), REAL.name, partial(self._numeral, node), True)
                is_real = self._has_reals and self.scope.is_number(node)
                return (), self._of_symbol({node.text}, 0, node) + [numeral] * is_real
            case "prefix":
                return parts, self._of_symbol({node.symbols[0].text}, 1, node)
            case "infix" | "juxtaposition":
                first = parts[0]
                if len(parts) > 2:
                    if len(parts) > MAX_NESTING:
                        message = f"this is nested deeper than the limit of {MAX_NESTING}"
                        raise self.scope.error(message, node)
                    rest = {"parts": parts[:-1], "symbols": node.symbols[:-1]}
                    first = replace(node, start=first.start, end=parts[-2].end, **rest)  # type: ignore[arg-type]
                symbols = {node.symbols[-1].text} if node.symbols else {*PRODUCTS, None}
                return (first, parts[-1]), self._of_symbol(symbols, 2, node)
            case "power" if self.scope.is_number(parts[1]):
                if ("^", 2) not in self.vocabulary.symbols:
                    return parts[:1], self._powers(self.scope.integer(parts[1]), node)
        if node.kind == "power":
            return parts, self._of_symbol({node.symbols[0].text}, 2, node)
        return (), []

    def _of_symbol(
        self, symbols: set[str | None] | set[str], arity: int, node: Node
    ) -> list[_Meaning]:
        """Among the `symbols`, None stands for writing side by side."""
        declared = [
            self._declared(each, node)
            for each in self.theory.operations
            if each.arity == arity
            and (
                each.symbol in symbols
                if each.symbol
                else None in symbols and each.name == self.vocabulary.product
            )
        ]
        functions = {_ARITHMETIC.get((str(symbol), arity)) for symbol in symbols if self._has_reals}
        if arity == 2 and any(symbol and self._divides(symbol) for symbol in symbols):
            declared += self._in_words(
                2, lambda terms: self.multiply([terms[0], self.power(terms[1], -1, node)], node)
            )
        return declared + [self._arithmetic(each, arity, node) for each in functions if each]

    def _powers(self, exponent: int, node: Node) -> list[_Meaning]:
        def repeated(product: _Meaning, terms: Sequence[SizedTerm]) -> SizedTerm:
            base = self.apply(inverses[product.result], terms, node) if exponent < 0 else terms[0]
            result = base
            for _ in range(min(abs(exponent) - 1, MAX_NESTING + 1)):  # More is refused.
                result = product.make([result, base])
            return result

        def of_real(terms: Sequence[SizedTerm]) -> SizedTerm:
            if abs(exponent) > _LARGEST_EXPONENT:
                raise self.scope.error(
                    f"this exponent is past the limit of {_LARGEST_EXPONENT}", node
                )
            return self._calculated("^", node, [terms[0], SizedTerm(Numeral(Fraction(exponent)))])

        meanings = self._in_words(1, lambda terms: self.power(terms[0], exponent, node))
        inverses = _inverses(self.theory) if exponent < 0 else {}
        for product in self._of_symbol(set(PRODUCTS), 2, node) if exponent else ():
            is_new = all(product.result != each.result for each in meanings)
            is_new &= exponent > 0 or product.result in inverses
            if is_new and {*product.parameters} == {product.result} and not product.is_arithmetic:
                meanings.append(
                    _Meaning((product.result,), product.result, partial(repeated, product))
                )
        return meanings + [_Meaning((REAL.name,), REAL.name, of_real, True)] * self._has_reals

    def _in_words(
        self, arity: int, make: Callable[[Sequence[SizedTerm]], SizedTerm]
    ) -> list[_Meaning]:
        if not self.roles:
            return []
        sort = self.vocabulary.operations[self.roles.product].result.name
        return [_Meaning((sort,) * arity, sort, make)]

    def _declared(self, operation: Operation, node: Node) -> _Meaning:
        sorts = tuple(parameter.sort.name for parameter in operation.parameters)
        return _Meaning(
            sorts, operation.result.name, lambda terms: self.apply(operation.name, terms, node)
        )

    def _arithmetic(self, function: str, arity: int, node: Node) -> _Meaning:
        make = partial(self._calculated, function, node)
        return _Meaning((REAL.name,) * arity, REAL.name, make, True)

    def _calculated(self, function: str, node: Node, operands: Sequence[SizedTerm]) -> SizedTerm:
        terms = tuple(operand.term for operand in operands)
        if function == "/" and terms[1] == Numeral(Fraction(0)):
            raise self.scope.error("division by zero: this is not a finite number", node)
        values = [term.value for term in terms if isinstance(term, Numeral)]
        if function in _EXACTLY and len(values) == len(terms):
            value = _EXACTLY[function](*values)  # type: ignore[operator]
            return SizedTerm(Numeral(Fraction(self.scope.bounded(value, node))))
        return self.made(Calculation(function, terms), operands, node)

    def _numeral(self, node: Node, _: Sequence[SizedTerm]) -> SizedTerm:
        return SizedTerm(Numeral(Fraction(self.scope.rational(node))))


def _inverses(theory: Theory) -> dict[str, str]:
    """By sort, the `u` of a law `x * u(x) = 1`."""
    found = {}
    for equation in (each for law in theory.equational_laws for each in law.equations):
        match equation.lhs, equation.rhs:
            case Apply(product, (Variable() as x, Apply(inverse, (y,)))), Apply(_, ()) if x == y:
                if (operation := theory.operation(product)).symbol in PRODUCTS:
                    found[operation.result.name] = inverse
    return found


def _variable(name: str, _: Sequence[SizedTerm]) -> SizedTerm:
    return SizedTerm(Variable(name))
