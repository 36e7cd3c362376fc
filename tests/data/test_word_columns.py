import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import algebra_dsl as ad
from algebra_dsl.data import word_columns
from algebra_dsl.syntax.words import WordError, pad_letters, read_letters

FACTORS = ["a", "b", "A", "ab", "a^-1", "b^3", "ba^-2", "a^0", "b⁻¹", "e", "c"]
PRODUCTS = st.builds(
    str.join, st.sampled_from(" *"), st.lists(st.sampled_from(FACTORS), max_size=4)
)
LISTS = st.lists(st.integers(-2, 3), max_size=4).map(str)


def outcome(read, texts, theory):
    try:
        return [array.tolist() for array in read(texts, theory)]
    except WordError as error:
        return error.row, error.message


@pytest.mark.parametrize("expression", ["<a, b | a^2>", "monoid <a, b | a^2>"])
@settings(max_examples=60)
@given(st.lists(PRODUCTS | st.just("1"), max_size=4) | st.lists(LISTS | st.just(""), max_size=4))
def test_a_column_reads_as_its_words_do(expression, texts):
    theory = ad.theory(expression)
    found = outcome(word_columns.read_word_column, texts, theory)
    assert found == outcome(read_letters, texts, theory)


def test_each_distinct_factor_is_parsed_once(monkeypatch):
    parsed = []
    monkeypatch.setattr(
        word_columns, "read_letters", lambda w, theory: parsed.extend(w) or read_letters(w, theory)
    )
    words = word_columns.read_word_column(["s1 s2^-2", "", "s1*s1"], ad.theory("Braid(3)"))
    assert pad_letters(*words).tolist() == [[1, -2, -2], [0, 0, 0], [1, 1, 0]]
    assert sorted(parsed) == ["s1", "s2^-2"]
