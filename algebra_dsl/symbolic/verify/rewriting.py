"""Checks of string rewriting: each rule follows from the relations, and the rules are complete.

Letters are characters here. The search says where to rewrite, and the check does the rewriting.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from algebra_dsl.budget import Work
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.verify.rejection import require
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import Pair, invert

Greater = Callable[[str, str], bool]
"""A well-order on strings that concatenation respects."""
Steps = list[int]
"""A place, the number of an equation whose left side stands there, a place, a number, ..."""
Derivation = tuple[str, Steps, Steps]
"""A string, and two ways to rewrite it. The two results are equal."""


class DerivedEquations:
    """The defining equations, and then those derived from them."""

    def __init__(self, presentation: Presentation, encode: Callable[[Letters], str]) -> None:
        self.axioms = [(encode(lhs), encode(rhs)) for lhs, rhs in _axioms(presentation)]
        self._known = list(self.axioms)

    def admit(self, lhs: str, rhs: str, derivation: Derivation) -> int:
        """Returns the number of the new equation."""
        start, to_lhs, to_rhs = derivation
        sides = self.rewritten(start, to_lhs), self.rewritten(start, to_rhs)
        require(sides == (lhs, rhs), "a rewriting rule does not follow from its derivation")
        self._known.append(sides)
        return len(self._known) - 1

    def rewritten(self, text: str, steps: Steps) -> str:
        for place, number in zip(steps[::2], steps[1::2], strict=True):
            lhs, rhs = self._known[number]
            require(place >= 0 and text.startswith(lhs, place), "a rule was used out of place")
            text = text[:place] + rhs + text[place + len(lhs) :]
        return text

    def check_complete(
        self, rules: Mapping[int, tuple[str, str]], greater: Greater, reduce: Callable[[str], Steps]
    ) -> Work[None]:
        """Every string has one normal form under `rules`, and equal strings have the same.

        By Newman's lemma it is enough that rewriting ends, and that overlapping rules agree.
        """
        together = "\U0010ffff".join(lhs for lhs, _ in rules.values())
        for number, (lhs, rhs) in rules.items():
            require(self._known[number] == (lhs, rhs), "a rewriting rule was never derived")
            require(greater(lhs, rhs), "rewriting might never end")
            require(together.find(lhs) == together.rfind(lhs), "one rule's left side holds another")
            yield 3 + len(together) // 500
        for pairs in (self.axioms, _overlaps(dict(rules.values()))):
            for one, other in pairs:
                left, right = reduce(one), reduce(other)
                require(all(k in rules for k in (left + right)[1::2]), "a dropped rule was used")
                joined = self.rewritten(one, left) == self.rewritten(other, right)
                require(joined, "equal words have different normal forms")
                yield 3 + len(left) + len(right)


def check_definition(relators: Sequence[Letters], generator: int, value: Letters) -> None:
    """One of `relators` says that `generator` is `value`, a word in the other generators."""
    wanted = (-generator, *value)
    words = (word for each in relators if len(each) == len(wanted) for word in (each, invert(each)))
    cuts = ((word, word.index(-generator)) for word in words if -generator in word)
    stated = any(word[cut:] + word[:cut] == wanted for word, cut in cuts)
    require(stated and generator not in map(abs, value), "no relation defines a dropped generator")


def _axioms(presentation: Presentation) -> Iterator[Pair]:
    if not presentation.is_group:
        yield from presentation.relations
        return
    yield from (((letter, -letter), ()) for letter in presentation.letters)
    for relator in presentation.folded_relators:
        half = (len(relator) + 1) // 2
        yield relator[:half], invert(relator[half:])


def _overlaps(rules: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Both rewritings of each string in which one left side ends as another starts."""
    starting = defaultdict(list)
    for lhs in rules:
        for cut in range(1, len(lhs)):
            starting[lhs[:cut]].append(lhs)
    for lhs, rhs in rules.items():
        for cut in range(1, len(lhs)):
            for later in starting.get(lhs[cut:], ()):
                yield rhs + later[len(lhs) - cut :], lhs[:cut] + rules[later]
