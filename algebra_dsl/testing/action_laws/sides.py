"""The two sides of f(g.x) = g.f(x), for any examples of a batch."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from typing import Any

import torch
from scipy.special import stdtrit
from torch import Tensor

from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.actions.groups import Motion
from algebra_dsl.actions.reading import read_pair
from algebra_dsl.actions.verification import is_still
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn import precision
from algebra_dsl.nn.trees import (
    call_or_explain,
    map_tensors,
    paired,
    parts_of,
    read_batch,
    tensors_of,
)

BATCH = 256
_SMALLEST_MASK = 1e4
_FALSE_ALARM = 1e-7
"""The chance that sampling noise in one entry passes for an error."""


class Sides:
    """Runs a claim's function. Making it runs the function too, to see what it returns."""

    def __init__(self, claim: Equivariance) -> None:
        self.function, self.draws = claim.function, claim.draws
        self.moves, self.follows = read_pair(claim.action, claim.outputs)
        self.inputs = map_tensors(Tensor.detach, read_batch(claim.inputs))
        self.count = len(next(iter(tensors_of(self.inputs).values())))
        self.blur = 0.0
        """The relative accuracy of the actions, where it is worse than their dtype shows."""
        self.unseen = 0.0
        """For a random function, the largest relative difference that noise would hide."""
        self.is_separable = False
        """Whether the function treats each example of a batch on its own."""
        self._differentiates = False
        try:
            self.sample, self.result = self._first_run()
        except AlgebraError as error:
            if "grad" not in str(error.__cause__):
                raise
            self._differentiates = True  # As when forces are the gradient of an energy.
            self.sample, self.result = self._first_run()
        self.parts = self._batched_parts()
        self.floors = [float(precision.magnitude(part).median()) for part in self.parts.values()]
        random = Random(0)
        wobble = [random.uniform(1, 2) for _ in range(61)]
        self._wobble = torch.tensor(wobble, dtype=torch.float32, device="cpu")
        self._steady = self._wobble.double()

    def select(self, rows: Sequence[int]) -> Any:
        """A batch that begins with these examples, or the whole batch if it cannot be split."""
        return self._rows(rows) if self.is_separable else self.inputs

    def call(self, batch: Any, motion: Motion | None = None) -> Any:
        batch = map_tensors(torch.clone, batch)
        if not self._differentiates:
            return call_or_explain(self.function, batch, moved_by=motion)
        with torch.enable_grad():
            batch = map_tensors(lambda x: x.requires_grad_(x.is_floating_point()), batch)
            return map_tensors(
                Tensor.detach, call_or_explain(self.function, batch, moved_by=motion)
            )

    def is_still_under(self, motion: Motion) -> bool:
        """Whether `motion` moves neither the inputs nor the outputs."""
        return is_still(self.moves, motion, self.sample) and is_still(
            self.follows, motion, self.result
        )

    def of_rows(self, motion: Motion, rows: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
        """For each part of the outputs, f(g.x) and g.f(x) with one row for each of `rows`."""
        places = list(range(len(rows)) if self.is_separable else rows)
        return [(a[places], b[places]) for a, b in self.of_batch(motion, self.select(rows))]

    def of_batch(self, motion: Motion, batch: Any) -> list[tuple[Tensor, Tensor]]:
        moved = self._blurred(self.moves(motion, batch))
        draws = []
        for _ in range(self.draws):
            # Copied, since a function may write every result into one buffer.
            followed = self.follows(motion, map_tensors(torch.clone, self.call(batch)))
            draws.append(paired(self.call(moved, motion), self._blurred(followed)))
        if draws[0].keys() != self.parts.keys():
            raise AlgebraError("the function's outputs have other parts for other inputs")
        if self.draws == 1:
            return [_unmasked(*pair) for pair in draws[0].values()]
        return [self._means([draw[path] for draw in draws]) for path in self.parts]

    def _first_run(self) -> tuple[Any, Any]:
        self.is_separable = self._runs_on_examples_alone()
        sample = self.select(range(min(self.count, BATCH)))
        return sample, self.call(sample)

    def _rows(self, rows: Sequence[int]) -> Any:
        """A lone example is doubled, as `squeeze()` would trip on it."""
        places = list(rows) * (2 if len(rows) == 1 else 1)
        return map_tensors(
            lambda each: each[places] if each.shape[:1] == (self.count,) else each, self.inputs
        )

    def _runs_on_examples_alone(self) -> bool:
        few = min(self.count, 5)
        try:
            more, fewer = (parts_of(self.call(self._rows(range(n)))) for n in (few, 1))
        except AlgebraError:
            return False
        return all(
            part.shape[:1] == (2,)
            and part.numel()
            and part.shape[1:] == more[path].shape[1:]
            and (self.draws > 1 or _alike(part[:1], more[path][:1]))
            for path, part in fewer.items()
        )

    def _batched_parts(self) -> dict[str, Tensor]:
        parts, count = parts_of(self.result), len(next(iter(tensors_of(self.sample).values())))
        for path, part in parts.items():
            if part.shape[:1] != (count,) or part.numel() == 0:
                raise AlgebraError(
                    f"for a batch of {count}, the function returned the shape {list(part.shape)}"
                    + (f" at {path}" if path else ""),
                    hint="Return tensors or arrays [batch, ...], with the batch first.",
                )
        return parts

    def _blurred(self, data: Any) -> Any:
        """As it is, except in a rerun that moves stored numbers: that moves it by `blur`."""

        def blurred(values: Tensor) -> Tensor:
            if values.dtype != torch.float64 or not values.numel():
                return values
            change = (self._wobble.double() - self._steady) / precision.uncertainty(torch.float32)
            pattern = change[torch.arange(values.numel(), device="cpu") % len(change)]
            size = values.abs().nan_to_num(0, 0, 0).amax(-1, keepdim=True)
            return values + 8 * self.blur * size * pattern.view(values.shape).to(values.device)

        return map_tensors(blurred, data) if self.blur else data

    def _means(self, draws: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """The means, brought together by as much as sampling noise may have parted them."""
        lhs, rhs = (torch.stack(side).cpu().double() for side in zip(*draws, strict=True))
        spread = ((lhs.var(0) + rhs.var(0)) / self.draws).sqrt()
        noise = float(stdtrit(2 * self.draws - 2, 1 - _FALSE_ALARM)) * spread
        lhs, rhs = lhs.mean(0), rhs.mean(0)
        self.unseen = max(self.unseen, float((noise.median() / rhs.abs().max()).nan_to_num(0)))
        return lhs - (lhs - rhs).clamp(-noise, noise), rhs


def _alike(first: Tensor, second: Tensor) -> bool:
    return bool(precision.relative_error(first, second).nan_to_num(0, 0) < 0.05)


def _unmasked(lhs: Tensor, rhs: Tensor) -> tuple[Tensor, Tensor]:
    """Without masked logits that agree, whose size would dwarf every error."""
    lhs, rhs = lhs.detach().cpu(), rhs.detach().cpu()
    if not (lhs.is_floating_point() and rhs.is_floating_point()) or lhs.ndim < 2:
        return lhs, rhs
    masks = (lhs == rhs) & (lhs <= -_SMALLEST_MASK)
    rest = lhs.masked_fill(masks, 0).abs().flatten(1).amax(1).view(-1, *[1] * (lhs.ndim - 1))
    masks &= (rest > 0) & (lhs <= -100 * rest)
    return lhs.masked_fill(masks, 0), rhs.masked_fill(masks, 0)
