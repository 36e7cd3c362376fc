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

    def relative(self, runs: Iterable[Tensor]) -> Tensor:
        """The traces over the same powers of the spectral radius, and that radius's logarithm.

        Unlike the features, these hardly move when rounding shifts a trace of 0 between huge
        eigenvalues, which no precision could prevent.
        """
        found = []
        for run in runs:
            count = self._powers_of(run.shape[-1])
            logs = power_traces(run, count).unflatten(-1, (-1, count))
            powers = torch.arange(1, count + 1, device=run.device)
            radius = (logs.abs() / powers).amax((-2, -1), keepdim=True)
            traces = (logs - powers * radius).exp() - (-logs - powers * radius).exp()
            found += [traces.flatten(1), radius.flatten(1)]
        return torch.cat(found, 1)

    def _powers_of(self, size: int) -> int:
        return self.powers or (1 if size == 1 else max(size, self.fewest))


def build_invariant(call: Call, blocks: Sequence[int], is_complex: bool = False) -> PowerTraces:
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
