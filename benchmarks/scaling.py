"""How time and memory grow with the batch, the length and the relations."""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import reduce

import torch
from torch import Tensor

from algebra_dsl.compiler import Model
from benchmarks.timing import best_time, best_times
from benchmarks.word_models import letter_matrices, matrix_model, random_words, with_backward

Job = Callable[[], object]


def word_job(batch: int, length: int) -> Job:
    return with_backward(matrix_model("Free(2)").represent, random_words(2, batch, length))


def law_job(theory: str) -> Job:
    return with_backward(matrix_model(theory).law_loss)


def loop_over_relations(model: Model) -> Tensor:
    """The law loss, one relation at a time, from one table of letters."""
    table = letter_matrices(model).unbind()

    def product(word: tuple[int, ...]) -> Tensor:
        return reduce(torch.matmul, [table[letter] for letter in word or (0,)])

    errors = [(product(r.lhs) - product(r.rhs)).square().sum() for r in model.theory.relations]
    return torch.stack(errors).sum()


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def memory_of(batch: int, length: int) -> tuple[float, float]:
    """A fresh process's peak memory, and how much of it the words and their product added."""
    word_job(1, 8)()
    before = peak_megabytes()
    word_job(batch, length)()
    return peak_megabytes(), peak_megabytes() - before


def memory() -> None:
    shapes = [(1, 1_000_000), (1, 10_000_000), (16_000, 64), (160_000, 64)]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        long, longer, wide, wider = pool.map(memory_of, *zip(*shapes, strict=True))
    print(f"One word of 1,000,000 letters: the process peaks at {long[0]:.0f} MB (target 1,000 MB)")
    for axis, (_, small), (_, large) in [("length", long, longer), ("batch", wide, wider)]:
        print(f"Ten times the {axis}: {small:.0f} MB added, then {large:.0f} MB")


def growth(name: str, small: Job, large: Job) -> None:
    seconds = best_times({"small": small, "large": large})
    print(
        f"{name}: {seconds['small'] * 1e3:.1f} ms, then {seconds['large'] * 1e3:.1f} ms,"
        f" {seconds['large'] / seconds['small']:.1f}x"
    )


def batched_law_loss() -> None:
    model = matrix_model("Sym(50)")
    torch.testing.assert_close(model.law_loss(), loop_over_relations(model), rtol=1e-4, atol=0)
    loop = best_time(with_backward(loop_over_relations, model))
    ours = best_time(with_backward(model.law_loss), 20)
    print(
        f"The law loss of Sym(50), {len(model.theory.relations):,} relations: {ours * 1e3:.1f} ms,"
        f" {loop / ours:.0f}x a loop over relations (target 20x)"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("Forward + backward, size 10, float32, one thread.")
    memory()  # First, because a child process inherits its parent's peak.
    growth("Ten times the batch, from 1,000 x 64", word_job(1000, 64), word_job(10_000, 64))
    growth("Ten times the length, from 32 x 1,000", word_job(32, 1000), word_job(32, 10_000))
    growth("One word of 100,000, then 1,000,000", word_job(1, 100_000), word_job(1, 1_000_000))
    growth(
        "Sym(50), then Sym(157) with ten times the relations",
        *map(law_job, ["Sym(50)", "Sym(157)"]),
    )
    growth(
        "The relation a^1000, then a^1000000", *map(law_job, ["Cyclic(1000)", "Cyclic(1000000)"])
    )
    batched_law_loss()
