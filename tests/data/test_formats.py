import bz2
import gzip
import io
import json
import lzma
import multiprocessing
import pickle
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest

import algebra_dsl as ad
from algebra_dsl.data import formats, json_rows
from algebra_dsl.data.columns import read_table
from algebra_dsl.syntax import read_words

WORDS, TINY, NAMES = ["s1 s2^-1", "", "σ₂"], [1.5e-12, -2.0, 0.1234567890123456], ["NA", "é", "7"]
FRAME = pl.DataFrame({"y": TINY, "name": NAMES, "word": WORDS})
CSV = FRAME.write_csv()


def parquet(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


def xlsx(*sheets, merged=(), hidden=0):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet()
        sheet.sheet_state = "hidden" if number == hidden else "visible"
        for row in rows:
            sheet.append([None if cell == "" else cell for cell in row])
    for cells in merged:
        sheet.merge_cells(cells)
    book.active = len(sheets) - 1
    book.save(content := io.BytesIO())
    return content.getvalue()


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


SHEET = [FRAME.columns, *FRAME.rows()]
PICTURES = pl.Series([{"bytes": b"\xff", "path": "a.png"}] * 3)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "data", **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CSV.encode()),
        gzip.compress(FRAME.write_ndjson().encode()),
        CSV.encode("utf-16"),
        ("\ufeff" + FRAME.write_csv(separator="\t", line_terminator="\r\n")).encode("utf-16-be"),
        FRAME.write_json(),
        json.dumps(FRAME.to_dicts(), indent=2).encode("utf-16"),
        bz2.compress(CSV.encode()),
        lzma.compress(xlsx(SHEET)),
        zipped(**{"a/": "", "a/b.csv": CSV, "__MACOSX/._b.csv": ""}),
        npy(np.array(FRAME.rows(), [("y", "f8"), ("name", "U2"), ("word", "U9")])),
        xlsx([["Notes"], ["see the next sheet"]], SHEET),
        xlsx([FRAME.columns, [0, "old", "s1"]], SHEET, hidden=1),
        xlsx([["A title"], *SHEET], merged=["A1:C1"]),
        gzip.compress(parquet(FRAME.with_columns(image=PICTURES))),
        parquet(FRAME.with_columns(word=pl.Series([[1, -2], [], [2]]), __index_level_0__=5)),
        xlsx([FRAME.columns, *FRAME.rows()]),
        xlsx([["A title"], [], *([None, *row] for row in [FRAME.columns, *FRAME.rows()])], [[1]]),
    ],
    ids=lambda content: str(len(content)),
)
def test_every_kind_of_file_gives_the_same_values(read, content):
    table = read(content, columns=["word"])
    assert table.names == ("y", "name", "word")
    assert table.words(ad.theory("Braid(3)")).tolist() == [[1, -2], [0, 0], [2, 0]]
    assert table.numbers("y")[:, 0].tolist() == TINY
    assert table.labels("name") == NAMES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(CSV.encode())[:-9], "as gzip"),
        (parquet(FRAME)[:-9], "as Parquet"),
        (xlsx([["word"]])[:-99], "as xlsx"),
        (FRAME.write_json()[:-9], "as JSON"),
        (parquet(FRAME.with_columns(y=pl.Series([1.0, None, 2.0]))), "row 2, column `y`"),
        (parquet(FRAME.with_columns(y=pl.Series([1.0, np.nan, 2.0]))), "value is missing"),
        (xlsx([["word", "y"], [], ["s1", "#DIV/0!"]], []), r"data\[Sheet\].*row 3, column `y`"),
        ('[{"y": 1}, 5]', "row 2: it is not one JSON object"),
        ("1,2\n3,4\n", "no header"),
        (xlsx([["x", "y"], [1, 2], [3, "=A3*2"]]), "row 3, column `y`: the formula has no value"),
        (xlsx([["x", "y"], [1, 2]], merged=["A2:B2"]), "row 2, column `y`: the cell is merged"),
        (zipped(a=CSV, b=CSV), "2 files: `a` and `b`(?s:.*)--sheet"),
        (zipped(mimetype="application/vnd.oasis"), "OpenDocument"),
        (pickle.dumps([1]), "is a pickle"),
        (npy(np.array([None])), "as a NumPy array"),
        ('{"y": "\\ud800"}', "not valid Unicode"),
    ],
    ids=lambda content: str(len(content)),
)
def test_a_damaged_file_is_refused(read, content, message):
    with pytest.raises(ad.AlgebraError, match=message):
        read(content).numbers("y")


