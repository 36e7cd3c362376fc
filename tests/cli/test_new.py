import csv
import io
import runpy
import shlex
from functools import partial

import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.cli import main


def start(job, capsys):
    assert main(["new", "my start", "--job", job]) == 0
    lines = capsys.readouterr().out.splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("  ")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "my start"


@pytest.mark.parametrize("job", ["words", "knots"])
def test_a_starter_of_words_is_right_on_longer_ones_and_warns_of_nothing(job, folder, capsys):
    for command in start(job, capsys):
        assert main(command + ["--pairs", "64"] * (command[0] == "check")) == 0
        printed = capsys.readouterr()
        assert "equal a training word" not in printed.err
        assert "warning" not in printed.out.lower() + printed.err.lower()
    with (folder / "longer.csv").open() as file:
        assert list(csv.reader(io.StringIO(printed.out))) == list(csv.reader(file))


@pytest.mark.slow
def test_the_equivariant_starter_learns_the_force(folder, capsys):
    for command in start("equivariant", capsys):
        assert main(command) == 0
    assert ad.load_model(folder / "run").record.metrics["validation_mse"] < 0.01


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ("check", ["The layer `2` is at fault", "PASSED"]),
        ("latents", ["PASSED"]),
        ("discover", ["times_distributes", "3 generator(s)"]),
    ],
)
def test_a_starter_script_runs(job, expected, capsys, monkeypatch):
    monkeypatch.setattr(ad, "fit", partial(ad.fit, steps=30))  # Exact laws hold at any step.
    ((script,),) = start(job, capsys)
    with torch.random.fork_rng():
        runpy.run_path(script)
    printed = capsys.readouterr().out
    assert [text for text in expected if text not in printed] == []


def test_nothing_is_written_if_one_file_exists(folder, capsys):
    folder.mkdir()
    (folder / "longer.csv").write_text("mine")
    assert main(["new", "my start"]) == 2
    assert "exists already" in capsys.readouterr().err
    assert [path.read_text() for path in folder.iterdir()] == ["mine"]
