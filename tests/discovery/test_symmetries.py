import json

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.cli import main
from algebra_dsl.discovery.symmetries import descent
from algebra_dsl.discovery.symmetries.closure import closed, openness
from algebra_dsl.discovery.symmetries.held_out import Changes
from algebra_dsl.discovery.symmetries.spectrum import distance
from examples.discovery.run import distance_from_lorentz, random_function

METRIC = torch.tensor([1.0, -1, -1, -1])


def draw(*shape, seed=0, dtype=torch.float32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def squared_mass(rows):
    return (rows.reshape(-1, 2, 4).sum(1).square() * METRIC).sum(1)


@pytest.mark.parametrize("shape", [(400, 8), (400, 2, 4)])
@pytest.mark.sweep
def test_the_mass_of_two_particles_gives_the_lorentz_group(shape):
    inputs = draw(*shape)
    found = ad.discover_symmetry(squared_mass, inputs, vectors=2)
    assert found.matrices.shape == (6, 4, 4)
    assert distance_from_lorentz(found.theory) == 0
    assert len(found.discrete) == 3  # Time, space, and the two particles.
    assert len(found.brackets) == 12
    assert ad.theory(str(found)) == found.theory
    assert ad.check(squared_mass, found, inputs=inputs).passed
    assert not ad.check(lambda x: x.flatten(1).norm(dim=1), found, inputs=inputs).passed


def test_a_noisy_function_is_tidied_to_the_exact_algebra():
    noise = draw(8, 16, seed=1)
    found = ad.discover_symmetry(
        lambda x: squared_mass(x) + 0.1 * (x @ noise / 2).sin().sum(1), draw(2000, 8), 2
    )
    assert distance_from_lorentz(found.theory) == 0
    assert 1e-3 < found.distance < 0.1
    assert 1e-3 < found.error < 0.15


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tilted_coordinates_give_a_theory_that_compiles(dtype):
    tilt = draw(3, 3, seed=2, dtype=dtype)
    found = ad.discover_symmetry(lambda x: (x @ tilt).norm(dim=1), draw(300, 3, dtype=dtype))
    lowered = (tilt @ tilt.T).double() @ found.matrices
    assert len(lowered) == 3
    assert (lowered + lowered.mT).abs().max() < 1e-5
    block = "model M of Discovered { algebra equivariant(inputs=2*vector, outputs=scalar) }"
    assert ad.parse(f"{found}\n{block}").compile().ledger["equivariance"].status == "exact"


def test_a_function_with_only_discrete_symmetry_gives_a_finite_group():
    found = ad.discover_symmetry(lambda x: (x**4).sum(1), draw(300, 3))
    assert len(found.matrices) == 0
    assert ad.Engine(found.theory).order() == 48


def harmonic(order, rows):
    return torch.complex(rows[:, 0], rows[:, 1]).pow(order)


def chiral(order, rows):
    return harmonic(order, rows).real + harmonic(order, rows).imag * harmonic(1, rows).abs()


@pytest.mark.parametrize(
    ("function", "size", "order", "dtype"),
    [
        (lambda x: harmonic(3, x).real, 2, 6, torch.float32),
        (lambda x: chiral(7, x), 2, 7, torch.float64),
        (lambda x: harmonic(5, x).real / 30 + x.square().sum(1), 2, 10, torch.float32),
        (lambda x: chiral(5, x) + x[:, 2].exp(), 3, 5, torch.float32),
        (lambda x: x.prod(1) + x.square().sum(1), 3, 24, torch.float64),
    ],
)
@pytest.mark.sweep
def test_finite_rotations_in_any_basis(function, size, order, dtype):
    tilt = torch.eye(size, dtype=dtype) if order == 6 else draw(size, size, seed=3, dtype=dtype)
    found = ad.discover_symmetry(lambda x: function(x @ tilt), draw(600, size, dtype=dtype))
    assert ad.check(lambda x: function(x @ tilt), found, inputs=draw(64, size, seed=1, dtype=dtype))
    assert ad.Engine(found.theory).order() == order
    assert ad.theory(str(found)) == found.theory


def test_a_model_of_a_tilted_finite_group_has_that_symmetry():
    tilt, inputs = draw(2, 2, seed=3), draw(300, 2)
    found = ad.discover_symmetry(lambda x: harmonic(5, x @ tilt).real, inputs)
    block = "model M of Discovered { algebra equivariant(inputs=vector, outputs=scalar) }"
    model = ad.parse(f"{found}\n{block}").compile()
    assert ad.check(model, found, inputs=inputs, tolerance=1e-3).passed


def test_a_finite_rotation_beside_a_continuous_symmetry():
    found = ad.discover_symmetry(lambda x: harmonic(3, x).real + x[:, 2:].norm(dim=1), draw(300, 4))
    assert len(found.matrices) == 1
    assert any(torch.isclose(each.trace(), torch.tensor(1.0).double()) for each in found.discrete)


def test_a_noisy_finite_symmetry_is_made_exact():
    noise = draw(2, 8, seed=1)
    found = ad.discover_symmetry(
        lambda x: chiral(3, x) + 0.02 * (x @ noise).sin().sum(1), draw(600, 2)
    )
    assert ad.Engine(found.theory).order() == 3
    assert 1e-4 < found.error < 0.05


@pytest.mark.parametrize(
    ("jump", "count"),
    [
        (lambda x: x[:, 0].sign(), 1),
        (lambda x: 1 + 0.02 * (x[:, 1] > 2), 1),
        (lambda x: x.prod(1).sign(), 0),
    ],
)
def test_a_jump_is_no_symmetry(jump, count):
    found = ad.discover_symmetry(lambda x: x.norm(dim=1) * jump(x), draw(1000, 3))
    assert len(found.matrices) == count
    assert ad.check(lambda x: x.norm(dim=1) * jump(x), found, inputs=draw(500, 3, seed=1)).passed


@pytest.mark.parametrize("offset", [10, 1000])
def test_data_off_centre_have_no_more_symmetry(offset):
    inputs = draw(1000, 3) + offset
    assert len(ad.discover_symmetry(lambda x: x.norm(dim=1), inputs).matrices) == 3
    lopsided = ad.discover_symmetry(
        lambda x: (x @ draw(3, 5)).abs() ** 1.5 @ draw(5) + x[:, 0] * 30, inputs
    )
    assert lopsided.theory is None


def test_random_functions_have_none():
    with torch.random.fork_rng():
        for seed in (*range(3), 2037, 2637):  # The last two are nearly quadratic.
            found = ad.discover_symmetry(*random_function(seed))
            assert (len(found.matrices), len(found.discrete), found.theory) == (0, 0, None)
    assert "No symmetry was found" in str(found)


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (lambda x: x.sin().sum(1), draw(300, 3) * torch.tensor([1, 1, 0])),
        (lambda x: x.sin().sum(1), draw(300, 2) @ draw(2, 3)),
        (lambda x: x.sin().sum(1), draw(6, 3).repeat(50, 1)),
        (lambda x: 0 * x.sum(1), draw(300, 3)),
    ],
)
def test_inputs_that_span_too_little_are_refused(function, inputs):
    with pytest.raises(ad.AlgebraError, match="span too little"):
        ad.discover_symmetry(function, inputs)


