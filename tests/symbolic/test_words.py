"""Every solver against plain references: its own action, the relations, and matrices."""

import random
from fractions import Fraction

import numpy as np
import pytest
from sympy.combinatorics import Permutation, PermutationGroup

from algebra_dsl import AlgebraError
from algebra_dsl.symbolic import Answer
from algebra_dsl.theory.words import free_reduce, invert, padded
from tests.symbolic.presentations import (
    FIGURE_EIGHT,
    HEISENBERG,
    JONES,
    M11,
    PSL27,
    Q8,
    alternating,
    apply,
    classes,
    coxeter,
    engine,
    fibonacci,
    random_words,
    satisfies,
)

FINITE = [
    "Cyclic(12)",
    "Dihedral(15)",
    "Sym(5)",
    "Sym(22)",
    "product(Sym(4), Cyclic(6), Dihedral(4))",
    "<a, b, c | [a, b], [a, c], [b, c], a^6 = b^4, b^10 = c^-3, c^4>",
    "<a, b | a^2, b>",
    "<a, b, c, d | c = a b, d = c a, a^2, b^3, c^7, [a, b]^4>",
    "group G extends Sym(9) { generators t \n law cycle: t = s1 s2 s3 }",
    Q8,
    PSL27,
    alternating(9),
    coxeter(5, 3),
    coxeter(3, 4, 3),
    fibonacci(5),
    JONES,
    "monoid M = <a, b | a^3 = a, b^4 = b^3, a b = b a>",
]
INFINITE = [
    "Free(2)",
    "Braid(3)",
    "Braid(6)",
    "product(Braid(3), Cyclic(4))",
    "<s, t | s^2, t^3>",
    "<a, b | [a, b], a^4 = b^6>",
    "<a, b | a^2, b^3, (a b)^7>",
    "<a, b | a^3, b^4, (a b^-1)^5>",
    "<a, b, c | a^2, b^3, c^7, a b c>",
    "<a, t | t a t^-1 = a^2>",
    "<a, b, c, d | [a, b] [c, d]>",
    HEISENBERG,
    coxeter(4, 4),
    coxeter(7, 3, 0),
    "monoid M = <p, q | p q = 1>",
    "monoid M = <a, b, c | aba = bab, bcb = cbc, ac = ca>",
    "monoid M = <a, b | a^2 = 1, b^3 = b^2>",
]


@pytest.mark.parametrize("text", FINITE + INFINITE)
def test_normal_forms_keys_and_equality_agree(text):
    found, draw = engine(text), random.Random(0)
    words = []
    for word in random_words(found.theory, 40, 6).tolist():
        relation = draw.choice(found.theory.relations or [None])
        sides = (relation.lhs, relation.rhs) if relation else ((1, -1), ())
        words += [(*word[:3], *side, *word[3:]) for side in sides]
    forms = [found.normal_form(word) for word in words]
    keys = found.element_keys(padded(words))
    assert forms[::2] == forms[1::2]
    assert classes(forms) == classes(keys)
    assert len(set(keys)) > 1
    assert found.element_keys(padded(forms)) == keys
    for one, other in zip(range(30), range(1, 31), strict=True):
        assert found.equal(words[one], words[other]) is Answer.of(keys[one] == keys[other])
    assert found.normal_form([]) == ()


@pytest.mark.parametrize("text", FINITE)
def test_finite_solvers_agree_with_their_action(text):
    found = engine(text)
    action, words = found.faithful_action(), random_words(found.theory, 30, 9)
    assert satisfies(action, found.theory)
    if found.theory.kind == "group":
        assert (
            PermutationGroup([Permutation(row) for row in action.tolist()]).order() == found.order()
        )
    maps = [apply(action, word[:end]) for word in words for end in range(1, 10)]
    numbers = found.element_numbers(words, prefixes=True)
    assert classes(numbers.ravel()) == classes(maps)
    assert 0 <= numbers.min() <= numbers.max() < found.order()
    assert (numbers[:, -1] == found.element_numbers(words)).all()
    assert found.element_numbers(np.zeros((1, 0), dtype=int)).tolist() == [0]
    for word, order in zip(words[:8].tolist(), found.element_orders(words[:8]), strict=True):
        assert order == found.element_order(word)
        assert order == len({apply(action, word * power) for power in range(1, order + 3)})


@pytest.mark.parametrize(
    ("text", "degree"),
    [("Sym(12)", 12), (PSL27, 7), (M11, 11), (Q8, 8), ("Dihedral(15)", 8), ("Cyclic(30)", 10)],
)
def test_faithful_actions_are_small(text, degree):
    assert engine(text).faithful_action().shape[1] == degree


def _matrices(*generators):
    return [np.array(matrix, dtype=object) for matrix in generators]


