"""`invariant markov`: the trace of a `local` algebra that depends only on a braid's closure."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.algebras.base import Features
from algebra_dsl.algebras.shared.cancellation import SWALLOWED, may_cancel, nudged, swallowed_error
from algebra_dsl.algebras.shared.entries import Entries, GivenEntries
from algebra_dsl.algebras.shared.formulas import Formulas
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import local, pad_words
from algebra_dsl.kernels.dispatch import has_native_loops, is_eager
from algebra_dsl.kernels.traces import Pattern, trace_polynomials, trace_values
from algebra_dsl.nn.complex_numbers import as_pairs
from algebra_dsl.nn.modes import like, untraced
from algebra_dsl.nn.traces import polar_features
from algebra_dsl.representations.formulas.enhancement import Enhancement, NoEnhancement, enhance
from algebra_dsl.representations.formulas.fields import (
    ComplexFloats,
    RationalFunctions,
    TooLarge,
    on_factors,
)
from algebra_dsl.representations.formulas.precise_traces import TooMuchWork, precise_trace
from algebra_dsl.symbolic.presentation import cyclic_reduce
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import on_strands, strand_count

_BRAID_RELATION = (((1, 2, 1), (2, 1, 2)),)
_LARGEST_COEFFICIENT_SUM = 2.0**20
"""Past this, a polynomial's terms may cancel more digits than the product of the gates loses."""
_LONGEST_EXPANDED_WORD = 128
_MOST_KEPT_BYTES = 128 << 20
_BYTES_OF_AN_ITEM = 200
_EXPONENTS = 5
_ACCURATE = 1e-10
"""A trace with a larger relative error is computed again with more digits."""


class MarkovFeatures(Features):
    """Three numbers for each channel's trace: its logarithmic size and its direction."""

    def __init__(self, channels: int, needs_exact_laws: bool) -> None:
        super().__init__()
        self.size, self.needs_exact_laws = 3 * channels, needs_exact_laws

    def forward(self, braids: Any) -> Tensor:
        traces = braids.algebra.wide_traces(braids.words.flatten(0, -2))
        features = like(polar_features(traces), braids.algebra.anchor)
        return features.unflatten(0, braids.words.shape[:-1])


class MarkovTrace:
    """The enhanced gates of an R-matrix. It holds no weights, so copies of a model share it."""

    def __init__(self, entries: Entries) -> None:
        enhancement, is_symbolic = _enhanced(entries)
        self.reason = (
            "the readout sees only the trace of R with its enhancement, which is verified "
            + ("symbolically" if is_symbolic else "in float64")
        )
        assert isinstance(entries, GivenEntries)
        self.channels = entries.channels
        self.gates = Formulas(enhancement.gates, entries.names)
        self.pattern = Pattern.of(enhancement.gates != 0)
        self.formulas = enhancement.gates if is_symbolic else None
        """Only gates that are known exactly can be multiplied with more digits."""
        self.names, self.polynomials = entries.names, None
        if whole := enhancement.integer_gates:
            self.polynomials = _Polynomials(whole.coefficients)
            self.bases = Formulas(np.array([whole.variable, *whole.scales]), entries.names)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __call__(self, entries: Any, words: Tensor, strands: int) -> Tensor:
        """Complex128, `[batch, channels]`."""
        scalars = entries.wide_scalars().to(torch.complex128)
        if not (is_eager(words) and is_eager(scalars) and words.numel() and has_native_loops()):
            return self._multiplied(scalars, words.to(scalars.device), strands)
        # The native loops use the zeros of R, which outweighs a trip from any other device.
        device, scalars, words = scalars.device, scalars.cpu(), words.cpu()
        if self.polynomials is None:
            return self._multiplied(scalars, words, strands).to(device)
        coefficients, exponents, missing = untraced(self.polynomials.of)(words.numpy())
        logs = self.bases(scalars).log()
        if not cmath.isfinite(logs.detach().sum().item()):
            return self._multiplied(scalars, words, strands).to(device)
        powers = torch.arange(coefficients.shape[1], device="cpu")[:, None] * logs[0]
        traces = _times(coefficients, powers.exp()) * _times(exponents, logs).exp()
        if len(missing):
            traces = traces.index_copy(
                0, missing, self._multiplied(scalars, words[missing], strands)
            )
        return traces.to(device)

    def _multiplied(self, scalars: Tensor, words: Tensor, strands: int) -> Tensor:
        """The product of the gates, whose rounding grows with the word and is therefore measured.

        A long conjugate of a small knot is a small difference of huge numbers.
        """
        gates = self.gates(scalars).movedim(-1, 1)
        if not (is_eager(words) and is_eager(gates)):
            traces, errors = self._with_errors(gates, words, strands)
            return torch.where(errors > SWALLOWED, torch.nan, traces)
        growth = max(1.0, gates.detach().abs().sum(-1).max().item())
        if not (words.numel() and may_cancel(growth, words.shape[1])):
            return trace_values(gates, self.pattern, words, strands)
        shortest = [_shortest(each) for each in words.tolist()]
        traces, errors = self._with_errors(gates, pad_words(shortest).to(words.device), strands)
        for word, channel in (errors > _ACCURATE).nonzero().tolist():
            precise = self._precise(scalars[:, channel], shortest[word], growth)
            if precise is not None:
                traces = traces.clone()
                traces[word, channel] = precise
            elif errors[word, channel] > SWALLOWED:
                mend = "R with a named scalar gets more digits." if self.formulas is None else ""
                raise swallowed_error("Markov trace", len(shortest[word]), mend)
        return traces

    def _with_errors(self, gates: Tensor, words: Tensor, strands: int) -> tuple[Tensor, Tensor]:
        """The traces, and how far they move, relatively, when the gates' last digits change."""
        traces = trace_values(gates, self.pattern, words, strands)
        again = trace_values(nudged(gates), self.pattern, words, strands)
        return traces, (traces.detach() - again).abs() / traces.detach().abs().clamp(min=1)

    def _precise(self, scalars: Tensor, word: Letters, growth: float) -> Tensor | None:
        if self.formulas is None:
            return None
        steps = [(local.OPENING, 0), *((local.CLOSING, at) for at in range(strand_count(word) - 1))]
        steps += [(local.NEGATIVE if x < 0 else local.POSITIVE, abs(x) - 1) for x in word]
        point = dict(zip(self.names, scalars.tolist(), strict=True))
        try:
            found = precise_trace(self.formulas, point, steps, growth)
        except TooMuchWork:
            return None
        return _WithSlopes.apply(scalars, scalars.new_tensor(found))


