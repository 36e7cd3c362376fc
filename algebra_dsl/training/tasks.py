"""The loss and the scores of a model's outputs, in whichever shapes they come."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from algebra_dsl.compiler.settings import LOSSES, Task
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.nn.trees import shapes_of, tensors_of
from algebra_dsl.training.encoding import Schema

Loss = Callable[[Any, Any], Tensor]

IGNORED = -100
"""The label of a position, or an example, that does not count."""

REGRESSION_LOSSES: dict[str, Loss] = {
    "smooth_l1": functional.smooth_l1_loss,
    "mse": functional.mse_loss,
    "l1": functional.l1_loss,
}


def read_task(task: Any, loss: Any) -> Task | None:
    """What the keywords `task` and `loss` name."""
    kinds = {name: kind for kind, names in LOSSES.items() for name in names}
    if isinstance(loss, str) and loss not in kinds:
        raise AlgebraError(f"there is no loss `{loss}`", hint=suggest(loss, kinds))
    if task is not None and (not isinstance(task, str) or task not in LOSSES):
        raise AlgebraError(f"there is no task `{task}`", hint=suggest(str(task), LOSSES))
    if not (loss is None or isinstance(loss, str) or callable(loss)):
        raise AlgebraError("`loss` is a name, such as `mse`, or a function of outputs and targets")
    if not isinstance(loss, str):
        return None if task is None else Task(task, LOSSES[task][0])
    if task not in (None, kinds[loss]):
        raise AlgebraError(f"`{loss}` is a loss for {kinds[loss]}, not for {task}")
    return Task(kinds[loss], loss)


def task_loss(task: Task, outputs: Any, targets: Any, unit: float = 1.0) -> Tensor:
    """The mean over the examples, summed over the parts of the targets.

    The positions of one example share its weight. Errors of a regression are measured in `unit`.
    """
    losses = [_loss(task, *pair, unit) for pair in _aligned(task, outputs, targets)]
    return sum(losses[1:], losses[0])


def measures(schema: Schema, outputs: Any, targets: Any) -> dict[str, Tensor]:
    """For each score but the loss, the values whose mean it is."""
    if schema.task is None:
        return {}
    parts = []
    for given, wanted in _aligned(schema.task, outputs, targets):
        if schema.task.kind == "regression":
            errors, rounded = (given - wanted).abs(), {"accuracy": given.round() == wanted}
            whole = {"whole": wanted.round() == wanted}
            parts.append({"mse": errors.square(), "mae": errors} | rounded | whole)
        else:
            right = chosen_classes(given, schema.classes) == wanted
            parts.append({"accuracy": right[wanted != IGNORED]})
    return {name: torch.cat([part[name].ravel() for part in parts]) for name in parts[0]}


def chosen_classes(logits: Tensor, classes: list[Any] | None) -> Tensor:
    """The index of the largest logit, among those that training gave a label."""
    if classes is None or (None not in classes and len(classes) == logits.shape[-1]):
        return logits.argmax(-1)
    labelled = [index for index, label in enumerate(classes) if label is not None]
    indices = torch.tensor(labelled, device=logits.device)
    return indices[logits.index_select(-1, indices).argmax(-1)]


def class_axis(outputs: Tensor, labels: torch.Size) -> int:
    """Where the outputs have their classes: last, or second as in an image."""
    if outputs.shape[:-1] == labels or outputs.shape == labels == labels[:1]:
        return -1
    if outputs.shape[:1] + outputs.shape[2:] == labels:
        return 1
    raise AlgebraError(
        f"the model returns {list(outputs.shape)}, and the labels are {list(labels)}",
        hint="Return a score for each class, and give the labels, not one-hot rows.",
    )


def as_logits(outputs: Tensor, axis: int) -> Tensor:
    """With the classes last. A single output is the logit of class 1 against class 0."""
    logits = outputs[:, None] if outputs.ndim == 1 else outputs.movedim(axis, -1)
    return functional.pad(logits, (1, 0)) if logits.shape[-1] == 1 else logits


def matched(outputs: Any, targets: Any) -> Iterator[tuple[Tensor, Tensor]]:
    """Each part of the targets, after the output of the same name."""
    if isinstance(outputs, Tensor) and isinstance(targets, Tensor):
        return iter([(outputs, targets)])
    given, wanted = tensors_of(outputs), tensors_of(targets)
    if not wanted or not wanted.keys() <= given.keys():
        raise AlgebraError(
            f"the model returns {_outline(outputs)}, and the targets are {_outline(targets)}",
            hint="Give both the same parts, or pass a function `loss(outputs, targets)`.",
        )
    return ((given[path], part) for path, part in wanted.items())


def one_for_each(outputs: Tensor, targets: Tensor) -> bool:
    """Whether an example has an output for each number of its target."""
    given, wanted = ([size for size in x.shape[1:] if size != 1] for x in (outputs, targets))
    return given == wanted or given == [targets.shape[1:].numel()]


def require_one_for_each(outputs: Tensor, targets: Tensor) -> None:
    if not one_for_each(outputs, targets):
        raise AlgebraError(
            f"the targets have shape {list(targets.shape)}, "
            f"but the model's outputs have {[len(targets), *outputs.shape[1:]]}",
            hint=f"Give it an output for each number, as with `out={targets.shape[1:].numel()}` "
            "in a readout. For class labels, set the task to `classification`.",
        )


def _aligned(task: Task, outputs: Any, targets: Any) -> list[tuple[Tensor, Tensor]]:
    align = _as_numbers if task.kind == "regression" else _as_classes
    return [align(_widened(given), wanted) for given, wanted in matched(outputs, targets)]


def _widened(outputs: Tensor) -> Tensor:
    """Half precision, as autocast gives it, would round the targets and the loss."""
    dtype = torch.promote_types(outputs.dtype, torch.float32)
    return outputs if dtype == outputs.dtype else outputs.to(dtype)


def _as_numbers(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    if outputs.shape == targets.shape and outputs.dtype == targets.dtype:
        return outputs, targets
    require_one_for_each(outputs, targets)
    if outputs.numel() != targets.numel():
        raise AlgebraError(f"the model returns {list(outputs.shape)} for {len(targets)} targets")
    return outputs, targets.reshape(outputs.shape).to(outputs.dtype)


def _as_classes(outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Logits `[batch, classes]` and labels `[batch]`, or both with one axis of positions."""
    logits = as_logits(outputs, class_axis(outputs, labels.shape))
    return (logits.flatten(1, -2), labels.flatten(1)) if labels.ndim > 1 else (logits, labels)


def _loss(task: Task, outputs: Tensor, targets: Tensor, unit: float) -> Tensor:
    if task.kind == "regression":
        scaled = (outputs, targets) if unit == 1 else (outputs / unit, targets / unit)
        return REGRESSION_LOSSES[task.loss](*scaled)
    if targets.ndim == 1:
        return functional.cross_entropy(outputs, targets, ignore_index=IGNORED)
    losses = functional.cross_entropy(
        outputs.flatten(0, 1), targets.flatten(), ignore_index=IGNORED, reduction="none"
    )
    return (losses.view_as(targets).sum(1) / (targets != IGNORED).sum(1).clamp(min=1)).mean()


def _outline(data: Any) -> str:
    parts = tensors_of(data)
    if "" in parts or not parts:
        return shapes_of(data)
    return ", ".join(f"{path}: {list(part.shape)}" for path, part in parts.items())
