"""The language server: the protocol's messages, in terms of the other files here.

Whatever expands a theory runs in a thread, so that a costly one holds up no other request.
"""

from __future__ import annotations

import asyncio
import re
from bisect import bisect_right
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from algebra_dsl import __version__
from algebra_dsl.editor.completion import proposals
from algebra_dsl.editor.hover import described
from algebra_dsl.editor.lint import Finding, lint
from algebra_dsl.editor.navigation import definition_of, name_at
from algebra_dsl.errors import AlgebraError, Source, Span
from algebra_dsl.syntax.outline import Section, outline

_PAUSE_SECONDS = 0.15
"""While the user types faster than this, nothing is checked."""
_SYMBOLS = {
    "model": types.SymbolKind.Object,
    "let": types.SymbolKind.Constant,
    "law": types.SymbolKind.Property,
    "op": types.SymbolKind.Function,
    "sort": types.SymbolKind.Struct,
}

# Whole texts are sent, since pygls also ends a line at a form feed, which editors do not.
server = LanguageServer("algebra-dsl", __version__, types.TextDocumentSyncKind.Full)
_checking = asyncio.Lock()


class _Text:
    """Places in a text, which the editor counts by lines and in units of its own choice."""

    def __init__(self, source: Source) -> None:
        self.source, self._units = source, server.workspace.position_codec.client_num_units
        self._starts = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", source.text))]

    @classmethod
    def of(cls, uri: str) -> _Text:
        return cls(Source(to_fs_path(uri) or uri, server.workspace.get_text_document(uri).source))

    def place(self, position: types.Position) -> int:
        if position.line >= len(self._starts):
            return len(self.source.text)
        place, units = self._starts[position.line], position.character
        while units > 0 and self.source.text[place : place + 1] not in ("", "\r", "\n"):
            place, units = place + 1, units - self._units(self.source.text[place])
        return place

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self._position(start), self._position(end))

    def _position(self, place: int) -> types.Position:
        line = bisect_right(self._starts, place) - 1
        return types.Position(line, self._units(self.source.text[self._starts[line] : place]))


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
async def opened(params: types.DidOpenTextDocumentParams) -> None:
    await _publish(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
async def changed(params: types.DidChangeTextDocumentParams) -> None:
    await asyncio.sleep(_PAUSE_SECONDS)
    await _publish(params.text_document.uri, params.text_document.version)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
async def saved(params: types.DidSaveTextDocumentParams) -> None:
    """The other open files may use this one."""
    for document in [*server.workspace.text_documents.values()]:
        await _publish(document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    server.text_document_publish_diagnostics(
        types.PublishDiagnosticsParams(params.text_document.uri, [])
    )


@server.feature(
    types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["(", ",", "="])
)
async def completion(params: types.CompletionParams) -> list[types.CompletionItem]:
    text = _Text.of(params.text_document.uri)
    found = await asyncio.to_thread(proposals, text.source, text.place(params.position))
    return [
        types.CompletionItem(label, kind=types.CompletionItemKind[kind], detail=detail or None)
        for label, kind, detail in found
    ]


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> types.Location | None:
    text, uri = _Text.of(params.text_document.uri), params.text_document.uri
    if (span := definition_of(text.source, text.place(params.position))) is None:
        return None
    uri = uri if span.source == text.source else Path(span.source.name).resolve().as_uri()
    return types.Location(uri, _Text(span.source).range(span.start, span.end))


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    text = _Text.of(params.text_document.uri)
    name = name_at(text.source, text.place(params.position))
    if name is None or (markdown := await asyncio.to_thread(described, name)) is None:
        return None
    contents = types.MarkupContent(types.MarkupKind.Markdown, markdown)
    return types.Hover(contents, text.range(name.start, name.end))


@server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def symbols(params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    text = _Text.of(params.text_document.uri)

    def symbol(section: Section) -> types.DocumentSymbol:
        name_end = section.name_start + len(section.name)
        return types.DocumentSymbol(
            section.name,
            _SYMBOLS.get(section.keyword, types.SymbolKind.Class),
            text.range(section.start, max(section.end, name_end)),
            text.range(section.name_start, name_end),
            detail=section.keyword,
            children=[symbol(x) for x in section.lines if x.keyword in _SYMBOLS and x.name],
        )

    return [symbol(section) for section in outline(text.source.text) if section.name]


async def _publish(uri: str, version: int | None = None) -> None:
    """Nothing is said of a text that has been changed or closed in the meantime."""

    def current_version() -> int | None:
        is_open = any(each.uri == uri for each in server.workspace.text_documents.values())
        return server.workspace.get_text_document(uri).version if is_open else None

    version = current_version() if version is None else version
    async with _checking:
        if version is None or version != current_version():
            return
        text = _Text.of(uri)
        found = await asyncio.to_thread(lint, text.source, Path(text.source.name))
    if version == current_version():
        findings: list[Finding] = [*found.errors, *found.warnings]
        diagnostics = [_diagnostic(finding, text) for finding in findings]
        server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, diagnostics, version)
        )


def _diagnostic(finding: Finding, text: _Text) -> types.Diagnostic:
    span, message = finding.span or Span(text.source, 0, 0), finding.message
    if span.source != text.source:  # It is shown at the `use` line that leads there.
        uses = [each for each in outline(text.source.text) if each.keyword == "use"]
        file = Path(span.source.name).name
        uses.sort(key=lambda each: file not in text.source.text[each.start : each.end])
        start, end = (uses[0].start, uses[0].end) if uses else (0, 0)
        span, message = Span(text.source, start, end), f"{span}: {message}"
    severities = types.DiagnosticSeverity
    return types.Diagnostic(
        text.range(span.start, span.end),
        "\n".join(filter(None, (message, finding.hint))),
        severities.Error if isinstance(finding, AlgebraError) else severities.Warning,
        source="algebra-dsl",
    )
