import operator
import warnings

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from tests.algebras.test_transport import MIN_MAX, SPACE, build
from tests.nn.test_flows import disturb, vectors

QUICK = {"epochs": 1, "progress": False}
A, B, C = vectors(60, 6).chunk(3)
JOIN = (A, B, A.maximum(B))
LETTERS = "abcdef"
DIRECTIONS = vectors(6, 24)

pytestmark = pytest.mark.filterwarnings("ignore:.*is worse than")


def lattice(dim=6):
    return build("Lattice", f"transport({MIN_MAX.replace('6', str(dim))})")


def components(model):
    return [flow.components for flow in model.algebra.latent_flows().values()]


def embed(texts):
    """Like a real encoder: small, off-centre, and of rank 6 in 24 dimensions."""
    members = torch.tensor([[float(letter in text) for letter in LETTERS] for text in texts])
    return 0.01 * (members @ DIRECTIONS + 5)


def spell(masks):
    return ["".join(x for k, x in enumerate(LETTERS) if mask >> k & 1) for mask in masks.tolist()]


def test_sets_that_were_never_seen_are_retrieved():
    order = torch.randperm(64, generator=torch.Generator().manual_seed(0))

    def examples(sets, operation):
        a, b = torch.cartesian_prod(sets, sets).T
        kept = torch.isin(operation(a, b), sets) & (operation(a, b) != a) & (operation(a, b) != b)
        return [spell(column[kept]) for column in (a, b, operation(a, b))]

    seen, unseen = (
        {"&": examples(sets, operator.and_), "join": examples(sets, operator.or_)}
        for sets in order.split(44)
    )
    model, settings = lattice(24), {"steps": 200, "rate": 0.05, "batch": 64, "progress": False}
    result = ad.fit(model, examples=seen, validation=unseen, encoder=embed, **settings)
    assert (
        result.metrics["validation_retrieval"] > 0.95 > 0.6 > result.metrics["untrained_retrieval"]
    )
    a, b, joined = map(embed, unseen["join"])
    everything = embed(spell(torch.arange(64)))
    found = everything[torch.cdist(model.evaluate("a | b", a=a, b=b), everything).argmin(1)]
    assert torch.isclose(found, joined).all(1).float().mean() > 0.95
    assert ad.check(model, pairs=128).passed


def test_any_arity_and_several_sorts():
    text = """theory T { sort V  sort S
      op middle(a: V, b: V, c: V) -> V
      op size(a: V) -> S
      op origin() -> V }
    model M of T { algebra networks(6, S=1, hidden=[32]) }"""
    model = ad.parse(text.replace("sort V  ", "sort V\n")).compile()
    middle, size = torch.stack([A, B, C]).median(0).values, A.sum(1, keepdim=True)
    examples = {"middle": (A, B, C, middle), "size": (A.numpy(), size.tolist()), "origin": (A[:1],)}
    ad.fit(model, examples=examples, steps=240, rate=0.08, validation=0, progress=False)
    assert (model.evaluate("middle(a, b, c)", a=A, b=B, c=C) - middle).abs().mean() < 0.1
    assert (model.evaluate("size(a)", a=A) - size).abs().mean() < 0.1
    assert (model.evaluate("origin") - A[:1]).abs().mean() < 0.3


def test_a_generator_that_acts_has_examples_too():
    model = build("Cyclic(4)", "transport(representation(a=[[0, -1], [1, 0]]), flow=scale)")
    z = vectors(64, 2)
    turned = torch.stack([-2 * z[:, 1], z[:, 0] / 2], 1)
    ad.fit(model, examples={"a": (z, turned)}, steps=60, rate=0.1, progress=False)
    torch.testing.assert_close(model.act("a", z), turned, atol=0.05, rtol=0)


