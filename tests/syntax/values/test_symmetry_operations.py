"""Crystallographers' operations, against sympy's reading of the same formulas."""

import numpy as np
import pytest
import sympy
from sympy.abc import x, y, z

import algebra_dsl as ad
from algebra_dsl.syntax import read_theory
from tests.syntax.reading import refusal

HALF, THIRD = sympy.Rational(1, 2), sympy.Rational(1, 3)
CIF = """loop_
_space_group_symop_id
_space_group_symop_operation_xyz
1 'x, y, z'
2 -y,x-y,z
3 '-x+y, -x, z'
"""


@pytest.mark.parametrize(
    ("text", "images"),
    [
        ("-y,x-y,z+1/2", [-y, x - y, z + HALF]),
        ("1/2-X, 0.5+Y, -Z", [HALF - x, HALF + y, -z]),
        ("ȳ, x−y, z+⅓", [-y, x - y, z + THIRD]),
        ("-x+y, +2*x-y, z-0.6667", [y - x, 2 * x - y, z - 2 * THIRD]),
    ],
)
def test_an_operation_with_a_translation_is_affine(text, images):
    expected = sympy.Matrix([*images, 1])
    found = ad.matrix_group([text, "-x,-y,-z"]).given_by.generators
    assert sympy.Matrix(found[0]) * sympy.Matrix([x, y, z, 1]) == expected
    assert np.array_equal(found[1], np.diag([-1, -1, -1, 1]))


@pytest.mark.parametrize(
    ("operations", "order"),
    [
        (["-y,x-y,z", "-x,-y,-z"], 6),
        (["z,x,y", "-y,x,z", "-x,-y,-z"], 48),
        (["x-y,x", "y,x"], 12),
        (["-x,-y,z+1/2"], "infinite"),
        (["-x+1/2,-y,z"], 2),
    ],
)
def test_orders(operations, order):
    groups = [ad.matrix_group(operations), ad.theory(f"matrices({str(operations)[1:-1]})")]
    groups += [read_theory(mark.join(operations)) for mark in ("\n", "; ")]
    assert {ad.Engine(group).order() for group in groups} == {order}


@pytest.mark.parametrize("text", [CIF, "(1) x,y,z\n(2) -y,x-y,z"])
def test_a_pasted_table(text):
    assert ad.Engine(ad.theory(text)).order() == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,w", "operation"),
        ("x,y,z+", "operation"),
        ("x+y,x+y,z", "singular"),
        ("x,y,z+0.37", "rounded"),
    ],
)
def test_refusals(text, cause):
    assert cause in str(refusal(ad.theory, f'matrices("{text}")'))
