import json

import pytest

from algebra_dsl.cli import COMMANDS, main
from tests.training.helpers import command, source


@pytest.fixture
def model_file(tmp_path):
    path = tmp_path / "model.alg"
    path.write_text(source())
    return path


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"usage: algebra-dsl {name}" in capsys.readouterr().out


def test_explain_gives_the_ledger_and_the_counts(model_file, capsys):
    status, out, _ = command(capsys, "explain", model_file, "--json")
    facts = json.loads(out)
    statuses = {law["name"]: law["status"] for law in facts["laws"] if law["reason"]}
    assert (status, statuses["inverse"], statuses["braid"]) == (0, "exact", "regularized")
    assert facts["parameters"] == {"algebra": 8, "readout": 5, "total": 13}


def test_an_untrained_model_fails_check_with_status_1(model_file, capsys):
    status, out, _ = command(capsys, "check", model_file, "--json")
    report = json.loads(out)
    assert (status, report["passed"]) == (1, False)
    assert [law["name"] for law in report["laws"] if not law["passed"]] == ["braid"]


@pytest.mark.parametrize("name", ["inspect", "explain", "check", "represent", "sample", "rank"])
def test_a_fault_gets_status_2_and_a_caret(name, tmp_path, capsys):
    path = tmp_path / "bad.alg"
    path.write_text("group G = <a | a c>\n")
    status, out, err = command(capsys, name, path)
    assert (status, out) == (2, "")
    assert err.startswith(f"{path}:1:18: error:")
    assert err.splitlines()[2] == " " * 19 + "^"


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--device", "meta"], "device"), (["--model", "N"], "no model `N`")]
)
def test_a_bad_flag_names_the_cause(model_file, capsys, flags, cause):
    status, _, err = command(capsys, "explain", model_file, *flags)
    assert status == 2
    assert cause in err
