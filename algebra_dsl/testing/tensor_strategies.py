"""Hypothesis strategies for tensors, graphs and the elements of an action."""

from __future__ import annotations

from random import Random
from typing import Any

import torch
from hypothesis import strategies as st
from torch import Tensor

from algebra_dsl.actions.groups import Motion
from algebra_dsl.actions.reading import as_action
from algebra_dsl.errors import AlgebraError, require_count

Size = int | tuple[int, int]

_SEEDS = st.integers(0, 255)
_GRAINS = st.sampled_from([1.0, 0.0, 0.0, 0.0])
"""Whole numbers are the simplest, and have zeros and ties."""


def tensors(*shape: Size, dtype: torch.dtype = torch.float32) -> st.SearchStrategy[Tensor]:
    """Tensors of normal values, some of them rounded to whole numbers. They shrink to small ones.

    Args:
        shape: for each axis its length, or a pair with the least and the most.
        dtype: a dtype of floats.

    >>> sets = tensors(4, (1, 9), 3)
    >>> ad.check(lambda x: x[:, :5].sum(1), ad.actions.permutations(1), inputs=sets).passed
    False
    """
    sizes = st.tuples(*(_sizes("shape", each) for each in shape))
    return st.builds(_normal, sizes, _SEEDS, _GRAINS, st.just(dtype))


def graphs(
    nodes: Size = (1, 8), count: Size = (1, 3), **widths: int
) -> st.SearchStrategy[dict[str, Tensor]]:
    """Batches of undirected graphs, as dictionaries with `edge_index` and `batch`.

    They have isolated nodes and no loops, and their edges are sorted by their targets.

    Args:
        nodes: of each graph: a number, or a pair with the least and the most.
        count: the graphs in a batch, likewise.
        widths: the tensors of floats, such as `x=4, pos=3`. Those whose names begin with `edge_`
            have a row for each edge, and the others a row for each node.

    >>> def degrees(x, edge_index, batch):
    ...     return edge_index[1].bincount(minlength=len(x))
    >>> renumber = ad.actions.nodes()
    >>> ad.check(degrees, renumber, inputs=graphs(x=2), outputs=renumber).passed
    True
    """
    for name, width in widths.items():
        require_count(name, width)
    node_counts, graph_counts = _sizes("nodes", nodes), _sizes("count", count)

    @st.composite
    def batches(draw: st.DrawFn) -> dict[str, Tensor]:
        owners: list[int] = []
        links: set[tuple[int, int]] = set()
        for graph in range(draw(graph_counts)):
            size = draw(node_counts)
            ends = st.integers(len(owners), len(owners) + size - 1)
            pairs = draw(st.lists(st.tuples(ends, ends), max_size=3 * size))
            links |= {link for u, v in pairs if u != v for link in ((u, v), (v, u))}
            owners += [graph] * size
        edges = torch.tensor(sorted(links), dtype=torch.int64).reshape(-1, 2).T.flip(0)
        values = {
            name: draw(tensors(len(links) if name.startswith("edge_") else len(owners), width))
            for name, width in widths.items()
        }
        return values | {"edge_index": edges, "batch": torch.tensor(owners)}

    return batches()


def elements(action: Any) -> st.SearchStrategy[Motion]:
    """Elements of the group of `action`, which shrink to its generators.

    >>> from hypothesis import find, settings
    >>> square = ad.actions.turns(flips=True)
    >>> find(elements(square), lambda g: "f" in str(g), settings=settings(database=None))
    f
    """
    moves = as_action(action)
    generators = [motion for group in moves.movers for motion in group.basic()]
    if not generators:
        raise AlgebraError("this action has no elements but the identity")
    others = st.integers(0, 2**16).map(lambda seed: moves.random_element(Random(seed)))
    # The seed is drawn in either case, so that shrinking can trade an element for a generator.
    choices = st.tuples(st.integers(0, 3 * len(generators)), others)
    return choices.map(lambda each: [*generators, each[1]][min(each[0], len(generators))])


def _sizes(name: str, size: Size) -> st.SearchStrategy[int]:
    least, most = size if isinstance(size, tuple | list) else (size, size)
    least = require_count(name, least, 0 if name == "shape" else 1)
    return st.integers(least, require_count(name, most, least))


def _normal(shape: tuple[int, ...], seed: int, grain: float, dtype: torch.dtype) -> Tensor:
    rng = torch.Generator().manual_seed(hash((seed, *shape)) % 2**32)
    values = torch.randn(shape, generator=rng, dtype=torch.float64, device="cpu")
    return (values.round() if grain else values).to(dtype)
