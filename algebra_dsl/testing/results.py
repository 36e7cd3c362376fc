"""What a check finds, as data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.json_values import strict_json
from algebra_dsl.laws.collapse import Separation, WordPair

Verdict = Literal[
    "no error", "rounding", "within tolerance", "violated", "not finite", "inconclusive", "untested"
]

_ADVICE = {
    "inconclusive": (
        "rounding alone changes the outputs too much to tell whether the law holds. Check the "
        "model in a wider dtype, as with `model.double()`, or on smaller inputs or shorter words. "
        "If it is meant to run as it is, its outputs cannot be relied on."
    ),
    "untested": (
        "the cases that the model can take do not put all of it to the test. Allow longer words or "
        "more letters, or give other inputs. A law with `when` needs values that meet its premise."
    ),
}


@dataclass(frozen=True, eq=False)
class Counterexample:
    """Two things that a law says are equal, and what the model made of each.

    Attributes:
        reason: the equation or symmetry that connects them.
        sides: both, in your notation.
        outputs: the model's output for each, without a batch axis.
        error: the relative error between the outputs.
        words: both as Tietze lists, if they are words.
        assignment: the value of each variable or input, if there are any.
        part: which part of a tuple or dictionary the outputs are, such as `['energy']`.
        entry: where the violation is largest, in the flattened outputs.
        is_order: whether the law says that the first is at most the second, not that they agree.

    >>> example = ad.check(lambda w: w.sum(1), "Cyclic(3)", pairs=100)["order"].counterexample
    >>> example.words, example.outputs
    (([1, 1, 1], []), (tensor(3), tensor(0)))
    """

    reason: str
    sides: tuple[str, str]
    outputs: tuple[Tensor, Tensor]
    error: float
    words: WordPair | None = None
    assignment: Mapping[str, Tensor] = field(default_factory=dict)
    part: str = ""
    entry: int = 0
    is_order: bool = False

    def to_json(self) -> dict[str, Any]:
        """Plain values. A complex number is the list of its real and imaginary parts."""
        return {
            "reason": self.reason,
            "sides": self.sides,
            "words": self.words,
            "assignment": {name: _listed(value) for name, value in self.assignment.items()},
            "part": self.part,
            "entry": self.entry,
            "outputs": [_listed(output) for output in self.outputs],
            "error": self.error,
        }


@dataclass(frozen=True)
class GrowthPoint:
    """The cases of one law at one length.

    Attributes:
        length: for words, the letters around the law: at most this many, and more than the
            point before has. For an action, the letters of the group element.
        median, worst: of the relative errors, those of noisy cases included.
        cases, violations, noisy: as in `LawResult`, and so is `rate`.

    >>> GrowthPoint(8, median=0.0, worst=0.5, cases=100, violations=25).rate
    0.25
    """

    length: int
    median: float
    worst: float
    cases: int = 0
    violations: int = 0
    noisy: int = 0

    @property
    def rate(self) -> float:
        return _rate(self)


@dataclass(frozen=True)
class LawResult:
    """What a check found of one law.

    Attributes:
        name: the law's name in the theory.
        verdict: "no error", "rounding" and "within tolerance" pass. "violated", "not finite",
            "inconclusive" and "untested" do not.
        error: the largest difference between two sides, over their largest entry, leaving out
            masks. It is that of the counterexample if there is one.
        cases: how many were tried.
        status: the law's status in a compiled model's ledger, and otherwise "checked".
        tolerance: the largest error that was allowed. None allows rounding only.
        counterexample: a smallest case that breaks the law, or None.
        growth: the errors and rates by length.
        in_theory: False for a symmetry beyond the theory, whose sides need not be equal in it.
        violations: how many of the cases broke the law.
        noisy: how many were too noisy to tell. They count for nothing.
        drawn: for a law with `when`, how many were drawn or built. `cases` met its premise.

    >>> law = ad.check(lambda w: w.sum(1), "Cyclic(3)", pairs=100)["order"]
    >>> law.verdict, law.rate
    ('violated', 1.0)
    """

    name: str
    verdict: Verdict
    error: float
    cases: int
    status: str = "checked"
    tolerance: float | None = None
    counterexample: Counterexample | None = None
    growth: tuple[GrowthPoint, ...] = ()
    in_theory: bool = True
    violations: int = 0
    noisy: int = 0
    drawn: int | None = None

    @property
    def passed(self) -> bool:
        return self.verdict in ("no error", "rounding", "within tolerance")

    @property
    def rate(self) -> float:
        """The share of the cases that broke the law, leaving out noisy ones. NaN without any."""
        return _rate(self)

    @property
    def rates(self) -> dict[int, float]:
        """The rate at each length of `growth`."""
        return {point.length: point.rate for point in self.growth}

    @property
    def advice(self) -> str | None:
        """What to do about a law that neither passed nor was seen to fail."""
        return _ADVICE.get(self.verdict)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "passed": self.passed,
            "error": self.error,
            "verdict": self.verdict,
            "advice": self.advice,
            **({} if self.drawn is None else {"drawn": self.drawn}),
            "tolerance": self.tolerance,
            "cases": self.cases,
            "violations": self.violations,
            "noisy": self.noisy,
            "rate": self.rate,
            "counterexample": self.counterexample and self.counterexample.to_json(),
            "growth": [asdict(point) | {"rate": point.rate} for point in self.growth],
        }


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of `check`. It is true if it passed, and `report["braid"]` is one law.

    It prints as text, and shows as tables in a notebook.

    Attributes:
        subject, theory: the names of what was checked, and of its theory.
        seed: the seed that replays the check.
        laws: one `LawResult` for each law.
        separation: whether inputs that should differ get different outputs, if that was tested.
        faults: failures that belong to no law, such as NaN weights.
        notes: what deserves a look. `warnings` has these and a collapse.
        layer: the first, innermost layer that breaks a law, as a name from `named_modules()`.
            It is None if nothing failed, or if the layer cannot be told.
        layer_note: the evidence for `layer`, or why none is named.

    >>> report = ad.check(lambda w: w.sum(1), "Cyclic(3)", pairs=100)
    >>> report.passed, report.counterexample
    (False, ([1, 1, 1], []))
    """

    subject: str
    theory: str
    seed: int
    laws: tuple[LawResult, ...]
    separation: Separation | None = None
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    layer: str | None = None
    layer_note: str | None = None

    @property
    def passed(self) -> bool:
        separates = self.separation is None or self.separation.passed
        return separates and not self.faults and all(law.passed for law in self.laws)

    @property
    def counterexample(self) -> WordPair | None:
        """The smallest two words found that are equal in the theory and get different outputs."""
        found = [law.counterexample for law in self.laws if law.in_theory]
        pairs = [each.words for each in found if each and each.words]
        # Words that differ by padding alone come last: padded into one batch, they may coincide.
        return min(pairs, key=lambda p: (0 in p[0] + p[1], len(p[0] + p[1])), default=None)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What deserves a look, but does not fail the check."""
        found = self.separation
        collapse = (found.summary,) if found and found.collapse and found.passed else ()
        return (*collapse, *self.notes)

    def __bool__(self) -> bool:
        return self.passed

    def __getitem__(self, name: str) -> LawResult:
        laws = {law.name: law for law in self.laws}
        if name not in laws:
            raise AlgebraError(f"this report has no law `{name}`", hint=suggest(str(name), laws))
        return laws[name]

    def to_json(self) -> dict[str, Any]:
        """Values that `json.dumps` takes. NaN and the infinities, which JSON lacks, are None."""
        return strict_json(
            {
                "passed": self.passed,
                "subject": self.subject,
                "theory": self.theory,
                "seed": self.seed,
                "laws": [law.to_json() for law in self.laws],
                "counterexample": self.counterexample,
                "layer": self.layer,
                "layer_note": self.layer_note,
                "separation": self.separation and self.separation.to_json(),
                "faults": self.faults,
                "warnings": self.warnings,
            }
        )

    def __repr__(self) -> str:
        from algebra_dsl.testing.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from algebra_dsl.testing.display import as_html

        return as_html(self)


def _rate(counted: GrowthPoint | LawResult) -> float:
    telling = counted.cases - counted.noisy
    return counted.violations / telling if telling else math.nan


def _listed(values: Tensor) -> Any:
    return (torch.view_as_real(values.resolve_conj()) if values.is_complex() else values).tolist()
