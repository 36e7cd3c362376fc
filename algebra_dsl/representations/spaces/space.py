"""A space is a sum of tensor products of atoms, with the place of each coordinate in a row."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from math import prod
from typing import Any

import numpy as np

from algebra_dsl.concrete.points import orbit_labels
from algebra_dsl.representations.blocks import block_labels, members_by_label
from algebra_dsl.representations.evaluation import Floats, Integers


@dataclass(frozen=True, eq=False)
class Atom:
    """What each generator does to a few coordinates. Atoms are equal only to themselves.

    The first `continuous` generators belong to a Lie algebra, and the others are group elements.
    """

    name: str
    moves: np.ndarray = field(repr=False)
    """Matrices `[generators, size, size]`, or `[generators, size]` if the atom is permuted:
    generator g then moves the entry at `moves[g, i]` to place i."""
    continuous: int = 0

    @staticmethod
    def of(name: str, matrices: Floats, continuous: int = 0) -> Atom:
        """The atom of these matrices, which is permuted if they are permutation matrices."""
        flows, elements = matrices[:continuous], matrices[continuous:]
        zero_or_one = ((elements == 0) | (elements == 1)).all()
        if flows.any() or not (zero_or_one and (elements.sum(-1) == 1).all()):
            return Atom(name, matrices, continuous)
        sources = matrices.argmax(-1)
        sources[:continuous] = np.arange(matrices.shape[-1])
        return Atom(name, sources, continuous)

    @property
    def size(self) -> int:
        return self.moves.shape[1]

    @property
    def permuted(self) -> bool:
        return self.moves.ndim == 2

    def matrices(self, generators: Sequence[int] | Integers | None = None) -> Floats:
        """`[generators, size, size]`, for all generators or for those with these indices."""
        chosen = np.arange(len(self.moves)) if generators is None else np.asarray(generators, int)
        if not self.permuted:
            return self.moves[chosen].astype(float)
        return np.eye(self.size)[self.moves[chosen]] * (chosen >= self.continuous)[:, None, None]

    @property
    def flows(self) -> Floats:
        """The matrices of the Lie algebra's generators."""
        return self.matrices(range(self.continuous))

    @property
    def elements(self) -> Floats:
        """The matrices of the other generators."""
        return self.matrices(range(self.continuous, len(self.moves)))

    def blocks(self) -> list[tuple[Atom, Integers]]:
        """The smallest sets of coordinates that the generators keep, and the atom on each."""
        labels = orbit_labels(self.moves) if self.permuted else block_labels(self.moves, "weak")
        blocks = []
        for places in members_by_label(labels):
            if self.permuted:
                part = Atom(
                    self.name, np.searchsorted(places, self.moves[:, places]), self.continuous
                )
            else:
                part = Atom.of(self.name, self.moves[:, places[:, None], places], self.continuous)
            blocks.append((part, places))
        return blocks

    def dual(self) -> Atom:
        if self.permuted:
            return self
        matrices = np.concatenate([-self.flows, np.linalg.inv(self.elements)]).mT
        return Atom(f"dual({self.name})", matrices, self.continuous)

    @cached_property
    def moved_by(self) -> np.ndarray:
        """For each generator, whether it does anything here."""
        if self.permuted:
            return (self.moves != np.arange(self.size)).any(1)
        is_element = np.arange(len(self.moves)) >= self.continuous
        return (self.moves != is_element[:, None, None] * np.eye(self.size)).any((1, 2))


Monomial = tuple[Atom, ...]
"""A tensor product. The empty one is `scalar`."""


def size_of(atoms: Iterable[Atom]) -> int:
    return prod(atom.size for atom in atoms)


def standard_order(atom: Atom) -> tuple[bool, str]:
    """The key by which the atoms of a monomial are sorted: permuted ones first."""
    return not atom.permuted, atom.name


