"""`rotations(...)`: each generator turns the same `dim / 2` planes, so all of them commute."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.algebras.arguments import REQUIRED, Arguments
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.shared.literals import as_array, read_array
from algebra_dsl.algebras.shared.pinning import PinnableWeights, WeightPin
from algebra_dsl.algebras.shared.word_algebra import Blocks, WordAlgebra, require_words
from algebra_dsl.algebras.signatures import even_size, parameters_of
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels.exportable import widened
from algebra_dsl.kernels.letters import gathered, used_generators
from algebra_dsl.kernels.turns import turned
from algebra_dsl.laws.interpretation import Verdict
from algebra_dsl.limits import limit_weights
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.modes import like
from algebra_dsl.theory import Law, Theory
from algebra_dsl.theory.models import Call, Constant, Name
from algebra_dsl.theory.words import exponent_sums

Frequency = tuple[int, ...]

_DEFAULT_PERIOD = 20
"""The longest starting wavelength, in cells: about the size of an object in a small image."""
_MOST_AXES = 16
"""More generators are taken for a vocabulary, in which each needs angles of its own."""


class Rotations(PinnableWeights, WordAlgebra):
    """Generator g turns plane k by -2 pi `frequencies[g, k] / periods[g]`, as the DFT does."""

    def __init__(
        self, theory: Theory, frequencies: Tensor, periods: Sequence[int], learned: bool
    ) -> None:
        """Without `periods`, the frequencies are the angles themselves."""
        super().__init__(theory, [2] * frequencies.shape[1])
        self.learned = learned
        self.is_given = not periods
        self.periods = ConstantTable(np.array(periods, np.int64)[:, None], saved=False)
        self.frequencies = (
            nn.Parameter(frequencies.to(self.anchor.dtype))
            if learned
            else ConstantTable(frequencies.double())
        )
        self.weight_pin = WeightPin()
        self.pin_through(self.weight_pin)

    def angles(self, chosen: Tensor | None = None) -> Tensor:
        """`[generators, planes]`, in float64 so that their multiples keep their precision.

        For a model on MPS, which has no float64, they are on the CPU.
        """
        if isinstance(self.frequencies, ConstantTable):
            frequencies = self.frequencies.like(widened(self.anchor))
        else:
            (frequencies,) = self.weight_pin(self.frequencies)
        chosen = None if chosen is None else chosen.to(frequencies.device)
        return self._angles_at(widened(gathered(frequencies, chosen)), chosen)

    @torch.no_grad()
    def set_angles(self, angles: Tensor) -> None:
        """Of learned frequencies, from float64 on the CPU."""
        assert isinstance(self.frequencies, nn.Parameter)
        self.frequencies.copy_(like(angles / self._angles_at(angles**0), self.frequencies))

    def tables(self) -> Blocks:
        return self.tables_of(None)

    def tables_of(self, chosen: Tensor | None) -> Blocks:
        return [like(self._table(self.angles(chosen)), self.anchor)]

    def move(self, elements: Tensor, vectors: Tensor) -> Tensor:
        angles = self._angles_of(elements)
        return turned(vectors, angles if elements.is_floating_point() else angles.sum(-2))

    def follow(self, steps: Tensor, start: Tensor) -> Tensor:
        """A row vector turns the other way."""
        return turned(start[:, None], -self._angles_of(steps).cumsum(1))

    def keeps_lengths(self) -> bool:
        return True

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
        fixed = "given" if self.is_given else "DFT"
        return {"dim": self.dim, "frequencies": "learned" if self.learned else fixed}

    def _angles_of(self, elements: Tensor) -> Tensor:
        """`[..., planes]`, of each letter or of each row of floats."""
        if elements.is_floating_point():
            return widened(elements) @ self.angles()
        chosen, words = used_generators(elements, len(self.theory.generators))
        angles = _of_letters(self.angles(chosen))
        return angles[words.to(angles.device)]

    def _angles_at(self, frequencies: Tensor, chosen: Tensor | None = None) -> Tensor:
        if self.is_given:
            return frequencies
        chosen = None if chosen is None else chosen.to(frequencies.device)
        return -2 * math.pi * frequencies / gathered(self.periods.like(frequencies), chosen)

    def _table(self, angles: Tensor) -> Tensor:
        angles = _of_letters(angles)
        cos, sin = angles.cos(), angles.sin()
        return torch.stack([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2))

    def _holds_when_commuting(self, law: Law) -> bool:
        return all(exponent_sums(u) == exponent_sums(v) for u, v in self.theory.word_pairs(law))


def build(call: Call, context: Context) -> Rotations:
    theory = context.theory
    require_words(call, theory)
    axes = len(theory.generators)
    arguments = Arguments(call, *parameters_of(call, theory))
    dim = even_size(arguments, "dim")
    limit_weights(axes * dim // 2, call.span)
    if (angles := _given_angles(arguments, context, dim // 2)) is not None:
        return Rotations(theory, angles, (), arguments.flag("learned", False))
    if "learned" in arguments:
        message = "`learned` is for angles that `frequencies=[...]` or `base` gives"
        raise AlgebraError(message, arguments.span("learned"), "Leave it out.")
    learned = arguments.choice("frequencies", ("learned", "dft"), "learned") == "learned"
    periods = arguments.integers("period", (_DEFAULT_PERIOD,) if learned else REQUIRED)
    periods = periods * axes if len(periods) == 1 else periods
    if len(periods) != axes:
        message = f"expected one period, or one for each of the {axes} generators"
        raise AlgebraError(message, arguments.span("period"))
    if learned and axes > _MOST_AXES:
        return Rotations(theory, 2 * torch.rand(axes, dim // 2) - 1, periods, learned)
    # The lowest frequencies lie on no more axes than there are planes.
    by_period = sorted(range(axes), key=periods.__getitem__)
    slowest = sorted(by_period[-max(dim // 2, _MOST_AXES) :])
    lengths = [periods[axis] for axis in slowest]
    if learned:
        # The zero frequency has no gradient and fills only one of its plane's two dimensions.
        chosen = list(islice(filter(_is_positive, _by_size(lengths, None)), dim // 2))
    else:
        chosen = dft_frequencies(lengths, dim // 2)
    if len(chosen) < dim // 2:
        raise AlgebraError(
            f"the DFT has only {len(chosen)} frequencies at this period",
            arguments.span("dim"),
            f"Write dim={2 * len(chosen)} or less.",
        )
    frequencies = torch.zeros(axes, dim // 2, dtype=torch.int64)
    frequencies[slowest] = torch.tensor(chosen).T
    return Rotations(theory, frequencies, periods, learned)


def _given_angles(arguments: Arguments, context: Context, planes: int) -> Tensor | None:
    """`[generators, planes]`, from `base` or from the numbers of `frequencies`."""
    value, axes = arguments.given.get("frequencies"), len(context.theory.generators)
    word = value.text if isinstance(value, Name) else isinstance(value, Constant) and value.value
    is_named = isinstance(word, str) and word not in context.bindings
    # A saved model has its numbers, and needs no binding.
    key = f"frequencies@{arguments.call.span.start}"
    is_listed = value is not None and (not is_named or context.remembers(key))
    if not is_listed and "base" not in arguments:
        return None
    source = "base" if "base" in arguments else "frequencies"
    for other in {"frequencies", "period"} & arguments.given.keys() - {source}:
        message = f"`{source}` gives every angle, so `{other}` has nothing to add"
        raise AlgebraError(message, arguments.span(other), "Leave one of them out.")
    if source == "base":
        if planes % axes:
            message = f"{axes} generators cannot share {planes} planes equally"
            hint = f"Make `dim` a multiple of {2 * axes}."
            raise AlgebraError(message, arguments.span("dim"), hint)
        powers = torch.arange(planes // axes, dtype=torch.float64) / (planes // axes)
        return torch.block_diag(*[arguments.number("base", least=1) ** -powers] * axes)

    def read() -> Any:
        rows = as_array(read_array(arguments.expression(source), context.bindings))
        if rows is None or rows.dtype.kind not in "iuf" or not np.isfinite(rows).all():
            message = "`frequencies` is `learned`, `dft`, or a list of finite real numbers"
            raise AlgebraError(message, arguments.span(source))
        if rows.ndim < 2 and rows.size * axes == planes:
            rows = np.kron(np.eye(axes), rows.reshape(1, -1))
        if rows.shape != (axes, planes):
            shared = f", or {planes // axes} that each generator takes on planes of its own"
            lists = f"{axes} lists of {planes} angles{shared * (planes % axes == 0)}"
            raise AlgebraError(
                f"expected {lists if axes > 1 else f'{planes} angles'}, not {list(rows.shape)}",
                arguments.span(source),
                f"dim={2 * planes} has {planes} planes, and a generator has an angle in each.",
            )
        return rows.tolist()

    return torch.tensor(context.remember(key, read), dtype=torch.float64)


def _of_letters(angles: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(angles[:1]), angles, -angles.flip(0)])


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
