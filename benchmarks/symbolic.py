"""The engine's orders beside GAP's and sympy's, and the speed of `sample` and `inspect`.

Sympy runs in a child process under a time limit, because it does not return for some groups.
Orders are timed in processor seconds, and whole commands by the wall clock.
"""

from __future__ import annotations

import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection

from algebra_dsl.symbolic import Engine, to_sympy
from algebra_dsl.syntax import parse_theory
from benchmarks import gap

SYMPY_SECONDS = 3.0
GROUPS = {
    "C6": "Cyclic(6)",
    "D8": "Dihedral(4)",
    "Q8": "<i, j | i^4, i^2 = j^2, i^j = i^-1>",
    "A4": "<a, b | a^2, b^3, (a b)^3>",
    "S4": "Sym(4)",
    "A5": "<a, b | a^2, b^3, (a b)^5>",
    "SL(2,3)": "<s, t | (s t)^2 = s^3, s^3 = t^3>",
    "H3": "Coxeter([[1, 5, 2], [5, 1, 3], [2, 3, 1]])",
    "E6": "Coxeter([[1,2,3,2,2,2], [2,1,2,3,2,2], [3,2,1,3,2,2],"
    " [2,3,3,1,3,2], [2,2,2,3,1,3], [2,2,2,2,3,1]])",
    "M11": "<a, b | a^2, b^4, (ab)^11, (ab^2)^6, ababab^-1abab^2ab^-1abab^-1ab^-1>",
    "F(2,5)": "<a, b, c, d, f | a b = c, b c = d, c d = f, d f = a, f a = b>",
    "AK(2)": "<x, y | x^2 = y^3, x y x = y x y>",
    "Neumann": "<a, b, c | a^b = a^2, b^c = b^2, c^a = c^2>",
    "C2": "<s, r | s^2, r^2, r^5>",
    "order 480": "<a, b | a^120, b^4, a b = b^3 a^41, a^2 b = b a^82>",
    "B3": "Braid(3)",
    "Z^2": "FreeAbelian(2)",
    "Heisenberg": "<x, y, z | x y x^-1 y^-1 = z, x z = z x, y z = z y>",
    "BS(1,2)": "<a, t | t a t^-1 = a^2>",
    "trefoil": "<x, y | x^2 = y^3>",
    "genus 2": "<a, b, c, d | a b a^-1 b^-1 c d c^-1 d^-1>",
    "PSL(2,Z)": "<s, t | s^2, t^3>",
}
LARGER_GROUPS = {
    "M11": GROUPS["M11"],
    "M12": "<a, b | a^2, b^3, (ab)^11, [a, b]^6, (ababab^-1)^6>",
    "J1": "<a, b | a^2, b^3, (ab)^7, (ab (abab^-1)^3)^5, (ab (abab^-1)^6 abab (ab^-1)^2)^2>",
    "PSL(2,29)": "<a, b | a^29, b^2, (ab)^3, (a^4 b a^15 b)^2>",
    "G(3,7,16)": "<a, b, c | a^3, b^7, c^16, (ab)^2, (bc)^2, (ca)^2, (abc)^2>",
    "Sz(8)": "<a, b | a^2, b^4, (ab)^5, (ab^2)^7, [a, b]^13, (abab^-1 ab^2)^7>",
    "F(2,7)": "<a, b, c, d, f, g, h | ab = c, bc = d, cd = f, df = g, fg = h, gh = a, ha = b>",
    "(2,3,7;8)": "<a, b | a^2, b^3, (ab)^7, [a, b]^8>",
    "(8,7|2,3)": "<a, b | a^8, b^7, (ab)^2, (a^-1 b)^3>",
    "B5 / s^3": "group G extends Braid(5) { law cube: s[1]^3 = 1 }",
    "M(2,3,4)": "<a, b, c | b^a = b^2, c^b = c^3, a^c = a^4>",
    "M(3,3,3)": "<a, b, c | b^a = b^3, c^b = c^3, a^c = a^3>",
}
REPEATS = 2


def timed(job: Callable[[], object]) -> tuple[str, float]:
    start = time.process_time()
    return str(job()), time.process_time() - start


def engine_order(text: str) -> tuple[str, float]:
    theory = parse_theory(text)
    return timed(lambda: Engine(theory).order())


def sympy_worker(connection: Connection) -> None:
    """Building the FpGroup is not timed, and neither is the first call's warming up."""
    to_sympy(parse_theory("Sym(3)")).order()
    while True:
        group = to_sympy(parse_theory(connection.recv()))
        connection.send("started")
        connection.send(timed(group.order))


def sympy_orders() -> dict[str, tuple[str, float]]:
    answers, pending = {}, list(GROUPS)
    while pending:
        ours, theirs = multiprocessing.Pipe()
        worker = multiprocessing.Process(target=sympy_worker, args=(theirs,), daemon=True)
        worker.start()
        while pending:
            name = pending.pop(0)
            ours.send(GROUPS[name])
            if not (ours.poll(10 * SYMPY_SECONDS) and ours.recv() and ours.poll(SYMPY_SECONDS)):
                break
            order, seconds = ours.recv()
            answers[name] = (order.replace("oo", "infinite"), seconds)
        worker.kill()
        worker.join()
    return answers


def command_seconds(*arguments: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "algebra_dsl", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def compare_with_gap() -> None:
    """Each side's best of a few runs, so that the engine's loops are compiled and loaded."""
    texts = list(LARGER_GROUPS.values())
    ours = [engine_order(text) for text in texts * REPEATS]
    theirs = gap.orders([parse_theory(text) for text in texts] * REPEATS)
    ratios = []
    for place, name in enumerate(LARGER_GROUPS):
        (order, seconds), (other, other_seconds) = (
            min(side[place :: len(texts)], key=lambda run: run[1]) for side in (ours, theirs)
        )
        if order != str(other):
            raise SystemExit(f"{name}: the engine gives {order}, and GAP {other}")
        ratios.append(seconds / max(other_seconds, 0.001))
        print(f"{name:12}{order:>10}   engine {seconds:.3f} s   GAP {other_seconds:.3f} s")
    print(
        f"the engine takes {statistics.median(ratios):.2f}x GAP's time in the median"
        f" ({min(ratios):.2f}x to {max(ratios):.2f}x)"
    )


def compare_with_sympy() -> None:
    ours = {name: engine_order(text) for name, text in GROUPS.items()}
    theirs = sympy_orders()
    for name, (order, seconds) in ours.items():
        other = f"{theirs[name][1]:.4f} s" if name in theirs else "no answer"
        print(f"{name:12}{order:>10}   engine {seconds:.4f} s   sympy {other}")
        if name in theirs and theirs[name][0] != order:
            raise SystemExit(f"sympy gives {theirs[name][0]} for {name}")
    total, other_total = (sum(side[name][1] for name in theirs) for side in (ours, theirs))
    print(
        f"sympy answered {len(theirs)} of {len(GROUPS)} within {SYMPY_SECONDS:g} s each; on those,"
        f" {other_total:.2f} s against {total:.3f} s: {other_total / total:.0f}x"
    )


def main() -> None:
    if gap.is_installed():
        compare_with_gap()
    else:
        print("GAP is not installed, so it is left out.")
    compare_with_sympy()
    print(f"inspect A5: {command_seconds('inspect', GROUPS['A5']):.2f} s")
    sample = partial(command_seconds, "sample", "Sym(10)", "--count", "100000", "--length", "64")
    for label in ("element", "order", "prefixes"):
        print(f"sample 100,000 x 64 in Sym(10), {label}: {sample('--label', label):.1f} s")


if __name__ == "__main__":
    main()
