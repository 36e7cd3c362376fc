"""`convolution(...)`: Lie convolutions over the group of a Lie algebra's matrices."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from algebra_dsl.actions.claim import Equivariance
from algebra_dsl.actions.groups import LONGEST_SHIFT
from algebra_dsl.actions.lifted import lift_action
from algebra_dsl.actions.ready import shifts
from algebra_dsl.algebras.arguments import Arguments
from algebra_dsl.algebras.base import Algebra
from algebra_dsl.algebras.groups.lie import LieMatrices
from algebra_dsl.algebras.registry import Context
from algebra_dsl.algebras.signatures import parameters_of
from algebra_dsl.errors import AlgebraError, pointing_at
from algebra_dsl.kernels.dispatch import is_eager
from algebra_dsl.laws.interpretation import Latents, Property, Verdict
from algebra_dsl.limits import limit_weights
from algebra_dsl.nn.lie.lifts import LIFTS, FrameLift, Lift
from algebra_dsl.nn.lie.points import LiePointConv
from algebra_dsl.nn.lie.sequences import MOST_DEFAULT_BASIS, LieSequenceConv
from algebra_dsl.representations.natural import natural_matrices
from algebra_dsl.theory import Law
from algebra_dsl.theory.laws import EXACT_RESIDUAL
from algebra_dsl.theory.models import Call
from algebra_dsl.theory.terms import Coefficient

_MOST_NEIGHBOURS = 1024
_MOST_SAMPLES = 32
_MOST_LAYERS = 256
_DRAWS = 32
_SAMPLED_TOLERANCE = 1e-5
_LEARNED_TOLERANCE = 0.05
_RELATIVE = "the kernel sees only log(v^-1 u)"


class Convolution(Algebra[Tensor]):
    """Layers with SiLU, and a skip connection where the width stays, then a pool.

    A prepared input is `[batch, rows, width + 1]`. A row holds a point's coordinates, if it has
    any, then its features, then 1, or 0 where it pads. Terms and laws are those of `base`.
    """

    def __init__(
        self, base: LieMatrices, layers: Sequence[nn.Module], width: int, out: int, pool: str
    ) -> None:
        super().__init__(base.theory)
        self.base, self.layers = base, nn.ModuleList(layers)
        self.width, self.feature_size, self.pool = width, out, pool

    @abstractmethod
    def _convolve(self, rows: Tensor, present: Tensor) -> Tensor:
        """The last layer's features for each row."""

    def operate(self, operation: str, *arguments: Tensor) -> Tensor:
        return self.base.operate(operation, *arguments)

    def generator(self, index: int) -> Tensor:
        return self.base.generator(index)

    def combine(self, summands: Sequence[tuple[Coefficient, Tensor]]) -> Tensor:
        return self.base.combine(summands)

    def element(self, value: Any) -> Tensor:
        return self.base.element(value)

    def sample(
        self, sort: str, extents: tuple[int, ...], count: int, rng: torch.Generator | None
    ) -> Tensor:
        return self.base.sample(sort, extents, count, rng)

    def verdict(self, law: Law) -> Verdict:
        return self.base.verdict(law)

    def penalty(self, weights: Mapping[str, float], latents: Latents | None = None) -> Tensor:
        return self.base.penalty(weights, latents)

    def describe(self) -> dict[str, Any]:
        return self.base.describe() | {"row width": self.width, "pool": self.pool}

    def prepare(self, inputs: Any) -> Tensor:
        """From one array, or from a list of arrays `[rows, width]` of different lengths."""
        if isinstance(inputs, list | tuple) and inputs:
            examples = [self._flagged(self.floats(each)[None])[0] for each in inputs]
            return pad_sequence(examples, batch_first=True)
        return self._flagged(self.floats(inputs))

    def represent(self, prepared: Tensor) -> Tensor:
        """The features of every row, `[batch, rows, channels]`; zero where it pads."""
        present = prepared[..., -1:] > 0
        return self._convolve(torch.where(present, prepared, 0), present[..., 0]) * present

    def embed(self, prepared: Tensor) -> Tensor:
        features, present = self.represent(prepared), prepared[..., -1:]
        if self.pool == "max":
            return features.masked_fill(present == 0, -1).amax(dim=1)  # SiLU stays above -1.
        total = features.sum(dim=1)
        return total if self.pool == "sum" else total / present.sum(dim=1).clamp(min=1)

    def _flagged(self, rows: Tensor) -> Tensor:
        if rows.ndim == 3 and rows.shape[-1] == self.width:
            return functional.pad(rows, (0, 1), value=1)
        flags = rows[..., -1] if rows.ndim == 3 and rows.shape[-1] == self.width + 1 else None
        if flags is None or (is_eager(flags) and (flags * (1 - flags)).any()):
            raise AlgebraError(
                f"inputs are [batch, rows, {self.width}], not {list(rows.shape)}",
                hint=f"{self._layout()}\nOne more column, of 1 and 0, may mark the real rows.",
            )
        return rows

    def _layout(self) -> str:
        return "A row is the `features` of one token."

    def _random_rows(self, count: int, length: int, rng: torch.Generator) -> Tensor:
        return self.prepare(torch.randn(count, length, self.width, generator=rng, device="cpu"))


