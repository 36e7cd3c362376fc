"""The five classifiers. Each is an encoder from token vectors to one vector per sentence."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.nn import LieGroup, LieSequenceConv

MODELS = ("Linear", "SCNN", "SCLie", "DPCNN", "DPCLie")
WINDOWS = (3, 4, 5)
MAPS = 100
PYRAMID_MAPS = 250
Layer = Callable[[int, int, int], nn.Module]
"""(in channels, out channels, window) -> a module of (features, mask)."""


class TokenConv(nn.Module):
    """An ordinary convolution that, like `LieSequenceConv`, filters each distinct token once."""

    def __init__(self, in_channels: int, out_channels: int, window: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(in_channels, out_channels, window)

    def forward(self, table: Tensor, mask: Tensor, tokens: Tensor) -> Tensor:
        channels, _, window = self.conv.weight.shape
        used, rows = tokens.unique(return_inverse=True)
        filtered = table[used] @ self.conv.weight.permute(2, 0, 1).flatten(0, 1).T
        margins = (window - 1) // 2, window // 2
        picks = functional.pad(rows, margins).unfold(1, window, 1) * window + torch.arange(window)
        present = functional.pad(mask, margins).unfold(1, window, 1).float()
        outputs = functional.embedding_bag(
            picks.flatten(0, 1),
            filtered.view(-1, channels),
            mode="sum",
            per_sample_weights=present.flatten(0, 1),
        )
        return (outputs.unflatten(0, mask.shape) + self.conv.bias) * mask[..., None]


class Shallow(nn.Module):
    """Windows of 3, 4 and 5 tokens side by side, and the maximum over the sentence."""

    def __init__(self, layer: Layer, channels: int, maps: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer(channels, maps, window) for window in WINDOWS)
        self.width = maps * len(WINDOWS)

    def forward(self, table: Tensor, mask: Tensor, tokens: Tensor) -> Tensor:
        return torch.cat([_pool(layer(table, mask, tokens=tokens)) for layer in self.layers], -1)


class Pyramid(nn.Module):
    """A first layer of the given kind, then a halving and a residual block of two convolutions."""

    def __init__(self, layer: Layer, channels: int) -> None:
        super().__init__()
        self.width = PYRAMID_MAPS
        self.first = layer(channels, self.width, 3)
        self.block = nn.ModuleList(
            nn.Conv1d(self.width, self.width, 3, padding=1) for _ in range(2)
        )

    def forward(self, table: Tensor, mask: Tensor, tokens: Tensor) -> Tensor:
        features = self.first(table, mask, tokens=tokens).relu().mT
        mask = mask[:, None, ::2]
        halved = inner = functional.max_pool1d(features, 3, stride=2, padding=1) * mask
        for conv in self.block:
            inner = conv(inner.relu()) * mask
        return _pool((halved + inner).mT)


class FullyConnected(nn.Module):
    """No convolution: a hidden layer on the mean of the token vectors."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.layer, self.width = nn.Linear(channels, width), width

    def forward(self, table: Tensor, mask: Tensor, tokens: Tensor) -> Tensor:
        shares = mask / mask.sum(dim=1, keepdim=True).clamp(min=1)
        mean = functional.embedding_bag(tokens, table, mode="sum", per_sample_weights=shares)
        return self.layer(mean).relu()


Encoder = Shallow | Pyramid | FullyConnected


def build_encoder(model: str, channels: int, group: LieGroup) -> Encoder:
    """Linear and SCNN are sized to have at least as many parameters as SCLie."""

    def lie_layer(in_channels: int, out_channels: int, window: int) -> nn.Module:
        return LieSequenceConv(group, in_channels, out_channels, window, learn_lift=True)

    if model in ("DPCNN", "DPCLie"):
        return Pyramid(lie_layer if model == "DPCLie" else TokenConv, channels)
    sclie = Shallow(lie_layer, channels, MAPS)
    if model == "SCLie":
        return sclie
    if model == "SCNN":
        per_map = count_parameters(Shallow(TokenConv, channels, 1))
        return Shallow(TokenConv, channels, -(-count_parameters(sclie) // per_map))
    return FullyConnected(channels, -(-count_parameters(sclie) // (channels + 1)))


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _pool(features: Tensor) -> Tensor:
    """ReLU and the maximum over tokens. Padding is zero, so it never changes the result."""
    return features.max(dim=1).values.relu()
