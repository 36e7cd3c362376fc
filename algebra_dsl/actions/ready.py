"""Ready-made actions on images, sequences, point clouds and sets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.generators import require_axis
from algebra_dsl.actions.groups import Lie, PresentedGroup, ShiftGroup, Shuffles
from algebra_dsl.actions.movers import Permutes, Rolls, Together, Translations, Turns
from algebra_dsl.actions.spaces import OnSpace, space_action
from algebra_dsl.errors import AlgebraError, require_count
from algebra_dsl.representations.spaces.reading import named_spaces, read_space
from algebra_dsl.syntax import parse_theory


def turns(
    *,
    flips: bool = False,
    axes: Sequence[int] = (-2, -1),
    channels: str | None = None,
    channel_axis: int | None = None,
) -> Action:
    """Quarter turns of images: `Cyclic(4)`, or with their flips `Dihedral(4)`.

    Args:
        flips: whether mirror images count too.
        axes: those of the rows and of the columns.
        channels: the space of one pixel's channels, such as `"8*regular"`, if they move too.
        channel_axis: by default 1, or the last axis if the `axes` are (1, 2) or (-3, -2).

    The turn is anticlockwise as an image is shown, and the flip `f` is upside down. That is
    what the space `vector` does to (x, y), with x to the right and y up.

    >>> square = turns(flips=True)
    >>> square(square.element("r"), torch.tensor([[[1, 2], [3, 4]]])).tolist()
    [[[2, 4], [1, 3]]]
    """
    if not isinstance(axes, Sequence) or len(axes) != 2:
        raise AlgebraError(f"`axes` are those of the rows and of the columns, not {axes!r}")
    axes = _read_axes(axes)
    theory = parse_theory("Dihedral(4)" if flips else "Cyclic(4)")
    pixels = Turns(axes, axes[:1]) if flips else Turns(axes)
    if channels is None:
        return Action({PresentedGroup(theory): pixels})
    if channel_axis is None:
        channel_axis = -1 if sorted(axes) in ([1, 2], [-3, -2]) else 1
    names, (*_, axis) = named_spaces(theory), _read_axes([*axes, channel_axis])
    on_channels = OnSpace(names, read_space(channels, names), axis, 0.0)
    return Action({PresentedGroup(theory): Together(pixels, on_channels)})


def flips(*axes: int) -> Action:
    """The reversal of each of `axes`, by default the last. For one axis it is `Cyclic(2)`.

    >>> mirror = flips()
    >>> mirror(mirror.draw(), torch.tensor([[1, 2, 3]]))
    tensor([[3, 2, 1]])
    """
    each = [[axis] for axis in _read_axes(axes or (-1,))]
    factors = ", ".join(["Cyclic(2)"] * len(each))
    theory = parse_theory(f"product({factors})" if len(each) > 1 else factors)
    return Action({PresentedGroup(theory): Turns(*each)})


def shifts(*axes: int, stride: int = 1) -> Action:
    """Cyclic shifts along each of `axes`, by default the last: `FreeAbelian(len(axes))`.

    Args:
        stride: the places that one step shifts. A network that halves its resolution takes
            `shifts(-2, -1, stride=2)` to `shifts(-2, -1)`.

    >>> along = shifts()
    >>> along(along.element("x1"), torch.tensor([[1, 2, 3]]))
    tensor([[3, 1, 2]])
    """
    found = _read_axes(axes or (-1,))
    group = ShiftGroup(parse_theory(f"FreeAbelian({len(found)})"))
    return Action({group: Rolls(found, require_count("stride", stride, 1))}, "shifts")


def permutations(*axes: int) -> Action:
    """Every permutation of the items along an axis, however many there are.

    Args:
        axes: by default 1, the axis after the batch. Several axes get the same permutation, as
            the rows and columns of an adjacency matrix do. With axis 0, the input is one set.

    >>> shuffle = permutations(1)
    >>> shuffle(shuffle.draw(), torch.randn(2, 1024, 3)).shape
    torch.Size([2, 1024, 3])
    """
    return Action({Shuffles(): Permutes(_read_axes(axes or (1,), may_be_first=True))})


def rotations(dimension: int = 3, *, reflections: bool = False) -> Action:
    """Rotations about the origin, `SO(dimension)`, or with `reflections`, `O(dimension)`.

    They act on the last axis, as `ad.action("SO(3)", "vector")` does.

    >>> turn = rotations(3)
    >>> turn(turn.draw(), torch.tensor([[3.0, 4.0, 0.0]])).norm().round()
    tensor(5.)
    """
    size = require_count("dimension", dimension, 2)
    names = named_spaces(f"O({size})" if reflections else f"SO({size})")
    return space_action(names, read_space("vector", names))


def translations(dimension: int = 3) -> Action:
    """Translations, `T(dimension)`, of points whose coordinates are on the last axis.

    >>> slide = translations(2)
    >>> slide(slide.draw(), torch.tensor([[[0.0, 0.0], [3.0, 4.0]]])).diff(dim=1).round()
    tensor([[[3., 4.]]])
    """
    size = require_count("dimension", dimension, 1)
    return Action({Lie(parse_theory(f"T({size})"), size, 0): Translations(size)})


def rigid_motions(dimension: int = 3, *, reflections: bool = False) -> Action:
    """`rotations(dimension, reflections=reflections) * translations(dimension)`, for points.

    Forces and velocities only turn, so their action is `rotations` alone. A tensor's is any
    other action of `SO(dimension)` or `O(dimension)`.

    >>> rigid_motions(3)
    <Action of SO(3) x T(3)>
    """
    return rotations(dimension, reflections=reflections) * translations(dimension)


def _read_axes(axes: Sequence[Any], may_be_first: bool = False) -> list[int]:
    if len(axes) == 1 and isinstance(axes[0], tuple | list):
        axes = axes[0]
    return [
        0 if may_be_first and type(axis) is int and not axis else require_axis(axis)
        for axis in axes
    ]
