"""The image of a group too large to list, through its action on short orbits of vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from algebra_dsl.budget import Meter
from algebra_dsl.concrete.chains import StabiliserChain
from algebra_dsl.concrete.orbits import orbit_action
from algebra_dsl.concrete.points import (
    PointMaps,
    disjoint_union,
    letter_moves,
    permutation_orders,
    word_map,
)
from algebra_dsl.representations.evaluation import Floats
from algebra_dsl.representations.finite.components import Component
from algebra_dsl.theory import Letters

_LONGEST_ORBIT = 2_500
_MOST_STARTS = 24
_RANDOM_WORDS = 3_000


def short_orbit(component: Component) -> PointMaps | None:
    """The action on an orbit of vectors. The orbit spans the piece, so the kernels are the same."""
    for _, start in zip(range(_MOST_STARTS), _starts(component), strict=False):
        if (action := _orbit(component.matrices, start / np.linalg.norm(start))) is not None:
            return action
    return None


def image_order(actions: Sequence[PointMaps], order: int, meter: Meter) -> int:
    """How many elements act differently. `order` is proved; less is right but for 2^-60."""
    chain = StabiliserChain.ascending(disjoint_union(actions))
    meter.finish(chain.reach(order))
    return chain.size


def kernel_word(faithful: PointMaps, image: PointMaps, rng: np.random.Generator) -> Letters | None:
    """A power of a random word that moves a point of `faithful` and none of `image`."""
    tables = letter_moves(faithful), letter_moves(image)
    found = []
    for attempt in range(_RANDOM_WORDS):
        word = tuple(rng.integers(1, len(image) + 1, size=1 + attempt // 20).tolist())
        order, seen = (permutation_orders(word_map(moves, word)[:, None])[0] for moves in tables)
        if seen < order:
            found.append(word * seen)
        if found and attempt > 100:
            break
    return min(found, key=len, default=None)


def _starts(component: Component) -> Iterator[Floats]:
    """Vectors that are likely to have large stabilisers."""
    size = component.piece.size
    yield component.projections[np.linalg.norm(component.projections, axis=1).argmax()]
    for sign in (-1, 1):
        for order in (slice(None), slice(None, None, -1)):
            # The vectors that as many generators as possible keep on their line.
            kept = np.eye(size)
            for matrix in component.matrices[order]:
                span, lengths, _ = np.linalg.svd(kept @ matrix - sign * kept, full_matrices=False)
                if lengths[-1] < 1e-7:
                    kept = span[:, lengths < 1e-7].T @ kept
            yield kept[0]
    yield from (vector for vector in component.projections if np.linalg.norm(vector) > 1e-3)


def _orbit(matrices: Floats, start: Floats) -> PointMaps | None:
    probes = np.random.default_rng(0).normal(size=(len(start), 3))
    action = orbit_action(
        start,
        lambda vectors: vectors @ matrices,
        lambda vectors: np.rint(vectors @ probes * 1e5).astype(np.int64),
        _LONGEST_ORBIT,
    )
    # A vector that rounding listed twice would leave a generator without a preimage.
    whole = action is not None and (np.sort(action) == np.arange(action.shape[1])).all()
    return action if whole else None
