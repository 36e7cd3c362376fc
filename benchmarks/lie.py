"""Lie convolution on sequences against `Conv1d`, and the closed forms of exp."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

import algebra_dsl as ad
from algebra_dsl.nn.lie.groups import LieGroup
from algebra_dsl.nn.lie.sequences import LieSequenceConv
from benchmarks.memory import allocated_bytes
from benchmarks.timing import best_times

BATCH, LENGTH = 50, 40
SHAPES = ((384, 100, 5), (128, 128, 3))
"""Channels in, channels out and window. The first is a layer of the sentence example."""
LAYERS = (("T(1)", False), ("T(4)", True), ("SE2", True), ("SO3", True))
"""The group, and whether the lift is learned."""


def step(function: Callable[[Tensor], Tensor], inputs: Tensor) -> None:
    function(inputs).square().sum().backward()


def compare_layer(name: str, learn_lift: bool, shape: tuple[int, int, int]) -> None:
    layer = LieSequenceConv(ad.theory(name), *shape, learn_lift=learn_lift)
    plain = nn.Conv1d(*shape, padding="same")
    short, long = (
        torch.randn(BATCH, length, shape[0], requires_grad=True) for length in (LENGTH, 10 * LENGTH)
    )
    channels_first = short.detach().mT.contiguous().requires_grad_()
    jobs = {"ours": partial(step, layer, short), "plain": partial(step, plain, channels_first)}
    times = best_times(jobs, 9)
    growth = allocated_bytes(partial(step, layer, long)) / allocated_bytes(jobs["ours"])
    print(
        f"{shape}, {name}, {'learned lift' if learn_lift else 'positions'}: "
        f"{times['ours'] / times['plain']:.2f}x the time of Conv1d; "
        f"{growth:.1f}x the memory at 10x the length"
    )


def compare_exponential(name: str) -> None:
    group = LieGroup.of(ad.theory(name))
    coordinates = torch.randn(10_000, group.count, requires_grad=True)
    general = partial(step, lambda each: torch.matrix_exp(group.matrix(each)), coordinates)
    times = best_times({"closed": partial(step, group.exp, coordinates), "general": general})
    print(f"exp in {name}: {times['general'] / times['closed']:.1f}x the speed of matrix_exp")


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for shape in SHAPES:
        for name, learn_lift in LAYERS:
            compare_layer(name, learn_lift, shape)
    for name in ("T(2)", "SE2", "SO3"):
        compare_exponential(name)


if __name__ == "__main__":
    main()
