"""Theories, terms and words as text that reads back as the same thing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction

from algebra_dsl.theory.laws import AnyLaw, Comparison, Equation, Law
from algebra_dsl.theory.names import unused_name
from algebra_dsl.theory.numbers import Irrational, format_rational
from algebra_dsl.theory.realisations import (
    Factors,
    Matrices,
    Permutations,
    Realisation,
    format_cycles,
    format_matrix,
    format_number,
)
from algebra_dsl.theory.signature import ELEMENT, REAL, Operation, Parameter, Sort
from algebra_dsl.theory.terms import (
    REAL_FUNCTIONS,
    Apply,
    Calculation,
    Coefficient,
    Combination,
    Generator,
    Numeral,
    Power,
    Product,
    Term,
    Variable,
)
from algebra_dsl.theory.theory import ZERO_BRACKETS, Theory
from algebra_dsl.theory.words import word_term

_WIDTH = 100


class TermPrinter:
    """Decides where brackets go. The methods at the end say how each piece is spelled."""

    def __init__(self, theory: Theory) -> None:
        self.theory = theory
        uses = Counter((each.symbol, each.arity) for each in theory.operations)
        # A constant whose symbol has several meanings goes by its name.
        self._symbols = {
            each.name: each.symbol
            for each in theory.operations
            if each.arity or (uses[each.symbol, 0] == 1 and REAL not in theory.sorts)
        }

    def term(self, term: Term) -> str:
        match term:
            case Generator(index):
                return self.generator(self.theory.generators[index - 1])
            case Variable(name):
                return self.name(name)
            case Product(factors):
                return " ".join(map(self._factor, factors)) or self._identity()
            case Power(base, exponent):
                text = self.term(base)
                return self.power(text if self._is_atom(base) else f"({text})", exponent)
            case Combination(summands):
                return self._combination(summands)
            case Numeral(value):
                return "-" * (value < 0) + self.coefficient(abs(value))
            case Calculation():
                return self._calculation(term)
        return self._application(term)

    def statements(self, law: AnyLaw) -> Iterable[str]:
        """The equations of `law`, or each of its conclusions with the premises."""
        if isinstance(law, Law):
            return map(self.equation, law.equations)
        return (self._guarded(each, x.premises) for x in law.clauses for each in x.conclusions)

    def _guarded(self, conclusion: Comparison, premises: Iterable[Comparison]) -> str:
        condition = f" {self.keyword('and')} ".join(map(self.comparison, premises))
        return self.comparison(conclusion) + (condition and f" {self.keyword('when')} {condition}")

    def comparison(self, comparison: Comparison) -> str:
        left, right = self.term(comparison.left), self.term(comparison.right)
        return f"{left} {self.sign(comparison.sign)} {right}"

    def equation(self, equation: Equation) -> str:
        return f"{self.term(equation.lhs)} = {self.term(equation.rhs)}"

    def _is_atom(self, term: Term) -> bool:
        if isinstance(term, Apply):
            return not (term.arguments and self._symbols.get(term.operation))
        if isinstance(term, Numeral):
            return term.value >= 0 and term.value.denominator == 1
        if isinstance(term, Calculation):
            return term.function in REAL_FUNCTIONS
        return isinstance(term, Generator | Variable) or term in (Product(), Combination())

    def _factor(self, term: Term) -> str:
        text = self.term(term)
        return text if isinstance(term, Power) or self._is_atom(term) else f"({text})"

    def _identity(self) -> str:
        if self.theory.quotes_letters and self.theory.has_words:
            return self.quoted("")  # In data, `1` may be a letter.
        roles = self.theory.word_operations
        one_is_taken = "1" in self._symbols.values()
        return (
            self.term(Apply(roles.identity)) if one_is_taken and roles and roles.identity else "1"
        )

    def _application(self, term: Apply) -> str:
        symbol = self._symbols.get(term.operation)
        if symbol is None:
            arguments = ", ".join(map(self.term, term.arguments))
            if self.theory.kind == "lie":
                return f"[{arguments}]"
            return f"{self.name(term.operation)}({arguments})"
        *left, right = [self._factor(argument) for argument in term.arguments] or [""]
        return f"{left[0]} {self.symbol(symbol)} {right}" if left else self.prefix(symbol, right)

    def _calculation(self, term: Calculation) -> str:
        if term.function in REAL_FUNCTIONS:
            return f"{self.keyword(term.function)}({', '.join(map(self.term, term.operands))})"
        *left, right = map(self._factor, term.operands)
        match term.function, term.operands:
            case "^", (_, Numeral(exponent)):
                return self.power(left[0], int(exponent))
            case "negate", _:
                return self.prefix("-", right)
        return f"{left[0]} {self.symbol(term.function)} {right}"

    def _combination(self, summands: Iterable[tuple[Coefficient, Term]]) -> str:
        text = ""
        for scale, part in summands:
            if isinstance(scale, Irrational):
                is_negative, size = False, f"({format_number(scale)})"
            else:
                is_negative, size = scale < 0, self.coefficient(abs(scale))
            text += (" - " if text else "-") if is_negative else (" + " if text else "")
            if part == Product():
                text += size
            else:
                word = self.term(part) if isinstance(part, Product) else self._factor(part)
                text += word if size == "1" else f"{size} {word}"
        return text or "0"

    def generator(self, name: str) -> str:
        return self.quoted(name) if self.theory.quotes_letters else self.name(name)

    def quoted(self, name: str) -> str:
        return f'"{name}"'

    def sign(self, sign: str) -> str:
        return sign

    def keyword(self, word: str) -> str:
        return word

    def name(self, name: str) -> str:
        return name

    def symbol(self, symbol: str) -> str:
        return symbol

    def prefix(self, symbol: str, operand: str) -> str:
        return symbol + " " * (symbol in ("\\", ".")) + operand

    def power(self, base: str, exponent: int) -> str:
        return f"{base}^{exponent}"

    def coefficient(self, size: Fraction) -> str:
        return format_rational(size)


def format_term(term: Term, theory: Theory) -> str:
    """`term` as text in the names and symbols of `theory`, which reads back as the same term.

    >>> format_term(Power(Generator(1), 2), ad.theory("Dihedral(4)"))
    'r^2'
    """
    return TermPrinter(theory).term(term)


def format_word(letters: Iterable[int], theory: Theory) -> str:
    """`a^2 b^-1` for (1, 1, -2), and `1` for the empty word."""
    return format_term(word_term(map(int, letters)), theory)


def format_equation(equation: Equation, theory: Theory) -> str:
    return TermPrinter(theory).equation(equation)


def format_statements(law: AnyLaw, theory: Theory) -> list[str]:
    return list(TermPrinter(theory).statements(law))


def stated_laws(theory: Theory) -> tuple[AnyLaw, ...] | None:
    """The laws that a block of its kind, such as `group`, states; None if it needs `theory`."""
    if theory.kind == "lie":
        return tuple(law for law in theory.laws if not law.variables and law.name != ZERO_BRACKETS)
    axioms = theory.axioms
    if axioms is None or (axioms.sorts, axioms.operations) != (theory.sorts, theory.operations):
        return None
    count = len(axioms.laws)
    return theory.laws[count:] if theory.laws[:count] == axioms.laws else None


def format_theory(theory: Theory) -> str:
    """One definition, with every parameter and loop expanded.

    A product of groups that are given by what they do comes after a definition of each factor.
    """
    return _definition(theory, set())[1]


def _definition(theory: Theory, taken: set[str]) -> tuple[str, str]:
    name = unused_name(_identifier(theory.name), {*taken, "product", "free_product"})
    taken.add(name)
    if not isinstance(theory.given_by, Factors):
        return name, _block(theory, name)
    names, texts = zip(
        *(_definition(part, taken) for part in theory.given_by.theories), strict=True
    )
    call = f"{'product' if theory.given_by.direct else 'free_product'}({', '.join(names)})"
    return name, "\n\n".join([*texts, f"{theory.kind} {name} = {call}"])


def _values(theory: Theory, given: Realisation) -> str:
    """`a = ..., b = ...`, one to a line, after the settings that they don't show."""
    settings = []
    if isinstance(given, Permutations):
        values = list(map(format_cycles, given.generators))
        if all(images[-1] == given.degree - 1 for images in given.generators):
            settings.append(f"degree = {given.degree}")
    else:
        values = [format_matrix(each, theory.kind == "lie") for each in given.generators]
        settings += [f"mod = {given.modulus}"] * bool(given.modulus)
    names = map(TermPrinter(theory).generator, theory.generators)
    entries = [*settings, *map("{} = {}".format, names, values)]
    if isinstance(given, Matrices) and given.discrete:
        entries.append(f"discrete = [{', '.join(map(format_matrix, given.discrete))}]")
    return ",\n    ".join(entries)


