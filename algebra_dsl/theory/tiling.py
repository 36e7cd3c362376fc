"""Theories of tiles: which axis each operation joins along, and where a term puts its parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from algebra_dsl.theory.laws import Law
from algebra_dsl.theory.signature import Extent, Operation
from algebra_dsl.theory.terms import Apply, Term, Variable

Path = list[tuple[int, Extent]]
"""The moves from a tile's corner to one of its parts: an axis and a distance, outermost first."""


@dataclass(frozen=True)
class _Layout:
    extents: Sequence[Extent]
    parts: list[tuple[str, Path]]


def joined_axis(operation: Operation) -> int | None:
    """The extent that `operation` adds up, if it is binary and keeps all the others equal."""
    if operation.arity != 2:
        return None
    left, right = (parameter.sort for parameter in operation.parameters)
    if not left.name == right.name == operation.result.name:
        return None
    triples = list(zip(left.extents, right.extents, operation.result.extents, strict=True))
    changed = [axis for axis, (a, b, joined) in enumerate(triples) if not a == b == joined]
    if len(changed) != 1:
        return None
    a, b, joined = triples[changed[0]]
    return changed[0] if a + b == joined else None


def axes_that_must_commute(law: Law, axes: Mapping[str, int]) -> set[tuple[int, int]] | None:
    """Pairs of axes whose commuting proves `law`; None if its sides place their parts apart.

    `axes` gives the joined axis of each operation.
    """
    shapes = {v.name: v.sort.extents for v in law.variables}
    pairs: set[tuple[int, int]] = set()
    for equation in law.equations:
        lhs, rhs = (_lay_out(side, shapes, axes) for side in (equation.lhs, equation.rhs))
        if lhs is None or rhs is None or len(lhs.parts) != len(rhs.parts):
            return None
        unmatched = list(rhs.parts)
        for name, path in lhs.parts:
            twins = (p for p in unmatched if p[0] == name and _offset(p[1]) == _offset(path))
            twin = next(twins, None)
            if twin is None:
                return None
            unmatched.remove(twin)
            if twin[1] != path:
                pairs.update(combinations(sorted(_offset(path)), 2))
    return pairs


def _lay_out(
    term: Term, shapes: Mapping[str, Sequence[Extent]], axes: Mapping[str, int]
) -> _Layout | None:
    if isinstance(term, Variable):
        return _Layout(shapes[term.name], [(term.name, [])])
    if not isinstance(term, Apply):
        return None
    left, right = (_lay_out(argument, shapes, axes) for argument in term.arguments)
    if left is None or right is None:
        return None
    axis = axes[term.operation]
    moved = [(name, _after(axis, left.extents[axis], path)) for name, path in right.parts]
    extents = list(left.extents)
    extents[axis] += right.extents[axis]
    return _Layout(extents, left.parts + moved)


def _after(axis: int, distance: Extent, path: Path) -> Path:
    if path and path[0][0] == axis:
        return [(axis, distance + path[0][1]), *path[1:]]
    return [(axis, distance), *path]


def _offset(path: Path) -> dict[int, Extent]:
    offset: dict[int, Extent] = {}
    for axis, distance in path:
        offset[axis] = offset.get(axis, Extent()) + distance
    return offset
