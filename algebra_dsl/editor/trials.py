"""Check a definition with parameters that nothing uses, by trying it on arguments of our own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, product

from algebra_dsl.errors import AlgebraError, AlgebraWarning, Source
from algebra_dsl.syntax.expand.namespace import Expansion, NamedDefinition
from algebra_dsl.syntax.outline import outline, section_at
from algebra_dsl.syntax.parse.parser import parse_value
from algebra_dsl.syntax.recovery import collecting_faults, recoverable

_MOST_KINDS = 16
_STEPS = 100_000
_KINDS = {
    "number": str,
    "list": lambda size: str([size] * size),
    "matrix": lambda size: str([[1 if i == j else 3 for j in range(size)] for i in range(size)]),
    "theory": lambda size: f"Cyclic({size})",
}


def try_definition(entry: NamedDefinition) -> list[AlgebraError | AlgebraWarning]:
    """The faults that it has with all the arguments tried. Others may be those of the arguments."""
    name = entry.definition.name
    section = section_at(outline(entry.source.text), name.start)
    assert section is not None
    text = entry.source.text[name.end : section.end]
    guards = [range(line.start, line.end) for line in section.lines if line.keyword == "require"]
    parameters = [parameter.text for parameter in entry.definition.parameters]
    largest = max((int(each) for each in re.findall(r"\b[0-9]{1,2}\b", text)), default=0)
    found: list[list[AlgebraError]] = []
    for kinds in islice(product(*(_likely_kinds(each, text) for each in parameters)), _MOST_KINDS):
        trials = []
        for sizes in _sizes(len(parameters), largest):
            values = (_KINDS[kind](size) for kind, size in zip(kinds, sizes, strict=True))
            errors = _faults(entry, f"{name.text}({', '.join(values)})")
            if not errors:
                return []
            starts = [error.span.start for error in errors if error.span]
            if not any(start in guard for start in starts for guard in guards):
                trials.append(errors)
        if trials:
            common = set.intersection(*({each.span for each in errors} for errors in trials))
            found.append([each for each in trials[0] if each.span in common])
    if found and all(found):
        return [*max(found, key=lambda errors: errors[0].span.start if errors[0].span else 0)]
    message = f"nothing uses `{name.text}`, and it could not be checked on trial arguments"
    hint = "Use it in a model or in another definition, with arguments that suit it."
    return [AlgebraWarning(message, name.span(entry.source), hint)]


def _likely_kinds(parameter: str, text: str) -> list[str]:
    name = re.escape(parameter)
    if re.search(rf"\b{name}\[|\blen\({name}\)|\bin\s+{name}\b(?!\s*[-+*/.])", text):
        return ["list", "matrix"]
    is_passed_on = len(re.findall(rf"(?:[(,=]|extends)\s*{name}\s*(?:[),{{]|$)", text)) > 1
    return ["number", "theory", "matrix", "list"] if is_passed_on else ["number"]


def _sizes(count: int, largest: int) -> Iterator[list[int]]:
    """Large enough that loops turn; odd and even; rising and falling; and past every index."""
    yield from ([size] * count for size in (5, 4))
    if count > 1:
        yield from ([3 + k for k in range(count)][::step] for step in (1, -1))
    yield from ([size] * count for size in (2, largest + 2))


def _faults(entry: NamedDefinition, call: str) -> list[AlgebraError]:
    source = Source("<trial>", call)
    with collecting_faults() as faults, recoverable():
        names = {**entry.names, entry.definition.name.text: entry}
        Expansion(_STEPS).expression(parse_value(source, "a theory"), source, names)
    note = f"This is in {call}."
    return [
        AlgebraError(error.message, error.span, f"{_own_hint(error)}{note}")
        for error in faults.errors
    ]


def _own_hint(error: AlgebraError) -> str:
    lines = (line for line in (error.hint or "").splitlines() if "<trial>" not in line)
    return "".join(f"{line}\n" for line in lines)
