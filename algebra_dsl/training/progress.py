"""Progress on standard error: a bar in a terminal, and plain lines in a pipe or a log."""

from __future__ import annotations

import sys
from typing import Any

from tqdm import tqdm

from algebra_dsl.training import distributed

_SECONDS_BETWEEN_LINES = 30


class _ProgressLines(tqdm):
    """A line at the start, now and then, and at the end."""

    monitor_interval = 0  # Its thread would redraw every ten seconds.
    disable: bool

    def display(self, *_: Any, **__: Any) -> None:
        shown = "{desc}: step {n}/{total} [{elapsed}<{remaining}{postfix}]"
        print(self.format_meter(**self.format_dict | {"bar_format": shown}), file=self.fp)

    def close(self) -> None:
        if not self.disable:
            self.display()
            self.disable = True
            self._decr_instances(self)


def progress_bar(steps: int, done: int, shown: bool) -> tqdm:
    return (tqdm if sys.stderr.isatty() else _ProgressLines)(
        total=steps,
        initial=done,
        desc="training",
        unit="step",
        file=sys.stderr,
        disable=not shown or distributed.rank() != 0,
        mininterval=0.2 if sys.stderr.isatty() else _SECONDS_BETWEEN_LINES,
    )
