"""What learning operations from examples and from terms share: the loss, and its scores."""

from __future__ import annotations

import math
import statistics
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import in_eval_mode
from algebra_dsl.training import distributed
from algebra_dsl.training.feeds import IndexedFeed, RandomIndices, derive_seed
from algebra_dsl.training.operations.adaptation import adapt_flows, adapted_flows
from algebra_dsl.training.operations.codec import Codec, Elements
from algebra_dsl.training.operations.comparison import SLIGHT, compare
from algebra_dsl.training.operations.latents import retrieval
from algebra_dsl.training.problem import Problem, Scores, TaskLoss, finite_or_none
from algebra_dsl.training.tasks import REGRESSION_LOSSES, Loss, read_task

DEFAULT_STEPS, DEFAULT_EPOCHS = 1000, 10
"""Where no length is given, for examples and for adapted flows. Neither depends on the data."""
_LATENTS_FOR_LAWS = 256


@dataclass(frozen=True)
class Question:
    """A batch of one term or operation, with the true answers."""

    predict: Callable[[], Tensor]
    """The model's answers, at its present weights."""
    sort: str
    operands: Sequence[Tensor]
    """The latents of those operands that have the sort of the answer."""
    truth: Elements
    encoded_truth: Tensor | None
    """It may be missing where there is a decoder."""


