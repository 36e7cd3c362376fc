"""Verify that an action is one: that its generators keep the relations of its group."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice, product
from random import Random
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import Group, Motion, PresentedGroup, Shuffles, Step
from algebra_dsl.actions.movers import FunctionMover, MatrixMover, Mover, NoInverse, Permutes
from algebra_dsl.errors import AlgebraError, listing
from algebra_dsl.nn.trees import map_tensors, shapes_of, tensors_of
from algebra_dsl.symbolic.other_relations import other_relations
from algebra_dsl.theory import Letters, Relation, Theory
from algebra_dsl.theory.brackets import structure_constants
from algebra_dsl.theory.printing import format_word
from algebra_dsl.theory.words import free_reduce, invert, substitute_words

_SINGLE = torch.finfo(torch.float32).eps
"""Rounding is allowed this much at least, since a function may hide a float32 matrix."""
_LONGEST_RELATION = 20_000
_INSTANCES = 16
_SMALL_STEP = 0.02
_BRACKET_ERROR = 0.1


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)
    """What could not be verified."""
    defect: float = 0.0
    """The largest relative error of a relation that was accepted."""
    on_the_right: set[Group] = field(default_factory=set)
    """The groups whose relations hold only if the first letter of a word acts first."""


@dataclass(frozen=True)
class _Test:
    """How far a relation is from holding, for a left and for a right action."""

    relation: str
    errors: tuple[float, float]
    allowed: float


def verify(group: Group, pieces: Sequence[tuple[str, Mover, Any]], slack: float = 0.0) -> Findings:
    """Refuse unless all pieces are left actions, or all are right ones.

    A piece is what to call it, a mover and data. A relative error of `slack` is allowed.
    """
    findings = Findings()
    broken: list[tuple[str, _Test] | None] = [None, None]
    defects = [0.0, 0.0]
    for name, mover, data in pieces:
        for test in _tests(group, mover, data, findings.notes):
            allowed = max(test.allowed, mover.tolerance, slack)
            for side, error in enumerate(test.errors):
                defects[side] = max(defects[side], error)
                if not error <= allowed and broken[side] is None:
                    broken[side] = name, test
            if broken[0] and broken[1]:
                both = not min(test.errors) <= allowed
                raise _refusal(group, *((name, test) if both else broken[0]), mixed=not both)
    findings.defect = defects[broken[0] is not None]
    findings.on_the_right = {group} if broken[0] else set()
    return findings


def verify_pair(
    moves: Action, inputs: Any, follows: Action, outputs: Any, slack: float = 0.0
) -> Findings:
    """`verify` the actions on a function's inputs and outputs, and that they go together."""
    total = Findings()
    for group in moves.movers:
        pieces = [("the action on the inputs", *each) for each in moves.pieces(group, inputs)]
        pieces += [("the action on the outputs", *each) for each in follows.pieces(group, outputs)]
        sizes = [mover.sizes(data) for _, mover, data in pieces if isinstance(mover, Permutes)]
        if len(lengths := set().union(*sizes)) > 1:
            raise AlgebraError(
                f"one permutation cannot move axes of lengths {listing(map(str, sorted(lengths)))}",
                hint="Check the axis of each part. Independent permutations need `.named(...)`.",
            )
        found = verify(group, pieces, slack)
        total.notes += found.notes
        total.on_the_right |= found.on_the_right
        total.defect = max(total.defect, found.defect)
    total.notes = list(dict.fromkeys(total.notes))
    return total


def idle_generators(
    action: Action, data: Any, moving: Collection[tuple[Group, int]] = ()
) -> tuple[list[str], list[str]]:
    """The generators that leave `data` as it is: those that move other data, and those that don't.

    One that is the identity in its group is in neither list, nor one known to be `moving`.
    """
    others, symmetric, inert = scrambled(data), [], []
    for group in action.movers:
        found = []
        for motion in group.basic():
            if motion[0][:2] in moving or _is_identity(group, motion[0].generator):
                continue
            pairs = _entries(action(motion, others), others)
            changes = None if pairs is None else [after != before for after, before in pairs]
            if changes is not None and not any(each.any() for each in changes):
                inert.append(group.generators[motion[0].generator])
            elif changes is not None and _is_unchanged(action(motion, data), data, changes):
                found.append(group.generators[motion[0].generator])
        # Random permutations do the work of a swap that meets two equal items.
        symmetric += found if not isinstance(group, Shuffles) or "cycle" in found else []
    return symmetric, inert


