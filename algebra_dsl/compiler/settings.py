"""The `task` and `train` lines of a model."""

from __future__ import annotations

from dataclasses import dataclass, fields

from algebra_dsl.algebras import Arguments
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.theory.models import Call

_LOSSES = {"regression": ("smooth_l1", "mse", "l1"), "classification": ("cross_entropy",)}


@dataclass(frozen=True)
class Task:
    kind: str
    loss: str


@dataclass(frozen=True)
class TrainSettings:
    epochs: int = 50
    batch: int = 128
    rate: float = 0.01


def read_task(call: Call | None) -> Task | None:
    if call is None:
        return None
    if call.name not in _LOSSES:
        raise AlgebraError(
            f"there is no task `{call.name}`", call.span, suggest(call.name, _LOSSES)
        )
    losses = _LOSSES[call.name]
    return Task(call.name, Arguments(call, "loss").choice("loss", losses, losses[0]))


def read_train_settings(call: Call | None) -> TrainSettings:
    defaults = TrainSettings()
    if call is None:
        return defaults
    arguments = Arguments(call, *(field.name for field in fields(TrainSettings)))
    return TrainSettings(
        epochs=arguments.integer("epochs", defaults.epochs, most=10**9),
        batch=arguments.integer("batch", defaults.batch, most=10**9),
        rate=arguments.number("rate", defaults.rate),
    )
