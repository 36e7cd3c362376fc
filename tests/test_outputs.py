import os
import stat

import pytest

from algebra_dsl.cli import main
from algebra_dsl.outputs import guard_formula, is_draft, replacing, write_atomically


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_no_file_is_replaced_unless_all_are_written(tmp_path, monkeypatch):
    synced = []

    def full_at_the_second(descriptor):
        if synced:
            raise OSError(28, "No space left on device")
        synced.append(descriptor)

    def write_both():
        with replacing(tmp_path / "a", tmp_path / "b") as drafts:
            assert all(map(is_draft, drafts))
            for draft in drafts:
                draft.write_text("new")

    (tmp_path / "a").write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_at_the_second)
        with pytest.raises(OSError, match="No space"):
            write_both()
    assert contents(tmp_path) == {"a": "old"}
    write_both()
    assert contents(tmp_path) == {"a": "new", "b": "new"}


def test_a_link_and_the_permissions_stay(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(tmp_path / "pipe", b"through")
    assert os.read(reader, 99) == b"through"
    os.close(reader)


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        write_atomically(tmp_path / "nowhere" / "a", b"")
    assert caught.value.filename == str(tmp_path / "nowhere" / "a")


def test_only_text_that_could_run_is_guarded():
    risky = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "\tx", " =A1", "'=x"]
    safe = ["-2", "+1.5e-3", "-", "a=b", "'tis", "[1,-2]", ""]
    assert list(map(guard_formula, risky + safe)) == [f"'{text}" for text in risky] + safe


def test_sample_on_a_full_disk_keeps_the_old_files(tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.chdir(tmp_path)
    sample = ["sample", "Sym(4)", "--out", "a.csv", "--test", "b.csv", "--held-out", "0.9"]
    assert main([*sample, "--count", "50"]) == 0
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))  # Room for a.csv alone.
    try:
        status = main([*sample, "--count", "5000", "--length", "64"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, contents(tmp_path)) == (2, before)


def test_the_labels_of_sample_cannot_run(tmp_path, capsys):
    (tmp_path / "f.py").write_text("def label(word): return {'=x': '=1+1', 'n': -1}")
    assert main(["sample", "Cyclic(1)", "--ball", "0", "--label", f"{tmp_path}/f.py:label"]) == 0
    assert capsys.readouterr().out == "word,'=x,n\n[],'=1+1,-1\n"
