"""Families whose orders are known, on both sides of each point where the engine changes method."""

import json
import random
from itertools import product
from math import factorial

import numpy as np
import pytest

from algebra_dsl.symbolic import native
from algebra_dsl.symbolic.cosets import enumeration
from algebra_dsl.symbolic.solvers import coordinates
from algebra_dsl.symbolic.verify import replay
from benchmarks import gap
from tests.symbolic.presentations import (
    M11,
    alternating,
    classes,
    engine,
    fibonacci,
    random_words,
)

pytestmark = pytest.mark.filterwarnings("error:algebra_dsl discarded")


def metacyclic(n, r=2):
    return f"<a, b | b^{n}, b^-1 a b = a^{r}>", n * abs(r**n - 1)


def dicyclic(n):
    return f"<a, b | a^{n} = b^2, a^b = a^-1>", 4 * n


def projective(p):
    """Behr and Mennicke's presentation of PSL(2, p)."""
    return f"<s, t | s^{p}, t^2, (s t)^3, (s^2 t s^{(p + 1) // 2} t)^3>", p * (p * p - 1) // 2


def heisenberg(n):
    return f"<a, b, c | a^{n}, b^{n}, [a, b] = c, [a, c], [b, c]>", n**3


FAMILIES = [
    # Tables that grow and renumber; elements that are listed up to n = 18; exponents of 64 bits.
    *(metacyclic(n) for n in (2, 5, 11, 14, 15, 16, 17, 18, 19, 58, 59, 60, 64, 90)),
    *(metacyclic(n, r) for n, r in ((9, 3), (7, -2), (8, -3), (40, 3))),
    # Relators that are too long for deductions, from n = 299.
    *map(dicyclic, (2, 3, 298, 299, 2000)),
    *map(projective, (5, 7, 13, 31, 37, 53)),
    *map(heisenberg, (2, 3, 17, 28)),
    # Towers from order 20,000; more than 31 relators from n = 10.
    *((alternating(n), factorial(n) // 2) for n in (5, 7, 8, 10)),
    (fibonacci(7), 29),
]


@pytest.mark.parametrize(("text", "order"), FAMILIES, ids=lambda value: str(value)[:40])
def test_order(text, order):
    assert engine(text).order() == order


@pytest.mark.parametrize("n", [5, 12, 19, 64])
def test_words_of_metacyclic_groups_agree_with_affine_maps(n):
    found, modulus = engine(metacyclic(n)[0]), 2**n - 1

    def affine(word):
        shift = turn = 0
        for letter in word:
            shift += {1: 1, -1: -1}.get(letter, 0) * pow(2, -turn, modulus)
            turn += {2: 1, -2: -1}.get(letter, 0)
        return shift % modulus, turn % n

    words = random_words(found.theory, 300, 6)
    expected = classes(map(affine, words.tolist()))
    assert classes(found.element_keys(words)) == expected
    assert (found.element_order("a"), found.element_order("a b")) == (modulus, n)
    assert found.equal(f"b^-{n - 1} a^2 b^{n - 1}", "a") == "yes"
    assert found.equal("a^b", "a") == "no"
    for word in words[:10].tolist() if n < 20 else ():
        assert affine(found.normal_form(word)) == affine(word)


def test_a_power_as_long_as_the_order():
    found = engine(metacyclic(16)[0])
    assert (found.equal("a^65535", "1"), found.equal("a^21845", "1")) == ("yes", "no")


SWITCHES = [
    (native, "_SECONDS_BEFORE_COMPILING", 0),
    (native, "_SECONDS_BEFORE_COMPILING", np.inf),
    (enumeration, "_SPARE_COSETS", 1),
    (enumeration, "_LOGGED_MOVES", 1),
    (enumeration, "_MOST_NEWS", 1),
    (enumeration, "_LONGEST_DEDUCED", 4),
    (coordinates, "_LISTED_ENTRIES", 0),
]


@pytest.mark.parametrize(("module", "name", "value"), SWITCHES)
def test_no_switch_changes_an_answer(module, name, value, monkeypatch):
    draw = random.Random(0)
    cases = [metacyclic(draw.randint(3, 6), draw.choice((2, 3, -2))) for _ in range(3)]
    cases += [projective(11), dicyclic(draw.randint(5, 30)), heisenberg(draw.randint(3, 7))]

    def answers(text):
        found = engine(text)
        words = random_words(found.theory, 40, 7)
        assert all(found.equal(found.normal_form(word), word) for word in words[:5].tolist())
        numbers = found.element_numbers(words, prefixes=True).ravel().tolist()
        return found.order(), classes(numbers), list(found.element_orders(words))

    usual = [answers(text) for text, _ in cases]
    monkeypatch.setattr(module, name, value)
    assert [answers(text) for text, _ in cases] == usual
    assert [each[0] for each in usual] == [order for _, order in cases]


def test_exponents_past_the_limit_still_give_the_order(monkeypatch):
    monkeypatch.setattr(native, "_SECONDS_BEFORE_COMPILING", np.inf)
    monkeypatch.setattr(replay, "_LIMIT", 3)
    for text, order in (metacyclic(6), projective(7), dicyclic(9)):
        assert engine(text).order() == order


def test_hard_orders(data_folder):
    for line in (data_folder / "hard_orders.jsonl").read_text().splitlines():
        row = json.loads(line)
        assert not row["must"] or engine(row["text"]).order() == row["order"], row


@pytest.mark.skipif(not gap.is_installed(), reason="needs GAP")
def test_orders_agree_with_gap():
    powers = product((2, -2), (3, -3), (2, 3, 4, 5))
    texts = [M11, *(f"<a, b | a^{i} = b^{j} = (a b)^{k}>" for i, j, k in powers)]
    engines = list(map(engine, texts))
    theirs = gap.orders([found.theory for found in engines])
    assert [found.order() for found in engines] == [order for order, _ in theirs]
