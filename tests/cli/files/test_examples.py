from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import algebra_dsl as ad
from algebra_dsl.data import formats, tables
from algebra_dsl.data.records import Request
from algebra_dsl.data.tables import open_table
from algebra_dsl.outputs import guard_formula
from algebra_dsl.training.tasks import IGNORED
from tests.training.helpers import build, read_file, write_csv

CLEAN = 'word,y\n"[1,-2]",1.5\n[],-2\n[2],0.25\n'


@cache
def model_for(task, out):
    return build(f"linear(out={out})", task)


@pytest.fixture
def read(tmp_path):
    def read(content, task="regression", out=1, targets=(), **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_file(model_for(task, out), path, targets, **options)

    return read


@pytest.mark.parametrize("chunk", [1, 2**19])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "word;y\n[1,-2];1,5\n[];-2\n[2];0,25\n",
        "word\ty\ns1 s2^-1\t1,5\n\t−2\nσ₂\t2,5E-01\n",
        'word,y\n"[1,-2]","1,5"\n1,-2\n[2],"0,25"\n',
        'Braids: "first" run\n\n WORD ,y,\n"[1,-2]",1.5,\n\n,,\n"",-2,\n  \n[2],+.25,\n\n',
        "Word list 2024\n" + CLEAN,
        "Braids,\n,\n" + CLEAN,
        "# made by a, b and c\n" + CLEAN,
        'word y\n"s1 s2^-1" 1.5\n1 -2\n  [2]   0.25 \n',
        '"word" "y"\n"a" "s1 s2^-1" 1.5\n"b" "" -2\n"c" "s2" 0.25\n',
        "| word | y |\n|:---|---|\n| [1,-2] | 1.5 |\n| | -2 |\n| s2 | 0.25 |\n",
        '"word\n",y\n[1,-2],1.5\n[],-2\n[2],0.25\n',
        "sep=;\nword;y\n[1,-2];1.5\ne;-2\n[2];0.25\n",
        "# word,y\n[1,-2],1.5\n[],-2\n[2],0.25\n",
        '"y", "word"\n"1.5", [1, -2]\n-2, "[]" \n0.25, [2]\n',
        ',word,y\n0,"[1,-2]",1.5\n1,[],-2\n2,[2],0.25\n',
        'word,y\n"s1\n\ns2^-1",1.5\n[],-2\n[2],0.25\n',
        '{"Word": [1, -2], "y": 1.5}\n\n{"y": -2, "Word": ""}\n{"Word": "s2", "y": "0.25"}',
        '{"word": [1, -2], "y": [1.5]}\n{"word": [], "y": [-2]}\n{"word": [2], "y": [0.25]}',
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(read, monkeypatch, content, chunk):
    monkeypatch.setattr(tables, "_CHUNK_CHARACTERS", chunk)
    monkeypatch.setattr(formats, "_HEAD_LINES", 3)
    data = read(content)
    assert data.examples[0].tolist() == [[1, -2], [0, 0], [2, 0]]
    assert data.examples[1].tolist() == [[1.5], [-2], [0.25]]
    assert data.columns == ["y"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("word,y\n\ns1,1\ns1 s3,2\n", r"data.csv:4:1: .*row 4, column `word`: .*s3"),
        ("title\nword,y\ns1,cat\n", r"data.csv:3:4: .*row 3, column `y`: `cat` is not a number"),
        ('word,y\n"s1\ns2",1\ns1,\n', "row 4, column `y`: the cell is empty"),
        ("y,word\n1,s1\n2\n", "row 3, column `word`: the value is missing"),
        ("word,y\ns1,1\ns1,1,5\n", "row 3: it has more cells"),
        ("word,y,\ns1,1,,5\n", "row 2: it has more cells"),
        ('word,y\ns1,1\n"s1,2\ns2,3\n', "row 3: a quote is left open"),
        ('word,y\ns1,"1\ns1,2\ns2,"3\n', "row 2: a quote"),
        ("Braids, first run\n" + CLEAN, "row 1: it could be data(?s:.*)--skip 1"),
        ("Word, length\n" + CLEAN, "row 2(?s:.*)looks like a header.*--skip 1"),
        ("word,y\n" + "s1,2\n" * 6 + ",12\n", "row 8, column `y`: it is the sum"),
        ("s1\t1\ns2\t2\n", "no column `word`(?s:.*)--no-header"),
        ("word,y\ns1,1_0\n", "`1_0` is not a number"),
        ("word,y\ns1,10³\n", "row 2, column `y`: `10³` is not a number"),
        ("word,y\ns1,nan\n", "row 2, column `y`: `nan` is not a finite number"),
        ("word,y\ns1,1\ns1,1e50\n", "row 3, column `y`: .*infinite in float32"),
        ('word,y\ns1,"1,234"\ns2,12\n', "row 2, .*decimals or thousands"),
        ("word;y\ns1;12\ns2;1.234\n", "row 3, .*decimals or thousands"),
        ("word;y\ns1;1,5\ns2;2,5\ns2;1.250\n", "row 4, .*decimals or thousands"),
        ("word;y\ns1;1.234,5\n", "row 2, .*thousands separator"),
        ("word,y\ns1,1\nword,y\ns2,2\n", "row 3, column `y`"),
        ("word,y,z\ns1,1,2\n", "2 target column.*`y` and `z`(?s:.*)--target"),
        ("word,y,y\ns1,1,2\n", "2 columns `y`"),
        ("word\ns1\n", "no column but `word`"),
        ("braid,y\ns1,1\n", "no column `word`(?s:.*)`braid`.*--input"),
        ("word,y\n\n", "no rows"),
        ("", "is empty"),
        ("word,y\ns1,é".encode("cp1252"), "not UTF-8(?s:.*)--encoding"),
        (CLEAN.encode("utf-16-le"), "zero bytes(?s:.*)--encoding"),
        ('{"word": "s1", "y": 1}\n{"word": "s1"}\n', "row 2, column `y`: the value is missing"),
        ('{"y": 1}\n{"word": "s1", "y": 1}\n', "row 1, column `word`"),
        ('{"word": "s1", "y": 1}\n' * 4 + "{oops}\n" * 2, "row 5: it is not one JSON object"),
        ('{"word": "s1", "y": [1]}\n{"word": "s1", "y": [1, 2]}\n', "row 2, .*has 2 numbers"),
    ],
)
def test_a_fault_is_placed_and_named(read, content, message):
    with pytest.raises(ad.AlgebraError, match=message):
        read(content)


