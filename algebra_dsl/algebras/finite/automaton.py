"""`automaton(states=...)`: each letter moves a state, and the last transition gives the label."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.finite.base import (
    FiniteAlgebra,
    Grid,
    as_array,
    choose,
    require_small,
)
from algebra_dsl.algebras.finite.exactness import machine_verdict
from algebra_dsl.algebras.finite.machines import Machine, reachable
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.self_fitting import TrainingData
from algebra_dsl.algebras.shared.word_algebra import FREELY, require_words
from algebra_dsl.algebras.shared.word_reader import WordReader
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.laws.interpretation import Latents, Verdict
from algebra_dsl.limits import MAX_LABELS, MAX_STATES, limit_weights
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.models import Call
from algebra_dsl.theory.printing import format_word

_FEWEST_LABELS = 64
_SAMPLES = 8


class Automaton(FiniteAlgebra, WordReader):
    """Elements are matrices of the chances that a word leads from one state to another.

    It starts in state 0. An inverse letter has the transposed matrix.
    """

    legend = "From the state of its row, a letter leads to the state in its column. 0 is the start."
    size_argument = "labels"
    train_defaults = {"rate": 0.1}  # noqa: RUF012

    def __init__(self, theory: Theory, states: int, labels: int) -> None:
        super().__init__(theory)
        self.dim, self.feature_size, self.letter_cost = states, labels, states**3
        self.transitions = nn.Parameter(2 * torch.randn(len(theory.generators), states, states))
        # Row 0 is for padding, and gives the empty word its label.
        shared = torch.randn(states, labels)
        self.outputs = nn.Parameter(shared.repeat(len(theory.alphabet) + 1, 1, 1))

    def machine(self) -> Machine:
        """The likeliest transitions and labels, in the order of the theory's alphabet."""
        members = self.members(self.dim)
        scores = as_array(self._both_ways(self.distribution(self.transitions)))
        targets, kept = reachable(scores.argmax(-1).T, int(members[0]))
        labels = as_array(self.outputs).argmax(-1)
        return Machine(targets, labels[1:, kept].T, int(labels[0, 0]))

    def set_machine(self, machine: Machine) -> None:
        """States beyond its own stay where they are."""
        targets = np.tile(np.arange(self.dim), (len(self.transitions), 1))
        targets[:, : len(machine)] = machine.targets.T[: len(targets)]
        labels = np.full(self.outputs.shape[:2], machine.empty_label)
        labels[1:, : len(machine)] = machine.labels.T
        choose(self.transitions, targets)
        choose(self.outputs, labels)

    def learn(self, data: TrainingData, seed: int) -> None:
        from algebra_dsl.algebras.finite.automaton_fitting import learned_machine  # It needs scipy.

        self.release()
        self.set_machine(learned_machine(self, data, seed))

    def round(self, data: TrainingData, seed: int) -> bool:
        from algebra_dsl.algebras.finite.automaton_fitting import rounded_machine

        if (machine := rounded_machine(self, data, seed)) is not None:
            self.set_machine(machine)
            self.in_use = self.floats(np.arange(self.dim) < len(machine))
        return machine is not None

    def _both_ways(self, matrices: Tensor) -> Tensor:
        return torch.cat([matrices, matrices.mT]) if self.theory.kind == "group" else matrices

    def represent(self, prepared: Tensor) -> Tensor:
        matrices = self._both_ways(self.distribution(self.transitions))
        identity = torch.eye(self.dim, dtype=matrices.dtype, device=matrices.device)
        if self.is_rounded:
            return identity[self._images(prepared)]
        matrices = torch.cat([identity[None], matrices])
        product = identity.expand(len(prepared), -1, -1)
        for letters in self.rows_of(prepared).unbind(1):
            product = product @ matrices[letters]
        return product

    @property
    def row_size(self) -> None:
        return None

    def tables_of(self, chosen: Tensor | None) -> list[Tensor]:
        return [self.letter_table(self._both_ways(self.distribution(self.transitions)), chosen)]

    def _images(self, words: Tensor) -> Tensor:
        """`[batch, states]`: where each word leads from each state, once rounded."""
        states = torch.arange(self.dim, device=words.device)
        moves = self._both_ways(self.distribution(self.transitions)).argmax(-1)
        moves, images = torch.cat([states[None], moves]), states.expand(len(words), -1)
        for letters in self.rows_of(words).unbind(1):
            images = moves[letters[:, None], images]
        return images

    def operate(self, operation: str, *arguments: Tensor) -> Tensor:
        return arguments[0].mT if len(arguments) == 1 else super().operate(operation, *arguments)

    def embed(self, prepared: Tensor) -> Tensor:
        """The chance of each label."""
        words = nn.functional.pad(prepared, (1, 0))
        last = self._last_letters(words)[:, -1:]
        return self._labels(words, last)[:, 0]

    def embed_prefixes(self, prepared: Tensor) -> Tensor:
        words = nn.functional.pad(prepared, (1, 0))
        return self._labels(words, self._last_letters(words)[:, 1:])

    @staticmethod
    def _last_letters(words: Tensor) -> Tensor:
        """For each position, that of the last letter up to it."""
        return ((words != 0) * torch.arange(words.shape[1], device=words.device)).cummax(1).values

    def _labels(self, words: Tensor, positions: Tensor) -> Tensor:
        matrices = self._both_ways(self.distribution(self.transitions))
        start = nn.functional.pad(matrices.new_ones(1), (0, self.dim - 1))
        states = torch.stack(self.walk(start, matrices, words), 1)
        rows = torch.arange(len(words), device=words.device)[:, None]
        before, letters = states[rows, positions], self.rows_of(words)[rows, positions]
        outputs = self.distribution(self.outputs)
        if self.is_rounded:
            return outputs[letters, before.argmax(-1)]
        parts = ((before * (letters == at)[..., None]) @ each for at, each in enumerate(outputs))
        return sum(parts, before.new_zeros(()))

    def verdict(self, law: Law) -> Verdict:
        if all(lhs == rhs for lhs, rhs in self.theory.word_pairs(law)):
            return FREELY
        if not self.is_rounded or self.anchor.is_meta:
            return Verdict(None, "the transitions are learned, and nothing makes them satisfy it")
        machine = self.machine()
        if len(machine) != len(self.members(self.dim)):
            return Verdict(None, "the weights have changed since they were rounded")
        return machine_verdict(self.theory, law, machine)

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        """The squared distance between the two sides' distributions, averaged over the states."""
        total = self.anchor.new_zeros(())
        for law in (law for law in self.theory.equational_laws if law.name in weights):
            weight = weights[law.name]
            for lhs, rhs in self.sides(law, self.random_values(law, _SAMPLES, None, None)):
                total = total + weight * (lhs - rhs).square().sum(-1).mean()
        return total

    def describe(self) -> dict[str, Any]:
        return {"states": len(self.members(self.dim)), "rounded": self.is_rounded}

    def letter_names(self) -> list[str]:
        return [format_word((letter,), self.theory) for letter in self.theory.alphabet]

    def to_json(self, classes: Sequence[Any]) -> dict[str, Any]:
        machine, names = self.machine(), self._label_names(classes)
        return {
            "states": len(machine),
            "letters": self.letter_names(),
            "transitions": machine.targets.tolist(),
            "labels": names[machine.labels].tolist(),
            "empty_label": names[machine.empty_label],
        }

    def grids(self, classes: Sequence[Any]) -> list[Grid]:
        machine, names = self.machine(), self._label_names(classes)
        rows, cells = (
            np.arange(len(machine)).astype(str).astype(object),
            machine.targets.astype(str),
        )
        if (labels := machine.state_labels()) is not None:
            title, rows = "state: label", rows + [f": {each}" for each in names[labels]]
        else:
            title = "next / label"
            cells = np.char.add(np.char.add(cells, " / "), names[machine.labels].astype(str))
        return [Grid(title, rows.tolist(), self.letter_names(), cells.tolist(), machine.targets)]

    def _label_names(self, classes: Sequence[Any]) -> np.ndarray:
        return np.array([*classes, *range(len(classes), self.feature_size)], dtype=object)


def build(call: Call, context: Context) -> Automaton:
    theory, arguments = context.theory, Arguments(call, *parameters_of(call, context.theory))
    require_words(call, theory)
    require_small(theory, call.span)
    states = arguments.integer("states", most=MAX_STATES)
    labels = arguments.integer("labels", max(states, _FEWEST_LABELS), least=2, most=MAX_LABELS)
    limit_weights((len(theory.alphabet) + 1) * states * (states + labels), call.span)
    return Automaton(theory, states, labels)
