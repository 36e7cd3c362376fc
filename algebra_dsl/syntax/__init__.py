"""From text to theories, models, terms and words."""

from algebra_dsl.syntax.document import Document, parse_document, read_document
from algebra_dsl.syntax.expand.models import parse_expression
from algebra_dsl.syntax.reading import NOTATIONS, parse_term, parse_theory, read_theory
from algebra_dsl.syntax.words import WordError, read_word, read_words

__all__ = [
    "NOTATIONS",
    "Document",
    "WordError",
    "parse_document",
    "parse_expression",
    "parse_term",
    "parse_theory",
    "read_document",
    "read_theory",
    "read_word",
    "read_words",
]