def test_target_picks_columns_in_the_order_given(read):
    content = 'Note,word,a,b\n"two\nlines, ""quoted""",s1,1,2\n'
    for targets in (["b", "A"], ["b,a"]):
        data = read(content, out=2, targets=targets)
        assert (data.columns, data.examples[1].tolist()) == (["b", "a"], [[2, 1]])


def test_an_encoding_can_be_named(read):
    content = "word\tcolour\ns1\tgrün\n".encode("cp1252")
    assert read(content, "classification", encoding="cp1252").classes == ["grün"]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["10", "-2"], [-2, 10]),
        (["007", "7"], ["007", "7"]),
        (["word", "x"], ["word", "x"]),
        (["1", "1.0"], ["1"]),
        (["True", "TRUE"], ["True"]),
        (["ｃａｔ", "cat"], ["ｃａｔ"]),
        (["aB", "Ab"], ["Ab", "aB"]),
        (["a", "A"], ["A", "a"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["é\u00a0a", "e\u0301 a"], ["é\u00a0a"]),
        (["NA", "1.0"], ["1.0", "NA"]),
        (["'=1+1", "'tis"], ["'tis", "=1+1"]),
        (['"[1,2,1]"', "[]"], ["[1,2,1]", "[]"]),
    ],
)
def test_labels_stay_as_they_were_written(read, cells, classes):
    assert read("word,y\ns1,{}\ns2,{}\n".format(*cells), "classification", 2).classes == classes


@pytest.mark.parametrize("label", ["Very Good", "very good."])
def test_a_label_that_is_nearly_another_is_refused(read, label):
    with pytest.raises(ad.AlgebraError, match=r"row 3, .* looks like the label `very good`"):
        read(f"word,y\ns1,very good\ns2,{label}\n", "classification", 2)


def test_lists_as_long_as_their_words_label_the_prefixes(read):
    content = 'word,y\ns1^2,"[3,0]"\n[],[]\n"[1,0]","[2, 2]"\ns2,[1]\n'
    targets = read(content, "classification", 4).examples[1]
    assert targets.tolist() == [[3, 0], [IGNORED] * 2, [2, IGNORED], [1, IGNORED]]
    with pytest.raises(ad.AlgebraError, match="row 6, column `y`: it has 1 labels for a word of 2"):
        read(content + "s1 s2,[1]\n", "classification", 4)
    with pytest.raises(ad.AlgebraError, match="row 6, column `y`: it has 2 labels for a word of 1"):
        read(content + 's1,"[1,1]"\n', "classification", 4)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(("[1 0]", "[ 1  0 10]"), [0, 1, 10]), (("['a b' 'c']", "['c' 'c' 'd']"), ["a b", "c", "d"])],
)
def test_prefix_labels_as_numpy_prints_them(read, labels, classes):
    data = read("word,y\ns1 s2,{}\ns2 s1 s2,{}\n".format(*labels), "classification", 3)
    assert (data.per_position, data.classes) == (True, classes)


