import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch

import algebra_dsl as ad

pytest_plugins = ["pytester"]

PLUGIN = "algebra_dsl.pytest_plugin"
LINE = "lie Line { generators S, T  law stretch: [S, T] = T }\n"
EXACT = LINE + "model Fixed of Line { algebra representation() }\n"
LEARNED = "model Learned of Line { algebra matrices(dim=2) }\n"


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    # pytester forgets the modules that a run imports, and torch's can't be imported twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda _: None)

    def outcomes(*arguments):
        recorded = pytester.inline_run("-p", PLUGIN, "--strict-markers", *arguments)
        assert not recorded.getfailedcollections()
        calls = (x for x in recorded.getreports("pytest_runtest_logreport") if x.when == "call")
        return {x.nodeid: x.longreprtext if x.failed else None for x in calls}

    return outcomes


def test_each_law_is_a_test_and_each_model_is_checked_once(pytester, run, monkeypatch):
    pytester.makefile(".alg", models=EXACT + LEARNED, theories=LINE)
    reports, check = [], ad.check
    monkeypatch.setattr(ad, "check", lambda model: reports.append(check(model)) or reports[-1])
    found = run("--alg")
    assert len(reports) == 2
    laws = [f"models.alg::{each.subject}::{law.name}" for each in reports for law in each.laws]
    assert list(found) == laws
    [(name, message)] = ((name, text) for name, text in found.items() if text)
    assert name == "models.alg::Learned::stretch"
    assert str(reports[1]) in message
    assert "untrained" in message
    assert set(run("--alg", "-m", "not untrained")) == set(laws) - {name}


def test_nothing_is_collected_without_the_flag(pytester, run):
    pytester.makefile(".alg", models=EXACT)
    assert run() == {}


def test_a_fault_in_a_file_is_one_failure_and_the_rest_runs(pytester, run):
    wrong = "model Wrong of Line { algebra matrices(dims=2) }"
    pytester.makefile(".alg", cut="\ngroup G = <a | a^>", models=EXACT + wrong)
    found = run("--alg")
    assert "cut.alg:1:18: error" in found.pop("cut.alg::parse")
    assert "models.alg:3:40: error" in found.pop("models.alg::Wrong")
    assert set(found.values()) == {None}


@pytest.mark.parametrize(("weight", "cause"), [(0.0, "FAILED"), (torch.nan, "NaN")])
def test_a_saved_model_that_collapsed_or_has_nan_weights_fails(pytester, run, weight, cause):
    model = ad.parse(LINE + LEARNED).compile()
    torch.nn.init.constant_(model.algebra.generators, weight)
    model.save(pytester.path / "saved")
    found = run("--alg", "-m", "not untrained")
    assert list(found) == [f"saved/model.json::Learned::{law}" for law in model.ledger]
    assert all(cause in message for message in found.values())


def test_a_saved_model_is_tested_with_its_weights(pytester, run):
    model = ad.parse(LINE + LEARNED).compile()
    model.algebra.generators.data = torch.tensor([[[1.0, 0], [0, 0]], [[0, 1], [0, 0]]])
    model.save(pytester.path / "saved")
    pytester.makefile(".json", model="{}")
    assert list(run("--alg").values()) == [None] * len(model.ledger)
    next(pytester.path.glob("saved/weights-*")).write_bytes(b"")
    [message] = run("--alg").values()
    assert "damaged" in message


def test_the_entry_point_imports_nothing_slow():
    root = Path(__file__).parents[1]
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    assert list(project["entry-points"]["pytest11"].values()) == [PLUGIN]
    slow = {"torch", "numpy", "sympy", "lark", "hypothesis"}
    code = f"import sys, {PLUGIN}; assert not {slow} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=root, check=True)
