"""The state of a run in one file, replaced atomically, from which the run can go on."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.outputs import write_atomically
from algebra_dsl.training.distributed import from_first_rank, rank
from algebra_dsl.training.packing import digest, pack, unpack

FORMAT = 1
FILE_NAME = "checkpoint.safetensors"

_LEAST_SECONDS_BETWEEN = 1.0
_LARGEST_SHARE_OF_TIME = 0.02
_START_OVER = "To start over, use `--force` without `--resume`."


class Checkpoint:
    """`state` holds what each part of a run needs to go on. Only rank 0 touches the disk."""

    def __init__(self, folder: Path, resume: bool = False) -> None:
        self.path = folder / FILE_NAME
        self.state: dict[str, Any] = {}
        self.interrupted = False
        self._resume = resume
        self._run: dict[str, Any] = {}
        self._next_write = 0.0

    def open(self, run: dict[str, Any]) -> None:
        """Begin the run that `run` describes, or take it up where it stopped."""
        self._run = run
        saved = from_first_rank(self._read) if self._resume else None
        if saved is None:
            return
        changed = [name for name, value in run.items() if saved["run"].get(name) != value]
        if changed:
            raise AlgebraError(
                f"cannot resume {self.path.parent}: it was begun with other {listing(changed)}",
                hint=f"Repeat the first command with `--resume` added. {_START_OVER}",
            )
        self.state = saved["state"]

    @property
    def due(self) -> bool:
        return self.interrupted or time.monotonic() >= self._next_write

    def write(self) -> None:
        start = time.monotonic()
        if rank() == 0:
            content = {"run": self._run, "state": self.state}
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                packed = pack({"format": FORMAT, "digest": digest(content), **content})
                write_atomically(self.path, packed)
            except OSError as error:
                raise AlgebraError(
                    f"cannot write {self.path}: {error.strerror or error}",
                    hint="What was there is still whole. Mend the cause, then add `--resume`.",
                ) from error
        end = time.monotonic()
        self._next_write = end + max(_LEAST_SECONDS_BETWEEN, (end - start) / _LARGEST_SHARE_OF_TIME)

    def remove(self) -> None:
        if rank() == 0:
            self.path.unlink(missing_ok=True)

    @contextmanager
    def deferring_interrupts(self) -> Iterator[None]:
        """Let Ctrl-C and SIGTERM set `interrupted`, so that a step is never saved half done."""

        def defer(_number: int, _frame: Any) -> None:
            if self.interrupted:
                raise KeyboardInterrupt
            self.interrupted = True

        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        handlers = {number: signal.signal(number, defer) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            saved = unpack(self.path.read_bytes())
            newer = saved["format"] > FORMAT
            whole = newer or saved["digest"] == digest(
                {key: saved[key] for key in ("run", "state")}
            )
        except (SafetensorError, ValueError, LookupError, TypeError):
            newer = whole = False
        if newer:
            message = (
                f"{self.path} has format {saved['format']}, newer than this release's {FORMAT}"
            )
            raise AlgebraError(message, hint="Upgrade algebra_dsl to resume it.")
        if not whole:
            raise AlgebraError(f"{self.path} is damaged", hint=_START_OVER)
        return saved
