"""The batched search of `check`, against Hypothesis alone; and its false alarms.

python -m benchmarks.checking
python -m benchmarks.checking --false-alarms 100
"""

import argparse
import time
import tracemalloc

import torch
from hypothesis import given, settings
from torch import Tensor

import algebra_dsl as ad
from algebra_dsl.kernels.fixed_words import pad_words
from algebra_dsl.testing import equal_pairs
from tests.testing.zoo import B3, CORRECT, sl2

PAIRS = 100_000
MAX_LENGTH = 12
"""With this limit the words have eight letters on average."""


def speed() -> None:
    shapes = []

    def model(words: Tensor) -> Tensor:
        shapes.append(words.shape)
        return sl2(words)

    ad.check(sl2, B3, pairs=100)
    start = time.process_time()
    report = ad.check(model, B3, pairs=PAIRS, max_length=MAX_LENGTH)
    seconds = time.process_time() - start
    cases = sum(law.cases for law in report.laws)
    length = sum(shape.numel() for shape in shapes) / sum(shape[0] for shape in shapes)
    print(f"{cases:,} pairs of {length:.1f} letters on average: {seconds:.2f} s of CPU")
    speedup = cases / seconds / _plain_rate()
    print(f"  {speedup:.0f}x the rate of Hypothesis with the model in its loop")
    ratio = _peak_memory(PAIRS) / _peak_memory(PAIRS // 4)
    print(f"  {ratio:.2f}x the peak Python memory of a quarter as many pairs")


def _plain_rate(examples: int = 500) -> float:
    @settings(max_examples=examples, database=None, deadline=None, derandomize=True)
    @given(equal_pairs(B3, max_length=MAX_LENGTH, max_rewrites=1))
    def test(pair: tuple[list[int], list[int]]) -> None:
        assert torch.equal(*sl2(pad_words([[0, *word] for word in pair])))

    start = time.process_time()
    test()
    return examples / (time.process_time() - start)


def _peak_memory(pairs: int) -> int:
    tracemalloc.start()
    ad.check(sl2, B3, pairs=pairs, max_length=MAX_LENGTH)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def false_alarms(seeds: int, names: list[str]) -> None:
    """Each correct model with default settings. All of them take ten seconds or so a seed."""
    for name in names:
        specimen = CORRECT[name]
        model = specimen.build()
        failed = [seed for seed in range(seeds) if not ad.check(model, specimen.theory, seed=seed)]
        print(f"{name}: {len(failed)} false alarms in {seeds} seeds {failed or ''}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--false-alarms", type=int, metavar="SEEDS")
    parser.add_argument("--models", nargs="+", choices=CORRECT, default=list(CORRECT))
    arguments = parser.parse_args()
    if arguments.false_alarms:
        false_alarms(arguments.false_alarms, arguments.models)
    else:
        speed()
