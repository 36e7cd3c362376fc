"""Learn finite tables from some of their entries: `examples={"product": (a, b, ab)}`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from algebra_dsl.algebras.shared.self_fitting import SelfFitting
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.errors import AlgebraError
from algebra_dsl.training.feeds import IndexedFeed, split_indices
from algebra_dsl.training.operations.examples import columns_by_name, signatures_of
from algebra_dsl.training.problem import Problem, Scores, TaskLoss, mean_scores

Entries = dict[str, Tensor]
"""By operation, rows of its arguments and its result."""

_SCORED_AT_ONCE = 512
_LEAST_PROBABILITY = 1e-9


def takes_entries(model: Model) -> bool:
    return isinstance(model.algebra, SelfFitting) and model.algebra.takes_entries


class EntryProblem(Problem):
    """Every entry may be needed, so none is held out unless the settings ask for that."""

    model: Model
    classifies = True

    def __init__(
        self, model: Model, examples: Any, validation: Any, settings: TrainSettings, seed: int
    ) -> None:
        self.model, self.entries = model, _read(model, examples, "examples")
        self.held_out = (
            {} if validation is None else _read(model, validation, "validation examples")
        )
        if validation is None and "validation" in settings.written:
            for name, rows in self.entries.items():
                kept, left = split_indices(len(rows), settings.validation, seed)
                self.entries[name] = rows[kept]
                self.held_out |= {name: rows[left]} if len(left) else {}
        self.validates = bool(self.held_out)
        most = max(map(len, self.entries.values()))
        self.training = IndexedFeed(Tensor.clone, most, settings.batch)

    def loss(self, data: Tensor, step: int) -> TaskLoss:
        parts = [self._measures(x, rows[data % len(rows)]) for x, rows in self.entries.items()]
        return TaskLoss(torch.cat([each["loss"] for each in parts]).mean())

    @torch.no_grad()
    def score(self, held_out: bool, final: bool = True) -> Scores:
        entries = self.held_out if held_out else self.entries
        parts = ((x, some) for x, rows in entries.items() for some in rows.split(_SCORED_AT_ONCE))
        scores = mean_scores(self._measures(*part) for part in parts)
        return scores | {"examples": sum(map(len, entries.values()))}

    def _measures(self, name: str, rows: Tensor) -> dict[str, Tensor]:
        algebra = self.model.algebra
        *arguments, results = (
            functional.one_hot(rows, algebra.feature_size).to(algebra.anchor).unbind(1)
        )
        given = algebra.operate(name, *arguments)
        return {
            "loss": -((given * results).sum(1).float() + _LEAST_PROBABILITY).log(),
            "accuracy": given.argmax(1) == results.argmax(1),
        }


def _read(model: Model, given: Any, role: str) -> Entries:
    theory, size, entries = model.theory, model.algebra.feature_size, {}
    for name, columns in columns_by_name(given, theory, signatures_of(theory), role).items():
        subject = f"the {role} of `{name}`"
        try:
            parts = [torch.as_tensor(column, device="cpu").reshape(-1) for column in columns]
        except (TypeError, ValueError, RuntimeError):
            raise AlgebraError(f"{subject} must be whole numbers from 0 to {size - 1}") from None
        if len(counts := [len(part) for part in parts]) != counts.count(max(1, *counts)):
            raise AlgebraError(
                f"{subject} need columns of one length, and these have {counts} rows"
            )
        rows = torch.stack([part.double() for part in parts], 1)
        for row, column in ((rows < 0) | (rows >= size) | (rows % 1 != 0)).nonzero()[:1].tolist():
            raise AlgebraError(
                f"row {row} of {subject} holds {float(rows[row, column]):g}, which is no element",
                hint=f"With `size={size}`, the elements are the numbers from 0 to {size - 1}.",
            )
        entries[name] = rows.long()
    return entries
