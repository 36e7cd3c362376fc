"""The problem of labelled sets: regression, classification, or energies with their forces."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from operator import mul
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from algebra_dsl.algebras.groups.particles import Particles
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import Task, TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.equivariant.scaling import NOISE
from algebra_dsl.nn.modes import in_eval_mode, like
from algebra_dsl.nn.particles.reading import has_names
from algebra_dsl.representations.spaces.space import Space
from algebra_dsl.training.encoding import Schema
from algebra_dsl.training.feeds import Feed, IndexedFeed, LoaderFeed, as_pair
from algebra_dsl.training.packing import copy_weights
from algebra_dsl.training.problem import Problem, Scores, TaskLoss, mean_scores
from algebra_dsl.training.reading import holds_pairs, keeps_its_batches
from algebra_dsl.training.sets.examples import SetExampleReader, SetExamples, in_parts
from algebra_dsl.training.tasks import IGNORED, measures, read_task, task_loss

_LOSS_UNIT = 0.3
"""Of the targets' spread. A smooth L1 loss is then a square, except on outliers."""
_MOST_PAIRS_IN_A_STEP = 2**13
"""Four times as many where a whole set gives only one target."""
_USUAL, _USUAL_FOR_A_POTENTIAL = (1_500, 300, 32), (12_000, 1_200, 5)
"""The steps, how many of them may be enough, and the sets in each."""
_FEWEST_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 10, 300, 600
_SOLVED_ERROR, _SOLVED_CROSS_ENTROPY = 0.015, 0.01
"""The first is a share of the targets' spread."""
_WARM = 0.5
"""Weights with less than this share of a constant's error are worth keeping."""
_MOST_ADAPTED_SETS = 20_000
_FEWEST_JUDGED_EPOCHS, _LEAST_GAIN = 3, 0.02


def takes_sets(model: nn.Module) -> TypeGuard[Model]:
    return isinstance(model, Model) and isinstance(model.algebra, Particles)


class _Side(NamedTuple):
    """The targets for each particle, or those for each set."""

    prefix: str
    given: Tensor
    wanted: Tensor
    spread: float | Tensor


