"""The action of a group on a space, such as `5*scalar + 5*vector`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Group, Lie, PresentedGroup, Shuffles, Step
from algebra_dsl.actions.movers import MatrixMover, cast, dtypes_for
from algebra_dsl.concrete.points import orbit_labels
from algebra_dsl.kernels.dispatch import without_autocast
from algebra_dsl.representations.natural import natural_matrices
from algebra_dsl.representations.spaces.named import NamedSpaces
from algebra_dsl.representations.spaces.reading import read_space
from algebra_dsl.representations.spaces.space import Atom, Space, gathered
from algebra_dsl.theory import Theory


class OnSpace(MatrixMover):
    """Moves one tensor factor at a time, so the matrices of the whole space are seldom formed."""

    is_verified = True

    def __init__(self, names: NamedSpaces, space: Space, axis: int, precision: float) -> None:
        self.space, self.size, self.axis, self.precision = space, space.size, axis, precision
        self._counts = names.count, names.continuous
        self._dense = {
            atom: MatrixMover(torch.from_numpy(atom.matrices()))
            for atom in space.atoms
            if not atom.permuted
        }

    @cached_property
    def matrices(self) -> Tensor:  # type: ignore[override]
        return torch.from_numpy(self.space.matrices(*self._counts))

    def move_tensor(self, steps: Sequence[Step], tensor: Tensor) -> Tensor:
        if (flat := self.flattened(tensor)) is not tensor:
            return self.move_tensor(steps, flat).view(tensor.shape)
        self.require_fit(tensor)
        element = {atom: each.matrix(steps) for atom, each in self._dense.items()}
        dtype, working = dtypes_for(list(element.values()), tensor)
        element = {atom: each.to(working).to(tensor.device) for atom, each in element.items()}
        for atom in self.space.atoms:
            if atom.permuted:
                element[atom] = torch.from_numpy(_sources(atom, steps)).to(tensor.device)
        with without_autocast(tensor):
            moved = self.space.move(tensor.to(working).movedim(self.axis, -1), element)
        return cast(moved.movedim(-1, self.axis), dtype).contiguous()

    def flattened(self, tensor: Tensor) -> Tensor:
        for axes in (
            range(2, tensor.ndim + 1)
            if self.axis == -1 and tensor.shape[-1:] != (self.size,)
            else ()
        ):
            shape = tuple(tensor.shape[-axes:])
            factors = {tuple(atom.size for atom in term) for term in self.space.terms}
            if math.prod(shape) == self.size and factors in ({shape}, {shape[1:]}) and shape[1:]:
                return tensor.flatten(-axes)
        return tensor


def space_action(
    names: NamedSpaces, space: Space, axis: int = -1, precision: float = 0.0
) -> Action:
    """`precision` is the relative accuracy of the space's matrices, if it is not float64's."""
    theory, flows = names.theory, range(names.continuous)
    group: Group = PresentedGroup(theory)
    if theory.kind == "lie":
        # The first atom that a Lie generator moves says how far to follow it.
        moving = ([each for each in space.atoms if each.moved_by[k]] for k in flows)
        matrices = [
            atoms[0].matrices([k])[0] if atoms else np.zeros((1, 1))
            for k, atoms in enumerate(moving)
        ]
        group = Lie(theory, names.continuous, names.count - names.continuous, matrices)
    return Action({group: OnSpace(names, space, axis, precision)})


def shuffled_space(small: Theory, count: int, text: str, axis: int) -> Action | None:
    """The action of all permutations of `count` items, where `small` permutes a few in all ways.

    None if it does not, or if the space is more than sums and products of `vector`.
    """
    names = NamedSpaces(small)
    if natural_matrices(small) is None or not permutes_freely(read_space("vector", names).atoms):
        return None
    items = Atom("vector", np.array([Shuffles.order_of(k, count) for k in range(names.count)]))
    names.define("vector", lambda: gathered([((items,), np.arange(count))]))
    space = read_space(text, names)
    if set(space.atoms) - {items}:
        return None
    return Action({Shuffles(): OnSpace(names, space, axis, 0.0)}, f"permutations of {count} items")


def permutes_freely(atoms: Sequence[Atom]) -> bool:
    """Whether the atoms are alike, and moved by swaps that give every permutation."""
    if not atoms or not all(np.array_equal(each.moves, atoms[0].moves) for each in atoms):
        return False
    atom = atoms[0]
    if not atom.permuted or ((atom.moves != np.arange(atom.size)).sum(1) != 2).any():
        return False
    return not orbit_labels(atom.moves).any()


def _sources(atom: Atom, steps: Sequence[Step]) -> np.ndarray:
    sources = np.arange(atom.size)
    for step in steps:
        if step.generator >= atom.continuous:
            is_drawn = isinstance(step.group, Shuffles)
            move = (
                Shuffles.order_of(step.generator, atom.size)
                if is_drawn
                else atom.moves[step.generator]
            )
            move = move if step.amount > 0 else move.argsort()
            for _ in range(int(abs(step.amount))):
                sources = sources[move]
    return sources
