"""Read Coxeter diagrams from relators, and classify the finite ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import gcd, lcm, prod

from algebra_dsl.answers import INFINITE, Size
from algebra_dsl.symbolic.presentation import Presentation
from algebra_dsl.symbolic.solvers.factors import components
from algebra_dsl.theory import Letters

Diagram = dict[int, dict[int, int]]
"""For each generator, those that do not commute with it and the product's order; 0 is infinite."""

_EXCEPTIONAL_PATHS = {
    (3, 4, 3): [2, 6, 8, 12],
    (5, 3): [2, 6, 10],
    (5, 3, 3): [2, 12, 20, 30],
}
_EXCEPTIONAL_STARS: dict[tuple[int, ...], list[int]] = {
    (1, 2, 2): [2, 5, 6, 8, 9, 12],
    (1, 2, 3): [2, 6, 8, 10, 12, 14, 18],
    (1, 2, 4): [2, 8, 12, 14, 18, 20, 24, 30],
}


def read_diagram(presentation: Presentation) -> tuple[Diagram, list[Letters]] | None:
    """The Coxeter group that the relators (s t)^m give, and the relators left over."""
    if len(presentation.involutions) < presentation.rank:
        return None
    orders: dict[frozenset[int], int] = {}
    others = []
    for relator in presentation.folded_relators:
        pair = frozenset(relator)
        if len(pair) == 2:
            orders[pair] = gcd(orders.get(pair, 0), len(relator) // 2)
        else:
            others.append(relator)
    if 1 in orders.values():
        return None
    diagram = {
        one: {
            other: order
            for other in presentation.generators
            if other != one and (order := orders.get(frozenset((one, other)), 0)) != 2
        }
        for one in presentation.generators
    }
    return diagram, others


def coxeter_order(diagram: Diagram, nodes: Iterable[int]) -> Size:
    """The order of the subgroup that `nodes` generate."""
    found = degrees(diagram, nodes)
    return INFINITE if found is None else prod(found)


def degrees(diagram: Diagram, nodes: Iterable[int]) -> list[int] | None:
    """The degrees of a finite subgroup: their product is its order, and their lcm its exponent."""
    found: list[int] = []
    for part in components(nodes, lambda node, rest: rest & diagram[node].keys()):
        inside = set(part)
        piece = {node: {k: m for k, m in diagram[node].items() if k in inside} for node in part}
        if (more := _connected_degrees(piece)) is None:
            return None
        found += more
    return found


def largest_element_order(diagram: Diagram, nodes: Sequence[int]) -> int:
    """A bound for the finite subgroup on `nodes`.

    Each eigenvalue of an element is a root of unity whose order k divides a degree, and where
    the matrices are integers, its phi(k) conjugates take up as many dimensions.
    """
    found = degrees(diagram, nodes) or []
    labels = {label for node in nodes for label in diagram[node].values()}
    if not labels <= {0, 3, 4, 6}:
        return lcm(*found)
    cheapest = {1: 0}
    for root in range(2, max(found, default=1) + 1):
        if any(degree % root == 0 for degree in found):
            cost = sum(gcd(root, k) == 1 for k in range(root))
            for order, used in list(cheapest.items()):
                joint = lcm(order, root)
                if used + cost < cheapest.get(joint, len(found) + 1):
                    cheapest[joint] = used + cost
    return max(cheapest)


def largest_parabolic(diagram: Diagram) -> list[int]:
    """All nodes but one, with the least index, if the diagram is connected and of rank 3 or more.

    The action on its cosets is the orbit of a weight, which spans the space, so it is faithful.
    """
    if len(diagram) < 3 or len(components(diagram, lambda k, rest: rest & diagram[k].keys())) > 1:
        return []
    ends = [node for node, edges in diagram.items() if len(edges) == 1]
    choices = ([node for node in diagram if node != end] for end in ends)
    return max(choices, key=lambda nodes: prod(degrees(diagram, nodes) or []), default=[])


def arm(diagram: Diagram, start: int, towards: int) -> list[int]:
    """The nodes of a tree from `start` through `towards`, up to an end or a fork."""
    path = [start, towards]
    while len(diagram[path[-1]]) == 2:
        path.append(next(node for node in diagram[path[-1]] if node != path[-2]))
    return path


def _connected_degrees(diagram: Diagram) -> list[int] | None:
    rank = len(diagram)
    labels = [label for edges in diagram.values() for label in edges.values()]
    if 0 in labels or len(labels) != 2 * (rank - 1):
        return None
    if rank <= 2:
        return [2, *labels[:1]]
    forks = [node for node, edges in diagram.items() if len(edges) > 2]
    if not forks:
        end = next(node for node, edges in diagram.items() if len(edges) == 1)
        path = arm(diagram, end, *diagram[end])
        along = tuple(diagram[path[place]][path[place + 1]] for place in range(rank - 1))
        along = max(along, along[::-1])
        if along[0] <= 4 and set(along[1:]) == {3}:
            return list(range(2, rank + 2) if along[0] == 3 else range(2, 2 * rank + 1, 2))
        return _EXCEPTIONAL_PATHS.get(along)
    if len(forks) > 1 or set(labels) != {3}:
        return None
    arms = tuple(sorted(len(arm(diagram, forks[0], node)) - 1 for node in diagram[forks[0]]))
    if arms == (1, 1, rank - 3):
        return [*range(2, 2 * rank - 1, 2), rank]
    return _EXCEPTIONAL_STARS.get(arms)
