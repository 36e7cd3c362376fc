"""Invertible maps of vectors `[..., dim]`. Each starts at the identity.

Every gain is bounded, because a round trip loses as many digits as the condition number has.
Nothing depends on the batch or on train mode, which would make the map differ between calls.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from algebra_dsl.kernels.dispatch import is_eager
from algebra_dsl.kernels.exportable import inverse
from algebra_dsl.nn.perceptrons import ACTIVATIONS
from algebra_dsl.nn.reflections import reflections_of_triangles

COUPLING_STRETCH = 2.0
LINEAR_STRETCH = 4.0
DIAGONAL_STRETCH = 8.0
NETWORK_GAIN = 1.25
"""The most by which a layer of a coupling's network may amplify noise, as a root mean square."""
LARGEST_CAYLEY = 256
_TURNS = ("angles", "mirrors")


class Maps(NamedTuple):
    """Both directions at the present weights."""

    forward: Callable[[Tensor], Tensor]
    inverse: Callable[[Tensor], Tensor]


class Flow(nn.Module, ABC):
    """An invertible map of vectors `[..., dim]`: call it, and undo that with `inverse`.

    A subclass defines `maps`, which returns the two directions as functions.

    >>> flow, x = Coupling(4, hidden=[8]), torch.randn(5, 4)
    >>> isinstance(flow, Flow), torch.allclose(flow.inverse(flow(x)), x)
    (True, True)
    """

    @abstractmethod
    def maps(self) -> Maps:
        """Does once the work that the two directions share."""

    def forward(self, vectors: Tensor, undo: bool = False) -> Tensor:
        maps = self.maps()
        return maps.inverse(vectors) if undo else maps.forward(vectors)

    def inverse(self, images: Tensor) -> Tensor:
        return maps_of(self).inverse(images)


def maps_of(flow: Flow) -> Maps:
    """`flow.maps()`, unless a hook must run before each call, as FSDP's gathers the weights."""
    return Maps(flow, partial(flow, undo=True)) if flow._forward_pre_hooks else flow.maps()


