"""Give a written term its meaning in a theory."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.limits import MAX_EXPANDED_LETTERS, MAX_EXPONENT, MAX_NESTING
from algebra_dsl.syntax.nodes import Node
from algebra_dsl.syntax.scope import Scope
from algebra_dsl.syntax.spelling import IDENTITY_NAMES, Spellings, generator_name, spellings
from algebra_dsl.syntax.symbols import PRODUCTS
from algebra_dsl.theory import Apply, Generator, Operation, Power, Product, Term, Theory, Variable
from algebra_dsl.theory.names import member_name
from algebra_dsl.theory.words import WordOperations

_INDEX_LETTER = re.compile(r"_([^\W\d_])")


class Built(NamedTuple):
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
            name: Built(Generator(place)) for place, name in enumerate(theory.generators, 1)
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

    def apply(self, operation: str, arguments: Sequence[Built], node: Node) -> Built:
        if self.flat and self.roles:
            if operation in (self.roles.product, self.roles.identity):
                return self._flat_product(arguments, node)
            if operation == self.roles.inverse:
                return self.power(arguments[0], -1, node)
        return self.made(Apply(operation, tuple(part.term for part in arguments)), arguments, node)

    def identity(self, node: Node) -> Built:
        if not self.roles or not self.roles.identity:
            raise self.scope.error(f"{self.theory.name} has no identity", node)
        return self.apply(self.roles.identity, (), node)

    def multiply(self, factors: Sequence[Built], node: Node) -> Built:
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

    def power(self, base: Built, exponent: int, node: Node) -> Built:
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
            return self.multiply([base] * exponent, node)
        return self.made(Power(base.term, exponent), (base,), node, repeats=abs(exponent))

    def commutator(self, left: Built, right: Built, node: Node) -> Built:
        return self.multiply([self.power(left, -1, node), self.conjugate(left, right, node)], node)

    def conjugate(self, base: Built, by: Built, node: Node) -> Built:
        self.scope.spend(4 * (base.nodes + by.nodes), node)  # Nested, they double the term.
        return self.multiply([self.power(by, -1, node), base, by], node)

    def made(self, term: Term, parts: Sequence[Built], node: Node, repeats: int = 1) -> Built:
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
        return Built(term, max(1, letters * repeats), nodes, depth)

    def operations_hint(self) -> str:
        forms = [f"`{operation.symbol or operation.name}`" for operation in self.theory.operations]
        return f"{self.theory.name} has {listing(forms) or 'no operations'}."

    def _flat_product(self, factors: Sequence[Built], node: Node) -> Built:
        terms: list[Term] = []
        for factor in factors:
            if isinstance(factor.term, Product):
                terms.extend(factor.term.factors)
            else:
                terms.append(factor.term)
        return self.made(terms[0] if len(terms) == 1 else Product(tuple(terms)), factors, node)


class TermReader(TermBuilder):
    """Reads the terms of any theory but a Lie algebra."""

    def __init__(self, vocabulary: Vocabulary, scope: Scope, variables: Sequence[str] = ()) -> None:
        super().__init__(vocabulary, scope, variables)
        self.places: dict[int, Node] = {}
        """Where each term was written, by its id, for messages about sorts."""

    def read(self, node: Node) -> Built:
        built = self.multiply(self._factors(node), node)
        if not self.flat:
            self.places[id(built.term)] = node
        return built

    def _factor_list(self, node: Node) -> list[Built]:
        return [self.read(node)] if node.enclosed else self._factors(node)

    def _factors(self, node: Node) -> list[Built]:
        """What `node` puts side by side: an exponent takes only the last of `ab` or `a(b c)`."""
        self.scope.spend(2, node)
        match node.kind:
            case "name":
                return self.named(node.text, node)
            case "subscripted":
                return self._subscripted(node)
            case "juxtaposition":
                return [factor for part in node.parts for factor in self._factor_list(part)]
            case "power":
                return self._raised(node)
            case "call":
                return self._call(node)
            case "number":
                return [self._constant(node)]
            case "infix":
                return [self._infix(node)]
            case "prefix":
                return [self._by_symbol(node.symbols[0], [self.read(node.parts[0])], node)]
            case "brackets" | "tuple":
                return [self._bracket(node.parts, node)]
        raise self.scope.error(f"{self.scope.quoted(node)} is not a term", node)

    def named(self, name: str, node: Node) -> list[Built]:
        if name in self.variables:
            return [Built(Variable(name))]
        if generator := self.vocabulary.generators.get(name):
            return [generator]
        if operation := self.vocabulary.operations.get(name) or self.vocabulary.symbols.get(
            (name, 0)
        ):
            return [self._operation(operation, (), node)]
        if name in IDENTITY_NAMES and self.roles and self.roles.identity:
            return [self.identity(node)]
        return self._spelled(_INDEX_LETTER.sub(self._index_value, name), node)

    def _index_value(self, subscript: re.Match[str]) -> str:
        """`s_i` is `s[i]` where i has a value."""
        value = self.scope.values.get(subscript[1])
        return f"_{value}" if isinstance(value, int) else subscript[0]

    def _spelled(self, run: str, node: Node) -> list[Built]:
        known = self.vocabulary.spellings
        if self.variables:
            self.scope.spend(len(known.names) + len(self.variables), node)
            known = spellings((*known.names, *self.variables), known.inverses)
        self.scope.spend(len(run) * len(known.lengths) // 2, node)
        try:
            letters = known.split(run)
        except AlgebraError as error:
            raise self.scope.error(error.message, node, error.hint) from None
        if letters is None or (len(letters) > 1 and not self.vocabulary.product):
            raise self._unknown(run, node)
        built = {letter: self._letter(letter, known.names, node) for letter in set(letters)}
        return [built[letter] for letter in letters]

    def _letter(self, letter: int, names: Sequence[str], node: Node) -> Built:
        [built] = self.named(names[abs(letter) - 1], node)
        return built if letter > 0 else self.power(built, -1, node)

    def _unknown(self, name: str, node: Node) -> AlgebraError:
        if not self.variables and (self.flat or self.theory.generators):
            error = self.vocabulary.spellings.unknown(name, self.theory.name)
            if node.kind != "subscripted":
                return self.scope.error(error.message, node, error.hint)
            written = self.scope.quoted(node)
            here = (
                "" if written == f"`{node.text}[{name[len(node.text) :]}]`" else f", here `{name}`,"
            )
            message = f"{written}{here} is not a generator of {self.theory.name}"
            return self.scope.error(message, node, error.hint)
        names = [*self.variables, *self.theory.generators, *self.vocabulary.operations]
        close = suggest(name[:40], names)
        hint = f"A law lists its variables: `law name({', '.join([*self.variables, name[:40]])}): ...`."
        return self.scope.error(
            f"{self.scope.quoted(node)} is not a variable, generator or constant here",
            node,
            f"{close} {hint}" if close.endswith("?") else hint,
        )

    def _subscripted(self, node: Node) -> list[Built]:
        """`s[i]`, `a[b, c]` for a times a commutator, or `s[1][a, b]` for both."""
        name, groups = node.text, list(node.parts)
        indices: list[int] = []
        while groups and (
            len(groups[0].parts) < 2 or all(map(self.scope.is_number, groups[0].parts))
        ):
            indices.extend(self.scope.integer(index) for index in groups.pop(0).parts)
        head = self.named(member_name(generator_name(name), indices) if indices else name, node)
        return head + [self._bracket(group.parts, group) for group in groups]

    def _raised(self, node: Node) -> list[Built]:
        base, exponent = node.parts
        if operation := self.vocabulary.symbols.get((node.symbols[0].text, 2)):
            return [self.apply(operation.name, (self.read(base), self.read(exponent)), node)]
        if self.vocabulary.product is None:
            raise self._no_symbol(node.symbols[0], 2)
        *before, last = self._factor_list(base)
        if self.scope.is_number(exponent):
            if base.kind == "power" and not base.enclosed and self.scope.is_number(base.parts[1]):
                hint = "Add brackets: `(a^m)^n` or `a^(m^n)`."
                raise self.scope.error(f"{self.scope.quoted(node)} is ambiguous", node, hint)
            return [*before, self.power(last, self.scope.integer(exponent), node)]
        if exponent.kind == "prefix" and exponent.symbols[0].text == "-":
            last, exponent = self.power(last, -1, node), exponent.parts[0]
        by = self._factor_list(exponent)
        if len(by) > 1:
            written = self.scope.quoted(exponent).strip("`")
            hint = (
                f"Write `^({written})` to conjugate by all of it, or put a space after the first."
            )
            raise self.scope.error(f"the exponent `{written}` is ambiguous", exponent, hint)
        return [*before, self.conjugate(last, by[0], node)]

    def _call(self, node: Node) -> list[Built]:
        if operation := self.vocabulary.operations.get(node.text):
            return [self._operation(operation, node.parts, node)]
        head = Node("name", node.start, node.start + len(node.text), node.text)
        try:
            before = self.named(node.text, head)
        except AlgebraError:
            if self.flat and len(node.text) < 3:
                raise
            message = f"{self.theory.name} has no operation or generator `{node.text}`"
            names = [*self.vocabulary.operations, *self.theory.generators]
            raise self.scope.error(message, head, suggest(node.text, names)) from None
        single = len(node.parts) == 1
        return [*before, self.read(node.parts[0]) if single else self._bracket(node.parts, node)]

    def _operation(self, operation: Operation, arguments: Sequence[Node], node: Node) -> Built:
        if len(arguments) != operation.arity:
            names = ", ".join(parameter.name for parameter in operation.parameters)
            count = f"{operation.arity} argument{'s' * (operation.arity != 1)}"
            message = f"`{operation.name}` takes {count}, not {len(arguments)}"
            raise self.scope.error(message, node, f"Write `{operation.name}({names})`.")
        return self.apply(operation.name, [self.read(argument) for argument in arguments], node)

    def _constant(self, node: Node) -> Built:
        if operation := self.vocabulary.symbols.get((node.text, 0)):
            return self.apply(operation.name, (), node)
        if node.text == "1" and self.roles:
            return self.identity(node)
        hint = f"Declare a constant: `op name() as {node.text[:20]}`."
        if self.theory.has_words:
            hint = "The identity is `1`, a power is `a^2`, and a Tietze list is `[1, -2]`."
        message = f"{self.scope.quoted(node)} is not an element of {self.theory.name}"
        raise self.scope.error(message, node, hint)

    def _infix(self, node: Node) -> Built:
        operands = [self.read(part) for part in node.parts]
        if self.flat and all(self._multiplies(symbol.text) for symbol in node.symbols):
            return self.multiply(operands, node)
        result = operands[0]
        for symbol, operand, part in zip(node.symbols, operands[1:], node.parts[1:], strict=True):
            self.scope.spend(result.nodes // 16 if self.flat else 1, node)
            so_far = Node("infix", node.parts[0].start, part.end)
            result = self._by_symbol(symbol, (result, operand), so_far)
            self.places[id(result.term)] = so_far
        return result

    def _multiplies(self, symbol: str) -> bool:
        operation = self.vocabulary.symbols.get((symbol, 2))
        if operation:
            return operation.name == self.vocabulary.product
        return symbol in PRODUCTS and self.roles is not None

    def _by_symbol(self, symbol: Node, operands: Sequence[Built], node: Node) -> Built:
        if operation := self.vocabulary.symbols.get((symbol.text, len(operands))):
            return self.apply(operation.name, operands, node)
        if len(operands) == 2 and self._multiplies(symbol.text):
            return self.multiply(operands, node)
        if len(operands) == 2 and self._divides(symbol.text):
            return self.multiply([operands[0], self.power(operands[1], -1, node)], node)
        raise self._no_symbol(symbol, len(operands))

    def _divides(self, symbol: str) -> bool:
        """`a / b` in a group, and `a - b` where it is written with `+`."""
        if not self.roles or not self.roles.inverse:
            return False
        additive = self.vocabulary.operations[self.roles.product].symbol == "+"
        return symbol == ("-" if additive else "/")

    def _no_symbol(self, symbol: Node, arity: int) -> AlgebraError:
        hint = self.operations_hint()
        if self.theory.has_words:
            hint = "A product is `a b`, an inverse is `a^-1`, and relations are parted by commas."
        place = "between two terms" if arity == 2 else "before a term"
        message = f"`{symbol.text}` {place} means nothing in {self.theory.name}"
        return self.scope.error(message, symbol, hint)

    def _bracket(self, parts: Sequence[Node], node: Node) -> Built:
        """A Tietze list, or a commutator. `[a, b, c]` is `[[a, b], c]`."""
        if self.flat and all(map(self.scope.is_number, parts)):
            return self.multiply([self._tietze_letter(part) for part in parts], node)
        if len(parts) < 2 or not (self.roles and self.roles.inverse):
            hint = "`[a, b]` is a commutator, which needs two terms and a group."
            message = f"{self.scope.quoted(node)} means nothing in {self.theory.name}"
            raise self.scope.error(message, node, hint)
        result = self.read(parts[0])
        for part in parts[1:]:
            result = self.commutator(result, self.read(part), node)
        return result

    def _tietze_letter(self, node: Node) -> Built:
        letter, names = self.scope.integer(node), self.theory.generators
        if abs(letter) > len(names):
            message = f"there is no generator number {abs(letter)}"
            raise self.scope.error(message, node, f"{self.theory.name} has {len(names)}.")
        return self._letter(letter, names, node) if letter else self.identity(node)
