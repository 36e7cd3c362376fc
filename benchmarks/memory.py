"""Memory for the benchmarks, as torch's profiler counts it."""

from collections.abc import Callable

from torch.profiler import profile


def allocated_bytes(job: Callable[[], None]) -> int:
    """All that the job allocates, which bounds its peak."""
    with profile(profile_memory=True) as profiler:
        job()
    return sum(max(event.self_cpu_memory_usage, 0) for event in profiler.events())
