import pytest

from algebra_dsl.syntax import parse_theory, read_theory
from tests.syntax.reading import assert_refused, refusal, relations

CYCLIC_6 = [([1, 1], []), ([2, 2, 2], []), ([-1, -2, 1, 2], [])]


@pytest.mark.parametrize(
    "text",
    [
        'F := FreeGroup("a", "b");; G := F / [F.1^2, F.2^3, Comm(F.1, F.2)];',
        'F := FreeGroup(["a", "b"]); AssignGeneratorVariables(F); G := F / [a^2, b^3, a^-1*a^b];',
        "F := FreeGroup(2); x := F.1; y := F.2; n := 3; # C6\n"
        "r := [x^2, y^n]; Add(r, Comm(x, y)); F/r",
        'F := FreeGroup(2, "x"); g := GeneratorsOfGroup(F);'
        "G := F/[g[1]^2, F.x2^3]/[Comm(g[1], g[2])];",
        'F := FreeGroup("a", "b"); G := F / ParseRelators(F, "a^2 = b^3 = 1, ABab"); Size(G);',
        'F := FreeGroup("a", "b"); G := F / ParseRelators(F, "a2, (b)3, a-1Bab"); IsSolvable(G);',
        "F := FreeGroup(2); p := 2; G := F / [F.1^(2*p-2), F.2^(1+p*1), Comm(F.1, F.2)];",
        "gap> f := FreeGroup(2);\n<free group on the generators [ f1, f2 ]>\n"
        "gap> g := f / [f.1^2, f.2^3,\n> Comm(f.1, f.2)];;\ngap> Size(g);\n6",
    ],
)
def test_gap(text):
    assert relations(text, "gap") == CYCLIC_6


@pytest.mark.parametrize(
    "text",
    [
        "G<a,b> := Group<a,b | a^2 = b^3 = 1, (a,b)>;",
        "Group<x, y |\n  x^2, y^3, // orders\n  (x, y)\n>",
        "F<a,b> := FreeGroup(2); R := {a^2 = Id(F), b^3}; G := quo<F | R, (a,b)>; print #G;",
        "> F := FreeGroup(2); /* two */\n"
        "> G<s,t>, f := quo<F | F.1^2, F.2^3 = F!1, (F.1,F.2)>;\n> #G;\n6",
    ],
)
def test_magma(text):
    assert relations(text, "magma") == CYCLIC_6


def test_monoids():
    gap = parse_theory('F := FreeMonoid("p", "q"); M := F / [[F.1*F.2, One(F)]];', "gap")
    magma = parse_theory("M<p,q> := Monoid<x,y | x*y = 1>;", "magma")
    assert gap == magma == parse_theory("monoid <p, q | p q = 1>")


def test_a_variable_is_one_factor():
    text = "F := FreeGroup(2); w := F.1*F.2; v := F.1^2; G := F / [w^2, v^2];"
    assert relations(text, "gap") == [([1, 2, 1, 2], []), ([1, 1, 1, 1], [])]


def test_products():
    text = "F := FreeGroup(1); G := F / [F.1^2]; H := DirectProduct(G, G);"
    assert relations(text, "gap") == relations("product(Cyclic(2), Cyclic(2))")


def test_from_a_file(tmp_path):
    (tmp_path / "c2.g").write_text("F := FreeGroup(1);\nG := F / [F.1^2];\n")
    assert read_theory(str(tmp_path / "c2.g"), "gap").relations[0].lhs == (1, 1)


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [
        ("F := FreeGroup(2); G := F / [F.3];", "F.3", "outside 1..2"),
        ('F := FreeGroup("a"); G := F / [b];', "b", "not been defined"),
        ("F := FreeGroup(2); G := DerivedSubgroup(F);", "DerivedSubgroup(F)", "not understood"),
        (
            "F := FreeGroup(1); r := []; for i in [1..2] do Add(r, F.1^i); od; F / r;",
            "for",
            "Loops",
        ),
        ('F := FreeGroup("a b");', '"a b"', "a name"),
        ("F := FreeGroup(1); r := [F.1]; Remove(r); F / r;", "Remove(r)", "not understood"),
        ("F := FreeGroup(1000000000);", "1000000000", "limit"),
        ('F := FreeGroup("a"); G := F / ParseRelators(F, "a^2, c");', "c", "not a generator"),
    ],
)
def test_refusals(text, marked, words):
    assert_refused(text, marked, words, "gap")


def test_a_word_that_doubles_is_refused():
    text = "F := FreeGroup(1); w := F.1;" + "w := w*w;" * 200 + "G := F / [w];"
    assert "limit" in refusal(parse_theory, text, "gap").message


def test_a_script_without_a_group():
    assert "defines no group" in refusal(parse_theory, "n := 3;", "gap").message
