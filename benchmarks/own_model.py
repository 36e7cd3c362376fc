"""What `check`, `law_loss` and `symmetrize` cost on a small CNN under turns and flips."""

from __future__ import annotations

import time
from collections.abc import Callable
from statistics import median

import torch
from torch import nn

import algebra_dsl as ad

SQUARE = ad.action("Dihedral(4)", r=lambda x: x.rot90(1, (-2, -1)), f=lambda x: x.flip(-1))
ROUNDS = 40


def symmetric_convolution(inputs: int, outputs: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    turned = torch.stack([layer.weight.data.rot90(k, (2, 3)) for k in range(4)]).mean(0)
    layer.weight.data = turned + turned.flip(3)
    return layer


def invariant_cnn() -> nn.Sequential:
    return nn.Sequential(
        *(symmetric_convolution(1, 8), nn.ReLU(), nn.MaxPool2d(2)),
        *(symmetric_convolution(8, 16), nn.ReLU(), nn.AdaptiveAvgPool2d(1)),
        *(nn.Flatten(), nn.Linear(16, 10)),
    )


def seconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def ratio(run: Callable[[], object], baseline: Callable[[], object]) -> float:
    run(), baseline()
    return median(seconds(run) / seconds(baseline) for _ in range(ROUNDS))


def time_check(name: str, net: nn.Module, images: torch.Tensor) -> None:
    start = time.process_time()
    report = ad.check(net, SQUARE, inputs=images)
    print(f"check, {name}: {time.process_time() - start:.2f} s ({report.passed=}, {report.layer=})")


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    images, right, faulty = torch.randn(64, 1, 28, 28), invariant_cnn(), invariant_cnn()
    faulty.get_parameter("3.weight").data[:, :, 0, 0] *= 1.01
    assert callable(ad.check)  # Its imports are not part of a check.
    time_check("one corner of a kernel 1% off, first call", faulty, images)
    time_check("the same again", faulty, images)
    time_check("an invariant CNN", right, images)
    for batch in (images[:8], images):
        cost = ratio(
            lambda x=batch: ad.law_loss(faulty, SQUARE, x),  # type: ignore[misc]
            lambda x=batch: (faulty(x), faulty(x)),  # type: ignore[misc]
        )
        print(f"law_loss on {len(batch)} images: {cost:.2f}x its two forward passes")
    exact, eightfold = ad.symmetrize(faulty, SQUARE), images.repeat(8, 1, 1, 1)
    cost = ratio(lambda: exact(images), lambda: faulty(eightfold))
    print(f"symmetrize on 64 images: {cost:.2f}x a forward pass of 512")


if __name__ == "__main__":
    main()
