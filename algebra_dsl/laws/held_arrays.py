"""Find the modules and NumPy arrays that a function holds, and swap the arrays for a rerun."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

_MOST_OBJECTS = 5000
_LIBRARIES = ("algebra_dsl", "numpy", "scipy", "torch")
_DTYPES = (np.float16, np.float32, np.float64, np.complex64, np.complex128)

Slot = tuple[Any, Callable[[Any], None]]
"""A value, and the way to put another in its place."""


def find_arrays(function: Any) -> list[Slot]:
    """The places in its closure, globals, defaults and attributes that hold arrays of floats."""
    held = _held(function, Tensor)
    return [(value, put) for value, put in held if put is not None and _holds_floats(value)]


def find_modules(function: Any) -> list[nn.Module]:
    """The outermost modules in those places, such as `net` in `lambda x: net(x).argmax(1)`."""
    held = (value for value, _ in _held(function, Tensor | nn.Module))
    found = {id(value): value for value in held if isinstance(value, nn.Module)}
    inner = {id(part) for each in found.values() for part in each.modules() if part is not each}
    return [each for key, each in found.items() if key not in inner]


def _held(function: Any, closed: Any) -> Iterator[tuple[Any, Callable[[Any], None] | None]]:
    """Nearest first. Objects of the `closed` types are not looked into."""
    seen, queue = {id(function)}, deque([function])
    while queue and len(seen) < _MOST_OBJECTS:
        for value, put in _slots(queue.popleft()):
            yield value, put
            if id(value) not in seen and not isinstance(value, int | float | str | closed):
                seen.add(id(value))
                queue.append(value)


@contextmanager
def swapped(slots: list[Slot], replace: Callable[[np.ndarray], np.ndarray]) -> Iterator[None]:
    def replaced(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(replaced, value))
        return replace(value) if _holds_floats(value) else value

    with ExitStack() as restore:
        for value, put in slots:
            restore.callback(put, value)
            put(replaced(value))
        yield


def _holds_floats(value: Any) -> bool:
    if type(value) is tuple:
        return any(map(_holds_floats, value))
    return type(value) is np.ndarray and value.dtype in _DTYPES


def _slots(owner: Any) -> Iterator[tuple[Any, Callable[[Any], None] | None]]:
    if isinstance(owner, FunctionType):
        yield from _function_slots(owner)
    elif isinstance(owner, MethodType):
        yield from ((owner.__self__, None), (owner.__func__, None))
    elif isinstance(owner, partial):
        yield from ((owner.func, None), (owner.keywords, None))
        set_state: Any = getattr(owner, "__setstate__")  # noqa: B009  # The stubs lack it.
        yield owner.args, lambda args: set_state((owner.func, args, owner.keywords, vars(owner)))
    elif type(owner) is tuple:
        yield from ((value, None) for value in owner)
    elif isinstance(owner, list | dict):
        keys = list(owner) if isinstance(owner, dict) else range(len(owner))
        yield from ((owner[key], partial(owner.__setitem__, key)) for key in keys[:_MOST_OBJECTS])
    elif not isinstance(owner, type | ModuleType) and hasattr(owner, "__dict__"):
        yield vars(owner), None
        yield from ((vars(type(owner)).get(name), None) for name in ("forward", "__call__"))


def _function_slots(function: FunctionType) -> Iterator[Slot]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell is still empty.
            yield cell.cell_contents, partial(setattr, cell, "cell_contents")
    if (function.__module__ or "").partition(".")[0] in _LIBRARIES:
        return
    yield function.__defaults__, partial(setattr, function, "__defaults__")
    scope, codes = function.__globals__, [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, type(code))]
        for name in scope.keys() & code.co_names:
            yield scope[name], partial(scope.__setitem__, name)
