import numpy as np
import pytest

import algebra_dsl as ad
from algebra_dsl.representations import projection
from algebra_dsl.representations.evaluation import residual
from algebra_dsl.representations.projection import project

S4 = "<a, b, c | a^2, b^2, c^2, a b a = b c c a b, b^c = c^b, [a, c]>"
SWAPS = np.eye(4)[[[1, 0, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2]]]


def noisy(matrices, scale=0.04):
    return matrices + scale * np.random.default_rng(0).normal(size=matrices.shape)


@pytest.mark.parametrize("orthogonal", [False, True])
def test_a_group_lands_on_its_relations_nearby(orthogonal):
    start = noisy(SWAPS)
    moved, error = project(ad.theory(S4), start, orthogonal)
    assert error < 1e-14
    assert np.abs(moved[0] @ moved[1] @ moved[0] - moved[1] @ moved[0] @ moved[1]).max() < 1e-14
    assert np.linalg.norm(moved - start) < np.linalg.norm(SWAPS - start)
    assert np.allclose(moved @ moved.mT, np.eye(4)) == orthogonal


def test_a_monoid_may_become_singular():
    theory = ad.theory("monoid <p, q | p p = p, q q = q, p q p = p>")
    moved, error = project(theory, noisy(np.array([[[1, 1], [0, 0]], [[0, 0], [1, 1.0]]])))
    assert error < 1e-14
    assert np.trace(moved, axis1=1, axis2=2) == pytest.approx([1, 1])


def test_the_matrix_free_steps_agree_with_the_dense_ones(monkeypatch):
    dense, _ = project(ad.theory(S4), noisy(SWAPS))
    monkeypatch.setattr(projection, "_MOST_DENSE_UNKNOWNS", 0)
    free, error = project(ad.theory(S4), noisy(SWAPS))
    assert error < 1e-14
    assert np.abs(free - dense).max() < 1e-3


def test_a_start_with_no_solution_nearby_says_so():
    theory = ad.theory("<a | a^3>")
    moved, error = project(theory, -np.ones((1, 1, 1)))
    assert error >= 1
    assert error == residual(theory, moved)


@pytest.mark.parametrize("entry", [0.0, np.nan, 1e200])
def test_hopeless_starts_have_an_infinite_residual(entry):
    assert project(ad.theory("<a | a^3>"), np.full((1, 2, 2), entry))[1] == np.inf


def test_the_wrong_shape_is_refused():
    with pytest.raises(ad.AlgebraError, match="3 square matrices"):
        project(ad.theory(S4), SWAPS[:2])
