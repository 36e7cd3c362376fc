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

These are all the public names, after `import algebra_dsl as ad`. `help(ad.fit)` and the like
explain each argument and attribute, with an example that runs. Torch is imported only by calls that
need it. Every fault in a text, an argument or a data set raises `ad.AlgebraError`.
"""


def page() -> str:
    entries = {
        f"{prefix}.{name}": value
        for prefix, package in PACKAGES.items()
        for name in sorted(package.__all__, key=str.lower)
        if not inspect.ismodule(value := getattr(package, name))
    }
    first = {id(value): name for name, value in reversed(entries.items())}
    parts = [INTRODUCTION]
    for prefix in PACKAGES:
        parts.append(f"## {prefix}\n")
        for name, value in entries.items():
            if first[id(value)] == name and name.rpartition(".")[0] == prefix:
                parts.extend(_entry(name.rpartition(".")[2], value))
        parts.append("")
    return "\n".join(parts)


def _entry(name: str, value: Any) -> Iterator[str]:
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        yield f"- **`{name}`**: A type, for annotations."
        return
    docstring = inspect.getdoc(value) or ""
    is_called = inspect.isfunction(value) or "Args:" in docstring
    call = f"`{_parameters(value)}`" if is_called else ""
    yield f"- **`{name}`**{call}: {_summary(docstring)}"
    if members := inspect.isclass(value) and [*_attributes(docstring), *_members(value)]:
        yield f"  - {', '.join(members)}"


def _parameters(function: Any) -> str:
    signature = inspect.signature(function)
    plain = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
    ]
    text = str(signature.replace(parameters=plain, return_annotation=signature.empty))
    return re.sub(r"<[^<>]*>", "...", text)


def _summary(docstring: str) -> str:
    return " ".join(docstring.split("\n\n")[0].split())


def _attributes(docstring: str) -> Iterator[str]:
    for paragraph in docstring.split("\n\n"):
        heading, _, body = paragraph.partition("\n")
        for item in re.split(r"\n(?=\S)", textwrap.dedent(body)) * (heading == "Attributes:"):
            yield from (f"`{name}`" for name in item.partition(":")[0].split(", "))


def _members(kind: type) -> Iterator[str]:
    for name, member in vars(kind).items():
        is_method = inspect.isfunction(member)
        if name[0] != "_" and (is_method or isinstance(member, property)) and member.__doc__:
            call = _parameters(member) if is_method else ""
            yield f"`{name}{call}`"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
