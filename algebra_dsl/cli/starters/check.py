"""Check a network for a symmetry, find the layer that breaks it, and make it exact."""

import torch
from torch import nn

import algebra_dsl as ad

torch.manual_seed(0)
net = nn.Sequential(  # Put your own module here, and a batch of its inputs below.
    nn.Conv2d(1, 8, 1),
    nn.Tanh(),
    nn.Conv2d(8, 8, 3),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(8, 10),
)
images = torch.randn(16, 1, 12, 12)
square = ad.actions.turns(flips=True)  # The output should ignore quarter turns and flips.

print(ad.check(net, square, inputs=images))
print("\nAfter `symmetrize`:\n")
print(ad.check(ad.symmetrize(net, square), square, inputs=images))
