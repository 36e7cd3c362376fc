"""Lie convolution over windows of a sequence."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.lie.groups import LieGroup, as_group, in_full_precision
from algebra_dsl.nn.lie.inputs import read_mask, require_shape, require_sizes
from algebra_dsl.nn.lie.row_sums import sum_rows
from algebra_dsl.theory import Theory

MOST_DEFAULT_BASIS = 16
_WIDEST_TURN = 2.0
"""Radians from the middle of a window to its end, if the steps turn: short of a half turn."""


class LieSequenceConv(nn.Module):
    """out_i = bias + sum over j in the window of i of k(log(u_j^-1 u_i)) x_j.

    Token i lifts to u_i = s^i, where s is a step along one generator, or with `learn_lift` to
    u_i = s^i exp(A x_i). The kernel k is never formed: an MLP gives its coefficients in `basis`
    filters, and those are applied once per token. A new layer is an ordinary convolution, padded
    as `Conv1d(padding="same")` is, but with the channels last.

    >>> layer = LieSequenceConv(LieGroup([[[0, 1], [0, 0]]]), 8, 4, window=3)
    >>> layer(torch.ones(2, 10, 8)).shape
    torch.Size([2, 10, 4])
    """

    def __init__(
        self,
        group: LieGroup | Theory,
        in_channels: int,
        out_channels: int,
        window: int,
        *,
        learn_lift: bool = False,
        basis: int | None = None,
        hidden: int = 32,
    ) -> None:
        super().__init__()
        require_sizes(in_channels=in_channels, out_channels=out_channels, window=window)
        basis = min(window, MOST_DEFAULT_BASIS) if basis is None else basis
        require_sizes(basis=basis, hidden=hidden)
        self.group, self.window = as_group(group), window
        self._direction, self._stride = _choose_step(self.group, window)
        self.kernel_in = nn.Linear(self.group.count, hidden)
        self.kernel_out = nn.Linear(hidden, basis)
        self.weight = nn.Parameter(torch.empty(basis, out_channels, in_channels))
        self.bias = nn.Parameter(torch.empty(out_channels))
        self.lift = nn.Linear(in_channels, self.group.count, bias=False) if learn_lift else None
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Start with one filter for each tap. A random MLP would blur neighbouring taps."""
        basis, _, in_channels = self.weight.shape
        bound = 1 / math.sqrt(in_channels * self.window)
        self.weight.uniform_(-bound, bound)
        self.kernel_in.weight.uniform_(-math.pi, math.pi)
        self.kernel_in.bias.uniform_(-math.pi, math.pi)
        taps = functional.interpolate(torch.eye(basis)[None], self.window)[0].to(self.bias)
        waves = self._waves(self._steps())
        self.kernel_out.weight.copy_(taps @ torch.linalg.pinv(waves.T, rtol=1e-2))
        self.kernel_out.bias.zero_()
        self.bias.zero_()
        if self.lift is not None:
            self.lift.weight.zero_()

    def forward(
        self, features: Tensor, mask: Tensor | None = None, *, tokens: Tensor | None = None
    ) -> Tensor:
        """`[batch, length, in_channels]` to `[batch, length, out_channels]`.

        `mask` is False at padding, where the output is zero. Given `tokens` `[batch, length]`,
        `features` is the table that they index, and a repeated token is filtered only once.
        """
        in_channels = self.weight.shape[-1]
        if tokens is None:
            hint = "The channels come last; transpose an input laid out for Conv1d."
            require_shape("features", features, "batch", "length", in_channels, hint=hint)
            present = read_mask(mask, features)
            features = features if mask is None else torch.where(present[..., None], features, 0)
            outputs = self._convolve_features(features, present)
        else:
            require_shape("features", features, "vocabulary", in_channels)
            require_shape("tokens", tokens, "batch", "length")
            present = read_mask(mask, tokens)
            used, rows = (tokens * present).unique(return_inverse=True)
            outputs = self._convolve_rows(functional.embedding(used, features), rows, present)
        return outputs if mask is None else outputs * present[..., None]

    def filters(self) -> Tensor:
        """The weight `[out_channels, in_channels, window]` of the `Conv1d` that this layer is."""
        if self.lift is not None:
            raise AlgebraError("with a learned lift, the filters differ from token to token")
        return torch.einsum("tb,boi->oit", self.kernel(self._steps()), self.weight)

    def kernel(self, logs: Tensor) -> Tensor:
        """The coefficients `[..., basis]` of the kernel at the coordinates `[..., generators]`."""
        return self.kernel_out(self._waves(logs))

    def extra_repr(self) -> str:
        _, out_channels, in_channels = self.weight.shape
        return f"{self.group}, {in_channels}, {out_channels}, window={self.window}"

    def _convolve_features(self, features: Tensor, present: Tensor) -> Tensor:
        if self.lift is None:
            outputs = functional.conv1d(
                features.mT, self.filters(), self.bias, padding=self.window // 2
            )
            return outputs.mT[:, -features.shape[1] :]
        rows = torch.arange(present.numel(), device=features.device).view(present.shape)
        return self._convolve_rows(features.flatten(0, 1), rows, present)

    def _convolve_rows(self, table: Tensor, rows: Tensor, present: Tensor) -> Tensor:
        """Each output is a weighted sum of rows of the filtered table, which is one fused call."""
        basis, channels, _ = self.weight.shape
        filtered = functional.linear(table, self.weight.flatten(0, 1)).view(-1, channels)
        logs = self._steps() if self.lift is None else self._relative_logs(self.lift(table), rows)
        coefficients = self.kernel(logs) * self._windows(present)[..., None]
        picks = self._windows(rows)[..., None] * basis + torch.arange(basis, device=rows.device)
        terms = (-1, self.window * basis)
        outputs = sum_rows(filtered, picks.view(terms), coefficients.to(filtered).reshape(terms))
        return outputs.view(*rows.shape, channels) + self.bias

    def _relative_logs(self, lifts: Tensor, rows: Tensor) -> Tensor:
        """log(u_j^-1 u_i) = log(exp(-A x_j) s^(i-j) exp(A x_i)): no absolute position enters."""
        if self.group.is_additive:
            lifted = functional.embedding(rows, lifts)
            return self._steps() + lifted[:, :, None] - self._windows(lifted)

        def relative(lifts: Tensor) -> Tensor:
            steps = self.group.exp(self._steps().to(lifts))
            targets = torch.einsum("tij,rjk->rtik", steps, self.group.exp(lifts))
            return self.group.exp(-lifts)[self._windows(rows)] @ targets[rows]

        return self.group.log(in_full_precision(relative, lifts))

    def _windows(self, values: Tensor) -> Tensor:
        """`[batch, length, ...]` to `[batch, length, window, ...]`, with zeros past the ends."""
        margins = (0, 0) * (values.ndim - 2) + ((self.window - 1) // 2, self.window // 2)
        return functional.pad(values, margins).unfold(1, self.window, 1).movedim(-1, 2).contiguous()

    def _steps(self) -> Tensor:
        """`[window, generators]`: the coordinates of s^(i-j) at each tap."""
        steps = self.bias.new_zeros(self.window, self.group.count)
        offsets = (self.window - 1) // 2 - torch.arange(self.window, device=steps.device)
        steps[:, self._direction] = self._stride * offsets.to(steps)
        return steps

    def _waves(self, logs: Tensor) -> Tensor:
        return self.kernel_in(logs.to(self.bias) / self._stride).sin()


def _choose_step(group: LieGroup, window: int) -> tuple[int, float]:
    """The generator that turns least, so a translation if there is one, and the step's length."""
    if not group.fixed:
        return 0, _WIDEST_TURN / window
    speeds = torch.linalg.eigvals(group.generators).abs().amax(dim=1).round(decimals=2)
    turn = float(speeds.min()) * (window // 2)
    return int(speeds.argmin()), _WIDEST_TURN / max(turn, _WIDEST_TURN)
