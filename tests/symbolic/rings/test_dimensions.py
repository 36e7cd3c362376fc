import json
from itertools import product
from random import Random

import pytest
import sympy

import algebra_dsl as ad
from algebra_dsl.budget import Budget, Meter
from algebra_dsl.cli import main
from algebra_dsl.symbolic.rings.groebner import Groebner
from algebra_dsl.symbolic.verify.rejection import Rejected
from algebra_dsl.symbolic.verify.rings import CompleteRules


def engine(text, seconds=10):
    return ad.Engine(ad.theory(text), Budget(seconds))


@pytest.mark.parametrize(
    ("text", "dimension"),
    [
        ("TemperleyLieb(7, 2)", 429),
        ("TemperleyLieb(5, sqrt(2))", 42),
        ("TemperleyLieb(5, 0)", 42),
        ("Hecke(5, 3/2)", 120),
        ("Clifford(3, 5)", 256),
        ("Clifford(0, 0)", 1),
        ("ring <a, b | a^2 = b^3 = (a b)^5 = 1>", 60),
        ("ring <a, b | a b = 1, a^2 = 0>", 0),
        ("ring <a, b | a^2 = 2, b = sqrt(2) a, b^2 = 4>", 2),
        ("ring <a, b | a^2 = 2, b = 1.4142135623730951 a, b^2 = 4>", 0),
        ("ring <d, x | d x - x d = 1>", "infinite"),
        ("ring <a, b | a b a = b a b>", "infinite"),
        ("ring <a, b | a b a = b a b, a^2 b - b a^2 = 1 + b^3 a^4 - a^3 b^4 a>", "unknown"),
    ],
)
def test_dimensions(text, dimension):
    assert engine(text, 0.2 if "a b a" in text else 10).dimension() == dimension


@pytest.mark.parametrize("seed", range(6))
def test_commutative_rings_agree_with_sympy(seed):
    random, (x, y) = Random(seed), sympy.symbols("x y")
    lower = [1, x, y, x * y, x * y**2]
    relations = [top + sum(random.randint(-1, 1) * each for each in lower) for top in (x**4, y**4)]
    relations = [(x - random.randint(0, 1)) * relations[0], relations[1], y * relations[0]]
    leads = [
        each.monoms("grlex")[0] for each in sympy.groebner(relations, x, y, order="grlex").polys
    ]
    normal = [
        m
        for m in product(range(20), repeat=2)
        if not any(a <= m[0] and b <= m[1] for a, b in leads)
    ]
    text = ", ".join(str(sympy.expand(each)) for each in relations)
    assert engine(f"ring <x, y | [x, y], {text}>").dimension() == len(normal)


def test_equality_and_normal_forms():
    quaternions = engine("ring <i, j | i^2 = -1, j^2 = -1, i j = -j i>")
    assert quaternions.basis() == [(), (1,), (2,), (1, 2)]
    assert (quaternions.equal("(i j)^2", "-1"), quaternions.equal([1, 2], "j i")) == ("yes", "no")
    assert quaternions.normal_form("(1 + j i)^2 / 4") == "-1/2 i j"
    with pytest.raises(ad.AlgebraError, match="is a ring"):
        quaternions.order()
    braids = engine("ring <a, b | a b a = b a b>", 0.3)
    assert (braids.equal("a^2 b a", "b a b^2"), braids.equal("a", "b")) == ("yes", "no")
    assert braids.equal("a b", "b a") != "yes"


@pytest.mark.parametrize(
    ("text", "has_obstacle"),
    [
        ("ring <d, x | d x - x d = 1>", True),
        ("ring <a, b, c, d | a b = 1, c d = 1, b a + d c = 1>", True),
        ("ring <d, x | d x - 2 x d = 1>", False),
        ("ring <p, q | p q = 1>", False),
        ("ring <a, c | {a, c} = 1, a^2, c^2>", False),
    ],
)
def test_traces_that_disagree(text, has_obstacle):
    assert bool(engine(text).obstacle()) == has_obstacle


def test_the_verifier_rejects_what_is_not_a_groebner_basis(monkeypatch):
    meter, square, swap = Meter(Budget()), {"aa": 1, "": -1}, {"ba": 1, "ab": -2}
    for rules in ([square], [square, swap]):
        with pytest.warns(RuntimeWarning, match="does not reduce"), pytest.raises(Rejected):
            CompleteRules(rules, [square, swap], meter)
    add_rule = Groebner._add_rule

    def with_a_false_rule(self, lead, place):
        self.facts[place] = {lead: 1}
        add_rule(self, lead, place)

    monkeypatch.setattr(Groebner, "_add_rule", with_a_false_rule)
    with pytest.warns(RuntimeWarning, match="discarded"):
        assert engine("ring <a, b | a^2 = 1, b^2 = 1, b a = 2 a b>").dimension() == "unknown"


def test_inspect(capsys):
    main(["inspect", "TemperleyLieb(3, 2)", "--json"])
    facts = json.loads(capsys.readouterr().out)
    assert (facts["dimension"], facts["basis"]) == (5, ["1", "e1", "e2", "e1 e2", "e2 e1"])
    main(["inspect", "ring <d, x | d x - x d = 1>"])
    printed = capsys.readouterr()
    assert "infinite" in printed.out
    assert "no matrices represent it" in printed.err
