"""A wide layer: into the pieces, one matrix product for each block, and back.

Between its products the layer only moves numbers, and autograd would move each of them twice. So
where all blocks are plain products, one function with its own backward writes each in its place.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from algebra_dsl.kernels.dispatch import is_eager, needs_torch_backward
from algebra_dsl.nn.equivariant.fields import BasisPlan, FieldColumns, copies_in
from algebra_dsl.nn.equivariant.mixing import Mixer, Slot, allocate_weights
from algebra_dsl.representations.spaces.orbits import in_orbits
from algebra_dsl.representations.spaces.space import Space

BasisChanges = Sequence[Tensor | None]
"""For each field, the change of basis that is applied to it, if any."""


class WideLayer(nn.Module):
    def __init__(self, source: Space, target: Space, bias: bool) -> None:
        super().__init__()
        source, target = in_orbits(source, target)
        plan = BasisPlan.between(list(source.terms), list(target.terms))
        self.inputs, self.outputs = FieldColumns(source, plan), FieldColumns(target, plan)
        self.bases = plan.bases()
        self.mixer = mixer = Mixer(plan, copies_in(source), copies_in(target), bias)
        self.dimension = mixer.dimension
        allocate_weights(self)
        self._blocks: list[Any] = list(mixer.blocks)
        self._source_bases: list[Any] = [self.bases[core] for core in mixer.source_cores]
        self._target_bases: list[Any] = [self.bases[core] for core, _, _ in mixer.targets]
        plain = all(block.weight is not None and not block.maps for block in self._blocks)
        self.fused = plain and bool(self._blocks) and not plan.free
        sources = [[slot for slot, _ in block.sources] for block in self._blocks]
        targets = [block.targets for block in self._blocks]
        self.sides = (
            _Side(self.inputs, self._source_bases, sources),
            _Side(self.outputs, self._target_bases, targets),
        )

    def forward(self, rows: Tensor, dense: bool = False) -> Any:
        """With `dense`, the matrix and the bias, in the dtype of `rows`."""
        if dense:
            size = sum(self.inputs.counts)
            images = self.forward(torch.eye(size + 1, size, dtype=rows.dtype, device=rows.device))
            has_bias = any(block.bias is not None for block in self._blocks)
            return (images[:-1] - images[-1]).T, images[-1] if has_bias else None
        rows = self.inputs.sorted(rows)
        if self.fused and is_eager(rows) and not torch.is_autocast_enabled(rows.device.type):
            weights = [block.weight for block in self._blocks]
            # A sharded weight is whole only while its own block is called.
            if rows.dtype == weights[0].dtype and rows.numel() and _are_whole(weights):
                biases = [block.bias for block in self._blocks]
                return self.outputs.unsorted(_Fused.apply(self, rows, *weights, *biases))
        return self.outputs.unsorted(self.stepwise(rows, {}))

    def stepwise(self, rows: Tensor, weights: dict[str, Tensor]) -> Tensor:
        """The same map in differentiable steps, with `weights` in place of the mixer's own."""
        arguments = (self.bases, self.inputs.fields(rows), True)
        if weights:
            return self.outputs.rows(torch.func.functional_call(self.mixer, weights, arguments))
        return self.outputs.rows(self.mixer(*arguments))

    def changes(self, like: Tensor) -> tuple[BasisChanges, BasisChanges]:
        analyses = (basis.analysis for basis in self._source_bases)
        syntheses = (basis.synthesis for basis in self._target_bases)
        return (
            [None if each is None else each.like(like) for each in analyses],
            [None if each is None else each.like(like).T for each in syntheses],
        )


def _are_whole(weights: Sequence[Tensor]) -> bool:
    return all(type(each) in (nn.Parameter, Tensor) for each in weights)


