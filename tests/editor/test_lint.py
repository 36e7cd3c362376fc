"""`lint` finds every slip in one run, and none in a file that compiles."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import algebra_dsl as ad
from algebra_dsl.algebras import Arguments, signatures
from algebra_dsl.cli import main
from algebra_dsl.editor.hover import described
from algebra_dsl.editor.lint import lint
from algebra_dsl.errors import Source, Span
from algebra_dsl.nn.perceptrons import ACTIVATIONS
from algebra_dsl.syntax.parse import keywords
from tests.compiler.test_formats import LATEST
from tests.test_manual import PAGES, ROOT, blocks

SLIPS = """\
let width 8  #!
grup A = <a, b | a^2, b^3>  #!
group B = <a, b | a^2, c^3, (a d)^2>  #!!
group C {
  generators x, y
  law one: x y = y x)  #!
  law two: x z = 1  #!
  relation three: x^2 = 1  #!
  law four: x^3 = y^3 = (x y)^2
group Unused(k) { generators s[1..k] law p: s[i] t[i] = 1 for i in 1..k }  #!!
group Fine(m, k) extends Coxeter(m) { require k > 10 else "large" law p: s1^k }
group Also(G, k) extends G { generators z law p: z^k }
group Lost { generators a b  law p: a^2 }  #!
model M of Bried(3) {  #!
  algebra matrices(dmi=4, orthogonal=3)  #!!
  readout mlp(hiden=[3], out=2  #!
  task regresion  #!!
  train epoch=3, rate=-1  #!!
}
modle N of B { algebra matrixes(dim=3) }  #!!
model O(size=3, idle=1) of C {
  algebra transport(matrices(dim=size, activation=foo), flow=coupling(layer=2))  #!!
  exact one, two, five  #!
}
model P of Lattice { algebra vectors(dim=3, meat=min(x, y), join=max(x, y)) }  #!
model Q of A { algebra matrices(dim=width) }
model R of O(3) { algebra equivariant(inputs=2*vectr + 1x1o, outputs=scalar) }  #!
model T of C
  algebra matrices(dim=nope)  #!!
  readout linear(2) }
