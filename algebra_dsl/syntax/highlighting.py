"""A Pygments lexer for .alg files."""

from __future__ import annotations

import re
from typing import Any, ClassVar

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

from algebra_dsl.syntax.parse.keywords import (
    BLOCK_KEYWORDS,
    INNER_KEYWORDS,
    KINDS,
    MODEL_KEYWORDS,
    STATEMENT_KEYWORDS,
)

_NAME = r"[^\W\d²³¹⁰-⁹][^\s!-&(-/:-@\[-^`{-~²³¹⁰-⁻·⟨⟩\u2190-\u22ff]*"


_DECLARATIONS = (*KINDS, "model")
_KEYWORDS = (*STATEMENT_KEYWORDS, *BLOCK_KEYWORDS, *MODEL_KEYWORDS, *INNER_KEYWORDS)


class AlgLexer(RegexLexer):
    name = "algebra-dsl"
    aliases = ("alg", "algebra-dsl")
    filenames = ("*.alg",)
    priority = 1  # Pygments' lexer for Portugol claims *.alg too.

    tokens: ClassVar[dict[str, list[Any]]] = {
        "root": [
            (r"[\s\ufeff]+", Text.Whitespace),
            (r"#.*", Comment.Single),
            (r""""[^"\n]*"|'[^'\n]*'""", String),
            (
                rf"({'|'.join(_DECLARATIONS)})([ \t]+)({_NAME})",
                bygroups(Keyword.Declaration, Text.Whitespace, Name.Class),
            ),
            (rf"(op|law)([ \t]+)({_NAME})", bygroups(Keyword, Text.Whitespace, Name.Function)),
            (words(_KEYWORDS, suffix=r"\b(?!\s*=)"), Keyword),
            (words(("all", "true", "false", "inf"), suffix=r"\b"), Keyword.Constant),
            (r"[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?|⁻?[⁰¹²³⁴-⁹]+", Number),
            (rf"\\?{_NAME}", Name),
            (r"[()\[\]{}<>⟨⟩,:;]", Punctuation),
            (r".", Operator),
        ]
    }

    def analyse_text(text: Any) -> float:
        """Given the text as well as the name, Pygments asks this and ignores `priority`."""
        heads = rf"^(?:{'|'.join(_DECLARATIONS)}) +\w+ *(?:[=({{]|of\b|extends\b)|^[<⟨].*[|∣]"
        return 0.1 if re.search(heads, text, re.MULTILINE) else 0.0
