"""The loss and the scores of a module's outputs, in whichever shapes they come."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.compiler.settings import LOSSES, Task
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.nn.trees import shapes_of, tensors_of
from algebra_dsl.training.objectives import IGNORED, measures, task_loss

Loss = Callable[[Any, Any], Tensor]


@dataclass(frozen=True)
class ModuleTask:
    """A task of ours, a loss of the user's, or that loss with the scores of the task."""

    task: Task | None
    own_loss: Loss | None

    def loss(self, outputs: Any, targets: Any) -> Tensor:
        if self.own_loss is not None:
            return self.own_loss(outputs, targets).mean()
        assert self.task is not None
        losses = [task_loss(self.task, *pair) for pair in self._pairs(outputs, targets)]
        return sum(losses[1:], losses[0])

    def measures(self, outputs: Any, targets: Any) -> dict[str, Tensor]:
        """For each score, the values whose mean it is."""
        count = len(next(iter(tensors_of(targets).values())))
        found = {"loss": self.loss(outputs, targets).expand(count)}
        if self.task is None:
            return found
        parts = [
            measures(nn.Identity(), self.task, *pair) for pair in self._pairs(outputs, targets)
        ]
        names = ("mse", "mae") if self.task.kind == "regression" else ("accuracy",)
        return found | {name: torch.cat([part[name].ravel() for part in parts]) for name in names}

    def _pairs(self, outputs: Any, targets: Any) -> list[tuple[Tensor, Tensor]]:
        assert self.task is not None
        given, wanted = tensors_of(outputs), tensors_of(targets)
        if not wanted or not wanted.keys() <= given.keys():
            raise AlgebraError(
                f"the module returns {_outline(outputs)}, and the targets are {_outline(targets)}",
                hint="Give both the same parts, or pass a function `loss(outputs, targets)`.",
            )
        align = _as_numbers if self.task.kind == "regression" else _as_classes
        return [align(given[path], part) for path, part in wanted.items()]


def read_task(task: Any, loss: Any, default: str | None) -> Task | None:
    """From the keywords of `fit`. Without either, the kind is `default`."""
    kinds = {name: kind for kind, names in LOSSES.items() for name in names}
    if isinstance(loss, str) and loss not in kinds:
        raise AlgebraError(f"there is no loss `{loss}`", hint=suggest(loss, kinds))
    if task is not None and (not isinstance(task, str) or task not in LOSSES):
        raise AlgebraError(f"there is no task `{task}`", hint=suggest(str(task), LOSSES))
    if not (loss is None or isinstance(loss, str) or callable(loss)):
        raise AlgebraError("`loss` is a name, such as `mse`, or a function of outputs and targets")
    if isinstance(loss, str):
        if task not in (None, kinds[loss]):
            raise AlgebraError(f"`{loss}` is a loss for {kinds[loss]}, not for {task}")
        return Task(kinds[loss], loss)
    kind = task or (None if callable(loss) else default)
    return None if kind is None else Task(kind, LOSSES[kind][0])


def likely_kind(outputs: Any, targets: Any) -> str:
    """Whole numbers are classes, unless there is one output for each of them."""
    given, wanted = tensors_of(outputs), tensors_of(targets)
    classes = any(
        not part.is_floating_point() and path in given and given[path].numel() != part.numel()
        for path, part in wanted.items()
    )
    return "classification" if classes else "regression"


def _as_numbers(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    if outputs.squeeze().shape != targets.squeeze().shape:
        raise AlgebraError(
            f"the module returns {list(outputs.shape)}, and the targets are {list(targets.shape)}",
            hint='Return one output for each number. For labels, pass `task="classification"`.',
        )
    return outputs, targets.reshape(outputs.shape).to(outputs.dtype)


def _as_classes(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Logits `[batch, classes]` and labels `[batch]`, or both with one axis of positions."""
    shapes = f"the module returns {list(outputs.shape)}, and the labels are {list(targets.shape)}"
    if targets.is_floating_point() and not targets.equal(targets.round()):
        raise AlgebraError("class labels are whole numbers", hint='Pass `task="regression"`.')
    if targets.ndim == outputs.ndim == 2 and targets.shape[1] == 1:
        targets = targets[:, 0]
    if outputs.shape == targets.shape and outputs.ndim == 1:
        outputs = outputs[:, None]
    if outputs.shape[:-1] != targets.shape:
        if outputs.shape[:1] + outputs.shape[2:] != targets.shape:
            hint = "Return a score for each class, and give the labels, not one-hot rows."
            raise AlgebraError(shapes, hint=hint)
        outputs = outputs.movedim(1, -1)
    if outputs.shape[-1] == 1:  # The logit of class 1 against class 0.
        outputs = nn.functional.pad(outputs, (1, 0))
    labels, classes = targets.long(), outputs.shape[-1]
    for label in labels[((labels < 0) | (labels >= classes)) & (labels != IGNORED)][:1]:
        raise AlgebraError(
            f"there is a label {int(label)}, but the module scores {classes} classes",
            hint=f"Number the classes from 0 to {classes - 1}. The label {IGNORED} is ignored.",
        )
    return (outputs.flatten(1, -2), labels.flatten(1)) if labels.ndim > 1 else (outputs, labels)


def _outline(data: Any) -> str:
    parts = tensors_of(data)
    if "" in parts or not parts:
        return shapes_of(data)
    return ", ".join(f"{path}: {list(part.shape)}" for path, part in parts.items())
