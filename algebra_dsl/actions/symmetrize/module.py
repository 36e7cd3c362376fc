"""`symmetrize`: wrap a module so that it keeps a symmetry exactly."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torch import nn

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.reading import as_action, read_pair
from algebra_dsl.actions.symmetrize.apart import without_variations
from algebra_dsl.actions.symmetrize.keywords import require_still, split_arguments
from algebra_dsl.actions.symmetrize.objects import closed, opened
from algebra_dsl.actions.symmetrize.stage import ONE_GRAPH, count_of, refusal
from algebra_dsl.actions.symmetrize.symmetrizer import Symmetrizer
from algebra_dsl.actions.symmetrize.wholes import WholeSymmetrizer
from algebra_dsl.actions.variations import variations_in
from algebra_dsl.errors import AlgebraError
from algebra_dsl.nn.graphs import is_graph
from algebra_dsl.nn.modes import untraced
from algebra_dsl.nn.trees import call_or_explain, explained, parts_of, shapes_of, tensor_list


def symmetrize(
    module: Callable[..., Any], action: Any, *, outputs: Any = None, average: bool | None = None
) -> nn.Module:
    """A module that shares the weights of `module`, and is exactly invariant or equivariant.

    It runs `module` on a batch of moved copies of the inputs, moves the outputs back and averages
    them, so a module that kept the law already is unchanged. A small finite group needs one copy
    for each element. Rotations need four in space, or eight with reflections. Translations,
    shifts, permutations and large finite groups need one, in a canonical position. Whatever cannot
    be made exact is refused with an `AlgebraError`: at once, or at a call if the data decide.

    On graphs, a group moves each graph's `pos`, and `nodes` puts its nodes in a canonical order.
    Under `padding` and `batching` the module runs on each example alone, and under `causality` on
    each prefix.

    Args:
        module: a module or function of a batch. Every tensor that it takes or returns has the
            batch of separate examples as its first axis. The result holds it as `.module`.
        action: how the group moves the inputs.
        outputs: how the group moves the outputs. By default they stay put.
        average: for a finite group, True to average, and False to use a canonical form. By
            default, a group of more than 128 elements gets a canonical form if it has one.

    >>> square = ad.actions.turns(flips=True)
    >>> net = symmetrize(torch.nn.Conv2d(1, 4, 3), square, outputs=square)
    >>> ad.check(net, square, inputs=torch.randn(8, 1, 6, 6), outputs=square).passed
    True
    """
    if not callable(module):
        raise AlgebraError(f"expected a module or a function, not a {type(module).__name__}")
    if not (average is None or isinstance(average, bool)):
        raise AlgebraError(f"`average` is True, False or None, not {average!r}")
    moves, _ = read_pair(action, outputs)
    if (variations := variations_in(moves)) and len(variations) == len(moves.movers):
        return RunApart(module, moves)
    return Symmetrized(module, action, outputs, average)


class RunApart(nn.Module):
    """What `symmetrize` returns for padding, batching and causality."""

    def __init__(self, module: Callable[..., Any], moves: Action) -> None:
        super().__init__()
        self.module, self.training = module, getattr(module, "training", True)
        self._moves = moves

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        data = _as_one(self.module, arguments, keywords)
        return closed(without_variations(self._moves, partial(_call, self.module))(data))

    def extra_repr(self) -> str:
        return self._moves.name


class Symmetrized(nn.Module):
    """What `symmetrize` returns. It has no weights or buffers beside those of `module`."""

    def __init__(
        self, module: Callable[..., Any], action: Any, outputs: Any, average: bool | None
    ) -> None:
        super().__init__()
        self.module, self.training = module, getattr(module, "training", True)
        moves, follows = read_pair(action, outputs)
        if variations_in(moves):
            hint = "Wrap it once for a group, and once for padding, batching and causality."
            raise refusal(moves.name, "it does not move each example on its own", hint)
        self._moves, self._parts = moves, []
        if isinstance(action, Mapping | tuple | list):
            self._parts = list(action if isinstance(action, Mapping) else range(len(action)))
        self._whole = WholeSymmetrizer(moves, follows, average)
        self._is_whole = any(x.moves_examples for each in moves.movers for x in moves.leaves(each))
        if not self._is_whole:
            self._plain = Symmetrizer(moves, follows, average)
            self._with_keywords = Symmetrizer(as_action((moves, None)), follows, average)

    def forward(self, inputs: Any = ..., /, *more: Any, **keywords: Any) -> Any:
        """The action moves the arguments, and those keywords that it names or that come alone."""
        arguments = () if inputs is ... else (inputs, *more)  # An exporter matches shapes by name.
        is_one = len(arguments) + bool(keywords) == 1
        if self._is_whole or (is_one and is_graph(keywords or arguments[0])):
            whole = _as_one(self.module, arguments, keywords)
            return closed(untraced(self._whole)(partial(_call, self.module), whole))
        moved, still = split_arguments(self.module, self._parts, arguments, keywords)
        count = len(moved) if isinstance(moved, tuple) else 0
        symmetrizer, data = self._plain, arguments[0] if count == 1 else moved
        if still:
            require_still(self._moves, data, still)
            symmetrizer, data = self._with_keywords, (data, still)
        counts = [each.shape[0] for each in tensor_list(data) if each.ndim]
        if not counts or any(count != counts[0] for count in counts):
            message = f"the inputs must be tensors with the batch first, not {shapes_of(data)}"
            raise AlgebraError(
                message,
                hint=f"{ONE_GRAPH} What all copies share, such as edges, goes in that function.",
            )
        run = partial(self._run, count, bool(still))
        return closed(run(data) if counts[0] == 0 else untraced(symmetrizer)(run, data))

    def extra_repr(self) -> str:
        return self._moves.name

    def _run(self, argument_count: int, has_keywords: bool, data: Any) -> Any:
        main, keywords = data if has_keywords else (data, {})
        with explained(data, "moved copies of the inputs"):
            if argument_count:
                outputs = self.module(*([main] if argument_count == 1 else main), **keywords)
            else:
                outputs = self.module(**main, **keywords)
        parts = parts_of(outputs := opened(outputs))
        is_batch = all(each.shape[:1] == (count_of(data),) for each in parts.values())
        if not is_batch or len(parts) != len(tensor_list(outputs)):
            raise AlgebraError(
                f"for a batch of {count_of(data)}, the module returned {shapes_of(outputs)}",
                hint=f"It must return tensors [batch, ...], alone or in a container. {ONE_GRAPH}",
            )
        return outputs


def _call(module: Any, data: Any) -> Any:
    return opened(call_or_explain(module, data))


def _as_one(module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if arguments and keywords:
        names = inspect.signature(getattr(module, "forward", module)).parameters
        return dict(zip(names, arguments, strict=False)) | keywords
    return keywords or (arguments[0] if len(arguments) == 1 else arguments)
