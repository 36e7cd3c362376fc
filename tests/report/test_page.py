import base64
import re
from html.parser import HTMLParser

import pytest
import torch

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


def test_a_check_of_the_users_own_module_gets_a_page():
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Conv2d(1, 2, 3))
    turns = ad.actions.turns()
    checked = ad.check(net, turns, inputs=torch.randn(8, 1, 5, 5), outputs=turns)
    page = Page(ad.html_report(checked))
    assert "The check failed" in page.text
    assert "The layer `1` is at fault" in page.text
    with pytest.raises(ad.AlgebraError, match="not a Sequential"):
        ad.html_report(net)


@pytest.mark.parametrize(
    "block",
    [
        "O(3) { algebra equivariant(inputs=2*vector, outputs=vector, hidden=[scalar + vector]) }",
        "Cyclic(4) { algebra representation(a=[[I]]) }",
        "Braid(3) { algebra local(R=[[1,0,0,0],[0,0,q,0],[0,q,0,0],[0,0,0,1]], q=learned(real)) }",
    ],
)
@pytest.mark.sweep
def test_each_kind_of_model_shows_its_ledger_on_a_page_and_in_a_notebook(block):
    model = ad.parse(f"model M of {block}").compile()
    for html in (ad.html_report(model, ad.check(model, pairs=50)), model._repr_html_()):
        assert all(entry.reason in Page(html).text for entry in model.ledger.values())
