"""`EquivariantLinear`: the linear layer that commutes with a group."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError
from algebra_dsl.limits import require_few_weights
from algebra_dsl.nn.constants import read_integer_tables
from algebra_dsl.nn.equivariant.fields import require_width
from algebra_dsl.nn.equivariant.narrow import WIDEST_NARROW, NarrowLayer
from algebra_dsl.nn.equivariant.orbits import OrbitLayer
from algebra_dsl.nn.equivariant.wide import WideLayer
from algebra_dsl.nn.modes import like as cast_like
from algebra_dsl.representations.spaces.reading import named_spaces, read_space
from algebra_dsl.representations.spaces.space import Space
from algebra_dsl.theory import Theory


class EquivariantLinear(nn.Module):
    """A learned map `[..., in_features]` to `[..., out_features]` that commutes with a group.

    Its weights span all equivariant linear maps, with none to spare. The basis of those maps is
    found once, and is part of the `state_dict`.

    Args:
        theory: a group or Lie algebra, or its text, such as `"Sym(5)"` or `"O(3)"`.
        inputs: the space of the inputs, such as `"5*scalar + 5*vector"`, or e3nn's `Irreps`.
        outputs: the space of the outputs.
        bias: whether to add a learned vector that the group leaves in place. It starts at zero.
        device, dtype: those of the weights, as for `torch.nn.Linear`.
        **spaces: other names for `inputs` and `outputs` to use. Each is a matrix or permutation
            for every generator, a representation, or a space's text. `vector=` replaces `vector`.

    >>> layer = EquivariantLinear("Sym(100)", "vector*vector", "vector*vector")
    >>> layer.dimension, layer(torch.randn(8, 100 * 100)).shape
    (15, torch.Size([8, 10000]))
    """

    def __init__(
        self,
        theory: Theory | str,
        inputs: str,
        outputs: str,
        bias: bool = True,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        **spaces: Any,
    ) -> None:
        super().__init__()
        names = named_spaces(theory, spaces)
        source, target = read_space(inputs, names), read_space(outputs, names)
        for name in names.unused:
            message = f"there is no argument `{name}`, and neither space uses that name"
            raise AlgebraError(message)
        self.in_features, self.out_features, self._layout = source.size, target.size, source.text
        self.layer = _quickest_layer(source, target, bias)
        self._description = f"{names.theory.name}: {source.text} -> {target.text}"
        self.register_load_state_dict_pre_hook(read_integer_tables)
        self.to(device=device, dtype=dtype)

    @property
    def dimension(self) -> int:
        """The dimension of the equivariant maps: the number of weights without the bias."""
        return self.layer.dimension

    def forward(self, inputs: Tensor) -> Tensor:
        require_width(inputs.shape, self.in_features, self._layout)
        if inputs.ndim == 2:
            return self.layer(inputs)
        outputs = self.layer(inputs.reshape(-1, self.in_features))
        return outputs.reshape(*inputs.shape[:-1], self.out_features)

    def frozen(self) -> nn.Module:
        """The `Linear` that computes the same."""
        require_few_weights(self.in_features * self.out_features)
        return filled(nn.Linear(self.in_features, self.out_features, device="meta"), self.layer)

    def __repr__(self) -> str:
        return f"EquivariantLinear({self._description}, dimension={self.dimension})"


def dense_layer(source: Space, target: Space, bias: bool) -> WideLayer | OrbitLayer | NarrowLayer:
    """The one that is quickest to give its whole matrix."""
    permuted = all(atom.permuted for atom in (*source.atoms, *target.atoms))
    return (OrbitLayer if permuted else _quickest_layer)(source, target, bias)


def filled(plain: nn.Linear | nn.Conv2d, layer: nn.Module) -> nn.Module:
    """`plain` with the matrix and the bias of `layer`, which are put together in float64."""
    like = next(layer.parameters(), torch.empty(0))
    wide = torch.empty(0, dtype=torch.float64, device="cpu")
    matrix, bias = deepcopy(layer).cpu().double()(wide, dense=True)
    plain.weight = nn.Parameter(cast_like(matrix.reshape(plain.weight.shape), like).contiguous())
    plain.bias = None if bias is None else nn.Parameter(cast_like(bias, like))
    return plain


def _quickest_layer(
    source: Space, target: Space, bias: bool
) -> WideLayer | OrbitLayer | NarrowLayer:
    if max(source.size, target.size) > WIDEST_NARROW:
        return WideLayer(source, target, bias)
    permuted = all(atom.permuted for atom in (*source.atoms, *target.atoms))
    return (OrbitLayer if permuted else NarrowLayer)(source, target, bias)
