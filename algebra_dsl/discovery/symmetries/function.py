"""The user's function on rows of vectors: its values and its gradients, as NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn import precision
from algebra_dsl.nn.modes import module_of
from algebra_dsl.nn.trees import explained

MOST_COORDINATES = 16
MOST_VECTORS = 32
_MOST_OUTPUTS = 16
_MOST_EXAMPLES = 8192
_ROUNDINGS = 100
_ALIKE_DIGITS = 1.5


class Function:
    """Attributes:
    examples: the inputs in a random order, `[examples, vectors, size]`.
    unit: the relative rounding of one operation.
    scales: what 1 in each coordinate of the examples is in the user's inputs.
    """

    def __init__(self, function: Callable[[Tensor], Any], inputs: Any, vectors: int | None) -> None:
        if not callable(function):
            raise AlgebraError(f"expected a function or module, not a {type(function).__name__}")
        self._function, self._like = function, _read_inputs(function, inputs)
        self.vectors, self.size = _layout(self._like, vectors)
        self.has_vector_axis = self._like.ndim == 3
        chosen = self._like[torch.randperm(len(self._like), device="cpu")[:_MOST_EXAMPLES]]
        self.examples = _array(chosen).reshape(-1, self.vectors, self.size)
        self.scales = np.full(self.size, Fraction(1))
        outputs = self.of_rows(chosen)
        self.unit = max(map(precision.epsilon, (chosen.dtype, precision.working_dtype(outputs))))
        self.rounding = _ROUNDINGS * self.unit
        self._mixing = None
        if outputs.shape[1] > _MOST_OUTPUTS:
            self._mixing = torch.randn(outputs.shape[1], _MOST_OUTPUTS, device="cpu").to(outputs)

    def balance(self) -> None:
        """If the coordinates are in very different units, take powers of ten that make them alike.

        A coordinate in a small unit has large values and a small gradient. One in which the inputs
        merely spread widely has a large gradient too, and keeps its scale.
        """
        examples, gradients = self.where_defined(self.examples)
        if not (len(examples) and (sizes := np.abs(examples).mean((0, 1))).all()):
            return
        effects = sizes * np.median(np.abs(gradients).max((1, 2)), 0)
        digits = np.log10(sizes / np.sqrt(np.where(effects > 0, effects, effects.max() or 1)))
        if np.ptp(digits) > _ALIKE_DIGITS:
            self.scales = np.array([Fraction(10) ** round(x) for x in digits - np.median(digits)])
            self.examples = self.examples / self.scales.astype(float)

    def of_rows(self, rows: Tensor) -> Tensor:
        """`[examples, outputs]`."""
        scales = self.tensor(np.tile(self.scales.astype(float), self.vectors))
        inputs = (rows.flatten(1) * scales).reshape(-1, *self._like.shape[1:])
        with explained(inputs, "inputs"):
            outputs = self._function(inputs)
        if not isinstance(outputs, Tensor) or outputs.shape[:1] != inputs.shape[:1]:
            raise AlgebraError("the function must return a tensor with one row for each input")
        return outputs.reshape(len(outputs), -1)

    def tensor(self, examples: np.ndarray) -> Tensor:
        return torch.from_numpy(examples).to(self._like.dtype, copy=True).to(self._like.device)

    def on_rows(self, matrix: np.ndarray) -> np.ndarray:
        """The matrix that moves every vector of a row by this one."""
        return np.kron(np.eye(self.vectors), matrix)

    def values(self, examples: np.ndarray) -> np.ndarray:
        return _array(self.of_rows(self.tensor(examples)))

    def mixed_values(self, examples: np.ndarray) -> np.ndarray:
        """Many outputs are mixed into a few at random."""
        return _array(self._mixed(self.tensor(examples)))

    @torch.enable_grad()
    def linearised(self, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`mixed_values`, and their gradients `[examples, outputs, vectors, size]`."""
        inputs = self.tensor(examples).requires_grad_()
        outputs = self._mixed(inputs)
        if not outputs.requires_grad:
            raise AlgebraError(
                "no gradient passes from the function's output to its input",
                hint="Use torch throughout, without `detach`, `no_grad`, `argmax` or `round`.",
            )
        found = [
            torch.autograd.grad(each.sum(), inputs, retain_graph=True, materialize_grads=True)[0]
            for each in outputs.unbind(1)
        ]
        return _array(outputs), np.stack([_array(each) for each in found], 1)

    def where_defined(self, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The examples at which the values and the gradients are finite, and those gradients."""
        values, gradients = self.linearised(examples)
        is_finite = np.isfinite(values).all(1) & np.isfinite(gradients).all((1, 2, 3))
        return examples[is_finite], gradients[is_finite]

    def scattered(self, examples: np.ndarray) -> np.ndarray:
        """The examples, every other one moved at random by half the size of each coordinate.

        Off centre, the inputs cover so narrow a cone that false symmetries fit them to rounding.
        """
        noise = torch.randn(examples.shape, dtype=torch.float64, device="cpu").numpy()
        noise[::2] = 0
        moved = examples + noise * np.sqrt(np.square(examples).mean((0, 1))) / 2
        return self.where_defined(moved)[0]

    def _mixed(self, inputs: Tensor) -> Tensor:
        outputs = self.of_rows(inputs)
        return outputs if self._mixing is None else outputs @ self._mixing


def whitening_of(examples: np.ndarray) -> tuple[np.ndarray, float]:
    """The map to coordinates of unit spread, and the ratio of the thinnest spread to the widest.

    That ratio does not depend on the units of the columns.
    """
    points = examples.reshape(-1, examples.shape[2])
    units = np.sqrt(np.square(points).mean(0))
    if not units.all():
        return np.eye(len(units)), 0.0
    spreads, axes = np.linalg.svd(points / units / len(points) ** 0.5, full_matrices=False)[1:]
    if len(spreads) < len(units) or not spreads[-1]:
        return np.eye(len(units)), 0.0
    return axes / spreads[:, None] / units, float(spreads[-1] / spreads[0])


def is_off_centre(examples: np.ndarray) -> bool:
    """Whether the mean is over twice the spread in its direction. Smooth functions are then
    close to linear on the examples, and nearly have the many symmetries of a linear one."""
    mean = whitening_of(examples)[0] @ examples.mean((0, 1))
    return bool(mean @ mean > 4 / 5)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def _read_inputs(function: Any, inputs: Any) -> Tensor:
    try:
        given = inputs.detach() if isinstance(inputs, Tensor) else torch.tensor(np.array(inputs))
    except (TypeError, ValueError):
        raise AlgebraError("the inputs must be a rectangular array of numbers") from None
    if given.ndim not in (2, 3) or given.is_complex() or len(given) < 4 or not given.numel():
        raise AlgebraError(
            f"the inputs have the shape {list(given.shape)}",
            hint="Give 4 or more real rows: `[examples, columns]` or `[examples, vectors, d]`.",
        )
    if not (finite := given.flatten(1).isfinite().all(1)).all():
        raise AlgebraError(f"row {int(finite.int().argmin())} of the inputs has NaN or infinity")
    module = module_of(function)
    if (weights := next(module.parameters(), None) if module is not None else None) is not None:
        return given.to(weights.dtype).to(weights.device)
    return given if given.is_floating_point() else given.to(torch.get_default_dtype())


def _layout(inputs: Tensor, vectors: int | None) -> tuple[int, int]:
    if vectors is None:
        vectors = inputs.shape[1] if inputs.ndim == 3 else 1
    if inputs.ndim == 3 and vectors != inputs.shape[1]:
        raise AlgebraError(f"the inputs have {inputs.shape[1]} vectors in a row, not {vectors}")
    return vectors, vector_size(inputs[0].numel(), vectors)


def vector_size(columns: int, vectors: int) -> int:
    if not isinstance(vectors, int) or not 1 <= vectors <= MOST_VECTORS:
        raise AlgebraError(f"`vectors` is a whole number from 1 to {MOST_VECTORS}, not {vectors!r}")
    if columns % vectors:
        raise AlgebraError(
            f"{columns} columns cannot be {vectors} vectors of one size",
            hint="A row holds the first vector's coordinates, then the second's, and nothing else.",
        )
    if columns // vectors > MOST_COORDINATES:
        raise AlgebraError(
            f"a vector has {columns // vectors} coordinates; the limit is {MOST_COORDINATES}",
            hint="If a row is several vectors that move alike, say how many with `vectors`.",
        )
    return columns // vectors
