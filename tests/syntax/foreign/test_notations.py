import json

import pytest

from algebra_dsl.errors import AlgebraError
from algebra_dsl.symbolic import Engine
from algebra_dsl.syntax import Document, parse_theory
from tests.syntax.reading import assert_refused, refusal, relations

DIHEDRAL = [([1, 1, 1], []), ([2, 2], []), ([2, 1, -2], [-1])]


@pytest.mark.parametrize(
    "text",
    [
        "<a, b | a^3, b^2, b a b^-1 = a^-1>",
        "⟨a, b ∣ a³, b², bab⁻¹ = a⁻¹⟩",
        "〈𝑎, 𝑏 : 𝑎³ = 𝑏² = 𝑒, 𝑏𝑎𝑏⁻¹ = 𝑎⁻¹〉",
        "<a,b | aaa, bb, baB = A>",
        "<a,b | a**3; b**2; b*a/b = a**(-1)>",
        "<a,\u00a0b |\ta^3, b^2,\r\n b·a·b^(−1) = a^–1,>",
        "<a, b | [1,1,1], [2,2] = [], [2,1,-2] = [-1]>",
        "<a, b | a^3, b.b, b a b' = a'>",
        "S_3 = <a, b | a^3, b^2, b a b^-1 = a^-1>.",
        "\\begin{equation}\n \\pi_1(X) = \\langle a, b | a^3, b^2, baB = A \\rangle,\n"
        "\\end{equation}",
        "# from a paper\nLet G = <a, b | a^3, b^2, baB = A>.  # see <1>",
        "# a model of S3\n"
        r"\langle a, \bar{b} | a^3,~\bar{b}^2, \bar{b}a\bar{b}^{-1} = A \rangle",
        r"group G = \langle a, b \mid a^3 = 1_G,\ b^2, baB = A \rangle"
        "\nmodel M of G { algebra matrices(dim=2) }",
        "Finitely presented group < a, b | a^3, b^2, b*a*b^-1 = a^-1 >",
        r"$\langle a, b \mid a^{3} = b^2 = 1,\ b \cdot ab^{-1} = a^{-1} \rangle$",
        r"\[ D_{6} \cong \left\langle\, a,b \;\middle|\; a^3,~"
        r"b^2=\mathrm{id}, bab^{-1}=A \right\rangle. \]",
        r"\langle \alpha, \beta : \alpha^3, β^2, \beta\alpha\beta^{-1} = alpha^{-1} \rangle",
        r"<x_1, x_{2} | x₁³, x[2]^2, x_2x_1x_{2}^{-1} = X1>",
        r"{\displaystyle S_{3}=\langle a,b\mid a^{3}=b^{2}=1_{G},baB=A\rangle .}",
        r"\langle a, \bar{a} \mid a^3 = 1_G, \bar a^2, \bar{a}a\overline{a}^{-1} = A \rangle",
        r"\langle a, \hat\sigma \mid a^3, \hat{\sigma}^2, \hat\sigma a \hat\sigma^{-1} = A \rangle",
        "<क, कि | क^3, कि^2, कि क कि^-1 = क^-1>",
        "<甲, 乙 | 甲甲甲, 乙², 乙甲乙⁻¹ = 甲⁻¹>",
    ],
)
def test_spellings_of_one_presentation(text):
    assert relations(text) == DIHEDRAL


@pytest.mark.parametrize(
    ("written", "letters"),
    [
        ("[a, b]", [-1, -2, 1, 2]),
        ("(a, b)", [-1, -2, 1, 2]),
        ("[a, b, a]", [-2, -1, 2, 1, -1, -1, -2, 1, 2, 1]),
        ("a^b", [-2, 1, 2]),
        ("a^-b", [-2, -1, 2]),
        ("a^(a b)", [-2, -1, 1, 1, 2]),
        ("ab^2", [1, 2, 2]),
        ("(ab)^2", [1, 2, 1, 2]),
        ("a(ba)^2", [1, 2, 1, 2, 1]),
        ("a[a,b]^-1", [1, -2, -1, 2, 1]),
        ("(a^2)^-2", [-1, -1, -1, -1]),
        ("a^2^b", [-2, 1, 1, 2]),
        ("a/b*a", [1, -2, 1]),
        ("a/(b a)", [1, -1, -2]),
        ("a^(2*3-4) b^0 e 1", [1, 1]),
    ],
)
def test_conventions(written, letters):
    assert relations(f"<a, b | {written}>") == [(letters, [])]


