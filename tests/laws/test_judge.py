"""The judge alone, on computations whose errors are known."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from algebra_dsl.laws import reruns
from algebra_dsl.laws.judge import KEPT, TOO_NOISY, VIOLATED, Judge
from tests.testing.zoo import noise, seeded

DTYPES = [torch.bfloat16, torch.float16, torch.float32, torch.float64]


def invariance(function, move, inputs, tolerance=None):
    def compute(cases):
        batch = inputs[cases]
        return [(torch.as_tensor(function(move(batch))), torch.as_tensor(function(batch)))]

    with torch.no_grad():
        return Judge(function).compare(compute, len(inputs), tolerance=tolerance)


def turned(images):
    return images.rot90(1, (-2, -1))


def cnn(off, dtype):
    net = seeded(lambda: nn.Sequential(nn.Conv2d(1, 4, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1)))
    kernel = net[0].weight.data
    kernel.copy_(sum(kernel.rot90(k, (2, 3)) for k in range(4)) / 4)
    net.to(dtype)[0].weight.data[:, :, 0, 0] *= 1 + off
    return net


@pytest.mark.parametrize(("dtype", "off"), [*zip(DTYPES, [1, 0.1, 1e-3, 1e-9], strict=True)])
def test_a_kernel_that_is_off_is_told_from_a_right_one(dtype, off):
    images = noise(32, 1, 8, 8).to(dtype)
    assert (invariance(cnn(0, dtype), turned, images).outcomes == KEPT).all()
    found = invariance(cnn(off, dtype), turned, images)
    assert found.outcomes[found.witness] == VIOLATED


@pytest.mark.parametrize("dtype", DTYPES[2:])
def test_what_cdist_loses_is_rounding(dtype):
    turn = torch.linalg.qr(noise(3, 3)).Q.float()
    found = invariance(
        lambda p: torch.cdist(p, p).neg().exp().sum(-1),
        lambda p: p @ turn.to(p.dtype),
        noise(8, 64, 3).to(dtype),
    )
    assert found.errors.max() > 100 * torch.finfo(dtype).eps
    assert (found.outcomes == KEPT).all()


def test_a_large_error_that_is_rounding_counts_for_nothing_unless_a_tolerance_bounds_it():
    def cancelling(x):
        return (x + 1e7).sum(1) - 1e7 * x.shape[1] + 50

    arguments = cancelling, lambda x: x.flip(1), 10 * noise(32, 21).float()
    assert set(invariance(*arguments).outcomes.tolist()) == {KEPT, TOO_NOISY}
    found = invariance(*arguments, tolerance=1e-3)
    assert torch.equal(found.outcomes == VIOLATED, found.errors > 1e-3)


def test_integers_ignore_the_tolerance_and_a_tie_is_no_violation():
    classes = torch.tensor([[50, 52]] * 4)
    assert invariance(lambda x: x[:, 0], lambda x: x.flip(1), classes, 0.05).witness == 0

    def tied(x):
        return torch.stack([x.sum(1), x.flip(1).sum(1)], 1).argmax(1)

    found = invariance(tied, lambda x: x.roll(3, 1), noise(256, 50).float())
    assert set(found.outcomes.tolist()) == {KEPT, TOO_NOISY}


def test_numpy_arrays_are_widened_and_put_back():
    turn = np.linalg.qr(noise(16, 16).numpy()).Q.astype(np.float32)
    held, dtypes = turn, set()

    def length(x):
        dtypes.add(turn.dtype.name)
        return np.square(x.numpy() @ np.linalg.matrix_power(turn, 300)).sum(1)

    found = invariance(length, lambda x: x.flip(1), noise(16, 16).float())
    assert found.errors.max() > 1e-6
    assert (found.outcomes == KEPT).all()
    assert dtypes == {"float32", "float64"}
    assert turn is held


def test_code_that_refuses_float64_is_perturbed_instead():
    def strict(net):
        def call(images):
            assert images.dtype == torch.float32
            return net(images + 100)

        return call

    images = noise(32, 1, 8, 8).float()
    assert invariance(strict(cnn(0, torch.float32)[0::2]), turned, images).witness is None
    assert invariance(strict(cnn(1, torch.float32)[0::2]), turned, images).witness is not None


def test_tf32_is_rounding_where_it_is_allowed(request):
    def chopped(x):
        assert x.dtype == torch.float32
        return (x.view(torch.int32) & -(2**13)).view(torch.float32) * 1

    arguments = lambda x: chopped(x).square().sum(1), lambda x: x @ turn, noise(32, 8).float()
    turn = torch.linalg.qr(noise(8, 8)).Q.float()
    assert invariance(*arguments).witness is not None
    products = torch.backends.mkldnn.matmul
    request.addfinalizer(partial(setattr, products, "fp32_precision", products.fp32_precision))
    products.fp32_precision = "tf32"
    assert reruns.rounds_products(torch.device("cpu"))
    assert invariance(*arguments).witness is None


def test_dropout_is_not_rounding():
    found = invariance(nn.Dropout(0.01), lambda x: x, noise(64, 8).float())
    assert found.witness is not None


def test_gradients_can_be_taken_inside_and_the_module_keeps_its_own_tensors():
    class Forces(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = noise(3).float()

        def forward(self, x):
            self.weights = self.weights.to(x.device)
            with torch.enable_grad():
                x = x.clone().requires_grad_()
                energy = (30 * x.square().sum(1, keepdim=True) * self.weights).sin().sum()
                return torch.autograd.grad(energy, x)[0].norm(dim=1)

    net = Forces()
    weights = net.weights
    found = invariance(net, lambda x: x.roll(1, 1), noise(32, 5).float())
    assert found.errors.max() > 1e-6
    assert found.witness is None
    assert net.weights is weights
