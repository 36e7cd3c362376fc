from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import algebra_dsl as ad
from algebra_dsl.representations import NoRepresentation
from algebra_dsl.representations.lie import find
from algebra_dsl.representations.lie.find import represent_lie, require_room
from algebra_dsl.representations.lie.points import find_geometry, nilpotency
from algebra_dsl.theory.brackets import structure_constants
from tests.lie_algebras import lie


def assert_faithful(found, theory):
    matrices, constants = found.matrices, structure_constants(theory)
    for (i, x), (j, y) in product(enumerate(matrices), repeat=2):
        expected = sum(c * z for c, z in zip(constants[i, j], matrices, strict=True))
        assert np.abs(x @ y - y @ x - expected).max() < 1e-10
    assert np.linalg.svd(matrices.reshape(len(matrices), -1), compute_uv=False).min() > 0.05
    assert found.faithful
    assert found.residual < 1e-10


@pytest.mark.parametrize(
    ("name", "dim", "size", "method"),
    [
        ("SO3", None, 3, "adjoint"),
        ("SE2", 3, 3, "adjoint"),
        ("SE3", None, 6, "adjoint"),
        ("SO3", 5, 5, "irreducible"),
        ("SO3", 6, 6, "adjoint representation, beside 3 trivial"),
        ("GL2", None, 6, "centre"),
        ("SO2", None, 2, "rotations"),
        ("T(2)", None, 3, "translations"),
        ("T(5)", 4, 4, "block"),
        ("T(1)", 1, 1, "block"),
        ("Heisenberg", 3, 3, "solved"),
        ("Heisenberg", None, 3, "solved"),
        ("Heisenberg", 40, 40, "solved"),
        ("Engel", None, 4, "solved"),
        ("Oscillator", None, 4, "solved"),
        ("SL2", 2, 2, "irreducible"),
        ("GL2", 2, 2, "irreducible"),
        ("SE3", 4, 4, "solved"),
    ],
)
@pytest.mark.sweep
def test_matrices_are_independent_and_keep_the_brackets(name, dim, size, method):
    found = represent_lie(lie(name), dim)
    assert_faithful(found, lie(name))
    assert found.matrices.shape[1:] == (size, size)
    assert method in found.method


@pytest.mark.parametrize("seed", range(5))
def test_the_heisenberg_algebra_is_triangular_at_every_seed(seed):
    found = represent_lie(lie("Heisenberg"), 3, seed)
    assert_faithful(found, lie("Heisenberg"))
    assert nilpotency(found.matrices) == 3
    assert np.array_equal(found.matrices, represent_lie(lie("Heisenberg"), 3, seed).matrices)


def test_the_search_stops_with_its_budget():
    with pytest.raises(NoRepresentation, match="Size 6 works"):
        represent_lie(lie("SE3"), 4, budget=ad.Budget(seconds=1e-9))


@pytest.mark.parametrize("scale", ["1/1000", "7/3", "500"])
def test_the_scale_of_the_brackets_does_not_matter(scale):
    theory = ad.parse(f"lie H {{ generators X, Y, Z\n law c: [X, Y] = {scale} Z }}").theory("H")
    found = represent_lie(theory, 3)
    assert found.faithful
    assert found.residual < 1e-10


@pytest.mark.parametrize("scales", [(10, 10), (10, 0), (0, 10), (-10, 0), (20, -5)])
def test_small_coefficients_are_not_taken_for_zero(scales):
    """Each is sl(2), which has matrices of size 2, in other units."""
    h, ef = (Fraction(10) ** -digits for digits in scales)
    theory = ad.theory(
        f"lie L = <E, F, H | [H, E] = {2 * h} E, [H, F] = -{2 * h} F, [E, F] = {ef} H>"
    )
    require_room(theory, structure_constants(theory), 2)
    found = represent_lie(theory)
    assert (found.faithful, found.dim) == (True, 3)
    assert found.residual < 1e-10


def test_a_construction_that_misses_a_bracket_is_not_returned(monkeypatch):
    monkeypatch.setattr(find, "_constructed", lambda constants: (constants, "transposed"))
    with pytest.raises(NoRepresentation, match="residual"):
        represent_lie(lie("SO3"))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("Heisenberg", {"dim": 2}, "nilpotent(.|\n)*at least 3"),
        ("SO3", {"dim": 2}, "plane has only one"),
        ("SE3", {"dim": 2}, "6 generators"),
        ("T(3)", {"dim": 2}, "Schur"),
        ("T(2)", {"dim": 3, "compact": True}, "at least 4"),
        ("SE2", {"dim": 2}, "there may be none(.|\n)*Size 3 works"),
    ],
)
def test_an_impossible_size_is_explained(name, options, cause):
    with pytest.raises(NoRepresentation, match=cause) as caught:
        represent_lie(lie(name), **options)
    assert caught.value.impossible == (name != "SE2")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("SO3", {"dim": 10**6}, "from 1 to"),
        ("SO3", {"compact": True}, "all commute"),
        ("T(65)", {}, "1 to 64"),
        ("Cyclic(3)", {}, "not a Lie algebra"),
    ],
)
def test_bad_requests_are_refused(name, options, cause):
    with pytest.raises(ad.AlgebraError, match=cause):
        represent_lie(lie(name), **options)


@pytest.mark.parametrize(
    ("name", "options", "dimension", "rotates", "translates"),
    [
        ("SO2", {}, 2, True, False),
        ("SO2", {"compact": False}, 1, False, True),
        ("T(3)", {}, 3, False, True),
        ("SE2", {}, 2, True, True),
        ("SkewMotions", {}, 2, True, True),
        ("SkewTurns", {}, 3, True, False),
        ("SE3", {"dim": 4}, 3, True, True),
        ("SL2", {}, 3, False, False),
        ("Heisenberg", {}, 2, False, True),
    ],
)
@pytest.mark.sweep
def test_actions_are_recognised_in_any_basis(name, options, dimension, rotates, translates):
    matrices = represent_lie(lie(name), **options).matrices
    change = np.random.default_rng(0).standard_normal(matrices.shape[1:])
    for generators in (matrices, change @ matrices @ np.linalg.inv(change)):
        action = find_geometry(generators)
        assert action.dimension == dimension
        assert (action.rotates, action.translates) == (rotates, translates)
        linear = (action.basis @ generators @ np.linalg.inv(action.basis))[
            :, :dimension, :dimension
        ]
        assert not rotates or np.allclose(linear, -linear.transpose(0, 2, 1))
