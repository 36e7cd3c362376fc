"""Ways to turn a word into one that should get the same output: rewrites and symmetries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.laws.words.rewrites import Pair, Rewrite
from algebra_dsl.symbolic import Answer
from algebra_dsl.symbolic.knowledge import engine_for
from algebra_dsl.syntax import read_word
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.printing import format_word
from algebra_dsl.theory.words import invert, on_strands, strand_count, substitute_words

Invariance = str | Mapping[str, str | Sequence[int]]
"""The name of a symmetry, or an automorphism as the images of the generators."""

_NAMES = ("conjugation", "inversion", "markov")


@dataclass(frozen=True, slots=True)
class Symmetry:
    """A map of the whole word `left + right`."""

    law: str
    description: str
    image: Callable[[Letters, Letters], Letters]
    size: int = 0
    align: Callable[[Pair], Pair] | None = None
    """What its own two words go through, and those of every law that is tested beside it."""
    without: int = 0
    """A generator to take out of the word first, because the map is not defined with it."""

    def pair(self, left: Letters, right: Letters) -> Pair:
        if self.without:
            left, right = (tuple(k for k in u if abs(k) != self.without) for u in (left, right))
        pair = left + right, self.image(left, right)
        return self.align(pair) if self.align else pair

    def describe(self, theory: Theory) -> str:
        return self.description


Move = Rewrite | Symmetry


class Continued(tuple[int, ...]):
    """A word whose output is read at the position `read_at`, before its end."""

    read_at: int


class WordCausality(Symmetry):
    """The output at a position is that of the word up to there, whatever letters follow."""

    def __init__(self) -> None:
        super().__init__("causality", "reading on past the end of the first", lambda u, _: u)

    def pair(self, left: Letters, right: Letters) -> Pair:
        if not left:  # There is no position to read.
            left, right = right[:1], right[1:]
        word = Continued(left + right)
        word.read_at = len(left) - 1
        return left, word


class Case(NamedTuple):
    """One move in one context."""

    move: Move
    left: Letters = ()
    right: Letters = ()

    @property
    def law(self) -> str:
        return self.move.law

    def pair(self) -> Pair:
        return self.move.pair(self.left, self.right)

    def size(self) -> int:
        return sum(map(len, self.pair()))

    def rank(self) -> tuple[int, list[tuple[int, bool]]]:
        """Shorter cases come first, and then those with earlier letters, inverses last."""
        u, v = self.pair()
        return len(u + v), [(abs(letter), letter < 0) for letter in u + v]


def symmetries_of(invariances: Invariance | Iterable[Invariance], theory: Theory) -> list[Symmetry]:
    if isinstance(invariances, str | Mapping) or not isinstance(invariances, Iterable):
        invariances = [invariances]
    symmetries: list[Symmetry] = []
    automorphisms = 0
    for invariance in invariances:
        if isinstance(invariance, Mapping):
            automorphisms += 1
            name = "automorphism" + (f"_{automorphisms}" if automorphisms > 1 else "")
            symmetries.append(_automorphism(name, invariance, theory))
        elif not isinstance(invariance, str):
            raise AlgebraError(
                f"an invariance is a name or a mapping, not a {type(invariance).__name__}",
                hint='Use "conjugation", "inversion", "markov", or the images of the generators, '
                'as in {"a": "b", "b": "a"}.\nFor a function that moves inputs, see `ad.action`.',
            )
        elif invariance == "conjugation":
            symmetries += _conjugations(theory)
        elif invariance in _NAMES and theory.kind != "group":
            raise AlgebraError(f"{theory.name} is not a group, so its words have no inverses")
        elif invariance == "inversion":
            symmetries.append(Symmetry("inversion", "inversion", lambda u, v: invert(u + v)))
        elif invariance == "markov":
            symmetries += _markov_moves(theory)
        else:
            raise AlgebraError(
                f"there is no invariance `{invariance}`",
                hint=suggest(str(invariance), _NAMES)
                + '\nAn automorphism is a mapping, such as {"a": "b", "b": "a"}.',
            )
    return symmetries


def _conjugations(theory: Theory) -> list[Symmetry]:
    def by(letter: int) -> Symmetry:
        description = f"conjugation by {format_word((letter,), theory)}"
        return Symmetry("conjugation", description, lambda u, v: (-letter, *u, *v, letter), 2)

    shift = Symmetry("conjugation", "the conjugation of u v to v u", lambda u, v: v + u)
    if theory.kind != "group":
        return [shift]
    # Its letters cancel only across the whole word, which is where rounding does the most harm.
    by_word = Symmetry("conjugation", "conjugation by a word", _conjugated_by_left)
    return [shift, *map(by, theory.alphabet), by_word]


def _conjugated_by_left(left: Letters, right: Letters) -> Letters:
    return (*left, *left, *right, *invert(left))


def _markov_moves(theory: Theory) -> list[Symmetry]:
    """What leaves the closure of a braid as it is. Its strands are its highest generator + 1."""

    def stabilisation(sign: int, name: str) -> Symmetry:
        def image(u: Letters, v: Letters) -> Letters:
            return (*u, *v, sign * strand_count(u + v))

        return Symmetry("markov", f"{name} stabilisation", image, 1, without=len(theory.generators))

    conjugations = (
        replace(each, law="markov", align=_on_the_same_strands) for each in _conjugations(theory)
    )
    return [*conjugations, stabilisation(1, "positive"), stabilisation(-1, "negative")]


def _on_the_same_strands(pair: Pair) -> Pair:
    strands = strand_count(pair[0] + pair[1])
    return on_strands(pair[0], strands), on_strands(pair[1], strands)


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
