"""How a group moves the pixels of an image, and the windows that slide over them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from algebra_dsl.errors import AlgebraError, require_count
from algebra_dsl.representations.evaluation import Integers
from algebra_dsl.representations.spaces.named import NamedSpaces
from algebra_dsl.representations.spaces.reading import named_spaces, read_space
from algebra_dsl.representations.spaces.space import Atom, Space, gathered, scalars
from algebra_dsl.theory import Theory

Size = int | Sequence[int]
Pair = tuple[int, int]

_LARGEST_WINDOW = 1_024
_TO_PIXELS = np.array([[0, -1], [1, 0]])
"""From (x, y), with y up, to (row, column)."""


def read_spaces(
    theory: Theory | str, given: Mapping[str, Any], *texts: str
) -> tuple[NamedSpaces, list[Space]]:
    names = named_spaces(theory, given)
    spaces = [read_space(text, names) for text in texts]
    if "grid" in given:
        names.get("grid")
    for name in names.unused:
        raise AlgebraError(f"there is no argument `{name}`, and no space uses that name")
    return names, spaces


def pixel_moves(names: NamedSpaces) -> Integers:
    """`[generators, 2, 2]` on (row, column). In a product, the first factor moves the pixels."""
    space = names.get("grid") or read_space(
        "vector[1]" if names.theory.factors else "vector", names
    )
    if space.size == 2 and not names.continuous:
        matrices = space.matrices(names.count, 0)
        whole = matrices.round().astype(int)
        if np.allclose(matrices, whole, rtol=0, atol=1e-9) and (abs(whole).sum(1) == 1).all():
            return _TO_PIXELS @ whole @ _TO_PIXELS.T
    raise AlgebraError(
        f"{names.theory.name} does not map the grid of pixels to itself",
        hint="Quarter turns and flips do, as in `Cyclic(4)` and `Dihedral(4)`. For another such "
        "action, give `grid=` a matrix on (x, y) for each generator.",
    )


def channel_blocks(names: NamedSpaces, space: Space) -> list[tuple[Atom, Integers]]:
    """The smallest sets of channels that the group keeps among themselves, in order."""
    blocks = []
    for atoms, places in space.terms.items():
        one = gathered([(atoms, np.arange(places.shape[1]))])
        whole = Atom.of("channels", one.matrices(names.count, names.continuous), names.continuous)
        blocks += [(atom, copy[part]) for atom, part in whole.blocks() for copy in places]
    return sorted(blocks, key=lambda block: block[1].min())


@dataclass(frozen=True)
class Window:
    """Each pair is for the rows and for the columns."""

    size: Pair
    stride: Pair
    padding: Pair
    dilation: Pair
    moves: tuple[Any, ...]
    """The matrices of `pixel_moves`, as lists."""

    @staticmethod
    def read(
        moves: Integers, size: Size, stride: Size, padding: Size | str, dilation: Size
    ) -> Window:
        swaps = bool(moves[:, 0, 1].any())
        sizes, strides = _pair("kernel_size", size, swaps), _pair("stride", stride, swaps)
        dilations = _pair("dilation", dilation, swaps)
        if padding == "same":
            reaches = [gap * (length - 1) for gap, length in zip(dilations, sizes, strict=True)]
            if strides != (1, 1) or any(each % 2 for each in reaches):
                message = '`padding="same"` needs a stride of 1, and equal margins on both sides'
                raise AlgebraError(message, hint="Use an odd `kernel_size`.")
            padding = [each // 2 for each in reaches]
        margins = _pair("padding", 0 if padding == "valid" else padding, swaps, least=0)
        return Window(sizes, strides, margins, dilations, tuple(moves.tolist()))

    @property
    def settings(self) -> tuple[Pair, Pair, Pair, Pair]:
        return self.size, self.stride, self.padding, self.dilation

    def taps(self) -> Space:
        """The pixels of one window, row by row."""
        ends = np.array(self.size)[:, None] - 1
        offsets = 2 * np.indices(self.size).reshape(2, -1) - ends
        rows, columns = ((np.reshape(self.moves, (-1, 2, 2)).mT @ offsets + ends) // 2).swapaxes(
            0, 1
        )
        atom, count = Atom("window", rows * self.size[1] + columns), offsets.shape[1]
        return gathered([((atom,), np.arange(count))]) if atom.moved_by.any() else scalars(count)

    def require_fit(self, shape: Sequence[int]) -> None:
        """Where the group reverses an axis, the windows must lie alike from both of its ends."""
        for axis, name in enumerate(("rows", "columns")):
            size, stride, padding, dilation = (each[axis] for each in self.settings)
            if stride == 1 or not self._reverses(axis):
                continue
            if left := (shape[axis] + 2 * padding - dilation * (size - 1) - 1) % stride:
                raise AlgebraError(
                    f"on {shape[axis]} {name}, a window of {size} with a stride of {stride} "
                    f"misses the last {left}, and so breaks the symmetry",
                    hint=f"Use images with {left} fewer, or `kernel_size={size + left}`.",
                )

    def _reverses(self, axis: int) -> bool:
        matrices = np.reshape(self.moves, (-1, 2, 2))
        return bool(((matrices if matrices[:, 0, 1].any() else matrices[:, axis]) < 0).any())

    def __str__(self) -> str:
        return "kernel_size={}, stride={}, padding={}, dilation={}".format(*self.settings)


def _pair(name: str, value: Any, must_agree: bool, least: int = 1) -> Pair:
    both = value if isinstance(value, tuple | list) and len(value) == 2 else (value, value)
    rows, columns = (require_count(name, each, least, _LARGEST_WINDOW) for each in both)
    if must_agree and rows != columns:
        message = f"the group swaps rows and columns, so `{name}` must be the same for both"
        raise AlgebraError(message)
    return rows, columns
