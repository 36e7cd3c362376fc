import numpy as np
import pytest
from scipy.linalg import block_diag

import algebra_dsl as ad
from algebra_dsl.representations import search
from algebra_dsl.representations.evaluation import residual
from algebra_dsl.representations.exactness import bracket_residual
from algebra_dsl.representations.lie.search import constants_of
from algebra_dsl.theory.laws import EXACT_RESIDUAL

SHIFT = np.eye(3, k=1)
HEISENBERG = [np.eye(3) + np.outer(*np.eye(3)[list(at)]) for at in ((0, 1), (1, 2), (0, 2))]


def turn(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def diagonals(*rows):
    return [np.diag(row) for row in rows]


def affine(linear, shift):
    return np.block([[linear, np.array(shift)[:, None]], [0, 0, 1]])


def powers(count, kind=""):
    return f"{kind} <a, b | a^{count} = b^{count}>"


RIGHT = [
    ("<a, b | a^4, b^2, (a b)^2>", [turn(np.pi / 2), np.diag([1, -1])]),
    ("Cyclic(1000)", [turn(2 * np.pi * 123 / 1000)]),
    (powers(2000), diagonals([0.25, 3], [-0.25, 3])),
    (powers(20, "monoid"), diagonals([1, 0.25, 0], [1, -0.25, 0])),
    ("monoid <a, b | a b = b a>", [1e200 * turn(1), 1e-200 * turn(2)]),
    ("monoid <a | a^4 = a^3>", [0.3 * SHIFT]),
    ("monoid <a, b | a b = b a>", diagonals([0.7, 0], [0, 0.3])),
    ("<x, y, z | [x, y] = z, [x, z], [y, z]>", HEISENBERG),
    ("<r, t | r^4, (r^2 t)^2>", [affine(turn(np.pi / 2), [0, 0]), affine(np.eye(2), [0.3, 0])]),
]
WRONG = [
    (powers(20), [[[0.25]], [[0.1]]]),
    (powers(2000), [[[0.25]], [[0.1]]]),
    (powers(2000), [[[4]], [[10]]]),
    (powers(20, "monoid"), diagonals([1, 0.25], [1, 0.1])),
    (powers(60), diagonals([3, 0.25, 0.01], [3, 0.1, 0.01])),
    (powers(60), [block_diag(1, 0.25 * turn(1)), block_diag(1, 0.25 * turn(2))]),
    ("monoid <a | a^3 = a^2>", [[[1e-7]]]),
    ("monoid <a | a^3 = a^2>", [1e-9 * SHIFT]),
    ("monoid <a, b | a b = b a>", [1e-200 * turn(1), 1e-200 * np.diag([1, -1])]),
    ("<a | a^2>", [[[1, 1], [0, 1]]]),
    ("<x, y | [x, y]>", HEISENBERG[:2]),
    ("<a | a^3>", [turn(2 * np.pi / 3 + 1e-8)]),
]


def in_other_bases(matrices):
    """As they are; with basis vectors of very different lengths; and mixed."""
    matrices = np.array(matrices, dtype=float)
    rng, dim = np.random.default_rng(0), matrices.shape[-1]
    yield matrices
    for base in (1e-7, 1e7):
        lengths = base ** np.arange(dim)
        yield matrices * lengths / lengths[:, None]
    for _ in range(3):
        change = np.linalg.qr(rng.normal(size=(dim, dim)))[0] * rng.uniform(1, 4, dim)
        yield np.linalg.solve(change, matrices @ change)


@pytest.mark.parametrize(("text", "matrices"), RIGHT)
def test_right_matrices_are_exact_in_any_basis(text, matrices):
    for rebased in in_other_bases(matrices):
        assert residual(ad.theory(text), rebased) <= EXACT_RESIDUAL


@pytest.mark.parametrize(("text", "matrices"), WRONG)
def test_wrong_matrices_are_exact_in_no_basis(text, matrices):
    for rebased in in_other_bases(matrices):
        assert residual(ad.theory(text), rebased) > 10 * EXACT_RESIDUAL


def test_rounding_in_place_of_a_zero_is_forgiven():
    assert residual(ad.theory("<a | a^2>"), turn(np.pi)[None]) <= EXACT_RESIDUAL


@pytest.mark.parametrize("shear", [3, 10, 30])
def test_whole_numbers_in_a_bad_basis_are_judged_as_whole_numbers(shear):
    change = np.array([[1, shear], [0, 1]]) @ np.array([[1, 0], [shear, 1]])
    back = np.array([[1, 0], [-shear, 1]]) @ np.array([[1, -shear], [0, 1]])
    matrices = (back @ np.array([[[0, -1], [1, 0]], [[0, -1], [1, 1]]]) @ change).astype(float)
    assert residual(ad.theory("<a, b | a^2 = b^3>"), matrices) == 0
    assert residual(ad.theory("<a, b | a^2 = b^2>"), matrices) > 0.1


@pytest.mark.parametrize("scale", [1e-150, 1e-8, 1, 1e8, 1e150])
def test_brackets_at_any_scale(scale):
    constants = constants_of(ad.theory("SO3"))
    turns = constants.transpose(0, 2, 1)
    assert bracket_residual(scale * turns, scale * constants) <= EXACT_RESIDUAL
    assert bracket_residual(scale * turns, 0 * constants) > 0.1
    beside = np.array([block_diag(each, scale * each) for each in turns])
    assert (bracket_residual(beside, constants) <= EXACT_RESIDUAL) == (scale == 1)


def test_the_search_cannot_shrink_its_way_to_a_relation(monkeypatch):
    monkeypatch.setattr(search, "_WALKS", 0)
    a, b = ad.find_representation(ad.theory("monoid <a, b | a^8 = a^7 b^2>"), 2).matrices
    seventh = np.linalg.matrix_power(a, 7)
    assert np.abs(seventh @ a - seventh @ b @ b).max() < 1e-10 * np.abs(seventh @ a).max()


@pytest.mark.parametrize(
    "matrices", [[[[2]], [[101]]], [[[1e-3]], [[7e-9]]], diagonals([1, 0.02], [1, 0.003])]
)
def test_small_matrices_are_no_witness_of_a_kernel(matrices):
    assert ad.describe_representation(ad.theory("FreeAbelian(2)"), matrices).faithful == "unknown"


def test_a_kernel_is_found_among_small_matrices():
    described = ad.describe_representation(ad.theory("monoid <a, b |>"), [[[1e-9]], [[1e-18]]])
    assert described.witness == ((1, 1), (2,))


def test_a_lopsided_basis_hides_no_kernel():
    for matrices in in_other_bases([turn(2 * np.pi / 3)]):
        assert ad.describe_representation(ad.theory("Cyclic(6)"), matrices).kernel_order == 2


def test_the_root_of_an_exponential_is_known_only_up_to_sign():
    def compiled(relation):
        algebra = "representation(a=[[sqrt(exp(I*x))]], b=[[exp(I*x/2)]], x=learned(real))"
        return ad.parse(
            f"model M of <a, b | {relation}> {{ algebra {algebra} exact all }}"
        ).compile()

    assert compiled("a^2 = b^2").ledger["r1"].status == "exact"
    with pytest.raises(ad.AlgebraError, match="r1"):
        compiled("a = b")