class SequenceConvolution(Convolution):
    def _convolve(self, rows: Tensor, present: Tensor) -> Tensor:
        features = rows[..., :-1]
        for layer in self.layers:
            features = _activate(layer(features, present), features)
        return features

    def properties(self) -> tuple[Property, ...]:
        verdict = Verdict(True, f"to shifts along the sequence: {_RELATIVE}")
        return (Property("equivariance", verdict, self._under_shifts),)

    def _under_shifts(self, rng: torch.Generator) -> Equivariance:
        """Only padding is shifted round the end."""
        rows = functional.pad(self._random_rows(4, 24, rng), (0, 0, 0, LONGEST_SHIFT))
        return Equivariance(self.represent, shifts(1), rows, shifts(1))


class PointConvolution(Convolution):
    mirrored = False
    """Whether features are averaged with the mirror image's, so that reflections keep them."""

    @property
    def first(self) -> LiePointConv:
        return self.layers[0]  # type: ignore[return-value]

    def _convolve(self, rows: Tensor, present: Tensor) -> Tensor:
        if not self.mirrored:
            return self._layers(rows, present)
        both = torch.cat([rows, torch.cat([-rows[..., :1], rows[..., 1:]], -1)])
        return self._layers(both, present.repeat(2, 1)).unflatten(0, (2, -1)).mean(0)

    def _layers(self, rows: Tensor, present: Tensor) -> Tensor:
        lift = self.first.lift
        # The closing 1 serves as a feature, so that points without any have one.
        points, features = rows[..., : lift.dimension], rows[..., lift.dimension :]
        neighbourhoods = self.first.neighbourhoods(points, present)
        features = features.repeat_interleave(lift.samples, dim=1)
        for layer in self.layers:
            features = _activate(layer(neighbourhoods, features), features)
        return features.unflatten(1, (rows.shape[1], lift.samples)).mean(dim=2)

    def properties(self) -> tuple[Property, ...]:
        lift, tolerance = self.first.lift, None
        if not lift.group.fixed:
            verdict = Verdict(
                None, "it holds only as well as the learned matrices keep the brackets"
            )
            tolerance = _LEARNED_TOLERANCE
        elif lift.is_random:
            verdict = Verdict(
                None, f"to {lift.description}, only on average: the lifts are sampled"
            )
            tolerance = _SAMPLED_TOLERANCE
        else:
            verdict = Verdict(True, f"to {lift.description}: {_RELATIVE}")
        if self.mirrored:
            verdict = replace(verdict, reason=f"{verdict.reason}; and to reflections, by averaging")
        elif self.theory.discrete_count:
            verdict = Verdict(None, f"not to the discrete generators, but {verdict.reason}")
        return (Property("equivariance", verdict, self._under_motions, tolerance),)

    def _layout(self) -> str:
        lift = self.first.lift
        return f"A row is a point's {lift.dimension} coordinates, then its `features`. {lift.hint}"

    def _under_motions(self, rng: torch.Generator) -> Equivariance:
        """On the features of each point, as a pool would average errors away."""
        lift = self.first.lift
        count, size = 1 if lift.is_random else 4, min(self.first.neighbours, 64) + 8
        rest = self._random_rows(count, size, rng)[..., lift.dimension :]
        mirrors = _reflections(self.base, lift) if self.mirrored else ()
        return Equivariance(
            lambda points, others: self.represent(torch.cat([points, others], dim=-1)),
            (lift_action(lift, self.theory, discrete=mirrors), None),
            (self.floats(lift.random_clouds(count, size, rng)), rest),
            draws=_DRAWS if lift.is_random else 1,
        )


