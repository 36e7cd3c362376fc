"""The training loop: AdamW or SOAP with a one-cycle rate, on any objective.

Every random draw is a function of the seed and the step. So a resumed run, and a run in several
processes, take the same steps as one unbroken process.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import reseed, seeded
from algebra_dsl.training import distributed
from algebra_dsl.training.checkpoint import Checkpoint
from algebra_dsl.training.feeds import FOR_EVERY_PASS, Minibatch, derive_seed
from algebra_dsl.training.objective import Objective
from algebra_dsl.training.packing import copy_weights
from algebra_dsl.training.progress import progress_bar
from algebra_dsl.training.soap import Soap

History = list[dict[str, Any]]

_SHOWN = ("loss", "validation_loss")
_WARM_UP_SHARE = 0.3
_FIRST_RATE, _LAST_RATE = 1 / 25, 1 / 250_000
_MOMENTUM, _MOMENTUM_AT_PEAK = 0.95, 0.85
_MOST_UNREAD_LOSSES = 16
"""To read a loss, the host must wait for the device. So they are read several at a time."""


class Diverged(AlgebraError):
    """Training met NaN or an infinity."""


def run_epochs(
    objective: Objective,
    settings: TrainSettings,
    *,
    seed: int = 0,
    evaluate: Callable[[], Mapping[str, Any]] = dict,
    progress: bool = True,
    checkpoint: Checkpoint | None = None,
) -> History:
    """Minimise `objective` on the training examples of its problem; leave it in eval mode.

    Each entry of the history has `epoch`, `loss`, and what `evaluate` gave after that epoch.
    `settings.patience` watches `validation_loss` among those, and restores the best weights.
    """
    with seeded(seed), torch.enable_grad(), fresh_casts():
        loop = _Loop(objective, settings, seed, checkpoint)
        with (
            checkpoint.deferring_interrupts() if checkpoint else nullcontext(),
            progress_bar(loop.steps, loop.position.step, progress) as bar,
        ):
            loop.run(evaluate, bar)
    return loop.position.history


@contextmanager
def fresh_casts() -> Iterator[None]:
    """Autocast keeps its copies of the weights until its block ends, which hides every update."""
    was_enabled = torch.is_autocast_cache_enabled()
    torch.clear_autocast_cache()
    torch.set_autocast_cache_enabled(False)
    try:
        yield
    finally:
        torch.set_autocast_cache_enabled(was_enabled)


def one_cycle(step: int, steps: int) -> tuple[float, float]:
    """The rate as a share of its peak, and the momentum: up and down again along cosines."""
    done = (step + 0.5) / steps
    rising = done < _WARM_UP_SHARE
    phase = done / _WARM_UP_SHARE if rising else (1 - done) / (1 - _WARM_UP_SHARE)
    height = (1 - math.cos(math.pi * phase)) / 2
    floor = _FIRST_RATE if rising else _LAST_RATE
    return floor + (1 - floor) * height, _MOMENTUM + (_MOMENTUM_AT_PEAK - _MOMENTUM) * height


@dataclass
class _Position:
    """How far a run has come."""

    step: int = 0
    epoch_start: int = 0
    loss_sum: float = 0.0
    examples: int = 0
    history: History = field(default_factory=list)
    best_epoch: int = 0
    best_loss: float = math.inf
    best_weights: dict[str, Any] | None = None


class _Loop:
    def __init__(
        self,
        objective: Objective,
        settings: TrainSettings,
        seed: int,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.parameters = [weights for weights in objective.parameters() if weights.requires_grad]
        self.objective, self.feed, self.settings = objective, objective.problem.training, settings
        self.seed, self.checkpoint = seed, checkpoint
        self.steps = settings.steps or settings.epochs * self.feed.steps
        self.optimizer = _build_optimizer(self.parameters, settings, objective.problem.units)
        kind = self.parameters[0].device.type
        self.autocast = kind if torch.is_autocast_enabled(kind) else None
        # Small gradients would vanish in float16.
        is_half = bool(self.autocast) and torch.get_autocast_dtype(kind) == torch.float16
        self.scaler = torch.amp.GradScaler(kind, enabled=is_half)
        self.position = _Position()
        self.unread: list[tuple[Tensor, Minibatch]] = []
        self.failed: Tensor | None = None
        """Whether an unread loss is not finite."""
        if checkpoint is not None and "loop" in checkpoint.state:
            self._restore(checkpoint.state["loop"])
        self.synchronized = distributed.synchronized(objective)

    def run(self, evaluate: Callable[[], Mapping[str, Any]], bar: tqdm) -> None:
        position = self.position
        while position.epoch_start < self.steps and not self._out_of_patience():
            epoch_seed = derive_seed(self.seed, len(position.history))
            reseed(epoch_seed)
            self.objective.train()
            batch, batches = None, self.feed.epoch(len(position.history))
            start = position.epoch_start
            for batch in islice(batches, position.step - start, self.steps - start):
                self._save_if_due()
                reseed(epoch_seed + position.step + 1)
                with self._naming_overflow(batch):
                    self._take_step(batch)
                bar.update()
                if len(self.unread) == _MOST_UNREAD_LOSSES:
                    self._read_losses()
            if batch is None:
                message = f"the data ran out after {position.step:,} steps"
                raise AlgebraError(message, hint=FOR_EVERY_PASS)
            self._read_losses()
            with self._naming_overflow(batch):
                self._end_epoch(evaluate)
            last = position.history[-1]
            bar.set_postfix({name: last[name] for name in _SHOWN if name in last}, refresh=False)
        self._save_if_due()
        self.objective.eval()
        self.optimizer.zero_grad()
        if position.best_weights is not None:
            self.objective.load_state_dict(position.best_weights)

    def _take_step(self, batch: Minibatch) -> None:
        step = self.position.step
        loss = self.synchronized(batch.data, step, self.steps)
        loss = loss if batch.weight == 1 else loss * batch.weight
        if not loss.requires_grad:
            raise AlgebraError("the loss does not depend on any weight that is learned")
        for weights in self.parameters:
            weights.grad = None
        with torch.autocast(self.autocast, enabled=False) if self.autocast else nullcontext():
            self.scaler.scale(loss).backward()
        value = distributed.average(loss.detach())
        self._drop_gradients_after(~value.isfinite())
        if self.settings.clip:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.parameters, self.settings.clip, foreach=True)
        share_of_peak, momentum = one_cycle(step, self.steps)
        for group in self.optimizer.param_groups:
            rate = self.settings.rate * share_of_peak * group["unit"]
            group.update(lr=rate, betas=(momentum, group["betas"][1]))
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.unread.append((value, batch))
        self.position.step += 1

    def _drop_gradients_after(self, fails: Tensor) -> None:
        """Keep NaN out of the weights until the loss is read, so that its cause can be found."""
        self.failed = fails if self.failed is None else self.failed | fails
        for weights in self.parameters:
            if weights.grad is not None:
                weights.grad.masked_fill_(self.failed.to(weights.device), 0)

    def _read_losses(self) -> None:
        position, unread, self.unread = self.position, self.unread, []
        values = torch.stack([value for value, _ in unread]).tolist() if unread else []
        for step, (_, batch) in enumerate(unread, position.step - len(unread)):
            if not math.isfinite(value := values.pop(0)):
                position.step = step
                with self._naming_overflow(batch):
                    raise FloatingPointError
            position.loss_sum += value * batch.size
            position.examples += batch.size

    def _end_epoch(self, evaluate: Callable[[], Mapping[str, Any]]) -> None:
        position = self.position
        if not self._weights_are_finite():
            raise FloatingPointError
        self.objective.eval()
        with torch.no_grad():
            scores = evaluate()
        epoch, loss = len(position.history) + 1, position.loss_sum / position.examples
        position.history.append({"epoch": epoch, "loss": loss, **scores})
        position.epoch_start, position.loss_sum, position.examples = position.step, 0.0, 0
        watched = scores.get("validation_loss", loss)
        if self.settings.patience and watched is not None and watched < position.best_loss:
            position.best_epoch, position.best_loss = epoch, watched
            position.best_weights = copy_weights(self.objective)

    def _out_of_patience(self) -> bool:
        return 0 < self.settings.patience <= len(self.position.history) - self.position.best_epoch

    def _weights_are_finite(self) -> bool:
        device = self.parameters[0].device
        return bool(torch.stack([x.isfinite().all().to(device) for x in self.parameters]).all())

    @contextmanager
    def _naming_overflow(self, batch: Minibatch) -> Iterator[None]:
        try:
            yield
        except (FloatingPointError, AlgebraError, torch.linalg.LinAlgError) as error:
            self._read_losses()  # An earlier step may have failed first.
            if not self._weights_are_finite():
                cause = "a gradient overflowed and left NaN in the weights"
                raise self._divergence(cause) from None
            with torch.no_grad():
                found = self.objective.diagnose(batch.data, self.position.step)
            # An algebra may notice an overflow itself, but it refuses other things as well.
            if found is None and not isinstance(error, FloatingPointError):
                raise
            raise self._divergence(*found or ["the loss is NaN or infinite"]) from None

    def _divergence(self, cause: str, mend: str = "") -> Diverged:
        step = self.position.step
        if step:
            mend += f" The rate of {self.settings.rate:g} may be too high: try a tenth of it."
        place = f"at step {min(step + 1, self.steps):,} of {self.steps:,}"
        return Diverged(f"training stopped on NaN {place}: {cause}", hint=mend.strip())

    def _save_if_due(self) -> None:
        if self.checkpoint is None or not self.checkpoint.due:
            return
        self._read_losses()
        self.checkpoint.state["loop"] = {
            "position": vars(self.position),
            "weights": self.objective.state_dict(),
            "moments": list(self.optimizer.state_dict()["state"].items()),
        }
        interrupted = self.checkpoint.interrupted
        self.checkpoint.write()
        if interrupted:
            raise KeyboardInterrupt

    def _restore(self, state: dict[str, Any]) -> None:
        self.position = _Position(**state["position"])
        self.objective.load_state_dict(state["weights"])
        moments = {"state": dict(state["moments"])}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | moments)


def _build_optimizer(
    parameters: list[nn.Parameter], settings: TrainSettings, units: Mapping[Tensor, float]
) -> torch.optim.Optimizer:
    """Weights with a unit move as they would if they were stored in that unit."""
    fusable = all(p.is_floating_point() and p.device.type in ("cpu", "cuda") for p in parameters)
    groups = [
        {
            "params": [each for each in parameters if units.get(each, 1.0) == unit],
            "unit": unit,
            "eps": 1e-8 / unit,
            "weight_decay": settings.weight_decay / unit,
        }
        for unit in dict.fromkeys(units.get(each, 1.0) for each in parameters)
    ]
    if settings.optimizer == "soap":
        return Soap(groups, settings.rate)
    return torch.optim.AdamW(groups, settings.rate, fused=fusable or None)
