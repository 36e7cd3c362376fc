"""The start-up of `predict` and `explain` against `import torch`; then a million short words."""

import compileall
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import algebra_dsl

ROWS = 1_000_000
MODEL = """model M of Braid(3) {
  algebra matrices(dim=6)
  readout mlp(hidden=[128], out=3, bias=false)
  task regression
}"""
NOTATIONS: dict[str, Callable[[list[int]], str]] = {
    "Tietze lists": lambda word: '"[' + ",".join(map(str, word)) + ']"',
    "generator names": lambda word: " ".join(f"s{k}" if k > 0 else f"s{-k}^-1" for k in word),
}

_BLOCK = 100_000
_REPEATS = 3


def write_words(path: Path, rows: int, spell: Callable[[list[int]], str]) -> None:
    """Random words of 1 to 12 letters."""
    rng = random.Random(0)
    words = (rng.choices((1, 2, -1, -2), k=rng.randint(1, 12)) for _ in range(min(rows, _BLOCK)))
    block = "".join(f"{spell(word)}\n" for word in words)
    with path.open("w") as file:
        file.writelines(["word\n", *[block] * max(1, rows // _BLOCK)])


def measure(folder: Path, rows: int, spell: Callable[[list[int]], str]) -> tuple[float, float]:
    """The seconds and the peak megabytes of the whole command."""
    data, answers = folder / "words.csv", folder / "answers.csv"
    write_words(data, rows, spell)
    command = [sys.executable, "-m", "algebra_dsl", "predict", str(folder), "--data", str(data)]
    with answers.open("w") as output:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        seconds = time.perf_counter() - start
    with answers.open() as output:
        if status or sum(1 for _ in output) != rows + 1:
            raise RuntimeError("predict did not answer every row")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def compare_start_up(folder: Path) -> None:
    """The commands take turns, and the fastest run of each counts."""
    # As pip does on installing. Torch has its byte code too.
    compileall.compile_dir(Path(algebra_dsl.__file__).parent, quiet=2)
    data, ours = folder / "words.csv", ["-m", "algebra_dsl"]
    write_words(data, 100, NOTATIONS["generator names"])
    commands = {
        "import torch": ["-c", "import torch"],
        "predict": [*ours, "predict", str(folder), "--data", str(data)],
        "explain": [*ours, "explain", str(folder)],
    }
    runs = [[_times(command) for command in commands.values()] for _ in range(_REPEATS)]
    best = [tuple(map(min, zip(*each, strict=True))) for each in zip(*runs, strict=True)]
    for name, (wall, processor) in zip(commands, best, strict=True):
        ratios = f"{wall / best[0][0]:.2f}x `import torch`, {processor / best[0][1]:.2f}x"
        print(f"{name}: {wall:.2f} s, {ratios} in processor time")


def _times(arguments: list[str]) -> tuple[float, float]:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        # Torch stays out of this process, whose memory would count as its children's.
        save = "import sys, algebra_dsl as ad; ad.parse(sys.argv[1]).compile().save(sys.argv[2])"
        subprocess.run([sys.executable, "-c", save, MODEL, name], check=True)
        folder, lists = Path(name), NOTATIONS["Tietze lists"]
        measure(folder, 1, lists)  # Warms the kernel's cache.
        compare_start_up(folder)
        start_up, _ = measure(folder, 1, lists)
        _, small = measure(folder, ROWS // 10, lists)
        print(f"start-up {start_up:.1f} s; peak memory at {ROWS // 10:,} rows {small:.0f} MB")
        for notation, spell in NOTATIONS.items():
            seconds, peak = measure(folder, ROWS, spell)
            print(
                f"{ROWS:,} rows of {notation}: {ROWS / seconds:,.0f} rows/s with start-up, "
                f"{ROWS / (seconds - start_up):,.0f} without; "
                f"{peak:.0f} MB, {peak / small:.2f}x that of a tenth of the rows"
            )


if __name__ == "__main__":
    main()
