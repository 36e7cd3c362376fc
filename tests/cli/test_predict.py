import json

import pytest
import torch

from algebra_dsl import predict
from algebra_dsl.data import tables
from algebra_dsl.training import ragged
from tests.training.helpers import WORDS, WRITHES, build, command, fit, parse_csv, write_csv


@pytest.fixture
def answers(capsys, tmp_path):
    def answers(model, words=WORDS, *flags):
        model.save(tmp_path / "run")
        data = write_csv(tmp_path / "words.csv", ["word"], [[word] for word in words])
        status, out, err = command(capsys, "predict", tmp_path / "run", "--data", data, *flags)
        return parse_csv(out) if status == 0 else (status, out, err)

    return answers


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rows_come_out_in_order_however_they_are_cut(answers, monkeypatch, dtype):
    monkeypatch.setattr(tables, "_CHUNK_CHARACTERS", 300)
    monkeypatch.setattr(ragged, "_SHORT", 1)
    monkeypatch.setattr(ragged, "_FEW_CELLS", 0)
    monkeypatch.setattr(ragged, "_MOST_CELLS_FOR_A_LETTER", 1)
    model = build("linear(out=2)")
    model.record.columns = ["=a", "b, c"]
    header, *rows = answers(model, WORDS, "--dtype", dtype)
    found = torch.tensor([list(map(float, row[1:])) for row in rows], dtype=getattr(torch, dtype))
    assert header == ["word", "'=a", "b, c"]
    assert [row[0] for row in rows] == list(map(str, WORDS))
    rounding = 10 * torch.finfo(found.dtype).eps
    assert torch.allclose(found, model.to(found.dtype)(WORDS), rounding, rounding)


def test_labels_come_back_and_cannot_run(answers):
    model, labels = build("mlp(hidden=[16], out=3)", "classification"), ["-1", '=A1,"x"', "007"]
    signs = [(w > 0) - (w < 0) + 1 for w in WRITHES]
    fit(model, WORDS, [labels[s] for s in signs], epochs=60, batch=32, rate=0.05, validation=0)
    assert [row[1] for row in answers(model)[1:]] == [["-1", '\'=A1,"x"', "007"][s] for s in signs]


@pytest.mark.parametrize("labels", [(0, 1), ("up", 'a,"b"')])
def test_prefix_labels_are_one_list(answers, labels):
    model = build("linear(out=2)", "classification")
    fit(model, WORDS, [[labels[letter < 0] for letter in word] for word in WORDS])
    assert [json.loads(row[1]) for row in answers(model)[1:]] == predict(model, WORDS)
    assert answers(model, [""])[1] == ["", "[]"]


def test_several_outputs_under_one_name_are_one_list(answers):
    model = build("linear(out=2)")
    model.record.columns = ["y"]
    assert json.loads(answers(model, ["s1"])[1][1]) == pytest.approx(model(["s1"])[0].tolist())


def test_identifiers_are_kept_and_true_targets_are_replaced(capsys, tmp_path):
    model = build()
    model.record.columns = ["y"]
    model.save(tmp_path / "run")
    (tmp_path / "new").write_text(";id;Y;word;note\n0;007;5;s1;=1+1\n1;b,2;;s2\n")
    out = command(capsys, "predict", tmp_path / "run", "--data", tmp_path / "new")[1]
    header, *rows = parse_csv(out)
    assert header == ["", "id", "word", "note", "y"]
    assert [row[:4] for row in rows] == [["0", "007", "s1", "'=1+1"], ["1", "b,2", "s2", ""]]
    assert [float(row[4]) for row in rows] == pytest.approx(model(["s1", "s2"])[:, 0].tolist())


def test_a_file_without_rows_gives_the_header(answers):
    assert answers(build(), []) == [["word", "output1"]]


@pytest.mark.parametrize(("word", "cause"), [("s9", "s9"), ("s1^999 s2^-999", "not finite")])
def test_a_word_without_an_answer_is_placed(answers, word, cause):
    status, out, err = answers(build(algebra="matrices(dim=4, scale=2)"), ["s1", word])
    assert (status, out) == (2, "")
    assert "words.csv:3:1: error: row 3, column `word`" in err
    assert cause in err
