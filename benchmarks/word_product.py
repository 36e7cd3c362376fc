"""`model.represent`, forward and backward, against the paper's method and a plain loop."""

import os
import subprocess
import sys
import tempfile
import time
import timeit

import torch

from algebra_dsl.compiler import Model
from algebra_dsl.kernels import native
from benchmarks.peak import peak_flops
from benchmarks.timing import best_time, best_times
from benchmarks.word_models import (
    exponential_per_token,
    matrix_model,
    plain_loop,
    random_words,
    with_backward,
)

SIZE = 10
# Generators, words, letters, and the target against the paper's method.
CASES = [(2, 128, 8, 35), (9, 128, 64, 500), (2, 32, 4096, 500)]

FIRST_CALL = """
import time, torch
start = time.perf_counter()
import algebra_dsl.kernels
imported = time.perf_counter() - start
from benchmarks.word_models import matrix_model, random_words, with_backward
job = with_backward(matrix_model("Free(2)").represent, random_words(2, 128, 8))
start = time.perf_counter()
job()
print(imported + time.perf_counter() - start)
"""


def seconds_of_methods(model: Model, words: torch.Tensor) -> tuple[float, float, float]:
    """The paper's method, the plain loop and ours."""
    jobs = {
        "paper": with_backward(exponential_per_token, model, words),
        "loop": with_backward(plain_loop, model, words),
        "ours": with_backward(model.represent, words),
    }
    slow = words.numel() > 100_000  # There the paper's method takes seconds, so it runs once.
    once = (
        {"paper": timeit.timeit(jobs.pop("paper"), number=1, timer=time.process_time)}
        if slow
        else {}
    )
    seconds = once | best_times(jobs, repeats=15, clock=time.process_time)
    return seconds["paper"], seconds["loop"], seconds["ours"]


def against_the_paper() -> None:
    peak = peak_flops()
    print(f"Size {SIZE}, float32, one thread. The core's peak is {peak / 1e9:.0f} GFLOP/s.")
    print("generators  words x letters      time  vs paper (target)  vs bmm loop  share of peak")
    for generators, batch, length, target in CASES:
        model, words = matrix_model(f"Free({generators})"), random_words(generators, batch, length)
        torch.testing.assert_close(
            model.represent(words), plain_loop(model, words), rtol=0, atol=5e-3
        )
        paper, loop, ours = seconds_of_methods(model, words)
        print(
            f"{generators:>10}  {f'{batch} x {length}':>15}  {ours * 1e3:5.2f} ms"
            f"  {paper / ours:9.0f}x {f'({target}x)':>6}  {loop / ours:10.1f}x"
            f"  {flops_done(generators, batch, length) / ours / peak:5.0%} done,"
            f" {6 * SIZE**3 * batch * (length - 1) / ours / peak:.0%} by the loop's count"
        )


def flops_done(generators: int, batch: int, length: int) -> int:
    """The kernel's own count: four products for each step along a word, three for each gram."""
    gram_length, grams = native.plan_grams(2 * generators, batch, length, 4 * SIZE**2)
    steps = batch * (-(-length // gram_length) - 1)
    return 2 * SIZE**3 * (4 * steps + 3 * (grams - 2 * generators - 1))


def on_two_threads() -> None:
    model = matrix_model("Free(9)")
    jobs = {
        f"{batch} x {length}": with_backward(model.represent, random_words(9, batch, length))
        for batch, length in [(4096, 64), (1024, 1024)]
    }
    # What the machine allows: two virtual cores may share one real one.
    square = torch.randn(1500, 1500)
    jobs["torch's own product of two large matrices"] = lambda: square @ square
    for name, job in jobs.items():
        seconds: dict[int, list[float]] = {1: [], 2: []}
        for threads in [1, 2] * 4:
            torch.set_num_threads(threads)
            seconds[threads].append(best_time(job, 3))
        speedup = min(seconds[1]) / min(seconds[2])
        print(f"Two threads on {name}: {speedup:.2f}x")


def first_call() -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        cold, warm = (
            float(subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment))
            for _ in range(2)
        )
    print(f"First call in a new process, with imports: {warm:.2f} s (target under 1 s)")
    print(f"The same with an empty cache: {cold:.1f} s")


if __name__ == "__main__":
    torch.set_num_threads(1)
    against_the_paper()
    on_two_threads()
    first_call()
