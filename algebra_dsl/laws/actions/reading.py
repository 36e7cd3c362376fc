"""Make an action from what a user gives: functions, matrices, a space, or parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.laws.actions.action import Action
from algebra_dsl.laws.actions.groups import Group, Lie, Presented, Step
from algebra_dsl.laws.actions.movers import Functions, Matrices, Mover, Parts
from algebra_dsl.laws.actions.verification import verify
from algebra_dsl.laws.rounding import epsilon, working_dtype
from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory import Theory


def action(theory: Theory | str, space: str | None = None, /, **given: Any) -> Action:
    """Say how a group moves data, for `check`, `law_loss`, `symmetrize` and `fit`.

    Args:
        theory: a group, monoid or Lie algebra, or an expression such as `"Dihedral(4)"`.
        space: a space such as `"5*scalar + 5*vector"`, whose matrices then act.
        given: without a space, each generator by name: a function of a batch, or a matrix.
            A Lie generator X is its matrix, or a function `(batch, t)` that applies exp(t X).
        axis: the axis that matrices multiply; by default the last.
        discrete: for a Lie algebra, further elements such as a reflection, as a list.
        tolerance: the relative error allowed in the relations, for an action that only
            approximates one, as when it interpolates. By default only rounding is allowed.

    Matrices are verified at once, and functions on the first data that they move. An action
    that breaks a relation is refused. Left and right actions are both accepted.

    >>> square = action("Dihedral(4)", r=lambda x: x.rot90(1, (-2, -1)), f=lambda x: x.flip(-1))
    >>> square(square.element("f"), torch.tensor([[[1, 2], [3, 4]]])).tolist()
    [[[2, 1], [4, 3]]]
    """
    theory = acting_theory(theory)
    options = {
        name: given.pop(name)
        for name in ("axis", "discrete", "tolerance")
        if name in given and name not in theory.generators
    }
    if space is not None or not given:
        raise AlgebraError("give each generator by name")
    for name in given:
        if name not in theory.generators:
            message = f"{theory.name} has no generator `{name}`"
            raise AlgebraError(message, hint=suggest(name, theory.generators))
    if missing := [f"`{name}`" for name in theory.generators if name not in given]:
        raise AlgebraError(f"the action of {theory.name} lacks {listing(missing)}")
    return from_generators(theory, [given[name] for name in theory.generators], **options)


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
    if not isinstance(axis, Integral) or axis == 0:
        raise AlgebraError(f"`axis` is a whole number other than 0, the batch, not {axis!r}")
    if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < np.inf):
        raise AlgebraError(f"`tolerance` is a relative error such as 0.01, not {tolerance!r}")
    continuous = theory is None or theory.linear
    if callable(discrete) or (len(discrete) and not continuous):
        raise AlgebraError("`discrete` is a list of further elements, for a Lie algebra")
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
        group = Lie(theory, len(entries), len(discrete), None if stack is None else stack.numpy())
    else:
        group = Presented(theory)
    is_group = theory is None or theory.kind in ("group", "lie")
    for place, (matrix, _) in read.items():
        if is_group and place >= group.continuous and torch.linalg.inv_ex(matrix).info:
            raise AlgebraError(f"the matrix of `{names[place]}` has no inverse")
    mover: Mover
    if stack is None:
        for place, (matrix, _) in read.items():
            every[place] = partial(_multiply, Matrices(matrix[None], axis))
        mover = Functions(every)
    else:
        mover = Matrices(stack, axis)
    mover.precision = max((precision for _, precision in read.values()), default=0.0)
    mover.tolerance = tolerance
    if stack is not None:
        verify(group, [("this", mover, None)])
    return Action({group: mover})


def as_action(value: Any, role: str = "an action") -> Action:
    """An `Action`, from one, an object whose `action` is one, a theory, or parts of these."""
    if isinstance(value, Action):
        return value
    if isinstance(getattr(value, "action", None), Action):
        return value.action
    if value is None:
        return Action({})
    if isinstance(value, str | Theory):
        return action(value)
    if not isinstance(value, Mapping | tuple | list):
        raise AlgebraError(
            f"expected {role}, not a {type(value).__name__}",
            hint="Make one with `ad.action(...)`, or take one from `ad.actions`.",
        )
    items = value.items() if isinstance(value, Mapping) else enumerate(value)
    parts = {key: as_action(part, role) for key, part in items}
    groups = dict.fromkeys(group for part in parts.values() for group in part.movers)
    movers = {
        group: Parts({key: part.movers.get(group) for key, part in parts.items()})
        for group in groups
    }
    named = [part for part in parts.values() if len(part.movers) == len(groups)]
    return Action(movers, named[0].name if named else None)


def is_action(value: Any) -> bool:
    """Whether `value` is an action or parts with one, as opposed to a theory."""
    if isinstance(value, Mapping | tuple | list):
        return any(map(is_action, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, Action) or isinstance(getattr(value, "action", None), Action)


def read_pair(on_inputs: Any, on_outputs: Any) -> tuple[Action, Action]:
    """The actions on a function's inputs and outputs, which must be of the same groups."""
    moves, follows = as_action(on_inputs), as_action(on_outputs, "an action for `outputs`")
    if not moves.movers:
        raise AlgebraError("the action moves no part of the inputs")
    if foreign := [group.name for group in follows.movers if group not in moves.movers]:
        raise AlgebraError(
            f"the outputs are moved by {listing(foreign)}, and the inputs by {moves.name}",
            hint="Both must be actions of one group, with the same generators.",
        )
    return moves, follows


def acting_theory(theory: Theory | str) -> Theory:
    theory = parse_theory(theory) if isinstance(theory, str) else theory
    if not isinstance(theory, Theory):
        raise AlgebraError(
            f"expected a theory, not a {type(theory).__name__}",
            hint='Pass `"Dihedral(4)"`, `"<a, b | a^2, b^3>"` or `program.theory("Name")`.',
        )
    if not (theory.has_words or theory.linear) or not theory.generators:
        message = f"{theory.name} cannot act: it is no group, monoid or Lie algebra with generators"
        raise AlgebraError(message)
    return theory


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


def _multiply(mover: Matrices, data: Any, amount: float | None = None) -> Any:
    """A lone matrix among functions."""
    group = Lie(None, int(amount is not None), int(amount is None), None)
    return mover.move([Step(group, 0, 1 if amount is None else amount)], data)
