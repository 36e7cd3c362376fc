"""Ways to turn a word into one that should get the same output: rewrites and symmetries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from random import Random
from typing import NamedTuple

from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.laws.knowledge import engine_for
from algebra_dsl.symbolic import Answer
from algebra_dsl.syntax import read_word
from algebra_dsl.theory import Apply, Law, Letters, Product, Theory
from algebra_dsl.theory.printing import format_word
from algebra_dsl.theory.terms import subterms
from algebra_dsl.theory.words import invert, substitute_words

Pair = tuple[Letters, Letters]
Invariance = str | Mapping[str, str | Sequence[int]]
"""`"conjugation"`, `"inversion"`, or an automorphism as the images of the generators."""

PADDING = "padding"
"""Stands in for the identity law in a semigroup, where 0 still pads."""

_PAD_RUNS = (1, 2, 5, 16)
_MOST_LETTER_INSTANCES = 400
_RANDOM_INSTANCES = 32
_LONGEST_INSTANCE = 6


@dataclass(frozen=True, slots=True)
class Rewrite:
    """`lhs` may be replaced by `rhs` anywhere in a word."""

    law: str
    lhs: Letters
    rhs: Letters

    @property
    def size(self) -> int:
        return max(len(self.lhs), len(self.rhs))

    @property
    def pads(self) -> bool:
        return 0 in self.rhs

    def pair(self, left: Letters, right: Letters) -> Pair:
        return left + self.lhs + right, left + self.rhs + right

    def describe(self, theory: Theory) -> str:
        if self.pads:
            return "padding with 0"
        return f"`{format_word(self.lhs, theory)} = {format_word(self.rhs, theory)}`"


@dataclass(frozen=True, slots=True)
class Symmetry:
    """A map of the whole word `left + right`."""

    law: str
    description: str
    image: Callable[[Letters, Letters], Letters]
    size: int = 0

    def pair(self, left: Letters, right: Letters) -> Pair:
        return left + right, self.image(left, right)

    def describe(self, theory: Theory) -> str:
        return self.description


Move = Rewrite | Symmetry


class Case(NamedTuple):
    """One move in one context."""

    move: Move
    left: Letters = ()
    right: Letters = ()

    def pair(self) -> Pair:
        return self.move.pair(self.left, self.right)

    def size(self) -> int:
        return sum(map(len, self.pair()))

    def rank(self) -> tuple[int, list[tuple[int, bool]]]:
        """Shorter cases come first, and then those with earlier letters, inverses last."""
        u, v = self.pair()
        return len(u + v), [(abs(letter), letter < 0) for letter in u + v]


def rewrites_of(theory: Theory, random: Random, max_length: int | None = None) -> list[Rewrite]:
    """Every law as rewrites. Associativity gives none, since words have no brackets."""
    rewrites = [
        rewrite
        for law in theory.laws
        if law.variables
        for rewrite in _instances(law, theory, random)
    ]
    if not any(rewrite.pads for rewrite in rewrites):
        rewrites += _pad_runs(PADDING)
    rewrites += [Rewrite(each.law, each.lhs, each.rhs) for each in theory.relations]
    if max_length is None or theory.kind != "group":
        return rewrites
    return [each if each.pads or each.size <= max_length else _balanced(each) for each in rewrites]


def _balanced(rewrite: Rewrite) -> Rewrite:
    """The same relation of a group, with half of its letters on each side."""
    relator = rewrite.lhs + invert(rewrite.rhs)
    half = (len(relator) + 1) // 2
    return Rewrite(rewrite.law, relator[:half], invert(relator[half:]))


def _instances(law: Law, theory: Theory, random: Random) -> list[Rewrite]:
    """`law` with each choice of letters for its variables, and if need be with random words."""
    roles = theory.word_operations
    assert roles is not None
    first, count, patterns = len(theory.generators) + 1, len(law.variables), theory.word_pairs(law)
    if all(lhs == rhs for lhs, rhs in patterns):
        sides = (side for equation in law.equations for side in (equation.lhs, equation.rhs))
        identities = (Product(), Apply(str(roles.identity)))
        has_identity = any(part in identities for side in sides for part in subterms(side))
        return _pad_runs(law.name) if has_identity else []
    # What an axiom says of a word follows from what it says of letters; x^3 = 1 does not.
    samples = 0 if theory.holds_freely(law) else _RANDOM_INSTANCES * count
    rewrites = (
        Rewrite(law.name, substitute_words(lhs, images), substitute_words(rhs, images))
        for values in _values(count, samples, theory, random)
        for images in [dict(enumerate(values, first))]
        for lhs, rhs in patterns
    )
    return [rewrite for rewrite in dict.fromkeys(rewrites) if rewrite.lhs != rewrite.rhs]


def _values(
    count: int, samples: int, theory: Theory, random: Random
) -> Iterator[Sequence[Letters]]:
    singles = [(letter,) for letter in theory.alphabet]
    yield from islice(product(singles, repeat=count), max(len(singles), _MOST_LETTER_INSTANCES))
    for _ in range(samples):
        lengths = [random.randint(1, _LONGEST_INSTANCE) for _ in range(count)]
        yield [tuple(random.choices(theory.alphabet, k=length)) for length in lengths]


def _pad_runs(law: str) -> list[Rewrite]:
    return [Rewrite(law, (), (0,) * count) for count in _PAD_RUNS]


def symmetries_of(invariances: Invariance | Iterable[Invariance], theory: Theory) -> list[Symmetry]:
    if isinstance(invariances, str | Mapping):
        invariances = [invariances]
    symmetries: list[Symmetry] = []
    automorphisms = 0
    for invariance in invariances:
        if isinstance(invariance, Mapping):
            automorphisms += 1
            name = "automorphism" + (f"_{automorphisms}" if automorphisms > 1 else "")
            symmetries.append(_automorphism(name, invariance, theory))
        elif invariance == "conjugation":
            symmetries += _conjugations(theory)
        elif invariance == "inversion" and theory.kind == "group":
            symmetries.append(Symmetry("inversion", "inversion", lambda u, v: invert(u + v)))
        elif invariance == "inversion":
            raise AlgebraError(f"{theory.name} is not a group, so its words have no inverses")
        else:
            raise AlgebraError(
                f"there is no invariance `{invariance}`",
                hint=suggest(str(invariance), ("conjugation", "inversion"))
                + '\nAn automorphism is a mapping, such as {"a": "b", "b": "a"}.',
            )
    return symmetries


def _conjugations(theory: Theory) -> list[Symmetry]:
    def by(letter: int) -> Symmetry:
        description = f"conjugation by {format_word((letter,), theory)}"
        return Symmetry("conjugation", description, lambda u, v: (-letter, *u, *v, letter), 2)

    shift = Symmetry("conjugation", "the conjugation of u v to v u", lambda u, v: v + u)
    return [shift, *(map(by, theory.alphabet) if theory.kind == "group" else ())]


def _automorphism(
    name: str, mapping: Mapping[str, str | Sequence[int]], theory: Theory
) -> Symmetry:
    """Generators that `mapping` leaves out stay fixed."""
    images = {}
    for source, target in mapping.items():
        word = read_word([source] if isinstance(source, int) else source, theory)
        if len(word) != 1 or word[0] < 1:
            hint = suggest(str(source), theory.generators)
            raise AlgebraError(f"`{source}` is not a generator of {theory.name}", hint=hint)
        images[word[0]] = read_word([target] if isinstance(target, int) else target, theory)
    for relation in theory.relations:
        lhs, rhs = substitute_words(relation.lhs, images), substitute_words(relation.rhs, images)
        if engine_for(theory).equal(lhs, rhs) is Answer.NO:
            raise AlgebraError(
                f"this map is not an automorphism of {theory.name}: it breaks `{relation.law}`",
                hint=f"`{format_word(lhs, theory)}` and `{format_word(rhs, theory)}` differ.",
            )
    arrows = ", ".join(
        f"{format_word((letter,), theory)} -> {format_word(image, theory)}"
        for letter, image in images.items()
    )
    return Symmetry(name, f"the map {arrows}", lambda u, v: substitute_words(u + v, images))
