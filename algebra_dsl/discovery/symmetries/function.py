"""The user's function on rows of vectors: its values and its gradients, as NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn import precision
from algebra_dsl.nn.modes import module_of

MOST_COORDINATES = 16
MOST_VECTORS = 32
_MOST_OUTPUTS = 16
_MOST_EXAMPLES = 8192


class Function:
    """Attributes:
    examples: the inputs in a random order, `[examples, vectors, d]`.
    unit: the relative rounding of one operation.
    """

    def __init__(self, function: Callable[[Tensor], Any], inputs: Any, vectors: int | None) -> None:
        if not callable(function):
            raise AlgebraError(f"expected a function or module, not a {type(function).__name__}")
        self._function, self._like = function, _read_inputs(function, inputs)
        chosen = self._like[torch.randperm(len(self._like), device="cpu")[:_MOST_EXAMPLES]]
        self.examples = _array(chosen).reshape(len(chosen), *_layout(chosen, vectors))
        self.unit = precision.epsilon(self._like.dtype)
        self.has_vector_axis = chosen.ndim == 3

    def values(self, examples: np.ndarray) -> np.ndarray:
        """`[examples, outputs]`."""
        return _array(self._call(self._tensor(examples)))

    @torch.enable_grad()
    def gradients(self, examples: np.ndarray) -> np.ndarray:
        """`[examples, outputs, vectors, d]`. Many outputs are mixed into a few at random."""
        inputs = self._tensor(examples).requires_grad_()
        outputs = self._call(inputs)
        if not outputs.requires_grad:
            raise AlgebraError(
                "no gradient passes from the function's output to its input",
                hint="Use torch throughout, without `detach`, `no_grad`, `argmax` or `round`.",
            )
        self.unit = max(self.unit, precision.epsilon(precision.working_dtype(outputs.detach())))
        if outputs.shape[1] > _MOST_OUTPUTS:
            outputs = outputs @ torch.randn(outputs.shape[1], _MOST_OUTPUTS).to(outputs)
        found = [
            torch.autograd.grad(each.sum(), inputs, retain_graph=True, materialize_grads=True)[0]
            for each in outputs.unbind(1)
        ]
        return np.stack([_array(each).reshape(examples.shape) for each in found], 1)

    def _tensor(self, examples: np.ndarray) -> Tensor:
        rows = torch.from_numpy(examples).reshape(-1, *self._like.shape[1:])
        return rows.to(self._like.dtype, copy=True).to(self._like.device)

    def _call(self, inputs: Tensor) -> Tensor:
        try:
            outputs = self._function(inputs.clone())
        except (AlgebraError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            message = f"the function failed on inputs of shape {list(inputs.shape)}: {cause}"
            raise AlgebraError(message) from error
        if not isinstance(outputs, Tensor) or outputs.shape[:1] != inputs.shape[:1]:
            raise AlgebraError("the function must return a tensor with one row for each input")
        return outputs.reshape(len(outputs), -1)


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
