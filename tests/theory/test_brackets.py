from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory.brackets import bracket_table, structure_constants
from algebra_dsl.theory.printing import format_equation
from tests.syntax.reading import assert_refused


def test_se3_has_the_brackets_of_its_matrices():
    basis = np.zeros((6, 4, 4))
    for axis in range(3):
        basis[axis, :3, :3] = np.cross(np.eye(3)[axis], np.eye(3)).T
        basis[3 + axis, axis, 3] = 1
    constants = structure_constants(parse_theory("SE3"))
    for i, j in product(range(6), repeat=2):
        bracket = basis[i] @ basis[j] - basis[j] @ basis[i]
        assert np.array_equal(bracket, np.tensordot(constants[i, j], basis, 1))


@pytest.mark.parametrize(
    "equation",
    [
        "[X, Y] = 1/2 X - 2/3 Y",
        "[X, Y] = X/2 - (2/3)*Y",
        "[X, Y] = 0.5X − (Y + Y)/3",
        "[Y, X] = -(X/2 - 2 Y/3)",
        "3 X - 4 Y = 6 [X, Y]",
    ],
)
def test_coefficients_are_exact(equation):
    theory = parse_theory(f"lie L {{ generators X, Y law only: {equation} }}")
    table = bracket_table(theory)
    assert table[1, 2] == {1: Fraction(1, 2), 2: Fraction(-2, 3)}
    assert table[2, 1] == {1: Fraction(-1, 2), 2: Fraction(2, 3)}
    assert parse_theory(str(theory)) == theory


def test_brackets_left_out_are_a_law():
    theory = parse_theory("lie Heisenberg = <X, Y, Z | [X, Y] = Z>")
    zeros = [
        format_equation(equation, theory) for equation in theory.law("zero_brackets").equations
    ]
    assert zeros == ["[X, Z] = 0", "[Y, Z] = 0"]


def test_an_extension_may_state_what_its_base_left_out():
    theory = parse_theory("lie Affine extends T(2) { law scale: [P1, P2] = P2 }")
    assert structure_constants(theory)[0, 1].tolist() == [0, 1]
    assert theory.empty_laws == ("zero_brackets",)


def test_a_product_is_the_direct_sum():
    theory = parse_theory("product(SO2, SE2)")
    assert theory.generators == ("J1", "J2", "P", "Q")
    assert structure_constants(theory)[1, 2].tolist() == [0, 0, 0, 1]
    assert len(theory.law("zero_brackets").equations) == 4


@pytest.mark.parametrize(
    ("lines", "marked", "words"),
    [
        ("law a: [X, Y] = Z, [X, Z] = X", "L", "Jacobi identity fails for X, Y, Z"),
        ("law a: [X, Y] = Z law b: [Y, X] = Z", "b", "antisymmetry"),
        ("law a: [X, X] = Y", "a", "antisymmetry"),
        ("law a: [X, Y] = Z law b: [X, Y] = X", "b", "twice"),
        ("law a: [X, [X, Y]] = 0", "a", "two generators"),
        ("law a: X Y = Z", "X Y", "no product"),
        ("law a: [X, Y] = 1", "1", "is a number"),
        ("law a: [X, Y] = Z/0", "0", "division by zero"),
        ("law a(x): [x, X] = 0", "x", "no variables"),
    ],
)
def test_refusals(lines, marked, words):
    assert_refused(f"lie L {{ generators W, X, Y, Z {lines} }}", marked, words)
