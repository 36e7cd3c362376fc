"""What the benchmarks of words share: models, random words, and the methods to compare with."""

from collections.abc import Callable

import torch
from torch import Tensor

import algebra_dsl as ad
from algebra_dsl.compiler import Model


def matrix_model(theory: str, size: int = 10) -> Model:
    """Orthogonal generators keep long products finite; the kernels make no use of that."""
    text = f"model M of {theory} {{\n  algebra matrices(dim={size}, orthogonal=true)\n}}"
    return ad.parse(text).compile(seed=0)


def random_words(generators: int, batch: int, length: int) -> Tensor:
    """Generators and their inverses, without padding."""
    letters = torch.tensor([k for k in range(-generators, generators + 1) if k])
    rng = torch.Generator().manual_seed(0)
    return letters[torch.randint(len(letters), (batch, length), generator=rng)]


def with_backward(function: Callable[..., Tensor], *arguments: object) -> Callable[[], object]:
    """A job that takes `function` forward and backward."""
    return lambda: function(*arguments).sum().backward()


def exponential_per_token(model: Model, words: Tensor) -> Tensor:
    """MatrixNet's method: one `matrix_exp` for each letter of each word, then a loop."""
    return _multiply_in_turn(torch.linalg.matrix_exp(_letter_logs(model)[words]))


def plain_loop(model: Model, words: Tensor) -> Tensor:
    """One `matrix_exp` for each letter of the alphabet, then a loop of `bmm`."""
    return _multiply_in_turn(letter_matrices(model)[words])


def letter_matrices(model: Model) -> Tensor:
    """The table of letters, in plain torch."""
    return torch.linalg.matrix_exp(_letter_logs(model))


def _letter_logs(model: Model) -> Tensor:
    codes = model.get_parameter("algebra.block.codes")
    size = round(codes.shape[1] ** 0.5)
    logs = codes.view(-1, size, size)
    logs = logs - logs.mT
    return torch.cat([torch.zeros_like(logs[:1]), logs, -logs.flip(0)])


def _multiply_in_turn(factors: Tensor) -> Tensor:
    product, *rest = factors.unbind(1)
    for factor in rest:
        product = torch.bmm(product, factor)
    return product
