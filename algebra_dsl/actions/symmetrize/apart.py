"""Exactness by running a module on pieces of its inputs: examples, prefixes or graphs.

A module cannot depend on what it is never shown. Each piece costs one call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from algebra_dsl.actions.action import Action
from algebra_dsl.actions.symmetrize.separation import trial_outputs
from algebra_dsl.actions.symmetrize.stage import Function, refusal
from algebra_dsl.actions.variations import Causality, Padding, variations_in
from algebra_dsl.nn.graphs import Graph, is_graph
from algebra_dsl.nn.trees import map_tensors, shapes_of, tensor_list, with_tensors


def without_variations(moves: Action, function: Function) -> Function:
    """`function`, made blind to later positions, to padding and to the rest of its batch."""
    for variation in sorted(variations_in(moves).values(), key=lambda x: type(x) is not Causality):
        if isinstance(variation, Causality):
            function = partial(_by_prefixes, variation, function)
        elif isinstance(variation, Padding):
            function = partial(_unpadded, variation, function)
        else:
            function = partial(one_by_one, function)
    return function


def one_by_one(function: Function, data: Any) -> Any:
    if not is_graph(data):
        return joined(
            [function(_row(data, row)) for row in range(len(tensor_list(data)[0]))], torch.cat
        )
    graph = Graph(data)
    if (graph.owners.diff() < 0).any():
        raise refusal("a move of graphs", "the nodes of each graph must stand together")
    pieces = torch.arange(graph.nodes, device="cpu").split(graph.owners.bincount().tolist())
    results = [function(graph.with_nodes(nodes)) for nodes in pieces if len(nodes)]
    return results[0] if len(results) == 1 else joined(results, torch.cat)


def _unpadded(padding: Padding, function: Function, data: Any) -> Any:
    """Outputs that have positions are zero at the padding. A padded call shows their axes."""
    padding = padding.fitted(data)
    is_real = ~padding.places(data)
    shortest = _row(data, int(is_real.sum(1).argmin()))
    padded = [] if is_real.all() else trial_outputs(function, shortest)

    def spread(places: Tensor, values: Tensor, like: Tensor) -> Tensor:
        for axis in (k for k in range(values.ndim) if values.shape[k] != like.shape[k]):
            if (values.shape[axis], like.shape[axis]) != (len(places), is_real.shape[1]):
                raise refusal("padding", "an output grows with the padding, but not in step")
            shape = (*like.shape[: axis + 1], *values.shape[axis + 1 :])
            values = values.new_zeros(shape).index_copy(axis, places, values)
        return values

    def alone(row: int) -> Any:
        outputs = function(padding.trimmed(_row(data, row)))
        fill = partial(spread, is_real[row].nonzero().flatten())
        return with_tensors(outputs, map(fill, tensor_list(outputs), padded)) if padded else outputs

    return joined([*map(alone, range(len(is_real)))], torch.cat)


def _by_prefixes(causality: Causality, function: Function, data: Any) -> Any:
    """An output without positions is that for the whole length."""

    def ends(growing: list[Tensor]) -> Tensor:
        whole = growing[-1]
        axes = [k for k in range(whole.ndim) if growing[0].shape[k] != whole.shape[k]]
        if axes and [[each.shape[k] for k in axes] for each in growing] != [[n] for n in lengths]:
            raise refusal("causality", "an output does not have one axis of positions")
        return torch.stack([x.select(axes[0], -1) for x in growing], axes[0]) if axes else whole

    lengths = range(1, causality.lead(data).shape[causality.axis] + 1)
    results = [function(causality.prefix(data, length)) for length in lengths]
    if len(results) > 1 and shapes_of(results[0]) == shapes_of(results[-1]):
        raise refusal("causality", "an output has no positions")
    return joined(results, ends)


def _row(data: Any, row: int) -> Any:
    count = len(tensor_list(data)[0])
    return map_tensors(lambda x: x[row : row + 1] if x.shape[:1] == (count,) else x, data)


def joined(results: Sequence[Any], join: Callable[[list[Tensor]], Tensor]) -> Any:
    try:
        columns = zip(*map(tensor_list, results), strict=True)
        return with_tensors(results[0], [join(list(each)) for each in columns])
    except RuntimeError as error:
        raise refusal("this action", f"the pieces' outputs do not fit together: {error}") from None
