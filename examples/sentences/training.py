"""One training run: Adam, an average of the weights, and early stopping on validation data."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from examples.sentences.models import Encoder

BATCH = 50
RATE = 2e-3
MOST_EPOCHS = 10
PATIENCE = 2


@dataclass(frozen=True)
class Sentences:
    """Token rows [sentences, longest], padded with 0, and a class for each sentence."""

    tokens: Tensor
    labels: Tensor

    @staticmethod
    def of(rows: list[list[int]], labels: list[int]) -> Sentences:
        tokens = pad_sequence([torch.tensor(row or [0]) for row in rows], batch_first=True)
        return Sentences(tokens, torch.tensor(labels))

    def batches(self, shuffle: bool = False) -> list[Tensor]:
        """Indices of sentences of about one length, so that little is spent on padding."""
        lengths = self.tokens.count_nonzero(dim=1).float()
        if not shuffle:
            return list(lengths.argsort().split(BATCH))
        batches = (lengths + 3 * torch.rand(len(lengths))).argsort().split(BATCH)
        return [batches[index] for index in torch.randperm(len(batches))]


class Classifier(nn.Module):
    def __init__(self, encoder: Encoder, table: Tensor, classes: int) -> None:
        super().__init__()
        self.encoder, self.table = encoder, table  # The table is frozen.
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(encoder.width, classes))

    def encode(self, tokens: Tensor) -> Tensor:
        tokens = tokens[:, : max(1, int(tokens.count_nonzero(dim=1).max()))]
        return self.encoder(self.table, tokens != 0, tokens)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.encode(tokens))

    @torch.no_grad()
    def represent(self, sentences: Sentences) -> Tensor:
        batches = sentences.batches()
        encoded = torch.cat([self.encode(sentences.tokens[batch]) for batch in batches])
        return encoded[torch.cat(batches).argsort()]

    @torch.no_grad()
    def accuracy(self, sentences: Sentences) -> float:
        predicted = self.head(self.represent(sentences)).argmax(dim=-1)
        return 100 * (predicted == sentences.labels).float().mean().item()


def train(
    model: Classifier, training: Sentences, validation: Sentences
) -> tuple[Classifier, list[float]]:
    """The averaged weights of the best epoch, and the validation accuracy after each epoch."""
    optimizer = torch.optim.Adam(model.parameters(), lr=RATE, fused=True)
    one_epoch = 1 - 1 / len(training.batches())
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(one_epoch)).eval()
    averaged = cast(Classifier, average.module)
    best, history = model, list[float]()
    for epoch in range(MOST_EPOCHS):
        for batch in training.batches(shuffle=True):
            optimizer.zero_grad()
            scores = model(training.tokens[batch])
            functional.cross_entropy(scores, training.labels[batch]).backward()
            optimizer.step()
            average.update_parameters(model)
        history.append(averaged.accuracy(validation))
        stale = epoch - history.index(max(history))
        if stale == 0:
            best = copy.deepcopy(averaged)
        if stale >= PATIENCE:
            break
    return best, history
