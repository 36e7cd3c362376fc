"""A presentation as plain integers, in the forms that the algorithms want."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from algebra_dsl.errors import AlgebraError
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.words import Pair, free_reduce, invert


@dataclass(frozen=True)
class Presentation:
    """A group or monoid on the generators 1..rank. A semigroup is read with 1 adjoined."""

    rank: int
    relations: tuple[Pair, ...]
    is_group: bool = True

    @classmethod
    def of(cls, theory: Theory) -> Presentation:
        """The relations of `theory`, without its `identities`."""
        pairs = tuple((relation.lhs, relation.rhs) for relation in theory.relations)
        return cls(len(theory.generators), pairs, theory.kind == "group")

    @classmethod
    def of_group(cls, theory: Theory, purpose: str) -> Presentation:
        """For work that is wrong unless the relations present a group."""
        if theory.kind != "group":
            raise AlgebraError(f"{purpose} needs a group, and {theory.name} is not one")
        if theory.identities:
            law = theory.identities[0].name
            raise AlgebraError(
                f"{purpose} needs relations alone, and the law `{law}` has variables"
            )
        if not theory.presented:
            message = f"{purpose} needs relations that define {theory.name}, and none are known"
            raise AlgebraError(message)
        return cls.of(theory)

    @property
    def generators(self) -> range:
        return range(1, self.rank + 1)

    @property
    def is_free(self) -> bool:
        return not (self.relators if self.is_group else self.relations)

    @cached_property
    def relators(self) -> tuple[Letters, ...]:
        """Cyclically reduced words equal to 1; for a monoid, in its universal group."""
        words = (cyclic_reduce(lhs + invert(rhs)) for lhs, rhs in self.relations)
        return tuple(dict.fromkeys(word for word in words if word))

    @cached_property
    def involutions(self) -> frozenset[int]:
        """The generators whose square is a relator."""
        return frozenset(
            abs(word[0]) for word in self.relators if len(word) == 2 and word[0] == word[1]
        )

    @cached_property
    def folded_relators(self) -> tuple[Letters, ...]:
        """The other relators, with each involution written as its own inverse."""
        words = (cyclic_reduce(word, self.involutions) for word in self.relators)
        return tuple(dict.fromkeys(word for word in words if word))

    @cached_property
    def group_letters(self) -> Letters:
        """1, -1, 2, -2, ..., without the inverses of involutions."""
        return tuple(
            letter
            for generator in self.generators
            for letter in (generator, -generator)
            if -letter not in self.involutions
        )

    @cached_property
    def letters(self) -> Letters:
        """The letters that shortest words are made of."""
        return self.group_letters if self.is_group else tuple(self.generators)

    @cached_property
    def columns(self) -> dict[int, int]:
        """Each letter's place in `group_letters`. An involution shares it with its inverse."""
        places = {letter: place for place, letter in enumerate(self.group_letters)}
        return places | {-generator: places[generator] for generator in self.involutions}

    @cached_property
    def inverse_columns(self) -> list[int]:
        return [self.columns[-letter] for letter in self.group_letters]

    def split(self, parts: Sequence[Sequence[int]]) -> list[Presentation]:
        """Each set of generators, renumbered from 1, with the relations that mention no others."""
        names = [renumbering(part) for part in parts]
        places = {letter: place for place, letters in enumerate(names) for letter in letters}
        kept: list[list[Pair]] = [[] for _ in parts]
        for lhs, rhs in ((word, ()) for word in self.relators) if self.is_group else self.relations:
            touched = set(map(places.get, lhs + rhs))
            if len(touched) == 1 and (place := touched.pop()) is not None:
                kept[place].append((project(lhs, names[place]), project(rhs, names[place])))
        return [
            Presentation(len(part), tuple(pairs), self.is_group)
            for part, pairs in zip(parts, kept, strict=True)
        ]


def renumbering(generators: Sequence[int]) -> dict[int, int]:
    """Maps the letters of `generators` to those of 1, 2, ..."""
    return {
        sign * generator: sign * place
        for place, generator in enumerate(generators, 1)
        for sign in (1, -1)
    }


def project(word: Iterable[int], names: dict[int, int]) -> Letters:
    """`word` renamed, without the letters that have no new name."""
    return tuple(names[letter] for letter in word if letter in names)


def embed(word: Iterable[int], generators: Sequence[int]) -> Letters:
    """`word` with `generators[k - 1]` in place of generator k, which undoes a `renumbering`."""
    return tuple(generators[k - 1] if k > 0 else -generators[-k - 1] for k in word)


def cyclic_reduce(word: Iterable[int], involutions: frozenset[int] = frozenset()) -> Letters:
    """A shortest conjugate of `word` in the free product of infinite cycles and `involutions`."""

    def inverse(letter: int) -> int:
        return abs(letter) if abs(letter) in involutions else -letter

    reduced: list[int] = []
    for letter in free_reduce(word):
        if reduced and reduced[-1] == inverse(letter):
            reduced.pop()
        else:
            reduced.append(inverse(-letter))
    cut = 0
    while 2 * cut + 1 < len(reduced) and reduced[cut] == inverse(reduced[-1 - cut]):
        cut += 1
    return tuple(reduced[cut : len(reduced) - cut])
