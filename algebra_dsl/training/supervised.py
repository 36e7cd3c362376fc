"""The problem of labelled examples, for any module."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import in_eval_mode
from algebra_dsl.nn.trees import tensor_list
from algebra_dsl.training.encoding import encoding_of, placed
from algebra_dsl.training.feeds import FOR_EVERY_PASS, Feed, IndexedFeed, count_rows
from algebra_dsl.training.problem import Cause, Problem, Scores, TaskLoss, is_finite, mean_scores
from algebra_dsl.training.ragged import shorter_part
from algebra_dsl.training.reading import ExampleReader
from algebra_dsl.training.tasks import IGNORED, measures, task_loss


class Supervised(Problem):
    """The data of a batch are the encoded inputs and targets."""

    def __init__(self, reader: ExampleReader, training: Feed, validation: Feed | None) -> None:
        self.encoding, self.schema, self.model = (
            reader.encoding,
            reader.schema,
            reader.encoding.model,
        )
        self.loss_function, self.outline = reader.loss_function, reader.outline
        self.training, self.validation, self.validates = (
            training,
            validation,
            validation is not None,
        )
        task = self.schema.task
        self.classifies = task is not None and task.kind == "classification"
        self.law_loss: Callable[[Any, Any], Tensor] | None = None
        """Of inputs and their outputs. If it is set, the scores have it too."""

    @classmethod
    def holding_out(cls, reader: ExampleReader, examples: Feed, seed: int) -> Supervised:
        """The share that the settings name validates. None of a loader can."""
        if not isinstance(examples, IndexedFeed):
            return cls(reader, examples, None)
        return cls(reader, *examples.split(reader.settings.validation, seed))

    def with_model(self, model: nn.Module) -> Supervised:
        """The same examples, for a copy of the model on the same device."""
        twin = copy(self)
        twin.model, twin.encoding, twin.law_loss = model, encoding_of(model), None
        return twin

    def prepare(self, settings: TrainSettings) -> TrainSettings:
        self.encoding.adapt(self.examples)
        return settings

    def examples(self, most: int, held_out: bool = False) -> tuple[Tensor, Tensor]:
        """Up to about `most` examples of a compiled model, as two tensors."""
        feed = self.validation if held_out and self.validation else self.training
        batches = [shorter_part(*data) for data in feed.sample(most)]
        if self.encoding.reads_words:
            width = max(words.shape[1] for words, _ in batches)
            pads = self.schema.per_position
            batches = [
                (_padded(x, width, 0), _padded(y, width, IGNORED) if pads else y)
                for x, y in batches
            ]
        alike = [each for each in batches if each[0].shape[1:] == batches[0][0].shape[1:]]
        # Only a loss function of the user's takes targets in several parts.
        inputs, wanted = zip(*((x, tensor_list(y)[0]) for x, y in alike), strict=True)
        targets = placed(self.model, torch.cat(wanted))
        if not (self.classifies or self.loss_function):
            targets = targets.reshape(len(targets), -1)
        return torch.cat(inputs), targets

    def loss_of(self, outputs: Any, targets: Any, unit: float = 1.0) -> Tensor:
        if self.loss_function is not None:
            return self.loss_function(outputs, targets).mean()
        assert self.schema.task is not None
        return task_loss(self.schema.task, outputs, targets, unit)

    def loss(self, data: Any, step: int) -> TaskLoss:
        losses, calls, count = [], [], count_rows(data)
        for inputs, targets, outputs in self._calls(data):
            share = count_rows((targets,)) / count
            loss = self.loss_of(outputs, targets, self.encoding.target_scale)
            losses.append(loss if share == 1 else share * loss)
            calls.append((share, inputs, outputs))
        return TaskLoss(sum(losses[1:], losses[0]), calls)

    @torch.no_grad()
    def score(self, held_out: bool, final: bool = True) -> Scores:
        """Regression on whole numbers has an `accuracy` too: the share that round right."""
        feed, sizes = self.validation if held_out else self.training, []
        assert feed is not None

        def parts() -> Iterator[dict[str, Tensor]]:
            for batch in feed.in_order(self.encoding.rows_at_once):
                sizes.append(batch.size)
                yield from (
                    self._measures(*call) for call in self._calls(batch.data) if batch.weight
                )

        with in_eval_mode([self.model]):
            scores = mean_scores(parts())
        if not sizes:
            raise AlgebraError("the data ran out", hint=FOR_EVERY_PASS)
        if scores.pop("whole", 1) != 1:
            del scores["accuracy"]
        return scores | {"examples": sum(sizes)}

    def diagnose(self, data: Any) -> Cause | None:
        causes = (self._diagnose(*piece) for piece in self.encoding.pieces(*data))
        return next(filter(None, causes), None)

    def conclude(self, metrics: dict[str, Any], progress: bool) -> dict[str, Any]:
        self.encoding.remember(self.schema)
        return {"per_prefix": self.schema.per_position}

    def _calls(self, data: Any) -> Iterator[tuple[Any, Any, Any]]:
        for inputs, targets in self.encoding.pieces(*data):
            yield inputs, targets, self.encoding.outputs(inputs, self.schema.per_position)

    def _measures(self, inputs: Any, targets: Any, outputs: Any) -> dict[str, Tensor]:
        means = {"loss": self.loss_of(outputs, targets)}
        if self.law_loss is not None:
            means["law_loss"] = self.law_loss(inputs, outputs)
        count = count_rows((targets,))
        found = {name: mean.expand(count) for name, mean in means.items()}
        return found | measures(self.schema, outputs, targets)

    def _diagnose(self, inputs: Any, targets: Any) -> Cause | None:
        if any(part.isnan().any() for part in tensor_list((inputs, targets))):
            return "the batch holds NaN", "Mend or remove that example."
        try:
            outputs = self.encoding.outputs(inputs, self.schema.per_position)
        except (
            AlgebraError,
            torch.linalg.LinAlgError,
        ):  # An algebra may notice an overflow itself.
            return self.encoding.diagnose(inputs)
        if is_finite(self.loss_of(outputs, targets)):
            return None
        if not is_finite((inputs, targets)):
            return "the batch holds an infinity", "Mend or remove that example."
        largest = max(float(part.abs().max()) for part in tensor_list(targets) if part.numel())
        mend = "" if self.classifies else "Scale the targets down."
        size = "" if self.classifies else f" on a target of size {largest:.3g}"
        return self.encoding.diagnose(inputs) or (f"the loss is not finite{size}", mend)


def read_problem(
    model: nn.Module,
    inputs: Any,
    targets: Any,
    validation: Any,
    task: Any,
    loss: Any,
    settings: TrainSettings,
    seed: int,
) -> Supervised:
    """From the arguments of `fit`. Without `validation`, a share of the examples is held out."""
    reader = ExampleReader(model, settings, task, loss)
    examples = reader.read(inputs, targets, ends=not settings.steps)
    if validation is None:
        return Supervised.holding_out(reader, examples, seed)
    return Supervised(reader, examples, reader.read_validation(validation))


def _padded(rows: Tensor, width: int, fill: int) -> Tensor:
    return nn.functional.pad(rows, (0, width - rows.shape[1]), value=fill)
