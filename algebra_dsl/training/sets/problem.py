"""The problem of labelled sets: regression, classification, or energies with their forces."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from algebra_dsl.algebras.groups.particles import Particles
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import Task, TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import in_eval_mode, like
from algebra_dsl.nn.particles.reading import has_names
from algebra_dsl.training.encoding import Schema
from algebra_dsl.training.feeds import Feed, IndexedFeed, LoaderFeed, as_pair
from algebra_dsl.training.problem import Problem, Scores, TaskLoss, mean_scores
from algebra_dsl.training.reading import holds_pairs, keeps_its_batches
from algebra_dsl.training.sets.examples import Examples, SetExampleReader, in_parts
from algebra_dsl.training.tasks import IGNORED, measures, read_task, task_loss

_LOSS_UNIT = 0.3
"""Of the targets' spread. A smooth L1 loss is then a square, except on outliers."""
_MOST_PAIRS_IN_A_STEP = 2**13
_MOST_ADAPTED_SETS = 20_000
_FEWEST_JUDGED_EPOCHS, _LEAST_GAIN = 3, 0.02


def takes_sets(model: nn.Module) -> TypeGuard[Model]:
    return isinstance(model, Model) and isinstance(model.algebra, Particles)


class _Side(NamedTuple):
    """The targets for each particle, or those for each set."""

    prefix: str
    given: Tensor
    wanted: Tensor
    spread: float


