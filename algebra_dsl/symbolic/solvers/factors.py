"""Find free and direct factors from the shape of the relations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from algebra_dsl.symbolic.presentation import Presentation, cyclic_reduce
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import invert

Parts = list[tuple[int, ...]]


def free_parts(presentation: Presentation) -> Parts:
    """Sets of generators that share no relation."""
    linked = _links(presentation, (support for support, _ in _supports(presentation)))
    return components(presentation.generators, lambda generator, rest: linked[generator] & rest)


def direct_parts(presentation: Presentation) -> Parts:
    """Sets of generators that are stated to commute with each other, and share nothing else."""
    supports = list(_supports(presentation))
    commuting = _links(presentation, (support for support, commutes in supports if commutes))
    linked = _links(presentation, (support for support, commutes in supports if not commutes))
    return components(
        presentation.generators,
        lambda generator, rest: (rest - commuting[generator]) | (linked[generator] & rest),
    )


def is_commutative(presentation: Presentation) -> bool:
    """Whether every two generators are stated to commute."""
    pairs = {support for support, commutes in _supports(presentation) if commutes}
    return len(pairs) == presentation.rank * (presentation.rank - 1) // 2


def components(nodes: Iterable[int], neighbours: Callable[[int, set[int]], set[int]]) -> Parts:
    """Connected components. `neighbours(node, rest)` gives those of `node` among `rest`."""
    rest = set(nodes)
    parts = []
    for first in sorted(rest):
        if first in rest:
            rest.remove(first)
            part = [first]
            for node in part:
                found = neighbours(node, rest)
                rest -= found
                part.extend(found)
            parts.append(tuple(sorted(part)))
    return parts


def _supports(presentation: Presentation) -> Iterator[tuple[frozenset[int], bool]]:
    """For each relation: its generators, and whether it only says that two of them commute."""
    if presentation.is_group:
        for relator in presentation.relators:
            yield frozenset(map(abs, relator)), _is_commutator(relator, presentation.involutions)
    else:
        for lhs, rhs in presentation.relations:
            yield frozenset(lhs + rhs), len(lhs) == len(set(lhs)) == 2 and lhs[::-1] == rhs


def _is_commutator(relator: Letters, involutions: frozenset[int]) -> bool:
    if len(relator) != 4 or abs(relator[0]) == abs(relator[1]):
        return False
    commutator = relator[:2] + invert(relator[1::-1])
    return cyclic_reduce(relator, involutions) == cyclic_reduce(commutator, involutions)


def _links(presentation: Presentation, supports: Iterable[frozenset[int]]) -> dict[int, set[int]]:
    """A graph that connects each support, by a star."""
    linked: dict[int, set[int]] = {generator: set() for generator in presentation.generators}
    for support in filter(None, supports):
        centre = min(support)
        linked[centre] |= support
        for generator in support:
            linked[generator].add(centre)
    return linked