def test_declared_names_win_over_conventions():
    assert relations("<a, A, e | aAe>") == [([1, 2, 3], [])]
    assert relations("<a, b, ab | ab, ba>") == [([3], []), ([2, 1], [])]
    assert relations("<s[1..12] | s1s12s11>") == [([1, 12, 11], [])]
    assert relations("<epsilon | ε^2>") == [([1, 1], [])]


@pytest.mark.parametrize("opening", ["\u200bmonoid M", "monoid # of p\nM", r"monoid \Sigma"])
def test_the_head_of_a_definition_is_no_title(opening):
    assert parse_theory(f"{opening} = <p | p^2 = p>").kind == "monoid"


def test_latex_layout_is_blanked_only_in_a_presentation():
    law = "theory T extends Semiring { law odd(a, b): a & b = a }"
    assert_refused(f"# \\langle a \\rangle\n{law}", "&", "means nothing")
    assert_refused(f"group G = \\langle a \\rangle\n{law}", "&", "means nothing")


def test_a_digit_separator_is_no_subscript():
    assert parse_theory("Cyclic(2^1_0)") == parse_theory("Cyclic(1024)")


def test_an_entry_of_a_gap_list_is_one_factor():
    script = 'F := FreeGroup("a", "b"); w := [F.1^F.2]; G := F / [w[1]^2];'
    assert relations(script, "gap") == [([-2, 1, 2, -2, 1, 2], [])]


@pytest.mark.parametrize(
    "text", ["<a | >", "<a>", "⟨a ∣ ∅⟩", "<a | ->", r"$\langle a \mid \emptyset \rangle$."]
)
def test_no_relations(text):
    assert parse_theory(text) == parse_theory("group G { generators a }")


def test_an_ellipsis_fills_in_generators():
    assert parse_theory(r"<t, s_1, \ldots, s_4 | >").generators == ("t", "s1", "s2", "s3", "s4")


def test_only_a_chain_without_the_identity_is_open():
    theory = parse_theory("<a, b | a^2 = b^3 = (ab)^5, a^4 = b^6 = e, a = b>")
    assert [law.open_chain for law in theory.laws[-3:]] == [True, False, False]


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [
        ("<a, b | a2>", "a2", "`a^2`"),
        ("<a, b | abcab>", "abcab", "`c` (in `abcab`)"),
        ("<a, b, ab | abab>", "abab", "`a b a b` and as `ab ab`"),
        ("<a, b | a^ba>", "ba", "ambiguous"),
        ("<a | a^2^3>", "a^2^3", "ambiguous"),
        ("<a | a^(2^3^2)>", "(2^3^2)", "ambiguous"),
        ("<a, b | a^b^-1>", "a^b^-1", "ambiguous"),
        ("<a, b | a^b^a>", "a^b^a", "ambiguous"),
        ("<a, b | a/b a>", "b a", "ambiguous"),
        ("<i, d | id>", "id", "ambiguous"),
        ("group Q(k) = <j, k | j^k> group G = Q(2)", "k", "ambiguous"),
        ("group G { generators i, j law x: [i, j] for i in 1..2, j in 1..2 }", "i", "ambiguous"),
        ("group D(n) = <a | a^2n> group G = D(2)", "n", "`a^(2*n)`"),
        ("monoid Z extends Cyclic(2) { generators z law zero: z z = z }", "Z", "inverses"),
        ("monid M = <p | p^2 = p>", "monid", "`monoid`"),
        ("Monoid M = <p | p^2 = p>", "Monoid", "`monoid`"),
        ("monoid = <p | p^2 = p>", "=", "a name"),
        ('import "lib.alg"\ngroup G = <a | a^2>', "import", "`use`"),
        ("// mine\nmonoid M = <p | p^2 = p>", "/", "`#`"),
        ("A = <a | a^2>\ngroup B = <b | b^3>", "group", "no keyword"),
        ("group G = <a | a^2\nmodel M of G { algebra matrices(dim=2) }", "model", "`<` is still"),
        ("group G { generators a law x: a^2\ngroup H = <b | b^2>", "group", "`{` is still"),
        ("<a, b | {a^2, b^3}>", "{a^2, b^3}", "means nothing"),
        ("<a, b | [[1, 1], [2, 2]]>", "[[1, 1], [2, 2]]", "ambiguous"),
        ("<s_1, s1 | >", "s1", "twice"),
        ("<a, ..., z | >", "...", "numbered"),
        ("<a, b | [1, 3]>", "3", "no generator number 3"),
        ("<a | a^0.5>", "0.5", "whole number"),
        ("<a | a-1>", "-", "`a^-1`"),
        ("monoid <p | p^-1>", "p^-1", "no inverses"),
        ("monoid <p | P>", "P", "no inverses"),
        ("semigroup <p | p p>", "p p", "equation"),
        ('F := FreeGroup("a");', ":", "--from gap"),
        ("G<a> := Group<a | a^2>;", "<", "--from magma"),
    ],
)
def test_refusals(text, marked, words):
    assert_refused(text, marked, words)