class DiagonalScale(Flow):
    """Multiplies each coordinate by its own learned number, between 1/8 and 8.

    Args:
        dim: the size of the vectors `[..., dim]`.

    >>> DiagonalScale(2)(torch.tensor([[3.0, 4.0]])).tolist()  # It starts at the identity.
    [[3.0, 4.0]]
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(dim))

    def maps(self) -> Maps:
        scale = _bounded_scale(self.log_scale, DIAGONAL_STRETCH)
        return Maps(lambda vectors: vectors * scale, lambda images: images / scale)


class InvertibleLinear(Flow):
    """A learned linear map that can never become singular.

    It is x -> x U S V, where U and V are rotations and S is diagonal, between 1/4 and 4. Up to
    size 256 the rotations are Cayley transforms of the two triangles of `angles`, taken in float64.
    Those cost `dim^3`, so larger ones are products of reflections, whose weights are `mirrors`.

    Args:
        dim: the size of the vectors `[..., dim]`. There are `dim * (dim + 1)` weights.

    >>> flow, x = InvertibleLinear(3), torch.randn(5, 3)
    >>> _ = torch.nn.init.normal_(flow.angles)
    >>> torch.allclose(flow.inverse(flow(x)), x, atol=1e-5)
    True
    """

    angles: nn.Parameter
    mirrors: nn.Parameter

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.reflects = dim > LARGEST_CAYLEY
        self.register_parameter(_TURNS[self.reflects], nn.Parameter(torch.zeros(dim, dim)))
        self.log_scale = nn.Parameter(torch.zeros(dim))
        self._last: tuple[Tensor, Tensor] | None = None

    def maps(self) -> Maps:
        scale = _bounded_scale(self.log_scale, LINEAR_STRETCH)
        if self.reflects:
            # At zero each is the product of the reflections in all axes, and the two signs cancel.
            first, second = reflections_of_triangles(self.mirrors)
            return Maps(
                lambda vectors: second.forward(first.forward(vectors) * scale),
                lambda images: first.inverse(second.inverse(images) / scale),
            )
        left, right = self._rotations()
        return Maps(
            lambda vectors: (vectors @ left * scale) @ right,
            lambda images: (images @ right.mT / scale) @ left.mT,
        )

    def _rotations(self) -> Tensor:
        """Without gradients, the cubic cost is paid only when the angles have changed."""
        angles = self.angles
        if torch.is_grad_enabled() or not is_eager(angles):
            return _cayley(angles)
        last = self._last
        placed_alike = last and (last[0].dtype, last[0].device) == (angles.dtype, angles.device)
        if not (last and placed_alike and torch.equal(last[0], angles)):
            last = self._last = (angles.clone(), _cayley(angles))
        return last[1]

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """It takes whichever form the weights were saved from."""
        ours, other = _TURNS[self.reflects], _TURNS[not self.reflects]
        if prefix + other in state_dict:
            self._parameters = {other if x == ours else x: y for x, y in self._parameters.items()}
            self.reflects = not self.reflects
        super()._load_from_state_dict(state_dict, prefix, *rest)


class Coupling(Flow):
    """Shifts one half of the coordinates by a network of the other (Dinh et al., NICE).

    Args:
        dim: the size of the vectors `[..., dim]`, at least 2.
        hidden: the widths of the network's hidden layers.
        activation: the name of its activation, `"silu"` by default.
        affine: whether it also scales that half, by 1/2 to 2, as in Real NVP. Off by default.
        moves_first: whether the first half moves. By default the second does.
        first: how many coordinates the first half has, `dim // 2` by default.

    >>> flow, x = Coupling(4, hidden=[8]), torch.zeros(1, 4)
    >>> _ = torch.nn.init.ones_(flow.layers[-1].bias)
    >>> flow(x).tolist(), flow.inverse(flow(x)).tolist()
    ([[0.0, 0.0, 1.0, 1.0]], [[0.0, 0.0, 0.0, 0.0]])
    """

    def __init__(
        self,
        dim: int,
        hidden: Sequence[int],
        activation: str = "silu",
        affine: bool = False,
        moves_first: bool = False,
        first: int | None = None,
    ) -> None:
        super().__init__()
        self.affine, self.moves_first = affine, moves_first
        first = dim // 2 if first is None else first
        self.halves = [first, dim - first]
        kept, moved = reversed(self.halves) if moves_first else self.halves
        sizes = pairwise([kept, *hidden, moved * (1 + affine)])
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in sizes)
        self.activation = ACTIVATIONS[activation]()
        for weights in self.layers[-1].parameters():
            nn.init.zeros_(weights)

    def maps(self) -> Maps:
        linear = cast(Iterable[nn.Linear], self.layers)
        layers = [(_bounded_gain(layer.weight), layer.bias) for layer in linear]
        return Maps(partial(self._move, layers, False), partial(self._move, layers, True))

    def _move(self, layers: Sequence[tuple[Tensor, Tensor]], undo: bool, vectors: Tensor) -> Tensor:
        order = -1 if self.moves_first else 1
        kept, moved = vectors.split(self.halves, -1)[::order]
        shift = nn.functional.linear(kept, *layers[0])
        for layer in layers[1:]:
            shift = nn.functional.linear(self.activation(shift), *layer)
        if self.affine:
            shift, log_scale = shift.chunk(2, -1)
            # On large inputs an undamped scale would swing with their rounding errors.
            damping = (1 + kept.square().mean(-1, keepdim=True)).rsqrt()
            scale = _bounded_scale(log_scale * damping, COUPLING_STRETCH)
            moved = (moved - shift) / scale if undo else moved * scale + shift
        else:
            moved = moved - shift if undo else moved + shift
        return torch.cat((kept, moved)[::order], -1)


class Chain(Flow):
    """Flows one after another. Empty, it is the identity.

    Args:
        flows: maps of vectors of one size, in the order in which they apply.

    >>> flow = Chain([InvertibleLinear(4), Coupling(4, hidden=[8]), DiagonalScale(4)])
    >>> flow.inverse(flow(torch.randn(5, 4))).shape
    torch.Size([5, 4])
    """

    def __init__(self, flows: Iterable[Flow]) -> None:
        super().__init__()
        self.flows = nn.ModuleList(flows)

    def maps(self) -> Maps:
        steps = [maps_of(cast(Flow, flow)) for flow in self.flows]
        return Maps(
            lambda vectors: reduce(lambda x, step: step.forward(x), steps, vectors),
            lambda images: reduce(lambda y, step: step.inverse(y), steps[::-1], images),
        )


class ForeignFlow(Flow):
    """A user's module with `forward` and `inverse`. Either may also return a log-determinant."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def maps(self) -> Maps:
        module: Any = self.module
        return Maps(lambda x: _first(module(x)), lambda y: _first(module.inverse(y)))


def is_foreign(flow: nn.Module) -> bool:
    """Whether any part of `flow` is a user's, and so is invertible only as far as was tested."""
    return any(isinstance(part, ForeignFlow) for part in flow.modules())


def _first(result: Any) -> Tensor:
    return result[0] if isinstance(result, tuple | list) else result


def _bounded_scale(raw: Tensor, stretch: float) -> Tensor:
    """Like exp(raw) near 0, but between 1 / stretch and stretch."""
    bound = math.log(stretch)
    return torch.exp(bound * torch.tanh(raw / bound))


def _bounded_gain(weight: Tensor) -> Tensor:
    """Undoing a coupling passes the rounding errors of the next one through its network."""
    if weight.is_cpu and is_eager(weight):
        # Well within the bound, a pass over the weights spares several copies of them.
        squares = torch.linalg.vector_norm(weight.detach(), dim=1).square()
        if squares.mean() < 0.95 * NETWORK_GAIN**2:
            return weight
    squared_gain = weight.square().sum(1).mean()
    return weight * (squared_gain / NETWORK_GAIN**2).clamp(min=1).rsqrt()


def _cayley(angles: Tensor) -> Tensor:
    wide = torch.float32 if angles.is_mps else torch.float64
    triangles = torch.stack([angles.triu(1), angles.tril(-1)]).to(wide)
    identity = torch.eye(len(angles), dtype=wide, device=angles.device)
    # I - A is never singular for a skew A, so the check that would stall a device is left out.
    inverses = inverse(identity - (triangles - triangles.mT) / 2, check=False)
    return (2 * inverses - identity).to(angles.dtype)
