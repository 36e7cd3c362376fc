"""Between rows of numbers and fields, and between fields and their irreducible pieces.

A *field* holds all copies of one monomial, as `[core, batch, *free axes, copies]`. The free axes
are those of `diagrams.py`, and the *core* is the product of the other atoms. With the copies
last, mixing them is one matrix product, and so is changing the core's basis.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels.twice import joined
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.representations.spaces.diagrams import Axes, free_atoms
from algebra_dsl.representations.spaces.pieces import Catalogue, Piece
from algebra_dsl.representations.spaces.space import Atom, Monomial, Space, size_of

Copies = Sequence[tuple[Monomial, int]]
"""Fields in order, each with its number of copies. A monomial may come several times."""


@dataclass(frozen=True)
class Run:
    """The coordinates of a core that hold `copies` of each of the `members` of one family."""

    family: int
    members: int
    size: int
    copies: int


class BasisPlan:
    """What the layers between some monomials share while they are built.

    Pieces of one size and type that occur equally often in every core form a *family*, which is
    multiplied in one batched product.
    """

    def __init__(self, catalogue: Catalogue, free: Sequence[Atom], monomials: Iterable[Monomial]):
        self.catalogue, self.free = catalogue, free
        self.cores = list(dict.fromkeys(map(self.core, monomials)))
        splits = [catalogue.split(core).rows for core in self.cores]
        pieces = list(dict.fromkeys(piece for split in splits for piece in split))
        self.irreducible = all(piece.units is not None for piece in pieces)
        families: dict[object, list[Piece]] = {}
        for piece in pieces:
            kind = (piece.size, piece.type, *(len(split.get(piece, ())) for split in splits))
            alone = piece is catalogue.scalar or not self.irreducible
            families.setdefault(piece if alone else kind, []).append(piece)
        self.families = list(families.values())

    @staticmethod
    def between(sources: Sequence[Monomial], targets: Sequence[Monomial]) -> BasisPlan:
        free = free_atoms(sources, targets)
        atoms = dict.fromkeys(atom for each in (*sources, *targets) for atom in each)
        return BasisPlan(Catalogue([a for a in atoms if a not in free]), free, [*sources, *targets])

    def core(self, atoms: Monomial) -> Monomial:
        return tuple(atom for atom in atoms if atom not in self.free)

    def axes(self, atoms: Monomial) -> Axes:
        return tuple(atom.name for atom in atoms if atom in self.free)

    def lengths(self, atoms: Monomial) -> tuple[int, ...]:
        return tuple(atom.size for atom in atoms if atom in self.free)

    def runs(self, atoms: Monomial) -> list[Run]:
        rows = self.catalogue.split(self.core(atoms)).rows
        return [
            Run(number, len(family), family[0].size, len(rows[family[0]]))
            for number, family in enumerate(self.families)
            if family[0] in rows
        ]

    def is_plain(self, atoms: Monomial) -> bool:
        """Whether it is a scalar, or one of the catalogue's irreducible pieces."""
        is_piece = len(atoms) == 1 and isinstance(atoms[0], Piece) and self.irreducible
        return (not atoms or is_piece) and self.runs(atoms)[0].members == 1

    def links(self, source: Monomial, target: Monomial) -> bool:
        """Whether any linear map takes the one to the other."""
        sources, targets = (self.catalogue.split(self.core(each)).rows for each in (source, target))
        return any(len(self.catalogue.maps(a, b)) for a in sources for b in targets)

    def bases(self) -> nn.ModuleList:
        """A `Basis` for each of `cores`."""
        return nn.ModuleList(Basis(self, core) for core in self.cores)


