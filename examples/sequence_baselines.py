"""Ordinary sequence models on padded Tietze words, to stand beside the compiled ones."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from algebra_dsl.nn import perceptron


class WordMLP(nn.Module):
    """A perceptron on the signed one-hot codes of at most `longest` letters."""

    def __init__(self, generators: int, longest: int, hidden: list[int], out: int) -> None:
        super().__init__()
        self.generators, self.longest = generators, longest
        self.layers = perceptron([longest * generators, *hidden, out])

    def forward(self, words: Tensor) -> Tensor:
        words = nn.functional.pad(words, (0, self.longest - words.shape[1]))
        codes = nn.functional.one_hot(words.abs(), self.generators + 1)[..., 1:]
        return self.layers((codes * words.sign()[..., None]).flatten(1).float())


class WordLSTM(nn.Module):
    """With `prefixes`, an output after every letter; otherwise after the last."""

    def __init__(self, generators: int, width: int, out: int, prefixes: bool = False) -> None:
        super().__init__()
        self.generators, self.prefixes = generators, prefixes
        self.embedding = nn.Embedding(2 * generators + 1, 16)
        self.lstm = nn.LSTM(16, width, batch_first=True)
        self.readout = perceptron([width, 64, out])

    def forward(self, words: Tensor) -> Tensor:
        states, _ = self.lstm(self.embedding(_with_start(words) + self.generators))
        return self.readout(_wanted(states, words, self.prefixes))


class WordTransformer(nn.Module):
    """Causal, with sinusoidal positions, so that it runs at any length."""

    def __init__(
        self, generators: int, width: int, layers: int, out: int, prefixes: bool = False
    ) -> None:
        super().__init__()
        self.generators, self.prefixes = generators, prefixes
        self.embedding = nn.Embedding(2 * generators + 1, width)
        self.blocks = nn.ModuleList(_AttentionBlock(width) for _ in range(layers))
        self.readout = nn.Linear(width, out)

    def forward(self, words: Tensor) -> Tensor:
        states = self.embedding(_with_start(words) + self.generators)
        _, length, width = states.shape
        rates = torch.exp(torch.arange(0, width, 2) * -math.log(10_000) / width)
        phases = torch.arange(length)[:, None] * rates
        states = states + torch.cat([phases.sin(), phases.cos()], 1)
        for block in self.blocks:
            states = block(states)
        return self.readout(_wanted(states, words, self.prefixes))


class _AttentionBlock(nn.Module):
    """Torch's own encoder layer would form a length x length mask."""

    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(nn.LayerNorm(width), perceptron([width, 2 * width, width]))

    def forward(self, states: Tensor) -> Tensor:
        parts = self.project(states).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        queries, keys, values = parts
        attended = nn.functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        states = states + self.mix(attended.transpose(1, 2).flatten(2))
        return states + self.feed(states)


def _with_start(words: Tensor) -> Tensor:
    return nn.functional.pad(words, (1, 0))


def _wanted(states: Tensor, words: Tensor, prefixes: bool) -> Tensor:
    return states[:, 1:] if prefixes else states[torch.arange(len(words)), (words != 0).sum(1)]
