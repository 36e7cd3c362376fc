"""The user's function, and how to call it: its arguments, its device, and its examples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property, partial
from itertools import chain
from typing import Any
from zlib import crc32

import torch
from torch import Tensor, nn

from algebra_dsl.errors import AlgebraError
from algebra_dsl.laws.holdings import find_modules, find_tensors
from algebra_dsl.nn.modes import module_of
from algebra_dsl.nn.trees import (
    CallError,
    attributes_of,
    call_or_explain,
    map_leaves,
    map_tensors,
    parts_of,
    read_batch,
    take_rows,
    tensors_of,
)


class Subject:
    """Calls `function` on a tensor, with a tuple as its arguments or a mapping as its keywords.

    Args:
        trains: whether this is a step of training, which needs gradients and speed.
    """

    def __init__(self, function: Callable[..., Any], trains: bool) -> None:
        if not callable(function):
            raise AlgebraError(f"cannot check a {type(function).__name__}, which is not a function")
        self.function, self.trains = function, trains
        self._differentiates: bool | None = None

    def __call__(self, inputs: Any, what: str = "the inputs", moved_by: Any = None) -> Any:
        run = partial(self._run, inputs, what, moved_by)
        if self._differentiates is not None or self.trains:
            return run(bool(self._differentiates))
        try:
            result, self._differentiates = run(False), False
        except CallError as error:
            try:  # Forces, for one, are the gradient of an energy.
                result, self._differentiates = run(True), True
            except CallError:
                raise error from error.__cause__
        return result

    @cached_property
    def modules(self) -> list[nn.Module]:
        return modules_in(self.function)

    @cached_property
    def device(self) -> torch.device:
        held = [*self._tensors] or find_tensors(self.function)
        devices = sorted((each.device for each in held), key=lambda device: device.type == "cpu")
        return devices[0] if devices else torch.get_default_device()

    @cached_property
    def dtype(self) -> torch.dtype | None:
        return next((each.dtype for each in self._tensors if each.is_floating_point()), None)

    def placed(self, inputs: Any) -> Any:
        """Tensors are taken as they are. Arrays, lists and frames get its device and dtype."""
        given = {id(each) for each in tensors_of(inputs).values()}

        def place(values: Tensor) -> Tensor:
            if id(values) in given:
                return values
            return values.to(self.dtype if values.is_floating_point() else None).to(self.device)

        return map_tensors(place, read_batch(inputs))

    @property
    def _tensors(self) -> list[Tensor]:
        return [t for each in self.modules for t in chain(each.parameters(), each.buffers())]

    def _run(self, inputs: Any, what: str, moved_by: Any, differentiates: bool) -> Any:
        def copied(values: Any) -> Any:
            """The function may work in place, or add to a cache that it is given."""
            if not isinstance(values, Tensor):
                held = tensors_of(attributes_of(values)).values()
                return deepcopy(values, {id(x): x.clone() for x in held}) if held else values
            copy = values.clone()
            return copy.requires_grad_() if differentiates and copy.is_floating_point() else copy

        with torch.set_grad_enabled(differentiates or torch.is_grad_enabled()):
            result = call_or_explain(self.function, map_leaves(copied, inputs), what, moved_by)
        # Copied, since a function may write every result into one buffer.
        return map_leaves(self._kept, result)

    def _kept(self, leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            leaf = leaf.to_dense()
            return leaf.clone() if self.trains else leaf.detach().clone()
        if isinstance(leaf, list | tuple) and leaf and all(isinstance(x, str) for x in leaf):
            return torch.tensor([crc32(each.encode()) for each in leaf], device="cpu")
        if (tensor := tensors_of(leaf).get("")) is not None:
            return tensor
        return map_leaves(self._kept, opened) if (opened := attributes_of(leaf)) else leaf


class Examples:
    """A batch of inputs, and which of its rows can be run, or read off the outputs, alone.

    Attributes:
        count: the examples. It is 1 if the outputs have no row for each row of the inputs, as when
            those are the atoms of one molecule.
        is_separable: whether the function treats each example on its own.
    """

    def __init__(
        self, subject: Subject, inputs: Any, is_random: bool = False, is_whole: bool = False
    ) -> None:
        self.inputs = inputs
        self._rows = len(next(iter(tensors_of(inputs).values())))
        self.is_separable = not is_whole and self._runs_apart(subject, is_random)
        parts = () if self.is_separable or is_whole else parts_of(subject(inputs)).values()
        self.has_rows = not is_whole and all(part.shape[:1] == (self._rows,) for part in parts)
        self.count = self._rows if self.has_rows else 1

    def select(self, rows: Sequence[int], data: Any = None) -> Any:
        """These examples of `data`, by default of the inputs; all of it if it cannot be split."""
        data = self.inputs if data is None else data
        return take_rows(data, rows) if self.is_separable else data

    def _runs_apart(self, subject: Subject, is_random: bool) -> bool:
        def outputs(count: int) -> dict[str, Tensor]:
            return parts_of(subject(take_rows(self.inputs, range(count))))

        try:
            more, alone = outputs(min(self._rows, 3)), outputs(1)
        except AlgebraError:
            return False
        return all(
            part.shape[:1] == (2,)
            and more[path].shape == (max(2, min(self._rows, 3)), *part.shape[1:])
            and (is_random or _alike(part[0], more[path][0]))
            for path, part in alone.items()
        )


def modules_in(function: Any) -> list[nn.Module]:
    """`module_of` it, or else the modules that it holds, as a lambda holds the one it calls."""
    module = module_of(function)
    return find_modules(function) if module is None else [module]


def name_of(function: Any) -> str:
    name = getattr(function, "name", None) or getattr(function, "__name__", None)
    if name == "<lambda>":
        return "the function"
    return name if isinstance(name, str) else type(function).__name__


def _alike(first: Tensor, second: Tensor) -> bool:
    if not (first.is_floating_point() or first.is_complex()):
        return torch.equal(first, second)
    sizes = first.abs().nan_to_num(0, 0, 0)
    slack = 1e-4 * min(1.0, float(sizes.sum()))  # For zeros; a mask must not widen it.
    return not ((first - second).abs() > 0.05 * sizes + slack).any()