def test_the_comparisons_are_what_they_say(capsys):
    examples = {"join": (A, B, 0.6 * A + 0.4 * B)}
    with pytest.warns(ad.AlgebraWarning, match="worse than the mean of the operands"):
        metrics = ad.fit(lattice(), examples=examples, validation=examples, epochs=1).metrics
    assert metrics["baseline"] == "the mean of the operands"
    assert metrics["baseline_loss"] == pytest.approx(
        float((0.1 * (A - B)).square().mean()), rel=1e-4
    )
    untrained = float((A.maximum(B) - examples["join"][2]).square().mean())
    assert metrics["untrained_loss"] == pytest.approx(untrained, rel=1e-4)
    assert "the untrained model" in capsys.readouterr().err


def test_a_warning_comes_only_where_training_did_harm():
    with pytest.warns(ad.AlgebraWarning, match="worse than the untrained model"):
        ad.fit(lattice(), examples={"join": (A, B, JOIN[2] + C / 100)}, rate=5, **QUICK)
    with warnings.catch_warnings(action="error"):
        ad.fit(lattice(), examples={"join": JOIN}, rate=1e-6, **QUICK)


def test_a_model_is_adapted_only_where_that_helps():
    def after(model, examples, **settings):
        ad.fit(model, examples={"join": examples}, **QUICK | settings)
        return components(model)

    turned = [each @ torch.linalg.qr(vectors(6, 6)).Q for each in JOIN]
    small = [each / 100 + 1 for each in turned]
    assert after(lattice(), small) == [6]
    assert after(lattice(), turned) == after(lattice(), small, adapt=False) == [None]
    assert after(lattice(), turned, adapt=4) == [4]
    assert after(lattice(), [each / 100 for each in JOIN]) == [None]
    assert after(disturb(lattice(), 0.01), small) == [None]
    assert after(lattice(), [torch.ones(9, 6)] * 3) == [None]


def test_a_second_fit_goes_on_from_the_first():
    model, examples = lattice(), {"join": (A / 100, B / 100, C / 100)}
    first = ad.fit(model, examples=examples, adapt=True, **QUICK).metrics
    second = ad.fit(model, examples=examples, adapt=True, **QUICK).metrics
    assert second["untrained_loss"] == first["validation_loss"]


def test_a_sum_keeps_its_origin():
    model = build("Semigroup", "transport(vectors(6, product=x + y))")
    a, b = A / 100 + 1, B / 100 + 1
    ad.fit(model, examples={"product": (a, b, a + b)}, adapt=3, rate=1e-9, **QUICK)
    torch.testing.assert_close(model.evaluate("a b", a=a, b=b), a + b, atol=1e-4, rtol=0)


def test_each_object_is_encoded_once():
    texts, calls = spell(torch.arange(20)), []

    def encoder(batch):
        calls.extend(batch)
        return embed(batch).numpy()

    ad.fit(lattice(24), examples={"join": (texts, texts[::-1], texts)}, encoder=encoder, **QUICK)
    assert sorted(calls) == sorted(texts)


@pytest.mark.parametrize("kind", [frozenset, set])
def test_terms_on_objects_agree_with_terms_on_numbers(kind):
    def loss(elements, encoder, meet, join):
        operations = {"meet": meet, "join": join}
        settings = QUICK | {"validation": 0, "sizes": 2, "batch": 8, "adapt": False}
        model = build("Lattice", "networks(24, hidden=4)", "check all")
        return ad.fit(model, elements, encoder=encoder, operations=operations, **settings).history

    def unions(first, second):
        return [a | b for a, b in zip(first, second, strict=True)]

    masks = torch.arange(16)
    expected = loss(masks, lambda batch: embed(spell(batch)), operator.and_, operator.or_)
    assert loss([kind(text) for text in spell(masks)], embed, operator.and_, unions) == expected


