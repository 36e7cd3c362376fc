import numpy as np
import pytest
from scipy.linalg import block_diag

from algebra_dsl import AlgebraError
from algebra_dsl.representations.spaces.reading import layout_of, named_spaces, read_space
from algebra_dsl.syntax import parse_expression
from tests.symmetries import generators_of

BOTH = "product(Sym(3), Dihedral(4))"
SHEAR = "matrices(t=[[1, 1], [0, 1]], s=[[-2, 0], [0, 1]])"


def elements(theory, text):
    return generators_of(theory, text)[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vector", lambda a, b: block_diag(a, b)),
        ("vector[2] + 2*scalar + vector[1]", lambda a, b: block_diag(b, 1, 1, a)),
        ("vector[2] * vector[1]", lambda a, b: np.kron(b, a)),
        ("vector[1] * (vector[2] + 2*scalar)", lambda a, b: np.kron(a, block_diag(b, 1, 1))),
        ("2 * vector[1] * vector[2]", lambda a, b: block_diag(*[np.kron(a, b)] * 2)),
        ("vector[1] * vector[2] * 2", lambda a, b: block_diag(*[np.kron(a, b)] * 2)),
        ("vector[1] * 2 * vector[2]", lambda a, b: np.kron(a, block_diag(b, b))),
        ("(vector[2] + scalar)^2 + 0*det", lambda a, b: np.kron(*[block_diag(b, 1)] * 2)),
        ("det + det[1]", lambda a, b: np.diag(np.linalg.det(a) * np.array([np.linalg.det(b), 1]))),
    ],
)
def test_sums_are_side_by_side_and_products_are_kron(text, expected):
    pairs = zip(elements(BOTH, "vector[1]"), elements(BOTH, "vector[2]"), strict=True)
    np.testing.assert_allclose(
        elements(BOTH, text), [expected(*pair) for pair in pairs], atol=1e-15
    )


def test_the_dual_is_the_inverse_transpose():
    text = "(vector + det) * dual(vector)"
    expected = np.linalg.inv(elements(SHEAR, text)).mT
    np.testing.assert_allclose(elements(SHEAR, f"dual({text})"), expected)


def test_a_group_beside_a_lie_group_gives_discrete_generators():
    matrices, continuous = generators_of("product(Sym(2), O(2), SO(2))", "vector")
    turn, one, zero = np.array([[0, -1], [1, 0]]), np.eye(2), np.zeros((2, 2))
    flows = [block_diag(zero, turn, zero), block_diag(zero, zero, turn)]
    discrete = [block_diag(one[::-1], one, one), block_diag(one, -1, 1, one)]
    assert continuous == 2
    np.testing.assert_array_equal(matrices, flows + discrete)


def test_regular_is_a_shift_for_a_cyclic_group_and_a_torus_for_two():
    shift = np.roll(np.eye(3), 1, axis=1)
    torus = [np.kron(shift, np.eye(3)), np.kron(np.eye(3), shift)]
    np.testing.assert_array_equal(elements("product(Cyclic(3), Cyclic(3))", "regular"), torus)


def test_moving_rows_is_multiplying_by_the_matrices():
    text = "vector[2] * (vector[1] + scalar) * vector[2] + 2*vector[1]"
    space = read_space(text, named_spaces(BOTH))
    rows = np.random.default_rng(0).normal(size=(2, 3, space.size))
    for at, matrix in enumerate(elements(BOTH, text)):
        moved = space.move(rows, {atom: atom.moves[at] for atom in space.atoms})
        np.testing.assert_allclose(moved, rows @ matrix.T)


def test_the_layout_names_the_columns():
    layout = layout_of(parse_expression("scalar + 5*vector + vector*vector"), named_spaces("O(3)"))
    assert layout == (
        "`scalar` in column 1, `5*vector` in columns 2-16 (3 numbers each) "
        "and `vector*vector` in columns 17-25"
    )


@pytest.mark.parametrize(
    ("theory", "text", "message"),
    [
        ("O(3)", "5*vectors", "Did you mean `vector`"),
        ("O(3)", "3 + vector", "write `3*scalar`"),
        ("O(3)", "2*3", "a number alone"),
        ("O(3)", "1.5*vector", "whole number"),
        ("O(3)", "-2*vector", "whole number"),
        ("O(3)", "vector - scalar", "is not a space"),
        ("O(3)", "0*vector", "no coordinates"),
        ("O(3)", "vector[2]", "is not a product"),
        (BOTH, "vector[3]", "has 2 factors"),
        ("O(3)", "regular", "needs a finite group"),
        ("Sym(9)", "regular", "the limit is 2,048"),
        ("O(3)", "10000000000*vector", "the limit is"),
        ("O(3)", "det^1000000", "at most 12 factors"),
        ("Lattice", "scalar", "need a group or a Lie algebra"),
        ("O(3)", 3, "a space is a text"),
    ],
)
def test_what_is_no_space_is_refused(theory, text, message):
    with pytest.raises(AlgebraError) as caught:
        read_space(text, named_spaces(theory))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("matrices", "message"),
    [
        (np.eye(2)[None].repeat(4, 0), "break the bracket"),
        (np.zeros((3, 2, 2)), "1 for the discrete"),
    ],
)
def test_given_matrices_of_a_lie_group_are_verified(matrices, message):
    with pytest.raises(AlgebraError, match=message):
        read_space("spin", named_spaces("O(3)", {"spin": matrices}))
