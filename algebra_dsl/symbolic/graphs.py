"""Cayley graphs and their balls."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from algebra_dsl.answers import INFINITE
from algebra_dsl.budget import Meter, OutOfBudget
from algebra_dsl.errors import AlgebraError
from algebra_dsl.symbolic.spheres import extended, spheres
from algebra_dsl.theory import Letters
from algebra_dsl.theory.words import unpadded

if TYPE_CHECKING:
    import networkx

    from algebra_dsl.symbolic.engine import Engine

_BYTES_FOR_AN_EDGE = 600


def ball_words(engine: Engine, radius: int | None, letters: Sequence[int] = ()) -> list[np.ndarray]:
    """By length up to `radius`, the shortlex-least word of each element, in any `letters`."""
    if radius is not None and radius < 0:
        raise AlgebraError(f"a radius is 0 or more, not {radius}")
    name, meter = engine.theory.name, Meter(engine.budget)
    if radius is None and engine.order() == INFINITE:
        raise AlgebraError(f"{name} is infinite", hint="Ask for a ball of some radius.")
    required_keys(engine, np.zeros((0, 0), dtype=np.int64))
    meter.restart()
    layers = spheres(partial(required_keys, engine), letters or engine.presentation.letters, meter)
    first = int(engine.theory.kind == "semigroup")
    try:
        return [words for words, _ in islice(layers, first, None if radius is None else radius + 1)]
    except OutOfBudget:
        raise too_large(engine) from None


def cayley_ball(engine: Engine, radius: int | None) -> networkx.MultiDiGraph:
    import networkx

    layers, names = ball_words(engine, radius), engine.theory.generators
    if sum(map(len, layers)) * len(names) * _BYTES_FOR_AN_EDGE > Meter(engine.budget).bytes:
        raise too_large(engine)
    nodes: dict[Hashable, Letters] = {}
    for layer in layers:
        nodes.update(zip(required_keys(engine, layer), unpadded(layer), strict=True))
    graph = networkx.MultiDiGraph(name=engine.theory.name)
    graph.add_nodes_from((word, {"length": len(word)}) for word in nodes.values())
    for layer in layers:
        targets = iter(required_keys(engine, extended(layer, engine.presentation.generators)))
        for source in unpadded(layer):
            for letter, name in enumerate(names, 1):
                if (target := nodes.get(next(targets))) is not None:
                    graph.add_edge(source, target, key=name, letter=letter)
    return graph


def required_keys(engine: Engine, words: np.ndarray) -> Sequence[Hashable]:
    keys = engine.element_keys(words)
    if keys is None:
        raise AlgebraError(
            f"no way to decide which words of {engine.theory.name} are equal was found in "
            f"{engine.budget.seconds:g} s and {engine.budget.megabytes:g} MB",
            hint="A larger budget may find one, but some presentations have none.",
        )
    return keys


def too_large(engine: Engine) -> AlgebraError:
    return AlgebraError(
        f"this much of {engine.theory.name} does not fit the budget of "
        f"{engine.budget.seconds:g} s and {engine.budget.megabytes:g} MB",
        hint="Ask for a smaller ball, or raise the budget.",
    )
