import copy

import pytest
import torch
from torch import nn

import algebra_dsl as ad
from tests.nn.test_flows import disturb, vectors

MIN_MAX = "vectors(dim=6, meet=min(x, y), join=max(x, y))"
MAX_PLUS = "vectors(6, plus=max(x, y), times=x + y, zero=-inf, one=0)"
THEORIES = """
theory Order {
  op low(p, q)
  op high(p, q)
  law soaks(u, v): low(u, high(u, v)) = u
}
theory Space {
  sort Vector
  sort Scalar
  op add(u: Vector, v: Vector) -> Vector
  op scale(s: Scalar, v: Vector) -> Vector
  op dot(u: Vector, v: Vector) -> Scalar
  law spreads(s, u, v): scale(s, add(u, v)) = add(scale(s, u), scale(s, v))
  law symmetric(u, v): dot(u, v) = dot(v, u)
}
"""
SPACE = "vectors(6, Scalar=1, add=u + v, scale=s * v, dot=sum(u * v))"


def build(theory, algebra, clauses="", **bind):
    text = f"{THEORIES}\nmodel M of {theory} {{\n algebra {algebra}\n {clauses}\n}}"
    return ad.parse(text).compile(bind=bind)


def statuses(model):
    return {name: entry.status for name, entry in model.ledger.items()}