def test_projection_finds_the_closed_algebra_nearby():
    exact = np.array(ad.find_representation(ad.theory("Lorentz")).matrices)
    rough = exact + 0.01 * np.random.default_rng(0).normal(size=exact.shape)
    assert openness(rough) > 1e-3
    near = closed(rough)
    rows = near.reshape(6, 16)
    brackets = (near[:, None] @ near - near @ near[:, None]).reshape(-1, 16)
    assert np.linalg.matrix_rank(np.vstack([rows, brackets]), 1e-10) == 6
    assert distance(near, rough) <= distance(exact, rough)


@pytest.mark.parametrize(
    ("function", "inputs", "vectors", "message"),
    [
        (squared_mass, draw(99, 8), 3, "8 columns cannot be 3 vectors"),
        (squared_mass, draw(99, 7), 1, "failed on inputs"),
        (squared_mass, draw(99, 17), 1, "the limit is 16"),
        (squared_mass, draw(99), 1, "shape"),
        (squared_mass, draw(99, 8) / 0, 2, "row 0"),
        (lambda x: x.argmax(1), draw(99, 2), 1, "no gradient"),
        (lambda x: x.sum(), draw(99, 2), 1, "one row for each input"),
    ],
)
def test_bad_input_is_explained(function, inputs, vectors, message):
    with pytest.raises(ad.AlgebraError, match=message):
        ad.discover_symmetry(function, inputs, vectors)


def test_the_command_writes_a_model_and_never_replaces_a_file(tmp_path, capsys):
    points, data, out = draw(600, 2), tmp_path / "data.csv", tmp_path / "found.alg"
    columns = torch.column_stack([points, points.norm(dim=1), draw(600, seed=1)])
    np.savetxt(data, columns, delimiter=";", header="x;y;R;noise", comments="")
    command = ["discover", "--data", str(data), "--input", "x,y", "--out", str(out)]
    assert main([*command, "--target", "noise", "--steps", "50"]) == 1
    assert not out.exists()
    capsys.readouterr()
    assert main([*command, "--target", "r", "--steps", "500", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["matrices"] == [[[0, -1], [1, 0]]]
    assert ad.load(out).compile()(points).shape == (600, 1)
    assert main([*command, "--target", "r"]) == 2


@pytest.mark.parametrize("units", [(1e3, 1, 1e-3), (1234.5, 0.77, 3.1e-4), (1e5, 1, 1e-6)])
def test_coordinates_may_be_in_any_units(units):
    def length(x):
        return (x / torch.tensor(units)).square().sum(1)

    found = ad.discover_symmetry(length, draw(300, 3) * torch.tensor(units))
    scales = torch.tensor(units).double()
    turns = found.matrices * scales / scales[:, None]
    assert (len(turns), len(found.brackets)) == (3, 3)
    assert (turns + turns.mT).abs().max() < 1e-5
    assert ad.theory(str(found)) == found.theory


def test_a_start_that_slides_to_the_identity_is_no_generator(monkeypatch):
    def steep(x):
        return x.square().sum(1) ** -6 + x[:, 0] + x[:, 1] ** 2 + x[:, 2] ** 3

    start = np.array([[1, 0, -0.16], [0, 1, 0], [0.16, 0, 1]])
    monkeypatch.setattr(descent, "solutions", lambda *_: [(start, np.eye(3))])
    monkeypatch.setattr(Changes, "is_small", lambda self, m, _: m[0, 2] or self.error(m) < 1e-30)
    found = ad.discover_symmetry(steep, draw(300, 3), tolerance=0)
    assert found.discrete.tolist() == [[[1, 0, 0], [0, -1, 0], [0, 0, 1]]]
