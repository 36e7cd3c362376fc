import math

import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl import actions
from tests.testing.symmetric_models import (
    SQUARE,
    cnn,
    densities,
    filled,
    noise,
    pair_forces,
    spoiled,
)

IMAGES = noise(4, 1, 8, 8)
TURN, RIGID = actions.rotations(3), actions.rigid_motions(3)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize(
    ("dtype", "fault"),
    [(torch.float64, 1e-8), (torch.float32, 1e-3), (torch.float16, 0.1), (torch.bfloat16, 0.5)],
)
@pytest.mark.sweep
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
    box = 20 * noise(2, 16, 3, dtype=dtype).erf().abs()
    assert ad.check(pair_forces, RIGID, inputs=box, outputs=TURN)
    assert ad.check(densities, ad.action("SE3"), inputs=noise(2, 24, 3, dtype=dtype))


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


class Rotary(nn.Module):
    def forward(self, x):
        angles = torch.arange(x.shape[1])[:, None] * torch.tensor([1, 0.5, 0.3, 0.1])
        u, v, cos, sin = x[..., :4], x[..., 4:], angles.cos(), angles.sin()
        return torch.cat([u * cos - v * sin, u * sin + v * cos], -1)


def test_the_layer_after_a_rotary_encoding_is_not_named():
    net = filled(nn.Sequential(nn.Linear(8, 8), Rotary(), nn.Linear(8, 8), nn.ReLU()))
    order = actions.permutations(1)
    report = ad.check(net, order, inputs=noise(16, 6, 8), outputs=order)
    assert (report.passed, report.layer) == (False, None)
    assert "`2`" in report.layer_note


def test_nor_is_the_convolution_after_a_border_of_zeros():
    net, shifts = filled(nn.Sequential(nn.ZeroPad2d(1), nn.Conv2d(1, 2, 3))), actions.shifts(2, 3)
    assert ad.check(net, shifts, inputs=IMAGES, outputs=shifts, max_length=1).layer in ("0", None)


@pytest.mark.parametrize("rest", [[nn.Conv2d(4, 4, 3)], [nn.Flatten(), nn.Linear(324, 2)]])
def test_nor_is_the_layer_after_a_padding_on_one_side(rest):
    net = filled(nn.Sequential(nn.Conv2d(1, 4, 1), nn.ZeroPad2d((0, 1, 0, 1)), *rest))
    assert layer_named(net, SQUARE if len(rest) == 1 else None) is None


class Mean(nn.Module):
    def forward(self, x):
        return x.mean(1)


def test_the_mean_that_ignores_its_padding_is_named_and_not_the_embedding():
    longer = ad.action("monoid M = <a |>", a=lambda ids: nn.functional.pad(ids, (0, 1)))
    net = filled(nn.Sequential(nn.Embedding(9, 4), nn.Tanh(), Mean(), nn.Linear(4, 2)))
    ids = noise(8, 6).abs().mul(3).long().clamp(max=7) + 1
    assert ad.check(net, longer, inputs=ids).layer == "2"


def test_a_layer_is_named_where_the_points_are_on_another_axis():
    net = Wired(lambda net, x: net.second(net.first(x.mT)).amax(2))
    net.first, net.second = filled(nn.Conv1d(3, 4, 1)), filled(nn.Conv1d(4, 4, 3, padding=1))
    assert ad.check(net, actions.permutations(1), inputs=noise(8, 6, 3)).layer == "second"


HOMOGENEOUS = ad.action("T(1)", P1=[[0, 1], [0, 0]])


@pytest.mark.parametrize("size", [1e-10, 1, 500, 1e7])
@pytest.mark.sweep
def test_translations_are_as_large_as_the_data(size):
    linear, points = filled(nn.Linear(30, 4, bias=False)), size * noise(16, 10, 3)
    slide = actions.translations(3)
    assert not ad.check(
        lambda x: linear(x.flatten(1)).argmax(1), slide, inputs=points, max_length=1
    )
    assert ad.check(lambda x: linear((x - x.mean(1, True)).flatten(1)), slide, inputs=points)
    loss = ad.law_loss(lambda x: x / size, slide, points, rng=torch.Generator().manual_seed(0))
    assert 0.01 < loss < 10
    rows = torch.stack([points[..., 0], torch.ones(16, 10)], -1)
    law = ad.check(lambda x: x[:, 0, 0] > 0, HOMOGENEOUS, inputs=rows, tolerance=0.1)[
        "equivariance"
    ]
    assert law.rate > 0.05


