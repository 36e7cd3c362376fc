"""Lark's complaints, in the user's terms."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterable

from lark import Token, UnexpectedInput, UnexpectedToken

from algebra_dsl.errors import AlgebraError, Source, Span, listing
from algebra_dsl.syntax.parse.keywords import (
    BLOCK_KEYWORDS,
    INNER_KEYWORDS,
    KINDS,
    MODEL_KEYWORDS,
    STATEMENT_KEYWORDS,
)

_KEYWORDS = {
    "KIND": KINDS,
    "PART": ("algebra", "invariant", "readout", "task"),
    "DEMAND": ("exact", "regularize", "check"),
    "TRAIN": ("train",),
} | {
    f"_{word.upper()}": (word,)
    for words in (
        ("use", "let", "model", "of", "with", "extends", "generators", "sort", "op", "as"),
        ("law", "when", "require", "else", "for", "in", "if", "and"),
    )
    for word in words
}
_PUNCTUATION = {
    "_COMMA": ",",
    "EQUALS": "=",
    "_COLON": ":",
    "_MID": "|",
    "_ARROW": "->",
    "_DOTS": "..",
    "ROUND_OPEN": "(",
    "BRACE_OPEN": "{",
    "ROUND_CLOSE": ")",
    "SQUARE_CLOSE": "]",
    "ANGLE_CLOSE": ">",
    "BRACE_CLOSE": "}",
}
_CLOSERS = {"ROUND_CLOSE": "(", "SQUARE_CLOSE": "[", "BRACE_CLOSE": "{", "ANGLE_CLOSE": "<"}
_FORMS = {
    "law": "A law is `law name: a b = b a`, or with variables `law name(x, y): x y = y x`.",
    "op": "An operation is `op name(x, y) as &`, or with sorts `op name(x: A, y: B) -> B`.",
    "sort": "A sort is `sort Name`, or with extents `sort Tile[w, h]`.",
    "generators": "Generators are `generators a, b` or `generators s[1..n]`.",
    "use": 'A file is brought in by `use "other.alg"`.',
    "let": "A name is given by `let width = 8`.",
    "model": "A model is `model Name of Theory { algebra matrices(dim=4) }`.",
    "group": "A group is `group Name = <a, b | a^2, b^3>` or `group Name { generators a ... }`.",
    "theory": "A theory is `theory Name { op f(x, y) law name(a, b): f(a, b) = f(b, a) }`.",
    "ring": "A ring is `ring Name = <a, b | a^2 = -1, a b = -b a>`.",
    "train": "Settings are `train epochs=70, batch=128`.",
    "regularize": "A regularizer is `regularize name, name with weight=0.1`.",
}
_SYNONYMS = {
    **dict.fromkeys(("relation", "relations", "rel", "axiom", "equation"), "law"),
    **dict.fromkeys(("operation", "const", "constant"), "op"),
    **dict.fromkeys(("var", "val", "def", "define", "set"), "let"),
    **dict.fromkeys(("import", "include"), "use"),
}
_BROKEN_LET = re.compile(r"[ \t]*(let)\b(?!\s+[^\W\d]\S*?\s*=[ \t]*\S)")
_GAP = re.compile(r":=\s*(Free(Group|Monoid|Semigroup)\b|\w*Group\s*\(|\(\d+,)")
_MAGMA = re.compile(r"(:=\s*(\w*Group|\w*Monoid|Semigroup|quo)|\w+Group)\s*<|>\s*:=")


def syntax_error(error: UnexpectedInput, source: Source, end: int | None = None) -> AlgebraError:
    text = source.text
    accepted = set(error.interactive_parser.accepts())
    if {"ANGLE_OPEN", "ANGLE_CLOSE"} <= accepted:  # In a law they compare, and close nothing.
        accepted -= {"ANGLE_OPEN", "ANGLE_CLOSE"}
    if let := _BROKEN_LET.match(text, text.rfind("\n", 0, error.pos_in_stream or 0) + 1):
        message = "`let` needs a name, `=` and a value"
        return AlgebraError(message, Span(source, *let.span(1)), _FORMS["let"])
    if end is None and (misspelt := _misspelt_opening(error, source)):
        return misspelt
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        start = len(text[:end].rstrip())
        span, message = Span(source, start, start + 1), "the text ends too soon"
        message = message if end is None else "the value of this `let` ends too soon"
    else:
        start = error.pos_in_stream or 0
        word = re.compile(r"\\?\w{1,40}|.", re.DOTALL).match(text, start)
        span = Span(source, start, word.end() if word else start + 1)
        message = f"unexpected {_described(span.text)}"
    if expected := _expected(accepted):
        message += f"; expected {expected}"
    return AlgebraError(message, span, _hint(span, accepted))


def _misspelt_opening(error: UnexpectedInput, source: Source) -> AlgebraError | None:
    """A file may be one expression, so the parser takes a wrong first keyword for a name."""
    read = error.interactive_parser.parser_state.value_stack
    if len(read) != 1 or not isinstance(read[0], Token) or read[0].type != "NAME":
        return None
    word, start = str(read[0]), read[0].start_pos or 0
    hint = _respelt(word, (*_KEYWORDS["KIND"], "use", "let", "model"))
    span = Span(source, start, start + len(word))
    return AlgebraError(f"`{word}` is not a keyword", span, hint) if hint else None


def _described(text: str) -> str:
    if len(text) != 1 or (text.isascii() and text.isprintable()):
        return f"`{text}`"
    code = f"U+{ord(text):04X} {unicodedata.name(text, '')}".strip()
    return f"`{text}` ({code})" if text.isprintable() else f"character {code}"


def _keywords(accepted: set[str]) -> list[str]:
    return [word for terminal, words in _KEYWORDS.items() if terminal in accepted for word in words]


def _expected(accepted: set[str]) -> str:
    if "NUMBER" in accepted and "NAME" not in accepted:
        return "a symbol such as `+`, `&` or `∘`"
    choices = [f"`{mark}`" for terminal, mark in _PUNCTUATION.items() if terminal in accepted]
    operand = "a value" if "DECIMAL" in accepted else "a term" if "NUMBER" in accepted else None
    if operand:
        choices = [operand, *(choice for choice in choices if choice not in ("`(`", "`{`"))]
    elif "NAME" in accepted:
        choices.insert(0, "a name")
    elif "STRING" in accepted:
        choices.insert(0, "a text in quotes")
    elif "COMPARE" in accepted and "EQUALS" in accepted:
        choices.insert(0, "a comparison such as `<` or `!=`")
    if "_SEMICOLON" in accepted and not (choices or _keywords(accepted)):
        choices.append("`;`")
    return listing([*choices, *(f"`{word}`" for word in _keywords(accepted))], "or", most=16)


def _hint(span: Span, accepted: set[str]) -> str | None:
    text = span.source.text
    if "_ASSIGN" in accepted and re.search(r"\b(for|while|function)\b", text):
        return "Loops and functions are not read: write the relations out."
    if span.text in (":", "<"):
        for pattern, system in ((_MAGMA, "Magma"), (_GAP, "GAP")):
            if pattern.search(text):
                return f"This looks like {system}: read it with `--from {system.lower()}`."
    if text.startswith(("//", "/*", "%"), span.start):
        return "A comment starts with `#`."
    line = text[max(span.start - span.column + 1, span.start - 500) : span.start]
    words = re.findall(r"\w+", line)
    if respelt := _respelt(span.text, _keywords(accepted)):
        return respelt
    if words and (respelt := _respelt(words[0], _FORMS)):  # It was taken for a name.
        return respelt
    begins_definition = span.text in (*_KEYWORDS["KIND"], "model")
    if begins_definition and accepted <= {"$END", "PLUS", "MINUS", "TIMES", "POWER"}:
        return f"What comes before it has no keyword. {_FORMS['group']}"
    block_ends = begins_definition or not span.text.strip()
    for terminal, opening in _CLOSERS.items():
        if terminal in accepted and (terminal != "BRACE_CLOSE" or block_ends):
            return f"A `{opening}` is still open here: a `,` or the closing bracket may be missing."
    return next((_FORMS[word] for word in reversed(words) if word in _FORMS), None)


def meant_keyword(word: str, keywords: Iterable[str]) -> str | None:
    """The one that `word` is a slip for. A keyword that stands in the wrong place is none."""
    if word in (*STATEMENT_KEYWORDS, *BLOCK_KEYWORDS, *MODEL_KEYWORDS, *INNER_KEYWORDS):
        return None
    meant = _SYNONYMS.get(word.lower(), word.lower())
    # Short words are alike by chance, as `let` and `lie` are.
    cutoff = 0.65 if len(meant) > 3 else 0.8
    same_letters = (each for each in keywords if sorted(each) == sorted(meant))
    close = difflib.get_close_matches(meant, list(keywords), n=1, cutoff=cutoff)
    return next(iter([*same_letters, *close]), None)


def _respelt(word: str, keywords: Iterable[str]) -> str | None:
    meant = meant_keyword(word, keywords)
    return meant and f"Did you mean `{meant}` for `{word}`? {_FORMS.get(meant, '')}".strip()