def _block(theory: Theory, name: str) -> str:
    laws, lines, printer = stated_laws(theory), [], TermPrinter(theory)
    if laws is None:
        declared = [sort for sort in theory.sorts if sort != REAL]
        lines += [f"sort {sort}" for sort in declared if declared != [ELEMENT]]
        lines += [_operation(operation, theory) for operation in theory.operations]
    if isinstance(theory.given_by, Realisation):
        lines.append(f"generators {_values(theory, theory.given_by)}")
    elif theory.generators:
        lines.append(_listed("generators", map(printer.generator, theory.generators)))
    for law in theory.laws if laws is None else laws:
        variables = f"({_parameters(law.variables, theory)})" if law.variables else ""
        lines.append(_listed(f"law {law.name}{variables}:", printer.statements(law)))
    if theory.acts_by and not theory.acts_by.in_prelude:
        lines.append(f"action {_values(theory, theory.acts_by)}")
    keyword = "theory" if laws is None else theory.kind
    body = "".join(f"  {line}\n" for line in lines)
    return f"{keyword} {name} {{\n{body}}}"


def _identifier(name: str) -> str:
    """`Braid_3` for Braid(3)."""
    identifier = re.sub(r"[\x00-&(-/:-@\[-^`{-\x7f]+", "_", name).strip("_")
    return identifier if identifier[:1].isalpha() else f"T{identifier}"


