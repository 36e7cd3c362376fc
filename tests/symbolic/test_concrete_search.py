"""The engine on groups that are given by what they do."""

import numpy as np
import pytest
from sympy.combinatorics import Permutation
from sympy.combinatorics.named_groups import DihedralGroup

import algebra_dsl as ad
from tests.given_groups import MODULAR, SQUARE, puzzle

TRUE, FALSE = ad.Answer.YES, ad.Answer.NO


def test_words_mean_what_they_do_in_sympy():
    cube = puzzle("Cube")
    engine, moves = ad.Engine(cube), ad.to_sympy(cube).generators
    words = np.random.default_rng(0).choice(cube.alphabet, (20, 12))
    products = [
        Permutation.rmul(*(moves[abs(k) - 1] ** int(np.sign(k)) for k in word[::-1]))
        for word in words
    ]
    assert list(engine.element_orders(words)) == [product.order() for product in products]
    assert engine.element_order("R U") == 105
    assert (engine.equal("U D", "D U"), engine.equal("U R", "R U")) == (TRUE, FALSE)


def test_the_first_permutation_of_a_word_acts_first():
    engine = ad.Engine(ad.theory("permutations(a=(1,2), b=(2,3), c=(1,3,2))"))
    assert (engine.equal("a b", "c"), engine.equal("b a", "c")) == (TRUE, FALSE)


def test_equal_words_share_a_normal_form_and_a_number():
    engine = ad.Engine(puzzle("M24"))
    word, longer = (1, 2, 3, -2), (1, 2, 3, 2, 2, 2, 2)
    form = engine.normal_form(word)
    assert form == engine.normal_form(longer)
    assert engine.equal(form, word) is TRUE
    numbers = engine.element_numbers(np.array([[*word, 0, 0, 0], longer, [1, 2, 3, 0, 0, 0, 0]]))
    assert numbers[0] == numbers[1] != numbers[2]


@pytest.mark.parametrize(
    "text",
    [
        MODULAR,
        "matrices([[3/5, -4/5], [4/5, 3/5]])",
        "matrices([[1/2, -433/500], [433/500, 1/2]])",
        "matrices([[cos(1), -sin(1)], [sin(1), cos(1)]])",
        "matrices([[-1, 0], [0, 1]], [[-1, 1], [0, 1]])",
        "matrices([[1, 1], [1, -1]]/sqrt(2), [[1, 0], [0, exp(I*pi/4)]])",
    ],
)
def test_a_short_word_proves_a_group_infinite(text):
    engine = ad.Engine(ad.theory(text))
    assert engine.order() == "infinite"
    assert "has infinite order" in engine.order_reason()


def test_matrices_that_round_alike_are_not_equal():
    engine = ad.Engine(ad.theory("matrices(a=[[1, 1], [0, 1]], b=[[1, 1 + 1/10^20], [0, 1]])"))
    assert (engine.equal("a", "b"), engine.equal("a b", "b a")) == (FALSE, TRUE)
    # The entries of this word pass 2^64.
    assert ad.Engine(ad.theory(MODULAR)).equal("(a b)^100", "(a b)^100 a") is FALSE


def test_a_product_asks_each_factor():
    assert ad.Engine(ad.theory(f"product(Alt(4), {SQUARE}, Cyclic(5))")).order() == 480
    engine = ad.Engine(ad.theory(f"free_product(Alt(4), {MODULAR})"))
    assert (engine.equal("(a b^-1)^6 a1^3", "1"), engine.equal("a a1", "a1 a")) == (TRUE, FALSE)


def test_a_split_by_element_leaks_nothing():
    theory = ad.theory("permutations(l=(1..5), x=(1,2))")
    moves = ad.find_representation(theory).matrices
    letters = np.concatenate([np.eye(5)[None], moves, moves[::-1].mT])
    train, test = (
        {np.linalg.multi_dot(letters[word]).tobytes() for word in part.words}
        for part in ad.sample(theory, 1000).split("element")
    )
    assert len(test) > 10
    assert not train & test


def test_sympys_permutation_groups_go_there_and_back():
    theory = ad.from_sympy(DihedralGroup(6), "Hexagon")
    assert (theory.name, ad.Engine(theory).order()) == ("Hexagon", 12)
    assert ad.to_sympy(theory).generators == DihedralGroup(6).generators


def test_a_product_has_no_numbers_if_a_factor_has_none(monkeypatch):
    monkeypatch.setattr("algebra_dsl.symbolic.concrete_search._ORBIT_WORK", 0)
    factor = "matrices(mod=5, a=[[1, 1], [0, 1]], b=[[1, 0], [1, 1]])"
    engine = ad.Engine(ad.theory(f"product({factor}, Cyclic(2))"))
    assert (engine.order(), engine.element_numbers(np.array([[1, 2, 3]]))) == (240, None)
