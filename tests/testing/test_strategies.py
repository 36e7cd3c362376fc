import pytest
from hypothesis import given, settings

import algebra_dsl as ad
from algebra_dsl.testing import assert_invariant, assert_laws, distinct_pairs, equal_pairs, words
from tests.testing.zoo import B3, signed_counts, sl2

THEORIES = [B3, "Cyclic(2)", "monoid M = <p, q | p q = 1>", "monoid M = <a, b | >"]


@pytest.mark.parametrize("text", THEORIES)
def test_strategies_keep_their_promises(text):
    theory = ad.theory(text)
    engine = ad.Engine(theory)

    @settings(max_examples=20)
    @given(words(theory, min_length=2, max_length=5), equal_pairs(text), distinct_pairs(theory))
    def test(word, equal, distinct):
        assert 2 <= len(word) <= 5
        assert set(word) <= set(theory.alphabet)
        assert engine.equal(*equal) is ad.Answer.YES
        assert engine.equal(*distinct) is ad.Answer.NO

    test()


def test_equal_pairs_shrink_to_the_relation():
    seen = []

    @given(equal_pairs(B3))
    def test(pair):
        seen.append(pair)
        assert pair[0].count(1) - pair[0].count(-1) == pair[1].count(1) - pair[1].count(-1)

    with pytest.raises(AssertionError):
        test()
    assert seen[-1] == ([1, 2, 1], [2, 1, 2])


def test_a_trivial_group_has_no_distinct_pairs():
    with pytest.raises(ad.AlgebraError, match="known to differ"):
        distinct_pairs("<a | a>")


def test_assertions_fail_with_the_report():
    assert assert_laws(sl2, B3, pairs=100).passed
    with pytest.raises(AssertionError, match="by `s1 s2 s1 = s2 s1 s2`"):
        assert_laws(signed_counts, B3, pairs=100)
    with pytest.raises(AssertionError, match="inversion"):
        assert_invariant(sl2, B3, "inversion", pairs=100)
