"""`--input` and `--target`, for words and for rows of numbers."""

import io
import sys

import numpy as np
import pytest
import torch

import algebra_dsl as ad
from algebra_dsl.algebras import Algebra, registry
from algebra_dsl.cli import main
from tests.training.helpers import WORDS, WRITHES, command, parse_csv, source, write_csv

TRAIN = ["train", "model.alg", "--data", "data.csv", "--out", "run"]
POINTS = torch.randn(40, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64) / 3
POINTS = POINTS.tolist()
CLASSIFIER = """theory T { op add(x, y) as + }
model M of T { algebra plane() readout linear(out=3) task classification train steps=1 }"""


class Plane(Algebra):
    feature_size = input_size = 2
    input_layout = "one vector of 2 numbers"

    def operate(self, operation, *arguments):
        return sum(arguments)

    def sample(self, sort, extents, count, rng):
        return torch.randn(count, 2, generator=rng)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(registry._registered, "plane", lambda call, context: Plane(context.theory))
    (tmp_path / "model.alg").write_text(
        "theory T { op add(x, y) as + }\n"
        "model M of T { algebra plane() readout linear(out=1) train epochs=150, rate=0.2 }"
    )
    write_csv(tmp_path / "data.csv", ["u", "M", "v"], [[u, u - 2 * v, v] for u, v in POINTS])
    return tmp_path


def predicted(capsys, *flags):
    status, out, err = command(capsys, "predict", "run", "--data", "new.csv", *flags)
    return parse_csv(out) if status == 0 else err


@pytest.mark.parametrize(
    ("flags", "inputs"), [(["--target", "M"], ["u", "v"]), (["--input", "v,u"], ["v", "u"])]
)
def test_a_model_of_numbers_finds_its_columns_by_name(capsys, project, flags, inputs):
    assert "36 rows" in command(capsys, *TRAIN, *flags)[1]
    (project / "new.csv").write_text("note;V;u\nfirst;0,25;1\n")
    header, row = predicted(capsys)
    answer = dict(zip(map(str.lower, header[1:]), map(float, row[1:]), strict=True))
    assert answer == pytest.approx({"u": 1, "v": 0.25, "m": 0.5}, abs=0.02)
    assert ad.load_model("run").record.inputs == inputs
    np.save(project / "new.npy", [[answer[name] for name in inputs]])
    assert predicted(capsys, "--data", "new.npy")[1][-1] == row[-1]
    (project / "new.csv").write_text("a,u\n0.25,1\n")
    assert "no column `v`" in predicted(capsys)


