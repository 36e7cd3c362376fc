"""Write files so that a crash or a full disk leaves the old ones whole, and text stays text."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from uuid import uuid4

_FORMULA = r"^'*\s*[=+\-@\t\r＝＋－＠]"
"""How the text begins that a spreadsheet would run."""
_HARMLESS = r"^[+-](?:(?:\d+[.,]?\d*|\.\d+)(?:[eE][+-]?\d+)?)?$"
"""Signed numbers and lone signs, which begin like that too."""

_DRAFT = re.compile(r"\..+\.[0-9a-f]{8}\.partial")


def guard_formula(cell: str) -> str:
    """`cell`, with a `'` before it if a spreadsheet would run it."""
    return f"'{cell}" if re.match(_FORMULA, cell) and not re.match(_HARMLESS, cell) else cell


@contextmanager
def replacing(*paths: str | PathLike[str]) -> Iterator[list[Path]]:
    """Gives a draft to write for each path. Only when all are on disk do they take their places.

    A pipe or a device, such as /dev/stdout, cannot be replaced, and is its own draft.
    """
    places = {Path(path): Path(path).resolve() for path in paths if not _is_stream(Path(path))}
    drafts = {
        path: place.with_name(f".{place.name[:40]}.{uuid4().hex[:8]}.partial")
        for path, place in places.items()
    }
    try:
        yield [drafts.get(Path(path), Path(path)) for path in paths]
        for path, draft in drafts.items():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
        for path, draft in drafts.items():
            draft.replace(places[path])
    except OSError as error:
        # The user has never heard of the draft.
        failed = [path for path, draft in drafts.items() if str(draft) == error.filename]
        if failed or (error.filename is None and len(paths) == 1):
            error.filename = str((failed or paths)[0])
        raise
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def write_atomically(path: str | PathLike[str], content: bytes) -> None:
    with replacing(path) as (draft,):
        draft.write_bytes(content)


def cache_file(name: str) -> Path | None:
    """Where this user may keep a result that only saves time; None if there is no such place."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(home, "algebra_dsl")
    with suppress(OSError):
        if folder.is_absolute():  # It is not for a user without a home.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            return folder / name if os.access(folder, os.W_OK) else None
    return None


def is_draft(path: Path) -> bool:
    """Whether `replacing` made this file. A process that is killed leaves its draft behind."""
    return bool(_DRAFT.fullmatch(path.name))


def _is_stream(path: Path) -> bool:
    # Where standard output is a file, /dev/stdout resolves to it, but must not be renamed over.
    return path.exists() and (not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd")))
