import pytest

from algebra_dsl.syntax import parse_theory
from algebra_dsl.syntax.expand import namespace
from algebra_dsl.syntax.values.scope import Allowance
from tests.syntax.reading import refusal, relations


def nested(form, times):
    text = "a"
    for _ in range(times):
        text = form.format(text)
    return text


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("Braid(1000000000)", "100,000"),
        ("Braid(1000)", "100,000"),
        ("T(9000)", "100,000"),
        ("product(Free(5000), Free(5000))", "100,000"),
        ("Cyclic(9^9^9)", "digits"),
        ("Cyclic(" + "9" * 5000 + ")", "digits"),
        ("<a | a^99999999999>", "1,000,000"),
        ("<a | ((a^1000)^1000)^1000>", "5,000,000"),
        ("group G { generators a law r: a^1000000 for i in 1..6 }", "5,000,000"),
        ("<a | " + "(" * 100_000 + "a" + ")" * 100_000 + ">", "200,000"),
        (f"<a, b | {nested('({} b)^2', 200)}>", "nested"),
        (f"<a, b | {nested('[{}, b]', 60)}>", "steps"),
        ("theory X extends Semiring { law l(a): a^1000000 = a }", "nested"),
        ("".join(f"group A{i} = A{i + 1} " for i in range(99)) + "group A99 = Group", "nested"),
        (" " * 1_000_001, "1,000,000"),
    ],
    ids=lambda text: text[:30],
)
def test_past_a_limit(text, limit):
    message = refusal(parse_theory, text).message
    assert "limit" in message
    assert limit in message


@pytest.mark.parametrize(
    "text",
    [
        "group G { generators a law r: a for i in 1..10^20, j in 1..0 }",
        "group G { generators a law r: a for i in 1..10^9 if i < 0 }",
        "group A0(n) = Free(0) group B = A9(1) "
        + "".join(f"group A{i + 1}(n) = product(A{i}(2*n), A{i}(2*n+1)) " for i in range(9)),
    ],
    ids=["empty range", "false condition", "doubling definitions"],
)
def test_work_that_makes_nothing_still_runs_out(text, monkeypatch):
    monkeypatch.setattr(namespace, "Allowance", lambda _: Allowance(steps=50_000))
    assert "steps" in refusal(parse_theory, text).message


def test_up_to_the_limits():
    assert len(relations("<a | a^1000000>")[0][0]) == 1_000_000
    assert len(parse_theory("Free(100000)").generators) == 100_000
    assert relations("<a | " + "(" * 5_000 + "a" + ")" * 5_000 + ">") == [([1], [])]
    deep = parse_theory(f"theory X {{ op f(x) law l(a): {nested('f({})', 95)} = a }}")
    assert parse_theory(str(deep)) == deep
