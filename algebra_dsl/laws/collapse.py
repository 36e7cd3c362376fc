"""Name the ways in which an interpretation keeps its laws by doing nothing.

Identity matrices satisfy every relation, zero matrices every bracket, and constant operations
most other laws, so a law loss alone favours them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from algebra_dsl.errors import listing
from algebra_dsl.kernels import pad_words, word_product
from algebra_dsl.laws.generators import GeneratorMatrices
from algebra_dsl.laws.interpretation import Interpretation
from algebra_dsl.nn.precision import magnitude, relative_error, uncertainty
from algebra_dsl.symbolic.knowledge import Pairs, distinct_generators
from algebra_dsl.theory import Apply, Equation, Law, Operation, Variable
from algebra_dsl.theory.printing import format_word

_SAMPLES = 128
_ZERO = 1e-5
_NEGLIGIBLE = 1e-3
"""A learned quantity that is this small beside its peers has collapsed."""
_MARGIN = 1.0
"""The Frobenius distance from which two matrices cost no penalty."""
_SAME_MATRIX = 1e-2
"""The Frobenius distance below which two learned matrices count as one."""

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
    if algebra.theory.kind == "lie":
        return _dependence(algebra)
    if isinstance(algebra, GeneratorMatrices):
        return _merged_generators(algebra)
    return _constant_operations(algebra, rng, pools or {})


def separation_penalty(algebra: GeneratorMatrices) -> Tensor:
    """A scalar that grows as elements known to differ get close matrices."""
    from_identity, from_commuting = distinct_generators(algebra.theory)
    if not from_identity + from_commuting:
        return algebra.anchor.new_zeros(())
    return (_MARGIN - _distances(algebra, from_identity + from_commuting)).relu().square().mean()


def _merged_generators(algebra: GeneratorMatrices) -> Separation | None:
    kinds: tuple[tuple[Collapse, str], ...] = (("constant", "trivial"), ("abelian", "abelian"))
    for (collapse, kind), pairs in zip(kinds, distinct_generators(algebra.theory), strict=True):
        if pairs and _distances(algebra, pairs).max() < _SAME_MATRIX:
            first, second = (format_word(word, algebra.theory) for word in pairs[0])
            summary = f"the representation is {kind}: `{first}` and `{second}` get the same matrix."
            witness = list(pairs[0][0]), list(pairs[0][1])
            return Separation(summary, collapse != "constant", collapse, witness)
    return None


def _distances(algebra: GeneratorMatrices, pairs: Pairs) -> Tensor:
    """Between the matrices of words that hold no inverses."""
    blocks = algebra.generator_blocks()
    identity = torch.eye(blocks.shape[-1], device="cpu").to(blocks).expand(1, *blocks.shape[1:])
    words = pad_words([u for u, _ in pairs] + [v for _, v in pairs]).to(blocks.device)
    first, second = word_product(torch.cat([identity, blocks]), words).flatten(1).chunk(2)
    return torch.linalg.vector_norm(first - second, dim=1)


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
    spreads = {operation.name: _spread(algebra, operation, rng, pools) for operation in operations}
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


def _spread(
    algebra: Interpretation[Any],
    operation: Operation,
    rng: torch.Generator | None,
    pools: Mapping[str, Tensor],
) -> Tensor:
    """The relative distances between the results of `operation` on random arguments."""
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
    ((results, _),) = algebra.sides(law, values)
    return relative_error(results, results.roll(1, 0))
