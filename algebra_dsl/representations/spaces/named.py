"""The spaces that a theory's names stand for: `vector`, `regular`, `det`, and a user's own."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np

from algebra_dsl.concrete.orbits import regular_action
from algebra_dsl.concrete.points import are_odd
from algebra_dsl.errors import AlgebraError
from algebra_dsl.representations.evaluation import Floats, Integers
from algebra_dsl.representations.facts import TheoryFacts
from algebra_dsl.representations.find import find_representation
from algebra_dsl.representations.given import read_generators, read_matrix
from algebra_dsl.representations.lie.harmonics import harmonic_matrices, turns_space
from algebra_dsl.representations.natural import natural_matrices
from algebra_dsl.representations.spaces.irreps import Irrep
from algebra_dsl.representations.spaces.pieces import LARGEST_SPLIT
from algebra_dsl.representations.spaces.space import Atom, Space, gathered, scalars
from algebra_dsl.representations.verification import is_representation, require_laws
from algebra_dsl.theory import Theory

Remember = Callable[[str, Callable[[], Any]], Any]
"""Gives the JSON value that a search finds, or found before under the same key."""

_STANDARD = re.compile(r"(vector|regular|det)([1-9]\d{0,5})?")
_ROUNDING = 1e-13


class NamedSpaces:
    """The spaces of a group or Lie group by name, each built once.

    Every atom has a move for each of the theory's generators, then for each discrete one.
    """

    def __init__(self, theory: Theory, remember: Remember | None = None) -> None:
        self.theory = theory
        self._factors = theory.factors or (theory,)
        if any(factor.kind not in ("group", "lie") for factor in self._factors):
            raise AlgebraError(
                f"spaces need a group or a Lie algebra, and {theory.name} is neither",
                hint="Write a group such as `Sym(5)`, `O(3)` or `<r, f | r^4, f^2, (r f)^2>`.",
            )
        self.continuous, self.count = _counts(theory)
        self._remember = remember or (lambda _key, search: search())
        self._spaces: dict[str, Space] = {"scalar": scalars(1)}
        self._atoms: list[Atom] = []
        self._waiting: dict[str, Callable[[], Any]] = {}
        self.proved = True
        """False once given matrices have kept some law only on the words that were tried."""

    @property
    def unused(self) -> list[str]:
        """The names that were defined, and that no space has asked for."""
        return list(self._waiting)

    @property
    def names(self) -> list[str]:
        numbered = [f"vector[{number}]" for number in range(1, len(self.theory.factors) + 1)]
        plain = (name for name in (*self._spaces, *self._waiting) if not _STANDARD.fullmatch(name))
        return [*plain, "vector", *numbered, "regular", "det"]

    def get(self, name: str) -> Space | None:
        """`vector[2]` is spelled `vector2`."""
        if name in self._waiting:
            self._spaces[name] = self._given(name, self._waiting.pop(name)())
        if name not in self._spaces and (match := _STANDARD.fullmatch(name)):
            self._spaces[name] = self._standard(match[1], int(match[2] or 0))
        return self._spaces.get(name)

    def define(self, name: str, read: Callable[[], Any]) -> None:
        """`read` gives a Space, a representation, or each generator's matrix or permutation."""
        if name == "scalar":
            raise AlgebraError("`scalar` always means one number that stays put")
        self._waiting[name] = read

    def dual(self, space: Space) -> Space:
        duals = {atom: self._unique(atom.dual()) for atom in space.atoms}
        terms = space.terms.items()
        return gathered((tuple(duals[atom] for atom in atoms), places) for atoms, places in terms)

    def harmonics(self, irrep: Irrep) -> Space:
        """Those of `vector`, or in a product, of the one factor that turns space."""
        turning = {}
        for number, factor in enumerate(self._factors, 1):
            suffix = str(number) if self.theory.factors else ""
            if factor.kind == "lie" and (space := self._named(f"vector{suffix}")).size == 3:
                vector = Atom("", space.matrices(self.count, self.continuous), self.continuous)
                if turns_space(vector):
                    turning[suffix] = vector
        if len(turning) != 1:
            fault = "has several such factors" if turning else "is neither"
            raise AlgebraError(
                f"`{irrep}` is a space of O(3) or SO(3), and {self.theory.name} {fault}",
                hint="Use `scalar`, `vector` and their products.",
            )
        [(suffix, vector)] = turning.items()
        proper = Irrep(irrep.degree, irrep.degree % 2 == 1)
        matrices = harmonic_matrices(vector, irrep.degree)
        space = self._space_of(Atom.of(str(proper), matrices, self.continuous))
        return space if irrep == proper else self._named(f"det{suffix}") * space

    def _given(self, name: str, value: Any) -> Space:
        if isinstance(value, Space):
            return value
        matrices = self._verified(name, value)
        return self._space_of(Atom.of(name, matrices, self.continuous))

    def _standard(self, kind: str, number: int) -> Space:
        count = len(self._factors)
        if number > count:
            factors = f"has {count} factors" if self.theory.factors else "is not a product"
            hint = f"`{kind}[k]` belongs to the k-th group of a `product(...)`."
            raise AlgebraError(
                f"there is no `{kind}[{number}]`: {self.theory.name} {factors}", hint=hint
            )
        name = f"{kind}[{number}]" if number and count > 1 else kind
        if kind == "det":
            return self._det(name, self._named(f"vector{number or ''}"))
        if not number:
            parts = [self._named(f"{kind}{each}") for each in range(1, count + 1)]
            return reduce(add if kind == "vector" else mul, parts)
        factor = self._factors[number - 1]
        moves = _regular(factor) if kind == "regular" else self._vector(factor, name)
        return self._space_of(self._spread(name, moves, number - 1))

    def _named(self, name: str) -> Space:
        space = self.get(name)
        assert space is not None
        return space

    def _vector(self, factor: Theory, name: str) -> Floats | Integers:
        if not factor.factors and (natural := natural_matrices(factor)):
            return natural.moves
        if factor.factors:
            inner = NamedSpaces(factor, lambda key, search: self._remember(name + key, search))
            return inner._named("vector").matrices(inner.count, inner.continuous)
        return np.array(self._remember(name, lambda: _listed(find_representation(factor))))

    def _spread(self, name: str, moves: Floats | Integers, place: int) -> Atom:
        """The atom on which one factor acts by `moves`, and the others do nothing."""
        before = np.sum([(0, 0), *map(_counts, self._factors[:place])], axis=0)
        flows, count = _counts(self._factors[place])
        numbers = np.arange(count) + before[0]
        numbers[flows:] += self.continuous + before[1] - 2 * before[0] - flows
        size = moves.shape[1]
        still = Atom(name, np.tile(np.arange(size), (self.count, 1)), self.continuous)
        spread = still.moves if moves.ndim == 2 else still.matrices()
        spread[numbers] = moves
        return still if moves.ndim == 2 else Atom.of(name, spread, self.continuous)

    def _det(self, name: str, vector: Space) -> Space:
        signs = np.ones(self.count - self.continuous)
        for atoms, places in vector.terms.items():
            for atom in atoms:
                moves = atom.moves[self.continuous :]
                odd = are_odd(moves) if atom.permuted else np.linalg.slogdet(moves)[0] < 0
                signs *= np.where(odd, -1, 1) ** (places.size // atom.size)
        matrices = np.concatenate([np.zeros(self.continuous), signs]).reshape(-1, 1, 1)
        return self._space_of(Atom.of(name, matrices, self.continuous))

    def _space_of(self, whole: Atom) -> Space:
        """One term for each set of coordinates that the generators keep among themselves."""
        terms = []
        blocks = whole.blocks()
        for number, (atom, places) in enumerate(blocks, 1):
            name = whole.name if len(blocks) == 1 else f"{whole.name}.{number}"
            named = Atom(name, atom.moves, self.continuous)
            terms.append(((self._unique(named),) if named.moved_by.any() else (), places))
        return gathered(terms)

    def _unique(self, atom: Atom) -> Atom:
        """The first atom that moves as this one does."""
        for known in self._atoms:
            if known.moves.shape == atom.moves.shape:
                axes = tuple(range(1, atom.moves.ndim))
                gaps = np.abs(known.moves - atom.moves).max(axes)
                if (gaps <= _ROUNDING * np.abs(atom.moves).max(axes)).all():
                    return known
        if any(known.name == atom.name for known in self._atoms):
            return self._unique(Atom(f"{atom.name}'", atom.moves, atom.continuous))
        self._atoms.append(atom)
        return atom

    def _verified(self, name: str, given: Any) -> Floats:
        theory = self.theory
        if theory.kind == "lie":
            matrices = _read_lie_matrices(theory, name, given)
            require_laws(theory, matrices[: self.continuous])
            if any(np.linalg.slogdet(matrices[self.continuous :])[0] == 0):
                raise AlgebraError(f"a discrete generator's matrix in `{name}` has no inverse")
            return matrices
        matrices = read_generators(theory, getattr(given, "matrices", given))
        require_laws(theory, matrices)
        if theory.identities or not is_representation(TheoryFacts(theory), matrices):
            self.proved = False
        return matrices


def _counts(theory: Theory) -> tuple[int, int]:
    """How many generators are continuous, and how many there are with the discrete ones."""
    listed = len(theory.generators)
    return (listed, listed + theory.discrete_count) if theory.kind == "lie" else (0, listed)


def _regular(theory: Theory) -> Integers:
    """The elements in the order of their first words, where a generator takes x to x g."""
    facts = None if theory.kind == "lie" else TheoryFacts(theory)
    if facts is None or facts.size is None:
        raise AlgebraError(
            f"`regular` needs a finite group, and {theory.name} is not known to be one",
            hint="Use `vector` and its products.",
        )
    if facts.size > LARGEST_SPLIT or (action := facts.action) is None:
        raise AlgebraError(
            f"`regular` has a coordinate for each element of {theory.name}, "
            f"and the limit is {LARGEST_SPLIT:,}",
            hint="Use `vector` and its products.",
        )
    table = regular_action(action, facts.size, is_order=True)
    assert table is not None
    return table.astype(np.int64)


def _listed(representation: Any) -> list[Any]:
    """Its matrices, and then those of any discrete generators."""
    discrete = getattr(representation, "discrete", None)
    return representation.matrices.tolist() + ([] if discrete is None else discrete.tolist())


def _read_lie_matrices(theory: Theory, name: str, given: Any) -> Floats:
    """Those of the generators, then those of the discrete ones."""
    if hasattr(given, "matrices"):
        given = _listed(given)
    if isinstance(given, Mapping) and set(given) - {"discrete"} == set(theory.generators):
        given = [*(given[each] for each in theory.generators), *given.get("discrete", ())]
    listed = given.tolist() if hasattr(given, "tolist") else given
    matrices = [read_matrix(name, each) for each in listed] if isinstance(listed, Sequence) else []
    flows, count = _counts(theory)
    if len(matrices) != count or len({each.shape for each in matrices}) != 1:
        discrete = f", then {count - flows} for the discrete ones" if count > flows else ""
        raise AlgebraError(
            f"`{name}` needs {flows} matrices of one size for the generators{discrete}",
            hint="Give a list of them, or build the space from `vector` and `det`.",
        )
    return np.array(matrices)
