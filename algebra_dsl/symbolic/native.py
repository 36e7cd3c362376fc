"""Loops over integer arrays that Python runs at first, and numba once that pays."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from algebra_dsl.budget import uncharged

Cells = Any
"""A flat array of integers, or a tuple of such."""

_SECONDS_BEFORE_COMPILING = 0.5
"""Of all loops in a process together. Loading numba takes about as long."""


class Loop:
    """`function` and the `helpers` that it calls keep to what numba accepts, and allocate nothing.

    Both ways of running give the same result. Arrays of Python's integers are never compiled.
    numba compiles a helper again for each width of its arguments, so an entry of 32 bits is passed
    as `entry + 0`, which has 64.
    """

    seconds_interpreted = 0.0

    def __init__(self, function: Callable[..., Any], helpers: Sequence[Callable[..., Any]]) -> None:
        self._function, self._helpers = function, helpers
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        if Loop.seconds_interpreted < _SECONDS_BEFORE_COMPILING or _has_objects(arguments):
            start = time.thread_time()
            result = self._function(*_viewed(arguments))
            Loop.seconds_interpreted += time.thread_time() - start
            return result
        if self._compiled is None:
            with uncharged():
                self._compiled = self._compile(arguments)
        return self._compiled(*arguments)

    def _compile(self, arguments: tuple[Any, ...]) -> Any:
        import numba

        for helper in self._helpers:
            _register(helper)
        signature = tuple(map(numba.typeof, arguments))
        # Counting references to the arrays would cost more than the loops themselves.
        options: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}
        try:
            return numba.njit(signature, cache=True, **options)(self._function)
        except (RuntimeError, OSError):  # No folder for the cache can be written.
            return numba.njit(signature, **options)(self._function)


@cache
def _register(helper: Callable[..., Any]) -> None:
    from numba.extending import register_jitable

    register_jitable(_nrt=False, forceinline=True)(helper)


def _has_objects(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_objects, value))
    return isinstance(value, np.ndarray) and value.dtype == object


def _viewed(value: Any) -> Any:
    """A memoryview gives Python's integers, several times faster than an array gives numpy's."""
    if isinstance(value, tuple):
        return tuple(map(_viewed, value))
    return value.data if isinstance(value, np.ndarray) and value.dtype != object else value
