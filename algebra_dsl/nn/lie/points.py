"""Lie convolution over the nearest neighbours in a point cloud (Finzi et al., LieConv)."""

from __future__ import annotations

from torch import Tensor, nn

from algebra_dsl.nn.lie.groups import LieGroup, as_group, in_full_precision
from algebra_dsl.nn.lie.inputs import read_mask, require_shape, require_sizes
from algebra_dsl.nn.lie.lifts import choose_lift
from algebra_dsl.nn.lie.neighbours import Neighbourhoods, find_neighbourhoods, pick
from algebra_dsl.nn.perceptrons import perceptron
from algebra_dsl.theory import Theory


class LiePointConv(nn.Module):
    """out_u = bias + a weighted sum, over the neighbours v of u, of k(log(v^-1 u)) x_v.

    Moving the cloud by an element of the group leaves every point's output unchanged. The kernel
    k is never formed: the features are summed against the `basis` outputs of an MLP, and one
    linear map follows. `lift` is "frames", "sampled" (`samples` to a point) or "exp".

    >>> import torch
    >>> layer = LiePointConv(LieGroup([[[0, -1], [1, 0]]]), 1, 8, neighbours=4)
    >>> layer(torch.randn(2, 10, 2), torch.ones(2, 10, 1)).shape
    torch.Size([2, 10, 8])
    """

    def __init__(
        self,
        group: LieGroup | Theory,
        in_channels: int,
        out_channels: int,
        neighbours: int = 16,
        *,
        lift: str | None = None,
        samples: int = 4,
        basis: int = 16,
        hidden: int = 32,
    ) -> None:
        super().__init__()
        require_sizes(in_channels=in_channels, out_channels=out_channels, neighbours=neighbours)
        require_sizes(basis=basis, hidden=hidden)
        self.group, self.neighbours, self.in_channels = as_group(group), neighbours, in_channels
        self.lift = choose_lift(self.group, lift, samples)
        seen = self.group.count + 2 * self.lift.orbit_size
        self.kernel = perceptron([seen, hidden, hidden, basis], "silu")
        self.mix = nn.Linear(basis * in_channels, out_channels)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                # With the default scale, the kernel would hardly vary over a neighbourhood.
                nn.init.kaiming_uniform_(layer.weight)

    def forward(
        self, points: Tensor | Neighbourhoods, features: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """`[batch, points, dimension]` and `[batch, points, in_channels]` to `[..., out_channels]`.

        `mask` is False at padding, where the output is zero. Sampled lifts are averaged.
        Given `neighbourhoods` in place of the points, this is `convolve`.
        """
        if isinstance(points, Neighbourhoods):
            return self.convolve(features, points)
        neighbourhoods = self.neighbourhoods(points, mask)
        require_shape("features", features, *points.shape[:2], self.in_channels)
        absent = ~read_mask(mask, points)[..., None]
        lifted = features.masked_fill(absent, 0).repeat_interleave(self.lift.samples, dim=1)
        outputs = self.convolve(lifted, neighbourhoods).unflatten(1, (points.shape[1], -1))
        return outputs.mean(dim=2).masked_fill(absent, 0)

    def neighbourhoods(self, points: Tensor, mask: Tensor | None = None) -> Neighbourhoods:
        """The geometry of a cloud, which layers of the same group and settings can share."""
        self.lift.require_points(points)
        present = read_mask(mask, points)
        return in_full_precision(
            lambda precise: find_neighbourhoods(self.lift, self.neighbours, precise, present),
            points,
        )

    def convolve(self, features: Tensor, neighbourhoods: Neighbourhoods) -> Tensor:
        """The layer on the features of the lifts, `[batch, points * samples, in_channels]`."""
        require_shape("features", features, *neighbourhoods.sources.shape[:2], self.in_channels)
        coefficients = self.kernel(neighbourhoods.inputs.to(self.mix.weight))
        coefficients = coefficients * neighbourhoods.weights[..., None].to(coefficients)
        summed = coefficients.mT @ pick(features, neighbourhoods.sources).to(coefficients)
        return self.mix(summed.flatten(2))

    def extra_repr(self) -> str:
        return f"{self.lift.description}, neighbours={self.neighbours}"
