"""Models that earlier releases saved. Never regenerate these fixtures: add a migration."""

import json
import re
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.algebras import Arguments
from algebra_dsl.algebras.signatures import ALGEBRAS
from algebra_dsl.compiler.saving import FORMAT
from algebra_dsl.compiler.settings import TrainSettings
from algebra_dsl.syntax.expand import namespace

FIXTURES = Path(__file__).parents[1] / "fixtures"
SAVED = sorted(path.parent for path in FIXTURES.glob("format*/*/model.json"))
LATEST = list({folder.name: folder for folder in SAVED}.values())
"""Each model once, in the newest format that has it."""


def outputs_of(model, expected):
    if "term" in expected:
        values = {name: torch.tensor(value) for name, value in expected["values"].items()}
        return model.evaluate(expected["term"], **values)
    if "latents" in expected:
        return model.act(expected["inputs"], torch.tensor(expected["latents"]))
    return model(expected["inputs"])


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_a_saved_model_still_gives_its_outputs(folder):
    model, expected = ad.load_model(folder), json.loads((folder / "expected.json").read_text())
    outputs = torch.tensor(expected["outputs"])
    torch.testing.assert_close(outputs_of(model, expected), outputs, rtol=1e-4, atol=1e-5)
    statuses = {name: entry.status for name, entry in model.ledger.items()}
    assert statuses.pop("relative_position", "exact") == "exact"  # The fixtures are older.
    assert statuses == expected["ledger"]
    if "labels" in expected:
        assert ad.predict(model, expected["inputs"]) == expected["labels"]


def test_every_algebra_has_a_fixture_in_the_current_format():
    assert set(ALGEBRAS) <= {folder.name for folder in (FIXTURES / f"format{FORMAT}").iterdir()}


def changed(default):
    if isinstance(default, bool):
        return not default
    if isinstance(default, str):
        return "tanh"
    return (3, 5) if isinstance(default, tuple) else 2 * (default or 1)


def test_no_saved_model_depends_on_the_installed_defaults(monkeypatch):
    """Every default that is read goes through `Arguments.default`, and is changed there."""
    expected = {folder: ad.load_model(folder) for folder in SAVED}
    kept = Arguments.default

    def default(self, name, value):
        is_the_bases = (self.call.name, name) == ("transport", "dim")
        return kept(self, name, value if is_the_bases else changed(value))

    monkeypatch.setattr(Arguments, "default", default)
    monkeypatch.setattr(TrainSettings, "override", lambda self, **_: self)
    with pytest.raises(ad.AlgebraError, match="2 channels do not divide"):
        ad.parse("model M of Sym(3) { algebra matrices(dim=3) }").compile()
    for folder, model in expected.items():
        loaded = ad.load_model(folder)
        torch.testing.assert_close(loaded.state_dict(), model.state_dict())
        loaded.update_ledger()
        for part in ("ledger", "settings", "task"):
            assert getattr(loaded, part) == getattr(model, part), (folder, part)
        assert repr(loaded) == repr(model)
        assert json.dumps(loaded.origin.defaults) == json.dumps(model.origin.defaults)


def test_no_new_model_depends_on_the_installed_prelude(tmp_path):
    text = "model M of Dihedral(5) { algebra equivariant(vector, vector, hidden=[4]) }"
    model, rows = ad.parse(text).compile(), torch.randn(3, 2)
    model.save(tmp_path)
    definitions = namespace.prelude()
    with patch.dict(definitions, Dihedral=definitions["Cyclic"]):
        assert ad.theory("Dihedral(5)") != model.theory
        loaded = ad.load_model(tmp_path)
    assert loaded.theory == model.theory
    assert torch.equal(loaded(rows), model(rows))


def test_the_prelude_keeps_the_definitions_that_format_1_names():
    """Before one changes, `compiler/format1.py` must expand against the earlier text."""

    def definitions(text):
        parts = re.split(r"\n(?=[a-z])", re.sub(r"#.*", "", text))
        return {" ".join(part.split()) for part in parts}

    released = definitions((FIXTURES / "format1" / "prelude.alg").read_text("utf-8"))
    assert len(released) > 20
    assert released <= definitions(namespace.prelude_source().text)
