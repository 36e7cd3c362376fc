import errno
import json
import shutil
from pathlib import Path

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl import outputs

WORDS = ["a b", "b^-1 a a"]
MODEL = """use "parts/groups.alg"
model M of Klein {
  algebra matrices(dim=3, hidden=[4])
  readout linear(out=2)
}
"""


@pytest.fixture
def program(tmp_path):
    project = tmp_path / "project"
    (project / "parts").mkdir(parents=True)
    (project / "parts" / "groups.alg").write_text("group Klein = <a, b | a^2, b^2, [a, b]>")
    (project / "model.alg").write_text(MODEL)
    program = ad.load(project / "model.alg")
    shutil.rmtree(project)
    return program


@pytest.fixture
def saved(program, tmp_path):
    program.compile(seed=1).save(tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_saved_model_is_complete_without_its_files(program, tmp_path, dtype):
    model = program.compile(seed=3, dtype=dtype)
    model.record.classes = ["да", "нет"]
    with torch.no_grad():
        for weights in model.parameters():
            weights.add_(0.123456789)
    model.save(tmp_path / "run")
    loaded = ad.load_model(tmp_path / "run")
    assert torch.equal(loaded(WORDS), model(WORDS))
    assert (loaded.theory, loaded.ledger, loaded.record) == (
        model.theory,
        model.ledger,
        model.record,
    )


def test_saving_again_replaces_the_model_and_nothing_else(program, saved):
    (saved / "notes.txt").write_text("mine")
    newer = program.compile(seed=2)
    newer.save(saved)
    assert torch.equal(ad.load_model(saved)(WORDS), newer(WORDS))
    assert sorted(path.suffix for path in saved.iterdir()) == [
        ".alg",
        ".json",
        ".safetensors",
        ".txt",
    ]


@pytest.mark.parametrize("writes_that_succeed", [0, 1, 2])
def test_a_full_disk_leaves_the_previous_model_whole(
    program, saved, monkeypatch, writes_that_succeed
):
    outcomes = iter(range(writes_that_succeed))

    def fsync(_descriptor):
        if next(outcomes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(outputs.os, "fsync", fsync)
    with pytest.raises(ad.AlgebraError, match="No space left"):
        program.compile(seed=2).save(saved)
    assert torch.equal(ad.load_model(saved)(WORDS), program.compile(seed=1)(WORDS))


def weights_of(folder):
    return next(folder.glob("*.safetensors"))


def edit_manifest(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: weights_of(run).unlink(), "damaged"),
        (lambda run: weights_of(run).write_bytes(weights_of(run).read_bytes()[:-4]), "checksum"),
        (lambda run: (run / "model.json").write_text("{"), "damaged"),
        (lambda run: (run / "model.json").write_text("[]"), "damaged"),
        (lambda run: (run / "model.json").write_text('{"format": 1}'), "lacks 'weights'"),
        (lambda run: (run / "model.json").unlink(), "not a saved model"),
        (lambda run: edit_manifest(run, weights="../other"), "damaged"),
        (lambda run: edit_manifest(run, sources=3), "damaged"),
        (lambda run: edit_manifest(run, record={"metrics": None}), "damaged"),
        (lambda run: edit_manifest(run, record={"classes": list(range(999))}), "damaged"),
        (lambda run: edit_manifest(run, format=3), "Upgrade"),
    ],
)
def test_a_damaged_or_newer_folder_is_explained(saved, damage, message):
    damage(saved)
    with pytest.raises(ad.AlgebraError, match=message):
        ad.load_model(saved)


@pytest.mark.parametrize(
    ("name", "first_output"), [("demanded", -0.8232323), ("found", -0.6191270)]
)
def test_a_law_that_was_falsely_exact_is_downgraded_with_a_warning(tmp_path, name, first_output):
    folder = Path(__file__).parents[1] / "fixtures" / "false_exact" / name
    for place in (folder, tmp_path):
        with pytest.warns(UserWarning, match="`r1` was exact"):
            model = ad.load_model(place)
        assert model.ledger["r1"].status == "checked"
        assert model(["a b"])[0, 0].item() == pytest.approx(first_output)
        model.save(tmp_path)
