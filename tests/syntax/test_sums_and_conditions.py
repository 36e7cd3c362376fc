from fractions import Fraction

import pytest

import algebra_dsl as ad
from algebra_dsl.compiler.encoding import decode, encode
from algebra_dsl.syntax import parse_term
from algebra_dsl.theory import REAL, Apply, Comparison, HornLaw, Variable
from algebra_dsl.theory.polynomials import polynomial, ring_relations

METRIC = "theory M { sort P op d(p: P, q: P) -> Real %s }"
MERGING = "theory M extends Monoidal { op unit() -> Hom[0, 1] op merge() -> Hom[2, 1] %s }"
CANCEL = "theory C extends Semigroup { law cancel(a, b, c): a = b when a * c = b * c }"


@pytest.mark.parametrize(
    "text",
    [
        "ring Q = <i, j | i^2 = j^2 = -1, i j = -j i>",
        "ring <d, x | d x - x d = 1>",
        "Hecke(4, 1/2)",
        "TemperleyLieb(3, 2*cos(pi/7))",
        "Clifford(1, 3)",
        CANCEL,
        "theory T { op f(x) law a(x, y): f(x) ≥ -0.5 when x > 0 and x != y, x = y when f(x) = y }",
        METRIC % "law a(p, q, r): 0 <= d(p, r) <= max(d(p, q), 2 d(q, r))^2 / 3",
        MERGING % "law unital(f): unit ⊗ f >> merge = f",
        MERGING % "law swap(f, g): f ⊗ g >> merge = g ⊗ f >> merge",
        "theory N extends Group { op n(x) -> Real op scale(t: Real, x) as * "
        "law a(t, x): n(t x^-1) = abs(t) n(x), n(1) = 1 }",
        "theory H { sort A of Semiring, B of Sym(3) op e(a: A) -> B law h(a): e(a + 1) = e(a) s1 }",
    ],
)
def test_they_are_printed_and_saved_as_they_were_read(text):
    theory = ad.theory(text)
    assert ad.theory(str(theory)) == theory == decode(*encode(theory))
    assert theory._repr_latex_().startswith("$$")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(a - 2)(a + 1)", {(1, 1): 1, (1,): -1, (): -2}),
        (
            "1/2 a b - b/4 + 0.5",
            {(1, 2): Fraction(1, 2), (2,): Fraction(-1, 4), (): Fraction(1, 2)},
        ),
        ("[a, b] + {a, b}", {(1, 2): 2}),
        ("-ab^2 * 3", {(1, 2, 2): -3}),
        ("sqrt(2) a sqrt(2) - (a + b)^0", {(1,): 2, (): -1}),
    ],
)
def test_sums_are_multiplied_out(text, expected):
    assert polynomial(parse_term(text, ad.theory("ring <a, b |>"))) == expected


def test_a_ring_extends_a_monoid_and_a_lone_term_is_zero():
    program = ad.parse("monoid M = <a | a^2 = a> ring R(q) extends M { law z: q(a - 1)^2 }")
    relations = ring_relations(program.theory("R(3)"))
    assert relations == {"r1": [{(1, 1): 1, (1,): -1}], "z": [{(1, 1): 3, (1,): -6, (): 3}]}


def test_a_guarded_law_is_no_equation():
    theory = ad.theory(CANCEL)
    law = theory.law("cancel")
    assert isinstance(law, HornLaw)
    assert not hasattr(law, "equations")
    assert [each.name for each in theory.equational_laws] == ["associativity"]
    assert law.clauses[0].conclusions == (Comparison(Variable("a"), "=", Variable("b")),)
    guarded = ad.theory("monoid M { generators a law l(x, y): x = y when x a = y a }")
    assert guarded.kind == "theory"
    assert not guarded.relations
    with pytest.raises(ad.AlgebraError, match="`l` is not a plain equation"):
        ad.Engine(guarded)


