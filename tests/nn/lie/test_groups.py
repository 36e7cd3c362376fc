import math
from functools import cache

import pytest
import torch

from algebra_dsl import AlgebraError
from algebra_dsl.nn.lie.groups import LieGroup
from tests.lie_algebras import lie

CLOSED = ["T(2)", "SO2", "SE2", "SO3", "SE3/4", "Heisenberg", "Engel", "SkewMotions", "SkewTurns"]
GENERIC = ["SE3", "SL2/2", "Line", "Oscillator", "spin 2"]
TURNING = ["SO2", "SE2", "SO3", "SE3/4", "SE3", "spin 2"]


@cache
def group_of(name):
    if name == "spin 2":
        turns, one = group_of("SO3").generators, torch.eye(3)
        return LieGroup(
            [torch.kron(x.contiguous(), one) + torch.kron(one, x.contiguous()) for x in turns]
        )
    name, _, dim = name.partition("/")
    return LieGroup.of(lie(name), int(dim) if dim else None)


def random_coordinates(group, scale, count=12):
    rng = torch.Generator().manual_seed(0)
    directions = torch.randn(count, group.count, generator=rng, dtype=torch.float64)
    return scale * directions / torch.linalg.matrix_norm(group.matrix(directions), 2)[:, None]


def near_half_turn(group, short_by):
    coordinates = random_coordinates(group, 1, count=3)
    turning = 3 if group.count in (3, 6) and group is not group_of("SE2") else 1
    coordinates[:, :turning] *= (math.pi - short_by) / coordinates[:, :turning].norm(dim=1)[:, None]
    return coordinates


@pytest.mark.parametrize("name", CLOSED + GENERIC)
@pytest.mark.parametrize("scale", [0, 1e-9, 0.015, 0.3, 0.33, 3])
@pytest.mark.sweep
def test_exp_is_the_matrix_exponential_and_log_undoes_it(name, scale):
    group = group_of(name)
    coordinates = random_coordinates(group, scale)
    expected = torch.matrix_exp(group.matrix(coordinates))
    torch.testing.assert_close(group.exp(coordinates), expected, atol=1e-11, rtol=1e-11)
    torch.testing.assert_close(group.log(expected), coordinates, atol=1e-10, rtol=1e-10)
    torch.testing.assert_close(group.exp(coordinates.float()), expected.float())
    torch.testing.assert_close(group.log(expected.float()), coordinates.float(), atol=3e-5, rtol=0)


@pytest.mark.parametrize("name", CLOSED + GENERIC)
@pytest.mark.parametrize("scale", [0, 1])
def test_log_of_exp_has_the_identity_for_its_derivative(name, scale):
    group = group_of(name)
    point = random_coordinates(group, scale)[0].float()
    derivative = torch.autograd.functional.jacobian(lambda x: group.log(group.exp(x)), point)
    torch.testing.assert_close(derivative, torch.eye(group.count), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", TURNING)
@pytest.mark.parametrize("short_by", [1e-3, 1e-7, 0])
def test_a_half_turn_has_a_logarithm_and_a_modest_gradient(name, short_by):
    group = group_of(name)
    elements = group.exp(near_half_turn(group, short_by)).float().requires_grad_()
    logs = group.log(elements)
    torch.testing.assert_close(group.exp(logs), elements, atol=2e-5, rtol=0)
    (gradient,) = torch.autograd.grad(logs.sum(), elements)
    assert 0 < gradient.abs().max() < 100
    assert group.clearance(elements).max() < 1e-4


@pytest.mark.parametrize("name", ["SO3", "SE3"])
def test_a_half_turn_with_exact_entries(name):
    group = group_of(name)
    element = torch.diag(torch.tensor([-1.0, -1, 1]).repeat(group.size // 3))
    assert group.log(element).norm() == pytest.approx(math.pi)


def test_the_generic_logarithm_has_second_derivatives():
    group = group_of("SL2/2")
    start = group.exp(random_coordinates(group, 1)[0])
    point = random_coordinates(group, 0.5)[1].requires_grad_()
    assert torch.autograd.gradgradcheck(lambda x: group.log(start @ group.exp(x)), point)


def test_an_element_without_a_logarithm_has_no_clearance():
    group, element = group_of("SL2/2"), torch.diag(torch.tensor([-2, -0.5]))
    assert group.clearance(element) == 0
    assert group.log(element).isfinite().all()
    assert group.clearance(torch.eye(2)) == 1


@pytest.mark.parametrize(
    ("generators", "cause"),
    [
        ([[0, 1], [0, 0]], r"\[count, size, size\]"),
        ([[[0, 1], [0]]], "one size"),
        ([[[math.nan]]], "finite"),
        ([[[0, 1], [0, 0]], [[0, 2], [0, 0]]], "not linearly independent"),
        ([[[0, 1], [0, 0]], [[0, 0], [1, 0]]], "generators 1 and 2"),
    ],
)
def test_bad_generators_are_refused(generators, cause):
    with pytest.raises(AlgebraError, match=cause):
        LieGroup(generators)
