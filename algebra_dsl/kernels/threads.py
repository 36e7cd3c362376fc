"""Runs native calls on as many threads as torch is set to use.

They are torch's own OpenMP threads where those can be reached. After each of torch's operations
these spin for milliseconds, so any other thread would have to fight them for its core.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

_LEAST_WORK_PER_THREAD = 2_000_000
"""In multiply-adds: a tenth of a millisecond or more, which pays for waking a thread."""

_TEAM_MEMBER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_start_team = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_team_process = os.getpid()  # OpenMP's threads do not survive a fork, and it would wait for them.


def split(items: int, work: int) -> list[slice]:
    """Equal shares of `items`. They depend on sizes alone, so sums over them are reproducible."""
    count = max(1, min(torch.get_num_threads(), items, work // _LEAST_WORK_PER_THREAD))
    return [slice(items * share // count, items * (share + 1) // count) for share in range(count)]


def run_all(jobs: Sequence[Callable[[], int]]) -> list[int]:
    """The results of `jobs`, in any order. No job is still running when this returns or raises."""
    if len(jobs) == 1:
        return [jobs[0]()]
    if _start_team is None or os.getpid() != _team_process:
        with ThreadPoolExecutor(len(jobs)) as pool:
            return list(pool.map(lambda job: job(), jobs))
    waiting = iter(jobs)
    results: list[int] = []
    errors: list[BaseException] = []

    def work(_: object) -> None:
        try:
            for job in waiting:
                results.append(job())
        except BaseException as error:  # ctypes would swallow it, Ctrl-C included.
            errors.append(error)

    # A team of another size than torch's would make OpenMP start and stop threads.
    _start_team(_TEAM_MEMBER(work), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]
    return results + [job() for job in waiting]  # Left over if Ctrl-C came before the `try`.
