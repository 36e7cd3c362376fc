import pytest
import torch

from algebra_dsl.nn.traces import power_traces


def plain(matrices, powers):
    each = [torch.linalg.matrix_power(matrices, k) for k in range(1, powers + 1)]
    return torch.asinh(torch.stack([power.diagonal(0, -2, -1).sum(-1) for power in each], -1))


def drawn(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("powers", [1, 2, 7, 10])
@pytest.mark.parametrize("scale", [0.3, 1, 1e4])
def test_values_and_gradients_match_plain_powers(powers, scale):
    matrices = (scale * drawn(3, 2, 4, 4)).requires_grad_()
    fast, slow = power_traces(matrices, powers), plain(matrices, powers)
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), matrices) for y in (fast, slow)))


def test_float32_does_not_overflow_where_plain_powers_do():
    matrices = (1e12 * drawn(5, 3, 3)).float().requires_grad_()
    assert not plain(matrices, 12).isfinite().all()
    traces = power_traces(matrices, 12)
    torch.testing.assert_close(traces.double(), plain(matrices.double(), 12), rtol=1e-4, atol=0)
    assert torch.autograd.grad(traces.sum(), matrices)[0].isfinite().all()


def test_a_large_matrix_with_small_eigenvalues_keeps_its_traces():
    traces = power_traces(torch.tensor([[1.0, 1e10], [0.0, 1.0]]), 16)
    torch.testing.assert_close(traces, torch.asinh(torch.full((16,), 2.0)), rtol=1e-4, atol=0)
