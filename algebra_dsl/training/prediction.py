"""`predict` and `score`: any model's answers, in the terms of the targets that it was given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import in_eval_mode, seeded
from algebra_dsl.nn.trees import tensor_list, with_tensors
from algebra_dsl.training import distributed
from algebra_dsl.training.encoding import Encoding, encoding_of
from algebra_dsl.training.feeds import take_rows
from algebra_dsl.training.fitting import require_module
from algebra_dsl.training.frames import read_frame
from algebra_dsl.training.reading import ExampleReader, count_inputs, holds_pairs
from algebra_dsl.training.sets.prediction import predict_sets, score_sets
from algebra_dsl.training.sets.problem import takes_sets
from algebra_dsl.training.supervised import Supervised
from algebra_dsl.training.targets import ExampleError, word_lengths
from algebra_dsl.training.tasks import as_logits, chosen_classes


def predict(model: nn.Module, inputs: Any) -> Any:
    """A model's answers, in eval mode, without gradients and in batches that fit in memory.

    Args:
        model: a compiled model, or any other module.
        inputs: whatever the model takes, such as a list of words; or a pandas or polars frame, in
            which the columns of training are found by name.

    Returns:
        For a classifier, a list of labels, as they were given to `fit`; or a list of them for
        each input, if every position had a label. Otherwise the outputs, such as `[batch, out]`.
        With `task potential`, the energies `[batch]` and the forces.

    Raises:
        AlgebraError: if an output is not finite.

    >>> text = "model M of Cyclic(2) { algebra representation() readout linear(out=2) }"
    >>> model, words = ad.parse(text).compile(), [[1], [1, 1]]
    >>> _ = ad.fit(model, words, ["odd", "even"], epochs=50, rate=0.1, validation=0, progress=False)
    >>> predict(model, [[1, 1, 1], []])
    ['odd', 'even']
    """
    require_module(model, "predict")
    if holds_pairs(inputs):
        message = f"`predict` takes inputs, and a {type(inputs).__name__} has targets too"
        raise AlgebraError(message, hint="Call it on each batch of inputs, or use `ad.score`.")
    if takes_sets(model):
        return predict_sets(model, inputs)
    encoding = encoding_of(model)
    encoded = encoding.encode(read_frame(inputs, encoding.recall().inputs))
    parts, order = predicted_parts(encoding, encoded)
    classes = classes_of(encoding)
    if classes is None:
        columns = zip(*(tensor_list(answers) for _, answers in parts), strict=True)
        return with_tensors(parts[0][1], (torch.cat(each)[order] for each in columns))
    labels = [label for part in parts for label in _as_labels(encoding, *part, classes)]
    return [labels[row] for row in order.tolist()]


def score(
    model: nn.Module, inputs: Any, targets: Any = None, *, task: str | None = None, loss: Any = None
) -> dict[str, float | None]:
    """The `loss` and `accuracy` of a classifier, or the `loss`, `mse` and `mae` of a regression.

    The model runs in eval mode, and is left as it was. A score that overflows is None.

    Args:
        model: a compiled model, or any other module.
        inputs, targets, task, loss: as for `ad.fit`.

    >>> score(nn.Identity(), torch.eye(3), [0, 1, 1], task="classification")["accuracy"]
    0.666...
    """
    require_module(model, "score")
    with seeded(0), distributed.alone():
        if takes_sets(model):
            return score_sets(model, inputs, targets, task, loss)
        reader = ExampleReader(model, TrainSettings(), task, loss)
        reader.is_trained = is_known = reader.schema.classes is not None
        examples = reader.read(inputs, targets)
        if not is_known and reader.guesses_outputs():
            raise AlgebraError(
                "it is not known which outputs of this model stand for these labels",
                hint="Train it with `ad.fit`, or give the indices of the outputs as the labels.",
            )
        scores = Supervised(reader, examples, None).score(held_out=False)
    del scores["examples"]
    return scores


def classes_of(encoding: Encoding) -> list[Any] | None:
    """The label of each output, or None if the model does not classify."""
    schema = encoding.recall()
    if schema.classes is None and schema.task and schema.task.kind == "classification":
        return list(range(encoding.outline([]).shape[-1]))
    return schema.classes


def predicted_parts(encoding: Encoding, encoded: Any) -> tuple[list[tuple[Any, Any]], Tensor]:
    """Inputs with their answers, in parts; and where each input stands once those are joined.

    A classifier's answers are the indices of its classes, and other answers are the outputs.
    """
    schema, classes, parts, taken = encoding.recall(), classes_of(encoding), [], []
    with torch.no_grad(), in_eval_mode([encoding.model]):
        for inputs, rows in _pieces(encoding, encoded):
            if found := encoding.unfamiliar(inputs):
                raise ExampleError("inputs", int(rows[found[0]]), found[1], "Train on it first.")
            answers = encoding.outputs(inputs, schema.per_position)
            _refuse_overflow(answers, rows, encoding.takes_infinity)
            if classes is not None:
                answers = chosen_classes(as_logits(answers, schema.class_axis), classes)
            parts.append((inputs, answers))
            taken.append(rows.cpu())
    return parts, torch.cat(taken).argsort()


def _pieces(encoding: Encoding, encoded: Any) -> Iterator[tuple[Any, ...]]:
    for rows in torch.arange(count_inputs(encoded), device="cpu").split(encoding.rows_at_once):
        yield from encoding.pieces(*take_rows((encoded,), rows), rows)


def _as_labels(encoding: Encoding, inputs: Any, answers: Tensor, classes: list[Any]) -> list[Any]:
    labels = np.array(classes, dtype=object)[answers.cpu().numpy()].tolist()
    if answers.ndim == 1 or not encoding.reads_words:
        return labels
    return [row[:length] for row, length in zip(labels, word_lengths(inputs).tolist(), strict=True)]


def _refuse_overflow(outputs: Any, rows: Tensor, takes_infinity: bool) -> None:
    """The largest of several NaNs would pass for an answer."""
    for part in tensor_list(outputs):
        if part.shape[:1] != rows.shape:
            raise AlgebraError(f"the model returns {list(part.shape)} for {len(rows)} inputs")
        faulty = part.isnan() if takes_infinity else ~part.isfinite()
        for index in faulty.nonzero()[:1, 0].tolist():
            dtype = str(part.dtype).removeprefix("torch.")
            hint = "Try the dtype float64. With `orthogonal=true`, no word overflows."
            cause = f"gives an output that is not finite in {dtype}"
            raise ExampleError("inputs", int(rows[index]), cause, None if takes_infinity else hint)
