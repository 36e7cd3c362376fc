"""What makes a law of a table or a machine exact: it is tried on every choice of elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from algebra_dsl.algebras.finite.machines import Machine
from algebra_dsl.laws.interpretation import Interpretation, Verdict
from algebra_dsl.theory import Comparison, HornLaw, Law, Theory

_MOST_MAPS, _MOST_ASSIGNMENTS = 5_000, 100_000


class _Lookup(Interpretation[Any]):
    def __init__(self, theory: Theory, tables: Mapping[str, np.ndarray]) -> None:
        super().__init__(theory)
        self.tables = tables

    def operate(self, operation: str, *arguments: Any) -> Any:
        return self.tables[operation][arguments]

    def generator(self, index: int) -> Any:
        return self.operate(self.theory.generators[index - 1])

    def sample(self, *_: Any) -> Any:
        raise NotImplementedError


def table_counterexample(
    theory: Theory, law: Law, tables: Mapping[str, np.ndarray], size: int
) -> dict[str, int] | None:
    """Elements at which `law` fails, or None if there are none."""
    names, lookup = [each.name for each in law.variables], _Lookup(theory, tables)
    grid = dict(zip(names, np.ix_(*[np.arange(size)] * len(names)), strict=True))
    for equation in law.equations:
        differs = lookup.evaluate(equation.lhs, grid) != lookup.evaluate(equation.rhs, grid)
        if np.any(differs):
            first = np.unravel_index(np.argmax(differs), np.shape(differs) or (1,) * len(names))
            return dict(zip(names, map(int, first), strict=True))
    return None


def horn_cases(
    theory: Theory, law: HornLaw, tables: Mapping[str, np.ndarray], size: int
) -> tuple[bool, dict[str, int] | None]:
    """Whether every premise is met by some elements, and elements at which `law` fails."""
    names, lookup = [each.name for each in law.variables], _Lookup(theory, tables)
    grid = dict(zip(names, np.ix_(*[np.arange(size)] * len(names)), strict=True))

    def hold(comparisons: Sequence[Comparison]) -> np.ndarray:
        found = np.ones((size,) * len(names), dtype=bool)
        for each in comparisons:
            sides = (lookup.evaluate(side, grid) for side in (each.left, each.right))
            found &= {"=": np.equal, "!=": np.not_equal}[each.sign](*sides)
        return found

    is_met = True
    for clause in law.clauses:
        met = hold(clause.premises)
        if (fails := met & ~hold(clause.conclusions)).any():
            first = np.unravel_index(np.argmax(fails), fails.shape)
            return True, dict(zip(names, map(int, first), strict=True))
        is_met &= bool(met.any())
    return is_met, None


def machine_verdict(theory: Theory, law: Law, machine: Machine) -> Verdict:
    """Both sides must lead from every state to the same state, and end with the same label."""
    maps = dict(zip(theory.alphabet, labelled_maps(machine), strict=True))
    identity = np.arange(len(maps[1]))
    for letter in (each for each in maps if each < 0):
        if (maps[letter][maps[-letter]] != identity).any():
            return Verdict(False, f"the inverse of `{theory.generators[~letter]}` does not undo it")
    if theory.holds_freely(law):
        return Verdict(True, "it holds for all maps of states")
    values = _generated(list(maps.values())) if law.variables else []
    values += [identity] * (theory.kind != "semigroup")
    if len(values) > _MOST_MAPS or len(values) ** len(law.variables) > _MOST_ASSIGNMENTS:
        return Verdict(None, "the words move the states in too many ways to try them all")
    pairs = theory.word_pairs(law)
    for chosen in product(values, repeat=len(law.variables)):
        for letter, value in enumerate(chosen, len(theory.generators) + 1):
            maps[letter], maps[-letter] = value, np.argsort(value)
        for sides in pairs:
            ends = [identity, identity]
            for side, word in enumerate(sides):
                for letter in word:
                    ends[side] = maps[letter][ends[side]]
            if (ends[0] != ends[1]).any():
                return Verdict(False, "its sides differ from some state")
    words = " and every choice of words" * bool(law.variables)
    return Verdict(True, f"it was tried on each of the {len(machine):,} states{words}")


def labelled_maps(machine: Machine) -> np.ndarray:
    """`[letters, pairs]`: how each letter moves the pairs of a state and the label it came with."""
    pairs = np.column_stack([machine.targets.ravel(), machine.labels.ravel()])
    pairs, numbers = np.unique([*pairs, (0, machine.empty_label)], axis=0, return_inverse=True)
    return numbers.ravel()[:-1].reshape(machine.targets.shape)[pairs[:, 0]].T


def _generated(maps: list[np.ndarray]) -> list[np.ndarray]:
    """All their products, or else more than `_MOST_MAPS` of them."""
    found = list({each.tobytes(): each for each in maps}.values())
    seen = {each.tobytes() for each in found}
    for element in found:
        for result in (each[element] for each in maps if len(found) <= _MOST_MAPS):
            if result.tobytes() not in seen:
                seen.add(result.tobytes())
                found.append(result)
    return found
