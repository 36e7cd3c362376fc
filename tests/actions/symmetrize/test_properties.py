"""On every input, the result keeps the law, and a function that kept it already is unchanged."""

import math
from itertools import product

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl import actions
from algebra_dsl.actions.reading import as_action
from algebra_dsl.nn.trees import tensor_list
from tests.actions.symmetrize.arbitrary import Arbitrary, largest_error, noise

ALLOWED = {torch.float64: 1e-9, torch.float32: 5e-5}
NUDGES = (0, 1e-15, 1e-9, 1e-6, 1e-4, 1.5e-3, 1e-2)
ANGLES = torch.arange(6).double() * math.pi / 3
TURN, MIRROR = actions.rotations(3), actions.rotations(3, reflections=True)
RIGID, SHUFFLE = actions.rigid_motions(3), actions.permutations(1)


def nudged(shapes):
    """Each shape as it is, and moved by every size from rounding upwards."""
    pairs = enumerate(product(shapes, NUDGES))
    return torch.stack([x + size * noise(*x.shape, seed=seed) for seed, (x, size) in pairs])


def clouds(size=3):
    hexagon = torch.stack([ANGLES.cos(), ANGLES.sin(), *[0 * ANGLES] * size], 1)[:, :size]
    line = noise(6, 1) * noise(1, size)
    beside = [noise(6, size), noise(2, size).repeat(3, 1), noise(1, size).repeat(6, 1)]
    return nudged([hexagon, line, line + 1, noise(6, 2) @ noise(2, size), *beside])


def vectors_and_matrices():
    unit, skew = torch.eye(3).double(), noise(3, 3) - noise(3, 3).T
    matrices = [
        noise(3, 3),
        unit,
        0 * unit,
        skew,
        *(torch.tensor(d).diag() for d in ([1.0, 2, 3], [0.0, 1, -1], [1.0, 1, 2])),
    ]
    rows = [torch.cat([v, m.flatten()]) for v in (unit[0], 0 * unit[0]) for m in matrices]
    return torch.cat([nudged(rows[:7]), torch.stack(rows[7:])])


def ties(*shape):
    signs = [noise(*shape, seed=seed).sign() for seed in range(3)]
    return torch.stack([noise(*shape), *signs, signs[0] * 0, signs[0][:2].repeat(3, 1)])


def pulls(points):
    """An energy, and a vector at each point."""
    offsets = points[:, :, None] - points[:, None]
    weights = (-offsets.square().sum(3, keepdim=True)).exp()
    return weights.mean((1, 2)), (weights * offsets).sum(2)


def traction(rows):
    vector, matrix = rows[:, :3, None], rows[:, 3:].view(-1, 3, 3)
    return (matrix @ vector)[..., 0], (matrix @ matrix.mT + vector @ vector.mT).flatten(1)


def smoothed(items):
    return items.sin().mean(1), items.tanh() * items.mean(1, keepdim=True).exp()


def convolved(items):
    return items.sin().mean(1), items.tanh() * items.roll(1, 1).exp()


def two_vectors(rows):
    first, second = rows.chunk(2, 1)
    product = (first * second).sum(1, keepdim=True)
    return product, first * product.cos() + second


def around(points, centre):
    return (points - centre).square().mean((1, 2)), (points - centre).mean(1)


ROLL = ad.action("Cyclic(6)", a=lambda x: x.roll(1, 1))
CASES = {
    "rigid": (pulls, RIGID, (None, TURN), clouds()),
    "mirrors": (pulls, MIRROR, (None, MIRROR), torch.cat([clouds(), 0 * clouds()[:1]])),
    "plane": (pulls, actions.rigid_motions(2), (None, actions.rotations(2)), clouds(2)),
    "five": (pulls, actions.rigid_motions(5), (None, actions.rotations(5)), clouds(5)[[11, 21]]),
    "pair": (pulls, RIGID, (None, TURN), clouds()[:, :2]),
    "set": (pulls, RIGID * SHUFFLE, (None, TURN * SHUFFLE), clouds()[:: len(NUDGES)]),
    "ring": (
        pulls,
        RIGID * actions.shifts(1),
        (None, TURN * actions.shifts(1)),
        clouds()[:: len(NUDGES)],
    ),
    "centre": (around, (RIGID, RIGID), (None, TURN), (clouds(), clouds().mean(1, keepdim=True))),
    "tensor": (
        traction,
        ad.action("O(3)", "vector + vector*vector"),
        (MIRROR, ad.action("O(3)", "vector*vector")),
        vectors_and_matrices(),
    ),
    "few": (
        two_vectors,
        ad.action("SO(5)", "2*vector"),
        (None, actions.rotations(5)),
        clouds(5)[:, :2].flatten(1),
    ),
    "items": (smoothed, SHUFFLE, (None, SHUFFLE), ties(6, 2)),
    "graph": (
        lambda x: (x @ x).sin(),
        actions.permutations(1, 2),
        actions.permutations(1, 2),
        ties(6, 6),
    ),
    "shifts": (convolved, actions.shifts(1), (None, actions.shifts(1)), ties(6, 2)),
    "average": (convolved, ROLL, (None, ROLL), ties(6, 2)),
    "chain": (
        lambda x: smoothed(x)[1],
        ad.action("Alt(6)"),
        ad.action("Alt(6)"),
        ties(6, 1)[..., 0],
    ),
}
EVERY_CASE = pytest.mark.parametrize(
    ("name", "dtype"),
    [*product(CASES, [torch.float64]), *product(["rigid", "centre", "tensor"], [torch.float32])],
)