class SetProblem(Problem):
    """The data of a batch are `Examples`."""

    model: Model

    def __init__(
        self,
        model: Model,
        inputs: Any,
        targets: Any,
        held_out: Any,
        task: Any,
        loss: Any,
        settings: TrainSettings,
        seed: int,
    ) -> None:
        self.model, self.settings = model, settings
        self.reader = SetExampleReader(model, _named_task(model, task, loss))
        self.algebra, self._loss = self.reader.algebra, loss if callable(loss) else None
        self._has_two_targets = self.algebra.is_potential or self.algebra.gives_both
        self._prefixes = [f"{name}_" * self._has_two_targets for name in self.reader.names]
        self.training, self.validation = self._feed(inputs, targets), None
        if held_out is not None:
            is_pair = isinstance(held_out, tuple | list) and len(held_out) == 2
            is_pair = is_pair and not all(map(has_names, held_out))
            try:
                self.validation = self._feed(*held_out if is_pair else (held_out, None))
            except AlgebraError as error:
                message = f"in the validation data, {error.message}"
                raise AlgebraError(message, hint=error.hint) from None
        elif isinstance(self.training, IndexedFeed):
            self.training, self.validation = self.training.split(settings.validation, seed)
        assert self.reader.task is not None
        self.task, self.validates = self.reader.task, self.validation is not None
        self.classifies = self.task.kind == "classification"
        self._is_scaled = not (self.classifies or self.algebra.has_readout)
        self._spreads = self.algebra.spreads.exact().tolist()

    def prepare(self, settings: TrainSettings) -> TrainSettings:
        if not self.model.record.history:
            examples = self._sample()
            wanted = (x if self._is_scaled and x.numel() else None for x in examples[1:])
            self.algebra.adapt_to(examples.sets, *wanted)
        self._spreads = self.algebra.spreads.exact().tolist()
        return settings

    def loss(self, data: Examples, step: int) -> TaskLoss:
        return TaskLoss(self._loss_of(self._sides(data)))

    @torch.no_grad()
    def score(self, held_out: bool, final: bool = True) -> Scores:
        feed, sizes = self.validation if held_out else self.training, []
        assert feed is not None

        def parts() -> Iterator[dict[str, Tensor]]:
            for batch in feed.in_order(_MOST_ADAPTED_SETS):
                sizes.append(batch.size)
                for rows in in_parts(self.algebra, batch.data.sets) if batch.weight else ():
                    yield self._measures(batch.data.take(rows))

        with in_eval_mode([self.model]):
            return mean_scores(parts()) | {"examples": sum(sizes)}

    def conclude(self, metrics: dict[str, Any], progress: bool) -> dict[str, Any]:
        self.model.task = self.task
        self.model.record.classes = self.reader.classes if self.classifies else None
        if metrics["epochs"] < _FEWEST_JUDGED_EPOCHS or self._loss or self._has_learned(metrics):
            return {}
        cause = "the model learned nothing: it predicts no better than a constant"
        hint = " Only differences of positions are seen: learn displacements, not new positions."
        moves = self.algebra.spaces.position.size and self.algebra.spaces.results.atoms
        return {"warning": f"{cause}. Check that the targets obey the laws.{hint * bool(moves)}"}

    def _feed(self, inputs: Any, targets: Any) -> Feed:
        size = self.settings.batch
        if holds_pairs(inputs) and targets is not None:
            message = f"a {type(inputs).__name__} brings its own targets"
            raise AlgebraError(message, hint="Give none.")
        if keeps_its_batches(inputs):
            loader = inputs if isinstance(inputs, DataLoader) else DataLoader(inputs, size)
            feed = LoaderFeed(loader, self._read_batch, self.settings.steps or None)
            if not feed.sample(1):
                raise AlgebraError("there are no examples")
            return feed
        if holds_pairs(inputs) or isinstance(inputs, Iterator):
            inputs = [inputs[at] for at in range(len(inputs))] if holds_pairs(inputs) else [*inputs]
        if targets is None and isinstance(inputs, list) and inputs and not has_names(inputs[0]):
            inputs, targets = self._unzipped(inputs)
        examples = self.reader.read(inputs, targets)
        if "batch" not in self.settings.written:
            pairs = self.algebra.pair_counts(examples.sets).mean()
            size = int(np.clip(_MOST_PAIRS_IN_A_STEP // pairs, 1, size))
        return IndexedFeed(examples.take, len(examples.sets), size)

    def _read_batch(self, batch: Any) -> Examples:
        return self.reader.read(*(batch, None) if has_names(batch) else self._split(batch))

    def _split(self, item: Any) -> tuple[Any, Any]:
        """Two targets may follow the input one after another."""
        has_two = isinstance(item, tuple | list) and len(item) == 3 and self._has_two_targets
        return (item[0], tuple(item[1:])) if has_two else as_pair(item)

    def _unzipped(self, items: list[Any]) -> tuple[Any, Any]:
        if not isinstance(items[0], tuple):
            return items, None  # The reader says that there are no targets.
        inputs, targets = map(list, zip(*map(self._split, items), strict=True))
        return inputs, tuple(zip(*targets, strict=True)) if self._has_two_targets else targets

    def _sample(self) -> Examples:
        return Examples.joined(self.training.sample(_MOST_ADAPTED_SETS))

    def _sides(self, examples: Examples) -> list[_Side]:
        algebra, (sets, of_particles, of_sets) = self.algebra, examples
        if algebra.is_potential:
            totals, outputs = algebra.energies_and_forces(sets)
        else:
            outputs, totals = algebra.learned(sets)
        if of_sets.numel() and self._is_scaled:
            of_sets = of_sets - algebra.exact_baseline(sets)
        given = outputs, self.model.readout(totals)
        wanted = (
            each.ravel().to(outputs.device) if self.classifies else like(each, algebra.anchor)
            for each in (of_particles, of_sets)
        )
        sides = map(_Side, self._prefixes, given, wanted, self._spreads)
        return [side for side in sides if side.wanted.numel()]

    def _loss_of(self, sides: list[_Side]) -> Tensor:
        if self._loss is not None:
            losses = [self._loss(side.given, side.wanted).mean() for side in sides]
        else:
            task = self.task if self.classifies else Task("regression", self.task.loss)
            losses = [task_loss(task, x.given, x.wanted, _LOSS_UNIT * x.spread) for x in sides]
        return sum(losses[1:], losses[0])

    def _measures(self, examples: Examples) -> dict[str, Tensor]:
        sides = self._sides(examples)
        found = {"loss": self._loss_of(sides).expand(len(examples.sets))}
        for prefix, given, wanted, _ in sides:
            if self.classifies:
                return found | measures(Schema(self.task, self.reader.classes), given, wanted)
            errors = (given - wanted).abs().cpu().double()  # Joules would underflow in a square.
            found |= {f"{prefix}mse": errors.square(), f"{prefix}mae": errors}
        return found

    def _has_learned(self, metrics: dict[str, Any]) -> bool:
        """Whether it beats a constant on the examples that it was trained on."""
        parts = zip(self._prefixes, self._sample()[1:], strict=True)
        prefix, wanted = next(part for part in parts if part[1].numel())
        if self.classifies:
            counts = wanted[wanted != IGNORED].bincount()
            commonest = float(counts.max() / counts.sum())
            return metrics["train_accuracy"] >= min(commonest + _LEAST_GAIN, 1)
        error, spread = metrics[f"train_{prefix}mse"], float(wanted.var(0, correction=0).mean())
        return error is not None and (not spread or error < (1 - _LEAST_GAIN) * spread)


def _named_task(model: Model, task: Any, loss: Any) -> Task | None:
    """The keywords of `fit` override the model's `task` line, unless that is a potential."""
    known = model.task
    if known is not None and known.kind == "potential":
        named = read_task(None if task == known.kind else task, loss)
        if task not in (None, known.kind) or (named and named.kind != "regression"):
            raise AlgebraError("this model is a potential, which learns energies and forces")
        return Task(known.kind, named.loss) if named else known
    if task == "potential":
        raise AlgebraError("a potential is part of the model", hint="Write `task potential` there.")
    named = read_task(task, loss)
    is_same = known and named and known.kind == named.kind and not isinstance(loss, str)
    return known if is_same else named or known
