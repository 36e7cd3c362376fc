"""Labelled examples in any form, as feeds of tensors: arrays, frames, a Dataset or a DataLoader."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from algebra_dsl.compiler.settings import LOSSES, Task, TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.trees import map_tensors, shapes_of, tensor_list, tensors_of, with_tensors
from algebra_dsl.training import distributed, targets
from algebra_dsl.training.encoding import direct_classifier, encoding_of, placed
from algebra_dsl.training.feeds import Feed, IndexedFeed, LoaderFeed, as_pair, collate, take_rows
from algebra_dsl.training.frames import column_names, read_frame
from algebra_dsl.training.loss_functions import PairedLoss
from algebra_dsl.training.pairs import read_pairs
from algebra_dsl.training.ragged import Ragged
from algebra_dsl.training.tasks import (
    IGNORED,
    as_logits,
    class_axis,
    matched,
    one_for_each,
    read_task,
    require_one_for_each,
)


class ExampleReader:
    """The first examples that it reads settle the `schema`. Later ones may only add classes.

    Args:
        task, loss: the keywords of `fit`.
    """

    def __init__(
        self, model: nn.Module, settings: TrainSettings, task: Any = None, loss: Any = None
    ) -> None:
        self.encoding, self.settings = encoding_of(model, settings.batch), settings
        self.schema = self.encoding.recall()
        self.loss_function = PairedLoss(loss) if callable(loss) else None
        self._named, self._names_loss = read_task(task, loss), isinstance(loss, str)
        self.outline: Any = None
        """Tensors in the shape of the outputs of the first batch."""
        self._widths: list[int] = []
        """For each part of the labels, how many classes the model scores."""
        self._maps_labels = False
        self.is_trained = False
        """Whether the training examples have been read, so that any more are only scored."""

    def read(self, inputs: Any, wanted: Any = None, ends: bool = True) -> Feed:
        """Unless a stream surely `ends`, it is read for no more batches than training takes."""
        size, most_batches = self.settings.batch, None if ends else self.settings.steps
        if wanted is None and not holds_pairs(inputs):
            inputs = read_pairs(inputs, most_batches)
        if not holds_pairs(inputs):
            examples = self._read_arrays(inputs, wanted)
            return IndexedFeed(partial(take_rows, examples), count_inputs(examples[0]), size)
        if wanted is not None:
            raise AlgebraError(
                f"a {type(inputs).__name__} brings its own targets", hint="Give none."
            )
        source: Any = inputs
        make: Callable[..., Feed]
        if keeps_its_batches(source):
            loader = source if isinstance(source, DataLoader) else DataLoader(source, size)
            make = partial(LoaderFeed, loader, most_batches=most_batches)
        else:
            make = partial(_dataset_feed, source, size)
        self._survey(make(self._with_inputs_encoded))
        return make(lambda batch: self._encode(*self._with_inputs_encoded(batch)))

    def read_validation(self, data: Any) -> Feed:
        is_pair = isinstance(data, tuple | list) and len(data) == 2
        if not (is_pair or holds_pairs(data) or isinstance(data, list | Iterator)):
            raise AlgebraError("`validation` is a share such as 0.1, or a pair `(inputs, targets)`")
        try:
            return self.read(*data) if is_pair else self.read(data)
        except AlgebraError as error:
            message = f"in the validation data, {error.message}"
            raise AlgebraError(message, error.span, error.hint) from None

    def guesses_outputs(self) -> bool:
        """Whether the labels that were read leave open which output is whose."""
        classes = self.schema.classes or []
        is_numbered = all(label in (None, index) for index, label in enumerate(classes))
        return not is_numbered and len(classes) < self._widths[0]

    def _read_arrays(self, inputs: Any, wanted: Any) -> tuple[Any, Any]:
        schema = self.schema
        if self.outline is None and not set(schema.inputs or ()) & set(column_names(inputs) or ()):
            schema.inputs = column_names(inputs) or schema.inputs
            schema.columns = column_names(wanted) or schema.columns
        inputs, wanted = read_frame(inputs, schema.inputs), read_frame(wanted, schema.columns)
        if hasattr(inputs, "__len__") and getattr(inputs, "ndim", 1) > 0 and not len(inputs):
            raise AlgebraError("there are no examples")
        inputs = self.encoding.encode(inputs)
        count = count_inputs(inputs)
        targets.require_finite("inputs", inputs, self.encoding.takes_infinity)
        numbers = targets.as_numbers(wanted, count)
        counts = map(len, [targets.as_rows(wanted)] if numbers is None else tensor_list(numbers))
        for other in set(counts) - {count}:
            raise AlgebraError(f"there are {count:,} inputs but {other:,} targets")
        if self.outline is None:
            first = torch.arange(min(count, self.settings.batch), device="cpu")
            self._settle(take_rows((inputs,), first)[0], wanted, numbers)
        if self._maps_labels:
            rows = self._label_rows(inputs, wanted)
            if self.is_trained and direct_classifier(self.encoding.model):
                targets.require_known(rows, schema.classes or [])
            self._add_classes(set(chain.from_iterable(rows)))
        examples, self.is_trained = self._encode(inputs, wanted), True
        targets.require_finite("targets", examples[1], self.loss_function is not None)
        if numbers is not None and schema.task and schema.task.kind == "regression":
            targets.require_resolved(numbers, examples[1])
        return examples

    def _survey(self, feed: Feed) -> None:
        """Look at the first batch, and at all of them if their labels must be given outputs."""
        first = feed.sample(self.settings.batch if isinstance(feed, IndexedFeed) else 1)
        if not all(distributed.from_all_ranks(len(first))):
            raise AlgebraError("there are no examples")
        if self.outline is None:
            inputs, wanted = first[0]
            self._settle(inputs, wanted, targets.as_numbers(wanted, _count_or_none(inputs)))
        if self._maps_labels:
            with distributed.alone():
                batches = (
                    self._label_rows(*each.data) for each in feed.in_order(self.settings.batch)
                )
                labels = {label for rows in batches for row in rows for label in row}
            self._add_classes(labels)

    def _with_inputs_encoded(self, batch: Any) -> tuple[Any, Any]:
        inputs, wanted = as_pair(batch)
        return self.encoding.encode_batch(inputs), wanted

    def _settle(self, inputs: Any, wanted: Any, numbers: Any) -> None:
        """Decide the task, and how labels meet outputs, from some inputs and any of the targets."""
        schema, outline = self.schema, self.encoding.outline(inputs)
        schema.task = self._task(outline, numbers)
        self.outline, known = outline, schema.classes
        schema.classes, schema.per_position = None, False
        if schema.task is None or schema.task.kind == "regression":
            for pair in matched(outline, numbers) if schema.task and numbers is not None else ():
                require_one_for_each(*pair)
            return
        self._maps_labels = numbers is None or self.encoding.renumbers_classes
        if self._maps_labels:
            ((logits, _),) = matched(outline, torch.empty(0))
            schema.per_position = self._labels_positions(inputs, logits, targets.as_rows(wanted))
            self._widths = [as_logits(logits, -1).shape[-1]]
            if known and (self.encoding.renumbers_classes or str in map(type, known)):
                schema.classes = known
            return
        for logits, labels in matched(outline, numbers):
            shape = logits.shape[:1] + _without_column_axis(logits, labels).shape[1:]
            schema.class_axis, schema.per_position = class_axis(logits, shape), len(shape) > 1
            self._widths.append(as_logits(logits, schema.class_axis).shape[-1])
        if isinstance(outline, Tensor):
            schema.classes = list(range(self._widths[0]))

    def _task(self, outline: Any, numbers: Any) -> Task | None:
        """The keywords override the model's `task` line. Without either, the targets decide."""
        named, known, likely = self._named, self.schema.task, _likely_kind(outline, numbers)
        if named:
            return known if known and known.kind == named.kind and not self._names_loss else named
        # A plain module is only known to have been a classifier before, and need not stay one.
        if known and not self.encoding.renumbers_classes and _has_fractions(numbers):
            known = None
        if self.loss_function and numbers is not None:
            return known if known and known.kind == likely else None
        return known or Task(likely, LOSSES[likely][0])

    def _labels_positions(self, inputs: Any, logits: Tensor, rows: list[Any]) -> bool:
        if not all(isinstance(row, list) for row in rows):
            return False
        if not self.encoding.reads_words:
            return logits.ndim == 3
        return inputs.shape[1:] == (1,) or any(len(row) != 1 for row in rows)

    def _label_rows(self, inputs: Any, wanted: Any) -> list[list[Any]]:
        words = inputs if self.encoding.reads_words else None
        return targets.label_rows(targets.as_rows(wanted), self.schema.per_position, words)

    def _add_classes(self, labels: set[Any]) -> None:
        labels = set(chain.from_iterable(distributed.from_all_ranks(list(labels))))
        labels -= {IGNORED} if self.schema.per_position else set()
        known = self.schema.classes or []
        if algebra := direct_classifier(self.encoding.model):
            self.schema.classes = algebra.assign_outputs(targets.new_labels(labels, known), known)
        else:
            self.schema.classes = targets.assign_outputs(labels, known, *self._widths)

    def _encode(self, inputs: Any, wanted: Any) -> tuple[Any, Any]:
        if self._maps_labels:
            return inputs, self._class_indices(inputs, wanted)
        numbers = targets.as_numbers(wanted, _count_or_none(inputs))
        if numbers is None:
            raise AlgebraError(
                "the targets must be numbers, with the same count of numbers for every example",
                hint="For class labels, write `task classification` in the model, or pass "
                '`task="classification"`.',
            )
        if self._widths:
            pairs = zip(matched(self.outline, numbers), self._widths, strict=True)
            labels = (targets.checked_indices(_without_column_axis(*x), n) for x, n in pairs)
            return inputs, with_tensors(numbers, labels)
        if self.loss_function is None:
            numbers = map_tensors(_as_floats, numbers)
        return inputs, placed(self.encoding.model, numbers, moves=False)

    def _class_indices(self, inputs: Any, wanted: Any) -> Tensor | Ragged:
        rows = self._label_rows(inputs, wanted)
        if new := set(chain.from_iterable(rows)) - {*(self.schema.classes or ()), IGNORED}:
            if distributed.world_size() > 1:
                message = f"the label `{new.pop()}` was not in the first pass over the data"
                raise AlgebraError(message, hint="Let every pass hold every label.")
            self._add_classes(new)
        indices = targets.class_indices(rows, self.schema.classes or [])
        if not self.schema.per_position:
            return indices.values
        if isinstance(inputs, Ragged):
            return indices
        return indices.padded(max(tensor_list(inputs)[0].shape[1], indices.shape[1]))


