import math

import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl import actions
from tests.testing.action_laws.models import SQUARE, cnn, densities, noise, pair_forces, spoiled

IMAGES = noise(4, 1, 8, 8)
TURN, RIGID = actions.rotations(3), actions.rigid_motions(3)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize(
    ("dtype", "fault"),
    [(torch.float64, 1e-8), (torch.float32, 1e-3), (torch.float16, 0.1), (torch.bfloat16, 0.5)],
)
def test_a_planted_fault_is_caught_and_the_right_model_passes(dtype, fault, scale):
    def function(x, fault=0.0):
        return (x / scale).tanh().mean((1, 2, 3)) * scale + fault * x[:, 0, 0, 0]

    images = (IMAGES * scale).to(dtype)
    assert ad.check(function, SQUARE, inputs=images)
    assert not ad.check(lambda x: function(x, fault), SQUARE, inputs=images, max_length=1)


@pytest.mark.parametrize(("dtype", "fault"), [(torch.float32, 0.01), (torch.float16, 1)])
def test_a_cnn_with_a_kernel_slightly_off_fails(dtype, fault):
    assert ad.check(cnn().to(dtype), SQUARE, inputs=IMAGES.to(dtype))
    net = spoiled(cnn(), "1.second", fault).to(dtype)
    assert ad.check(net, SQUARE, inputs=IMAGES.to(dtype), max_length=1).layer == "1.second"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_ill_conditioned_but_right_functions_pass(dtype):
    box = 20 * noise(2, 32, 3, dtype=dtype).erf().abs()
    assert ad.check(pair_forces, RIGID, inputs=box, outputs=TURN)
    assert ad.check(densities, ad.action("SE3"), inputs=noise(2, 64, 3, dtype=dtype))


def test_a_float32_matrix_is_not_blamed_on_a_float64_function():
    cos, sin = math.cos(2 * math.pi / 7), math.sin(2 * math.pi / 7)
    matrix, points = torch.tensor([[cos, -sin], [sin, cos]]), noise(8, 2, dtype=torch.float64)
    for generator in (matrix, lambda x: x @ matrix.T.to(x)):
        assert ad.check(lambda x: x.norm(dim=1), ad.action("Cyclic(7)", a=generator), inputs=points)


def test_a_tolerance_is_held_to_and_classes_ignore_it():
    def check(function, tolerance):
        return ad.check(function, actions.flips(), inputs=noise(8, 40), tolerance=tolerance)

    assert check(lambda x: 1 + 1.5e-5 * (x[:, 0] > 0), 1e-4)
    assert not check(lambda x: 1 + 1.5e-5 * (x[:, 0] > 0), 1e-6)
    assert not check(lambda x: 50 + 2 * (x[:, 0] > 0).long(), 0.05)


def test_the_rate_is_the_share_of_the_cases_that_fail():
    inputs = torch.tensor([[1.0, 2.0], [1.0, -2.0], [3.0, 4.0], [-1.0, -2.0]])
    law = ad.check(lambda x: x[:, 0].sign(), actions.flips(), inputs=inputs)["equivariance"]
    assert (law.rate, set(law.rates.values())) == (0.25, {0.25})


def test_energies_and_forces_each_have_their_own_action():
    def potential(points, charges):
        points.requires_grad_()
        energy = (pair_forces(points).square().sum(2) * charges).sum(1)
        return {"energy": energy, "forces": -torch.autograd.grad(energy.sum(), points)[0]}

    options = {"inputs": (noise(3, 12, 3), noise(3, 12)), "max_length": 1}
    assert ad.check(potential, (RIGID, None), outputs={"energy": None, "forces": TURN}, **options)
    report = ad.check(potential, (RIGID, None), **options)
    assert report["equivariance"].counterexample.part == "['forces']"


def test_a_large_counterexample_is_cropped():
    report = ad.check(lambda x: x[:, 0, 1, 2], SQUARE, inputs=IMAGES, max_length=1)
    assert report["equivariance"].counterexample.assignment["x"].count_nonzero() == 1


@pytest.mark.parametrize(
    ("action", "outputs", "cause"),
    [
        (ad.action("Cyclic(4)", a=lambda x: x.rot90(1, (1, 2))), None, "right axis"),
        (ad.action("Cyclic(4)", a=torch.rot90), None, "batch axis"),
        (SQUARE, SQUARE, "batch axis of the outputs"),
        (SQUARE, (None, SQUARE), "one tensor"),
        (SQUARE, actions.flips(), "outputs are moved by"),
    ],
)
def test_an_error_names_its_cause_and_leaves_the_module_as_it_was(action, outputs, cause):
    net, state = cnn().train(), torch.get_rng_state()
    with pytest.raises(ad.AlgebraError, match=cause):
        ad.check(net, action, inputs=IMAGES, outputs=outputs)
    assert torch.equal(state, torch.get_rng_state())
    assert net.training
    assert not net[1].norm.running_mean.any()
    assert not any(layer._forward_hooks for layer in net.modules())


class Wired(nn.Module):
    """Two convolutions that commute with turns and flips, and a `forward` of one's choice."""

    def __init__(self, forward):
        super().__init__()
        self.first, self.second, self.wiring = cnn()[0], cnn()[3], forward

    def forward(self, x):
        return self.wiring(self, x)


def layer_named(net, outputs=SQUARE):
    report = ad.check(net, SQUARE, inputs=IMAGES, outputs=outputs, max_length=1)
    assert not report
    assert report.layer_note
    return report.layer


def test_the_first_of_two_faulty_layers_is_named():
    assert layer_named(spoiled(spoiled(cnn(), "1.first", 0.01), "3", 1), None) == "1.first"


def test_a_fault_that_is_unused_or_mended_is_not_named():
    unused = Wired(lambda net, x: (net.first(x), net.second(x.expand(-1, 4, -1, -1)))[1])
    assert layer_named(spoiled(spoiled(unused, "first", 1), "second", 1)) == "second"
    mended = ad.symmetrize(spoiled(cnn(), "0", 1)[0], SQUARE, outputs=SQUARE)
    assert layer_named(nn.Sequential(mended, spoiled(cnn(), "3", 1)[3])) == "1"


@pytest.mark.parametrize("between", [lambda x: x.roll(1, -1), lambda x: x[..., 1:, 1:]])
def test_a_fault_between_layers_is_blamed_on_none(between):
    assert layer_named(Wired(lambda net, x: net.second(between(net.first(x))))) is None