def _listed(head: str, items: Iterable[str]) -> str:
    lines = [head]
    for item in items:
        if lines[-1] is not head and len(lines[-1]) + len(item) + 4 > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {item},"
    return "\n".join(lines).removesuffix(",")


def _needs_stating(sort: Sort, theory: Theory) -> bool:
    return len(theory.sorts) > 1 or bool(sort.extents) or sort == REAL


def _parameters(parameters: Iterable[Parameter], theory: Theory) -> str:
    return ", ".join(
        f"{parameter.name}: {parameter.sort}"
        if _needs_stating(parameter.sort, theory)
        else parameter.name
        for parameter in parameters
    )


def _operation(operation: Operation, theory: Theory) -> str:
    result = f" -> {operation.result}" if _needs_stating(operation.result, theory) else ""
    symbol = (
        f" as {operation.symbol}" + " " * (operation.symbol == "\\") if operation.symbol else ""
    )
    return f"op {operation.name}({_parameters(operation.parameters, theory)}){result}{symbol}"


def open_chains(theory: Theory) -> list[tuple[Law, str]]:
    """The laws written `u = v = w`, each with a warning: papers often mean that all are 1."""
    return [(law, _open_chain(law, theory)) for law in theory.equational_laws if law.open_chain]


def _open_chain(law: Law, theory: Theory) -> str:
    sides = dict.fromkeys(side for each in law.equations for side in (each.lhs, each.rhs))
    chain = " = ".join(format_term(side, theory) for side in sides)
    shown = chain if len(chain) <= 80 else law.name
    return (
        f"the chain `{shown}` has no `= 1`: it makes these words equal to each other only. "
        "If they are all the identity, end it with `= 1`"
    )