def scrambled(data: Any) -> Any:
    """Data of the same shapes and about the same size, with no symmetry."""
    rng = torch.Generator().manual_seed(0)

    def scramble(values: Tensor) -> Tensor:
        if not (values.is_floating_point() or values.is_complex()):
            order = torch.randperm(values.numel(), generator=rng, device="cpu")
            return values.flatten()[order].view(values.shape)
        size = float(values.abs().nan_to_num(0, 0, 0).max()) if values.numel() else 0.0
        noise = torch.rand(values.shape, generator=rng, device="cpu").to(values.device)
        return (values.nan_to_num(0, 0, 0) / 2 + (size or 1.0) * noise / 2).to(values.dtype)

    return map_tensors(scramble, data)


def is_still(action: Action, motion: Motion, data: Any) -> bool:
    return gap(action(motion, data), data) <= 2 * _epsilon(data, 0.0)


def idle_warning(names: Sequence[str]) -> str:
    return (
        f"{listing(f'`{name}`' for name in names)} move{'s' * (len(names) == 1)} none of the "
        "inputs, nor any others of their shape. Check the axes."
    )


def _is_unchanged(moved: Any, data: Any, changes: Sequence[Tensor]) -> bool:
    """To rounding, beside the entries that can change. A large one that cannot is no measure."""
    unit = min(64 * _epsilon(data, 0.0), 0.01)
    return all(
        not at.any() or (after - before)[at].abs().max() <= unit * before[at].abs().max()
        for (after, before), at in zip(_entries(moved, data) or (), changes, strict=False)
    )


def _entries(first: Any, second: Any) -> list[tuple[Tensor, Tensor]] | None:
    """The tensors of both side by side, unless their shapes differ."""
    one, other = ([*map(_numbers, tensors_of(each).values())] for each in (first, second))
    if [each.shape for each in one] != [each.shape for each in other]:
        return None
    return list(zip(one, other, strict=True))


def require_examples_apart(action: Action, data: Any, what: str) -> None:
    """Refuse an action that moves one example of a batch into the place of another."""
    count = next((len(each) for each in tensors_of(data).values() if each.ndim), 0)

    def others(batch: Any) -> list[Tensor]:
        return [each[1:] for each in tensors_of(batch).values() if each.shape[:1] == (count,)]

    def first_replaced(tensor: Tensor) -> Tensor:
        return torch.cat([tensor[-1:], tensor[1:]]) if tensor.shape[:1] == (count,) else tensor

    changed = map_tensors(first_replaced, data)
    for motion in (motion for group in action.movers for motion in group.basic() if count > 1):
        moved = others(action(motion, data))
        mixes = len(moved) != len(others(data))
        if mixes or gap(moved, others(action(motion, changed))) > 64 * _epsilon(data, 0.0):
            raise AlgebraError(
                f"`{motion}` moves the batch axis of {what}, of shape {shapes_of(data)}",
                hint="The first axis is the batch, and each example must move on its own. Count "
                "axes from the end, as in `x.flip(-1)`; for a single example, pass `x[None]`.",
            )


def gap(left: Any, right: Any, seen: Sequence[Any] = ()) -> float:
    """The largest difference in any part, over its largest entry here or in what was `seen`."""
    first, *rest = ([*map(_numbers, tensors_of(each).values())] for each in (left, right, *seen))
    if [each.shape for each in first] != [each.shape for each in rest[0]]:
        return math.inf
    worst = 0.0
    for one, other, *earlier in zip(first, *rest, strict=False):
        same = (one == other) | (one.isnan() & other.isnan())
        if not same.all():
            scale = max(float(each.abs().nan_to_num(0, 0).max()) for each in (one, other, *earlier))
            difference = float((one - other).abs()[~same].nan_to_num(math.inf).max())
            worst = max(worst, difference / scale if scale else math.inf)
    return worst


