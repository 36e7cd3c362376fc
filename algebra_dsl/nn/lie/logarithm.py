"""The logarithm in any matrix Lie group, by square roots and then Newton's method.

The matrix logarithm is singular at a half turn, but the group's exponential is not. So the
square roots only give a start, and both the result and its gradient come from Newton steps.
"""

from __future__ import annotations

import torch
from torch import Tensor

from algebra_dsl.nn.lie.maps import identity_like

_MOST_ROOTS = 12
_ROOT_STEPS = 20
_RESTARTS = 24
_RESTART_STEPS = 20
_FARTHEST_START = 5
_SOLVED = 1e-5


class Logarithm:
    """Coordinates x with exp(sum x_k generators[k]) = g, in float64."""

    def __init__(self, generators: Tensor) -> None:
        self.generators = generators
        self.dual = torch.linalg.pinv(generators.flatten(1))
        products = generators[:, None] @ generators
        self.adjoint = self._coordinates(products - products.transpose(0, 1)).mT

    def __call__(self, elements: Tensor, restart: bool = True) -> Tensor:
        flat = elements.reshape(-1, *elements.shape[-2:])
        with torch.no_grad():
            found = self._coordinates(principal_log(flat)).nan_to_num(0, 0, 0)
            if restart:
                unsolved = self._error(found, flat) > _SOLVED
                found[unsolved] = self._search(flat[unsolved])
        # One step from a solution carries its first derivatives, and two its second as well.
        found = self._newton_step(self._newton_step(found, flat), flat)
        return found.view(*elements.shape[:-2], len(self.generators))

    def _coordinates(self, logs: Tensor) -> Tensor:
        return logs.flatten(-2) @ self.dual

    def _exp(self, coordinates: Tensor) -> Tensor:
        return torch.matrix_exp(torch.tensordot(coordinates, self.generators, 1))

    def _error(self, coordinates: Tensor, elements: Tensor) -> Tensor:
        gap = torch.linalg.matrix_norm(self._exp(coordinates) - elements)
        return (gap / torch.linalg.matrix_norm(elements)).nan_to_num(torch.inf)

    def _newton_step(self, coordinates: Tensor, elements: Tensor) -> Tensor:
        """exp(x + dx) = exp(x) (1 + J dx), where J = (1 - exp(-ad x)) / ad x."""
        count = len(self.generators)
        rest = self._coordinates(self._exp(-coordinates) @ elements - identity_like(elements))
        adjoint = torch.tensordot(coordinates, self.adjoint, 1)
        one = identity_like(adjoint)
        top = torch.cat([-adjoint, one.expand_as(adjoint)], dim=-1)
        block = torch.cat([top, torch.zeros_like(top)], dim=-2)
        jacobian = torch.matrix_exp(block)[..., :count, count:]
        normal = jacobian.mT @ jacobian + 1e-13 * one  # J is singular at a full turn.
        step = torch.linalg.solve_ex(normal, jacobian.mT @ rest[..., None]).result[..., 0]
        step = step.nan_to_num(0, 0, 0)
        return coordinates + step / step.norm(dim=-1, keepdim=True).clamp(min=1)

    def _search(self, elements: Tensor) -> Tensor:
        """The shortest solution from fixed starts, or the nearest miss if there is none."""
        if len(elements) == 0:
            return elements.new_zeros(0, len(self.generators))
        rng = torch.Generator().manual_seed(0)
        starts = torch.randn(_RESTARTS, 1, len(self.generators), generator=rng, device="cpu")
        # Matrices that turn at several speeds need starts beyond a half turn of the fastest.
        reach = torch.linspace(1, _FARTHEST_START, _RESTARTS, device="cpu")[:, None, None]
        found = (
            reach.to(elements) * starts.to(elements) / torch.linalg.matrix_norm(self.generators, 2)
        )
        for _ in range(_RESTART_STEPS):
            found = self._newton_step(found, elements)
        error = self._error(found, elements)
        length = torch.linalg.matrix_norm(torch.tensordot(found, self.generators, 1))
        best = torch.where(error > _SOLVED, 1e6 * (1 + error), length).argmin(dim=0)
        return found[best, torch.arange(len(elements), device=best.device)]


def principal_log(elements: Tensor) -> Tensor:
    """Inverse scaling and squaring. It may give NaN where an eigenvalue is real and negative."""
    one = identity_like(elements)
    roots, scale = elements.clone(), elements.new_ones(len(elements), 1, 1)
    for _ in range(_MOST_ROOTS):
        far = torch.linalg.matrix_norm(roots - one) > 0.5
        if not far.any():
            break
        roots[far] = _square_root(roots[far])
        scale[far] *= 2
    # log g = 2 artanh((g - 1) / (g + 1))
    total = term = torch.linalg.solve_ex(roots + one, roots - one).result
    square = term @ term
    for power in range(3, 15, 2):
        term = term @ square
        total = total + term / power
    return 2 * scale * total


def _square_root(matrices: Tensor) -> Tensor:
    """The product form of the Denman-Beavers iteration."""
    one = identity_like(matrices)
    root = product = matrices
    for _ in range(_ROOT_STEPS):
        inverse = torch.linalg.inv_ex(product).inverse
        root = root @ (one + inverse) / 2
        product = (2 * one + product + inverse) / 4
        if not ((product - one).abs() > 1e-9).any():
            break
    return root
