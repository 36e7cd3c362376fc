"""Choose a way for each factor of an action, and prove the choice on a stand-in function."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.groups import MOST_LISTED, Group, PresentedGroup, Shuffles
from algebra_dsl.actions.movers import FunctionMover, MatrixMover, Rolls, Translations
from algebra_dsl.actions.spaces import OnSpace, permutes_freely
from algebra_dsl.actions.spreads import moved_with_spreads
from algebra_dsl.actions.symmetrize.averaging import Averaging
from algebra_dsl.actions.symmetrize.centring import Centring
from algebra_dsl.actions.symmetrize.rearranging import Rearranging
from algebra_dsl.actions.symmetrize.separation import require_separate_examples
from algebra_dsl.actions.symmetrize.shifting import Shifting
from algebra_dsl.actions.symmetrize.sorting import Sorting
from algebra_dsl.actions.symmetrize.stage import Function, Stage, count_of, has_values, refusal
from algebra_dsl.actions.symmetrize.turning import Turning
from algebra_dsl.actions.verification import (
    gap,
    idle_generators,
    require_examples_apart,
    verify_pair,
)
from algebra_dsl.answers import INFINITE
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels.dispatch import is_under_vmap
from algebra_dsl.kernels.exportable import is_exporting, outside_export
from algebra_dsl.nn.trees import map_tensors, tensor_list

_MOST_AVERAGED = 128
"""The order above which a canonical form is preferred, if there is one."""
_MOST_AVERAGED_ITEMS = 5
_OUTSIDE_IN = (Averaging, Centring, Turning, Rearranging, Shifting, Sorting)
"""A canonical form goes inside, since any other factor would change which arrangement it picks."""
_CANONICAL = (Rearranging, Shifting, Sorting)
_TRIED_EXAMPLES = 3
_LONG_AXIS = 8
_LARGEST_GAP = 1e-3
_CALLS_BETWEEN_TESTS = 64
"""A new network may mix its rows through weights that are still zero."""


class Symmetrizer:
    """The stages that make a function exact. Making it refuses what no data could mend."""

    def __init__(self, moves: Action, follows: Action, average: bool | None) -> None:
        self._moves, self._follows, self._average = moves, follows, average
        movers = [m for a in (moves, follows) for group in a.movers for m in a.leaves(group)]
        if any(mover.tolerance for mover in movers):
            raise refusal(moves.name, "the action has a `tolerance`, so it is itself not exact")
        self._has_functions = any(isinstance(mover, FunctionMover) for mover in movers)
        self._proved: dict[Hashable, list[Stage]] = {}
        shuffles = [group for group in moves.movers if self._is_sorted(group)]
        self._options = [self._ways(group) for group in moves.movers if group not in shuffles]
        if shuffles:
            self._options.append([Sorting(shuffles, moves, follows)])
        for stage in (stage for ways in self._options for stage in ways):
            stage.rounded = self._is_rounded(stage)
        self._ordered([ways[-1] for ways in self._options])
        self._calls = 0

    def __call__(self, function: Function, data: Any) -> Any:
        if is_exporting():
            stages = self._proved.get(self._signature(data)) or self._rehearsed(function, data)
            return _run([stage.exported for stage in stages], function, data)
        try:
            return self._call(function, data)
        except RuntimeError as error:
            if not is_under_vmap():
                raise
            raise refusal(
                self._moves.name,
                "under `vmap` it cannot look at the values of its inputs",
                "The examples of a batch are separate, so the gradient of `net(x).sum()` holds "
                "that of each input. For gradients of the weights, loop over the examples. An "
                "average over a finite group, or centring, works after one call outside `vmap`.",
            ) from error

    def _rehearsed(self, function: Function, data: Any) -> list[Stage]:
        """For a module that is exported before its first call: prove them on random numbers."""
        outputs, rng = function(data), torch.Generator().manual_seed(0)

        def drawn(like: Tensor, count: int = _TRIED_EXAMPLES) -> Tensor:
            shape = (count, *map(int, like.shape[1:]))[: like.ndim]
            return torch.rand(shape, generator=rng, device="cpu").to(like.dtype)

        def blank(batch: Any) -> Any:
            return map_tensors(lambda each: 0 * drawn(each, count_of(batch)), outputs)

        with outside_export():
            twin, sample = copy(self), map_tensors(drawn, data)
            twin._proved = {}
            if len({_shapes(self._moves(g, sample)) for g in self._moves.trials(Random(0))}) == 1:
                twin._call(blank, sample)
        for stages in twin._proved.values():
            return stages
        raise AlgebraError("call this symmetrized module once on the example, and then export it")

    def _signature(self, data: Any) -> Hashable:
        # A user's function may be an action on one shape only. For others, long axes are alike.
        longest = math.inf if self._has_functions else _LONG_AXIS
        shapes = (tuple(int(min(size, longest)) for size in each) for each in _shapes(data))
        return (bool(count_of(data) > 1), *shapes)

    def _call(self, function: Function, data: Any) -> Any:
        signature = self._signature(data)
        self._calls += 1
        if signature in self._proved:
            if not self._calls % _CALLS_BETWEEN_TESTS and has_values(data):
                require_separate_examples(function, data)
            return _run(self._proved[signature], function, data)
        sample = map_tensors(Tensor.detach, data)
        with torch.no_grad():
            require_examples_apart(self._moves, sample, "the inputs")
            stages = self._ordered([self._chosen(ways, sample) for ways in self._options])
        stand_in = _StandIn(function)
        outputs = _run(stages, stand_in.watch, data)
        require_separate_examples(function, data if count_of(data) > 1 else stand_in.batch)
        with torch.no_grad():
            returned = map_tensors(Tensor.detach, outputs)
            require_examples_apart(self._follows, returned, "the outputs")
            verify_pair(self._moves, sample, self._follows, returned)
            self._prove(stages, stand_in, sample)
            # Data that a user's function does not move, such as zeros, has shown nothing.
            if not (self._has_functions and any(idle_generators(self._moves, sample))):
                self._proved[signature] = stages
        return outputs

    def _is_sorted(self, group: Group) -> bool:
        """Whether `group` acts as all the permutations of more than a few items."""
        if isinstance(group, Shuffles):
            return True
        movers = [*self._moves.leaves(group), *self._follows.leaves(group)]
        spaces = [mover.space for mover in movers if isinstance(mover, OnSpace)]
        atoms = [atom for space in spaces for atom in space.atoms]
        return (
            len(spaces) == len(movers)
            and permutes_freely(atoms)
            and not self._average
            and atoms[0].size > _MOST_AVERAGED_ITEMS
        )

    def _is_rounded(self, stage: Stage) -> bool:
        if isinstance(stage, Sorting):
            return len(self._options) > 1
        others = (self._moves.leaves(group) for group in self._moves.movers if group != stage.group)
        return any(isinstance(mover, MatrixMover) for movers in others for mover in movers)

    def _ways(self, group: Group) -> list[Stage]:
        """The stages that may serve `group`, the preferred one first."""
        parts = (group, self._moves, self._follows)
        movers = [*self._moves.leaves(group), *self._follows.leaves(group)]
        for kind, stage in ((Translations, Centring), (Rolls, Shifting)):
            if all(isinstance(mover, kind) for mover in movers):
                return [stage(*parts)]
        if not isinstance(group, PresentedGroup):
            return [Turning(*parts)]
        if group.theory.kind != "group":
            raise refusal(group.name, "it is a monoid, whose elements cannot be undone")
        if not isinstance(group.order, int):
            raise refusal(
                group.name,
                "it is infinite" if group.order == INFINITE else "its order is not known",
                "If it acts as a finite group, name that. For cyclic shifts, take "
                "`ad.actions.shifts`. `ad.law_loss` trains a model towards any law.",
            )
        canonical = Rearranging(group, self._moves, self._follows)
        if self._average is False or (group.listed is None and not self._average):
            return [canonical]
        if group.listed is None:
            raise refusal(group.name, f"it has over {MOST_LISTED:,} elements to average over")
        is_small = self._average or group.order <= _MOST_AVERAGED
        return [Averaging(*parts)] if is_small else [canonical, Averaging(*parts)]

    def _chosen(self, ways: list[Stage], data: Any) -> Stage:
        is_alone = len(self._options) == 1
        fits = len(ways) > 1 and isinstance(ways[0], Rearranging) and ways[0].applies_to(data)
        stage = ways[0] if is_alone and fits else ways[-1]
        return stage.oriented(data) if isinstance(stage, Averaging) else stage

    def _ordered(self, stages: list[Stage]) -> list[Stage]:
        if sum(isinstance(stage, _CANONICAL) for stage in stages) > 1:
            cause = "two of its factors each need a canonical form, and one would upset the other"
            raise refusal(self._moves.name, cause)
        centrings = {each.group.label: each for each in stages if isinstance(each, Centring)}
        for turning in [each for each in stages if isinstance(each, Turning)]:
            turning.centring = centrings.pop(turning.group.label, None)
            stages = [each for each in stages if each is not turning.centring]
        return sorted(stages, key=lambda stage: _OUTSIDE_IN.index(type(stage)))

    def _prove(self, stages: list[Stage], stand_in: _StandIn, data: Any) -> None:
        """The stages must make an arbitrary function equivariant, whatever they are."""
        rng = torch.Generator().manual_seed(0)

        def tried(values: Tensor) -> Tensor:
            values = values[:_TRIED_EXAMPLES] if values.ndim else values
            if not values.is_floating_point():
                return values
            if self._has_functions:  # They may suit only such numbers as they were given.
                return values.to(torch.promote_types(values.dtype, torch.float32))
            drawn = torch.randn(values.shape, generator=rng, dtype=torch.float64, device="cpu")
            return (drawn.float() if values.is_mps else drawn).to(values.device)

        def arbitrary(inputs: Any) -> Any:
            return moved_with_spreads(lambda x: x, stand_in(inputs))  # Its scales are positive.

        data = map_tensors(tried, data)
        before = _run(stages, arbitrary, data)
        scale = map_tensors(torch.ones_like, before)  # The symmetry may force zeros.
        for motion in self._moves.trials(Random(0)):
            after = _run(stages, arbitrary, self._moves(motion, data))
            if gap(after, self._follows(motion, before), [scale]) > _LARGEST_GAP:
                raise refusal(
                    self._moves.name,
                    f"the result would not commute with `{motion}`",
                    "The action on the outputs must be linear, and the factors of a product must "
                    "commute. If they do not, name the one group that they generate. For a "
                    'distribution, try `outputs={"loc": action, "scale": None}`.',
                )


class _StandIn:
    """An arbitrary function with the output shapes of the one that it has watched."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self.batch: Any = None
        self._examples: dict[Hashable, Any] = {}

    def watch(self, data: Any) -> Any:
        self.batch, outputs = data, self._function(data)
        self._examples[_shapes(data)] = outputs
        return outputs

    def __call__(self, data: Any) -> Any:
        if _shapes(data) not in self._examples:
            raise AlgebraError("the action changes the shape of the inputs from call to call")
        parts = [each.cpu() for each in tensor_list(data) if each.ndim]
        parts = [torch.view_as_real(each) if each.is_complex() else each for each in parts]
        rows = torch.cat([each.reshape(count_of(data), -1).double() for each in parts], 1)
        rows = rows.nan_to_num(0, 0, 0)
        rows = torch.nn.functional.normalize(rows, dim=1)
        rng = torch.Generator().manual_seed(0)
        draw = partial(torch.randn, generator=rng, dtype=torch.float64, device="cpu")
        hidden = (rows @ draw(rows.shape[1], 4) + draw(4)).sin()

        def like(example: Tensor) -> Tensor:
            values = (hidden @ draw(4, example[0].numel())).sin().view(-1, *example.shape[1:])
            return values.to(torch.promote_types(example.dtype, torch.float32)).to(example.device)

        return map_tensors(like, self._examples[_shapes(data)])


def _shapes(data: Any) -> tuple[torch.Size, ...]:
    return tuple(each.shape[1:] for each in tensor_list(data))


def _run(stages: Sequence[Callable[[Function, Any], Any]], function: Function, data: Any) -> Any:
    for stage in reversed(stages):
        function = partial(stage, function)
    return function(data)
