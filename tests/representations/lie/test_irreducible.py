from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.linalg import expm

import algebra_dsl as ad
from algebra_dsl.theory.brackets import structure_constants
from tests.lie_algebras import compiled, lie
from tests.symmetries import generators_of, null_space_dimension


def brackets_of(name):
    return replace(lie(name), given_by=None)


def assert_represents(matrices, theory):
    constants = np.array(structure_constants(theory), dtype=float)
    brackets = matrices[:, None] @ matrices - matrices @ matrices[:, None]
    assert np.allclose(brackets, np.tensordot(constants, matrices, 1), atol=1e-9)
    assert np.linalg.matrix_rank(matrices.reshape(len(matrices), -1), 1e-6) == len(matrices)


def assert_irreducible(matrices, commuting):
    """By Burnside's theorem, from the span of all products. `commuting` is 1, 2 or 4."""
    size = matrices.shape[-1]
    span = np.eye(size)[None]
    for _ in range(2 * size):
        grown = np.concatenate([span, *(matrices[:, None] @ span)]).reshape(-1, size * size)
        _, lengths, rows = np.linalg.svd(grown, full_matrices=False)
        if (lengths > 1e-8).sum() == len(span):
            break
        span = rows[lengths > 1e-8].reshape(-1, size, size)
    assert len(span) * commuting == size * size
    assert null_space_dimension(matrices, matrices) == commuting


@pytest.mark.parametrize(
    ("name", "dim", "commuting"),
    [
        ("SO(3)", 5, 1),
        ("SO3", 7, 1),
        ("SO3", 4, 4),
        ("SO3", 8, 4),
        ("SkewTurns", 5, 1),
        ("SkewTurns", 4, 4),
        ("SL2", 4, 1),
        ("SL2", 5, 1),
        ("GL2", 3, 1),
        ("SO(4)", 9, 1),
        ("SO(5)", 10, 1),
        ("Lorentz", 6, 2),
        ("Lorentz", 9, 1),
        ("product(SO(3), SO(3))", 9, 1),
    ],
)
def test_a_size_that_has_an_irreducible_representation_gets_it(name, dim, commuting):
    found = ad.find_representation(lie(name), dim)
    assert found.dim == dim
    assert_represents(found.matrices, lie(name))
    assert_irreducible(found.matrices, commuting)


@pytest.mark.parametrize(("name", "dim"), [("SL2", 128), ("SO3", 128), ("SO(3)", 127)])
def test_the_largest_sizes_stay_exact(name, dim):
    found = ad.find_representation(lie(name), dim)
    assert found.residual < 1e-12
    assert np.linalg.matrix_rank(np.vstack(list(found.matrices))) == dim


@pytest.mark.parametrize(("name", "dim"), [("SO(3)", 4), ("SO(5)", 8), ("Lorentz", 12)])
def test_a_group_gets_no_spinors_though_its_brackets_do(name, dim):
    def whole_turn(theory):
        return expm(2 * np.pi * ad.find_representation(theory, dim).matrices[0])

    assert np.allclose(whole_turn(lie(name)), np.eye(dim))
    assert np.allclose(whole_turn(brackets_of(name)), -np.eye(dim))


def test_without_one_the_padding_is_stated():
    assert "beside 3 trivial dimensions" in ad.find_representation(lie("SO(3)"), 6).method


def test_below_the_adjoint_a_smaller_irreducible_is_padded():
    found = ad.find_representation(brackets_of("Lorentz"), 5)
    assert_irreducible(found.matrices[:, :4, :4], 1)


def test_the_rotations_get_the_basis_of_e3nn():
    found = ad.find_representation(lie("O(3)"), 5)
    assert np.array_equal([*found.matrices, *found.discrete], generators_of("O(3)", "2e")[0])


@pytest.mark.parametrize(("name", "dim"), [("O(4)", 9), ("O(5)", 14)])
def test_a_mirror_acts_as_on_traceless_symmetric_matrices(name, dim):
    found = ad.find_representation(lie(name), dim)
    square = generators_of(name, "vector*vector")[0]
    assert null_space_dimension(np.array([*found.matrices, *found.discrete]), square) == 1


@pytest.mark.parametrize("scale", ["1/1000", "500"])
def test_the_scale_of_a_generator_does_not_matter(scale):
    text = f"lie <H, E, F | [H, E] = 2 E, [H, F] = -2 F, [E, F] = {scale} H>"
    assert "irreducible" in ad.find_representation(ad.theory(text), 6).method


@pytest.mark.parametrize(("name", "dim"), [("Alt(5)", 4), ("Sym(5)", 6), ("Sym(5)", 4)])
def test_a_finite_group_gets_a_faithful_irreducible(name, dim):
    found = ad.find_representation(ad.theory(name), dim)
    assert found.faithful is True
    assert_irreducible(found.matrices, 1)


def test_faithfulness_comes_before_irreducibility():
    """The irreducible of size 5 of the binary icosahedral group does not see its centre."""
    found = ad.find_representation(ad.theory("<s, t | (s t)^2 = s^3 = t^5>"), 5)
    assert found.faithful is True
    assert found.kernel_order == 1


def test_a_model_saved_with_padded_matrices_keeps_them(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("algebra_dsl.representations.lie.find.find_irreducible", lambda *_: None)
        padded = compiled("SO3", "representation(dim=5)")
        padded.save(tmp_path)
    turns = torch.tensor([[0.3, -1.0, 0.5]])
    assert torch.equal(ad.load_model(tmp_path).represent(turns), padded.represent(turns))
    new = compiled("SO3", "representation(dim=5)", "exact all")
    assert not torch.allclose(new.represent(turns), padded.represent(turns))
