import pytest

from algebra_dsl.syntax import parse_document, parse_term, parse_theory
from algebra_dsl.theory import Apply, Product, Variable
from algebra_dsl.theory.terms import subterms
from tests.syntax.reading import assert_refused, refusal

ACTION = """theory Action extends Group {
  sort Point
  op act(g: Element, p: Point) -> Point as @
  law compatible(g, h, p): (g h) @ p = g @ (h @ p)
  law undone(g, p): g^-1 @ (g @ p) = p
"""
BOOLEAN = parse_theory("""theory Boolean extends Lattice {
  op not(x) as ~   op xor(x, y) as ^   op top as ⊤   op median(x, y, z)
}""")
a, b, c = map(Variable, "abc")


def sorts_of(law):
    return [str(variable.sort) for variable in law.variables]


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("a & b | c", "join(meet(a, b), c)"),
        ("a | b & c", "join(a, meet(b, c))"),
        ("a | b | c", "join(join(a, b), c)"),
        ("~a & ~~b", "meet(not(a), not(not(b)))"),
        ("a ^ b ^ (c | ⊤)", "xor(xor(a, b), join(c, top()))"),
        ("median(a, top, b & c)", "median(a, ⊤, meet(b, c))"),
    ],
)
def test_symbols_and_precedence(text, same):
    assert parse_term(text, BOOLEAN, "abc") == parse_term(same, BOOLEAN, "abc")


def test_a_term_is_a_tree_of_operations():
    semiring = parse_theory("Semiring")
    expected = Apply("plus", (Apply("times", (a, b)), Apply("times", (c, Apply("one")))))
    assert parse_term("a b + c * 1", semiring, "abc") == expected


def test_a_renamed_group_has_words():
    theory = parse_theory("""theory Mine {
      op add(x, y) as +   op zero() as 0   op neg(x) as -
      generators u, v
      law mine: u + u - v = 0
      law assoc(x, y, z): (x + y) + z = x + (y + z)
      law neutral(x): 0 + x = x
      law opposite(x): -x + x = 0
    }""")
    assert theory.kind == "group"
    assert (theory.relations[0].lhs, theory.relations[0].rhs) == ((1, 1, -2), ())
    assert parse_theory(str(theory)) == theory


def test_inherited_words_name_their_operations_once_there_are_more():
    theory = parse_theory("theory Ring extends Cyclic(3) { op plus(x, y) as + }")
    [equation] = theory.law("order").equations
    assert equation.rhs == Apply("identity")
    assert equation.lhs == parse_term("(a * a) * a", theory)
    assert not any(isinstance(part, Product) for part in subterms(equation.lhs))


def test_each_base_keeps_its_own_product():
    theory = parse_document("""
        theory Sums { op add(x, y) as +  generators u
                      law assoc(x, y, z): (x + y) + z = x + (y + z)  law twice: u + u = u }
        theory Both extends Cyclic(2), Sums {}
    """).theory("Both")
    assert [theory.law(name).equations[0].lhs.operation for name in ("order", "twice")] == [
        "product",
        "add",
    ]


def test_sorts_are_inferred():
    theory = parse_theory(ACTION + "}")
    assert sorts_of(theory.law("compatible")) == ["Element", "Element", "Point"]
    assert parse_theory(str(theory)) == theory


def test_extents_are_inferred():
    assert sorts_of(parse_theory("Grid").law("interchange")) == [
        *("Tile[w1, h1]", "Tile[w2, h1]", "Tile[w1, h2]", "Tile[w2, h2]")
    ]