def test_a_model_from_python_takes_the_columns_in_order_and_every_digit(capsys, project):
    model = ad.load("model.alg").compile(dtype=torch.float64)
    model.save("run")
    write_csv(project / "new.csv", ["a", "b"], POINTS)
    answers = [float(row[2]) for row in predicted(capsys)[1:]]
    assert answers == pytest.approx(model(POINTS)[:, 0].tolist(), abs=1e-14)
    (project / "new.csv").write_text(f'{{"point": {POINTS[0]}}}')
    assert float(predicted(capsys)[1][1]) == pytest.approx(answers[0], abs=1e-14)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("u,v,M\n1,2,3\n", [], "`--target M`"),
        ("id,u,v,M\n0,1,2,3\n", ["--target", "M"], "It expects one vector of 2 numbers"),
        ("u,M\n1,3\n", ["--target", "M"], "1 input column(s), `u`, but the model takes 2"),
        ('u,M\n"[1,2,3]",3\n', ["--target", "M"], "has 3 numbers, but the model takes 2"),
        ("u,v,M\n1,2,3\n1,n/a,3\n", ["--target", "M"], "row 3, column `v`: `n/a` is not a number"),
        ("u,v,M\n1,2,3\n1,1e60,3\n", ["--target", "M"], "row 3, column `u`: the row holds"),
        ('u,v,M\n1.5,2.5,"3,500"\n', ["--target", "M"], "decimals or thousands"),
        ("u,v,M\n1,2,3\n", ["--target", "v", "--input", "u", "v"], "cannot be a target"),
        ("u,v,M\n1,2,3\n", ["--target", "mass"], "no column `mass`"),
        ("u,v,M\nm,m,kg\n1,2,3\n", ["--target", "M"], "If it holds units"),
        ("u,v,M\n1,2,up\n3,4,up\n", ["--target", "up"], "row 1: it could be data"),
        ("u,v,M\n1,2,3\na,b,up\n", ["--target", "up"], "row 1: it could be data"),
        ("u,v,M\n" + "1,-1,2\n" * 5 + "5,-5,10\n", ["--target", "M"], "row 7, column `M`: it is"),
        ("1,5,3\n1,2,3\n", ["--target", "3"], "add `--no-header`"),
        ("1,5,3\n", ["--no-header", "--target", "M"], "numbered from 1 to 3"),
        ("u,M\na,1\nb,2\nc,3\n", ["--target", "M", "--one-hot"], "`u` has 3"),
        ("u,M\na,1\nc,3\n", ["--target", "M", "--one-hot", "u=a,b"], "`c` is not one of its"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(capsys, project, content, flags, message):
    (project / "data.csv").write_text(content)
    status, _, err = command(capsys, *TRAIN, *flags)
    assert (status, (project / "run").exists()) == (2, False)
    assert message in err


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("u,v,up\n1,0,up\n0,3,up\n2,5,down\n", ["--target", "up"]),
        ("0,1,2\n2,2,up\n0,2,up\n2,1,down\n", ["--target", "2"]),
        ("1,0,up\n0,3,up\n2,5,down\n", ["--no-header", "--target", "3"]),
        ("# a note\n1 0 up\n0 3 up\n2 5 down\n", ["--no-header", "--target", "3"]),
        ("# u v y\n1.0e+00 0 1.0e+00\n0 3 1.0e+00\n2 5 0.0e+00\n", ["--target", "y"]),
        ("u\tv\ty\n1\t1\t0\tup\n2\t0\t3\tup\n3\t2\t5\tdown\n", ["--target", "y"]),
    ],
)
def test_every_row_of_data_is_used(capsys, project, content, flags):
    (project / "model.alg").write_text(CLASSIFIER)
    (project / "data.csv").write_text(content)
    assert "train       3 rows" in command(capsys, *TRAIN, *flags)[1]
    assert len(ad.load_model("run").record.classes) == 2


@pytest.mark.parametrize(
    ("trained", "held_out", "message"),
    [
        (("1", "0"), "1.0", None),
        (("1.0", "0.0"), "1", None),
        (("True", "False"), "TRUE", None),
        (("cat", "dog"), "Cat", "'Cat' is new, but looks like the class 'cat'"),
        (("1", "0"), "TRUE", "looks like the class 1"),
    ],
)
def test_a_label_in_another_spelling_is_no_new_class(capsys, project, trained, held_out, message):
    (project / "model.alg").write_text(CLASSIFIER)
    (project / "data.csv").write_text("u,v,y\n1,0,{}\n0,1,{}\n".format(*trained))
    (project / "new.csv").write_text(f"u,v,y\n1,0,{held_out}\n")
    err = command(capsys, *TRAIN, "--target", "y", "--validation", "new.csv")[2]
    if message:
        assert message in err
    else:
        assert sorted(map(str, ad.load_model("run").record.classes)) == sorted(trained)


def test_columns_of_codes_become_one_hot(capsys, project):
    """As in the poker file of UCI: a suit and a rank for each card, no header, the class last."""
    (project / "model.alg").write_text(
        "model M of Sym(2) { task regression "
        "algebra equivariant(inputs=vector * (15*scalar), outputs=scalar) }"
    )
    hands = [[1 + k % 2, 1 + k % 13, 2 - k % 2, 13 - k % 11] for k in range(26)]
    write_csv(project / "data.csv", [*hands[0], 0], [[*hand, sum(hand)] for hand in hands[1:]])
    train = [*TRAIN, "--no-header", "--target", 5, "--steps", 2]
    assert "--one-hot" in command(capsys, *train)[2]
    assert "`4` has 11" in command(capsys, *train, "--one-hot")[2]
    assert command(capsys, *train, "--one-hot", "1,2,3", "4=1..13")[0] == 0
    (project / "new.csv").write_text("2,10,1,2\n")
    row = torch.zeros(1, 30).index_fill(1, torch.tensor([1, 2 + 9, 15, 17 + 1]), 1)
    *given, answer = predicted(capsys, "--no-header")[1]
    assert given == ["2", "10", "1", "2"]
    assert float(answer) == pytest.approx(ad.load_model("run")(row).item())


