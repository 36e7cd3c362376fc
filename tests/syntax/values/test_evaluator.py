"""A value that works in one place works in all, and is the same there."""

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from tests.syntax.reading import refusal

ROOT = 3**0.5
VALUES = {
    "eye(2)": [[1, 0], [0, 1]],
    "diag(1, -1)": [[1, 0], [0, -1]],
    "diag([2*3, 7 // 2])": [[6, 0], [0, 3]],
    "eye(1 + 1) + 2*unit(2, 1, 2)": [[1, 2], [0, 1]],
    "-[[1, 1], [0, 1]]^-2 / 2": [[-0.5, 1], [0, -0.5]],
    "[[0, 1], [1, 0]] * diag(1, 2) @ diag(3, 1)": [[0, 2], [3, 0]],
    "transpose([[1, 2], [0, 1]])": [[1, 0], [2, 1]],
    "permutation([2, 3, 1]) * diag(1, 1, -1)": [[0, 1, 0], [0, 0, -1], [1, 0, 0]],
    "(1, 2, 3)": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "[[max(1, 2), abs(-3) % 2], [0, len([4, 5, 6])]]": [[2, 1], [0, 3]],
    "[[3^(1/2), cosh(0)], [sinh(0), Sqrt(4)]]": [[ROOT, 1], [0, 2]],
    "[[cos(pi/6), -sin(pi/6)], [1/2, sqrt(3)/2]]^3": [[0, -1], [1, 0]],
    "[[abs(-sqrt(3)), min(sqrt(3), 1)], [0, 1]]": [[ROOT, 1], [0, 1]],
    '"-y, x-y"': [[0, -1], [1, -1]],
}


def in_model(arguments, theory="Free(1)", **bound):
    model = ad.parse(f"model M of {theory} {{ algebra representation({arguments}) }}")
    return model.compile(bind=bound).algebra.generator_matrices().detach().squeeze().numpy()


@pytest.mark.parametrize(("text", "expected"), VALUES.items())
def test_a_matrix_is_the_same_everywhere(text, expected):
    groups = [f"group G {{ generators a = {text} }}"]
    found = [in_model(f"x1={text}")]
    if not text.startswith("("):
        groups.append(f"group F(m) = matrices(a=m) group G = F({text})")
        found.append(in_model(f"x1=t*({text}), t=learned(real, start=1)"))
    found += [ad.find_representation(ad.parse(x).theory("G")).matrices[0] for x in groups]
    for matrix in found:
        np.testing.assert_allclose(matrix, expected, atol=1e-6)


def test_cycles_in_a_model_move_the_same_points():
    matrices = in_model("s1=(1, 2), s2=(2, 3)", "Sym(3)")
    assert matrices.argmax(-1).tolist() == [[1, 0, 2], [0, 2, 1]]


def test_a_bound_matrix_takes_part_in_arithmetic():
    shear = torch.tensor([[1.0, 1.0], [0.0, 1.0]])
    assert in_model("x1=k*A^2", A=shear, k=2).tolist() == [[2, 4], [0, 2]]


def test_a_parameter_may_be_an_angle():
    program = ad.parse("group Turn(t) = matrices([[cos(t), -sin(t)], [sin(t), cos(t)]])")
    assert ad.Engine(program.theory("Turn(2*pi/7)")).order() == 7


def test_settings_are_computed():
    text = """model M of Braid(3) {
      algebra matrices(dim=2*3, scale=sqrt(2)/4)
      regularize braid with weight=1/8
      readout mlp(hidden=[2^3], out=7 // 2)
    }"""
    plain = text.replace("2*3", "6").replace("sqrt(2)/4", repr(2**0.5 / 4)).replace("1/8", "0.125")
    plain = plain.replace("2^3", "8").replace("7 // 2", "3")
    computed, written = (ad.parse(each).compile(seed=0) for each in (text, plain))
    assert computed(["s1 s2"]).equal(written(["s1 s2"]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[abs(I)]]", "real number"),
        ("eye(2) + 1", "differ in size"),
        ("eye(2) * eye(3)", "differ in size"),
        ("1 / eye(2)", "m^-1"),
        ("[[1, 1], [1, 1]]^-1", "division by zero"),
        ("eye(2)^(1/2)", "whole number"),
        ("eye(10^6)", "rows"),
        ("unit(2, 3, 1)", "outside"),
        ("eye(2, 2)", "can't take 2"),
        ("[[sqrt(eye(2))]]", "number"),
    ],
)
def test_a_slip_has_one_message(text, cause):
    assert cause in str(refusal(ad.theory, f"matrices({text})"))
    assert cause in str(refusal(in_model, f"x1={text}"))
