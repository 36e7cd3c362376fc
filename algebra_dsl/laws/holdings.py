"""What a function holds in its closure, globals, defaults and attributes. None of it is changed."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

_MOST_OBJECTS = 5000
_LIBRARIES = ("algebra_dsl", "numpy", "scipy", "torch")


def find_modules(function: Any) -> list[nn.Module]:
    """The outermost ones, such as `net` in `lambda x: net(x).argmax(1)`."""
    found = [each for each in _survey(function, nn.Module)[0] if isinstance(each, nn.Module)]
    inner = {id(part) for each in found for part in each.modules() if part is not each}
    return [each for each in found if id(each) not in inner]


def find_tensors(function: Any) -> list[Tensor]:
    return [each for each in _survey(function, nn.Module)[0] if isinstance(each, Tensor)]


def array_replacer(function: Any) -> Callable[[Callable[[np.ndarray], np.ndarray]], Any]:
    """Makes twins of `function` that hold other NumPy arrays of floats.

    Only what leads to such an array is copied. All else is shared with the original.
    """
    held, owners = _survey(function, ())
    leading = {id(each) for each in held if _is_inexact_array(each)}
    pending = list(leading)
    while pending:
        fresh = owners[pending.pop()] - leading
        leading |= fresh
        pending += fresh

    def twin_of(replace: Callable[[np.ndarray], np.ndarray]) -> Any:
        twins: dict[int, Any] = {}

        def twin(value: Any) -> Any:
            if id(value) in leading and id(value) not in twins:
                twins[id(value)] = value  # A cycle leads back to the original.
                twins[id(value)] = (
                    replace(value)
                    if _is_inexact_array(value)
                    else _rebuilt(value, {key: twin(part) for key, part in _parts(value).items()})
                )
            return twins.get(id(value), value)

        return twin(function)

    return twin_of


def _survey(root: Any, closed: Any) -> tuple[list[Any], dict[int, set[int]]]:
    """All that is held, nearest first, and who holds each. `closed` types are not looked into."""
    held, owners, queue = {id(root): root}, defaultdict(set), deque([root])
    while queue and len(held) < _MOST_OBJECTS:
        owner = queue.popleft()
        for value in () if isinstance(owner, closed) else _parts(owner).values():
            if not isinstance(value, int | float | str | None):
                owners[id(value)].add(id(owner))
                if id(value) not in held:
                    held[id(value)] = value
                    queue.append(value)
    return list(held.values()), owners


def _parts(owner: Any) -> dict[Any, Any]:
    if isinstance(owner, FunctionType):
        return _function_parts(owner)
    if isinstance(owner, MethodType):
        return {"function": owner.__func__, "self": owner.__self__}
    if isinstance(owner, partial):
        return {"function": owner.func, "args": owner.args, "keywords": owner.keywords}
    if type(owner) in (dict, list, tuple) and len(owner) <= _MOST_OBJECTS:
        return dict(owner if type(owner) is dict else enumerate(owner))
    is_plain = type(owner).__new__ is object.__new__ and not isinstance(owner, ModuleType)
    return dict(getattr(owner, "__dict__", {})) if is_plain else {}


def _function_parts(function: FunctionType) -> dict[Any, Any]:
    parts: dict[Any, Any] = {}
    for place, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):  # The cell is still empty.
            parts[place] = cell.cell_contents
    if (function.__module__ or "").partition(".")[0] not in _LIBRARIES:
        parts[None], scope, codes = function.__defaults__, function.__globals__, [function.__code__]
        for code in codes:
            codes += [inner for inner in code.co_consts if isinstance(inner, type(code))]
            parts |= {name: scope[name] for name in code.co_names if name in scope}
    return parts


def _rebuilt(owner: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(owner, FunctionType):
        cells = enumerate(owner.__closure__ or ())
        twin = FunctionType(
            owner.__code__,
            owner.__globals__ | {key: part for key, part in parts.items() if isinstance(key, str)},
            owner.__name__,
            parts.get(None, owner.__defaults__),
            tuple(CellType(parts[place]) if place in parts else cell for place, cell in cells),
        )
        twin.__kwdefaults__ = owner.__kwdefaults__
        return twin
    if isinstance(owner, MethodType):
        return MethodType(parts["function"], parts["self"])
    if isinstance(owner, partial):
        return partial(parts["function"], *parts["args"], **parts["keywords"])
    if isinstance(owner, dict | list | tuple):
        return parts if isinstance(owner, dict) else type(owner)(parts.values())
    copy = object.__new__(type(owner))
    vars(copy).update(parts)
    return copy


def _is_inexact_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.char in "efdFD"
