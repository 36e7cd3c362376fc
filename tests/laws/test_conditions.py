import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl.nn.whitening import Spectrum
from algebra_dsl.theory.rewriting import Rewriter

THEORIES = """
theory Metric {
  sort Point
  op distance(p: Point, q: Point) -> Real
  law triangle(p, q, r): distance(p, r) <= distance(p, q) + distance(q, r)
  law apart(p, q): p = q when distance(p, q) = 0
}
theory Triangle {
  sort Point
  op d(p: Point, q: Point) -> Real
  law triangle(p, q, r): d(p, r) <= d(p, q) + d(q, r)
}
theory Lipschitz {
  sort Point
  op f(x: Point) -> Point
  op d(x: Point, y: Point) -> Real
  law slope(x, y): d(f(x), f(y)) <= d(x, y)
}
theory Convex {
  sort Point
  op f(x: Point) -> Real
  op mix(t: Real, x: Point, y: Point) -> Point
  law chord(t, x, y): f(mix(t, x, y)) <= t f(x) + (1 - t) f(y) when 0 <= t and t <= 1
}
theory Cancel { op product(x, y) as * law cancel(a, b, c): a = b when a * c = b * c }
theory Cancellative extends Semigroup, Cancel {}
theory Monotone { op f(x) law rises(x, y): f(x) <= f(y) when x <= y }
theory Injective { op f(x) law once(x, y): x = y when f(x) = f(y) }
theory Never { op f(x) law never(x): f(x) = x when f(x) >= 2 and f(x) <= 1 }
theory Field { op product(x, y) as * law cancel(a, b, c): a = b when a * c = b * c and c != 0 }
theory Defined { op f(x) op g(x) law fixed(x): g(x) = x when f(x) = f(x) }
theory Root { op f(x, y) -> Real law same(x, y): sqrt(f(x, y) - 9) = sqrt(f(y, x) - 9) }
theory Reflects { op f(x) law back(x, y): x <= y when f(x) <= f(y) }
"""
PROGRAM = ad.parse(THEORIES)


def compiled(theory, algebra, more=""):
    return ad.parse(f"{THEORIES} model M of {theory} {{ algebra {algebra} {more} }}").compile()


