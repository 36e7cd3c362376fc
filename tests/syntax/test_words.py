import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from algebra_dsl.errors import AlgebraError
from algebra_dsl.syntax import WordError, parse_term, parse_theory, read_word, read_words
from algebra_dsl.theory.printing import format_word
from tests.syntax.reading import refusal

BRAID = parse_theory("Braid(3)")
MONOID = parse_theory("monoid <p, q | >")


@pytest.mark.parametrize(
    "word",
    [
        *("s1 s1 s2^-1", "s1^2*s2^-1", "s1^2 * s2**-1", "s[1]^2 s[2]^(-1)", "s1s1S2", "s_1^2s_2'"),
        *("σ₁²σ₂⁻¹", r"\sigma_1^2\sigma_{2}^{-1}", r"$\sigma_1^2\,\sigma_2^{-1}$", "(s2 s1^-2)^-1"),
        *("[1,1,-2]", " [ 1, 1, −2, ] ", "{1,1,-2}", "(1, 1, -2)", "1 1 -2", "[1 1 -2]", "1;1;-2"),
        *("σ²₁σ⁻¹₂", r"\sigma^2_1 \sigma^{-1}_{2}", "[1,0,1,-2]", "s1 e s1 1 s2^-1", "[1,1] [-2]"),
        *([1, 1, -2], (1, 1, -2, 0), np.array([1, 1, -2]), [np.int8(1), 1, -2]),
        *(["s1", "s1", "s2^-1"], np.array(["σ₁²", "S2"])),
    ],
)
def test_spellings_of_one_word(word):
    assert read_word(word, BRAID) == (1, 1, -2)


@pytest.mark.parametrize("word", ["", " ", "1", "e", "ε", "[]", "[ ]", "()", "[0]", "Id(G)", []])
def test_the_empty_word(word):
    assert read_word(word, BRAID) == ()


def test_a_batch_is_padded_and_zeros_keep_their_place():
    words = read_words(["s1", "[2,0,-1]", "", [1, 2]], BRAID)
    assert words.dtype == np.int64
    assert words.tolist() == [[1, 0, 0], [2, 0, -1], [0, 0, 0], [1, 2, 0]]
    assert read_words([], BRAID).shape == (0, 0)
    assert read_words(["", "1"], BRAID).shape == (2, 0)


@pytest.mark.parametrize(
    ("word", "theory", "words"),
    [
        ("s1 s3", BRAID, "`s3` is not a generator"),
        ("[1, 3]", BRAID, "letter 3"),
        ([1, -3], BRAID, "letter -3"),
        ("[1, 1.5]", BRAID, "whole number"),
        ("[1,,2]", BRAID, "unexpected"),
        ([1.0], BRAID, "integers"),
        ([True], BRAID, "integers"),
        ([[1]], BRAID, "integers"),
        (None, BRAID, "NoneType"),
        ("s1^99999999999", BRAID, "limit"),
        ("s1^1000000 " * 6, BRAID, "limit"),
        ("p^-1", MONOID, "no inverses"),
        ("[1, -2]", MONOID, "no inverses"),
        ([-1], MONOID, "no inverses"),
    ],
)
def test_a_bad_word_is_named_by_its_row(word, theory, words):
    error = refusal(read_words, ["", [1], word], theory)
    assert isinstance(error, WordError)
    assert error.row == 2
    assert words in error.message


@pytest.mark.parametrize("word", [["p", "r"], ["1", "2"], ["p", ""], ["p", 1]])
def test_a_list_of_names_holds_nothing_else(word):
    with pytest.raises(WordError):
        read_words([word], MONOID)


def test_one_is_ambiguous_among_lists_without_brackets():
    assert "ambiguous" in refusal(read_words, ["1 2", "1"], BRAID).message


def test_what_has_no_words():
    assert "list of words" in refusal(read_words, "s1 s2", BRAID).message
    assert "no words" in refusal(read_word, "a", parse_theory("Lattice")).message
    assert "no identity" in refusal(read_word, "", parse_theory("semigroup <a | >")).message


@pytest.mark.parametrize("form", ["s1 s2^-1 e ", "s1S2", "σ₁σ₂⁻¹"])
def test_a_word_longer_than_any_file(form):
    long_enough = 1_000_000 // len(form) + 1 if "e" not in form else 2_000
    assert read_word(form * long_enough, BRAID) == (1, -2) * long_enough


def test_a_fault_in_a_long_word_is_named():
    assert "`s7`" in refusal(read_word, "s1 s2 " * 200_000 + "s7", BRAID).message


