from functools import reduce

import numpy as np
import pytest
import torch

from algebra_dsl.kernels import local, pad_words
from algebra_dsl.kernels.traces import Pattern, trace_polynomials, trace_values

WORDS = [[], [1], [1, -2, 1, 2], [3, -1, 0, 2, -3, 1], [-1, -1], [2], [3, 3, -2]]


def embedded(gate, position, strands, factor):
    before, after = (
        torch.eye(factor**count, dtype=gate.dtype) for count in (position, strands - position - 2)
    )
    return torch.kron(torch.kron(before, gate.contiguous()), after)


def dense_product(gates, word, strands, factor):
    letters = [embedded(gates[int(k < 0)], abs(k) - 1, strands, factor) for k in word if k]
    return reduce(torch.matmul, letters, torch.eye(factor**strands, dtype=gates.dtype))


def dense_trace(gates, word, factor):
    """On one strand, the trace is that of nu."""
    strands = max(map(abs, word), default=0) + 1
    nu, mu = gates[local.OPENING, ::factor, ::factor], gates[local.CLOSING, :factor, :factor]
    weight = reduce(torch.kron, [mu.contiguous()] * (strands - 1), nu.contiguous())
    return (weight @ dense_product(gates, word, strands, factor)).trace()


def masks(factor, kind):
    """Dense gates, or ones that keep the sum of the two indices, with one open row."""
    identity, sums = np.eye(factor), np.add.outer(range(factor), range(factor)).ravel()
    if kind == "dense":
        crossing, mu, nu = np.ones((factor**2,) * 2), *[np.ones_like(identity)] * 2
    else:
        crossing, mu, nu = sums[:, None] == sums, identity, np.outer(identity[0], identity[0])
    return crossing, mu, nu


def random_gates(factor, kind, last_axis, draw):
    crossing, mu, nu = (mask[..., None] for mask in masks(factor, kind))
    crossings = [crossing * draw((*crossing.shape[:2], last_axis)) for _ in range(2)]
    mu, nu = (mask * draw((factor, factor, last_axis)) for mask in (mu, nu))
    identity = np.eye(factor)[..., None]
    return np.stack([*crossings, np.kron(identity, mu), np.kron(nu, identity)])


def complex_gates(factor, kind):
    rng = np.random.default_rng(0)
    gates = random_gates(factor, kind, 3, lambda shape: rng.normal(size=(*shape, 2)) @ [1, 1j])
    return torch.from_numpy(gates).movedim(-1, 1), Pattern.of(gates.any(-1))


@pytest.mark.parametrize("factor", [1, 2, 3])
@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_both_paths_give_the_dense_trace_and_its_gradient(factor, kind):
    gates, pattern = complex_gates(factor, kind)
    words, mask = pad_words(WORDS), torch.from_numpy(pattern.mask.copy())[:, None]
    expected = [[dense_trace(each, word, factor) for each in gates.unbind(1)] for word in WORDS]
    seeds = torch.randn(len(WORDS), 3, dtype=gates.dtype, generator=torch.manual_seed(0))
    seeds[0] = 0  # For the empty word, each path reads other copies of nu in `nu (x) 1`.
    gates.requires_grad_()
    native = trace_values(gates, pattern, words, 4)
    plain = local.weighted_traces(gates, words, 4, pattern.open_rows)
    assert torch.allclose(native, torch.tensor(expected))
    assert torch.allclose(plain, native)
    gradients = [torch.autograd.grad(each, gates, seeds)[0] * mask for each in (native, plain)]
    assert torch.allclose(*gradients)


def test_second_derivatives_go_through_torch():
    gates, pattern = complex_gates(2, "sparse")
    scale = torch.tensor(0.7 + 0.2j, dtype=gates.dtype, requires_grad=True)
    words = pad_words(WORDS[:3])
    assert torch.autograd.gradgradcheck(lambda s: trace_values(s * gates, pattern, words, 3), scale)


@pytest.mark.parametrize(("factor", "kind"), [(2, "dense"), (2, "sparse"), (3, "sparse")])
def test_polynomials_evaluate_to_the_dense_trace(factor, kind):
    rng = np.random.default_rng(0)
    coefficients = random_gates(factor, kind, 3, lambda shape: rng.integers(-1, 3, shape))
    point = 0.6 + 0.3j
    gates = torch.from_numpy(coefficients @ point ** np.arange(3))
    found = trace_polynomials(coefficients, pad_words(WORDS).numpy())
    for word, polynomial in zip(WORDS, found, strict=True):
        assert np.polyval(polynomial[::-1], point) == pytest.approx(
            dense_trace(gates, word, factor)
        )


def test_a_polynomial_that_outgrows_exact_arithmetic_is_not_given():
    coefficients = random_gates(2, "dense", 2, lambda shape: np.full(shape, 3))
    short, long = trace_polynomials(coefficients, pad_words([[1, 1], [1] * 30]).numpy())
    assert short is not None
    assert long is None


def test_the_local_product_is_the_dense_one():
    gates, _ = complex_gates(2, "dense")
    found = local.local_product(torch.eye(16).to(gates), gates[:2], pad_words(WORDS), 4)
    for word, matrices in zip(WORDS, found, strict=True):
        assert torch.allclose(matrices[1], dense_product(gates[:, 1], word, 4, 2))
