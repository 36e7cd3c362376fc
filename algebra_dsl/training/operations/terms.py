"""Learn operations from random terms, whose true values the user's own operations give."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.theory.random_terms import random_term, read_sizes
from algebra_dsl.training.feeds import split_indices
from algebra_dsl.training.operations.codec import Codec, Elements, Pool, random_rows
from algebra_dsl.training.operations.latents import MOST_LATENTS, distinct_latents
from algebra_dsl.training.operations.problem import OperationProblem, Question
from algebra_dsl.training.operations.truth import TrueOperations

_SCORED_TERMS = 32
_MOST_DRAWS = 32


class TermProblem(OperationProblem):
    """Each step draws one term, and a batch of elements for each of its variables."""

    def __init__(
        self,
        codec: Codec,
        elements: Any,
        operations: Any,
        validation: Any,
        sizes: Any,
        batch: int,
        **shared: Any,
    ) -> None:
        super().__init__(codec, **shared)
        usual = (1, 4) if codec.acts else (2, 10)
        self.sizes = read_sizes(usual if sizes is None else sizes)
        self.operations, self.batch = TrueOperations(codec, operations), batch
        self.pools = self.operations.pools(elements, "elements")
        if isinstance(validation, float):
            self.pools, self.held_out = _split(self.pools, validation, self.seed)
        else:
            self.held_out = self.operations.pools(validation, "validation elements")
        self.seen = {sort: pool.latents for sort, pool in self.pools.items()}
        pools = [*self.pools.items(), *self.held_out.items()]
        self.known = distinct_latents([(sort, pool.latents) for sort, pool in pools], MOST_LATENTS)
        self.counts = [max(map(len, x.values()), default=0) for x in (self.pools, self.held_out)]

    def draw(self, indices: Tensor, step: int) -> Question:
        return self._draw(self.pools, indices, Random(int(torch.randint(2**62, (), device="cpu"))))

    def questions(self, held_out: bool, random: Random) -> Iterator[Question]:
        pools = self.held_out if held_out else self.pools
        for _ in range(_SCORED_TERMS):
            yield self._draw(pools, random_rows(self.batch, random), random)

    def _draw(self, pools: Mapping[str, Pool], indices: Tensor, random: Random) -> Question:
        theory, algebra, size = self.codec.theory, self.codec.algebra, random.choice(self.sizes)
        if self.codec.acts:
            ((sort, pool),) = pools.items()
            word = random.choices(range(1, len(theory.generators) + 1), k=size)
            rows = pool.take(indices)
            truth = self.operations.act(word, rows.elements)
            predict = partial(algebra.act, [word], rows.latents)
            return Question(predict, sort, [rows.latents], truth, self._encoded(sort, truth))
        for _ in range(_MOST_DRAWS):
            drawn = random_term(theory, size, random)
            taken = {
                name: pools[sort.name].take(random_rows(len(indices), random) if place else indices)
                for place, (name, sort) in enumerate(drawn.variables.items())
            }
            truth = self.operations.value(drawn.term, {x: row.elements for x, row in taken.items()})
            # No latent decodes to an infinity, such as the zero of max-plus.
            if not (isinstance(truth, Tensor) and truth.isinf().any()):
                break
        latents, sort = {name: row.latents for name, row in taken.items()}, drawn.sort.name
        alike = [latents[name] for name, its in drawn.variables.items() if its.name == sort]
        predict = partial(algebra.evaluate, drawn.term, latents)
        return Question(predict, sort, alike, truth, self._encoded(sort, truth))

    def _encoded(self, sort: str, truth: Elements) -> Tensor | None:
        if sort in self.codec.decoders:
            return None
        return self.codec.encode(sort, truth, "the true results")


def _split(
    pools: Mapping[str, Pool], share: float, seed: int
) -> tuple[dict[str, Pool], dict[str, Pool]]:
    """Nothing is held out unless every sort can spare an element."""
    splits = {sort: split_indices(len(pool), share, seed) for sort, pool in pools.items()}
    if not all(len(held_out) for _, held_out in splits.values()):
        return dict(pools), {}
    training, validation = (
        {sort: pools[sort].take(split[part]) for sort, split in splits.items()} for part in (0, 1)
    )
    return training, validation
