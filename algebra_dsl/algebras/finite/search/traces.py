"""Labelled words in the flat form that the searches read, and what a machine makes of them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from algebra_dsl.algebras.finite.machines import Machine
from algebra_dsl.symbolic.native import Loop

START = NO_LABEL = -1


@dataclass(frozen=True)
class Traces:
    """Words one after another, each behind a `START`. A position stands for the prefix up to it."""

    letters: np.ndarray
    labels: np.ndarray
    """Of each prefix, or `NO_LABEL`."""
    letter_count: int
    label_count: int
    by_state: bool
    """Whether only whole words have labels, which then belong to states and not to transitions."""

    @classmethod
    def of(cls, words: np.ndarray, labels: np.ndarray, letters: int, classes: int) -> Traces:
        """From rows in which negative letters pad, and a label for each row or for each letter."""
        rows = np.pad(words, ((0, 0), (1, 0)), constant_values=START)
        kept = rows >= 0
        kept[:, 0] = True
        if labels.ndim == 1:
            flat = np.full(kept.sum(), NO_LABEL)
            flat[kept.sum(1).cumsum() - 1] = labels
        else:
            flat = np.pad(labels, ((0, 0), (1, 0)), constant_values=NO_LABEL)[kept]
        flat = flat.clip(min=NO_LABEL).astype(np.int64)
        return cls(rows[kept].astype(np.int64), flat, letters, classes, labels.ndim == 1)

    def __len__(self) -> int:
        return len(self.letters)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(self.letters == START)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self)) - 1

    @cached_property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.labels != NO_LABEL)

    @cached_property
    def depths(self) -> np.ndarray:
        """The length of the prefix at each position."""
        return np.arange(len(self)) - np.repeat(self.starts, self.lengths + 1)

    def cut(self, length: int) -> Traces:
        """Each word up to that many letters."""
        kept = self.depths <= length
        return replace(self, letters=self.letters[kept], labels=self.labels[kept])

    def first(self, positions: int) -> Traces:
        """Whole words, up to about that many positions."""
        later = self.starts[self.starts >= max(positions, 1)]
        if not len(later):
            return self
        return replace(self, letters=self.letters[: later[0]], labels=self.labels[: later[0]])

    def transitions(self, targets: np.ndarray) -> np.ndarray:
        """The flat index in `targets` of the step at each position; `targets.size` at a start."""
        taken = np.empty(len(self), np.int64)
        _FOLLOW(targets.astype(np.int64).ravel(), self.letter_count, self.letters, taken)
        return taken

    def tally(self, targets: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """How often each label was seen: at each state, or at each transition and at the start."""
        places, count = taken[self.labelled], targets.size + 1
        if self.by_state:
            places, count = np.append(targets, 0)[places], len(targets)
        cells = places * self.label_count + self.labels[self.labelled]
        return np.bincount(cells, minlength=count * self.label_count).reshape(count, -1)

    def machine(self, targets: np.ndarray, labels: np.ndarray) -> Machine:
        """With a label for each row of `tally`."""
        if self.by_state:
            return Machine.of_states(targets, labels)
        return Machine(targets, labels[:-1].reshape(targets.shape), int(labels[-1]))

    def errors(self, machine: Machine) -> int:
        given = np.append(machine.labels, machine.empty_label)[self.transitions(machine.targets)]
        return int((given != self.labels)[self.labelled].sum())

    def label_cost(self, errors: int) -> float:
        """The nats that it takes to say which labels are wrong, and what they are instead."""
        count, others = len(self.labelled), max(1, self.label_count - 1)
        rate = min((errors + 0.5) / (count + 1), others / (others + 1))
        return -errors * math.log(rate / others) - (count - errors) * math.log(1 - rate)

    def error_cost(self, rate: float) -> float:
        """How much less likely a given wrong label is than the right one, in nats."""
        rate = min(max(rate, 1e-9), 0.45)
        return math.log((1 - rate) * max(1, self.label_count - 1) / rate)


def _follow(targets: Any, width: int, letters: Any, taken: Any) -> None:
    state = 0
    for position in range(len(letters)):
        if letters[position] == START:
            state, taken[position] = 0, len(targets)
        else:
            taken[position] = state * width + letters[position]
            state = targets[state * width + letters[position]]


_FOLLOW = Loop(_follow, ())