def case(name, dtype):
    function, action, outputs, inputs = CASES[name]
    return function, action, outputs, [each.to(dtype) for each in tensor_list(inputs)]


def values_and_gradients(function, inputs):
    inputs = [each.clone().requires_grad_() for each in inputs]
    outputs = tensor_list(function(*inputs))
    total = sum((each * noise(*each.shape, seed=9)).sum() for each in outputs)
    return [*outputs, *torch.autograd.grad(total, inputs)]


@EVERY_CASE
@pytest.mark.sweep
def test_the_result_keeps_the_law(name, dtype):
    function, action, outputs, inputs = case(name, dtype)
    plain = Arbitrary(*(each.shape[1:] or (1,) for each in tensor_list(function(*inputs)))).to(
        dtype
    )
    net, data = (
        ad.symmetrize(plain, action, outputs=outputs),
        tuple(inputs) if inputs[1:] else inputs[0],
    )
    assert largest_error(plain, action, data, outputs) > 0.01
    assert largest_error(net, action, data, outputs) < ALLOWED[dtype]


@EVERY_CASE
@pytest.mark.sweep
def test_what_kept_it_is_unchanged_with_its_gradients(name, dtype):
    function, action, outputs, inputs = case(name, dtype)
    net = ad.symmetrize(function, action, outputs=outputs)
    for own, expected in zip(
        *(values_and_gradients(f, inputs) for f in (net, function)), strict=True
    ):
        assert (own - expected).abs().max() < ALLOWED[dtype] * expected.abs().max().clamp(min=1)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e7), (1e-9, 1)])
@pytest.mark.sweep
def test_any_scale_and_offset(scale, offset):
    points, plain = clouds()[:: len(NUDGES)] * scale + offset, Arbitrary((1,), (6, 3))
    net = ad.symmetrize(lambda x: plain(x / scale), RIGID, outputs=(None, TURN))
    turn = TURN.draw(torch.Generator().manual_seed(0))
    for moved, expected in zip(
        net(TURN(turn, points)), as_action((None, TURN))(turn, net(points)), strict=True
    ):
        assert (moved - expected).abs().max() < 1e-4
    same = ad.symmetrize(lambda x: x[:, 1:] - x[:, :1], RIGID, outputs=TURN)
    assert ((same(points) - same.module(points)) / scale).abs().max() < 1e-12


def test_the_forces_on_points_in_line_turn_with_them():
    energy = ad.symmetrize(Arbitrary((1,)), RIGID)
    lines = nudged([noise(6, 1) * noise(1, 3), torch.zeros(6, 3)])[[0, 1, 2, 3, 7]]
    assert largest_error(lambda x: values_and_gradients(energy, [x])[1], RIGID, lines, TURN) < 1e-6


@pytest.mark.parametrize("name", ["items", "shifts", "graph"])
def test_at_ties_the_gradients_of_weights_and_of_tied_inputs_are_true(name):
    function, action, outputs, (inputs,) = case(name, torch.float64)
    plain = Arbitrary(*(each.shape[1:] for each in tensor_list(function(inputs))))
    net = ad.symmetrize(plain, action, outputs=outputs)

    def last(weights, factor):
        return tensor_list(
            torch.func.functional_call(net, {"module.weights": weights}, factor * (inputs + 2))
        )[-1]

    given = noise(8).requires_grad_(), torch.ones(1).double().requires_grad_()
    assert torch.autograd.gradcheck(last, given, fast_mode=True)
