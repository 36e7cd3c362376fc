"""The language server, over its protocol."""

import json
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

from algebra_dsl.editor.completion import proposals
from algebra_dsl.editor.hover import described
from algebra_dsl.editor.navigation import definition_of, name_at
from algebra_dsl.errors import Source

TEXT = """\
use "base.alg"\r
group 𝔾 = <𝔞, 𝔟 | 𝔞^2, 𝔟^3, (𝔞 𝔟)^5, c>  # \f 😀\r
model M(size=width) of Own(4) {\r
  algebra matrices(dim=size)\r
  regularize braid, mine\r
}\r
"""


class Editor:
    def __init__(self, process):
        self.process, self.numbers = process, count()

    def tell(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def wait(self, key, value):
        while True:
            header = b"".join(iter(lambda: self.process.stdout.readline() or None, b"\r\n"))
            message = json.loads(self.process.stdout.read(int(header.split()[1])))
            if message.get(key) == value:
                return message

    def ask(self, method, params):
        self.tell(method, params, id=(number := next(self.numbers)))
        return self.wait("id", number)["result"]

    def diagnostics(self):
        return self.wait("method", "textDocument/publishDiagnostics")["params"]["diagnostics"]


def position(text, before):
    lines = text[: text.index(before) + len(before)].split("\n")
    return {"line": len(lines) - 1, "character": len(lines[-1].encode("utf-16-le")) // 2}


def test_an_editor_is_served(tmp_path):
    base = "let width = 2\ngroup Own(n) extends Sym(n) {\n  law mine: s1^4\n}"
    (tmp_path / "base.alg").write_text(base)
    file, text = {"uri": (tmp_path / "my file.alg").as_uri()}, TEXT

    def at(method, before):
        params = {"textDocument": file, "position": position(text, before)}
        return editor.ask(f"textDocument/{method}", params)

    def defined(before):
        found = at("definition", before)
        path, start = Path(url2pathname(urlparse(found["uri"]).path)), found["range"]["start"]
        lines = (path.read_text(encoding="utf-8") if path.exists() else text).split("\n")
        return path.name, lines[start["line"]][start["character"] :][:5]

    command = [sys.executable, "-m", "algebra_dsl", "lsp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        (watchdog := threading.Timer(60, process.kill)).start()
        try:
            editor = Editor(process)
            assert editor.ask("initialize", {"capabilities": {}})["capabilities"]["hoverProvider"]
            editor.tell("initialized", {})
            opened = file | {"languageId": "alg", "version": 1, "text": text}
            editor.tell("textDocument/didOpen", {"textDocument": opened})
            [fault] = editor.diagnostics()
            assert fault["range"] == {"start": position(text, "5, "), "end": position(text, "5, c")}
            assert defined("of O") == ("base.alg", "Own(n")
            assert defined("=wid") == ("base.alg", "width")
            assert defined(", mi") == ("base.alg", "mine:")
            assert defined("ze bra") == ("prelude.alg", "braid")
            assert defined("dim=s") == ("my file.alg", "size=")
            assert "order: 24" in at("hover", "of O")["contents"]["value"]
            symbols = editor.ask("textDocument/documentSymbol", {"textDocument": file})
            assert [each["name"] for each in symbols] == ["𝔾", "M"]

            text = TEXT.replace(", c>", ">").partition("braid")[0]
            changed = {"textDocument": file | {"version": 2}, "contentChanges": [{"text": text}]}
            editor.tell("textDocument/didChange", changed)
            assert [each["range"]["start"]["line"] for each in editor.diagnostics()] == [4]
            assert {"far", "mine"} < {each["label"] for each in at("completion", "regularize ")}
            assert "order: 60" in at("hover", "group 𝔾")["contents"]["value"]
            editor.ask("shutdown", None)
            editor.tell("exit", None)
            assert process.wait(20) == 0
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.parametrize(
    ("text", "offered", "withheld"),
    [
        ("gr‸", "group", "law"),
        ("group G = <a | a^2>\nmodel M of ‸", "G", "model"),
        ("model M of Br‸ {}", "Braid", "M"),
        ("model M of Sym(3) {} model N extends ‸", "M", "Braid"),
        ("model M of Sym(3) {\n  algebra matrices(dim=2)\n  ‸\n}", "readout", "dim"),
        ("model M of Sym(3) {\n  algebra mat‸\n}", "matrices", "readout"),
        ("model M of Sym(3) { algebra matrices(dim=2, ‸", "orthogonal", "dim"),
        ("model M of Sym(3) { algebra matrices(\n  dim=2,\n  ‸) }", "scale", "train"),
        ("model M of Sym(3) { algebra matrices(activation=‸) }", "tanh", "dim"),
        ("model M of Lattice { algebra transport(vectors(‸", "meet", "flow"),
        ("model M of Lattice { algebra transport(vectors(), flow=‸", "coupling", "vectors"),
        ("model M of Sym(3) { algebra matrices(2) exact ‸}", "square", "weight"),
        ("model M of Sym(3) { regularize all with ‸}", "weight", "square"),
        ("model M of Sym(3) { train ‸}", "epochs", "written"),
        ("let w = 2 group G extends Dihedral(4) { law p: ‸", "f", "model"),
    ],
)
def test_completion_suits_the_place(text, offered, withheld):
    found = proposals(Source("file.alg", text.replace("‸", "")), text.index("‸"))
    texts = {each.text for each in found}
    assert (offered in texts, withheld in texts) == (True, False)


def test_no_place_in_a_half_typed_file_raises():
    text = 'use "x\nlet w = a(\ngroup G(n) { law p: w^ #\nmodel M(k=) of G(2 { algebra blocks(l, {'
    for end in range(0, len(text) + 1, 2):
        source = Source("file.alg", text[:end])
        assert isinstance(proposals(source, end), list)
        assert (span := definition_of(source, end)) is None or span.text
        assert (name := name_at(source, end)) is None or described(name) != ""