def holds_pairs(data: Any) -> bool:
    """Whether `data` gives the targets along with the inputs."""
    return isinstance(data, Dataset | DataLoader)


def keeps_its_batches(data: Any) -> bool:
    return isinstance(data, DataLoader | IterableDataset)


def _dataset_feed(dataset: Any, size: int, encode: Any) -> IndexedFeed:
    def take(rows: Tensor) -> Any:
        return encode(collate(Subset(dataset, rows.tolist()).__getitems__([*range(len(rows))])))

    if not len(dataset):
        raise AlgebraError("there are no examples")
    return IndexedFeed(take, len(dataset), size)


def _likely_kind(outline: Any, numbers: Any) -> str:
    """Text is classes, and so are whole numbers, unless there is an output for each of them."""
    if numbers is None:
        return "classification"
    given = tensors_of(outline)
    classes = any(
        path in given and not one_for_each(given[path], part) and not _has_fractions(part)
        for path, part in tensors_of(numbers).items()
    )
    return "classification" if classes else "regression"


def _as_floats(numbers: Tensor) -> Tensor:
    is_whole = not (numbers.is_floating_point() or numbers.is_complex())
    return numbers.cpu().double() if is_whole else numbers


def _has_fractions(numbers: Any) -> bool:
    return any(x.is_floating_point() and not x.equal(x.round()) for x in tensor_list(numbers))


def _without_column_axis(logits: Tensor, labels: Tensor) -> Tensor:
    return labels[:, 0] if labels.shape[1:] == (1,) and logits.ndim <= 2 else labels


def _count_or_none(inputs: Any) -> int | None:
    parts = [inputs] if isinstance(inputs, Ragged) else tensor_list(inputs)
    counts = {len(part) if part.ndim else 0 for part in parts}
    return counts.pop() if len(counts) == 1 else None


def count_inputs(inputs: Any) -> int:
    count = _count_or_none(inputs)
    if count is None:
        raise AlgebraError(
            f"the inputs {shapes_of(inputs)} differ in their first axis",
            hint="Every tensor has one example in each row. For other batches, pass a DataLoader.",
        )
    return count
