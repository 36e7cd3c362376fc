"""Right models in random bases and at any scale, into which a fault of a chosen size is planted."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import algebra_dsl as ad
from algebra_dsl.testing import Report
from tests.testing import zoo

DTYPES = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


def scales(dtype: torch.dtype) -> tuple[float, ...]:
    return (1.0, 0.03, 30.0) if dtype == torch.float16 else (1.0, 1e-9, 1e9)


class Draws:
    def __init__(self, seed: int) -> None:
        self.rng = torch.Generator().manual_seed(seed)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.rng, dtype=torch.float64)

    def basis(self, size: int) -> Tensor:
        """Its condition number is 4."""
        left, right = torch.linalg.qr(self.normal(2, size, size)).Q
        return left * torch.logspace(-1, 1, size, base=2, dtype=torch.float64) @ right


def _products(theory: str, generators: Tensor) -> Callable[..., Report]:
    def check(fault: float, dtype: torch.dtype, scale: float, seed: int, **options: Any) -> Report:
        draws = Draws(seed)
        basis = draws.basis(generators.shape[-1])
        rebased = basis @ generators @ basis.inverse()
        rebased[0] += fault * draws.normal(*basis.shape)
        product = zoo.product(zoo.table_of(rebased, dtype))
        return ad.check(lambda words: scale * product(words), theory, seed=seed, **options)

    return check


def _semigroup(fault: float, dtype: torch.dtype, scale: float, seed: int, **options: Any) -> Report:
    """Entrywise multiplication in another basis."""
    draws = Draws(seed)
    basis = draws.basis(6)
    into, back = (basis / scale).to(dtype), (basis.inverse() + fault * draws.normal(6, 6)) * scale
    back = back.to(dtype)
    mine = ad.interpret("Semigroup", product=lambda x, y: ((x @ into) * (y @ into)) @ back)
    latents = (scale * draws.normal(200, 6)).to(dtype)
    return ad.check(mine, latents=latents, seed=seed, **options)


def _convolution(
    fault: float, dtype: torch.dtype, scale: float, seed: int, **options: Any
) -> Report:
    """One corner of each symmetric kernel is off by the share `fault`."""
    draws = Draws(seed)
    net = nn.Sequential(nn.Conv2d(1, 8, 3, bias=False), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    kernels = draws.normal(8, 1, 3, 3)
    kernels = torch.stack([kernels.rot90(k, (2, 3)) for k in range(4)]).sum(0).to(dtype)
    kernels[..., 0, 0] *= 1 + fault
    net[0].weight.data = kernels
    turns = ad.action("Cyclic(4)", a=lambda x: x.rot90(1, (-2, -1)))
    images = (scale * draws.normal(16, 1, 28, 28)).to(dtype)
    return ad.check(net, turns, inputs=images, seed=seed, **options)


FAMILIES: dict[str, Callable[..., Report]] = {
    "bounded matrices": _products("Sym(4)", zoo.reflections(3).double()),
    "growing matrices": _products(zoo.B3, torch.tensor(zoo.SL2).double()),
    "an operation": _semigroup,
    "a CNN": _convolution,
}
"""Each takes the size of the fault, a dtype, a scale and a seed, and gives the report."""


def is_violated(report: Report) -> bool:
    return any(law.counterexample for law in report.laws)
