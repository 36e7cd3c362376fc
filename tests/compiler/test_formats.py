"""Models that earlier releases saved. Never regenerate these fixtures: add a migration."""

import json
from pathlib import Path

import pytest
import torch

import algebra_dsl as ad

FIXTURES = Path(__file__).parents[1] / "fixtures"
SAVED = sorted(path.parent for path in FIXTURES.glob("format*/*/model.json"))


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
    assert {name: entry.status for name, entry in model.ledger.items()} == expected["ledger"]
    if "labels" in expected:
        assert ad.predict(model, expected["inputs"]) == expected["labels"]


def test_every_algebra_has_a_fixture():
    from algebra_dsl.algebras.registry import _BUILT_IN

    assert set(_BUILT_IN) <= {folder.name for folder in SAVED}
