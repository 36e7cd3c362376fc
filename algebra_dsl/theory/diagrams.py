"""String diagrams: which operations compose them, and when two terms draw the same one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from algebra_dsl.theory.laws import AnyLaw, Law
from algebra_dsl.theory.signature import Extent, Operation
from algebra_dsl.theory.terms import Apply, Term, Variable
from algebra_dsl.theory.theory import Theory

_MOST_BOXES = 500

Wire = tuple[int, str]
"""A number, and the size that it stands for: a name, or "" for a single wire."""
Box = tuple[Term, Sequence[Wire], Sequence[Wire]]


@dataclass(frozen=True)
class DiagramOperations:
    """The part that each operation plays, read from its sorts and whatever its name."""

    theory: Theory
    roles: Mapping[str, str]
    """`then`, `after` (the same, from right to left), `beside`, `wire`, `number` or `box`."""

    @classmethod
    def of(cls, theory: Theory) -> DiagramOperations | None:
        """None unless the one sort has two extents. An operation of no known kind is left out."""
        if len(theory.sorts) != 1 or len(theory.sorts[0].extents) != 2:
            return None
        roles = {each.name: role for each in theory.operations if (role := _role(each))}
        found = cls(theory, roles)
        for law in theory.equational_laws:
            for each in law.equations:
                for sides in ((each.lhs, each.rhs), (each.rhs, each.lhs)):
                    roles |= dict.fromkeys(found._identities(law, *sides), "wire")
        return found

    def shape(self, term: Term, shapes: Mapping[str, tuple[int, int]]) -> tuple[int, int, int]:
        """The wires going in and coming out, and the most of both together in any part."""
        if isinstance(term, Variable):
            return *shapes[term.name], sum(shapes[term.name])
        assert isinstance(term, Apply)
        if not term.arguments:
            ins, outs = (x.constant for x in self.theory.operation(term.operation).result.extents)
            return ins, outs, ins + outs
        first, second = (self.shape(part, shapes) for part in self.in_order(term))
        ins, outs = first[0], second[1]
        if self.roles[term.operation] == "beside":
            ins, outs = first[0] + second[0], first[1] + second[1]
        return ins, outs, max(ins + outs, first[2], second[2])

    def in_order(self, term: Apply) -> Sequence[Term]:
        return term.arguments[:: -1 if self.roles[term.operation] == "after" else 1]

    def holds_freely(self, law: Law) -> bool:
        """Whether the sides of each equation join the same boxes by the same wires."""
        forms = [self._canonical(side, law) for side in law.terms()]
        return None not in forms and forms[::2] == forms[1::2]

    def _identities(self, law: Law, side: Term, other: Term) -> list[str]:
        """The `w` of a law `w >> f = f` or `f >> w = f`, in which f has any shape that fits."""
        if not (
            isinstance(side, Apply) and isinstance(other, Variable) and other in side.arguments
        ):
            return []
        is_general = any(x.multiples for x in self.theory.sort_of(other, law.variables).extents)
        is_composed = self.roles.get(side.operation) in ("then", "after")
        return [
            part.operation
            for part in side.arguments
            if is_general and is_composed and isinstance(part, Apply)
            if self.roles.get(part.operation) == "box"
        ]

    def _canonical(self, term: Term, law: AnyLaw) -> object:
        """None where bundles of wires meet that are not cut in the same places."""
        numbers, boxes, joined = count(), list[Box](), dict[Wire, Wire]()

        def bundle(extent: Extent) -> list[Wire]:
            sizes = [name for name, times in extent.multiples for _ in range(times)]
            if extent.constant < 0:
                raise LookupError
            return [(next(numbers), size) for size in (*sizes, *[""] * extent.constant)]

        def ends(term: Term) -> tuple[list[Wire], list[Wire]]:
            if isinstance(term, Apply) and term.arguments:
                (ins, middle), (taken, outs) = map(ends, self.in_order(term))
                if self.roles[term.operation] == "beside":
                    return ins + taken, middle + outs
                if [size for _, size in middle] != [size for _, size in taken]:
                    raise LookupError
                joined.update(zip(taken, middle, strict=True))
                return ins, outs
            ins, outs = map(bundle, self.theory.sort_of(term, law.variables).extents)
            if isinstance(term, Apply) and self.roles[term.operation] == "wire":
                return ins, ins
            boxes.append((term, ins, outs))
            return ins, outs

        def whole(wires: Sequence[Wire]) -> list[Wire]:
            return [whole([joined[wire]])[0] if wire in joined else wire for wire in wires]

        try:
            ins, outs = map(whole, ends(term))
        except LookupError:
            return None
        if len(boxes) > _MOST_BOXES:
            return None
        boxes = [(label, whole(above), whole(below)) for label, above, below in boxes]
        reached, form = _walk(boxes, [], [*ins, *outs])
        # A part that touches no end is described from each of its boxes.
        apart = (_walk(boxes, [at], [])[1] for at in range(len(boxes)) if at not in reached)
        return len(ins), form, sorted(map(repr, apart))


def _walk(boxes: Sequence[Box], first: list[int], ends: list[Wire]) -> tuple[list[int], object]:
    """The boxes that can be reached, and their wires, numbered as they are met."""
    makers = {wire: at for at, box in enumerate(boxes) for wire in box[2]}
    takers = {wire: at for at, box in enumerate(boxes) for wire in box[1]}
    order, wires = (
        list(first),
        [*ends, *(x for at in first for x in (*boxes[at][1], *boxes[at][2]))],
    )
    for wire in wires:
        for at in (makers.get(wire), takers.get(wire)):
            if at is not None and at not in order:
                order.append(at)
                wires += [*boxes[at][1], *boxes[at][2]]
    numbers = {wire: number for number, wire in enumerate(dict.fromkeys(wires))}
    return order, ([boxes[at][0] for at in order], [numbers[wire] for wire in wires])


def _role(operation: Operation) -> str | None:
    if not operation.arity:
        has_wires = any(each.constant or each.multiples for each in operation.result.extents)
        return "number" if (operation.symbol or " ")[0].isdigit() and not has_wires else "box"
    if operation.arity != 2:
        return None
    (a, b), (c, d) = (parameter.sort.extents for parameter in operation.parameters)
    if not all(
        each.multiples and each == Extent(((each.multiples[0][0], 1),)) for each in (a, b, c, d)
    ):
        return None
    if len({a, b, c, d}) == 3:
        if b == c and operation.result.extents == (a, d):
            return "then"
        return "after" if a == d and operation.result.extents == (c, b) else None
    sums = (a + c, b + d)
    return "beside" if len({a, b, c, d}) == 4 and operation.result.extents == sums else None
