"""Flows that adapt to the latents before they learn.

Real embeddings are small, off-centre and nearly of low rank. Learning works on coordinates of
size 1, and only in directions of which the data say something. No direction may be dropped,
since a map that forgets one breaks laws such as `a & (a | b) = a`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, cast

import torch
from torch import Tensor, nn

from algebra_dsl.nn.flows import Chain, Coupling, Flow, Maps, maps_of
from algebra_dsl.nn.modes import like, seeded
from algebra_dsl.nn.reflections import BLOCK, Reflections

WHITENING_STRETCH = 16.0
"""The condition number of a whitening at most."""


class Spectrum:
    """The principal components of some latents `[count, dim]`, largest first, in float64."""

    def __init__(self, latents: Tensor) -> None:
        rows = latents.detach().cpu().double()
        self.mean = rows.mean(0)
        _, values, axes = torch.linalg.svd(rows - self.mean, full_matrices=False)
        self.deviations, self.axes = values / len(rows) ** 0.5, axes.mT

    def components(self, share: float) -> int:
        """How many of them hold this share of the variance."""
        held = self.deviations.square().cumsum(0)
        return int((held < share * held[-1]).sum()) + 1

    @property
    def variance(self) -> float:
        """That of one coordinate, on average."""
        return float(self.deviations.square().sum()) / len(self.mean)


class Whitening(Flow):
    """Centres, turns the leading principal axes onto the first coordinates, and scales.

    If every axis is a leading one, it turns back afterwards, to stay near the identity. The turn
    is stored as reflections, whose product is orthogonal whatever their entries. A stored matrix
    would be only as orthogonal as the coarsest dtype that it was ever kept in.
    """

    mean: Tensor
    normals: Tensor
    deviations: Tensor

    def __init__(self, dim: int, components: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("normals", torch.eye(dim, components))
        self.register_buffer("deviations", torch.ones(dim))

    def measure(self, spectrum: Spectrum) -> None:
        """Leading components get variance 1. The rest are scaled like the last of those."""
        axes = spectrum.axes[:, : self.normals.shape[1]]
        known = axes.shape[1]
        least = float(spectrum.deviations[0]) / WHITENING_STRETCH
        deviations = spectrum.deviations[:known].clamp(min=least)
        self.mean.copy_(like(spectrum.mean, self.mean))
        self.normals[:, :known].copy_(like(torch.geqrf(axes).a.tril(-1), self.mean))
        self.normals.diagonal().fill_(1)
        self.deviations.fill_(float(deviations[-1]))[:known].copy_(like(deviations, self.mean))

    def maps(self) -> Maps:
        normals = self.normals
        turns = Reflections((0, block) for block in normals.transpose(0, 1).split(BLOCK))
        turn, turn_back = turns.forward, turns.inverse
        turns_back = normals.shape[0] == normals.shape[1]

        def whiten(vectors: Tensor) -> Tensor:
            scaled = turn(vectors - self.mean) / self.deviations
            return turn_back(scaled) if turns_back else scaled

        def restore(images: Tensor) -> Tensor:
            return turn_back((turn(images) if turns_back else images) * self.deviations) + self.mean

        return Maps(whiten, restore)


class Leading(Flow):
    """Applies `flow` to the first `count` coordinates, and then adds a fixed `offset` to all."""

    offset: Tensor

    def __init__(self, flow: Flow, count: int, dim: int) -> None:
        super().__init__()
        self.flow, self.count = flow, count
        self.register_buffer("offset", torch.zeros(dim))

    def maps(self) -> Maps:
        def on_leading(move: Callable[[Tensor], Tensor], vectors: Tensor) -> Tensor:
            return torch.cat([move(vectors[..., : self.count]), vectors[..., self.count :]], -1)

        inner = maps_of(self.flow)
        return Maps(
            lambda vectors: on_leading(inner.forward, vectors) + self.offset,
            lambda images: on_leading(inner.inverse, images - self.offset),
        )


class Adaptive(Chain):
    """The flow that a model block describes, until `adapt` rebuilds it around some latents.

    Then it is three steps: a whitening; a coupling that takes from the trailing coordinates what
    the leading ones predict of them; and the described flow, on the leading ones alone. Loading
    weights gives it whichever form they were saved from.

    Args:
        flows: the steps of the described flow, at the full size.
        dim: the size of the vectors.
        build: makes the described flow at another size.
    """

    anchor: Tensor

    def __init__(self, flows: Iterable[Flow], dim: int, build: Callable[[int], Chain]) -> None:
        super().__init__(flows)
        self.dim, self.build = dim, build
        self.components: int | None = None
        """How many coordinates lead, once it is adapted."""
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    @torch.no_grad()
    def adapt(self, spectrum: Spectrum, components: int, seed: int) -> None:
        self._rebuild(components, seed)
        self._whitening.measure(spectrum)

    @torch.no_grad()
    def keep_origin(self, kept: bool) -> None:
        """Whether an adapted flow starts by taking zero to zero, or else the mean."""
        offset = cast(Leading, self.flows[-1]).offset.zero_()
        if kept:
            offset.copy_(-self._whitening(offset))

    def restore(self, flows: nn.ModuleList) -> None:
        """Undo `adapt`, given the `flows` from before it."""
        self.flows, self.components = flows, None

    @torch.no_grad()
    def like_latents(self, standard: Tensor) -> Tensor:
        """Standard normal vectors, moved to the place and size of the latents it was adapted to."""
        if self.components is None:
            return standard
        return self._whitening.inverse(like(standard, self.anchor)).to(standard.device)

    @property
    @torch.no_grad()
    def is_untrained(self) -> bool:
        """Whether it is still the identity, with no weights frozen."""
        probes = like(torch.linspace(-2, 3, 2 * self.dim, device="cpu"), self.anchor).view(2, -1)
        is_free = all(weights.requires_grad for weights in self.parameters())
        return is_free and torch.equal(self(probes), probes)

    @property
    def variance(self) -> float:
        """Of one coordinate of the latents that it was adapted to, roughly."""
        return float(self._whitening.deviations.float().square().mean())

    @property
    def _whitening(self) -> Whitening:
        return cast(Whitening, self.flows[0])

    def _rebuild(self, components: int | None, seed: int) -> None:
        with seeded(seed), torch.device("cpu"), torch.inference_mode(False):
            described = self.build(components or self.dim)
            flows = described.flows if components is None else self._around(described, components)
        self.flows, self.components = flows.to(self.anchor).train(self.training), components

    def _around(self, described: Chain, components: int) -> nn.ModuleList:
        flows = nn.ModuleList([Whitening(self.dim, components)])
        if components < self.dim and any(
            isinstance(part, Coupling) for part in described.modules()
        ):
            flows.append(Coupling(self.dim, [components], first=components))
        return flows.append(Leading(described, components, self.dim))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        normals = state_dict.get(f"{prefix}flows.0.normals")
        saved = None if normals is None else min(normals.shape[-1], self.dim)
        # With `strict=False`, a dictionary may say nothing of this flow.
        if saved != self.components and any(key.startswith(prefix) for key in state_dict):
            self._rebuild(saved, 0)
        super()._load_from_state_dict(state_dict, prefix, *rest)
