"""How much a compiled model has learned, between a constant and the noise of its examples."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from algebra_dsl.compiler import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.modes import cpu_by_default, in_eval_mode
from algebra_dsl.training.polish.long_words import share_of_false_returns
from algebra_dsl.training.supervised import Supervised
from algebra_dsl.training.tasks import IGNORED, measures

MOST_EXAMPLES = 5_000
_FEWEST_HELD_OUT = 20
_FEWEST_REPEATS = 30
_CLOSE = 0.0025
_LEAST_GAIN = 0.02
_DEVIATIONS = 2.5
"""A difference of fewer standard errors is put down to chance."""


@dataclass(frozen=True)
class Skill:
    """Errors are mean squares or shares of wrong labels, over the error of the best constant."""

    error: float
    """On the validation examples, if there are enough."""
    pooled: float
    """On those and the training examples together."""
    learned: bool
    """Whether it beats that constant by more than chance."""
    excess: float | None
    """The error on the training examples that their noise cannot explain, where that is known."""
    is_close: bool
    """Whether no other model could be much better."""
    false_returns: float = 0.0
    """The share of long words that it takes for other elements, with no example to say so."""


class Yardstick:
    """Measures models on the examples of one problem."""

    def __init__(self, problem: Supervised) -> None:
        self.problem, self.training = problem, problem.examples(MOST_EXAMPLES)
        held_out = problem.examples(MOST_EXAMPLES, held_out=problem.validates)
        self.judged = held_out if held_out[1].numel() >= _FEWEST_HELD_OUT else self.training
        self.is_thorough = False
        """Whether to look at the training examples too, and at their noise."""

    def measure(self, model: nn.Module) -> Skill:
        error, constant, count = judged = self._errors(model, *self.judged)
        on_training, spread, seen = (
            self._errors(model, *self.training) if self.is_thorough else judged
        )
        if not (constant > 0 and spread > 0):
            return Skill(0.0, 0.0, True, None, True)
        chance = _DEVIATIONS**2 / count
        if self.problem.classifies:
            chance = (chance * (1 - constant) / constant) ** 0.5
        learned = error / constant < 1 - min(_LEAST_GAIN + chance, 0.5)
        pooled = (error * count + on_training * seen) / (constant * count + spread * seen)
        excess, least = None, pooled
        if self.is_thorough and self._noise is not None:
            likely, excess = ((on_training - noise) / spread for noise in self._noise)
            # Below the noise, the training error says nothing: it was learned by heart.
            least = min(pooled, max(likely, (error - self._noise[1]) / constant - chance))
        returns = self._false_returns(model) if self.is_thorough and learned else 0.0
        is_close = learned and least < _CLOSE and returns < _LEAST_GAIN
        return Skill(error / constant, pooled, learned, excess, is_close, returns)

    def _false_returns(self, model: nn.Module) -> float:
        if self.elements is None or not isinstance(model, Model):
            return 0.0
        with cpu_by_default(), in_eval_mode([model]), suppress(AlgebraError):  # They overflow.
            return share_of_false_returns(model, self.training[0], self.elements)
        return 0.0

    @cached_property
    def elements(self) -> Tensor | None:
        """For each training word, a number that it shares with the words known to equal it."""
        # Only the models of words should wait for the symbolic engine.
        from algebra_dsl.symbolic.knowledge import engine_for

        model, words = self.problem.model, self.training[0].cpu()
        assert isinstance(model, Model)
        if not model.algebra.reads_words or self.problem.schema.per_position:
            return None
        keys = engine_for(model.theory).element_keys(words.numpy()) or map(tuple, words.tolist())
        numbers: dict[Hashable, int] = {}
        return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys], device="cpu")

    @cached_property
    def _noise(self) -> tuple[float, ...] | None:
        """The least error possible, by the targets of equal words: an estimate, and a bound."""
        if self.elements is None:
            return None
        order = self.elements.argsort(stable=True)
        repeats = self.elements[order].diff() == 0
        first, second = (self.training[1].cpu()[k[repeats]] for k in (order[:-1], order[1:]))
        if len(first) < _FEWEST_REPEATS:
            return None
        gaps = _gaps(self.problem, first, second)
        # Neighbouring pairs share an example, which widens the error of their mean.
        margin = 1.3 * _DEVIATIONS * float(gaps.std()) / len(gaps) ** 0.5
        means = float(gaps.mean()), float(gaps.mean()) + margin
        if not self.problem.classifies:
            return tuple(mean / 2 for mean in means)
        # Two labels differ that often if each is wrong this often, and then at random.
        most = 1 - 1 / max(2, len(self.training[1].unique()))
        return tuple(most * (1 - max(0, 1 - mean / most) ** 0.5) for mean in means)

    def _errors(
        self, model: nn.Module, inputs: Tensor, targets: Tensor
    ) -> tuple[float, float, int]:
        errors = errors_of(self.problem, model, inputs, targets)
        constant = constant_errors(self.problem, self.training[1], targets)
        return float(errors.mean()), float(constant.mean()), len(errors)


@torch.no_grad()
def errors_of(problem: Supervised, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
    """For each example its mean squared error, or for each label 1 if it is wrong."""
    encoding, found = problem.with_model(model).encoding, []
    with in_eval_mode([model]):
        for x, y in zip(*(t.split(encoding.rows_at_once) for t in (inputs, targets)), strict=True):
            outputs = encoding.outputs(x, problem.schema.per_position)
            if problem.loss_function:
                found.append(problem.loss_of(outputs, y).expand(len(y)).cpu())
            elif problem.classifies:
                found.append(~measures(problem.schema, outputs, y)["accuracy"].cpu())
            else:
                found.append(_gaps(problem, outputs.reshape(y.shape).cpu(), y.cpu()))
    return torch.cat(found).double().nan_to_num(torch.inf, torch.inf)


def constant_errors(problem: Supervised, known: Tensor, targets: Tensor) -> Tensor:
    """The errors on `targets` of the mean of `known`, or of its commonest label."""
    known, targets = known.cpu(), targets.cpu()
    if problem.classifies:
        return _gaps(problem, known[known != IGNORED].mode().values, targets[targets != IGNORED])
    return _gaps(problem, known.double().mean(0), targets)


def _gaps(problem: Supervised, given: Tensor, wanted: Tensor) -> Tensor:
    if problem.classifies:
        return (given != wanted).double()
    return (given.double() - wanted.double()).square().reshape(len(wanted), -1).mean(1)
