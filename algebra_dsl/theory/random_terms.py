"""Random well-sorted terms of any theory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from algebra_dsl.errors import AlgebraError
from algebra_dsl.theory.signature import Extent, Operation, Sort
from algebra_dsl.theory.terms import Apply, Generator, Term, Variable
from algebra_dsl.theory.theory import Theory

MAX_TERM_SIZE = 200
CONSTANT_SHARE = 0.1
"""How often an argument is a constant or a generator, where its sort has one."""


@dataclass(frozen=True)
class SortedTerm:
    """A term with its sort and those of its variables. All extents are numbers."""

    term: Term
    sort: Sort
    variables: Mapping[str, Sort]


@dataclass
class _Node:
    sort: Sort
    fixed: Term | None = None
    operation: str | None = None
    arguments: list[_Node] = field(default_factory=list)


def random_term(
    theory: Theory, variables: int, random: Random, sort: Sort | None = None
) -> SortedTerm:
    """A term in the variables x1, x2, ..., grown by applying random operations at random leaves.

    It has as many variables as asked for wherever the operations allow that. A variable is
    repeated only if the arities overshoot, as a ternary operation does for two variables.
    The result has the `term`, its `sort`, and the sort of each of its `variables`.

    Args:
        theory: whose operations are applied.
        variables: how many.
        random: a `random.Random`, for the draws.
        sort: that of the result. By default it is drawn.

    >>> from random import Random
    >>> list(random_term(ad.theory("Lattice"), 3, Random(0)).variables)
    ['x1', 'x2', 'x3']
    """
    if variables < 1:
        raise AlgebraError(f"a random term needs at least one variable, not {variables}")
    root = _Node(sort or _root_sort(theory, variables, random))
    leaves = [root]
    # Unary operations add no leaf, so a theory that has nothing else needs another end.
    branches = any(operation.arity > 1 for operation in theory.operations)
    for _ in range(20 * variables if branches else variables):
        if (branches and len(leaves) >= variables) or not _grow(leaves, theory, random):
            break
    sorts: dict[str, Sort] = {}

    def build(node: _Node) -> Term:
        if node.operation is not None:
            return Apply(node.operation, tuple(map(build, node.arguments)))
        if node.fixed is not None:
            return node.fixed
        alike = [name for name, known in sorts.items() if known == node.sort]
        name = random.choice(alike) if len(sorts) >= variables and alike else f"x{len(sorts) + 1}"
        sorts[name] = node.sort
        return Variable(name)

    return SortedTerm(build(root), root.sort, sorts)


def read_sizes(sizes: object) -> range:
    """A size of terms, or a pair with the least and the most."""
    match sizes:
        case int():
            return read_sizes((sizes, sizes))
        case [int(least), int(most)] if 1 <= least <= most <= MAX_TERM_SIZE:
            return range(least, most + 1)
    raise AlgebraError(
        f"`sizes` is a whole number from 1 to {MAX_TERM_SIZE} or a pair of them, not {sizes!r}",
        hint="For terms of 2 to 10 variables, write `sizes=(2, 10)`.",
    )


def sized(sort: Sort, sizes: Mapping[str, int]) -> Sort:
    """`sort` with numbers for its extents."""
    return replace(sort, extents=tuple(Extent(constant=x.value(sizes)) for x in sort.extents))


def fitting_sizes(patterns: Sequence[Sort], sorts: Sequence[Sort]) -> Iterator[dict[str, int]]:
    """Every choice of positive sizes that turns each of `patterns` into its match in `sorts`."""
    pairs = list(zip(patterns, sorts, strict=True))
    if all(pattern.name == sort.name for pattern, sort in pairs):
        goals = [
            (extent, wanted.constant)
            for pattern, sort in pairs
            for extent, wanted in zip(pattern.extents, sort.extents, strict=True)
        ]
        yield from _solutions(goals, {})


def _solutions(
    goals: Sequence[tuple[Extent, int]], sizes: dict[str, int]
) -> Iterator[dict[str, int]]:
    if not goals:
        yield sizes
        return
    extent, wanted = goals[0]
    unknown = next((name for name, _ in extent.multiples if name not in sizes), None)
    if unknown is not None:
        for size in range(1, wanted + abs(extent.constant) + 1):
            yield from _solutions(goals, {**sizes, unknown: size})
    elif extent.value(sizes) == wanted:
        yield from _solutions(goals[1:], sizes)


def _root_sort(theory: Theory, variables: int, random: Random) -> Sort:
    """The result of a random operation, with extents large enough to be split among the leaves."""
    results = [operation.result for operation in theory.operations if operation.arity]
    sort = random.choice(results or theory.sorts)
    return replace(sort, extents=tuple(Extent(constant=variables) for _ in sort.extents))


def _grow(leaves: list[_Node], theory: Theory, random: Random) -> bool:
    """Turn one of `leaves` into an operation on new leaves, if any operation fits one."""
    for place in random.sample(range(len(leaves)), len(leaves)):
        node = leaves[place]
        fitting = [
            (operation, choices)
            for operation in theory.operations
            if operation.arity and (choices := list(fitting_sizes([operation.result], [node.sort])))
        ]
        if fitting:
            operation, choices = random.choice(fitting)
            node.operation = operation.name
            node.arguments = _arguments(operation, random.choice(choices), theory, random)
            leaves[place : place + 1] = [leaf for leaf in node.arguments if leaf.fixed is None]
            return True
    return False


def _arguments(
    operation: Operation, sizes: dict[str, int], theory: Theory, random: Random
) -> list[_Node]:
    """New leaves, of which at least one stays open. Sizes that the result hides are drawn."""
    for parameter in operation.parameters:
        for extent in parameter.sort.extents:
            for name, _ in extent.multiples:
                sizes.setdefault(name, random.randint(1, 3))
    nodes = [_Node(sized(parameter.sort, sizes)) for parameter in operation.parameters]
    for node in random.sample(nodes, len(nodes) - 1):
        if random.random() < CONSTANT_SHARE and (choices := constants_of(theory, node.sort)):
            node.fixed = random.choice(choices)
    return nodes


def constants_of(theory: Theory, sort: Sort) -> list[Term]:
    """The constants and generators of a sort."""
    found: list[Term] = [
        Apply(operation.name)
        for operation in theory.operations
        if not operation.arity and operation.result == sort
    ]
    if sort == theory.sorts[0]:
        found.extend(Generator(place + 1) for place in range(len(theory.generators)))
    return found
