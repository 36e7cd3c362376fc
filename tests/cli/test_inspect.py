import json
import subprocess
import sys

import pytest

from algebra_dsl.cli import main
from tests.symbolic.presentations import HIGMAN


def inspect(capsys, *arguments):
    assert main(["inspect", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_json(capsys):
    found = inspect(capsys, "<a, b | a^4, a b = b a^-1>")
    assert found["generators"] == ["a", "b"]
    assert found["relations"] == [[[1, 1, 1, 1], []], [[1, 2], [2, -1]]]
    assert (found["order"], found["abelian_invariants"]) == ("infinite", [0, 2])
    assert found["warnings"] == []


def test_every_notation(capsys, data_folder):
    for line in (data_folder / "notations.jsonl").read_text().splitlines():
        row = json.loads(line)
        arguments = [row["text"], *(["--from", row["from"]] if row.get("from") else [])]
        if "order" in row:
            assert inspect(capsys, *arguments)["order"] == row["order"], row
        else:
            assert main(["inspect", *arguments]) == 2
            assert row["error"] in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("<x, y | x^2 = y^3, x y x = y x y>", "the group is trivial"),
        ("<s, r | s^2, r^2, r^5>", "the generator `r` is trivial"),
        ("permutations(a=(1,2), b=())", "`b` is trivial: it is the identity"),
        ("<a, b, c | b, c b>", "the generators `b` and `c` are trivial"),
        ("<r, f | r^4 = f^2 = f r f r>", "`r^4 = f^2 = f r f r` has no `= 1`"),
    ],
)
def test_warnings(capsys, text, warning):
    assert main(["inspect", text]) == 0
    assert warning in capsys.readouterr().err


def test_the_budget_is_named_when_it_runs_out(capsys):
    assert main(["inspect", HIGMAN, "--seconds", "0.1", "--megabytes", "5"]) == 0
    assert "unknown (within 0.1 s and 5 MB" in capsys.readouterr().out
    assert main(["inspect", "Sym(3)", "--seconds", "-1"]) == 2


def test_a_theory_is_picked_from_a_file(capsys, tmp_path):
    path = tmp_path / "groups.alg"
    path.write_text("group A = <a | a^2>\ngroup B(n) { generators b \n law order: b^n = 1 }")
    assert inspect(capsys, str(path), "--theory", "B(7)")["order"] == 7


def test_theories_without_words_show_their_laws(capsys):
    assert main(["inspect", "SE2"]) == 0
    assert "[J, P] = Q" in capsys.readouterr().out
    lattice = inspect(capsys, "Lattice")
    assert [operation["name"] for operation in lattice["operations"]] == ["meet", "join"]
    assert (len(lattice["laws"]), lattice["order"]) == (6, "unknown")


def test_small_groups_need_no_heavy_import():
    script = (
        "import sys; from algebra_dsl.cli import main;"
        "main(['inspect', '<a, b | a^2, b^3, (a b)^5>']); main(['sample', 'Sym(4)']);"
        "sys.exit(bool({'torch', 'sympy', 'networkx', 'numba', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