class Sinh(nn.Module):
    """Counts the rows that it maps each way."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(1.0))
        self.slip = 0.0
        self.rows = [0, 0]

    def forward(self, x):
        self.rows[0] += len(x)
        return (x * self.gain).asinh(), None

    def inverse(self, y):
        self.rows[1] += len(y)
        return y.sinh() / self.gain + self.slip


class Normalizing(nn.BatchNorm1d):
    def inverse(self, y):
        return y * (self.running_var + self.eps).sqrt() + self.running_mean


@pytest.mark.parametrize(
    ("theory", "base"),
    [
        ("DistributiveLattice", MIN_MAX),
        ("Order", "vectors(6, low=max(p, q), high=min(q, p))"),
        ("Semiring", MAX_PLUS),
        ("Semiring", "vectors(4, plus=x + y, times=x @ y, zero=0, one=eye)"),
        ("AbelianGroup", "vectors(6, product=x + y - 1, inverse=2 - x, identity=1)"),
        ("FreeAbelian(2)", "vectors(6, product=x + y, inverse=-x, identity=0)"),
        ("Grid", "vectors(6, beside=p + q, above=p + q)"),
        ("Space", SPACE),
    ],
)
@pytest.mark.parametrize("wrap", ["{}", "transport({})"])
@pytest.mark.sweep
def test_exact_laws_hold_at_any_weights(theory, base, wrap):
    model = disturb(build(theory, wrap.format(base), "exact all"), 0.2)
    assert set(statuses(model).values()) == {"exact"}
    for law in model.theory.laws:
        values = model.algebra.sample_values(law, 20, torch.Generator().manual_seed(0))
        for lhs, rhs in model.algebra.sides(law, values):
            torch.testing.assert_close(lhs, rhs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("theory", "algebra"),
    [
        ("Semiring", MAX_PLUS),
        ("Semiring", f"transport({MAX_PLUS})"),
        ("Space", f"transport({SPACE})"),
        ("Dihedral(3)", "transport(representation(dim=2), dim=5)"),
    ],
)
@pytest.mark.sweep
def test_check_passes(theory, algebra):
    assert ad.check(disturb(build(theory, algebra, "exact all"), 0.1)).passed


def test_a_term_is_the_conjugate_of_the_base():
    model = disturb(build("Lattice", f"transport({MIN_MAX})"), 0.2)
    flow, (a, b, c) = model.algebra.flow, vectors(12, 6).chunk(3)
    expected = flow.inverse(flow(a).minimum(flow(b).maximum(flow(c[:1]))))
    torch.testing.assert_close(model.evaluate("a & (b | c)", a=a, b=b, c=c[0].numpy()), expected)
    assert not torch.allclose(expected, a.minimum(b.maximum(c[:1])), atol=0.01)


def test_each_input_is_mapped_once_and_the_result_back_once():
    flow, (a, b) = Sinh(), vectors(10, 6).chunk(2)
    model = build("Lattice", f"transport({MIN_MAX}, flow=mine)", "exact all", mine=flow)
    model.evaluate("((a & b) | (a & (b | a))) & b", a=a, b=b)
    assert flow.rows == [10, 5]
    assert [id(each) for each in model.parameters()] == [id(flow.gain)]


@pytest.mark.parametrize(
    ("theory", "base"), [("Lattice", MIN_MAX), ("Cyclic(4)", "representation(dim=2)")]
)
@pytest.mark.sweep
def test_check_finds_a_users_flow_that_broke_later(theory, base):
    flow = Sinh()
    model = build(theory, f"transport({base}, flow=mine)", mine=flow)
    assert ad.check(model).passed
    flow.slip = 0.1
    assert not ad.check(model).passed


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        (Normalizing(6), "not invertible in train mode"),
        (Normalizing(5), "failed on vectors"),
        (nn.Linear(6, 6), "`forward` and `inverse`"),
        (torch.sinh, "`forward` and `inverse`"),
    ],
)
def test_a_flow_that_does_not_invert_is_refused(flow, message):
    with pytest.raises(ad.AlgebraError, match=message):
        build("Lattice", f"transport({MIN_MAX}, flow=mine)", mine=flow)
    assert getattr(flow, "num_batches_tracked", 0) == 0


def test_a_false_law_cannot_be_demanded_but_can_be_regularized():
    algebra = "transport(vectors(6, meet=max(x, y), join=x * y))"
    with pytest.raises(ad.AlgebraError, match=r"meet_absorbs` cannot be exact.* at a = .* and b ="):
        build("Lattice", algebra, "exact all")
    model = build("Lattice", algebra)
    assert [name for name, status in statuses(model).items() if status == "regularized"] == [
        "meet_absorbs",
        "join_absorbs",
    ]
    assert model.law_loss(torch.ones(4, 6)) == 0
    model.law_loss(vectors(20, 6)).backward()
    assert any(weights.grad.any() for weights in model.parameters())


def test_a_python_function_is_never_exact():
    model = build("Lattice", "vectors(6, meet=low, join=max(x, y))", low=torch.minimum)
    assert [name for name, status in statuses(model).items() if status == "exact"] == [
        "join_commutes",
        "join_associates",
    ]
    a, b = vectors(4, 6).chunk(2)
    assert torch.equal(model.evaluate("a & b", a=a, b=b), a.minimum(b))
    shadowed = build("Lattice", MIN_MAX, min=torch.sub)
    assert statuses(shadowed)["meet_commutes"] == "checked"
    with pytest.raises(ad.AlgebraError, match="must return a tensor"):
        build("Semigroup", "vectors(6, product=f)", f=torch.dist).evaluate("a b", a=a, b=b)


def test_a_bound_module_is_learned():
    model = build("Semigroup", "vectors(6, product=x + net(y))", net=nn.Linear(6, 6))
    assert statuses(model) == {"associativity": "regularized"}


def test_the_infinite_zero_comes_back_as_a_latent_that_acts_like_it():
    model, a = disturb(build("Semiring", f"transport({MAX_PLUS})"), 0.1), vectors(4, 6)
    zero = model.evaluate("0")
    assert zero.isfinite().all()
    torch.testing.assert_close(model.evaluate("a + z", a=a, z=zero), a)


@pytest.mark.parametrize("symmetric", ["true", "[meet]", "meet"])
def test_a_symmetric_network_commutes_exactly(symmetric):
    model = build("Lattice", f"networks(6, hidden=[8], symmetric={symmetric})")
    exact = {name for name, status in statuses(model).items() if status == "exact"}
    assert exact == {"meet_commutes"} | ({"join_commutes"} if symmetric == "true" else set())
    a, b = vectors(8, 6).chunk(2)
    for term, name in (("a & b", "meet_commutes"), ("a | b", "join_commutes")):
        sides = model.evaluate(term, a=a, b=b), model.evaluate(term, a=b, b=a)
        assert torch.allclose(*sides, atol=1e-6) == (name in exact)


def test_the_penalty_teaches_networks_their_laws_on_the_given_latents():
    model, latents = build("Lattice", "networks(6, hidden=[32])"), vectors(64, 6)
    optimizer, before = torch.optim.Adam(model.parameters(), 0.02), model.law_loss(latents).item()
    for _ in range(60):
        optimizer.zero_grad()
        model.law_loss(latents).backward()
        optimizer.step()
    assert model.law_loss(latents) < before / 3


@pytest.mark.parametrize(
    "algebra",
    ["networks(6, hidden=8)", "transport(vectors(6, product=x + y, inverse=-x, identity=0))"],
)
def test_words_are_products_of_learned_generators(algebra):
    model = disturb(build("Dihedral(4)", algebra), 0.1)
    assert statuses(model)["rotation"] == "regularized"
    padded = model(torch.tensor([[0, 1, 0, -2, 1], [0, 0, 0, 0, 0]]))
    torch.testing.assert_close(padded, torch.cat([model.evaluate("r f^-1 r"), model.evaluate("1")]))
    torch.testing.assert_close(model(["r f^-1 r"]), padded[:1])


def test_words_act_on_latents_through_the_flow():
    model = build("Dihedral(4)", "transport(representation(dim=2), dim=7)", "exact all")
    z = vectors(5, 7)
    turned = (z[:, :6].view(5, 3, 2) @ model.represent(["r"]).mT).flatten(1)
    torch.testing.assert_close(model.act("r", z), torch.cat([turned, z[:, 6:]], 1))
    disturb(model, 0.1)
    torch.testing.assert_close(model.act("r f", z), model.act("r", model.act("f", z)))
    assert not torch.allclose(model.act("r f", z), model.act("f r", z), atol=0.01)
    torch.testing.assert_close(model.act([[1, 2] * 500 + [1]], z), model.act(["r"] * 5, z))
    with pytest.raises(ad.AlgebraError, match="2 words for 5 latents"):
        model.act(["r", "f"], z)


def test_learned_matrices_keep_their_penalty_under_transport():
    model = build("Cyclic(3)", "transport(matrices(dim=2), dim=4)")
    assert statuses(model)["order"] == "regularized"
    assert model.law_loss() == model.algebra.base.penalty({"order": 1.0}) > 0


@pytest.mark.parametrize(
    "algebra", [f"transport({MIN_MAX}, flow=[coupling(affine=true), mine])", "networks(6)"]
)
def test_saving_and_copying(algebra, tmp_path):
    model = disturb(build("Lattice", algebra, mine=Sinh()), 0.1)
    model.save(tmp_path)
    a, b = vectors(4, 6).chunk(2)
    for other in (ad.load_model(tmp_path, bind={"mine": Sinh()}), copy.deepcopy(model)):
        assert torch.equal(other.evaluate("a | b", a=a, b=b), model.evaluate("a | b", a=a, b=b))


@pytest.mark.parametrize(
    ("algebra", "message", "marked"),
    [
        ("vectors(6, meet=x)", "no expression for `join`", None),
        ("vectors(meet=x, join=x)", "needs `dim`", None),
        ("vectors(6, meet=x, jion=x)", "Did you mean `join`", "jion"),
        ("vectors(6, meet=min(a, y), join=x)", "arguments are `x` and `y`", "a"),
        ("vectors(6, meet=min, join=x)", r"`min\(x, y\)`", "min"),
        ("vectors(6, meet=minimum(x, y), join=x)", "Did you mean `min`", None),
        ("vectors(6, meet=min(x), join=x)", "two arguments or more", None),
        ("vectors(6, meet=x @ y, join=x)", "dim=4 or dim=9", "x @ y"),
        ("vectors(6, meet=x^0.5, join=x)", "whole number", "0.5"),
        ("vectors(6, meet=[1, 2], join=x)", "not a vector", "[1, 2]"),
        (f"transport({MIN_MAX}, flow=copling())", "Did you mean `coupling`", None),
        (f"transport({MIN_MAX}, dim=8)", "keeps the dimension", "8"),
        ("transport(vectors(60000, meet=x, join=x))", "the limit is", None),
        ("networks(6, symmetric=[meat])", "Did you mean `meet`", "meat"),
        ("networks(60000, hidden=60000)", "the limit is", None),
    ],
)
def test_faults_in_the_model(algebra, message, marked):
    with pytest.raises(ad.AlgebraError, match=message) as caught:
        build("Lattice", algebra)
    assert caught.value.span is not None
    assert marked in (None, caught.value.span.text)


@pytest.mark.parametrize("wrap", ["{}", "transport({})"])
def test_latents_of_the_wrong_shape_are_refused(wrap):
    model = build("Space", wrap.format(SPACE))
    with pytest.raises(ad.AlgebraError, match=r"\[batch, 1\] or \[batch, 6\], not \[2, 5\]"):
        model.evaluate("add(u, u)", u=vectors(2, 5))
    with pytest.raises(ad.AlgebraError, match="of sort Scalar"):
        model.evaluate("scale(s, u)", s=vectors(2, 6), u=vectors(2, 6))


@pytest.mark.parametrize("wrap", ["{}", "transport({})"])
def test_check_fails_a_law_that_is_refuted_far_from_the_samples(wrap):
    capped = "vectors(3, low=min(p, q, 50), high=max(p, q))"
    model = build("Order", wrap.format(capped), "check soaks")
    disturb(model.algebra, 0.1)
    assert "refuted" in model.ledger["soaks"].reason
    assert not ad.check(model).passed


@pytest.mark.parametrize("latents", [torch.ones(6), torch.ones(4, 6).numpy(), {}])
def test_latents_are_rows_of_a_tensor(latents):
    with pytest.raises(ad.AlgebraError, match="one in each row"):
        build("Order", "networks(6, hidden=[4])").law_loss(latents)


@pytest.mark.parametrize("arguments", ["3, dim=x + y", "Element=3, dim=x + y", "dim=3"])
def test_an_operation_may_be_named_dim(arguments):
    theory = "theory T { op dim(x, y) }\n"
    model = ad.parse(f"{theory}model M of T {{ algebra vectors({arguments}) }}").compile()
    total = model.evaluate("dim(a, b)", a=torch.ones(3), b=2 * torch.ones(3))
    assert total.tolist() == [[3, 3, 3]]
    with pytest.raises(ad.AlgebraError, match="write the width first"):
        ad.parse(f"{theory}model M of T {{ algebra vectors(dim=x + y) }}").compile()