class _Side:
    """Moves numbers between rows, in the order of their fields, and the blocks' matrices."""

    def __init__(
        self, columns: FieldColumns, bases: Sequence[Any], blocks: list[list[Slot]]
    ) -> None:
        self.counts, self.shapes = columns.counts, columns.shapes
        self.blocks = [
            [(slot, sum(bases[slot.field].counts[: slot.place])) for slot in slots]
            for slots in blocks
        ]
        self.whole = sum(map(len, blocks)) == sum(len(basis.runs) for basis in bases)

    def gather(self, rows: Tensor, changes: BasisChanges) -> list[Tensor]:
        fields = self._fields(rows)
        for at, change in enumerate(changes):
            if change is not None:
                flat = fields[at].permute(1, 2, 0).reshape(-1, change.shape[0])
                fields[at] = torch.mm(change, flat.T).view(fields[at].shape)
        matrices, copies = self._matrices(fields)
        for in_field, in_matrix in copies:
            in_matrix.copy_(in_field)
        return matrices

    def scatter(
        self, products: Sequence[tuple[Any, Tensor, Tensor]], changes: BasisChanges
    ) -> Tensor:
        """The rows whose blocks are `bias + left @ right`, for each of the `products`."""
        left = products[0][1]
        allocate = left.new_empty if self.whole else left.new_zeros
        rows = allocate(left.shape[1] // self.blocks[0][0][0].run.size, sum(self.counts))
        places = self._fields(rows)
        fields = [
            place if change is None else allocate(place.shape)
            for place, change in zip(places, changes, strict=True)
        ]
        matrices, copies = self._matrices(fields)
        for matrix, (bias, left, right) in zip(matrices, products, strict=True):
            if bias is None:
                torch.bmm(left, right, out=matrix)
            else:
                torch.baddbmm(bias, left, right, out=matrix)
        for in_field, in_matrix in copies:
            in_field.copy_(in_matrix)
        for place, field, change in zip(places, fields, changes, strict=True):
            if change is not None and len(places) == 1:
                torch.mm(field.flatten(1).T, change, out=rows.view(-1, change.shape[0]))
            elif change is not None:
                place = place.permute(1, 2, 0)
                place.copy_(torch.mm(field.flatten(1).T, change).view(place.shape))
        return rows

    def _fields(self, rows: Tensor) -> list[Tensor]:
        parts = rows.split_with_sizes(self.counts, 1) if len(self.counts) > 1 else [rows]
        pairs = zip(parts, self.shapes, strict=True)
        return [part.view(rows.shape[0], *shape).permute(2, 0, 1) for part, shape in pairs]

    def _matrices(self, fields: list[Tensor]) -> tuple[list[Tensor], list[tuple[Tensor, Tensor]]]:
        """Each block's matrix, and pairs of views to copy where it is not part of a field."""
        matrices, copies, batch = [], [], fields[0].shape[1]
        for slots in self.blocks:
            run, widths = slots[0][0].run, [slot.width for slot, _ in slots]
            count, shape = run.members * run.size, (run.members, run.size * batch, sum(widths))
            parts = [
                fields[slot.field].narrow(0, first, count * slot.run.copies)
                for slot, first in slots
            ]
            if len(slots) == 1 and run.copies == 1 and parts[0].is_contiguous():
                matrices.append(parts[0].view(shape))
                continue
            matrices.append(matrix := parts[0].new_empty(shape))
            columns = matrix.split_with_sizes(widths, 2) if len(slots) > 1 else [matrix]
            for part, column in zip(parts, columns, strict=True):
                part = part.view(count, -1, batch, part.shape[2]).transpose(1, 2)
                copies.append((part, column.view(part.shape)))
        return matrices, copies


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: WideLayer, rows: Tensor, *parameters: Any) -> Tensor:
        count = len(parameters) // 2
        ctx.layer, ctx.changes = layer, layer.changes(rows)
        inputs = layer.sides[0].gather(rows, ctx.changes[0])
        ctx.save_for_backward(rows, *parameters, *inputs)
        products = zip(parameters[count:], inputs, parameters[:count], strict=True)
        return layer.sides[1].scatter(list(products), ctx.changes[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        rows, *saved = ctx.saved_tensors
        count, wanted = len(saved) // 3, ctx.needs_input_grad
        if needs_torch_backward(gradient):
            return None, *_stepwise_gradients(
                ctx.layer, [rows, *saved[: 2 * count]], wanted[1:], gradient
            )
        source, target = ctx.layer.sides
        outputs = target.gather(gradient, ctx.changes[1])
        of_weights = [
            torch.bmm(saved[2 * count + at].mT, output) if wanted[2 + at] else None
            for at, output in enumerate(outputs)
        ]
        of_biases = [
            output.sum(1) if wanted[2 + count + at] else None for at, output in enumerate(outputs)
        ]
        of_rows = None
        if wanted[1]:
            products = [(None, output, saved[at].mT) for at, output in enumerate(outputs)]
            of_rows = source.scatter(products, ctx.changes[0])
        return None, of_rows, *of_weights, *of_biases


def _stepwise_gradients(
    layer: WideLayer, arguments: list[Any], wanted: Sequence[bool], gradient: Tensor
) -> list[Tensor | None]:
    """For second derivatives and batched gradients."""
    keep_graph, count = torch.is_grad_enabled(), len(arguments) // 2
    names = [f"blocks.{at}.{kind}" for kind in ("weight", "bias") for at in range(count)]
    with torch.enable_grad():
        # Views, so that the arguments' own hooks do not run twice.
        views: list[Any] = [None if each is None else each.view_as(each) for each in arguments]
        rows, *weights = views
        named = {name: each for name, each in zip(names, weights, strict=True) if each is not None}
        outputs = layer.stepwise(rows, named)
    leaves = [each for each, needed in zip(views, wanted, strict=True) if needed]
    found = iter(torch.autograd.grad(outputs, leaves, gradient, create_graph=keep_graph))
    return [next(found) if needed else None for needed in wanted]
