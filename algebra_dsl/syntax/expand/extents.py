"""Linear equations between extents, solved so that any positive sizes satisfy them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from math import gcd
from typing import Literal

from algebra_dsl.theory import Extent

Outcome = Literal["solved", "impossible", "open"]


def named(name: str) -> Extent:
    return Extent(((name, 1),))


def combined(parts: Iterable[tuple[int, Extent]], constant: int = 0) -> Extent:
    """The sum of multiples of extents."""
    counts: Counter[str] = Counter()
    for scale, extent in parts:
        constant += scale * extent.constant
        for name, count in extent.multiples:
            counts[name] += scale * count
    return Extent(tuple(sorted(item for item in counts.items() if item[1])), constant)


def substituted(extent: Extent, sizes: Mapping[str, Extent]) -> Extent:
    parts = ((count, sizes.get(name) or named(name)) for name, count in extent.multiples)
    return combined(parts, extent.constant)


class ExtentSolver:
    """Unknowns come from `unknown`. Any other name is the user's, and stays what it is."""

    def __init__(self, least: int = 1) -> None:
        self.least = least
        """The smallest size: 0 in a theory that writes an extent of 0."""
        self.stems: dict[str, str] = {}
        self._solutions: dict[str, Extent] = {}

    def unknown(self, stem: str) -> Extent:
        name = f"?{len(self.stems):09}"
        self.stems[name] = stem
        return named(name)

    def resolved(self, extent: Extent) -> Extent:
        while any(name in self._solutions for name, _ in extent.multiples):
            extent = substituted(extent, self._solutions)
        return extent

    def equate(self, left: Extent, right: Extent) -> Outcome:
        """`open` leaves an equation such as a + b = c + d for when more is known."""
        difference = self.resolved(combined([(1, left), (-1, right)]))
        if difference == Extent():
            return "solved"
        divisor = gcd(*(count for _, count in difference.multiples))
        unknowns = [name for name, _ in difference.multiples if name in self.stems]
        if not unknowns or difference.constant % divisor:
            return "impossible"
        counts = {name: count // divisor for name, count in difference.multiples}
        constant = difference.constant // divisor
        at_least = constant + self.least * sum(counts.values())
        if all(count * at_least > 0 for count in counts.values()):
            return "impossible"
        if at_least == 0 and len({count > 0 for count in counts.values()}) == 1:
            self._solutions.update(dict.fromkeys(unknowns, Extent(constant=self.least)))
            return "solved" if len(unknowns) == len(counts) else "impossible"
        return self._eliminate(unknowns, counts, constant)

    def _eliminate(self, unknowns: list[str], counts: dict[str, int], constant: int) -> Outcome:
        for name in reversed(unknowns):
            sign = counts[name]
            others = tuple(
                (other, -sign * count) for other, count in counts.items() if other != name
            )
            if abs(sign) == 1 and sign * constant <= 0 and all(count > 0 for _, count in others):
                self._solutions[name] = Extent(others, -sign * constant)
                return "solved"
        if len(unknowns) == len(counts) == 2 and not constant:  # 2a = 3b
            [(common, _)] = self.unknown(self.stems[unknowns[0]]).multiples
            for name, other in (unknowns, unknowns[::-1]):
                self._solutions[name] = Extent(((common, abs(counts[other])),))
            return "solved"
        return "open"
