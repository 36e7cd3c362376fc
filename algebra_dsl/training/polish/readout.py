"""Refit a readout to fixed features, for any loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.training.polish.regression import decomposed
from algebra_dsl.training.readout_layers import weights_of, write_layer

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
    marks = (inputs @ torch.arange(1.0, inputs.shape[1] + 1).double().sqrt()).float()
    _, kinds, counts = marks.unique(return_inverse=True, return_counts=True)
    _, sizes, right = decomposed(inputs / (counts[kinds, None] * len(counts)).sqrt())
    whitened = inputs @ right.T / sizes
    weights = (weights_of(first) @ right.T * sizes).requires_grad_()
    learned = [weights, *rest.parameters()]
    optimizer = torch.optim.LBFGS(
        learned, max_iter=steps, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        size = sum(each.square().sum() for each in learned)
        value = loss_of(rest(whitened @ weights.T)) + _PRIOR * size / len(whitened)
        value.backward()
        return value

    optimizer.step(loss)
    write_layer(first, weights / sizes @ right)
    return len(sizes)


def noisy_label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The cross entropy, if the likeliest share of the labels is taken to be random.

    Otherwise those would bend the boundaries, and pay for dimensions that no true label needs.
    """
    chances, shares = (
        logits.softmax(1).gather(1, labels[:, None]),
        logits.new_tensor(_SHARES_OF_RANDOM_LABELS),
    )
    return -((1 - shares) * chances + shares / logits.shape[1]).log().mean(0).max()


def calibration(logits: Tensor, labels: Tensor) -> Tensor:
    """The factor on the logits that suits the plain cross entropy. It changes no answer."""
    factors = torch.logspace(-2, 0, 17, dtype=logits.dtype)[:, None]
    return min(factors, key=lambda each: float(nn.functional.cross_entropy(each * logits, labels)))
