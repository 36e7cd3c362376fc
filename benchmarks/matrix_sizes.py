"""`model.represent` and the product of every prefix against plain loops, at sizes 2 to 128."""

from itertools import accumulate

import torch
from torch import Tensor

from algebra_dsl.compiler import Model
from benchmarks.timing import best_times
from benchmarks.word_models import (
    letter_matrices,
    matrix_model,
    plain_loop,
    random_words,
    with_backward,
)

SIZES = [2, 3, 4, 6, 8, 10, 13, 16, 24, 32, 33, 48, 64, 96, 128]
# Generators, words and letters.
CASES = [(2, 1, 2), (2, 32, 8), (9, 32, 32)]


def prefixes(model: Model, words: Tensor) -> Tensor:
    return model.algebra.embed_prefixes(model.algebra.prepare(words))[0]


def loop_of_prefixes(model: Model, words: Tensor) -> Tensor:
    return torch.stack(list(accumulate(letter_matrices(model)[words].unbind(1), torch.bmm)), 1)


def speedups(size: int) -> list[float]:
    pairs = []
    for generators, batch, length in CASES:
        inputs = matrix_model(f"Free({generators})", size), random_words(generators, batch, length)
        pairs.append((with_backward(plain_loop, *inputs), with_backward(Model.represent, *inputs)))
    pairs.append((with_backward(loop_of_prefixes, *inputs), with_backward(prefixes, *inputs)))
    times = [best_times({"loop": loop, "ours": ours}, budget_seconds=0.5) for loop, ours in pairs]
    return [seconds["loop"] / seconds["ours"] for seconds in times]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("Speed over the plain loop, forward + backward, float32, one thread (target 1x)")
    headings = [f"{generators} gens, {batch} x {length}" for generators, batch, length in CASES]
    print("size" + "".join(f"{heading:>18}" for heading in [*headings, "its prefixes"]))
    for size in SIZES:
        print(f"{size:>4}" + "".join(f"{ratio:>17.1f}x" for ratio in speedups(size)), flush=True)
