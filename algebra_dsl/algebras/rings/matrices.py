"""`matrices(dim)` of a ring: a learned matrix for each generator, whose entries are the weights."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.rings.sums import RingSums, require_generators
from algebra_dsl.algebras.shared.pinning import LearnedWords
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.algebras.words.matrices import read_dim_and_channels
from algebra_dsl.budget import Budget
from algebra_dsl.errors import pointing_at
from algebra_dsl.limits import limit_weights
from algebra_dsl.representations.rings.find import RingFacts
from algebra_dsl.representations.rings.search import random_starts
from algebra_dsl.representations.rings.spans import MOST_SPANNED, generated_span, is_irreducible
from algebra_dsl.theory import Theory
from algebra_dsl.theory.models import Call

_BUDGET, _BUDGET_OF_A_GLANCE = Budget(seconds=20), Budget(seconds=3)
_DIMENSION_OF_A_GLANCE = 256


class LearnedRing(RingSums, LearnedWords):
    def __init__(self, theory: Theory, size: int, channels: int, scale: float) -> None:
        super().__init__(theory, size, channels)
        self.entries = nn.Parameter(scale * size**-0.5 * torch.randn(self.shape))

    def learned_generators(self) -> Tensor:
        return self.entries.clone()  # FSDP frees the weights themselves when this returns.

    def starts(self, rng: np.random.Generator) -> Iterator[Tensor]:
        """First what the structure of the ring gives, of which each channel takes another."""
        _, channels, size, _ = self.shape
        facts = RingFacts(self.theory, int(rng.integers(2**31)), _BUDGET)
        known = list(islice(facts.solutions(size), channels + (not facts.is_semisimple)))
        for first in range(max(1, len(known) - channels + 1) if known else 0):
            blocks = [known[(first + k) % len(known)] for k in range(channels)]
            yield torch.from_numpy(np.stack(blocks, 1))
        starts = random_starts(self.theory, size, rng)
        while not (known and facts.is_semisimple):  # Otherwise there are no other solutions.
            yield torch.from_numpy(np.stack([next(starts) for _ in range(channels)], 1))

    def merit(self) -> tuple[float, ...]:
        """Whether every block is irreducible, and the dimension of the sums of words."""
        if self.shape[-1] > MOST_SPANNED:
            return 1, 0
        blocks = self.generator_blocks().detach().cpu().double().unbind(1)
        spans = [generated_span(block.numpy()) for block in blocks]
        return all(map(is_irreducible, spans)), sum(map(len, spans))

    def describe(self) -> dict[str, Any]:
        return {"dim": self.dim, "blocks": list(self.blocks), "polished": self.pinned}


def build(call: Call, context: Context) -> LearnedRing:
    theory, arguments = context.theory, Arguments(call, *parameters_of(call, context.theory))
    require_generators(call, theory)
    dim, channels = read_dim_and_channels(arguments)
    size = dim // channels
    limit_weights(len(theory.generators) * dim * size, call.span)

    def is_possible() -> bool:
        with pointing_at(call.span):
            RingFacts(theory, 0, _BUDGET_OF_A_GLANCE, _DIMENSION_OF_A_GLANCE).require_some(size)
        return True

    context.remember(f"possible@{context.place(call)}", is_possible)
    return LearnedRing(theory, size, channels, arguments.number("scale", 1.0, most=100))