def _reflections(base: LieMatrices, lift: Lift) -> Sequence[np.ndarray]:
    """The discrete generators, if they extend the rotations of points to all isometries."""
    natural = natural_matrices(base.theory) if base.theory.discrete_count else None
    group = base.group
    if natural is None or not (isinstance(lift, FrameLift) and group.action.rotates):
        return ()
    if not np.array_equal(natural.flows, group.generators.numpy()):
        return ()
    standard, size = group.to_standard(torch.from_numpy(natural.elements)).numpy(), lift.dimension
    linear, last_rows = standard[:, :size, :size], np.eye(group.size)[size:]
    are_isometries = (
        np.allclose(linear @ linear.mT, np.eye(size), 0, EXACT_RESIDUAL)
        and np.allclose(standard[:, size:], last_rows, 0, EXACT_RESIDUAL)
        and (group.action.translates or group.size == size)
    )
    return list(natural.elements) if are_isometries and (np.linalg.det(linear) < 0).any() else ()


def _activate(outputs: Tensor, inputs: Tensor) -> Tensor:
    return functional.silu(outputs + inputs if outputs.shape == inputs.shape else outputs)


def build(call: Call, context: Context) -> Convolution:
    arguments = Arguments(call, *parameters_of(call, context.theory))
    base = _read_base(arguments, context)
    channels = arguments.integers("channels", (32, 32))
    if not 1 <= len(channels) <= _MOST_LAYERS:
        message = f"`channels` lists the widths of 1 to {_MOST_LAYERS} layers"
        raise AlgebraError(message, arguments.span("channels"), "Write `channels=[32, 32]`.")
    build_layers = _build_for_sequences if "window" in arguments else _build_for_points
    return build_layers(arguments, base, channels)


def _read_base(arguments: Arguments, context: Context) -> LieMatrices:
    hint = "Write `convolution(representation(), channels=[32, 32])` in a model of a `lie` block."
    if context.theory.kind != "lie":
        message = f"a convolution needs a Lie algebra, and {context.theory.name} is not one"
        raise AlgebraError(message, arguments.call.span, hint)
    base = context.algebra(arguments.expression("base")) if "base" in arguments else None
    if not isinstance(base, LieMatrices):
        message = "a convolution wraps `representation(...)` or `matrices(...)`"
        raise AlgebraError(message, arguments.span("base"), hint)
    return base


def _build_for_sequences(
    arguments: Arguments, base: LieMatrices, channels: tuple[int, ...]
) -> Convolution:
    for name in ("neighbours", "samples"):
        if name in arguments:
            message = f"`window` is for sequences, and `{name}` for point clouds"
            raise AlgebraError(message, arguments.span(name), "Keep one.")
    window = arguments.integer("window", most=_MOST_NEIGHBOURS)
    widths = (arguments.integer("features"), *channels)
    layer = partial(
        LieSequenceConv,
        base.group,
        window=window,
        learn_lift=arguments.choice("lift", ("position", "learned"), "position") == "learned",
        **_kernel_sizes(arguments, widths, window),
    )
    layers = [layer(in_channels=left, out_channels=right) for left, right in pairwise(widths)]
    return SequenceConvolution(base, layers, widths[0], widths[-1], _read_pool(arguments, "max"))


def _build_for_points(
    arguments: Arguments, base: LieMatrices, channels: tuple[int, ...]
) -> Convolution:
    features = arguments.integer("features", 0, least=0)
    widths = (features + 1, *channels)
    lift = arguments.choice("lift", LIFTS, None) or ("sampled" if "samples" in arguments else None)
    if lift != "sampled" and "samples" in arguments:
        raise AlgebraError(
            "`samples` is for `lift=sampled`", arguments.span("samples"), "Keep one."
        )
    layer = partial(
        LiePointConv,
        base.group,
        neighbours=arguments.integer("neighbours", 16, most=_MOST_NEIGHBOURS),
        lift=lift,
        samples=arguments.integer("samples", 4, most=_MOST_SAMPLES),
        **_kernel_sizes(arguments, widths),
    )
    with pointing_at(arguments.span("lift")):
        layers = [layer(in_channels=left, out_channels=right) for left, right in pairwise(widths)]
    width = layers[0].lift.dimension + features
    convolution = PointConvolution(base, layers, width, widths[-1], _read_pool(arguments, "mean"))
    if _reflections(base, layers[0].lift):
        convolution.mirrored = arguments.default("mirrored", True)
    return convolution


def _kernel_sizes(
    arguments: Arguments, widths: Sequence[int], taps: int | None = None
) -> dict[str, Any]:
    largest = arguments.default("largest_basis", MOST_DEFAULT_BASIS)
    basis = arguments.integer("basis", None) or min(taps or largest, largest)
    hidden = arguments.integer("hidden", 32)
    weights = sum(
        basis * left * right + hidden * (hidden + basis) for left, right in pairwise(widths)
    )
    limit_weights(weights, arguments.call.span)
    return {"basis": basis, "hidden": hidden}


def _read_pool(arguments: Arguments, default: str) -> str:
    return arguments.choice("pool", ("mean", "sum", "max"), default)