def test_presentations_as_people_type_them(data_folder):
    rows = (data_folder / "notations.jsonl").read_text(encoding="utf-8").splitlines()
    assert rows
    for row in map(json.loads, rows):
        if "error" in row:
            error = refusal(parse_theory, row["text"], row.get("from"))
            assert row["error"] in f"{error.message} {error.hint}"
        else:
            assert Engine(parse_theory(row["text"], row.get("from"))).order() == row["order"]


@pytest.mark.parametrize(
    "frame",
    [
        r"\left\langle r,c \;\middle|\; \begin{array}{r} %s \end{array} \right\rangle",
        r"\left< r,c \mid \begin{array} [t]{@{}rc@{}} %s \end{array} \right>",
        r"\langle r,c \mid \begin{alignedat}{2} %s \end{alignedat} \rangle \label{eq:r}",
        r"\langle r,c \mid \begin{matrix*}[r] %s \end{matrix*} \rangle",
        r"$\langle r,c \mid %s \rangle \cong \mathbb{Z}_5 \rtimes C_2$.",
        r"\[ G = \langle r,c \mid %s \rangle = D_{10} \]",
        "group G = \\langle r,c \\mid %s \\rangle \\cong D_5\n"
        "model M of G { algebra matrices(dim=2) }",
    ],
)
@pytest.mark.filterwarnings("error")
def test_latex_layout_is_no_part_of_the_group(frame):
    rows = r"r^5 &= 1, \\[2pt] c^2 &= 1, \\[r, c]"
    assert relations(frame % rows) == [([1] * 5, []), ([2, 2], []), ([-1, -2, 1, 2], [])]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("<p, q |\n  p^2\n  q^3\n>", 2),
        ("<p, q | {p^2\n  q^3}>", 1),
        (r"\langle p, q \mid p^2 \quad q^3 \rangle", 1),
        (r"\langle p, q \mid \begin{array}{l} p^2 \\ q^3 \end{array} \rangle", 1),
        ("group G {\n generators p, q\n law r: p^2 # two\n q^3\n}", 3),
        ("model M of <p, q | p^2\r\nq^3> { algebra matrices(dim=2) }", 1),
        ("group G = product(<p, q | p^2\n q^3>)", 1),
    ],
)
def test_relations_that_only_layout_parts_are_refused(text, line):
    error = refusal(parse_theory, text)
    assert (error.message, error.span.line) == ("a comma is missing between `p^2` and `q^3`", line)


def test_a_saved_source_of_format_1_is_read_as_it_was():
    text = "group A = <p, q | p^2\n q^3> group B = matrices([[-0.5, -0.866], [0.866, -0.5]])"
    document = Document.from_bundle({"files": [{"name": "old", "text": text, "uses": {}}]})
    assert document.theory("A").relations[0].lhs == (1, 1, 2, 2, 2)
    assert Engine(document.theory("B")).order() == "infinite"


@pytest.mark.parametrize("word", ["p^2 *\n q", "(p^2\n q)", "p^2 q,\n q", "p =\n q", r"p\,q"])
def test_a_plain_product_over_two_lines_is_read(word):
    assert parse_theory(f"<p, q |\n {word}\n>").relations


def test_pasted_texts(data_folder):
    rows = (data_folder / "pasted.jsonl").read_text(encoding="utf-8").splitlines()
    assert rows
    for row in map(json.loads, rows):
        try:
            found = Engine(parse_theory(row["text"], row["from"])).order()
        except AlgebraError as error:
            found = row["order"] if row.get("or_message", "\0") in error.message else error
        assert found == row["order"]