class Basis(nn.Module):
    """Takes a field to a tensor `[members, size x batch x free axes, copies]` for each run."""

    def __init__(self, plan: BasisPlan, core: Monomial) -> None:
        super().__init__()
        self.runs, split, size = plan.runs(core), plan.catalogue.split(core), size_of(core)
        self.counts = [run.members * run.size * run.copies for run in self.runs]
        order = [piece for run in self.runs for piece in plan.families[run.family]]
        rows, columns = (
            np.vstack([side[piece].swapaxes(0, 1).reshape(-1, size) for piece in order])
            for side in (split.rows, split.columns)
        )
        plain = size == 1 or plan.catalogue.is_piece(core, order[0])
        self.analysis = None if plain else ConstantTable(rows)
        self.synthesis = None if plain else ConstantTable(columns.T)

    def split(self, field: Tensor) -> list[Tensor]:
        if (analysis := self.analysis) is None:
            return [field.reshape(1, -1, field.shape[-1])]
        width, places = field.shape[-1], prod(field.shape[1:-1])
        coordinates = torch.mm(analysis.like(field), field.flatten(1))
        parts = coordinates.split(self.counts) if len(self.counts) > 1 else [coordinates]
        results = []
        for run, part in zip(self.runs, parts, strict=True):
            if run.copies > 1:
                part = part.view(run.members * run.size, run.copies, places, width).transpose(1, 2)
            results.append(part.reshape(run.members, run.size * places, run.copies * width))
        return results

    def join(self, parts: Sequence[Tensor], shape: Sequence[int], core_last: bool) -> Tensor:
        """Undoes `split`. `core_last` lays the memory out as a row wants it, at no cost."""
        if (synthesis := self.synthesis) is None:
            return parts[0].reshape(self.counts[0], *shape)
        width, places = shape[-1], prod(shape[:-1])
        stacks = []
        for run, count, part in zip(self.runs, self.counts, parts, strict=True):
            if run.copies > 1:
                part = part.reshape(run.members * run.size, places, run.copies, width).transpose(
                    1, 2
                )
            stacks.append(part.reshape(count, places * width))
        coordinates = joined(stacks, 0)
        matrix = synthesis.like(coordinates)
        if core_last:
            return torch.mm(coordinates.T, matrix.T).view(*shape, len(matrix)).movedim(-1, 0)
        return torch.mm(matrix, coordinates).view(len(matrix), *shape)


class FieldColumns(nn.Module):
    """Takes rows `[batch, size]` of a space to its fields, and back."""

    def __init__(self, space: Space, plan: BasisPlan) -> None:
        super().__init__()
        self.shapes, columns = [], []
        for atoms, places in space.terms.items():
            axes = sorted(range(len(atoms)), key=lambda axis: atoms[axis] in plan.free)
            grid = places.reshape(-1, *(atom.size for atom in atoms))
            columns.append(grid.transpose(0, *(axis + 1 for axis in axes)).ravel())
            self.shapes.append((len(places), size_of(plan.core(atoms)), *plan.lengths(atoms)))
        self.counts = [len(each) for each in columns]
        order = np.concatenate(columns)
        in_order = np.array_equal(order, np.arange(space.size))
        self.order = None if in_order else ConstantTable(order, saved=False)
        self.places = None if in_order else ConstantTable(np.argsort(order), saved=False)

    def fields(self, rows: Tensor) -> list[Tensor]:
        parts = rows.split(self.counts, 1) if len(self.counts) > 1 else [rows]
        return [
            part.unflatten(1, shape).permute(2, 0, *range(3, len(shape) + 1), 1)
            for part, shape in zip(parts, self.shapes, strict=True)
        ]

    def rows(self, fields: Sequence[Tensor]) -> Tensor:
        parts = [each.permute(1, -1, 0, *range(2, each.ndim - 1)).flatten(1) for each in fields]
        return joined(parts, 1)

    def sorted(self, rows: Tensor) -> Tensor:
        """With the columns in the order of the fields, which `fields` takes and `rows` gives."""
        return rows if (order := self.order) is None else rows.index_select(1, order.like(rows))

    def unsorted(self, rows: Tensor) -> Tensor:
        return rows if (places := self.places) is None else rows.index_select(1, places.like(rows))


def require_width(shape: Sequence[int], size: int, layout: str) -> None:
    if not shape or shape[-1] != size:
        raise AlgebraError(
            f"an input is {size:,} numbers on the last axis, but the shape is {list(shape)}",
            hint=f"It expects {layout}.",
        )


def copies_in(space: Space) -> Copies:
    return [(atoms, len(places)) for atoms, places in space.terms.items()]
