"""Search for words on which a function breaks a law, from short contexts to long ones."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from random import Random

from algebra_dsl.laws.judge import KEPT, VIOLATED, Trial
from algebra_dsl.laws.rewrites import Pair, Rewrite
from algebra_dsl.testing.results import Counterexample, LawResult
from algebra_dsl.testing.small_entries import SmallEntries
from algebra_dsl.testing.tally import Tally
from algebra_dsl.testing.word_laws.calls import SHORT
from algebra_dsl.testing.word_laws.moves import Case, Move, Symmetry
from algebra_dsl.testing.word_laws.probe import Probe
from algebra_dsl.testing.word_laws.sampling import Walker, random_cases
from algebra_dsl.testing.word_laws.shrinking import nearby_cases, shrink_case
from algebra_dsl.theory import Letters
from algebra_dsl.theory.printing import format_word

LONGEST_CONTEXT = 128

_SHARES = {1: 1, 2: 3, 4: 12, 8: 32, 16: 28, 32: 16, 64: 6, 128: 2}
"""How the pairs are divided among the bands of context length, each named by its longest."""
_LENGTHS = 4
_CASES_FOR_RATES = 200
"""For each law that has failed, in each further band; more if many pairs are asked for."""
_OVERFLOWS_TESTED = 3
_CHAINS_EXPANDED = 4
_LAWS_SHRUNK = 4
_FADING = 100
"""By how much an error may fall while its case shrinks."""


@dataclass
class _Findings:
    tally: Tally
    chains: int = 0
    """How many chains that start with this law had equal outputs at their ends."""
    failure: Case | None = None
    example: Counterexample | None = None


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
        self.notes: dict[str, str] = {}
        """Warnings, by topic."""
        self.small_entries = SmallEntries()
        self._probe = probe
        self._moves = moves
        self._tolerances = tolerances
        self._bare = bare
        self._aligners = {move.align for move in moves if isinstance(move, Symmetry) and move.align}
        self._overflow: str | None = None
        self._found = {
            law: _Findings(Tally(law, tolerances.get(law), 0 if law in bare else SHORT))
            for law in dict.fromkeys(move.law for move in moves)
        }

    def run(
        self,
        pairs: int,
        random: Random,
        longest: int | None = None,
        prefixes: Sequence[Letters] = (),
    ) -> list[LawResult]:
        """Try each move alone, after each of `prefixes`, and amid up to `longest` letters."""
        self._examine([Case(move) for move in self._moves], 0)
        for lengths, count in _bands(longest or LONGEST_CONTEXT, pairs):
            self._search_band(lengths, count, random)
            moves = [move for move in self._moves if self._is_open(move.law)]
            cases = [Case(move, u) for u in prefixes if len(u) in lengths for move in moves]
            self._examine(cases, lengths[-1])
        failures = [found.failure for found in self._found.values() if found.failure]
        for case in sorted(filter(self._has_slack, failures), key=Case.size)[:_LAWS_SHRUNK]:
            self._shrink(case)
        unsteadiness = self._probe.unsteadiness() if failures else None
        notes = {"long": self._probe.call.refusal, "large": self._overflow, "random": unsteadiness}
        self.notes = {topic: note for topic, note in notes.items() if note}
        return [self._result(found) for found in self._found.values()]

    def _search_band(self, lengths: range, count: int, random: Random) -> None:
        probe, band = self._probe, lengths[-1]

        def sample(moves: Sequence[Move], lengths: Sequence[int], count: int) -> None:
            cases = random_cases(moves, probe.alphabet, lengths, count, random, probe.max_length)
            self._examine(cases, band)

        settled = [move for move in self._moves if not self._is_open(move.law)]
        if settled and count and lengths[0] < probe.max_length:
            laws = len({move.law for move in settled})
            sample(settled, [band], min(count, max(count // 8, _CASES_FOR_RATES * laws)))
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
        walker = Walker(rewrites, self._probe.alphabet, self._probe.max_length)
        chains = [each for each in walker.chains(lengths, count, random) if each.steps]
        pairs = [self._aligned((start, end)) for start, end, _ in chains]
        if any(rewrite.pads for rewrite in rewrites):
            pairs = [(self._rounded_up(start), self._rounded_up(end)) for start, end in pairs]
        tolerances = [self._tolerances.get(rewrite.law) for rewrite in rewrites]
        strictest = None if None in tolerances else min(each or 0.0 for each in tolerances)
        suspects = []
        for places, trial in self._probe.trials(pairs, [strictest] * len(pairs)):
            outcomes, errors = trial.found.outcomes.tolist(), trial.found.errors.tolist()
            for at, outcome, error in zip(places, outcomes, errors, strict=True):
                self._found[chains[at].steps[0][0].rewrite.law].chains += outcome == KEPT
                suspects += [(error, at)] * (outcome == VIOLATED)
        # Overflows must not crowd out the chains whose ends are finite and differ.
        suspects.sort(reverse=True)
        finite = [at for error, at in suspects if math.isfinite(error)][:_CHAINS_EXPANDED]
        expanded = dict.fromkeys([*finite, *(at for _, at in suspects[:1])])
        self._examine([case for at in expanded for case in chains[at].cases()])

    def _rounded_up(self, word: Letters) -> Letters:
        """While padding does no harm, it lets long words of several lengths share a call."""
        padding = -len(word) % SHORT
        fits = 2 * SHORT < len(word) <= self._probe.max_length - padding
        return word + (0,) * padding if fits else word

    def _aligned(self, pair: Pair) -> Pair:
        for align in self._aligners:
            pair = align(pair)
        return pair

    def _pair(self, case: Case) -> Pair:
        return self._aligned(case.pair()) if isinstance(case.move, Rewrite) else case.pair()

    def _examine(self, cases: Sequence[Case], band: int | None = None) -> None:
        """Count the cases under `band`, if one is given, and keep each law's smallest failure."""
        alphabet = {0, *self._probe.alphabet}
        if len(alphabet) <= len(self._probe.theory.alphabet):
            cases = [case for case in cases if alphabet.issuperset(chain(*self._pair(case)))]
        tolerances = [self._tolerances.get(case.move.law) for case in cases]
        for places, trial in self._probe.trials(list(map(self._pair, cases)), tolerances):
            self.small_entries.add(trial.sides)
            by_law: dict[str, dict[int, Case]] = defaultdict(dict)
            for row, place in enumerate(places):
                by_law[cases[place].move.law][row] = cases[place]
            for law, rows in by_law.items():
                found, is_judged = self._found[law], law not in self._bare or band == 0
                self._excuse_overflows(trial, rows)
                if is_judged:
                    self._confirm(found, trial, rows)
                if band is not None:
                    outcomes = trial.found.outcomes[list(rows)]
                    if not is_judged and found.failure is None:
                        outcomes = outcomes.masked_fill(outcomes == VIOLATED, KEPT)
                    found.tally.add(trial.found.errors[list(rows)], outcomes, band)

    def _excuse_overflows(self, trial: Trial, rows: Mapping[int, Case]) -> None:
        """Long words whose outputs outgrow the dtype tell nothing. A few are taken for all."""
        infinite = trial.found.errors.isinf().tolist()
        long = [at for at, case in rows.items() if infinite[at] and _context(case) > SHORT]
        long.sort(key=lambda at: rows[at].size())
        parts = trial.found.parts
        samples = [(rows[at].pair(), int(parts[at])) for at in long[:_OVERFLOWS_TESTED]]
        if samples and all(self._probe.overflows(*sample) for sample in samples):
            trial.excuse(long)
            self._overflow = self._overflow or (
                "The outputs grow until they overflow on some words of "
                f"{max(map(len, samples[0][0]))} letters. Those were not held against any law."
            )

    def _confirm(self, found: _Findings, trial: Trial, rows: Mapping[int, Case]) -> None:
        """Small cases make good counterexamples, and large errors are the likeliest to be real."""
        outcomes, errors = trial.found.outcomes.tolist(), trial.found.errors.tolist()
        ranks = {at: case.rank() for at, case in rows.items() if outcomes[at] == VIOLATED}
        best = found.failure and found.failure.rank()
        by_size = sorted(
            (at for at in ranks if not best or ranks[at] < best), key=ranks.__getitem__
        )
        by_error = sorted(by_size, key=lambda at: -errors[at])
        row = trial.confirm(list(dict.fromkeys(chain(*zip(by_size, by_error, strict=True)))))
        if row is not None:
            found.failure = rows[row]
            found.example = self._counterexample(
                rows[row], errors[row], int(trial.found.parts[row])
            )

    def _shrink(self, case: Case) -> None:
        found = self._found[case.move.law]
        self._descend(found)
        if found.failure is None or found.example is None:
            return
        # This is the quick question only, so the result must be confirmed like any other.
        least = max(found.tally.tolerance or 0.0, min(found.example.error, 1.0) / _FADING)

        def fails(candidate: Case) -> bool:
            spelled = {0, *self._probe.alphabet}.issuperset(chain(*candidate.pair()))
            return spelled and bool(self._probe.errors([self._pair(candidate)]) > least)

        moves = [move for move in self._moves if move.law == case.move.law]
        self._examine([shrink_case(found.failure, moves, self._probe.alphabet, fails)])
        self._descend(found)

    def _descend(self, found: _Findings) -> None:
        """Try the cases near the law's failure, in batches, until none is a smaller failure."""
        judged, before = [move for move in self._moves if move.law not in self._bare], None
        while found.failure is not None and found.failure is not before:
            before = found.failure
            self._examine(nearby_cases(before, judged))

    def _is_open(self, law: str) -> bool:
        return self._found[law].failure is None and law not in self._bare

    @staticmethod
    def _has_slack(case: Case) -> bool:
        """Every move was tried alone, so a failure without a context is the smallest already."""
        return bool(case.left or case.right)

    def _result(self, found: _Findings) -> LawResult:
        if found.failure is None or found.example is None:
            result = found.tally.result()
            return replace(result, cases=result.cases + found.chains * result.passed)
        # It may come from a chain or from shrinking, whose cases are not counted.
        found.tally.include(found.example.error, _context(found.failure))
        return found.tally.result(found.example, isinstance(found.failure.move, Rewrite))

    def _counterexample(self, case: Case, error: float, part: int) -> Counterexample:
        theory, (u, v) = self._probe.theory, self._pair(case)
        left, right = self._probe.call([u, v])[part]
        return Counterexample(
            case.move.describe(theory),
            (format_word(u, theory), format_word(v, theory)),
            (left, right),
            error,
            (list(u), list(v)),
            part=self._probe.call.names[part],
        )


def _context(case: Case) -> int:
    return len(case.left) + len(case.right)


def _bands(longest: int, pairs: int) -> Iterator[tuple[range, int]]:
    """Each band's context lengths, and its number of pairs."""
    tops = [min(2**power, longest) for power in range((longest - 1).bit_length() + 1)]
    shares = [_SHARES.get(1 << (top - 1).bit_length(), 256 / top) for top in tops]
    for below, top, share in zip([0, *tops], tops, shares, strict=False):
        yield range(below + 1, top + 1), math.ceil(pairs * share / sum(shares))
