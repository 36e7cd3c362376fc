"""Changes to a batch that some of the outputs must not notice: padding, batching and the future.

These are no groups. They add, drop or replace a part of the inputs, so the outputs do not move
along: those that belong to the rest of the inputs must agree.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.generators import require_axis
from algebra_dsl.actions.groups import Group, Motion, Step
from algebra_dsl.actions.movers import Mover, PartsMover
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.nn.graphs import Graph, is_graph
from algebra_dsl.nn.trees import children, map_tensors, rebuilt, shapes_of, take_rows, tensor_list

Aligned = tuple[Tensor, Tensor] | None

_MASK = "attention_mask"
_DECODER_INPUTS = ("decoder_input_ids", "decoder_inputs_embeds", "tgt")
_IGNORED_LABEL = -100


class TooFewPositions(AlgebraError):
    """The inputs have no future to change."""


class Variants(Group):
    """A short list of changes, each with its description."""

    def __init__(self, name: str, changes: Sequence[str]) -> None:
        super().__init__(name, changes, name)

    def draw(self, random: Random) -> Motion:
        return random.choice(self.basic())

    def spell(self, step: Step) -> str:
        cut = step.generator - len(self.generators)
        return super().spell(step) if cut < 0 else f"others from position {cut} on"


class Variation(Mover):
    moves_examples = True
    keeps_examples = True
    """Whether row k of the changed batch is still example k."""
    parts: tuple[Any, ...] | None = None
    """The inputs that it was given for. With None, it is for all that have its axes."""

    def fitted(self, inputs: Any) -> Variation:
        """The same, with all that it reads off a whole batch fixed, for parts of that batch."""
        return self

    @abstractmethod
    def aligned(self, step: Step, inputs: Any, before: Tensor, after: Tensor) -> Aligned:
        """What must agree of a tensor for `inputs` and for the changed ones; None if nothing."""


class Padding(Variation):
    _AMOUNTS = (1, 7)

    def __init__(self, mask: str | int, side: str | None) -> None:
        self.mask, self.side = mask, side
        self._fillers: dict[Any, Tensor] = {}
        self._axes: dict[Any, int] = {}

    def fitted(self, inputs: Any) -> Padding:
        if self._fillers:
            return self
        mask = _mask_of(inputs, self.mask)
        is_padding = _padding_in(mask, self.mask)
        at = next(iter(is_padding.nonzero().tolist()), None)
        axes = {
            key: 1 if each.shape[1] == mask.shape[1] else each.ndim - 1
            for key, each in (children(inputs) or {}).items()
            if isinstance(each, Tensor) and each.ndim > 1 and len(each) == len(mask)
            if mask.shape[1] in (each.shape[1], each.shape[-1])
            if key == self.mask or key in (self.parts or (key,))
        }
        fillers = {
            key: rows[at[0], at[1]].detach() if at else torch.zeros_like(rows[0, 0])
            for key, axis in axes.items()
            for rows in [(children(inputs) or {})[key].movedim(axis, 1)]
        }
        if "labels" in fillers and fillers["labels"].dtype == torch.int64:
            fillers["labels"] = torch.full_like(fillers["labels"], _IGNORED_LABEL)
        if at is None:  # The opposite of what the mask holds.
            real = mask[0, 0]
            fillers[self.mask] = (
                real - math.inf
                if mask.is_floating_point() and not real
                else (real == 0).to(mask.dtype)
            )
        is_left = bool(is_padding[:, 0].any() and not is_padding[:, -1].any())
        fitted = Padding(self.mask, self.side or ("left" if is_left else "right"))
        fitted._fillers, fitted._axes = fillers, axes
        return fitted

    def move(self, steps: Sequence[Step], data: Any) -> Any:
        fitted, count = self.fitted(data), sum(self._AMOUNTS[step.generator] for step in steps)

        def padded(key: Any, values: Tensor) -> Tensor:
            more = fitted._fillers[key].to(values).expand(len(values), count, *values.shape[2:])
            return torch.cat([more, values] if fitted.side == "left" else [values, more], 1)

        return fitted._map(padded, data)

    def aligned(self, step: Step, inputs: Any, before: Tensor, after: Tensor) -> Aligned:
        mask, count = _mask_of(inputs, self.mask), self._AMOUNTS[step.generator]
        rows, length = mask.shape
        if before.ndim != after.ndim:
            return None
        if (before.shape[:1], after.shape[:1]) == ((rows * length,), (rows * (length + count),)):
            before, after = before.unflatten(0, (rows, -1)), after.unflatten(0, (rows, -1))
        grown = [k for k in range(before.ndim) if before.shape[k] != after.shape[k]]
        if any((before.shape[k], after.shape[k]) != (length, length + count) for k in grown):
            return None
        for axis in grown:
            after = after.narrow(axis, count if self.side == "left" else 0, length)
        return _without(self.places(inputs), grown, before, after)

    def trimmed(self, example: Any) -> Any:
        """Copies of one example, without their padding. It must have been `fitted`."""
        is_real = ~self.places(example)[0]
        return self._map(lambda _, values: values[:, is_real], example)

    def places(self, inputs: Any) -> Tensor:
        """Where the padding is, `[batch, length]`. It must have been `fitted`."""
        mask = _mask_of(inputs, self.mask)
        return mask == self._fillers[self.mask].to(mask)

    def _map(self, function: Callable[[Any, Tensor], Tensor], data: Any) -> Any:
        """`function` of the name and the values of each padded input, as `[batch, length, ...]`."""
        parts = children(data) or {}
        for key, axis in self._axes.items():
            parts[key] = function(key, parts[key].movedim(axis, 1)).movedim(1, axis).contiguous()
        return rebuilt(data, parts.values())


class Causality(Variation):
    _SHARES = (0.5, 0.0, 1.0)

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def move(self, steps: Sequence[Step], data: Any) -> Any:
        length, rng = self.length(data), torch.Generator().manual_seed(0)
        kept = min((self._kept(step, length) for step in steps), default=length)
        rows = len(tensor_list(data)[0])
        # Other positions of the batch give values that the model is sure to take.
        shift = 1 + torch.randint(rows * length - 1, (rows * length,), generator=rng, device="cpu")
        sources = (torch.arange(rows * length, device="cpu") + shift) % (rows * length)

        def changed(key: Any, values: Tensor) -> Tensor:
            if _describes_positions(key):
                return values
            values = values.movedim(self.axis, 1)
            others = values.flatten(0, 1)[sources].view(values.shape)
            return (
                torch.cat([values[:, :kept], others[:, kept:]], 1)
                .movedim(1, self.axis)
                .contiguous()
            )

        return self._map(changed, data)

    def prefix(self, data: Any, kept: int) -> Any:
        return self._map(lambda _, values: values.narrow(self.axis, 0, kept), data)

    def cuts(self, group: Group, data: Any, most: int) -> list[Motion]:
        """Beside the group's own, since a leak into one position shows at one cut only."""
        length = self.length(data)
        taken = {self._kept(motion[0], length) for motion in group.basic()}
        others = [kept for kept in range(1, length) if kept not in taken]
        others = sorted(Random(0).sample(others, min(most, len(others))))
        return [Motion([Step(group, len(self._SHARES) + kept)]) for kept in others]

    def aligned(
        self,
        step: Step,
        inputs: Any,
        before: Tensor,
        after: Tensor,
        axes: Sequence[int] | None = None,
    ) -> Aligned:
        length, rows = self.length(inputs), len(tensor_list(inputs)[0])
        if axes is None and before.shape[:1] == after.shape[:1] == (rows * length,):
            before, after, axes = (*(x.unflatten(0, (rows, -1)) for x in (before, after)), [1])
        if axes is None:
            first = int(before.shape[:1] == (rows,))
            axes = [k for k in range(first, before.ndim) if before.shape[k] == length]
        if not axes or before.shape != after.shape:
            return None
        kept, mask = self._kept(step, length), (children(inputs) or {}).get(self._mask(inputs))
        for axis in axes:
            before, after = before.narrow(axis, 0, kept), after.narrow(axis, 0, kept)
        if isinstance(mask, Tensor) and mask.shape == (rows, length):
            # Padding on the left has no past to attend to, and what it does instead is unused.
            return _without(mask[:, :kept] == 0, axes, before, after)
        return before, after

    def length(self, data: Any) -> int:
        first = self.lead(data)
        if not -first.ndim < self.axis < first.ndim or first.shape[self.axis] < 2:
            raise TooFewPositions(
                f"causality needs at least 2 positions on axis {self.axis}, and the inputs have "
                f"the shape {shapes_of(data)}",
                hint="The batch comes first. For another axis of time, pass it to `causality`.",
            )
        return first.shape[self.axis]

    def lead(self, data: Any) -> Tensor:
        """The first input that it changes."""
        names, parts = self._names(data), children(data) or {}
        if missing := [repr(name) for name in names if name not in parts]:
            raise AlgebraError(f"causality is given for {listing(missing)}, which is no input")
        return tensor_list(parts[names[0]] if names else data)[0]

    def _names(self, data: Any) -> tuple[Any, ...]:
        """An encoder may look ahead, so beside one only the decoder's inputs change."""
        return self.parts or tuple(key for key in children(data) or () if key in _DECODER_INPUTS)

    def _mask(self, data: Any) -> str:
        is_decoder = any(name in _DECODER_INPUTS for name in self._names(data))
        return "decoder_" * is_decoder + _MASK

    def _map(self, function: Callable[[Any, Tensor], Tensor], data: Any) -> Any:
        """`function` of the name and the values of each input that has the positions."""
        lead, names, parts = self.lead(data), self._names(data), children(data)

        def mapped(key: Any, values: Tensor) -> Tensor:
            fits = -values.ndim < self.axis < values.ndim and len(values) == len(lead)
            fits = fits and values.shape[self.axis] == lead.shape[self.axis]
            is_meant = not names or key in names or key == self._mask(data)
            return function(key, values) if fits and is_meant else values

        if parts is None:
            return mapped("", data)
        return rebuilt(data, [map_tensors(partial(mapped, k), part) for k, part in parts.items()])

    def _kept(self, step: Step, length: int) -> int:
        cut = step.generator - len(self._SHARES)
        kept = round(self._SHARES[step.generator] * length) if cut < 0 else cut
        return min(max(kept, 1), length - 1)


