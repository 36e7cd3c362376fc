"""Timing for the benchmarks: the best of several runs, so that a busy moment does not count."""

import time
from collections.abc import Callable, Mapping

_SHORTEST_SAMPLE_SECONDS = 0.05


def best_times(
    jobs: Mapping[str, Callable[[], object]],
    repeats: int = 5,
    budget_seconds: float = 3.0,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Seconds per call of each job, at its best.

    The jobs take turns, so that a change in the machine's speed reaches all of them alike. Each is
    called once beforehand, to warm it. Rounds stop at `repeats`, or once the budget is spent.
    """
    for job in jobs.values():
        job()
    best = dict.fromkeys(jobs, float("inf"))
    deadline = time.perf_counter() + budget_seconds
    for _ in range(repeats):
        for name, job in jobs.items():
            best[name] = min(best[name], _sample(job, clock))
        if time.perf_counter() > deadline:
            break
    return best


def best_time(job: Callable[[], object], repeats: int = 5, budget_seconds: float = 3.0) -> float:
    """Seconds per call of one job, at its best."""
    return best_times({"job": job}, repeats, budget_seconds)["job"]


def _sample(job: Callable[[], object], clock: Callable[[], float]) -> float:
    """The mean over enough calls to dwarf the first, whose caches the job before has emptied."""
    calls, start = 0, clock()
    while (elapsed := clock() - start) < _SHORTEST_SAMPLE_SECONDS or calls == 0:
        job()
        calls += 1
    return elapsed / calls
