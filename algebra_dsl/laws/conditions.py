"""`HornClaim`: the operations of an interpretation keep a law with a condition or an inequality."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.assignments import Values, is_whole
from algebra_dsl.laws.claim import Batch, Claim, Description, Progress, Role, Scales, Sides
from algebra_dsl.laws.climbing import Climb, along_axes
from algebra_dsl.laws.domains import Domain
from algebra_dsl.laws.equations import Assignments, EquationClaim
from algebra_dsl.laws.interpretation import Interpretation, Latents
from algebra_dsl.laws.premises import Premises, Solved, compared, count_of, probe
from algebra_dsl.laws.tuples import TupleRows
from algebra_dsl.nn.trees import mean_square
from algebra_dsl.theory import AnyLaw, HornLaw, Law, Variable
from algebra_dsl.theory.printing import TermPrinter
from algebra_dsl.theory.terms import Term, substitute, variables_of

if TYPE_CHECKING:
    from algebra_dsl.laws.choices import Chooser

_CONSTRUCTED = 1024
_SOLVING_IN_CHECKS, _SOLVING_IN_TRAINING = (2048, 16), (256, 6)
"""The rows of a call, and the steps."""
_SOLVED_BATCHES = 2
_SHAKES, _MARGIN = 3, 10
_LARGEST_SLACK = 0.05
"""Beside the size of the conclusion. A case that is less sure than this counts only if it fails."""


def claim_of(subject: Interpretation[Any], law: AnyLaw, latents: Latents | None) -> Claim[Any]:
    if isinstance(law, Law):
        return EquationClaim(subject, law, latents)
    pools = latents.values() if isinstance(latents, Mapping) else [latents]
    if any(isinstance(pool, TupleRows) for pool in pools):
        raise AlgebraError(
            f"`{law.name}` has a condition or an inequality, and those do not take tuples",
            hint="Put the parts side by side in one tensor, and split it in your functions.",
        )
    return HornClaim(subject, law, latents)


@dataclass(frozen=True)
class ClauseCases:
    clause: int
    given: Assignments
    are_met: bool = False
    """Whether the premises are known to hold in every row."""
    slack: Tensor | None = None
    """`[rows, conclusions]`: the gaps that are due to premises which hold only to rounding."""
    size: int | None = None
    """The number of rows, which a law without variables cannot read off its values."""

    def __len__(self) -> int:
        return len(self.given) if self.size is None else self.size

    def take(self, rows: Sequence[int]) -> ClauseCases:
        slack = None if self.slack is None else self.slack[list(rows)]
        return replace(self, given=self.given.take(rows), slack=slack, size=len(rows))


class HornClaim(Claim[ClauseCases]):
    """Only cases that meet the premises count. `u <= v` is judged as `max(u, v) = v`."""

    subject: Interpretation[Any]
    infinities_agree = True

    def __init__(self, subject: Interpretation[Any], law: HornLaw, latents: Latents | None) -> None:
        self.subject, self.law, self.laws = subject, law, (law.name,)
        self._sources = [
            EquationClaim(subject, probe(law, clause.conclusions), latents)
            for clause in law.clauses
        ]
        self._met, self._tried = Counter[int](), 0
        self._obstacle: str | None = None
        self._fails_between = False

    def sides(self, cases: ClauseCases) -> Sides:
        conclusions, found = self.law.clauses[cases.clause].conclusions, []
        for part, (u, v) in enumerate(self._concluded(cases.clause, cases.given.values)):
            u = u.maximum(v) if conclusions[part].is_order else u
            if cases.slack is not None:
                slack = (
                    cases.slack[:, part]
                    .to((u * 1.0).dtype)
                    .to(u.device)
                    .view(-1, *[1] * (u.ndim - 1))
                )
                u = v.where((u * 1.0 - v * 1.0).abs() <= slack, u)
            found.append((u, v))
        return found

    def shown_sides(self, case: ClauseCases, part: int) -> tuple[Tensor, Tensor]:
        left, right = self._concluded(case.clause, case.given.values)[part]
        return left[0], right[0]

    def loss(self, rng: torch.Generator | None = None) -> Tensor:
        """An equation costs its mean squared error, and an inequality its mean excess."""
        total = torch.zeros((), requires_grad=torch.is_grad_enabled(), device="cpu")
        for place, clause in enumerate(self.law.clauses):
            values = self._sources[place].draw(rng).values
            batches = [ClauseCases(place, Assignments(values))]
            if clause.premises:
                batches += self._construct(place, values, rng, _SOLVING_IN_TRAINING, True)
            batches = [cases for cases in map(self.applicable, batches) if len(cases)]
            for cases in batches:
                share = len(cases) / sum(map(len, batches))
                for each, (u, v) in zip(clause.conclusions, self.sides(cases), strict=True):
                    excess = (u - v).masked_fill(u == v, 0) * 1.0
                    total = total + share * (
                        excess.mean() if each.is_order else mean_square(u * 1.0, v * 1.0)
                    )
        return total

    def draw(self, rng: torch.Generator | None) -> ClauseCases:
        place = int(torch.randint(len(self._sources), (), generator=rng, device="cpu"))
        values = self._sources[place].draw(rng).values
        constructed = self._construct(place, values, rng, None)
        return self.applicable(next(constructed, ClauseCases(place, Assignments(values))))

    def batches(self, random: Random, count: int | None, progress: Progress) -> Iterator[Batch]:
        rng = torch.Generator().manual_seed(random.getrandbits(62))
        for place, (clause, source) in enumerate(zip(self.law.clauses, self._sources, strict=True)):
            if known := self.subject.horn_refutation(self.law):
                yield Batch(self._counted(ClauseCases(place, Assignments(known))))
            for batch in source.batches(random, count, progress):
                cases, is_counted = ClauseCases(place, batch.cases), batch.role is Role.COUNTED
                yield Batch(self._counted(cases) if is_counted else cases, batch.role)
            if not (clause.premises and self.law.variables) or source.is_exhaustive(count):
                continue
            wanted = self._tried + (count or _CONSTRUCTED)
            for turn in range(count or _CONSTRUCTED):
                solving = _SOLVING_IN_CHECKS if turn < _SOLVED_BATCHES else None
                for cases in self._construct(place, self._many(source, rng), rng, solving):
                    yield Batch(self._counted(cases))
                if self._tried >= wanted:
                    break
        for place in range(len(self._sources)):
            if count != 0 and progress.is_strict(self.law.name):
                for cases in filter(len, self._climb(place, rng)):
                    yield Batch(cases, Role.EXTRA)
                    if not progress.is_open(self.law.name):
                        self._fails_between = True
                        return

    def applicable(self, cases: ClauseCases) -> ClauseCases:
        if cases.are_met:
            return cases
        values = cases.given.values
        is_met = self._premises(cases.clause).hold(values) & ~self._is_empty(cases.clause, values)
        met = cases if is_met.all() else cases.take(is_met.nonzero().flatten().tolist())
        return replace(met, are_met=True)

    def choose(self, chooser: Chooser, given: ClauseCases | None) -> ClauseCases:
        place = given.clause if given else chooser.number(len(self._sources) - 1, 0)
        source = self._sources[place]
        if given and source.ranges and not given.given.rows:
            return given  # It was made of latents, and a simpler value may lie outside their range.
        chosen = source.choose(chooser, given.given if given else None)
        return ClauseCases(place, chosen, slack=given.slack if given else None)

    def scales(self, cases: ClauseCases) -> Scales:
        return self._sources[cases.clause].scales(cases.given)

    def describe(self, case: ClauseCases, part: int) -> Description:
        clause, printer = self.law.clauses[case.clause], TermPrinter(self.subject.theory)
        condition, conclusion = (
            " and ".join(map(printer.comparison, clause.premises)),
            clause.conclusions[part],
        )
        return Description(
            f"when {condition}" if condition else "the law",
            (printer.term(conclusion.left), printer.term(conclusion.right)),
            assignment={name: value[0].cpu() for name, value in case.given.values.items()},
            is_order=conclusion.is_order,
        )

    def joined(self, singles: Sequence[ClauseCases]) -> Sequence[ClauseCases]:
        by_clause = defaultdict(list)
        for case in singles:
            by_clause[case.clause].append(case.given)
        return [
            ClauseCases(place, cases)
            for place, each in by_clause.items()
            for cases in self._sources[place].joined(each)
        ]

    def rank(self, case: ClauseCases) -> Any:
        return not case.given.rows, self._sources[case.clause].rank(case.given)

    def untested(self) -> Sequence[str]:
        return self.laws if len(+self._met) < len(self.law.clauses) else ()

    def notes(self) -> Sequence[str]:
        if self._fails_between:
            return [
                f"`{self.law.name}` held on the values that were drawn, and failed on mixtures of "
                "them. If those are not valid inputs, pass a `tolerance`, and none are tried."
            ]
        if self._obstacle is None:
            return ()
        return [
            f"The premise of `{self.law.name}` could not be solved, since {self._obstacle}. "
            "It was met only by chance, ties and zeros, which miss most faults."
        ]

    def _counted(self, cases: ClauseCases) -> ClauseCases:
        met = self.applicable(cases)
        self._tried += len(cases)
        self._met[cases.clause] += len(met)
        self.drawn = self._tried if any(each.premises for each in self.law.clauses) else None
        return met

    def _premises(self, place: int) -> Premises:
        pools = self._sources[place].ranges if self.law.clauses[place].premises else {}
        return Premises(self.subject, self.law, self.law.clauses[place].premises, pools)

    def _concluded(self, place: int, values: Values) -> list[tuple[Tensor, Tensor]]:
        return compared(self.subject, self.law, self.law.clauses[place].conclusions, values)

    def _is_empty(self, place: int, values: Values) -> Tensor:
        """The rows in which equal variables turn every conclusion into `u <= u`."""
        clause = self.law.clauses[place]
        is_empty = torch.zeros(count_of(values), dtype=torch.bool, device="cpu")
        for premise in clause.premises:
            match premise.left, premise.right:
                case Variable(one), Variable(other) if premise.sign == "<=":
                    tie: dict[str, Term] = {one: Variable(other)}
                    if all(
                        each.is_order and substitute(each.left, tie) == substitute(each.right, tie)
                        for each in clause.conclusions
                    ):
                        ties = values[one] == values[other]
                        is_empty |= ties.reshape(len(ties), -1).all(1).cpu()
        return is_empty

    def _many(self, source: EquationClaim, rng: torch.Generator) -> Values:
        count = _CONSTRUCTED // 4
        if not source.ranges:
            return self.subject.random_values(source.law, count, rng, None)
        return {
            name: pool[torch.randint(len(pool), (count,), generator=rng, device="cpu")]
            for name, pool in source.ranges.items()
        }

    @torch.inference_mode(False)
    def _climb(self, place: int, rng: torch.Generator) -> Iterator[ClauseCases]:
        """Towards breaking the inequalities, by the variables that the premises leave free."""
        clause, source = self.law.clauses[place], self._sources[place]
        if not (self.law.variables and any(each.is_order for each in clause.conclusions)):
            return
        values = self._many(source, rng)
        pools = {each.sort: (source.ranges or values)[each.name] for each in self.law.variables}
        by_sort = {
            sort: domain
            for sort, pool in pools.items()
            if pool.is_floating_point() and not is_whole(pool[:64])
            if (domain := Domain(pool)).is_usable
        }
        domains = {x.name: by_sort[x.sort] for x in self.law.variables if x.sort in by_sort}
        if domains and clause.premises:
            built = self._premises(place).constructed(values, rng)
            values = self.applicable(ClauseCases(place, Assignments(built))).given.values
        if not (domains and count_of(values)):
            return
        for each in clause.premises:
            match each.left, each.right:
                case Variable(low), Variable(high) if each.is_order and low in domains:
                    found = along_axes(values, low, high, domains[low], rng)
                    yield ClauseCases(place, Assignments(found))
        pinned = {x for p in clause.premises for u in (p.left, p.right) for x in variables_of(u)}
        if free := {name: each for name, each in domains.items() if name not in pinned}:
            for found, slack in Climb(partial(self._concluded, place), values, free, rng).batches():
                yield ClauseCases(place, Assignments(found), slack=slack)

    def _construct(
        self,
        place: int,
        values: Values,
        rng: torch.Generator | None,
        solving: tuple[int, int] | None,
        trains: bool = False,
    ) -> Iterator[ClauseCases]:
        if not values:
            return
        premises = self._premises(place)
        values = premises.constructed(values, rng)
        yield ClauseCases(place, Assignments(values))
        if solving and premises.needs_solving and (is_open := ~premises.hold(values)).any():
            starts = {name: each[is_open.nonzero().flatten()] for name, each in values.items()}
            if solved := premises.solve(starts, *solving):
                yield self._with_slack(place, solved, rng, trains)
            self._obstacle = self._obstacle or premises.obstacle

    def _with_slack(
        self, place: int, solved: Solved, rng: torch.Generator | None, trains: bool
    ) -> ClauseCases:
        """The conclusion may miss by what the rounding of the premises can do to it."""

        def gaps(values: Values) -> list[Tensor]:
            return [(u - v).reshape(len(u), -1) for u, v in self._concluded(place, values)]

        def largest(parts: Sequence[Tensor]) -> Tensor:
            rows = [each.abs().reshape(len(each), -1).amax(1).cpu().double() for each in parts]
            return torch.stack(rows, 1).nan_to_num(0, 0)

        with torch.no_grad():
            sides, here = self._concluded(place, solved.values), gaps(solved.values)
            sizes = largest([u.abs().maximum(v.abs()) for u, v in sides])
            sizes = sizes.maximum(sizes.median(0).values)
            # Rounding inside a function shows in no derivative, so there is a floor as well.
            unit = max(
                torch.finfo(x.dtype).eps for x in solved.values.values() if x.is_floating_point()
            )
            slack = 3 * unit**0.5 * sizes
            for _ in range(_SHAKES):
                shape = len(sizes), solved.entries
                noise = torch.randn(shape, generator=rng, dtype=torch.float64, device="cpu")
                changes = map(torch.sub, gaps(solved.shaken(noise)), here)
                slack = slack.maximum(_MARGIN * largest(list(changes)))
        is_telling = (slack <= _LARGEST_SLACK * sizes).all(1) | (largest(here) > slack).any(1)
        values = solved.shaken(None) if trains else solved.values
        cases = ClauseCases(place, Assignments(values), True, slack)
        return cases.take(is_telling.nonzero().flatten().tolist())
