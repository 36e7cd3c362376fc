"""How a model takes its inputs and gives its outputs: where a compiled model differs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.algebras.shared.self_fitting import SelfFitting
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import LOSSES, Task, TrainSettings
from algebra_dsl.nn.modes import in_eval_mode
from algebra_dsl.nn.recording import recorded
from algebra_dsl.nn.trees import call_or_explain, map_tensors, read_batch, tensor_list
from algebra_dsl.syntax.words import read_letters
from algebra_dsl.training import distributed
from algebra_dsl.training.feeds import take_rows
from algebra_dsl.training.problem import Cause, is_finite
from algebra_dsl.training.ragged import Ragged, as_sets, even_parts, is_uneven

_SCHEMA_ATTRIBUTE = "_algebra_dsl_schema"
_MOST_ADAPTED_ROWS, _MOST_ADAPTED_ENTRIES = 50_000, 2**26
_MOST_ROWS = 2_048
_MOST_INPUT_ENTRIES = 2**17


@dataclass
class Schema:
    """What the outputs of a model mean, as its training data showed."""

    task: Task | None = None
    """None if only a loss function of the user's knows."""
    classes: list[Any] | None = None
    """The label of each output of a classifier, or None for an output that has none."""
    per_position: bool = False
    """Whether each position of an input has a label."""
    class_axis: int = -1
    inputs: list[str] | None = None
    columns: list[str] | None = None
    """The names of the input and of the target columns, where the data had names."""


class Encoding:
    """A plain module takes tensors, or tuples and dictionaries of them, as they are."""

    reads_words = False
    """Whether zeros at the end of an input are padding."""
    renumbers_classes = False
    """Whether labels that are whole numbers need not be the indices of their outputs."""
    takes_infinity = True
    """Whether an input may be infinite, as a mask is."""
    target_scale = 1.0
    """The unit in which training measures the errors of a regression."""

    def __init__(self, model: nn.Module, batch: int) -> None:
        self.model, self._like = model, _first_float(model)
        self.rows_at_once = batch
        """How many inputs to evaluate together without gradients."""

    def recall(self) -> Schema:
        known = getattr(self.model, _SCHEMA_ATTRIBUTE, {})
        return Schema(classification() if known.get("classes") else None, **known)

    def remember(self, schema: Schema) -> None:
        """In plain values, so that a pickled module opens without this package."""
        known = {name: value for name, value in vars(schema).items() if name != "task"}
        setattr(self.model, _SCHEMA_ATTRIBUTE, known)

    def encode(self, inputs: Any) -> Any:
        """Tensors with one example in each row, or sets of different sizes."""
        return as_sets(inputs) or map_tensors(Tensor.detach, read_batch(inputs))

    def encode_batch(self, inputs: Any) -> Any:
        """What a loader gives may be any object that the module takes, such as a graph."""
        is_rows = isinstance(inputs, list) and all(isinstance(row, list | tuple) for row in inputs)
        return (
            self.encode(inputs)
            if is_rows and not tensor_list(inputs)
            else as_sets(inputs) or inputs
        )

    def pieces(self, inputs: Any, *others: Any) -> Iterator[tuple[Any, ...]]:
        """A batch in the parts that the model is called on."""
        for _, *piece in even_parts(inputs, *others):
            yield tuple(_placed_like(self._like, each) for each in piece)

    def function(self, per_position: bool) -> Callable[..., Any]:
        return self.model

    def outputs(self, inputs: Any, per_position: bool) -> Any:
        return call_or_explain(self.model, inputs)

    @torch.no_grad()
    def outline(self, inputs: Any) -> Any:
        """Tensors in the shape of the outputs. This call also gives lazy layers their weights."""
        with in_eval_mode([self.model]):
            return self.outputs(next(self.pieces(inputs))[0], False)

    def adapt(self, examples: Callable[[int], tuple[Any, Any]]) -> None:
        """Let a model that was never trained take the scale of the data."""

    def unfamiliar(self, inputs: Any) -> tuple[int, str] | None:
        """The row of an input for which training has left no answer, and why."""
        return None

    def diagnose(self, inputs: Any) -> Cause | None:
        """The first stage at which the numbers stop being finite."""
        with recorded(self.model, is_finite) as calls:
            self.outputs(inputs, False)
        name = next((call.name for call in calls if not all(call.outputs)), None)
        if name is None:
            return None
        kind = type(self.model.get_submodule(name)).__name__
        stage = f"the layer `{name}` ({kind})" if name else f"{kind}'s own code"
        return f"{stage} is the first to give NaN or an infinity", ""


