"""What a check finds, as data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from torch import Tensor

from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.json_values import strict_json
from algebra_dsl.laws.collapse import Separation, WordPair

Verdict = Literal["no error", "rounding", "within tolerance", "violated", "not finite", "untested"]


@dataclass(frozen=True, eq=False)
class Counterexample:
    """Two things that a law says are equal, and what the model made of each."""

    reason: str
    """The equation or symmetry that connects them."""
    sides: tuple[str, str]
    """Both, in the user's notation."""
    outputs: tuple[Tensor, Tensor]
    error: float
    words: WordPair | None = None
    """Both as Tietze lists, if they are words."""
    assignment: Mapping[str, Tensor] = field(default_factory=dict)
    """The value of each variable, if there are any."""

    def to_json(self) -> dict[str, Any]:
        return {
            "reason": self.reason,
            "sides": self.sides,
            "words": self.words,
            "assignment": {name: value.tolist() for name, value in self.assignment.items()},
            "outputs": [output.tolist() for output in self.outputs],
            "error": self.error,
        }


@dataclass(frozen=True)
class GrowthPoint:
    """The relative errors in contexts of up to `length` letters, and over half as many."""

    length: int
    median: float
    worst: float


@dataclass(frozen=True)
class LawResult:
    name: str
    verdict: Verdict
    error: float
    """Relative: the largest difference between the sides, over their largest entry."""
    cases: int
    status: str = "checked"
    """The status in the model's ledger."""
    tolerance: float | None = None
    """None allows rounding only."""
    counterexample: Counterexample | None = None
    growth: tuple[GrowthPoint, ...] = ()
    in_theory: bool = True
    """False for a symmetry beyond the theory, whose two sides need not be equal in it."""

    @property
    def passed(self) -> bool:
        return self.verdict in ("no error", "rounding", "within tolerance")

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "passed": self.passed,
            "error": self.error,
            "verdict": self.verdict,
            "tolerance": self.tolerance,
            "cases": self.cases,
            "counterexample": self.counterexample and self.counterexample.to_json(),
            "growth": [asdict(point) for point in self.growth],
        }


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of `check`. It is true if it passed, and `report["braid"]` is one law."""

    subject: str
    theory: str
    seed: int
    laws: tuple[LawResult, ...]
    separation: Separation | None = None
    faults: tuple[str, ...] = ()
    """Failures that belong to no law, such as NaN weights."""
    notes: tuple[str, ...] = ()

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


def verdict_of(error: float, failed: bool, tolerance: float | None) -> Verdict:
    if failed:
        return "violated" if math.isfinite(error) else "not finite"
    return "no error" if error == 0 else "rounding" if tolerance is None else "within tolerance"
