import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from algebra_dsl.kernels import native, portable, prefix_products, word_product
from tests.kernels.references import (
    assert_agree,
    loop_prefixes,
    loop_product,
    random_table,
    random_words,
    value_and_gradient,
)

PUBLIC = [(word_product, loop_product), (prefix_products, loop_prefixes)]
PORTABLE = [(portable.word_product, loop_product), (portable.prefix_products, loop_prefixes)]

public_paths = pytest.mark.parametrize(("path", "loop"), PUBLIC, ids=["word", "prefix"])
every_path = pytest.mark.parametrize(
    ("path", "loop"), PUBLIC + PORTABLE, ids=["word", "prefix", "torch word", "torch prefix"]
)


def assert_matches_loop(path, loop, table, words):
    assert_agree(value_and_gradient(path, table, words), value_and_gradient(loop, table, words))


@every_path
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("size", [1, 2, 3, 7, 10, 16, 27, 53, 129])
def test_matches_a_plain_loop_at_every_size(path, loop, dtype, size):
    assert_matches_loop(path, loop, random_table(5, size, dtype=dtype), random_words(5, 11, -2, 2))


@every_path
@pytest.mark.parametrize(
    ("rows", "least", "most"), [(2, 0, 1), (3, -1, 1), (4, 0, 3), (5, -2, 2), (201, -100, 100)]
)
@pytest.mark.parametrize(("batch", "length"), [(1, 1), (3, 2), (1, 37), (200, 8), (150, 45)])
def test_matches_a_plain_loop_for_every_alphabet(path, loop, rows, least, most, batch, length):
    assert_matches_loop(path, loop, random_table(rows, 3), random_words(batch, length, least, most))


def test_those_cases_cover_several_gram_lengths():
    lengths = {native.plan_grams(letters, 150, 45, 72)[0] for letters in (1, 2, 3, 4, 200)}
    assert 1 in lengths
    assert len(lengths) >= 4


@every_path
@pytest.mark.parametrize("blocks", [(1,), (4,), (2, 3)])
def test_block_axes(path, loop, blocks):
    assert_matches_loop(path, loop, random_table(5, 3, blocks), random_words(40, 9, -2, 2))


@every_path
def test_singular_matrices(path, loop):
    table = random_table(4, 3).detach()
    table[1, 0], table[2] = 0, torch.ones(3, 3).triu(1)
    assert_matches_loop(path, loop, table.requires_grad_(), random_words(60, 5, 0, 3))


@every_path
def test_strided_arguments(path, loop):
    table, words = random_table(10, 3)[::2].mT, random_words(14, 6, -2, 2).T[:, ::2]
    assert_matches_loop(path, loop, table, words)


@every_path
@pytest.mark.parametrize(("batch", "length"), [(0, 0), (0, 4), (3, 0), (3, 4)])
def test_empty_words_and_batches(path, loop, batch, length):
    table, words = random_table(5, 3, (2,)), torch.zeros(batch, length, dtype=torch.int64)
    out, gradient = value_and_gradient(path, table, words)
    assert torch.equal(out, loop(table, words))
    assert not gradient.any()


def test_padding_anywhere_changes_no_bit():
    words = torch.tensor([[1, -2, 2, 1, 0, 0], [0, 1, -2, 0, 2, 1], [0, 0, 1, -2, 2, 1]] * 50)
    products = word_product(random_table(5, 3), words)
    assert (products == products[0]).all()


@public_paths
def test_a_letter_that_does_not_occur_cannot_spoil_the_result(path, loop):
    table, words = random_table(4, 3).detach(), random_words(100, 12, 0, 2)
    expected = value_and_gradient(loop, table.clone().requires_grad_(), words)
    table[3] = torch.nan
    assert_agree(value_and_gradient(path, table.requires_grad_(), words), expected)


def test_long_words_are_cut_into_segments():
    table = torch.linalg.qr(random_table(5, 3).detach()).Q.requires_grad_()
    assert_matches_loop(word_product, loop_product, table, random_words(2, 4200, -2, 2))


def test_the_torch_path_works_in_pieces(monkeypatch):
    monkeypatch.setattr(portable, "_CPU_GATHERED_ENTRIES", 150)
    table, words = random_table(5, 3), random_words(3, 23, -2, 2)
    assert_matches_loop(portable.word_product, loop_product, table, words)


@every_path
def test_first_and_second_derivatives(path, loop):
    table, words = random_table(3, 2), random_words(3, 5, -1, 1)
    checks = {"check_batched_grad": True}
    assert gradcheck(lambda t: path(t, words), table, check_forward_ad=True, **checks)
    assert gradgradcheck(lambda t: path(t, words), table, **checks)


@every_path
@pytest.mark.parametrize("letter", [5, -6, 2**40, -(2**63)])
def test_a_letter_outside_the_table_is_refused(path, loop, letter):
    with pytest.raises((IndexError, RuntimeError), match=r"outside the table|out of"):
        path(random_table(5, 3), torch.tensor([[1, letter, 2]]))


@public_paths
def test_wrong_shapes_are_refused(path, loop):
    words = random_words(2, 3, 0, 1)
    with pytest.raises(ValueError, match="the table must be"):
        path(torch.ones(3, 2, 4), words)
    for wrong in (words.int(), words[0]):
        with pytest.raises(ValueError, match="words must be int64"):
            path(random_table(3, 2), wrong)


@public_paths
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_tables_are_multiplied_in_float32(path, loop, dtype):
    table, words = random_table(5, 3, dtype=dtype), random_words(4, 30, -2, 2)
    expected = value_and_gradient(lambda t: loop(t.float(), words).to(dtype), table)
    assert_agree(value_and_gradient(path, table, words), expected, torch.finfo(dtype).eps)


@every_path
def test_autocast_changes_nothing(path, loop):
    table, words = random_table(5, 3, dtype=torch.float32), random_words(4, 9, -2, 2)
    with torch.autocast("cpu"):
        inside = path(table, words)
    assert torch.equal(inside, path(table, words))


@public_paths
def test_function_transforms(path, loop):
    table, words = random_table(5, 3).detach(), random_words(4, 6, -2, 2)

    def transformed(function):
        return (
            torch.func.jacrev(function)(table, words),
            torch.func.jacfwd(function)(table, words),
            torch.vmap(function, (0, None))(torch.stack([table, table.mT]), words),
            torch.vmap(function, (None, 0))(table, words[:, None]),
        )

    assert_agree(transformed(path), transformed(loop))


@public_paths
def test_meta_tensors(path, loop):
    table, words = random_table(5, 3), random_words(4, 6, -2, 2)
    assert path(table.to("meta"), words.to("meta")).shape == loop(table, words).shape


@public_paths
def test_a_hook_on_the_table_runs_once_in_a_differentiable_backward(path, loop):
    table, words = random_table(5, 3), random_words(4, 6, -2, 2)
    table.register_hook(lambda gradient: 2 * gradient)
    actual, expected = (
        torch.autograd.grad(function(table, words).sum(), table, create_graph=True)
        for function in (path, loop)
    )
    assert_agree(actual, expected)


@public_paths
def test_a_gradient_that_has_no_memory(path, loop):
    table = random_table(5, 3)
    path(table, random_words(4, 6, -2, 2)).sgn().sum().backward()
    assert not table.grad.any()