class CompiledEncoding(Encoding):
    """The algebra prepares the inputs, and the model's record keeps the schema."""

    model: Model
    renumbers_classes, takes_infinity = True, False

    def __init__(self, model: Model, batch: int) -> None:
        super().__init__(model, batch)
        self.reads_words, self.rows_at_once = model.algebra.reads_words, _MOST_ROWS

    def recall(self) -> Schema:
        record = self.model.record
        task = self.model.task or (classification() if record.classes else None)
        per_position = bool(record.metrics.get("per_prefix"))
        return Schema(task, record.classes, per_position, -1, record.inputs, record.columns)

    def remember(self, schema: Schema) -> None:
        record = self.model.record
        self.model.task, record.classes = schema.task or self.model.task, schema.classes
        record.inputs, record.columns = schema.inputs, schema.columns

    def encode(self, inputs: Any) -> Any:
        """What the algebra's `prepare` gives; but words of very different lengths stay Ragged."""
        algebra = self.model.algebra
        if self.reads_words and _are_uneven(inputs):
            letters, lengths = read_letters(inputs, self.model.theory)
            inputs = Ragged.of(torch.from_numpy(letters), lengths)
        if not isinstance(inputs, Ragged):
            return algebra.prepare(inputs).detach()
        if is_uneven(inputs.lengths):
            return replace(inputs, values=inputs.values.to(algebra.anchor.device))
        return algebra.prepare(inputs.padded())

    encode_batch = encode

    def pieces(self, inputs: Any, *others: Any) -> Iterator[tuple[Any, ...]]:
        for _, some, *rest in even_parts(inputs, *others):
            whole = (some, *(_placed_like(self._like, each) for each in rest))
            size = max(1, _MOST_INPUT_ENTRIES // max(1, some.shape[1:].numel()))
            # With gradients, smaller calls would save no memory.
            if len(some) <= size or torch.is_grad_enabled():
                yield whole
            else:
                rows = torch.arange(len(some), device="cpu").split(size)
                yield from (take_rows(whole, each) for each in rows)

    def function(self, per_position: bool) -> Callable[..., Any]:
        return self.model.prefixes if per_position else self.model

    def outputs(self, inputs: Any, per_position: bool) -> Tensor:
        return self.function(per_position)(inputs)

    def outline(self, inputs: Any) -> Tensor:
        return torch.empty(len(inputs), self.model.out_size, device="meta")

    @torch.no_grad()
    def adapt(self, examples: Callable[[int], tuple[Any, Any]]) -> None:
        # Rows of numbers set the range that a model serves, so they are all taken if they fit.
        width = self.model.algebra.input_size
        inputs, targets = examples(_MOST_ADAPTED_ENTRIES // width if width else _MOST_ADAPTED_ROWS)
        if not self.model.record.history:
            self.model.algebra.adapt(inputs, targets)
        else:
            self.model.algebra.cover(inputs)
        self.target_scale = distributed.from_first_rank(lambda: self.model.algebra.target_scale)

    def unfamiliar(self, inputs: Tensor) -> tuple[int, str] | None:
        return self.model.algebra.unfamiliar(inputs)

    def diagnose(self, inputs: Tensor) -> Cause | None:
        if cause := self.model.algebra.diagnose(inputs):
            return cause
        if not is_finite(self.model.features(inputs)):
            mend = "Scale the inputs to about 1, or use float64."
            return "the algebra's features overflowed", mend
        return None if is_finite(self.model(inputs)) else ("the readout overflowed", "Use float64.")


def encoding_of(model: nn.Module, batch: int = TrainSettings.batch) -> Encoding:
    return CompiledEncoding(model, batch) if isinstance(model, Model) else Encoding(model, batch)


def direct_classifier(model: nn.Module) -> SelfFitting | None:
    """The model's algebra, if that scores the classes itself."""
    algebra = model.algebra if isinstance(model, Model) else None
    return algebra if isinstance(algebra, SelfFitting) and not algebra.has_readout else None


def classification() -> Task:
    return Task("classification", LOSSES["classification"][0])


def placed(module: nn.Module, data: Any, moves: bool = True) -> Any:
    """`data` with its floats in the module's dtype, and on its device if it `moves`."""
    return _placed_like(_first_float(module), data, moves)


def _placed_like(like: Tensor | None, data: Any, moves: bool = True) -> Any:
    if like is None:
        return data
    if not isinstance(data, Tensor):
        return map_tensors(lambda part: _placed_like(like, part, moves), data)
    if data.is_floating_point() and data.dtype != like.dtype:
        data = data.to(like.dtype)  # Before the move, since a device may lack float64.
    if not moves or data.device == like.device:
        return data
    return data.to(like.device, non_blocking=True) if like.is_cuda else data.to(like.device)


def _first_float(module: nn.Module) -> Any:
    if isinstance(module, Model):
        return module.algebra.anchor
    tensors = chain(module.parameters(), module.buffers())
    return next((each for each in tensors if each.is_floating_point()), None)


def _are_uneven(words: Any) -> bool:
    """Judged before they are read, by the lengths of the texts or lists."""
    kinds = str | list | tuple
    if not isinstance(words, list | tuple) or not all(isinstance(each, kinds) for each in words):
        return False
    return is_uneven(np.fromiter(map(len, words), np.int64, len(words)))
