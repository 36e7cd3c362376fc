from random import Random

import pytest

import algebra_dsl as ad
from algebra_dsl.laws.words.alphabet import read_letters
from algebra_dsl.laws.words.rewrites import rewrites_of


@pytest.mark.parametrize(
    ("text", "letters", "laws"),
    [
        ("Cyclic(5)", [-1], {"order"}),
        ("Braid(4)", [1, 2, 3], {"braid", "far"}),
        ("Braid(4)", [0, 1, -1, 3], {"identity", "inverse", "far"}),
        ("group G { generators x, y \n law commute: [x, y] = 1 }", [1, 2], {"commute"}),
        ("group G { generators a, b \n law q: a b a = b, b a b = a }", [1, 2], {"q", "inverse"}),
        ("group G { generators a, b \n law q: a^3 = b^2 = [a, b]^2 = 1 }", [1, 2], {"q"}),
    ],
)
def test_rewrites_are_spelled_in_the_letters_and_stay_true(text, letters, laws):
    theory = ad.theory(text)
    rewrites, engine = rewrites_of(theory, Random(0), letters=letters), ad.Engine(theory)
    assert {each.law for each in rewrites} == laws
    assert len(rewrites) >= sum(set(map(abs, r.lhs)) <= set(letters) for r in theory.relations)
    for each in rewrites:
        assert set(each.lhs + each.rhs) <= set(letters)
        assert engine.equal(each.lhs, each.rhs) is ad.Answer.YES


def test_letters_may_be_named():
    assert read_letters(["s1", "s2^-1", 0, 1], ad.theory("Braid(3)")) == (1, -2, 0)


@pytest.mark.parametrize("letters", [[], [0], [3], [1.0], ["s1 s2"], "12", 4])
def test_bad_letters_are_refused(letters):
    with pytest.raises(ad.AlgebraError, match="`letters`"):
        read_letters(letters, ad.theory("Braid(3)"))
