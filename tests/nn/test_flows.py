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
