"""The directional embedding with rotations: against rotating each pixel, and as the grid grows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import algebra_dsl as ad
from algebra_dsl.compiler import Model
from benchmarks.memory import allocated_bytes
from benchmarks.timing import best_time, best_times

SOURCE = """
model Axes of <x, y | [x, y]> { algebra rotations(dim=32) }
model Image of Grid { algebra directional(beside=Axes.x, above=Axes.y) }
"""
BATCH = 256


def ours(model: Model, images: Tensor) -> Tensor:
    return model.represent(images).vector


def per_pixel(model: Model, images: Tensor) -> Tensor:
    """Lift every pixel to a vector, rotate each by its own angles (all at once), and add."""
    across, down = model.get_submodule("algebra.operators").angles().float()  # type: ignore[operator]
    _, height, width = images.shape
    angles = torch.arange(height)[:, None, None] * down + torch.arange(width)[:, None] * across
    lifted = images[..., None] * model.get_buffer("algebra.lift")
    x, y = lifted.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1).flatten(-2).sum((1, 2))


def step(embed: Callable[[Model, Tensor], Tensor], model: Model, images: Tensor) -> None:
    embed(model, images).square().sum().backward()


def main() -> None:
    torch.set_num_threads(1)
    model = ad.parse(SOURCE).compile("Image")
    rng = torch.Generator().manual_seed(0)
    images = torch.rand(BATCH, 28, 28, generator=rng)
    torch.testing.assert_close(ours(model, images), per_pixel(model, images), rtol=0, atol=1e-3)
    times = best_times({f.__name__: partial(step, f, model, images) for f in (ours, per_pixel)}, 9)
    print(
        f"28 x 28, forward + backward: {times['per_pixel'] / times['ours']:.0f}x per-pixel rotation"
    )
    base_bytes = allocated_bytes(partial(step, ours, model, images))
    for side in (88, 280):
        job = partial(step, ours, model, torch.rand(BATCH, side, side, generator=rng))
        print(
            f"{side} x {side}: {(side / 28) ** 2:.0f}x the cells, "
            f"{best_time(job) / times['ours']:.1f}x the time, "
            f"{allocated_bytes(job) / base_bytes:.1f}x the memory"
        )


if __name__ == "__main__":
    main()
