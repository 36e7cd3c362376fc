import csv
import io
import json

import pytest

from algebra_dsl.cli import main


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_words_go_to_standard_output(capsys):
    assert main(["sample", "Cyclic(5)", "--count", "40", "--length", "2..4"]) == 0
    found = rows(capsys.readouterr().out)
    assert {len(json.loads(row["word"])) for row in found} == {2, 3, 4}
    assert [int(row["element"]) for row in found] == [sum(json.loads(r["word"])) % 5 for r in found]


def test_held_out_files_share_no_element(tmp_path):
    paths = {flag: tmp_path / f"{flag}.csv" for flag in ("out", "validation", "test")}
    flags = [text for flag, path in paths.items() for text in (f"--{flag}", str(path))]
    assert main(["sample", "Sym(5)", *flags]) == 0
    parts = [rows(path.read_text()) for path in paths.values()]
    elements = [{row["element"] for row in part} for part in parts]
    assert sum(map(len, parts)) == 1000
    assert all(elements)
    assert len(set.union(*elements)) == sum(map(len, elements))


def test_a_python_function_labels_words(tmp_path, capsys):
    script = tmp_path / "labels.py"
    script.write_text("def writhe(word):\n    return sum(1 if k > 0 else -1 for k in word)\n")
    assert main(["sample", "Braid(3)", "--ball", "1", "--label", f"{script}:writhe"]) == 0
    assert [row["label"] for row in rows(capsys.readouterr().out)] == ["0", "1", "-1", "1", "-1"]
    assert main(["sample", "Braid(3)", "--label", f"{script}:writh"]) == 2
    assert "Did you mean `writhe`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--split", "length"], "needs a file"),
        (["--out", "a.csv", "--test", "a.csv"], "named twice"),
        (["--out", "a.csv", "--test", "missing/b.csv"], "cannot write"),
        (["--out", "a.csv", "--test", "b.csv", "--held-out", "1.5"], "shares"),
        (["--out", "a.csv", "--test", "b.csv", "--split", "length", "--length", "8"], "too few"),
    ],
)
def test_nothing_is_written_after_a_bad_request(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["sample", "Sym(4)", *flags]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
