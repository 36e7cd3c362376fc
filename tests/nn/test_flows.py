import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.nn.flows import InvertibleLinear

FLOWS = [
    "coupling()",
    "coupling(layers=4, hidden=[32, 32], activation=relu)",
    "coupling(layers=4, affine=true)",
    "coupling(affine=true, linear=false, scale=false)",
    "linear",
    "scale()",
    "[scale, coupling(linear=false), linear]",
]


def flow_of(text, dim):
    algebra = f"transport(vectors({dim}, product=x+y), flow={text})"
    return ad.parse(f"model M of Semigroup {{ algebra {algebra} }}").compile().algebra.flow


def disturb(module, size):
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weights in module.parameters():
            weights += size * torch.randn(weights.shape, generator=generator)
    return module


def vectors(count, dim):
    return torch.randn(count, dim, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("dim", [1, 7, 64])
@pytest.mark.parametrize("text", FLOWS)
def test_contract(text, dim):
    flow, x = flow_of(text, dim), vectors(50, dim)
    assert torch.equal(flow(x), x)
    disturb(flow, 0.1)
    assert dim == 1 or not torch.allclose(flow(x), x, atol=1e-3)
    for training in (True, False):
        flow.train(training)
        for given in (x, 100 * x, 1e6 * x):
            assert (flow.inverse(flow(given)) - given).norm() < 1e-5 * given.norm()
            assert (flow(flow.inverse(given)) - given).norm() < 1e-5 * given.norm()
        torch.testing.assert_close(flow(x[:1]), flow(x)[:1])
    assert torch.equal(flow.train()(x), flow.eval()(x))
    if dim > 1:
        flow(x).square().sum().backward()
        assert all(weights.grad.any() for weights in flow.parameters())
    assert (flow.double().inverse(flow(x.double())) - x).abs().max() < 1e-12


@pytest.mark.parametrize("text", ["coupling()", "coupling(affine=true)"])
def test_no_weights_spoil_the_round_trip(text):
    flow, x = disturb(flow_of(text, 64), 3), vectors(50, 64)
    assert (flow.inverse(flow(x)) - x).norm() < 1e-5 * x.norm()


def test_the_linear_map_cannot_become_singular():
    flow, x = disturb(InvertibleLinear(32), 1000), vectors(20, 32)
    assert torch.linalg.cond(flow(torch.eye(32))) < 16.1
    assert (flow.inverse(flow(x)) - x).norm() < 1e-5 * x.norm()


def test_the_linear_map_follows_its_weights_without_gradients():
    flow, x = InvertibleLinear(4), vectors(3, 4)
    with torch.inference_mode():
        flow(x)
    flow.angles.data[0, 1] = 0.5
    expected = flow(x)
    with torch.no_grad():
        assert torch.equal(flow(x), expected)
        assert flow.double()(x.double()).dtype == torch.float64
    assert not torch.allclose(expected, x)


class TestLargeLinearFlows:
    DIM = 300

    def moved(self, spread):
        torch.manual_seed(0)
        flow = InvertibleLinear(self.DIM)
        torch.nn.init.normal_(flow.mirrors, std=spread)
        return flow

    def test_it_starts_as_the_identity(self):
        x = torch.randn(3, self.DIM)
        assert torch.equal(InvertibleLinear(self.DIM)(x), x)

    @pytest.mark.parametrize("spread", [0.01, 1, 100])
    def test_it_is_a_product_of_reflections_and_loses_few_digits(self, spread):
        flow, x = self.moved(spread), torch.randn(3, self.DIM)
        weights, expected = flow.mirrors.detach().double(), x.double()
        for triangle in (weights.triu(1), weights.tril(-1)):
            for normal in torch.nn.functional.normalize(torch.eye(self.DIM) + triangle / 2):
                expected = expected - 2 * (expected @ normal)[:, None] * normal
        torch.testing.assert_close(flow(x), expected.float(), rtol=0, atol=2e-5)
        assert (flow.inverse(flow(x)) - x).norm() < 1e-5 * x.norm()

    def test_weights_that_were_saved_as_angles_keep_their_map(self, monkeypatch, tmp_path):
        text = f"model M of Semigroup {{ algebra transport(vectors({self.DIM}, product=x * y)) }}"
        with monkeypatch.context() as earlier:
            earlier.setattr("algebra_dsl.nn.flows.LARGEST_CAYLEY", 10**6)
            model = ad.parse(text).compile()
        torch.nn.init.normal_(model.algebra.flow.flows[0].angles, std=0.1)
        model.save(tmp_path)
        loaded, x = ad.load_model(tmp_path), torch.randn(3, self.DIM)
        torch.testing.assert_close(loaded.evaluate("x x", x=x), model.evaluate("x x", x=x))
        assert list(loaded.state_dict()) == list(model.state_dict())
        fresh = ad.parse(text).compile()
        fresh.load_state_dict(fresh.state_dict())
        assert fresh.algebra.flow.flows[0].reflects
