"""The loss of a task, its scores, and the objective of supervised training.

These take any module. Encoded targets are floats `[n, out]`, class indices `[n]`, or a class
index for each prefix, `[n, length]` with IGNORED at the padding.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import Task
from algebra_dsl.training.collapse import separation_penalty
from algebra_dsl.training.divergence import diagnose_model
from algebra_dsl.training.loop import Objective
from algebra_dsl.training.ragged import even_parts

Examples = tuple[Any, Any]
"""Prepared inputs and encoded targets: tensors, or Ragged for words of very different lengths."""
Scores = dict[str, float | None]
"""None stands for a score that overflowed."""
Penalty = Callable[[Any, Any], Tensor]
"""A weighted law loss, from a batch of inputs and the outputs that they were given."""

IGNORED = -100

_REGRESSION_LOSSES = {
    "smooth_l1": functional.smooth_l1_loss,
    "mse": functional.mse_loss,
    "l1": functional.l1_loss,
}
_MOST_ROWS = 2_048
_MOST_INPUT_ENTRIES = 2**17


def is_per_prefix(targets: Tensor) -> bool:
    return targets.ndim == 2 and not targets.is_floating_point()


def outputs_for(module: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
    """The outputs that `targets` speak of. A plain module gives its own for every prefix."""
    if isinstance(module, Model) and is_per_prefix(targets):
        return module.prefixes(inputs)
    return module(inputs)


def task_loss(task: Task, outputs: Tensor, targets: Tensor) -> Tensor:
    """The mean over the examples. A word's prefixes share the weight of one example."""
    if task.kind == "regression":
        return _REGRESSION_LOSSES[task.loss](outputs, targets.to(outputs.dtype))
    if not is_per_prefix(targets):
        return functional.cross_entropy(outputs, targets)
    losses = functional.cross_entropy(
        outputs.flatten(0, 1), targets.flatten(), ignore_index=IGNORED, reduction="none"
    )
    return (losses.view_as(targets).sum(1) / (targets != IGNORED).sum(1).clamp(min=1)).mean()


def chosen_classes(module: nn.Module, outputs: Tensor) -> Tensor:
    """The index of the largest output, among those that training gave a label."""
    classes = module.record.classes if isinstance(module, Model) else None
    if classes is None:
        return outputs.argmax(-1)
    labelled = [index for index, label in enumerate(classes) if label is not None]
    indices = torch.tensor(labelled, device=outputs.device)
    return indices[outputs.index_select(-1, indices).argmax(-1)]


def score(module: nn.Module, task: Task, examples: Examples) -> Scores:
    """`loss` and `accuracy`; for regression `loss`, `mse` and `mae`.

    Regression on whole numbers has an `accuracy` too: the share of rounded entries that are right.
    """
    targets = examples[1]
    parts = (
        pair
        for _, x, y in even_parts(*examples)
        for pair in zip(x.split(rows_at_once(x)), y.split(rows_at_once(x)), strict=True)
    )
    with evaluating(module):
        scores = mean_scores(measures(module, task, outputs_for(module, x, y), y) for x, y in parts)
    if task.kind == "regression" and not targets.equal(targets.round()):
        del scores["accuracy"]
    return scores


def mean_scores(parts: Iterable[Mapping[str, Tensor]]) -> Scores:
    """The mean of each measure over all of its values, in every part."""
    sums: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for part in parts:
        for name, values in part.items():
            sums.update({name: values.sum().item()})
            counts[name] += values.numel()
    return {name: finite_or_none(total / max(counts[name], 1)) for name, total in sums.items()}


def prefixed(prefix: str, scores: Scores) -> Scores:
    return {f"{prefix}_{name}": value for name, value in scores.items()}


def merit(task: Task, scores: Scores) -> tuple[float, float]:
    """Orders scores from worse to better: by accuracy for classification, then by loss."""
    accuracy = scores["accuracy"] if task.kind == "classification" else None
    return accuracy or 0.0, -math.inf if scores["loss"] is None else -scores["loss"]


def rows_at_once(inputs: Tensor) -> int:
    """How many inputs to evaluate together, so that memory stays bounded."""
    return max(1, min(_MOST_ROWS, _MOST_INPUT_ENTRIES // max(1, inputs.shape[1:].numel())))


def finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Eval mode without gradients, and afterwards the mode that it was in."""
    was_training = module.training
    try:
        with torch.no_grad():
            module.eval()
            yield
    finally:
        module.train(was_training)


class TaskObjective(Objective):
    """The task's loss on `examples`. A Model adds its law loss, and `separation` its penalty."""

    def __init__(
        self,
        module: nn.Module,
        task: Task,
        examples: Examples,
        separation: float = 0.0,
        penalty: Penalty | None = None,
    ) -> None:
        super().__init__()
        self.module, self.task, self.separation = module, task, separation
        self.inputs, self.targets = examples
        self.penalty = penalty
        self.has_laws = isinstance(module, Model) and bool(module.ledger.weights())

    def forward(self, indices: Tensor, step: int) -> Tensor:
        model, parts = self.module, self._parts(indices)
        losses = [self._loss(*part) for part in parts]
        loss = losses[0]
        if len(parts) > 1:
            shares = loss.new_tensor([len(inputs) / len(indices) for inputs, _ in parts])
            loss = torch.stack(losses) @ shares
        if self.has_laws and isinstance(model, Model):
            loss = loss + model.law_loss(step=step)
        if self.separation and isinstance(model, Model):
            loss = loss + self.separation * separation_penalty(model)
        return loss

    def diagnose(self, indices: Tensor) -> tuple[str, str] | None:
        if not isinstance(self.module, Model):
            return None
        causes = (diagnose_model(self.module, *part) for part in self._parts(indices))
        return next(filter(None, causes), None)

    def _parts(self, indices: Tensor) -> list[tuple[Any, ...]]:
        return [part[1:] for part in even_parts(self.inputs[indices], self.targets[indices])]

    def _loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        outputs = outputs_for(self.module, inputs, targets)
        scale = self.module.algebra.target_scale if isinstance(self.module, Model) else 1
        if scale != 1 and self.task.kind == "regression":
            loss = task_loss(self.task, outputs / scale, targets / scale)
        else:
            loss = task_loss(self.task, outputs, targets)
        return loss if self.penalty is None else loss + self.penalty(inputs, outputs)


def measures(module: nn.Module, task: Task, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """For each score, the values whose mean it is."""
    loss = task_loss(task, outputs, targets).expand(len(targets))
    if task.kind == "regression":
        errors = (outputs - targets).abs()
        right = outputs.round() == targets
        return {"loss": loss, "mse": errors.square(), "mae": errors, "accuracy": right}
    right = chosen_classes(module, outputs) == targets
    return {"loss": loss, "accuracy": right[targets != IGNORED]}