@pytest.mark.parametrize(
    ("text", "matrices"),
    [
        (
            "<a, t | t a t^-1 = a^2>",
            _matrices(
                [[1, 1], [0, 1]], [[2, 0], [0, 1]], [[Fraction(1, 2), 0], [0, 1]], [[1, -1], [0, 1]]
            ),
        ),
        (
            "<a, b | a^4, a^2 = b^3>",
            _matrices([[0, -1], [1, 0]], [[0, -1], [1, 1]], [[1, 1], [-1, 0]], [[0, 1], [-1, 0]]),
        ),
    ],
)
def test_rewriting_agrees_with_faithful_matrices(text, matrices):
    found, identity = engine(text), np.eye(2, dtype=object)
    words, table = random_words(found.theory, 300, 7), [identity, *matrices]
    products = [tuple(np.linalg.multi_dot([table[k] for k in word]).ravel()) for word in words]
    assert classes(found.element_keys(words)) == classes(products)


@pytest.mark.parametrize(
    ("text", "word", "order"),
    [
        ("Braid(4)", "s1 s2^-1", "infinite"),
        ("Braid(3)", "s1 s2 s1 (s2 s1 s2)^-1", 1),
        ("<s, t | s^2, t^3>", "s t s", 3),
        ("<s, t | s^2, t^3>", "s t", "infinite"),
        ("<a, b | a^2, b^3, (a b)^7>", "b^-1 a b^2", 7),
        ("<a, b | a^2, b^3, (a b)^7>", "[a, b]", "infinite"),
        (coxeter(6, 3), "s1 s2", 6),
        (coxeter(6, 3), "s1 s2 s3", "infinite"),
        (coxeter(3, 4, 3, 3), "s1 s2 s3 s4", 12),
        (HEISENBERG, "x z x^-1", "infinite"),
        ("<a, t | t a t^-1 = a^2>", "t^-1 a t", "infinite"),
        ("<a, b | a^4, a^2 = b^3>", "a b a^-1", 6),
        ("<a, b | a^4, a^2 = b^3>", "a b", "infinite"),
        (FIGURE_EIGHT, "[a, b]", "infinite"),
        ("product(Cyclic(4), Free(1))", [1, 2], "infinite"),
        ("monoid M = <a | a^7 = a^3>", "a^2", 3),
        ("monoid M = <p, q | p q = 1>", "q p", 1),
    ],
)
def test_element_order(text, word, order):
    assert engine(text).element_order(word) == order


def test_words_are_decided_without_a_general_method():
    knot = engine(FIGURE_EIGHT, seconds=3)
    assert knot.equal("a b", "b a") is Answer.NO
    assert knot.equal("b a^-1 b a b^-1 a b", "b^2 a^-1 b a") is Answer.YES
    both = engine(f"product({FIGURE_EIGHT}, Cyclic(2))", seconds=3)
    assert both.equal([1, 3, 2, 3], [1, 2]) is Answer.YES
    assert both.equal([1, 3], [1]) is Answer.NO


def _artin_action(word, strands):
    """Braids act faithfully on the free group."""
    images = [(k,) for k in range(1, strands + 1)]
    for letter in filter(None, word):
        place = abs(letter) - 1
        x, y = images[place : place + 2]
        moved = (x + y + invert(x), x) if letter > 0 else (y, invert(y) + x + y)
        images[place : place + 2] = map(free_reduce, moved)
    return tuple(images)


@pytest.mark.parametrize(
    ("text", "letters"),
    [
        ("Braid(4)", (1, 2, 3)),
        ("<m, p, q | [q, p], m q m = q m q, m^p = p^(m^-1)>", (2, 1, 3)),
        ("<x, y, z | x y^-1 x = y^-1 x y^-1, y z y = z y z, x^z = x>", (1, -2, -3)),
        ("group B extends Braid(4) { law central: [(s1 s2 s3)^4, s1] = 1 }", (1, 2, 3)),
    ],
)
def test_braids_are_recognised_and_agree_with_the_artin_action(text, letters):
    found = engine(text)
    assert "Garside" in found.word_method()
    words = random_words(found.theory, 500, 6)
    renamed = np.array([0, *letters, *invert(letters)])[words]
    expected = classes(_artin_action(word, 4) for word in words)
    assert classes(found.element_keys(renamed)) == expected
    assert classes(map(found.normal_form, renamed)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "<a, b, c | aba = bab, bcb = cbc>",
        "<a, b, c | aba = bab, bcb = cbc, aca = cac>",
        "<a, b | aba = bab, a^5>",
        "monoid M = <a, b | a aba = a bab>",
    ],
)
def test_near_misses_are_not_braid_groups(text):
    assert "Garside" not in (engine(text, seconds=0.05).word_method() or "")


def test_long_braids_do_not_overflow():
    found = engine("Braid(3)")
    word = (1, -2) * 100
    keys = found.element_keys(
        padded([(*word, 1, 2, 1), (*word, 2, 1, 2), word, word + invert(word)])
    )
    assert classes(keys) == [0, 0, 1, 2]
    assert keys[3:] == found.element_keys(np.zeros((1, 1), dtype=int))


def test_long_words_keep_their_precision_in_a_hyperbolic_group():
    found = engine(coxeter(7, 3, 0))
    word = tuple(random_words(found.theory, 1, 600)[0])
    assert found.normal_form((*word, 1, 2, *invert(word)) * 7) == ()


@pytest.mark.parametrize("words", [[[3]], [[1.5]], [1, 2], [[-3]]])
def test_bad_batches_are_refused(words):
    with pytest.raises(AlgebraError):
        engine("Sym(3)").element_keys(np.array(words))
