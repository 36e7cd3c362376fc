"""A file of definitions and models, together with the files that it uses."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from algebra_dsl.errors import AlgebraError, Source, Span, listing
from algebra_dsl.limits import MAX_DEFINITION_DEPTH, MAX_FILE_BYTES
from algebra_dsl.syntax.expand.lets import Named, with_lets
from algebra_dsl.syntax.expand.model_blocks import NamedModel
from algebra_dsl.syntax.expand.namespace import Expansion, NamedDefinition
from algebra_dsl.syntax.expand.signatures import check_distinct
from algebra_dsl.syntax.parse.nodes import Definition, Let, ModelBlock, Node, Use
from algebra_dsl.syntax.parse.parser import parse_value
from algebra_dsl.syntax.recovery import recoverable
from algebra_dsl.syntax.repairs import parse_leniently
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Theory
from algebra_dsl.theory.models import ModelSpec
from algebra_dsl.theory.realisations import Factors

Opener = Callable[[str, Span], "Document"]
"""Gives the document for the path that a `use` line has, at the given place."""
Item = TypeVar("Item")


class Document:
    """Reading it expands every model, and every theory that has no parameters."""

    def __init__(self, source: Source, open_used: Opener, expansion: Expansion) -> None:
        self.source, self._expansion = source, expansion
        parsed = parse_leniently(source)
        statements = () if isinstance(parsed, Node) else parsed
        uses = [statement.path for statement in statements if isinstance(statement, Use)]
        definitions = [statement for statement in statements if isinstance(statement, Definition)]
        blocks = [statement for statement in statements if isinstance(statement, ModelBlock)]
        _check_names(definitions, blocks, Scope(source))
        self._used: dict[str, Document] = {}
        for path in uses:
            with recoverable():
                self._used[path.text] = open_used(path.text, path.span(source))
        uses = [path for path in uses if path.text in self._used]

        lets = [statement for statement in statements if isinstance(statement, Let)]
        outer = self._imported(uses, lambda used: used.lets, [let.name.text for let in lets])
        self.lets: dict[str, Named] = with_lets(outer, lets, source)

        self.theory_names = tuple(definition.name.text for definition in definitions)
        """The theories that this file itself defines."""
        self._names: dict[str, NamedDefinition] = self._imported(
            uses, lambda used: used._names, self.theory_names
        )
        for each in definitions:
            self._names[each.name.text] = NamedDefinition(each, source, self._names, self.lets)
        self._theories = []
        for definition in (each for each in definitions if not each.parameters):
            with recoverable():
                self._theories.append(expansion.definition(self._names[definition.name.text]))
        if isinstance(parsed, Node):
            self._theories.append(expansion.expression(parsed, source, {}))

        own = [block.name.text for block in blocks]
        self._blocks: dict[str, NamedModel] = self._imported(uses, lambda used: used._blocks, own)
        for name, block in zip(own, blocks, strict=True):
            self._blocks[name] = NamedModel(block, source, self._names, self.lets, self._blocks)
        self.models: dict[str, ModelSpec] = {}
        """The models of this file itself."""
        for name in own:
            with recoverable():
                self.models[name] = self._blocks[name].spec(expansion)
        imported = self._imported(uses, lambda used: used.visible_models, list(self.models))
        self.visible_models: Mapping[str, ModelSpec] = {**imported, **self.models}
        """With those of the used files, which a model may refer to."""

    def theory(self, expression: str) -> Theory:
        """The theory that `expression` denotes here, such as `A5` or `Braid(4)`."""
        source = Source.given("<expression>", expression)
        node = parse_value(source, "a theory, such as `Braid(4)` or `<a | a^2>`")
        return Expansion().expression(node, source, self._names, lets=self.lets)

    def model(self, name: str, arguments: Mapping[str, Any]) -> ModelSpec:
        """One of the visible models, with other values for its parameters."""
        if not arguments:
            return self.visible_models[name]
        return self._blocks[name].spec(Expansion(), arguments)

    def theories(self) -> list[Theory]:
        """Those that reading has expanded."""
        return [*self._theories, *(model.theory for model in self.models.values())]

    def unused_definitions(self) -> list[NamedDefinition]:
        """Those of this file that were never given arguments, and so are unchecked."""
        entries = (self._names[name] for name in self.theory_names)
        return [each for each in entries if each not in self._expansion.expanded]

    def idle_parameters(self, model: str) -> list[Node]:
        return self._blocks[model].idle_parameters()

    def only_theory(self) -> Theory:
        """The theory that the file is about: its only one, or else that of all its models."""
        modelled = [model.theory for model in self.models.values()]
        if modelled and all(theory == modelled[0] for theory in modelled):
            return modelled[0]
        if self._theories and all(_is_part(each, self._theories[-1]) for each in self._theories):
            return self._theories[-1]
        choices = dict.fromkeys([*map(self._usage, self.theory_names), *(t.name for t in modelled)])
        if not choices:
            hint = "Write one, such as `group C6 = <a | a^6>`."
            raise AlgebraError(f"{self.source.name} defines no theory", hint=hint)
        raise AlgebraError(
            f"{self.source.name} does not say which theory is meant",
            hint=f"Name one: {listing(choices, 'or')}.",
        )

    @classmethod
    def from_bundle(cls, bundle: Mapping[str, Any]) -> Document:
        """The sources of a saved model of format 1, each after those that it uses."""
        documents: list[Document] = []
        expansion = Expansion()
        try:
            for file in bundle["files"]:
                used = {path: documents[place] for path, place in file["uses"].items()}
                source = Source(file["name"], file["text"], verbatim=True)
                documents.append(cls(source, _opener_among(used), expansion))
            return documents[-1]
        except (LookupError, TypeError, AttributeError):
            raise AlgebraError("the saved source of the model is damaged") from None

    def _usage(self, name: str) -> str:
        parameters = [parameter.text for parameter in self._names[name].definition.parameters]
        return f"{name}({', '.join(parameters)})" if parameters else name

    def _imported(
        self,
        uses: Sequence[Node],
        items: Callable[[Document], Mapping[str, Item]],
        defined_here: Sequence[str],
    ) -> dict[str, Item]:
        imported: dict[str, Item] = {}
        for path in uses:
            for name, item in items(self._used[path.text]).items():
                if imported.setdefault(name, item) is not item and name not in defined_here:
                    message = f"two of the used files define `{name}`"
                    raise AlgebraError(message, path.span(self.source), "Rename it in one of them.")
        return imported


def _is_part(theory: Theory, whole: Theory) -> bool:
    """A product of groups that are given by what they do is printed after its factors."""
    parts = whole.given_by.theories if isinstance(whole.given_by, Factors) else ()
    return theory is whole or any(_is_part(theory, part) for part in parts)


def _check_names(
    definitions: Sequence[Definition], models: Sequence[ModelBlock], scope: Scope
) -> None:
    check_distinct((definition.name for definition in definitions), "theory", scope)
    check_distinct((model.name for model in models), "model", scope)
    for definition in definitions:
        check_distinct(definition.parameters, "parameter", scope)


def _opener_among(documents: Mapping[str, Document]) -> Opener:
    def open_used(path: str, span: Span) -> Document:
        if path not in documents:
            hint = "Put the text in a file, and load that."
            raise AlgebraError(f"`{path}` can't be used from here", span, hint)
        return documents[path]

    return open_used


class _Files:
    """Reads each used file once, and refuses cycles."""

    def __init__(self) -> None:
        self._expansion = Expansion()
        self._done: dict[Path, Document] = {}
        self._reading: dict[Path, str] = {}

    def parse(self, source: Source, folder: Path) -> Document:
        return Document(source, lambda path, span: self.read(folder / path, span), self._expansion)

    def read(self, path: Path, span: Span | None, source: Source | None = None) -> Document:
        source = source or read_source(path, span)
        key = path.resolve()
        if key in self._reading:
            names = list(self._reading.values())[list(self._reading).index(key) :]
            raise AlgebraError(
                f"the files use each other in a cycle: {' -> '.join([*names, path.name])}",
                span,
                "Move what they share to a file that uses neither.",
            )
        if len(self._reading) >= MAX_DEFINITION_DEPTH:
            raise AlgebraError(
                f"`use` is nested deeper than the limit of {len(self._reading)}", span
            )
        if key not in self._done:
            self._reading[key] = path.name
            try:
                self._done[key] = self.parse(source, path.parent)
            finally:
                del self._reading[key]
        return self._done[key]


def read_source(path: Path, span: Span | None = None) -> Source:
    try:
        if not path.is_file():
            cause = "it is not a file" if path.exists() else "there is no such file"
            raise AlgebraError(f"can't read {path}: {cause}", span)
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise AlgebraError(f"{path} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}", span)
        return Source(str(path), path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise AlgebraError(f"{path} is not UTF-8 text", span, "Save it as UTF-8.") from None
    except OSError as error:
        raise AlgebraError(f"can't read {path}: {error.strerror}", span) from None


def parse_document(text: str) -> Document:
    """`use` looks for files in the working folder."""
    return _Files().parse(Source.given("<text>", text), Path())


def read_document(path: str | PathLike[str]) -> Document:
    return _Files().read(Path(path), None)


def document_of(source: Source, path: Path) -> Document:
    """For a text that is, or will be, saved at `path`."""
    return _Files().read(path, None, source)


def lone_document(source: Source) -> Document:
    """A document that may use no file."""
    return Document(source, _opener_among({}), Expansion())
