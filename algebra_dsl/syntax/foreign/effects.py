"""What a command that we cannot follow may have changed, judged from its text alone."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from algebra_dsl.syntax.foreign.transcripts import without_strings

_NAME = re.compile(r"[^\W\d]\w*")
_CALLED = re.compile(r"\b(?!(?:if|in|and|or|not|function|return|while)\b)([^\W\d]\w*+)\s*+\(")
_QUESTION = re.compile(
    r"Is[A-Z]\w*|is_\w+|Size|[Oo]rder|Length|len|Index|IdGroup|StructureDescription|LoadPackage"
    r"|Abelian\w*Invariants|abelian_invariants|structure_description|cardinality"
    r"|[Pp]rint|Display|View|String"
)
_HARMLESS = re.compile(
    rf"{_QUESTION.pattern}|List|Filtered|ForAll|ForAny|Number|First|Position|Set|Sum|Product"
    r"|Maximum|Minimum|Reversed|Concatenation|ShallowCopy|Comm|One|Image|MappedWord|NormalClosure"
    r"|Free\w+|\w*[Ss]ubgroups?(?:NC|FpGroup)?|Group\w*|Semigroup|Monoid|Generators\w*|range"
)
"""Calls that are known to leave a list as it is. Any other may change those that it is given."""
_READS_CODE = re.compile(
    r"\b(?:Read\w*|EvalString|BindGlobal|AssignGeneratorVariables|inject_variables|exec|attach)"
    r"\s*\(|\bi?load\b"
)
_ASSIGNMENT = re.compile(r"[()]|[;\n]|\b(?:do|then|else)\b|(:=|≔|(?<![=<>!])=(?!=))|:")
_BOUND = re.compile(
    r"\bfor\s([\w\s,]{1,200}?)\sin\b|\b(?:def|procedure|function|delete|del)\s+(\w+)"
    r"|~\s*(\w+)|\bUnbind\s*\(\s*(\w+)|\bimport\b(.*)"
)
_DEFINES_FUNCTION = re.compile(
    r"(?:(\w+)\s*:=\s*(?:function\b|procedure\b|func\s*<|\w+\s*->)|(?:def|function|procedure)\s+(\w+))"
)
_PRESENTS = re.compile(
    r"/\s*(?:\[|ParseRelators)|\b(?:quo|(?:FP)?(?:Group|Monoid|Semigroup))\s*<"
    r"|\b(?:Free(?:Group|Monoid|Semigroup)|\w+Product|Factor(?:Group|Free)\w*|quotient"
    r"|(?:Add|Delete|Replace)Relation)\s*\("
)
_GENERATES = re.compile(r"\b(?:(?:Permutation|Matrix)?Group|GroupWithGenerators)\s*[(<]")
_DIVISION = re.compile(r"(?:\b(\w++)\s*+)?/\s*+(\w*)")


@dataclass(frozen=True)
class Effects:
    assigned: frozenset[str]
    mentioned: frozenset[str]
    changes_lists: bool
    changes_anything: bool
    only_asks: bool
    """Whether all its calls are questions such as `Size`, whose answers are no groups."""
    presents: bool
    """Whether it plainly defines a group by relations, or as a product."""
    generates: bool
    """Whether it plainly defines a group by permutations or matrices."""
    divisions: frozenset[tuple[str, str]]
    """The names on both sides of each `/`, which is a quotient if they are a group or a list."""

    def __or__(self, other: Effects) -> Effects:
        joined = {name: value | getattr(other, name) for name, value in vars(self).items()}
        return replace(Effects(**joined), only_asks=False)


def function_defined(command: str) -> str | None:
    """Its name. The definition itself changes nothing; a call may do all that the body does."""
    found = _DEFINES_FUNCTION.match(command)
    return found and (found[1] or found[2])


def effects_of(command: str, notation: str) -> Effects:
    code = without_strings(command)
    if notation == "sage":
        code = code.replace("~", " ")  # There it inverts; in Magma it passes a variable to change.
    calls, outer = _CALLED.findall(code), _without_arguments(code)
    bound = [name for found in _BOUND.findall(code) for name in _NAME.findall(" ".join(found))]
    return Effects(
        assigned=frozenset((*_assigned(code, notation), *bound)),
        mentioned=frozenset(_NAME.findall(code)),
        changes_lists=notation != "magma" and not all(map(_HARMLESS.fullmatch, calls)),
        changes_anything=bool(_READS_CODE.search(code)),
        only_asks=bool(calls or "#" in code) and all(map(_QUESTION.fullmatch, calls)),
        presents=bool(_PRESENTS.search(outer)),
        generates=bool(_GENERATES.search(outer)),
        divisions=frozenset(_DIVISION.findall(outer)),
    )


def _assigned(code: str, notation: str) -> list[str]:
    """The names to the left of each assignment, apart from the keywords of calls."""
    names, start = [], 0
    for mark in _ASSIGNMENT.finditer(code):
        if mark[1] and (mark[1] != "=" or notation == "sage") and code[start - 1 : start] != "(":
            names += _NAME.findall(code, start, mark.start())
            if code[start - 1 : start] == ")":  # As in `r[Length(r)] := w`.
                names += re.findall(r"(\w+)\s*[\[{]", code[max(0, start - 200) : start])
        start = mark.end() if mark[0] != "\n" or notation == "sage" else start
    return names


def _without_arguments(code: str) -> str:
    """`Size(G / N)` asks about a quotient, and does not define it."""
    kept: list[str] = []
    opened: list[int | None] = []
    for piece in re.findall(r"\w++\s*+\(|[()]|\w+|[^\w()]+", code):
        if piece == ")" and opened and (place := opened.pop()) is not None:
            del kept[place:]
        kept.append(piece)
        if piece.endswith("("):
            opened.append(len(kept) if _CALLED.fullmatch(piece) else None)
    return "".join(kept)
