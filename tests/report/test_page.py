import base64
import re
from html.parser import HTMLParser

import algebra_dsl as ad
from algebra_dsl.cli import main
from algebra_dsl.report.mathematics import presentation

TRIANGLE = """# <script>alert(1)</script>
group 三角 = <r, σ1 | r^3, σ1^2, (r σ1)^2>
model M of 三角 {
  algebra matrices(dim=2)
  readout linear(out=2)
  task classification
}
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.figures, self.text = set(), [], {}, ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            svg = base64.b64decode(attributes["src"].partition(",")[2]).decode()
            self.figures[attributes["alt"]] = svg

    def handle_data(self, data):
        self.text += data

    def figure(self, caption):
        return next((svg for alt, svg in self.figures.items() if caption in alt), None)


def test_the_page_has_every_part_loads_nothing_and_keeps_user_text_as_text():
    model = ad.parse(TRIANGLE).compile()
    ad.fit(model, ["r", "σ1", "r σ1", "1"], ["<b>", "odd", "odd", "<b>"], epochs=2, progress=False)
    page = Page(ad.html_report(model, ad.check(model, pairs=500)))
    assert not page.tags & {"script", "b", "link", "iframe"}
    assert all(link.startswith("data:") for link in page.links)
    assert "<script>alert(1)</script>" in page.text
    assert "The check failed" in page.text
    assert "The order of this group is 6" in page.text
    assert all(entry.reason in page.text for entry in model.ledger.values())
    for caption in ("word length", "collapsed", "epoch by epoch"):
        assert page.figure(caption)
    assert ">σ1<" in page.figure("matrix of each generator")
    assert ">σ1<" in page.figure("Cayley")


def test_a_presentation_is_set_as_mathematics():
    shown = re.sub("</?(span|var)[^>]*>", "", presentation(ad.theory("<s1, t | s1^-2 = t>")))
    assert shown == "⟨ s<sub>1</sub>, t | s<sub>1</sub><sup>−2</sup> = t ⟩"


def test_the_command_reports_on_a_theory_without_words(tmp_path, capsys):
    source, out = tmp_path / "sets.alg", tmp_path / "pages" / "sets.html"
    source.write_text("model M of Lattice { algebra vectors(4, meet=min(x, y), join=max(x, y)) }")
    assert main(["report", str(source), "--out", str(out)]) == 0
    page = Page(out.read_text(encoding="utf-8"))
    assert "The check passed" in page.text
    assert "a & (a | b) = a" in page.text
    assert page.figure("Cayley") is None
    assert main(["report", str(source), "--out", str(source)]) == 2
    assert "is not a page" in capsys.readouterr().err
