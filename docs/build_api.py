"""Write the page of the public API from its docstrings: `make docs`."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import algebra_dsl as ad

PAGE = Path(__file__).parent / "reference" / "api.md"
PACKAGES = {
    "ad": ad,
    "ad.actions": ad.actions,
    "ad.nn": ad.nn,
    "ad.testing": ad.testing,
    "ad.data": ad.data,
    "ad.algebras": ad.algebras,
}
INTRODUCTION = """\
# The Python API

<!-- `make docs` writes this page from the docstrings. Edit those. -->

These are all the public names. The examples assume `import algebra_dsl as ad` and `import torch`,
and write the name that they describe without its prefix. Torch is imported only by calls that need
it. Every fault in a text, an argument or a data set raises `ad.AlgebraError`.
"""

_SECTION = re.compile(r"(Args|Attributes|Returns|Raises):\n")


def page() -> str:
    entries = {
        f"{prefix}.{name}": value
        for prefix, package in PACKAGES.items()
        for name in sorted(package.__all__, key=str.lower)
        if not inspect.ismodule(value := getattr(package, name))
    }
    first = {id(value): name for name, value in reversed(entries.items())}
    entries = {name: value for name, value in entries.items() if first[id(value)] == name}
    parts = [INTRODUCTION]
    for prefix in PACKAGES:
        names = [name for name in entries if name.rpartition(".")[0] == prefix]
        links = (f"[`{x.rpartition('.')[2]}`](#{x.replace('.', '').lower()})" for x in names)
        parts.append(f"- `{prefix}`: {', '.join(links)}")
    for name, value in entries.items():
        parts.append("\n" + "\n\n".join(_entry(name, value)))
    return "\n".join(parts) + "\n"


def _entry(name: str, value: Any) -> Iterator[str]:
    yield f"## {name}"
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        yield "A type, for annotations."
        return
    if inspect.isfunction(value) or "Args:" in (value.__doc__ or ""):
        yield f"`{_call(name, value)}`"
    yield from _paragraphs(inspect.getdoc(value) or "")
    if inspect.isclass(value) and (members := list(_members(value))):
        yield "\n".join(members)


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    plain = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
    ]
    text = str(signature.replace(parameters=plain, return_annotation=signature.empty))
    return name + re.sub(r"<[^<>]*>", "...", text)


def _paragraphs(docstring: str) -> Iterator[str]:
    for paragraph in docstring.split("\n\n"):
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        elif heading := _SECTION.match(paragraph):
            body = textwrap.dedent(paragraph[heading.end() :])
            if heading[1] in ("Returns", "Raises"):
                yield f"{heading[1]}: {' '.join(body.split())}"
            else:
                items = (" ".join(item.split()) for item in re.split(r"\n(?=\S)", body))
                yield "\n".join(re.sub(r"^([\w, *]+):", r"- `\1`:", item) for item in items)
        else:
            yield paragraph


def _members(kind: type) -> Iterator[str]:
    for name, member in vars(kind).items():
        is_method = inspect.isfunction(member)
        is_property = isinstance(member, property)
        if not name.startswith("_") and (is_method or is_property) and member.__doc__:
            text = "\n".join(
                x for x in _paragraphs(inspect.cleandoc(member.__doc__)) if x[:3] != "```"
            )
            lines = re.sub(r"\n(?!- )", " ", text).replace("\n", "\n  ")
            yield f"- `{_call(f'.{name}', member) if is_method else f'.{name}'}`: {lines}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