def test_a_condition_does_not_make_a_semigroup():
    text = "theory T { op m(x, y) as * law l(a, b, c): (a * b) * c = a * (b * c) when a = b }"
    assert ad.theory(text).word_operations is None


def test_sorts_choose_among_the_meanings_of_a_symbol():
    theory = ad.theory(
        "theory H { sort A of Monoid, B of Monoid op e(a: A) -> B law h(a): e(a * 1) = e(a) * 1 }"
    )
    (equation,) = theory.law("h").equations
    a = Variable("a")
    assert equation.lhs == Apply("e", (Apply("product_A", (a, Apply("identity_A"))),))
    assert equation.rhs == Apply("product_B", (Apply("e", (a,)), Apply("identity_B")))


def test_extents_that_may_be_zero_are_not_guessed():
    law = ad.theory(MERGING % "law l(f, g): f ⊗ g >> merge = merge, g = merge >> unit ⊗ wire")
    assert [str(each.sort) for each in law.law("l").variables] == ["Hom[0, 0]", "Hom[2, 2]"]
    with pytest.raises(ad.AlgebraError, match="can't be inferred"):
        ad.theory(MERGING % "law l(f, g): f ⊗ g = wire")


def test_declared_names_win():
    assert ad.theory("<when, and, ring | when and when = ring>").relations[0].lhs == (1, 2, 1)
    assert ad.parse("group ring = <a | a^2>").theory("ring").kind == "group"
    own = ad.theory("theory T { sort Real op le(x, y) as ≤ law l(a): a ≤ a = a }")
    assert REAL not in own.sorts
    assert not own.horn_laws


@pytest.mark.parametrize(
    ("text", "message", "place"),
    [
        (MERGING % "law l: merge = wire", "the extents differ", "wire"),
        (MERGING % "op cap() -> Hom[0, -1]", "less than 0", "-1"),
        (METRIC % "law l(p, q): p = q when d(p, q) <= q", "the sorts differ", "q"),
        (METRIC % "law l(p, q): d(p, q) = 0 when p <= 1", "the sorts differ", "1"),
        (METRIC % "law l(p): d(p, p) / (1 - 1) = 0", "division by zero", "d(p, p) / (1 - 1)"),
        (METRIC % "law l(p): d(p, p) < 1", "only after `when`", "<"),
        (METRIC % "law l(p): p = p when d(p, p)", "compares nothing", "d(p, p)"),
        ("ring L(d) { generators e law l: e / d } ring M = L(0)", "division by zero", "d"),
        ("Hecke(3, 1/0)", "division by zero", "1/0"),
        ("ring <a | a^-1 = a>", "need not have inverses", "a^-1"),
        ("ring <a | a^2 = I>", "is not real", "I"),
        ("ring <a, b | (a + b)^100>", "past the limit", "(a + b)^100"),
        ("ring R { generators a law l: a >= 0 }", "plain equations", "l"),
        ("ring R { generators a law l(x): x a = a x }", "no variables", "x"),
        ("ring R extends Sym(3) {}", "rings and presented monoids", "R"),
        ("monoid M extends Hecke(2, 1) {}", "only a `ring`", "M"),
        ("theory T { sort S of Grid }", "cannot be put on a sort", "Grid"),
    ],
)
def test_faults_are_pointed_at(text, message, place):
    with pytest.raises(ad.AlgebraError, match=message) as caught:
        ad.parse(text)
    assert caught.value.span.text == place


def test_each_sort_has_its_own_inverse():
    head = "theory H { sort A of Group, B of Group op f(a: A) -> B law i(a): "
    short = ad.theory(head + "f(a^-1) = f(a)^-1, f(a^-2) = f(a)^-2 }")
    twice = "f(inverse_A(a) * inverse_A(a)) = inverse_B(f(a)) * inverse_B(f(a)) }"
    assert short == ad.theory(head + "f(inverse_A(a)) = inverse_B(f(a)), " + twice)
