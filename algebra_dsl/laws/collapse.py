"""Name the ways in which an interpretation keeps its laws by doing nothing.

Identity matrices satisfy every relation, zero matrices every bracket, and constant operations
most other laws, so a law loss alone favours them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import torch
from torch import Tensor

from algebra_dsl.errors import listing
from algebra_dsl.laws.generators import GeneratorMatrices, pinnable_parts
from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.laws.tuples import TupleRows, side_by_side
from algebra_dsl.nn.precision import as_rows, magnitude, uncertainty
from algebra_dsl.symbolic.knowledge import distinct_generators
from algebra_dsl.theory import (
    Apply,
    Equation,
    Generator,
    Law,
    Letters,
    Operation,
    Product,
    Term,
    Variable,
)
from algebra_dsl.theory.printing import format_word

_SAMPLES = 128
_ZERO = 1e-5
_NEGLIGIBLE = 1e-3
"""A learned quantity that is this small beside its peers has collapsed."""
_MARGIN = 1.0
"""The Frobenius distance from which two matrices cost no penalty."""
_SAME = 5e-3
"""Two learned elements count as one if no entry differs by more, relatively."""

Collapse = Literal["constant", "abelian", "quotient"]
WordPair = tuple[list[int], list[int]]


@dataclass(frozen=True)
class Separation:
    """Whether elements that are known to differ get different outputs.

    Attributes:
        summary: the finding, as a sentence.
        passed: False if a compiled model or an interpretation keeps its laws by doing nothing.
        collapse: "constant" if all get one output, "abelian" if the order of letters is ignored,
            "quotient" if only some elements are confused, and None if none were seen to be.

    >>> ad.check(lambda w: w.sum(1) % 3, "Cyclic(6)", pairs=200).separation.collapse
    'quotient'
    """

    summary: str
    passed: bool = True
    collapse: Collapse | None = None
    witness: WordPair | None = None
    """Two words that differ in the theory and get the same output."""
    distances: tuple[float, ...] = field(default=(), repr=False)
    """The relative distance between the outputs, for each sampled pair that is known to differ."""
    threshold: float = 0.0
    """Outputs no further apart than this count as the same."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "pairs": len(self.distances),
            "separated": sum(distance > self.threshold for distance in self.distances),
        }


@torch.no_grad()
def find_collapse(
    algebra: Interpretation[Any],
    rng: torch.Generator | None,
    pools: Mapping[str, Tensor] | None = None,
) -> Separation | None:
    """What the generators or the operations show. None says that there is nothing to judge.

    `pools` has values for each sort, to use in place of the algebra's own samples.
    """
    if how := algebra.triviality():
        return Separation(f"the representation is trivial: {how}.", False, "constant")
    if algebra.theory.kind == "lie":
        return _dependence(algebra)
    if (
        algebra.theory.kind == "ring"
        and algebra.theory.generators
        and (scalars := _scalars(algebra))
    ):
        return scalars
    on_generators = _merged_generators(algebra) if algebra.theory.generators else None
    if isinstance(algebra, GeneratorMatrices) or (on_generators and not on_generators.passed):
        return on_generators
    lent = (part for part in pinnable_parts(algebra) if part.theory is not algebra.theory)
    on_parts = next((x for x in map(_merged_generators, lent) if x and not x.passed), None)
    on_operations = None
    if not getattr(algebra, "reads_words", False):
        on_operations = _constant_operations(algebra, rng, pools or {})
    if on_operations and on_operations.collapse:
        return on_operations
    # Borrowed generators that do nothing still leave the operations something to do.
    return on_generators or (on_parts and replace(on_parts, passed=True)) or on_operations


@torch.no_grad()
def all_are_the_identity(algebra: GeneratorMatrices) -> bool:
    """For a group, this is worth saying even if no two of its elements are known to differ."""
    count = len(algebra.theory.generators)
    return _agree(_sides(algebra, [(Generator(k + 1), Product()) for k in range(count)]))