class _WithSlopes(torch.autograd.Function):
    """A holomorphic function of `scalars`, given its value followed by its derivatives."""

    @staticmethod
    def forward(ctx: Any, scalars: Tensor, found: Tensor) -> Tensor:
        ctx.slopes = found[1:]
        return found[0].clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.slopes.conj(), None


class PinnedTrace:
    """The trace of a wholly learned R, which has one only while it is pinned at a solution."""

    reason = "the readout sees only the trace of R, which is refused until R is exact and enhanced"

    def __init__(self, entries: Entries) -> None:
        self.channels = entries.channels
        self._known: dict[bytes, list[tuple[GivenEntries, MarkovTrace]]] = {}

    def __call__(self, entries: Entries, words: Tensor, strands: int) -> Tensor:
        """Complex128, `[batch, channels]`."""
        if not entries.pinned:
            raise AlgebraError(
                "a learned R has no Markov trace until it keeps the braid relation (Yang-Baxter)",
                hint="`ad.fit` and `algebra-dsl train` look for such an R, with data or without.",
            )
        traces = untraced(self._traces)(entries)
        return torch.cat([trace(given, words, strands) for given, trace in traces], 1)

    def _traces(self, entries: Entries) -> list[tuple[GivenEntries, MarkovTrace]]:
        matrices = entries.pinned_matrices()
        if (key := matrices.tobytes()) not in self._known:
            formulas = np.frompyfunc(ComplexFloats().formula, 1, 1)(matrices)
            channels = [GivenEntries(each, {}, entries.invertible) for each in formulas]
            self._known = {key: [(each, MarkovTrace(each)) for each in channels]}
        return self._known[key]