@pytest.mark.parametrize("columns", [(), ["y"], ["x,y"]])
@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1.5,2\n-3,2.5e-1\n",
        "Muons of 2011\n\nx;y\n1,5;2\n-3;0,25\n",
        "# x\ty\n1.5\t2\n-3\t0.25\n",
        ",x,y\n0,1.5,2\n1,-3,.25\n",
    ],
)
def test_the_header_of_a_table_of_numbers_is_found(read, content, columns):
    assert read(content, columns=columns).numbers().tolist() == [[1.5, 2], [-3, 0.25]]


def test_names_may_fall_beside_one_that_is_asked_for(read):
    assert read("4000,3998,3996,y\n1,2,3,4\n", columns=["y"]).numbers("y").tolist() == [[4]]


def test_a_cell_that_is_merged_downwards_fills_its_rows(read):
    table = read(xlsx([["word", "y"], ["s1", 1], ["", 2], ["", 3]], merged=["A2:A3"]))
    assert table.labels("y") == [1, 2, 3]
    assert table.words(ad.theory("Braid(3)")).tolist() == [[1], [1], [0]]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (npy(np.array([[[1.5], [2]], [[-3], [0.25]]])), {}),
        (zipped(**{"a.npy": npy([0]), "b.npy": npy([[1.5, 2], [-3, 0.25]])}), {"sheet": "b.npy"}),
        (xlsx([[0, 0]], [[1.5, 2], [-3, 0.25]]), {"header": False, "sheet": "2"}),
        ("1,5;2\n-3;0,25\n", {"header": False}),
        ("Muons\n  1.5   2\n -3.0   0.25\n", {"header": False, "skip": 1}),
    ],
    ids=range(5),
)
def test_columns_without_names_are_numbered(read, content, options):
    table = read(content, **options)
    assert (table.names, table.numbers().tolist()) == (("1", "2"), [[1.5, 2], [-3, 0.25]])


def test_a_json_array_is_read_across_its_blocks(read, monkeypatch):
    monkeypatch.setattr(json_rows, "_BLOCK", 1)
    assert read(json.dumps(FRAME.to_dicts(), indent=1)).labels("name") == NAMES


@pytest.mark.parametrize("start", ["", "x,y\n", '[{"y": "'])
def test_an_endless_line_is_refused(read, monkeypatch, start):
    for module in (formats, json_rows):
        monkeypatch.setattr(module, "MAX_LINE_CHARACTERS", 1000)
    with pytest.raises(ad.AlgebraError, match=r"more than 1,000 characters|cut short"):
        read(gzip.compress(start.encode() + b"1" * 10**6)[:-9])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("content", [CSV, parquet(FRAME)], ids=["csv", "parquet"])
def test_a_forked_child_reads_what_its_parent_has_read(read, tmp_path, content):
    expected, context = read(content).labels("name"), multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(read(content).labels("name")), daemon=True)
    child.start()
    assert results.get(timeout=60) == expected


def test_words_in_the_notations_of_other_data_sets(read):
    cells = ['"{3, {1, -2, 1}}"', "s1.-s2.s1", '"{1, -2, 1}"', "s1 -s2 s1"]
    words = read("\n".join(["braid", *cells])).words(ad.theory("Braid(3)"), "braid")
    assert words.tolist() == [[1, -2, 1]] * 4
    assert read_words(["-u", "u.-v.u"], ad.theory("<u, v>")).tolist() == [[-1, 0, 0], [1, -2, 1]]
    for word, theory in [("u.-v", "monoid <u, v>"), ("u.-uv", "<u, v>"), ("u.-w", "<u, v>")]:
        with pytest.raises(ad.AlgebraError):
            read_words([word], ad.theory(theory))


def test_lists_of_labels(read):
    assert read("word,y\na,1 2\nb,\n").label_lists("y") == [[1, 2], []]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "# Averages for fix 1\n# step x\n1 2.5\n2 3.5\n",
        "# Averages, smoothed\n#\n# step x\n1 2.5\n2 3.5\n",
        "# two words\nstep x\n1 2.5\n2 3.5\n",
        "# made by a, b and c\nstep,x\n1,2.5\n2,3.5\n",
        "# step,x\n1,2.5\n2,3.5\n",
    ],
)
def test_the_header_among_comments_is_found_and_the_file_is_closed(tmp_path, text):
    (path := tmp_path / "log.txt").write_text(text)
    table = read_table(path)
    assert (table.names, table.numbers().tolist()) == (("step", "x"), [[1, 2.5], [2, 3.5]])
