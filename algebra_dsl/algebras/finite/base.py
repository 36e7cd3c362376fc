"""What tables and automata share: weights that score whole numbers, and their rounding."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.algebras.finite.search.traces import Traces
from algebra_dsl.algebras.shared.self_fitting import Labelled, SelfFitting
from algebra_dsl.algebras.shared.word_algebra import chosen_letters
from algebra_dsl.errors import AlgebraError, Span, listing
from algebra_dsl.limits import MAX_FINITE_GENERATORS
from algebra_dsl.theory import Theory
from algebra_dsl.theory.terms import measure

CERTAIN = 20.0
"""The score of a value that a search has chosen."""

_MOST_LEAVES = 20_000
_MOST_LETTERS_AT_ONCE = 32
_LEAST_PROBABILITY = 1e-9


@dataclass(frozen=True)
class Grid:
    """A table of names, to print or to draw."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[str]]
    values: np.ndarray
    """A number for each cell, the same for cells that name the same element or state."""

    def __str__(self) -> str:
        rows = [[name, *cells] for name, cells in zip(self.rows, self.cells, strict=True)]
        lines = [[self.title, *self.columns], *rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


class FiniteAlgebra(SelfFitting):
    """Before rounding, a weight's softmax is a distribution. Afterwards only its largest counts."""

    legend: str
    size_argument: str
    """The argument that sets how many outputs there are."""
    in_use: Tensor | None
    """Once rounded: 1 for each element or state that is left."""
    seen: Tensor
    """1 for each generator that the examples or the relations say anything of."""

    def __init__(self, theory: Theory) -> None:
        super().__init__(theory)
        self.register_buffer("in_use", None)
        self.register_buffer("seen", torch.ones(len(theory.generators)))
        self.register_load_state_dict_pre_hook(_take_saved_rounding)

    @abstractmethod
    def grids(self, classes: Sequence[Any]) -> list[Grid]:
        """What it has learned, with the likeliest value of each entry."""

    @abstractmethod
    def to_json(self, classes: Sequence[Any]) -> dict[str, Any]: ...

    def caption(self) -> str:
        """How to read the grids."""
        unrounded = " It is not rounded: each entry is only the likeliest value."
        return self.legend + unrounded * (not self.is_rounded)

    @property
    def is_rounded(self) -> bool:
        return self.in_use is not None

    def release(self) -> None:
        self.in_use = None

    def members(self, count: int) -> np.ndarray:
        """Those of the `count` elements or states that are in use."""
        return (
            np.arange(count) if self.in_use is None else np.flatnonzero(as_array(self.in_use) > 0.5)
        )

    def distribution(self, weights: Tensor) -> Tensor:
        if self.is_rounded:
            return torch.zeros_like(weights).scatter(-1, weights.argmax(-1, keepdim=True), 1.0)
        # Products of still smaller numbers would be subnormal, and a hundred times slower.
        return (weights - weights.detach().amax(-1, keepdim=True)).clamp(min=-CERTAIN).softmax(-1)

    def features(self, embedded: Any) -> Tensor:
        """Probabilities for a readout, and otherwise their logarithms."""
        if self.is_rounded:  # The gradient is zero, but a training loop still expects one.
            embedded = embedded + sum(0 * each.flatten()[0] for each in self.parameters())
        if self.has_readout:
            return embedded
        return (embedded + max(_LEAST_PROBABILITY, torch.finfo(embedded.dtype).tiny)).log()

    def assign_outputs(self, labels: Sequence[Any], known: Sequence[Any]) -> list[Any]:
        classes = list(dict.fromkeys([*known, *labels]))
        if len(classes) > self.feature_size:
            raise AlgebraError(
                f"there are {len(classes):,} labels, and room for {self.feature_size:,}: "
                f"{listing(f'`{label}`' for label in classes)}",
                hint=f"Write `{self.size_argument}={len(classes)}` or more in the algebra.",
            )
        return classes

    def adapt(self, inputs: Tensor, targets: Tensor) -> None:
        self.seen.zero_()
        self.cover(inputs)

    def cover(self, inputs: Tensor) -> None:
        if self.reads_words:
            related = {abs(x) for each in self.theory.relations for x in each.lhs + each.rhs}
            letters = {*inputs.abs().unique().tolist(), *related} - {0}
            self.seen[[letter - 1 for letter in letters]] = 1

    def unfamiliar(self, prepared: Tensor) -> tuple[int, str] | None:
        if not self.reads_words:
            return None
        is_new = nn.functional.pad(self.seen < 0.5, (1, 0))[prepared.abs()]
        for row, position in is_new.nonzero()[:1].tolist():
            name = self.theory.generators[abs(int(prepared[row, position])) - 1]
            return row, f"has the letter `{name}`, which training never saw"
        return None

    def traces(self, examples: Labelled, classes: int) -> Traces:
        words, count = examples[0], len(self.theory.generators)
        places = np.where(words < 0, count - 1 - words, words - 1)
        return Traces.of(places, examples[1], len(self.theory.alphabet), classes)

    def walk(self, start: Tensor, matrices: Tensor, words: Tensor) -> list[Tensor]:
        """The distribution over the states `[batch, states]` before each letter, and at the end.

        `matrices` has one for each letter of the theory's alphabet.
        """
        identity = torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
        matrices, states = torch.cat([identity[None], matrices]), [start.expand(len(words), -1)]
        targets = matrices.argmax(-1) if self.is_rounded else None
        choices = torch.eye(len(matrices), dtype=matrices.dtype, device=matrices.device)
        state = states[0].argmax(-1)
        for letters in self.rows_of(words).unbind(1):
            if targets is not None:
                state = targets[letters, state]
                states.append(identity[state])
            elif len(matrices) > _MOST_LETTERS_AT_ONCE:
                states.append((states[-1][:, None] @ matrices[letters])[:, 0])
            else:  # One large product is faster than many small ones, though most of it is zeros.
                spread = choices[letters][:, :, None] * states[-1][:, None]
                states.append(spread.flatten(1) @ matrices.flatten(0, 1))
        return states

    def letter_table(self, matrices: Tensor, chosen: Tensor | None) -> Tensor:
        """From a matrix for each letter of the alphabet, as a table of one block."""
        generators, inverses = matrices.tensor_split([len(self.theory.generators)])
        identity = torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
        table = torch.cat([identity[None], generators, inverses.flip(0)])[:, None]
        return chosen_letters(table, chosen, self.theory.kind == "group")

    def rows_of(self, words: Tensor) -> Tensor:
        """0 for padding, and then the letters in the order of the theory's alphabet."""
        return torch.where(words < 0, len(self.theory.generators) - words, words)


def as_array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()


@torch.no_grad()
def choose(weights: Tensor, values: np.ndarray) -> None:
    """Make the weights all but certain of `values`."""
    chosen = torch.as_tensor(np.array(values), device=weights.device)[..., None]
    weights.zero_().scatter_(-1, chosen, CERTAIN)


def require_small(theory: Theory, span: Span) -> None:
    if (count := len(theory.generators)) > MAX_FINITE_GENERATORS:
        message = (
            f"{theory.name} has {count:,} generators, and the limit is {MAX_FINITE_GENERATORS:,}"
        )
        raise AlgebraError(message, span, "Use fewer, or `matrices`.")
    leaves = sum(measure(*law.terms())[0] for law in theory.laws)
    if leaves > _MOST_LEAVES:
        raise AlgebraError(
            f"the laws of {theory.name} have {leaves:,} letters, and the limit is {_MOST_LEAVES:,}",
            span,
            "Use fewer or shorter laws, or `matrices`.",
        )


def _take_saved_rounding(algebra: FiniteAlgebra, weights: Any, prefix: str, *_: Any) -> None:
    if f"{prefix}seen" in weights:  # Otherwise only some of the weights are being loaded.
        saved = weights.get(f"{prefix}in_use")
        algebra.in_use = None if saved is None else saved.to(algebra.anchor.device, copy=True)
