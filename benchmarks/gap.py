"""Orders of presented groups from GAP (Debian's `gap-core`), for comparison."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence

from algebra_dsl.theory import Theory
from algebra_dsl.theory.words import free_reduce, invert

_PRELUDE = """
SizeScreen([4096]);;
Presented := function(rank, relators)
  local free;
  free := FreeGroup(rank);
  return free / List(relators, w -> AssocWordByLetterRep(FamilyObj(One(free)), w));
end;;
Size(Presented(2, [[1, 1], [2, 2, 2], [1, 2, 1, 2, 1, 2, 1, 2, 1, 2]]));;
Timed := function(group)
  local start, order;
  start := Runtime();
  order := Size(group);
  Print(order, " ", Runtime() - start, "\\n");
end;;
"""


def is_installed() -> bool:
    return shutil.which("gap") is not None


def orders(theories: Sequence[Theory]) -> list[tuple[int, float]]:
    """`Size` of each finite group, and its processor seconds. Starting GAP is not counted."""
    calls = [f"Timed(Presented({len(each.generators)}, {_relators(each)}));;" for each in theories]
    script = "\n".join([_PRELUDE, *calls, "QUIT;"])
    command = ["gap", "-q", "-b", "-A", "--quitonbreak"]
    printed = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
    rows = (line.split() for line in printed.stdout.splitlines())
    return [(int(order), int(milliseconds) / 1000) for order, milliseconds in rows]


def _relators(theory: Theory) -> list[list[int]]:
    return [list(free_reduce(each.lhs + invert(each.rhs))) for each in theory.relations]
