"""Give a written term its meaning in a theory."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.syntax.expand.term_builder import SizedTerm, TermBuilder, Vocabulary
from algebra_dsl.syntax.foreign.knot_codes import NO_BRAID
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.syntax.parse.spelling import IDENTITY_NAMES, generator_name, spellings
from algebra_dsl.syntax.parse.symbols import PRODUCTS
from algebra_dsl.syntax.values.evaluator import indices_of
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import ELEMENT, Numeral, Operation, Term, Variable
from algebra_dsl.theory.names import member_name

_INDEX_LETTER = re.compile(r"_([^\W\d_])")
NO_CYCLE = "Write the element in the generators, as `a b^-1` or as the Tietze list `[1, -2]`."


def could_be_cycle(numbers: Sequence[int]) -> bool:
    return min(numbers) >= 0 and len(set(numbers)) == len(numbers)


class TermReader(TermBuilder):
    """Reads the terms of any theory but a Lie algebra."""

    def __init__(self, vocabulary: Vocabulary, scope: Scope, variables: Sequence[str] = ()) -> None:
        super().__init__(vocabulary, scope, variables)
        self.places: dict[int, Node] = {}
        """Where each term was written, by its id, for messages about sorts."""
        self.bounds: set[int] = set()
        """The ids of the numerals that bound every coordinate of an element."""

    def read(self, node: Node) -> SizedTerm:
        built = self.multiply(self._factors(node), node)
        if not self.flat:
            self.places[id(built.term)] = node
        return built

    def read_sides(self, chain: Node) -> list[Term]:
        return [self._bound(side, chain) or self.read(side).term for side in chain.parts]

    def _bound(self, side: Node, chain: Node) -> Term | None:
        """The number in `f(x) >= 0`, unless the theory has its own meaning for it."""
        is_order = any(sign.text != "=" for sign in chain.symbols)
        if not (is_order and self.theory.sorts == (ELEMENT,) and self.is_plain_number(side)):
            return None
        return Numeral(Fraction(self.scope.rational(side)))

    def is_plain_number(self, node: Node) -> bool:
        """Whether it is a number, with no constant, generator or variable of the theory in it."""
        if node.kind in ("name", "number"):
            known = self.vocabulary
            is_element = node.text in self.variables or node.text in known.generators
            is_identity = node.text == "1" and bool(self.roles and self.roles.identity)
            if is_element or is_identity or (node.text, 0) in known.symbols:
                return False
        if node.kind == "call" and node.text in self.vocabulary.operations:
            return False
        parts = () if node.kind == "subscripted" else node.parts
        return self.scope.is_number(node) and all(map(self.is_plain_number, parts))

    def _factor_list(self, node: Node) -> list[SizedTerm]:
        return [self.read(node)] if node.enclosed else self._factors(node)

    def _factors(self, node: Node) -> list[SizedTerm]:
        """What `node` puts side by side: an exponent takes only the last of `ab` or `a(b c)`."""
        self.scope.spend(2 if self.flat else 10, node)
        match node.kind:
            case "name":
                return self.named(node.text, node)
            case "text":
                return [self._quoted(node)]
            case "subscripted":
                return self._subscripted(node)
            case "juxtaposition":
                if all(map(self._is_list_of_numbers, node.parts)):
                    self._refuse_a_diagram(node.parts, node)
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

    def named(self, name: str, node: Node) -> list[SizedTerm]:
        if name in self.variables:
            return [SizedTerm(Variable(name))]
        if generator := self.vocabulary.generators.get(name):
            return [generator]
        if operation := self.vocabulary.operations.get(name) or self.vocabulary.symbols.get(
            (name, 0)
        ):
            return [self._operation(operation, (), node)]
        if name in IDENTITY_NAMES and self.roles and self.roles.identity:
            letters = self.vocabulary.spellings.split(name)
            if letters is None:
                return [self.identity(node)]
            if len(letters) > 1:
                message = f"`{name}` is ambiguous: the identity, or `{' '.join(name)}`"
                raise self.scope.error(message, node, "Write `1`, or put a space between them.")
        return self._spelled(_INDEX_LETTER.sub(self._index_value, name), node)

    def _quoted(self, node: Node) -> SizedTerm:
        if not node.text:
            return self.identity(node)
        if generator := self.vocabulary.generators.get(node.text):
            return generator
        message = f"{self.scope.quoted(node)} is not a generator of {self.theory.name}"
        raise self.scope.error(message, node, suggest(node.text[:40], self.theory.generators))

    def _index_value(self, subscript: re.Match[str]) -> str:
        """`s_i` is `s[i]` where i has a value."""
        value = self.scope.values.get(subscript[1])
        return f"_{value}" if isinstance(value, int) else subscript[0]

    def _spelled(self, run: str, node: Node) -> list[SizedTerm]:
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

    def _letter(self, letter: int, names: Sequence[str], node: Node) -> SizedTerm:
        [built] = self.named(names[abs(letter) - 1], node)
        return built if letter > 0 else self.power(built, -1, node)

    def _unknown(self, name: str, node: Node) -> AlgebraError:
        written = self.scope.quoted(node)
        if name in self.scope.values:
            hint = f"Put a whole exponent in brackets: `a^(2*{name})`, `a^({name})(a b)`."
            return self.scope.error(
                f"`{name}` is a parameter or an index, not an element", node, hint
            )
        before = (node.origin or self.scope.source).text[node.start - 1 : node.start]
        if re.fullmatch(r"[0-9][eE][0-9]*", before + name):
            hint = "Write the number out, as `0.001`, or name it first: `let small = 1e-3`."
            return self.scope.error("a number in a law has no exponent", node, hint)
        if name == "pi" and not self.flat:
            hint = "Give a decimal near it, such as `3.1416`."
            return self.scope.error("a number in a law is a fraction, and `pi` is none", node, hint)
        if self.variables or not (self.flat or self.theory.generators):
            known = [*self.variables, *self.theory.generators, *self.vocabulary.operations]
            close, listed = suggest(name[:40], known), ", ".join([*self.variables, name[:40]])
            hint = f"A law lists its variables: `law name({listed}): ...`."
            message = f"{written} is not a variable, generator or constant here"
            return self.scope.error(message, node, f"{close} {hint}" if "?" in close else hint)
        error = self.vocabulary.spellings.unknown(name, self.theory.name)
        if node.kind != "subscripted":
            return self.scope.error(error.message, node, error.hint)
        is_literal = all(index.kind == "number" for index in indices_of(node))
        subject = written if is_literal else f"{written}, here `{name}`,"
        return self.scope.error(
            f"{subject} is not a generator of {self.theory.name}", node, error.hint
        )

    def _subscripted(self, node: Node) -> list[SizedTerm]:
        """`s[i]`, `a[b, c]` for a times a commutator, or `s[1][a, b]` for both."""
        indices: list[int] = []
        commutators: list[SizedTerm] = []
        for group in node.parts:
            is_index = len(group.parts) == 1 or all(map(self.scope.is_number, group.parts))
            if is_index and not commutators:
                indices += map(self.scope.integer, group.parts)
            else:
                commutators.append(self._bracket(group.parts, group))
        name = member_name(generator_name(node.text), indices) if indices else node.text
        return self.named(name, node) + commutators

    def _raised(self, node: Node) -> list[SizedTerm]:
        base, exponent = node.parts
        if operation := self.vocabulary.symbols.get((node.symbols[0].text, 2)):
            return [self.apply(operation.name, (self.read(base), self.read(exponent)), node)]
        if self.vocabulary.product is None:
            raise self._no_symbol(node.symbols[0], 2)
        *before, last = self._factor_list(base)
        is_number = self._is_number(exponent)
        stacked = base.kind == "power" and not base.enclosed
        if stacked and (is_number or not self.scope.is_number(base.parts[1])):  # `a^2^b` is clear.
            raise self.scope.ambiguous_power(node)
        if is_number:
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

    def _is_number(self, node: Node) -> bool:
        """For places where an element could stand too, such as an exponent."""
        named = node.parts[0] if node.kind == "prefix" else node
        is_element = named.text in self.vocabulary.generators or named.text in self.variables
        if named.kind == "name" and is_element and named.text in self.scope.values:
            message = f"`{named.text}` is ambiguous: it names both an element and a number"
            raise self.scope.error(message, named, "Rename the parameter or the index.")
        return self.scope.is_number(node)

    def _call(self, node: Node) -> list[SizedTerm]:
        if operation := self.vocabulary.operations.get(node.text):
            return [self._operation(operation, node.parts, node)]
        head = Node("name", node.start, node.start + len(node.text), node.text, origin=node.origin)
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

    def _operation(self, operation: Operation, arguments: Sequence[Node], node: Node) -> SizedTerm:
        if len(arguments) != operation.arity:
            names = ", ".join(parameter.name for parameter in operation.parameters)
            count = f"{operation.arity} argument{'s' * (operation.arity != 1)}"
            message = f"`{operation.name}` takes {count}, not {len(arguments)}"
            raise self.scope.error(message, node, f"Write `{operation.name}({names})`.")
        return self.apply(operation.name, [self.read(argument) for argument in arguments], node)

    def _constant(self, node: Node) -> SizedTerm:
        if node.text in self.vocabulary.generators:
            hint = f'Write the generator in quotes, as `"{node.text}"`. The empty word is `""`.'
            raise self.scope.error(f"`{node.text}` could be a number or a generator", node, hint)
        if operation := self.vocabulary.symbols.get((node.text, 0)):
            return self.apply(operation.name, (), node)
        if node.text == "1" and self.roles:
            return self.identity(node)
        hint = f"Declare a constant: `op name() as {node.text[:20]}`."
        if len(self.theory.sorts[0].extents) == 2:
            hint = hint.replace("name()", f"name() -> {self.theory.sorts[0].name}[0, 0]")
        if self.theory.has_words:
            hint = "The identity is `1`, a power is `a^2`, and a Tietze list is `[1, -2]`."
        message = f"{self.scope.quoted(node)} is not an element of {self.theory.name}"
        raise self.scope.error(message, node, hint)

    def _infix(self, node: Node) -> SizedTerm:
        rest = map(self._right_operand, node.symbols, node.parts[1:])
        operands = [self.read(node.parts[0]), *rest]
        if self.flat and all(self._multiplies(symbol.text) for symbol in node.symbols):
            return self.multiply(operands, node)
        result = operands[0]
        for symbol, operand, part in zip(node.symbols, operands[1:], node.parts[1:], strict=True):
            self.scope.spend(result.nodes // 16 if self.flat else 1, node)
            so_far = Node("infix", node.parts[0].start, part.end, origin=node.origin)
            if part.origin or node.parts[0].origin:  # A `let` stands elsewhere in the text.
                so_far = node
            result = self._by_symbol(symbol, (result, operand), so_far)
            self.places[id(result.term)] = so_far
        return result

    def _right_operand(self, symbol: Node, node: Node) -> SizedTerm:
        if symbol.text != "/" or ("/", 2) in self.vocabulary.symbols or not self._divides("/"):
            return self.read(node)
        divisor, *others = self._factor_list(node)
        if others:
            message = f"the divisor {self.scope.quoted(node)} is ambiguous"
            raise self.scope.error(message, node, "Add brackets: `a/(b c)` or `(a/b) c`.")
        self.places[id(divisor.term)] = node
        return divisor

    def _multiplies(self, symbol: str) -> bool:
        operation = self.vocabulary.symbols.get((symbol, 2))
        if operation:
            return operation.name == self.vocabulary.product
        return symbol in PRODUCTS and self.roles is not None

    def _by_symbol(self, symbol: Node, operands: Sequence[SizedTerm], node: Node) -> SizedTerm:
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

    def _bracket(self, parts: Sequence[Node], node: Node) -> SizedTerm:
        """A Tietze list, or a commutator. `[a, b, c]` is `[[a, b], c]`."""
        in_braces = (node.origin or self.scope.source).text.startswith("{", node.start)
        if self.flat and all(map(self.scope.is_number, parts)) and all(map(self._is_number, parts)):
            if parts[1:] and node.kind != "brackets" and not in_braces:
                self._refuse_a_cycle(parts, node)
            return self.multiply([self._tietze_letter(part) for part in parts], node)
        if parts[1:] and all(map(self._is_list_of_numbers, parts)):
            self._refuse_nested_lists(parts, node)
        if len(parts) < 2 or in_braces or not (self.roles and self.roles.inverse):
            hint = "`[a, b]` is a commutator, which needs two terms and a group."
            message = f"{self.scope.quoted(node)} means nothing in {self.theory.name}"
            raise self.scope.error(message, node, hint)
        result = self.read(parts[0])
        for part in parts[1:]:
            result = self.commutator(result, self.read(part), node)
        return result

    def _is_list_of_numbers(self, node: Node) -> bool:
        is_list = node.kind in ("brackets", "tuple")
        return self.flat and is_list and all(map(self.scope.is_number, node.parts))

    def _refuse_a_cycle(self, parts: Sequence[Node], node: Node) -> None:
        if could_be_cycle(list(map(self.scope.integer, parts))) and not self.scope.source.verbatim:
            raise self.scope.error(
                f"{self.scope.quoted(node)} is a cycle, not a word", node, NO_CYCLE
            )

    def _refuse_a_diagram(self, parts: Sequence[Node], node: Node) -> None:
        """A planar diagram lists four edges for each crossing, and each edge twice."""
        edges = Counter(edge.text for part in parts for edge in part.parts)
        is_diagram = all(len(part.parts) == 4 for part in parts) and set(edges.values()) == {2}
        if is_diagram and "" not in edges:
            message = f"{self.scope.quoted(node)} is a knot's PD code, not a word"
            raise self.scope.error(message, node, NO_BRAID)

    def _refuse_nested_lists(self, parts: Sequence[Node], node: Node) -> None:
        """Only `([1, 2], [2, 1])` is a commutator of Tietze lists."""
        self._refuse_a_diagram(parts, node)
        if node.kind == "brackets" or any(part.kind == "tuple" for part in parts):
            message = (
                f"{self.scope.quoted(node)} is ambiguous: a list of words, or their commutator"
            )
            hint = "Leave out the outer brackets of several words. A commutator is `(u, v)`."
            raise self.scope.error(message, node, hint)

    def _tietze_letter(self, node: Node) -> SizedTerm:
        letter, names = self.scope.integer(node), self.theory.generators
        if abs(letter) > len(names):
            message = f"there is no generator number {abs(letter)}"
            raise self.scope.error(message, node, f"{self.theory.name} has {len(names)}.")
        return self._letter(letter, names, node) if letter else self.identity(node)
