"""Rounded matrices are read as the group that was meant, or refused; they never give another."""

from math import gcd

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import algebra_dsl as ad
from algebra_dsl.representations.natural import natural_matrices
from tests.syntax.reading import refusal

GOLDEN = (1 + 5**0.5) / 2
ICOSAHEDRAL = [
    np.array([[1, -GOLDEN, 1 / GOLDEN], [GOLDEN, 1 / GOLDEN, -1], [1 / GOLDEN, 1, GOLDEN]]) / 2,
    np.eye(3)[[1, 2, 0]],
]
H3_REFLECTIONS = [
    [[-1, GOLDEN, 0], [0, 1, 0], [0, 0, 1]],
    [[1, 0, 0], [GOLDEN, -1, 1], [0, 0, 1]],
    [[1, 0, 0], [0, 1, 0], [0, 1, -1]],
]


def turn(steps, order):
    cos, sin = np.cos(2 * np.pi * steps / order), np.sin(2 * np.pi * steps / order)
    return np.array([[cos, -sin], [sin, cos]])


def typed(matrices, digits, style="f"):
    texts = (np.vectorize(lambda x: f"{x:.{digits}{style}}")(each).tolist() for each in matrices)
    return f"matrices({', '.join(map(str, texts))})".replace("'", "")


def order(given):
    """None for a refusal that names the rounding."""
    try:
        return ad.Engine(
            ad.theory(given) if isinstance(given, str) else ad.matrix_group(given)
        ).order()
    except ad.AlgebraError as error:
        if "looks rounded" not in error.message:
            raise


@pytest.mark.parametrize("digits", range(3, 13))
def test_common_rotations_are_read(digits):
    for n in (3, 5, 6, 7, 8, 12):
        assert order(typed([turn(1, n)], digits)) == n
    assert order(np.round([turn(2, 5), np.diag([1, -1])], digits)) == 10
    assert order(typed(ICOSAHEDRAL, digits)) == 60
    assert order(typed(H3_REFLECTIONS, digits)) == 120


@pytest.mark.parametrize("seed", [1, 2])
def test_no_rotation_of_the_plane_is_misread(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        n = int(rng.choice([rng.integers(3, 40), rng.integers(40, 361)]))
        steps, digits = (
            int(rng.choice([1, rng.integers(1, n)])),
            int(rng.choice([3, 3, 4, 5, 6, 8])),
        )
        text = typed([turn(steps, n)], digits, rng.choice(["f", "g"]))
        assert order(text) in (None, n // gcd(n, steps)), text


@pytest.mark.parametrize("digits", [3, 4, 6, 8, 10, 12])
def test_no_rotation_in_another_basis_is_misread(digits):
    rng = np.random.default_rng(digits)
    for n in (2, 3, 4, 5, 6):
        axis, change = rng.normal(size=3), np.eye(2) + rng.normal(size=(2, 2)) / 3
        in_space = Rotation.from_rotvec(axis / np.linalg.norm(axis) * 2 * np.pi / n).as_matrix()
        for matrix in (in_space, change @ turn(1, n) @ np.linalg.inv(change)):
            assert order(typed([matrix], digits)) in (None, n)
            assert order(matrix[None].astype(np.float32)) in (None, n)


@pytest.mark.parametrize("n", [3, 4, 5, 7, 24, 60])
def test_single_precision(n):
    angle = torch.tensor(2 * torch.pi / n)
    computed = torch.tensor([[[angle.cos(), -angle.sin()], [angle.sin(), angle.cos()]]])
    assert order(computed) == order(computed.double()) == order(computed.tolist()) == n
    assert {order(computed.half()), order(computed.bfloat16())} <= {None, n}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([[[-0.5, -0.8660254], [0.8660254, -0.5]]], 3),
        ([turn(33, 49)], 49),
        ("matrices([[6.1e-17, -1], [1, 6.1e-17]])", 4),
        ("matrices([[-4.37e-08, -1], [1, -4.37e-08]])", 4),
        ([[[np.exp(2j * np.pi / 5).round(6)]]], 5),
        ("matrices(0.7071*[[1, 1], [1, -1]], diag(1, I))", 192),
        ("matrices([[1, -1], [1, 1]]/1.4142)", 8),
        ("group R(c, s) = matrices([[c, -s], [s, c]]) group G = R(0.5, -0.866)", 6),
        ('matrices("-x,-y", [[0.5, -0.866, 0], [0.866, 0.5, 0], [0, 0, 1]])', 6),
        ("matrices([[0, 3], [0.333, 0]])", 2),
        ("matrices([[0.5, -0.87], [0.87, 0.5]])", 6),
        ("matrices([[1.0888, -1.0133], [2.1567, -1.0888]])", None),
        ("matrices([[1, -0.006], [0.006, 1]])", None),
        ("matrices([[0.5403, -0.8415], [0.8415, 0.5403]])", None),
        ("matrices([[1.543, 1.175], [1.175, 1.543]])", None),
        ("matrices([[cos(1.2566), -sin(1.2566)], [sin(1.2566), cos(1.2566)]])", None),
        ("matrices([[1, 0.333], [0, 1]], [[1, 1], [0, 1]])", None),
    ],
)
def test_relatives(given, expected):
    assert order(given) == expected


