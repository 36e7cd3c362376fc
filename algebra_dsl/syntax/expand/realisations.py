"""Gather the permutations or matrices that a block gives its generators."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from algebra_dsl.concrete.groups import inverse_matrix
from algebra_dsl.limits import MAX_DEGREE, MAX_STORED_ENTRIES
from algebra_dsl.syntax.expand.signatures import is_setting, single_name
from algebra_dsl.syntax.parse.nodes import GeneratorsLine, Node
from algebra_dsl.syntax.values.matrices import WrittenMatrix, read_matrices
from algebra_dsl.syntax.values.permutations import (
    WrittenPermutation,
    looks_like_permutation,
    numbered,
    on_points,
    read_permutation,
)
from algebra_dsl.syntax.values.scope import Scope
from algebra_dsl.theory import Theory
from algebra_dsl.theory.numbers import InexactError, Irrational, Number
from algebra_dsl.theory.realisations import Matrices, Matrix, Permutations, Realisation


@dataclass
class GivenValues:
    """What is given so far, by the name of the generator."""

    scope: Scope
    is_lie: bool
    permutations: dict[str, tuple[int, ...]] = field(default_factory=dict)
    matrices: dict[str, Matrix] = field(default_factory=dict)
    discrete: list[tuple[Matrix, Node | None]] = field(default_factory=list)
    settings: dict[str, int] = field(default_factory=dict)
    places: dict[str, Node] = field(default_factory=dict)
    """Where each value of this block stands."""
    _written_discrete: list[WrittenMatrix] = field(default_factory=list)

    def __contains__(self, name: str) -> bool:
        return name in self.permutations or name in self.matrices

    def inherit(self, names: Sequence[str], given: Realisation) -> bool:
        """Whether they could be taken, which they can't beside values of another kind or size."""
        if isinstance(given, Permutations):
            if self.matrices:
                return False
            self.settings["degree"] = max(given.degree, self.settings.get("degree", 1))
            self.permutations = dict(zip(names, given.generators, strict=True)) | self.permutations
            return True
        sizes = set(map(len, self.matrices.values()))
        if self.permutations or sizes - {given.size}:
            return False
        if sizes and self.settings.get("mod", given.modulus) != given.modulus:
            return False
        self.settings |= {"mod": given.modulus} if given.modulus else {}
        self.matrices = dict(zip(names, given.generators, strict=True)) | self.matrices
        self.discrete[:0] = [(matrix, None) for matrix in given.discrete]
        return True

    def read(self, lines: Sequence[GeneratorsLine]) -> None:
        permutations: dict[str, tuple[WrittenPermutation, Node]] = {}
        matrices: dict[str, WrittenMatrix] = {}
        for line, target, value, scope in self._entries(lines):
            if (name := single_name(target, scope)) in self.places:
                raise scope.error(f"`{name}` is given twice", target, "Keep one.")
            self.places[name] = value
            if line.form == "permutations" or (
                line.form is None and not self.is_lie and looks_like_permutation(value, scope)
            ):
                permutations[name] = read_permutation(value, scope), value
            else:
                matrices[name] = value, scope
            if permutations and matrices:
                hint = "Give permutations for all generators, or matrices for all."
                raise scope.error("permutations and matrices are mixed", value, hint)
        most = self.settings.get("degree", MAX_DEGREE)
        images = numbered(list(permutations.values()), self.scope, most)
        self.permutations |= dict(zip(permutations, images, strict=True))
        read = read_matrices(
            [*matrices.values(), *self._written_discrete], len(matrices) * self.is_lie
        )
        self.matrices |= dict(zip(matrices, read, strict=False))
        places = (node for node, _ in self._written_discrete)
        self.discrete += zip(read[len(matrices) :], places, strict=True)

    def _entries(
        self, lines: Sequence[GeneratorsLine]
    ) -> Iterator[tuple[GeneratorsLine, Node, Node, Scope]]:
        """Each generator with its value. Settings are noted on the way."""
        for line in lines:
            for scope in self.scope.iterate(line.loops):
                for entry in line.generators:
                    if is_setting(entry):
                        self._set(entry, scope)
                    elif entry.kind == "keyword":
                        yield line, entry.parts[0], entry.parts[1], scope

    def _set(self, entry: Node, scope: Scope) -> None:
        name, value = entry.parts[0].text, entry.parts[1]
        if self.is_lie != (name == "discrete"):
            hint = "A Lie group takes `discrete`; another group, `mod` or `degree`."
            raise scope.error(f"`{name}` does not apply here", entry, hint)
        if name == "discrete":
            lone = value.kind != "brackets" or any(
                part.kind == "brackets" and any(map(_is_entry, part.parts)) for part in value.parts
            )
            listed = [value] if lone else value.parts
            self._written_discrete += [(part, scope) for part in listed]
            return
        number, least = scope.integer(value), 2 if name == "mod" else 1
        if number < least or self.settings.setdefault(name, number) != number:
            raise scope.error(f"`{name}` is one whole number, {least} or more", value)
        if name == "degree" and number > MAX_DEGREE:
            raise scope.error(f"the degree is past the limit of {MAX_DEGREE:,} points", value)
        self.places[f"{name}="] = entry

    def realisation(self, theory: Theory, at: Node) -> Realisation:
        """Every generator must have its value."""
        scope, names = self.scope, theory.generators
        stray = self.places.get("degree=" if self.matrices else "mod=")
        if stray:
            hint = "`mod` is for matrices, and `degree` for permutations."
            raise scope.error(f"{scope.quoted(stray)} does not apply here", stray, hint)
        in_prelude = scope.in_prelude
        if not self.matrices and not self.is_lie:
            degree = max([self.settings.get("degree", 1), *map(len, self.permutations.values())])
            if degree * len(names) > MAX_STORED_ENTRIES:
                message = f"there are more images than the limit of {MAX_STORED_ENTRIES:,}"
                raise scope.error(message, at)
            images = tuple(on_points(self.permutations[name], degree) for name in names)
            return Permutations(degree, images, in_prelude)
        if not names:
            raise scope.error("a Lie group needs a generator besides the discrete ones", at)
        size, modulus = len(self.matrices[names[0]]), self.settings.get("mod")
        generators = tuple(
            self._fitted(f"`{name}`", self.matrices[name], self.places.get(name), size)
            for name in names
        )
        discrete = tuple(self._fitted("this matrix", *each, size) for each in self.discrete)
        return Matrices(size, generators, modulus, discrete, in_prelude)

    def _fitted(self, title: str, matrix: Matrix, place: Node | None, size: int) -> Matrix:
        if place is None:
            return matrix
        scope, modulus = self.scope, self.settings.get("mod")
        if len(matrix) != size:
            message = f"{title} has size {len(matrix)}, but the first generator has size {size}"
            raise scope.error(message, place, "All the matrices need the same size.")
        if modulus:
            matrix = tuple(tuple(self._residue(x, modulus, place) for x in row) for row in matrix)
        try:
            if not self.is_lie:
                scope.spend(size**4 // 100, place)
                inverse_matrix(matrix, modulus)
        except ZeroDivisionError:
            message = f"{title} is singular{f' mod {modulus}' * bool(modulus)}: it has no inverse"
            hint = "The elements of a group are invertible. For a Lie algebra, begin with `lie`."
            raise scope.error(message, place, None if modulus else hint) from None
        except InexactError as error:
            raise scope.error(f"{title} can't be inverted exactly: {error}", place) from None
        return matrix

    def _residue(self, entry: Number, modulus: int, place: Node) -> int:
        try:
            if not isinstance(entry, Irrational):
                return entry.numerator * pow(entry.denominator, -1, modulus) % modulus
        except ValueError:
            pass
        raise self.scope.error(f"an entry of this matrix is no integer mod {modulus}", place)


def _is_entry(node: Node) -> bool:
    return node.kind != "brackets"
