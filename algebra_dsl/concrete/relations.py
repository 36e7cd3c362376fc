"""Short relations among permutations or matrices, and whether they define the group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, groupby, islice
from math import inf

import numpy as np

from algebra_dsl.answers import INFINITE
from algebra_dsl.budget import Result, Work
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.colouring import Colouring
from algebra_dsl.concrete.groups import ConcreteGroup, MatrixGroup, PermutationGroup, concrete_group
from algebra_dsl.concrete.orbits import Orbit, as_permutations, distinct_letters, infinite_word
from algebra_dsl.limits import MAX_EXPONENT, MAX_LISTED_ORDER
from algebra_dsl.theory import Letters
from algebra_dsl.theory.numbers import InexactError
from algebra_dsl.theory.realisations import Realisation
from algebra_dsl.theory.words import invert, period

# Work is counted and not timed, so that a text has the same laws on every machine.
_WORK = 1_000_000
_MOST_PATH_EDGES = 20_000_000
_MOST_TOWER_PATHS = 60_000
_BALL_SIZE, _BALL_RADIUS = 2_000, 6
_LONGEST_POWER = 130


@lru_cache(maxsize=16)
def derive_relators(
    realisation: Realisation, stated: tuple[Letters, ...], wanted: bool
) -> tuple[tuple[Letters, ...], bool]:
    """Relators to add to the `stated` ones, which must hold, and whether all define the group.

    Unless more are `wanted`, they are added only where that is known to define the group.
    """
    group = given = concrete_group(realisation)
    if not group.rank or (stated and _tower_defines(group, stated)):
        return (), True
    if group.rank == 1 and (order := within(group.order(group.letters[1], inf))):
        relators = () if order == INFINITE else ((1,) * min(order, MAX_EXPONENT + 1),)
        if order == INFINITE or order <= MAX_EXPONENT:
            return tuple(word for word in relators if word not in stated), True
    if isinstance(group, MatrixGroup) and not within(infinite_word(group, 100), _WORK // 4):
        permuted = within(as_permutations(group, MAX_LISTED_ORDER))
        group = permuted or group
    if isinstance(group, PermutationGroup) and (elements := listed_elements(group)):
        found, whole = _closing_relators(elements, stated)
        if whole and all(group.is_identity(group.element(word)) for word in found):
            return found, True
    cheaper = min(given, group, key=lambda each: each.cost * len(each.letters[0]))
    found = _short_relators(cheaper, stated) if wanted else ()
    return found, bool(found) and _tower_defines(group, (*stated, *found))


def within(work: Work[Result], most: float = _WORK) -> Result | None:
    """The result, or None if it takes more than `most`."""
    try:
        while most >= 0:
            most -= next(work)
    except StopIteration as end:
        result: Result = end.value
        return result
    except InexactError:
        pass
    return None


def listed_elements(group: PermutationGroup) -> Orbit | None:
    """The orbit of a base that a random search found, if it is small: very likely all elements."""
    chain = StabiliserChain(group)
    within(chain.search(MAX_LISTED_ORDER + 1, patience=30))
    if chain.size > MAX_LISTED_ORDER:
        return None
    base = chain.base[None] if chain.levels else group.letters[:1, :1]
    orbit = Orbit(group, base, distinct_letters(group))
    return orbit if within(orbit.grow(MAX_LISTED_ORDER), 2 * _WORK) else None


def _closing_relators(orbit: Orbit, stated: Sequence[Letters]) -> tuple[tuple[Letters, ...], bool]:
    """Again and again, the shortest loop that is not yet coloured; and whether none is left."""
    rank = orbit.group.rank
    colouring = Colouring(orbit, rank)
    involutions = {k for k in range(1, rank + 1) if -k not in orbit.letters}
    depths = np.array([*orbit.depths, 0])
    lengths = np.tile(depths, rank) + depths[colouring.ends]
    found: list[Letters] = []
    room = _MOST_PATH_EDGES

    def candidates() -> Iterator[Letters]:
        yield from stated
        # A generator that is 1 is better said so than that its square is.
        for k in sorted(involutions):
            if colouring.open[(k - 1) * colouring.width :][: colouring.width].any():
                yield (k,) if colouring.moves[k, 0] == 0 else (k, k)
        while (edges := np.flatnonzero(colouring.open)).size:
            edge = edges[lengths[edges].argmin()]
            letter, source = divmod(int(edge), colouring.width)
            loop = (*orbit.word(source), letter + 1, *invert(orbit.word(colouring.ends[edge])))
            yield _tidied(loop, involutions)
            if orbit.pending:  # Rotated, the loop may leave a ball, from which nothing is proved.
                colouring.colour(np.array([edge]))

    for relator in candidates():
        room -= (len(relator) + 4) * max(len(orbit), 1000)
        if room < 0:
            break
        if relator:
            colouring.add(relator)
        found.append(relator)
    new = tuple(word for word in dict.fromkeys(found) if word not in stated)
    return new, not colouring.open.any()


def _tidied(loop: Letters, involutions: set[int]) -> Letters:
    """A cyclically reduced conjugate of it or its inverse, with few inverse letters."""
    while len(loop) > 2 and loop[0] == -loop[-1]:
        loop = loop[1:-1]
    both = [tuple(abs(k) if abs(k) in involutions else k for k in w) for w in (loop, invert(loop))]
    best = min(both, key=lambda word: sum(k < 0 for k in word))
    keys = [(k < 0, abs(k)) for k in best]
    starts = range(period(best)) if len(best) <= _LONGEST_POWER else [0]
    start = min(starts, key=lambda k: keys[k:] + keys[:k])
    return best[start:] + best[:start]


def _short_relators(group: ConcreteGroup, stated: Sequence[Letters]) -> tuple[Letters, ...]:
    """The loops of a ball around the identity, and the orders of short words."""
    letters = distinct_letters(group)
    ball = Orbit(group, group.letters[:1], letters)
    within(ball.grow(_BALL_SIZE, _BALL_RADIUS), _WORK // 4)
    powers: list[Letters] = []
    within(_find_powers(group, letters, powers), _WORK // 2)
    orders = [word for word in powers if len(set(word)) == 1 and word not in stated]
    found = [*orders, *_closing_relators(ball, [*stated, *orders])[0]]
    # A few relations for each set of generators: more would mostly repeat what those say.
    involutions = {k for k in letters if k > 0 and -k not in letters}
    known = [*stated, *found]
    counts = Counter(frozenset(map(abs, word)) for word in known)
    commuting = {frozenset(map(abs, word)) for word in known if _is_commutator(word, involutions)}
    for word in sorted((_tidied(word, involutions) for word in powers), key=len):
        support = frozenset(map(abs, word))
        spare = counts[support] < (4 if group.rank == 2 else 1) and support not in commuting
        if len(support) > 1 and spare and word not in (*stated, *found):
            found.append(word)
            counts[support] += 1
    return tuple(found)


def _is_commutator(word: Letters, involutions: set[int]) -> bool:
    return len(word) == 4 and all(
        word[k] == -word[k + 2] or (word[k] == word[k + 2] and word[k] in involutions)
        for k in (0, 1)
    )


def _find_powers(group: ConcreteGroup, letters: Sequence[int], found: list[Letters]) -> Work[None]:
    generators = range(1, group.rank + 1)
    mixed = (
        word
        for exponents in (
            (1, 1),
            (1, -1),
            (1, 1, -1, -1),
            (2, 1),
            (1, 2),
            (2, 2),
            (2, -1),
            (2, 1, -2, -1),
        )
        for pair in combinations(generators, 2)
        if (word := _syllables(pair * 2, exponents, letters))
    )
    for word in (*((k,) for k in generators), *islice(mixed, 400)):
        most = _LONGEST_POWER // len(word) if len(word) > 1 else 8 * _LONGEST_POWER
        order = yield from group.order(group.element(word), most)
        if isinstance(order, int) and order <= most:
            found.append(word * order)


def _syllables(bases: Sequence[int], exponents: Sequence[int], letters: Sequence[int]) -> Letters:
    """The word with these powers, or nothing if it squares a generator that is its own inverse."""
    pairs = list(zip(bases, exponents, strict=False))
    if any(abs(exponent) > 1 and -base not in letters for base, exponent in pairs):
        return ()
    return tuple(k if e > 0 else -k for k, e in pairs for _ in range(abs(e)))


def _tower_defines(group: ConcreteGroup, relators: Sequence[Letters]) -> bool:
    """Where each generator moves a point that the earlier ones fix, colour that point's orbit.

    Its length is then both an upper bound on the index of the earlier generators' subgroup in the
    presented group, and a lower bound on that index among the permutations.
    """
    if not isinstance(group, PermutationGroup) or group.rank * len(relators) > _MOST_TOWER_PATHS:
        return False
    reached = np.logical_or.accumulate(group.action != group.letters[0])
    newly_moved = np.diff(reached, axis=0, prepend=False)
    if not newly_moved.any(axis=1).all():
        return False
    for rank, moved in enumerate(newly_moved, 1):
        earlier = [word for word in relators if word and max(map(abs, word)) <= rank]
        if len(moved) * sum(map(len, earlier)) > _MOST_PATH_EDGES // group.rank:
            return False
        start = group.letters[:1, np.flatnonzero(moved)[-1:]]
        orbit = Orbit(group, start, distinct_letters(group, rank))
        within(orbit.grow(inf), inf)
        colouring = Colouring(orbit, rank)
        colouring.colour(np.arange(rank - 1) * colouring.width)
        for _, words in groupby(sorted(earlier, key=len), len):
            colouring.add(*words)
        if colouring.open.any():
            return False
    return True
