"""The training loop: AdamW with a one-cycle rate, on any objective.

Every random draw is a function of the seed and the step. So a resumed run, and a run in several
processes, take the same steps as one unbroken process.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.training import distributed
from algebra_dsl.training.checkpoint import Checkpoint
from algebra_dsl.training.packing import copy_weights

History = list[dict[str, Any]]

_SHOWN = ("loss", "validation_loss")
_SECONDS_BETWEEN_LINES = 30
_WARM_UP_SHARE = 0.3
_FIRST_RATE, _LAST_RATE = 1 / 25, 1 / 250_000
_MOMENTUM, _MOMENTUM_AT_PEAK = 0.95, 0.85


class Diverged(AlgebraError):
    """Training met NaN or an infinity."""


class Objective(nn.Module):
    """What the loop minimises. It holds the model as a submodule, and the data as it likes."""

    def forward(self, indices: Tensor, step: int) -> Tensor:
        """The mean loss of these examples, plus every penalty.

        All of it must be computed here: DistributedDataParallel sees nothing else.
        """
        raise NotImplementedError

    def epoch(self, examples: int, size: int) -> Iterable[Tensor]:
        """The indices for each step of one epoch. Torch's generator has been seeded for it."""
        return torch.randperm(examples, device="cpu").split(size)

    def steps_per_epoch(self, examples: int, size: int) -> int:
        return math.ceil(examples / size)

    def diagnose(self, indices: Tensor) -> tuple[str, str] | None:
        """Why the loss of these examples is not finite though the weights are, and a mend."""
        return None


def run_epochs(
    objective: Objective,
    examples: int,
    settings: TrainSettings,
    *,
    seed: int = 0,
    evaluate: Callable[[], Mapping[str, Any]] | None = None,
    progress: bool = True,
    checkpoint: Checkpoint | None = None,
) -> History:
    """Minimise `objective` on shuffled batches of `range(examples)`; leave it in eval mode.

    Each entry of the history has `epoch`, `loss`, and what `evaluate` gave after that epoch.
    `settings.patience` watches `validation_loss` among those, and restores the best weights.
    """
    loop = _Loop(objective, examples, settings, seed, checkpoint)
    with (
        torch.enable_grad(),
        _own_random_state(loop.parameters[0].device) as reseed,
        checkpoint.deferring_interrupts() if checkpoint else nullcontext(),
        _progress_bar(loop.steps, loop.position.step, progress) as bar,
    ):
        loop.run(reseed, evaluate or dict, bar)
    return loop.position.history


def derive_seed(seed: int, *purpose: int) -> int:
    """An independent 32-bit seed for each purpose."""
    return int(np.random.SeedSequence(seed, spawn_key=purpose).generate_state(1)[0])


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
    loss_sum: float = 0.0
    history: History = field(default_factory=list)
    best_epoch: int = 0
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] | None = None


