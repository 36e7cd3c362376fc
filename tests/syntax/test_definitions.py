import pytest

from algebra_dsl.syntax import parse_document, parse_theory
from tests.syntax.reading import assert_refused, refusal, relations


def law_names(theory):
    return [law.name for law in theory.laws if not law.variables]


def test_parameters_families_and_loops():
    document = parse_document("""
        group Fibonacci(r, n) {
          generators x[1..n]
          law step: x[i] x[i % n + 1] = x_{(i + r - 1) % n + 1} for i in 1..n
        }
        group Pairs(n) {
          generators a[i, j] for i in 1..n, j in 1..n if i < j
          law odd: a[1, j]^(2j) for j in [2, 3]
        }
    """)
    fibonacci = document.theory("Fibonacci(2, n=3)")
    assert fibonacci.name == "Fibonacci(2, 3)"
    assert [(r.lhs, r.rhs) for r in fibonacci.relations] == [
        ((1, 2), (3,)),
        ((2, 3), (1,)),
        ((3, 1), (2,)),
    ]
    pairs = document.theory("Pairs(3)")
    assert pairs.generators == ("a1_2", "a1_3", "a2_3")
    assert [relation.lhs for relation in pairs.relations] == [(1,) * 4, (2,) * 6]


def test_arithmetic():
    theory = parse_theory(
        "Cyclic(abs(-7) + min(4, 2) * max(1, 3) - len([5, 5]) + 7 // 2 + 2^3 % 5)"
    )
    assert theory.name == "Cyclic(17)"


def test_line_ends_and_semicolons_mean_nothing():
    lines = "group G {\n generators a, b\n law x: a^2 = 1\n law y: a b\n = b a\n}"
    assert parse_theory(lines) == parse_theory(lines.replace("\n", " "))
    assert parse_theory(lines) == parse_theory(
        "group G {generators a,b; law x: a^2; law y: a*b=b*a}"
    )


def test_keywords_do_not_split_names():
    theory = parse_theory("group grouped { generators lawn, fort, in law open: fort lawn in }")
    assert theory.relations[0].lhs == (2, 1, 3)


def test_an_empty_range_leaves_a_law_that_can_be_named():
    assert parse_theory("Sym(3)").empty_laws == ("far",)


def test_a_definition_shadows_the_prelude_but_not_inside_it():
    document = parse_document("group Braid(n) = Cyclic(n)")
    assert document.theory("Braid(3)") == parse_theory("Cyclic(3)")
    assert document.theory("Sym(3)") == parse_theory("Sym(3)")


def test_several_bases_share_what_they_name_alike():
    theory = parse_document("""
        group A { generators a, c  law x: a c }
        group B { generators b, c  law y: b c }
        group C extends A, B { law z: a b }
    """).theory("C")
    assert theory.generators == ("a", "c", "b")
    assert [relation.lhs for relation in theory.relations] == [(1, 2), (3, 2), (1, 3)]


def test_a_group_can_extend_a_monoid():
    theory = parse_theory("group G extends monoid <p | p^3> { law x: p^-1 }")
    assert theory.kind == "group"
    assert [relation.lhs for relation in theory.relations] == [(1, 1, 1), (-1,)]


def test_products_rename_only_what_clashes():
    theory = parse_theory("product(Cyclic(2), Dihedral(3), Cyclic(5))")
    assert theory.generators == ("a1", "r", "f", "a3")
    assert law_names(theory) == [
        *("order_1", "rotation", "reflection", "reversal", "order_3", "commute")
    ]
    commuting = [relation.lhs for relation in theory.relations if relation.law == "commute"]
    assert commuting == [(1, 2), (1, 3), (1, 4), (2, 4), (3, 4)]
    assert parse_theory("product(Braid(2), Braid(2))").generators == ("s1_1", "s1_2")
    assert parse_theory("free_product(<a, a2 | >, <a | >)").generators == ("a1", "a2", "a2'")


def test_free_products_add_no_relation():
    assert relations("free_product(Cyclic(2), Cyclic(3))") == [([1, 1], []), ([2, 2, 2], [])]


def test_presentations_take_the_kind_of_their_definition():
    assert parse_theory("monoid M = product(<p | p p = p>, <q | >)").kind == "monoid"


def test_a_theory_can_be_an_argument():
    document = parse_document("group Square(G) = product(G, G)")
    assert document.theory("Square(Cyclic(3))") == parse_theory("product(Cyclic(3), Cyclic(3))")
    assert document.theory("Square(G=<b | >)").generators == ("b1", "b2")


def test_a_message_has_place_line_caret_and_mend():
    text = "group B {\n  generators s[1..2]\n  law braid: s[1] s[3] s[1] = s[2]\n}"
    assert str(refusal(parse_document, text)).splitlines() == [
        "<text>:3:19: error: `s[3]` is not a generator of B",
        "    law braid: s[1] s[3] s[1] = s[2]",
        "                    ^^^^",
        "  B has `s1` and `s2`.",
    ]


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [
        ("Braid(0)", "Braid(0)", "n >= 1"),
        ("Braid(3, 4)", "Braid(3, 4)", "`Braid(n)`"),
        ("braid(3)", "braid", "`Braid`"),
        ("Braid(1/0)", "1/0", "division by zero"),
        ("Coxeter([[1, 3], [2, 1]])", "Coxeter([[1, 3], [2, 1]])", "symmetric"),
        ("Coxeter([[1, 3], [3]])", "Coxeter([[1, 3], [3]])", "square"),
        ("product(Lattice, Cyclic(2))", "Lattice", "can't be a factor"),
        ("product(AbelianGroup, Cyclic(2))", "AbelianGroup", "can't be a factor"),
        ("product(Cyclic(2), monoid <p | >)", "<p | >", "is a monoid"),
        ("group G = Lattice", "Lattice", "not a group"),
        ("group A = B group B = A", "A", "A -> B -> A"),
        ("group G(n) extends G(n+1) {} group H = G(1)", "G(n+1)", "defined by itself"),
        ("group A = Free(1) group A = Free(2)", "A", "twice"),
        ("group G extends Cyclic(2) { law order: a }", "order", "inherited"),
        ("group G extends Cyclic(2), Cyclic(3) {}", "G", "own law `order`"),
        ("group G { generators s[1..2] law x: s[i] }", "i", "`for i in"),
        ("group G(n) { generators s[1..n] law x: s[n+1] } group H = G(2)", "s[n+1]", "in G(2)"),
        ("group G { generators a relation x: a }", "relation", "Did you mean `law`"),
        ("group G { generators a law a^2 = 1 }", "^", "`law name:"),
        ("group G { generators a", "", "`{` is still open"),
        ("grop G {}", "grop", "`group`"),
        ("<a | a\u0007>", "\u0007", "U+0007"),
    ],
)
def test_refusals(text, marked, words):
    assert_refused(text, marked, words)
