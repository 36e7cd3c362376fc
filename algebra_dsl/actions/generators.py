"""An action from a function or a matrix for each generator."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Group, Lie, PresentedGroup, Step
from algebra_dsl.actions.movers import FunctionMover, MatrixMover, Mover
from algebra_dsl.actions.verification import verify
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.nn.precision import epsilon, working_dtype
from algebra_dsl.theory import Theory


def from_generators(
    theory: Theory | None,
    entries: Sequence[Any],
    discrete: Sequence[Any] = (),
    axis: int = -1,
    tolerance: float = 0.0,
) -> Action:
    """An action from a function or a matrix for each generator, in order.

    With no `theory`, `entries` are Lie generators, and nothing is verified.
    """
    axis = require_axis(axis)
    if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < np.inf):
        raise AlgebraError(f"`tolerance` is a relative error such as 0.01, not {tolerance!r}")
    continuous = theory is None or theory.kind == "lie"
    if callable(discrete) or (len(discrete) and not continuous):
        raise AlgebraError("`discrete` is a list of further elements, for a Lie algebra")
    if theory is not None and len(discrete) < theory.discrete_count:
        raise AlgebraError(
            f"{theory.name} also has {theory.discrete_count} discrete generator(s)",
            hint="Give what they do as a list, as in `discrete=[reflection]`.",
        )
    names = [*(theory.generators if theory else [f"X{k + 1}" for k in range(len(entries))])]
    names += [f"discrete[{place}]" for place in range(len(discrete))]
    every = [*entries, *discrete]
    read = {
        place: _read_matrix(names[place], each)
        for place, each in enumerate(every)
        if not callable(each)
    }
    stack = _stack([matrix for matrix, _ in read.values()]) if len(read) == len(every) else None
    group: Group
    if theory is None or continuous:
        group = Lie(theory, len(entries), len(discrete), () if stack is None else stack.numpy())
    else:
        group = PresentedGroup(theory)
    is_group = theory is None or theory.kind in ("group", "lie")
    for place, (matrix, _) in read.items():
        if is_group and place >= group.continuous and torch.linalg.inv_ex(matrix).info:
            raise AlgebraError(f"the matrix of `{names[place]}` has no inverse")
    mover: Mover
    if stack is None:
        for place, (matrix, _) in read.items():
            every[place] = partial(_multiply, MatrixMover(matrix[None], axis))
        mover = FunctionMover(every)
    else:
        mover = MatrixMover(stack, axis)
    mover.precision = max((precision for _, precision in read.values()), default=0.0)
    mover.tolerance = tolerance
    if stack is not None:
        verify(group, [("this", mover, None)])
    return Action({group: mover})


def require_axis(axis: Any) -> int:
    if isinstance(axis, bool) or not isinstance(axis, Integral) or axis == 0:
        raise AlgebraError(f"an axis is a whole number other than 0, the batch, not {axis!r}")
    return int(axis)


def _read_matrix(name: str, value: Any) -> tuple[Tensor, float]:
    """In double precision, and the rounding of the form in which it was given."""
    try:
        given = value.detach() if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
    except (TypeError, ValueError):
        raise AlgebraError(f"`{name}` must be a function or a matrix of numbers") from None
    given = given.cpu()
    if given.ndim != 2 or len(given) != given.shape[1] or not given.isfinite().all():
        raise AlgebraError(
            f"`{name}` must be a function or a finite square matrix, "
            f"and has the shape {list(given.shape)}"
        )
    matrix = given.to(torch.complex128 if given.is_complex() else torch.float64, copy=True)
    real = torch.view_as_real(given.resolve_conj()) if given.is_complex() else given
    short = (real.double() * 16).frac().eq(0).all()  # Such as 1 and 0.5, which any dtype holds.
    return matrix, 0.0 if short else epsilon(working_dtype(real))


def _stack(matrices: Sequence[Tensor]) -> Tensor:
    if len(sizes := {len(matrix) for matrix in matrices}) != 1:
        raise AlgebraError(f"the matrices differ in size: {listing(map(str, sorted(sizes)))}")
    return torch.stack(list(matrices))


def _multiply(mover: MatrixMover, data: Any, amount: float | None = None) -> Any:
    """A lone matrix among functions."""
    group = Lie(None, int(amount is not None), int(amount is None))
    return mover.move([Step(group, 0, 1 if amount is None else amount)], data)
