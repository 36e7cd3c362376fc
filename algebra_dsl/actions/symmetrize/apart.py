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
from algebra_dsl.actions.symmetrize.stage import Function, refusal
from algebra_dsl.actions.variations import Causality, Padding, variations_in
from algebra_dsl.nn.graphs import Graph, is_graph
from algebra_dsl.nn.trees import children, map_tensors, rebuilt, tensor_list, with_tensors


def without_variations(moves: Action, follows: Action, function: Function) -> Function:
    """`function`, made blind to later positions, to padding and to the rest of its batch."""
    for variation in sorted(variations_in(moves).values(), key=lambda x: type(x) is not Causality):
        if isinstance(variation, Causality):
            function = partial(_by_prefixes, variation, function)
        elif isinstance(variation, Padding):
            has_positions = any(type(each) is Padding for each in variations_in(follows).values())
            function = partial(_unpadded, variation, has_positions, function)
        else:
            function = partial(_one_by_one, function)
    return function


def by_graphs(exact: Callable[[Function, Tensor], Any], function: Function, data: Any) -> Any:
    """`exact` makes a function of `[copies, nodes, 3]` exact. It gets each graph's `pos`."""

    def on_graph(graph: Any) -> Any:
        parts = children(graph) or {}

        def on_copies(copies: Tensor) -> Any:
            moved = (rebuilt(graph, (parts | {"pos": each}).values()) for each in copies)
            return _joined([*map(function, moved)], torch.stack)

        return map_tensors(lambda each: each[0], exact(on_copies, parts["pos"][None]))

    return _one_by_one(on_graph, data)


def _one_by_one(function: Function, data: Any) -> Any:
    if not is_graph(data):
        return _joined(
            [function(_row(data, row)) for row in range(len(tensor_list(data)[0]))], torch.cat
        )
    graph = Graph(data)
    if (graph.owners.diff() < 0).any():
        raise refusal("a move of graphs", "the nodes of each graph must stand together")
    pieces = torch.arange(graph.nodes, device="cpu").split(graph.owners.bincount().tolist())
    results = [function(graph.with_nodes(nodes)) for nodes in pieces if len(nodes)]
    return results[0] if len(results) == 1 else _joined(results, torch.cat)


def _unpadded(padding: Padding, has_positions: bool, function: Function, data: Any) -> Any:
    """Outputs that have positions, on axis 1, are zero at the padding."""
    is_real = ~padding.fitted(data).places(data)

    def alone(row: int) -> Any:
        def trimmed(values: Tensor) -> Tensor:
            return values[:, is_real[row]] if values.shape[:2] == (1, len(is_real[row])) else values

        def spread(values: Tensor) -> Tensor:
            if values.shape[:2] != (1, int(is_real[row].sum())):
                raise refusal("padding", "an output does not begin with `[batch, length]`")
            whole = values.new_zeros(1, len(is_real[row]), *values.shape[2:])
            return whole.index_copy(1, is_real[row].nonzero().flatten(), values)

        outputs = function(map_tensors(trimmed, _row(data, row)))
        return map_tensors(spread, outputs) if has_positions else outputs

    return _joined([*map(alone, range(len(is_real)))], torch.cat)


def _by_prefixes(causality: Causality, function: Function, data: Any) -> Any:
    """The outputs have their positions on the same axis as the inputs."""

    def last(length: int, values: Tensor) -> Tensor:
        if values.ndim < 2 or values.shape[causality.axis] != length:
            raise refusal("causality", f"an output has no positions on axis {causality.axis}")
        return values.narrow(causality.axis, length - 1, 1)

    lengths = range(1, causality.lead(data).shape[causality.axis] + 1)
    ends = [map_tensors(partial(last, n), function(causality.prefix(data, n))) for n in lengths]
    return _joined(ends, partial(torch.cat, dim=causality.axis))


def _row(data: Any, row: int) -> Any:
    count = len(tensor_list(data)[0])
    return map_tensors(lambda x: x[row : row + 1] if x.shape[:1] == (count,) else x, data)


def _joined(results: Sequence[Any], join: Callable[[list[Tensor]], Tensor]) -> Any:
    try:
        columns = zip(*map(tensor_list, results), strict=True)
        return with_tensors(results[0], [join(list(each)) for each in columns])
    except RuntimeError as error:
        hint = "If the outputs have a position for each of the inputs', pass `outputs=padding()`."
        raise refusal(
            "this action", f"the pieces' outputs do not fit together: {error}", hint
        ) from None
