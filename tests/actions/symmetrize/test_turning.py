import math
from random import Random

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl import actions
from tests.actions.symmetrize.arbitrary import Arbitrary, assert_made_exact, noise

ANGLES = torch.arange(6, dtype=torch.float64) * math.pi / 3
HEXAGON = torch.stack([ANGLES.cos(), ANGLES.sin(), 0 * ANGLES], 1)
OCTAHEDRON = torch.cat([torch.eye(3), -torch.eye(3)]).double()
LINE = noise(6, 1) * noise(1, 3)
SIZES = [10.0**-k for k in (1, 2, 2.5, 3, 3.5, 5, 8)]
CLOUDS = torch.stack(
    [
        *(noise(6, 3), HEXAGON, OCTAHEDRON, LINE, torch.ones(6, 3), torch.zeros(6, 3)),
        OCTAHEDRON * torch.tensor([1, 1, 2]),
        *(shape + size * noise(6, 3, seed=4) for shape in (OCTAHEDRON, LINE) for size in SIZES),
    ]
)


@pytest.mark.parametrize("reflections", [False, True])
@pytest.mark.parametrize(("dtype", "allowed"), [(torch.float64, 1e-10), (torch.float32, 1e-3)])
@pytest.mark.sweep
def test_degenerate_clouds_and_their_neighbours(reflections, dtype, allowed):
    rigid = actions.rigid_motions(3, reflections=reflections)
    tensors = ad.action("O(3)" if reflections else "SO(3)", "det + det*vector + vector*vector")
    outputs = (None, actions.rotations(3, reflections=reflections), rigid, tensors)
    shapes = [(2,), (6, 3), (3,), (13,)]
    assert len(assert_made_exact(rigid, CLOUDS.to(dtype), shapes, outputs, allowed)) == 1


def test_ordinary_clouds_need_four_frames_and_keep_their_handedness():
    points, rigid = noise(4, 20, 3), actions.rigid_motions(3)
    assert assert_made_exact(rigid, points.float(), [(2,)], allowed=1e-5) == [16]
    net = ad.symmetrize(Arbitrary((2,)), rigid)
    assert (net(points) - net(-points)).abs().max() > 0.01


@pytest.mark.parametrize(
    ("group", "inputs", "size", "outputs", "out"),
    [
        ("O(5)", "2*vector", 10, "scalar + vector*vector", 26),
        ("O(3)", "5*scalar + 5*vector", 20, "vector*vector", 9),
        ("SO(2)", "vector + scalar", 3, "vector*vector*vector", 8),
        ("SO(3)", "vector + vector*vector", 12, "vector", 3),
        ("SO3", "2*vector", 6, "vector", 3),
        ("O(3)", "vector*vector", 9, "vector*vector", 9),
        ("O(3)", "det*vector", 3, "vector + det*vector", 6),
        ("SO(3)", "vector + vector*vector*vector", 30, "vector", 3),
    ],
)
@pytest.mark.sweep
def test_spaces(group, inputs, size, outputs, out):
    assert_made_exact(ad.action(group, inputs), noise(4, size), [(out,)], ad.action(group, outputs))


def test_points_that_are_also_permuted():
    shuffle, turn = actions.permutations(1), actions.rotations(3)
    action = (actions.rigid_motions(3) * shuffle, shuffle)
    inputs = CLOUDS, (noise(len(CLOUDS), 6) > 1).long()
    assert_made_exact(action, inputs, [(1,), (6, 3)], (None, turn * shuffle))


def test_gradients_pass_through_the_frames():
    net = ad.symmetrize(Arbitrary((1,)), actions.rigid_motions(3))
    points = torch.stack([CLOUDS[0], HEXAGON]).requires_grad_()
    assert torch.autograd.gradcheck(net, points, eps=1e-8, fast_mode=True)
    clouds = CLOUDS.clone().requires_grad_()
    (forces,) = torch.autograd.grad(net(clouds).sum(), clouds, create_graph=True)
    forces.square().sum().backward()
    assert clouds.grad.isfinite().all()
    assert forces.sum(1).abs().max() < 1e-8


def test_one_broken_example_does_not_spoil_the_others():
    net, points = ad.symmetrize(Arbitrary((1,)), actions.rigid_motions(3)), noise(3, 6, 3)
    expected = net(points)
    points[0, 0, 0] = math.nan
    assert net(points)[0].isnan().all()
    assert torch.allclose(net(points)[1:], expected[1:])


def test_points_far_away_are_not_put_in_line():
    points = torch.tensor([[[6.371e6, 0, 0], [6.371e6, 3000, 0], [6.371e6, 0, 4000]]]).double()
    distance = ad.symmetrize(lambda x: (x[:, 0] - x[:, 1]).norm(dim=1), actions.rotations(3))
    assert distance(points).item() == pytest.approx(3000)


def test_padding_that_is_not_finite_is_left_to_the_module():
    points = noise(2, 6, 3)
    points[:, 4:] = math.nan
    net = ad.symmetrize(
        lambda x: x[:, :4].mean(1), actions.rigid_motions(3), outputs=actions.rigid_motions(3)
    )
    assert torch.allclose(net(points), net.module(points))


def test_a_tensor_without_principal_axes_is_refused():
    threefold = torch.einsum("ni,nj,nk->ijk", *[HEXAGON[::2]] * 3).flatten()
    net = ad.symmetrize(Arbitrary((1,)), ad.action("SO(3)", "vector + vector*vector*vector"))
    with pytest.raises(ad.AlgebraError, match="principal axes"):
        net(torch.cat([OCTAHEDRON[2], threefold])[None])


@pytest.mark.parametrize(("given", "wanted"), [("2o", "2o + 1e"), ("1o + 2e", "3o")])
def test_spherical_harmonics(given, wanted):
    moves, follows = ad.action("O(3)", given), ad.action("O(3)", wanted)
    rng, width = torch.Generator().manual_seed(0), 5 if given == "2o" else 8
    x, weights = (
        torch.randn(n, width, generator=rng, dtype=torch.float64) for n in (2, 15 - width)
    )
    x[0, :3] = 0
    exact = ad.symmetrize(lambda x: (x @ weights[:8].T + 1).sin(), moves, outputs=follows)
    for g in moves.trials(Random(0))[3:5]:
        torch.testing.assert_close(exact(moves(g, x)), follows(g, exact(x)))
    torch.testing.assert_close(ad.symmetrize(torch.neg, moves, outputs=moves)(x), -x)


def test_a_matrix_may_keep_its_two_axes():
    x, matrices = torch.tensor([[1.0, 2, 3]]), ad.action("SO(3)", "vector*vector")
    outer = ad.symmetrize(
        lambda v: v[..., None] * v[:, None], ad.actions.rotations(3), outputs=matrices
    )
    torch.testing.assert_close(outer(x), x.T[None] * x)
