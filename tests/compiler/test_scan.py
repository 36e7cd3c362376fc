from itertools import accumulate

import pytest
import torch
from torch.testing import assert_close

import algebra_dsl as ad
from algebra_dsl import AlgebraError
from tests.simulated_device import DEVICE, SimulatedDevice

MATRICES = "vectors(4, product=x @ y, identity=eye)"


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def step(earlier, later):
    return earlier[0] * later[0], later[0] * earlier[1] + later[1]


def fold(combine, values):
    return torch.stack(list(accumulate(values.unbind(1), combine)), 1)


def trained(algebra, theory="Monoid"):
    model = ad.parse(f"model M of {theory} {{ algebra {algebra} }}").compile().double()
    for weights in model.parameters():
        weights.data += 0.1 * torch.randn(weights.shape)
    return model


@pytest.mark.parametrize("length", [1, 2, 3, 4, 7, 8, 13])
def test_every_prefix_and_its_gradient(length):
    values = torch.randn(2, length, 3, 3, dtype=torch.float64, requires_grad=True)
    found, expected = ad.scan(torch.matmul, values), fold(torch.matmul, values)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(x.square().sum(), values) for x in (found, expected)))


@pytest.mark.parametrize("add", [lambda x, y: x.add_(y), lambda x, y: y.add_(x)])
def test_a_function_may_work_in_place(add):
    values = torch.ones(1, 7)
    assert ad.scan(add, values).tolist() == [[1, 2, 3, 4, 5, 6, 7]]
    assert (values == 1).all()


def test_the_depth_is_logarithmic_and_the_work_linear():
    sizes = []
    ad.scan(lambda x, y: sizes.append(x.shape[1]) or x + y, torch.ones(1, 1000))
    assert len(sizes) <= 20
    assert min(sizes) > 0
    assert sum(sizes) < 2000


def test_tuples_dictionaries_and_axes():
    decay, inputs = torch.rand(2, 9, 1), torch.randn(2, 9, 3)
    states = [torch.zeros(2, 3)]
    for at in range(9):
        states.append(decay[:, at] * states[-1] + inputs[:, at])
    assert_close(ad.scan(step, (decay, inputs))[1], torch.stack(states[1:], 1))
    named = {"sum": inputs, "top": decay[0].mT}
    found = ad.scan(
        lambda x, y: {"top": x["top"].maximum(y["top"]), "sum": x["sum"] + y["sum"]}, named
    )
    assert_close(found, {"sum": inputs.cumsum(1), "top": decay[0].mT.cummax(1).values})
    for axis in (0, -1):
        assert_close(ad.scan(torch.add, inputs, axis), inputs.cumsum(axis))
    assert ad.scan(torch.add, inputs[:, :0]).shape == (2, 0, 3)
    with SimulatedDevice():
        assert ad.scan(step, (decay.to(DEVICE), inputs.to(DEVICE)))[1].device == DEVICE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.add, torch.ones(3)), r"\[3\] have no axis 1(.|\n)*\[batch, length"),
        ((step, (torch.ones(2, 3), torch.ones(2, 4))), "differ in their length"),
        ((torch.add, [1, 2]), "takes tensors"),
        (
            (lambda x, y: (x + y).sum(1), torch.ones(2, 4)),
            r"takes, \[2, 2\], and it returned \[2\]",
        ),
        ((lambda x, y: x[0], (torch.ones(2, 4),) * 2), "must return the layout"),
        ((torch.ones(2, 4), torch.ones(2, 4)), "a function of two values first"),
    ],
)
def test_what_does_not_fit_is_explained(arguments, message):
    with pytest.raises(AlgebraError, match=message):
        ad.scan(*arguments)


@pytest.mark.parametrize(
    "algebra",
    [MATRICES, f"transport({MATRICES})", "networks(4)", "vectors(4, product=x - y, identity=0)"],
)
def test_a_model_scans_with_its_product_whether_or_not_that_associates(algebra):
    model, values = trained(algebra), torch.randn(3, 6, 4, dtype=torch.float64)
    expected = fold(lambda x, y: model.evaluate("x y", x=x, y=y), values)
    assert_close(ad.scan(model, values), expected)
    assert_close(ad.scan(model, values[0], axis=0), expected[0])
    assert_close(model.prefixes(values), expected)
    assert_close(model.states(values[:, 1:], values[:, 0]), expected[:, 1:])
    assert_close(model.act(values[:, 0], values[:, 1]), expected[:, 1])