@pytest.mark.parametrize(
    "matrix",
    [
        [[0.6, -0.8], [0.8, 0.6]],
        [[0.28, -0.96], [0.96, 0.28]],
        [[0.352, -0.936], [0.936, 0.352]],
        [[1.001, 0], [0, 1]],
        [[1.01, 0], [0, 1]],
        [[1, 0.001], [0, 1]],
        [[1, 1e-7], [0, 1]],
        [[0, 8], [0.125, 0]],
        [[2.37, 0.11], [0.53, 1.29]],
        [[1, 12.345], [0, -1]],
    ],
)
def test_a_decimal_that_hides_nothing_means_what_it_says(matrix):
    group = ad.matrix_group([matrix])
    assert natural_matrices(group).elements.tolist() == [matrix]
    assert ad.theory(str(group)) == group


def test_a_fraction_is_never_taken_for_rounded():
    group = ad.theory("matrices([[-1/2, -4330127/5000000], [4330127/5000000, -1/2]])")
    assert ad.Engine(group).order() == "infinite"
    assert ad.theory(str(group)) == group
    assert "`5403/10000`" in refusal(ad.theory, "matrices([[0.5403, -0.84], [0.84, 0.5403]])").hint


def weights(flows, discrete=()):
    """How many equivariant maps there are from vectors to vectors; None for a refusal."""
    try:
        group = ad.lie_group(flows, discrete)
    except ad.AlgebraError as error:
        if "looks rounded" not in error.message and "more digits" not in error.hint:
            raise
        return None
    layer = ad.nn.EquivariantLinear(group, "vector", "vector", bias=False)
    return sum(each.numel() for each in layer.parameters())


@pytest.mark.parametrize("digits", [3, 5, 7, 9, 10, 11, 12])
@pytest.mark.sweep
def test_no_lie_group_is_misread(digits):
    rng, quarter = np.random.default_rng(digits), np.array([[0, -1], [1, 0]])
    spins = np.cross(np.eye(3), np.eye(3)[:, None])
    for flows in (quarter[None], spins[:1], spins, np.kron(np.eye(2), quarter)[None]):
        change = np.eye(flows.shape[-1]) + rng.normal(size=flows.shape[1:]) / 4
        for basis in (change, np.linalg.qr(change)[0]):
            moved = basis @ flows @ np.linalg.inv(basis)
            assert weights(moved.round(digits)) in (None, weights(flows))
            assert weights(moved.astype(np.float32)) in (None, weights(flows))


@pytest.mark.parametrize("digits", [3, 4, 8])
def test_simple_lie_generators_are_read(digits):
    root = 3**0.5  # The spin 3/2 of sl(2), in an orthonormal basis.
    up = np.diag([root, 2, root], 1)
    assert weights(np.round([up, up.T, np.diag([3, 1, -1, -3])], digits)) == 1
    scalings = np.round([np.diag([1, 1, -2]) / root], digits)
    assert weights(scalings) == 5
    mirror = np.round([turn(1, 3) @ np.diag([1, -1])], digits)
    assert weights([[[0, -1], [1, 0]]], mirror) == 1
