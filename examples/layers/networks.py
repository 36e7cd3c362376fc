"""Ordinary residual networks, which differ only in the layer that mixes the positions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import algebra_dsl as ad

SHARPNESS = 3
"""A tanh that saturates takes the noise out of its inputs."""


class Network(nn.Module):
    """`embed`, then two layers of a mixer and a perceptron, then a linear readout."""

    def __init__(
        self, embed: nn.Module, mixer: Callable[[], nn.Module], width: int, out: int
    ) -> None:
        super().__init__()
        self.embed, self.mixers = embed, nn.ModuleList(mixer() for _ in range(2))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.feeds = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), ad.nn.perceptron([width, 2 * width, width], "gelu"))
            for _ in range(2)
        )
        self.readout = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, out))

    def forward(self, inputs: Tensor, *positions: Tensor) -> Tensor:
        values = self.embed(inputs)
        for norm, mixer, feed in zip(self.norms, self.mixers, self.feeds, strict=True):
            values = values + mixer(norm(values), *positions)
            values = values + feed(values)
        return self.readout(values)


class States(nn.Module):
    """Each input gives a row of weights for the generators, and that element turns the state."""

    def __init__(self, model: ad.Model, width: int, dropout: float) -> None:
        super().__init__()
        self.model, dim = model, model.represent(["1"]).shape[-1]
        self.choose = nn.Linear(width, len(model.theory.generators))
        self.write = nn.Sequential(nn.Dropout(dropout), nn.Linear(dim, width))
        self.start = nn.Parameter(torch.randn(dim))

    def forward(self, values: Tensor) -> Tensor:
        return self.write(self.model.states((SHARPNESS * self.choose(values)).tanh(), self.start))


class Gru(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width, batch_first=True)
        self.write = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, width))

    def forward(self, values: Tensor) -> Tensor:
        return self.write(self.gru(values)[0])


class Attention(nn.Module):
    """`model` moves queries and keys to their positions, by default 0, 1, 2 and so on."""

    def __init__(self, model: ad.Model, width: int, dropout: float, is_causal: bool) -> None:
        super().__init__()
        self.model, self.is_causal = model, is_causal
        self.heads = width // model.represent(["1"]).shape[-1]
        self.project = nn.Linear(width, 3 * width)
        self.write = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, width))

    def forward(self, values: Tensor, positions: Any = None) -> Tensor:
        if positions is None:
            positions = torch.arange(float(values.shape[1]), device=values.device)[:, None]
        parts = self.project(values).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        queries, keys = self.model.act(positions, parts[:2])
        mixed = nn.functional.scaled_dot_product_attention(
            queries, keys, parts[2], is_causal=self.is_causal
        )
        return self.write(mixed.transpose(1, 2).flatten(2))
