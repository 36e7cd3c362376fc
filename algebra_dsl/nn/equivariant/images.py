"""Layers on images `[batch, channels, rows, columns]` whose pixels and channels a group moves."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.limits import require_few_weights
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.equivariant.linear import dense_layer, filled
from algebra_dsl.nn.equivariant.windows import (
    Size,
    Window,
    channel_blocks,
    pixel_moves,
    read_spaces,
)
from algebra_dsl.theory import Theory

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class GroupConv2d(nn.Module):
    """A convolution that commutes with turns or flips of the image, which move its channels too.

    Its weights span all such kernels. Activations such as `ReLU` keep the law on channels that
    are only permuted, as those of `regular` and `scalar` are.

    Args:
        theory: a group that maps the grid of pixels to itself, such as `"Cyclic(4)"`.
        inputs: the space of one pixel's channels, such as `"3*scalar"`.
        outputs: that of the result, such as `"8*regular"`.
        kernel_size, stride, padding, dilation, bias, padding_mode, device, dtype: as for
            `torch.nn.Conv2d`. A stride that would miss the last row or column is refused.
        **spaces: other names, as for `EquivariantLinear`. `grid` says how the group moves (x, y),
            with x to the right and y up. It is `vector` by default.

    >>> conv = GroupConv2d("Dihedral(4)", "scalar", "8*regular", kernel_size=3, padding=1)
    >>> conv(torch.randn(2, 1, 9, 9)).shape
    torch.Size([2, 64, 9, 9])
    """

    def __init__(
        self,
        theory: Theory | str,
        inputs: str,
        outputs: str,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        **spaces: Any,
    ) -> None:
        super().__init__()
        if padding_mode not in _PADDING_MODES:
            hint = suggest(str(padding_mode), _PADDING_MODES)
            raise AlgebraError(f"`padding_mode` cannot be {padding_mode!r}", hint=hint)
        names, (source, target) = read_spaces(theory, spaces, inputs, outputs)
        self.window = Window.read(pixel_moves(names), kernel_size, stride, padding, dilation)
        self.in_channels, self.out_channels = source.size, target.size
        require_few_weights(source.size * target.size * int(np.prod(self.window.size)))
        self.layer = dense_layer(source * self.window.taps(), target, bias)
        self.padding_mode, self._layout = padding_mode, source.text
        self._description = f"{names.theory.name}: {source.text} -> {target.text}, {self.window}"
        self.to(device=device, dtype=dtype)

    @property
    def dimension(self) -> int:
        """The dimension of the equivariant kernels: the number of weights without the bias."""
        return self.layer.dimension

    def forward(self, images: Tensor) -> Tensor:
        _require_channels(images, self.in_channels, self._layout)
        self.window.require_fit(images.shape[-2:])
        _, stride, padding, dilation = self.window.settings
        if self.padding_mode != "zeros":
            margins = (padding[1], padding[1], padding[0], padding[0])
            images, padding = functional.pad(images, margins, self.padding_mode), (0, 0)
        matrix, bias = self.layer(images, dense=True)
        kernel = matrix.reshape(self.out_channels, self.in_channels, *self.window.size)
        return functional.conv2d(images, kernel, bias, stride, padding, dilation)

    def frozen(self) -> nn.Module:
        """The `Conv2d` that computes the same."""
        sizes = (self.in_channels, self.out_channels, *self.window.settings)
        mode: Any = self.padding_mode
        plain = nn.Conv2d(*sizes, padding_mode=mode, device="meta")
        return filled(plain, self.layer)

    def __repr__(self) -> str:
        return f"GroupConv2d({self._description})"


class GroupBatchNorm2d(nn.Module):
    """Batch normalisation with one mean, scale and shift for channels that the group mixes.

    Channels that it does more than permute, as those of a `vector`, are scaled and not shifted.

    Args:
        theory, channels, **spaces: the group and the space of the channels, as for `GroupConv2d`.
        eps, momentum, device, dtype: as for `torch.nn.BatchNorm2d`.

    >>> GroupBatchNorm2d("Cyclic(4)", "2*regular + vector").weight.shape
    torch.Size([3])
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self,
        theory: Theory | str,
        channels: str,
        eps: float = 1e-5,
        momentum: float = 0.1,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        **spaces: Any,
    ) -> None:
        super().__init__()
        names, (space,) = read_spaces(theory, spaces, channels)
        blocks, owners = channel_blocks(names, space), np.empty(space.size, int)
        for number, (atom, places) in enumerate(blocks):
            owners[places] = number
            if not np.allclose(atom.dual().matrices(), atom.matrices(), rtol=0, atol=1e-12):
                message = f"{names.theory.name} changes the lengths of `{space.text}`"
                raise AlgebraError(message, hint="Give its matrices in an orthonormal basis.")
        self.eps, self.momentum, self._layout = eps, momentum, space.text
        self.weight = nn.Parameter(torch.ones(len(blocks)))
        self.bias = nn.Parameter(torch.zeros(len(blocks)))
        self.register_buffer("running_mean", torch.zeros(len(blocks)))
        self.register_buffer("running_var", torch.ones(len(blocks)))
        shifts, sizes = np.array([atom.permuted for atom, _ in blocks]), np.bincount(owners)
        self.owners = ConstantTable(owners, saved=False)
        self.shifts = ConstantTable(shifts.astype(float), saved=False)
        self.shares = ConstantTable(1 / sizes[owners], saved=False)
        self._is_even = shifts.all() and np.array_equal(
            owners, np.arange(len(sizes)).repeat(sizes[0])
        )
        self.to(device=device, dtype=dtype)

    def forward(self, images: Tensor) -> Tensor:
        _require_channels(images, len(self.owners.values), self._layout, ranks=(4,))
        mean, variance = self.running_mean, self.running_var
        if self._is_even:  # Torch's own loop is several times quicker.
            settings: Any = (self.weight, self.bias, self.training, self.momentum, self.eps)
            blocks = images.unflatten(1, (len(mean), -1))
            return functional.batch_norm(blocks, mean, variance, *settings).flatten(1, 2)
        if self.training:
            mean = self._by_block(images) * self.shifts.like(mean)
            variance = self._by_block((images - self._by_channel(mean)).square())
            self.running_mean.lerp_(mean.detach(), self.momentum)
            self.running_var.lerp_(variance.detach(), self.momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        shift = (self.bias - mean * scale) * self.shifts.like(mean)
        return images * self._by_channel(scale) + self._by_channel(shift)

    def frozen(self) -> nn.Module:
        """The `BatchNorm2d` that computes the same in eval mode."""
        like, shifts = self.weight, self.shifts.like(self.weight)
        plain = nn.BatchNorm2d(len(self.owners.values), self.eps).to(like.device, like.dtype)
        for name, values in plain.state_dict().items():
            if values.ndim:
                own = getattr(self, name) * (shifts if name in ("bias", "running_mean") else 1)
                values.copy_(self._by_channel(own).flatten())
        return plain

    def _by_block(self, images: Tensor) -> Tensor:
        zeros = torch.zeros_like(self.running_mean)
        means = images.mean((0, 2, 3)).to(zeros.dtype) * self.shares.like(zeros)
        return zeros.index_add(0, self.owners.like(zeros), means)

    def _by_channel(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.owners.like(values))[:, None, None]

    def __repr__(self) -> str:
        return f"GroupBatchNorm2d({self._layout})"


class GroupPool2d(nn.Module):
    """Pools over windows of pixels, and refuses a size at which that would break the law.

    It takes the largest value if the group only permutes the channels, and else the mean.

    Args:
        theory, channels, **spaces: the group and the space of the channels, as for `GroupConv2d`.
        kernel_size, stride, padding: as for `torch.nn.MaxPool2d`.

    >>> GroupPool2d("Cyclic(4)", "regular", 3, stride=2)(torch.randn(2, 4, 7, 7)).shape
    torch.Size([2, 4, 3, 3])
    """

    def __init__(
        self,
        theory: Theory | str,
        channels: str,
        kernel_size: Size = 2,
        stride: Size | None = None,
        padding: Size = 0,
        **spaces: Any,
    ) -> None:
        super().__init__()
        names, (space,) = read_spaces(theory, spaces, channels)
        stride = kernel_size if stride is None else stride
        self.window = Window.read(pixel_moves(names), kernel_size, stride, padding, 1)
        is_permuted = all(atom.permuted for atom in space.atoms)
        self.pool = (nn.MaxPool2d if is_permuted else nn.AvgPool2d)(*self.window.settings[:3])
        self._channels, self._layout = space.size, space.text

    def forward(self, images: Tensor) -> Tensor:
        _require_channels(images, self._channels, self._layout)
        self.window.require_fit(images.shape[-2:])
        return self.pool(images)

    def frozen(self) -> nn.Module:
        """Torch's own layer."""
        return type(self.pool)(*self.window.settings[:3])


class OrbitPool(nn.Module):
    """The largest of each set of channels that the group permutes, which makes them scalars.

    It takes `[batch, channels, ...]` to `[batch, out_channels, ...]`.

    Args:
        theory, channels, **spaces: the group and the space of the channels, as for `GroupConv2d`.

    >>> OrbitPool("Dihedral(4)", "8*regular + scalar")(torch.randn(2, 65, 5, 5)).shape
    torch.Size([2, 9, 5, 5])
    """

    def __init__(self, theory: Theory | str, channels: str, **spaces: Any) -> None:
        super().__init__()
        names, (space,) = read_spaces(theory, spaces, channels)
        if not all(atom.permuted for atom in space.atoms):
            raise AlgebraError(
                f"{names.theory.name} does more to `{space.text}` than permute it",
                hint="Map it to copies of `regular` first.",
            )
        orbits = [places for _, places in channel_blocks(names, space)]
        self.out_channels = len(orbits)
        self.longest = max(map(len, orbits))
        members = np.concatenate([np.resize(each, self.longest) for each in orbits])
        self.members = ConstantTable(members, saved=False)
        self._channels, self._layout = space.size, space.text

    def forward(self, values: Tensor) -> Tensor:
        if values.shape[1:2] != (self._channels,):
            raise _wrong_channels(values, self._channels, self._layout)
        return _largest(values, self.members.like(values), self.longest)

    def frozen(self) -> nn.Module:
        """Torch has no such layer, but its traced graphs need nothing from this package."""
        holder, graph = nn.Module(), torch.fx.Graph()
        holder.register_buffer("members", self.members.rounded.clone())
        tracer = torch.fx.proxy.GraphAppendingTracer(graph)
        nodes = graph.placeholder("values"), graph.get_attr("members")
        values, members = (torch.fx.Proxy(node, tracer) for node in nodes)
        graph.output(_largest(values, members, self.longest).node)
        return torch.fx.GraphModule(holder, graph, "OrbitPool")


def _largest(values: Any, members: Any, longest: int) -> Any:
    return values.index_select(1, members).unflatten(1, (-1, longest)).amax(2)


def _require_channels(images: Tensor, count: int, layout: str, ranks: Any = (3, 4)) -> None:
    if images.ndim not in ranks or images.shape[-3] != count:
        raise _wrong_channels(images, count, layout)


def _wrong_channels(images: Tensor, count: int, layout: str) -> AlgebraError:
    return AlgebraError(
        f"images are [batch, {count:,}, rows, columns], but the shape is {list(images.shape)}",
        hint=f"The channels are `{layout}`.",
    )
