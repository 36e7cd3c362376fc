import json
import random
from math import factorial

import pytest
from sympy import Matrix, factorint
from sympy.matrices.normalforms import invariant_factors

from algebra_dsl import AlgebraError
from algebra_dsl.symbolic import Answer, Budget, Engine, search
from algebra_dsl.theory.printing import format_word
from tests.symbolic.presentations import (
    FIGURE_EIGHT,
    HIGMAN,
    JONES,
    M11,
    PSL27,
    alternating,
    coxeter,
    engine,
    fibonacci,
)

ORDERS = [
    ("Cyclic(1)", 1),
    ("Cyclic(100003)", 100003),
    ("Dihedral(3000)", 6000),
    ("Free(0)", 1),
    ("Sym(12)", factorial(12)),
    ("Sym(30)", factorial(30)),
    ("product(Sym(5), Sym(5), Sym(5), Sym(5))", 120**4),
    ("product(Cyclic(11), Cyclic(12), Cyclic(13), Cyclic(14), Cyclic(15))", 360360),
    (PSL27, 168),
    (M11, 7920),
    (alternating(12), factorial(12) // 2),
    ("group G extends Braid(5) { law cube: s[1]^3 = 1 }", 155520),
    ("group G extends Sym(4) { law collapse: (s1 s2 s3)^2 = 1 }", 6),
    ("<a, b | a^2 = b^3 = (ab)^5>", 2280),
    ("<a, b | [a, b], a^6 = b^4, b^10>", 60),
    ("<a, b | a^2, b^3, (a b^-1)^5>", 60),
    (coxeter(3, 3, 3, 3, 3, 3, more=[(2, 7, 3)]), 696729600),
    (coxeter(5, 3, 3), 14400),
    (fibonacci(3), 8),
    (fibonacci(5), 11),
    (JONES, 14),
    ("semigroup S = <a | a^5 = a^2>", 4),
    ("monoid M = <a, b | a^2 = 1, b^3 = 1, (a b)^3 = 1>", 12),
    *(
        (text, "infinite")
        for text in (
            "Free(2)",
            "Braid(20)",
            "<s, t | s^2, t^3>",
            "<a, b | a^2, b^3, (a b)^7>",
            "<a, b, c | a^2, b^3, c^101, a b c>",
            "<a, b | a^2, b^4, (a b)^4>",
            "<a, t | t a^2 t^-1 = a^3>",
            "<a, b | a^3, b^3, (a b)^3, [a, b]^4 a^3 b^3 [b, a]^4, (b a)^6>",
            coxeter(3, 3, 3, 3, 3, 3, 3, more=[(2, 8, 3)]),
            coxeter(5, 3, 4),
            fibonacci(6),
            FIGURE_EIGHT,
            "monoid M = <p, q | p q = 1>",
            "monoid M = <a, b | a a = a, b b = b>",
            "monoid M = <a, b, c | aa = a, bb = b, cc = c, aba = bab, bcb = cbc, aca = cac>",
        )
    ),
]


@pytest.mark.parametrize(("text", "order"), ORDERS)
def test_order(text, order):
    found = engine(text)
    assert found.order() == order
    assert found.order_reason()


def test_standard_presentations(data_folder):
    for line in (data_folder / "presentations.jsonl").read_text().splitlines():
        row = json.loads(line)
        head = f"{row['kind']} G = <{', '.join(row['generators'])} | "
        free = engine(head + ">").theory
        relations = (" = ".join(format_word(w, free) for w in pair) for pair in row["relations"])
        found = engine(head + ", ".join(relations) + ">")
        assert found.order() == (row["order"] or "infinite"), row["name"]
        assert found.abelian_invariants() == row["abelian_invariants"], row["name"]


def test_abelian_invariants_agree_with_smith_form():
    draw = random.Random(0)
    for _ in range(60):
        rows = [[draw.randint(-9, 9) for _ in "abcd"] for _ in range(draw.randint(1, 5))]
        relators = (" ".join(f"{x}^{k}" for x, k in zip("abcd", row, strict=True)) for row in rows)
        factors = [abs(factor) for factor in invariant_factors(Matrix(rows)) if factor]
        powers = sorted(p**k for factor in factors for p, k in factorint(factor).items())
        found = engine(f"<a, b, c, d | {', '.join(relators)}>").abelian_invariants()
        assert found == [0] * (4 - len(factors)) + powers


def test_what_is_not_proved_is_unknown():
    higman = engine(HIGMAN, seconds=0.3, megabytes=2)
    assert higman.order() == "unknown"
    assert higman.order_reason() is None
    assert higman.abelian_invariants() == []
    assert higman.equal("a", "b") is Answer.UNKNOWN
    assert not higman.equal("a", "b")
    assert higman.equal("b^-1 a b", "a a") is Answer.YES
    assert higman.element_order("a") == "unknown"
    assert higman.normal_form("a") is None
    assert higman.faithful_action() is None


def test_memory_budget_is_kept():
    assert engine(M11, seconds=0.5, megabytes=0.02).order() == "unknown"
    assert engine(M11, megabytes=0.02).coset_action([]) is None


def test_an_interrupted_engine_still_answers(monkeypatch):
    found, advance = engine(PSL27), search.ProofSearch.advance

    def interrupted(self):
        advance(self)
        self._strategies.clear()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(search.ProofSearch, "advance", interrupted)
        with pytest.raises(KeyboardInterrupt):
            found.order()
    assert found.order() == 168


@pytest.mark.parametrize("limits", [(0, 1), (1, -5), (float("nan"), 1), ("1", 1)])
def test_bad_budgets_are_refused(limits):
    with pytest.raises(AlgebraError, match="positive number"):
        Budget(*limits)


def test_a_theory_without_words_is_refused():
    with pytest.raises(AlgebraError, match="no words"):
        engine("Lattice")


@pytest.mark.parametrize(
    ("kind", "generators", "law", "order", "invariants"),
    [
        ("group", "a, b", "(x): x^3 = 1", 27, [3, 3]),
        ("group", "a, b, c", "(x): x^2 = 1", 8, [2, 2, 2]),
        ("group", "a, b", "(x, y): x y = y x", "infinite", [0, 0]),
        ("group", "a, b", "(x, y): x y = y x \n law r: a^4 = 1, b^6 = 1", 24, [2, 3, 4]),
        ("group", "a, b", "(x): a x = x a \n law r: a^2 = 1, b^3 = 1", 6, [2, 3]),
        ("monoid", "a, b", "(x): x x = x", 7, []),
        ("semigroup", "a, b", "(x): x x = x", 6, []),
        ("semigroup", "a, b, c", "(x, y): x y = x", 3, []),
        ("monoid", "a, b, c", "(x, y): x y = x", 1, []),
    ],
)
def test_laws_with_variables_count(kind, generators, law, order, invariants):
    found = engine(f"{kind} G {{ generators {generators} \n law every{law} }}")
    assert (found.order(), found.abelian_invariants()) == (order, invariants)
    assert found.direct_factors() == [(tuple(found.presentation.generators), found.theory)]
    with pytest.raises(AlgebraError):
        found.coset_action([])


def test_words_are_not_told_apart_by_forgetting_a_law():
    text = "group G { generators a, b \n law nilpotent(x, y, z): [[x, y], z] = 1 }"
    found = Engine(engine(text).theory, Budget(0.5, 20))
    assert found.equal("[[a, b], a]", "1") is Answer.YES
    assert found.equal("a", "b") is Answer.NO
    assert found.equal("[[a^5 b^3, b^2 a^-7], a^4 b^9]", "1") is not Answer.NO
    assert found.element_order("a") == "infinite"