def points(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


MIXING = points(6, 6)
DIPPING = torch.eye(6) + 0.2 - 0.21 * (torch.arange(36).view(6, 6) == 9)


@pytest.mark.parametrize(
    ("theory", "function", "holds"),
    [
        ("Monotone", lambda x: x.cumsum(1).tanh(), True),
        ("Monotone", lambda x: x @ DIPPING, False),
        ("Monotone", lambda x: torch.from_numpy(-x.numpy()), False),
        ("Cancel", lambda a, c: (a @ MIXING + c + 100) - 100, True),
        ("Cancel", torch.maximum, False),
        ("Cancel", torch.mul, False),
        ("Injective", lambda x: x**3, True),
        ("Injective", lambda x: (x @ MIXING).tanh() + 0.1 * x @ MIXING, True),
        ("Injective", lambda x: x @ MIXING[:, :5] @ MIXING[:5], False),
        ("Injective", lambda x: (x @ MIXING - 0.3) ** 2, False),
        ("Injective", lambda x: nn.functional.layer_norm(x, (6,)), False),
        ("Reflects", lambda x: x.exp() + 1, True),
        ("Reflects", lambda x: x.cumsum(1), False),
        ("Metric", lambda p, q: (p - q).norm(dim=1), True),
        ("Metric", lambda p, q: (p - q).norm(dim=1, keepdim=True) ** 1.2, False),
        ("Metric", lambda p, q: (p - q)[:, 1:].abs().sum(1), False),
    ],
)
@pytest.mark.sweep
def test_check_and_loss_build_cases_that_meet_the_premise(theory, function, holds):
    theory = PROGRAM.theory(theory)
    given = ad.interpret(theory, **{theory.operations[0].name: function})
    report = ad.check(given, latents=points(200, 6))
    assert {law.verdict == "violated" for law in report.laws} >= {not holds}
    assert report.passed == holds
    assert 50 < report.laws[-1].cases < report.laws[-1].drawn
    torch.manual_seed(0)
    loss = sum(ad.law_loss(given, latents=points(512, 6)) for _ in range(3))
    assert (loss < 1e-6) == holds


WIDE = points(200, 64)
ONE_AXIS = torch.arange(64) == 5
unit = nn.functional.normalize


def squared(p, q):
    return (p - q).square().sum(1)


def length(p, q):
    return (p - q).norm(dim=1)


def angles(p, q):
    return (p * q).sum(-1).clamp(-1, 1).acos().reshape(len(p), -1).sum(1)


def hyperbolic(p, q):
    return (2 * p[:, 0] * q[:, 0] - (p * q).sum(1)).clamp(min=1).acosh()


def saddle(x):
    return x.square().sum(1) - 1.2 * x.sum(1).square() / 64


def on_hyperboloid(x):
    return torch.cat([(1 + x.square().sum(1, keepdim=True)).sqrt(), x], 1)


@pytest.mark.parametrize(
    ("theory", "latents", "functions"),
    [
        ("Triangle", WIDE, {"d": lambda p, q: squared(p, q).detach()}),
        ("Triangle", unit(WIDE.relu()), {"d": lambda p, q: 1 - (p * q).sum(1)}),
        ("Lipschitz", WIDE, {"f": lambda x: x * (0.5 + 0.6 * ONE_AXIS), "d": length}),
        ("Convex", WIDE, {"f": saddle, "mix": lambda t, x, y: x * t + y * (1 - t)}),
        ("Monotone", WIDE, {"f": lambda x: x.sum(1, keepdim=True) - 1.01 * x * ONE_AXIS}),
    ],
)
def test_an_inequality_that_random_points_keep_in_many_dimensions(theory, latents, functions):
    given = ad.interpret(PROGRAM.theory(theory), **functions)
    with torch.inference_mode():
        report = ad.check(given, latents=latents, pairs=8)
    assert report.laws[0].verdict == "violated"
    assert "mixtures" in report.notes[0]


@pytest.mark.parametrize(
    ("latents", "functions"),
    [
        (unit(WIDE).bfloat16().float(), {"d": angles}),
        (unit(WIDE.view(200, 4, 16), dim=2)[:40], {"d": angles}),
        (on_hyperboloid(WIDE[:, :8].double()), {"d": hyperbolic}),
        (WIDE.sign() / 3, {"d": squared}),
        (WIDE + WIDE.sign(), {"f": torch.sign, "d": length}),
        (WIDE / 6, {"f": unit, "d": length}),
    ],
)
@pytest.mark.sweep
def test_a_function_is_not_blamed_outside_the_domain_of_its_latents(latents, functions):
    theory = PROGRAM.theory("Lipschitz" if "f" in functions else "Triangle")
    assert ad.check(ad.interpret(theory, **functions), latents=latents, pairs=8).passed


def test_a_counterexample_meets_the_premise_and_stays_in_the_range_of_the_latents():
    latents = points(100, 4).abs() + 0.1
    assert ad.check(
        ad.interpret(PROGRAM.theory("Cancel"), product=torch.mul), latents=latents
    ).passed
    report = ad.check(ad.interpret(PROGRAM.theory("Monotone"), f=torch.sin), latents=latents)
    example = report["rises"].counterexample
    x, y = example.assignment.values()
    assert (latents.min() <= x).all()
    assert (x <= y).all()
    assert (x.sin() > y.sin()).any()
    assert torch.equal(example.outputs[0], x.sin())
    assert "should not exceed the second when x <= y" in str(report)


def test_a_premise_that_never_held_tests_nothing():
    model = compiled("Never", "vectors(dim=3, f=x)")
    report = ad.check(model)
    assert (report["never"].verdict, report["never"].cases, report.passed) == ("untested", 0, False)
    assert model.ledger["never"].status == "checked"
    # No two one-hot vectors are in order, and equal ones would prove nothing.
    falls = ad.interpret(PROGRAM.theory("Monotone"), f=torch.neg)
    assert ad.check(falls, latents=torch.eye(4))["rises"].verdict == "untested"


def test_a_premise_that_cannot_be_solved_is_warned_of():
    squares = ad.interpret(PROGRAM.theory("Injective"), f=lambda x: x.detach().numpy() ** 2)
    assert "no gradients" in ad.check(squares, latents=points(50, 3), pairs=100).notes[0]


def test_whole_numbers_are_all_tried():
    sums = ad.interpret(PROGRAM.theory("Cancel"), product=lambda a, c: (a + c) % 6)
    law = ad.check(sums, latents=torch.arange(6))["cancel"]
    assert (law.passed, law.cases, law.drawn) == (True, 36, 216)
    products = ad.interpret(PROGRAM.theory("Cancel"), product=lambda a, c: a * c % 6)
    assert not ad.check(products, latents=torch.arange(1, 6)).passed


def test_the_loss_of_an_inequality_is_a_hinge():
    bounded = ad.theory("theory B { op f(x) law low(x): f(x) <= 1 }")
    loss = ad.interpret(bounded, f=lambda x: x).law_loss(
        torch.tensor([[-5.0], [1.0], [2.5], [3.5]])
    )
    assert loss == 1


@pytest.mark.parametrize(
    ("theory", "algebra", "exact"),
    [
        ("Metric", "vectors(dim=64, distance=sum(abs(p - q)))", {"triangle", "apart"}),
        ("Metric", "vectors(dim=16, distance=sqrt(sum((p - q)^2)))", {"triangle", "apart"}),
        ("Metric", "vectors(dim=3, distance=sum((p - q)^2))", {"apart"}),
        ("Metric", "vectors(dim=3, distance=abs(sum(p - q)))", {"triangle"}),
        ("Metric", "transport(vectors(dim=4, distance=sum(abs(p - q))))", {"triangle", "apart"}),
        ("Cancel", "vectors(dim=4, product=x * y)", set()),
        ("Cancel", "transport(vectors(dim=4, product=x + y))", {"cancel"}),
        ("Defined", "vectors(dim=2, f=sqrt(x), g=abs(x))", {"fixed"}),
        ("Defined", "vectors(dim=2, f=sqrt(x)^0, g=abs(x))", set()),
        ("Root", "networks(dim=2, symmetric=true)", set()),
        ("Monotone", "vectors(dim=64, f=tanh(x) + max(roll(x), 0))", {"rises"}),
        ("Monotone", "vectors(dim=4, f=x - roll(x)/1000)", set()),
        ("Monotone", "vectors(dim=4, f=sum(x) - x)", {"rises"}),
        ("Monotone", "vectors(dim=4, f=sum(x) - 2 * x)", set()),
        ("Monotone", "vectors(dim=2, f=log(x))", set()),
        ("Monotone", "transport(vectors(dim=4, f=x^3))", set()),
        ("Injective", "vectors(dim=3, f=x + roll(x))", {"once"}),
        ("Injective", "vectors(dim=4, f=x + roll(x))", set()),
    ],
)
@pytest.mark.sweep
def test_what_is_proved_and_carried_by_a_flow(theory, algebra, exact):
    model = compiled(theory, algebra)
    assert {name for name, entry in model.ledger.items() if entry.status == "exact"} == exact
    for weights in model.parameters():
        weights.data += 0.1 * points(*weights.shape)
    report = ad.check(model, pairs=300, tolerance=1e-5)
    assert {law.name for law in report.laws if law.passed} == exact


@pytest.mark.parametrize(
    ("formula", "exact"), [("1 / max(x, 0)", False), ("max(x, 0)^-1", False), ("x / 2", True)]
)
def test_a_premise_that_divides_by_zero_is_not_taken_to_be_false(formula, exact):
    entry = compiled("Injective", f"vectors(dim=3, f={formula})").ledger["once"]
    assert (entry.status == "exact") == exact


def test_a_flow_does_not_carry_a_comparison_with_a_number():
    base = "vectors(dim=1, product=x * y)"
    assert compiled("Field", base).ledger["cancel"].status == "exact"
    model = compiled("Field", f"transport({base})")
    assert model.ledger["cancel"].status != "exact"
    # Once the flow is adapted, the element that cancels nothing is the mean of the latents.
    model.algebra.flow.adapt(Spectrum(points(50, 1) + 3), 1, seed=0)
    absorbing = model.algebra.flow.inverse(torch.zeros(1, 1))
    products = model.evaluate("a * c", a=torch.tensor([[1.0], [5.0]]), c=absorbing)
    assert absorbing > 2
    assert products[0] == products[1]


def test_an_algebra_that_knows_only_equations_is_not_asked():
    class Boastful(ad.algebras.Algebra):
        feature_size = 2

        def operate(self, operation, x):
            return -x

        def sample(self, sort, extents, count, rng):
            return torch.randn(count, 2, generator=rng)

        def verdict(self, law):
            return ad.algebras.Verdict(True, "it says so")

    ad.register_algebra("boastful", lambda call, context: Boastful(context.theory))
    assert compiled("Monotone", "boastful()").ledger["rises"].status == "checked"
    assert not Rewriter(PROGRAM.theory("Cancel"))._rules


def test_a_table_keeps_a_condition_and_is_saved_with_it(tmp_path):
    model = compiled("Cancellative", "table(size=5)")
    ad.fit(model, progress=False)
    model.save(tmp_path)
    loaded = ad.load_model(tmp_path)
    assert loaded.theory == model.theory
    assert loaded.ledger["cancel"].status == "exact"
    table = torch.as_tensor(loaded.algebra.tables()["product"])
    assert all(sorted(column) == list(range(5)) for column in table.T.tolist())
    with pytest.raises(ad.AlgebraError, match="no order"):
        compiled("Monotone", "table(size=3)")


def test_training_towards_a_condition():
    torch.manual_seed(0)
    given, x = ad.interpret(PROGRAM.theory("Monotone"), f=nn.Linear(4, 4)), points(256, 4)
    assert not ad.check(given, latents=x, pairs=200).passed
    ad.fit(given, x, steps=60, rate=0.1, progress=False)
    assert ad.check(given, latents=x, pairs=200, tolerance=1e-2).passed


def test_a_distance_is_learned_from_a_function():
    model, true = compiled("Metric", "networks(dim=2, hidden=[16])"), nn.PairwiseDistance()
    result = ad.fit(model, points(64, 2), operations={"distance": true}, steps=20, progress=False)
    assert result.metrics["loss"] < result.metrics["untrained_loss"]


def test_variables_of_sort_real_and_homomorphisms():
    normed = ad.theory(
        "theory N { op norm(x) -> Real op scale(t: Real, x) as * "
        "law scales(t, x): norm(t x) = abs(t) norm(x), norm(0.1 x) = norm(x) / 10 }"
    )
    for power, holds in ((1, True), (2, False)):
        given = ad.interpret(normed, norm=lambda x, k=power: x.norm(dim=1) ** k, scale=torch.mul)
        assert ad.check(given, latents=points(30, 3).double()).passed == holds
    encoding = ad.theory(
        "theory Sums { op plus(x, y) as + } theory E { sort A of Sums, B of Monoid "
        "op enc(a: A) -> B law hom(a, b): enc(a + b) = enc(a) * enc(b) } "
        "model M of E { algebra networks(dim=2) }"
    )
    for enc, holds in ((torch.exp, True), (torch.cosh, False)):
        given = ad.interpret(encoding, plus=torch.add, product=torch.mul, identity=1.0, enc=enc)
        assert ad.check(given, latents=points(20, 2)).passed == holds
