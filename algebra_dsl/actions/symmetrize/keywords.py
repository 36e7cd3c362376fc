"""Decide which keyword arguments move, which stay put, and which are refused."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Group
from algebra_dsl.actions.movers import Mover, Turns
from algebra_dsl.actions.spaces import OnSpace
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.trees import tensor_list

Keywords = dict[str, Any]


def split_arguments(
    function: Callable[..., Any], parts: list[Any], arguments: tuple[Any, ...], keywords: Keywords
) -> tuple[tuple[Any, ...] | Keywords, Keywords]:
    """What the action moves, and the other keywords. `parts` are the action's keys or places."""
    if not (arguments and keywords):
        return arguments or keywords, {}
    is_packed = len(arguments) == 1 and isinstance(arguments[0], Mapping | tuple | list)
    if len(parts) > len(arguments) and not is_packed:
        names = list(inspect.signature(getattr(function, "forward", function)).parameters)
        given = dict(zip(names, arguments, strict=False)) | keywords
        named = names[: len(parts)] if parts[0] == 0 else parts
        if len(named) == len(parts) and given.keys() >= set(named):
            moved = {name: given.pop(name) for name in named}
            return tuple(moved.values()) if parts[0] == 0 else moved, given
    return arguments, keywords


def require_still(action: Action, moved: Any, keywords: Keywords) -> None:
    """Refuse a keyword that the action leaves out, if it may belong to what the action moves."""
    pieces = [
        (group, mover, tensor)
        for group in action.movers
        for mover, part in action.pieces(group, moved)
        for tensor in tensor_list(part)
    ]
    for name, value in keywords.items():
        if any(_may_move(each, *piece) for each in tensor_list(value) for piece in pieces):
            raise AlgebraError(
                f"the action does not say whether the keyword `{name}` moves with the inputs",
                hint=f'Give each argument its action by name, as in `{{"x": action, "{name}": '
                "action}`, with None for one that stays put.",
            )


def _may_move(keyword: Tensor, group: Group, mover: Mover, moved: Tensor) -> bool:
    lengths = set(keyword.shape[1:]) - {1}
    if group.continuous:
        sizes = [atom.size for atom in mover.space.atoms] if isinstance(mover, OnSpace) else []
        sizes += moved.shape[getattr(mover, "axis", -1) :][:1]
        return keyword.is_floating_point() and not lengths.isdisjoint(sizes)
    if keyword.is_floating_point() or (keyword.ndim == 1 and isinstance(mover, Turns)):
        return not lengths.isdisjoint(moved.shape[1:])
    return keyword.ndim > 0  # A mask, or the lengths or indices of items.
