"""Ready-made actions on images, sequences, points, sets and graphs. `*` gives their products."""

from algebra_dsl.actions.ready import (
    flips,
    permutations,
    rigid_motions,
    rotations,
    shifts,
    translations,
    turns,
)
from algebra_dsl.actions.renumbering import nodes
from algebra_dsl.actions.variations import batching, causality, padding

__all__ = [
    "batching",
    "causality",
    "flips",
    "nodes",
    "padding",
    "permutations",
    "rigid_motions",
    "rotations",
    "shifts",
    "translations",
    "turns",
]
