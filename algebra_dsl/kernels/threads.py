"""Runs the parts of a batch on as many threads as torch is set to use."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

_LEAST_WORK_PER_THREAD = 8_000_000
"""In multiply-adds: some tenths of a millisecond, well over the cost of waking a thread."""


def split(items: int, work: int) -> list[slice]:
    """Equal shares of `items`. They depend on sizes alone, so sums over them are reproducible."""
    count = max(1, min(torch.get_num_threads(), items, work // _LEAST_WORK_PER_THREAD))
    return [slice(items * share // count, items * (share + 1) // count) for share in range(count)]


def map_parts(job: Callable[[_Part], _Result], parts: Sequence[_Part]) -> list[_Result]:
    """`job` of each part, in order. The caller's thread takes the first."""
    others = [_pool().submit(job, part) for part in parts[1:]]
    try:
        first = job(parts[0])
    finally:  # Even after Ctrl-C, no buffer may be freed while a thread writes to it.
        results = [other.result() for other in others]
    return [first, *results]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="algebra_dsl")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # Threads do not survive a fork.
