"""The orders of a graph's nodes that the graph determines, by colour refinement."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from algebra_dsl.actions.symmetrize.stage import MOST_COPIES, ranks, require_few_copies


def graph_orders(colours: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The orders `[orders, nodes]`, up to swaps of twins, and a label for each class of twins.

    `edges[i, j]` ranks what goes from i to j together with what comes back, and is -1 for i = j.
    """
    colours = _refined(colours, edges)
    twins = _twins(colours, edges)
    orders = list(islice(_tie_breaks(colours, edges, twins), MOST_COPIES + 1))
    require_few_copies(len(orders), "permutations")
    return np.array(orders), twins


def _refined(colours: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Tell items apart by the colours at the other ends of their edges, until that adds nothing."""
    colours = ranks([colours])
    while colours.max() + 1 < len(colours):
        seen = np.sort(edges * len(colours) + colours, axis=1)
        finer = np.unique(np.column_stack([colours, seen]), axis=0, return_inverse=True)[1].ravel()
        if finer.max() == colours.max():
            break
        colours = finer
    return colours


def _twins(colours: np.ndarray, edges: np.ndarray) -> np.ndarray:
    twins = np.arange(len(colours))
    for item in np.flatnonzero(np.bincount(colours)[colours] > 1):
        if twins[item] == item:
            others = np.flatnonzero(colours == colours[item])
            alike = edges[others] == edges[item]
            alike[:, item] = edges[others, item] == edges[item, others]
            alike[np.arange(len(others)), others] = True
            twins[others[alike.all(1)]] = item
    return twins


def _tie_breaks(colours: np.ndarray, edges: np.ndarray, twins: np.ndarray) -> Iterator[np.ndarray]:
    """Put each class of twins first in turn, within the first colour that holds several."""
    waiting = [colours]
    while waiting:
        colours = waiting.pop()
        leaders = np.unique(twins)
        mixed = np.flatnonzero(np.bincount(colours[leaders]) > 1)
        if not len(mixed):
            yield colours.argsort(kind="stable")
            continue
        for leader in leaders[colours[leaders] == mixed[0]]:
            waiting.append(_refined(2 * colours + (twins != leader), edges))