PIECES = [
    *("a", "b", "ab", "A", "e", "s1", "s", "s12", "σ₁", r"\sigma", "_1", "_{1}", "[1]", "'"),
    *("^2", "^-1", "^{-2}", "^0", "**3", "²", "⁻¹", "^", "*", " * ", "·", " ", " ", "1", "(", ")"),
]
THEORIES = [parse_theory(text) for text in ("<a, b, s1, s12 | >", "monoid <a, b, ab, e | >")]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.sampled_from(THEORIES))
def test_the_fast_path_agrees_with_the_parser(rest, theory):
    def outcome(read):
        try:
            return read(f"b{rest}")
        except AlgebraError:
            return None

    parsed = outcome(lambda text: theory.letters(parse_term(text, theory)))
    assert outcome(lambda text: read_word(text, theory)) == parsed


@settings(max_examples=50)
@given(st.lists(st.sampled_from(BRAID.alphabet)))
def test_a_printed_word_reads_back(letters):
    assert read_word(format_word(letters, BRAID), BRAID) == tuple(letters)


@pytest.mark.parametrize(
    ("text", "letters"),
    [
        ("{3, {1, -2, 1}}", (1, -2, 1)),
        ("{3,{1,1,1}}", (1, 1, 1, 2, -2)),
        ("{ 4, [−1] }", (-1, 3, -3)),
        ("{2, {}}", (1, -1)),
        ("{1, {}}", ()),
    ],
)
def test_a_stated_strand_count_stays_with_the_word(text, letters):
    assert read_word(text, parse_theory("Braid(4)")) == letters


@pytest.mark.parametrize(
    ("text", "message"), [("{2, {1, 2}}", "needs 3 strands"), ("{5, {1}}", "generators for 4")]
)
def test_a_strand_count_that_does_not_fit_is_refused(text, message):
    with pytest.raises(AlgebraError, match=message):
        read_word(text, parse_theory("Braid(4)"))


@pytest.mark.parametrize(
    "word", ["BR[4, {1, -2}]", "(4, [1, -2])", "[4, [1, -2]]", "(4, (1, -2))", (4, [1, -2])]
)
def test_a_braid_after_its_strands(word):
    assert read_words([word], parse_theory("Braid(5)")).tolist() == [[1, -2, 3, -3]]


@pytest.mark.parametrize(
    ("column", "name"),
    [
        (["[(1,5,2,4),(3,1,4,6),(5,3,6,2)]"], "PD"),
        (["[[1,5,2,4],[3,1,4,6],[5,3,6,2]]"], "PD"),
        (["((1,5,2,4),(3,1,4,6),(5,3,6,2))"], "PD"),
        (["([1,5,2,4],[3,1,4,6],[5,3,6,2])"], "PD"),
        (["[1,5,2,4] [3,1,4,6] [5,3,6,2]"], "PD"),
        (["[4, 10, 14, 12, 2, 16, 6, 8]"], "DT"),
        (["[]", "[4, 6, 2]", "[4, 6, 8, 2]"], "DT"),
        (["4 6 2", "4 8 -12 2 -14 -6 -10"], "DT"),
        (["[6, 8, 10, 2, 4]"], "DT"),
        ([[4, 6, 2], [4, 8, 10, 2, 6]], "DT"),
        (["{1, -2, 3, -1, 2, -3}", "{-1, 2, -3, 1, -4, 3, -2, 4}"], "Gauss"),
    ],
)
def test_the_code_of_a_knot_is_no_braid(column, name):
    with pytest.raises(AlgebraError, match=name):
        read_words(column, parse_theory("Braid(16)"))


def test_a_braid_may_look_like_a_code_by_chance():
    braids = parse_theory("Braid(9)")
    assert read_words(["[4, 6, 2]", "[1, 1]"], braids).tolist() == [[4, 6, 2], [1, 1, 0]]
    assert read_words(["s4 s6 s8 s2"], braids).tolist() == [[4, 6, 8, 2]]


@pytest.mark.parametrize("word", ["(1,2)", "(1 2)", "(1,2,5)", "(1,2)(3,4)", "(1,2)*(2,3)", "(1)"])
@pytest.mark.parametrize(
    "group", ["permutations(l=(1,2,3,4,5), x=(1,2))", "Sym(5)", "product(Alt(5), Cyclic(2))"]
)
def test_a_cycle_is_no_word(word, group):
    with pytest.raises(AlgebraError, match="cycle"):
        read_words([word], parse_theory(group))


def test_round_brackets_that_are_no_cycles():
    assert read_words(["(1, 2)", "(1, -2)"], parse_theory("Sym(3)")).tolist() == [[1, 2], [1, -2]]
    assert read_words(["(1)", "(2)"], parse_theory("Braid(3)")).tolist() == [[1], [2]]
    with pytest.raises(AlgebraError, match="cycle"):
        parse_theory("<a, b | a = (1, 2)>")
