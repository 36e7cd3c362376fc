import math
from functools import cache

import pytest
import torch
from torch.nn import functional

from algebra_dsl import AlgebraError
from algebra_dsl.nn.lie import neighbours
from algebra_dsl.nn.lie.groups import LieGroup
from algebra_dsl.nn.lie.points import LiePointConv
from tests.lie_algebras import lie

RIGID = [
    ("T(2)", 2, False, True),
    ("SO2", 2, True, False),
    ("SE2", 2, True, True),
    ("SkewMotions", 2, True, True),
    ("SO3", 3, True, False),
    ("SkewTurns", 3, True, False),
    ("SE3", 3, True, True),
]


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


@cache
def group_of(name):
    return LieGroup.of(lie(name), 4 if name == "SE3" else None)


def layer_of(name, neighbours=6, **options):
    return LiePointConv(group_of(name), 2, 3, neighbours, **options)


def moved(points, turns, shifts):
    """An ordinary motion, made without the code under test."""
    size = points.shape[-1]
    skew = torch.randn(size, size, dtype=torch.float64) * turns
    return (points.double() @ torch.matrix_exp(skew - skew.T) + shifts * torch.randn(size)).float()


def gap(left, right):
    return ((left - right).abs().max() / right.abs().max()).item()


def grid(size):
    return torch.cartesian_prod(*[torch.tensor([-1.0, 0, 1])] * size)[None]


@pytest.mark.parametrize(("name", "size", "turns", "shifts"), RIGID)
@pytest.mark.parametrize("shape", ["random", "centred", "grid", "line", "pair"])
@pytest.mark.sweep
def test_motions_leave_the_output_unchanged(name, size, turns, shifts, shape):
    """A grid has tied neighbours, exact half turns and points without a frame."""
    cloud = torch.randn(2, 30, size)
    points = {
        "random": cloud,
        "centred": cloud - cloud.mean(dim=1, keepdim=True),
        "grid": grid(size),
        "line": torch.arange(-3.0, 4)[None, :, None] * torch.ones(size),
        "pair": cloud[:, :2],
    }[shape].requires_grad_()
    layer, features = layer_of(name), torch.randn(*points.shape[:2], 2)
    outputs = layer(points, features)
    for _ in range(3):
        assert gap(layer(moved(points, turns, shifts), features), outputs) < 1e-5
    assert torch.autograd.grad(outputs.sum(), points)[0].isfinite().all()


