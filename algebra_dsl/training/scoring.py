"""`score`: how well any model does on labelled examples."""

from __future__ import annotations

from typing import Any

from torch import nn

from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import Task
from algebra_dsl.errors import AlgebraError
from algebra_dsl.training import objectives
from algebra_dsl.training.modules.feeds import gathered
from algebra_dsl.training.modules.fitting import score_plain
from algebra_dsl.training.modules.tasks import read_task
from algebra_dsl.training.targets import encode_examples, task_of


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
    if not isinstance(model, Model):
        return score_plain(model, inputs, targets, task, loss)
    inputs, targets = gathered(inputs, targets)
    chosen = compiled_task(model, targets, task, loss)
    examples, _ = encode_examples(model, chosen, inputs, targets, model.record.classes)
    return objectives.score(model, chosen, examples)


def compiled_task(model: Model, targets: Any, kind: Any, loss: Any) -> Task:
    """The keywords `task` and `loss` override the model's `task` line."""
    if callable(loss):
        hint = "Name one, or add `model.law_loss()` to your own loss in your own loop."
        raise AlgebraError("a compiled model takes no function as its `loss`", hint=hint)
    own, named = task_of(model, targets), read_task(kind, loss, None)
    return own if named is None or (loss is None and named.kind == own.kind) else named
