"""Deterministic machines as integer arrays. Letters count from 0, and state 0 is the start."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Machine:
    """A word gets the label of its last transition."""

    targets: np.ndarray
    """`[states, letters]`: where each transition leads."""
    labels: np.ndarray
    """`[states, letters]`."""
    empty_label: int
    """That of the word without letters."""

    @classmethod
    def of_states(cls, targets: np.ndarray, labels: np.ndarray) -> Machine:
        """A Moore machine, which has a label for each state."""
        return cls(targets, labels[targets], int(labels[0]))

    def __len__(self) -> int:
        return len(self.targets)

    def padded(self, size: int) -> Machine:
        """With further states, which nothing leads to and which stay where they are."""
        added = np.arange(len(self), size)[:, None].repeat(self.targets.shape[1], 1)
        labels = np.vstack([self.labels, np.full_like(added, self.empty_label)])
        return Machine(np.vstack([self.targets, added]), labels, self.empty_label)

    def state_labels(self) -> np.ndarray | None:
        """The label of each state, if all the words that end in it have the same."""
        labels = np.full(len(self), self.empty_label)
        labels[self.targets] = self.labels
        agree = labels[0] == self.empty_label and (labels[self.targets] == self.labels).all()
        return labels if agree else None

    def minimal(self, by_state: bool) -> Machine:
        """The fewest states that give every word its label; `by_state`, one label for each."""
        own = self.state_labels() if by_state else None
        blocks = _numbered(self.labels if own is None else own[:, None])
        while True:
            finer = _numbered(np.column_stack([blocks, blocks[self.targets]]))
            if finer.max() == blocks.max():
                break
            blocks = finer
        _, members = np.unique(blocks, return_index=True)
        targets, kept = reachable(blocks[self.targets[members]], int(blocks[0]))
        return Machine(targets, self.labels[members[kept]], self.empty_label)


def reachable(targets: np.ndarray, start: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The part that `start` reaches, numbered breadth first; and the old number of each state."""
    kept = np.array(list(shortest_words(targets, start)))
    numbers = np.zeros(len(targets), np.int64)
    numbers[kept] = np.arange(len(kept))
    return numbers[targets[kept]], kept


def shortest_words(targets: np.ndarray, start: int = 0) -> dict[int, tuple[int, ...]]:
    """For each state that `start` reaches, the first word that leads there."""
    rows, order = targets.tolist(), [start]
    words: dict[int, tuple[int, ...]] = {start: ()}
    for state in order:
        for letter, target in enumerate(rows[state]):
            if target not in words:
                words[target] = (*words[state], letter)
                order.append(target)
    return words


def _numbered(rows: np.ndarray) -> np.ndarray:
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