class OperationProblem(Problem):
    """The data of a batch are indices. A subclass draws the questions, and sets what is below."""

    seen: dict[str, Tensor]
    """By sort, the latents of the training data."""
    known: dict[str, Tensor]
    """By sort, the latents among which retrieval is measured."""
    counts: list[int]
    """How many rows make one pass over the training data, and over those held out."""
    draws_freely = False
    """Whether an epoch is a number of random batches, and not one pass over the data."""

    def __init__(self, codec: Codec, loss: Any, adapt: Any, has_length: bool, seed: int) -> None:
        self.model, self.codec, self.seed = codec.model, codec, seed
        self._loss, self._is_squared = _read_loss(loss), loss in (None, "mse")
        self._adapt, self._has_length = adapt, has_length
        self._units: dict[str, float] = {}
        self._rivals: dict[str, Scores] = {}
        """The scores of the untrained model, and then of the better trivial guess."""

    @abstractmethod
    def draw(self, indices: Tensor, step: int) -> Question: ...

    @abstractmethod
    def questions(self, held_out: bool, random: Random) -> Iterable[Question]:
        """What the model is scored on."""

    def law_latents(self, indices: Tensor) -> dict[str, Tensor]:
        return {sort: rows[indices % len(rows)] for sort, rows in self.seen.items()}

    def latents(self) -> dict[str, Tensor]:
        return self.law_latents(torch.arange(_LATENTS_FOR_LAWS, device="cpu"))

    def prepare(self, settings: TrainSettings) -> TrainSettings:
        self.validates = self.counts[1] > 0
        self._rivals = self._rivals or {
            "the untrained model": self._score(self.validates),
            **self._baseline(self.validates),
        }
        *_, baseline = self._rivals.values()

        def loss() -> float:
            return self._score(False, retrieves=False)["loss"]

        adapt_flows(
            self.codec, self.seen, self._adapt, loss, SLIGHT * abs(baseline["loss"]), self.seed
        )
        adapted, count, size = adapted_flows(self.codec), self.counts[0], settings.batch
        if self._is_squared and not self.codec.decoders:
            self._units = {sort: flow.variance for sort, flow in adapted.items()}
        if not self._has_length and (adapted or self.draws_freely):
            self.training = RandomIndices(DEFAULT_STEPS // DEFAULT_EPOCHS * size, size)
            return replace(settings, epochs=DEFAULT_EPOCHS)
        draws = RandomIndices if self.draws_freely else partial(IndexedFeed, Tensor.clone)
        self.training = draws(count, size)
        return settings

    def loss(self, data: Tensor, step: int) -> TaskLoss:
        question = self.draw(data, step)
        result = question.predict()
        # The gradient is taken by hand up to the result, so that it never reaches the decoder's
        # weights, even those that hide in a closure.
        with torch.enable_grad():
            cut = result.detach().requires_grad_()
            error = self._error(cut, question)
            (gradient,) = torch.autograd.grad(error, cut)
        value = error.detach() + ((result - result.detach()) * gradient).sum()
        unit = self._units.get(question.sort, 1.0)
        return TaskLoss(value, latents=self.law_latents(data), unit=unit)

    def score(self, held_out: bool, final: bool = True) -> Scores:
        scores = distributed.from_first_rank(lambda: self._score(held_out, retrieves=final))
        return scores | {"loss": finite_or_none(scores["loss"]), "examples": self.counts[held_out]}

    def conclude(self, metrics: dict[str, Any], progress: bool) -> dict[str, Any]:
        return compare(metrics, self._rivals, self.validates, progress)

    def _error(self, result: Tensor, question: Question) -> Tensor:
        if question.sort not in self.codec.decoders:
            return self._loss(result, question.encoded_truth).mean()
        decoded, truth = self.codec.decode(question.sort, result), question.truth
        if isinstance(truth, Tensor) and truth.shape == decoded.shape:
            truth = truth.to(decoded.dtype)
        return self._loss(decoded, truth).mean()

    @torch.no_grad()
    def _score(
        self,
        held_out: bool,
        guess: Callable[[Question], Tensor] | None = None,
        retrieves: bool = True,
    ) -> Scores:
        """Of the model, or of a `guess`, on the same questions at every call. They count alike."""
        losses, hits = [], []
        with in_eval_mode([self.model]):
            for question in self.questions(held_out, Random(derive_seed(self.seed, 1))):
                result = question.predict() if guess is None else guess(question)
                losses.append(float(self._error(result, question)))
                if retrieves and (truth := question.encoded_truth) is not None:
                    hits.append(retrieval(result, truth, self.known[question.sort]))
        loss = sum(losses) / len(losses)
        return {"loss": loss} | ({"retrieval": statistics.fmean(hits)} if hits else {})

    def _baseline(self, held_out: bool) -> dict[str, Scores]:
        """The better of two guesses that need no training, by its name."""
        means = {sort: rows.mean(0) for sort, rows in (self.known | self.seen).items()}

        def mean_latent(question: Question) -> Tensor:
            return torch.stack([means[question.sort]] * len(question.truth))

        def mean_operand(question: Question) -> Tensor:
            operands = tuple(question.operands)
            return torch.stack(operands).mean(0) if operands else mean_latent(question)

        guesses = {"the mean of the operands": mean_operand, "the mean latent": mean_latent}
        scores = {name: self._score(held_out, guess) for name, guess in guesses.items()}
        best = min(scores, key=lambda name: (math.isnan(x := scores[name]["loss"]), x))
        return {best: scores[best]}


def _read_loss(loss: Any) -> Loss:
    task = read_task(None, loss)
    if task is not None and task.kind != "regression":
        message = f"`{loss}` does not compare latents"
        raise AlgebraError(message, hint="Pass a function of the decoded result and the truth.")
    return loss if callable(loss) else partial(_named_loss, task.loss if task else "mse")


def _named_loss(name: str, decoded: Tensor, truth: Any) -> Tensor:
    if not isinstance(truth, Tensor) or decoded.shape != truth.shape:
        found = list(truth.shape) if isinstance(truth, Tensor) else "a list of objects"
        raise AlgebraError(
            f"the decoder gives {list(decoded.shape)}, and the true results are {found}",
            hint="Make them agree, or give a `loss` that takes both. "
            "A constant is one element, without a batch axis.",
        )
    return REGRESSION_LOSSES[name](decoded, truth.to(decoded.dtype))
