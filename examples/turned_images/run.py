"""Train a group convolutional network on upright digits, and test it on turned ones."""

from __future__ import annotations

import argparse
import time

import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl.nn import GroupBatchNorm2d, GroupConv2d, OrbitPool
from examples.mnist_files import read_mnist

GROUP, TRAINED, VALIDATED = "Cyclic(4)", 8_000, 2_000
LAYERS = [(4, 4, 2), (8, 4, 2), (12, 3, 1), (16, 3, 2)]
"""The copies of `regular`, the size of the kernel, and the stride: 28, 14, 7, 7 and 4 pixels."""


def build_network() -> nn.Module:
    layers: list[nn.Module] = []
    inputs = "scalar"
    for copies, size, stride in LAYERS:
        outputs = f"{copies}*regular"
        convolution = GroupConv2d(GROUP, inputs, outputs, size, stride, padding=1, bias=False)
        layers += [convolution, GroupBatchNorm2d(GROUP, outputs), nn.ReLU()]
        inputs = outputs
    return nn.Sequential(
        *layers,
        GroupConv2d(GROUP, inputs, "48*regular", 4, bias=False),
        GroupBatchNorm2d(GROUP, "48*regular"),
        OrbitPool(GROUP, "48*regular"),
        nn.Flatten(),
        nn.Linear(48, 10),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder with MNIST's four .gz files")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=6)
    arguments = parser.parse_args()
    images, labels = read_mnist(arguments.data, "train")
    held_out = images[-VALIDATED:, None], labels[-VALIDATED:]
    tests, answers = read_mnist(arguments.data, "test")
    turned = torch.stack([image.rot90(at % 4) for at, image in enumerate(tests)])[:, None]
    print("| seed | validation | turned test digits | CPU time |")
    for seed in arguments.seeds:
        torch.manual_seed(seed)
        start, net = time.process_time(), build_network()
        settings = {"epochs": arguments.epochs, "batch": 64, "rate": 0.02, "weight_decay": 0.1}
        ad.fit(
            net,
            images[:TRAINED, None],
            labels[:TRAINED],
            validation=0,
            seed=seed,
            progress=False,
            **settings,
        )
        seconds, plain = time.process_time() - start, ad.freeze(net)
        right = (ad.score(plain, *each)["accuracy"] for each in (held_out, (turned, answers)))
        print(f"| {seed} | {' | '.join(f'{x:.2%}' for x in right)} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
