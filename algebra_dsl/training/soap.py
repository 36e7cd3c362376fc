"""SOAP (Vyas and others, 2024): Adam in the eigenbases of each weight matrix's gradients.

A step costs more than one of Adam, but a regression with little noise needs far fewer of them.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from algebra_dsl.nn.modes import like

_SIDES = ("left", "right")
_WIDEST = 512
"""A longer side of a matrix keeps its coordinates."""
_MOMENTUM, _SQUARES_DECAY, _COVARIANCE_DECAY = 0.96, 0.99, 0.98
_LARGEST = 1e4
"""Of a covariance. It would be endless for a gradient that was zero so far."""
_STEPS_BETWEEN_COVARIANCES, _STEPS_BETWEEN_BASES = 2, 20


class Soap(torch.optim.Optimizer):
    """The last two axes of a weight are its matrix. Anything else is trained as by AdamW.

    It keeps its own momentum, which serves it better than one that falls at the peak of the rate.
    """

    def __init__(self, groups: list[dict[str, Any]], rate: float) -> None:
        super().__init__(groups, {"lr": rate, "betas": (_MOMENTUM, _SQUARES_DECAY)})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if weights := [each for each in group["params"] if each.grad is not None]:
                with torch.autocast(weights[0].device.type, enabled=False):
                    self._step(group, weights)

    def _step(self, group: dict[str, Any], weights: list[Tensor]) -> None:
        states = [self.state[each] for each in weights]
        gradients = list(map(_advance, states, (_real(each.grad) for each in weights)))
        means, squares = ([state[name] for state in states] for name in ("mean", "square"))
        torch._foreach_lerp_(means, gradients, 1 - _MOMENTUM)
        torch._foreach_mul_(squares, _SQUARES_DECAY)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - _SQUARES_DECAY)
        sizes = torch._foreach_sqrt(squares)
        torch._foreach_add_(sizes, group["eps"])
        steps = list(map(_restored, states, torch._foreach_div(means, sizes)))
        count = states[0]["count"]
        rate = group["lr"] * (1 - _SQUARES_DECAY**count) ** 0.5 / (1 - _MOMENTUM**count)
        real = list(map(_real, weights))
        if group["weight_decay"]:
            torch._foreach_mul_(real, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(
            real, [x.view_as(w) for x, w in zip(steps, real, strict=True)], alpha=-rate
        )


def _advance(state: dict[str, Any], gradient: Tensor) -> Tensor:
    """Notes the gradient in `state`, and gives it in the bases. All of `state` is in those."""
    if gradient.ndim > 2 and gradient.shape[:-2].numel() == 1:
        gradient = gradient.flatten(0, -2)
    if not state:
        state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
    count = state["count"] = state["count"] + 1
    if gradient.ndim < 2:
        return gradient
    if count % _STEPS_BETWEEN_BASES == 0:
        for side in (side for side in _SIDES if f"{side} covariance" in state):
            _renew_basis(state, side)
    if "left" in state:
        gradient = state["left"].mT @ gradient
    if "right" in state:
        gradient = gradient @ state["right"]
    for side in _SIDES if count % _STEPS_BETWEEN_COVARIANCES == 0 else ():
        matrix, squares = (x if side == "left" else x.mT for x in (gradient, state["square"]))
        if 1 < matrix.shape[-2] <= _WIDEST:
            # With the other side whitened, its strongest direction does not decide this basis.
            sizes = squares.sum(-2, keepdim=True).add_(1e-30)
            covariance = ((matrix / sizes) @ matrix.mT).clamp_(-_LARGEST, _LARGEST)
            state.setdefault(f"{side} covariance", covariance).lerp_(
                covariance, 1 - _COVARIANCE_DECAY
            )
    return gradient


def _restored(state: dict[str, Any], step: Tensor) -> Tensor:
    if "left" in state:
        step = state["left"] @ step
    return step @ state["right"].mT if "right" in state else step


def _renew_basis(state: dict[str, Any], side: str) -> None:
    covariance = state[f"{side} covariance"]
    found = torch.linalg.eigh(covariance.cpu().double().nan_to_num(0, 0, 0))
    sizes, turn = (like(each, covariance) for each in found)
    for name, matrix in (("mean", turn), ("square", turn.square())):
        state[name] = matrix.mT @ state[name] if side == "left" else state[name] @ matrix
    state[f"{side} covariance"] = sizes.diag_embed()
    state[side] = state[side] @ turn if side in state else turn


def _real(values: Any) -> Tensor:
    return torch.view_as_real(values) if values.is_complex() else values
