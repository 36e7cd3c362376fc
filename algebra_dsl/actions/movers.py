"""The ways in which the steps of one group move data."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import is_dataclass
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.groups import Shuffles, Step
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.kernels.dispatch import without_autocast
from algebra_dsl.kernels.exportable import is_exporting, outside_export
from algebra_dsl.nn.trees import (
    children,
    map_tensors,
    rebuilt,
    shapes_of,
    tensor_list,
    tensors_of,
)

_LONGEST_ORBIT = 1024


class NoInverse(AlgebraError):
    """A generator that is a function did not come back to where it began."""


class Mover(ABC):
    precision = 0.0
    """The relative rounding of the numbers that define it."""
    tolerance = 0.0
    """The relative error with which the user lets it keep its relations."""
    moves_examples = False
    """Whether it moves the first axis, whose rows are then not examples on their own."""
    is_verified = True
    """Whether it keeps its relations by construction."""

    @abstractmethod
    def move(self, steps: Sequence[Step], data: Any) -> Any:
        """`data` after the steps, first to last. `data` itself is left as it is."""

    def pieces(self, data: Any) -> Iterator[tuple[Mover, Any]]:
        """Each part of `data` that moves on its own, with what moves it."""
        return ((self, tensor) for tensor in tensors_of(data).values())

    def leaves(self) -> list[Mover]:
        """The movers that do the work."""
        return [self]

    def tensor_movers(self, data: Any) -> list[Mover | None]:
        """What moves each tensor of `tensor_list(data)`."""
        return [self] * len(tensor_list(data))


class TensorMover(Mover):
    """Moves every tensor of the data in the same way."""

    def move(self, steps: Sequence[Step], data: Any) -> Any:
        if children(data) is None and not isinstance(data, Tensor):
            data = tensors_of(data).get("", data)
        return map_tensors(lambda tensor: self.move_tensor(steps, tensor), data)

    @abstractmethod
    def move_tensor(self, steps: Sequence[Step], tensor: Tensor) -> Tensor: ...


class FunctionMover(Mover):
    """A function of the data for each generator; of the data and t for a Lie generator."""

    is_verified = False

    def __init__(self, functions: Sequence[Callable[..., Any]]) -> None:
        self.functions = tuple(functions)

    def move(self, steps: Sequence[Step], data: Any) -> Any:
        data = map_tensors(torch.clone, data)  # A user's function may work in place.
        for step in steps:
            if step.generator < step.group.continuous:
                data = self._call(step, data, step.amount)
                continue
            for _ in range(int(abs(step.amount))):
                data = self._call(step, data) if step.amount > 0 else self._undo(step, data)
        # A turned image is laid out in another order, which would trip a `view` in the model.
        return map_tensors(Tensor.contiguous, data)

    def pieces(self, data: Any) -> Iterator[tuple[Mover, Any]]:
        yield self, data

    def _call(self, step: Step, data: Any, *amount: float) -> Any:
        """On a tuple or dictionary: as a whole if the function takes it, and else on each part."""
        function, parts = self.functions[step.generator], children(data)
        name = step.group.generators[step.generator]
        try:
            moved = function(data, *amount)
            if parts is None or parts.keys() == (children(moved) or {}).keys():
                if tensors_of(data) and not tensors_of(moved):
                    raise AlgebraError(f"the generator `{name}` returned {moved!r}, not a tensor")
                return moved
        except AlgebraError:
            raise
        except Exception as error:
            if parts is None:
                raise AlgebraError(
                    f"the generator `{name}` failed on data that has the shape {shapes_of(data)}: "
                    f"{type(error).__name__}: {error}",
                    hint="It must move a whole batch. Check the axes that it uses.",
                ) from error
        return map_tensors(lambda tensor: self._call(step, tensor, *amount), data)

    def _undo(self, step: Step, data: Any) -> Any:
        """The last point of the orbit before it closes."""
        start, current = list(tensors_of(data).values()), data
        for _ in range(_LONGEST_ORBIT):
            following = self._call(step, map_tensors(torch.clone, current))
            if all(map(_close, tensors_of(following).values(), start)):
                return current
            current = following
        raise NoInverse(f"the inverse of `{step.group.generators[step.generator]}` is not known")


class MatrixMover(TensorMover):
    """A matrix for each generator, on one axis. That of a Lie generator is exponentiated."""

    is_verified = False

    def __init__(self, matrices: Tensor, axis: int = -1, precision: float = 0.0) -> None:
        self.matrices, self.axis, self.precision = matrices, axis, precision
        self.size = matrices.shape[-1]

    def matrix(self, steps: Sequence[Step]) -> Tensor:
        """The product of the steps, in double precision on the CPU."""
        with outside_export() if is_exporting() else nullcontext():
            product = torch.eye(self.size, device="cpu", dtype=self.matrices.dtype)
            for step in steps:
                matrix = self.matrices[step.generator]
                if step.generator < step.group.continuous:
                    product = _exponential(step.amount * matrix) @ product
                else:
                    product = torch.linalg.matrix_power(matrix, int(step.amount)) @ product
        return product

    def move_tensor(self, steps: Sequence[Step], tensor: Tensor) -> Tensor:
        return self.multiply(self.matrix(steps), tensor)

    def flattened(self, tensor: Tensor) -> Tensor:
        """With one axis for those that hold a space together, as `[3, 3]` hold `vector*vector`."""
        return tensor

    def require_fit(self, tensor: Tensor) -> None:
        size = self.size
        if not -tensor.ndim <= self.axis < tensor.ndim or tensor.shape[self.axis] != size:
            others = [str(axis) for axis, length in enumerate(tensor.shape) if length == size]
            raise AlgebraError(
                f"matrices of size {size} cannot act on "
                f"{'the last axis' if self.axis == -1 else f'axis {self.axis}'} "
                f"of {list(tensor.shape)}",
                hint=f"To move axis {others[-1]}, pass `axis={others[-1]}`."
                if others and others[-1] != "0"
                else "Give each part its own action, and None to a part that does not move.",
            )

    def multiply(self, matrix: Tensor, tensor: Tensor) -> Tensor:
        """`matrix` is `[size, size]`, or `[batch, size, size]` with one for each example."""
        self.require_fit(tensor)
        dtype, working = dtypes_for([matrix], tensor)
        matrix = matrix.to(working).to(tensor.device)
        vectors = tensor.to(working).movedim(self.axis, -1)
        rows = vectors.reshape(*matrix.shape[:-2], -1, matrix.shape[-1])
        with without_autocast(tensor):
            moved = (rows @ matrix.mT).reshape(vectors.shape)
        return cast(moved.movedim(-1, self.axis), dtype).contiguous()


class Translations(TensorMover):
    """Lie generator k adds to coordinate k of the last axis."""

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension

    def require_fit(self, tensor: Tensor) -> None:
        if tensor.ndim < 2 or tensor.shape[-1] != self.dimension:
            raise AlgebraError(
                f"points have {self.dimension} coordinates on the last axis, "
                f"and this has the shape {list(tensor.shape)}",
                hint="Give each part its own action, and None to a part that does not move.",
            )

    def move_tensor(self, steps: Sequence[Step], tensor: Tensor) -> Tensor:
        self.require_fit(tensor)
        offset = [0.0] * self.dimension
        for step in steps:
            offset[step.generator] += step.amount
        dtype = torch.result_type(tensor, 1.0)
        return tensor + torch.tensor(offset, dtype=dtype, device=tensor.device)


class Rolls(TensorMover):
    """Generator k shifts axis k of `axes` cyclically, by `stride` places."""

    def __init__(self, axes: Sequence[int], stride: int) -> None:
        self.axes, self.stride = tuple(axes), stride

    def move_tensor(self, steps: Sequence[Step], tensor: Tensor) -> Tensor:
        axes = resolve_axes(self.axes, tensor)
        amounts = [int(step.amount) * self.stride for step in steps]
        return tensor.roll(amounts, [axes[step.generator] for step in steps]) if steps else tensor


class Turns(TensorMover):
    """Each generator is a quarter turn in a pair of axes, or the flip of a single one."""

    def __init__(self, *generators: Sequence[int]) -> None:
        self.generators = generators

    def move_tensor(self, steps: Sequence[Step], tensor: Tensor) -> Tensor:
        for step in steps:
            axes, amount = resolve_axes(self.generators[step.generator], tensor), int(step.amount)
            if len(axes) == 2:
                tensor = tensor.rot90(amount, axes)
            elif amount % 2:
                tensor = tensor.flip(axes)
        return tensor.contiguous()


class Together(TensorMover):
    """Movers of one group on different axes of a tensor."""

    def __init__(self, *movers: TensorMover) -> None:
        self.movers = movers

    def move_tensor(self, steps: Sequence[Step], tensor: Tensor) -> Tensor:
        for mover in self.movers:
            tensor = mover.move_tensor(steps, tensor)
        return tensor


class Permutes(TensorMover):
    """One permutation on each of `axes`."""

    def __init__(self, axes: Sequence[int]) -> None:
        self.axes, self.moves_examples = tuple(axes), 0 in axes

    def sizes(self, tensor: Tensor) -> set[int]:
        return {tensor.shape[axis] for axis in self._resolved(tensor)}

    def move_tensor(self, steps: Sequence[Step], tensor: Tensor) -> Tensor:
        for step in steps:
            for axis in self._resolved(tensor):
                order = Shuffles.order_of(step.generator, tensor.shape[axis])
                order = order if step.amount > 0 else order.argsort()
                for _ in range(int(abs(step.amount))):
                    tensor = tensor.index_select(axis, torch.from_numpy(order).to(tensor.device))
        return tensor

    def _resolved(self, tensor: Tensor) -> list[int]:
        others = resolve_axes([axis for axis in self.axes if axis], tensor)
        return [0] * (self.moves_examples and tensor.ndim > 0) + others


class PartsMover(Mover):
    """For each part of a tuple or dictionary its own mover, or None if it stays."""

    def __init__(self, movers: Mapping[Any, Mover | None]) -> None:
        self.movers = dict(movers)

    def move(self, steps: Sequence[Step], data: Any) -> Any:
        moved = []
        for key, mover, part in self._match(data):
            try:
                moved.append(part if mover is None else mover.move(steps, part))
            except AlgebraError as error:
                raise type(error)(f"in part {key!r}: {error.message}", hint=error.hint) from error
        return rebuilt(data, moved)

    def pieces(self, data: Any) -> Iterator[tuple[Mover, Any]]:
        for _, mover, part in self._match(data):
            if mover is not None:
                yield from mover.pieces(part)

    def leaves(self) -> list[Mover]:
        return [leaf for mover in self.movers.values() if mover for leaf in mover.leaves()]

    def tensor_movers(self, data: Any) -> list[Mover | None]:
        found: list[Mover | None] = []
        for _, mover, part in self._match(data):
            found += mover.tensor_movers(part) if mover else [None] * len(tensor_list(part))
        return found

    def _match(self, data: Any) -> list[tuple[Any, Mover | None, Any]]:
        """The key, the mover and the value of each part."""
        parts = children(data)
        if parts is not None and hasattr(data, "_fields") and self.movers.keys() == {*data._fields}:
            parts = data._asdict()
        if parts is not None and (is_dataclass(data) or isinstance(data, Mapping)):
            # What holds no numbers needs no action, and the fields of a dataclass have an order.
            names = [key for key, part in parts.items() if key in self.movers or tensors_of(part)]
            is_by_place = is_dataclass(data) and [*self.movers] == [*range(len(names))]
            keys = dict(zip(names, self.movers if is_by_place else names, strict=True))
            if {*keys.values()} == self.movers.keys():
                return [(key, self.movers.get(keys.get(key)), x) for key, x in parts.items()]
        if parts is None or parts.keys() != self.movers.keys():
            found = "is one tensor" if parts is None else f"has {listing(map(repr, parts))}"
            raise AlgebraError(
                f"the action has the parts {listing(map(repr, self.movers))}, and the data {found}",
                hint="Give one action for each part, and None for a part that does not move.",
            )
        return [(key, self.movers[key], part) for key, part in parts.items()]


def resolve_axes(axes: Sequence[int], tensor: Tensor) -> list[int]:
    """Counted from 0. The first axis is the batch, which no action moves."""
    for axis in axes:
        if axis == 0 or not -tensor.ndim < axis < tensor.ndim:
            cause = "is the batch axis" if axis in (0, -tensor.ndim) else "is not an axis"
            raise AlgebraError(
                f"axis {axis} {cause} of {list(tensor.shape)}",
                hint="The batch comes first; for a single example, pass `x[None]`.",
            )
    resolved = [axis % tensor.ndim for axis in axes]
    if len(set(resolved)) < len(resolved):
        raise AlgebraError(f"the axes {list(axes)} name one axis of {list(tensor.shape)} twice")
    return resolved


def dtypes_for(matrices: Sequence[Tensor], tensor: Tensor) -> tuple[torch.dtype, torch.dtype]:
    """The dtype of `tensor` once `matrices` have moved it, and the one to multiply in."""
    dtype = tensor.dtype
    if any(matrix.is_complex() for matrix in matrices):
        dtype = torch.promote_types(dtype, torch.complex64)
    if dtype.is_floating_point or dtype.is_complex:
        return dtype, torch.promote_types(dtype, torch.float32)
    whole = all(torch.allclose(matrix, matrix.round()) for matrix in matrices)
    result = dtype if whole else torch.get_default_dtype()
    return result, torch.float32 if tensor.is_mps else torch.float64


def cast(values: Tensor, dtype: torch.dtype) -> Tensor:
    is_whole = not (dtype.is_floating_point or dtype.is_complex)
    return (values.round() if is_whole else values).to(dtype)


def _exponential(matrix: Tensor) -> Tensor:
    """`matrix_exp` loses five digits on norms near 0.05, which adding the identity avoids."""
    identity = torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
    return torch.matrix_exp(matrix + identity) / math.e if matrix.any() else identity


def _close(first: Tensor, second: Tensor) -> bool:
    if first.shape != second.shape or not first.is_floating_point():
        return torch.equal(first, second)
    return bool((first - second).abs().max() <= 1e-5 * second.abs().max())
