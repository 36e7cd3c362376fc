"""What the loop minimises for a plain module, its scores, and the cause of a NaN."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.nn.trees import call_or_explain, map_tensors, tensors_of
from algebra_dsl.training.loop import Objective
from algebra_dsl.training.modules.feeds import Batch, Feed
from algebra_dsl.training.modules.tasks import ModuleTask
from algebra_dsl.training.objectives import Penalty, Scores, mean_scores
from algebra_dsl.training.source import in_eval_mode


class ModuleObjective(Objective):
    def __init__(
        self, module: nn.Module, task: ModuleTask, feed: Feed, penalty: Penalty | None
    ) -> None:
        super().__init__()
        self.module, self.task, self.feed, self.penalty = module, task, feed, penalty

    def epoch(self, examples: int, size: int) -> Iterable[Tensor]:
        return self.feed.epoch(size)

    def steps_per_epoch(self, examples: int, size: int) -> int:
        return self.feed.steps(size)

    def forward(self, indices: Tensor, step: int) -> Tensor:
        inputs, targets = placed(self.module, self.feed.take(indices))
        outputs = call_or_explain(self.module, inputs)
        loss = self.task.loss(outputs, targets)
        return loss if self.penalty is None else loss + self.penalty(inputs, outputs)

    def diagnose(self, indices: Tensor) -> tuple[str, str] | None:
        inputs, targets = placed(self.module, self.feed.take(indices))
        faults: list[str] = []

        def watch(name: str, layer: nn.Module, _inputs: Any, result: Any) -> None:
            if not _is_finite(result):
                kind = type(layer).__name__
                faults.append(f"the layer `{name}` ({kind})" if name else f"{kind}'s own code")

        if not _is_finite(targets) or any(x.isnan().any() for x in tensors_of(inputs).values()):
            return "the batch holds NaN or an infinity", "Mend or remove that example."
        with ExitStack() as hooks:
            for name, layer in self.module.named_modules():
                if not isinstance(layer, torch.jit.ScriptModule):
                    hooks.enter_context(layer.register_forward_hook(partial(watch, name)))
            outputs = call_or_explain(self.module, inputs)
        if _is_finite(self.task.loss(outputs, targets)):
            if self.penalty is None or _is_finite(self.penalty(inputs, outputs)):
                return None
            return "the law loss overflowed", "Lower `law_weight`."
        if not _is_finite(inputs):
            return "the inputs hold an infinity", "Mend or remove that example."
        if faults:
            return f"{faults[0]} is the first to give NaN or an infinity", ""
        return "the loss overflowed", "Scale the targets down."


def placed(module: nn.Module, batch: Batch) -> Batch:
    """The batch on the module's device, with its floats in the module's dtype."""
    own = chain(module.parameters(), module.buffers())
    first = next(own, None)
    floats = (each for each in chain([first], own) if each is not None and each.is_floating_point())
    like = next(floats, None)

    def moved(part: Tensor) -> Tensor:
        if like is not None and part.is_floating_point():
            part = part.to(like.dtype)  # Before the move, since a device may lack float64.
        return part if first is None else part.to(first.device)

    return map_tensors(moved, batch[0]), map_tensors(moved, batch[1])


@torch.no_grad()
def score_module(
    module: nn.Module, task: ModuleTask, feed: Feed, size: int, laws: Penalty | None = None
) -> Scores:
    def measure(batch: Batch) -> dict[str, Tensor]:
        inputs, targets = placed(module, batch)
        outputs = call_or_explain(module, inputs)
        found = task.measures(outputs, targets)
        if laws is not None:
            found["law_loss"] = laws(inputs, outputs).expand(len(found["loss"]))
        return found

    with in_eval_mode([module]):
        return mean_scores(map(measure, feed.in_order(size)))


def _is_finite(data: Any) -> bool:
    return all(part.isfinite().all() for part in tensors_of(data).values())
