"""The value that each omitted argument took when a model was first compiled.

It is saved with the model, so a release may change a default without changing any saved model.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import PurePath
from typing import Any, TypeVar

from algebra_dsl.theory.models import Call

Defaults = dict[str, dict[str, Any]]
"""For each call, known by its name and its place in the source, JSON values by parameter."""
EarlierDefaults = Callable[[Call], Mapping[str, Any]]
"""Those of an earlier release, for a model that was saved without its own."""

_Value = TypeVar("_Value")
_in_force: ContextVar[tuple[Defaults, EarlierDefaults | None]] = ContextVar("defaults")


@contextmanager
def keeping_defaults(defaults: Defaults, earlier: EarlierDefaults | None = None) -> Iterator[None]:
    """Within this, a default is read from `defaults`, and is written there if it is new."""
    token = _in_force.set((defaults, earlier))
    try:
        yield
    finally:
        _in_force.reset(token)


def defaults_in_force() -> Defaults:
    """For a part of the model that is built again later."""
    return _in_force.get(({}, None))[0]


def kept_default(call: Call, name: str, installed: _Value) -> _Value:
    """The default of `name` in `call`, for the model that is being built."""
    defaults, earlier = _in_force.get(({}, None))
    if not _is_json(installed):
        return installed
    span = call.span
    place = f"{call.name} at {PurePath(span.source.name).name}:{span.line}:{span.column}"
    first = earlier(call).get(name, installed) if earlier else installed
    value: Any = defaults.setdefault(place, {}).setdefault(name, first)
    if isinstance(value, list) and not isinstance(installed, list):
        value = tuple(value)
    return value


def _is_json(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_json, value))
    return value is None or isinstance(value, int | float | str)