class SetProblem(Problem):
    """The data of a batch are `SetExamples`."""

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
        usual = _USUAL_FOR_A_POTENTIAL if self.algebra.is_potential else _USUAL
        self._steps, self._trial_steps, self._batch = usual
        self._rest: TrainSettings | None = None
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
        self._shares: list[Any] = [1, 1]

    def prepare(self, settings: TrainSettings) -> TrainSettings:
        self._adapt(examples := self._sample())
        spaces = self.algebra.spaces
        for at, (space, wanted) in enumerate(zip(spaces[2:], self._wanted(examples), strict=True)):
            if self._is_scaled and wanted.numel() and space.size:
                self._shares[at] = like(_shares(space, wanted), self.algebra.anchor)
        if {"epochs", "steps"} & {*settings.written}:
            return settings
        if not getattr(self.training, "is_sized", True):
            return replace(settings, steps=self._steps)
        epoch = self.training.steps
        steps = min(self._steps, max(_MOST_EPOCHS * epoch, _FEWEST_STEPS))
        if self._trial_steps < _FEWEST_EPOCHS * epoch:
            return replace(settings, steps=max(steps, _FEWEST_EPOCHS * epoch))
        trial = min(self._trial_steps, steps // 3)
        self._rest = replace(settings, steps=steps - trial)
        return replace(settings, steps=trial)

    def continued(self, last: Scores) -> TrainSettings | None:
        """Small data get a short cycle first. Errors tell little until the rate has fallen."""
        if self._loss or not (self.classifies or self._is_scaled):
            return self._rest
        if self.classifies:
            return self._rest if last["loss"] > _SOLVED_CROSS_ENTROPY else None
        error = torch.full((1,), _SOLVED_ERROR, device="cpu")
        solved = float(self._loss_of([_Side("", error, 0 * error, 1)]))
        return self._rest if max(last["loss"], last.get("validation_loss") or 0) > solved else None

    @torch.no_grad()
    def _adapt(self, examples: SetExamples) -> None:
        """A trained model keeps its units only if it predicts these examples too."""
        algebra, sets, kept = self.algebra, examples.sets, None
        each, totals = (x if self._is_scaled and x.numel() else None for x in examples[1:])
        if self.model.record.history or self._spreads != [1, 1]:
            if totals is not None:
                parts = (sets.take(rows.numpy())[0] for rows in in_parts(algebra, sets))
                learned = torch.cat([algebra.learned(part)[1].cpu() for part in parts])
                algebra.correct_baseline(sets, totals - learned.nan_to_num(0, 0, 0))
            kept, scores = copy_weights(algebra), self.score(held_out=False)
        algebra.adapt_to(sets, each, totals)
        self._spreads = algebra.spreads.exact().tolist()
        if kept and max(self._errors(scores, self._is_scaled)) < _WARM:
            algebra.load_state_dict(kept)
            algebra.spreads.assign(torch.tensor(self._spreads, dtype=torch.float64, device="cpu"))

    def loss(self, data: SetExamples, step: int) -> TaskLoss:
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
        scores = {name.removeprefix("train_"): value for name, value in metrics.items()}
        is_judged = metrics["epochs"] >= _FEWEST_JUDGED_EPOCHS and not self._loss
        if not is_judged or next(self._errors(scores, False)) < 1 - _LEAST_GAIN:
            return {}
        cause = "the model learned nothing: it predicts no better than a constant"
        hint = " Only differences of positions are seen: learn displacements, not new positions."
        moves = self.algebra.spaces.position.size and self.algebra.spaces.results.atoms
        return {"warning": f"{cause}. Check that the targets obey the laws.{hint * bool(moves)}"}

    def _feed(self, inputs: Any, targets: Any) -> Feed:
        size = self.settings.batch if "batch" in self.settings.written else self._batch
        if holds_pairs(inputs) and targets is not None:
            message = f"a {type(inputs).__name__} brings its own targets"
            raise AlgebraError(message, hint="Give none.")
        if keeps_its_batches(inputs):
            loader = inputs if isinstance(inputs, DataLoader) else DataLoader(inputs, size)
            most = None if "epochs" in self.settings.written else self.settings.steps or self._steps
            feed = LoaderFeed(loader, self._read_batch, most)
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
            most = _MOST_PAIRS_IN_A_STEP * (1 if examples.of_particles.numel() else 4)
            size = int(np.clip(most // pairs, 1, size))
        return IndexedFeed(examples.take, len(examples.sets), size)

    def _read_batch(self, batch: Any) -> SetExamples:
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

    def _sample(self) -> SetExamples:
        return SetExamples.joined(self.training.sample(_MOST_ADAPTED_SETS))

    def _wanted(self, examples: SetExamples) -> tuple[Tensor, Tensor]:
        """What the network is to give."""
        sets, of_particles, of_sets = examples
        has_baseline = of_sets.numel() and self._is_scaled
        return of_particles, of_sets - self.algebra.exact_baseline(
            sets
        ) if has_baseline else of_sets

    def _sides(self, examples: SetExamples) -> list[_Side]:
        algebra, sets = self.algebra, examples.sets
        if algebra.is_potential:
            totals, outputs = algebra.energies_and_forces(sets)
        else:
            outputs, totals = algebra.learned(sets)
        given = outputs, self.model.readout(totals)
        wanted = (
            each.ravel().to(outputs.device) if self.classifies else like(each, algebra.anchor)
            for each in self._wanted(examples)
        )
        sides = map(_Side, self._prefixes, given, wanted, map(mul, self._spreads, self._shares))
        return [side for side in sides if side.wanted.numel()]

    def _loss_of(self, sides: list[_Side]) -> Tensor:
        if self._loss is not None:
            losses = [self._loss(side.given, side.wanted).mean() for side in sides]
        elif self.classifies:
            losses = [task_loss(self.task, side.given, side.wanted) for side in sides]
        else:
            task = Task("regression", self.task.loss)
            losses = [
                task_loss(task, x.given / x.spread, x.wanted / x.spread, _LOSS_UNIT) for x in sides
            ]
        return sum(losses[1:], losses[0])

    def _measures(self, examples: SetExamples) -> dict[str, Tensor]:
        sides = self._sides(examples)
        found = {"loss": self._loss_of(sides).expand(len(examples.sets))}
        for prefix, given, wanted, _ in sides:
            if self.classifies:
                return found | measures(Schema(self.task, self.reader.classes), given, wanted)
            errors = (given - wanted).abs().cpu().double()  # Joules would underflow in a square.
            found |= {f"{prefix}mse": errors.square(), f"{prefix}mae": errors}
        return found

    def _errors(self, scores: Scores, of_baseline: bool) -> Iterator[float]:
        """For each kind of target, as a share of the error of a constant, or `of_baseline`."""
        for prefix, wanted, spread in zip(
            self._prefixes, self._sample()[1:], self._spreads, strict=True
        ):
            if wanted.numel() and self.classifies:
                counts = wanted[wanted != IGNORED].bincount()
                error, plain = 1 - scores["accuracy"], float(1 - counts.max() / counts.sum())
            elif wanted.numel():
                error = scores[f"{prefix}mse"]
                plain = spread**2 if of_baseline else float(wanted.var(0, correction=0).mean())
            else:
                continue
            yield np.inf if error is None else plain and error / plain


def _shares(space: Space, targets: Tensor) -> Tensor:
    """For each column, the spread of its part of the `space` over that of all. Units may differ."""
    variances = targets.var(0, correction=0)
    shares = torch.ones_like(variances)
    for places in (torch.from_numpy(copy) for each in space.terms.values() for copy in each):
        if variances[places].mean() > NOISE**2 * targets[:, places].square().mean():
            shares[places] = (variances[places].mean() / variances.mean()).sqrt()
    return shares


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
