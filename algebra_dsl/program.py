"""Where Python users start: read a file or a text, then take theories and models from it."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from algebra_dsl.syntax import Document, parse_document, parse_theory, read_document
from algebra_dsl.theory import Theory

if TYPE_CHECKING:
    import torch

    from algebra_dsl.compiler import Model


class Program:
    """The definitions of one `.alg` text. Torch is imported only by `compile`."""

    def __init__(self, document: Document) -> None:
        self._document = document

    @property
    def theory_names(self) -> tuple[str, ...]:
        return tuple(self._document.theory_names)

    @property
    def model_names(self) -> tuple[str, ...]:
        return tuple(self._document.models)

    def theory(self, expression: str) -> Theory:
        """Any theory expression, such as `A5` or `Braid(4)`, with these definitions in scope."""
        return self._document.theory(expression)

    def compile(
        self,
        name: str | None = None,
        seed: int = 0,
        *,
        bind: Mapping[str, Any] | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> Model:
        """A new model, whose starting weights depend on `seed` alone.

        `bind` gives the Python objects that the model block names, such as your own flow.
        """
        from algebra_dsl.compiler import compile_model

        return compile_model(self._document, name, seed, bind).to(device=device, dtype=dtype)

    def __repr__(self) -> str:
        return f"<Program theories={list(self.theory_names)} models={list(self.model_names)}>"


def load(path: str | PathLike[str]) -> Program:
    """Read an `.alg` file."""
    return Program(read_document(path))


def parse(text: str) -> Program:
    """Read `.alg` text. Its `use` lines are relative to the working folder."""
    return Program(parse_document(text))


def theory(text: str, notation: str | None = None) -> Theory:
    """Read one theory expression, with the prelude in scope.

    Args:
        text: a name such as `"Braid(4)"`, or a presentation such as `"<a, b | a b a = b a b>"`.
        notation: `"gap"` or `"magma"` for a script in that language. None reads ours.

    >>> theory("<r, f | r^4, f^2, (r f)^2>").generators
    ('r', 'f')
    """
    return parse_theory(text, notation)
