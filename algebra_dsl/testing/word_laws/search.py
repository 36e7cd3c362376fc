"""Search for words on which a function breaks a law, from short contexts to long ones."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

import torch

from algebra_dsl.testing.results import Counterexample, GrowthPoint, LawResult, verdict_of
from algebra_dsl.testing.word_laws.moves import Case, Move, Rewrite
from algebra_dsl.testing.word_laws.probe import SHORT, Comparison, Probe
from algebra_dsl.testing.word_laws.sampling import Walker, random_cases
from algebra_dsl.testing.word_laws.shrinking import nearby_cases, shrink_case
from algebra_dsl.theory import Letters
from algebra_dsl.theory.printing import format_word

LONGEST_CONTEXT = 128

_SHARES = {1: 1, 2: 3, 4: 12, 8: 32, 16: 28, 32: 16, 64: 6, 128: 2}
"""How the pairs are divided among the bands of context length, each named by its longest."""
_LENGTHS = 4
_CASES_FOR_GROWTH = 48
_SUSPECTS_JITTERED = 32
_SUSPECTS_WEIGHED = 8
_CHAINS_EXPANDED = 4
_LAWS_SHRUNK = 4
_ERRORS_KEPT = 4096


@dataclass
class _Tally:
    cases: int = 0
    error: float = 0.0
    """The largest error that was accepted in a short context."""
    bands: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    worst: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    failure: Case | None = None
    failure_error: float = 0.0


class WordSearch:
    """`tolerances` gives the laws that may miss by more than rounding.

    The laws in `bare` are judged without a context only. That suits a product of matrices,
    where a context can magnify the error of a relation but adds none of its own.
    """

    def __init__(
        self,
        probe: Probe,
        moves: Sequence[Move],
        tolerances: Mapping[str, float | None],
        bare: Collection[str] = (),
    ) -> None:
        self._probe = probe
        self._moves = moves
        self._tolerances = tolerances
        self._bare = bare
        self._tallies = {move.law: _Tally() for move in moves}

    def run(self, pairs: int, random: Random, longest: int | None = None) -> list[LawResult]:
        """Try each move alone, and then about `pairs` more amid up to `longest` letters."""
        self._examine([Case(move) for move in self._moves], 0)
        for lengths, count in _bands(longest or LONGEST_CONTEXT, pairs):
            self._search_band(lengths, count, random)
        failures = [tally.failure for tally in self._tallies.values() if tally.failure]
        for case in sorted(filter(self._has_slack, failures), key=Case.size)[:_LAWS_SHRUNK]:
            self._shrink(case)
        if failures and self._probe.instability:
            self._probe.notes["instability"] = self._probe.instability
        return [self._result(law, tally) for law, tally in self._tallies.items()]

    def _search_band(self, lengths: range, count: int, random: Random) -> None:
        probe, band = self._probe, lengths[-1]

        def sample(moves: Sequence[Move], lengths: Sequence[int], count: int) -> None:
            alphabet = probe.theory.alphabet
            cases = random_cases(moves, alphabet, lengths, count, random, probe.max_length)
            self._examine(cases, band)

        settled = [move for move in self._moves if not self._is_open(move.law)]
        if settled and lengths[0] < probe.max_length:
            laws = len({move.law for move in settled})
            sample(settled, [band], min(count, _CASES_FOR_GROWTH * laws))
        while count > 0 and lengths[0] < probe.max_length:
            moves = [move for move in self._moves if self._is_open(move.law)]
            if not moves:
                return
            batch = min(count, probe.batch * 2)
            chains = batch // 2 if band >= SHORT else 0
            # Few lengths mean few calls; the chains pass through all the others.
            sample(moves, random.sample(lengths, min(len(lengths), _LENGTHS)), batch - chains)
            self._follow_chains(lengths, chains, random)
            count -= batch

    def _follow_chains(self, lengths: range, count: int, random: Random) -> None:
        """A chain tests many places at once. One whose ends differ is taken apart into steps."""
        rewrites = [m for m in self._moves if isinstance(m, Rewrite) and self._is_open(m.law)]
        if not count or not rewrites:
            return
        walker = Walker(rewrites, self._probe.theory.alphabet, self._probe.max_length)
        chains = walker.chains(lengths, count, random)
        pads = any(rewrite.pads for rewrite in rewrites)
        pairs = [
            (self._rounded_up(start), self._rounded_up(end)) if pads else (start, end)
            for start, end, _ in chains
        ]
        errors, allowed, gaps = self._probe.compare(pairs)
        for chain, tested in zip(chains, (~errors.isnan()).tolist(), strict=True):
            if tested and chain.steps:
                self._tallies[chain.steps[0][0].rewrite.law].cases += 1
        least = min(self._tolerances.get(rewrite.law) or 0.0 for rewrite in rewrites)
        over = (errors > allowed.clamp(min=least)).nonzero().flatten()
        suspects = over[errors[over].argsort(descending=True)][:_SUSPECTS_JITTERED].tolist()
        if suspects:
            noise = self._probe.within_jitter([pairs[at] for at in suspects], gaps[suspects])
            real = [chains[at] for at, noisy in zip(suspects, noise, strict=True) if not noisy]
            self._examine([case for chain in real[:_CHAINS_EXPANDED] for case in chain.cases()])

    def _rounded_up(self, word: Letters) -> Letters:
        """While padding does no harm, it lets long words of several lengths share a call."""
        padding = -len(word) % SHORT
        fits = 2 * SHORT < len(word) <= self._probe.max_length - padding
        return word + (0,) * padding if fits else word

    def _examine(self, cases: Sequence[Case], band: int | None = None) -> None:
        """Record the errors under `band`, if one is given, and the smallest failure of each law."""
        if not cases:
            return
        found = self._probe.compare([case.pair() for case in cases])
        suspects: dict[str, list[int]] = defaultdict(list)
        rows = zip(cases, found.errors.tolist(), found.allowed.tolist(), strict=True)
        for place, (case, error, allowed) in enumerate(rows):
            if math.isnan(error):
                continue
            law = case.move.law
            tally = self._tallies[law]
            if band is not None:
                tally.cases += 1
                tally.worst[band] = max(tally.worst[band], error)
                if len(tally.bands[band]) < _ERRORS_KEPT:
                    tally.bands[band].append(error)
            if law in self._bare and band != 0:
                continue
            if error > max(allowed, self._tolerances.get(law) or 0.0):
                if tally.failure is None or case.rank() < tally.failure.rank():
                    suspects[law].append(place)
            elif band is not None and band <= SHORT:
                tally.error = max(tally.error, error)
        for law, places in suspects.items():
            if (failing := self._confirm(cases, places, found)) is not None:
                self._tallies[law].failure = cases[failing]
                self._tallies[law].failure_error = float(found.errors[failing])
            elif band == 0:
                excused = float(found.errors[places].max())
                self._tallies[law].error = max(self._tallies[law].error, excused)

    def _confirm(self, cases: Sequence[Case], places: list[int], found: Comparison) -> int | None:
        """The first of the suspects that conditioning does not excuse, smallest first."""
        by_size = sorted(places, key=lambda at: cases[at].rank())
        by_error = sorted(places, key=lambda at: -float(found.errors[at]))
        alternating = [at for both in zip(by_size, by_error, strict=True) for at in both]
        chosen = list(dict.fromkeys(alternating))[: min(_SUSPECTS_JITTERED, self._probe.batch)]
        if self._probe.instability or cases[chosen[0]].move.law in self._bare:
            return chosen[0]
        noisy = self._probe.within_jitter([cases[at].pair() for at in chosen], found.gaps[chosen])
        left = [at for at, noise in zip(chosen, noisy, strict=True) if not noise]
        excused = (self._is_excused(cases[at], found, at) for at in left[:_SUSPECTS_WEIGHED])
        return next((at for at, excuse in zip(left, excused, strict=False) if not excuse), None)

    def _is_excused(self, case: Case, found: Comparison, place: int) -> bool:
        if math.isfinite(found.errors[place]):
            return self._probe.within_growth(case.pair(), float(found.gaps[place]))
        if len(case.left + case.right) <= SHORT or not self._probe.overflows(case.pair()):
            return False
        self._probe.notes.setdefault(
            "overflow",
            f"The outputs grow until they overflow {self._probe.dtype} on some words of "
            f"{max(map(len, case.pair()))} letters. Those were not held against any law.",
        )
        return True

    def _shrink(self, case: Case) -> None:
        law = case.move.law
        tolerance = self._tolerances.get(law) or 0.0

        def fails(candidate: Case) -> bool:
            errors, allowed, _ = self._probe.compare([candidate.pair()])
            return bool(errors > allowed.clamp(min=tolerance))

        self._descend(law)
        # Shrinking asks the quick question only, so its result must be confirmed like any other.
        moves = [move for move in self._moves if move.law == law]
        start = self._tallies[law].failure or case
        self._examine([shrink_case(start, moves, self._probe.theory.alphabet, fails)])
        self._descend(law)

    def _descend(self, law: str) -> None:
        """Try the cases near the law's failure, in batches, until none is a smaller failure."""
        judged = [move for move in self._moves if move.law not in self._bare]
        tally, before = self._tallies[law], None
        while tally.failure is not None and tally.failure is not before:
            before = tally.failure
            self._examine(nearby_cases(before, judged))

    def _is_open(self, law: str) -> bool:
        return self._tallies[law].failure is None and law not in self._bare

    @staticmethod
    def _has_slack(case: Case) -> bool:
        """Every move was tried alone, so a failure without a context is the smallest already."""
        return bool(case.left or case.right)

    def _result(self, law: str, tally: _Tally) -> LawResult:
        tolerance, failure = self._tolerances.get(law), tally.failure
        error = tally.error if failure is None else tally.failure_error
        return LawResult(
            law,
            verdict_of(error, failure is not None, tolerance) if tally.cases else "untested",
            error,
            tally.cases,
            tolerance=tolerance,
            counterexample=failure and self._counterexample(failure, error),
            growth=tuple(
                GrowthPoint(band, float(torch.tensor(errors).median()), tally.worst[band])
                for band, errors in sorted(tally.bands.items())
            ),
            in_theory=failure is None or isinstance(failure.move, Rewrite),
        )

    def _counterexample(self, case: Case, error: float) -> Counterexample:
        theory, (u, v) = self._probe.theory, case.pair()
        left, right = self._probe.outputs([u, v])
        sides = format_word(u, theory), format_word(v, theory)
        return Counterexample(
            case.move.describe(theory), sides, (left, right), error, (list(u), list(v))
        )


def _bands(longest: int, pairs: int) -> Iterator[tuple[range, int]]:
    """Each band's context lengths, and its number of pairs."""
    tops = [min(2**power, longest) for power in range((longest - 1).bit_length() + 1)]
    shares = [_SHARES.get(1 << (top - 1).bit_length(), 256 / top) for top in tops]
    for below, top, share in zip([0, *tops], tops, shares, strict=False):
        yield range(below + 1, top + 1), math.ceil(pairs * share / sum(shares))