def test_the_column_of_words_is_remembered(capsys, project):
    (project / "model.alg").write_text(source(rest="train epochs=1, polish=false"))
    write_csv(project / "data.csv", ["writhe", "braid"], zip(WRITHES, WORDS, strict=True))
    assert "--input" in command(capsys, *TRAIN)[2]
    assert command(capsys, *TRAIN, "--input", "braid", "--validation", "data.csv")[0] == 0
    (project / "new.csv").write_text("word,braid\ns2,s1\n")
    first, second = ad.predict(ad.load_model("run"), ["s1", "s2"])[:, 0].tolist()
    assert float(predicted(capsys)[1][2]) == pytest.approx(first)
    assert float(predicted(capsys, "--input", "word")[1][2]) == pytest.approx(second)


def test_an_equivariant_model_shows_its_layout_and_sees_every_digit(capsys, project):
    (project / "model.alg").write_text(
        "model M of Lorentz { algebra equivariant(inputs=vector, outputs=scalar) task regression }"
    )
    masses = [0.1 + step / 100 for step in range(20)]
    rows = [[(600**2 + mass**2) ** 0.5, 0, 0, 600, mass] for mass in masses]
    write_csv(project / "data.csv", ["E", "px", "py", "pz", "M"], rows)
    assert "`vector` in columns 1-4" in command(capsys, *TRAIN, "--target", "M", "E")[2]
    status, _, err = command(capsys, *TRAIN, "--target", "M", "--epochs", 1)
    assert (status, "reading E, px, py, pz as `vector`" in err) == (0, True)
    # In float32 the first two energies are one number.
    write_csv(project / "new.csv", ["pz", "py", "px", "E"], [row[3::-1] for row in rows[:2]])
    first, second = (row[-1] for row in predicted(capsys)[1:])
    assert first != second


def test_one_file_may_mix_strand_counts(capsys, project):
    (project / "model.alg").write_text(
        "model M of Braid(4) { invariant markov readout linear(out=1) task regression algebra "
        "local(R=[[q,0,0,0], [0,0,q^2,0], [0,q^2,q-q^3,0], [0,0,0,q]], q=1.1 + 0.4*I) }"
    )
    trefoils = ["{2, {1, 1, 1}}", "[1,1,1]", "{4, {1, 1, 1, -2, 3}}"]
    with_a_circle = ["{3, {1, 1, 1}}", "[1,1,1,2,-2]"]
    rows = [[word, len(word)] for word in trefoils + with_a_circle]
    write_csv(project / "data.csv", ["word", "y"], rows)
    write_csv(project / "new.csv", ["word", "y"], rows)
    assert command(capsys, *TRAIN, "--epochs", 1)[0] == 0
    answers = [float(row[1]) for row in predicted(capsys)[1:]]
    assert answers == pytest.approx([answers[0]] * 3 + [answers[3]] * 2, abs=1e-4)
    assert answers[0] != pytest.approx(answers[3], abs=1e-3)
    write_csv(project / "new.csv", ["word"], [["{2, {1}}"], ["{5, {1}}"]])
    assert "row 3" in predicted(capsys)


def test_output_is_utf8_whatever_the_code_page(project, monkeypatch):
    text = "model M of <α, β | α^2, β^2> { algebra matrices(dim=2) readout linear(out=1) }"
    ad.parse(text).compile().save("run")
    (project / "new.csv").write_text("word\nα β\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert main(["predict", "run", "--data", "new.csv"]) == 0
    assert "α β" in written.getvalue().decode()