def _tests(group: Group, mover: Mover, data: Any, notes: list[str]) -> Iterator[_Test]:
    theory = group.theory
    if theory is None or mover.is_verified or not isinstance(mover, MatrixMover | FunctionMover):
        return
    if theory.kind == "lie":
        yield from _bracket_tests(group, theory, mover, data)
        return
    if isinstance(mover, FunctionMover) and _grows(group, mover, data):
        notes.append("the action changes the size of the data, so it could not be verified.")
        return
    if not theory.presented:
        notes.append(f"only some relations of {theory.name} are known, and could be verified.")
    for relation in _relations(theory):
        sides = _without_inverses(relation) if theory.kind == "group" else relation
        length = len(sides.lhs) + len(sides.rhs)
        spelled = " = ".join(format_word(word, theory) for word in (relation.lhs, relation.rhs))
        name = f"`{spelled[:120]}` (the law `{relation.law}`)"
        try:
            if length > _LONGEST_RELATION and isinstance(mover, FunctionMover):
                raise NoInverse("it is too long")
            left, right = (
                _word_error(mover, group.word(sides.lhs[::way]), group.word(sides.rhs[::way]), data)
                for way in (1, -1)
            )
        except NoInverse as error:
            notes.append(f"the action was not verified on {name}: {error.message}.")
            continue
        unit = _SINGLE if isinstance(mover, MatrixMover) else _epsilon(data, _SINGLE)
        yield _Test(name, (left, right), min(0.1, max(unit, mover.precision) * (2 * length + 16)))


