"""Refit a readout to fixed features, for any loss."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.training.readout_layers import weights_of, write_layer
from algebra_dsl.training.tasks import as_logits

_ROUNDING = 1e-13
_PRIOR = 0.05
"""The ridge on the weights, beside the summed loss."""
_SHARES_OF_RANDOM_LABELS = (1e-4, 0.003, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def refit_layers(
    layers: Any, inputs: Tensor, loss_of: Callable[[Tensor], Tensor], steps: int
) -> int:
    """Refit `layers` by L-BFGS, on whitened `inputs`, whose rank is returned."""
    first, rest = layers[0], layers[1:]
    inputs = nn.functional.pad(inputs, (0, int(first.bias is not None)), value=1.0)
    # Each element counts once, as on long words, however often short words repeat it.
    _, kinds, counts = element_marks(inputs).unique(return_inverse=True, return_counts=True)
    squares, axes = torch.linalg.eigh(inputs.T @ (inputs / counts[kinds, None]) / len(counts))
    kept = squares > _ROUNDING * squares[-1]
    sizes, right = squares[kept].sqrt(), axes[:, kept].T
    whitened = inputs @ right.T / sizes
    weights = (weights_of(first) @ right.T * sizes).requires_grad_()
    _minimise(
        lambda: loss_of(rest(whitened @ weights.T)),
        [weights, *rest.parameters()],
        len(inputs),
        steps,
    )
    write_layer(first, weights / sizes @ right)
    return len(sizes)


def element_marks(features: Tensor) -> Tensor:
    """A number for each row, which is the same where the rows differ only by rounding."""
    return (features @ torch.arange(1.0, features.shape[1] + 1).double().sqrt() + torch.e).float()


def linear_fit(
    features: Tensor,
    outputs: Tensor,
    has_bias: bool,
    loss_of: Callable[[Tensor], Tensor],
    steps: int,
) -> tuple[Tensor, int]:
    """The best linear map, from a start that imitates `outputs`; and the rank of its inputs."""
    inputs = nn.functional.pad(features, (0, int(has_bias)), value=1.0)
    layer = nn.utils.skip_init(nn.Linear, features.shape[1], outputs.shape[1], has_bias).double()
    write_layer(layer, torch.linalg.lstsq(inputs, outputs, rcond=1e-6, driver="gelsd").solution.T)
    rank = refit_layers(nn.Sequential(layer), features, loss_of, steps)
    return weights_of(layer), rank


def vector_fits(
    matrices: Tensor, linear: Tensor, loss_of: Callable[[Tensor], Tensor], steps: int
) -> Iterator[Tensor]:
    """Maps like `linear` that read only `v M`, and then only `M v`, for a vector v that is learned.

    Labels often say where an element takes one point. These need a fraction of the weights for
    that, and so are right on elements that the examples never showed.
    """
    dim = matrices.shape[-1]
    weights = linear[:, : dim * dim].view(-1, dim, dim)
    for seen, whole, order in (
        (matrices, weights, "i,oj->oij"),
        (matrices.mT, weights.mT, "j,oi->oij"),
    ):
        left, sizes, right = torch.linalg.svd(whole.transpose(0, 1).flatten(1), full_matrices=False)
        parts = (
            left[:, 0] * sizes[0].sqrt(),
            right[0].view(-1, dim) * sizes[0].sqrt(),
            linear[:, dim * dim :],
        )
        vector, reader, bias = learned = [each.clone().requires_grad_() for each in parts]
        _minimise(partial(_loss_of_vector, loss_of, seen, *learned), learned, len(seen), steps)
        yield torch.cat([torch.einsum(order, vector, reader).flatten(1), bias], 1).detach()


def noisy_label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The cross entropy, if the likeliest share of the labels is taken to be random.

    Otherwise those would bend the boundaries, and pay for dimensions that no true label needs.
    """
    logits, shares = as_logits(logits, -1), logits.new_tensor(_SHARES_OF_RANDOM_LABELS)
    chances = logits.softmax(1).gather(1, labels[:, None])
    return -((1 - shares) * chances + shares / logits.shape[1]).log().mean(0).max()


def calibration(logits: Tensor, labels: Tensor) -> Tensor:
    """The factor on the logits that suits the plain cross entropy. It changes no answer."""
    logits, factors = as_logits(logits, -1), torch.logspace(-2, 0, 17, dtype=logits.dtype)[:, None]
    return min(factors, key=lambda each: float(nn.functional.cross_entropy(each * logits, labels)))


def _loss_of_vector(
    loss_of: Callable[[Tensor], Tensor],
    matrices: Tensor,
    vector: Tensor,
    reader: Tensor,
    bias: Tensor,
) -> Tensor:
    return loss_of(vector @ matrices @ reader.T + bias.sum(1))


def _minimise(loss: Callable[[], Tensor], learned: list[Tensor], examples: int, steps: int) -> None:
    optimizer = torch.optim.LBFGS(
        learned, max_iter=steps, history_size=10, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        value = loss() + _PRIOR * sum(each.square().sum() for each in learned) / examples
        value.backward()
        return value

    optimizer.step(closure)
