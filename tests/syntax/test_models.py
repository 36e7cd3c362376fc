import pytest

from algebra_dsl.syntax import parse_document, parse_expression, parse_theory
from algebra_dsl.theory.models import Arithmetic, Call, Constant, Items, Name
from tests.syntax.reading import assert_refused


def plain(expression):
    match expression:
        case Constant(value):
            return value
        case Name(text, _, member):
            return f"${text}.{member}" if member else f"${text}"
        case Items(values):
            return [plain(value) for value in values]
        case Arithmetic(symbol, operands):
            return (symbol, *map(plain, operands))
        case Call(name, positional, keywords):
            return {name: [*map(plain, positional), *((k.name, plain(k.value)) for k in keywords)]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "[1, -2, 0.5, 1e-3, .5, 1_000, true, 'a b',]",
            [1, -2, 0.5, 0.001, 0.5, 1000, True, "a b"],
        ),
        ("x - y - 2*z", ("-", ("-", "$x", "$y"), ("*", 2, "$z"))),
        ("-x**2 @ (y + -inf)", ("@", ("-", ("^", "$x", 2)), ("+", "$y", ("-", "$inf")))),
        (
            "f(Axes.s[1], s[2]=x, law=1, train=g())",
            {"f": ["$Axes.s1", ("s2", "$x"), ("law", 1), ("train", {"g": []})]},
        ),
    ],
)
def test_expressions(text, expected):
    assert plain(parse_expression(text)) == expected


def test_every_clause():
    model = parse_document("""model M of Braid(4) {
      algebra matrices(dim=6, s_1=2)
      regularize braid, far with weight=0.1, every=2
      exact all
      check identity with tolerance=1e-4
      invariant conjugation, shift(2)
      readout linear(out=3)
      task regression
      train epochs=70, rate=0.01
    }""").models["M"]
    assert model.theory == parse_theory("Braid(4)")
    assert plain(model.algebra) == {"matrices": [("dim", 6), ("s1", 2)]}
    demands = [
        (d.verb, d.laws and [law.text for law in d.laws], [option.name for option in d.options])
        for d in model.demands
    ]
    assert demands == [
        ("regularize", ["braid", "far"], ["weight", "every"]),
        ("exact", None, []),
        ("check", ["identity"], ["tolerance"]),
    ]
    assert [
        plain(call) for call in (*model.invariants, model.readout, model.task, model.train)
    ] == [
        {"conjugation": []},
        {"shift": [2]},
        {"linear": [("out", 3)]},
        {"regression": []},
        {"train": [("epochs", 70), ("rate", 0.01)]},
    ]


@pytest.mark.parametrize(
    ("lines", "marked", "words"),
    [
        ("task regression", "M", "no algebra"),
        ("algebra a algebra b", "algebra", "twice"),
        ("algebra a(dim=1, dim=2)", "dim", "twice"),
        ("algebra a(hidden=1, 2)", "2", "no name"),
        ("algebra a(dim=1e999)", "1e999", "too large"),
        ("algebra 3", "3", "can't stand here"),
        ("algebra a exact all, braid", "all", "alone"),
        ("algebra a readut linear", "readut", "`readout`"),
        ("algebra a regularize all weight=1", "weight", "with weight"),
    ],
)
def test_refusals(lines, marked, words):
    assert_refused(f"model M of Braid(3) {{ {lines} }}", marked, words)