class _Polynomials:
    """Each word's trace as a polynomial, computed when the word is first seen.

    It is kept as bytes of float32, which holds its whole numbers exactly: five exponents (the
    lowest power, and how often each gate is used), then the coefficients. No bytes means none.
    """

    def __init__(self, gates: np.ndarray) -> None:
        self.gates = gates
        self.known: dict[bytes, bytes] = {}
        self.kept_bytes = 0

    def of(self, words: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Coefficients, the exponents of each word, and the words that have no polynomial."""
        # As NumPy's strings, the words lose their padding at the end.
        keys = words.astype(np.int8, order="C").view(f"S{words.shape[1]}").ravel().tolist()
        if self.kept_bytes > _MOST_KEPT_BYTES:
            self.known, self.kept_bytes = {}, 0
        known = self.known  # Another thread may replace it.
        if new := {key: index for index, key in enumerate(keys) if key not in known}:
            known.update(zip(new, self._expand(words[list(new.values())]), strict=True))
            self.kept_bytes += sum(_BYTES_OF_AN_ITEM + len(key) + len(known[key]) for key in new)
        rows = [known[key] for key in keys]
        width = max(4 * (_EXPONENTS + 1), *map(len, rows))
        table = np.array(rows, f"S{width}").view(np.float32).reshape(len(rows), -1).astype(float)
        exponents, coefficients = torch.from_numpy(table).tensor_split([_EXPONENTS], 1)
        return coefficients, exponents, torch.from_numpy(np.flatnonzero(table[:, 4] == 0))

    def _expand(self, words: np.ndarray) -> list[bytes]:
        rows = [b""] * len(words)
        short = np.flatnonzero(np.count_nonzero(words, 1) <= _LONGEST_EXPANDED_WORD)
        words = words[short]
        uses = (words > 0).sum(1), (words < 0).sum(1), np.abs(words).max(1, initial=0)
        found = trace_polynomials(self.gates, words)
        for index, polynomial, *counts in zip(short, found, *uses, strict=True):
            if polynomial is not None and np.abs(polynomial).sum() <= _LARGEST_COEFFICIENT_SUM:
                powers = polynomial.nonzero()[0]
                lowest, end = (powers[0], powers[-1] + 1) if len(powers) else (0, 0)
                row = [lowest, *counts, 1], polynomial[lowest:end]
                rows[index] = np.concatenate(row, dtype=np.float32).tobytes()
        return rows


def _shortest(word: Sequence[int]) -> Letters:
    """A conjugate on the same strands, without the letters that cancel at sight."""
    return on_strands(cyclic_reduce(filter(None, word)), strand_count(word))


def _times(real: Tensor, values: Tensor) -> Tensor:
    """A real matrix times a complex one."""
    return torch.view_as_complex((real @ as_pairs(values).flatten(1)).unflatten(1, (-1, 2)))


def generators_on(given: np.ndarray, strands: int) -> list[np.ndarray]:
    """The whole matrix of each generator on a few strands, for a proof. `given` holds R alone."""
    factor = math.isqrt(given.shape[-1])
    return [
        on_factors(given[0], factor**k, factor ** (strands - k - 2)) for k in range(strands - 1)
    ]


def _enhanced(entries: Entries) -> tuple[Enhancement, bool]:
    """The enhancement, and whether it is symbolic, as it is wherever it can be."""
    if not entries.invertible:
        raise _refusal("closing a braid needs the inverse of R, and this theory is not a group")
    spread = partial(generators_on, strands=3)
    braids = entries.verdict(_BRAID_RELATION, spread)
    if not (braids.holds and isinstance(entries, GivenEntries)):
        raise _refusal(f"R must satisfy the braid relation (Yang-Baxter), but {braids.reason}")
    try:
        if entries.learned or (entries.names and entries.proof(_BRAID_RELATION, spread).holds):
            try:
                field = RationalFunctions(entries.formulas.flat)
                crossing = field.array(entries.formulas[0])
                found = enhance(field, crossing, entries.at_random_values()[0])
                scalars = entries.wide_scalars().detach().to(torch.complex128)
                if not Formulas(found.gates, entries.names)(scalars).isfinite().all():
                    raise NoEnhancement(
                        "its enhancement is infinite at these values of the scalars"
                    )
                return found, True
            except (NoEnhancement, TooLarge):
                if entries.learned:
                    raise
        crossing = entries.at_fixed_values()[0]
        # The trace does not depend on R's size, and rounding is least where R^-1 has the same.
        crossing = crossing / np.exp(np.linalg.slogdet(crossing)[1] / len(crossing))
        return enhance(ComplexFloats(), crossing, crossing), False
    except NoEnhancement as error:
        raise _refusal(str(error)) from None
    except TooLarge:
        raise _refusal("its formulas are too large to expand") from None


def _refusal(reason: str) -> AlgebraError:
    return AlgebraError(
        f"this R has no enhancement that makes a Markov trace: {reason}",
        hint="Use the R-matrix of a knot invariant, or `invariant conjugation`, which needs less.",
    )
