"""Models that keep a symmetry, to plant faults in."""

import torch
from torch import nn

import algebra_dsl as ad

SQUARE = ad.action("Dihedral(4)", r=lambda x: x.rot90(1, (-2, -1)), f=lambda x: x.flip(-1))


def noise(*shape, seed=0, dtype=torch.float32):
    rng = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=rng, dtype=torch.float64).to(dtype)


def filled(net, seed=0):
    """With seeded weights, and convolutions that commute with turns and flips."""
    for place, weights in enumerate(net.parameters()):
        values = noise(*weights.shape, seed=100 * seed + place) / weights[0].numel() ** 0.5
        if values.ndim == 4:
            values = values + values.mT
            values = values + values.flip(2)
            values = (values + values.flip(3)) / 3
        weights.data = values if values.ndim > 1 else values / 4
    return net.eval()


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.norm = nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width)
        self.relu, self.second = nn.ReLU(inplace=True), nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x):
        return self.relu(x + self.second(self.relu(self.norm(self.first(x)))))


def cnn(seed=0):
    layers = [nn.Conv2d(1, 4, 3, padding=1), Residual(4), nn.MaxPool2d(2), nn.Conv2d(4, 4, 3)]
    return filled(
        nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)), seed
    )


def spoiled(net, layer, size):
    net.get_submodule(layer).weight.data[:, :, 0, 0] *= 1 + size
    return net


def pair_forces(points):
    offsets = points[:, :, None] - points[:, None]
    return (offsets * (-offsets.square().sum(-1, keepdim=True) / 8).exp()).sum(2)


def densities(points):
    return (-torch.cdist(points, points)).exp().sum(-1)
