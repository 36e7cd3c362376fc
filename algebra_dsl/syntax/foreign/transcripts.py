"""Cut a script or a pasted session into commands. Every character keeps its place."""

from __future__ import annotations

import re
from collections.abc import Iterator

from algebra_dsl.syntax.foreign.pasting import blank

STRING = r'(?<!\\)"(?:[^"\\\r\n]|\\.)*"'
BLOCK_WORD = r"\b(?:for|while|if|repeat|function|procedure|def|lambda)\b"

_LINES_AHEAD = 20
_REMARKS = {
    "gap": re.compile(rf"{STRING}|(#[^\r\n]*|^return\b|'\\?.')", re.MULTILINE),
    "magma": re.compile(
        rf"{STRING}|(//[^\r\n]*|/\*.*?(?:\*/|\Z)|\b(?:print|time)\b|^>>[^\r\n]*)",
        re.DOTALL | re.MULTILINE,
    ),
    "sage": re.compile(rf"{STRING}|'[^'\r\n]*'|(#[^\r\n]*)"),
}
_PROMPTS = {
    "gap": re.compile(r"[ \t\ufeff]*(?:(?P<new>gap>|brk(?:_\d+)?>)|>)"),
    "magma": re.compile(r"[ \t\ufeff]*>(?![ \t]*;)"),
    "sage": re.compile(r"[ \t\ufeff]*(?:(?P<new>sage:|>>>|In \[\d*\]:)|\.\.\.+:?)"),
}
_SESSION = re.compile(r"^[ \t\ufeff]*(?:gap>|>[ \t]*[\w#]|sage:|>>>|In \[\d*\]:)", re.MULTILINE)
_STARTS_COMMAND = re.compile(rf"\s*(?:[\w\s,<>\[\]]{{1,200}}:=|{BLOCK_WORD})")
_STARTS_PYTHON = re.compile(rf"\s*(?:[\w ,.<>\[\]]{{1,200}}\+?=|[\w.]+\(|\w+ */|{BLOCK_WORD})")
_STRUCTURE = {
    "gap": re.compile(r"\b(?:(do|if|function|repeat)|(od|fi|end|until))\b|;"),
    "magma": re.compile(
        r"\b(?:(do|if|function|procedure|repeat|try|case(?!\s*<))|(end\s+\w+|until))\b|;"
    ),
    "sage": re.compile(r"([(\[{])|([)\]}])|;|(?<![\\\r])\r?\n"),
}
_NEXT_LINE = re.compile(r"(?:[ \t]*\r?\n)*([ \t]*)(else\b|elif\b|except\b|finally\b)?")
_PYTHON_ASSIGNMENT = re.compile(r"(?:[^=()\n]|\([^()]*\))*+(?<![<!])=(?!=)")


def commands_of(text: str, notation: str) -> Iterator[tuple[int, str]]:
    """Where each command starts, and its text without comments. A loop is one command."""
    text = _REMARKS[notation].sub(_without_remark, text)
    if _SESSION.search(text):
        text = "".join(_typed_lines(text, notation))
    for start, end in _spans(without_strings(text), notation):
        if command := text[start:end].lstrip(" \t\r\n\ufeff"):
            yield end - len(command), _from_python(command) if notation == "sage" else command


def without_strings(text: str) -> str:
    return re.sub(STRING, lambda match: f'"{" " * (len(match[0]) - 2)}"', text)


def _without_remark(match: re.Match[str]) -> str:
    return blank(match) if match[1] else '"' + match[0][1:-1] + '"'


def _typed_lines(text: str, notation: str) -> Iterator[str]:
    """Each line, with its prompt blanked; or all blank, if the program printed it."""
    lines, stripped = text.split("\n"), without_strings(text).split("\n")
    prompts = [_PROMPTS[notation].match(line) for line in lines]
    depth, unfinished, output_until = 0, False, 0
    for at, (line, prompt) in enumerate(zip(lines, prompts, strict=True)):
        if prompt:
            new = prompt.groupdict().get("new")
            depth *= not new
            line = (";" if new and notation == "gap" else " ").ljust(prompt.end()) + line[
                prompt.end() :
            ]
        elif at >= output_until and not unfinished:
            end = _end_of_brackets(stripped, prompts, at)
            output_until = 0 if _is_command(stripped[at], stripped[end], notation) else end + 1
        if at < output_until:
            line = " " * len(line)
        elif (code := without_strings(line).rstrip()).strip(" \t;") or ";" in stripped[at]:
            depth = 0 if code.endswith(";") else depth + _opened(code)
            if notation == "sage":
                unfinished = depth > 0 or code.endswith("\\")
            else:
                unfinished = not code.endswith(";") and (
                    depth > 0 or _goes_on(stripped, prompts, at)
                )
        yield line + "\n"


def _end_of_brackets(lines: list[str], prompts: list[re.Match[str] | None], at: int) -> int:
    """The last line of what starts in line `at`, be it output or a command."""
    depth = _opened(lines[at])
    while depth > 0 and at + 1 < len(lines) and not prompts[at + 1] and ";" not in lines[at]:
        if re.match(r"\w+ *:=.*;", lines[at + 1]):
            break  # The output was cut short before its brackets closed.
        at += 1
        depth += _opened(lines[at])
    return at


def _is_command(first: str, last: str, notation: str) -> bool:
    if notation == "sage":
        return bool(_STARTS_PYTHON.match(first))
    return last.rstrip().endswith(";") or bool(_STARTS_COMMAND.match(first))


def _goes_on(lines: list[str], prompts: list[re.Match[str] | None], at: int) -> bool:
    """Whether a `;` is still to come. People who retype a session leave some out."""
    for later in range(at + 1, min(at + _LINES_AHEAD, len(lines))):
        if (prompt := prompts[later]) and prompt.groupdict().get("new"):
            return False
        if ";" in lines[later]:
            return True
    return ":=" in lines[at] or not prompts[at]


def _opened(line: str) -> int:
    return sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))


def _spans(text: str, notation: str) -> Iterator[tuple[int, int]]:
    start, depth, indent = 0, 0, None
    for mark in _STRUCTURE[notation].finditer(text):
        depth = max(0, depth + bool(mark[1]) - bool(mark[2]))
        if depth or mark[1] or mark[2]:
            continue
        if notation == "sage" and indent is None:
            head = text[start : mark.start()]
            if re.match(rf"\s*(?:{BLOCK_WORD}|(?:try|with|class)\b)", head):
                indent = len(head) - len(head.lstrip())
        if indent is not None:  # Within a block of Python.
            following = _NEXT_LINE.match(text, mark.end())
            if mark[0] == ";" or (following and (len(following[1]) > indent or following[2])):
                continue
        yield start, mark.start()
        start, indent = mark.end(), None
    yield start, len(text)


def _from_python(command: str) -> str:
    """Sage's `F.<a, b> = x**2` in the marks that the one grammar of scripts has."""
    if target := _PYTHON_ASSIGNMENT.match(command):
        command = f"{target[0][:-1].replace('.<', ' <')}≔{command[target.end() :]}"
    return command.replace("**", "^ ")
