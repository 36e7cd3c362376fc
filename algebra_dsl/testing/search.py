"""The one search: try a claim's cases, judge and count them, and shrink those that fail."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from random import Random
from typing import Any, NamedTuple

import torch
from tqdm.auto import tqdm

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.choices import examples, shrink
from algebra_dsl.laws.claim import Batch, CasesRefused, Claim, Role, Scales
from algebra_dsl.testing.results import Counterexample, LawResult
from algebra_dsl.testing.rounding.gaps import Gaps
from algebra_dsl.testing.rounding.judge import Judge
from algebra_dsl.testing.rounding.judgement import DEEP_ROUNDING, KEPT, VIOLATED, Judgement
from algebra_dsl.testing.rounding.ties import hangs_on_a_tie
from algebra_dsl.testing.tally import Tally

_AWKWARD_CASES = 16
_LAWS_SHRUNK = 4
_SHRINKING_CALLS = (100, 60, 40)
"""For each round, as long as the rounds help."""
_HEAVY_SHRINKING_CALLS = (6,)
_QUIET_SECONDS = 3
_MOST_RANKED = 4096
_MOST_SUSPECTS = 8


class Effort(NamedTuple):
    """The arguments of `check` that every search takes."""

    seed: int
    pairs: int | None
    tolerance: float | None
    explains: bool = True
    """Whether to go beyond the given cases, shrink a failure, and look for its layer."""
    counts: bool = True
    """Whether to go on counting cases when every law has failed."""


@dataclass
class Failure:
    """A case that surely breaks a law."""

    case: Any
    scales: Scales
    example: Counterexample
    in_theory: bool


@dataclass
class _Findings:
    tally: Tally
    failure: Failure | None = None
    violated: list[Any] = field(default_factory=list)
    is_on_given_inputs: bool = False


class Search:
    """`tolerances` gives the laws that may miss by more than rounding. Use it inside `isolated`."""

    def __init__(
        self, claim: Claim[Any], tolerances: Mapping[str, float | None], seed: int
    ) -> None:
        self.claim, self.judge = claim, Judge(claim)
        self.suspects: tuple[Any, ...] = ()
        self._seed, self._explains = seed, True
        self._found = {}
        for law in claim.laws:
            tolerance = claim.tolerance if tolerances.get(law) is None else tolerances[law]
            self._found[law] = _Findings(Tally(law, tolerance, claim.telling_length(law)))

    def run(self, count: int | None, explains: bool = True, counts: bool = True) -> list[LawResult]:
        claim, self._explains = self.claim, explains
        self._progress = tqdm(
            desc="check", unit=" cases", delay=_QUIET_SECONDS, mininterval=1, leave=False
        )
        with self._progress:
            for batch in claim.batches(Random(self._seed), count, self):
                self._examine(batch)
                if not counts and not any(map(self.is_open, claim.laws)):
                    break
            if count != 0 and any(map(self.is_strict, claim.laws)):
                self._try_awkward_cases(count)
            ranks = {law: claim.rank(each.case) for law, each in self.failures.items() if explains}
            for law in sorted(ranks, key=ranks.__getitem__)[:_LAWS_SHRUNK]:
                self._shrink(self._found[law])
        untested = claim.untested()
        results = [self._result(found, law in untested) for law, found in self._found.items()]
        results = [replace(each, drawn=claim.drawn) for each in results]
        unknown = (law for law in untested if law not in self._found)
        return results + [LawResult(law, "untested", math.nan, 0) for law in unknown]

    @property
    def failures(self) -> dict[str, Failure]:
        return {law: found.failure for law, found in self._found.items() if found.failure}

    @property
    def violated(self) -> list[Any]:
        """From each of the first batches that broke a law, one case as it was found."""
        return [case for found in self._found.values() for case in found.violated]

    @property
    def notes(self) -> list[str]:
        notes = [*self.claim.notes()]
        if self.judge.is_random and self.failures:
            notes.append(
                "The same inputs get different outputs on two calls. Is dropout on? Try eval()."
            )
        beyond = [x.failure for x in self._found.values() if x.failure and not x.is_on_given_inputs]
        if beyond and self.claim.has_given_inputs and hangs_on_a_tie(self.claim, beyond[0].case):
            notes.append(
                "The law held on the inputs as they are, and failed only at a tie that the check "
                "added: the function chooses among equals, as `topk` and `argmax` do. If your data "
                "have no ties, pass a small `tolerance`, such as 1e-4, and none are added."
            )
        elif beyond and self.claim.has_given_inputs:
            notes.append(
                "The law held on the inputs as they are. It failed on ties, zeros, another scale "
                "or a long move, which the check adds. With a `tolerance`, it adds none."
            )
        if self.judge.reruns.refusal:
            notes.append(
                f"The rounding of some cases could not be measured: {self.judge.reruns.refusal}"
            )
        return notes

    def is_open(self, law: str) -> bool:
        return self._found[law].failure is None

    def is_strict(self, law: str) -> bool:
        return self._explains and self.is_open(law) and self._found[law].tally.tolerance is None

    def _try_awkward_cases(self, count: int | None) -> None:
        most = _AWKWARD_CASES // 4 if self.claim.is_heavy else _AWKWARD_CASES
        singles = examples(self.claim.strategy(), min(count or most, most), self._seed)
        for cases in self.claim.joined(singles):
            self._examine(Batch(cases, Role.EXTRA))

    def _examine(self, batch: Batch, near: Failure | None = None) -> None:
        """`near` is the failure that these cases were derived from, if any."""
        self.suspects = ()
        cases, is_counted = batch.cases, batch.role in (Role.COUNTED, Role.SHOWN)
        scales = near and near.scales
        needs_finite = is_counted or (near is not None and math.isinf(near.example.error))
        while len(cases := self.claim.applicable(cases)):
            try:
                scales = scales or self.claim.scales(cases)
                laws = self.claim.laws_of(cases)
                compared = Judgement(self.judge, cases, scales, self._tolerances(laws, len(cases)))
            except CasesRefused:
                continue
            except AlgebraError:
                if is_counted:
                    raise
                return  # These cases are outside the function's domain.
            self._progress.update(len(cases))
            self._excuse_overflows(compared, cases, needs_finite)
            for law, rows in laws.items():
                self._record(self._found[law], replace(batch, cases=cases), compared, rows, scales)
            return

    def _tolerances(self, laws: Mapping[str, Sequence[int]], count: int) -> torch.Tensor:
        bounds = torch.full((count,), math.nan, dtype=torch.float64, device="cpu")
        for law, rows in laws.items():
            if (tolerance := self._found[law].tally.tolerance) is not None:
                bounds[_index(rows)] = tolerance
        return bounds

    def _excuse_overflows(self, compared: Judgement, cases: Any, needs_finite: bool) -> None:
        rows = compared.errors.isinf().nonzero().flatten().tolist()
        if rows and needs_finite:
            part = int(compared.worst_parts[rows[0]])
            rows = [rows[at] for at in self.claim.overflowed(cases.take(rows), part)]
        if rows:
            compared.excuse(rows)

    def _record(
        self,
        found: _Findings,
        batch: Batch,
        compared: Judgement,
        rows: Sequence[int],
        scales: Scales,
    ) -> None:
        index = _index(rows)
        places = (compared.outcomes[index] == VIOLATED).nonzero().flatten().tolist()
        sizes = compared.errors.tolist() if places else []
        worst = sorted((rows[at] for at in places), key=lambda row: -sizes[row])
        if batch.role is Role.SCREEN:
            if worst and compared.confirm(worst) is not None:
                kept = [row for row in worst if compared.outcomes[row] == VIOLATED]
                self.suspects += tuple(batch.cases.take([row]) for row in kept[:_MOST_SUSPECTS])
            found.tally.screened += int((compared.outcomes[index] == KEPT).sum())
            return
        if worst and batch.role is not Role.SHOWN:
            self._confirm(found, batch, compared, worst, scales)
        if batch.role is not Role.EXTRA:
            outcomes, errors = compared.outcomes[index], compared.errors[index]
            is_unsure = (outcomes == VIOLATED) & ~self._counts_as_violated(found, errors)
            found.tally.add(errors, outcomes.masked_fill(is_unsure, KEPT), batch.length)

    def _counts_as_violated(self, found: _Findings, errors: torch.Tensor) -> torch.Tensor:
        """An unconfirmed case counts only beside a confirmed one; if unmeasured, by its size."""
        if found.failure is None:
            return torch.zeros_like(errors, dtype=torch.bool)
        return errors >= min(found.failure.example.error / 2, DEEP_ROUNDING) * self.claim.is_heavy

    def _confirm(
        self, found: _Findings, batch: Batch, compared: Judgement, worst: list[int], scales: Scales
    ) -> None:
        """Small cases make good counterexamples, and large errors are the likeliest to be real."""
        claim, cases = self.claim, batch.cases
        order = worst
        if claim.ranks_cases or batch.role is Role.EXTRA:
            ranks = {row: claim.rank(cases.take([row])) for row in worst[:_MOST_RANKED]}
            if found.failure:
                best = claim.rank(found.failure.case)
                ranks = {row: rank for row, rank in ranks.items() if rank <= best}
            by_rank = sorted(ranks, key=ranks.__getitem__)
            order = list(dict.fromkeys(chain(*zip(by_rank, ranks, strict=True))))
            order += worst[_MOST_RANKED:] * (found.failure is None)
        elif found.failure:
            order = []
        row = compared.confirm(order, is_known=found.failure is not None)
        # Shrinking makes ties, which must not take the place of a fault on the given inputs.
        is_shrunk = batch.role is Role.EXTRA and found.is_on_given_inputs and not claim.is_heavy
        if row is not None and not (is_shrunk and hangs_on_a_tie(claim, cases.take([row]))):
            found.failure = self._failure(cases.take([row]), compared, row, scales)
        found.is_on_given_inputs |= row is not None and batch.role is Role.COUNTED
        is_news = batch.role is Role.COUNTED or not found.violated
        is_news &= bool(self._counts_as_violated(found, compared.errors[worst[0]]))
        if is_news and len(found.violated) < _MOST_SUSPECTS:
            found.violated.append(cases.take([worst[0] if row is None else row]))

    def _failure(self, case: Any, compared: Judgement, row: int, scales: Scales) -> Failure:
        part = int(compared.worst_parts[row])
        described = vars(self.claim.describe(case, part)).copy()
        in_theory = described.pop("in_theory")
        shown = self.claim.shown_sides(case, part) or (side[row] for side in compared.sides[part])
        lhs, rhs = (side.detach().to("cpu", copy=True) for side in shown)
        example = Counterexample(
            outputs=(lhs, rhs),
            error=float(compared.errors[row]),
            entry=compared.worst_entry(row),
            **described,
        )
        return Failure(case, scales, example, in_theory)

    def _shrink(self, found: _Findings) -> None:
        """Hypothesis asks the quick question only, so its result is confirmed like any other."""
        claim = self.claim
        for calls in _HEAVY_SHRINKING_CALLS if claim.is_heavy else _SHRINKING_CALLS:
            failure = found.failure
            assert failure is not None
            build = partial(claim.choose, given=failure.case)
            fails = partial(self._still_fails, failure, found.tally.tolerance or 0.0)
            simpler = shrink(build, fails, calls)
            # Confirming is dear for a heavy claim, so only a case that ranks better gets it.
            if simpler is not None and (
                claim.rank(simpler) < claim.rank(failure.case) or not claim.is_heavy
            ):
                self._examine(Batch(simpler, Role.EXTRA), failure)
            assert found.failure is not None
            if (near := claim.neighbours(found.failure.case)) is not None:
                self._examine(Batch(near, Role.EXTRA), failure)
            if not claim.rank(found.failure.case) < claim.rank(failure.case):
                return

    def _still_fails(self, failure: Failure, tolerance: float, case: Any) -> bool:
        self._progress.update()
        try:
            sides = self.claim.sides(case) if len(self.claim.applicable(case)) else None
        except (AlgebraError, CasesRefused):
            return False
        if sides is None:
            return False
        found = float(self.judge.errors([Gaps(*pair) for pair in sides], failure.scales).max())
        error = failure.example.error
        if math.isinf(error):
            return math.isinf(found)
        # An error that is small already must stay clear of rounding.
        return max(min(error, 1.0) / 100, min(error / 2, 1e-3), tolerance) < found < math.inf

    def _result(self, found: _Findings, is_untested: bool) -> LawResult:
        failure = found.failure
        if failure is None:
            result = found.tally.result()
            return replace(result, verdict="untested") if is_untested and result.passed else result
        # It may come from a chain, an awkward case or shrinking, none of which is counted.
        found.tally.include(failure.example.error, self.claim.length(failure.case))
        return found.tally.result(failure.example, failure.in_theory)


def _index(rows: Sequence[int]) -> Any:
    return slice(rows.start, rows.stop) if isinstance(rows, range) else list(rows)
