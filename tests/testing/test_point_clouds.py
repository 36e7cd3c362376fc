import pytest
import torch

from algebra_dsl import AlgebraError
from algebra_dsl.nn.lie.points import LiePointConv
from algebra_dsl.testing import check_point_equivariance
from tests.lie_algebras import lie

FEATURES = torch.randn(4, 32, 2, generator=torch.Generator().manual_seed(0))


def layer_of(name, **options):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return LiePointConv(lie(name), 2, 4, neighbours=6, **options)


def centred(points):
    return points - points.mean(dim=1, keepdim=True)


@pytest.mark.parametrize("name", ["T(2)", "SO3", "Heisenberg"])
@pytest.mark.sweep
def test_the_layer_passes(name):
    report = check_point_equivariance(layer_of(name), lie(name), None, FEATURES)
    assert report.passed
    assert report["equivariance"].error < 1e-5


def test_absolute_coordinates_in_a_layer_are_caught():
    layer = layer_of("SO2")
    report = check_point_equivariance(lambda x: layer(x, FEATURES + 1e-3 * x), lie("SO2"))
    assert not report.passed
    assert report["equivariance"].counterexample.assignment["x"].shape[0] == 32
    assert "g = exp(" in str(report)


@pytest.mark.slow
def test_a_layer_of_a_smaller_group_fails():
    points, features = FEATURES[:1, :8], FEATURES[1:2, :8]
    assert not check_point_equivariance(layer_of("T(2)"), "SE2", points, features)
    assert check_point_equivariance(layer_of("SE2"), "T(2)", points, features)


@pytest.mark.parametrize("outputs", ["scalars", "vectors", "points"])
@pytest.mark.sweep
def test_each_kind_of_output_passes_only_as_what_it_is(outputs):
    functions = {
        "scalars": lambda points: torch.cdist(
            points, points[:, :2], compute_mode="donot_use_mm_for_euclid_dist"
        ),
        "vectors": centred,
        "points": lambda points: points + centred(points),
    }
    for kind, function in functions.items():
        assert check_point_equivariance(function, "SE2", outputs=outputs).passed == (
            kind == outputs
        )


@pytest.mark.slow
def test_sampled_lifts_pass_only_on_average():
    layer, features = layer_of("SE2", lift="sampled", samples=2), FEATURES[:1, :8]
    points, state = FEATURES[1:2, :8], torch.get_rng_state()
    assert not check_point_equivariance(layer, "SE2", points, features)
    assert check_point_equivariance(layer, "SE2", points, features, draws=32)
    assert not check_point_equivariance(
        lambda x: layer(x, features) + x[..., :1], "SE2", points, draws=32
    )
    assert torch.equal(state, torch.get_rng_state())


def test_float64_is_held_to_its_own_rounding():
    points = FEATURES.double() / 3
    assert check_point_equivariance(centred, "SE2", points, outputs="vectors")
    assert not check_point_equivariance(
        lambda x: centred(x) + 1e-10, "SE2", points, outputs="vectors"
    )


def test_rigid_motions_by_name_move_ordinary_points():
    points = torch.arange(60.0).view(2, 10, 3).sin()
    assert check_point_equivariance(lambda x: centred(x).norm(dim=-1), "SE3", points)
    assert not check_point_equivariance(lambda x: x.norm(dim=-1), "SE3", points)


def test_constant_and_broken_outputs_are_named():
    assert "constant" in check_point_equivariance(torch.ones_like, "SO3").warnings[0]
    assert check_point_equivariance(torch.log, "SO3")["equivariance"].verdict == "not finite"


@pytest.mark.parametrize(
    ("function", "group", "options", "cause"),
    [
        (centred, "Braid(3)", {}, "not a Lie algebra"),
        (centred, "SO3", {"points": torch.ones(2, 5, 2)}, r"\[batch, points, 3\]"),
        (centred, "SO3", {"outputs": "vector"}, "Did you mean `vectors`"),
        (lambda x: x[..., :1], "SO3", {"outputs": "points"}, "3 coordinates"),
        (lambda x: (x, x), "SO3", {}, "one tensor"),
    ],
)
def test_bad_input_is_explained(function, group, options, cause):
    with pytest.raises(AlgebraError, match=cause):
        check_point_equivariance(function, group, **options)
