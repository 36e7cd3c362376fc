import gzip
import io
import json

import openpyxl
import polars as pl
import pytest

import algebra_dsl as ad
from algebra_dsl.data.columns import read_table
from algebra_dsl.syntax import read_words

WORDS, TINY, NAMES = ["s1 s2^-1", "", "σ₂"], [1.5e-12, -2.0, 0.1234567890123456], ["NA", "é", "7"]
FRAME = pl.DataFrame({"y": TINY, "name": NAMES, "word": WORDS})
CSV = FRAME.write_csv()


def parquet(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


def xlsx(*sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append([None if cell == "" else cell for cell in row])
    book.save(content := io.BytesIO())
    return content.getvalue()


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
        parquet(FRAME),
        parquet(FRAME.with_columns(word=pl.Series([[1, -2], [], [2]]), __index_level_0__=5)),
        xlsx([FRAME.columns, *FRAME.rows()]),
        xlsx([["A title"], [], *([None, *row] for row in [FRAME.columns, *FRAME.rows()])], [[1]]),
    ],
    ids=lambda content: str(len(content)),
)
def test_every_kind_of_file_gives_the_same_values(read, content):
    table = read(content)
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
        (xlsx([["word", "y"], [], ["s1", "#DIV/0!"]], []), r"data\[Sheet\].*row 3, column `y`"),
        ('[{"y": 1}, 5]', "row 2: it is not one JSON object"),
        ("1,2\n3,4\n", "no header"),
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