def separation_penalty(algebra: Interpretation[Any]) -> Tensor:
    """A scalar that grows as words known to differ get close values."""
    from_identity, from_commuting = distinct_generators(algebra.theory)
    if not from_identity + from_commuting:
        return algebra.anchor.new_zeros(())
    sides = _sides(algebra, [(_term(u), _term(v)) for u, v in from_identity + from_commuting])
    distances = torch.stack([torch.linalg.vector_norm(lhs - rhs) for lhs, rhs in sides])
    return (_MARGIN - distances).relu().square().mean()


def _merged_generators(algebra: Interpretation[Any]) -> Separation | None:
    theory = algebra.theory
    kinds: tuple[tuple[Collapse, str], ...] = (("constant", "trivial"), ("abelian", "abelian"))
    for (collapse, kind), pairs in zip(kinds, distinct_generators(theory), strict=True):
        if pairs and _agree(_sides(algebra, [(_term(u), _term(v)) for u, v in pairs])):
            first, second = (format_word(word, theory) for word in pairs[0])
            summary = f"the representation is {kind}: `{first}` and `{second}` get the same value."
            witness = list(pairs[0][0]), list(pairs[0][1])
            return Separation(summary, collapse != "constant", collapse, witness)
    return None if theory.kind == "group" else _idle_generators(algebra)


def _scalars(algebra: Interpretation[Any]) -> Separation | None:
    """Many rings have solutions in plain numbers, and so in multiples of the identity."""
    generators = [Generator(index + 1) for index in range(len(algebra.theory.generators))]
    sides = _sides(algebra, [(each, Product()) for each in generators])
    one = sides[0][1]
    if one.ndim != 3 or getattr(algebra, "dim", one.shape[-1]) == 1 or not one.isfinite().all():
        return None
    if not _agree((value, one * (value * one).sum() / one.square().sum()) for value, _ in sides):
        return None
    summary = "the representation is trivial: every generator is a multiple of the identity."
    return Separation(summary, False, "constant")


def _idle_generators(algebra: Interpretation[Any]) -> Separation | None:
    """Zero keeps every law without a constant, and one of the theory's constants keeps most."""
    theory = algebra.theory
    generators = [Generator(index + 1) for index in range(len(theory.generators))]
    values = [lhs for lhs, _ in _sides(algebra, [(each, each) for each in generators])]
    candidates = {"zero": torch.zeros((), device=values[0].device)}
    for name in (each.name for each in theory.operations if not (each.arity or theory.has_words)):
        candidates[f"`{name}`"] = _sides(algebra, [(Apply(name, ()),) * 2])[0][0]
    # A law that names a generator's value leaves it no choice.
    named = {frozenset((x.lhs, x.rhs)) for law in theory.equational_laws for x in law.equations}
    constants = [Product(), *(Apply(each.name, ()) for each in theory.operations)]
    if all(any({each, constant} in named for constant in constants) for each in generators):
        return None
    for name, candidate in candidates.items():
        if candidate.shape in ((), values[0].shape) and _agree((x, candidate) for x in values):
            summary = f"the representation is trivial: every generator is {name}."
            return Separation(summary, False, "constant")
    return None


def _term(word: Letters) -> Term:
    return Generator(word[0]) if len(word) == 1 else Product(tuple(map(Generator, word)))


def _sides(
    algebra: Interpretation[Any], pairs: Sequence[tuple[Term, Term]]
) -> list[tuple[Tensor, Tensor]]:
    return algebra.sides(Law("collapse", tuple(Equation(*pair) for pair in pairs)), {})


def _agree(sides: Iterable[tuple[Tensor, Tensor]]) -> bool:
    """Each entry is judged by its own size, or by that of an identity matrix if it is smaller."""
    return all(
        (
            (lhs == rhs) | ((lhs - rhs).abs() <= _SAME * lhs.abs().minimum(rhs.abs()).clamp(min=1))
        ).all()
        for lhs, rhs in sides
    )