model S of Lattice { algebra vectors(dim=3, join=max(x, y)) }  #!
"""


def linted(text):
    return lint(Source("file.alg", text), Path("file.alg"))


def test_each_slip_is_reported_once_and_nothing_else():
    found = linted(SLIPS)
    lines = enumerate(SLIPS.splitlines(), 1)
    expected = [number for number, line in lines for _ in range(line.count("!"))]
    assert [error.span.line for error in found.errors] == expected
    assert [warning.span.text for warning in found.warnings] == ["four", "idle"]


def test_an_open_brace_hides_no_later_fault():
    text = (
        "group G { generators a\nlaw x: a^ = 1\nlaw y: b = 1\nmodel M of G { algebra matrices(2 }"
    )
    found = linted(text + "\nmodel N of G { algebra rotations(dim=3) }")
    assert [error.span.text for error in found.errors] == ["=", "b", "model", "}", "3"]


def test_a_let_that_nothing_uses_is_reported_unless_it_is_a_plain_value():
    text = "let u = 1/0\nlet v = undefined + 1\nlet n = 2\nlet m = [n, 2^0.5]\nlet w = a b\n"
    found = linted(text + "group G { let k = 3\ngenerators a }")
    hints = {each.span.text: each.hint for each in found.warnings}
    assert not found.errors
    assert list(hints) == ["u", "v", "w", "k"]
    assert "division by zero" in hints["u"]
    assert "`undefined` has no value" in hints["v"]


def test_hover_gives_the_dimension_of_a_ring():
    source = Source("file.alg", "ring H = <i, j | i^2 = -1, j^2 = -1, i j = -j i>")
    assert described(Span(source, 5, 6)).endswith("dimension: 4")


def test_the_files_that_compile_have_no_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [code for page in PAGES for kind, code in blocks(page) if kind == "alg"]
    found = [linted(text) for text in texts if not re.search(r"^use ", text, re.MULTILINE)]
    paths = [*ROOT.glob("[eg]*/**/*.alg"), *ROOT.glob("algebra_dsl/**/*.alg")]
    paths += [each for folder in LATEST for each in folder.glob("*.alg")]
    found += [lint(Source(str(path), path.read_text(encoding="utf-8")), path) for path in paths]
    assert len(found) > 50
    assert [str(error) for each in found for error in each.errors] == []


def test_a_file_cut_off_anywhere_is_linted_as_the_parser_judges_it():
    text = "let n = 3\ngroup G(k) { generators a law p: a^k }\nmodel M(d=n) of G(2) { algebra matrices(d) }"  # noqa: E501
    for end in range(len(text) + 1):
        try:
            ad.parse(text[:end])
        except ad.AlgebraError:
            assert linted(text[:end]).errors
    assert not linted(text).errors


def test_the_command_reports_used_files_once_and_imports_no_torch(tmp_path, capsys):
    (tmp_path / "base.alg").write_text("group G = <𝔞 | 𝔞^2, b>", encoding="utf-8")
    (tmp_path / "own.alg").write_text('use "base.alg"\nmodel M of G { algebra matrices() }')
    assert main(["lint", str(tmp_path), str(tmp_path / "missing.alg"), "--json"]) == 2
    errors = json.loads(capsys.readouterr().out)["errors"]
    places = [(Path(each["file"]).name, each["line"], each["column"]) for each in errors]
    assert places == [("base.alg", 1, 21), ("own.alg", 2, 24), ("missing.alg", 1, 1)]
    code = "import sys; from algebra_dsl.cli import main; print(main(), 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "lint", str(ROOT / "examples")]
    assert subprocess.run(command, capture_output=True, text=True).stdout.endswith("0 False\n")


def test_the_signatures_are_those_of_the_builders(monkeypatch):
    seen, start = {}, Arguments.__init__

    def spy(self, call, *names):
        seen.setdefault(call.name, set()).update(names)
        start(self, call, *names)

    monkeypatch.setattr(Arguments, "__init__", spy)
    models = [ad.load_model(folder) for folder in LATEST]
    of_theories = {
        "generators",
        "real",
        "complex",
        *(name for model in models for name in declared(model)),
    }
    tables = [signatures.ALGEBRAS, signatures.LIE_ALGEBRAS, signatures.FLOWS, signatures.READOUTS]
    listed = {}
    for name, signature in (pair for table in tables for pair in table.items()):
        listed.setdefault(name, set()).update(signature.readers)
    for name in seen.keys() & listed.keys():
        assert seen[name] - of_theories == listed[name] - of_theories, name
    assert seen.keys() >= signatures.ALGEBRAS.keys() - {"blocks"}
    assert signatures.READOUTS["mlp"].readers["activation"].choices == tuple(ACTIVATIONS)
    added = {each.name for model in models for each in model.algebra.properties()}
    assert added <= set(signatures.ADDED_LAWS)


def declared(model):
    """With the scalars of its block, whose names are short."""
    theory = model.theory
    yield from (*theory.generators, *(each.name for each in (*theory.operations, *theory.sorts)))
    yield from re.findall(r"\b[a-z]\b", model.spec.span.source.text)


@pytest.mark.parametrize("words", [each for each in vars(keywords).values() if type(each) is tuple])
def test_the_textmate_grammar_knows_every_keyword(words):
    grammar = json.loads((ROOT / "grammars/alg.tmLanguage.json").read_text(encoding="utf-8"))
    rules = [
        rule["match"]
        for rule in grammar["patterns"]
        if "keyword" in str(rule) or "storage" in str(rule)
    ]
    assert [word for word in words if not any(re.match(x, f"{word} a") for x in rules)] == []
