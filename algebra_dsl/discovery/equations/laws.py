"""`discover_laws`: from operations to a theory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import count
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.discovery.equations.classes import candidate_equations
from algebra_dsl.discovery.equations.consequences import Axioms
from algebra_dsl.discovery.equations.evidence import Confirmation, HeldOutSamples
from algebra_dsl.discovery.equations.familiar import Roles, named_equations, satisfied_theories
from algebra_dsl.discovery.equations.operations import in_double_precision, read_operations
from algebra_dsl.errors import AlgebraError, require_count
from algebra_dsl.laws.functions import GivenOperations
from algebra_dsl.nn.modes import in_eval_mode, seeded
from algebra_dsl.syntax.parse.parser import is_name
from algebra_dsl.theory import Apply, Equation, Law, Operation, Parameter, Term, Theory, Variable
from algebra_dsl.theory.names import unused_name
from algebra_dsl.theory.structure import canonical_equation
from algebra_dsl.theory.terms import children, substitute, subterms, variables_of

_VARIABLES = "abcdef"
_LARGEST_FINITE_SET = 32
"""Floats with no more different values than this are taken for a finite set."""


@dataclass(frozen=True, repr=False, eq=False)
class DiscoveredTheory(Theory):
    """What `ad.discover_laws` returns: a `Theory` that also says on what its laws rest.

    Attributes:
        satisfies: the prelude's theories whose laws all held. For each, a list of the ways in
            which they did: dictionaries from that theory's operations to yours.
        evidence: for each law, its `cases`, its `error` on them, and whether they were
            `exhaustive`.

    >>> found = ad.discover_laws({"plus": [[0, 1], [1, 0]]})
    >>> found.satisfies["Semigroup"], found.evidence["plus_associates"].cases
    ([{'product': 'plus'}], 8)
    """

    satisfies: Mapping[str, Sequence[Roles]] = field(default_factory=dict, compare=False)
    evidence: Mapping[str, Confirmation] = field(default_factory=dict, compare=False)

    def __eq__(self, other: object) -> bool:
        """It equals the plain theory that its text reads back as."""
        return isinstance(other, Theory) and _definition(self) == _definition(other)

    def __hash__(self) -> int:
        return hash(_definition(self))

    def __str__(self) -> str:
        each = self.evidence.values()
        if not each:
            lines = ["No law was found."]
        elif all(one.exhaustive for one in each):
            lines = ["Each law held on all choices of the elements. For others it is a conjecture."]
        else:
            cases = sum(one.cases for one in each)
            lines = [f"These laws are a conjecture. They held on {cases:,} held-out cases in all."]
        if error := max((one.error for one in each), default=0):
            lines.append(f"The largest relative error of a law on them is {error:.2g}.")
        for name, ways in self.satisfies.items():
            casts = (", ".join(map("{0[0]} = {0[1]}".format, way.items())) for way in ways)
            lines.append(f"Satisfies {name}: {'; '.join(casts)}.")
        return "".join(f"# {line}\n" for line in lines) + super().__str__()


def _definition(theory: Theory) -> tuple[Any, ...]:
    return tuple(getattr(theory, each.name) for each in fields(Theory) if each.compare)


def discover_laws(
    operations: Mapping[str, Any],
    samples: Any = None,
    *,
    size: int = 3,
    variables: int = 3,
    tolerance: float | None = None,
    name: str = "Discovered",
    seed: int = 0,
) -> DiscoveredTheory:
    """Conjecture the laws of some operations, as a theory that prints as `.alg` text.

    Args:
        operations: by name, a function or module of one to three batches `[batch, ...]`, a
            constant, or a multiplication table `[n, n]` of the numbers 0 to n - 1, or 1 to n.
        samples: elements `[count, ...]`. Half of them suggest laws, and the others confirm them.
            Whole numbers are tried in every combination, where there are at most a million.
            Tables need no samples.
        size: the most operations on one side of a law.
        variables: the most variables in a law. Laws with a name, such as the medial law, are
            tried whatever their size and variables.
        tolerance: for trained networks, how far the sides may differ, as a root mean square
            over their standard deviation. `check` must also pass at five times that. None
            allows rounding only.
        name: the theory's.
        seed: fixes every draw.

    >>> found = discover_laws({"meet": torch.minimum, "join": torch.maximum}, torch.randn(100, 2))
    >>> "DistributiveLattice" in found.satisfies, found.laws[0].name
    (True, 'meet_commutes')
    """
    size = require_count("size", size, 1, 8)
    variables = require_count("variables", variables, 1, len(_VARIABLES))
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
        raise AlgebraError(f"`tolerance` is a relative error such as 0.05, not {tolerance!r}")
    if not (isinstance(name, str) and is_name(name)):
        raise AlgebraError(f"{name!r} is not a name", hint="A name begins with a letter.")
    given = operations.values() if isinstance(operations, Mapping) else ()
    with torch.no_grad(), seeded(seed), in_eval_mode(given):
        meaning, pool = read_operations(operations, samples)
        seen, fresh, is_finite = _split(pool)
        if not is_finite and (wide := in_double_precision(operations, pool)):
            meaning, seen, fresh = wide, seen.double(), fresh.double()
        wider = _with_identities(meaning, fresh) if samples is None else meaning
        held_out = HeldOutSamples(wider, fresh, is_finite, tolerance)
        found = candidate_equations(
            meaning, seen, _VARIABLES[:variables], size, tolerance, pool.dtype
        )
        laws = _shortest_laws(meaning.theory, found, held_out)
        satisfies = satisfied_theories(
            {each.name: each.arity for each in wider.theory.operations},
            lambda equation: held_out.evidence(equation) is not None,
        )
    return DiscoveredTheory(
        name,
        meaning.theory.operations,
        tuple(laws),
        satisfies=satisfies,
        evidence={law.name: evidence for law, evidence in laws.items()},
    )


def _split(pool: Tensor) -> tuple[Tensor, Tensor, bool]:
    """The samples that suggest laws, those that confirm them, and whether they are a finite set."""
    different = pool if pool.is_complex() else pool.unique(dim=0)
    is_real = pool.is_floating_point() or pool.is_complex()
    if not is_real or len(different) <= _LARGEST_FINITE_SET:
        return different, different, True
    seen, fresh = different[torch.randperm(len(different))].chunk(2)
    return seen, fresh, False


def _shortest_laws(
    theory: Theory, found: Iterable[Equation], held_out: HeldOutSamples
) -> dict[Law, Confirmation]:
    familiar = [(name, each) for name, each in named_equations(theory) if held_out.evidence(each)]
    candidates: dict[frozenset[Term], tuple[str, Equation]] = {}
    for name, each in [*familiar, *(("", each) for each in found)]:
        both = canonical_equation(each.lhs, each.rhs), canonical_equation(each.rhs, each.lhs)
        candidates.setdefault(frozenset(both), (name, each))
    axioms, kept = Axioms(theory), {}
    for name, equation in sorted(candidates.values(), key=_simplicity):
        if not axioms.imply(equation) and (evidence := held_out.evidence(equation)):
            axioms.assume(equation)
            kept[equation] = name, evidence
    for equation in [each for each, (name, _) in reversed(kept.items()) if not name]:
        axioms.withdraw(equation)
        if axioms.imply(equation):
            del kept[equation]
        else:
            axioms.assume(equation)
    laws: dict[Law, Confirmation] = {}
    numbers = count(1)
    for equation, (name, evidence) in kept.items():
        name = unused_name(name or f"law{next(numbers)}", [law.name for law in laws])
        laws[_as_law(name, equation, theory)] = evidence
    return laws


def _simplicity(candidate: tuple[str, Equation]) -> tuple[bool, int, int, int]:
    """Familiar laws come first, then short ones, and of those the more general."""
    name, equation = candidate
    sides = (equation.lhs, equation.rhs)
    sizes = [sum(bool(children(part)) for part in subterms(side)) for side in sides]
    return not name, max(sizes), -len(variables_of(canonical_equation(*sides))), min(sizes)


def _as_law(name: str, equation: Equation, theory: Theory) -> Law:
    taken = [operation.name for operation in theory.operations]
    used = variables_of(Apply("=", (equation.lhs, equation.rhs)))
    new = {old: unused_name(letter, taken) for old, letter in zip(used, _VARIABLES, strict=False)}
    law = Law(name, (equation,), tuple(map(Parameter, new.values())))
    variables: dict[str, Term] = {old: Variable(each) for old, each in new.items()}
    return law.with_terms(lambda term: substitute(term, variables))


def _with_identities(meaning: GivenOperations, elements: Tensor) -> GivenOperations:
    """A table shows its identity and inverses, so it can be seen to be a group without them."""
    meanings, operations = dict(meaning.meanings), list(meaning.theory.operations)
    pairs = torch.cartesian_prod(elements, elements).unbind(1)
    for name in [each.name for each in operations if each.arity == 2]:
        table = meaning.operate(name, *pairs).view(len(elements), -1)
        neutral = (table == elements).all(1) & (elements == table.T).all(1)
        if neutral.any():
            identity = elements[neutral][0]
            inverses = elements[(table == identity).int().argmax(1)]
            label, undo = str(identity.item()), f"the inverse under {name}"
            operations += [Operation(label)] * (label not in meanings)
            operations.append(Operation(undo, (Parameter("x"),)))
            meanings |= {label: identity, undo: lambda x, of=inverses: of[x - elements[0]]}
    return GivenOperations(replace(meaning.theory, operations=tuple(operations)), meanings)