class Batching(Variation):
    keeps_examples = False

    def move(self, steps: Sequence[Step], data: Any) -> Any:
        for step in steps:
            if is_graph(data):
                graph = Graph(data)
                data = graph.with_nodes(self._nodes(step, graph))
            else:
                data = take_rows(data, self._rows(step, len(tensor_list(data)[0])))
        return data

    def aligned(self, step: Step, inputs: Any, before: Tensor, after: Tensor) -> Aligned:
        if before.ndim != after.ndim:
            return None
        axes = [k for k in range(before.ndim) if before.shape[k] != after.shape[k]]
        if not axes:
            return None
        size, rows = before.shape[axes[0]], None
        if is_graph(inputs):
            graph = Graph(inputs)
            nodes = self._nodes(step, graph)
            kinds = [(graph.nodes, nodes), (graph.count, graph.owners[nodes].unique())]
            kinds.append((graph.edges.shape[1], graph.renumbered(nodes)[0]))
            sizes = size, after.shape[axes[0]]
            rows = next((kept for count, kept in kinds if (count, len(kept)) == sizes), None)
        elif size % (count := len(tensor_list(inputs)[0])) == 0:
            # The batch may have been flattened with the axis after it.
            rows = (
                torch.arange(size, device="cpu").view(count, -1)[self._rows(step, count)].flatten()
            )
        if rows is None or len(rows) != after.shape[axes[0]]:
            return None
        before = before.index_select(axes[0], rows.to(before.device))
        for axis in () if is_graph(inputs) else axes[1:]:
            # Packed sequences come back only as long as the longest in the batch.
            if size != before.shape[axis] > after.shape[axis]:
                before = before.narrow(axis, 0, after.shape[axis])
        return (before, after) if before.shape == after.shape else None

    @staticmethod
    def _rows(step: Step, count: int) -> list[int]:
        """Backwards, and never as many as `count` nor just one, on which `squeeze()` would trip."""
        rows = [*range(count)][step.generator :: 2][::-1] or [0]
        return rows if len(rows) > 1 else rows * (3 if count == 2 else 2)

    @staticmethod
    def _nodes(step: Step, graph: Graph) -> Tensor:
        return (graph.owners % 2 == step.generator % graph.count).nonzero().flatten()


