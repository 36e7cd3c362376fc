"""What learning operations from examples and from terms share: the loss, and its comparisons."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import torch
from torch import Tensor

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.training.loop import Objective, derive_seed
from algebra_dsl.training.source import Batch, Codec

Loss = Callable[[Tensor, Any], Tensor]

MOST_LATENTS = 10_000
_TIE = 1e-4


@dataclass(frozen=True)
class Question:
    """A batch of one term or operation, with the true answers."""

    predict: Callable[[], Tensor]
    """The model's answers, at its present weights."""
    sort: str
    operands: Sequence[Tensor]
    """The latents of those operands that have the sort of the answer."""
    truth: Batch
    encoded_truth: Tensor | None
    """It may be missing where there is a decoder."""


class Score(NamedTuple):
    loss: float
    retrieval: float | None = None
    """The share of the answers to which no known latent is nearer than the true one."""


class LatentObjective(Objective):
    """A subclass draws the questions, and sets the attributes below."""

    latents: dict[str, Tensor]
    """By sort, the latents of the training data."""
    known: dict[str, Tensor]
    """By sort, the latents among which retrieval is measured."""
    count: int
    """How many rows make one pass over the training data."""
    validates: bool
    """Whether anything is held out."""

    def __init__(self, model: Model, codec: Codec, loss: Loss | None, seed: int) -> None:
        super().__init__()
        self.model, self.codec, self.seed = model, codec, seed
        # In a tuple, so that a loss that is a module is not trained with the model.
        self._loss = (loss or _squared_error,)
        self.has_own_loss = loss is not None
        self.units: dict[str, float] = {}
        """By sort, a size of error by which gradients are divided, so that they are near 1."""
        self.draws_freely = False
        """Whether an epoch is a number of random batches, and not one pass over the data."""

    def draw(self, indices: Tensor, step: int) -> Question:
        raise NotImplementedError

    def questions(self, held_out: bool, random: Random) -> Iterable[Question]:
        """What the model is scored on."""
        raise NotImplementedError

    def law_latents(self, indices: Tensor) -> dict[str, Tensor]:
        return {sort: rows[indices % len(rows)] for sort, rows in self.latents.items()}

    def epoch(self, examples: int, size: int) -> Iterable[Tensor]:
        if self.draws_freely:
            return torch.randint(2**62, (examples,), device="cpu").split(size)
        return super().epoch(examples, size)

    def forward(self, indices: Tensor, step: int) -> Tensor:
        question = self.draw(indices, step)
        result = question.predict()
        # The gradient is taken by hand up to the result, so that it never reaches the decoder's
        # weights, even those that hide in a closure.
        cut = result.detach().requires_grad_()
        error = self.error(cut, question)
        (gradient,) = torch.autograd.grad(error, cut)
        fitting = error.detach() + ((result - result.detach()) * gradient).sum()
        total = fitting + self.model.law_loss(self.law_latents(indices), step=step)
        if question.sort not in self.units:
            return total
        return total.detach() + (total - total.detach()) / self.units[question.sort]

    def error(self, result: Tensor, question: Question) -> Tensor:
        if question.sort not in self.codec.decoders:
            return self._loss[0](result, question.encoded_truth).mean()
        decoded, truth = self.codec.decode(question.sort, result), question.truth
        if isinstance(truth, Tensor) and truth.shape == decoded.shape:
            truth = truth.to(decoded.dtype)
        return self._loss[0](decoded, truth).mean()

    @torch.no_grad()
    def score(
        self,
        held_out: bool,
        guess: Callable[[Question], Tensor] | None = None,
        retrieves: bool = True,
    ) -> Score:
        """Of the model, or of a `guess`, on the same questions at every call. They count alike."""
        losses, hits = [], []
        for question in self.questions(held_out, Random(derive_seed(self.seed, 1))):
            result = question.predict() if guess is None else guess(question)
            losses.append(float(self.error(result, question)))
            if retrieves and question.encoded_truth is not None:
                hits.append(_retrieval(result, question.encoded_truth, self.known[question.sort]))
        return Score(sum(losses) / len(losses), statistics.fmean(hits) if hits else None)

    def loss(self, held_out: bool = False) -> float:
        return self.score(held_out, retrieves=False).loss

    def baseline(self, held_out: bool) -> tuple[str, Score]:
        """The better of two guesses that need no training, with its name."""
        means = {sort: rows.mean(0) for sort, rows in (self.known | self.latents).items()}

        def mean_latent(question: Question) -> Tensor:
            return means[question.sort].repeat(len(question.truth), 1)

        def mean_operand(question: Question) -> Tensor:
            operands = tuple(question.operands)
            return torch.stack(operands).mean(0) if operands else mean_latent(question)

        guesses = {"the mean of the operands": mean_operand, "the mean latent": mean_latent}
        scores = {name: self.score(held_out, guess) for name, guess in guesses.items()}
        return min(scores.items(), key=lambda each: (math.isnan(each[1].loss), each[1].loss))


def distinct_latents(parts: Iterable[tuple[str, Tensor]], most: int) -> dict[str, Tensor]:
    """By sort, the different rows among `parts`, and no more than `most` of them."""
    by_sort = defaultdict(list)
    for sort, rows in parts:
        by_sort[sort].append(rows)
    return {sort: _distinct(each, most) for sort, each in by_sort.items()}


def _distinct(parts: Sequence[Tensor], most: int) -> Tensor:
    """Rows are told apart by a random projection, since sorting whole rows is slow."""
    rng = torch.Generator().manual_seed(0)
    direction = torch.randn(parts[0].shape[1], generator=rng, dtype=torch.float64, device="cpu")
    chunks = [chunk for part in parts for chunk in part.split(4096)]
    kept: dict[float, Tensor] = {}
    for place in torch.randperm(len(chunks), generator=rng, device="cpu").tolist():
        chunk = chunks[place]
        for row, key in enumerate((chunk.cpu().double() * direction).sum(1).tolist()):
            if key not in kept and len(kept) < most:
                kept[key] = chunk[row]
    return torch.stack(list(kept.values()))


def _retrieval(results: Tensor, truths: Tensor, known: Tensor) -> float:
    # Centred, since `cdist` loses the digits that the rows have in common.
    centre = known.mean(0)
    distances = torch.cdist((results - centre).float(), (known - centre).float())
    nearest = (results - known[distances.argmin(1)]).norm(dim=1)
    slack = _TIE * (truths - centre).norm(dim=1)
    return float(((results - truths).norm(dim=1) <= nearest + slack).float().mean())


def _squared_error(decoded: Tensor, truth: Any) -> Tensor:
    if not isinstance(truth, Tensor) or decoded.shape != truth.shape:
        found = list(truth.shape) if isinstance(truth, Tensor) else "a list of objects"
        raise AlgebraError(
            f"the decoder gives {list(decoded.shape)}, and the true results are {found}",
            hint="Make them agree, or give a `loss` that takes both. "
            "A constant is one element, without a batch axis.",
        )
    return (decoded - truth).square()
