"""Infer the sorts and extents of variables, and refuse terms that have none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax.expand.extents import ExtentSolver, named, substituted
from algebra_dsl.syntax.expand.terms import TermReader
from algebra_dsl.syntax.parse.nodes import Node
from algebra_dsl.theory import (
    ELEMENT,
    REAL,
    Apply,
    Calculation,
    Equation,
    Extent,
    Numeral,
    Parameter,
    Sort,
    Term,
    Variable,
)
from algebra_dsl.theory.names import member_name, unused_name
from algebra_dsl.theory.terms import children


def default_sort(sorts: Sequence[Sort]) -> Sort | None:
    """The sort of generators, and of whatever is declared without one."""
    if len(sorts) == 1 + (REAL in sorts[1:]) and not sorts[0].extents:
        return sorts[0]
    return ELEMENT if ELEMENT in sorts else None


@dataclass(frozen=True)
class _Agreement:
    """Two extents that must be equal, with the error for when they can't be."""

    left: Extent
    right: Extent
    node: Node
    complaint: Callable[[], str]


class SortInference:
    """For the terms that one reader has made. Variables that are given no sort have None."""

    def __init__(self, reader: TermReader, variables: Mapping[str, Sort | None]) -> None:
        self._reader = reader
        self._scope = reader.scope
        self._declared = {sort.name: sort for sort in reader.theory.sorts}
        self._variables = dict(variables)
        written = [*filter(None, variables.values())]
        for operation in reader.theory.operations:
            written += [operation.result, *(parameter.sort for parameter in operation.parameters)]
        self._solver = ExtentSolver(int(all(Extent() not in sort.extents for sort in written)))
        self._open: list[_Agreement] = []
        self._names: dict[str, Extent] = {}
        self._used_stems: Counter[str] = Counter()
        self._given = {
            name
            for sort in variables.values()
            for extent in (sort.extents if sort else ())
            for name, _ in extent.multiples
        }

    def check_term(self, term: Term, node: Node) -> None:
        self._sort_of(term, None, node)
        self._settle()

    def infer(self, equations: Sequence[Equation], law: Node) -> tuple[Parameter, ...]:
        for equation in sorted(equations, key=_has_only_variables):
            self._check_equation(equation, law)
        self._settle()
        if self._open and not self._solver.least:  # `a + b = 2` is likely to mean 1 + 1.
            self._solver.least = 1
            with suppress(AlgebraError):
                self._settle()
        if self._open:
            raise self._scope.error(
                f"the extents can't be inferred: {self._open[0].complaint()}",
                self._open[0].node,
                "Give the variables their sorts, as in `law name(p: Tile[a, h], q: Tile[b, h])`.",
            )
        return tuple(Parameter(name, self._final_sort(name, law)) for name in self._variables)

    def _final_sort(self, variable: str, law: Node) -> Sort:
        sort = self._variables[variable] or self._fallback()
        if sort is None:
            hint = f"State it: `{variable}: {next(iter(self._declared))}`."
            raise self._scope.error(f"the sort of `{variable}` can't be inferred", law, hint)
        return self._readable(sort)

    def _fallback(self) -> Sort | None:
        own = [name for name, sort in self._declared.items() if sort != REAL] or [REAL.name]
        return self._fresh(own[0]) if len(own) == 1 else None

    def _check_equation(self, equation: Equation, law: Node) -> None:
        left = self._sort_of(equation.lhs, None, law)
        right = self._sort_of(equation.rhs, left.name if left else None, law)
        if right is None and isinstance(equation.rhs, Variable):
            right = self._variables[equation.rhs.name] = self._fallback()
        left = left or self._sort_of(equation.lhs, right.name if right else None, law)
        if left is None or right is None:
            return

        def complaint() -> str:
            return (
                f"the left side is {self._readable(left)}, but the right is {self._readable(right)}"
            )

        self._agree(left, right, self._reader.places.get(id(equation.rhs), law), complaint)

    def _sort_of(self, term: Term, expected: str | None, around: Node) -> Sort | None:
        if isinstance(term, Variable):
            if self._variables[term.name] is None and expected:
                self._variables[term.name] = self._fresh(expected)
            return self._variables[term.name]
        if isinstance(term, Numeral | Calculation):
            node = self._reader.places.get(id(term), around)
            for operand in children(term):
                found, place = (
                    self._sort_of(operand, REAL.name, node),
                    self._reader.places.get(id(operand), node),
                )
                if found is not None and isinstance(term, Calculation):
                    self._check_argument(term.function.replace("negate", "-"), REAL, found, place)
            return REAL
        if not isinstance(term, Apply):
            return default_sort(self._reader.theory.sorts)
        node = self._reader.places.get(id(term), around)
        self._scope.spend(300, node)
        operation = self._reader.vocabulary.operations[term.operation]
        sizes: dict[str, Extent] = {}
        for parameter, argument in zip(operation.parameters, term.arguments, strict=True):
            found = self._sort_of(argument, parameter.sort.name, node)
            wanted = self._instance(parameter.sort, sizes)
            place = self._reader.places.get(id(argument), node)
            if found is not None:
                self._check_argument(operation.symbol or operation.name, wanted, found, place)
        return self._instance(operation.result, sizes)

    def _check_argument(self, operation: str, wanted: Sort, found: Sort, node: Node) -> None:
        def complaint() -> str:
            return (
                f"{self._scope.quoted(node)} is {self._readable(found)}, "
                f"but `{operation}` needs {self._readable(wanted)} here"
            )

        self._agree(wanted, found, node, complaint)

    def _agree(self, left: Sort, right: Sort, node: Node, complaint: Callable[[], str]) -> None:
        if left.name != right.name:
            raise self._scope.error(f"the sorts differ: {complaint()}", node)
        for one, other in zip(left.extents, right.extents, strict=True):
            self._try(_Agreement(one, other, node, complaint))

    def _try(self, agreement: _Agreement) -> None:
        self._scope.spend(40 + len(agreement.right.multiples), agreement.node)
        outcome = self._solver.equate(agreement.left, agreement.right)
        if outcome == "open":
            self._open.append(agreement)
        elif outcome == "impossible":
            raise self._mismatch(agreement)

    def _mismatch(self, agreement: _Agreement) -> AlgebraError:
        message = f"the extents differ: {agreement.complaint()}"
        left, right = map(self._readable_extent, (agreement.left, agreement.right))
        return self._scope.error(
            message, agreement.node, f"`{left}` would have to equal `{right}`."
        )

    def _settle(self) -> None:
        while self._open:
            waiting = [*self._open]
            for agreement in waiting:
                self._try(agreement)
                self._open.remove(agreement)
            if len(self._open) == len(waiting):
                return

    def _fresh(self, sort: str) -> Sort:
        stems = map(str, self._declared[sort].extents)
        return replace(self._declared[sort], extents=tuple(map(self._solver.unknown, stems)))

    def _instance(self, sort: Sort, sizes: dict[str, Extent]) -> Sort:
        """`sort` with an unknown for each of the operation's own names."""
        for extent, stem in zip(sort.extents, self._declared[sort.name].extents, strict=True):
            for name, _ in extent.multiples:
                if name not in sizes:
                    sizes[name] = self._solver.unknown(str(stem))
        return replace(sort, extents=tuple(substituted(extent, sizes) for extent in sort.extents))

    def _readable(self, sort: Sort) -> Sort:
        return replace(sort, extents=tuple(map(self._readable_extent, sort.extents)))

    def _readable_extent(self, extent: Extent) -> Extent:
        """With w1, w2, ... for the unknowns, in order of first mention."""
        extent = self._solver.resolved(extent)
        for name, _ in extent.multiples:
            if name in self._solver.stems and name not in self._names:
                stem = self._solver.stems[name]
                self._used_stems[stem] += 1
                numbered = member_name(stem, [self._used_stems[stem]])
                self._names[name] = named(unused_name(numbered, self._given))
        return substituted(extent, self._names)


def _has_only_variables(equation: Equation) -> bool:
    return isinstance(equation.lhs, Variable) and isinstance(equation.rhs, Variable)