def padding(mask: str | int = _MASK, side: str | None = None) -> Action:
    """More padding changes nothing. Outputs that have positions must agree where those are real.

    Args:
        mask: the name or place of the input `[batch, length]` that marks the padding. Every input
            with that length on its second or last axis is padded as it is already, or with zeros.
        side: `"left"` or `"right"`. By default it is where the padding is, or else the right.

    >>> inputs = {"x": torch.randn(4, 6), "attention_mask": torch.ones(4, 6)}
    >>> ad.check(lambda x, attention_mask: x.mean(1), padding(), inputs=inputs).passed
    False
    """
    if side not in (None, "left", "right"):
        raise AlgebraError(f'`side` is "left" or "right", not {side!r}')
    changes = [f"{count} more of padding" for count in Padding._AMOUNTS]
    return Action({Variants("padding", changes): Padding(mask, side)})


def batching() -> Action:
    """An example's output depends neither on the rest of its batch nor on its place there.

    >>> ad.check(torch.nn.BatchNorm1d(3), batching(), inputs=torch.randn(8, 3)).passed
    False
    """
    changes = ["the even examples alone, backwards", "the odd examples alone, backwards"]
    return Action({Variants("batching", changes): Batching()})


def causality(axis: int = 1) -> Action:
    """An output does not depend on later positions. Outputs without positions are not tested.

    Args:
        axis: that of the positions in the inputs. In the outputs it is found by its length.

    Of an encoder and a decoder, only `tgt` or `decoder_input_ids` changes. To name another input,
    write `{"name": causality()}`.

    >>> ad.check(lambda x: x.cumsum(1), causality(), inputs=torch.randn(4, 6)).passed
    True
    """
    changes = ["another second half", "others after the first position", "another last position"]
    return Action({Variants("causality", changes): Causality(require_axis(axis))})


