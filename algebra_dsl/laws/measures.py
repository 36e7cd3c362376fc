"""`MeasureClaim`: an error that an algebra measures by itself is zero."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from algebra_dsl.laws.claim import Batch, Claim, Description, Progress, Scales, Sides
from algebra_dsl.laws.interpretation import Property
from algebra_dsl.nn.precision import uncertainty

if TYPE_CHECKING:
    from algebra_dsl.laws.choices import Chooser

_UNMEASURED_UNITS = 144
"""What rounding is taken to be in a measure that no rerun changes, such as one in NumPy."""


class Seeds(list[int]):
    """A case is the seed of the measure's draws."""

    def take(self, rows: Sequence[int]) -> Seeds:
        return Seeds(self[row] for row in rows)


class MeasureClaim(Claim[Seeds]):
    def __init__(self, added: Property, dtype: torch.dtype, seed: int) -> None:
        self.subject, self.laws = added.measure, (added.name,)
        self._dtype, self._seed = dtype, seed

    def sides(self, cases: Seeds) -> Sides:
        errors = [float(self.subject(torch.Generator().manual_seed(seed))) for seed in cases]
        # A rerun must not move the error itself.
        with torch._C.DisableTorchFunction():
            measured = torch.tensor(errors, dtype=self._dtype, device="cpu")
            return [(measured, torch.zeros_like(measured))]

    def draw(self, rng: torch.Generator | None) -> Seeds:
        return Seeds([int(torch.randint(2**62, (), generator=rng, device="cpu"))])

    def batches(self, random: Random, count: int | None, progress: Progress) -> Iterator[Batch]:
        yield Batch(Seeds([self._seed]))

    def choose(self, chooser: Chooser, given: Seeds | None) -> Seeds:
        return given or Seeds([self._seed])

    def scales(self, cases: Seeds) -> Scales:
        return Scales([1.0])

    def describe(self, case: Seeds, part: int) -> Description:
        return Description("the law", ("the measured error", "zero"), in_theory=False)

    def rounding_bound(self, case: Seeds, part: int, counts: Callable[[Tensor], Tensor]) -> float:
        return _UNMEASURED_UNITS * uncertainty(self._dtype)
