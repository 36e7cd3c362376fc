import os
import stat

import pytest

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