def variations_in(action: Action) -> dict[Group, Variation]:
    found = {}
    for group, mover in action.movers.items():
        for leaf in mover.leaves():
            if isinstance(leaf, Variation):
                found[group] = copy(leaf)
                if isinstance(mover, PartsMover):
                    found[group].parts = tuple(key for key, each in mover.movers.items() if each)
    return found


def _mask_of(data: Any, name: str | int) -> Tensor:
    parts = children(data) or {}
    mask = parts.get(name)
    if not isinstance(mask, Tensor) or mask.ndim != 2:
        found = listing(map(repr, parts)) or "one tensor"
        raise AlgebraError(
            f"padding goes by the input {name!r}, [batch, length], and the inputs are {found}",
            hint='Pass a dictionary of inputs, and name the mask: `padding(mask="mask")`.',
        )
    return mask


def _padding_in(mask: Tensor, name: str | int) -> Tensor:
    """A row of one value is all real. Without one, torch's and Hugging Face's habits tell."""
    whole = (mask == mask[:, :1]).all(1).nonzero().flatten().tolist()
    if whole:
        return mask != mask[whole[0], 0]
    return mask != 0 if "pad" in str(name) or (mask.double() < 0).any() else mask == 0


def _describes_positions(key: Any) -> bool:
    return "mask" in str(key) or "position" in str(key)


def _without(is_padding: Tensor, axes: Sequence[int], before: Tensor, after: Tensor) -> Aligned:
    """With zeros wherever one of `axes` is at a padded position of its example."""
    others = [k for k in range(before.ndim) if k not in axes and before.shape[k] == len(is_padding)]
    for axis in axes if others else ():
        shape = [1] * before.ndim
        shape[others[0]], shape[axis] = is_padding.shape
        hidden = (is_padding if others[0] < axis else is_padding.T).reshape(shape).to(before.device)
        before, after = before.masked_fill(hidden, 0), after.masked_fill(hidden, 0)
    return before, after
