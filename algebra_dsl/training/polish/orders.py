"""Round generators that nearly have a finite order to matrices that have it exactly.

Class labels of an infinite group mostly come from a finite quotient. The group's own relations
leave the matrices free to lie just beside that quotient, and then they drift on long words.
"""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from algebra_dsl.algebras.shared.pinning import Pinnable
from algebra_dsl.theory import Equation, Generator, Law, Power, Product
from algebra_dsl.theory.laws import EXACT_RESIDUAL

_HIGHEST_ORDER = 60
_TURN, _STRETCH = 0.1, 1.0
"""How far the angle of a power's eigenvalue, and the logarithm of a size, may be from zero."""


def with_finite_orders(part: Pinnable, blocks: Tensor) -> Tensor | None:
    """Nearby blocks that keep the laws and have finite orders, if there are any."""
    theory = part.solved_theory
    if theory.kind != "group" or not blocks.isfinite().all():
        return None
    eigenvalues = torch.linalg.eigvals(blocks).flatten(1)
    exponents = torch.arange(1, _HIGHEST_ORDER + 1)[:, None, None]
    is_near = ((eigenvalues**exponents).angle().abs() < _TURN).all(2)
    is_near &= (eigenvalues.abs().log().abs() < _STRETCH).all(1)
    orders = {
        k + 1: int(near.byte().argmax()) + 1 for k, near in enumerate(is_near.T) if near.any()
    }
    if not orders:
        return None
    powers = tuple(Equation(Power(Generator(k), order), Product()) for k, order in orders.items())
    part.solved_theory = replace(
        theory.as_presentation(), laws=(*theory.laws, Law("orders", powers))
    )
    try:
        rounded, residual = part.project(blocks)
    finally:
        part.solved_theory = theory
    return rounded if residual <= EXACT_RESIDUAL else None
