"""`scan`: all prefixes of a sequence, under a user's function or the product of a model."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from algebra_dsl.algebras.shared.vector_spaces import VectorSpace
from algebra_dsl.compiler.model import Model
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels.scan import scan_parts
from algebra_dsl.laws.functions import GivenOperations

_LAYOUT = "Give a tensor [batch, length, ...], or a tuple of them; `axis` says where the length is."


def scan(combine: Any, values: Any, axis: int = 1, *, operation: str | None = None) -> Any:
    """All prefixes `x1`, `combine(x1, x2)`, ... of a sequence, in logarithmic depth.

    Args:
        combine: an associative function of an earlier and a later value. It gets many positions
            at once, laid out as `values` is, and returns the same layout. It may also be a model
            of `vectors`, `transport` or `networks`, or the result of `ad.interpret`.
        values: a tensor, or a tuple or dictionary of tensors of one length.
        axis: the axis of each tensor along which the sequence runs.
        operation: which operation of a model to use, if it has several of two arguments.

    >>> scan(torch.maximum, torch.tensor([[1, 3, 2, 5]]))
    tensor([[1, 3, 3, 5]])
    >>> def step(earlier, later):  # h -> a h + b
    ...     return earlier[0] * later[0], later[0] * earlier[1] + later[1]
    >>> scan(step, (torch.full((1, 3), 0.5), torch.ones(1, 3)))[1]
    tensor([[1.0000, 1.5000, 1.7500]])
    """
    parts, structure = tree_flatten(values)
    axes = _read_axes(parts, axis)
    if isinstance(combine, Model):
        return _scan_model(combine, values, axes[0], operation)
    if isinstance(combine, GivenOperations):
        return _scan_given(combine, parts, structure, axes, operation)
    if not callable(combine):
        message = f"`scan` takes a function of two values first, not a {type(combine).__name__}"
        raise AlgebraError(message, hint="Write `scan(torch.add, values)`.")
    if operation is not None:
        raise AlgebraError("`operation` is for a model, and this is a function", hint="Remove it.")
    return tree_unflatten(
        scan_parts(partial(_combined, combine, structure), parts, axes), structure
    )


def _combined(
    combine: Any, structure: Any, earlier: Sequence[Tensor], later: Sequence[Tensor]
) -> list[Tensor]:
    # The function may work in place, and these are views of what is still needed.
    result = combine(
        *(tree_unflatten([each.clone() for each in side], structure) for side in (earlier, later))
    )
    try:  # This reads a dictionary by its keys, in whichever order they stand.
        parts = structure.flatten_up_to(result)
    except ValueError:
        parts = [result] if isinstance(result, dict) else tree_flatten(result)[0]
    if len(parts) != len(later) or any(
        not isinstance(part, Tensor) or part.shape != given.shape
        for part, given in zip(parts, later, strict=True)
    ):
        raise AlgebraError(
            f"the function must return the layout that it takes, {_shapes(later)}, "
            f"and it returned {_shapes(parts)}",
            hint="It gets many positions at once, on the axis of the sequence, and must keep it.",
        )
    return parts


def _scan_given(
    given: GivenOperations, parts: list[Tensor], structure: Any, axes: list[int], name: str | None
) -> Any:
    """Its operations take one batch axis, so the positions join that."""
    combine = given.meanings[given.binary_operation(name)]
    count = axes[0] + 1

    def on_rows(earlier: Sequence[Tensor], later: Sequence[Tensor]) -> list[Tensor]:
        rows = [[each.flatten(0, count - 1) for each in side] for side in (earlier, later)]
        results = _combined(combine, structure, *rows)
        return [each.unflatten(0, later[0].shape[:count]) for each in results]

    if any(
        part.shape[: at + 1] != parts[0].shape[:count] for part, at in zip(parts, axes, strict=True)
    ):
        message = f"the axes up to the length must agree, and the values are {_shapes(parts)}"
        raise AlgebraError(message, hint=_LAYOUT)
    return tree_unflatten(scan_parts(on_rows, parts, axes), structure)


def _scan_model(model: Model, values: Any, axis: int, operation: str | None) -> Tensor:
    algebra = model.algebra
    if not isinstance(algebra, VectorSpace):
        raise AlgebraError(
            f"{model.name} has no operations on vectors to scan with",
            hint="For a model of words, use `model.states` or `model.prefixes`.",
        )
    if not isinstance(values, Tensor) or axis == values.ndim - 1:
        shapes = _shapes(tree_flatten(values)[0])
        message = (
            f"{model.name} scans vectors [batch, length, {algebra.feature_size}], not {shapes}"
        )
        raise AlgebraError(message, hint=_LAYOUT)
    vectors = algebra.floats(values).movedim(axis, -2)
    rows = vectors[None].flatten(0, -3)
    prefixes = algebra.accumulate(algebra.binary_operation(operation), rows)
    return prefixes.reshape(vectors.shape).movedim(-2, axis)


def _read_axes(parts: Sequence[Any], axis: int) -> list[int]:
    if not parts or not all(isinstance(part, Tensor) for part in parts):
        raise AlgebraError(f"`scan` takes tensors, not {_shapes(parts[:3])}", hint=_LAYOUT)
    if not isinstance(axis, int) or not all(-part.ndim <= axis < part.ndim for part in parts):
        raise AlgebraError(f"values of shape {_shapes(parts)} have no axis {axis}", hint=_LAYOUT)
    if any(part.shape[axis] != parts[0].shape[axis] for part in parts):
        message = f"the values {_shapes(parts)} differ in their length, on axis {axis}"
        raise AlgebraError(message, hint=_LAYOUT)
    return [axis % part.ndim for part in parts]


def _shapes(parts: Sequence[Any]) -> str:
    names = [str(list(x.shape)) if isinstance(x, Tensor) else type(x).__name__ for x in parts]
    return names[0] if len(names) == 1 else f"({', '.join(names)})"