def test_restarts_adapt_each_attempt_and_keep_the_best():
    model, examples = lattice(), {"join": (A / 100, B / 100, C / 100)}
    metrics = ad.fit(model, examples=examples, adapt=3, restarts=2, goal=0, **QUICK).metrics
    assert (metrics["attempts"], components(model)) == (3, [3])
    again = ad.fit(model, examples=examples, loss="mse", **QUICK).metrics
    assert again["untrained_loss"] == metrics["validation_loss"]


class Blend(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.tensor([0.9, 0.2], dtype=torch.float64))

    def forward(self, x, y):
        return self.weights[0] * x + self.weights[1] * y


@pytest.mark.parametrize(
    ("data", "weights"),
    [
        ({"examples": {"product": (A, B, A + B)}}, [1, 1]),
        ({"examples": {"product": [x.view(20, 2, 3) for x in (A, B, A + B)]}}, [1, 1]),
        ({"inputs": A, "operations": {"product": torch.add}, "sizes": 2}, [1, 1]),
        ({"inputs": A}, [1, 0]),  # The nearest associative blend.
    ],
)
def test_modules_of_ones_own_learn_as_operations(data, weights):
    blend = Blend()
    mine = ad.interpret("Semigroup", product=blend)
    metrics = ad.fit(mine, **data, steps=100, rate=0.1, validation=0, progress=False).metrics
    assert blend.weights.tolist() == pytest.approx(weights, abs=0.02)
    assert metrics["law_loss"] < 1e-3


def with_nan(rows, row):
    return rows.index_fill(0, torch.tensor(row), torch.nan)


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ({"join": (A, B)}, "examples of `join` must be a tuple of 3, not 2"),
        ({"join": A}, "examples of `join` must be a tuple of 3, not a Tensor"),
        ({"join": (A, B[:7], C)}, "row 7 of the examples of `join`.*argument 2 has 7"),
        ({"meet": (A, B[:, :5], C)}, r"row 0 of argument 2 in the examples of `meet`.*\[20, 5\]"),
        ({"meet": (A, [*B[:19], B[19, :5]], C)}, r"row 19 of argument 2 .* `meet`.* \[5\]"),
        ({"meet": ([*A.tolist()[:19], [1]], B, C)}, r"row 19 of argument 1 .* `meet`.* \[1\]"),
        ({"|": (A, B, with_nan(C, 13))}, "row 13 of the result in the examples of `join` has NaN"),
        ({"join": (A, np.full((20, 6), np.inf), C)}, "row 0 of argument 2 .* infinity"),
        ({"join": (["a"], ["b"], ["ab"])}, "(?s)row 0 of argument 1 .* is a str.*encoder"),
        ({"join": (A[:0], B[:0], C[:0])}, "`join` has no rows"),
        ({"join": ("a", "b", "ab")}, "must be a list or an array, not a str"),
        ({"joyn": JOIN}, "Did you mean `join`"),
        ({"join": JOIN, "|": JOIN}, "twice"),
        ({}, "keys meet and join"),
        ([JOIN], "must be a dictionary"),
    ],
)
def test_faulty_examples(examples, message):
    with pytest.raises(ad.AlgebraError, match=message):
        ad.fit(lattice(), examples=examples, **QUICK)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"operations": {}}, "take no `operations`"),
        ({"decoder": torch.neg}, "are latents"),
        ({"validation": {"meet": (A, B)}}, "validation examples of `meet`"),
        ({"adapt": "yes"}, "`adapt` is True, False or a number"),
        ({"loss": "cross_entropy"}, "does not compare latents"),
    ],
)
def test_faulty_settings(settings, message):
    with pytest.raises(ad.AlgebraError, match=message):
        ad.fit(lattice(), examples={"join": JOIN}, **QUICK | settings)


def test_a_diagonal_flow_is_never_turned():
    model = build("Space", f"transport({SPACE}, flow=scale)")
    with pytest.raises(ad.AlgebraError, match="cannot be adapted"):
        ad.fit(model, examples={"add": JOIN}, adapt=True, **QUICK)
