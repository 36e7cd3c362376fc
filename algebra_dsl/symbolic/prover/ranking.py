"""Rank choices of built-in formulas by how many of a theory's laws they keep."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations, product

from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import MAX_WIDTH
from algebra_dsl.symbolic.prover.formulas import Formula, read_formula
from algebra_dsl.symbolic.prover.proofs import FormulaAlgebra, Proof
from algebra_dsl.syntax import parse_expression
from algebra_dsl.theory import REAL, AnyLaw, Apply, Operation, Power, Product, Term, Theory
from algebra_dsl.theory.structure import canonical_equation
from algebra_dsl.theory.terms import transformed

MAX_CANDIDATES = 50_000

_BY_ARITY = {
    0: ("0", "1", "-inf", "inf", "eye"),
    1: ("-{0}", "{0}", "1 - {0}", "abs({0})", "roll({0})", "transpose({0})"),
    2: (
        "min({0}, {1})",
        "max({0}, {1})",
        "{0} + {1}",
        "{0} - {1}",
        "{0} * {1}",
        "2 * {0} + 2 * {1}",
        "{0} @ {1}",
        "roll({0}) + {1}",
    ),
}
_MEDIAN = "max(min({0}, {1}), min({1}, {2}), min({0}, {2}))"


@dataclass(frozen=True)
class Ranked:
    """An expression for each operation, and a proof for each law."""

    dim: int
    expressions: Mapping[str, str]
    proofs: Mapping[str, Proof]

    @property
    def kept(self) -> int:
        return sum(bool(proof.answer) for proof in self.proofs.values())

    @property
    def algebra(self) -> str:
        """As it is written in a model block."""
        keywords = "".join(f", {name}={text}" for name, text in self.expressions.items())
        return f"vectors(dim={self.dim}{keywords})"


def rank(theory: Theory, dim: int = 16) -> list[Ranked]:
    """Try built-in formulas for the operations of `theory`, and list those that keep most laws.

    The formulas, such as `max(x, y)` or `x @ y`, act on vectors of `dim` numbers. `dim` is a
    square, 16 by default, so that a vector can also be read as a matrix.

    There is one row for each way to give distinct formulas to the operations of two or more
    arguments, with the constants and unary operations that suit it best. Rows that differ only
    by a symmetry of the laws, such as a lattice's duality, count once. In each row, `proofs` says
    for every law whether it is proved, refuted or unknown, `kept` counts the proved ones, and
    `algebra` is the text to put in a model block. The best row is first.

    >>> lattice = ad.theory("Lattice")
    >>> best = ad.rank(lattice, dim=4)[0]
    >>> best.algebra
    'vectors(dim=4, meet=min(x, y), join=max(x, y))'
    >>> best.kept == len(lattice.laws)
    True
    """
    if not theory.operations:
        raise AlgebraError(f"{theory.name} has no operations to give formulas to")
    if REAL in theory.sorts:
        message = f"{theory.name} has the sort Real, and `rank` has formulas only for vectors"
        raise AlgebraError(
            message, hint="Write the formulas in `vectors(...)`, and read its ledger."
        )
    if not 4 <= dim <= MAX_WIDTH or math.isqrt(dim) ** 2 != dim:
        message = f"the dimension must be a square from 4 to {MAX_WIDTH:,}, not {dim}"
        raise AlgebraError(message, hint="The matrix product needs that. Try 16 or 64.")
    count = math.prod(len(_templates(operation.arity)) for operation in theory.operations)
    if count > MAX_CANDIDATES:
        raise AlgebraError(
            f"{theory.name} has {count:,} choices of formulas, and the limit is {MAX_CANDIDATES:,}",
            hint="Rank a theory with fewer operations, then add the others to its best rows.",
        )
    main = [operation for operation in theory.operations if operation.arity > 1]
    lesser = [operation for operation in theory.operations if operation.arity < 2]
    scorer = _Scorer(theory, dim)
    rows = [
        max((scorer.score(row | rest) for rest in _choices(lesser)), key=lambda each: each.kept)
        for row in _rows(theory, main)
    ]
    return sorted(rows, key=lambda row: -row.kept)


class _Scorer:
    """Proves each law once for each choice of the operations that it mentions."""

    def __init__(self, theory: Theory, dim: int) -> None:
        self.theory, self.dim = theory, dim
        self.mentions = {law.name: _mentioned(law, theory) for law in theory.laws}
        self.proofs: dict[tuple[object, ...], Proof] = {}

    def score(self, templates: Mapping[str, str]) -> Ranked:
        operations = self.theory.operations
        algebra = FormulaAlgebra(
            self.theory,
            {sort.name: self.dim for sort in self.theory.sorts},
            {
                each.name: _formula(templates[each.name], each.arity, self.dim)
                for each in operations
            },
        )
        proofs = {}
        for law in self.theory.laws:
            used = (templates[name] for name in self.mentions[law.name])
            key = (law.name, *used, *algebra.infinities.values())
            if key not in self.proofs:
                self.proofs[key] = algebra.prove(law)
            proofs[law.name] = self.proofs[key]
        expressions = {
            each.name: templates[each.name].format(*(given.name for given in each.parameters))
            for each in operations
        }
        return Ranked(self.dim, expressions, proofs)


def _templates(arity: int) -> Sequence[str]:
    if arity in _BY_ARITY:
        return _BY_ARITY[arity]
    slots = [f"{{{place}}}" for place in range(arity)]
    alternating = slots[0] + "".join(
        f" {'-+'[place % 2]} {slot}" for place, slot in enumerate(slots[1:])
    )
    return (
        *(f"{function}({', '.join(slots)})" for function in ("min", "max")),
        *(f" {symbol} ".join(slots) for symbol in "+*@"),
        alternating,
        *([_MEDIAN] if arity == 3 else []),
    )


@cache
def _formula(template: str, arity: int, dim: int) -> Formula:
    names = [f"x{place}" for place in range(arity)]
    return read_formula(parse_expression(template.format(*names)), dict.fromkeys(names, dim), dim)


def _choices(operations: Sequence[Operation]) -> Iterator[dict[str, str]]:
    for templates in product(*(_templates(operation.arity) for operation in operations)):
        yield {each.name: template for each, template in zip(operations, templates, strict=True)}


def _rows(theory: Theory, operations: Sequence[Operation]) -> Iterator[dict[str, str]]:
    symmetries = list(_symmetries(theory, operations))
    seen: set[frozenset[tuple[str, str]]] = set()
    for row in _choices(operations):
        if len(set(row.values())) == len(row) and frozenset(row.items()) not in seen:
            seen.update(frozenset((swap[name], row[name]) for name in row) for swap in symmetries)
            yield row


def _symmetries(theory: Theory, operations: Sequence[Operation]) -> Iterator[dict[str, str]]:
    """The renamings of `operations` that turn the laws into themselves, given one of the rest."""
    stated = _equations(theory, {})
    rest = [operation.name for operation in theory.operations if operation not in operations]
    companions = [{}, *({first: second, second: first} for first, second in combinations(rest, 2))]
    for images in permutations(operations):
        swap = {old.name: new.name for old, new in zip(operations, images, strict=True)}
        if all(old.arity == new.arity for old, new in zip(operations, images, strict=True)) and any(
            _equations(theory, swap | companion) == stated for companion in companions
        ):
            yield swap


def _equations(theory: Theory, renaming: Mapping[str, str]) -> set[Term]:
    def rename(term: Term) -> Term:
        if isinstance(term, Apply):
            return Apply(renaming.get(term.operation, term.operation), term.arguments)
        return term

    return {
        canonical_equation(*(transformed(side, rename) for side in sides))
        for law in theory.equational_laws
        for equation in law.equations
        for sides in ((equation.lhs, equation.rhs), (equation.rhs, equation.lhs))
    }


def _mentioned(law: AnyLaw, theory: Theory) -> list[str]:
    parts = list(law.subterms())
    if any(isinstance(part, Product | Power) for part in parts):
        return [operation.name for operation in theory.operations]
    return sorted({part.operation for part in parts if isinstance(part, Apply)})
