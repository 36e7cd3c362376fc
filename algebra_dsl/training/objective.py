"""What the loop minimises: the task's loss, and the laws with their weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

from torch import Tensor, nn

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.interpretation import Interpretation, Latents
from algebra_dsl.laws.loss import law_loss
from algebra_dsl.training.collapse import separation_penalty
from algebra_dsl.training.problem import Cause, Problem, TaskLoss, is_finite

_DELAY, _FIRST_WEIGHT = 0.3, 1e-3


@dataclass(frozen=True)
class AddedLaws:
    """The keywords `laws` and `law_weight` of `fit`."""

    loss: Callable[[Any, Any], Tensor] | None = None
    """Unweighted, from a batch of inputs and their outputs."""
    weight: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.weight, Real) or not 0 <= self.weight < math.inf:
            raise AlgebraError(f"`law_weight` is a number from 0 up, not {self.weight!r}")


class Objective(nn.Module):
    """One is made for each attempt. Its buffers are saved in checkpoints with the weights."""

    def __init__(
        self, problem: Problem, added: AddedLaws, separation: float = 0.0, rises: bool = False
    ) -> None:
        """With `rises`, laws with no written weight wait until the task has been learned."""
        super().__init__()
        self.model, self.problem = problem.model, problem
        self.added, self.separation = added, separation
        self.rises = rises
        self.compiled = [each for each in _compiled_models(self.model) if each.ledger.weights()]
        """The compiled models with regularized laws: the model itself, or those that it holds."""

    def forward(self, data: Any, step: int, steps: int) -> Tensor:
        """All of the loss must be computed here: DistributedDataParallel sees nothing else."""
        task = self.problem.loss(data, step)
        total = sum(self._penalties(task, step, step / steps), task.value)
        return total if task.unit == 1 else total.detach() + (total - total.detach()) / task.unit

    def model_laws(self, latents: Latents | None) -> Tensor | None:
        """The loss of the laws that the model brings, or None if it has none to learn."""
        if isinstance(self.model, Interpretation):
            return law_loss(self.model, latents=latents)
        losses = [model.law_loss(latents) for model in self.compiled]
        return sum(losses[1:], losses[0]) if losses else None

    def diagnose(self, data: Any, step: int) -> Cause | None:
        """Why the loss of this batch is not finite though the weights are."""
        if cause := self.problem.diagnose(data):
            return cause
        task = self.problem.loss(data, step)
        for model in self.compiled:
            for name, weight in model.ledger.weights().items():
                if not is_finite(model.algebra.penalty({name: weight}, task.latents)):
                    return f"the law loss of `{name}` overflowed", "Lower its `weight`."
        if is_finite(task.value) and not is_finite(list(self._penalties(task, step))):
            return "the law loss overflowed", "Lower its weight."
        return None

    def _penalties(self, task: TaskLoss, step: int, done: float = 1.0) -> Iterator[Tensor]:
        added = self.added
        if isinstance(self.model, Interpretation):
            yield added.weight * law_loss(self.model, latents=task.latents)
        for model in self.compiled:
            due = model.ledger.weights(step)
            rising = {
                name: due[name] for name in due if self.rises and model.ledger[name].is_balanced
            }
            if written := {name: due[name] for name in due if name not in rising}:
                yield model.algebra.penalty(written, task.latents)
            if rising and (share := rising_weight(done)):
                # The logarithm keeps large errors, as of large matrices, from swamping the task.
                errors = model.algebra.penalty(rising, task.latents)
                yield share * task.unit * (errors / task.unit).log1p()
        if added.loss is not None and added.weight:
            yield from (added.weight * share * added.loss(*call) for share, *call in task.calls)
        if self.separation and isinstance(self.model, Model):
            yield self.separation * separation_penalty(self.model)


def rising_weight(done: float, delay: float = _DELAY) -> float:
    """Nothing until the share `delay` of the steps is done, and then from 0.001 up to 1.

    Laws that pull from the first step pull towards the identity, which keeps them all.
    """
    return 0.0 if done < delay else _FIRST_WEIGHT ** ((1 - done) / (1 - delay))


def _compiled_models(module: nn.Module) -> list[Model]:
    if isinstance(module, Model):
        return [module]
    return list(dict.fromkeys(x for child in module.children() for x in _compiled_models(child)))
