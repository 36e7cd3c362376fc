"""The `task` and `train` lines of a model."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

from algebra_dsl.algebras import Arguments
from algebra_dsl.algebras.defaults import keeping_defaults
from algebra_dsl.errors import AlgebraError, Source, Span, suggest
from algebra_dsl.theory.models import Call, Constant, Keyword

LOSSES = {"regression": ("smooth_l1", "mse", "l1"), "classification": ("cross_entropy",)}
TASKS = LOSSES | {"potential": LOSSES["regression"]}
"""A potential is a regression on a total and its gradient, which only a model block can ask for."""
OPTIMIZERS = ("adamw", "soap")

_MOST = 10**9


@dataclass(frozen=True)
class Task:
    kind: str
    loss: str


@dataclass(frozen=True)
class TrainSettings:
    epochs: int = 50
    batch: int = 128
    """Examples in each step, over all processes together."""
    rate: float = 0.01
    """The peak of the one-cycle learning rate."""
    validation: float = 0.1
    """The share of the examples that is held out."""
    weight_decay: float = 0.0
    clip: float = 0.0
    """The largest norm of the gradient; 0 leaves it alone."""
    patience: int = 0
    """Stop after this many epochs without a lower validation loss; 0 never stops early."""
    separation: float = 0.0
    """The weight of the penalty on collapse."""
    restarts: int = 0
    goal: float | None = None
    """The validation accuracy (for regression, the loss) at which restarts end."""
    polish: bool | None = None
    """With None the command line polishes, and so does `fit` unless it is given a length."""
    steps: int = 0
    """How many steps to take, whatever the size of the data. It replaces `epochs`."""
    optimizer: str = "adamw"
    written: tuple[str, ...] = field(default=(), compare=False)
    """The settings that were given. Training may choose the others to suit the problem."""

    def override(self, **keywords: Any) -> TrainSettings:
        """These settings with `keywords`, held to the rules of a `train` line. None keeps one."""
        given = [_keyword(name, value) for name, value in keywords.items() if value is not None]
        try:
            with keeping_defaults({}):
                return read_train_settings(Call("train", (), tuple(given), _span_of("train")), self)
        except AlgebraError as error:
            raise AlgebraError(error.message, hint=error.hint) from None


SETTINGS = tuple(each.name for each in fields(TrainSettings) if each.compare)
"""Those that a `train` line may name."""


def read_task(call: Call | None) -> Task | None:
    if call is None:
        return None
    if call.name not in TASKS:
        raise AlgebraError(f"there is no task `{call.name}`", call.span, suggest(call.name, TASKS))
    losses = TASKS[call.name]
    return Task(call.name, Arguments(call, "loss").choice("loss", losses, losses[0]))


def read_train_settings(call: Call, defaults: TrainSettings) -> TrainSettings:
    arguments = Arguments(call, *SETTINGS)
    settings = TrainSettings(
        written=tuple(name for name in SETTINGS if name in arguments or name in defaults.written),
        epochs=arguments.integer("epochs", defaults.epochs, most=_MOST),
        batch=arguments.integer("batch", defaults.batch, most=_MOST),
        rate=arguments.number("rate", defaults.rate),
        validation=arguments.number("validation", defaults.validation),
        weight_decay=arguments.number("weight_decay", defaults.weight_decay),
        clip=arguments.number("clip", defaults.clip),
        patience=arguments.integer("patience", defaults.patience, least=0, most=_MOST),
        separation=arguments.number("separation", defaults.separation),
        restarts=arguments.integer("restarts", defaults.restarts, least=0),
        goal=arguments.number("goal", defaults.goal),
        optimizer=arguments.choice("optimizer", OPTIMIZERS, defaults.optimizer),
        polish=arguments.flag("polish", defaults.polish),
        steps=0
        if "epochs" in arguments
        else arguments.integer("steps", defaults.steps, most=_MOST),
    )
    if "steps" in arguments and "epochs" in arguments:
        message = "`steps` and `epochs` both say how long to train"
        raise AlgebraError(message, arguments.span("steps"), "Keep one.")
    if settings.rate == 0:
        raise AlgebraError("`rate` must be above 0", arguments.span("rate"), "Try `rate=0.01`.")
    if settings.validation >= 1:
        raise AlgebraError(
            "`validation` is the share of the examples to hold out, so it must be below 1",
            arguments.span("validation"),
            "For 10%, write `validation=0.1`.",
        )
    return settings


def _keyword(name: str, value: Any) -> Keyword:
    if getattr(value, "ndim", None) == 0:  # a NumPy or torch scalar
        value = value.item()
    return Keyword(name, Constant(value, _span_of(name)), _span_of(name))


def _span_of(text: str) -> Span:
    return Span(Source("<keyword>", text), 0, len(text))
