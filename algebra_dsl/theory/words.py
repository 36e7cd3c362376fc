"""Words in Tietze form: generator k is k, its inverse is -k, and 0 is the identity and pads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from algebra_dsl.errors import AlgebraError
from algebra_dsl.theory.terms import Apply, Generator, Power, Product, Term, Variable

Letters = tuple[int, ...]


@dataclass(frozen=True)
class Relation:
    """One equation between words, with the name of the law that it belongs to."""

    law: str
    lhs: Letters
    rhs: Letters


@dataclass(frozen=True)
class WordOperations:
    """The operations that play the parts of product, identity and inverse."""

    product: str
    identity: str | None = None
    inverse: str | None = None

    def letters(self, term: Term, variables: Mapping[str, int] | None = None) -> Letters:
        """`term` multiplied out, unreduced. `variables` gives each variable a letter."""
        match term:
            case Generator(index):
                return (index,)
            case Variable(name) if variables and name in variables:
                return (variables[name],)
            case Power(base, exponent):
                word = self.letters(base, variables)
                return (word if exponent >= 0 else invert(word)) * abs(exponent)
            case Apply(self.inverse, (argument,)):
                return invert(self.letters(argument, variables))
            case Product(parts) | Apply(self.product | self.identity, parts):
                return tuple(letter for part in parts for letter in self.letters(part, variables))
        raise AlgebraError("this term is not a word in the generators")


def invert(word: Sequence[int]) -> Letters:
    return tuple(-letter for letter in reversed(word))


def free_reduce(word: Iterable[int]) -> Letters:
    """`word` without padding, and with each letter beside its inverse cancelled."""
    reduced: list[int] = []
    for letter in word:
        if reduced and reduced[-1] == -letter:
            reduced.pop()
        elif letter:
            reduced.append(letter)
    return tuple(reduced)


def word_term(word: Iterable[int]) -> Term:
    """The term of a word, with runs of one letter as powers."""
    factors: list[Term] = []
    for letter, run in groupby(letter for letter in word if letter):
        exponent = sum(1 for _ in run) * (1 if letter > 0 else -1)
        generator = Generator(abs(letter))
        factors.append(generator if exponent == 1 else Power(generator, exponent))
    return factors[0] if len(factors) == 1 else Product(tuple(factors))
