from hypothesis import given, settings
from hypothesis import strategies as st

from algebra_dsl.syntax import parse_document, parse_theory


def terms(leaves, forms):
    def grown(inner):
        return st.builds(str.format, st.sampled_from(forms), inner, inner, inner)

    return st.recursive(st.sampled_from(leaves), grown, max_leaves=8)


WORDS = terms(
    ["a", "σ₁", "e", "ab", "a'", "B", "1", "s[2]"],
    ["{} {}", "({}) * ({})", "({})^-1", "({})^3", "({})^0", "[{} a, {}]", "({})^(b {})"],
)
MIXED = terms(
    ["x", "y", "g", "0", "⊤", "c"],
    [
        "({}) + ({})",
        "({}) ∘ ({})",
        "({}) ^ ({})",
        r"({}) \ ({})",
        "-({})",
        "f({}, {}, {})",
        "h({})",
    ],
)
SIGNATURE = r"""generators g  op add(x, y) as +  op then(x, y) as ∘  op xor(x, y) as ^
  op under(x, y) as \  op neg(x) as -  op f(x, y, z)  op h(x)  op c  op zero as 0  op top as ⊤"""


def assert_reads_back(text):
    theory = parse_theory(text)
    assert parse_theory(str(theory)) == theory


@settings(max_examples=60)
@given(WORDS, WORDS, st.sampled_from(["", "(x)"]))
def test_groups_read_back(lhs, rhs, variables):
    assert_reads_back(
        f"group G {{ generators a, b, ab, σ1, s[2] law l{variables}: {lhs} = {rhs} }}"
    )


@settings(max_examples=60)
@given(MIXED, MIXED)
def test_theories_read_back(lhs, rhs):
    assert_reads_back(f"theory X {{ {SIGNATURE} law l(x, y): {lhs} = {rhs} }}")


def test_equality_sees_a_changed_law():
    assert parse_theory("<a | a^2>") != parse_theory("<a | a^3>")


def test_a_presentation_prints_without_its_axioms():
    assert str(parse_theory("Sym(3)")).splitlines() == [
        "group Sym_3 {",
        "  generators s1, s2",
        "  law braid: s1 s2 s1 = s2 s1 s2",
        "  law square: s1^2 = 1, s2^2 = 1",
        "}",
    ]


def test_long_laws_are_wrapped_and_read_back_as_a_document():
    theory = parse_theory("product(Sym(12), Cyclic(2))")
    assert max(map(len, str(theory).splitlines())) <= 100
    assert parse_document(str(theory)).only_theory() == theory


def test_latex():
    theory = parse_theory(r"monoid M = <\sigma_1, b | σ₁² = b>")
    assert theory._repr_latex_() == (
        r"$$\mathrm{M} = \left\langle {\sigma}_{1},\; b \;\middle|\; {{\sigma}_{1}}^{2} = b "
        r"\right\rangle_{\mathrm{monoid}}$$"
    )


def test_latex_escapes_names_and_symbols():
    latex = parse_theory(
        r"theory A_b { op f(x, y) as % op g(x, y) as \ law my_law(x): x % x = x \ x }"
    )
    assert (
        r"\mathrm{my\_law} & x \mathbin{\%} x = x \mathbin{\backslash } x" in latex._repr_latex_()
    )


def test_latex_cuts_a_large_theory_short():
    assert len(parse_theory("Sym(40)")._repr_latex_()) < 2_000