def test_a_title_as_wide_as_the_table_is_skipped_on_request(read):
    assert read("Word, length\n" + CLEAN, skip=1).examples[1].tolist() == [[1.5], [-2], [0.25]]


def test_words_without_a_header(read):
    data = read("s1 s2\t1,5\ns2 s1\t2\n", header=False)
    assert (data.inputs, data.columns, data.examples[1].tolist()) == (["1"], ["2"], [[1.5], [2]])
    assert read("2,[1,-2]\n3,s1\n", targets=["1"], header=False).examples[0][0].tolist() == [1, -2]


@pytest.mark.parametrize(
    ("named", "marked"), [("utf-8",) * 2, ("utf-16-le", "utf-16"), ("cp1252", "utf-8")]
)
def test_a_byte_order_mark_decides_the_encoding(read, named, marked):
    content = "word,y\ns1,é\n".encode(marked.replace("utf-8", "utf-8-sig"))
    assert read(content, "classification", encoding=named).classes == ["é"]


def test_quoted_prefix_labels_lose_their_quotes(read):
    content = r"""{"word": [1, 2], "y": ["a, \"b\"", "c"]}""" + """\n{"word": [1], "y": "['c']"}"""
    assert read(content, "classification", 2).classes == ['a, "b"', "c"]


def test_only_text_that_could_run_is_guarded():
    risky = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "\tx", " =A1", "'=x"]
    safe = ["-2", "+1.5e-3", "-", "a=b", "'tis", "[1,-2]", ""]
    assert list(map(guard_formula, risky + safe)) == [f"'{r}" for r in risky] + safe


def test_a_first_cell_like_a_zlib_header_is_text(tmp_path):
    with open_table(
        write_csv(tmp_path / "x.csv", ["word"], [["x^2"], [""], [], ["x"]]), Request()
    ) as table:
        assert table.all_rows().cells[:, 0].tolist() == ["x^2", "", "x"]
        assert table.skipped().endswith("skipped 1 blank row(s)")


@settings(max_examples=60)
@given(st.lists(st.lists(st.text('a ,;"[]\n', max_size=6), min_size=2, max_size=2), max_size=4))
def test_cells_are_those_that_the_csv_module_wrote(tmp_path_factory, rows):
    rows = [["s1", *row] for row in [["", ""], *rows]]
    path = write_csv(tmp_path_factory.getbasetemp() / "cells.csv", ["word", "a", "b"], rows)
    with open_table(path, Request()) as table:
        found = table.all_rows().cells.tolist()
    assert found == [[cell.strip() for cell in row] for row in rows]


def test_the_published_braid_data_is_read_whole(data_folder):
    data = read_file(model_for("regression", 3), Path(data_folder, "words", "braid3.csv"))
    assert data.columns == ["p1", "x", "p2"]
    assert [list(tensor.shape) for tensor in data.examples] == [[5461, 6], [5461, 3]]


@pytest.mark.parametrize("cell", ["{} {} {}", '"{},{},{}"', "{};{};{}", '"({}, {}, {})"'])
def test_a_label_for_each_letter_needs_no_brackets(read, cell):
    content = f"word,y\ns1^3,{cell.format(1, 2, 0)}\n[],\ns2,2\n"
    targets = read(content, "classification", 3).examples[1]
    assert targets.tolist() == [[1, 2, 0], [IGNORED] * 3, [2, IGNORED, IGNORED]]
    with pytest.raises(ad.AlgebraError, match="row 5, column `y`: it has 3 labels for a word of 2"):
        read(f"{content}s1 s2,{cell.format(1, 2, 0)}\n", "classification", 3)


def test_labels_that_include_the_empty_prefix_are_refused(read):
    with pytest.raises(ad.AlgebraError, match=r"row 2, .*2 labels for a word of 1"):
        read("word,y\ns1,0 1\ns1^2,0 1 2\ns1^3,0 1 2 0\n", "classification", 3)


@pytest.mark.parametrize(
    "labels", [("1 2 0", "0 2 1", "0 2 1"), ("very good", "good", "good"), ("a", "b", "a")]
)
def test_labels_with_spaces_that_do_not_follow_the_words_are_classes(read, labels):
    content = "word,y\ns1^3,{}\ns2^3,{}\ns1,{}\n".format(*labels)
    assert read(content, "classification", 2).classes == sorted(set(labels))


@pytest.mark.parametrize("name", ["Total", "grand total:", "MEAN"])
def test_a_last_row_that_is_called_a_total_is_refused_in_any_table(read, name):
    content = f"id,word,y\na,s1,1\nb,s2,2\n{name},s1,4\n"
    with pytest.raises(ad.AlgebraError, match=r"row 4, column `id`: .* marks a summary"):
        read(content, targets=["y"])
    assert len(read(content.replace("a,", "sum,"), targets=["y"]).examples[1]) == 3
