"""Each entry is judged against its own rounding, whatever stands beside it."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl import actions
from tests.testing import zoo
from tests.testing.zoo import B3, noise, seeded

DTYPES = [torch.bfloat16, torch.float16, torch.float32, torch.float64]
TURNS, MIRROR = actions.turns(), actions.flips()
IMAGES = noise(16, 6, 6).float()
COMMUTES = "theory T { op f(x, y)  law commutes(a, b): f(a, b) = f(b, a) }"
SCALES, TINY = torch.tensor([1e6, 1e-2]), torch.tensor([1.0, 1e-8])


def verdict(*arguments, **options):
    (law,) = ad.check(*arguments, **options).laws
    return law.verdict


def beside(large, small):
    return torch.stack([large, small], 1)


HIDING_PLACES = {
    "a mask": lambda right, wrong: beside(torch.full_like(right, -1e9), wrong),
    "an infinite mask": lambda right, wrong: beside(torch.full_like(right, -math.inf), wrong),
    "the least float": lambda right, wrong: beside(right * 0 + torch.finfo().min, wrong),
    "a mask on most cases": lambda right, wrong: wrong.masked_fill(right > 0.9, -1e9),
    "an added mask": lambda right, wrong: wrong - 1e4 * (right > 0.9),
    "a large entry": lambda right, wrong: beside(1e6 * right, 1e-2 * wrong),
    "a stored scale": lambda right, wrong: beside(right, wrong) * SCALES,
    "a stored scale near rounding": lambda right, wrong: beside(right, wrong) * TINY,
    "an offset": lambda _, wrong: 0.02 * wrong.tanh() - 1e5,
    "an offset with a fraction": lambda _, wrong: 0.02 * wrong.tanh() - 98765.4321,
    "NumPy": lambda right, wrong: np.stack([1e9 * right.numpy(), wrong.numpy()], 1),
}
"""Each joins a value that keeps the law to one that is to be judged."""


def under_an_action(hide, fault):
    def function(x):
        return hide(x.square().mean((1, 2)), x.tanh().sum((1, 2)) / 7 + fault * x[:, 0, 0])

    return ad.check(function, TURNS, inputs=IMAGES)


def on_words(hide, fault):
    def function(words):
        total = words.sign().sum(1)
        return hide((0.7 * total).cos().abs(), (0.3 * words.sign()).sum(1) + fault * words.sum(1))

    return ad.check(function, B3, pairs=200, max_length=8)


def of_operations(hide, fault):
    def operation(x, y):
        (a, b), (c, d) = x.T, y.T
        return hide((a * c).cos().abs(), (b + 0.3) + d + fault * b)

    return ad.check(ad.interpret(COMMUTES, f=operation), latents=noise(12, 2).float())


@pytest.mark.parametrize("place", HIDING_PLACES)
@pytest.mark.parametrize("check", [under_an_action, on_words, of_operations])
@pytest.mark.sweep
def test_nothing_hides_a_fault_and_nothing_makes_one(check, place):
    assert "violated" in {law.verdict for law in check(HIDING_PLACES[place], 0.7).laws}
    assert all(law.passed for law in check(HIDING_PLACES[place], 0.0).laws)


@pytest.mark.parametrize(
    "place", ["a mask", "an infinite mask", "a mask on most cases", "a large entry"]
)
def test_nor_does_a_mask_widen_a_tolerance(place):
    def function(x, fault):
        return HIDING_PLACES[place](x.square().mean((1, 2)), 3 + fault * x[:, 0, 0])

    assert ad.check(partial(function, fault=1e-3), TURNS, inputs=IMAGES, tolerance=0.05)
    assert not ad.check(partial(function, fault=1), TURNS, inputs=IMAGES, tolerance=0.05)


def test_a_mask_that_depends_on_the_word_hides_no_fault():
    table = noise(3, 6).float()

    def legal_moves(words):
        logits = (words.sign()[..., None] * table[words.abs()]).sum(1).tanh()
        return logits.masked_fill(words.sign().sum(1, keepdim=True) % 2 == torch.arange(6), -1e9)

    assert ad.check(legal_moves, B3, pairs=200)["braid"].verdict == "violated"


def test_the_report_shows_the_entry_and_the_digits_that_differ():
    wide = noise(8, 20).float()
    report = ad.check(
        lambda x: nn.functional.pad(0.02 * x[:, :1] - 1e5, (30, 0)), MIRROR, inputs=wide
    )
    assert report["equivariance"].counterexample.entry == 30
    shown = [line.split()[-1] for line in str(report).splitlines() if "->" in line]
    assert shown[0] != shown[1]


def half_turn(cos, sin):
    return torch.stack([torch.stack([cos, -sin]), torch.stack([sin, cos])])


PI = torch.tensor(math.pi)
STORED = half_turn(PI.cos(), PI.sin())
COS_SIN = torch.stack([PI.cos(), PI.sin()])


@pytest.mark.parametrize("scale", [1, 1e9])
@pytest.mark.parametrize(
    "matrix",
    [
        lambda: STORED,
        lambda: half_turn(*COS_SIN),
        lambda: half_turn(PI.cos(), PI.sin()),
        lambda: (
            -torch.eye(2).double() + math.sin(math.pi) * torch.tensor([[0, -1], [1, 0]]).double()
        ),
    ],
)
@pytest.mark.sweep
def test_a_rounded_sine_where_zero_is_meant_passes(matrix, scale):
    def function(words):
        return (
            scale * torch.stack([matrix().matrix_power(n) for n in range(-4, 5)])[words.sum(1) + 4]
        )

    assert ad.check(function, "Cyclic(2)", pairs=50, max_length=4)


@pytest.mark.parametrize("dtype", DTYPES[2:])
def test_zeros_that_a_transform_leaves_are_rounding(dtype):
    def spectrum(x):
        return torch.fft.fft(x).abs()

    periodic = noise(8, 3).mul(9).round().repeat(1, 7).to(dtype)
    assert ad.check(spectrum, actions.shifts(), inputs=periodic)
    assert not ad.check(lambda x: torch.fft.fft(x).real, actions.shifts(), inputs=periodic)


@pytest.mark.parametrize("dtype", DTYPES[2:])
def test_what_cdist_loses_is_rounding(dtype):
    report = ad.check(
        lambda p: torch.cdist(p, p).neg().exp().sum(-1),
        actions.rotations(3),
        inputs=noise(4, 64, 3).to(dtype),
    )
    assert report.passed
    assert report["equivariance"].error > 100 * torch.finfo(dtype).eps


def test_a_large_error_that_is_rounding_counts_for_nothing_unless_a_tolerance_bounds_it():
    def cancelling(x):
        return (x + 1e7).sum(1) - 1e7 * x.shape[1] + 50

    inputs = 10 * noise(32, 21).float()
    law = ad.check(cancelling, MIRROR, inputs=inputs)["equivariance"]
    assert (law.violations, law.noisy > 0) == (0, True)
    assert verdict(cancelling, MIRROR, inputs=inputs, tolerance=1e-3) == "violated"


def test_a_tie_that_rounding_breaks_is_no_violation():
    def tied(x):
        return torch.stack([x.sum(1), x.flip(1).sum(1)], 1).argmax(1)

    law = ad.check(tied, actions.shifts(), inputs=noise(64, 50).float())["equivariance"]
    assert (law.counterexample, law.noisy > 0) == (None, True)


def test_numpy_arrays_are_widened_in_a_twin_and_the_closure_is_never_written():
    table, seen = zoo.table_of(zoo.STRETCHING).numpy(), set()

    def squashed(words):
        seen.add((table.dtype.name, cell.cell_contents.dtype.name))
        result = np.eye(3, dtype=table.dtype)
        for column in words.numpy().T:
            result = result @ table[column]
        return np.tanh(result)

    cell = squashed.__closure__[squashed.__code__.co_freevars.index("table")]
    assert ad.check(squashed, "Free(2)", pairs=400).passed
    assert seen == {("float32", "float32"), ("float64", "float32")}


def test_code_that_refuses_float64_is_perturbed_instead():
    def strict(x, fault):
        assert x.dtype == torch.float32
        return (x + 100).tanh().sum((1, 2)) + (x + 100).log().sum((1, 2)) + fault * x[:, 0, 0]

    assert ad.check(partial(strict, fault=0), TURNS, inputs=IMAGES)
    assert verdict(partial(strict, fault=0.1), TURNS, inputs=IMAGES) == "violated"


def test_a_function_that_cannot_be_rerun_gets_no_verdict():
    def picky(x):
        assert not torch.overrides._get_current_function_mode_stack()
        return x[:, 0, 0] * 1e-3 + x.sum((1, 2))

    report = ad.check(picky, TURNS, inputs=IMAGES)
    assert report["equivariance"].verdict == "inconclusive"
    assert "could not be measured" in report.warnings[-1]


def test_tf32_excuses_only_the_products_that_it_is_allowed_for(request):
    def chopped(x):
        assert x.dtype == torch.float32
        return (x.view(torch.int32) & -(2**13)).view(torch.float32)

    def after_a_product(x):
        return chopped(x @ torch.eye(3)).square().sum(1)

    def without_one(x):
        assert x.dtype == torch.float32
        return x.square().sum(1) * (1 + 3e-4 * x[:, 0].tanh())

    options = {"theory": actions.rotations(3), "inputs": noise(8, 3).float(), "max_length": 1}
    assert verdict(after_a_product, **options) == "violated"
    products = torch.backends.mkldnn.matmul
    request.addfinalizer(partial(setattr, products, "fp32_precision", products.fp32_precision))
    products.fp32_precision = "tf32"
    assert verdict(after_a_product, **options) == "rounding"
    assert verdict(without_one, MIRROR, inputs=noise(8, 8).float()) == "violated"


def test_dropout_is_not_rounding_even_beside_a_mask():
    def masked(x):
        return nn.functional.pad(nn.functional.dropout(x.sort().values, 0.05), (0, 1), value=-1e9)

    report = ad.check(masked, MIRROR, inputs=noise(16, 8).float())
    assert report["equivariance"].verdict == "violated"
    assert "dropout" in report.warnings[-1]


@pytest.mark.parametrize("derivative", [torch.func.grad, torch.func.jacfwd])
@pytest.mark.sweep
def test_forces_by_torch_func_are_judged_rightly(derivative):
    net = seeded(lambda: nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1)))

    def forces(field):
        def energy(p):
            return (
                net((p[:, None] - p[None]).square().sum(-1, keepdim=True)).sum() + field * p[0, 0]
            )

        return torch.vmap(derivative(energy))

    turns, points = actions.rotations(3), 3 * noise(8, 6, 3).float()
    assert ad.check(forces(0), turns, inputs=points, outputs=turns, max_length=1)
    assert verdict(forces(0.01), turns, inputs=points, outputs=turns, max_length=1) == "violated"


def test_gradients_can_be_taken_inside_and_the_module_keeps_its_own_tensors():
    class Forces(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = noise(3).float()

        def forward(self, x):
            self.weights = self.weights.to(x.device)
            energy = (30 * x.square().sum(1, keepdim=True) * self.weights).sin().sum()
            return torch.autograd.grad(energy, x)[0].norm(dim=1)

    net = Forces()
    weights = net.weights
    law = ad.check(net, actions.shifts(), inputs=noise(32, 5).float())["equivariance"]
    assert (law.verdict, law.error > 1e-6) == ("rounding", True)
    assert net.weights is weights


@pytest.mark.parametrize("function", [torch.linalg.cond, lambda a: np.linalg.slogdet(a.numpy())[1]])
def test_what_is_left_of_a_singular_matrix_is_noise(function):
    for seed in range(3):
        assert ad.check(
            function, actions.permutations(1, 2), inputs=IMAGES[:4], seed=seed, max_length=1
        )


@pytest.mark.parametrize("fault", [0, 0.1])
@pytest.mark.sweep
def test_coarse_rounding_inside_numpy_is_told_from_a_fault(fault):
    def lengths(x):
        return (
            np.linalg.norm(x.numpy().astype("f2"), axis=-1).astype("f4") + fault * x[..., 0].numpy()
        )

    found = verdict(lengths, actions.rotations(3), inputs=noise(4, 6, 3).float(), max_length=1)
    assert found == ("violated" if fault else "rounding")


def test_an_output_that_is_zero_but_for_rounding_passes():
    def net_force(x):
        return (x[:, :, None] - x[:, None]).pow(3).sum((1, 2))

    assert ad.check(net_force, actions.permutations(1), inputs=IMAGES)


def test_a_constant_that_was_typed_too_short_is_a_fault():
    def wave(pi):
        return lambda words: torch.cos(words.sign().sum(1) * 2 * pi / 7)

    assert ad.check(wave(math.pi), "Cyclic(7)", pairs=200)
    assert not ad.check(wave(3.1415), "Cyclic(7)", pairs=200)
