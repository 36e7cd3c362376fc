"""`rotations(...)`: each generator turns the same `dim / 2` planes, so all of them commute."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import REQUIRED, Arguments
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.pinning import PinnableWeights, WeightPin
from algebra_dsl.algebras.shared.word_algebra import Blocks, WordAlgebra, require_words
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels.exportable import widened
from algebra_dsl.laws.interpretation import Verdict
from algebra_dsl.limits import MAX_MATRIX_SIZE
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.models import Call
from algebra_dsl.theory.words import exponent_sums

Frequency = tuple[int, ...]

_DEFAULT_PERIOD = 20
"""The longest starting wavelength, in cells: about the size of an object in a small image."""
_MOST_AXES = 16


class Rotations(PinnableWeights, WordAlgebra):
    """Generator g turns plane k by -2 pi `frequencies[g, k] / periods[g]`, as the DFT does."""

    def __init__(
        self, theory: Theory, frequencies: Tensor, periods: Sequence[int], learned: bool
    ) -> None:
        super().__init__(theory, [2] * frequencies.shape[1])
        self.learned = learned
        self.periods = ConstantTable(torch.tensor(periods)[:, None], saved=False)
        self.frequencies = (
            nn.Parameter(frequencies.to(self.anchor.dtype))
            if learned
            else ConstantTable(frequencies.double())
        )
        self.weight_pin = WeightPin()
        self.pin_through(self.weight_pin)

    def angles(self) -> Tensor:
        """`[generators, planes]`, in float64 so that their multiples keep their precision.

        For a model on MPS, which has no float64, they are on the CPU.
        """
        if isinstance(self.frequencies, ConstantTable):
            return self._angles_at(self.frequencies.like(widened(self.anchor)))
        return self._angles_at(widened(*self.weight_pin(self.frequencies)))

    def tables(self) -> Blocks:
        return [self._table(self.angles()).to(self.anchor.dtype).to(self.anchor.device)]

    def fixed_tables(self) -> Blocks | None:
        if isinstance(self.frequencies, ConstantTable):
            return [self._table(self.angles()).cpu()]
        (frequencies,) = self.weight_pin(self.frequencies, exact=True)
        return [self._table(self._angles_at(frequencies))] if self.pinned else None

    def verdict(self, law: Law) -> Verdict:
        if not self.theory.holds_freely(law) and self._holds_when_commuting(law):
            return Verdict(True, "rotations of the same planes commute")
        return super().verdict(law)

    def describe(self) -> dict[str, Any]:
        return {"dim": self.dim, "frequencies": "learned" if self.learned else "DFT"}

    def _angles_at(self, frequencies: Tensor) -> Tensor:
        return -2 * math.pi * frequencies / self.periods.like(frequencies)

    def _table(self, angles: Tensor) -> Tensor:
        angles = torch.cat([torch.zeros_like(angles[:1]), angles, -angles.flip(0)])
        cos, sin = angles.cos(), angles.sin()
        return torch.stack([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2))

    def _holds_when_commuting(self, law: Law) -> bool:
        return all(exponent_sums(u) == exponent_sums(v) for u, v in self.theory.word_pairs(law))


def build(call: Call, context: Context) -> Rotations:
    theory = context.theory
    require_words(call, theory)
    axes = len(theory.generators)
    if axes > _MOST_AXES:
        message = f"`rotations` takes at most {_MOST_AXES} generators, and {theory.name} has {axes}"
        raise AlgebraError(message, call.span, "Use `matrices(..., orthogonal=true)`.")
    arguments = Arguments(call, "dim", "frequencies", "period")
    dim = arguments.integer("dim", least=2, most=MAX_MATRIX_SIZE)
    if dim % 2:
        hint = f"Each plane takes two dimensions: write dim={dim + 1}."
        raise AlgebraError("`dim` must be even", arguments.span("dim"), hint)
    learned = arguments.choice("frequencies", ("learned", "dft"), "learned") == "learned"
    periods = arguments.integers("period", (_DEFAULT_PERIOD,) if learned else REQUIRED)
    periods = periods * axes if len(periods) == 1 else periods
    if len(periods) != axes:
        message = f"expected one period, or one for each of the {axes} generators"
        raise AlgebraError(message, arguments.span("period"))
    if learned:
        # The zero frequency has no gradient and fills only one of its plane's two dimensions.
        chosen = list(islice(filter(_is_positive, _by_size(periods, None)), dim // 2))
    else:
        chosen = dft_frequencies(periods, dim // 2)
    if len(chosen) < dim // 2:
        raise AlgebraError(
            f"the DFT has only {len(chosen)} frequencies at this period",
            arguments.span("dim"),
            f"Write dim={2 * len(chosen)} or less.",
        )
    return Rotations(theory, torch.tensor(chosen).T.contiguous(), periods, learned)


def dft_frequencies(periods: Sequence[int], count: int) -> list[Frequency]:
    """The lowest `count`. Real cells make f and -f conjugates, so such repeats come last."""
    first: dict[Frequency, Frequency] = {}
    repeats = []
    for frequency in _by_size(periods, [range(-((p - 1) // 2), p // 2 + 1) for p in periods]):
        if tuple(-f % p for f, p in zip(frequency, periods, strict=True)) in first:
            repeats.append(frequency)
        else:
            first[tuple(f % p for f, p in zip(frequency, periods, strict=True))] = frequency
        if len(first) == count:
            break
    return list(islice(chain(first.values(), repeats), count))


def _by_size(periods: Sequence[int], ranges: Sequence[range] | None) -> Iterator[Frequency]:
    """Whole-number frequencies within `ranges`, slowest first, and f before -f."""
    origin = (0,) * len(periods)
    seen = {origin}
    pending = [(0.0, False, origin)]
    while pending:
        *_, frequency = heapq.heappop(pending)
        yield frequency
        for axis, step in ((axis, step) for axis in range(len(periods)) for step in (1, -1)):
            nearby = (*frequency[:axis], frequency[axis] + step, *frequency[axis + 1 :])
            if nearby not in seen and (ranges is None or nearby[axis] in ranges[axis]):
                seen.add(nearby)
                size = math.fsum((f / p) ** 2 for f, p in zip(nearby, periods, strict=True))
                heapq.heappush(pending, (size, not _is_positive(nearby), nearby))


def _is_positive(frequency: Frequency) -> bool:
    return frequency > (0,) * len(frequency)
