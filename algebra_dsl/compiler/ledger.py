"""The ledger: for every law, how the model keeps it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, Literal

from algebra_dsl.algebras import Arguments
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.theory.models import Call, Demand, ModelSpec

if TYPE_CHECKING:
    from algebra_dsl.algebras import Algebra, Verdict

Status = Literal["exact", "regularized", "checked"]

DEFAULT_WEIGHT = 1.0
DEFAULT_TOLERANCE = 0.02
"""The relative error within which a regularized law passes `check`."""

DEMAND_OPTIONS = {
    "exact": (),
    "regularize": ("weight", "every", "tolerance"),
    "check": ("tolerance",),
}


@dataclass(frozen=True)
class Entry:
    name: str
    status: Status
    reason: str
    weight: float = 0.0
    every: int = 1
    tolerance: float | None = None
    """The relative error that `check` allows. None allows rounding only."""
    is_balanced: bool = False
    """Whether no weight was written, so that `fit` lets it rise from 0."""

    def to_json(self) -> dict[str, Any]:
        fields = {"name": self.name, "status": self.status, "reason": self.reason}
        penalty = {"weight": self.weight, "every": self.every}
        return (
            fields
            | (penalty if self.status == "regularized" else {})
            | {"tolerance": self.tolerance}
        )


class Ledger(Mapping[str, Entry]):
    """Law name -> entry: the theory's laws, the algebra's properties, the invariances."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries = {entry.name: entry for entry in entries}
        self._regularized = [e for e in self._entries.values() if e.status == "regularized"]

    def __getitem__(self, name: str) -> Entry:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def weights(self, step: int | None = None) -> dict[str, float]:
        """The weight of each regularized law; given a step, of those that are due at it."""
        return {
            entry.name: entry.weight
            for entry in self._regularized
            if step is None or step % entry.every == 0
        }

    def __repr__(self) -> str:
        rows = [("law", "status", "reason"), *((e.name, e.status, e.reason) for e in self.values())]
        width = max(len(name) for name, _, _ in rows)
        return "\n".join(
            f"{name:<{width}}  {status:<11}  {reason}" for name, status, reason in rows
        )

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td><code>{escape(entry.name)}</code></td><td>{entry.status}</td>"
            f'<td style="text-align:left">{escape(entry.reason)}</td></tr>'
            for entry in self.values()
        )
        return f"<table><tr><th>law</th><th>status</th><th>reason</th></tr>{rows}</table>"


def build_ledger(spec: ModelSpec, algebra: Algebra[Any]) -> Ledger:
    """Meet the demands of `spec` with the verdicts of `algebra`, or say why they can't be met."""
    properties = algebra.properties()
    added = [*(added.name for added in properties), *(call.name for call in spec.invariants)]
    for law in spec.theory.laws:
        if law.name in added:
            raise AlgebraError(
                f"this model adds a law `{law.name}` of its own", law.span, "Rename this law."
            )
    demands = demands_by_law(spec, [*(law.name for law in spec.theory.laws), *added])
    learns = algebra.learns
    entries = [
        _entry(law.name, algebra.verdict_on(law), demands[law.name], learns)
        for law in spec.theory.laws
    ]
    entries += [
        _entry(added.name, added.verdict, demands[added.name], False, added.tolerance)
        for added in properties
    ]
    entries += [
        Entry(call.name, "exact", algebra.invariant_reason(call)) for call in spec.invariants
    ]
    return Ledger(entries)


def demanded_exact(spec: ModelSpec, ledger: Ledger) -> list[str]:
    """The laws that an `exact` clause of `spec` covers."""
    demands = demands_by_law(spec, list(ledger))
    return [name for name, demand in demands.items() if demand.verb == "exact"]


def demands_by_law(spec: ModelSpec, names: list[str]) -> dict[str, Demand]:
    """A demand that names a law wins over one on `all`, in whichever order they stand."""
    general: Demand | None = None
    named: dict[str, Demand] = {}
    known = {*names, *spec.theory.empty_laws}
    unwritten = Demand("regularize", None, (), spec.span)
    _read_options(unwritten)  # Loading sets `exact` clauses aside, and then needs these defaults.
    for demand in spec.demands:
        _read_options(demand)
        if demand.laws is None:
            if general is not None:
                raise AlgebraError("two clauses speak of `all` laws", demand.span, "Keep one.")
            general = demand
        for law in demand.laws or ():
            if law.text not in known:
                message = f"{spec.theory.name} has no law `{law.text}`"
                raise AlgebraError(message, law.span, suggest(law.text, names))
            if law.text in named:
                raise AlgebraError(f"`{law.text}` is named twice", law.span, "Keep one.")
            named[law.text] = demand
    return {name: named.get(name, general or unwritten) for name in names}


def _read_options(demand: Demand) -> tuple[float, int, float | None, float]:
    """The weight, `every`, the tolerance, and that of a regularized law if none is given."""
    options = Arguments(
        Call(demand.verb, (), demand.options, demand.span), *DEMAND_OPTIONS[demand.verb]
    )
    return (
        options.number("weight", DEFAULT_WEIGHT),
        options.integer("every", 1, most=10**9),
        options.number("tolerance", None),
        options.default("regularized_tolerance", DEFAULT_TOLERANCE),
    )


def _entry(
    name: str,
    verdict: Verdict,
    demand: Demand,
    learns: bool,
    default_tolerance: float | None = None,
) -> Entry:
    if verdict.holds:
        return Entry(name, "exact", verdict.reason)
    if demand.verb == "exact":
        mend = "regularize" if learns else "check"
        raise AlgebraError(
            f"`{name}` cannot be exact: {verdict.reason}",
            demand.span,
            f"Use an algebra that guarantees it, or write `{mend} {name}`.",
        )
    weight, every, tolerance, if_regularized = _read_options(demand)
    if learns and demand.verb == "regularize":
        schedule = f" every {every} steps" if every > 1 else ""
        is_balanced = all(option.name != "weight" for option in demand.options)
        reason = f"weight {'rising to ' * is_balanced}{weight:g}{schedule}; {verdict.reason}"
        tolerance = if_regularized if tolerance is None else tolerance
        return Entry(name, "regularized", reason, weight, every, tolerance, is_balanced)
    tolerance = default_tolerance if tolerance is None else tolerance
    return Entry(name, "checked", verdict.reason, tolerance=tolerance)
