"""A report as text for a terminal, and as HTML for a notebook."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape

from torch import Tensor

from algebra_dsl.errors import listing
from algebra_dsl.testing.results import Counterexample, GrowthPoint, LawResult, Report

_MOST_ROWS = 20
_MOST_COUNTEREXAMPLES = 4
_MOST_ENTRIES = 9
_LONGEST_WORD = 160


@dataclass(frozen=True)
class _Section:
    heading: str
    rows: Sequence[Sequence[str]] = ()
    has_header: bool = False


def as_text(report: Report) -> str:
    blocks = []
    for section in _sections(report):
        widths = [max(map(len, column)) for column in zip(*section.rows, strict=True)]
        rows = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in section.rows)
        blocks.append("\n".join([section.heading, *(f"  {row}" for row in rows)]))
    return "\n\n".join(blocks)


def as_html(report: Report) -> str:
    return _html(_sections(report), has_title=True)


def findings_as_html(report: Report) -> str:
    """What went wrong, for a page that has the tables already."""
    return _html(_findings(report), has_title=False)


def _html(sections: Iterator[_Section], has_title: bool) -> str:
    parts = []
    for place, section in enumerate(sections):
        heading, is_title = escape(section.heading), has_title and place == 0
        parts.append(f"<p><strong>{heading}</strong></p>" if is_title else f"<p>{heading}</p>")
        rows = (
            _html_row(row, "th" if section.has_header and at == 0 else "td")
            for at, row in enumerate(section.rows)
        )
        parts.append(f"<table>{''.join(rows)}</table>" if section.rows else "")
    return f"<div>{''.join(parts)}</div>"


def _html_row(row: Sequence[str], tag: str) -> str:
    cells = (f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in row)
    return f"<tr>{''.join(cells)}</tr>"


def _sections(report: Report) -> Iterator[_Section]:
    shown = report.laws
    if len(shown) > _MOST_ROWS:
        shown = tuple(sorted(shown, key=lambda law: law.passed)[:_MOST_ROWS])
    yield _Section(_headline(report), _law_rows(shown), has_header=True)
    if len(shown) < len(report.laws):
        yield _Section(f"{len(report.laws) - len(shown):,} more laws are in the JSON report.")
    yield from _findings(report)
    if growing := [law for law in shown if any(point.worst for point in law.growth)]:
        rows = _growth_rows(growing, lambda point: _number(point.worst))
        yield _Section("Largest relative error, by length:", rows, has_header=True)
    if broken := [law for law in growing if law.violations]:
        rows = _growth_rows(broken, lambda point: format_share(point.rate))
        yield _Section("Share of the cases broken, by length:", rows, has_header=True)
    if guarded := [law for law in shown if law.drawn is not None]:
        rows = [[law.name, f"{law.cases:,} of {law.drawn:,}"] for law in guarded]
        yield _Section("Cases that met the premise, among those drawn or built for it:", rows)
    if (separation := report.separation) is not None:
        level = "FAILED" if not separation.passed else "Warning" if separation.collapse else None
        yield _Section(f"{level or 'Separation'}: {separation.summary}")
    for note in report.notes:
        yield _Section(f"Warning: {note}")
    if not report.passed:
        yield _Section(f"Replay with seed={report.seed}.")


def _findings(report: Report) -> Iterator[_Section]:
    failed = [law for law in report.laws if not law.passed]
    for fault in report.faults:
        yield _Section(f"FAILED: {fault}")
    examples = [(law.name, law.counterexample) for law in failed if law.counterexample]
    examples.sort(key=lambda named: named[1].words != report.counterexample)
    for name, example in examples[:_MOST_COUNTEREXAMPLES]:
        yield _counterexample(name, example)
    for advice in dict.fromkeys(law.advice for law in failed if law.advice):
        names = listing(law.name for law in failed if law.advice == advice)
        yield _Section(f"No verdict on {names}: {advice}")
    if report.layer_note:
        named = (
            "No layer is named"
            if report.layer is None
            else f"The layer `{report.layer}` is at fault"
        )
        named = "The module's own `forward` is at fault" if report.layer == "" else named
        yield _Section(f"{named}: {report.layer_note}")
    if noisy := sum(law.noisy for law in report.laws):
        cases = sum(law.cases for law in report.laws)
        yield _Section(
            f"In {noisy:,} of {cases:,} cases rounding was too large to tell whether the law "
            "holds. They count for nothing."
        )


def _headline(report: Report) -> str:
    total = len(report.laws)
    untested = sum(law.verdict == "untested" for law in report.laws)
    unclear = sum(law.verdict == "inconclusive" for law in report.laws)
    broken = sum(not law.passed for law in report.laws) - untested - unclear
    word = "PASSED" if report.passed else "FAILED"
    if broken:
        outcome = f"breaks {broken}"
    elif unclear:
        word, outcome = "INCONCLUSIVE", f"is too noisy to judge on {unclear}"
    else:
        outcome = f"could not be tested on {untested}" if untested else f"keeps {total}"
    cases = sum(law.cases for law in report.laws)
    return (
        f"{word}: {report.subject} {outcome} of {total} "
        f"law{'s' * (total != 1)} of {report.theory} ({cases:,} cases, seed {report.seed})"
    )


def _law_rows(laws: Sequence[LawResult]) -> list[Sequence[str]]:
    rows = [["law", "status", "relative error", "tolerance", "cases broken", "verdict"]]
    for law in laws:
        prefix = "ok: " if law.passed else "" if law.advice else "FAILED: "
        allowed = "rounding" if law.tolerance is None else f"{law.tolerance:g}"
        error, rate = _number(law.error), format_share(law.rate)
        rows.append([law.name, law.status, error, allowed, rate, prefix + law.verdict])
    # Only a compiled model has a ledger, and with it statuses that say something.
    has_statuses = any(law.status != "checked" for law in laws)
    return [row if has_statuses else [row[0], *row[2:]] for row in rows]


def _growth_rows(
    laws: Sequence[LawResult], cell: Callable[[GrowthPoint], str]
) -> list[Sequence[str]]:
    lengths = sorted({point.length for law in laws for point in law.growth})
    rows: list[Sequence[str]] = [("letters", *map(str, lengths))]
    for law in laws:
        cells = {point.length: cell(point) for point in law.growth}
        rows.append((law.name, *(cells.get(length, "-") for length in lengths)))
    return rows


def _counterexample(law: str, example: Counterexample) -> _Section:
    outputs = f"their outputs{example.part and ' at '}{example.part}"
    outcome = "it does" if example.is_order else f"{outputs} differ"
    if not math.isfinite(example.error):
        outcome = "one of their outputs is not finite"
    elif example.outputs[0].is_floating_point() or example.outputs[0].is_complex():
        outcome += f", with a relative error of {example.error:.2g}"
    reason = "" if example.reason == "the law" else f" (by {_cut(example.reason)})"
    if example.reason.startswith("when "):
        reason = f" {_cut(example.reason)}"
    # A long output is shown around the entry where the violation is largest.
    last = example.outputs[0].numel() - _MOST_ENTRIES
    place = 0 if example.entry < _MOST_ENTRIES else min(example.entry, last)
    # Enough to show the difference, which an offset may push far down.
    digits = min(17, max(5, 2 - math.floor(math.log10(min(example.error, 1) or 1))))
    rows = [
        [_cut(side), "->", _entries(output, place, digits)]
        for side, output in zip(example.sides, example.outputs, strict=True)
    ]
    for row, word in zip(rows, example.words or (), strict=False):
        row.insert(1, _cut(str(word)))
    values = [[name, "=", _value(value)] for name, value in example.assignment.items()]
    wanted = (
        "the first should not exceed the second" if example.is_order else "these two should agree"
    )
    return _Section(f"{law}: {wanted}{reason}, but {outcome}:", values + rows)


def _entries(values: Tensor, start: int, digits: int) -> str:
    flat = values.flatten()
    shown = [_entry(entry, digits) for entry in flat[start : start + _MOST_ENTRIES].tolist()]
    before, after = ["..."] * (start > 0), ["..."] * (start + _MOST_ENTRIES < len(flat))
    return f"[{', '.join([*before, *shown, *after])}]"


def _value(value: Tensor) -> str:
    """A small value in full; of a large one, the entries that shrinking has left."""
    if value.numel() <= _MOST_ENTRIES:
        return f"[{', '.join(map(_value, value))}]" if value.ndim else _entry(value.item())
    places = value.nonzero().tolist()
    if len(places) > max(_MOST_ENTRIES, value.numel() / 2):
        return f"{_entries(value, 0, 5)} of shape {list(value.shape)}"
    kept = [f"{at} = {_entry(value[tuple(at)].item())}" for at in places[:_MOST_ENTRIES]]
    rest = f" and {len(places) - len(kept)} more" if len(places) > len(kept) else ""
    return f"zeros{list(value.shape)}" + (f" but {', '.join(kept)}{rest}" if kept else "")


def _entry(entry: float, digits: int = 5) -> str:
    return f"{entry + 0:.{digits}g}" if isinstance(entry, float | complex) else str(entry)


def _number(error: float) -> str:
    if math.isnan(error):
        return "-"
    return "0" if error == 0 else f"{error:.1e}" if error < 0.01 else f"{error:.2g}"


def format_share(rate: float) -> str:
    """Only none and all are shown as 0% and 100%."""
    if math.isnan(rate):
        return "-"
    return ">99.9%" if 0.999 < rate < 1 else f"{100 * rate:.3g}%"


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_WORD else f"{text[:_LONGEST_WORD]}..."
