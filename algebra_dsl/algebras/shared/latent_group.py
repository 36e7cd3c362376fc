"""`transport(representation(...))`: words act on latents as flow^-1 . matrix . flow."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.algebras.shared.latent_spaces import as_vectors
from algebra_dsl.algebras.shared.word_algebra import Blocks, WordAlgebra
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.interpretation import Latents, Verdict
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.flows import Flow, Maps, is_foreign
from algebra_dsl.nn.whitening import Adaptive
from algebra_dsl.theory import Law

_PROBES = 8


class LatentGroup(WordAlgebra):
    """The base's matrices, which also act on latents of `latent_dim` coordinates.

    After the flow, a latent holds as many copies of the representation as fit. The coordinates
    that are left over stay fixed.
    """

    acts_on_latents = True

    def __init__(self, base: WordAlgebra, flow: Flow, latent_dim: int) -> None:
        super().__init__(base.theory, base.blocks)
        self.base, self.flow, self.latent_dim = base, flow, latent_dim
        self.widths = {base.theory.sorts[0].name: latent_dim}
        self.copies, self.represents_group = latent_dim // base.dim, base.represents_group
        self.probes = ConstantTable(torch.randn(_PROBES, latent_dim), saved=False)

    def act(self, words: Any, latents: Any) -> Tensor:
        """`[batch, latent_dim]`. In `u v`, v acts first. One word or one latent is broadcast.

        The flow is crossed once each way, however long the word is.
        """
        matrices = self.element(words)
        vectors = as_vectors(self.floats(latents), [self.latent_dim])
        if len({len(matrices), len(vectors)} - {1}) > 1:
            raise AlgebraError(f"there are {len(matrices)} words for {len(vectors)} latents")
        return self._move(matrices, vectors, self.flow.maps())

    def latent_flows(self) -> dict[str, Flow]:
        return {self.theory.sorts[0].name: self.flow}

    def tables(self) -> Blocks:
        return self.base.tables()

    def fixed_tables(self) -> Blocks | None:
        return self.base.fixed_tables()

    @property
    def learns(self) -> bool:
        """No flow can mend a relation, so only the base counts."""
        return self.base.learns

    def verdict(self, law: Law) -> Verdict:
        return self.base.verdict(law)

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        return self.base.penalty(weights)

    def sides(self, law: Law, values: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
        """Where the two sides take some fixed latents, `[batch, probes, latent_dim]`."""
        maps = self.flow.maps()

        def moved(matrices: Tensor, probes: Tensor) -> Tensor:
            each = matrices.repeat_interleave(_PROBES, 0)
            return self._move(each, probes.repeat(len(matrices), 1), maps).unflatten(
                0, (-1, _PROBES)
            )

        flow, probes = self.flow, self.probes.like(self.anchor)
        probes = flow.like_latents(probes) if isinstance(flow, Adaptive) else probes
        # An extra round trip on one side shows if training has broken a user's flow.
        returned = maps.inverse(maps.forward(probes)) if is_foreign(flow) else probes
        pairs = self.base.sides(law, values)
        return [(moved(lhs, probes), moved(rhs, returned)) for lhs, rhs in pairs]

    def describe(self) -> dict[str, Any]:
        return self.base.describe() | {"latent_dim": self.latent_dim, "copies": self.copies}

    def _move(self, matrices: Tensor, latents: Tensor, maps: Maps) -> Tensor:
        size = self.copies * self.dim
        images = maps.forward(latents)
        moved = (images[:, :size].unflatten(1, (self.copies, self.dim)) @ matrices.mT).flatten(1)
        return maps.inverse(torch.cat([moved, images[:, size:].expand(len(moved), -1)], 1))
