"""What there is to learn: the examples, the task's loss on them, and its scores."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.laws.interpretation import Latents
from algebra_dsl.nn.trees import tensor_list
from algebra_dsl.training import distributed
from algebra_dsl.training.feeds import Feed, IndexedFeed

Scores = dict[str, Any]
"""`loss` and others, and the count of `examples`. None stands for a score that overflowed."""
Cause = tuple[str, str]
"""Why a loss is not finite, and what would mend it."""


@dataclass(frozen=True)
class TaskLoss:
    """The task's loss on one batch, with what the laws need of that batch."""

    value: Tensor
    calls: Sequence[tuple[float, Any, Any]] = ()
    """For each call of the model: its share of the batch, the inputs and the outputs."""
    latents: Latents | None = None
    """From which to draw the variables of the model's own laws."""
    unit: float = 1.0
    """A size of error by which all gradients are divided, so that they are near 1."""


class Problem(ABC):
    """The part of training that depends on the data. It knows nothing of the weights of laws."""

    model: nn.Module
    training: Feed
    validates: bool = False
    """Whether any examples are held out."""
    classifies: bool = False
    """Whether the `accuracy` counts for more than the `loss`."""
    units: Mapping[Tensor, float] = MappingProxyType({})
    """For weights whose natural size is not 1, that size."""

    def prepare(self, settings: TrainSettings) -> TrainSettings:
        """Before each attempt: adapt an untrained model to the data. Gives the settings for it."""
        return settings

    def continued(self, last: Scores) -> TrainSettings | None:
        """The settings for a second cycle, if the `last` epoch of the first calls for one."""
        return None

    @abstractmethod
    def loss(self, data: Any, step: int) -> TaskLoss:
        """On the data of a batch of `training`."""

    @abstractmethod
    def score(self, held_out: bool, final: bool = True) -> Scores:
        """The same in all processes. Scores that are slow may be left to the `final` call."""

    def latents(self) -> Latents | None:
        """On which to measure the model's own laws, if not on random values."""
        return None

    def diagnose(self, data: Any) -> Cause | None:
        """Why the loss of this batch is not finite though the weights are."""
        return None

    def conclude(self, metrics: dict[str, Any], progress: bool) -> dict[str, Any]:
        """After the last attempt: note in the model what it now needs, and give more metrics."""
        return {}

    def merit(self, scores: Scores) -> tuple[float, float]:
        """Orders scores from worse to better."""
        accuracy = scores["accuracy"] if self.classifies else None
        return accuracy or 0.0, -math.inf if scores["loss"] is None else -scores["loss"]


class LawsAlone(Problem):
    """No task, so that only the laws train the model. Their variables are drawn from `latents`."""

    def __init__(self, model: nn.Module, latents: Mapping[str, Tensor], size: int) -> None:
        self.model, self._latents = model, latents
        self._count = max(map(len, latents.values()))
        self.training = IndexedFeed(Tensor.clone, self._count, size)

    def loss(self, data: Tensor, step: int) -> TaskLoss:
        latents = {sort: rows[data % len(rows)] for sort, rows in self._latents.items()}
        return TaskLoss(torch.zeros((), device="cpu"), latents=latents)

    def score(self, held_out: bool, final: bool = True) -> Scores:
        loss = self.model.law_loss(self._latents)  # type: ignore[operator]
        return {"loss": finite_or_none(float(loss)), "examples": self._count}

    def latents(self) -> Latents:
        return self._latents


def mean_scores(parts: Iterable[Mapping[str, Tensor]]) -> Scores:
    """The mean of each measure over all of its values, in every part and every process."""
    sums: dict[str, Any] = {}
    counts: Counter[str] = Counter()
    for part in parts:
        for name, values in part.items():
            sums.setdefault(name, []).append(values.sum())
            counts[name] += values.numel()
    local = {name: (sum(torch.stack(each).tolist()), counts[name]) for name, each in sums.items()}
    everyone = distributed.from_all_ranks(local)
    return {
        name: _mean([each[name] for each in everyone if name in each])
        for name in dict.fromkeys(name for each in everyone for name in each)
    }


def finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None


def is_finite(data: Any) -> bool:
    return all(part.isfinite().all() for part in tensor_list(data))


def _mean(parts: list[tuple[float, int]]) -> float | None:
    totals, counts = zip(*parts, strict=True)
    return finite_or_none(sum(totals) / max(sum(counts), 1))