def test_the_flow_is_crossed_once_each_way():
    model, calls = trained(f"transport({MATRICES})"), []
    model.algebra.flow.register_forward_pre_hook(lambda *_: calls.append(1))
    model.states(torch.randn(2, 40, 4), torch.randn(4))
    assert len(calls) == 2


@pytest.mark.parametrize("algebra", [f"transport({MATRICES})", "networks(4)"])
def test_the_prefixes_of_words_skip_padding(algebra):
    model, words = (
        trained(algebra, "monoid <a, b |>"),
        torch.tensor([[0, 1, 2, 0, 2], [2, 1, 0, 0, 1]]),
    )
    expected = torch.stack([model(words[:, : end + 1]) for end in range(5)], 1)
    assert_close(model.prefixes(words), expected)
    assert_close(model.states(words[:, 2:], expected[:, 1]), expected[:, 2:])


def test_one_of_several_operations_is_named():
    model, values = (
        trained("vectors(4, meet=min(x, y), join=max(x, y))", "Lattice"),
        torch.randn(2, 5, 4),
    )
    assert_close(ad.scan(model, values, operation="join").float(), values.cummax(1).values)
    with pytest.raises(AlgebraError, match='operation="meet"'):
        ad.scan(model, values)
    with pytest.raises(AlgebraError, match="has 4 coordinates, not 3"):
        ad.scan(model, values[..., :3], operation="join")


class TestTuples:
    LATENTS = torch.linspace(0.1, 0.9, 12)[:, None], torch.arange(36.0).view(12, 3).sin()

    @pytest.mark.parametrize("identity", [(1.0, 0.0), (torch.ones(1), torch.zeros(3))])
    def test_a_state_space_operator_is_a_monoid(self, identity):
        given = ad.interpret("Monoid", product=step, identity=identity)
        report = ad.check(given, latents=self.LATENTS)
        assert report.passed
        assert report["associativity"].cases == 12**3
        assert given.law_loss(self.LATENTS) < 1e-12
        assert_close(given.evaluate("x 1 x", x=self.LATENTS), step(self.LATENTS, self.LATENTS))
        values = tuple(each.unflatten(0, (2, 6)) for each in self.LATENTS)
        assert_close(ad.scan(given, values), ad.scan(step, values))

    def test_a_fault_in_a_small_part_is_found_and_named(self):
        def wrong(x, y):
            return x[0] + y[0], x[1] + 1.001 * y[1]

        given, latents = (
            ad.interpret("Semigroup", product=wrong),
            (1e9 * self.LATENTS[0], self.LATENTS[1]),
        )
        report = ad.check(given, latents=latents)
        example = report["associativity"].counterexample
        assert example.part == "[1]"
        assert len(example.assignment) == 6
        assert "[1]" in str(report)
        assert report.to_json()
        assert given.law_loss(latents) > 0

    def test_parts_keep_their_dtypes_and_rows_differ_by_any_part(self):
        def restarting(x, y):
            return x[0] | y[0], torch.where(y[0], y[1], x[1] + y[1])

        latents = torch.tensor([False, True, True]), torch.tensor([2**60, 2**60, 2**60 + 1])
        report = ad.check(ad.interpret("Semigroup", product=restarting), latents=latents)
        assert report.passed
        assert report["associativity"].cases == 27

    def test_what_does_not_fit_is_explained(self):
        with pytest.raises(AlgebraError, match="one batch size"):
            ad.check(
                ad.interpret("Semigroup", product=step), latents=(torch.ones(3), torch.ones(4))
            )
        for product, latents in (
            (lambda x, y: (x, y), self.LATENTS[0]),
            (lambda x, y: x[0], self.LATENTS),
        ):
            with pytest.raises(AlgebraError, match=r"latents=\(a, b\)"):
                ad.check(ad.interpret("Semigroup", product=product), latents=latents)
