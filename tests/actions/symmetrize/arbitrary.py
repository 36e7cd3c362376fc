"""A function with no symmetry, and a test of equivariance that does not use `ad.check`."""

import math

import torch
from torch import nn

import algebra_dsl as ad
from algebra_dsl.actions.reading import as_action
from algebra_dsl.nn.trees import tensor_list


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


class Arbitrary(nn.Module):
    """Returns one tensor `[batch, *shape]` for each of `shapes`, and notes its batch sizes."""

    def __init__(self, *shapes):
        super().__init__()
        self.shapes, self.batches = shapes, []
        self.weights = nn.Parameter(noise(8, seed=1))

    def forward(self, *inputs):
        rows = torch.cat([each.flatten(1).to(self.weights.dtype) for each in inputs], 1)
        self.batches.append(len(rows))
        mixing = noise(rows.shape[1], 8, seed=2).to(rows) / rows.shape[1] ** 0.5
        hidden = (rows @ mixing + self.weights).sin()
        outputs = tuple(
            (hidden @ noise(8, math.prod(shape), seed=3).to(rows)).view(-1, *shape)
            for shape in self.shapes
        )
        return outputs if len(outputs) > 1 else outputs[0]


def largest_error(net, action, inputs, outputs=None, draws=3):
    moves, follows, rng = as_action(action), as_action(outputs), torch.Generator().manual_seed(0)

    def run(data):
        return net(*data) if isinstance(data, tuple) else net(data)

    result, errors = run(inputs), []
    for element in (moves.draw(rng) for _ in range(draws)):
        sides = run(moves(element, inputs)), follows(element, result)
        errors += [(a - b).abs().max() for a, b in zip(*map(tensor_list, sides), strict=True)]
    return torch.stack(errors).max().item()


def assert_made_exact(action, inputs, shapes, outputs=None, allowed=1e-10, **options):
    """Returns the sizes of the batches that one call runs."""
    plain = Arbitrary(*shapes).to(tensor_list(inputs)[0].dtype)
    net = ad.symmetrize(plain, action, outputs=outputs, **options)
    for _ in range(2):  # The first call also tests the module.
        plain.batches.clear()
        first = tensor_list(net(*inputs) if isinstance(inputs, tuple) else net(inputs))[0]
    batches = list(plain.batches)
    assert largest_error(net, action, inputs, outputs) < allowed
    assert largest_error(plain, action, inputs, outputs) > 0.01
    assert (first - first.roll(1, 0)).abs().max() > 1e-3, "it must still tell examples apart"
    return batches
