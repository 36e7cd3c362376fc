"""Make an action from what a user gives: functions, matrices, a space, or parts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.generators import from_generators, require_axis
from algebra_dsl.actions.lifted import euclidean_geometry
from algebra_dsl.actions.movers import PartsMover
from algebra_dsl.actions.ready import rotations, translations
from algebra_dsl.actions.spaces import shuffled_space, space_action
from algebra_dsl.errors import AlgebraError, listing, suggest
from algebra_dsl.representations.spaces.reading import named_spaces, read_space
from algebra_dsl.syntax import parse_theory
from algebra_dsl.theory import Theory

_FAMILY = re.compile(r"\s*(\w+)\s*\(\s*([0-9]{1,6})\s*\)\s*")
_MOST_PRESENTED_ITEMS = 64


def action(theory: Theory | str, space: str | None = None, /, **given: Any) -> Action:
    """Say how a group moves data, for `check`, `law_loss`, `symmetrize` and `fit`.

    Args:
        theory: a group, monoid or Lie algebra, or an expression such as `"Dihedral(4)"`.
        space: a space such as `"5*scalar + 5*vector"` or e3nn's `Irreps`, whose matrices act.
            With neither a space nor generators, the theory acts as on `vector`, except that
            translations and rigid motions move `"points"`. For those, `"vectors"` only turn.
        given: without a space, each generator by name: a function of a batch, or a matrix.
            A Lie generator X is its matrix, or a function `(batch, t)` that applies exp(t X).
            With a space, the representations that it names, as in `spin=...`.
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
    if large := _of_many_items(theory, space, given):
        return large
    theory = acting_theory(theory)
    options: dict[str, Any] = {
        name: given.pop(name)
        for name in ("axis", "discrete", "tolerance")
        if name in given and name not in theory.generators
    }
    if space is not None or not given or given.keys() == {"vector"} - {*theory.generators}:
        return _on_space(theory, space, given, options)
    for name in given:
        if name not in theory.generators:
            message = f"{theory.name} has no generator `{name}`"
            raise AlgebraError(message, hint=suggest(name, theory.generators))
    if missing := [f"`{name}`" for name in theory.generators if name not in given]:
        raise AlgebraError(f"the action of {theory.name} lacks {listing(missing)}")
    return from_generators(theory, [given[name] for name in theory.generators], **options)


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
        group: PartsMover({key: part.movers.get(group) for key, part in parts.items()})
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
            hint="Both must be actions of one theory, or of factors of the inputs' product.",
        )
    return moves, follows


def acting_theory(theory: Theory | str) -> Theory:
    theory = parse_theory(theory) if isinstance(theory, str) else theory
    if not isinstance(theory, Theory):
        raise AlgebraError(
            f"expected a theory, not a {type(theory).__name__}",
            hint='Pass `"Dihedral(4)"`, `"<a, b | a^2, b^3>"` or `program.theory("Name")`.',
        )
    if not (theory.has_words or theory.kind == "lie") or not theory.generators:
        message = f"{theory.name} cannot act: it is no group, monoid or Lie algebra with generators"
        raise AlgebraError(message)
    return theory


def _of_many_items(theory: Any, space: str | None, given: dict[str, Any]) -> Action | None:
    """`Sym(1024)` has half a million relations, so a small member of its family is read instead."""
    call = _FAMILY.fullmatch(theory) if isinstance(theory, str) else None
    if call is None or int(call[2]) <= _MOST_PRESENTED_ITEMS or given.keys() - {"axis"}:
        return None
    try:
        small = parse_theory(f"{call[1]}(4)")
    except AlgebraError:
        return None
    return shuffled_space(
        small, int(call[2]), space or "vector", require_axis(given.get("axis", -1))
    )


def _on_space(
    theory: Theory, space: str | None, given: dict[str, Any], options: dict[str, Any]
) -> Action:
    axis = require_axis(options.pop("axis", -1))
    if options:
        raise AlgebraError(f"`{next(iter(options))}` is for generators given by name, not a space")
    if space in (None, "points", "vectors") and not given:
        geometry = euclidean_geometry(theory)
        if geometry is not None and axis != -1:
            raise AlgebraError("points have their coordinates on the last axis")
        if geometry is not None:
            turning = rotations(geometry.dimension) if geometry.rotates else Action({})
            whole = turning if space == "vectors" else turning * translations(geometry.dimension)
            return Action(whole.movers, theory.name)
        space = None
    names = named_spaces(theory, given)
    found = read_space("vector" if space is None else space, names)
    if names.unused:
        hint = "With a space, keywords name its representations. Generators go without one."
        raise AlgebraError(f"the space does not use `{names.unused[0]}`", hint=hint)
    return space_action(names, found, axis)
