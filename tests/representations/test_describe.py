import numpy as np
import pytest

import algebra_dsl as ad
from algebra_dsl.representations import describe_representation
from algebra_dsl.representations.files import read_matrices
from algebra_dsl.representations.given import read_generators
from algebra_dsl.representations.verification import BrokenLaw, require_laws

SWAP, TURN = [2, 1, 3], [2, 3, 1]


def swaps(points):
    return np.eye(points)[[[*range(i), i + 1, i, *range(i + 2, points)] for i in range(points - 1)]]


def skewed(matrices):
    change = np.eye(len(matrices[0])) + 0.2 * np.random.default_rng(0).normal(
        size=matrices[0].shape
    )
    return np.linalg.solve(change, matrices @ change)


@pytest.mark.parametrize("points", [4, 10])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_pieces_of_permutation_matrices_in_any_basis(points, sign):
    described = describe_representation(ad.theory(f"Sym({points})"), skewed(sign * swaps(points)))
    assert (described.faithful, described.kernel_order) == (True, 1)
    assert [(piece.size, piece.trivial) for piece in described.pieces] == [
        (points - 1, False),
        (1, sign == 1),
    ]


@pytest.mark.parametrize(
    ("text", "matrices", "kernel"),
    [
        ("Sym(4)", swaps(3)[[0, 1, 0]], 4),
        ("Sym(10)", -np.ones((9, 1, 1)), 1_814_400),
        ("Sym(10)", np.ones((9, 1, 1)), 3_628_800),
    ],
)
def test_a_kernel_is_counted_and_witnessed(text, matrices, kernel):
    theory = ad.theory(text)
    described = describe_representation(theory, matrices)
    assert (described.faithful, described.kernel_order) == (False, kernel)
    word, empty = described.witness
    assert ad.Engine(theory).equal(word, empty) is ad.Answer.NO
    product = np.eye(matrices.shape[-1])
    for letter in word:
        product = product @ matrices[abs(letter) - 1]
    assert np.allclose(product, np.eye(len(product)))


def test_a_kernel_beyond_the_ball_is_still_found():
    angle = 2 * np.pi / 97
    turn = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    assert describe_representation(ad.theory("Free(1)"), [turn]).witness == ((1,) * 97, ())


def test_triangular_matrices_are_not_taken_for_a_free_group():
    matrices = [[[1.3, 1], [0, 1]], [[np.pi / 4, 0.3], [0, 1]]]
    assert describe_representation(ad.theory("Free(2)"), matrices).faithful is False


def test_matrices_near_a_representation_are_described_by_it():
    noise = np.random.default_rng(0).normal(size=(3, 4, 4))
    near = describe_representation(ad.theory("Sym(4)"), swaps(4) + 0.005 * noise)
    assert near.residual > 1e-3
    assert [piece.size for piece in near.pieces] == [3, 1]
    far = describe_representation(ad.theory("Sym(4)"), noise)
    assert (far.faithful, far.pieces) == ("unknown", None)


@pytest.mark.parametrize("suffix", [".json", ".npy", ".NPZ"])
def test_exports_read_back_exactly(tmp_path, suffix):
    theory = ad.theory("<file, b | file^2, b^2, (file b)^3>")
    described = describe_representation(theory, skewed(swaps(3)))
    described.save(tmp_path / f"out{suffix}")
    read = read_generators(theory, read_matrices(tmp_path / f"out{suffix}"))
    assert np.array_equal(read, described.matrices)


def test_pickled_arrays_are_not_read(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], dtype=object))
    with pytest.raises(ad.AlgebraError, match=r"not a \.npy file of numbers"):
        read_matrices(tmp_path / "objects.npy")


@pytest.mark.parametrize(
    ("matrices", "cause"),
    [
        ({"a": SWAP}, "no matrix is given for `b`"),
        ({"a": SWAP, "B": TURN}, "Did you mean `b`"),
        ([SWAP], "a matrix for each"),
        (7, "a matrix for each"),
        ([SWAP, [2, 1]], "`b` has size 2"),
        ([SWAP, [[1, 0], [1]]], "differ in length"),
        ([SWAP, [[1, 0, 0]]], "square"),
        ([SWAP, [2, 3, 5]], "neither a matrix nor a permutation"),
        ([[[1j]], [[1]]], "complex"),
        ([[["1"]], [[1]]], "finite numbers"),
        ([[[np.nan]], [[1]]], "finite numbers"),
    ],
)
def test_malformed_matrices_are_refused(matrices, cause):
    with pytest.raises(ad.AlgebraError, match=cause):
        read_generators(ad.theory("<a, b | a^2, b^3>"), matrices)


@pytest.mark.parametrize(
    ("text", "matrices", "cause"),
    [
        ("<a, b | a^2, b^3>", [TURN, TURN], r"a\^2 = 1 is off by 1"),
        ("<a | a^3>", [[[-0.5, 0.866], [-0.866, -0.5]]], "sqrt"),
        ("<a, b, c | a b = c>", [SWAP, TURN, [1, 3, 2]], "transposes"),
        ("Free(1)", [[[1, 1], [1, 1]]], "no inverse"),
    ],
)
def test_a_broken_law_is_named(text, matrices, cause):
    theory = ad.theory(text)
    with pytest.raises(BrokenLaw, match=cause):
        require_laws(theory, read_generators(theory, matrices))


def test_a_law_with_variables_can_be_refuted():
    theory = ad.parse("group B { generators a, b  law cube(x): x^3 = 1 }").theory("B")
    with pytest.raises(BrokenLaw, match="`cube`"):
        require_laws(theory, read_generators(theory, [[2, 3, 1, 4], [1, 3, 4, 2]]))


def test_a_difference_that_rounding_lets_through_proves_nothing():
    # 1e-7 is no solution of a^3 = a^2, and yet its residual is 1e-14.
    theory = ad.theory("monoid <a | a^3 = a^2>")
    assert describe_representation(theory, [[[1e-7]]]).faithful == "unknown"
    assert describe_representation(theory, [[[0, 1], [0, 0]]]).faithful is True


@pytest.mark.parametrize(("noise", "faithful"), [(0, True), (1e-4, True), (1, "unknown")])
def test_independent_matrices_are_faithful_only_near_the_brackets(noise, faithful):
    theory = ad.theory("SO(3)")
    matrices = ad.find_representation(theory).matrices
    matrices = matrices + noise * np.random.default_rng(0).normal(size=matrices.shape)
    described = describe_representation(theory, matrices)
    assert (described.faithful, described.residual > 1e-10) == (faithful, noise > 0)
