import pytest
import torch

from algebra_dsl.kernels import portable
from algebra_dsl.kernels.states import exponential_states, letter_states
from tests.kernels.references import assert_agree, random_table, random_words


def loop(factors, start):
    states = [start[..., None, :]]
    for factor in factors.unbind(1):
        states.append(states[-1] @ factor)
    return torch.stack(states, 1)[:, 1:, ..., 0, :]


def loop_of_letters(table, words, start):
    identity = torch.eye(table.shape[-1], dtype=table.dtype)
    return loop(torch.where(words[..., None, None, None] == 0, identity, table[words]), start)


def loop_of_exponentials(logs, steps, start):
    if not steps.is_floating_point():
        codes = torch.nn.functional.one_hot(steps.abs(), len(logs) + 1)[..., 1:]
        steps = codes * steps.sign()[..., None]
    combinations = torch.tensordot(steps.to(logs.dtype), logs, 1)
    return loop(torch.linalg.matrix_exp(combinations.contiguous()), start)


def with_gradients(function, *arguments, wide=False):
    """With `wide`, it is computed in float64."""
    given = [x.detach().requires_grad_(x.dtype != torch.int64) for x in arguments]
    dtypes = (torch.promote_types(x.dtype, torch.float64) if wide else x.dtype for x in given)
    out = function(*(x.to(d) if x.requires_grad else x for x, d in zip(given, dtypes, strict=True)))
    out = out.to(arguments[0].dtype)
    weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out.dtype)
    return out.detach(), *torch.autograd.grad(out, [x for x in given if x.requires_grad], weights)


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=dtype)


SIZES = [(1, torch.float64), (5, torch.float32), (5, torch.float64), (70, torch.float32)]


@pytest.mark.parametrize(("size", "dtype"), SIZES)
def test_letters_agree_with_a_loop(size, dtype):
    table, words = random_table(7, size, (2,), dtype), random_words(3, 11, -3, 3)
    arguments = table, words, normal(3, 2, size, dtype=dtype)
    expected = with_gradients(loop_of_letters, *arguments, wide=True)
    assert_agree(with_gradients(letter_states, *arguments), expected)
    assert_agree(with_gradients(lambda *x: portable.states(*x, False), *arguments), expected)


@pytest.mark.parametrize(("size", "dtype"), SIZES)
@pytest.mark.parametrize("steps", [normal(2, 3, 3), random_words(1, 2, -3, 3).expand(2, 2)])
def test_exponentials_agree_with_a_loop(size, dtype, steps):
    logs, start = normal(3, 2, size, size, dtype=dtype) / size**0.5, normal(2, 2, size, dtype=dtype)
    arguments = logs, steps.to(dtype) if steps.is_floating_point() else steps, start
    expected = with_gradients(loop_of_exponentials, *arguments, wide=True)
    assert_agree(with_gradients(exponential_states, *arguments), expected)
    assert_agree(with_gradients(lambda *x: portable.states(*x, True), *arguments), expected)


@pytest.mark.parametrize("amount", [0, 1e-9, 8])
@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_the_series_is_right_at_any_scale(amount, scale):
    logs = normal(2, 1, 5, 5)
    arguments = logs - logs.mT, amount * normal(2, 3, 2)
    *scaled, of_start = with_gradients(loop_of_exponentials, *arguments, normal(2, 1, 5))
    found = with_gradients(exponential_states, *arguments, scale * normal(2, 1, 5))
    assert_agree(found, [*(scale * each for each in scaled), of_start], 1e-9)


def test_a_step_too_large_for_the_series():
    logs = normal(2, 1, 5, 5)
    arguments = logs - logs.mT, 1000 * normal(2, 3, 2), normal(2, 1, 5)
    expected = with_gradients(loop_of_exponentials, *arguments)
    assert_agree(with_gradients(exponential_states, *arguments), expected, 1e-9)


def test_a_state_that_a_step_leaves_alone_still_has_every_term_of_its_gradient():
    logs, start = normal(1, 1, 5, 5), torch.eye(5, dtype=torch.float64)[None, :1]
    logs[..., 0, :] = 0
    arguments = logs, torch.ones(1, 1, 1, dtype=torch.float64), start
    expected = with_gradients(loop_of_exponentials, *arguments)
    assert_agree(with_gradients(exponential_states, *arguments), expected)


def test_complex_matrices():
    logs, start = normal(3, 1, 3, 3, dtype=torch.cdouble) / 2, normal(2, 1, 3, dtype=torch.cdouble)
    arguments = logs, normal(2, 4, 3), start
    expected = with_gradients(loop_of_exponentials, *arguments)
    assert_agree(with_gradients(exponential_states, *arguments), expected)


def test_a_step_that_is_not_finite_spoils_only_what_follows_it():
    steps = normal(2, 4, 2)
    steps[0, 2, 1] = torch.nan
    states = exponential_states(normal(2, 1, 5, 5), steps, normal(2, 1, 5))
    assert states.isfinite().flatten(2).all(2).tolist() == [[True, True, False, False], [True] * 4]


def test_second_derivatives():
    arguments = [x.requires_grad_() for x in (normal(2, 1, 1, 1), normal(1, 2, 2), normal(1, 1, 1))]
    assert torch.autograd.gradgradcheck(exponential_states, arguments)


def test_threads_share_a_batch(monkeypatch):
    arguments = normal(3, 1, 5, 5) / 3, normal(5, 4, 3), normal(5, 1, 5)
    expected = with_gradients(exponential_states, *arguments)
    monkeypatch.setattr("algebra_dsl.kernels.states.split", lambda *_: [slice(0, 2), slice(2, 5)])
    assert_agree(with_gradients(exponential_states, *arguments), expected)


@pytest.mark.parametrize("letter", [7, -8])
def test_a_letter_outside_the_table_is_refused(letter):
    for kernel, rows in ((letter_states, 7), (exponential_states, 3)):
        with pytest.raises(IndexError):
            kernel(random_table(rows, 5, (1,)), torch.tensor([[1, letter]]), normal(1, 1, 5))