def _word_error(mover: MatrixMover | FunctionMover, lhs: Motion, rhs: Motion, data: Any) -> float:
    if isinstance(mover, MatrixMover):
        # Rounding at one step is magnified by the factors before it and by those after it.
        scale = max(
            float(mover.matrix(side[:cut]).abs().max() * mover.matrix(side[cut:]).abs().max())
            for side in (lhs, rhs)
            for cut in range(0, len(side) + 1, 1 + len(side) // 8)
        )
        difference = float((mover.matrix(lhs) - mover.matrix(rhs)).abs().max())
        return difference and difference / scale
    seen = [mover.move(side[:cut], data) for side in (lhs, rhs) for cut in (0, len(side) // 2)]
    return gap(mover.move(lhs, data), mover.move(rhs, data), seen)


def _bracket_tests(
    group: Group, theory: Theory, mover: MatrixMover | FunctionMover, data: Any
) -> Iterator[_Test]:
    count, names = group.continuous, group.generators
    constants = torch.from_numpy(structure_constants(theory))
    if isinstance(mover, MatrixMover):
        speeds = mover.matrices[:count]
        allowed = 32 * max(_SINGLE, mover.precision)
    else:
        speeds = torch.stack([_velocity(mover, Step(group, k), data) for k in range(count)])
        allowed = _BRACKET_ERROR
        for k in range(count):
            halves = mover.move([Step(group, k, 0.3), Step(group, k, 0.4)], data)
            error = gap(halves, mover.move([Step(group, k, 0.7)], data), [data])
            law = f"`exp(s {names[k]}) exp(t {names[k]}) = exp((s + t) {names[k]})`"
            yield _Test(law, (error, error), min(0.1, 1024 * _epsilon(data, _SINGLE)))
        if _epsilon(data, _SINGLE) > _SINGLE:
            return  # Half precision cannot resolve a bracket.
    sizes = speeds.flatten(1).norm(dim=1)
    for i, j in combinations(range(count), 2):
        if isinstance(mover, MatrixMover):
            bracket, scale = speeds[i] @ speeds[j] - speeds[j] @ speeds[i], sizes[i] * sizes[j]
        else:
            bracket, scale = _commutator(mover, group, i, j, data), sizes[[i, j]].max()
        stated = torch.tensordot(constants[i, j].to(speeds.dtype), speeds, 1)
        scale = max(float(scale), float(stated.norm())) or 1.0
        left, right = (float((bracket - sign * stated).norm()) / scale for sign in (1, -1))
        yield _Test(f"the bracket `[{names[i]}, {names[j]}]`", (left, right), allowed)


def _velocity(mover: Mover, step: Step, data: Any, around: Sequence[Step] = ()) -> Tensor:
    """How fast the data moves along one Lie generator, conjugated by the steps `around`."""
    ends = []
    for amount in (_SMALL_STEP, -_SMALL_STEP):
        path = [*Motion(around).inverse(), step._replace(amount=amount), *around]
        moved = tensors_of(mover.move(path, data)).values()
        ends.append(torch.cat([_numbers(each).flatten() for each in moved]))
    return (ends[0] - ends[1]) / (2 * _SMALL_STEP)


def _commutator(mover: Mover, group: Group, i: int, j: int, data: Any) -> Tensor:
    """[X, Y] is the rate at which exp(t X) Y exp(-t X) changes."""
    after, before = (
        _velocity(mover, Step(group, j), data, [Step(group, i, amount)])
        for amount in (_SMALL_STEP, -_SMALL_STEP)
    )
    return (after - before) / (2 * _SMALL_STEP)


def _relations(theory: Theory) -> Iterator[Relation]:
    """Laws with variables are tried on the generators and on short words."""
    yield from theory.relations
    yield from other_relations(theory)
    random, letters = Random(0), range(1, len(theory.generators) + 1)
    for law in theory.identities:
        singles = product([(letter,) for letter in letters], repeat=len(law.variables))
        instances: list[tuple[tuple[int, ...], ...]] = list(islice(singles, 4 * _INSTANCES))
        for _ in range(_INSTANCES):
            instances.append(tuple(tuple(random.choices(letters, k=3)) for _ in law.variables))
        for values, pair in product(instances, theory.word_pairs(law)):
            images = dict(enumerate(values, len(letters) + 1))
            yield Relation(law.name, *(substitute_words(word, images) for word in pair))


def _without_inverses(relation: Relation) -> Relation:
    """The same relation of a group with no inverse in it, if it can be written so."""
    if min((*relation.lhs, *relation.rhs), default=1) > 0:
        return relation
    word: Letters = free_reduce((*relation.lhs, *invert(relation.rhs)))
    starts = [k for k in range(len(word)) if word[k] > 0 > word[k - 1]]
    if len(starts) > 1:
        return relation
    word = word[starts[0] :] + word[: starts[0]] if starts else word
    cut = sum(letter > 0 for letter in word)
    return Relation(relation.law, word[:cut], invert(word[cut:]))


def _is_identity(group: Group, generator: int) -> bool:
    return isinstance(group, PresentedGroup) and len(set(group.keys([(), (generator + 1,)]))) == 1


def _grows(group: Group, mover: Mover, data: Any) -> bool:
    """As when a generator is put in front of a word: equal elements then give unequal data."""

    def entries(batch: Any) -> int:
        return sum(each.numel() for each in tensors_of(batch).values())

    return any(entries(mover.move(motion, data)) > entries(data) for motion in group.basic())


def _refusal(group: Group, name: str, test: _Test, mixed: bool) -> AlgebraError:
    error = test.errors[0] if mixed else min(test.errors)
    cause = f"by a relative {error:.2g}" if math.isfinite(error) else "(the sides differ in shape)"
    hint = "Check each generator, and that this is the group that they generate."
    if mixed:
        hint = "It holds when read from right to left, but then another does not. The relations "
        hint += "must all hold in one direction, on the inputs and on the outputs."
    elif error < 0.1:
        hint = "If it is meant to be approximate, give `ad.action` a `tolerance`."
    message = f"{name} is not an action of {group.name}: it breaks {test.relation} {cause}"
    return AlgebraError(message, hint=hint)


def _epsilon(data: Any, least: float) -> float:
    floats = [each for each in tensors_of(data).values() if each.is_floating_point()]
    return max([least, *(torch.finfo(each.dtype).eps for each in floats)])


def _numbers(tensor: Tensor) -> Tensor:
    tensor = tensor.detach().cpu()
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).double()
