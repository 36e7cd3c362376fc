"""Choose matrices for a ring: faithful ones, or irreducible ones of a given size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from algebra_dsl.budget import Budget, charged_seconds
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.limits import MAX_MATRIX_SIZE
from algebra_dsl.representations.balancing import balancing_change
from algebra_dsl.representations.evaluation import (
    Floats,
    block_sum,
    in_basis,
    residual,
)
from algebra_dsl.representations.projection import project
from algebra_dsl.representations.result import (
    TYPES,
    Constituent,
    Faithfulness,
    ImpossibleRepresentation,
    NoRepresentation,
    Representation,
)
from algebra_dsl.representations.rings.irreducible import Irreducible, irreducible_pieces
from algebra_dsl.representations.rings.search import random_solutions
from algebra_dsl.representations.rings.spans import (
    MOST_SPANNED,
    complex_half,
    generated_span,
    is_irreducible,
    word_values,
)
from algebra_dsl.symbolic.rings.engine import RingEngine
from algebra_dsl.theory import Letters, Theory
from algebra_dsl.theory.laws import EXACT_RESIDUAL

_SHARE_OF_SYMBOLS = 0.1
_INDEPENDENT = 1e-9
_MOST_ENTRIES = 20_000_000
_MOST_SUMS, _MOST_SOLUTIONS = 2_000, 8


class RingFacts:
    """What is known of a ring's representations, worked out as far as it is asked for."""

    def __init__(
        self, theory: Theory, seed: int, budget: Budget, most: int = MAX_MATRIX_SIZE
    ) -> None:
        """`most` is the largest dimension at which the ring is multiplied out."""
        self.theory, self.rng, self._most = theory, np.random.default_rng(seed), most
        self.engine = RingEngine(
            theory, replace(budget, seconds=budget.seconds * _SHARE_OF_SYMBOLS)
        )

    @cached_property
    def regular(self) -> tuple[list[Letters], Floats] | None:
        return self.engine.multiplication(self._most)

    @cached_property
    def pieces(self) -> list[Irreducible]:
        """All irreducible representations, or none if they are not known."""
        if self.regular is None or not self.regular[0]:
            return []
        with np.errstate(all="ignore"):
            try:
                return irreducible_pieces(*self.regular, self.rng) or []
            except (np.linalg.LinAlgError, ValueError):  # The numbers overflowed.
                return []

    @property
    def is_semisimple(self) -> bool:
        return bool(self.pieces) and sum(x.span for x in self.pieces) == self.engine.dimension()

    def require_some(self, size: int | None) -> None:
        """Refuse at once where no matrices, or none of this size, can keep the relations."""
        name = self.theory.name
        if obstacle := self.engine.obstacle():
            raise ImpossibleRepresentation(f"no matrices can represent {name}: {obstacle}")
        if size and self.is_semisimple and _filling(self.pieces, size) is None:
            raise ImpossibleRepresentation(
                f"no real matrices of size {size} can represent {name}", hint=self.sizes_hint()
            )

    def sizes_hint(self) -> str:
        sizes = sorted({piece.size for piece in self.pieces})
        hint = f"Its irreducible real matrices have the size {listing(map(str, sizes), 'or')}."
        halves = sorted({piece.size // 2 for piece in self.pieces if piece.type != "real"})
        if halves:
            hint += f" For complex ones, write `representation(dim={halves[-1]}, complex=true)`."
        return hint

    def sums(self, size: int) -> Iterator[list[Irreducible]]:
        """Different pieces, and then as many repeats as fill up `size`. The most telling first."""

        def subsets(start: int, room: int) -> Iterator[list[Irreducible]]:
            for place, piece in enumerate(self.pieces[start:], start):
                if piece.size <= room:
                    yield from ([piece, *rest] for rest in subsets(place + 1, room - piece.size))
            yield []

        def standing(chosen: list[Irreducible]) -> tuple[bool, int]:
            return chosen[0].size != size, -sum(piece.span for piece in chosen)

        for chosen in sorted(filter(None, islice(subsets(0, size), _MOST_SUMS)), key=standing):
            repeats = _filling(chosen, size - sum(piece.size for piece in chosen))
            if repeats is not None:
                yield sorted([*chosen, *repeats], key=lambda piece: -piece.size)

    def solutions(self, size: int) -> Iterator[Floats]:
        """Exact matrices that the structure of the ring gives, the most telling first."""
        sums = (self.exact_blocks(chosen) for chosen in islice(self.sums(size), _MOST_SOLUTIONS))
        found = (block_sum(blocks) for blocks in sums if blocks)
        if self.regular is None or self.is_semisimple:
            yield from found
            return
        # Where relations keep the length of words, the longer words span an invariant subspace.
        cut = self.regular[1][:, :size, :size]
        rest = (
            next(self.solutions(size - len(cut[0])), None) if size > len(cut[0]) else cut[:, :0, :0]
        )
        if rest is not None and residual(self.theory, cut) <= EXACT_RESIDUAL:
            yield block_sum([cut, rest])
        yield from found

    def exact_blocks(self, chosen: Sequence[Irreducible]) -> list[Floats] | None:
        """In a basis where their entries are small, and polished to the last digits."""
        blocks = {}
        for key, piece in {id(piece): piece for piece in chosen}.items():
            change = balancing_change(piece.matrices)
            matrices = piece.matrices
            matrices = matrices if change is None else in_basis(matrices, change)
            matrices = np.where(
                np.abs(matrices) < 1e-11 * max(1, np.abs(matrices).max()), 0, matrices
            )
            if (error := residual(self.theory, matrices)) > 1e-13:
                matrices, error = project(self.theory, matrices, seconds=5)
            if not error <= EXACT_RESIDUAL:
                return None
            blocks[key] = matrices
        return [blocks[id(piece)] for piece in chosen]

    def faithfulness(self, blocks: Sequence[Floats]) -> Faithfulness:
        dimension = self.engine.dimension()
        distinct = {block.tobytes(): block for block in blocks}.values()
        entries = sum(block.shape[-1] ** 2 for block in distinct)
        if dimension == "infinite" or (isinstance(dimension, int) and dimension > entries):
            return Faithfulness(False, f"the ring's dimension is {dimension}, and theirs is less")
        is_small = isinstance(dimension, int) and 0 < dimension * entries <= _MOST_ENTRIES
        if not (words := self.engine.basis(int(dimension)) if is_small else None):
            return Faithfulness("unknown", "the ring's basis is not known, or too large to try")
        values = [
            word_values(words, x, np.eye(x.shape[-1])).reshape(len(words), -1) for x in distinct
        ]
        rows = np.concatenate(values, axis=1)
        # A word may be small by cancellation, so it is measured by its first letter and the rest.
        letters = np.max([np.linalg.norm(x, 2, axis=(1, 2)) for x in distinct], axis=0)
        sizes = dict(zip(words, np.linalg.norm(rows, axis=1), strict=True))
        bounds = np.array([[letters[x[0] - 1] * sizes[x[1:]] if x else sizes[x]] for x in words])
        if bounds.all() and np.linalg.svd(rows / bounds, compute_uv=False)[-1] > _INDEPENDENT:
            return Faithfulness(True, f"the {dimension:,} words of a basis stay independent")
        return Faithfulness(
            "unknown", "the words of a basis are dependent, as far as rounding shows"
        )


def represent_ring(theory: Theory, dim: int | None, seed: int, budget: Budget) -> Representation:
    if not theory.generators:
        raise AlgebraError(f"{theory.name} has no generators to find matrices for")
    facts = RingFacts(theory, seed, budget)
    facts.require_some(dim)
    chosen = facts.pieces * facts.is_semisimple if dim is None else next(facts.sums(dim), [])
    is_all = facts.is_semisimple and len({*map(id, chosen)}) == len(facts.pieces)
    if (is_all or len(chosen) == 1) and (blocks := facts.exact_blocks(chosen)):
        method = (
            "all irreducible representations" if chosen[1:] else "an irreducible representation"
        )
        found = _result(facts, blocks, f"{method} of the ring", chosen)
        if found.faithful is True or dim is not None:
            return found
    if facts.regular is not None and dim in (None, len(facts.regular[0])):
        verdict = Faithfulness(True, "each element is its own product with 1")
        found = Representation(theory, [facts.regular[1]], "the ring acting on itself", verdict)
        if found.residual <= EXACT_RESIDUAL:
            return found
    if dim is None:
        raise NoRepresentation(
            f"no faithful matrices were found for {theory.name}, whose dimension is "
            f"{facts.engine.dimension()}; the limit is {MAX_MATRIX_SIZE:,}",
            hint="Ask for irreducible ones of some size, as in `representation(dim=3)`.",
        )
    if facts.pieces:
        message = f"no irreducible or faithful matrices of size {dim} were found for {theory.name}"
        raise NoRepresentation(message, hint=facts.sizes_hint())
    for piece in _searched(facts, dim, budget):
        if blocks := facts.exact_blocks([piece]):
            return _result(facts, blocks, "an irreducible solution from a random start", [piece])
    raise NoRepresentation(
        f"no irreducible matrices of size {dim} were found for {theory.name}",
        hint=f"Beyond a dimension of {MAX_MATRIX_SIZE:,}, they are only sought from random starts, "
        f"up to the size {MOST_SPANNED}. Try another size, or give your own matrices.",
    )


def complex_irreducible(theory: Theory, dim: int, seed: int, budget: Budget) -> np.ndarray:
    """Half of a real irreducible representation of twice the size, or else a real one."""
    facts = RingFacts(theory, seed, budget)
    facts.require_some(None)
    sizes = {id(x): x.size if x.type == "real" else x.size // 2 for x in facts.pieces}
    for piece in facts.pieces or _searched(facts, 2 * dim, budget):
        if sizes.get(id(piece), dim * (piece.type != "real")) == dim and (
            blocks := facts.exact_blocks([piece])
        ):
            matrices = (
                blocks[0].astype(complex) if piece.type == "real" else complex_half(blocks[0])
            )
            if residual(theory, matrices) <= EXACT_RESIDUAL:
                return matrices
    known = listing(map(str, sorted({*sizes.values()})), "or")
    raise NoRepresentation(
        f"no irreducible complex matrices of size {dim} were found for {theory.name}",
        hint=f"They have the size {known}." if known else "Try another size, or real matrices.",
    )


def _filling(pieces: Sequence[Irreducible], size: int) -> list[Irreducible] | None:
    """Some of the `pieces`, repeated at will, whose sizes add up to `size`."""
    fillings: dict[int, list[Irreducible]] = {0: []}
    for total in range(1, size + 1):
        if piece := next((x for x in pieces if total - x.size in fillings), None):
            fillings[total] = [*fillings[total - piece.size], piece]
    return fillings.get(size)


def _searched(facts: RingFacts, size: int, budget: Budget) -> Iterator[Irreducible]:
    deadline = charged_seconds() + budget.seconds / 4
    for matrices in random_solutions(facts.theory, size, facts.rng) if size <= MOST_SPANNED else ():
        if matrices is not None and is_irreducible(span := generated_span(matrices)):
            yield Irreducible(matrices, TYPES.get(size * size // len(span), "real"))
        if charged_seconds() > deadline:
            return


def describe_ring(theory: Theory, matrices: Floats, budget: Budget | None) -> Representation:
    verdict = Faithfulness("unknown", "they break a relation")
    if residual(theory, matrices) <= EXACT_RESIDUAL:
        verdict = RingFacts(theory, 0, budget or Budget()).faithfulness([matrices])
    return Representation(theory, [matrices], "given matrices", verdict)


def _result(
    facts: RingFacts, blocks: list[Floats], method: str, chosen: Sequence[Irreducible]
) -> Representation:
    pieces = tuple(
        Constituent(piece.size, piece.type, sum(each is piece for each in chosen), False)
        for piece in {id(piece): piece for piece in chosen}.values()
    )
    return Representation(facts.theory, blocks, method, facts.faithfulness(blocks), pieces=pieces)
