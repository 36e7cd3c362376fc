"""Every equivariant linear map between two sets of fields, as one matrix product for each block.

A block belongs to one family of pieces, and to the free axes that pass through it. Its inputs are
all the ways to bring a source to that shape, and its outputs all the ways to spread it on a target.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from operator import add
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algebra_dsl.kernels.twice import joined
from algebra_dsl.limits import limit_weights
from algebra_dsl.nn.constants import ConstantTable
from algebra_dsl.nn.equivariant.fields import BasisPlan, Copies, Run
from algebra_dsl.representations.spaces.diagrams import Axes, Diagram, diagrams
from algebra_dsl.representations.spaces.pieces import Piece

_AXIS_LETTERS = "ijkl"


@dataclass(frozen=True)
class Slot:
    """One run of one field, with one diagram on its free axes."""

    field: int
    place: int
    run: Run
    diagram: Diagram
    width: int
    lengths: tuple[int, ...]


class MixingBlock(nn.Module):
    def __init__(
        self, plan: BasisPlan, sources: list[Slot], targets: list[Slot], bias: bool
    ) -> None:
        super().__init__()
        family = plan.families[targets[0].run.family]
        self.targets, self.widths = targets, [slot.width for slot in targets]
        self.sources: list[tuple[Slot, str | None]] = []
        self.maps, fan_in = nn.ModuleDict(), 0
        for slot in sources:
            pairs = zip(plan.families[slot.run.family], family, strict=True)
            maps = np.array([plan.catalogue.maps(*pair) for pair in pairs])
            if maps.size:
                key = None
                if not _is_real(family[0]) or slot.run.family != targets[0].run.family:
                    key = str(slot.run.family)
                    self.maps[key] = ConstantTable(maps.reshape(len(family), -1, maps.shape[-1]))
                self.sources.append((slot, key))
                fan_in += maps.shape[1] * slot.width
        self.size, fan_out = family[0].size, sum(self.widths)
        weight = torch.empty(len(family), fan_in, fan_out, device="meta")
        self.weight = nn.Parameter(weight) if fan_in else None
        fixed = plan.catalogue.maps(plan.catalogue.scalar, family[0])[..., 0].T
        self.bias = (
            nn.Parameter(torch.zeros(fixed.shape[1], fan_out)) if bias and fixed.size else None
        )
        self.fixed = None if self.bias is None or _is_real(family[0]) else ConstantTable(fixed)

    def forward(self, split: Any, like: Tensor) -> Sequence[Tensor]:
        """`split` has the runs of each field. A field that is one piece may stand for its run."""
        bias = self._bias(like)
        if self.weight is None:
            assert bias is not None
            mixed = bias.expand(1, self.size * like.shape[1], -1)
        else:
            parts = [
                self._source(split[slot.field][slot.place], slot, key) for slot, key in self.sources
            ]
            inputs, weight = joined(parts, -1), self.weight.to(like.dtype)
            weight = weight if len(weight) == len(inputs) else weight.expand(len(inputs), -1, -1)
            mixed = (
                torch.bmm(inputs, weight) if bias is None else torch.baddbmm(bias, inputs, weight)
            )
        return mixed.split(self.widths, -1) if len(self.widths) > 1 else [mixed]

    def _bias(self, like: Tensor) -> Tensor | None:
        if (bias := self.bias) is None:
            return None
        if self.fixed is None:
            return bias.to(like.dtype)
        vectors = self.fixed.like(like) @ bias.to(like.dtype)
        return vectors[:, None].expand(-1, like.shape[1], -1).flatten(0, 1)

    def _source(self, part: Tensor, slot: Slot, key: str | None) -> Tensor:
        part = _reduced(part, slot)
        if key is None:
            return part
        maps: Any = self.maps[key]
        members, places, width = len(part), part.shape[1] // slot.run.size, slot.width
        mapped = maps.like(part) @ part.reshape(members, slot.run.size, places * width)
        mapped = mapped.view(members, mapped.shape[1] // self.size, self.size * places, width)
        return mapped.transpose(1, 2).flatten(2)


class Mixer(nn.Module):
    """The linear layer from the fields `sources` to the fields `targets`.

    It starts out by multiplying the size of its inputs by about `gain`. Its weights have no memory
    until `allocate_weights` has counted them.
    """

    def __init__(
        self,
        plan: BasisPlan,
        sources: Copies,
        targets: Copies,
        bias: bool = True,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        self.gain = gain
        self.source_cores = [plan.cores.index(plan.core(atoms)) for atoms, _ in sources]
        self.targets = [
            (plan.cores.index(plan.core(atoms)), plan.lengths(atoms), copies)
            for atoms, copies in targets
        ]
        arriving = _slots(plan, sources, ordered=True)
        blocks = []
        for (axes, family), leaving in _slots(plan, targets, ordered=False).items():
            linked = [family] if plan.irreducible else range(len(plan.families))
            feeding = [slot for each in linked for slot in arriving.get((axes, each), ())]
            blocks.append(MixingBlock(plan, feeding, leaving, bias and not axes))
        blocks = [block for block in blocks if list(block.parameters())]
        self.blocks: Any = nn.ModuleList(blocks)
        reached = sorted(slot.field for block in blocks for slot in block.targets)
        self._is_plain = (
            all(plan.is_plain(atoms) for atoms, _ in (*sources, *targets))
            and all(block.weight is not None and not block.maps for block in blocks)
            and reached == list(range(len(targets)))
        )
        """Whether each block only mixes the channels of whole fields."""
        self._read = {slot.field for block in blocks for slot, _ in block.sources}

    @property
    def dimension(self) -> int:
        """The number of weights, without the bias."""
        return sum(block.weight.numel() for block in self.blocks if block.weight is not None)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        shares = Counter((slot.field, slot.place) for b in self.blocks for slot in b.targets)
        for block in self.blocks:
            if block.bias is not None:
                block.bias.zero_()
            if block.weight is not None:
                for slot, part in zip(
                    block.targets, block.weight.split(block.widths, -1), strict=True
                ):
                    terms = block.weight.shape[1] * shares[slot.field, slot.place]
                    part.copy_(torch.randn(part.shape, device="cpu") * self.gain / terms**0.5)

    def forward(
        self,
        bases: Any,
        fields: Sequence[Tensor],
        core_last: bool = False,
        like: Tensor | None = None,
    ) -> list[Tensor]:
        """`bases` are those of the plan. Several mixers share them, so none owns them.

        Where there are no fields, `like` gives the batch, the dtype and the device.
        """
        like = fields[0] if fields else like
        assert like is not None
        if self._is_plain:
            whole = [[field] for field in fields]
            mixed: dict[int, Tensor] = {}
            for block in self.blocks:
                mixed.update(zip((x.field for x in block.targets), block(whole, like), strict=True))
            return [mixed[number] for number in range(len(mixed))]
        bases = list(bases)
        sources = enumerate(zip(self.source_cores, fields, strict=True))
        split = {at: bases[core].split(field) for at, (core, field) in sources if at in self._read}
        terms: dict[tuple[int, int], list[tuple[Slot, Tensor]]] = {}
        for block in self.blocks:
            for slot, part in zip(block.targets, block(split, like), strict=True):
                terms.setdefault((slot.field, slot.place), []).append((slot, part))
        results = []
        for number, (core, lengths, copies) in enumerate(self.targets):
            basis, shape, parts = bases[core], (like.shape[1], *lengths, copies), []
            for place, run in enumerate(basis.runs):
                if arrived := terms.pop((number, place), None):
                    parts.append(_spread(arrived))
                else:
                    rows = run.size * prod(shape[:-1])
                    parts.append(like.new_zeros(run.members, rows, run.copies * copies))
            results.append(basis.join(parts, shape, core_last))
        return results


def allocate_weights(module: nn.Module) -> None:
    """Give every mixer in `module` its starting weights, unless together they are too many."""
    mixers = [each for each in module.modules() if isinstance(each, Mixer)]
    limit_weights(sum(mixer.dimension for mixer in mixers))
    for mixer in mixers:
        for block in mixer.modules():
            if isinstance(block, MixingBlock) and block.weight is not None:
                block.weight = nn.Parameter(torch.empty(block.weight.shape))
        mixer.reset_parameters()


def _is_real(piece: Piece) -> bool:
    return piece.type == "real"


def _slots(plan: BasisPlan, fields: Copies, ordered: bool) -> dict[tuple[Axes, int], list[Slot]]:
    slots: dict[tuple[Axes, int], list[Slot]] = {}
    for field, (atoms, copies) in enumerate(fields):
        for axes, diagram in diagrams(plan.axes(atoms), ordered):
            for place, run in enumerate(plan.runs(atoms)):
                slot = Slot(field, place, run, diagram, run.copies * copies, plan.lengths(atoms))
                slots.setdefault((axes, run.family), []).append(slot)
    return slots


def _reduced(part: Tensor, slot: Slot) -> Tensor:
    """The diagonals that the diagram names, averaged over the axes that it does not keep."""
    diagram = slot.diagram
    if diagram.kept == tuple(range(len(diagram.labels))):
        return part
    given, kept = (
        "".join(_AXIS_LETTERS[at] for at in each) for each in (diagram.labels, diagram.kept)
    )
    count = prod(slot.lengths[label] for label in set(diagram.labels) - set(diagram.kept))
    grid = part.unflatten(1, (-1, *slot.lengths))
    total = torch.einsum(f"fb{given}c->fb{kept}c", grid).flatten(1, -2)
    return total / count if count > 1 else total


def _spread(terms: list[tuple[Slot, Tensor]]) -> Tensor:
    """The sum of the terms, each repeated along new axes and laid on its diagonals."""
    if not (lengths := terms[0][0].lengths):
        return terms[0][1]
    by_diagonal: dict[tuple[int, ...], Tensor] = {}
    for slot, part in terms:  # The small ones come first, so few sums are of full size.
        labels, kept = slot.diagram.labels, slot.diagram.kept
        sides = [length if axis in kept else 1 for axis, length in enumerate(lengths)]
        part = part.unflatten(1, (-1, *sides))
        by_diagonal[labels] = by_diagonal[labels] + part if labels in by_diagonal else part
    masked = []
    for labels, part in by_diagonal.items():
        for axis, label in enumerate(labels):
            if label != axis:
                sides = [length if at in (label, axis) else 1 for at, length in enumerate(lengths)]
                eye = torch.eye(lengths[axis], dtype=part.dtype, device=part.device)
                part = part * eye.view(*sides, 1)
        masked.append(part)
    return reduce(add, masked).expand(-1, -1, *lengths, -1).flatten(1, -2)