def test_a_fault_far_from_the_data_is_reached():
    def spread(x):
        return x.clamp(-1e3, 1e3).var(1).sum(1)

    assert not ad.check(spread, RIGID, inputs=noise(8, 5, 3, dtype=torch.float64))


def test_a_generator_that_the_inputs_are_symmetric_under_is_untested():
    flat = noise(8, 5, 3) * torch.tensor([1, 1, 0])
    mirror = ad.action("Cyclic(2)", a=torch.diag(torch.tensor([1.0, 1, -1])))
    both = (mirror * actions.permutations(1), None)
    report = ad.check(lambda x, big: x.sum(1), both, inputs=(flat, 1e9 * noise(8, 2)))
    assert (report["equivariance"].verdict, report.passed) == ("untested", False)
    assert "symmetric under `a`" in report.warnings[-1]
    beside_a_large_entry = noise(8, 3) * torch.tensor([1e9, 1, 1])
    assert ad.check(lambda x: x.abs(), mirror, inputs=beside_a_large_entry)


def test_hypothesis_finds_a_fault_that_only_ties_show():
    def sorted_by_first_coordinate(x):
        order = x[..., :1].argsort(dim=1, stable=True)
        return x.take_along_dim(order, 1)

    law = ad.check(sorted_by_first_coordinate, actions.permutations(1), inputs=noise(8, 6, 3))
    firsts = law["equivariance"].counterexample.assignment["x"][:, 0]
    assert len(firsts.unique()) < len(firsts)
    assert "chooses among equals" in law.warnings[-1]

    def wrong_at_ties(x):
        return x.sum(1) + (x[:, 0] == x[:, 1]).all(1, keepdim=True)

    law = ad.check(wrong_at_ties, actions.permutations(1), inputs=noise(8, 6, 3))
    assert "It failed on ties, zeros" in law.warnings[-1]


def test_a_function_of_special_inputs_is_not_blamed_for_others():
    directions = nn.functional.normalize(noise(16, 3), dim=1)

    def length(x):  # Only on the sphere is this the same all round.
        return x.square().sum(1) + x[:, 2] * (x.square().sum(1) - 1)

    report = ad.check(length, TURN, inputs=directions)
    assert report.passed
    assert "unit vectors" in report.warnings[-1]
    assert ad.check(
        lambda x: x / x.norm(dim=1, keepdim=True), TURN, inputs=directions, outputs=TURN
    )


POSITIONS = torch.arange(6)[:, None]


@pytest.mark.parametrize(
    ("between", "innocent"),
    [
        (lambda h: h.masked_fill(torch.arange(8) > POSITIONS, -1e9), nn.Softmax(-1)),
        (lambda h: h + 1e4 * noise(6, 8, seed=1), nn.Tanh()),
        (lambda h: 100 + h + 1e-3 * noise(6, 8, seed=1), nn.LayerNorm(8)),
        (lambda h: h * (-1) ** POSITIONS, nn.ReLU()),
    ],
)
def test_a_layer_that_only_brings_a_fault_to_light_is_not_named(between, innocent):
    net, order = Wired(lambda net, h: net.second(between(h))), actions.permutations(1)
    net.second = innocent
    report = ad.check(net, order, inputs=noise(8, 6, 8), outputs=order)
    assert (report.passed, report.layer) == (False, None)


def test_a_nonlinearity_on_mixed_channels_is_named():
    layer = ad.nn.EquivariantLinear("SO(3)", "vector", "2*scalar + 3*vector")
    report = ad.check(nn.Sequential(layer, nn.ReLU(), nn.Linear(11, 1)), TURN, inputs=noise(8, 3))
    assert report.layer == "1"


def test_neither_a_mild_mask_under_a_tolerance_nor_a_one_hides_a_fault():
    def masked(x):
        return 20 * x[:, 0, 0] - 1e4 * (torch.arange(8) > 5)

    def faint(x):
        return torch.stack([torch.ones(len(x)), (x[:, 0, 0, 0] - 50).exp()], 1)

    assert not ad.check(masked, SQUARE, inputs=IMAGES, tolerance=0.05, max_length=1)
    assert not ad.check(faint, SQUARE, inputs=IMAGES.float(), max_length=1)