class _Loop:
    def __init__(
        self,
        objective: Objective,
        examples: int,
        settings: TrainSettings,
        seed: int,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.parameters = [weights for weights in objective.parameters() if weights.requires_grad]
        if not self.parameters:
            raise AlgebraError(
                "this model has no weights to learn",
                hint="Add a readout, such as `readout linear(out=1)`.",
            )
        self.objective, self.examples, self.settings = objective, examples, settings
        self.seed, self.checkpoint = seed, checkpoint
        self.steps_per_epoch = objective.steps_per_epoch(examples, settings.batch)
        self.steps = settings.epochs * self.steps_per_epoch
        self.optimizer = _build_optimizer(self.parameters, settings)
        self.position = _Position()
        if checkpoint is not None and "loop" in checkpoint.state:
            self._restore(checkpoint.state["loop"])
        self.synchronized = distributed.synchronized(objective)

    def run(
        self, reseed: Callable[[int], Any], evaluate: Callable[[], Mapping[str, Any]], bar: tqdm
    ) -> None:
        position = self.position
        while position.step < self.steps and not self._out_of_patience():
            epoch, done = divmod(position.step, self.steps_per_epoch)
            epoch_seed = derive_seed(self.seed, epoch)
            reseed(epoch_seed)
            self.objective.train()
            batches = self.objective.epoch(self.examples, self.settings.batch)
            for batch in islice(batches, done, self.steps_per_epoch):
                self._save_if_due()
                reseed(epoch_seed + position.step + 1)
                with self._naming_overflow(batch):
                    position.loss_sum += self._take_step(batch) * len(batch)
                position.step += 1
                bar.update()
            if position.step != (epoch + 1) * self.steps_per_epoch:
                message = f"epoch {epoch + 1} had fewer than {self.steps_per_epoch:,} batches"
                raise AlgebraError(message, hint="The data must be as many in every epoch.")
            with self._naming_overflow(batch):
                self._end_epoch(evaluate)
            last = position.history[-1]
            bar.set_postfix({name: last[name] for name in _SHOWN if name in last}, refresh=False)
        self._save_if_due()
        self.objective.eval()
        self.optimizer.zero_grad()
        if position.best_weights is not None:
            self.objective.load_state_dict(position.best_weights)

    def _take_step(self, batch: Tensor) -> float:
        step = self.position.step
        if self.synchronized is self.objective:
            loss = self.objective(batch, step)
            value = loss.item()
        else:
            share, factor = distributed.own_share(batch)
            loss = self.synchronized(share, step) * factor
            value = distributed.average(loss)
        if not math.isfinite(value):
            raise FloatingPointError
        for weights in self.parameters:
            weights.grad = None
        loss.backward()
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.parameters, self.settings.clip, foreach=True)
        share_of_peak, momentum = one_cycle(step, self.steps)
        group = self.optimizer.param_groups[0]
        group.update(lr=self.settings.rate * share_of_peak, betas=(momentum, group["betas"][1]))
        self.optimizer.step()
        return value

    def _end_epoch(self, evaluate: Callable[[], Mapping[str, Any]]) -> None:
        position = self.position
        if not self._weights_are_finite():
            raise FloatingPointError
        self.objective.eval()
        with torch.no_grad():
            scores = distributed.from_first_rank(evaluate)
        epoch = len(position.history) + 1
        position.history.append(
            {"epoch": epoch, "loss": position.loss_sum / self.examples, **scores}
        )
        position.loss_sum = 0.0
        watched = scores.get("validation_loss", position.history[-1]["loss"])
        if self.settings.patience and watched is not None and watched < position.best_loss:
            position.best_epoch, position.best_loss = epoch, watched
            position.best_weights = copy_weights(self.objective)

    def _out_of_patience(self) -> bool:
        return 0 < self.settings.patience <= len(self.position.history) - self.position.best_epoch

    def _weights_are_finite(self) -> bool:
        return all(weights.isfinite().all() for weights in self.parameters)

    @contextmanager
    def _naming_overflow(self, batch: Tensor) -> Iterator[None]:
        try:
            yield
        except (FloatingPointError, AlgebraError, torch.linalg.LinAlgError) as error:
            if not self._weights_are_finite():
                raise self._divergence(
                    "a gradient overflowed and left NaN in the weights"
                ) from None
            with torch.no_grad():
                found = self.objective.diagnose(batch)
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


def _build_optimizer(parameters: list[nn.Parameter], settings: TrainSettings) -> torch.optim.AdamW:
    fusable = all(p.is_floating_point() and p.device.type in ("cpu", "cuda") for p in parameters)
    return torch.optim.AdamW(
        parameters, settings.rate, weight_decay=settings.weight_decay, fused=fusable or None
    )


@contextmanager
def _own_random_state(device: torch.device) -> Iterator[Callable[[int], Any]]:
    """Gives the function that seeds torch, and puts the caller's random state back afterwards."""
    if device.type == "cpu":
        with torch.random.fork_rng(devices=[]):
            yield torch.default_generator.manual_seed
    else:
        devices = range(torch.get_device_module(device).device_count())
        with torch.random.fork_rng(devices, device_type=device.type):
            yield torch.manual_seed


class _ProgressLines(tqdm):
    """For a pipe or a log: a plain line at the start, now and then, and at the end."""

    monitor_interval = 0  # Its thread would redraw every ten seconds.
    disable: bool

    def display(self, *_: Any, **__: Any) -> None:
        shown = "{desc}: step {n}/{total} [{elapsed}<{remaining}{postfix}]"
        print(self.format_meter(**self.format_dict | {"bar_format": shown}), file=self.fp)

    def close(self) -> None:
        if not self.disable:
            self.display()
            self.disable = True
            self._decr_instances(self)


def _progress_bar(steps: int, done: int, shown: bool) -> tqdm:
    return (tqdm if sys.stderr.isatty() else _ProgressLines)(
        total=steps,
        initial=done,
        desc="training",
        unit="step",
        file=sys.stderr,
        disable=not shown or distributed.rank() != 0,
        mininterval=0.2 if sys.stderr.isatty() else _SECONDS_BETWEEN_LINES,
    )
