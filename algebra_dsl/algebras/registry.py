"""The table of algebras, and the context in which a builder runs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import PurePath
from pkgutil import resolve_name
from typing import Any

from algebra_dsl.algebras.arguments import as_call
from algebra_dsl.algebras.base import Algebra
from algebra_dsl.algebras.defaults import kept_default
from algebra_dsl.algebras.signatures import ENTRY_POINT_GROUP, algebras_for
from algebra_dsl.errors import AlgebraError, suggest
from algebra_dsl.theory import Theory
from algebra_dsl.theory.models import Call, Expression, ModelSpec, Name

Builder = Callable[[Call, "Context"], Algebra[Any]]


_registered: dict[str, Builder] = {}


def register_algebra(name: str, builder: Builder) -> None:
    """Add an algebra of your own, which model blocks can then name.

    Args:
        name: the word that follows `algebra` in a model block. It wins over a built-in one.
        builder: a function of the call, as written, and a `Context`, which returns an `Algebra`.

    >>> def build_same(call, context):
    ...     return context.algebra(call.positional[0])
    >>> register_algebra("same", build_same)
    >>> ad.parse("model M of Braid(3) { algebra same(matrices(dim=2)) }").compile().feature_size
    4
    """
    _registered[name] = builder


@dataclass(frozen=True)
class Context:
    """What the compiler hands to the builder of an algebra, beside the call.

    Torch's CPU generator is seeded while builders run.

    Attributes:
        theory: the theory to interpret.
        seed: that of `compile`.

    >>> def build_wrapper(call, context):
    ...     size = context.remember("size", lambda: len(context.theory.generators))
    ...     return Wrapper(context.algebra(call.positional[0]), size)
    """

    theory: Theory
    seed: int
    models: Mapping[str, ModelSpec]
    bindings: Mapping[str, Any]
    """Python objects that the model block may name, from `compile(bind=...)`."""
    notes: dict[str, Any]
    """What `remember` has stored; saved with the model."""
    path: tuple[str, ...]
    """The models being built, outermost first."""
    borrowed: dict[str, Algebra[Any]] = field(default_factory=dict)

    def algebra(self, expression: Expression) -> Algebra[Any]:
        """Build the algebra that `expression` calls for, over this context's theory."""
        call = as_call(expression)
        return _find_builder(call, self.theory)(call, self)

    def borrow(self, name: Name) -> Algebra[Any]:
        """The algebra of another model of the file, built once however often it is named."""
        if name.text not in self.models:
            hint = suggest(name.text, (other for other in self.models if other not in self.path))
            raise AlgebraError(f"there is no model `{name.text}`", name.span, hint)
        if name.text in self.path:
            cycle = " -> ".join((*self.path, name.text))
            raise AlgebraError(f"a model cannot be built from itself: {cycle}", name.span)
        if name.text not in self.borrowed:
            spec = self.models[name.text]
            inner = replace(self, theory=spec.theory, path=(*self.path, name.text))
            self.borrowed[name.text] = inner.algebra(spec.algebra)
        return self.borrowed[name.text]

    def place(self, call: Call) -> str:
        """For the key of `remember`: what tells `call` from the model's other calls."""
        source = call.span.source  # A `let` or an argument may bring it from another text.
        is_own = source == self.models[self.path[-1]].span.source
        return f"{call.span.start}{'' if is_own else ' of ' + PurePath(source.name).name}"

    def remember(self, key: str, search: Callable[[], Any]) -> Any:
        """The JSON value that `search` finds. A saved model gets it back without searching."""
        key = f"{self.path[-1]}.{key}"
        if key not in self.notes:
            self.notes[key] = search()
        return self.notes[key]

    def remembers(self, key: str) -> bool:
        return f"{self.path[-1]}.{key}" in self.notes


@lru_cache(1)
def _installed(*path: str) -> EntryPoints:
    """Reading every package's metadata takes longer than compiling a small model."""
    return entry_points(group=ENTRY_POINT_GROUP)


def _find_builder(call: Call, theory: Theory) -> Builder:
    built_in = algebras_for(theory)
    if call.name not in built_in and call.name not in _registered:
        _installed.cache_clear()  # It may have been installed since.
    installed = _installed(*sys.path)
    is_users = call.name in _registered or call.name in installed.names
    # A saved model keeps to the kind of algebra that it was built with.
    if call.name in built_in and kept_default(call, "is_built_in", not is_users):
        return resolve_name(f"algebra_dsl.algebras.{built_in[call.name].builder}")
    if is_users:
        return _registered.get(call.name) or installed[call.name].load()
    known = [*built_in, *_registered, *installed.names]
    hint = "Register it first." if call.name in built_in else suggest(call.name, known)
    raise AlgebraError(f"there is no algebra `{call.name}`", call.span, hint)