@pytest.mark.parametrize(
    ("law", "sorts"),
    [
        (
            "(p, q, r): (p | q) / r = r / (p | q)",
            ["Tile[w1, h1]", "Tile[w2, h1]", "Tile[w1+w2, h2]"],
        ),
        (
            "(p, q): (p | p) / (q | q | q) = (q | q | q) / (p | p)",
            ["Tile[3*w1, h1]", "Tile[2*w1, h2]"],
        ),
        ("(p): p | cell = cell | p", ["Tile[w1, 1]"]),
        ("(p): turn(p) = p", ["Tile[w1, w1]"]),
        ("(p: Tile[n, 2], q): p | q = q | p", ["Tile[n, 2]", "Tile[w1, 2]"]),
    ],
)
def test_extents_with_sums_multiples_and_constants(law, sorts):
    theory = parse_theory(f"""theory More extends Grid {{
      op cell() -> Tile[1, 1]   op turn(p: Tile[w, h]) -> Tile[h, w]   law more{law}
    }}""")
    assert sorts_of(theory.law("more")) == sorts
    assert parse_theory(str(theory)) == theory


def test_a_term_of_impossible_shape_is_refused():
    grid = parse_theory("Grid")
    assert parse_term("(a | b) / (c | a)", grid, "abc").operation == "above"
    assert "extents differ" in refusal(parse_term, "(a | b) / a", grid, "ab").message


@pytest.mark.parametrize(
    ("lines", "marked", "words"),
    [
        (
            "law x(p: Tile[2, 3], q: Tile[2, 4]): p | q = p",
            "q",
            "is Tile[2, 4], but `|` needs Tile[2, 3]",
        ),
        ("law x(p: Tile[a, h], q: Tile[b, k]): p | q = p", "q", "`h` would have to equal `k`"),
        (
            "law x(p, q): p | q = p",
            "p",
            "left side is Tile[w1+w2, h1], but the right is Tile[w1, h1]",
        ),
        (
            "law x(p, q, r, s): (p | q) / (r | s) = (r | s) / (p | q)",
            "(r | s)",
            "can't be inferred",
        ),
        ("law x(p, q, r): p | q / r = p", "/", "ambiguous"),
        ("op f(p) -> Tile[1, 1]", "p", "needs a sort"),
        ("op f(p: Tile[w]) -> Tile[w, w]", "Tile", "2 extents"),
        ("op f(p: Tile[w, h]) -> Tile[w, k]", "k", "not among"),
        ("op f(p: Tile[w, h]) -> Tile[w-1, h]", "w-1", "less than 1"),
        ("op f(p: Tile[w, h]) -> Tile[w*h, 1]", "w*h", "a sum"),
        ("op f(p: Tyle) -> Tyle", "Tyle", "`Tile`"),
    ],
)
def test_refusals_of_extents(lines, marked, words):
    assert_refused(f"theory X extends Grid {{ {lines} }}", marked, words)


@pytest.mark.parametrize(
    ("lines", "marked", "words"),
    [
        ("law x(a): a & b = a", "b", "`law name(a, b)"),
        ("law x(a, b): a b = a", "a b", "operation is missing"),
        ("law x(a): meet(a) = a", "meet(a)", "takes 2 arguments, not 1"),
        ("law x(a): meat(a, a) = a", "meat", "`meet`"),
        ("law x(a): a + a = a", "+", "has `&` and `|`"),
        ("law x(a): a & 0 = 0", "0", "`op name() as 0`"),
        ("law x(a, a): a = a", "a", "twice"),
        ("law x(a): a & a", "a & a", "an equation"),
        ("op both(x, y) as &", "&", "`meet` already"),
        ("op three(x, y, z) as +", "+", "3 arguments"),
    ],
)
def test_refusals_of_operations(lines, marked, words):
    assert_refused(f"theory X extends Lattice {{ {lines} }}", marked, words)


@pytest.mark.parametrize(
    ("law", "marked", "words"),
    [
        ("(g, p): (g @ p) @ p = p", "(g @ p)", "is Point, but `@` needs Element"),
        ("(g, p): g @ p = g", "g", "left side is Point, but the right is Element"),
        ("(p, q): p = q", "bad", "can't be inferred"),
    ],
)
def test_refusals_of_sorts(law, marked, words):
    assert_refused(f"{ACTION} law bad{law} }}", marked, words)


def test_a_fault_in_an_unused_theory_is_still_found():
    assert "`b`" in refusal(parse_document, "theory X { op f(x) law l(a): f(b) = a }").message
