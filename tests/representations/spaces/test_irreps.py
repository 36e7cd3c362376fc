import numpy as np
import pytest
import torch
from scipy.linalg import expm
from scipy.special import sph_harm_y

import algebra_dsl as ad
from tests.lie_algebras import lie
from tests.symmetries import elements_of, generators_of, null_space_dimension

POINTS = np.random.default_rng(0).normal(size=(80, 3))
INVERSION = """lie Turns = matrices(A=[[0, 0, 0], [0, 0, -2], [0, 2, 0]],
    B=[[0, 0, 1], [0, 0, 0], [-1, 0, 0]], C=[[0, -1, 1], [1, 0, 0], [-1, 0, 0]],
    discrete=[-eye(3), [[0, 1, 0], [1, 0, 0], [0, 0, 1]]])"""


class Irreps:
    def __repr__(self):
        return "2x0e+1x1e+1x2o"


def harmonics(degree, points):
    """scipy's, made real, about the axis y."""
    x, y, z = (points / np.linalg.norm(points, axis=1, keepdims=True)).T
    orders = np.arange(-degree, degree + 1)[:, None]
    values = (-1.0) ** orders * sph_harm_y(degree, abs(orders), np.arccos(y), np.arctan2(x, z))
    return (np.where(orders < 0, values.imag, values.real) * np.where(orders, 2**0.5, 1)).T


def test_degree_2_has_the_known_polynomials():
    def quadratics(points):
        x, y, z = points.T
        zonal = (y * y - (x * x + z * z) / 2) / 3**0.5
        return np.stack([x * z, x * y, zonal, y * z, (z * z - x * x) / 2], 1)

    for turn, matrix in zip(elements_of("O(3)", "vector"), elements_of("O(3)", "2e"), strict=True):
        assert np.allclose(quadratics(POINTS @ turn.T), quadratics(POINTS) @ matrix.T, atol=1e-12)


@pytest.mark.parametrize("degree", [0, 1, 2, 3, 6, 20])
@pytest.mark.parametrize("group", ["O(3)", "SO3", INVERSION])
def test_the_matrices_move_the_spherical_harmonics(group, degree):
    pairs = zip(elements_of(group, "vector"), elements_of(group, f"{degree}y"), strict=True)
    for turn, matrix in pairs:
        expected = harmonics(degree, POINTS @ turn.T)
        assert np.allclose(harmonics(degree, POINTS) @ matrix.T, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    ("group", "text", "ours"),
    [
        ("O(3)", "2x0e + 3x1o", "2*scalar + 3*vector"),
        ("O(3)", "0e+1e+0o+0x2e", "scalar + det*vector + det"),
        ("O(3)", "1x1e+2x0e", "det*vector + 2*scalar"),
        ("O(3)", "1o*1o + 2*2o", "vector*vector + 2*det*2e"),
        ("SO(3)", "1x0o + 1x1e + 1x2o", "scalar + vector + 2e"),
        ("SkewTurns", "1o", "vector"),
        ("product(Sym(3), O(3))", "vector[1] * (0e + 1o)", "vector[1] * (scalar + vector[2])"),
    ],
)
def test_it_agrees_with_our_names(group, text, ours):
    assert np.array_equal(generators_of(lie(group), text)[0], generators_of(lie(group), ours)[0])


def test_a_basis_that_is_not_orthonormal_has_harmonics_too():
    square, piece = (generators_of(lie("SkewTurns"), text)[0] for text in ("vector^2", "2e"))
    assert null_space_dimension(piece, square) == 1


def test_an_object_is_read_by_its_text():
    expected = generators_of("O(3)", "2x0e + 1e + 2o")[0]
    assert np.array_equal(generators_of("O(3)", Irreps())[0], expected)
    assert np.array_equal(generators_of("O(3)", "mine", mine=Irreps())[0], expected)
    assert ad.nn.EquivariantLinear("O(3)", Irreps(), "3x0e + 1x1o + 2x2o").dimension == 8
    program = ad.parse("model M of O(3) { algebra equivariant(mine, 0e, hidden=[mine]) }")
    assert program.compile(bind={"mine": Irreps()})(torch.randn(2, 10)).shape == (2, 1)


def test_layers_reach_the_highest_degree():
    assert ad.nn.EquivariantLinear("O(3)", "20e + 20o + 19o + 1o", "2x20e + 19o").dimension == 3


def test_a_pseudovector_can_be_symmetrized():
    action, rows = ad.action("O(3)", "0o + 2x1o + 1e"), torch.from_numpy(POINTS.reshape(-1, 10)[:4])
    exact = ad.symmetrize(torch.nn.Linear(10, 10).double(), action, outputs=action)
    assert ad.check(exact, action, inputs=rows, outputs=action, pairs=16, tolerance=1e-9).passed


def test_a_found_representation_is_a_space_with_its_mirror():
    block = "equivariant(inputs=2e, outputs=found, hidden=[4], found=representation(dim=5))"
    algebra = ad.parse(f"model M of O(3) {{ algebra {block} }}").compile().algebra
    assert algebra.inputs.atoms == algebra.outputs.atoms


