"""The speed of `check` and of `law_loss` on words; and the faults and false alarms of `check`.

python -m benchmarks.checking
python -m benchmarks.checking --faults 3
python -m benchmarks.checking --false-alarms 20
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import cycle, product
from statistics import median

import torch
from hypothesis import given, settings
from torch import Tensor

import algebra_dsl as ad
from algebra_dsl.kernels.fixed_words import pad_words
from algebra_dsl.testing import Report, equal_pairs
from examples.sequence_baselines import WordLSTM
from tests.testing.planted import DTYPES, FAMILIES, is_violated, scales
from tests.testing.zoo import B3, CORRECT, sl2

PAIRS = 100_000
FAULT_PAIRS = 2000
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


def loss_overhead(batch: int = 64, length: int = 32) -> None:
    """The loss needs one forward pass over two words for each that it is given."""
    torch.manual_seed(0)
    words = torch.randint(1, 5, (batch, length))
    padded = words * (torch.arange(length) < torch.randint(8, length + 1, (batch, 1)))
    for name, per_position, fed in (("per position", True, words), ("per word", False, padded)):
        net, both = WordLSTM(4, 128, 120, prefixes=per_position), torch.cat([fed, fed])
        ratio = _ratio(
            partial(ad.law_loss, net, "Sym(5)", fed, per_position=per_position),
            partial(net, both),
        )
        print(f"law_loss on an LSTM, {name}: {ratio:.2f}x the time of its forward passes")


def _ratio(first: Callable[[], object], second: Callable[[], object]) -> float:
    def seconds(work: Callable[[], object]) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return median([seconds(first) / seconds(second) for _ in range(41)])


def faults(seeds: int) -> None:
    """The smallest power of ten that is reported as a violation in all seeds, like those above."""
    for name, check in FAMILIES.items():
        cells = []
        for dtype in DTYPES:
            smallest, trials = "none", list(zip(range(seeds), cycle(scales(dtype))))
            for fault in (10.0**-power for power in range(16)):
                if not all(
                    is_violated(check(fault, dtype, scale, seed, pairs=FAULT_PAIRS))
                    for seed, scale in trials
                ):
                    break
                smallest = f"{fault:g}"
            cells.append(f"{dtype}: {smallest}")
        print(f"{name}: {', '.join(cells)}", flush=True)


def false_alarms(seeds: int) -> None:
    """Right models, each seed in another basis and at another scale; and then those of the zoo."""

    def show(name: str, reports: list[Report]) -> None:
        alarms = [report.seed for report in reports if is_violated(report)]
        unclear = sum(not report.passed for report in reports) - len(alarms)
        print(
            f"{name}: false alarms in {alarms or 'none'} of {seeds} seeds, {unclear} inconclusive",
            flush=True,
        )

    for (name, check), dtype in product(FAMILIES.items(), DTYPES):
        trials = zip(range(seeds), cycle(scales(dtype)))
        show(
            f"{name}, {dtype}",
            [check(0.0, dtype, scale, seed, pairs=FAULT_PAIRS) for seed, scale in trials],
        )
    for name, specimen in CORRECT.items():
        model, theory = specimen.build(), specimen.theory
        show(name, [ad.check(model, theory, seed=seed, pairs=FAULT_PAIRS) for seed in range(seeds)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, metavar="SEEDS")
    parser.add_argument("--false-alarms", type=int, metavar="SEEDS")
    arguments = parser.parse_args()
    if arguments.faults:
        faults(arguments.faults)
    if arguments.false_alarms:
        false_alarms(arguments.false_alarms)
    if not (arguments.faults or arguments.false_alarms):
        speed()
        loss_overhead()
