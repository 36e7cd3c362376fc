"""Sorts and operations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from algebra_dsl.errors import Span
from algebra_dsl.theory.arithmetic import collected


@dataclass(frozen=True)
class Extent:
    """A size such as `a + b` or `1`: a constant plus whole multiples of named sizes."""

    multiples: tuple[tuple[str, int], ...] = ()
    """Sorted by name, without zeros."""
    constant: int = 0

    def __add__(self, other: Extent) -> Extent:
        multiples = sorted(collected((*self.multiples, *other.multiples)).items())
        return Extent(tuple(multiples), self.constant + other.constant)

    def value(self, sizes: Mapping[str, int]) -> int:
        return self.constant + sum(count * sizes[name] for name, count in self.multiples)

    def __str__(self) -> str:
        parts = [name if count == 1 else f"{count}*{name}" for name, count in self.multiples]
        if self.constant or not parts:
            parts.append(str(self.constant))
        return "+".join(parts).replace("+-", "-")


@dataclass(frozen=True)
class Sort:
    """A sort such as `Tile[a+b, h]`. Where it is declared, each extent is just a name."""

    name: str
    extents: tuple[Extent, ...] = ()
    is_built_in: bool = field(default=False, repr=False)

    def __str__(self) -> str:
        return f"{self.name}[{', '.join(map(str, self.extents))}]" if self.extents else self.name


ELEMENT = Sort("Element")
"""The one sort of a theory that declares none."""
REAL = Sort("Real", is_built_in=True)
"""The real numbers. It comes last among the sorts of a theory that mentions it."""


@dataclass(frozen=True)
class Parameter:
    """An argument of an operation, or a variable of a law."""

    name: str
    sort: Sort = ELEMENT


@dataclass(frozen=True)
class Operation:
    name: str
    parameters: tuple[Parameter, ...] = ()
    result: Sort = ELEMENT
    symbol: str | None = None
    span: Span | None = field(default=None, compare=False, repr=False)

    @property
    def arity(self) -> int:
        return len(self.parameters)
