import json

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.cli import main
from algebra_dsl.discovery.symmetries.closure import closed, openness
from algebra_dsl.discovery.symmetries.spectrum import distance
from examples.discovery.run import distance_from_lorentz, random_function

METRIC = torch.tensor([1.0, -1, -1, -1])


def draw(*shape, seed=0, dtype=torch.float32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def squared_mass(rows):
    return (rows.reshape(-1, 2, 4).sum(1).square() * METRIC).sum(1)


@pytest.mark.parametrize("shape", [(400, 8), (400, 2, 4)])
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


def test_random_functions_have_none():
    with torch.random.fork_rng():
        for seed in (*range(20), 2037, 2637):  # The last two are nearly quadratic.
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
def test_inputs_that_span_too_little_give_a_warning_and_nothing_else(function, inputs):
    with pytest.warns(ad.AlgebraWarning, match="span too little"):
        assert len(ad.discover_symmetry(function, inputs).matrices) == 0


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
        (squared_mass, draw(99, 7), 1, "failed on inputs of shape"),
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
