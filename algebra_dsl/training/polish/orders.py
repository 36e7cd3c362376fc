"""Round generators that nearly have a finite order to matrices that have it exactly.

Class labels of an infinite group mostly come from a finite quotient. The group's own relations
leave the matrices free to lie just beside that quotient, and then they drift on long words.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from algebra_dsl.algebras.shared.pinning import Pinnable
from algebra_dsl.theory import Equation, Generator, Law, Power, Product
from algebra_dsl.theory.laws import EXACT_RESIDUAL

_HIGHEST_ORDER = 60
_STRETCH = 1.0
"""How far the logarithm of an eigenvalue's size may be from zero."""
_TURN = 0.13
"""How far its angle may be from a root of unity: over the whole order, or else in each step."""


def with_finite_orders(part: Pinnable, blocks: Tensor) -> Iterator[Tensor]:
    """Nearby blocks that keep the laws and have finite orders, the nearest first."""
    theory = part.solved_theory
    if theory.kind != "group" or not blocks.isfinite().all():
        return
    eigenvalues = torch.linalg.eigvals(blocks).flatten(1)
    exponents = torch.arange(1, _HIGHEST_ORDER + 1)[:, None]
    turns = (eigenvalues ** exponents[..., None]).angle().abs().amax(2)
    turns[:, (eigenvalues.abs().log().abs() > _STRETCH).any(1)] = torch.inf
    guesses = (_powers(is_near) for is_near in (turns < _TURN, turns < _TURN * exponents))
    for powers in filter(None, dict.fromkeys(guesses)):
        laws = (*theory.laws, Law("orders", powers))
        part.solved_theory = replace(theory.as_presentation(), laws=laws)
        try:
            rounded, residual = part.project(blocks)
        finally:
            part.solved_theory = theory
        if residual <= EXACT_RESIDUAL:
            yield rounded


def _powers(is_near: Tensor) -> tuple[Equation, ...]:
    """Each generator's least power that is near the identity, by `[exponents, generators]`."""
    return tuple(
        Equation(Power(Generator(number), int(near.byte().argmax()) + 1), Product())
        for number, near in enumerate(is_near.T, 1)
        if near.any()
    )
