import json
from dataclasses import fields

import pytest

import algebra_dsl as ad
from algebra_dsl.compiler.encoding import decode, encode


def assert_alike(left, right):
    """Equality of theories leaves out several of their fields."""
    for field in fields(left):
        ours, theirs = getattr(left, field.name), getattr(right, field.name)
        assert ours == theirs, field.name


@pytest.mark.parametrize(
    "text",
    [
        "Braid(3)",
        "Dihedral(7)",
        "Alt(5)",
        "Volume",
        "Semiring",
        "SE3",
        "product(Sym(3), O(2))",
        "free_product(Alt(4), Cyclic(2))",
        "monoid <p, q | p q = 1, p^1000 = q>",
        "matrices(a=[[1, 1], [0, 1]], mod=5)",
        "matrices(a=[[cos(1), -sin(1)], [sin(1), cos(1)]], b=diag(1/3, sqrt(2)))",
    ],
)
@pytest.mark.sweep
def test_a_theory_comes_back_whole(text):
    theory = ad.theory(text)
    again = decode(*json.loads(json.dumps(encode(theory))))
    assert_alike(again, theory)
    assert (str(again), again.kind) == (str(theory), theory.kind)
