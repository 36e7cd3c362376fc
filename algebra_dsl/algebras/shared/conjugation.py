"""The `invariant` clause for models of words: features that conjugation cannot change."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.base import Features
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.limits import MAX_MATRIX_SIZE
from algebra_dsl.nn.traces import power_traces
from algebra_dsl.theory.models import Call

FEWEST_POWERS = 8
"""As many powers as a block has rows fix its eigenvalues, but a readout learns faster from more."""


class PowerTraces(Features):
    """For each block, the traces of its first powers."""

    def __init__(self, blocks: Sequence[int], powers: int | None, fewest: int, parts: int) -> None:
        super().__init__()
        self.powers, self.fewest = powers, fewest
        self.size = parts * sum(map(self._powers_of, blocks))

    def forward(self, runs: Iterable[Tensor]) -> Tensor:
        traces = [power_traces(run, self._powers_of(run.shape[-1])).flatten(-2) for run in runs]
        return torch.cat(traces, dim=-1)

    def _powers_of(self, size: int) -> int:
        return self.powers or (1 if size == 1 else max(size, self.fewest))


def build_invariant(call: Call, blocks: Sequence[int], is_complex: bool = False) -> Features:
    if call.name == "markov":
        raise AlgebraError(
            "`invariant markov` needs an R-matrix, whose trace can gain and lose strands",
            call.span,
            "Use `local(R=...)`, or `blocks` of nothing else.",
        )
    if call.name != "conjugation":
        raise AlgebraError(
            f"there is no invariance `{call.name}` to build in",
            call.span,
            suggest(call.name, ["conjugation", "markov"]),
        )
    arguments = Arguments(call, "powers")
    powers = arguments.integer("powers", None, most=MAX_MATRIX_SIZE)
    fewest = arguments.default("fewest_powers", FEWEST_POWERS)
    return PowerTraces(blocks, powers, fewest, 2 if is_complex else 1)
