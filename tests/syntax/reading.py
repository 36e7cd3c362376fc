"""Shorthands for the tests of the language."""

import pytest

from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax import parse_theory


def relations(text, notation=None):
    theory = parse_theory(text, notation)
    return [(list(relation.lhs), list(relation.rhs)) for relation in theory.relations]


def refusal(read, *arguments):
    with pytest.raises(AlgebraError) as caught:
        read(*arguments)
    return caught.value


def assert_refused(text, marked, words, notation=None):
    """The carets stand under `marked`, and the whole message holds `words`."""
    error = refusal(parse_theory, text, notation)
    assert words in f"{error.message}\n{error.hint}"
    assert error.span.text == marked