@pytest.mark.parametrize(("name", "size"), [("SE2", 2), ("SE3", 3), ("T(2)", 2), ("Heisenberg", 3)])
@pytest.mark.parametrize(("places", "copies"), [(1, 3), (1, 30), (2, 3), (3, 10)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_points_that_coincide_up_to_rounding(name, size, places, copies, dtype):
    layer, features = layer_of(name).to(dtype), torch.randn(4, places * copies, 2, dtype=dtype)
    points = torch.randn(4, places, size, dtype=dtype).repeat(1, copies, 1)
    elements = layer.group.exp(torch.randn(3, layer.group.count, dtype=dtype))
    for element in elements:
        others = layer.lift.move(element, points)
        others = torch.where(torch.rand(others.shape) < 0.5, others, others.nextafter(2 * others))
        assert gap(layer(others, features), layer(points, features)) < 1e-4


@pytest.mark.parametrize(("name", "size", "turns", "shifts"), RIGID)
def test_what_is_outside_the_group_changes_the_output(name, size, turns, shifts):
    layer, points, features = layer_of(name), torch.randn(2, 30, size), torch.randn(2, 30, 2)
    others = [points.flip(-1), 2 * points]
    others += [] if turns and shifts else [moved(points, not turns, not shifts)]
    for other in others:
        assert gap(layer(other, features), layer(points, features)) > 0.01


@pytest.mark.parametrize("name", ["T(2)", "SO2", "SE2", "SO3", "Heisenberg"])
def test_the_layer_matches_its_definition(name):
    layer = layer_of(name, neighbours=4).double()
    points = torch.randn(1, 7, layer.lift.dimension, dtype=torch.float64)
    features, group = torch.randn(7, 2, dtype=torch.float64), layer.group
    lifted = layer.lift(points, torch.ones(1, 7, dtype=torch.bool))
    elements, orbits, certainty = lifted.elements[0, :, 0], lifted.orbits[0], lifted.certainty[0]
    filters = layer.mix.weight.view(3, 16, 2).transpose(0, 1)
    expected = layer.mix.bias.repeat(7, 1)
    for i, u in enumerate(elements):
        relative = torch.linalg.inv(elements) @ u
        offsets = relative - torch.eye(3) if name == "Heisenberg" else points[0] - points[0, i]
        distances = offsets.flatten(1).square().sum(1)
        for j in distances.argsort()[:4]:
            weight = (1 - distances[j] / distances.sort().values[4]) * group.clearance(relative[j])
            weight = weight * (1 if i == j else certainty[i] * certainty[j]) / 4
            seen = torch.cat([group.log(relative[j]), orbits[i], orbits[j]])
            expected[i] += weight * torch.tensordot(layer.kernel(seen), filters, 1) @ features[j]
    torch.testing.assert_close(layer(points, features[None])[0], expected)


@pytest.mark.parametrize("name", ["SE2", "SO3", "SE3"])
@pytest.mark.parametrize("lift", ["frames", "sampled"])
def test_a_lift_carries_a_base_point_to_its_point(name, lift):
    space = layer_of(name, lift=lift).lift
    points = torch.randn(1, 5, space.dimension, dtype=torch.float64)
    points -= points.mean(dim=1)
    lifted = space(points, torch.ones(1, 5, dtype=torch.bool))
    for point, elements, orbit in zip(points[0], lifted.elements[0], lifted.orbits[0], strict=True):
        base = functional.pad(orbit, (0, space.dimension - len(orbit)))
        for element in elements:
            torch.testing.assert_close(space.move(element, base), point)
            torch.testing.assert_close(space.group.exp(space.group.log(element)), element)


@pytest.mark.parametrize("name", ["T(2)", "SE2", "SO3", "SL2"])
@pytest.mark.parametrize("count", [1, 6, 7, 12])
def test_padding_and_order_do_not_matter(name, count):
    layer = layer_of(name)
    points, features = 0.5 * torch.randn(2, count, layer.lift.dimension), torch.randn(2, count, 2)
    order = torch.randperm(count + 5)

    def scattered(values, filler):
        return functional.pad(values, (0, 0, 0, 5), value=filler)[:, order]

    mask = (order < count).expand(2, -1)
    outputs = layer(scattered(points, math.nan), scattered(features, math.nan), mask)
    torch.testing.assert_close(outputs, scattered(layer(points, features), 0))
    outputs.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())


@pytest.mark.parametrize("name", ["SE2", "Heisenberg"])
def test_searching_in_parts_finds_the_same_neighbours(name, monkeypatch):
    layer = layer_of(name)
    points = torch.randn(2, 20, layer.lift.dimension)
    whole = layer.neighbourhoods(points).sources
    monkeypatch.setattr(neighbours, "_ENTRIES_AT_ONCE", 100)
    assert torch.equal(layer.neighbourhoods(points).sources, whole)


@pytest.mark.parametrize("name", ["SE2", "SO3"])
def test_gradients_reach_the_points(name):
    layer = layer_of(name, neighbours=3).double()
    points = torch.randn(1, 5, layer.lift.dimension, dtype=torch.float64, requires_grad=True)
    features = torch.randn(1, 5, 2, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda x: layer(x, features), points, fast_mode=True)


def test_empty_and_coincident_clouds_are_finite():
    layer, mask = layer_of("SE2"), torch.tensor([[False] * 9, [True] * 9])
    outputs = layer(torch.ones(2, 9, 2), torch.ones(2, 9, 2), mask)
    assert outputs.isfinite().all()
    assert not outputs[0].any()


def test_autocast_keeps_the_geometry_precise():
    layer, points, features = layer_of("SE2"), 100 + torch.randn(2, 20, 2), torch.randn(2, 20, 2)
    with torch.autocast("cpu", torch.bfloat16):
        rough = layer(points, features)
    assert gap(rough.float(), layer(points, features)) < 0.05


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: layer_of("SE2")(torch.ones(1, 5, 3), torch.ones(1, 5, 2)), r"motions of R\^2"),
        (lambda: layer_of("T(1)")(torch.ones(1, 5, 1), torch.ones(1, 5, 2)), "compact=false"),
        (lambda: layer_of("SE2")(torch.ones(1, 5, 2), torch.ones(1, 4, 2)), r"\[1, 5, 2\]"),
        (lambda: layer_of("SL2", lift="frames"), "Use the lift `exp`"),
        (lambda: layer_of("SE2", lift="frame"), "Did you mean `frames`"),
        (lambda: layer_of("SE2", neighbours=0), "`neighbours`"),
    ],
)
def test_bad_input_is_explained(call, cause):
    with pytest.raises(AlgebraError, match=cause):
        call()
