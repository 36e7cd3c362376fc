import pytest
import scipy.linalg
import torch
from torch.autograd import gradcheck, gradgradcheck

from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import dispatch, letter_table, portable
from tests.kernels.references import assert_agree, value_and_gradient

SIGNS = torch.tensor([[1.0, -1.0], [-1.0, -1.0], [-1.0, 1.0]])


@pytest.fixture(params=["native", "torch"])
def either_path(request, monkeypatch):
    if request.param == "torch":
        monkeypatch.setattr(dispatch, "_LARGEST_NATIVE_SIZE", 0)


def random_logs(size, scale=1.0, dtype=torch.float64):
    rng = torch.Generator().manual_seed(size)
    return (scale * torch.randn(3, 2, size, size, generator=rng, dtype=dtype)).requires_grad_()


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("size", [1, 3, 10])
@pytest.mark.parametrize("scale", [0, 1e-9, 0.1, 1, 10])
def test_rows_are_the_exponentials_and_their_inverses(size, scale):
    logs = random_logs(size, scale).detach()
    expected = [torch.from_numpy(scipy.linalg.expm(sign * logs.numpy())) for sign in (1, -1)]
    table = letter_table(logs)
    assert torch.equal(table[0], torch.eye(size).expand(2, size, size))
    assert_agree(table[[1, 2, 3, -1, -2, -3]].flatten(0, 1), torch.cat(expected).flatten(0, 1))


@pytest.mark.usefixtures("either_path")
def test_signs_set_the_determinants():
    logs = random_logs(3)
    table, unsigned = letter_table(logs, SIGNS), letter_table(logs)
    assert torch.equal(table[1:4].det().sign(), SIGNS.double())
    assert torch.equal(table[1:4, :, 1:], unsigned[1:4, :, 1:])
    assert_agree([table[[1, 2, 3]] @ table[[-1, -2, -3]]], [table[[0, 0, 0]]])


@pytest.mark.parametrize(
    "shape", [torch.triu, lambda logs: logs.triu(1), lambda logs: logs - logs.mT]
)
@pytest.mark.parametrize("size", [2, 3, 40])
def test_triangular_nilpotent_and_skew_logarithms(shape, size):
    logs = shape(random_logs(size, 3))
    expected = value_and_gradient(portable.letter_table, logs, None)
    assert_agree(value_and_gradient(letter_table, logs), expected)


@pytest.mark.parametrize("signs", [None, SIGNS])
@pytest.mark.parametrize("scale", [0, 0.1, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_native_gradient_matches_torch(signs, scale, dtype):
    logs = random_logs(10, scale, dtype).mT
    expected = value_and_gradient(portable.letter_table, logs, signs)
    assert_agree(value_and_gradient(letter_table, logs, signs), expected)


@pytest.mark.usefixtures("either_path")
def test_first_and_second_derivatives():
    assert gradcheck(lambda logs: letter_table(logs, SIGNS), random_logs(2), check_forward_ad=True)
    assert gradgradcheck(lambda logs: letter_table(logs, SIGNS), random_logs(2), fast_mode=True)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_work_is_done_in_float64_even_under_autocast(dtype):
    logs = random_logs(3, dtype=dtype)
    with torch.autocast("cpu"):
        table = letter_table(logs, SIGNS.to(dtype))
    assert torch.equal(table, letter_table(logs.double(), SIGNS).to(dtype))


@pytest.mark.usefixtures("either_path")
def test_a_large_rotation_stays_accurate():
    angle = torch.tensor(1e5, dtype=torch.float64)
    rotation = letter_table(angle * torch.tensor([[[0.0, -1], [1, 0]]]).double())[1]
    assert_agree([rotation[:, 0]], [torch.stack([angle.cos(), angle.sin()])], 1e-9)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(
    ("log", "dtype"),
    [
        ([[100, 0], [0, 0]], torch.float32),
        ([[-100, 0], [0, 0]], torch.float32),
        ([[12, 0], [0, 0]], torch.float16),
        ([[800, 1], [1, 0]], torch.float64),
        ([[0, -1e18], [1e18, 0]], torch.float64),
        ([[0, -1e300], [1e300, 0]], torch.float64),
    ],
)
def test_an_exponential_that_would_be_wrong_is_refused(log, dtype):
    with pytest.raises(AlgebraError, match="the logarithm of number 2"):
        letter_table(torch.tensor([[[0, 0], [0, 0]], log], dtype=dtype))


def test_under_a_transform_it_is_nan_instead():
    logs = torch.tensor([[[[0, -1e18], [1e18, 0]]]])
    assert torch.vmap(letter_table)(logs)[0, 1:].isnan().all()


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("entry", [torch.nan, torch.inf])
def test_a_logarithm_that_is_not_finite_spoils_only_its_own_rows(entry):
    logs = torch.zeros(2, 2, 2)
    logs[1, 0, 1] = entry
    assert letter_table(logs).isfinite().flatten(1).all(1).tolist() == [1, 1, 0, 0, 1]


def test_no_generators():
    assert torch.equal(letter_table(torch.zeros(0, 3, 3)), torch.eye(3)[None])