def tensor_matrices(factors: Sequence[Floats], count: int, continuous: int) -> Floats:
    """The `count` generators on the tensor product, laid out as `kron`."""
    unit = (np.arange(count) >= continuous).astype(float).reshape(count, 1, 1)

    def times(left: Floats, right: Floats) -> Floats:
        size = left.shape[-1] * right.shape[-1]
        product = np.empty((count, size, size))
        for index, (a, b) in enumerate(zip(left, right, strict=True)):
            if index < continuous:
                product[index] = np.kron(a, np.eye(len(b))) + np.kron(np.eye(len(a)), b)
            else:
                product[index] = np.kron(a, b)
        return product

    return reduce(times, factors) if factors else unit


@dataclass(frozen=True, eq=False)
class Space:
    """Rows of `size` numbers, on which a group acts."""

    terms: Mapping[Monomial, Integers] = field(repr=False)
    """For each monomial, where its copies lie in a row: `[copies, size of the monomial]`."""
    text: str = ""

    @cached_property
    def size(self) -> int:
        return sum(places.size for places in self.terms.values())

    @property
    def atoms(self) -> list[Atom]:
        return list(dict.fromkeys(atom for monomial in self.terms for atom in monomial))

    def __add__(self, other: Space) -> Space:
        shifted = ((atoms, places + self.size) for atoms, places in other.terms.items())
        return gathered([*self.terms.items(), *shifted])

    def __mul__(self, other: Space) -> Space:
        terms = []
        for left, rows in self.terms.items():
            for right, columns in other.terms.items():
                places = rows[:, None, :, None] * other.size + columns[None, :, None, :]
                terms.append(((*left, *right), places))
        return gathered(terms)

    def named(self, text: str) -> Space:
        return replace(self, text=text)

    def matrices(self, count: int, continuous: int) -> Floats:
        """`[count, size, size]`, for a small space. `move` does without them."""
        whole = np.zeros((count, self.size, self.size))
        for atoms, places in self.terms.items():
            block = tensor_matrices([atom.matrices() for atom in atoms], count, continuous)
            whole[:, places[:, :, None], places[:, None, :]] = block[:, None]
        return whole

    def move(self, rows: Any, element: Mapping[Atom, Any]) -> Any:
        """`rows` `[..., size]` moved by one group element, one tensor factor at a time.

        `element` holds for each atom a matrix, or a permutation in the form of `Atom.moves`.
        These and `rows` are all NumPy arrays, or all tensors.
        """
        moved = rows * 0
        for atoms, places in self.terms.items():
            shape = (*rows.shape[:-1], len(places), *(atom.size for atom in atoms))
            values = rows[..., places.ravel()].reshape(shape)
            for axis, atom in enumerate(atoms, -len(atoms)):
                step, values = element[atom], values.swapaxes(axis, -1)
                values = values[..., step] if step.ndim == 1 else values @ step.T
                values = values.swapaxes(axis, -1)
            moved[..., places.ravel()] = values.reshape(*rows.shape[:-1], places.size)
        return moved


def gathered(terms: Iterable[tuple[Monomial, Integers]]) -> Space:
    """The space of these terms, with each monomial in standard order and its copies together."""
    copies: dict[Monomial, list[Integers]] = {}
    for atoms, places in terms:
        if places.size:
            order = sorted(range(len(atoms)), key=lambda axis: standard_order(atoms[axis]))
            grid = places.reshape(-1, *(atom.size for atom in atoms))
            rows = grid.transpose(0, *(axis + 1 for axis in order)).reshape(len(grid), -1)
            copies.setdefault(tuple(atoms[axis] for axis in order), []).append(rows)
    stacked = {atoms: np.concatenate(parts) for atoms, parts in copies.items()}
    return Space({atoms: rows[np.argsort(rows[:, 0])] for atoms, rows in stacked.items()})


def scalars(count: int) -> Space:
    return gathered([((), np.arange(count))])
