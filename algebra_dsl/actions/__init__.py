"""Ready-made actions on images, sequences, point clouds and sets. `*` gives their products."""

from algebra_dsl.actions.ready import (
    flips,
    permutations,
    rigid_motions,
    rotations,
    shifts,
    translations,
    turns,
)

__all__ = [
    "flips",
    "permutations",
    "rigid_motions",
    "rotations",
    "shifts",
    "translations",
    "turns",
]
