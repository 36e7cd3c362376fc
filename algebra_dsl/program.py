"""Where Python users start: read a file or a text, then take theories and models from it.

Every run of pytest imports this with the plugin, so the parser is imported only when it is needed.
"""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from algebra_dsl.theory import Theory

if TYPE_CHECKING:
    import torch

    from algebra_dsl.compiler import Model
    from algebra_dsl.syntax import Document


class Program:
    """The theories and models of one `.alg` text, as `ad.load` and `ad.parse` return them.

    Torch is imported only by `compile`.

    >>> program = parse("group A4 = <a, b | a^2, b^3, (a b)^3>")
    >>> program.theory_names, program.theory("A4").generators
    (('A4',), ('a', 'b'))
    """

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
        arguments: Mapping[str, Any] | None = None,
        bind: Mapping[str, Any] | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> Model:
        """A new model, whose starting weights depend on `seed` alone.

        Args:
            name: which model block to compile. It may be left out where there is only one.
            seed: a whole number from 0 up. Torch's own random state is left as it was.
            arguments: values for the block's parameters. A text is read as it would be in the file.
            bind: the Python objects that the model block names, such as your own flow.
            device: where the model goes; by default, torch's default device.
            dtype: its precision; by default, torch's.

        >>> parse("model M of Braid(3) { algebra matrices(dim=4) }").compile(seed=1).name
        'M'
        """
        from algebra_dsl.compiler import compile_model

        model = compile_model(self._document, name, seed, bind, arguments)
        return model.to(device=device, dtype=dtype)

    def __repr__(self) -> str:
        return f"<Program theories={list(self.theory_names)} models={list(self.model_names)}>"


def load(path: str | PathLike[str]) -> Program:
    """Read an `.alg` file, and the files that it names in `use` lines.

    Args:
        path: the file, in UTF-8. A fault in it raises `AlgebraError` with the line and column.

    >>> from pathlib import Path
    >>> _ = Path("square.alg").write_text("group Square = <r, f | r^4, f^2, (r f)^2>")
    >>> load("square.alg").theory_names
    ('Square',)
    """
    from algebra_dsl.syntax import read_document

    return Program(read_document(path))


def parse(text: str) -> Program:
    """Read `.alg` text.

    Args:
        text: theories and model blocks. Its `use` lines are relative to the working folder.

    >>> parse("model Traces of Sym(4) { algebra representation() }").model_names
    ('Traces',)
    """
    from algebra_dsl.syntax import parse_document

    return Program(parse_document(text))


def theory(text: str, notation: str | None = None) -> Theory:
    """Read one theory expression, with the prelude in scope.

    Args:
        text: a name such as `"Braid(4)"`, or a presentation such as `"<a, b | a b a = b a b>"`.
        notation: `"gap"` or `"magma"` for a script in that language. None reads ours.

    >>> theory("<r, f | r^4, f^2, (r f)^2>").generators
    ('r', 'f')
    """
    from algebra_dsl.syntax import parse_theory

    return parse_theory(text, notation)
