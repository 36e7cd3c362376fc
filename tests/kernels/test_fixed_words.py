import pytest
import torch

from algebra_dsl.kernels import FixedWords, pad_words, word_product
from tests.kernels.references import assert_agree, random_table, random_words, value_and_gradient


def rotations(rows):
    return torch.linalg.qr(random_table(rows, 3).detach()).Q.requires_grad_()


@pytest.mark.parametrize(
    "words",
    [
        [(), (1,), (2, -3)],
        [(1,) * 65, (), (-3, 1) * 500, (1, 2, -1) * 300 + (2,)],
        [(-1,) * 700, (-3,)],
        [tuple(random_words(1, 900, -3, 3)[0].tolist())],
    ],
)
def test_matches_the_words_multiplied_out(words):
    table = rotations(7)
    expected = value_and_gradient(word_product, table, pad_words(words))
    assert_agree(value_and_gradient(FixedWords(words), table), expected)


def test_a_power_costs_the_logarithm_of_its_exponent():
    power, table = FixedWords([(1, -2) * 100_000]), rotations(5)
    assert sum(buffer.numel() for buffer in power.buffers()) < 200
    expected = torch.linalg.matrix_power(table[1] @ table[-2], 100_000)
    assert_agree(power(table), [expected], 1e-9)
