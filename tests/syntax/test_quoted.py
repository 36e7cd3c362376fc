"""Generators that are no names, such as `0` or `(`."""

import unicodedata
from dataclasses import replace

import pytest

from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax import parse_theory, read_word
from algebra_dsl.syntax.parse.parser import is_name
from algebra_dsl.theory.names import needs_quotes
from algebra_dsl.theory.printing import format_word

BITS = replace(parse_theory("monoid <a, b |>"), generators=("0", "1"))


def test_exactly_the_names_of_the_grammar_need_no_quotes():
    names = [start + chr(code) for code in range(0, 0x3100, 3) for start in ("", "a")]
    for name in (x for x in names if unicodedata.is_normalized("NFKC", x) and "\u2032" not in x):
        assert needs_quotes(name) != is_name(name), name


@pytest.mark.parametrize("word", ["011", "0 1 1", ["0", "1", "1"], [1, 2, 2], "[1, 2, 2]"])
def test_data_need_no_quotes(word):
    assert read_word(word, BITS) == (1, 2, 2)


@pytest.mark.parametrize("word", ["012", "2", [0, 1, 1], "[0, 1, 1]"])
def test_digits_are_not_taken_for_tietze_letters(word):
    with pytest.raises(AlgebraError):
        read_word(word, BITS)


@pytest.mark.parametrize(
    "text",
    [
        'monoid <"0", "1" | "0" "0" = "", "1"^3 = "0">',
        '<"+", a | "+"^2, (a "+")^2>',
        'monoid M { generators "when", "#", "}", "s_1", "for" law a: "when" "#" = "}" }',
    ],
)
def test_a_printed_theory_and_word_read_back(text):
    theory = parse_theory(text)
    assert parse_theory(str(theory)) == theory
    assert read_word(format_word((1, 2, 2), theory), theory) == (1, 2, 2)


def test_a_bare_one_is_refused_where_it_could_be_the_letter():
    with pytest.raises(AlgebraError, match="a number or a generator"):
        parse_theory('monoid <"0", "1" | "0" "0" = 1>')