def test_numbers_with_exponents_are_still_numbers():
    text = "model M of Sym(3) { algebra matrices(dim=2) regularize all with weight=1e+2 }"
    assert set(ad.parse(text).compile().ledger.weights().values()) == {100}


@pytest.mark.parametrize(("group", "quote"), [("O(3)", ""), ("SO3", '"')])
def test_a_model_keeps_the_law_and_reloads(group, quote, tmp_path):
    spaces = "inputs='1x0e + 2x1o', outputs='1x1e+1x2e', hidden=['4x0e + 2x1o + 2x1e + 2x2e']"
    text = f"model M of {group} {{ algebra equivariant({spaces}) exact all }}"
    model = ad.parse(text.replace("'", quote)).compile(dtype=torch.float64).eval()
    for weights in model.parameters():
        torch.nn.init.normal_(weights, generator=torch.Generator().manual_seed(0))
    rows = torch.from_numpy(POINTS[:, :1] * np.arange(7) + np.tile(POINTS, 3)[:, :7])
    moves, follows = ad.action(group, "0e + 2x1o"), ad.action(group, "1e + 2e")
    assert model(rows).std(0).min() > 0
    assert ad.check(model, moves, inputs=rows, outputs=follows, tolerance=1e-9).passed
    model.save(tmp_path)
    assert torch.equal(ad.load_model(tmp_path)(rows), model(rows))


@pytest.mark.parametrize(
    ("group", "text", "cause"),
    [
        ("O(3)", "2x0e + 1x1p", "1:8: error: `1x1p` is not a space(.|\n)*parity"),
        ("O(3)", "2x0e + 1x1", "`1x1` is not a space"),
        ("O(3)", "2x0e 1x1o", "unexpected `1x1o`(.|\n)*A space is written like"),
        ("O(3)", "21e", "the limit is 20"),
        ("O(3)", "99999999999x0e", "the limit is 4,194,304"),
        ("O(3)", "0x1o", "no coordinates"),
        ("product(O(3), O(3))", "1o", "several such factors"),
        *(
            (group, "1x1o", r"`1o` is a space of O\(3\) or SO\(3\), and .* is neither")
            for group in ("Sym(3)", "SO(2)", "SO(4)", "SL2", "SE2", "Lorentz")
        ),
    ],
)
def test_a_typo_or_another_group_is_refused(group, text, cause):
    with pytest.raises(ad.AlgebraError, match=cause):
        ad.action(lie(group), text)


def test_a_group_that_also_scales_is_refused():
    with pytest.raises(ad.AlgebraError, match="is neither"):
        ad.action(ad.theory(INVERSION.replace("-eye(3)", "2*eye(3)")), "2e")


def test_an_error_in_quotes_points_into_the_file():
    program = ad.parse('model M of O(3) {\n algebra equivariant("0e + 1x1p", 0e) }')
    with pytest.raises(ad.AlgebraError) as caught:
        program.compile()
    assert (caught.value.span.line, caught.value.span.text) == (2, "1x1p")


@pytest.fixture
def o3():
    """e3nn makes its constants in the default dtype."""
    default = torch.get_default_dtype()
    module = pytest.importorskip("e3nn.o3")
    torch.set_default_dtype(torch.float64)
    yield module
    torch.set_default_dtype(default)


def test_the_matrices_are_those_of_e3nn(o3):
    irreps = o3.Irreps("2x0e + 1x0o + 2x1o + 1x1e + 1x2e + 2x2o + 1x3o + 1x4o + 1x11e")
    vectors, ours = elements_of("O(3)", "vector"), elements_of("O(3)", irreps)
    for turn, matrix in [
        *zip(vectors, ours, strict=True),
        (np.linalg.multi_dot(vectors), np.linalg.multi_dot(ours)),
    ]:
        assert np.allclose(irreps.D_from_matrix(torch.from_numpy(turn)), matrix, atol=1e-6)
    for degree in range(1, 9):
        flow, turn = (expm(generators_of("O(3)", x)[0][:3].sum(0)) for x in (f"{degree}y", "1o"))
        before, after = (
            o3.spherical_harmonics(degree, torch.from_numpy(x), True).numpy()
            for x in (POINTS, POINTS @ turn.T)
        )
        assert np.allclose(before @ flow.T, after, rtol=0, atol=1e-12)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_layers_of_e3nn_pass_and_broken_ones_fail(o3, dtype):
    torch.set_default_dtype(dtype)
    torch.manual_seed(0)
    given, wanted = o3.Irreps("2x0e + 2x1o + 1x2e"), o3.Irreps("1x0e + 1x1o + 1x1e + 2x2e + 1x3o")
    product = o3.FullyConnectedTensorProduct(given, given, wanted)
    rows = torch.randn(8, given.dim)

    def passes(function, outputs=wanted, group="O(3)"):
        moves, follows = ad.action(group, given), ad.action(group, outputs)
        return ad.check(function, moves, inputs=rows, outputs=follows, pairs=32).passed

    def square(x):
        return product(x, x)

    wrong_parity = str(wanted).replace("3o", "3e")
    assert passes(o3.Linear(given, wanted))
    assert passes(square)
    assert passes(square, wrong_parity, "SO(3)")
    assert not passes(square, wrong_parity)
    assert not passes(lambda x: square(x).tanh())
