import pytest

from algebra_dsl.syntax import Document, parse_document, parse_theory, read_document, read_theory
from tests.syntax.reading import refusal

TEXT = "# Группа\ngroup 群 {\n  generators α, b\n  law 法: α^2 = b\n}\n"


def write(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.alg").write_text(text, encoding="utf-8")
    return folder / f"{next(iter(texts))}.alg"


def test_a_file_as_editors_save_it(tmp_path):
    messy = TEXT.replace("\n", "\r\n").replace("  ", "\t").replace(" ", "\u00a0")
    (tmp_path / "g.alg").write_bytes(messy.encode("utf-8-sig"))
    clean = parse_theory(TEXT)
    assert read_document(tmp_path / "g.alg").theory("群") == clean
    assert parse_document("\ufeff" + messy).theory("群") == clean


def test_composed_and_decomposed_letters_are_one_name():
    assert parse_theory("<\u00e9 | e\u0301^2>").relations[0].lhs == (1, 1)


def test_use_is_relative_transitive_and_shadowed(tmp_path):
    (tmp_path / "lib").mkdir()
    write(
        tmp_path / "lib",
        one='use "base.alg" group One = Base  group Mine = Cyclic(1)',
        two='use "base.alg" model Axes of Base { algebra rotations }',
        base="group Base = Cyclic(5)",
    )
    main = 'use "lib/one.alg" use "lib/two.alg" group Mine = product(One, Base)'
    document = read_document(write(tmp_path, main=main))
    assert document.theory_names == ("Mine",)
    assert document.theory("Mine") == parse_theory("product(Cyclic(5), Cyclic(5))")
    assert (list(document.models), list(document.visible_models)) == ([], ["Axes"])


def test_a_bundle_needs_no_files():
    used = {"name": "b.alg", "text": "group B = Cyclic(3)", "uses": {}}
    user = {"name": "a.alg", "text": 'use "b.alg" group A = B', "uses": {"b.alg": 0}}
    assert Document.from_bundle({"files": [used, user]}).theory("A") == parse_theory("Cyclic(3)")


@pytest.mark.parametrize("bundle", [{}, {"files": []}, {"files": [{"name": "a", "text": 3}]}, None])
def test_a_damaged_bundle(bundle):
    assert "damaged" in refusal(Document.from_bundle, bundle).message


def test_a_cycle_is_shown(tmp_path):
    error = refusal(
        read_document, write(tmp_path, a='use "b.alg"', b='use "c.alg"', c='use "b.alg"')
    )
    assert "b.alg -> c.alg -> b.alg" in error.message
    assert error.span.source.name.endswith("c.alg")


def test_used_files_that_disagree(tmp_path):
    path = write(
        tmp_path, a='use "b.alg" use "c.alg"', b="group G = Free(1)", c="group G = Free(2)"
    )
    assert "define `G`" in refusal(read_document, path).message


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "wide.alg").write_text(TEXT, encoding="utf-16")
    assert "UTF-8" in refusal(read_document, tmp_path / "wide.alg").message
    assert "not a file" in refusal(read_document, tmp_path).message
    assert "no such file" in refusal(read_theory, str(tmp_path / "none.alg")).message
    assert refusal(read_document, write(tmp_path, main='use "none.alg"')).span.text == '"none.alg"'
    assert "limit" in refusal(read_document, write(tmp_path, big="#" * 1_000_001)).message


def test_an_expression_reads_no_file(tmp_path):
    path = write(tmp_path, a="group A = Free(1)")
    assert "can't be used" in refusal(parse_theory, f'use "{path}" group B = A').message


def test_which_theory_a_source_means(tmp_path):
    two = "group A = Cyclic(2) group B(n) = Cyclic(n) group C = Cyclic(4)"
    write(tmp_path, bare="⟨a ∣ a³⟩\n", two=two, model=f"{two} model M of B(5) {{ algebra m }}")

    def order(source, name=None):
        return len(read_theory(str(source), name=name).relations[0].lhs)

    assert order("Cyclic(6/3)") == 2
    assert order(tmp_path / "bare.alg") == 3
    assert order(tmp_path / "two.alg", "B(7)") == 7
    assert order(tmp_path / "model.alg") == order(tmp_path / "model.alg", "M") == 5
    assert "A, B(n) or C" in refusal(read_theory, str(tmp_path / "two.alg")).hint


@pytest.mark.parametrize("read", [parse_document, parse_theory, parse_document("").theory])
def test_only_a_text_is_read(read, tmp_path):
    assert "expected a text" in refusal(read, tmp_path).message


@pytest.mark.parametrize("path", ['"lib.alg"', "'lib.alg'", "“lib.alg”", '"l^2_1.alg"', '"#.alg"'])
def test_a_leading_use_is_not_taken_for_a_paste(tmp_path, path):
    (tmp_path / path[1:-1]).write_text("group B = <b | b^3>")
    (tmp_path / "main.alg").write_text(f"use {path}\ngroup A = <a | a^2>", encoding="utf-8")
    assert read_document(tmp_path / "main.alg").theory("product(A, B)").generators == ("a", "b")