def _dependence(algebra: Interpretation[Any]) -> Separation | None:
    """Zero matrices keep every bracket, and dependent ones represent a quotient."""
    names = algebra.theory.generators
    elements = [algebra.generator(index + 1) for index in range(len(names))]
    rows = torch.cat([algebra.coordinates(each).flatten(1) for each in elements]).cpu().double()
    if not rows.isfinite().all():
        return None
    sizes = magnitude(rows)
    if sizes.max() <= _ZERO:
        return Separation(
            "the representation is trivial: every generator is zero.", False, "constant"
        )
    zero = [
        f"`{name}`"
        for name, size in zip(names, sizes, strict=True)
        if size < sizes.max() * _NEGLIGIBLE
    ]
    if zero:
        summary = (
            f"the representation has collapsed to a quotient: it sends {listing(zero)} to zero."
        )
        return Separation(summary, True, "quotient")
    directions = rows / rows.norm(dim=1, keepdim=True)
    squares, combinations = torch.linalg.eigh(directions @ directions.T)
    spread = squares.clamp(min=0).sqrt()
    if spread[0] > _NEGLIGIBLE:
        summary = "the generators are linearly independent."
        return Separation(summary, distances=tuple(spread.tolist()), threshold=_NEGLIGIBLE)
    weights = combinations[:, 0].abs().tolist()
    involved = listing(
        f"`{name}`" for name, weight in zip(names, weights, strict=True) if weight > 0.01
    )
    summary = f"the representation has collapsed to a quotient: {involved} are linearly dependent."
    return Separation(summary, True, "quotient", None, tuple(spread.tolist()), _NEGLIGIBLE)


def _constant_operations(
    algebra: Interpretation[Any], rng: torch.Generator | None, pools: Mapping[str, Tensor]
) -> Separation | None:
    """Constant operations keep every law that has an operation on both sides."""
    operations = [
        operation
        for operation in algebra.theory.operations
        if operation.arity
        and (not pools or all(p.sort.name in pools for p in operation.parameters))
    ]
    if not operations:
        return None
    threshold = _NEGLIGIBLE if algebra.learns else uncertainty(algebra.anchor.dtype.to_real())
    spreads = {
        operation.name: _spread(algebra, operation_samples(algebra, operation, rng, pools))
        for operation in operations
    }
    distances = tuple(torch.cat(list(spreads.values())).nan_to_num(posinf=1.0).tolist())
    constant = [f"`{name}`" for name, spread in spreads.items() if spread.max() <= threshold]
    if not constant:
        summary = "no operation is constant: different arguments give different results."
        return Separation(summary, distances=distances, threshold=threshold)
    summary = (
        f"{listing(constant)} {'is' if len(constant) == 1 else 'are'} constant: "
        f"{_SAMPLES} random choices of arguments all give the same result."
    )
    passed = len(constant) < len(operations)
    return Separation(summary, passed, "constant", None, distances, threshold)


def operation_samples(
    algebra: Interpretation[Any],
    operation: Operation,
    rng: torch.Generator | None,
    pools: Mapping[str, Tensor],
) -> Tensor:
    """The coordinates of the results of `operation` on random arguments."""
    term = Apply(operation.name, tuple(Variable(each.name) for each in operation.parameters))
    law = Law(operation.name, (Equation(term, term),), operation.parameters)
    if pools:
        ranges = {each.name: pools[each.sort.name] for each in operation.parameters}
        values = {
            name: pool[torch.randint(len(pool), (_SAMPLES,), generator=rng, device="cpu")]
            for name, pool in ranges.items()
        }
    else:
        values = algebra.sample_values(law, _SAMPLES, rng)
    parts = [results for results, _ in algebra.sides(law, values)]
    return parts[0] if len(parts) == 1 else side_by_side(TupleRows.of(tuple(parts)))


def _spread(algebra: Interpretation[Any], results: Tensor) -> Tensor:
    """The relative distance of each result from the next."""
    rows = as_rows(results).double()
    others = rows.roll(1, 0)
    gaps = (rows - others).abs().masked_fill(rows == others, 0).nan_to_num(math.inf, math.inf)
    # Each entry has its own scale, or one large column would hide all the others.
    scales = rows.nan_to_num(0, 0, 0).abs().amax(0)
    if algebra.learns and gaps.any():
        scales = scales.clamp(min=float(scales[gaps.any(0)].median()))
    return torch.where(gaps == 0, 0, gaps / scales).amax(1)
